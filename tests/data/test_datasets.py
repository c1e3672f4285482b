import gzip
import re
from pathlib import Path

import pytest

from rankgate import RankgateError
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import NDCG_10, Metric
from rankgate.reports.prose.coverage import coverage
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates

from project import REPOSITORY


def candidates(path, stage=None, language="english", **settings):
    dataset = load_dataset(DatasetSettings(path=str(path), language=language, **settings), Path())
    return build_candidates(dataset, FirstStage(StageSettings(**stage or {}), Path.cwd()))


def beir(project, corpus, queries, qrels):
    project.jsonl("d/corpus.jsonl", [{"_id": name, "text": text} for name, text in corpus.items()])
    project.jsonl("d/queries.jsonl", [{"_id": name, "text": text} for name, text in queries.items()])
    project.write("d/qrels/test.tsv", "query-id\tcorpus-id\tscore\n" + qrels)
    return "d"


@pytest.mark.parametrize(
    ("name", "answerable", "figures", "tolerance"),
    [
        ("scifact", 264, [0.6863, 0.8702, 0.7799, 0.8366], 0.00005),
        ("nfcorpus", 239, [0.3213, 0.1963, 0.4342, 0.1632], 0.001),
        ("cranfield", 211, [0.3730, 0.5739, 0.3977, 0.3192], 0.001),
        ("vaswani", 88, [0.4280, 0.3581, 0.4523, 0.1617], 0.001),
    ],
)
def test_bm25_reproduces_the_reference_table(data, name, answerable, figures, tolerance):
    lists = candidates(data / name)
    recall_5, recall_30 = Metric("recall", 5), Metric("recall", 30)
    measured = evaluate(lists.floor, lists.labels, [NDCG_10, recall_5, recall_30])
    among = lists.lists.keys() - set(lists.misses)
    means = [
        measured.mean(NDCG_10),
        measured.mean(recall_30),
        *(measured.mean(m, among) for m in (NDCG_10, recall_5)),
    ]
    assert len(among) == answerable
    assert means == pytest.approx(figures, abs=tolerance)


@pytest.mark.parametrize(("name", "match_all"), [("atlas7", 5), ("hr", 4), ("rfc", 2)])
def test_every_string_of_the_gold_sets_survives_chunking(data, name, match_all):
    folder = data / "goldsets" / name
    queries = [
        each.query for each in candidates(folder / "gold.jsonl", corpus=str(folder / "corpus")).lists.values()
    ]
    assert len(queries) == 24
    assert [query.id for query in queries if query.unmatched] == []
    assert sum(query.labels.match_all for query in queries) == match_all
    assert all(any(label.startswith("difficulty=") for label in query.slices) for query in queries)


def test_the_built_in_dataset_has_its_slices_and_room_above_bm25():
    lists = candidates(REPOSITORY / "fixtures/builtin")
    assert (len(lists.lists), lists.corpus_size >= 150) == (72, True)
    assert sorted(map(len, lists.slices.values())) == [18] * 4 + [24] * 3
    assert evaluate(lists.floor, lists.labels, [NDCG_10]).mean(NDCG_10) < 0.7


def test_unjudged_queries_are_counted_and_a_grade_of_zero_stays(project):
    texts = {"1": "red", "2": "green", "3": "blue"}
    lists = candidates(beir(project, texts, texts, "1\t1\t1\n2\t2\t1\n"))
    assert (evaluate(lists.floor, lists.labels, [NDCG_10]).mean(NDCG_10), lists.unjudged) == (1.0, 1)
    lists = candidates(beir(project, texts, texts, "1\t1\t1\n2\t2\t1\n3\t3\t0\n"))
    assert list(evaluate(lists.floor, lists.labels, [NDCG_10]).values[NDCG_10]) == [1, 1, 0]


def test_numbers_and_strings_are_the_same_id(project):
    lists = candidates(beir(project, {1: "red", "2": "blue"}, {7: "red"}, "7\t1\t1\n"))
    assert (lists.lists["7"].ids, lists.misses) == (["1"], [])


def test_no_shared_id_is_an_error_with_ids_from_both(project):
    with pytest.raises(RankgateError, match=r"(?s)shares no document id.*'doc-1'.*'1'"):
        candidates(beir(project, {"1": "red"}, {"q": "red"}, "q\tdoc-1\t1\n"))


def test_lists_are_never_padded(project):
    corpus = {"a": "red fox", "b": "red hen", "c": "the whale", "empty": ""}
    lists = candidates(
        beir(project, corpus, {"1": "red", "2": "the of and"}, "1\ta\t1\n2\tc\t1\n"), {"top_k": 10}
    )
    assert ([each.ids for each in lists.lists.values()], lists.misses) == ([["a", "b"], []], ["2"])


def test_the_language_picks_stemmer_and_stopwords(project):
    folder = beir(project, {"a": "les chevaux", "b": "les vaches"}, {"1": "les cheval"}, "1\ta\t1\n")
    assert candidates(folder, language="french").lists["1"].ids == ["a"]
    assert candidates(folder).lists["1"].ids == ["a", "b"]
    with pytest.raises(RankgateError, match="Did you mean 'french'"):
        candidates(folder, language="frensh")


def test_a_run_stands_in_for_the_first_stage(project):
    folder = beir(project, dict.fromkeys("abc", "text"), {"1": "x", "2": "y"}, "1\ta\t1\n2\tb\t1\n")
    project.write("first.run", "1 Q0 a 2 0.5 r\n1 Q0 c 1 0.9 r\n1 Q0 b 3 0.1 r\n")
    lists = candidates(folder, {"kind": "run", "path": "first.run", "top_k": 2})
    assert (lists.lists["1"].ids, lists.misses) == (["c", "a"], ["2"])


def test_line_ends_a_byte_order_mark_and_gzip_change_nothing(project):
    project.dataset(queries=3)
    clean = candidates("data")
    for path in [path for path in Path("data").rglob("*") if path.is_file()]:
        saved = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n")
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(saved))
        path.unlink()
    assert candidates("data") == clean


def test_strings_match_across_case_and_line_breaks_and_a_lost_one_is_reported(project):
    project.write("docs/my guide.md", "# Leave\n\nStaff get Twenty\n   three days of leave.")
    project.write("docs/sub/other.txt", "Parking is free for staff.")
    project.write("docs/slides.pptx", "")
    project.jsonl("gold.jsonl", [
        {"id": "found", "query": "days of leave", "expected": ["twenty three days"]},
        {"id": "lost", "query": "staff parking", "expected": ["is free", "on Sundays"], "match": "all"},
    ])  # fmt: skip
    lists = candidates("gold.jsonl", corpus="docs")
    assert lists.labels["found"].grades == {"my%20guide.md#1": 1}
    assert list(evaluate(lists.floor, lists.labels, [Metric("recall", 5)]).means().values()) == [0.5]
    assert re.search('lost "on Sundays".*slides.pptx', " ".join(coverage("x", lists, show_text=True)))
    assert "Sundays" not in " ".join(coverage("x", lists, show_text=False))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("corpus.jsonl", '{"_id": "a0", "text": "x"}\n{"_id": ', r"corpus.jsonl:2: invalid JSON"),
        (
            "corpus.jsonl",
            '{"_id": 1, "text": "x"}\n{"_id": "1", "text": "y"}',
            r":2: the id is already used on line 1\nIt holds '1'",
        ),
        ("corpus.jsonl", '{"_id": "a0", "body": "x"}', r":1: no 'text' field \(found: _id, body\)"),
        ("corpus.jsonl", "[" * 100_000, r":1: invalid JSON"),
        ("corpus.jsonl", "", "the file is empty"),
        ("queries.jsonl", '{"_id": "q0", "text": "x"}', "judged queries are missing from it: q1"),
        ("qrels/test.tsv", "q0\ta0\t1\nq1\ta1\thigh", r"test.tsv:2: the grade .*\nIt holds 'high'"),
        ("qrels/test.tsv", "q0\ta0\t1\nq0\ta0\t2", r":2: document 'a0' has two different grades"),
        ("qrels/test.tsv", "q0\ta0\t1\nq1\t1", r":2: expected 3 columns, found 2"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused_with_file_line_and_remedy(project, name, content, message):
    project.dataset(queries=2)
    project.write(f"data/{name}", content)
    with pytest.raises(RankgateError, match=message) as caught:
        candidates("data")
    assert caught.value.remedy

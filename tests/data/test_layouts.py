"""Other tools' files give the figures of the same labels in ours, or a refusal that names the column."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from rankgate import RankgateError
from rankgate.data.dataset import DatasetSettings
from rankgate.data.formats.trec import read_qrels, read_run
from rankgate.data.load import load_dataset
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import NDCG_10
from rankgate.runs import Ranking

TEXTS = {
    "tides": "The harbour floods twice in every day.",
    "ferry": "The ferry leaves the harbour at 7 o'clock sharp.",
    "buses": "Buses wait beside the harbour, until the last boat has docked.",
    "moors": "A mooring in the harbour costs 40 crowns for one night, or 200 for a week.",
}
A, B, C, D = TEXTS.values()
ONE, TWO = "When does it flood?", "How do I travel?"
"""The answers are A, and B with C. Shortest first, that is an nDCG of 1 and of 0.6934."""
RIGHT = 0.8467


@pytest.fixture(autouse=True)
def _documents(project):
    for name, text in TEXTS.items():
        project.write(f"docs/{name}.md", text)
    project.jsonl("corpus.jsonl", [{"id": name, "text": text} for name, text in TEXTS.items()])


def save(name, content):
    """Text as it is, rows as the suffix says, or one JSON document."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif path.suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([content[0], *(row.values() for row in content)])
    else:
        lines = map(json.dumps, content) if path.suffix == ".jsonl" else [json.dumps(content, indent=2)]
        path.write_text("\n".join(lines))
    return name


def rows(names, *values):
    return [dict(zip(names.split(), each, strict=True)) for each in values]


def load(path, **settings):
    return load_dataset(DatasetSettings(path=path, **settings), Path())


def ndcg(dataset, order=len):
    ranked = {
        q.id: sorted(q.pool or dataset.passages, key=lambda doc: order(dataset.passages[doc]))
        for q in dataset.queries
    }
    run = {name: Ranking.as_listed(ids) for name, ids in ranked.items()}
    return round(evaluate(run, {q.id: q.labels for q in dataset.queries}, [NDCG_10]).mean(NDCG_10), 4)


def objects(*texts):
    return [{"title": "", "text": text} for text in texts]


RAGAS = rows(
    "user_input retrieved_contexts reference_contexts reference",
    (ONE, [D], [A], "Twice daily."),
    (TWO, [D], [f"<1-hop>\n\n{B}", f"<2-hop>\n\n{C}"], "By boat or bus."),
)
PAIRS = {
    "queries": {"1": ONE, "2": TWO},
    "corpus": TEXTS,
    "relevant_docs": {"1": ["tides"], "2": ["ferry", "buses"]},
    "mode": "text",
}
RATINGS = [(ONE, {"tides": 1, "moors": 0}), (TWO, {"ferry": 1, "buses": 1, "tides": None})]
OVER_DOCUMENTS = {
    "ragas.csv": RAGAS,
    "ragas.jsonl": RAGAS,
    "ragas.parquet": RAGAS,
    "ragas-columns.json": {key: [row[key] for row in RAGAS] for key in RAGAS[0]},
    "pandas.json": {key: {n: row[key] for n, row in enumerate(RAGAS)} for key in RAGAS[0]},
    "numpy.csv": rows("query expected", (ONE, np.array([A], object)), (TWO, np.array([B, C], object))),
    "deepeval.csv": rows("input expected_output context", (ONE, "Twice.", A), (TWO, "By bus.", f"{B}|{C}")),
    "deepeval.json": rows("input retrieval_context context", (ONE, [D], [A]), (TWO, None, [B, C])),
    "llamaindex-rag.json": {"examples": rows("query reference_contexts", (ONE, [A]), (TWO, [B, C]))},
    "llamaindex-pairs.json": PAIRS,
    "flag.jsonl": rows("query pos neg", (ONE, [A], [B]), (TWO, [B, C], [A])),
    "finance.csv": rows(
        "question answer doc_name evidence_text",
        (ONE, 40, "tides", A),
        (TWO, 7, "ferry", B),
        (TWO, 7, "buses", C),
    ),
    "finance.jsonl": rows(
        "question answer evidence",
        (ONE, "40", [{"evidence_text": A}]),
        (TWO, "7", [{"evidence_text": B}, {"evidence_text": C}]),
    ),
    "indexed.csv": f',query,expected\n0,{ONE},{A}\n1,{TWO},{B}\n2,{TWO},"{C}"\n',
    "fenced.csv": f'```csv\nquery,expected,rating\n{ONE},{A},0\n{TWO},{B},5\n{TWO},"{C}",5\n```',
    "files.csv": rows("question file", (ONE, ["tides"]), (TWO, ["ferry.md", "buses.md"])),
}
OVER_IDS = {
    "quepid.csv": rows("query docid rating", *((q, *pair) for q, rated in RATINGS for pair in rated.items())),
    "quepid.json": {"queries": rows("query ratings", *RATINGS)},
    "quepid-case.json": {
        "tries": [{"name": "1"}],
        "queries": rows("query_text ratings", *((q, rows("doc_id rating", *r.items())) for q, r in RATINGS)),
    },
    "quepid-rre.json": {
        "queries": rows(
            "placeholders relevant_documents",
            ({"$query": ONE}, {"0": ["moors"], "1": ["tides"]}),
            ({"$query": TWO}, {"1": ["ferry", "buses"], "": ["tides"]}),
        )
    },
}
ALONE = {
    "llamaindex-pairs.json": PAIRS,
    "ranked.jsonl": rows("query positive documents", (ONE, [A], [D, C, B, A]), (TWO, [B, C], [D, C, B, A])),
    "pools.csv": rows("query positive negative", (ONE, [A], [B]), (TWO, [B, C], [A, D])),
    "triplets.csv": rows("anchor positive negative", (ONE, A, B), (TWO, B, A), (TWO, C, D)),
    "tuples.jsonl": rows(
        "query positive negative_1 negative_2", (ONE, A, B, C), (TWO, B, D, A), (TWO, C, D, D)
    ),
    "listwise.jsonl": rows("query docs labels", (ONE, [B, A], [0, 1]), (TWO, [A, B, C], [0, 1, 1])),
    "by-id.jsonl": rows(
        "query positive candidates",
        (ONE, ["tides"], rows("id text", *TEXTS.items())),
        (TWO, ["ferry", C], rows("id text", *TEXTS.items())),
    ),
    "ms-marco.parquet": rows(
        "query answers passages",
        (ONE, ["harbour"], {"is_selected": [0, 1], "passage_text": [B, A]}),
        (TWO, ["harbour"], {"is_selected": [0, 1, 1], "passage_text": [A, B, C]}),
    ),
    "positives.jsonl": rows("query positive", (ONE, [A]), (TWO, [B, C])),
    "flag.jsonl": rows("query pos neg neg_scores", (ONE, [A], [B], [3.5]), (TWO, [B, C], [A], [1.5])),
    "dpr.json": rows(
        "question answers positive_ctxs hard_negative_ctxs",
        (ONE, ["harbour"], objects(A), objects(B)),
        (TWO, ["harbour"], objects(B, C), objects(A)),
    ),
}


@pytest.mark.parametrize(
    ("name", "content", "corpus"),
    [
        pytest.param(name, content, corpus, id=f"{name}-{corpus}")
        for files, corpus in ((OVER_DOCUMENTS, "docs"), (OVER_IDS, "corpus.jsonl"), (ALONE, None))
        for name, content in files.items()
    ],
)
def test_each_layout_gives_the_same_figure(name, content, corpus):
    found = load(save(name, content), corpus=corpus)
    assert (len(found.queries), ndcg(found)) == (2, RIGHT)
    assert ndcg(found, lambda text: -len(text)) < RIGHT


@pytest.mark.parametrize("corpus", [None, "docs"])
@pytest.mark.parametrize("nested", [True, False])
def test_squad_labels_the_paragraph_and_not_its_answers_words(corpus, nested):
    asked = [(A, ONE, ["harbour"]), (B, TWO, ["harbour"]), (C, "Where are trains?", [])]
    paragraphs = [
        {
            "context": text,
            "qas": [
                {"id": n, "question": query, "answers": rows("text answer_start", *((a, 0) for a in answers))}
            ],
        }
        for n, (text, query, answers) in enumerate(asked)
    ]
    flat = rows(
        "title context question answers",
        *(("T", t, q, {"text": a, "answer_start": [0] * len(a)}) for t, q, a in asked),
    )
    document = {"version": "v2.0", "data": [{"title": "T", "paragraphs": paragraphs}]}
    found = load(save("squad.json", document if nested else flat), corpus=corpus)
    assert (ndcg(found), len(found.unlabelled)) == (0.8155, 1)


def test_ranked_documents_keep_their_order_and_a_positive_outside_them_is_a_miss():
    found = load(save("st.jsonl", rows("query positive documents", (ONE, [A, B], [D, A]))))
    assert ([found.passages[doc] for doc in found.queries[0].pool], found.ranked) == ([D, A], True)
    assert ndcg(found) == 0.6131


def test_an_mteb_folder_ranks_each_querys_top_ranked():
    docs = rows("_id title text", *((name, "", text) for name, text in TEXTS.items()))
    save("m/corpus/test-00000-of-00002.parquet", docs[:2])
    save("m/corpus/test-00001-of-00002.parquet", docs[2:])
    save("m/queries/test-00000-of-00001.parquet", rows("_id text", ("1", ONE), ("2", TWO)))
    judged = rows("query-id corpus-id score", ("1", "tides", 1), ("2", "ferry", 1), ("2", "buses", 1))
    save("m/data/test-00000-of-00001.parquet", judged)
    assert ndcg(load("m")) == RIGHT
    pools = rows("query-id corpus-ids", ("1", ["tides", "moors"]), ("2", ["ferry", "buses", "moors"]))
    save("m/top_ranked/test-00000-of-00001.parquet", pools)
    assert (ndcg(load("m")), load("m").ranked) == (1, False)


def test_an_ms_marco_folder():
    save("m/collection.tsv", "".join(f"{n}\t{text}\n" for n, text in enumerate([f'"{A}', B, f'{C}"', D])))
    save("m/queries.dev.tsv", f"1\t{ONE}\n2\t{TWO}\n")
    save("m/qrels.dev.tsv", "1\t0\t0\t1\n2\t0\t1\t1\n2\t0\t2\t1\n")
    found = load("m", split="dev")
    assert (ndcg(found), found.passages["0"]) == (RIGHT, f'"{A}')


@pytest.mark.parametrize(
    ("saved", "texts"),
    [
        ('a\t"Keep out\nb\tFree\nc\tAll 27"\n', ['"Keep out', "Free", 'All 27"']),
        ('a\t"Keep out\n\nb\tFree\nc\tAll 27"\n', ['"Keep out', "Free", 'All 27"']),
        ('a\t"Hi" he said\nb\t"Open', ['"Hi" he said', '"Open']),
        ('a\t"Say ""hi"""\nb\t"Two\n\nlines"\n', ['Say "hi"', "Two\n\nlines"]),
    ],
)
def test_quotes_in_tsv_are_text_unless_a_spreadsheet_wrote_them(saved, texts):
    found = load(save("l.csv", "query,doc id\nA?,a\n"), corpus=save("c.tsv", f"id\ttext\n{saved}"))
    assert list(found.passages.values()) == texts


def test_a_file_counts_once_however_many_passages_it_has():
    save("docs/book.md", "\n\n".join(f"# Part {n}\n\n" + "rule " * 200 for n in range(4)))
    found = load(save("l.csv", "question,file\nWhich rule?,book.md\n"), corpus="docs")
    first = ndcg(found, lambda text: 0 if "Part 0" in text else 2 if "rule" in text else 1)
    second = ndcg(found, lambda text: 0 if text == A else 1 if "rule" in text else 2)
    assert (len(found.queries[0].labels.grades), first, second) == (4, 1, 0.6309)


@pytest.mark.parametrize(
    ("content", "corpus", "mapping"),
    [
        (rows("query answer references", (ONE, 40, [A]), (TWO, 7, [B, C])), "docs", "evidence=references"),
        (rows("query answer beleg", (ONE, 40, A), (TWO, 7, B), (TWO, 7, C)), "docs", "evidence=beleg"),
        (
            rows("query answer gold_ids", (ONE, 40, ["tides"]), (TWO, 7, ["ferry", "buses"])),
            "corpus.jsonl",
            "document=gold_ids",
        ),
        (
            rows("query file snippet", (ONE, "tides", A), (TWO, "ferry", B), (TWO, "buses", C)),
            "docs",
            "evidence=snippet",
        ),
        (
            rows(
                "query doc stars", (ONE, "tides", 1), (TWO, "tides", 0), (TWO, "ferry", 1), (TWO, "buses", 1)
            ),
            "corpus.jsonl",
            "grade=stars",
        ),
        (
            rows(
                "query doc ok",
                (ONE, "tides", "yes"),
                (TWO, "tides", "no"),
                (TWO, "ferry", "yes"),
                (TWO, "buses", "yes"),
            ),
            "docs",
            "grade=ok",
        ),
        (rows("query positive hits", (ONE, [A], [B, A]), (TWO, [B, C], [A, B, C])), None, "candidates=hits"),
    ],
)
@pytest.mark.parametrize("name", ["l.csv", "l.jsonl"])
def test_a_fallback_beside_a_likelier_column_is_refused_until_it_is_settled(name, content, corpus, mapping):
    with pytest.raises(RankgateError, match=f"--column {mapping},"):
        load(save(name, content), corpus=corpus)
    role, column = mapping.split("=")
    assert ndcg(load(name, corpus=corpus, columns={role: column})) == RIGHT
    assert f"Not used: {column}" in load(name, corpus=corpus, columns={"unused": column}).notes[0]


def test_candidates_graded_under_another_name_are_refused_until_it_is_mapped():
    candidates = rows("text is_gold", (B, False), (A, True))
    save("l.jsonl", rows("query answer candidates", (ONE, "ferry", candidates)))
    with pytest.raises(RankgateError, match="--column grade=is_gold"):
        load("l.jsonl")
    assert [ndcg(load("l.jsonl", columns={role: "is_gold"})) for role in ("grade", "unused")] == [1, 0.6309]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"label": 1}, "1 grade for 2 passages"),
        ({"answer": "ferry", "is_relevant": [0, 1]}, "grade=is_relevant"),
    ],
)
def test_grades_beside_candidates_are_never_passed_over(more, message):
    with pytest.raises(RankgateError, match=message):
        load(save("l.jsonl", [{"query": ONE, "candidates": [B, A]} | more]))


def test_ids_that_pandas_wrote_as_floats_and_a_quoted_collection():
    found = load(
        save("l.csv", "query,doc\nA?,12.0\nB?,\n"), corpus=save("c.tsv", '"12"\t"Free"\t\n\t\n"13"\t"Paid"')
    )
    assert (found.queries[0].labels.grades, found.passages) == ({"12": 1}, {"12": "Free", "13": "Paid"})


@pytest.mark.parametrize("quote", ["[0, 255]", '{"retries": 3}', "[RFC2119]", "[]x"])
def test_a_quote_that_only_looks_like_a_list_stays_text(quote):
    save("docs/code.md", f"It is {quote} here.")
    assert load(save("l.csv", rows("query expected", (ONE, quote))), corpus="docs").queries[0].strings == [
        quote
    ]


def test_a_corpus_may_be_one_document_but_its_lines_are_no_passages():
    labels = save("l.csv", "query,expected\nA?,floods\n")
    assert list(load(labels, corpus="docs/tides.md").passages) == ["tides.md#1"]
    assert list(load(labels, corpus=save("c.json", TEXTS)).passages) == list(TEXTS)
    with pytest.raises(RankgateError, match="Documents go in a folder"):
        load(labels, corpus=save("c.txt", f"{A}\n{B}"))


def test_a_quote_is_sought_everywhere_only_if_the_corpus_names_no_files():
    found = load(
        save("l.csv", "query,expected,doc\nA?,floods,sea.pdf\nB?,floods,gone\n"), corpus="corpus.jsonl"
    )
    assert [query.labels.grades for query in found.queries] == [{"tides": 1}, {}]
    assert "names no `source`" in found.notes[1]


def test_columns_that_are_no_likelier_are_named_and_left():
    content = rows(
        "Question Answer File Page Topic Notes",
        (ONE, "floods twice", "tides", 3, "sea", "asked by the front desk last week"),
        (TWO, "7 o'clock", "ferry", 0, "sea", "we should check this one again"),
    )
    assert load(save("l.csv", content), corpus="docs").notes == [
        "read question as the query; answer as quotes; file as files or passage ids; topic as slices. "
        "Not used: page, notes."
    ]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("l.csv", "query,doc,rating\nA?,tides,Exact\n", {}, "l.csv:2: the grade .*'Exact'.*--grade WORD=1"),
        ("l.csv", "query,doc,grade\nA?,tides,1\nA?,tides.md,0\n", {}, "l.csv:3: .* 0, and 1 on line 2"),
        ("l.csv", "query,answer\nA?,ferry\n", {"columns": {"evidence": "anser"}}, "Did you mean 'answer'"),
        ("l.csv", "query,expected\nA?,\"['a', 'b', ...]\"\n", {}, "l.csv:2: a list in a cell was shortened"),
        ("l.csv", "query,expected\nA?,\"['a', 'b\"\n", {}, "l.csv:2: a list in a cell is not closed"),
        (
            "l.csv",
            "query,doc,grade\nA?,tides,1\nTotal,,1\n",
            {},
            "l.csv:3: the row has a grade, but nothing in",
        ),
        ("l.csv", "query,relevant\nA?,tides\n", {}, "--column document=relevant"),
        ("l.csv", "query,answer,x\nA?,41,floods twice in\n", {}, "--column evidence=x"),
        (
            "l.csv",
            "query,answer,x\nA?,Often,tides\nB?,Soon,ferry\nC?,wait,buses\n",
            {},
            "--column document=x",
        ),
        ("l.csv", "query,doc,click_count\nA?,tides,3\nA?,ferry,0\n", {}, "--column grade=click_count"),
        ("l.csv", "query,expected,score\nA?,floods,1\nA?,ferry,0\n", {}, "--column grade=score"),
        ("l.csv", f"query,document\nA?,{A}\n", {}, "'document' holds text"),
        ("l.jsonl", [{"query": "A?", "meta": {"expected": "floods"}}], {}, "'meta' looks like labels"),
        ("l.yaml", "- query: A?\n  expected: floods\n", {}, "no table was found in this .yaml file"),
        ("l.csv", "id,query,doc,label\n1,A?,tides,1\n2,A?,ferry,0\n", {}, "row number.*--column unused=id"),
        ("l.json", {"name": "x", "size": 2}, {}, "the JSON is valid, but .* keys: name, size"),
        ("l.json", '{\n"queries": [\n{"query": "A",}]}', {}, "l.json:3: invalid JSON"),
        ("l.jsonl", [{"prompt": "A?"}], {}, r"no column holds the query \(found: prompt\)"),
    ],
)
def test_a_refusal_names_the_real_cause(name, content, settings, message):
    with pytest.raises(RankgateError, match=f"(?s){message}"):
        load(save(name, content), corpus="docs", **settings)


def test_words_are_grades_once_they_are_given():
    words = {"exact": 2, "Partial": 1, "Irrelevant": 0}
    found = load(
        save("l.csv", "Search,doc,label\nA?,tides,Partial\n"),
        corpus="docs",
        grades=words,
        columns={"query": "search"},
    )
    assert found.queries[0].labels.grades == {"tides.md#1": 1}
    save(
        "label.csv",
        "id\tquery_id\tproduct_id\tlabel\n0\t5\t21\tPartial\n1\t5\t22\tIrrelevant\n2\t5\t23\tExact\n",
    )
    with pytest.raises(RankgateError, match=r"label.csv:2: the grade .*\n.*'Partial', 'Irrelevant', 'Exact'"):
        read_qrels(Path("label.csv"))
    run = {"5": Ranking.as_listed(["21", "22", "23"])}
    assert evaluate(run, read_qrels(Path("label.csv"), words), [NDCG_10]).mean(NDCG_10) == pytest.approx(
        0.7602, abs=1e-4
    )
    with pytest.raises(RankgateError, match=r"no column holds the document \(found: query_id, thing, label"):
        read_qrels(Path(save("label.csv", "query_id,thing,label\n5,21,1\n")))


@pytest.mark.parametrize(
    "saved",
    [
        "1\ta\t1\n1\tc\t3\n1\tb\t2\n",
        "qid,pid,rank\n1,c,2\n1,b,1\n1,a,0\n",
        "query doc score\n1 c 1\n1 a 2.5\n1 b 1.5\n",
    ],
)
def test_a_run_of_three_columns(saved):
    assert read_run(Path(save("run.tsv", saved)))["1"].ids == ["a", "b", "c"]


@pytest.mark.parametrize("third", [(0.9, 0.5), (2, 1), (1, 1), (17, 30)])
def test_scores_or_grades_are_not_taken_for_ranks(third):
    with pytest.raises(RankgateError, match="does not read as ranks"):
        read_run(Path(save("run.tsv", "1 a {}\n1 b {}\n".format(*third))))

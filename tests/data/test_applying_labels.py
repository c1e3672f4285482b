"""Labels applied to any passages, corpora of the user's own chunks, unlabelled queries, and models' labels."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from rankgate import RankgateError
from rankgate.data.corpus.load import corpus_is_code
from rankgate.data.dataset import DatasetSettings
from rankgate.data.label_matching import Passages, apply_labels
from rankgate.data.load import dataset_files, load_dataset
from rankgate.data.returned_passages import read_passage


def load(path, **settings):
    return load_dataset(DatasetSettings(path=path, **settings), Path(), needs_corpus=False)


def met(query):
    return {label.key: list(label.passages) for label in query.labels.all_labels()}


@pytest.fixture(autouse=True)
def _documents(project):
    project.write("docs/parking.md", "Parking is free.")
    project.write("docs/hr/leave.md", "Leave is 23 days. It's paid.")


def test_labels_with_no_corpus_are_found_in_what_a_pipeline_returns(project):
    project.write("l.csv", "query,expected,doc id\nA?,23 days,\nA?,,hr/leave.md\nA?,,d7\nA?,free,parking\n")
    (query,) = load("l.csv").queries
    assert (query.unmatched, list(met(query).values())) == ([], [[]] * 4)
    texts = {"x": "It is 23 days, and free.", "d7": "Other.", "y": "Parking is free."}
    sources = {"x": {"source": "/srv/docs/hr/leave.md"}, "y": {"source": "parking.pdf"}}
    found = apply_labels(query, Passages(texts, sources))
    assert list(met(found)) == list(met(query))
    assert list(met(found).values()) == [["x"], ["x"], ["d7"], ["y"]]
    assert not any("23 days" in key for key in met(found))


@pytest.mark.parametrize(("corpus", "key"), [("docs", "file:hr/leave.md"), (None, "file:leave")])
def test_a_file_has_one_key_however_it_is_spelled(project, corpus, key):
    spellings = ["leave", "leave.md", "hr/leave.md", "./docs/hr/leave.md", "C:\\docs\\hr\\Leave.MD"]
    project.write("l.csv", "query,file\n" + "".join(f"q{n},{name}\n" for n, name in enumerate(spellings)))
    assert [list(met(query)) for query in load("l.csv", corpus=corpus).queries] == [[key]] * 5


def test_namesakes_are_told_apart_or_refused(project):
    project.write("docs/it/leave.md", "Leave your laptop.")
    project.write("l.csv", "query,file\nA?,hr/leave.md\nA?,it/leave.md\n")
    assert list(met(load("l.csv").queries[0])) == ["file:hr/leave", "file:it/leave"]
    assert load("l.csv", corpus="docs").queries[0].labels.targets[1].passages == ["it/leave.md#1"]
    project.write("l.csv", "query,file\nA?,leave.md\n")
    with pytest.raises(RankgateError, match=r"l.csv:2: 'leave.md' could be any of hr/leave.md, it/leave.md"):
        load("l.csv", corpus="docs")


def test_a_quote_that_is_not_in_its_file_is_a_miss(project):
    project.write("l.csv", "query,answer,file\nA?,is free,leave.md\nB?,is free,parking.md\n")
    lost, found = load("l.csv", corpus="docs").queries
    assert (lost.labels.grades, lost.unmatched, list(met(lost).values())) == ({}, ["is free"], [[]])
    assert found.labels.grades == {"parking.md#1": 1}


@pytest.mark.parametrize("source", [{"source": "hr/leave.md"}, {"metadata": {"source": "hr/leave.md"}}])
def test_rows_of_a_corpus_name_their_source(project, source):
    rows = [{"id": 1, "title": "Leave", "text": "23 days", "year": 2020} | source, {"id": 2, "text": "Other"}]
    project.jsonl("chunks.jsonl", rows)
    project.write("l.csv", "query,answer,file\nA?,23 days,leave.md\nB?,,leave\n")
    found = load("l.csv", corpus="chunks.jsonl")
    assert [query.labels.grades for query in found.queries] == [{"1": 1}] * 2
    assert found.metadata == {"1": {"title": "Leave", "year": 2020, "source": "hr/leave.md"}}


def test_the_corpus_may_be_a_function(project):
    project.write("app.py", """
        from pathlib import Path
        from types import SimpleNamespace

        def chunks():
            for text in ("Leave is 23 days.", "It is paid."):
                yield SimpleNamespace(page_content=text, metadata={"source": Path("docs/a.md").resolve()})
            yield {"id": 7, "text": "Parking is free."}

        def broken():
            return [3]
    """)  # fmt: skip
    project.write("l.csv", "query,file\nA?,a.md\n")
    found = load("l.csv", corpus="app.py:chunks")
    assert list(found.passages) == ["docs/a.md#1", "docs/a.md#2", "7"]
    assert met(found.queries[0]) == {"file:docs/a.md": ["docs/a.md#1", "docs/a.md#2"]}
    settings = DatasetSettings(path="l.csv", corpus="app.py:chunks")
    assert [path.name for path in dataset_files(settings, Path())] == ["l.csv", "app.py"]
    assert corpus_is_code(settings)
    assert not corpus_is_code(DatasetSettings(path="l.csv", corpus="C:\\docs"))
    with pytest.raises(RankgateError, match=r"app.py: a passage of type int has no text"):
        load("l.csv", corpus="app.py:broken")


@pytest.mark.parametrize(
    "item",
    [
        {"id": 1, "content": "text", "source": "a.md"},
        SimpleNamespace(id="1", content="text", meta={"file_path": "a.md"}),
        (SimpleNamespace(id="1", page_content="text", metadata={"source": "a.md"}), 0.5),
    ],
)
def test_a_passage_in_any_form(item):
    passage = read_passage(item)
    assert (passage.text, passage.id, passage.metadata["source"]) == ("text", "1", "a.md")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.txt", 'leave, paid\n\n"free" parking\nLeave,  paid\n'),
        ("log", 'Query\nleave, paid\n"free" parking\n'),
        ("log.csv", 'query\n"leave, paid"\n"""free"" parking"\n'),
        (
            "log.csv",
            'time,user,query,hits\n9:30,u1,"leave, paid",3\n9:31,u2,,0\n9:32,u1,"""free"" parking",0\n',
        ),
        ("log.tsv", '11\tleave, paid\n12\t"free" parking\n13\tleave, paid\n'),
        ("log.json", '["leave, paid", "\\"free\\" parking"]'),
    ],
)
def test_a_log_of_queries_has_no_labels(project, name, text):
    project.write(name, text)
    found = load(name, corpus="docs")
    assert (found.queries, [q.text for q in found.unlabelled]) == ([], ["leave, paid", '"free" parking'])
    assert len(load(name, sample=1).unlabelled) == len(load(name, limit=1).unlabelled) == 1


def test_unlabelled_rows_beside_labelled_ones(project):
    project.write("l.csv", "id,query,answer\n1,A?,is free\n2,B?,\n3,a?,\n")
    found = load("l.csv", corpus="docs")
    assert ([q.id for q in found.queries], [q.id for q in found.unlabelled], found.unjudged) == (
        ["1"],
        ["2"],
        2,
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "question,ground truth\nA?,free\n", "'ground_truth' looks like labels"),
        ("l.csv", "question,antwort\nA?,is free\n", "'antwort' looks like labels"),
        ("l.csv", "question,where\nA?,parking.md\n", "--column document=where"),
        ("l.csv", "question,expected,answer\nA?,,is free\n", "'answer' looks like labels"),
        ("l.jsonl", '{"query": "A", "expected": "free"}\n{"query": "B", "expcted": "paid"}', "'expcted'"),
        ("l.txt", "prompt,reply\nA?,is free\n", "no column holds the query"),
        ("l.txt", "A?\tis free\nB?\t23 days\n", "no header row"),
        ("l.txt", "Q: Parking?\nA: is free\n", "l.txt:2: the line holds something other than one query"),
        ("l.txt", "1 0 d1 1\n", "something other than one query"),
    ],
)
def test_labels_are_never_taken_for_none(project, name, text, message):
    project.write(name, text)
    with pytest.raises(RankgateError, match=message):
        load(name, corpus="docs")


def test_a_person_overrides_a_model_in_either_order(project):
    rows = ["A?,is free,,0,", "A?,is free,,3,gpt", "A?,,leave,1,gpt", "A?,,hr/leave.md,2,", "A?,paid,,1,gpt"]
    for order in (rows, rows[::-1]):
        project.write("l.csv", "\n".join(["query,expected,file,grade,judge", *order]))
        labels = load("l.csv", corpus="docs").queries[0].labels
        assert labels.grades == {"parking.md#1": 0, "hr/leave.md#1": 2}
        assert {(each.grade, labels.judges.get(each.key)) for each in labels.targets} == {
            (2, None),
            (1, "gpt"),
        }


def test_only_the_queries_of_a_run(project):
    project.dataset(queries=4)
    project.write("a.run", "q1 Q0 a1 1 1 x\nq3 Q0 a3 1 1 x\n")
    found = load("data", only_queries_of="a.run")
    assert ([q.id for q in found.queries], found.notes) == (
        ["q1", "q3"],
        ["left out 2 queries that a.run lacks."],
    )

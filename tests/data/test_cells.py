"""Cells as people type them, and as errors quote them."""

import pytest
from openpyxl import Workbook

from rankgate import RankgateError
from rankgate.data.dataset import DatasetSettings
from rankgate.data.formats.trec import read_qrels
from rankgate.data.load import load_dataset


def load(project, name, **settings):
    return load_dataset(DatasetSettings(path=name, **settings), project.root, needs_corpus=False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "query,expected,grade\nA?,b,secret words\n"),
        ("l.csv", "query,expected,match\nA?,b,secret words\n"),
        ("l.csv", "id,query,expected\nsecret words,A?,b\nsecret words,B?,b\n"),
        ("l.jsonl", '{"id": ["secret words"], "query": "A?"}\n'),
        (
            "l.jsonl",
            '{"query": "A?", "candidates": [{"id": "secret", "text": "a"}, {"id": "secret", "text": "b"}]}\n',
        ),
        ("qrels.tsv", "q1\td1\t1\nq1\td2\tsecret\n"),
    ],
)
def test_an_error_quotes_a_cell_only_where_text_may_be_shown(project, name, text):
    path = project.write(name, text)
    with pytest.raises(RankgateError) as raised:
        read_qrels(path) if "qrels" in name else load(project, name)
    assert "secret" in raised.value.message()
    assert "secret" not in raised.value.message(show_text=False)


def test_a_grade_may_have_a_decimal_comma(project):
    project.write("l.csv", "query;doc id;grade\nA?;a;2,0\nA?;b;0,5\n")
    assert load(project, "l.csv").queries[0].labels.grades == {"a": 2, "b": 0.5}


@pytest.mark.parametrize("column", ["answer", "file"])
def test_a_numbered_column_of_labels_is_never_left_out_unasked(project, column):
    project.write("l.csv", f"question,{column},{column} 2\nA?,a.md,b.md\nB?,c.md,\nC?,d.md,\n")
    with pytest.raises(RankgateError, match=f"'{column}_2' looks like more labels"):
        load(project, "l.csv")
    assert len(load(project, "l.csv", columns={"unused": f"{column} 2"}).queries) == 3


def test_a_merged_cell_stands_in_each_of_its_rows(project):
    workbook = Workbook()
    for row in (["My labels"], ["question", "answer"], ["A?", "one"], [None, "two"], ["B?", "three"]):
        workbook.active.append(row)
    for cells in ("A1:B1", "A3:A4"):
        workbook.active.merge_cells(cells)
    workbook.save("l.xlsx")
    assert [query.strings for query in load(project, "l.xlsx").queries] == [["one", "two"], ["three"]]

import json

import openpyxl
import pytest

from rankgate.commands.appending import with_label, with_pin
from rankgate.data.dataset import DatasetSettings

PINS = "fixtures/known_regressions.yaml"


def rules(project, *arguments):
    (problems,) = project.rankgate("lint", "--json", *arguments).json.values()
    return {problem["rule"]: problem["queries"] for problem in problems}


def test_each_fault_of_a_gold_set_is_found(project):
    for n in range(8):
        project.write(f"docs/{n}.md", f"The company topic{n} " + "filler " * 30 + f"secret{n}")
    project.write("labels.csv", """
        id,query,expected
        fine,topic0,topic0
        lost,topic1,nowhere
        broad,topic2,the company
        twin,Topic0?,topic0
        late,topic3,secret3
        part,topic4,ic4
    """)  # fmt: skip
    project.write("it.py", "def f(query, docs): ...")
    project.write("scorers/it.yaml", "code: it.py:f\nmax_chars: 100\n")
    project.rankgate("init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "it").passed()
    assert rules(project) == {
        "unmatched-label": ["lost", "part"],
        "broad-label": ["broad"],
        "duplicate-query": ["fine", "twin"],
        "cut-evidence": ["late"],
        "saturated": [],
        "few-queries": [],
    }
    project.rankgate("lint").failed("It takes 150 queries")


def test_unjudged_top_results_are_found_and_a_sound_dataset_passes(project):
    project.dataset(queries=150)
    assert list(rules(project, "--dataset", "data")) == ["unjudged-top"]
    project.append("data/qrels/test.tsv", "".join(f"q{n}\td{n}-0\t0\n" for n in range(150)))
    project.rankgate("lint", "--dataset", "data").passed("nothing found")


def test_pin_lists_what_got_worse_and_adds_tests(project):
    project.start()
    project.edit("data/corpus.jsonl", "filler filler", "filler " * 20)
    project.lose(4)
    project.gates("--rankgate-update").passed()
    project.rankgate("pin").passed(
        "ranks 1 query worse than the first stage", 'q4 "explain topic4": 0.500 -> 0.431'
    )
    comments = project.read(PINS)
    project.rankgate("pin", "q4").passed("as a known failure")
    project.rankgate("pin", "q5", "--note", "a customer: #1").passed("at nDCG@10 1")
    project.rankgate("pin", "q5").refused("already pinned")
    project.rankgate("pin", "q500").refused("not a judged query")
    assert all(line in project.read(PINS) for line in comments.splitlines())
    project.gates(only="pinned").passed("1 passed", "1 xfailed")
    project.lose(5)
    assert len(project.gates(only="pinned").failed("Pinned because: a customer: #1").failures) == 2


def test_a_complaint_becomes_a_label_and_a_pin_with_no_red_run_between(project):
    for name, text in {
        "a": "Staff park free.",
        "b": "Staff get 23 days of leave.",
        "c": "Staff eat at noon.",
    }.items():
        project.write(f"docs/{name}.md", text)
    labels = project.write("labels.csv", "question,answer\nDo staff park free?,park free\n")
    project.write("it.py", "def score(query, docs): return [-len(doc) for doc in docs]")
    project.rankgate(
        "init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "it.py:score"
    ).passed()
    most = "not latency and not invariants"
    project.gates("--rankgate-update", only=most).passed()
    before = labels.read_bytes()
    project.rankgate("pin", "When do staff swim?", "--answer", "at dawn").refused("in none of the documents")
    assert labels.read_bytes() == before
    project.rankgate("pin", "When do staff eat?", "--answer", "at noon", "--metric", "top-2").passed(
        "at top@2 1"
    )
    project.rankgate("pin", "How much leave, for staff?", "--answer", "23 days", "--metric", "top-2").passed(
        "known failure"
    )
    project.gates(only=most).passed("1 xfailed")
    project.write("it.py", "def score(query, docs): return [len(doc) for doc in docs]")
    assert project.gates(only="pinned").failed("XPASS(strict)").text.count("FAILED") == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '\ufeffOur labels\r\n\r\nID;Topic;Question;Answer;Grade\r\n7;x;Old?;"an; old";2'),
        ("a.tsv", "question\tevidence\nOld?\told\n"),
        ("a.jsonl", json.dumps({"user_input": "Old?", "reference_contexts": ["old"]})),
        ("a.xlsx", None),
    ],
)
def test_a_label_is_added_after_what_the_file_held(tmp_path, name, content):
    path, scratch = tmp_path / name, tmp_path / "scratch"
    scratch.mkdir()
    if content:
        path.write_bytes(content.encode())
    else:
        book = openpyxl.Workbook()
        for row in (["Question", "Answer"], ["Old?", "old"]):
            book.active.append(row)
        book.save(path)
    _, added = with_label(
        path, DatasetSettings(path=name, corpus="docs"), 'New; "this"?', "new, here", scratch
    )
    if content:
        assert added.startswith(content.encode())
    else:
        assert list(openpyxl.load_workbook(scratch / name).active.values)[1:] == [
            ("Old?", "old"),
            ('New; "this"?', "new, here"),
        ]


@pytest.mark.parametrize(
    "text",
    [
        "# Ours\r\npins:\r\n- query: '007'  # why\r\n  note: no\r\n",
        "version: 1\npins:\n    - {query: q1}\n\n# The end\n",
    ],
)
def test_a_pin_is_added_to_yaml_as_it_was_typed(tmp_path, text):
    (path := tmp_path / "pins.yaml").write_bytes(text.encode())
    added = with_pin(path, {"query": "1e3"}).splitlines(keepends=True)
    assert "".join(line for line in added if "1e3" not in line) == text

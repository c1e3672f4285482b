"""`rankgate label`: a judge's grades of pooled passages, and its drafts of questions."""

import json
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from rankgate import RankgateError
from rankgate.cache import Cache
from rankgate.commands.inputs import Inputs
from rankgate.data.corpus.load import read_corpus
from rankgate.data.dataset import DatasetSettings
from rankgate.data.journal import Journal
from rankgate.data.load import load_dataset
from rankgate.labelling.drafted_questions import KINDS, draft, fault_in
from rankgate.labelling.judge_labels import label_into, label_suite, outputs_on
from rankgate.progress import Progress
from rankgate.stats.verdict import Verdict
from rankgate.systems.judges.annotator import Annotator, grade_in
from rankgate.systems.specs import resolve

from logged import Log


def saying(server, words):
    """Makes the chat server reply with `words(the user's message)`."""
    asked = threading.local()
    server.before = lambda _, body: setattr(asked, "text", body["messages"][1]["content"])

    def after(reply):
        reply["choices"][0]["message"]["content"] = words(asked.text)
        return reply

    server.after = after


def label_out(log, name, dataset="log.tsv", corpus="corpus.jsonl", judge=None, **settings):
    cache, systems = Cache.locate(log.root), [resolve("first-stage")]
    inputs = Inputs.of(DatasetSettings(path=dataset, corpus=corpus, **settings), systems)
    outputs = outputs_on(inputs.candidates(cache, Progress()), systems, cache, Progress())
    return label_into(Journal(Path(name), cache), outputs, judge or log.judge(), 10, cache, Progress())


def test_a_new_challenger_costs_only_its_new_passages(project):
    log = Log(project, 60)
    log.system("old", "bc")
    log.system("new", "da")
    log.settings["first_stages"] = {"own": {"kind": "run", "path": ["old.run", "new.run"]}}
    log.save()
    before = project.read("log.tsv")
    assert log.label(depth=2, likes="b").grades == Counter({0: 120, 3: 60})  # The first stage brings `d`.
    decision, text = log.decide("new")
    assert (decision.verdict, decision.quality.withheld) == (Verdict.INCONCLUSIVE, "unjudged")
    assert "0.0% of old's, and 50.0% of new's" in text
    assert "rankgate label --judge SPEC --scorer new" in text

    project.write("shown.txt", "")
    assert log.label("new", depth=2).had_labels == 180
    assert {line.split()[2] for line in project.read("shown.txt").splitlines()} == {"a"}
    assert "REJECT (on model labels)" in log.decide("new")[1]
    assert project.read("log.tsv") == before


def test_labelling_a_sample_does_not_draw_another(project):
    log = Log(project)
    log.settings["datasets"]["log"]["sample"] = 2
    log.save()
    assert [log.label().grades.total() for _ in range(2)] == [8, 0]


def test_a_passage_with_no_text_is_not_judged(project):
    log = Log(project, 1)
    log.texts |= {"0a": " ", "0b": "[]"}
    log.settings["first_stages"] = {"own": {"kind": "run", "path": "old.run"}}
    log.save()
    assert [log.label().grades.total() for _ in range(2)] == [2, 0]


def test_no_system_wins_on_its_own_labels(project):
    log = Log(project, 30)
    log.label()
    project.write("scorers/new.yaml", "code: judge0.py:grade\n")
    decision, text = log.decide("new")
    assert decision.quality.safe_low > 0
    assert decision.verdict is Verdict.INCONCLUSIVE
    assert "made the labels itself" in text


def test_an_answer_off_the_scale_is_no_label(project):
    log = Log(project)
    result = log.label(body="{'a': 2.0, 'b': 5, 'c': 1.5, 'd': None}[doc.split()[2]]")
    assert (result.grades, {row["grade"] for row in log.rows()}) == (Counter({None: 18, 2: 6}), {2})
    assert [grade_in(each) for each in ("2", " 3.\n", "Grade: **1**", '```json\n{"grade": 0}\n```')] == [
        2,
        3,
        1,
        0,
    ]
    assert {
        grade_in(each) for each in ("", "5", "-1", "2.5", "10", "2 or 3", "2/3", "yes", '{"grade": 30}')
    } == {None}
    with pytest.raises(RankgateError, match="gives scores, not grades"):
        Annotator(resolve("old"))


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.tsv"])
def test_what_it_writes_is_a_dataset_with_the_labels_that_there_were(project, name):
    log = Log(project)
    rows = [{"query": "=about, topic0", "expected": "topic0 kind b", "dimensions": {"by": "me"}}]
    project.jsonl("gold.jsonl", [*rows, {"query": 'about "topic1"'}, {"query": "topic2", "doc_id": "2d"}])
    assert label_out(log, name, "gold.jsonl").grades.total() == 10
    with Path(name).open("a") as file:
        file.write('{"id": "q1", "qu')  # As after a crash.
    assert label_out(log, name, "gold.jsonl").grades.total() == 0
    found = load_dataset(DatasetSettings(path=name, corpus="corpus.jsonl"), log.root).queries
    first, second, third = sorted(found, key=lambda query: query.text)
    assert (first.text, first.slices, first.labels.grades) == (
        "=about, topic0",
        ["by=me"],
        {"0a": 3, "0b": 1, "0c": 0, "0d": 0},
    )
    assert (len(first.labels.judges), len(second.labels.judges), third.labels.grades["2d"]) == (3, 4, 1)


def test_it_leaves_other_files_alone(project):
    project.write("mine.csv", "question,answer\nA?,b\n")
    for name in ("mine.csv", "labels.xlsx"):
        with pytest.raises(RankgateError, match=name):
            Journal(Path(name), Cache.locate(project.root))


def test_labels_survive_another_chunking_but_not_an_edit(project):
    log, words = Log(project, 1), " ".join(f"w{n}" for n in range(120))
    project.write("docs/a.md", f"topic0 kind a {words}")
    label_out(log, "out.jsonl", corpus="docs")

    def grades(**settings):
        return (
            load_dataset(DatasetSettings(path="out.jsonl", corpus="docs", **settings), log.root)
            .queries[0]
            .labels
        )

    assert grades(chunk_chars=300, chunk_overlap=0).grades == {"a.md#1": 3, "a.md#2": 3}
    project.edit("docs/a.md", "w60", "not")
    assert label_out(log, "out.jsonl", corpus="docs", judge=log.judge("z")).grades == Counter({0: 1})
    assert grades().grades == {"a.md#1": 0}


@pytest.mark.parametrize("kind", ["chat", "jev"])
def test_a_hosted_judge_is_blind_and_stops_at_its_cap(project, server, kind, capsys):
    log = Log(project)
    settings = {"price": {"as_of": "2027-01-01", "per_million_input_tokens": 100}, "concurrency": 4}
    if kind == "chat":
        server.after = lambda reply: reply | {"usage": reply["usage"] | {"cost": 0.03}}

    def run(cap):
        suite = log.suite()
        suite.progress = Progress(sys.stderr)
        return list(
            label_suite(
                suite, [], Annotator(resolve(server.scorer(project, kind, max_spend=cap, **settings))), 10
            )
        )

    with pytest.raises(RankgateError, match="spending cap"):
        run(0.1)
    assert "m will grade 24 pairs. That is 24 calls, about $" in capsys.readouterr().err
    assert 0 < len(log.rows()) == len(server.calls) < 24
    run(5)
    assert len(log.rows()) == len(server.calls) == 24
    assert not any(word in json.dumps(server.calls) for word in ("old", "bm25", "0a"))


def test_a_kill_loses_no_answer_and_repeats_no_finished_call(project, server):
    log = Log(project)
    saying(server, lambda text: "Maybe" if "kind c" in text else "2")
    judge, noting = server.scorer(project, "chat", concurrency=1), server.before

    def before(number, body):
        noting(number, body)
        if number == 13:
            process.kill()
            time.sleep(0.1)

    server.before = before
    process = subprocess.Popen([Path(sys.executable).with_name("rankgate"), "label", "--judge", judge])
    assert process.wait() == -9
    assert len(log.rows()) == 9
    project.rankgate("label", "--judge", judge).passed("9 new labels", "No label for 6 pairs")
    assert (len(log.rows()), len(server.calls)) == (18, 24 + 1)


def test_drafts_are_spread_checked_and_resumed(project, server):
    for file in range(5):
        project.write(
            f"docs/{file}.md", "\n\n".join(f"Rule {file}{n} says that fees are due in May." for n in range(8))
        )

    def words(text):
        rule = text.split()[2]
        quote = f"Rule {rule} says that fees are due in {'June' if rule[1] == '0' else 'May'}"
        question = f"{quote}?" if rule[1] == "1" else f"When must I pay under rule {rule}?"
        return "Sure! " + json.dumps({"question": question, "quote": quote})

    saying(server, words)
    server.before = lambda number, body, noting=server.before: (
        noting(number, body)
        or body["messages"][1].update(content="Query: fees\n" + body["messages"][1]["content"])
    )
    settings = DatasetSettings(path="drafts.csv", corpus="docs", chunk_chars=50, chunk_overlap=0)
    cache, judge = Cache.locate(project.root), Annotator(resolve(server.scorer(project, "chat")))
    corpus, journal = read_corpus(settings, project.root), Journal(Path("drafts.csv"), cache)
    first, second = (draft(corpus, wanted, judge, journal, cache, Progress()) for wanted in (5, 20))
    queries = load_dataset(settings, project.root).queries
    assert (first.questions, second.questions, len(queries)) == (5, 20, 20)
    assert second.dropped.keys() == {"a copy of the passage", "a quote that is not in the passage"}
    assert all(query.labels.relevant() and set(query.labels.judges.values()) == {"m"} for query in queries)
    assert min(Counter(doc[0] for query in queries for doc in query.labels.grades).values()) >= 3
    assert {query.slices[0] for query in queries} == {f"kind={kind}" for kind in KINDS}
    assert fault_in("What does this passage say?", "fees are due", "All fees are due.")

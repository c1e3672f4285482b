"""What reaches the LLM: a pipeline's gates, from `init` on."""

import pytest

from desk import Desk
from engine import run_gates
from project import Project

APP = """
    TOP, THRESHOLD, WORDS = 3, 0, 8
    TEXT = " ".join(f"Team t{n} meets in room r{n} every week." for n in range(12)).split()

    def search(query, top=None):
        topic = next((word for word in query.rstrip("?").split() if word in TEXT[1::8]), "t0")
        chunks = [" ".join(TEXT[start : start + WORDS]) for start in range(0, len(TEXT), WORDS)]
        own = next(place for place, chunk in enumerate(chunks) if topic in chunk.split())
        found = [chunks[(own + step) % len(chunks)] for step in range(-(int(topic[1:]) % 3), len(chunks) - 3)]
        return found[: top or TOP] if int(topic[1:]) >= THRESHOLD else []
"""


@pytest.fixture
def app(project):
    rows = "".join(f"Where to find t{n}?,t{n} meets in room r{n}\n" for n in range(12))
    project.write("labels.csv", f"question,answer\n{rows}")
    project.write("app.py", APP)
    project.rankgate("init", "--dataset", "labels.csv", "--pipeline", "app.py:search").passed("12 labels")
    run_gates(project.root, update=True).passed("the answer is there for 100.0% of queries")
    return project


def test_a_new_suite_is_green_and_holds_only_its_own_files(app):
    app.gates(only=None).passed("0.0% get nothing")
    assert list(app.snapshot("scorers")) == ["scorers/app.yaml"]
    app.write("other.py", "def score(query, docs): return [1] * len(docs)")
    app.edit("gates/suite.yaml", "  - app", "  - app\n  - other.py:score")
    run_gates(app.root, update=True).failed("has no first stage")


@pytest.mark.parametrize(
    ("now", "phrases"),
    [
        ("3, 4, 8", ["Fewer queries get their answer", "now 0.6667", "More queries get nothing at all"]),
        ("2, 0, 8", ["Fewer queries get their answer", "nothing relevant was retrieved"]),
        ("3, 0, 4", ["now 0.0000", "Fix the pipeline"]),
        ("9, 0, 8", ["returns more text"]),
    ],
    ids=["a threshold", "a smaller top", "chunks too small for the quotes", "everything returned"],
)
def test_less_or_much_more_for_the_llm_is_red(app, now, phrases):
    app.edit("app.py", "3, 0, 8", now)
    run_gates(app.root).failed(*phrases)
    run_gates(app.root, update=True).failed("needs --rankgate-reason")


def test_diff_across_two_chunk_sizes_equals_two_evals(app):
    def figure():
        result = app.rankgate(
            "eval", "--dataset", "labels.csv", "--pipeline", "app.py:search", "--json"
        ).passed()
        return result.json["systems"][0]["metrics"]["ndcg@10"]

    app.commit()
    before = figure()
    app.edit("app.py", "3, 0, 8", "3, 0, 12")
    now = figure()
    assert now < before
    app.rankgate("diff", "HEAD", "--no-latency").failed(f"nDCG@10 {before:.4f} {now:.4f}")


def test_a_sweep_takes_a_pipelines_arguments_and_a_complaint_becomes_a_pin(app):
    points = (
        app.rankgate("sweep", "app", "--arg", "top=1,3", "--no-latency", "--json").passed().json["points"]
    )
    assert [(each["settings"], round(each["quality"], 2)) for each in points] == [
        ({"args.top": 1}, 0.33),
        ({"args.top": 3}, 0.71),
    ]
    app.rankgate("pin", "And t5?", "--answer", "room r9", "--metric", "top-4").passed("known failure")
    app.gates().passed("1 xfailed")


def test_a_sweep_takes_the_chunk_size_and_a_threshold(tmp_path):
    project = Project(tmp_path)
    project.write(
        "docs/a.md", "Parking is free for all staff on weekdays.\n\nStaff parking permits are blue."
    )
    project.write(
        "labels.csv", "question,answer\nIs parking free?,free for all staff on weekdays\nPermits?,blue\n"
    )
    project.write("it.py", "def score(query, docs): return [1 + ('free' in doc) for doc in docs]")
    project.rankgate(
        "init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "it.py:score"
    ).passed()
    options = ["--chunk-chars", "20,50", "--min-score", "0,2.5", "--no-latency", "--json"]
    points = project.rankgate("sweep", "it", *options).passed().json["points"]
    assert {
        (p["settings"]["chunk_chars"], p["settings"]["min_score"]) for p in points if p["quality"] == 1
    } == {(50, 0)}


def test_a_suite_in_which_no_label_is_met_is_red(project):
    project.write("app.py", "def search(query): return ['Staff get 23 days.', 'Parking is free.']")
    project.write("labels.csv", "question,answer\nHow much leave?,It is a little over four weeks\n")
    project.rankgate("init", "--dataset", "labels.csv", "--pipeline", "app.py:search").passed()
    project.gates("--rankgate-update").failed("No passage meets any label", "word for word")


def test_an_empty_passage_from_the_right_file_is_no_answer(project):
    project.write("app.py", "def search(query): return [{'text': 'Free.', 'source': 'a.md'}]")
    project.write("labels.csv", "question,file\nIs parking free?,a.md\n")
    project.rankgate("init", "--dataset", "labels.csv", "--pipeline", "app.py:search").passed()
    project.gates("--rankgate-update").passed()
    project.edit("app.py", "Free.", " ")
    project.gates().failed("Fewer queries get their answer")


def test_a_pipeline_is_shown_with_no_floor_ceiling_or_pairs(project):
    desk = Desk(project, labelled=True).start()
    summary = desk.gates(only="quality or latency").passed("nDCG@10", "median").text
    arguments = ["--dataset", "questions.csv", "--corpus", "docs", "--first-stage", "bm25"]
    evaluated = project.rankgate("eval", *arguments, "--pipeline", "app.py:search").passed("nDCG@10").text
    for word in ("floor", "ceiling", "answerable", "pairs/s", "than the first stage"):
        assert word not in summary + evaluated

"""With publish_text off, no query or passage reaches a CI log, however pytest is run or the scorer ends."""

import pytest

from desk import BURIES_THE_ANSWERS, QUOTES, Desk
from project import MARKER

TALKATIVE = """
    import asyncio, logging, sys, time

    def score(query, docs):
        print(query, docs)
        print(query, docs, file=sys.stderr)
        logging.getLogger("mine").error("%s %s", query, docs)
        {ending}
"""


@pytest.mark.parametrize(
    ("ending", "more", "env"),
    [
        ("return [0] * len(docs)", [], {}),
        ("raise asyncio.CancelledError(query, docs)", ["--full-trace"], {}),
        ("raise asyncio.CancelledError(query, docs)", ["--full-trace"], {"RANKGATE_IN_PLACE": "1"}),
        ("__import__('pytest').fail(query + docs[0])", [], {"RANKGATE_IN_PLACE": "1"}),
        ("time.sleep(60)", ["--timeout=2", "-x"], {}),
    ],
    ids=["prints", "cancelled", "cancelled in place", "fails in place", "pytest-timeout"],
)
def test_text_stays_out_of_every_log(project, ending, more, env):
    project.start(queries=3)
    project.gates("--rankgate-update", only="quality").passed()
    project.write("mine.py", TALKATIVE.format(ending=ending))
    flags = ["-s", "--showlocals", "-o", "log_cli=true", "--log-file=out.log", "--junitxml=out.xml", *more]
    shown = project.gates(*flags, only="quality", CI="true", GITHUB_STEP_SUMMARY="out.md", **env).failed()
    everything = shown.text + "".join(map(project.read, ["out.log", "out.xml", "out.md"]))
    assert MARKER not in everything
    assert "explain topic" not in everything


COLUMNS = ["question", "answer", "customer", "notes"]


def plant_markers(project, **dataset):
    """Every cell has a word that is nowhere else but in the documents: its column's name, and then `secret`."""
    desk = Desk(project, "rerank", labelled=True, profiles={"default": {"default": "rerank"}})
    desk.settings["datasets"]["desk"] |= dataset
    desk.settings["profiles"]["default"]["guardrails"] = {"max_slice_drop": 0.01, "min_slice_queries": 1}
    rows = [",".join(COLUMNS)]
    for number, topic in enumerate(QUOTES):
        project.append(f"docs/{topic}.md", f"answersecret {number}")
        cells = [f"questionsecret about {topic}", f"answersecret {number}", f"customersecret{number % 2}"]
        rows.append(",".join([*cells, "notessecret"]))
    project.write("questions.csv", "\n".join(rows) + "\n")
    return desk.start()


def everything_written(project):
    """Leaves out the user's own data, and git's objects, which are those same files."""
    files = project.snapshot(".").items()
    return {name: content for name, content in files if not name.startswith((".git/", "docs/", "questions"))}


def test_no_column_reaches_anything_that_ci_prints_or_writes(project):
    desk = plant_markers(project)
    desk.turn(boosts=BURIES_THE_ANSWERS)
    ci = {"CI": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    flags = ["-v", "--junitxml=junit.xml", "--rankgate-base", "HEAD"]
    printed = [project.gates(*flags, only="not latency and not invariants", **ci).failed("slices fell")]
    for command in (
        ["report", "--out", "report.html"],
        ["export", "--out", "export"],
        ["leaderboard"],
        ["leaderboard", "--json"],
        ["diff", "HEAD", "--no-latency"],
        ["decide", "first-stage"],
        ["decide", "first-stage", "--json"],
        ["lint"],
        ["matrix"],
        ["pin"],
        ["eval", "--dataset", "questions.csv", "--corpus", "docs", "--scorer", "rerank", "--json"],
    ):
        printed.append(project.rankgate(*command, **ci))
        assert printed[-1].status != 2, printed[-1].text
    printed.append(project.gates("-k", "slice", **ci).failed("customer=(hidden "))
    assert not [outcome.text for outcome in printed if "secret" in outcome.text]
    assert not [name for name, content in everything_written(project).items() if b"secret" in content]


def test_no_column_reaches_a_committed_file_from_a_developers_machine(project):
    desk = plant_markers(project)
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates("-k", "slice").failed("customer=customersecret0")
    project.rankgate("report", "--out", "report.html", CI="true").passed()
    project.rankgate("export", "--out", "export").passed()
    desk.gates(reason="it is intended").passed()
    project.rankgate("decide", "first-stage", "--record")
    written = everything_written(project)
    assert b"customer=(hidden " in written["DECISIONS.md"]
    assert not [name for name, content in written.items() if b"secret" in content]
    desk.gates(base="HEAD").passed()


def test_a_declared_slice_is_shown_and_so_is_any_with_publish_text(project, monkeypatch):
    desk = plant_markers(project, columns={"dimensions": "customer"})
    desk.turn(boosts=BURIES_THE_ANSWERS)
    monkeypatch.setenv("CI", "true")
    assert "notes=" not in desk.gates("-k", "slice").failed("customer=customersecret0").text
    del desk.settings["datasets"]["desk"]["columns"]
    desk.settings["publish_text"] = True
    desk.gates("-k", "slice").failed("notes=notessecret")

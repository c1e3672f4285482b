"""Whatever the user's code does, a run ends with a verdict and leaves nothing running."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rankgate import RankgateError, load_scorer
from rankgate.backends.calls import Request
from rankgate.layout import Home
from rankgate.processes.scorer_process import ProcessLocation, start
from rankgate.processes.user_code import UserCode, show_output
from rankgate.systems.specs import resolve

from project import MARKER

ASKED = [Request("bad", ["a", "bb"], "q7")]
MISBEHAVING = """
    import asyncio, os, re, signal, sys, time

    async def leave():
        sys.exit(0)

    def fork():
        if not (pid := os.fork()):
            time.sleep(60)
            os._exit(0)
        with open("child.pid", "w") as file:
            print(pid, file=file)

    {kind} score(query, docs):
        if query == "bad":
            {body}
        return [len(doc) for doc in docs]
"""
POOL = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    def length(doc):
        return len(doc)

    def score(query, docs):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return list(pool.map(length, docs))
"""


def misbehaving(project, body, kind="def", **settings):
    project.write("it.py", MISBEHAVING.format(kind=kind, body=body))
    return resolve("it.py:score", **settings)


def has_ended(pid):
    """A process that nobody has collected yet stays listed, as a zombie."""
    for _ in range(100):
        stat = Path(f"/proc/{int(pid)}/stat")
        try:
            os.kill(int(pid), 0)
            if stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (ProcessLookupError, FileNotFoundError):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("def", "os._exit(0)", "ended with status 0"),
        ("def", "os.kill(os.getpid(), signal.SIGKILL)", "was killed by SIGKILL"),
        ("def", "fork(); os._exit(3)", "ended with status 3"),
        ("async def", "sys.exit(0)", "raised SystemExit"),
        ("async def", "await asyncio.gather(leave())", "raised SystemExit"),
        ("async def", "raise asyncio.CancelledError", "raised CancelledError"),
        ("def", "raise GeneratorExit", "raised GeneratorExit"),
        ("def", "breakpoint()", "raised RuntimeError"),
        ("def", "return [10**400, 1]", "too large for a float"),
    ],
)
def test_a_scorer_that_breaks_out_fails_its_query_and_serves_the_next(project, kind, body, message):
    scorer = misbehaving(project, body, kind)
    with pytest.raises(RankgateError, match=f"{message} on query 'q7'"):
        list(scorer.results(ASKED))
    assert scorer.score("good", ["a", "bb"]) == [1, 2]


@pytest.mark.parametrize("body", ["time.sleep(60)", "re.match('(a+)+b', 'a' * 60)"], ids=["asleep", "busy"])
def test_a_call_has_a_time_limit(project, body):
    scorer = misbehaving(project, body, timeout=0.5)
    with pytest.raises(RankgateError, match=r"(?s)longer than its limit of 0.5 s on query 'q7'.*`timeout`"):
        list(scorer.results(ASKED))
    timed = start(scorer.description(), ASKED, ProcessLocation(project.root))
    with timed as worker, pytest.raises(RankgateError, match="longer than its time limit"):
        worker.ask("time", position=0)


def test_code_that_keeps_hanging_is_not_called_again(project):
    project.write("it.py", "import time\ndef score(query, docs): time.sleep(60)")
    scorer = resolve("it.py:score", timeout=0.5)
    for message in ["longer than its limit"] * 3 + ["stopped after it timed out 3 times"]:
        with pytest.raises(RankgateError, match=message):
            scorer.score("q", ["a"])


def test_an_exit_at_import_is_an_error(project):
    project.write("it.py", "import os\nos._exit(0)")
    with pytest.raises(RankgateError, match=r"while it was loading.*status 0"):
        resolve("it.py:score").load()


def test_an_exit_with_status_0_makes_the_gates_red(gated):
    gated.write("mine.py", "import os\ndef score(query, docs): os._exit(0)")
    gated.gates().failed("ended with status 0 on query 'q0'")


def test_a_forked_child_ends_with_its_scorer(project):
    scorer = misbehaving(project, "fork()")
    list(scorer.results(ASKED))
    del scorer
    gc.collect()
    assert has_ended(project.read("child.pid"))


def test_a_forked_child_does_not_hold_up_a_timing_whose_process_died(project):
    scorer, began = misbehaving(project, "fork(); os._exit(0)"), time.monotonic()
    timed = start(scorer.description(), ASKED, ProcessLocation(project.root))
    with timed as worker, pytest.raises(RankgateError, match="ended with status 0"):
        worker.ask("time", position=0)
    assert time.monotonic() - began < 50  # The child sleeps for 60.
    assert has_ended(project.read("child.pid"))


def test_a_busy_worker_and_its_child_end_when_the_run_is_killed(project):
    misbehaving(project, "fork(); os.kill(os.getppid(), signal.SIGKILL); time.sleep(60)")
    script = "from rankgate.systems.specs import resolve; resolve('it.py:score').score('bad', ['a'])"
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": "."}).returncode == -9
    assert has_ended(project.read("child.pid"))


def test_a_fork_that_returns_does_not_answer(project):
    scorer = misbehaving(project, "os.fork() and os.wait()")
    assert [scorer.score("bad", ["a" * n]) for n in (1, 2)] == [[1], [2]]


def test_a_worker_exits_as_a_program_does(project):
    project.write("it.py", "log = open('log', 'w')\ndef score(query, docs): return [log.write(query)]")
    resolve("it.py:score").score("buffered", ["a"])
    gc.collect()
    assert project.read("log") == "buffered"


def test_a_spawn_pool_can_import_the_scorer(project):
    project.write("pooled.py", POOL)
    scorer = resolve("pooled.py:score")
    assert scorer.score("q", ["a", "bb"]) == [1, 2]
    with start(scorer.description(), ASKED, ProcessLocation(project.root)) as worker:
        assert worker.ask("time", position=0)["scores"] == [1, 2]


def test_code_runs_in_place_in_an_application_and_for_debugging(project, monkeypatch):
    project.write("it.py", "import os\ndef score(query, docs): return [os.getpid()]")
    project.write("both.yaml", "kind: cascade\nfirst: it.py:score\nsecond: it.py:score")
    assert resolve("it.py:score").score("q", ["a"]) != [os.getpid()]
    assert load_scorer("it.py:score").score("q", ["a"]) == [os.getpid()]
    assert load_scorer("both.yaml").parts["second"].score("q", ["a"]) == [os.getpid()]
    monkeypatch.setenv("RANKGATE_IN_PLACE", "1")
    assert resolve("it.py:score").score("q", ["a"]) == [os.getpid()]


def test_a_scorers_file_never_replaces_a_module_of_the_application(project, monkeypatch):
    project.write("app/shared_name.py", "OWNER = 'the application'")
    project.write("shared_name.py", "def score(query, docs): return [1]")
    monkeypatch.syspath_prepend(project.root / "app")
    assert load_scorer("shared_name.py:score").score("q", ["a"]) == [1]
    assert "shared_name" not in sys.modules


def test_an_async_exit_does_not_hang_an_application(project):
    misbehaving(project, "await asyncio.gather(leave())", "async def")
    with pytest.raises(RankgateError, match="raised SystemExit"):
        load_scorer("it.py:score").score("bad", ["a"])


@pytest.mark.parametrize("allowed", [False, True])
def test_what_the_code_prints_is_shown_only_where_text_may_be(project, capfd, allowed):
    body = "print(docs); __import__('logging').error(docs); os.system('echo ' + docs[0])"
    show_output(allowed)
    try:
        misbehaving(project, body).score("bad", [MARKER])
    finally:
        show_output(False)
    out, err = capfd.readouterr()
    assert (out, err.count(MARKER)) == ("", 3 * allowed)


def test_an_edit_of_the_callers_list_shows(project):
    docs = ["b", "a"]
    misbehaving(project, "docs.sort()").call(Request("bad", docs), docs)
    assert docs == ["a", "b"]


def test_objects_arrive_as_plain_data_without_their_library(project):
    project.write("app.py", """
        import decimal, enum, threading, uuid

        class Model(str, enum.Enum):
            SMALL = "small"

        class Document:
            def __init__(self):
                self.page_content, self.metadata = "text", {"lock": threading.Lock(), "page": 3}
                self.metadata["itself"] = self

        DEFAULT = Model.SMALL

        async def search(query):
            for hit in (Document(), (uuid.UUID(int=1), decimal.Decimal("0.5"))):
                yield hit
    """)  # fmt: skip
    home = Home((project.root,))
    assert UserCode("app.py:DEFAULT", home).load() == "small"
    code = UserCode("app.py:search", home)
    document, (name, score) = code.call(code.load(), "q")
    assert (type(document).__name__, document.page_content, document.metadata["page"]) == (
        "Document",
        "text",
        3,
    )
    assert (str(name), score) == ("00000000-0000-0000-0000-000000000001", 0.5)

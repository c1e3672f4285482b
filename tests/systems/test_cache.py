"""The cache may never hide a change, and never scores a pair twice."""

import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rankgate import RankgateError
from rankgate.backends.calls import Request
from rankgate.backends.http.keys import VENDORS
from rankgate.backends.price import cost_of
from rankgate.cache import Cache
from rankgate.progress import Progress
from rankgate.systems.live import Dependencies
from rankgate.systems.runner import Runner
from rankgate.systems.specs import resolve

import tiny_models

LOGGED = """
    import os, pathlib, time

    def score(query, docs):
        unseen = dict(os.environ)  # A variable that is read by name would be part of the key.
        if query == unseen.get("FAIL_ON"):
            raise OSError
        with open("calls.log", "a") as log:
            log.writelines(f"{query}|{doc}\\n" for doc in docs)
        time.sleep(float(unseen.get("PAUSE", 0)))
        return [len(doc) * float(unseen.get("SCALE", 1)) for doc in docs]
"""
REQUESTS = [Request(f"q{n}", ["a", "bb", "ccc"], f"id{n}") for n in range(20)]
SPOT_CHECKED = 3 * 3


@pytest.fixture
def server(server, monkeypatch):
    """Taken for a vendor's, since the user's own server is never cached."""
    monkeypatch.setitem(VENDORS, "127.0.0.1", None)
    return server


def scores(spec, requests=REQUESTS):
    return [result.scores for result in Runner(resolve(spec), Cache.locate(None), Progress()).score(requests)]


def calls():
    log = Path("calls.log")
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


@pytest.fixture
def declared(project):
    project.write("logged.py", LOGGED)
    project.write("weights/a.txt", "1")
    project.write("it.yaml", "code: logged.py:score\ndepends_on: [weights, numpy]\n")
    return "it.yaml"


def test_code_that_declares_nothing_is_never_cached(declared):
    assert scores("logged.py:score") == scores("logged.py:score")
    assert len(calls()) == 120


def test_declared_code_is_cached_until_something_that_it_names_changes(project, declared):
    assert scores(declared) == scores(declared)
    assert len(calls()) == 60 + SPOT_CHECKED
    for name in ("weights/a.txt", "logged.py"):
        project.append(name, "\n# changed\n")
        scores(declared)
        assert len(calls()) == 60


def test_the_users_modules_that_declared_code_imports_count_too(project, declared):
    project.append("logged.py", "\nfrom app import first\n")
    project.write("app/__init__.py", "")
    project.write("app/first.py", "def later():\n    from .second import X")
    project.write("app/second.py", "X = 1")
    assert list(resolve(declared).code.sources) == [
        "logged.py",
        "app/__init__.py",
        "app/first.py",
        "app/second.py",
    ]
    scores(declared)
    project.write("app/second.py", "X = 2")
    scores(declared)
    assert len(calls()) == 120


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_a_change_that_was_not_declared_is_caught_live(declared, monkeypatch, scale):
    monkeypatch.setenv("SCALE", str(scale))
    scores(declared)
    monkeypatch.setenv("SCALE", str(-scale))
    assert scores(declared) == [[-scale, -2 * scale, -3 * scale]] * 20


def test_changed_text_is_scored_again_and_nothing_else(declared):
    scores(declared)
    calls()
    assert scores(declared, [Request("q0", ["a", "changed", "changed"], "id0")]) == [[1, 7, 7]]
    assert calls() == ["q0|changed"]


def test_a_listwise_scorer_is_cached_by_whole_list(project, declared):
    project.append("it.yaml", "pointwise: false\n")
    scores(declared)
    calls()
    assert scores(declared, [Request("q0", ["bb", "a", "ccc"])]) == [[2, 1, 3]]
    assert calls() == ["q0|bb", "q0|a", "q0|ccc"]


@pytest.mark.slow
def test_new_weights_under_the_same_name_are_scored_again(project):
    model = tiny_models.bert(project.root / "model")
    before = scores(model)
    unloaded = resolve(model)
    Runner(unloaded, Cache.locate(None), Progress()).score(REQUESTS)
    assert not unloaded._loaded
    tiny_models.bert(
        project.root / "model",
        change=lambda network: [each.neg_() for each in network.classifier.parameters()],
    )
    assert scores(model)[0] == pytest.approx([-score for score in before[0]], abs=1e-5)


def test_an_interrupted_run_resumes(declared, monkeypatch):
    monkeypatch.setenv("FAIL_ON", "q15")
    with pytest.raises(RankgateError, match="on query 'id15'"):
        scores(declared)
    calls()
    monkeypatch.delenv("FAIL_ON")
    assert scores(declared) == [[1, 2, 3]] * 20
    assert len(calls()) == 5 * 3 + SPOT_CHECKED


def test_runs_at_the_same_time_share_the_work(project, declared, monkeypatch):
    project.dataset(queries=20)
    monkeypatch.setenv("PAUSE", "0.03")
    command = [sys.executable, "-m", "rankgate", "eval", "--dataset", "data", "--scorer", declared, "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert len({run.communicate()[0] for run in runs}) == 1
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert len(calls()) == 20 * 4 + 2 * 3 * 4


def test_a_dependency_that_does_not_exist_is_an_error(project, declared):
    project.edit("it.yaml", "weights", "wieghts")
    with pytest.raises(RankgateError, match="depends on 'wieghts'"):
        scores(declared)


READING = """
    import importlib, json, multiprocessing, pathlib, sqlite3

    def read():
        return {reader}

    def in_a_pool():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(from_the_file)

    def from_the_file():
        return pathlib.Path("data/boost.txt").read_text()

    def score(query, docs):
        return [float(read()) if query == "q7" else 0.0] * len(docs)
"""


def set_in_database(project):
    with sqlite3.connect("data/boost.db") as db:
        db.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("reader", "change"),
    [
        ("from_the_file()", lambda project: project.write("data/boost.txt", "2")),
        ("in_a_pool()", lambda project: project.write("data/boost.txt", "2")),
        ("1 + pathlib.Path('data/new').exists()", lambda project: project.write("data/new", "")),
        ("len(list(pathlib.Path('data').glob('*.txt')))", lambda project: project.write("data/new.txt", "")),
        ("importlib.import_module('plug').X", lambda project: project.write("plug.py", "X = 2.0")),
        (
            "sqlite3.connect('data/boost.db').execute('PRAGMA user_version').fetchone()[0] or 1",
            set_in_database,
        ),
    ],
    ids=["opened", "by a pool", "looked for", "listed", "imported", "a database"],
)
def test_an_undeclared_file_that_changes_one_query_is_never_missed(project, monkeypatch, reader, change):
    monkeypatch.setattr("rankgate.systems.runner._SPOT_CHECKS", 0)
    project.write("it.py", READING.format(reader=reader))
    project.write("data/boost.txt", "1")
    project.write("plug.py", "X = 1")
    project.write("it.yaml", "code: it.py:score\ndepends_on: it.py\n")
    assert scores("it.yaml")[7] == [1] * 3
    project.write("unrelated.txt", "")
    assert runner_after(resolve("it.yaml")).tally.reused == 60
    change(project)
    assert scores("it.yaml")[7] == [2] * 3


def test_scores_made_while_a_file_was_edited_are_not_kept(project, monkeypatch):
    monkeypatch.setattr("rankgate.systems.runner._SPOT_CHECKS", 0)
    project.write("it.py", READING.format(reader="from_the_file()"))
    project.write("it.yaml", "code: it.py:score\ndepends_on: it.py\n")
    scorer = resolve("it.yaml")
    for boost in "12":
        project.write("data/boost.txt", boost)
        runner_after(scorer)
    project.write("data/boost.txt", "1")
    assert scores("it.yaml")[7] == [1] * 3


def runner_after(scorer, requests=REQUESTS, **options):
    runner = Runner(scorer, Cache.locate(None), Progress(), **options)
    runner.score(requests)
    return runner


def test_a_run_says_what_it_reused_and_what_it_spent(project, server, monkeypatch):
    spec, now = server.scorer(project, "openrouter"), time.time()
    first = runner_after(resolve(spec)).tally
    assert (first.reused, first.oldest, first.spent) == (0, None, pytest.approx(20 * 0.0025))
    monkeypatch.setattr("time.time", lambda: now + 86400)
    second = runner_after(resolve(spec)).tally
    assert (second.reused, second.spent) == (60, pytest.approx(3 * 0.0025))
    assert second.oldest == pytest.approx(86400, abs=600)


def units_of_100(reply):
    return reply | {"meta": {"billed_units": {"search_units": -(-len(reply["results"]) // 100)}}}


@pytest.mark.parametrize(
    "sizes", [(30, 10), (10, 30), (10, 20, 30, 5), (250, 10, 150), (10, 150, 250)], ids=str
)
@pytest.mark.parametrize("kind", ["openrouter", "cohere"])
def test_cost_does_not_depend_on_what_was_cached(project, server, kind, sizes):
    """The first charges for each call, and the second for each hundred documents."""
    server.after = units_of_100 if kind == "cohere" else server.after
    spec = server.scorer(project, kind, price={"as_of": "2026-09-30", "per_search_unit": 0.0025})
    scorer = resolve(spec)
    for size in sizes:
        request = Request("q", [f"passage {n}" for n in range(size)])
        (result,) = Runner(scorer, Cache.locate(None), Progress()).score([request])
        assert cost_of(result.usage, scorer.settings.price) == pytest.approx(
            0.0025 * (-(-size // 100) if kind == "cohere" else 1)
        )


def test_tokens_follow_the_length_of_the_cached_passages(project, server):
    server.after = lambda reply: reply | {"usage": {"total_tokens": 1000}}
    runner = runner_after(resolve(server.scorer(project, "jina")), [Request("q", ["a" * 98, "b" * 898])])
    assert runner.score([Request("q", ["a" * 98])])[0].usage["input_tokens"] == 100


def test_a_server_that_is_not_reusable_is_live_unless_a_run_is_resumed(project, server):
    scorer = resolve(server.scorer(project, "cohere", concurrency=1))
    scorer.dependencies = lambda **_: Dependencies(complete=False, reusable=False)
    for session in ("", "", "one", "one", "two"):
        assert runner_after(scorer, session=session).tally.reused == 0
    assert len(server.calls) == 4 * 20
    results = scorer.results

    def interrupted(requests):
        yield from results(requests[:15])
        raise KeyboardInterrupt

    scorer.results = interrupted
    with pytest.raises(KeyboardInterrupt):
        runner_after(scorer)
    scorer.results = results
    for more in (5, 6):
        runner_after(scorer)
        assert len(server.calls) == more * 20


def test_the_cache_does_not_grow_with_each_edit(project, declared):
    many, sizes = [Request("q", [f"passage {n}" for n in range(1000)])], []
    for _ in range(7):
        project.append("logged.py", "# edited\n")
        scores(declared, many)
        sizes.append(sum(path.stat().st_size for path in Cache.locate(None).folder("scores").iterdir()))
    assert sizes[-1] < 1.2 * sizes[2]
    project.write("logged.py", project.read("logged.py").removesuffix("# edited\n"))
    assert runner_after(resolve(declared), many).tally.reused == 1000


@pytest.mark.parametrize("limit", ["_UNUSED_SECONDS", "_MOST_BYTES"])
def test_other_scorers_leave_a_cache_that_is_old_or_full(project, server, monkeypatch, limit):
    one, other = (resolve(server.scorer(project, "cohere", f"{name}.yaml", model=name)) for name in "ab")
    runner_after(one)
    monkeypatch.setattr(f"rankgate.systems.cache.score_cache.{limit}", 0)
    assert [runner_after(scorer).tally.reused for scorer in (other, other, one)] == [0, 60, 0]


def test_the_cache_stays_out_of_git_after_a_full_disk(project):
    for name in (".rankgate", ".rankgate/responses", "chosen/responses"):
        project.write(f"{name}/.gitignore", "")
    project.write(".rankgate/latest/text.json", "private")
    for root in (".rankgate", "chosen"):
        (Cache(project.root / root).folder("responses") / "text").write_text("private")
    project.commit()
    assert project.git("ls-files") == ""


def test_a_cache_that_cannot_be_written_is_explained(declared):
    scores(declared)
    for lock in Cache.locate(None).folder("locks").glob("[!.]*"):
        lock.unlink()
        lock.mkdir()  # Unlike permissions, this stops root too.
    with pytest.raises(RankgateError, match=r"(?s)the cache cannot be written.*RANKGATE_CACHE"):
        scores(declared)


def test_progress_says_how_long_is_left(monkeypatch, capsys):
    clock = iter([0, 20])
    monkeypatch.setattr("rankgate.progress.time", type("time", (), {"monotonic": lambda: next(clock)}))
    with Progress(sys.stderr).task("scoring", 400, "pairs") as advance:
        advance(100)
    assert capsys.readouterr().err == "scoring: 100 of 400 pairs, 0:01:00 left\n"

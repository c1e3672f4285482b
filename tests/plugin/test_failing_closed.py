"""A gate passes only when it has measured something and compared it."""

import ast
import builtins

import pytest

from rankgate.gates.registry import GATES
from rankgate.metrics.evaluate import Evaluation
from rankgate.processes.user_code import UserCode

import tiny_models
from engine import run_gates
from inline import configure
from project import REPOSITORY, SCORER

UPDATE = "--rankgate-update"
EXCEPTIONS = [AttributeError, KeyError, StopIteration, SystemExit]

TESTS = {
    "rankgate_quality": "test_quality.py",
    "rankgate_drift": "test_worst_case",
    "rankgate_first_stage": "test_recall_at_depth",
    "rankgate_pinned": "test_known_regression",
    "rankgate_probed": "test_against_baseline",
    "rankgate_expected": "test_expectation",
    "rankgate_default": "test_default_is_decided",
    "rankgate_invariant": "test_invariant",
    "rankgate_latency": "test_speed",
    "rankgate_unused": "test_no_stale_files",
}
"""What selects each kind of gate."""
RANKING = ["rankgate_quality", "rankgate_drift", "rankgate_pinned", "rankgate_probed"]
USERS_OF = {
    "the scorer": [*RANKING, "rankgate_expected", "rankgate_invariant", "rankgate_latency"],
    "the model": [*RANKING, "rankgate_expected", "rankgate_invariant"],
    "the store": [*RANKING, "rankgate_first_stage", "rankgate_default", "rankgate_unused"],
    "the metric": [*RANKING, "rankgate_first_stage", "rankgate_expected"],
}


def test_every_kind_of_gate_is_tried_here():
    assert set(TESTS) == {gate.fixture for gate in GATES}
    assert set(TESTS) == {fixture for users in USERS_OF.values() for fixture in users}


@pytest.fixture
def suite(project):
    """A suite with every kind of gate, and baselines."""
    project.start(queries=4)
    project.write("log.txt", "explain topic1\nexplain topic2 again\n")
    configure(
        project,
        datasets={"data": {"path": "data"}, "log": {"path": "log.txt", "corpus": "data/corpus.jsonl"}},
        probes={"run": ["ties"]},
        expectations=[{"scorer": "mine", "over": "first-stage", "datasets": ["data"]}],
        profiles={"default": {"default": "mine", "datasets": ["data"]}},
    )
    pins = "[{query: q0, dataset: data}, {query: q3, dataset: data, floor: 1, known_failure: not yet}]"
    project.write("fixtures/known_regressions.yaml", f"pins: {pins}\n")
    project.lose(3)
    run_gates(project.root, update=True).passed("1 xfailed")
    return project


def plant(where, exception, project, monkeypatch):
    """SystemExit gets the status that means success."""

    def crash(*_, **__):
        raise exception(0)

    if where == "the scorer":
        project.write("mine.py", SCORER.replace("return", f"raise {exception.__name__}(0)  #"))
    elif where == "the model":  # It runs in pytest's process, where no worker catches anything.
        monkeypatch.setattr(UserCode, "call", crash)
    elif where == "the store":
        monkeypatch.setattr("rankgate.store.baseline_store.BaselineStore.__init__", crash)
    else:
        monkeypatch.setattr(Evaluation, "__init__", crash)


@pytest.mark.parametrize("exception", EXCEPTIONS)
@pytest.mark.parametrize("where", USERS_OF)
def test_a_gate_that_crashes_is_red_and_updates_nothing(suite, monkeypatch, where, exception):
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "so that an update has something to write"}\n')
    stored = suite.snapshot("baselines", "fixtures")
    plant(where, exception, suite, monkeypatch)

    for fixture in USERS_OF[where]:
        for update in (False, True):
            outcome = run_gates(suite.root, "--tb=line", "-k", TESTS[fixture], update=update, only="")
            tally = outcome.stdout.splitlines()[-1]
            assert outcome.status == 1, outcome.stdout
            assert "failed" in tally, tally
            assert "passed" not in tally, tally
            assert "xfailed" not in tally, tally
            assert suite.snapshot("baselines", "fixtures") == stored


@pytest.mark.slow
def test_a_model_whose_forward_pass_raises_an_attribute_error_is_red(project, monkeypatch):
    project.dataset(queries=4)
    tiny_models.bert(project.root / "model")
    project.rankgate("init", "--dataset", "data", "--scorer", "./model").passed()
    run_gates(project.root, update=True).passed()
    project.edit("data/queries.jsonl", "explain", "describe")  # Nothing is in the cache for these.

    def forward(*_, **__):
        raise AttributeError("'NoneType' object has no attribute 'logits'")

    monkeypatch.setattr("torch.nn.Embedding.forward", forward)
    assert len(run_gates(project.root, only="quality").failed("logits").failures) == 7


def lazy_calls_of_our_code(path):
    """Yield the line of each `map` or `filter` whose function is neither built in nor a library's."""
    tree = ast.parse(path.read_text())
    foreign = set(dir(builtins))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and "rankgate" not in ast.unparse(node):
            foreign.update(alias.asname or alias.name for alias in node.names)
    for node in ast.walk(tree):
        is_lazy = isinstance(node, ast.Call) and ast.unparse(node.func) in ("map", "filter")
        if is_lazy and ast.unparse(node.args[0]).partition(".")[0] not in foreign:
            yield node.lineno


def test_no_code_that_judges_can_take_a_stop_iteration_for_the_end_of_a_list():
    """`list(map(align, baselines))` is just empty if `align` raises one, and a comprehension passes it on."""
    packages = ["plugin", "gates", "decisions", "suite", "store", "stats", "metrics", "systems", "processes"]
    files = [path for name in packages for path in (REPOSITORY / "src/rankgate" / name).rglob("*.py")]
    assert len(files) > 100
    assert not [f"{path}:{line}" for path in files for line in lazy_calls_of_our_code(path)]


def test_a_stop_iteration_in_the_store_does_not_empty_the_baselines(suite, monkeypatch):
    def crash(*_):
        raise StopIteration

    monkeypatch.setattr("rankgate.store.rankings.Rankings.align", crash)
    assert len(run_gates(suite.root, "--tb=line", "-k", "test_quality.py").failed().failures) == 7


def test_a_known_failure_that_crashes_on_an_assertion_is_not_expected(suite, monkeypatch):
    plant("the metric", AssertionError, suite, monkeypatch)
    assert "xfailed" not in run_gates(suite.root, only="pinned").failed("2 failed").text


MISUSES = {
    "no method called": "assert rankgate_quality.holds",
    "a mistyped attribute": "assert rankgate_quality.queries().passed",
    "a method that is not called": "assert rankgate_quality.queries",
    "the fixture alone": "assert rankgate_quality",
    "nothing at all": "pass",
    "a swallowed error": "with contextlib.suppress(Exception): rankgate_quality.mean('nonsense')",
    "a swallowed error after a finding": (
        "with contextlib.suppress(Exception): rankgate_quality.slices(), rankgate_quality.mean(None)"
    ),
    "a metric that is not gated": "assert rankgate_quality.mean('map@3')",
    "an exit that claims success": "pytest.exit('done', returncode=0)",
}


@pytest.mark.parametrize("body", MISUSES.values(), ids=MISUSES)
def test_a_gate_file_that_misuses_a_fixture_is_red_even_on_a_sound_ranking(suite, body):
    suite.write(
        "gates/test_own.py", f"import contextlib, pytest\ndef test_own(rankgate_quality):\n    {body}\n"
    )
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
    stored = suite.snapshot("baselines", "fixtures")
    assert run_gates(suite.root, update=True).failed().failures == ["test_own[mine-data-bm25]"]
    assert suite.snapshot("baselines", "fixtures") == stored


@pytest.mark.parametrize(
    "test",
    [
        "def test_own(rankgate_quality): rankgate_quality.queries()",
        "def test_own(rankgate_quality): assert rankgate_quality.queries().explanation",
        "def test_own(rankgate_quality): assert not rankgate_quality.queries().holds",
        "@pytest.mark.xfail\ndef test_own(rankgate_quality): assert rankgate_quality.queries().holds",
    ],
)
def test_a_finding_that_does_not_hold_is_red_whatever_the_test_asserts(suite, test):
    suite.write("gates/test_own.py", f"import pytest\n{test}\n")
    suite.lose(1, 3)
    run_gates(suite.root, "-k", "test_own").failed("q1 nDCG@10 1.000 -> 0.431", "1 failed")


@pytest.mark.parametrize(
    "test",
    [
        "def test_own(rankgate_unused): assert rankgate_unused; raise KeyError",
        "def test_own(request): request.getfixturevalue('rankgate_unused').holds; raise KeyError",
        "@pytest.mark.xfail\ndef test_own(rankgate_unused): assert not rankgate_unused.holds",
        "@pytest.mark.xfail\ndef test_own(rankgate_suite): raise KeyError",
    ],
)
def test_an_error_after_a_finding_or_under_an_xfail_mark_is_red(suite, monkeypatch, test):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    suite.write("gates/test_own.py", f"import pytest\n{test}\n")
    run_gates(suite.root, "-k", "test_own").failed("1 failed")
    assert "1 of 1 gate failed" in suite.read("step.md")
    if "rankgate_unused" in test:
        suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
        run_gates(suite.root, update=True).failed("Nothing was written")


def test_a_known_failure_does_not_cover_an_error_beside_it(suite):
    suite.write("gates/test_own.py", "def test_own(rankgate_pinned): rankgate_pinned.holds; raise KeyError\n")
    assert "xfailed" not in run_gates(suite.root, "-k", "test_own").failed("2 failed").text


def test_an_update_that_is_cut_short_writes_nothing(suite):
    suite.write("gates/test_own.py", "def test_own(): assert False\n")
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
    run_gates(suite.root, "--exitfirst", update=True).failed("Nothing was written")
    suite.write("gates/test_own.py", "def test_own(): raise KeyboardInterrupt\n")
    run_gates(suite.root, update=True).exited(2, "Nothing was written")


def test_a_gate_that_cannot_be_set_up_stops_an_update(suite):
    suite.write(
        "gates/test_own.py", "def test_own(rankgate_unused, no_such_fixture): assert rankgate_unused\n"
    )
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
    run_gates(suite.root, update=True).failed("Nothing was written")


def test_each_gate_that_a_test_takes_must_reach_a_finding(suite, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    suite.write(
        "gates/test_own.py", "def test_own(rankgate_unused, rankgate_drift): assert rankgate_unused\n"
    )
    run_gates(suite.root, "-k", "test_own").failed("takes rankgate_drift, and reached no finding")
    assert "### Failed gates" in suite.read("step.md")


def test_a_metric_may_be_named_as_in_the_suites_file(suite):
    suite.write(
        "gates/test_own.py", "def test_own(rankgate_quality): assert rankgate_quality.mean('mrr@10')\n"
    )
    run_gates(suite.root, "-k", "test_own").passed()
    suite.lose(1, 3)
    run_gates(suite.root, "-k", "test_own").failed("MRR@10 fell")


def test_the_other_fixtures_are_no_gates(suite):
    suite.write("gates/test_own.py", "def test_own(rankgate_scorer, rankgate_suite, rankgate_metric): pass\n")
    run_gates(suite.root, "-k", "test_own").passed("4 passed")


def test_a_test_of_ones_own_is_run_for_scorers_and_not_for_pipelines(suite):
    suite.write("app.py", "def search(query): return [query]\n")
    suite.write("scorers/app.yaml", "kind: pipeline\ncode: app.py:search\n")
    configure(suite, scorers=["mine", "app"])
    suite.write(
        "gates/test_own.py", "def test_own(rankgate_scorer): assert rankgate_scorer.rank('a', ['a'])\n"
    )
    run_gates(suite.root, "-k", "test_own").passed("1 passed")


@pytest.mark.parametrize("exception", EXCEPTIONS)
def test_a_crash_while_the_update_is_put_together_is_no_success(suite, exception):
    suite.write(
        "conftest.py",
        f"""
        from rankgate.suite import latest

        def crash(*_):
            raise {exception.__name__}(0)

        latest.combine = crash
        """,
    )
    assert suite.gates(UPDATE).status != 0


def test_an_unrelated_failure_that_speaks_of_a_worker_does_not_cancel_an_update(suite):
    suite.write("test_other.py", "def test_other(): assert False, 'the worker queue is empty'\n")
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
    suite.pytest(UPDATE, "-m", "not latency and not invariants").failed("Froze the candidates")


def test_a_worker_that_dies_cancels_an_update(suite):
    suite.write("test_other.py", "import os\ndef test_other(): os._exit(0)\n")
    suite.append("data/corpus.jsonl", '{"_id": "new", "text": "something to write"}\n')
    suite.pytest(UPDATE, "-n", "1", "-m", "not latency and not invariants").failed("Nothing was written")


def test_a_known_failure_that_passes_is_red_in_the_record_too(suite, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    suite.lose()
    run_gates(suite.root, only="pinned").failed("XPASS")
    assert "1 of 2 gates failed" in suite.read("step.md")

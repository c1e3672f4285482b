"""What a run with --rankgate-base may skip, and what the base commit needs in order to run."""

import os
from pathlib import Path

import pytest

from rankgate.gates.invariants import gate as invariants
from rankgate.record.notes import InvariantsReused
from rankgate.systems.cache import keys

import tiny_models
from engine import run_gates
from inline import opened
from project import KNOBS, Project

BASE = ("--rankgate-base", "HEAD")
WEIGHTED = """
    from pathlib import Path
    import knobs

    def score(query, docs):
        weight = float(Path(__file__).with_name("weights.txt").read_text())
        return [weight * knobs.relevance(query, doc) for doc in docs]
"""


def save_model(project, sign=1):
    tiny_models.bert(project.root / "model", change=lambda model: model.classifier.weight.mul_(sign))


@pytest.fixture
def checked(project):
    """A committed suite of a local model, which has passed an invariant."""
    project.dataset(queries=6)
    save_model(project)
    project.write("requirements.txt", "torch\n")
    project.write("scorers/it.yaml", "kind: cross-encoder\nmodel: ./model\n")
    project.rankgate("init", "--dataset", "data", "--scorer", "scorers/it.yaml").passed()
    run_gates(project.root, update=True).passed()
    project.commit()
    assert skipped(project) == {"timing"}
    return project


def skipped(project):
    with opened(project, base="HEAD") as suite:
        assert invariants.judge(suite, ("it", "one-score-each")).holds
        same = suite.base.is_identical(suite.runs.live("it"), suite.base.runs.live("it"))
        reused = any(isinstance(fact, InvariantsReused) for fact in suite.log.drain().facts)
    return {name for name, is_skipped in (("timing", same), ("checks", reused)) if is_skipped}


@pytest.mark.slow
def test_a_model_that_is_the_same_is_neither_checked_nor_timed_nor_loaded(checked):
    checked.write("conftest.py", "import sys\nsys.modules['torch'] = sys.modules['transformers'] = None")
    checked.gates(*BASE, "-v", "-k", "one-score-each or not invariant", only=None).passed(
        "they were not run again", "so it was not timed"
    )
    shown = checked.gates(*BASE, "-k", "one-score-each or not invariant", only=None).passed()
    assert len(shown.stdout.partition("= rankgate =")[2].splitlines()) <= 15


@pytest.mark.slow
def test_a_change_of_settings_weights_or_libraries_runs_everything(checked, monkeypatch):
    assert skipped(checked) == {"timing", "checks"}
    checked.append("scorers/it.yaml", "max_tokens: 40\n")
    assert not skipped(checked)
    checked.git("checkout", ".")
    save_model(checked, -1)
    assert not skipped(checked)
    run_gates(checked.root).failed("The weights behind this model's name are not the baseline's")
    checked.git("checkout", ".")
    checked.write("requirements.txt", "torch==99\n")
    monkeypatch.setattr(keys, "installed_version", lambda _: "99")
    assert not skipped(checked)


def test_code_is_never_taken_to_be_the_same(project):
    project.start(queries=3)
    project.append("scorers/mine.yaml", "depends_on: knobs.py\n")
    project.commit()
    with opened(project, base="HEAD") as suite:
        assert not suite.base.is_identical(suite.runs.live("mine"), suite.base.runs.live("mine"))


def unrecorded_gain(project):
    """Baselines with q1 lost, and a scorer that has it."""
    project.start(queries=4)
    project.lose(1)
    run_gates(project.root, update=True).passed()
    project.lose()


def test_the_base_has_its_own_commit_of_a_submodule(project, tmp_path_factory):
    unrecorded_gain(project)
    library = Project(tmp_path_factory.mktemp("library"))
    library.write("knobs.py", KNOBS)
    library.commit()
    (project.root / "knobs.py").unlink()
    project.edit("mine.py", "import knobs", "from library import knobs")
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.root, "library")
    project.commit()
    project.edit("library/knobs.py", "set()", "['topic1']")
    project.gates(*BASE, only="quality").failed("q1 nDCG@10 1.000 -> 0.431")


def test_ignored_weights_reach_the_base_where_links_are_not_allowed(project, monkeypatch):
    def refuse(*_, **__):
        raise OSError(1314, "A required privilege is not held by the client")

    unrecorded_gain(project)
    project.write("mine.py", WEIGHTED)
    project.write("weights.txt", "1")
    project.write(".gitignore", "weights.txt\n")
    project.commit()
    project.lose(1)
    monkeypatch.setattr(Path, "symlink_to", refuse)
    monkeypatch.setattr(os, "symlink", refuse)
    run_gates(project.root, base="HEAD").failed("q1 nDCG@10 1.000 -> 0.431")


@pytest.mark.slow
@pytest.mark.parametrize("cut", ["top_n: 2", "min_score: -99"])
def test_a_pass_of_the_invariants_is_not_reused_under_another_cut(checked, cut):
    checked.append("scorers/it.yaml", f"{cut}\n")
    assert "checks" not in skipped(checked)


def test_a_failure_of_an_invariant_is_never_reused_as_a_pass(checked):
    save_model(checked, sign=0)
    for _ in range(2):
        with opened(checked) as suite:
            assert not invariants.judge(suite, ("it", "not-constant-or-saturated")).holds


def test_a_model_that_is_the_bases_is_timed_if_its_times_are_asked_for(checked):
    checked.edit("gates/suite.yaml", "max_ratio: 1.25", "max_ratio: 100")
    assert (
        "not timed"
        not in run_gates(checked.root, "--benchmark-only", base="HEAD", only="latency").passed().text
    )


def test_a_budget_is_checked_though_the_model_is_the_bases(checked):
    checked.edit("gates/suite.yaml", "max_ratio: 1.25", "max_rounds: 3\n  max_p95_ms: {it: 0.0001}")
    run_gates(checked.root, base="HEAD", only="latency").failed("it is over its budget")

"""The quality and pinned gates, through real pytest runs."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from project import KNOBS, MARKER, MINILM, REPOSITORY

BASELINE = "baselines/data/bm25/mine.quality.jsonl"
PINS = "fixtures/known_regressions.yaml"
UPDATE = "--rankgate-update"


def test_a_missing_baseline_fails(project):
    project.start()
    project.gates().failed("no baseline", UPDATE)
    project.gates(UPDATE).passed("Froze the candidates of 50 queries", "new, nDCG@10 1.0000")
    (project.root / BASELINE).unlink()
    outcome = project.gates().failed("no baseline for mine on data/bm25", "6 more gates failed for the same")
    assert len(outcome.failures) == 7


def test_a_harmful_change_in_an_imported_module_fails_and_explains_itself(gated):
    gated.gates("-v").passed("lifts the first stage")
    gated.lose(1, 2, 3, 4, 5)
    outcome = gated.gates().failed(
        "nDCG@10 fell for mine on data/bm25 baseline 1.0000 now 0.9431 limit 0.9980",
        'q1 nDCG@10 1.000 -> 0.431 "explain topic1" relevant a1, rank 1 -> 4',
        f'displaced by d1-2, rank 2 -> 1 "{MARKER} topic1 filler filler"',
        "5 queries lost 0.1 nDCG@10 or more",
        "2 slices fell",
        "pytest gates --rankgate-update --rankgate-reason",
    )
    assert "test_mean[mine-data-bm25-ndcg@10]" in outcome.failures
    assert "test_mean[mine-data-bm25-recall@5]" not in outcome.failures
    assert "assert " not in outcome.stdout
    assert outcome.text.count("Queries that moved most") == outcome.text.count("--rankgate-reason") == 1
    assert (
        max(map(len, outcome.stdout.partition("FAILURES")[2].partition("short test")[0].splitlines())) <= 80
    )


def test_gains_elsewhere_do_not_hide_a_lost_query(project):
    project.start()
    project.lose(2, 4, 6)
    project.gates(UPDATE).passed()
    project.lose(8)
    assert project.gates().failed("baseline out of date").failures == ["test_every_query[mine-data-bm25]"]
    project.gates(UPDATE).failed("needs --rankgate-reason")
    project.lose()
    project.gates().passed("baseline out of date")
    project.gates(UPDATE).passed("nDCG@10 0.9658 -> 1.0000")


def test_a_loss_beside_a_new_query_fails_for_both(gated):
    gated.dataset(queries=51)
    assert gated.gates().failed("no baseline for 1 query: q50").failures == [
        "test_every_query[mine-data-bm25]"
    ]
    gated.lose(1, 2, 3, 4, 5)
    gated.gates().failed("no baseline for 1 query: q50", "now 0.9431")


def test_changing_every_passage_does_not_launder_a_loss(gated):
    gated.edit("data/corpus.jsonl", MARKER, "other")
    gated.lose(1)
    gated.gates(UPDATE).failed("would accept nDCG@10 1.0000 -> 0.9886")


def test_a_shallower_first_stage_is_blamed_for_what_it_loses(gated):
    gated.edit("gates/suite.yaml", "top_k: 30", "top_k: 2")
    gated.gates().failed("The cause is in the first stage", "top_k: 30 -> 2")


def test_an_unrelated_document_and_labels_of_grade_zero_fail_no_gate(project):
    project.start()
    project.edit("data/queries.jsonl", "explain", MARKER)
    project.edit("gates/suite.yaml", "run: []", "run: [nothing-relevant, ties]")
    project.append(PINS, "  - query: q1\n")
    most = "not latency and not invariants"
    project.gates(UPDATE, only=most).passed()
    project.append("data/corpus.jsonl", json.dumps({"_id": "lunch", "text": f"{MARKER} soup"}))
    project.append("data/qrels/test.tsv", "".join(f"q{n}\td{n}-0\t0\n" for n in range(50)))
    project.gates(only=most).passed("the documents changed")


def test_a_refused_update_writes_nothing_and_a_reason_is_stored(gated):
    before = gated.snapshot("baselines", "fixtures")
    gated.dataset(queries=51)
    gated.lose(1)
    gated.gates(UPDATE, "-k", "recall", only="quality or first_stage").failed(
        "needs --rankgate-reason", "Nothing was written"
    )
    assert gated.snapshot("baselines", "fixtures") == before
    gated.gates(UPDATE, "--rankgate-reason", "q1 is mislabelled", "-n", "2").passed(
        "Lowered the quality baseline"
    )
    (reason,) = gated.snapshot("baselines/reasons").values()
    assert json.loads(reason.splitlines()[0])["reason"] == "q1 is mislabelled"
    gated.gates().passed()


def test_a_gain_that_was_never_recorded_holds_against_the_base(project):
    project.start()
    project.lose(*range(20))
    project.gates(UPDATE).passed()
    for lost in (range(20), [], range(20)):
        project.lose(*lost)
        project.commit()
    project.gates("--rankgate-base", "HEAD~1").failed("against HEAD~1 baseline 1.0000 now 0.7723")


def test_a_functions_own_cut_of_long_passages_is_seen(project):
    project.start()
    project.edit("data/corpus.jsonl", "here at last", "and so on " * 290)
    project.gates(UPDATE).passed("nDCG@10 1.0000")
    project.edit("mine.py", "(query, doc)", "(query, doc[:2000])")
    project.gates().failed("nDCG@10 fell")


def test_gates_that_last_failed_leaves_out_are_counted(gated):
    command = [Path(sys.executable).with_name("pytest"), "gates", "-k", "not invariant and not speed"]
    gated.run(*command, UPDATE).passed()
    gated.edit("gates/suite.yaml", "max_query_drop: 0.1", "min_lift: 0.9")
    gated.run(*command).failed("adds too little")
    gated.run(*command[:2], "--lf").failed("1 failed", "26 gates left out by --lf")


def test_another_primary_metric_judges_queries_and_the_lift(project):
    project.start()
    project.edit("gates/suite.yaml", "primary_metric: ndcg@10", "primary_metric: top-1")
    project.gates(UPDATE).passed("new, top@1 1.0000")
    project.lose(1)
    project.gates("--assert=plain").failed(
        "q1 top@1 1.000 -> 0.000", "1 query lost 0.1 top@1", "dataset top@1"
    )


def test_a_gate_file_that_is_ignored_or_gone_fails_a_full_run(gated):
    gated.gates("-k", "stale", only=None).passed()
    gated.pytest("gates/test_unused.py").passed()
    gated.gates("-k", "stale", "--ignore=gates/test_quality.py", only=None).failed("No gate reads")


def test_a_constant_scorer_fails_and_is_never_recorded(project):
    project.start("--scorer", "first-stage")
    project.write("knobs.py", "def relevance(query, doc): return 1.0")
    outcome = project.gates(UPDATE).failed("all its scores are tied")
    assert all("mine" in name for name in outcome.failures)
    assert not project.snapshot("baselines", "fixtures/candidates")


def test_a_score_that_is_not_finite_names_the_scorer_and_the_query(gated):
    gated.edit("knobs.py", "words = doc", "if topic == 'topic7': return float('nan')\n    words = doc")
    gated.gates().failed("scorer 'mine' returned nan for document 1 on query 'q7'")


def test_the_lift_is_guarded_and_a_scorer_already_below_the_floor_is_reported(project):
    project.start()
    project.edit("data/corpus.jsonl", "filler filler", "filler " * 20)
    project.edit("gates/suite.yaml", "drop: 0.002", "drop: 1")
    project.edit("gates/suite.yaml", "drop: 0.1", "drop: 1")
    project.gates(UPDATE).passed()
    project.lose(*range(50))
    assert project.gates().failed("no longer beats the first stage").failures == [
        "test_lift_over_first_stage[mine-data-bm25]"
    ]
    project.gates(UPDATE, "--rankgate-reason", "known").passed("is WORSE than the first stage")


def test_an_update_changes_only_what_it_ran(project):
    project.start("--scorer", "first-stage")
    project.append(PINS, "  - {query: q1, scorers: mine}\n  - {query: q2, scorers: mine}\n")
    project.gates(UPDATE, "-k", "q1").passed("left out by -m or -k")
    assert set(project.snapshot("baselines")) == {
        "baselines/.gitattributes",
        "baselines/data/bm25/mine.pins.jsonl",
        "baselines/limits.jsonl",
    }
    assert project.gates(only="pinned").failed().failures == ["test_known_regression[q2-mine-data-bm25]"]
    project.gates(UPDATE, "-k", "mine").passed()
    assert "baselines/data/bm25/first-stage.quality.jsonl" not in project.snapshot("baselines")


def test_an_unused_baseline_fails_a_full_run_until_a_reason_removes_it(gated):
    shutil.copy(gated.root / BASELINE, gated.root / BASELINE.replace("mine", "gone"))
    theirs = gated.write("baselines/their/own/file.jsonl", "{}")
    gated.gates(UPDATE).passed()
    gated.gates("-k", "stale", only=None).failed(
        "No gate uses these baselines: baselines/data/bm25/gone.quality.jsonl"
    )
    gated.gates(UPDATE, "-k", "stale", "--rankgate-reason", "why", only=None).passed(
        "Removed baselines/data/bm25/gone.quality.jsonl"
    )
    assert theirs.exists()


def test_a_baseline_edited_by_hand_or_from_a_later_release_fails(gated):
    text = gated.read(BASELINE)
    gated.write(BASELINE, "".join(text.splitlines(keepends=True)[:-1]))
    gated.gates().failed("has no baseline for 1 query: q9")
    gated.write(BASELINE, text.replace('"version": 3', '"version": 4'))
    gated.gates(UPDATE).failed("Upgrade pytest-rankgate")


def test_pins(project):
    project.start()
    project.append(
        PINS, "  - query: q1\n  - {query: q2, floor: 0.4}\n  - {query: q3, floor: 1, known_failure: bug}\n"
    )
    project.lose(3)
    project.gates(UPDATE, only="pinned").passed("2 passed", "1 xfailed")
    project.lose(1, 2)
    outcome = project.gates(only="pinned").failed("pinned query q1 is below its floor", "XPASS(strict)")
    assert outcome.failures == [f"test_known_regression[{name}-mine-data-bm25]" for name in ("q1", "q3")]
    project.gates(UPDATE, "-k", "q1").failed("would accept the pin q1")
    project.write("knobs.py", "raise OSError")
    assert len(project.gates(only="pinned").failed("OSError").failures) == 3
    project.write("knobs.py", KNOBS)
    project.write(PINS, "pins: [{query: q99}]")
    project.gates(only="pinned").failed("'q99' is not a judged query")


def test_a_gate_cannot_be_skipped(gated):
    gated.write("knobs.py", "import pytest\npytest.importorskip('no_such_library')")
    gated.gates().failed("importing 'mine.py' failed with Skipped")
    gated.lose()
    gated.write(
        "gates/conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef _skip(): pytest.skip()"
    )
    gated.gates().failed("A gate may not be skipped")


def test_a_run_file_is_replayed_over_the_candidates(project):
    project.dataset(queries=4)
    project.write("saved.run", "".join(f"q{n} Q0 a{n} 1 9 x\nq{n} Q0 a3 2 8 x\n" for n in range(3)))
    project.rankgate("init", "--dataset", "data", "--scorer", "saved.run").passed()
    project.gates(UPDATE).passed("nDCG@10 0.7500", "lacks 1 query with labels, scored as 0: q3")


def test_a_recorded_scorer_replays_and_fails_when_it_or_the_data_changes(project):
    project.start()
    project.append("scorers/mine.yaml", "recorded: true\n")
    project.append("knobs.py", "\nassert 'NOT_HERE' not in __import__('os').environ\n")
    project.gates(UPDATE).failed("no scores yet", "--rankgate-record")
    project.gates(UPDATE, "--rankgate-record").passed()
    project.gates(NOT_HERE="1").passed("is replayed from recorded scores")
    project.append("scorers/mine.yaml", "max_chars: 500\n")
    project.gates().failed("has changed since its scores were recorded (max_chars: unset -> 500)")
    project.edit("scorers/mine.yaml", "max_chars: 500\n", "")
    project.dataset(queries=51)
    project.gates(UPDATE).failed("no recorded scores for 1 query: q50")
    project.append("knobs.py", "\n# changed\n")
    project.gates().failed("has changed since its scores were recorded (knobs.py)")


@pytest.mark.slow
def test_a_real_model_is_cached_without_torch_and_a_short_cut_fails(project):
    shutil.copytree(REPOSITORY / "fixtures/builtin", project.root / "data")
    project.rankgate("init", "--dataset", "data", "--scorer", MINILM).passed()
    project.edit("gates/suite.yaml", "path: data", "path: data\n    limit: 12")
    project.gates(UPDATE).passed()
    project.write("conftest.py", "import sys\nsys.modules['torch'] = sys.modules['transformers'] = None")
    project.gates(HF_HUB_OFFLINE="1").passed()
    project.edit("scorers/minilm-l6.yaml", "max_chars: 2000", "max_chars: 40")
    project.gates().failed('"local" extra')
    project.write("conftest.py", "")
    project.gates().failed("nDCG@10 fell", "Queries that moved most", "max_chars: 2000 -> 40")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "max_mean_drop",
            "max_mean_dorp",
            "unknown key 'max_mean_dorp' in quality Did you mean 'max_mean_drop'?",
        ),
        ("mrr@10", "mmr@10", "unknown metric 'mmr@10'"),
    ],
)
def test_a_mistake_in_suite_yaml_stops_the_run(project, old, new, message):
    project.start()
    project.edit("gates/suite.yaml", old, new)
    outcome = project.gates().refused("suite.yaml:", message)
    assert outcome.text.count(message) <= 2

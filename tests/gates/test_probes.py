import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from rankgate.gates.probes.negation import BUILT_IN, read_pairs
from rankgate.metrics import separation
from rankgate.stats.gaps import gaps

UPDATE = "--rankgate-update"
JUDGE = """
    import random

    def score(query, docs):
        topic = query.split()[-1]
        return [0.9 if f"about {topic}" in doc + " " and doc.endswith(topic) else 0.2 for doc in docs]

    def first_wins(query, docs):
        return [1 / place for place in range(1, len(docs) + 1)]

    def jittery(query, docs):
        return [random.random() for _ in docs]
"""


@pytest.fixture
def deep(project):
    """Every query matches every passage, so lists can be refilled."""
    project.start()
    project.edit("data/queries.jsonl", "explain", "zanzibar")
    project.write("judge.py", JUDGE)
    project.write("judge.yaml", "code: judge.py:score\nprobabilities: true\n")
    return project


def probes(project, scorer, *names):
    options = [part for name in names for part in ("--probe", name)]
    outcome = project.rankgate(
        "eval", "--dataset", "data", "--scorer", scorer, "--top-k", "10", *options, "--json"
    )
    return outcome.passed().json["systems"][0]["probes"]


@pytest.mark.parametrize("decimals", [1, 9])
def test_auroc_equals_scikit_learns(decimals):
    rng = np.random.default_rng(decimals)
    positives, negatives = rng.normal(1, 1, 300).round(decimals), rng.normal(0, 1, 200).round(decimals)
    expected = roc_auc_score([1] * 300 + [0] * 200, [*positives, *negatives])
    assert separation.auroc(positives, negatives) == pytest.approx(expected, abs=1e-12)


def test_the_reliability_curve_equals_scikit_learns():
    rng = np.random.default_rng(0)
    claimed = np.append(rng.random(500), 1.0)
    right = rng.random(501) < claimed**2
    actual, mean = calibration_curve(right, claimed, n_bins=10)
    assert np.array(separation.reliability(claimed, right))[:, :2] == pytest.approx(
        np.column_stack([mean, actual])
    )
    assert [size for *_, size in separation.reliability([0.29, 0.3, 0.39], [True] * 3)] == [1, 2]


@pytest.mark.parametrize(("size", "index"), [(6, 0), (16, 2), (26, 2), (11, 1)])
def test_the_threshold_rounds_half_to_even(size, index):
    assert separation.threshold_at_90_recall(range(size)) == index


def test_figures_worked_out_by_hand(deep):
    found = probes(deep, "judge.yaml", "all")
    assert found["nothing-relevant"]["figures"] == {"auroc": 1, "false_accept_rate": 0, "threshold": 0.9}
    assert found["calibration"]["figures"]["ece"] == pytest.approx(0.9 * 0.2 + 0.1 * 0.1)
    assert found["ties"]["figures"] == pytest.approx(
        {"tied_top_share": 0, "ndcg_tie_range": 0, "zero_score_share": 0, "gap": 0.7, "standard_gap": 1 / 0.3}
    )
    assert found["negation"]["figures"] == {"paired_accuracy": 0}  # Every pair is a tie.
    assert found["order"]["figures"] == {"reversed_top_changes": 0, "reversed_score_change": 0}
    assert set(found["repeatability"]["figures"].values()) == {0}


def test_position_bias_and_drift_are_seen(deep):
    found = probes(deep, "judge.py:first_wins", "order", "nothing-relevant", "calibration")
    assert list(found) == ["nothing-relevant", "order"]
    assert found["order"]["figures"]["reversed_top_changes"] == 1
    assert found["order"]["curves"]["score_by_position_reversed"][:2] == [[1, 1], [2, 0.5]]
    assert found["nothing-relevant"]["figures"] == {"auroc": 0.5, "false_accept_rate": 1, "threshold": 1}
    deep.write("cached.yaml", "code: judge.py:jittery\ndepends_on: []\n")
    assert min(probes(deep, "cached.yaml", "repeatability")["repeatability"]["figures"].values()) > 0.5


def test_negation_pairs(project):
    assert len(read_pairs(BUILT_IN)) >= 2 * 60
    path = project.write(
        "nevir.csv", 'id,WorkerId,q1,q2,doc1,doc2\n1-2,3,is red,is not red,"Red, yes.",Not red.\n'
    )
    assert [(request.query, request.docs[0]) for request in read_pairs(path)] == [
        ("is red", "Red, yes."),
        ("is not red", "Red, yes."),
    ]


def test_probes_are_baselined_gated_and_guardrails(deep):
    deep.edit("gates/suite.yaml", "run: []", "run: [nothing-relevant, calibration]\n  limits: {auroc: 0.85}")
    deep.gates(UPDATE).passed()
    deep.gates(only="probes").failed("no baseline for the nothing-relevant probe")
    deep.gates(UPDATE, "-v", only="probes").passed("auroc 1,", "The calibration probe does not apply to mine")
    deep.lose(*range(5))
    deep.gates(only="probes").failed(
        "nothing-relevant probe got worse", "auroc baseline 1.0000 now 0.9100 limit 0.9800"
    )
    deep.gates(UPDATE, only="probes").failed("needs --rankgate-reason")
    deep.gates(UPDATE, "--rankgate-reason", "why", only="probes").passed()
    assert deep.snapshot("baselines/reasons")
    deep.lose(*range(25))
    deep.gates(UPDATE, "--rankgate-reason", "why", only="probes").failed("now 0.7000 limit 0.8500")
    deep.edit("gates/suite.yaml", "max_latency_ratio: 1.5", "max_probe_worsening: {auroc: 0.01, ece: 0.1}")
    outcome = deep.rankgate("decide", "mine", "--incumbent", "judge.yaml")
    outcome.failed("auroc is BROKEN: worse by 0.3000 (1 -> 0.7)", "ece cannot be judged")


def test_deleting_a_probes_baseline_does_not_lower_it_quietly(deep):
    deep.edit("gates/suite.yaml", "run: []", "run: [nothing-relevant]")
    deep.gates(UPDATE, only="probes").passed()
    deep.commit()
    (deep.root / "baselines/data/bm25/mine.probes.jsonl").unlink()
    deep.lose(*range(5))
    deep.gates(UPDATE, only="probes").failed("needs --rankgate-reason")
    deep.lose()
    deep.gates(UPDATE, only="probes").passed()


def test_a_top_pick_that_changes_with_the_order_counts_whatever_the_noise(deep):
    deep.write(
        "tilted.py", "def score(query, docs): return [0.5 - place / 1000 for place in range(len(docs))]"
    )
    deep.write("tilted.yaml", "code: tilted.py:score\nnoise: 0.15\n")
    assert probes(deep, "tilted.yaml", "order")["order"]["figures"]["reversed_top_changes"] == 1


def test_the_interval_of_a_gap_in_auroc_is_that_of_resampling_the_pairs():
    rng = np.random.default_rng(0)
    ease = rng.normal(0, 1, 200)
    ours, theirs = ([ease + rng.normal(shift, 1, 200), ease + rng.normal(0, 1, 200)] for shift in (1.5, 1))
    samples = ([{"auroc": dict(enumerate(separation.auroc_parts(*side)))}] for side in (ours, theirs))
    (gap,) = gaps("ours", next(samples), "theirs", next(samples))
    drawn = [
        separation.auroc(ours[0][rows], ours[1][rows]) - separation.auroc(theirs[0][rows], theirs[1][rows])
        for rows in rng.integers(200, size=(4000, 200))
    ]
    assert gap.delta == pytest.approx(separation.auroc(*ours) - separation.auroc(*theirs))
    assert (gap.low, gap.high) == pytest.approx(np.percentile(drawn, [2.5, 97.5]), abs=0.004)


def test_gaps_on_probes_and_a_probe_that_does_not_apply(deep):
    scorers = ["--scorer", "judge.py:score", "--scorer", "judge.py:first_wins"]
    outcome = deep.rankgate("eval", "--dataset", "data", *scorers, "--top-k", "2", "--probe", "all", "--json")
    outcome.passed("judge.py:score, confidence: the probe does not apply")
    found = {each["figure"]: each for each in outcome.json["probe_gaps"]}
    assert {"paired_accuracy", "reversed_top_changes", "reversed_score_change"} <= found.keys()
    assert [found["reversed_score_change"][key] for key in ("low", "delta", "high")] == [0.5] * 3

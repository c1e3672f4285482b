import tracemalloc

import numpy as np
import pytest
from scipy import stats

from rankgate.metrics.measures import NDCG_10
from rankgate.reports.prose.verdicts import inference_text
from rankgate.stats.latency import Ratio, student_t
from rankgate.stats.statistics import Difference, holm
from rankgate.stats.verdict import Goal, compare


def judge(*datasets, goal=Goal.BETTER, rivals=()):
    differences = [Difference([np.array(values, float) for values in each]) for each in (datasets, *rivals)]
    return compare("a", [("b", each) for each in differences], NDCG_10, 0.02, goal)[0]


def test_a_few_large_wins_are_inconclusive():
    comparison = judge([1] * 4 + [0] * 46)
    assert (comparison.delta, comparison.verdict) == (0.08, "inconclusive")
    assert comparison.low > 0 >= comparison.safe_low
    assert "does not mean that they are equal" in " ".join(inference_text(comparison).split())


@pytest.mark.parametrize(("queries", "verdict"), [(140, "inconclusive"), (160, "adopt")])
def test_identical_rankings_need_enough_queries_to_be_no_worse(queries, verdict):
    comparison = judge([0] * queries, goal=Goal.NO_WORSE)
    assert comparison.verdict == verdict
    assert comparison.safe_low == pytest.approx(-stats.beta.ppf(0.95, 1, queries), rel=0.04)


def test_the_queries_said_to_settle_it_do_settle_it():
    assert judge([0] * 24, goal=Goal.NO_WORSE).queries_to_settle == pytest.approx(150, rel=0.15)
    pattern = [0.5, -0.3, 0, 0, 0]
    needed = judge(pattern * 6).queries_to_settle
    assert judge(pattern * int(needed * 1.15 / 5)).verdict == "adopt"
    assert judge(pattern * int(needed * 0.7 / 5)).verdict == "inconclusive"


def test_the_bound_equals_a_plain_dirichlet_draw_over_two_datasets():
    rng = np.random.default_rng(1)
    large, small = rng.choice([0, 0, 0.3, -0.2], 200), rng.uniform(-0.3, 0.5, 30)
    comparison = judge(large, small)
    for imaginary, percentile, ours in ((-1, 5, comparison.safe_low), (1, 95, comparison.safe_high)):
        means = [rng.dirichlet(np.ones(len(d)), 40_000) @ d for d in (large, np.append(small, imaginary))]
        assert ours == pytest.approx(np.percentile(np.mean(means, axis=0), percentile), abs=0.002)


def test_the_interval_equals_scipys():
    values = np.random.default_rng(2).normal(0.05, 0.2, 150)
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert (judge(values).low, judge(values).high) == pytest.approx(tuple(theirs), abs=0.002)


def test_it_says_when_the_two_means_disagree():
    comparison = judge([0.3] * 10, [-0.1] * 90)
    assert (comparison.delta, comparison.per_query_delta) == pytest.approx((0.1, -0.06))
    assert "disagree on the winner" in " ".join(inference_text(comparison).split())


def test_several_challengers_need_clearer_evidence():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    borderline = [1] * 5 + [0] * 45
    assert judge(borderline).verdict == "adopt"
    assert judge(borderline, rivals=[[[0] * 50]] * 3).verdict == "inconclusive"


def test_memory_is_bounded():
    tracemalloc.start()
    judge(np.random.default_rng(0).uniform(-0.5, 1, 5000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("rounds", "within"), [([1.0, 1.02, 0.98], True), ([1.5, 1.52, 1.47], False), ([0.7, 1.9, 1.1], None)]
)
def test_a_latency_ratio_is_judged_only_when_it_is_clear(rounds, within):
    assert Ratio.of(rounds).within(1.25) is within


@pytest.mark.parametrize("freedom", [1, 2, 5, 19, 200])
def test_students_t_equals_scipys(freedom):
    for tail in (0.025, 0.05 / 18, 1e-4):
        assert student_t(tail, freedom) == pytest.approx(stats.t.isf(tail, freedom), rel=1e-3)


def test_looking_after_every_round_is_wrongly_sure_at_most_once_in_twenty():
    def outcome(rounds):
        looks = (Ratio.of(rounds[:size]).within(1.25) for size in range(3, 21))
        return next((sure for sure in looks if sure is not None), None)

    outcomes = list(map(outcome, (1.25 * np.random.default_rng(0).lognormal(0, 0.1, (500, 20))).tolist()))
    assert 0 < outcomes.count(True) <= 25
    assert 0 < outcomes.count(False) <= 25


def test_datasets_that_share_queries_are_drawn_as_one_weight_for_each_query_would():
    rng = np.random.default_rng(3)
    first = rng.normal(0.05, 0.2, 80)
    second = np.append(first[40:] + rng.normal(0, 0.05, 40), rng.normal(0.05, 0.2, 20))
    difference = Difference([first, second], [range(80), range(40, 100)])
    counts = rng.multinomial(100, np.full(100, 0.01), 20_000)
    means = [
        part @ values / part.sum(axis=1)
        for part, values in ((counts[:, :80], first), (counts[:, 40:], second))
    ]
    assert (difference.queries, difference.repeats) == (100, 40)
    assert difference.interval == pytest.approx(np.percentile(np.mean(means, axis=0), [2.5, 97.5]), abs=0.002)


def test_the_best_bet_has_the_chance_and_the_risk_that_a_normal_curve_gives():
    values = np.random.default_rng(4).normal(0, 0.3, 2000)
    values += -0.005 - values.mean()
    comparison, error = judge(values), stats.sem(values)
    z = 0.005 / error
    assert (comparison.best_bet, comparison.chance) == ("a", pytest.approx(stats.norm.cdf(z), abs=0.015))
    assert comparison.risk == pytest.approx(error * (stats.norm.pdf(z) - z * stats.norm.sf(z)), rel=0.1)
    assert (judge([0] * 30).best_bet, judge([0] * 30).chance) == ("a", 0.5)

"""The worst case with no labels, agreement, and the correction of a model's labels."""

from itertools import permutations, product

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from rankgate.data.formats.trec import read_qrels
from rankgate.data.labels import Labels
from rankgate.metrics.measures import JudgedRanking, Metric
from rankgate.stats.agreement import Agreement, kappa
from rankgate.stats.audit import LOOKS, Audit
from rankgate.stats.drift import Shift, match_ids_by_text, worst_loss
from rankgate.stats.verdict import Goal, Verdict


@pytest.mark.parametrize(
    "name", ["ndcg@1", "ndcg@2", "ndcg@3", "ndcg@10", "mrr@3", "recall@2", "precision@3", "top@1"]
)
def test_the_worst_case_equals_brute_force_over_all_labellings(name):
    metric, before = Metric.parse(name), "abcd"
    labellings = [Labels(dict(zip("abcde", grades, strict=True))) for grades in product(range(4), repeat=5)]
    labellings = (
        labellings if metric.measure == "ndcg" else [e for e in labellings if max(e.grades.values()) < 2]
    )
    values = {
        top: np.array([metric(JudgedRanking(top, labels, labels.relevant())) for labels in labellings])
        for top in {order[: metric.k] for size in (0, 2, 4) for order in permutations("abcde", size)}
    }
    for now in values:
        assert worst_loss(before, now, metric) == pytest.approx(
            (values[tuple(before[: metric.k])] - values[now]).max()
        )


def test_a_passage_is_known_by_its_text_whatever_its_id():
    theirs = {"1": "tides", "2": "moon", "3": "moon"}
    assert match_ids_by_text(theirs, {"3": "moon", "1": "edited", "x": "tides", "y": "moon"}) == [
        "3",
        ("new", "1"),
        "1",
        "2",
    ]
    assert Shift.of("ab", "ab") == (False, 1.0, 0.0, 0.0)
    assert Shift.of("ab", "c") == (True, 0.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("judge", "graded", "relevant"),
    [
        ("willia-umbrela1", 0.2863, 0.3985),
        ("RMITIR-llama70B", 0.2655, 0.3916),
        ("Olz-gpt4o", 0.2625, 0.3657),
        ("RMITIR-llama38b", 0.2006, 0.3194),
    ],
)
def test_agreement_of_real_judges_with_nist(data, judge, graded, relevant):
    people, model = (read_qrels(data / "llm-judges" / f"{name}.txt") for name in ("nist", judge))
    pairs = [
        (model[query].grades[doc], grade) for query in people for doc, grade in people[query].grades.items()
    ]
    found = Agreement.of(pairs)
    assert (found.pairs, round(found.kappa, 4), round(found.kappa_relevant, 4)) == (4423, graded, relevant)
    assert found.kappa == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))


def test_kappa_is_undefined_when_all_grades_are_one():
    assert kappa([(2, 2), (2, 2)]) is None


def audit(seed, answers, gain=0.0, bias=1, queries=100):
    """Each query has four pairs. The judge adds `bias` to those that the challenger ranks higher."""
    rng = np.random.default_rng(seed)
    weight = np.tile([0.6, 0.2, -0.2, -0.6], queries)
    people = rng.binomial(2, 0.5 + gain * np.sign(weight)).astype(float)
    model = np.clip(people + bias * (weight > 0) + rng.integers(-1, 2, len(weight)), 0, 3)
    person = np.full(len(weight), np.nan)
    found = Audit(
        np.zeros(queries, int), np.arange(len(weight)) // 4, weight, model, person, rng.random(len(weight))
    )
    person[found.order[:answers]] = people[found.order[:answers]]
    return found, weight @ people / queries


def test_pairs_are_drawn_in_proportion_to_their_weight():
    firsts = np.concatenate([(each := audit(seed, 0)[0]).weight[each.order[:5]] for seed in range(200)])
    assert (abs(firsts) == 0.6).mean() == pytest.approx(0.75, abs=0.04)


def test_the_correction_removes_a_judges_bias():
    found = [
        (each.corrected(0.02, Goal.BETTER), truth) for each, truth in (audit(seed, 40) for seed in range(150))
    ]
    assert np.mean([each.model_delta - truth for each, truth in found]) > 0.5
    assert np.mean([each.delta - truth for each, truth in found]) == pytest.approx(0, abs=0.05)


def test_with_every_answer_the_difference_is_peoples_own():
    every, truth = audit(0, 400, gain=0.3)
    corrected = every.corrected(0.02, Goal.BETTER)
    assert (corrected.delta, corrected.verdict) == (pytest.approx(truth), Verdict.ADOPT)
    assert corrected.safe_low < truth - 0.1  # The queries are still a sample.


def test_looking_after_every_answer_does_not_inflate_false_adopts():
    looks = [*(look for look in LOOKS if look < 400), 400]
    adopted = [
        any(
            audit(seed, look)[0].corrected(0.0, Goal.BETTER, draws=500).verdict is Verdict.ADOPT
            for look in looks
        )
        for seed in range(40)
    ]
    assert sum(adopted) <= 2
    at, between = (audit(0, answers)[0].corrected(0.02, Goal.BETTER) for answers in (50, 99))
    assert (between.safe_low, between.safe_high, between.next_look) == (at.safe_low, at.safe_high, 100)


def test_a_skipped_pair_counts_against_both_ends():
    whole, skipping = (audit(0, 100)[0] for _ in range(2))
    skipping.person[skipping.order[:60:10]] = np.nan
    full, less = (each.corrected(0.02, Goal.BETTER) for each in (whole, skipping))
    assert (less.answers, less.bound_at) == (94, 100)
    assert less.safe_low < full.safe_low < full.safe_high < less.safe_high

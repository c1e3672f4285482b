"""Noise excuses only noise, and a baseline stays small and still."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankgate import load_scorer
from rankgate.backends.calls import ScoreResult
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.data.dataset import Query
from rankgate.data.labels import Labels
from rankgate.gates.invariants.cases import built_in
from rankgate.metrics.measures import DEFAULT_METRICS, NDCG_10
from rankgate.runs import Ranking
from rankgate.store.baseline_file import Header, Key
from rankgate.store.baseline_formats import RANKINGS
from rankgate.store.rankings import Rankings
from rankgate.systems.noise import Tolerance, undo_noise_swaps
from rankgate.systems.replay import KeepOrder
from rankgate.systems.system import requests_for

from engine import run_gates
from project import MINILM

UPDATE = "--rankgate-update"


def made_up(queries=200, size=10):
    ids = [f"doc-{n:08}" for n in range(size)]
    lists = {
        f"q{n}": CandidateList(Query(f"q{n}", f"q{n}", Labels({ids[-1]: 1})), ids) for n in range(queries)
    }
    return Candidates(lists, {doc: doc for doc in ids}, {}, size, 0, [])


def measured(candidates, scores):
    output = KeepOrder().rank_lists(
        candidates, lambda *_: [ScoreResult(0, list(map(float, each))) for each in scores]
    )
    return Rankings(Key("d", "s", "it", "quality"), Header(), output, DEFAULT_METRICS)


def compare(candidates, before, now):
    """The real change, the one that the limits see, and how many lines an update would rewrite."""
    baseline = measured(candidates, before).as_baseline()
    _, rows = RANKINGS.read(None, RANKINGS.text(baseline.header, baseline.lines.values()))
    baseline.lines.update({row.query: row for row in rows})
    held = measured(candidates, now).against(baseline)
    return held.real.mean(NDCG_10).delta, held.settled.mean(NDCG_10).delta, len(rows) - len(held.unchanged)


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits, float)))


SCALES = {
    "near one": lambda x: sigmoid(x + 16),
    "near zero": lambda x: sigmoid(x - 16),
    "percent": lambda x: 100 * sigmoid(x + 16),
    "log of a probability": lambda x: np.log(sigmoid(x + 16)),
    "tiny": lambda x: 1e-7 * x,
    "a large offset": lambda x: 1000 + 1e-4 * x,
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_loss_among_crowded_scores_is_not_noise(scale):
    logits = np.random.default_rng(0).normal(size=(200, 10))
    better, worse = (logits + lift * np.eye(10)[-1] for lift in (4, 1.5))
    real, judged, _ = compare(made_up(), scale(better), scale(worse))
    assert real < -0.1
    assert judged == pytest.approx(real, abs=1e-3)


@pytest.mark.parametrize("size", [1e-3, 1, 500])
def test_jitter_on_tied_scores_is_forgiven_at_any_size_and_rewrites_nothing(size):
    rng = np.random.default_rng(0)
    tied = size * np.tile([1.0] * 5 + [1.5] * 5, (200, 1))
    before, now = (tied * (1 + rng.normal(0, 1e-6, tied.shape)) for _ in range(2))
    for scores in (before, tied):
        real, judged, rewritten = compare(made_up(), scores, now)
        assert (real != 0, judged, rewritten) == (True, 0, 0)


@pytest.fixture(scope="module")
def minilm():
    candidates = built_in().to_depth(12)
    results = sorted(load_scorer(MINILM).results(requests_for(candidates)))
    return candidates, [np.array(result.scores) for result in results]


@pytest.mark.slow
@pytest.mark.parametrize("through", [np.asarray, sigmoid, lambda x: sigmoid(x).astype(np.float32)])
def test_a_real_models_logits_may_move_by_arithmetic(minilm, through):
    candidates, logits = minilm
    rng = np.random.default_rng(0)
    noisy = [each + rng.normal(0, 1e-5, len(each)) for each in logits]
    assert compare(candidates, list(map(through, logits)), list(map(through, noisy)))[1:] == (0, 0)


@pytest.mark.slow
def test_rounding_a_real_models_sigmoids_into_ties_is_a_loss(minilm):
    candidates, logits = minilm
    real, judged, _ = compare(
        candidates, list(map(sigmoid, logits)), [sigmoid(each).round(4) for each in logits]
    )
    assert judged == real < -0.002


def test_a_deep_baseline_is_small_and_a_shift_of_all_scores_changes_no_line():
    candidates, scores = made_up(50, 1000), np.random.default_rng(0).normal(size=(50, 1000))
    baseline = measured(candidates, scores).as_baseline()
    assert len(RANKINGS.text(baseline.header, baseline.lines.values())) * 100 < 10_000_000
    assert compare(candidates, scores, scores + 0.001) == (0, 0, 0)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2, max_size=8))
def test_only_swaps_within_noise_both_times_are_forgiven(pairs):
    ids, tolerance = [str(n) for n in range(len(pairs))], Tolerance(allowance=1)
    before, now = (Ranking.by_score(ids, scores) for scores in zip(*pairs, strict=True))
    forgiven = undo_noise_swaps(
        dict(zip(before.ids, before.scores, strict=True)), now, tolerance, tolerance
    ).ids
    assert sorted(forgiven) == ids
    for place, upper in enumerate(forgiven):
        for lower in forgiven[place + 1 :]:
            if now.ids.index(upper) > now.ids.index(lower):
                assert before.ids.index(upper) < before.ids.index(lower)
                assert all(abs(a - b) <= 1 for a, b in zip(pairs[int(upper)], pairs[int(lower)], strict=True))


def test_what_is_forgiven_is_shown_with_the_real_figure_and_rewrites_nothing(project):
    project.start()
    project.write("knobs.py", "def relevance(query, doc): return float('filler filler' not in doc)")
    project.gates(UPDATE).passed("nDCG@10 0.5000")
    before = project.snapshot("baselines")
    project.append("knobs.py", " + 1e-6 * ('answer' in doc)")
    project.gates().passed("data/bm25 1.0000 +0.5000", "swaps within noise in 50 queries", "nDCG@10 +0.5000")
    project.gates(UPDATE).passed()
    assert project.snapshot("baselines") == before


def test_a_wider_allowance_needs_a_reason(gated):
    gated.append("scorers/mine.yaml", "noise: 20\n")
    gated.gates(UPDATE).failed("allowance for noise of mine on data/bm25 is wider: default -> 20")
    gated.lose(1)
    gated.gates().failed("q1 nDCG@10 1.000 -> 0.431")


@pytest.mark.parametrize(
    "score",
    [
        "1e6 * ('staff' in doc) + 4.5 * lift",
        "-1 if 'blocked' in doc else 5e-5 * (('staff' in doc) + lift / 2)",
    ],
    ids=["a tie-break under a large term", "small scores beside an outlier"],
)
def test_swaps_that_all_go_one_way_are_not_noise(project, score):
    rows = [
        {"query": f"q{n}", "positive": [f"staff rule {n}"], "negative": [f"staff chat {n}", f"blocked {n}"]}
        for n in range(8)
    ]
    project.write("data.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    code = f"def score(query, docs): return [{score} for doc in docs for lift in [+('rule' in doc)]]"
    project.write("it.py", code)
    project.write(
        "gates/suite.yaml", "{version: 1, datasets: {it: {path: data.jsonl}}, scorers: 'it.py:score'}"
    )
    run_gates(project.root, update=True).passed()
    project.edit("it.py", "[+(", "[-(")
    run_gates(project.root).failed("nDCG@10 fell", "8 worse, 0 better")
    run_gates(project.root, update=True).failed("needs --rankgate-reason")

import math
import random
from itertools import permutations

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from rankgate.data.dataset import Query
from rankgate.data.label_matching import Passages, apply_labels
from rankgate.data.labels import Label, Labels, StatedLabel
from rankgate.metrics.evaluate import evaluate, tie_ranges
from rankgate.metrics.measures import DEFAULT_METRICS, NDCG_10, Metric
from rankgate.metrics.ties import Ties, ceiling
from rankgate.runs import Ranking

TREC_NAMES = {
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "recall@5": "recall_5",
    "recall@10": "recall_10",
    "mrr": "recip_rank",
    "precision@5": "P_5",
    "map": "map",
    "top-1": "success_1",
}


def one(ids, scores, grades, metric="ndcg@10", ties=Ties.STABLE, **labels):
    metric = Metric.parse(metric)
    run = {"q": Ranking.by_score(ids, scores)}
    return evaluate(run, {"q": Labels(grades, **labels)}, [metric], ties).mean(metric)


@pytest.mark.parametrize("threshold", [1, 2])
@pytest.mark.parametrize("tied", [False, True])
def test_metrics_equal_pytrec_eval(threshold, tied):
    rng = random.Random(threshold)
    docs = [f"d{n}" for n in range(60)]
    qrels = {
        f"q{n}": {d: rng.choice([0, 0, 1, 2, 3]) for d in rng.sample(docs, rng.randint(1, 25))}
        for n in range(300)
    }
    score = (
        (lambda: float(rng.randint(0, 4)))
        if tied
        else iter(map(float, rng.sample(range(10**6), 20000))).__next__
    )
    scores = {query: {doc: score() for doc in rng.sample(docs, rng.randint(1, 40))} for query in qrels}
    oracle = pytrec_eval.RelevanceEvaluator(qrels, set(TREC_NAMES.values()), threshold).evaluate(scores)
    first_ten = {q: dict(sorted(s.items(), key=lambda item: item[::-1])[-10:]) for q, s in scores.items()}
    mrr = pytrec_eval.RelevanceEvaluator(qrels, {"recip_rank"}, threshold).evaluate(first_ten)

    run = {query: Ranking.by_score(list(each), list(each.values())) for query, each in scores.items()}
    labels = {query: Labels(grades) for query, grades in qrels.items()}
    metrics = [Metric.parse(name) for name in (*TREC_NAMES, "mrr@10")]
    ours = evaluate(run, labels, metrics, Ties.TREC if tied else Ties.STABLE, threshold)
    for query in qrels:
        expected = [*(oracle[query][name] for name in TREC_NAMES.values()), mrr[query]["recip_rank"]]
        assert [ours.of(metric, query) for metric in metrics] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("ids", ["abc", "zyx", "mza"])
def test_ties_keep_their_order_and_show_their_range(ids):
    run, labels = {"q": Ranking.by_score(list(ids), [1.0] * 3)}, {"q": Labels({ids[0]: 1})}
    evaluation = evaluate(run, labels, [*DEFAULT_METRICS, Metric("top", 1)])
    assert set(evaluation.means().values()) == {1.0}
    assert tie_ranges(run, labels, evaluation)[NDCG_10] == pytest.approx((0.5, 1.0))


@pytest.mark.parametrize(
    ("rule", "rank"), [("stable", 2), ("reversed", 3), ("trec", 2), ("best", 1), ("worst", 4)]
)
def test_tie_rules(rule, rank):
    assert one(list("bcda"), [1] * 4, {"c": 1}, "mrr", Ties(rule)) == 1 / rank


def test_nothing_rounds_scores_into_ties():
    assert one(list("cba"), [1 / (1 + math.exp(-x)) for x in (18, 19, 20)], {"a": 1}) == 1.0


def test_a_missing_query_scores_zero_and_is_named():
    evaluation = evaluate(
        {"1": Ranking(["a"], [1])}, {"1": Labels({"a": 1}), "2": Labels({"b": 1})}, [NDCG_10]
    )
    assert (evaluation.mean(NDCG_10), evaluation.missing) == (0.5, ["2"])


def test_a_negative_grade_gains_nothing():
    assert one(["bad", "good"], [2, 1], {"bad": -2, "good": 1}) == pytest.approx(0.631, abs=1e-3)


def test_the_ideal_from_candidates_is_a_separate_metric():
    grades = {"found": 1, "never retrieved": 1}
    assert one(["found"], [1], grades) == pytest.approx(0.613, abs=1e-3)
    assert one(["found"], [1], grades, "ndcg_candidates@10") == 1.0


@pytest.mark.parametrize(("match_all", "k", "recall"), [(False, 1, 1), (True, 2, 0), (True, 3, 1)])
def test_recall_of_answer_strings(match_all, k, recall):
    labels = {"targets": [Label("one", 1, ["a", "b"]), Label("two", 1, ["c"])], "match_all": match_all}
    assert one(list("abc"), [3, 2, 1], dict.fromkeys("abc", 1), f"recall@{k}", **labels) == recall


def test_the_ceiling_covers_every_answer_string_first():
    labels = Labels(
        dict.fromkeys("abc", 1), [Label("one", 1, ["a", "b"]), Label("two", 1, ["c"])], match_all=True
    )
    assert ceiling(list("xabc"), labels).ids == list("acbx")


def test_metrics_print_as_written_and_suggest_a_spelling():
    assert [str(Metric.parse(name)) for name in ("NDCG@10", "mrr@10", "top1")] == [
        "nDCG@10",
        "MRR@10",
        "top@1",
    ]
    with pytest.raises(ValueError, match="Did you mean 'recall@10'"):
        Metric.parse("recal@10")


def measured(stated, chunks, metric="ndcg@10"):
    """`chunks` are a ranking of (file, words)."""
    ids = [f"c{n}" for n in range(len(chunks))]
    texts = {name: " ".join(words) for name, (_, words) in zip(ids, chunks, strict=True)}
    sources = {name: {"source": file} for name, (file, _) in zip(ids, chunks, strict=True)}
    labels = apply_labels(Query("q", "", Labels({}), stated=stated), Passages(texts, sources)).labels
    return evaluate({"q": Ranking.as_listed(ids)}, {"q": labels}, [Metric.parse(metric)]).means()[metric]


CHUNKS = st.lists(
    st.tuples(
        st.sampled_from(["a.md", "b.md", "c.md"]), st.lists(st.sampled_from("wxyz"), min_size=1, max_size=4)
    ),
    max_size=12,
)


@given(CHUNKS, st.booleans(), st.randoms(use_true_random=False))
def test_cutting_the_chunks_below_the_first_answer_again_changes_nothing(chunks, by_file, rng):
    label = StatedLabel("file:a.md", 2, documents=("a.md",)) if by_file else StatedLabel("quote:1", 2, "x y")
    holds = [file == "a.md" if by_file else "x y" in " ".join(words) for file, words in chunks]
    rank = holds.index(True) + 1 if any(holds) else len(chunks)
    again = chunks[:rank]
    for file, words in chunks[rank:]:
        cut = rng.randrange(len(words))
        split, overlapping = [words[:cut], words[cut:]], [words[: cut + 1], words[cut:]]
        again += [(file, piece) for piece in rng.choice([split, overlapping, [words] * 3])]
    for metric in ("ndcg@10", "map"):
        assert measured([label], again, metric) == measured([label], chunks, metric)
    assert measured([label], again) == pytest.approx(1 / math.log2(rank + 1) if any(holds[:10]) else 0)


@given(
    st.dictionaries(st.sampled_from("abcdefghijkl"), st.integers(1, 3), min_size=1),
    st.permutations("abcdefghijkxyz"),
)
def test_labels_that_each_name_one_passage_give_pytrec_evals_figures(grades, ranking):
    scores = {doc: -float(place) for place, doc in enumerate(ranking)}
    names = {name: TREC_NAMES[name] for name in ("ndcg@10", "ndcg", "map", "precision@5", "mrr")}
    oracle = pytrec_eval.RelevanceEvaluator({"q": grades}, set(names.values())).evaluate({"q": scores})["q"]
    targets = [Label(f"file:{doc}", grade, [doc]) for doc, grade in grades.items()]
    for metric, theirs in names.items():
        for given_as in (targets, ()):
            ours = one(ranking, list(scores.values()), grades, metric, targets=given_as)
            assert ours == pytest.approx(oracle[theirs])


@given(CHUNKS.filter(bool), st.data())
def test_losing_or_demoting_a_label_never_raises_a_figure(chunks, data):
    stated = [StatedLabel(f"quote:{word}", grade, word) for word, grade in (("x", 1), ("y", 3), ("z", 1))]
    place = data.draw(st.integers(0, len(chunks) - 1))
    lost = [*chunks[:place], ("a.md", ["w"]), *chunks[place + 1 :]]
    for metric in ("ndcg@10", "ndcg@2", "map"):
        for worse in (lost, [*lost, chunks[place]]):
            assert measured(stated, worse, metric) <= measured(stated, chunks, metric) <= 1


def test_a_label_that_is_not_found_stays_in_the_ideal():
    stated = [StatedLabel("quote:1", 1, "x"), StatedLabel("quote:2", 1, "gone")]
    assert measured(stated, [("a.md", "x")] * 3) == pytest.approx(0.613, abs=1e-3)
    assert measured(stated, [("a.md", "x")] * 3, "ndcg_candidates@10") == 1
    assert measured(stated, [("a.md", "x")] * 3, "precision@3") == pytest.approx(1 / 3)


def test_tie_ranges_of_quotes_span_every_order():
    targets = [Label("one", 1, ["a", "b"]), Label("two", 1, ["c"]), Label("three", 2, ["d"])]
    grades = {"a": 1, "b": 1, "c": 1, "d": 2}
    every = [one(order, [1] * 5, grades, targets=targets) for order in permutations("abcdx")]
    ends = [one("abcdx", [1] * 5, grades, ties=rule, targets=targets) for rule in (Ties.WORST, Ties.BEST)]
    assert ends == pytest.approx([min(every), max(every)])

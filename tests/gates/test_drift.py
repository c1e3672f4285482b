"""Queries with no labels: the drift gate, `eval` and "no worse"."""

import pytest

from rankgate.stats.verdict import Verdict

from engine import run_gates
from logged import Log


@pytest.fixture
def log(project):
    log = Log(project)
    run_gates(log.root, update=True).passed()
    return log


def test_drift_past_the_limit_fails_and_is_recorded_with_no_reason(log):
    log.project.commit()
    run_gates(log.root).passed("no drift in 6 queries")
    log.system("old", "bcad", q1="bcda")
    run_gates(log.root).passed("At worst that costs 0.0116")  # (1/2 - 1/log2(5)) / 6
    log.system("old", "bcad", q1="bcda", q4="cbad")
    failed = run_gates(log.root).failed("The top 10 drifted", "the limit is 0.02", "needs no reason")
    assert 'q4 nDCG@10 -0.369 at worst "about topic4" 4b, rank 1 -> 2 q1' in failed.text
    run_gates(log.root, update=True).passed()
    run_gates(log.root).passed()
    run_gates(log.root, base="HEAD").passed("Drift was recorded for old on log/bm25, against HEAD")
    assert "topic" not in log.project.read("baselines/log/bm25/old.drift.jsonl")


def test_changed_documents_excuse_only_what_they_could_do(project):
    log = Log(project, profiles={})
    scorer = "def score(query, docs):\n    return [{} * ord(doc.split()[2]) for doc in docs]\n"
    log.project.write("first.py", scorer.format(1))
    log.project.write("scorers/old.yaml", "code: first.py:score\n")
    run_gates(log.root, update=True).passed()
    log.texts |= {f"{n}z": f"topic{n} kind z end" for n in log.topics}
    log.save()
    run_gates(log.root).passed("Changed documents moved")
    log.project.write("first.py", scorer.format(-1))
    run_gates(log.root).failed("The cause is the scorer")


def test_new_queries_need_a_baseline_and_removed_ones_are_shown(log):
    log.project.edit("log.tsv", "q5\tabout topic5", "q9\tmore on topic5")
    run_gates(log.root).failed("has no baseline for 1 query: q9", "1 query with no label went: q5")
    run_gates(log.root, update=True).passed()


def test_labelling_the_log_hands_it_to_the_quality_gates_with_no_reason(log):
    log.project.commit()
    log.label()
    run_gates(log.root, update=True).passed()
    run_gates(log.root, base="HEAD").passed()
    assert [path.name for path in log.root.glob("baselines/log/bm25/old.*")] == ["old.quality.jsonl"]


def test_no_worse_is_settled_by_the_worst_case_and_better_never_is(project):
    log = Log(project, 200)
    log.system("twin", "bcad", q7="bcda")
    log.system("other", "bcad", **{f"q{n}": "cbad" for n in range(30)}, q50="dacb")
    decision, text = log.decide("twin", "fast")
    assert (decision.quality.verdict, decision.quality.drift.queries) == (Verdict.ADOPT, 200)
    assert -0.02 < decision.quality.safe_low < 0 < decision.quality.safe_high
    assert "(with no labels)" in text
    decision, text = log.decide("other", "fast")
    assert decision.quality.verdict is Verdict.INCONCLUSIVE
    assert "Label these first, with `rankgate label` or `rankgate review`: q50, " in text
    assert log.decide("twin")[0].verdict is Verdict.INCONCLUSIVE

    log.settings["profiles"]["fast"]["guardrails"] = {"max_recall_drop": 0.5}
    log.save()
    assert log.decide("twin", "fast")[0].guardrails[0].holds is None


def test_unlabelled_queries_join_the_bound_of_labelled_ones_and_nothing_else(project):
    log = Log(project, 200)
    rows = (f"q{n}\tabout topic{n}\t{f'{n}a' * (n < 25)}\n" for n in log.topics)
    project.write("log.tsv", "id\tquery\tdoc_id\n" + "".join(rows))
    log.system("twin", "bcad")
    log.system("other", "cbad")
    twin, other = (log.decide(name, "fast")[0].quality for name in ("twin", "other"))
    assert (twin.verdict, twin.queries, twin.drift.queries) == (Verdict.ADOPT, 25, 175)
    assert (other.verdict, other.delta) == (Verdict.INCONCLUSIVE, 0)
    assert other.safe_low < -0.3
    assert log.decide("other")[0].quality.safe_low > -0.15


def test_a_flip_on_unlabelled_queries_goes_stale_with_them(project):
    log = Log(project, 200, scorers=["old", "twin"])
    log.system("twin", "bcad")
    run_gates(log.root, update=True, only="flip").passed()
    project.rankgate(
        "decide", "twin", "--profile", "fast", "--record", "--overrule", "it is smaller"
    ).passed()
    log.settings["profiles"]["fast"]["default"] = "twin"
    log.save()
    run_gates(log.root, only="flip").passed()
    project.edit("log.tsv", "about topic7\n", "more about topic7\n")
    run_gates(log.root, only="flip").failed("stale")


def test_eval_and_init_take_a_plain_list(project):
    log = Log(project)
    log.system("new", "bcad", q0="cbad")
    given = "--dataset", "log.tsv", "--corpus", "corpus.jsonl", "--scorer", "old"
    (drift,) = project.rankgate("eval", *given, "--scorer", "new", "--json").passed().json["drift"]
    assert drift.items() >= {"incumbent": "old", "challenger": "new", "queries": 6, "overlap": 1.0}.items()
    assert (drift["top_changed"], drift["worst_loss"]) == pytest.approx((1 / 6, 0.36907 / 6), abs=1e-5)
    project.rankgate("init", "fresh", *given).passed("6 queries with no labels")
    project.pytest("fresh/gates", "--rankgate-update").passed("drift.jsonl: new, 6 queries")


def test_a_few_grades_of_zero_do_not_lift_the_worst_case(project):
    log = Log(project, 160)
    log.system("other", "bcda")
    log.label(depth=1, likes="z")
    quality = log.decide("other", "fast")[0].quality
    assert (quality.delta, quality.verdict, quality.drift.queries) == (0, Verdict.INCONCLUSIVE, 160)


def test_changed_documents_excuse_no_drift_when_the_code_changed_too(project):
    log = Log(project, profiles={})
    scorer = "def score(query, docs):\n    return [{} ord(doc.split()[2]) for doc in docs]\n"
    project.write("first.py", scorer.format(""))
    project.write("scorers/old.yaml", "code: first.py:score\n")
    run_gates(log.root, update=True).passed()
    log.texts["lunch"] = "soup on Tuesday"
    log.save()
    project.write("first.py", scorer.format("None if 'kind d' in doc else"))
    run_gates(log.root).failed("The cause is the scorer")


def test_labels_that_come_with_a_worse_scorer_do_not_hide_it(log):
    log.system("old", "bcda")
    log.label()
    run_gates(log.root, update=True).failed("nDCG@10 0.5000 -> 0.4307", "needs --rankgate-reason")
    run_gates(log.root, reason="it is intended").passed()
    run_gates(log.root).passed()


def test_a_query_with_no_relevant_label_is_still_watched_for_drift(log):
    log.label(likes="z")
    run_gates(log.root, update=True).passed()
    log.system("old", "dacb")
    run_gates(log.root).failed("The top 10 drifted")


def test_diff_fails_on_drift_even_if_it_was_recorded(log):
    log.project.commit()
    log.project.rankgate("diff", "HEAD", "--no-latency").passed()
    log.system("old", "dacb")
    run_gates(log.root, update=True).passed()
    log.project.rankgate("diff", "HEAD", "--no-latency").failed("The top 10 drifted")


def test_a_scorer_wins_no_expectation_and_no_sweep_on_its_own_labels(project):
    log = Log(project, profiles={})
    log.label()
    project.write("scorers/judge.yaml", "code: judge0.py:grade\n")
    project.write("scorers/other.yaml", "code: other.py:grade\n")
    project.write("other.py", project.read("judge0.py"))
    for scorer, status in (("other", 0), ("judge", 1)):
        log.settings["expectations"] = [{"scorer": scorer, "over": "old", "by": 0.1}]
        log.save()
        outcome = run_gates(log.root, "-k", "expectation").exited(status)
    assert "it made some of the labels" in outcome.text
    project.rankgate("sweep", "other", "--top-k", "2,4", "--no-latency").passed()
    project.rankgate("sweep", "judge", "--top-k", "2,4", "--no-latency").refused("made some of them itself")

"""`rankgate decide`, expectations and the flip gate."""

import json

import pytest
import yaml

from rankgate import RankgateError
from rankgate.commands.matrix import matrix
from rankgate.decisions.files import read_decisions
from rankgate.metrics.measures import NDCG_10
from rankgate.reports.prose import decision
from rankgate.reports.prose.failures import explanation

from inline import configure, decide, evidence, gates, opened, said, saved_run
from project import REPOSITORY

UPDATE = "--rankgate-update"
VARIANTS = """
    import time

    def scorer(lost=(), pause=0.001):
        def score(query, docs):
            time.sleep(pause)
            sign = -1 if int(query.split("topic")[1]) in lost else 1
            return [sign * len(doc) for doc in docs]
        return score

    old = scorer(range(20))
    good = scorer()
    slow = scorer(pause=0.007)
    quick = scorer(range(20), pause=0)
    mixed = scorer([49])
    similar = scorer(range(18))
"""


def flip(project, to, name="default", **profile):
    configure(project, scorers=list({"variants-old", to}), profiles={name: {"default": to, **profile}})
    return project.gates(only="flip")


@pytest.fixture
def team(project):
    project.dataset()
    project.write("variants.py", VARIANTS)
    project.rankgate("init", "--dataset", "data", "--scorer", "variants.py:old").passed()
    for name in ("good", "slow", "quick", "mixed", "similar"):
        project.write(f"scorers/{name}.yaml", f"code: variants.py:{name}\n")
    configure(project, profiles={"default": {"default": "variants-old"}})
    assert "Accepted variants-old" in said(project, gates(project, "flip", "quality", update=True))
    return project


def test_published_runs_gate_as_published(project, data):
    runs = [next(data.glob(f"scifact-reranker-runs/*-{name}.run")) for name in ("m3", "0.6b", "4b")]
    scorers = [part for run in runs for part in ("--scorer", run)]
    project.rankgate("init", "--dataset", data / "scifact", "--only-queries-of", runs[0], *scorers).passed()
    bge, small, large = yaml.safe_load(project.read("gates/suite.yaml"))["scorers"]
    configure(
        project,
        expectations=[{"scorer": large, "over": bge, "by": 0.02}],
        profiles={
            "default": {"default": bge},
            "small": {"default": small},
            "large": {"default": large},
            "timed": {"default": bge, "guardrails": {"max_latency_ratio": 2}},
        },
    )
    outcome = project.gates(UPDATE, only=None)
    outcome.passed("0.7198", "0.7611", "0.7905", "+0.02 nDCG@10: holds (+0.0707)")
    assert "the first stage" not in outcome.text  # A merge of the runs is no floor for them.
    cases = [(large, "default"), (large, "small"), (bge, "large"), (large, "timed")]
    assert [
        (d.verdict, d.quality.verdict, round(d.quality.delta, 4))
        for d in (decide(project, *each) for each in cases)
    ] == [
        ("adopt", "adopt", 0.0707),
        ("inconclusive", "inconclusive", 0.0294),
        ("reject", "reject", -0.0707),
        ("inconclusive", "adopt", 0.0707),
    ]
    found = evidence(project)
    assert {len(each.ids) for each in found.datasets[0].rows[0].now.output.run.values()} == {10}
    assert ({each.incumbent for each in found.comparisons}, len(found.entries)) == ({bge}, 3)
    pairs = [(large, bge), (large, small), (bge, large)]
    configure(project, expectations=[{"scorer": a, "over": b, "by": 0.02, "adopt": True} for a, b in pairs])
    project.gates("-k", "expectation").failed(
        "holds (+0.0707, adopt)", "FAILS (+0.0294, inconclusive)", "FAILS (-0.0707, reject)"
    )


@pytest.fixture
def runs(project):
    project.dataset()
    saved_run(project, "old", dict.fromkeys(range(4), 4))
    saved_run(project, "new", {})
    configure(
        project,
        datasets={"data": {"path": "data"}},
        scorers=["old"],
        profiles={"default": {"default": "old"}},
    )
    return project


def text_of(found):
    return " ".join(decision.as_text(found).split())


def test_a_run_whose_passages_the_first_stage_lacks_is_an_error_with_a_remedy(runs):
    runs.edit("new.run", "d7-0", "d8-0")
    with pytest.raises(RankgateError, match=r"(?s)1 of its top 200 passages.*1 query \(q7\).*--first-stage"):
        decide(runs, "new")
    runs.append("scorers/new.yaml", "within_candidates: true\n")
    assert decide(runs, "new").challenger.metrics["ndcg@10"] == 1


def test_an_expectation_that_fails_on_missing_queries_says_so(runs):
    saved_run(runs, "new", {}, queries=40)
    configure(runs, expectations=[{"scorer": "new", "over": "old"}])
    (failure,) = gates(runs, update=True).failures
    assert "new lacks 10 queries with labels, scored as 0" in explanation(failure.finding, runs.root)


def test_an_entry_starts_with_what_to_do_gives_the_best_bet_and_folds_long_tables(runs):
    for n in range(10):
        runs.edit(
            "data/queries.jsonl", f'topic{n}", "metadata": {{', f'topic{n}", "metadata": {{"own": {n}, '
        )
    entry = decision.as_markdown(decide(runs, "new"), "file")
    assert entry.split("\n\n")[1] == "**Keep old for now, and decide again with more labelled queries.**"
    assert "The best bet on quality is new: the chance that it is the better one is 9" in entry
    assert entry.count("<details>") == 1
    assert "<summary>12 rows</summary>" in entry


def test_a_winner_that_is_worse_than_no_reranker_is_called_so(runs):
    configure(runs, first_stages={"good": {"kind": "run", "path": "stage.run"}})
    saved_run(runs, "stage", {})
    saved_run(runs, "best", {}, queries=51)
    saved_run(runs, "old", dict.fromkeys(range(40), 4))
    saved_run(runs, "new", dict.fromkeys(range(10), 4))
    found = decide(runs, "new")
    assert found.verdict == "adopt"
    assert "But new is worse than no reranker: -0.1139 nDCG@10" in text_of(found)
    assert "worse than no reranker" not in text_of(decide(runs, "best"))


def test_a_recording_keeps_its_latency_for_a_decision_where_it_cannot_run(runs):
    runs.write(
        "variants.py",
        VARIANTS.replace("time.sleep(pause)", "time.sleep(pause * int(os.environ['SPEED']))").replace(
            "import time", "import os, time"
        ),
    )
    runs.write("scorers/old.yaml", "code: variants.py:old\nrecorded: true\n")
    runs.write("scorers/slow.yaml", "code: variants.py:slow\nrecorded: true\n")
    profiles = {
        "default": {"default": "old", "guardrails": {"max_latency_ratio": 1.5}},
        "other": {"default": "slow", "guardrails": {"max_latency_ratio": 1.5}},
    }
    configure(
        runs, scorers=["old", "slow"], profiles={"default": profiles["default"]}, latency={"queries": 3}
    )
    with pytest.MonkeyPatch.context() as patch:  # Without it, neither scorer can run.
        patch.setenv("SPEED", "4")
        assert not gates(runs, "quality", update=True, record=True).failures
        assert "record again with the latency gates" in text_of(decide(runs, "slow"))
        assert not gates(runs, "latency", update=True, record=True).failures
    configure(runs, profiles=profiles)
    found = decide(runs, "slow")
    assert (found.quality.verdict, found.verdict) == ("adopt", "reject")
    assert "latency is BROKEN" in text_of(found)
    assert "Timed for a recording, on" in text_of(found)
    assert decide(runs, "old", "other").observed.latency.ratio == pytest.approx(
        1 / found.observed.latency.ratio
    )
    gates(runs)
    assert evidence(runs).datasets[0].rows[1].times.median_ms >= 28


PIPELINES = """
    def search(query, extra=0):
        topic = query.split()[-1]
        return [{"id": f"a{topic[5:]}", "text": "the answer"}] + [f"filler {n:03}" for n in range(extra)]

    def late(query):
        return search(query, 1)[::-1]

    def early(query):
        return search(query, 1)

    def wordy(query):
        return search(query, 2)
"""


def test_a_pipeline_is_timed_has_no_floor_and_may_not_win_by_returning_more(runs):
    runs.write("app.py", PIPELINES)
    for name in ("late", "early", "wordy"):
        runs.write(f"scorers/{name}.yaml", f"kind: pipeline\ncode: app.py:{name}\n")
    profiles = {
        "default": {"default": "late"},
        "timed": {"default": "late", "guardrails": {"max_p95_ms": 5000}},
    }
    configure(runs, first_stages={"none": {"kind": "none"}}, scorers=["late"], profiles=profiles)
    found = decide(runs, "early", "timed")
    assert (found.verdict, found.challenger.footprint.timing.calls >= 10) == ("adopt", True)
    assert "floor" not in text_of(found)
    assert "first stage found nothing" not in text_of(found)
    found = decide(runs, "wordy")
    assert (
        "context size is BROKEN: returns 30 characters a query against 20 (1.50x); the limit is 1.25x"
        in text_of(found)
    )
    assert "max_context_ratio" not in found.terms["guardrails"]
    configure(runs, profiles={"default": {"default": "late", "guardrails": {"max_context_ratio": 2}}})
    assert decide(runs, "wordy").verdict == "adopt"
    with pytest.raises(RankgateError, match="no first stage to compare with"):
        decide(runs, "first-stage")
    with opened(runs) as suite:
        assert [(row["scorer"], row["lift"]) for row in matrix(suite, ["late"], NDCG_10)] == [("late", None)]


def test_a_decision_of_the_first_release_is_still_shown():
    stored = read_decisions(REPOSITORY / "tests/released/0.1.0")
    assert stored
    for each in stored:
        assert decision.action(each) in text_of(each)
        assert "best bet" not in text_of(each)


def test_the_command_of_a_decision_names_its_suite(runs, monkeypatch):
    monkeypatch.chdir(runs.root.parent)
    assert decide(runs, "new").command.endswith(f"--suite {runs.root.name}")


def test_expectations_hold_on_the_means(team):
    configure(team, expectations=[
        {"scorer": "similar", "over": "variants-old", "by": 0.02},
        {"scorer": "variants-old", "over": "good", "metric": "recall@10"},
        {"scorer": "mixed", "over": "good"},
    ])  # fmt: skip
    outcome = team.gates("-k", "expectation").failed(
        "good 1.0000 mixed 0.9886 limit 1.0000", "relevant a49, rank 1 -> 4"
    )
    assert outcome.failures == ["test_expectation[mixed-over-good-ndcg@10]"]


def test_a_flip_needs_an_adopt_for_exactly_that_change(team):
    flip(team, "good").failed(
        "No decision about exactly this change", "rankgate decide good --profile default"
    )
    team.gates(UPDATE, "--rankgate-reason", "trust me", only="flip or quality").failed(
        "No decision", "Nothing was written"
    )
    team.rankgate("decide", "good").passed("good over variants-old for profile default: ADOPT")
    team.gates(only="flip").failed("No decision")
    team.rankgate("decide", "good", "--record").passed()
    team.gates(only="flip").passed("Changed the default of profile default: variants-old -> good")
    flip(team, "slow").failed("No decision")
    team.append("scorers/good.yaml", "max_chars: 999\n")
    flip(team, "good").failed("max_chars: unset -> 999")


def test_a_default_must_be_gated_and_be_the_code_that_was_measured(team):
    team.rankgate("decide", "good", "--record").passed()
    configure(team, profiles={"default": {"default": "good"}})
    team.gates(UPDATE, only="flip").failed("no gate watches it")
    team.edit("variants.py", "good = scorer()", "good = scorer(range(50))")
    flip(team, "good").failed("code or weights have changed")


def test_a_default_is_its_settings_and_not_its_name(team):
    team.write("scorers/renamed.yaml", "code: variants.py:old\nnoise: 0.001\n")
    flip(team, "renamed").passed()
    team.edit("scorers/variants-old.yaml", ":old", ":good")
    flip(team, "variants-old").failed("code: variants.py:old -> variants.py:good")
    team.rankgate("decide", "variants-old", "--record").passed("over variants-old (as accepted)")
    team.gates(only="flip").passed()


def test_a_flip_cannot_be_laundered(team):
    flip(team, "good", name="renamed").failed("variants-old -> good")
    team.gates(UPDATE, only="flip").failed()
    flip(team, "variants-old").passed()
    team.commit()
    flip(team, "good").failed()
    team.edit("baselines/defaults.jsonl", ":old", ":good")
    team.gates(only="flip").failed("No decision")
    (team.root / "baselines/defaults.jsonl").unlink()
    team.gates(UPDATE, only="flip").failed("No decision")


def test_stale_evidence_blocks_a_pending_flip_and_warns_about_an_accepted_one(team):
    team.rankgate("decide", "good", "--record").passed()
    flip(team, "good", margin=0.03).failed("stale: it was judged by another margin")
    team.dataset(queries=51)
    flip(team, "good").failed("stale: it was measured on other candidates")
    team.gates(UPDATE, only="flip").failed("stale")
    team.rankgate("decide", "good", "--record").passed()
    team.gates(UPDATE, only="flip").passed("Accepted good")
    team.dataset(queries=52)
    team.gates(UPDATE, only="flip").passed("The decision behind profile default's default is stale")


def test_a_verdict_is_overruled_only_in_writing(team):
    team.rankgate("decide", "similar", "--record").exited(3)
    flip(team, "similar").failed("The latest decision about it is inconclusive")
    team.rankgate("decide", "similar", "--record", "--overrule", " ").refused("written reason")
    team.rankgate("decide", "similar", "--record", "--overrule", "the <b>licence</b> ends").passed()
    team.gates(only="flip").passed("overruled: the <b>licence</b> ends")
    assert "INCONCLUSIVE, overruled" in team.read("DECISIONS.md")
    assert r"Their reason: the \<b\>licence\</b\> ends" in team.read("DECISIONS.md")


def test_the_default_can_come_from_the_application(team):
    configure(team, profiles={"default": {"default_from": "app:RERANKER"}})
    team.write("app.py", "RERANKER = {'code': 'variants.py:old'}")
    team.gates(only="flip").passed()
    team.write("app.py", "RERANKER = None")
    team.gates(only="flip").failed("variants-old -> first-stage")


def test_one_challenger_is_adopted_for_quality_and_rejected_for_being_slow(team):
    profile = {"default": "variants-old"}
    configure(
        team, profiles={"default": profile | {"guardrails": {"max_latency_ratio": 2}}, "quality": profile}
    )
    team.rankgate("decide", "slow", "--profile", "quality").passed("ADOPT")
    team.rankgate("decide", "slow").failed("REJECT", "The guardrail on latency is BROKEN")


def test_no_worse_must_also_be_faster_or_cheaper(team):
    flip(team, "variants-old", goal="no-worse", margin=0.1)
    team.rankgate("decide", "quick").passed("ADOPT", "faster or cheaper holds")
    team.rankgate("decide", "slow").failed("faster or cheaper is BROKEN")


@pytest.mark.parametrize(
    ("guardrails", "status", "phrase"),
    [
        (
            {"max_degraded_share": 0.01},
            1,
            "degraded queries is BROKEN: a share of 0.020 lose 0.1 or more (q49)",
        ),
        ({"max_new_regressions": 0}, 1, "known regressions is BROKEN: 1 new (q49)"),
        ({"max_slice_drop": 0.05, "min_slice_queries": 1}, 1, "slices is BROKEN"),
        ({"max_slice_drop": 0.05}, 0, "Too small to judge, so they decide nothing: last=true"),
        ({"max_cost_per_1000": 1}, 3, "cost cannot be judged: not measured"),
        ({"max_memory_mb": 1}, 1, "peak memory is BROKEN"),
        ({"max_p95_ms": 0.5}, 1, "p95 latency is BROKEN"),
    ],
)
def test_guardrails(team, guardrails, status, phrase):
    team.edit("data/queries.jsonl", 'topic49", "metadata": {', 'topic49", "metadata": {"last": true, ')
    team.write(
        "fixtures/known_regressions.yaml", "pins: [{query: q49}, {query: q1, floor: 1, known_failure: x}]"
    )
    configure(team, profiles={"default": {"default": "variants-old", "guardrails": guardrails}})
    found = decide(team, "mixed")
    assert found.verdict == {0: "adopt", 1: "reject", 3: "inconclusive"}[status]
    assert phrase in text_of(found)
    assert "Fixed: q1. New: q49." in text_of(found)


def test_the_recall_guardrail(team):
    flip(team, "variants-old", guardrails={"max_recall_drop": 0.01, "recall_metric": "recall@1"})
    team.rankgate("decide", "mixed", "--incumbent", "good").failed(
        "recall is BROKEN: recall@1 falls by 0.0200"
    )
    team.rankgate("decide", "good").passed("recall@1 rises by 0.4000")


def test_the_record_keeps_what_people_wrote_and_says_how_to_reproduce_it(team):
    theirs = "\ufeff# Ours\r\n\r\nWritten by hand,  with odd spacing.".encode()
    (team.root / "DECISIONS.md").write_bytes(theirs)
    result = team.rankgate("decide", "good", "similar", "--record", "--json").passed().json
    assert [system["name"] for system in result["systems"]] == ["variants-old", "good", "similar"]
    assert [each["verdict"] for each in result["comparisons"]] == ["adopt", "inconclusive"]
    assert (team.root / "DECISIONS.md").read_bytes().startswith(theirs)
    entry = team.read("DECISIONS.md")
    stored = json.loads(next((team.root / "baselines/decisions").glob("*good*")).read_text())
    for part in (
        "### Slices",
        "p95",
        "Cost not measured",
        "does not settle",
        stored["grounds"]["data/bm25"]["hash"],
    ):
        assert part in entry
    assert f"    {stored['command']}\n" in entry
    assert (
        team.rankgate(*stored["command"].split()[1:], "--json").json["comparisons"][0]["delta"]
        == stored["quality"]["delta"]
    )

"""Whole runs against a server: faults, resuming, limits, money and keys."""

import random
import subprocess
import sys
import time
from itertools import pairwise

import pytest

from rankgate import RankgateError, load_scorer
from rankgate.backends.calls import Request
from rankgate.backends.http import client, keys
from rankgate.cache import Cache
from rankgate.progress import Progress
from rankgate.systems.runner import Runner
from rankgate.systems.specs import resolve

from project import MARKER
from servers import KEY, RefusalError

REQUESTS = [Request(f"topic{n}", ["noise", f"topic{n}", "more noise"], f"q{n}") for n in range(60)]
SPOT_CHECKS = 3


@pytest.fixture
def vendor(server, monkeypatch):
    """The server, taken for a vendor's and not the user's own."""
    monkeypatch.setitem(keys.VENDORS, "127.0.0.1", None)


@pytest.fixture
def pauses(monkeypatch):
    """Every pause that the client makes, none of which takes any time."""
    made = []
    monkeypatch.setattr(client, "_sleep", lambda _, seconds: made.append(seconds))
    return made


def run(spec, requests=REQUESTS, cached=True):
    return [
        r.scores for r in Runner(resolve(spec), Cache.locate(None), Progress(), cached=cached).score(requests)
    ]


def refusing(status, when=lambda number, body: True, **reply):
    def before(number, body):
        if when(number, body):
            raise RefusalError(status, **reply)

    return before


@pytest.mark.parametrize("kind", ["cohere", "chat"])
def test_a_fifth_of_calls_failing_changes_no_result(project, server, pauses, kind):
    spec = server.scorer(project, kind)
    clean, needed = run(spec, cached=False), len(server.calls)
    faults = []

    def one_in_five(number, body):
        rng = random.Random(number)
        if rng.random() < 0.2:
            faults.append(fault := rng.choice([429, 500, 503, 529, "drop", "cut", "half"]))
            if isinstance(fault, int):
                raise RefusalError(fault)
            return fault
        return None

    server.before = one_in_five
    assert run(spec) == clean
    assert len(server.calls) == 2 * needed + len(faults) > 2 * needed + 8


@pytest.mark.parametrize("headers", [{"Retry-After": 1}, {"Retry-After": 100, "retry-after-ms": 1000}])
def test_retry_after_is_honoured_and_counts_as_latency(project, server, headers):
    server.before = refusing(429, lambda number, _: number == 1, headers=headers)
    usage = load_scorer(server.scorer(project, "cohere")).answer("q", ["a"]).usage
    assert 1 <= server.times[1] - server.times[0] <= usage["seconds"] < 50


def test_retries_outlast_a_limit_by_the_minute_that_names_no_wait(project, server, pauses):
    server.before = refusing(429, lambda *_: sum(pauses) <= 61)
    assert len(run(server.scorer(project, "cohere"), REQUESTS[:1])) == 1


def test_a_call_waits_its_turn_while_others_get_through_a_rate_limit(project, server, pauses):
    scorer = load_scorer(server.scorer(project, "cohere", retries=2))
    scorer.score("lucky", ["a"])

    def another_takes_the_quota(number, body):
        if body["query"] == "unlucky":
            if number <= 10:
                scorer.client.call({"model": "m", "query": "lucky", "documents": ["a"]}, len)
            raise RefusalError(429)

    server.before = another_takes_the_quota
    with pytest.raises(RankgateError, match="HTTP 429"):
        scorer.score("unlucky", ["a"])
    assert [call["query"] for call in server.calls] == ["lucky", "unlucky"] * 6 + ["unlucky"]


@pytest.mark.parametrize("cascade", [False, True])
def test_the_users_own_server_is_scored_live_on_every_run(project, server, cascade):
    spec = server.scorer(project, "tei")
    if cascade:
        spec = str(project.write("both.yaml", "kind: cascade\nfirst: it.yaml\nsecond: it.yaml\n"))
    before, calls = run(spec), len(server.calls)
    server.before = lambda _, body: body["texts"].reverse() if body["query"] == "topic7" else None
    assert [n for n, scores in enumerate(run(spec)) if scores != before[n]] == [7]
    assert len(server.calls) == 2 * calls


def test_a_silent_server_times_out(project, server):
    server.delay = 1
    with pytest.raises(RankgateError, match="ReadTimeout"):
        run(server.scorer(project, "cohere", timeout=0.05, retries=1), REQUESTS[:1])


@pytest.mark.parametrize(
    ("status", "body"), [(401, None), (403, None), (402, None), (429, {"error": "insufficient_quota"})]
)
def test_a_bad_key_or_an_empty_account_stops_at_once(project, server, monkeypatch, status, body):
    monkeypatch.setenv("MY_KEY", KEY)
    server.before = refusing(status, body=body or {"message": f"bad key {KEY}"})
    with pytest.raises(RankgateError, match=f"HTTP {status}") as caught:
        run(server.scorer(project, "chat", api_key_env="MY_KEY"))
    assert KEY not in str(caught.value)
    assert len(server.calls) == 1


def test_concurrency_and_rate_are_bounded(project, server):
    server.delay = 0.05
    run(server.scorer(project, "chat", concurrency=5), REQUESTS[:15])
    assert server.most_active == 5
    server.delay, started = 0, time.monotonic()
    run(server.scorer(project, "cohere", requests_per_minute=1200), REQUESTS[:11])
    assert time.monotonic() - started >= 0.5


def test_only_failed_queries_are_redone(project, server, vendor):
    spec = server.scorer(project, "cohere")
    server.before = refusing(400, lambda _, body: body["query"] in ("topic7", "topic9"))
    with pytest.raises(RankgateError, match=r"failed on 2 queries \(q[79], q[79]\)"):
        run(spec)
    server.before = lambda *_: None
    assert len(run(spec)) == 60
    assert sorted(call["query"] for call in server.calls[60 + SPOT_CHECKS :]) == ["topic7", "topic9"]


def test_a_model_that_changed_behind_its_name_is_scored_again(project, server, vendor):
    spec = server.scorer(project, "cohere")
    before = run(spec)
    assert (run(spec), len(server.calls)) == (before, 60 + SPOT_CHECKS)
    server.after = lambda reply: {
        "results": [row | {"relevance_score": 0.1 * row["index"]} for row in reply["results"]]
    }
    assert run(spec) == [[0, 0.1, 0.2]] * 60


def test_an_interruption_does_not_spare_finished_scores_their_live_check(project, server, vendor):
    spec = server.scorer(project, "cohere")
    run(spec)
    scorer = resolve(spec)

    def interrupt(_):
        raise KeyboardInterrupt

    scorer.forecast = interrupt
    with pytest.raises(KeyboardInterrupt):
        Runner(scorer, Cache.locate(None), Progress()).score([Request("other", ["work"])])
    server.after = lambda reply: {"results": [row | {"relevance_score": 0.5} for row in reply["results"]]}
    assert run(spec) == [[0.5] * 3] * 60


def test_after_kill_9_only_calls_in_flight_are_paid_for_again(project, server):
    project.dataset()
    server.delay = 0.02
    arguments = ["eval", "--dataset", "data", "--scorer", server.scorer(project, "chat", concurrency=4)]
    with subprocess.Popen([sys.executable, "-m", "rankgate", *arguments]) as process:
        server.before = lambda number, _: process.kill() if number == 90 else None
    assert process.returncode == -9
    project.rankgate(*arguments).passed("1.0000", "costs $0.0400 for 1,000 queries")
    assert 200 < len(server.calls) <= 200 + 4


@pytest.mark.parametrize(
    ("kind", "price"), [("openrouter", None), ("cohere", {"as_of": "2026-09-30", "per_search_unit": 0.0025})]
)
def test_the_spending_cap_holds_under_concurrency(project, server, kind, price):
    server.delay = 0.02
    with pytest.raises(RankgateError, match=r"spent \$0.0250; the next call could pass its spending cap"):
        run(server.scorer(project, kind, concurrency=16, max_spend=0.026, price=price))
    assert len(server.calls) == 10
    assert resolve(server.scorer(project, kind)).settings.max_spend == 5


def test_calls_of_unknown_cost_are_capped_too(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with pytest.raises(RankgateError, match="cap of 20 calls of unknown cost"):
        run(server.scorer(project, "cohere", api_key_env="MY_KEY", max_calls=20))
    assert len(server.calls) == 20


def test_recorded_scores_need_no_key_and_the_key_is_written_nowhere(project, server, monkeypatch):
    monkeypatch.delenv("RANKGATE_CACHE")
    project.dataset()
    server.scorer(project, "openrouter", "scorers/paid.yaml", api_key_env="MY_KEY", recorded=True)
    project.rankgate("init", "--dataset", "data", "--scorer", "paid").passed()
    record = [
        "--rankgate-update",
        "--rankgate-record",
        "--showlocals",
        "--junitxml=out.xml",
        "--log-level=DEBUG",
    ]
    outputs = [project.gates(*record).failed("has no API key", "Set MY_KEY")]
    server.before = refusing(400, body={"message": f"bad key {KEY}"})
    outputs.append(project.gates(*record, MY_KEY=KEY, GITHUB_STEP_SUMMARY="step.md").failed("HTTP 400"))
    server.before, server.after = lambda *_: None, lambda reply: reply | {"id": KEY}
    outputs.append(project.gates(*record, MY_KEY=KEY).passed("up to 50 calls", "it stops at $5"))
    outputs.append(project.rankgate("check", "paid", MY_KEY=KEY).passed("works"))
    calls = len(server.calls)
    project.gates().passed(
        "replayed from recorded scores, made with rerank-v4.0-pro", "costs $2.5000 for 1,000"
    )
    assert len(server.calls) == calls
    files = project.snapshot(".")
    assert any(b"relevance_score" in data and MARKER.encode() in data for data in files.values())
    assert [name for name, data in files.items() if KEY.encode() in data] == []
    assert [output.text for output in outputs if KEY in output.text] == []
    project.commit()
    assert project.git("grep", "--files-with-matches", MARKER).split() == ["data/corpus.jsonl"]


def test_no_worse_and_cheaper_is_an_adopt(project, server):
    project.dataset()
    for name, rate in (("dear", 0.002), ("cheap", 0.001)):
        price = {"as_of": "2026-09-30", "per_search_unit": rate}
        server.scorer(project, "cohere", f"scorers/{name}.yaml", model=name, price=price, recorded=True)
    project.rankgate("init", "--dataset", "data", "--scorer", "dear", "--scorer", "cheap").passed()
    project.edit("gates/suite.yaml", "margin: 0.02", "margin: 0.1")
    project.gates("--rankgate-update", "--rankgate-record").passed()
    project.rankgate("decide", "cheap", "--profile", "fast").passed("ADOPT", "$1.0000 against $2.0000")


def test_diagnose_times_each_stage_of_a_call_and_prices_shared_passages(project, server):
    first, warm, idle = project.rankgate(
        "diagnose", server.scorer(project, "zeroentropy"), "--idle", "0.3", "--json"
    ).json["timings"]
    assert (first["connecting_ms"] > 0, warm["connecting_ms"], idle["server_ms"]) == (True, 0, 4)
    assert max(b - a for a, b in pairwise(server.times)) >= 0.3
    spec = server.scorer(
        project, "jev", strategy="list", price={"as_of": "2026-09-30", "per_million_input_tokens": 1}
    )
    alone, shared = project.rankgate("diagnose", spec, "--shared", "1", "--shared", "4", "--json").json[
        "shared"
    ]
    assert shared["cost_per_1000"] < alone["cost_per_1000"]
    project.rankgate("diagnose", spec).passed("not reported")

"""More than one process: xdist, and a real local Ray."""

from collections import Counter

import pytest

import tiny_models

LOGGED = """
    import os, signal
    import knobs

    def score(query, docs):
        with open(os.environ["LOG"], "a") as log:
            print(os.getpid(), query, file=log)
        if query.endswith(os.environ.get("DIE_ON", "never")) and not os.path.exists(os.environ["LOG"] + ".died"):
            open(os.environ["LOG"] + ".died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return [knobs.relevance(query, doc) for doc in docs]
"""


def calls(project):
    return [line.split(" ", 1) for line in project.read("log").splitlines()]


def test_xdist_scores_no_query_twice_even_for_uncached_code(gated):
    gated.write("mine.py", LOGGED)
    log = str(gated.root / "log")
    gated.gates("-n", "3", LOG=log).passed()
    assert Counter(Counter(query for _, query in calls(gated)).values()) == {1: 50}
    gated.lose(1)
    gated.gates("-n", "3", LOG=log).failed("q1")


@pytest.mark.slow
def test_killing_a_ray_worker_loses_nothing(project):
    project.start()
    project.write("mine.py", LOGGED)
    project.append("scorers/mine.yaml", "depends_on: knobs.py\nray: {actors: 2, cpus: 0.5}\n")
    command, log = ["eval", "--dataset", "data", "--scorer", "mine", "--json"], str(project.root / "log")
    # The scorer reads these, so they are in the cache's key, and both runs need the same values.
    variables = {"LOG": log, "DIE_ON": "topic25"}
    result = project.rankgate(*command, **variables).passed().json
    assert result["systems"][0]["metrics"]["ndcg@10"] == 1
    assert (project.root / "log.died").exists()
    assert len({pid for pid, _ in calls(project)}) >= 2
    assert 50 < (before := len(calls(project))) <= 54
    assert project.rankgate(*command, **variables).json == result
    assert len(calls(project)) == before + 3  # All cached, but for the live check.


@pytest.mark.slow
def test_a_model_on_ray_gives_one_processs_scores(project):
    from rankgate.backends.calls import Request
    from rankgate.cache import Cache
    from rankgate.progress import Progress
    from rankgate.systems.runner import Runner
    from rankgate.systems.specs import resolve

    model = tiny_models.bert(project.root / "model")
    requests = [Request(f"query {n}", ["short", "a longer passage " * n]) for n in range(12)]
    spread = resolve(model, ray={"actors": 2, "cpus": 0.5})
    results = Runner(spread, Cache.locate(None), Progress()).score(requests)
    assert not spread._loaded
    for result, alone in zip(results, resolve(model).results(requests), strict=True):
        assert result.scores == pytest.approx(alone.scores, abs=1e-4)

"""The gates on a scorer behind a server, which can change with no change in the repository."""

import itertools

import pytest

from engine import run_gates


@pytest.fixture
def served(project, server):
    project.dataset(queries=20)
    server.scorer(project, "tei", name="scorers/it.yaml")
    project.write("gates/suite.yaml", "{version: 1, datasets: {data: {path: data}}, scorers: it}")
    return project


def lead_by(server, *leads):
    """Set the answer's lead over the other passages, which each query gets in turn."""
    turns = itertools.cycle(leads)

    def reply(rows):
        best, lead = max(rows, key=lambda row: row["score"]), next(turns)
        return [{"index": row["index"], "score": 0.5 + lead * (row is best)} for row in rows]

    server.after = reply


def test_a_loss_on_one_query_at_the_users_own_server_is_red(served, server):
    run_gates(served.root, update=True).passed()
    server.before = lambda _, body: body["texts"].reverse() if body["query"] == "explain topic7" else None
    run_gates(served.root).failed("q7 nDCG@10 1.000 ->")


def test_a_server_that_does_not_repeat_itself_is_allowed_its_measured_noise_and_no_more(served, server):
    lead_by(server, 0.001, 0.001, -0.001)
    run_gates(served.root, update=True).passed()
    lead_by(server, -0.001)
    run_gates(served.root).passed("swaps within noise")
    lead_by(server, -0.005)  # Two scores moved by up to 0.002 each, which allows 0.004.
    run_gates(served.root).failed("nDCG@10 fell")


def test_a_server_that_starts_to_vary_is_allowed_nothing_by_an_update(served, server):
    lead_by(server, 0.001)
    run_gates(served.root, update=True).passed()
    lead_by(server, 0.001, 0.001, -0.001)
    run_gates(served.root).failed("nDCG@10 fell")
    run_gates(served.root, update=True).failed("--rankgate-reason")

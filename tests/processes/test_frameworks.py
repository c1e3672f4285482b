"""Objects of the real LangChain, LlamaIndex and Haystack, named as pipelines and as scorers."""

from functools import partial

import pytest

from rankgate.backends.calls import Doc
from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.checks import Checker
from rankgate.gates.invariants.names import NEEDS
from rankgate.processes.user_code import running
from rankgate.progress import Progress
from rankgate.systems.specs import resolve

from project import SUPPORT

OBJECTS = SUPPORT / "framework_objects.py"
QUERY = "what do foxes eat"
DOCS = [
    Doc.of("hens sleep on perches", "hen", {"year": 2001}),
    Doc.of("red foxes eat voles", "fox", {"year": 2000}),
    Doc.of("foxes dig dens", "den", {"year": 2002}),
]


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")


def system(name, **settings):
    with running("in place"):  # A worker for each would import the frameworks again.
        return resolve(f"{OBJECTS}:{name}", **settings)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("langchain_retriever", {"k": 2}),
        ("langchain_chain", {}),
        ("llama_index_retriever", {"k": 2}),
        ("haystack_retriever", {"top_k": 2}),
        ("haystack_pipeline", {"retriever": {"top_k": 2}}),
        ("haystack_with_a_prompt", {"k": 2}),
    ],
)
def test_a_retriever_is_a_pipeline(name, args):
    found = system(name, kind="pipeline", args=args).search(QUERY)
    assert [(each.id, each.text, each.metadata["source"]) for each in found] == [
        ("fox", "red foxes eat voles", "fox.md"),
        ("den", "foxes dig dens", "den.md"),
    ]


@pytest.mark.parametrize(
    ("name", "args", "order"),
    [
        ("Compressor", {"top_n": 2}, [1, 2]),
        ("Postprocessor", {"top_n": 2}, [1, 2]),
        ("Ranker", {"top_n": 2}, [1, 2]),
        ("llama_index_filter", {}, [1, 2]),
        ("haystack_newest", {}, [2, 0]),
    ],
)
def test_a_reranker_is_a_scorer_with_the_order_that_it_returns(name, args, order):
    assert [index for _, index in system(name, args=args).rank(QUERY, DOCS)] == order


def test_a_rerankers_own_scores_are_kept_for_a_threshold():
    assert system("Compressor", args={"top_n": 3}, min_score=2).score(QUERY, DOCS) == [None, 2, None]


@pytest.mark.parametrize("name", ["Compressor", "Postprocessor", "Ranker"])
def test_the_checks_take_a_top_n_for_what_it_is(name):
    checker = Checker(system(name, args={"top_n": 2}), partial(SenseCases.of, [], 0), Progress())
    assert {check: outcome for check in NEEDS if (outcome := checker.outcome(check)).failed} == {}

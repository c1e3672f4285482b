"""Scorers as applications have them: they drop passages, and look at ids and metadata."""

import math
from dataclasses import replace
from textwrap import dedent

import pytest

from rankgate.backends.calls import ScoreResult, results_from
from rankgate.cache import Cache
from rankgate.data.candidates import CandidateList, Candidates
from rankgate.data.dataset import Query
from rankgate.data.labels import Labels
from rankgate.errors import RankgateError
from rankgate.gates.invariants.cases import built_in
from rankgate.gates.probes.probes import PROBES, Bench
from rankgate.layout import Home
from rankgate.processes.scorer_process import ProcessLocation, start
from rankgate.processes.user_code import running
from rankgate.progress import Progress
from rankgate.systems.recording.recording import MissingScoresError, Recording
from rankgate.systems.runner import Runner
from rankgate.systems.specs import build, resolve
from rankgate.systems.system import requests_for

from project import SUPPORT

SOURCE = """
    def length(query, docs):
        return [len(doc) for doc in docs]

    def shortest(query, docs):
        return [-len(doc) for doc in docs]

    def not_short(query, docs):
        return [len(doc) if len(doc) > 1 else None for doc in docs]

    def top_two(query, docs):
        return [len(doc) if doc in sorted(docs, key=len)[-2:] else None for doc in docs]

    def newest(query, docs):
        return [doc.metadata["year"] + (doc.id == "b") / 2 for doc in docs]

    def overflows(query, docs):
        return [-float("inf") for doc in docs]

    def tenths(query, docs):
        return [len(doc) / 10 for doc in docs]
"""
TEXTS = {"a": "x", "b": "xx", "c": "xxx", "d": "xxxx"}


@pytest.fixture
def scorer(tmp_path):
    (tmp_path / "mine.py").write_text(dedent(SOURCE))

    def make(name=None, **settings):
        return build("it", ({"code": f"mine.py:{name}"} if name else {}) | settings, Home((tmp_path,)))

    return make


def lists(ids="abcd", **years):
    metadata = {doc: {"year": years.get(doc, 2000)} for doc in TEXTS}
    only = CandidateList(Query("q", "which", Labels({"a": 1})), list(ids))
    return Candidates({"q": only}, TEXTS, {}, 4, 0, [], metadata=metadata)


def runner(system):
    return Runner(system, Cache.locate(None), Progress())


def ranked(system, candidates=None, score=None):
    output = system.rank_lists(candidates or lists(), lambda _, asks: (score or runner(system).score)(asks))
    return "".join(output.run["q"].ids)


@pytest.mark.parametrize(
    ("name", "settings", "kept"),
    [
        ("length", {"top_n": 9}, "dcba"),
        ("not_short", {}, "dcb"),
        ("length", {"top_n": 2}, "dc"),
        ("length", {"min_score": 3}, "dc"),
        ("not_short", {"min_score": 0, "top_n": 4}, "dcb"),
        ("length", {"min_score": 5}, ""),
    ],
)
def test_a_dropped_passage_is_not_retrieved(scorer, name, settings, kept):
    with running("in place"):
        system = scorer(name, **settings)
    output = system.rank_lists(lists(), lambda _, requests: runner(system).score(requests))
    assert ("".join(output.run["q"].ids), output.cuts) == (kept, len(kept) < 4)
    assert output.characters == {"q": sum(len(TEXTS[doc]) for doc in kept)}
    assert system.score("q", list(TEXTS.values())) == [
        len(TEXTS[doc]) if doc in kept else None for doc in TEXTS
    ]
    assert [
        row["id"] for row in system.rerank("q", [{"id": k, "text": v} for k, v in TEXTS.items()])
    ] == list(kept)


def test_minus_infinity_is_an_error_and_no_drop(scorer):
    with pytest.raises(RankgateError, match="returned -inf for document 1"):
        ranked(scorer("overflows"))


def test_another_cut_reuses_the_cached_scores(scorer):
    assert ranked(scorer("length", depends_on="mine.py", top_n=1)) == "d"
    again = runner(system := scorer("length", depends_on="mine.py", min_score=2))
    assert (ranked(system, score=again.score), again.tally.reused) == ("dcb", 4)


def test_the_cache_does_not_carry_a_drop_into_another_list(scorer):
    system = scorer("top_two", depends_on="mine.py")
    others = {
        f"o{n}": replace(lists().lists["q"], query=Query(f"o{n}", f"o{n}", Labels({}))) for n in range(99)
    }

    def among_many(ids):
        """So that the few live checks are unlikely to be what notices."""
        return replace(lists(), lists=lists(ids).lists | others)

    assert [ranked(system, among_many(ids)) for ids in ("abcd", "ab", "abc", "abcd")] == [
        "dc",
        "ba",
        "cb",
        "dc",
    ]


def test_a_cascade_keeps_what_its_parts_dropped_out(scorer):
    def cascade(**cut):
        first, second = (
            {"code": f"mine.py:{name}", "depends_on": "mine.py"} for name in ("not_short", "shortest")
        )
        return scorer(kind="cascade", first=first, second=second | cut, keep=4)

    assert [ranked(cascade(**cut)) for cut in ({}, {"top_n": 1})] == ["bcd", "b"]


def test_the_cache_knows_ids_and_metadata(scorer):
    system = scorer("newest", depends_on="mine.py", max_chars=2)
    assert ranked(system, lists(c=2020)) == "cbad"
    again = runner(system)
    assert (ranked(system, lists(c=2020, d=2030), again.score), again.tally.reused) == ("dcba", 3)


def test_a_recording_knows_drops_and_metadata_and_outlives_a_cut(scorer, tmp_path):
    def recording(system):
        return Recording(tmp_path / "scores.jsonl", runner(system), "record")

    for name, expected in (("not_short", "dcb"), ("newest", "cbad")):
        _, text = recording(scorer(name)).record(requests_for(lists(c=2020)))
        (tmp_path / "scores.jsonl").write_text(text)
        system = scorer(name, top_n=3)
        assert ranked(system, lists("dabc", c=2020), recording(system).replay)[:2] == expected[:2]
        assert ranked(system, lists(c=2020), recording(system).replay) == expected[:3]
    with pytest.raises(MissingScoresError):
        ranked(system, lists(c=1999), recording(system).replay)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("not_short", {}), ("newest", {}), ("tenths", {"probabilities": True, "min_score": 0.3})],
)
def test_its_own_process_gets_the_metadata_and_reports_the_drops(scorer, tmp_path, name, settings):
    system, requests = scorer(name, **settings), requests_for(lists(c=2020))
    with start(system.description(), requests, ProcessLocation(tmp_path)) as worker:
        there = results_from(worker.ask("score", cache=str(tmp_path / "cache")))
        timed = ScoreResult.from_message(worker.ask("time", position=0))
    assert [timed] == there == runner(system).score(requests)


@pytest.mark.parametrize("probe", ["nothing-relevant", "negation", "order", "ties", "repeatability"])
@pytest.mark.parametrize(("name", "args"), [("threshold", {"least": 4}), ("boosts_by_title", {})])
def test_probes_measure_a_scorer_that_drops_passages_or_reads_metadata(probe, name, args):
    with running("in place"):
        system = resolve(f"{SUPPORT / 'broken_scorers.py'}:{name}", args=args)
    whole = built_in()
    candidates = replace(whole, metadata={doc: {"title": "Notes"} for doc in whole.passages})
    score = runner(system).score
    output = system.rank_lists(candidates, lambda _, requests: score(requests))
    assert any(not ranking.ids for ranking in output.run.values()) == bool(args)
    reading = PROBES[probe](Bench(output, lambda requests, part, cached=True: score(requests)))
    assert reading.figures
    assert all(map(math.isfinite, reading.figures.values()))
    assert reading.figures.get("max_drift", 0) == reading.figures.get("reversed_score_change", 0) == 0

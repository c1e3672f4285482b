"""Every message of the gates, once. Other tests can then assert on the record, and not on words.

After a change of wording, `RANKGATE_TEST_SNAPSHOTS=update pytest tests/reports/test_messages.py` rewrites the file.
"""

import os
import typing
from pathlib import Path

import pytest

from rankgate.record import details, results
from rankgate.record.fact import FACT_TYPES
from rankgate.record.finding import Moved
from rankgate.record.invariants import CheckOutcome, Example, Fault
from rankgate.record.run_record import RunRecord
from rankgate.record.updates import MeanChange
from rankgate.reports.prose import losses
from rankgate.reports.prose.facts import sentence
from rankgate.stats.comparison import Move
from rankgate.stats.drift import Drift
from rankgate.stats.figures import Loss, LossKind
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.leaderboard import LeaderboardEntry
from rankgate.stats.readings import Reading
from rankgate.stats.verdict import Goal, Inference, Verdict

SNAPSHOT = Path(__file__).with_name("messages.txt")
BASES = {"Attention", "Update", "Result", "Note", "Detail", "GateFault", "Clue", "Advice"}
KINDS = [kind for name, kind in sorted(FACT_TYPES.items()) if name not in BASES]
SHOWN_IN_TABLES = (results.QualityResult, results.LeaderboardResult, results.OutputSaved)


def loss(kind):
    return Loss(kind=kind, measure="nDCG@10", names=["q1", "q2"], before=0.7, now=0.6, limit=0.1)


BY_TYPE = {
    bool: True,
    int: 3,
    float: 0.25,
    Drift: Drift(queries=40, top_changed=0.1, overlap=0.9, worst_loss=0.05, best_gain=0.04, moved_most=["q1"]),
    Ratio: Ratio(ratio=1.5, low=1.4, high=1.6, rounds=5),
    Timing: Timing.of([0.01, 0.03], 40, code_path="own", first_call_ms=50, load_seconds=2, peak_memory_mb=300),
    Reading: Reading(probe="ties", size=40, figures={"tied_top_share": 0.1}),
    Verdict: Verdict.INCONCLUSIVE,
    Moved: Moved(query="q1", metric="nDCG@10", before=1, now=0.5, moves=[Move("a", 1, 3), Move("b", 2, 1)]),
    CheckOutcome: CheckOutcome(Fault("It differs.", "It samples.", Example("query", ("passage",)))),
    LeaderboardEntry: LeaderboardEntry(scorer="mine", dataset="data", queries={"all": 4}, means={"all": {}}),
    Inference: Inference(
        incumbent="old", challenger="new", metric="ndcg@10", goal=Goal.BETTER, margin=0.02, queries=300,
        delta=0.05, per_query_delta=0.05, wins=60, losses=20, ties=220, low=0.03, high=0.07,
        safe_low=0.02, safe_high=0.08, verdict=Verdict.ADOPT,
    ),
    list[Loss]: [loss("mean")],
    list[MeanChange]: [MeanChange("nDCG@10", 0.6, 0.7)],
    list[tuple[str, float]]: [("nDCG@10", -0.001)],
    list[tuple[str, float, float]]: [("nDCG@10", 0.6, 0.7)],
    dict[str, dict[str, float]]: {"auroc": {"q1": 1.0}},
}  # fmt: skip


def example_of(annotation, name):
    """Text stands for itself, as <its field's name>."""
    if annotation is str:
        return f"<{name}>"
    if annotation == list[str]:
        return [f"<{name}>"]
    if annotation in BY_TYPE:
        return BY_TYPE[annotation]
    first = typing.get_args(annotation)[0]
    return first if typing.get_origin(annotation) is typing.Literal else example_of(first, name)


def example(kind):
    kind.model_rebuild()
    return kind(**{name: example_of(field.annotation, name) for name, field in kind.model_fields.items()})


def test_every_message_is_as_in_the_snapshot(project):
    lines = [f"{kind.__name__}: {sentence(example(kind))}" for kind in KINDS if kind not in SHOWN_IN_TABLES]
    for kind in typing.get_args(LossKind):
        lines.append(f"a loss of kind {kind}: {losses.headline(loss(kind), '<subject>')}")
        lines.append(f"  beside a reason: {losses.in_short([loss(kind)])}")
    text = "\n".join(lines) + "\n"
    if os.environ.get("RANKGATE_TEST_SNAPSHOTS") == "update":
        SNAPSHOT.write_text(text, encoding="utf-8")
    assert text == SNAPSHOT.read_text(encoding="utf-8")


def test_every_fact_keeps_its_kind_and_values_on_its_way_between_processes():
    record = RunRecord(facts=[example(kind) for kind in KINDS])
    assert RunRecord.from_json(record.as_json()).facts == record.facts


def test_a_record_of_another_release_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="unknown kind"):
        RunRecord.from_json('{"facts": [{"kind": "lists changed", "values": {}}]}')


def test_text_that_is_not_valid_unicode_survives():
    record = RunRecord(facts=[details.Coverage(lines=["broken \ud800"])])
    assert RunRecord.from_json(record.as_json()) == record

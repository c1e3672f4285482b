"""The words for each fact that stands in a failure: what is wrong, what may explain it, and what to do."""

from __future__ import annotations

from pathlib import Path

from rankgate.layout import rankgate_command
from rankgate.record import advice, clues, faults
from rankgate.reports.prose.drift import drift_of
from rankgate.reports.prose.summary_lines import STALENESS, aside
from rankgate.reports.prose.text import duration
from rankgate.reports.prose.verdicts import evidence
from rankgate.systems.packages import MOST_PACKAGES
from rankgate.words import queries, some

_WITH_REASON = "--rankgate-update --rankgate-reason 'why it is acceptable'"


def fault_line(fact: faults.GateFault) -> str | None:
    match fact:
        case faults.Drifted():
            return (
                f"The top 10 drifted for {drift_of(fact.subject, fact.base, fact.drift)}; "
                f"the limit is {fact.limit:g}. The cause is the {fact.cause}."
            )
        case faults.QueriesAdded():
            return f"{fact.subject} has no baseline for {queries(len(fact.queries))}: {some(fact.queries)}"
        case faults.TooLittleLift():
            return (
                f"{fact.subject} adds too little to the first stage's {fact.metric}: "
                f"{fact.lift:+.4f}, limit {fact.limit:+.4f}"
            )
        case faults.NothingAnswerable():
            return f"No passage meets any label for {fact.subject}, so these gates measure nothing."
        case faults.WinsOnOwnLabels():
            return (
                f"{fact.scorer} cannot be shown to meet its expectation over {fact.over}: "
                "it made some of the labels."
            )
        case faults.ExpectedMeans():
            return (
                f"  {fact.over} {fact.theirs:.4f}   {fact.scorer} {fact.ours:.4f}   "
                f"limit {fact.theirs + fact.by:.4f}"
            )
        case faults.DefaultFlipped():
            return (
                f"The default of profile {fact.profile} changed: "
                f"{fact.before} -> {fact.now}{aside(fact.changes)}."
            )
        case faults.NoDecision():
            return "No decision about exactly this change is recorded."
        case faults.StaleDecision():
            return f"The decision about it is stale: {STALENESS[fact.why]}."
        case faults.DecidedAgainst():
            return f"The latest decision about it is {fact.verdict}."
        case faults.NoGateFile():
            return f"No gate reads {fact.pattern}."
        case faults.OverBudget():
            return f"{fact.scorer} is over its budget: p95 {duration(fact.p95_ms)}, limit {duration(fact.limit)}."
        case faults.TooNoisy():
            return (
                f"{fact.scorer} is too noisy to judge against {fact.base}: {fact.ratio}; the limit is "
                f"{fact.limit:g}x. Run it on a quieter machine, or raise latency.max_rounds in suite.yaml."
            )
        case faults.Slower():
            return f"{fact.scorer} is slower than at {fact.base}: {fact.ratio}; the limit is {fact.limit:g}x."
        case faults.SlowerThanSaved():
            return f"{fact.scorer} is slower than in the saved benchmark: {fact.why}"
        case faults.InvariantFailed():
            return f"{fact.scorer} fails the invariant {fact.check}"
    return None


def clue_line(fact: clues.Clue) -> str | None:
    match fact:
        case clues.SettingsDiffer():
            return f"Settings that differ from the baseline's: {some(fact.changes)}"
        case clues.StageDiffers():
            return f"Settings that differ from the frozen lists': {some(fact.changes)}"
        case clues.PackagesDiffer():
            return f"Packages that differ from the baseline's: {some(fact.changes, MOST_PACKAGES)}."
        case clues.WeightsDiffer():
            return (
                f"The weights behind this model's name are not the baseline's ({fact.before} -> {fact.now}). "
                "Set `revision` to have the same ones everywhere."
            )
        case clues.NoLongerCut():
            return (
                "The baseline is from a release that cut passages to 2,000 characters unasked. "
                "To keep that, add `max_chars: 2000` to the scorer's file."
            )
        case clues.StaleIndex():
            return (
                f"It still returns a quote that the documents no longer hold ({some(fact.queries)}), "
                "so its index may be stale."
            )
        case clues.OrTheScorer():
            return "If the scorer changed too, that may be why: old and new text cannot be compared."
        case clues.DocumentsDoNotExplain():
            return "The documents changed too, but they cannot be shown to have caused this."
        case clues.FallsAddUp():
            return (
                "The baseline counts earlier falls within the limit, which add up until a gain or a reason."
            )
        case clues.GitCannotTell():
            return fact.why
        case clues.PinnedBecause():
            return f"Pinned because: {fact.note}"
        case clues.VerdictEvidence():
            return "\n".join(evidence(fact.inference))
    return None


def advice_lines(fact: advice.Advice, pytest: str) -> str | None:
    """Return a sentence and then, on a line of its own, any command. `pytest` runs the suite's gates."""
    match fact:
        case advice.FixOrGiveReason():
            return (
                f"Fix the {fact.cause} and run the gates again. If the loss is intended, record it:\n"
                f"  {pytest} {_WITH_REASON}{_against(fact.base)}"
            )
        case advice.RestoreOrGiveReason():
            return (
                "Restore the baseline, or let git read its history. If this is the first, say so:\n"
                f"  {pytest} --rankgate-update --rankgate-reason 'the first baseline'"
            )
        case advice.RecordQueries():
            return f"Record them; that needs no reason:\n  {pytest} --rankgate-update"
        case advice.RecordDrift():
            return (
                "Drift may be a gain or a loss; `rankgate label` or `rankgate review` can tell which. "
                f"If it is intended, record it; that needs no reason:\n  {pytest} --rankgate-update"
            )
        case advice.FixLabels():
            return (
                "An answer must be quoted word for word from one passage, "
                "and a file or an id named as the passages name it."
            )
        case advice.UseOtherLabels():
            return "Label with another judge, or give the expectation `datasets` that it did not label."
        case advice.ChangeLimit():
            return (
                "Fix it, or change the limit in suite.yaml and record why:\n"
                f"  {pytest} -m {fact.marker} {_WITH_REASON}{_against(fact.base)}"
            )
        case advice.ChangePin():
            return (
                f"Fix the scorer, or change the pin in {fact.file} and record why:\n"
                f"  {pytest} -m pinned {_WITH_REASON}"
            )
        case advice.ChangeExpectation():
            return (
                "Fix the scorer, or change the expectation in suite.yaml and record why:\n"
                f"  {pytest} -k expectation {_WITH_REASON}"
            )
        case advice.RestoreLimits():
            return (
                "Put the limits back, or record why they may be looser:\n"
                f"  {pytest} {_WITH_REASON}{_against(fact.base)}"
            )
        case advice.Decide():
            return (
                'Change it back, or measure it (adding --overrule "why" to flip without an adopt):\n'
                f"  {fact.command} --record"
            )
        case advice.RunCheck():
            return f"Fix the scorer, then:\n  {rankgate_command(Path(), 'check', fact.scorer)}"
        case advice.RestoreGateFile():
            return (
                "Restore its file in gates/, or stop ignoring it. "
                "To drop those gates, delete their baselines too."
            )
        case advice.GuardAgain():
            return (
                "Name their scorer, dataset, pin or probe in the suite again, or drop them:\n"
                f"  {pytest} {_WITH_REASON}{_against(fact.base)}"
            )
    return None


def _against(base: str | None) -> str:
    return f" --rankgate-base {base}" if base else ""

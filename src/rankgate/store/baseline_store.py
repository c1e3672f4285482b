"""The baseline store. It finds what a measurement is held to, and alone decides whether that is lowered."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.stats.comparison import Change
from rankgate.stats.figures import Figure, Loss, losses_of
from rankgate.store import rewriting
from rankgate.store.baseline_file import AcceptedLoss, Baseline, Header, Key, Ranked
from rankgate.store.baseline_formats import format_of
from rankgate.store.following import Arrival, Follower, Read
from rankgate.store.history import History
from rankgate.store.lineage import Lineage
from rankgate.store.measurement import BaselineCheck, BaselineResult, H, Measurement, Reference
from rankgate.store.migrations import version_1
from rankgate.store.snapshot import Snapshot, Wanted
from rankgate.store.update import Edit
from rankgate.stored import LaterVersionError

_WELL_ABOVE = 0.1
"""How much higher than the one in a reason a query's figure must have been for the reason not to cover it."""


class Terms(NamedTuple):
    """What was asked of this run."""

    update: bool
    reason: bool
    base: str | None
    left_out: Collection[str] = ()
    """The kinds of baseline of which some gates do not run."""


class BaselineStore:
    def __init__(self, wanted: Mapping[Key, Wanted], disk: Snapshot, history: History, terms: Terms) -> None:
        self.wanted = wanted
        self.disk = disk
        self.history = history
        self._terms = terms
        self._lineage = Lineage(wanted, disk, history)
        self._follower = Follower(self._lineage)

    def stored(self, key: Key) -> list[Baseline]:
        """Return its own baseline, as if no file had been renamed or deleted. There are two after a conflict."""
        return self._lineage.stored(key)

    def known(self, key: Key) -> list[Baseline]:
        """The same, for a caller that can do without one that cannot be read."""
        with suppress(RankgateError):
            return self.stored(key)
        return []

    def origins(self, snapshot: Snapshot) -> dict[Key, Key]:
        return self._lineage.origins(snapshot)

    def is_in_place(self, key: Key) -> bool:
        """Whether its file is on disk, under today's name."""
        return self.origins(self.disk).get(key) == key

    def check(self, today: Measurement[H], at_base: Read, *, strict: bool = False) -> BaselineCheck[H]:
        """Hold a measurement to all that it must meet, and work out the update if one was asked for.

        `at_base` gives the base commit's own results, for a baseline as it is named there.
        """
        own, no_file = self._own(today.key)
        deleted = self._follower.deleted_with_their_queries(today.key, own)
        whole = [replace(side, lines=deleted | side.lines) for side in own]
        arrivals, no_line = self._last_results(today.key, whole)
        sides = [self.without_departed(self.disk, side) for side in whole]
        references = _references(today, sides, arrivals)
        mine = [reference.baseline for reference in references if reference.is_own]
        for snapshot in self._commits():
            for reference in self._references_at(snapshot, today, at_base):
                excused = self._excused(reference, snapshot, today.key, mine)
                references.append(reference._replace(baseline=excused))

        results: list[BaselineResult[H]] = []
        for reference in references:
            if all(reference.baseline != result.reference.baseline for result in results):
                results.append(self.hold(today, reference, strict=strict))
        followed = {name: arrival.source.key for name, arrival in arrivals.items()}
        outcome = BaselineCheck(results, own[0] if own else None, followed, unknown=no_file or no_line)
        return self._updated(today, outcome, own) if self._terms.update else outcome

    def hold(self, today: Measurement[H], reference: Reference, *, strict: bool = False) -> BaselineResult[H]:
        """Return all that is lower today than the limits allow, or is no longer guarded.

        With `strict`, drift counts even if it has been recorded since that reference.
        """
        baseline = reference.baseline
        held = today.against(baseline)
        figures = [_with_accumulated_drop(figure, baseline) for figure in held.figures]
        losses = losses_of([figure for figure in figures if figure.is_past_limit])
        if held.removed:
            losses.append(Loss(kind="removed", names=held.removed))
        if held.weakened:
            losses.append(Loss(kind="weakened", names=held.weakened))
        before = baseline.header.allowance or 0.0
        now = today.header.allowance or 0.0
        has_allowance = not (reference.live or version_1.lacks_allowance(baseline.header))
        if self._terms.update and has_allowance and now > before:
            losses.append(Loss(kind="noise", before=before, now=now))

        # Against a commit's stored rankings, any drift that is not in the working tree's was recorded since.
        is_recorded = self._terms.update or bool(reference.commit and not reference.live)
        drifted = held.drift().is_past_limit if held.drift and (strict or not is_recorded) else None
        return BaselineResult(reference, replace(held, figures=figures), losses, drifted)

    def without_departed(self, snapshot: Snapshot, baseline: Baseline) -> Baseline:
        """Return one of the snapshot's baselines, less the lines that another has taken over."""
        departed = self._follower.departures(snapshot, baseline)
        lines = {name: line for name, line in baseline.lines.items() if name not in departed}
        return replace(baseline, lines=lines)

    def unguarded(self) -> dict[Key, tuple[Baseline, list[str]]]:
        """Return baselines that no gate reads any more; and those that hold such pins or probes, with their names."""
        found: dict[Key, tuple[Baseline, list[str]]] = {}
        snapshots = [self.disk, *self._commits()]
        with suppress(RankgateError):
            snapshots += filter(None, [self.history.at("HEAD")])
        for snapshot in snapshots:
            for key in snapshot.keys:
                if key not in found and (lines := self._unguarded_lines(snapshot, key)):
                    found[key] = lines
        return found

    def spent(self) -> list[Key]:
        """Return the files on disk that no gate reads, and that can go with no reason."""
        found = []
        for key in self.disk.keys:
            if self._lineage.heir(self.disk, key) or self._unguarded_lines(self.disk, key):
                continue
            # A file that cannot be read may not be ours, or is a later release's.
            with suppress(RankgateError):
                if not self._awaited(self.disk.sides(key)[-1]):
                    found.append(key)
        return found

    def retire(self, key: Key, baseline: Baseline, names: list[str]) -> tuple[list[Edit], AcceptedLoss]:
        """Return what drops those lines, or the whole file if no gate continues it."""
        edits = []
        if heir := self._lineage.heir(self.disk, key):
            stored = self.disk.sides(key)[-1]
            kept = {name: line for name, line in stored.lines.items() if name not in names}
            edits.append(Edit.of_rows(str(heir), format_of(key), stored.header, kept, names))
        elif key in self.disk.keys:
            edits.append(Edit(name=str(key), text=None))
        return edits, AcceptedLoss(
            baselines=[str(key), *(baseline.header.formerly or ())],
            losses=[Loss(kind="unguarded", names=names if key.kind.named_lines else [])],
            lines={name: baseline.lines[name].level for name in names},
        )

    def _own(self, key: Key) -> tuple[list[Baseline], RankgateError | None]:
        """Return its stored versions, or else why git cannot tell whether it had any. A reason can overrule git."""
        try:
            return self.stored(key), None
        except RankgateError as error:
            is_on_disk = key in self.origins(self.disk)
            if is_on_disk or isinstance(error, LaterVersionError) or not self._terms.update:
                raise
            return [], error

    def _last_results(self, key: Key, own: list[Baseline]) -> tuple[dict[str, Arrival], RankgateError | None]:
        """Return the lines that follow queries into this baseline, and why git cannot tell whether there are more."""
        missing = self._follower.without_line(key, own)
        found = {}
        try:
            for name, arrival in self._follower.last_results(key, missing):
                found[name] = arrival
        except RankgateError as error:
            # Queries are added all the time. Only one whose list was frozen can have had a line.
            if self._terms.update and not self.disk.frozen_queries(key).isdisjoint(missing - found.keys()):
                return found, error
        return found, None

    def _commits(self) -> list[Snapshot]:
        """Return those whose baselines hold too: the base, and for an update, what it would be committed on."""
        found = [self.history.at(self._terms.base)] if self._terms.base else []
        for ref in ("HEAD", "MERGE_HEAD") if self._terms.update else ():
            with suppress(RankgateError):
                found.append(self.history.at(ref))
        return [snapshot for snapshot in found if snapshot]

    def _references_at(self, snapshot: Snapshot, today: Measurement[H], at_base: Read) -> list[Reference]:
        """Return what a commit stored and, for the base, what it gives when it is run."""
        key = today.key
        follower = self._follower
        old = self.origins(snapshot).get(key)

        def references(sides: list[Baseline], read: Read | None) -> list[Reference]:
            arrivals = follower.arrivals(snapshot, key, follower.without_line(key, sides), read)
            sides = [self.without_departed(snapshot, side) for side in sides]
            found = _references(today, sides, arrivals)
            return [reference._replace(commit=snapshot.label, live=read is not None) for reference in found]

        stored = []
        with suppress(RankgateError):  # Its own baseline, or the lack of one, still stands.
            stored = snapshot.sides(old) if old else []
        if snapshot.label != self._terms.base:
            return references(stored, None)
        live = at_base(old) if old else None
        return references(stored, None) + references([live] if live else [], at_base)

    def _excused(self, reference: Reference, since: Snapshot, key: Key, own: list[Baseline]) -> Baseline:
        """Return a commit's baseline, with today's stored line in place of each that a later reason covers."""
        baseline = reference.baseline
        last = own[-1] if own else Baseline(key, baseline.header, {})
        if version_1.has_later_reason(baseline.header, last.header):
            return last
        lines = dict(baseline.lines)
        header = baseline.header
        for excuse in self._lineage.excuses(since, key, baseline.key):
            if any(loss.kind == "noise" for loss in excuse.losses):
                header = last.header
            for name in excuse.lines.keys() & baseline.lines.keys():
                excused_labels, excused_level = excuse.lines[name]
                labels, level = baseline.lines[name].level
                if name not in last.lines:
                    lines.pop(name, None)
                # A reason for a fall from one level is none for a fall from well above it.
                elif labels != excused_labels or level < excused_level + _WELL_ABOVE:
                    lines[name] = last.lines[name]
        return replace(baseline, header=header, lines=lines)

    def _updated(
        self, today: Measurement[H], outcome: BaselineCheck[H], own: list[Baseline]
    ) -> BaselineCheck[H]:
        """Return the check with the edits that update its baseline, or refused if that needs a reason."""
        losses = _first_losses(outcome)
        if losses and not self._terms.reason:
            return replace(outcome, refused=True)

        last = own[-1] if own else Baseline(today.key, Header(), {})
        mine = [result.held for result in outcome.results if result.reference.is_own]
        fallen = rewriting.fallen_figures(mine)
        owed = rewriting.accumulated_drops(fallen)
        if self._terms.reason and (losses or fallen):
            excuse = rewriting.excuse_for(today.key, last, outcome.results, losses, fallen)
            results = [replace(result, losses=[]) for result in outcome.results]
            outcome = replace(outcome, results=results, excuse=excuse)
            owed = {}

        lines = self._lines_to_keep(today, last)
        for name in today.names:
            line = (mine[-1].unchanged.get(name) if mine else None) or today.line(name)
            changes: dict[str, Any] = {"owed": owed.get(name, {})}
            if outcome.followed.get(name, last.key) != last.key:
                changes["moved_from"] = str(outcome.followed[name])
            lines[name] = line.model_copy(update=changes)
        in_place = self.is_in_place(today.key)
        return replace(outcome, edits=rewriting.edits_for(today, own, lines, in_place=in_place))

    def _lines_to_keep(self, today: Measurement[H], last: Baseline) -> dict[str, Any]:
        """Return the stored lines that are not this measurement's to replace or drop."""
        if today.only:
            return {name: line for name, line in last.lines.items() if name != today.only}
        return {name: last.lines[name] for name in self._awaited(last)}

    def _awaited(self, baseline: Baseline) -> list[str]:
        """Return the lines whose queries have gone to a baseline that this update may not reach."""
        departures = self._follower.departures(self.disk, baseline)
        return [
            name
            for name, departure in departures.items()
            if not departure.recorded and departure.to.part in self._terms.left_out
        ]

    def _unguarded_lines(self, snapshot: Snapshot, key: Key) -> tuple[Baseline, list[str]] | None:
        heir = self._lineage.heir(snapshot, key)
        guarded = self.wanted[heir].lines if heir else ()
        if guarded is None or key.kind.unlabelled:
            return None
        try:
            baseline = snapshot.sides(key)[-1]
        except RankgateError:
            baseline = Baseline(key, Header(), {})
        names = set(self.without_departed(snapshot, baseline).lines) - set(guarded)
        has_moved_whole = bool(baseline.lines) and not names
        for excuse in self._lineage.excuses(snapshot, key, heir or key):
            names -= set(excuse.lines)
        is_stray_file = snapshot is self.disk and not heir and not has_moved_whole
        return (baseline, sorted(names)) if names or is_stray_file else None


def _references(
    today: Measurement[Any], sides: list[Baseline], arrivals: Mapping[str, Arrival]
) -> list[Reference]:
    """Return the versions of a baseline under today's names, with the lines that followed queries into it."""
    moved: dict[str, Ranked] = {}
    unlabelled: dict[Key, Baseline] = {}
    for name, (line, source) in arrivals.items():
        line = line.model_copy(update={"query": name})
        if source.key.part == today.key.part:
            moved[name] = line
            sides = sides or [Baseline(today.key, source.header, {})]
        else:
            # Noise is measured afresh for a first baseline of quality, and is then no wider than it was.
            header = source.header.model_copy(update={"allowance": today.header.allowance})
            unlabelled.setdefault(source.key, Baseline(today.key, header, {})).lines[name] = line

    references = []
    for side in sides:
        lines = dict(side.lines)
        for name, line in moved.items():
            if name in lines:  # The id was another query's, which aligning will find by its text.
                lines[f"{name} (earlier)"] = lines[name]
            lines[name] = line
        references.append(Reference(today.align(replace(side, lines=lines))))
    for baseline in unlabelled.values():
        references.append(Reference(today.align(baseline), unlabelled=True))
    return references


def _first_losses(outcome: BaselineCheck[Any]) -> list[Loss]:
    """Return the losses against the first reference that has any. Its own baseline comes before any commit's."""
    for result in outcome.results:
        if result.losses:
            return result.losses
    return [Loss(kind="unknown")] if outcome.unknown else []


def _with_accumulated_drop(figure: Figure, baseline: Baseline) -> Figure:
    """Falls within the limit add up, so `before` is the last figure that a gain or a reason set."""
    changes = dict(figure.changes)
    for name, change in figure.changes.items():
        if owed := baseline.lines[name].owed.get(figure.account):
            changes[name] = Change(change.before + owed, change.now)
    return replace(figure, changes=changes)

"""The baseline store. It finds what a measurement is held to, and alone decides whether that is lowered."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from rankgate.errors import RankgateError
from rankgate.stats.comparison import EPSILON, Change
from rankgate.stats.figures import Figure, Loss, losses_of
from rankgate.store.baseline import Baseline, Excuse, Header, Key, format_of
from rankgate.store.snapshot import History, Snapshot, Wanted
from rankgate.store.update import Edit
from rankgate.stored import LaterVersionError


@dataclass(frozen=True)
class Held:
    """Today's measurement beside one baseline."""

    figures: list[Figure]
    unchanged: dict[str, Any] = field(default_factory=dict)
    """The stored lines that say what today's would, but for noise."""
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    weakened: list[str] = field(default_factory=list)


H = TypeVar("H", bound=Held, covariant=True)


class Measurement(Protocol[H]):
    """What one gate measured today."""

    key: Key
    header: Header
    only: str | None
    """The one pin or probe that it speaks for, if not for the whole file."""

    @property
    def names(self) -> Collection[str]: ...

    def align(self, baseline: Baseline) -> Baseline: ...

    def against(self, baseline: Baseline) -> H: ...

    def line(self, name: str) -> Any: ...


class Reference(NamedTuple):
    """Something that a measurement is held to. `origin` names a commit, and is empty for its own baseline."""

    baseline: Baseline
    origin: str = ""
    live: bool = False
    """Whether these are the results that the commit gives when it is run, and not those that it stored."""


@dataclass(frozen=True)
class Result(Generic[H]):
    reference: Reference
    held: H
    losses: list[Loss]


@dataclass(frozen=True)
class Outcome(Generic[H]):
    results: list[Result[H]]
    """Against its own baseline first, if it has one."""
    stored: Baseline | None
    refused: bool = False
    """Whether an update was asked for, and needs a reason."""
    unknown: RankgateError | None = None
    """Why git cannot tell whether there was a baseline."""
    edits: list[Edit] = field(default_factory=list)
    excuse: Excuse | None = None

    @property
    def unrecorded(self) -> list[str]:
        """What was measured today, and is on no side of its own baseline."""
        own = [set(result.held.added) for result in self.results if not result.reference.origin]
        return sorted(set.intersection(*own)) if own else []


class BaselineStore:
    def __init__(
        self, root: Path, wanted: Mapping[Key, Wanted], *, update: bool, reason: bool, base: str | None
    ) -> None:
        self.wanted, self.disk, self.history = wanted, Snapshot.on_disk(root), History(root)
        self._update, self._reason, self._base = update, reason, base
        self._origins: dict[Snapshot, dict[Key, Key]] = {}
        self._stored: dict[Key, list[Baseline]] = {}

    def stored(self, key: Key) -> list[Baseline]:
        """Its own baseline, as if no file had been renamed or deleted. There are two after a conflict."""
        if key not in self._stored:
            if old := self.origins(self.disk).get(key):
                self._stored[key] = self.disk.sides(old)
            else:
                self._stored[key] = next(self._committed(key), [])
        return self._stored[key]

    def known(self, key: Key) -> list[Baseline]:
        """The same, for a caller that can do without one that cannot be read."""
        with suppress(RankgateError):
            return self.stored(key)
        return []

    def origins(self, snapshot: Snapshot) -> dict[Key, Key]:
        if snapshot not in self._origins:
            self._origins[snapshot] = snapshot.origins(self.wanted, self._formerly)
        return self._origins[snapshot]

    def commits(self) -> list[Snapshot]:
        """Those whose baselines hold too: the base, and for an update, what it would be committed on."""
        found = [self.history.at(self._base)] if self._base else []
        for ref in ("HEAD", "MERGE_HEAD") if self._update else ():
            with suppress(RankgateError):
                found.append(self.history.at(ref))
        return [snapshot for snapshot in found if snapshot]

    def check(self, today: Measurement[H], at_base: Callable[[Key], Baseline | None]) -> Outcome[H]:
        """Hold a measurement to all that it must meet, and work out the update if one was asked for.

        `at_base` gives the base commit's own results, for a baseline as it is named there.
        """
        unknown = None
        try:
            own = self.stored(today.key)
        except RankgateError as error:
            if (
                today.key in self.origins(self.disk)
                or isinstance(error, LaterVersionError)
                or not self._update
            ):
                raise
            own, unknown = [], error
        aligned = [today.align(side) for side in own]
        references = [Reference(side) for side in aligned]
        for snapshot in self.commits():
            if old := self.origins(snapshot).get(today.key):
                found = []
                with suppress(RankgateError):  # Its own baseline, or the lack of one, still stands.
                    found = [Reference(side, snapshot.label) for side in snapshot.sides(old)]
                if snapshot.label == self._base and (live := at_base(old)):
                    found.append(Reference(live, snapshot.label, live=True))
                references += [
                    each._replace(
                        baseline=self._excused(today.align(each.baseline), snapshot, today.key, aligned)
                    )
                    for each in found
                ]
        references += self._before_they_had_labels(today, aligned) if self._update else []
        results: list[Result[H]] = []
        for reference in references:
            if all(reference.baseline != result.reference.baseline for result in results):
                results.append(self.hold(today, reference))
        outcome = Outcome(results, own[0] if own else None, unknown=unknown)
        return self._updated(today, outcome, own) if self._update else outcome

    def _before_they_had_labels(self, today: Measurement[H], own: list[Baseline]) -> Iterator[Reference]:
        """A query that has just got its labels is held to the ranking that the drift gate kept."""
        new = set(today.names).difference(*(side.lines for side in own))
        drift = today.key._replace(part="drift")
        for side in self.disk.sides(drift) if today.key.part == "quality" and drift in self.disk.keys else ():
            if lines := {name: line for name, line in today.align(side).lines.items() if name in new}:
                yield Reference(Baseline(today.key, today.header, lines), "HEAD")

    def unguarded(self) -> dict[Key, tuple[Baseline, list[str]]]:
        """Baselines that no gate reads any more; and those that hold such pins or probes, with their names."""
        found: dict[Key, tuple[Baseline, list[str]]] = {}
        snapshots = [self.disk, *self.commits()]
        with suppress(RankgateError):
            snapshots += filter(None, [self.history.at("HEAD")])
        for snapshot in snapshots:
            heirs = {old: new for new, old in self.origins(snapshot).items()}
            for key in snapshot.keys:
                lines = self.wanted[heirs[key]].lines if key in heirs else ()
                if lines is None or key in found or key.part == "drift":  # Drift is not known to be a loss.
                    continue
                try:
                    baseline = snapshot.sides(key)[-1]
                except RankgateError:
                    baseline = Baseline(key, Header(), {})
                names = set(baseline.lines) - set(lines)
                for excuse in self._excuses(snapshot, key, heirs.get(key, key)):
                    names -= set(excuse.lines)
                if names or (key not in heirs and snapshot is self.disk):
                    found[key] = baseline, sorted(names)
        return found

    def retire(self, key: Key, baseline: Baseline, names: list[str]) -> tuple[list[Edit], Excuse]:
        """What drops those lines, or the whole file if no gate continues it."""
        heir = next((new for new, old in self.origins(self.disk).items() if old == key), None)
        edits = [Edit(name=str(key), text=None)] if key in self.disk.keys and not heir else []
        if heir:
            stored = self.disk.sides(key)[-1]
            kept = {name: line for name, line in stored.lines.items() if name not in names}
            edits = [Edit.of_rows(str(heir), format_of(key), stored.header, kept, names)]
        return edits, Excuse(
            baselines=[str(key), *(baseline.header.formerly or ())],
            losses=[Loss(kind="unguarded", names=names if key.part in ("pins", "probes") else [])],
            lines={name: baseline.lines[name].level for name in names},
        )

    def hold(self, today: Measurement[H], reference: Reference) -> Result[H]:
        """All that is lower today than the limits allow, or is no longer guarded."""
        baseline = reference.baseline
        held = today.against(baseline)
        figures = [_with_what_is_owed(figure, baseline) for figure in held.figures]
        losses = losses_of([figure for figure in figures if figure.is_past_limit])
        losses += [Loss(kind="removed", names=held.removed)] if held.removed else []
        losses += [Loss(kind="weakened", names=held.weakened)] if held.weakened else []
        before, now = baseline.header.allowance or 0.0, today.header.allowance or 0.0
        if self._update and now > before and not (baseline.header.migrated or reference.live):
            losses.append(Loss(kind="noise", before=before, now=now))
        return Result(reference, replace(held, figures=figures), losses)

    def _updated(self, today: Measurement[H], outcome: Outcome[H], own: list[Baseline]) -> Outcome[H]:
        results, key = outcome.results, today.key
        losses = next((result.losses for result in results if result.losses), [])
        losses = losses or ([Loss(kind="unknown")] if outcome.unknown else [])
        if losses and not self._reason:
            return replace(outcome, refused=True)
        last = own[-1] if own else Baseline(key, Header(), {})
        mine = [result.held for result in results if not result.reference.origin] or [today.against(last)]
        fallen = [figure for held in mine for figure in held.figures if figure.change.falls_more_than(0)]

        excuse = None
        if self._reason and (losses or fallen):
            excuse = Excuse(
                baselines=list(dict.fromkeys([str(key), str(last.key), *(last.header.formerly or ())])),
                losses=losses or losses_of([each for each in fallen if each.kind == "mean"] or fallen[:5]),
                lines=_levels(results),
            )
            outcome = replace(outcome, results=[replace(each, losses=[]) for each in results], excuse=excuse)
        owed = {} if excuse else _owed(fallen)
        lines = {name: line for name, line in last.lines.items() if today.only not in (None, name)}
        for name in today.names:
            line = mine[-1].unchanged.get(name) or today.line(name)
            lines[name] = line.model_copy(update={"owed": owed.get(name, {})})

        changed = [name for name in sorted({*lines, *last.lines}) if lines.get(name) != last.lines.get(name)]
        in_place = len(own) == 1 and self.origins(self.disk).get(key) == key and not last.header.migrated
        same = (last.header.allowance, last.header.code) == (today.header.allowance, today.header.code)
        if in_place and same and not changed:
            return outcome
        formerly = {str(last.key), *(last.header.formerly or ())} - {str(key)}
        reasons = [reason for side in own for reason in side.header.reasons or ()]
        header = today.header.model_copy(
            update={
                "formerly": sorted(formerly) or None,
                "reasons": [each for n, each in enumerate(reasons) if each not in reasons[:n]] or None,
            }
        )
        edits = [Edit.of_rows(str(key), format_of(key), header, lines, changed)]
        edits += [Edit(name=str(last.key), text=None)] if last.key != key else []
        return replace(outcome, edits=edits)

    def _committed(self, key: Key) -> Iterator[list[Baseline]]:
        """The last committed versions of a baseline that is not on disk, unless a reason retired them."""
        for snapshot, names in self._earlier():
            old = self.origins(snapshot).get(key)
            if not old or str(old) not in names or (old != key and old in self._continued):
                continue
            sides = snapshot.sides(old)
            # Version 1 dropped baselines with no record, so a stranger's is no sign of a rename.
            if sides[0].header.migrated and old.scorer != key.scorer and snapshot.label != "HEAD":
                continue
            retired = (
                loss.kind == "unguarded" and set(excuse.lines) >= set(sides[0].lines)
                for excuse in self._excuses(snapshot, old)
                for loss in excuse.losses
            )
            yield [] if any(retired) else sides

    def _earlier(self) -> Iterator[tuple[Snapshot, Collection[str]]]:
        if head := self.history.at("HEAD"):
            yield head, head.names
        yield from self.history.before_deletions()

    @cached_property
    def _continued(self) -> set[Key | None]:
        """The names that baselines on disk have, or had."""
        return {*self.disk.keys, *(Key.parse(name) for key in self.disk.keys for name in self._formerly(key))}

    def _formerly(self, key: Key) -> list[str]:
        with suppress(RankgateError):
            if key in self.disk.keys:
                return self.disk.sides(key)[-1].header.formerly or []
        return []

    def _excuses(self, since: Snapshot, *keys: Key) -> list[Excuse]:
        """What the reasons recorded after that snapshot allow of a baseline."""
        names = {*map(str, keys), *(name for key in keys for name in self._formerly(key))}
        if all(name in since.names for name in self.disk.names):
            return []
        return [
            excuse
            for file, (_, excuses) in self.disk.reasons.items()
            for excuse in excuses
            if file not in since.names and names.intersection(excuse.baselines)
        ]

    def _excused(self, baseline: Baseline, since: Snapshot, key: Key, own: list[Baseline]) -> Baseline:
        """A commit's baseline, with today's stored line in place of each that a later reason covers."""
        last = own[-1] if own else Baseline(key, baseline.header, {})
        if len(last.header.reasons or ()) > len(baseline.header.reasons or ()) and baseline.header.migrated:
            return last
        lines, header = dict(baseline.lines), baseline.header
        for excuse in self._excuses(since, key, baseline.key):
            if any(loss.kind == "noise" for loss in excuse.losses):
                header = last.header
            for name in excuse.lines.keys() & baseline.lines.keys():
                (labels, was), (under, level) = excuse.lines[name], baseline.lines[name].level
                # A reason for a fall from one level is none for a fall from well above it.
                if name not in last.lines or labels != under or level < was + _WELL_ABOVE:
                    lines.pop(name, None)
                    lines |= {name: last.lines[name]} if name in last.lines else {}
        return replace(baseline, header=header, lines=lines)


_WELL_ABOVE = 0.1


def _with_what_is_owed(figure: Figure, baseline: Baseline) -> Figure:
    """Falls within the limit add up, so `before` is the last figure that a gain or a reason set."""
    owed = {
        name: Change(figure.changes[name].before + amount, figure.changes[name].now)
        for name in figure.changes
        if (amount := baseline.lines[name].owed.get(figure.account))
    }
    return replace(figure, changes=figure.changes | owed) if owed else figure


def _owed(fallen: list[Figure]) -> dict[str, dict[str, float]]:
    """Each line's part of each fall. Of two sides of a merge, the larger fall counts."""
    largest = {
        each.account: each for each in sorted(fallen, key=lambda each: -each.change.delta) if each.account
    }
    owed: dict[str, dict[str, float]] = {}
    for account, figure in sorted(largest.items()):
        for name, change in figure.changes.items():
            if abs(change.delta) > EPSILON:
                owed.setdefault(name, {})[account] = round(-change.delta, 10)
    return owed


def _levels(results: list[Result[Any]]) -> dict[str, tuple[str, float]]:
    """The lines that fell or went, each at the highest level that anything held it to."""
    levels: dict[str, tuple[str, float]] = {}
    for result in results:
        held, lines = result.held, result.reference.baseline.lines
        fell = [
            name
            for each in held.figures
            for name, change in each.changes.items()
            if change.falls_more_than(0)
        ]
        for name in {*fell, *held.removed, *held.weakened}:
            levels[name] = max(levels.get(name, ("", -1.0)), lines[name].level, key=lambda level: level[1])
    return dict(sorted(levels.items()))

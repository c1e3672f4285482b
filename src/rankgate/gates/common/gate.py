"""What a gate is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rankgate.errors import RankgateError
from rankgate.suite.suite import Suite


class GateTest(NamedTuple):
    """One test of a gate. With no `id`, the gate is a single test."""

    id: str
    value: Any
    known_failure: str | None = None


@dataclass(frozen=True)
class Gate:
    fixture: str
    """The name by which a gate file takes it."""
    marker: str
    about: str
    tests: Callable[[Suite], Iterable[GateTest]]
    judge: Callable[..., Any]
    """From the suite and a test's value to a `Finding`, or to an object whose methods give findings."""
    stores: str = ""
    """The kind of baseline that it reads and updates, if any."""


def unless_unreadable(applies: Callable[..., object], *arguments: Any) -> bool:
    """A scorer whose file cannot be read keeps all of its gates, which then fail and say why."""
    try:
        return bool(applies(*arguments))
    except RankgateError:
        return True


def live_scorers(suite: Suite) -> list[str]:
    """The gated scorers that can be called here."""
    return [name for name in suite.settings.scorers if unless_unreadable(suite.runs.live, name)]

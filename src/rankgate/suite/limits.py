"""Every limit in a suite's settings, and which of them are looser than they were.

A setting is a limit when its type carries a `Limit`. Nothing here knows any by name.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rankgate.config import Limit, S, Settings
from rankgate.store.baseline_file import LimitValue
from rankgate.store.limits import Limits
from rankgate.suite.settings import Pin, SuiteSettings

_SINGLE_SECTIONS = ("quality", "drift", "latency", "probes")


class Loosened(NamedTuple):
    """A limit that allows more than it did. With no `key`, its whole section is gone."""

    section: str
    key: str = ""
    before: LimitValue | None = None
    now: LimitValue | None = None

    @property
    def name(self) -> str:
        return f"{self.section}.{self.key}" if self.key else self.section

    def __str__(self) -> str:
        if not self.key:
            return f"{self.section} removed"
        return f"{self.name} {_shown(self.before)} -> {_shown(self.now)}"


class Rules(NamedTuple):
    """A suite's settings and its pins, which between them hold every limit."""

    settings: SuiteSettings
    pins: list[Pin]

    def limits(self) -> Limits:
        return {name: dict(_values(section)) for name, section in self._sections().items()}

    def at_least(self, stored: Limits) -> tuple[Rules, list[Loosened]]:
        """Return these rules with each stored limit that is stricter put back, and which those are."""
        sections = self._sections()
        loosened = []
        unclaimed = [name for name in sections if name not in stored]
        for name, values in stored.items():
            heir = name if name in sections else _renamed(name, values, sections, unclaimed)
            if heir is None:
                loosened.append(Loosened(name))
                continue
            sections[heir], found = _at_least(sections[heir], values, name)
            loosened += found
        return self._with(list(sections.values())), loosened

    def _sections(self) -> dict[str, Settings]:
        """Return them in the order that `_with` takes."""
        settings = self.settings
        named: list[tuple[str, Settings]] = [(name, getattr(settings, name)) for name in _SINGLE_SECTIONS]
        named += [(f"profiles.{name}", profile) for name, profile in settings.profiles.items()]
        for claim in settings.expectations or ():
            scope = [claim.scorer, "over", claim.over, *(claim.datasets or ()), claim.first_stage or ""]
            named.append((f"expectations.{claim.metric.key} ({_words(scope)})", claim))
        for pin in self.pins:
            scope = [*(pin.scorers or ["all"]), pin.dataset or "", pin.first_stage or ""]
            named.append((f"pins.{pin.query} on {pin.metric.key} ({_words(scope)})", pin))
        sections: dict[str, Settings] = {}
        for name, section in named:
            while name in sections:
                name += " again"
            sections[name] = section
        return sections

    def _with(self, sections: Sequence[Any]) -> Rules:
        settings = self.settings
        rest = list(sections)
        changes: dict[str, Any] = {name: rest.pop(0) for name in _SINGLE_SECTIONS}
        changes["profiles"] = {name: rest.pop(0) for name in settings.profiles}
        changes["expectations"] = settings.expectations and [rest.pop(0) for _ in settings.expectations]
        return Rules(settings.model_copy(update=changes), rest)


def limit_of(section: type[Settings], key: str) -> Limit | None:
    for mark in section.model_fields[key].metadata:
        if isinstance(mark, Limit):
            return mark
    return None


def _values(section: Settings, prefix: str = "") -> Iterator[tuple[str, LimitValue]]:
    """Yield each limit that is set, under a key like `guardrails.max_probe_worsening.auroc`."""
    for key, value in section:
        if isinstance(value, Settings):
            yield from _values(value, f"{prefix}{key}.")
        elif value is None or not limit_of(type(section), key):
            continue
        elif isinstance(value, dict):
            yield from ((f"{prefix}{key}.{entry}", amount) for entry, amount in value.items())
        else:
            yield f"{prefix}{key}", value


def _at_least(
    section: S, stored: Mapping[str, LimitValue], name: str, prefix: str = ""
) -> tuple[S, list[Loosened]]:
    """Fields are taken in order, since one may depend on an earlier one, as a margin does on the goal."""
    loosened: list[Loosened] = []
    for key, value in list(section):
        path = f"{prefix}{key}"
        limit = limit_of(type(section), key)
        if isinstance(value, Settings):
            value, found = _at_least(value, stored, name, f"{path}.")
            loosened += found
        elif limit and limit.by:  # A mapping, with a limit for each scorer or figure.
            for entry, before, was_called in _paired(_entries_under(path, stored), value or {}, limit):
                now = (value or {}).get(entry)
                if limit.strictness(now, section, entry) < limit.strictness(before, section, entry):
                    loosened.append(Loosened(name, f"{path}.{was_called}", before, now))
                    value = _with_entry(value or {}, entry, before)
        elif limit and limit.strictness(value, section, "") < limit.strictness(stored.get(path), section, ""):
            loosened.append(Loosened(name, path, stored.get(path), value))
            value = limit.restore(stored.get(path))
        section = section.model_copy(update={key: value})
    return section, loosened


def _entries_under(path: str, stored: Mapping[str, LimitValue]) -> dict[str, LimitValue]:
    prefix = f"{path}."
    return {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}


def _paired(
    stored: Mapping[str, LimitValue], today: Mapping[str, LimitValue], limit: Limit
) -> Iterator[tuple[str, LimitValue | None, str]]:
    """Yield each entry of either mapping, with its stored value and its stored name. A scorer may be renamed."""
    new = [entry for entry in today if entry not in stored]
    for entry, value in stored.items():
        is_renamed = limit.by == "scorer" and entry not in today and new
        yield (new.pop(0) if is_renamed else entry), value, entry
    for entry in new:
        yield entry, None, entry


def _with_entry(
    values: Mapping[str, LimitValue], entry: str, value: LimitValue | None
) -> dict[str, LimitValue]:
    others = {key: amount for key, amount in values.items() if key != entry}
    return others if value is None else others | {entry: value}


def _renamed(
    name: str, values: Mapping[str, LimitValue], sections: Mapping[str, Settings], unclaimed: list[str]
) -> str | None:
    """Return the new section that takes the place of one that is gone, and claim it. One as strict comes first."""
    alike = [new for new in unclaimed if _kind(new) == _kind(name)]
    if not alike:
        return None
    heir = min(alike, key=lambda new: len(_at_least(sections[new], values, name)[1]))
    unclaimed.remove(heir)
    return heir


def _kind(section: str) -> str:
    """Return the part of a section's name that no renaming changes. Names that users choose stand in brackets."""
    return "profiles" if section.startswith("profiles.") else section.rpartition(" (")[0]


def _words(parts: Sequence[str]) -> str:
    return " ".join(part for part in parts if part)


def _shown(value: LimitValue | None) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)

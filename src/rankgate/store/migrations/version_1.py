"""Files of format version 1."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from rankgate.store.baseline_file import Header, Line
from rankgate.stored import Plain

_CUT = 2000
"""Where it cut the passages of a scorer whose file said nothing."""
_NO_CUT = 10**9
"""What it stored for a cascade, which left the cutting to its parts."""
_MARK = {"migrated": True}


class Marked(Protocol):
    @property
    def migrated(self) -> bool | None: ...


def wrote(record: Marked) -> bool:
    """Whether a header, a probe or a decision's side was read from this version."""
    return bool(record.migrated)


def migrate_rankings(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    migrated = []
    for row in rows:
        pairs = row.get("ranking", [])
        ids = [doc for doc, _ in pairs]
        scores = [score for _, score in pairs]
        migrated.append(row | {"ids": ids, "scores": scores, "size": len(pairs)})
    return _migrate_header(header), migrated


def migrate_probes(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    return _migrate_header(header), [row | _MARK for row in rows]


def migrate_decision(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    return header | {side: header[side] | _MARK for side in ("incumbent", "challenger")}, rows


def migrate_defaults(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    return header, [row | _MARK for row in rows]


def _migrate_header(header: Plain) -> Plain:
    return {"settings": header.get("settings", {}), "reasons": header.get("reasons") or None} | _MARK


def lacks_allowance(header: Header) -> bool:
    """It recorded no allowance for noise, so today's is neither wider nor narrower than its own."""
    return wrote(header)


def has_later_reason(then: Header, now: Header) -> bool:
    """It kept reasons in the baseline's header, where one more excuses the whole file."""
    return wrote(then) and len(now.reasons or ()) > len(then.reasons or ())


def settings_to_compare(header: Header, today: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored settings, less a cut that was only the default, if today's state none."""
    settings = dict(header.settings)
    if _has_default_cut(header) and "max_chars" not in today:
        del settings["max_chars"]
    return settings


def settings_to_recognise(header: Header, today: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored settings with today's cut, if theirs was only the default."""
    if _has_default_cut(header):
        return header.settings | {"max_chars": today.get("max_chars")}
    return header.settings


def cut_what_is_whole_now(header: Header, today: Mapping[str, Any], passages: Iterable[str]) -> bool:
    """Whether its default cut shortened any of these passages, which today's settings leave whole."""
    if not _has_default_cut(header) or "max_chars" in today:
        return False
    return any(len(text) > _CUT for text in passages)


def _has_default_cut(header: Header) -> bool:
    return wrote(header) and header.settings.get("max_chars") == _CUT


def without_default_cuts(identity: dict[str, Any]) -> dict[str, Any]:
    """Return a system's identity less the cuts that this version filled in, in a cascade's parts too."""
    stated = {}
    for key, value in identity.items():
        if key in ("first", "second"):
            stated[key] = without_default_cuts(value)
        elif not (key == "max_chars" and value in (_CUT, _NO_CUT)):
            stated[key] = value
    return stated


def list_hashes(lines: Iterable[Line]) -> set[str]:
    """Return the hashes by which its lines named their frozen lists. Later versions' lines have none."""
    return {getattr(line, "hash", "") for line in lines} - {""}


def dataset_hashes(frozen_text: str, hashes: Collection[str]) -> dict[str, str]:
    """Return the hashes of the dataset's files in a file of frozen lists, if it froze the lists with these hashes."""
    try:
        header, *rows = map(json.loads, frozen_text.strip().split("\n"))
        return dict(header["sources"]) if {row["hash"] for row in rows} >= set(hashes) else {}
    except (ValueError, LookupError, TypeError):
        return {}

"""Small pieces of English for messages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def count(number: int, singular: str, plural: str = "") -> str:
    """Return a number with its noun, like `1 label` or `1,200 labels`."""
    plural = plural or f"{singular}s"
    return f"{number:,} {singular if number == 1 else plural}"


def queries(number: int) -> str:
    return count(number, "query", "queries")


def some(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a mistyped word: the closest choice, or else a list of them."""
    from difflib import get_close_matches

    known = sorted(choices)
    close = get_close_matches(word.lower(), known, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {some(known, 20) or '(none)'}."


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Return a line like `top_k: 30 -> 50` for each key whose value differs."""
    lines = []
    for key in sorted(before.keys() | now.keys()):
        if before.get(key) != now.get(key):
            lines.append(f"{key}: {before.get(key, 'unset')} -> {now.get(key, 'unset')}")
    return lines


def excerpt(text: str, width: int = 70) -> str:
    folded = " ".join(text.split())
    return folded if len(folded) <= width else folded[: width - 3] + "..."


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that a terminal shows rather than obeys them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def slug(name: str) -> str:
    """Return a name that is safe as a file name and in a test id."""
    return re.sub(r"[^\w.+-]+", "-", name).strip("-.") or "unnamed"


def without_spaces(name: str) -> str:
    """Return an id that a run file can hold: white space is percent-encoded."""
    return re.sub(r"\s", _percent_encoded, name)


def _percent_encoded(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())

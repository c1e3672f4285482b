"""The labels of slices, like `topic=leave`. Their values come from the user's file, and so may be private."""

from __future__ import annotations

import re

from rankgate.files import short_hash

_HIDDEN = re.compile(r"=\(hidden ([0-9a-f]{6})\)$")


def slice_code(label: str) -> str:
    """Return what a baseline knows a slice by. It is the same whether or not the value is hidden."""
    hidden = _HIDDEN.search(label)
    return hidden[1] if hidden else short_hash(label)


def without_value(label: str) -> str:
    """Return the label with a code in place of its value, like `customer=(hidden 3fa9c1)`."""
    column = label.partition("=")[0]
    return f"{column}=(hidden {slice_code(label)})"

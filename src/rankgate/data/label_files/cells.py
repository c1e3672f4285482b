"""Lists and grades as they are written in a cell."""

from __future__ import annotations

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rankgate.words import excerpt, some

GRADES_REMEDY = "Write a number, or give each word its grade: --grade WORD=1, or `grades:` in suite.yaml."
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ITEM = re.compile(rf"{_STRING}|-?\d++(?:\.\d*)?(?!-)|\.\.\.", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_ITEM.pattern})\)", re.DOTALL)
_LIST = re.compile(
    rf"(?:array\()?[\[({{]((?:[\s,]*+(?:{_ITEM.pattern}))*+)[\s,]*[\])}}](?:,\s*dtype=.*\))?", re.DOTALL
)
_YES_OR_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def unpacked(value: Any) -> Any:
    """The list or object that a cell holds, as JSON, Python or NumPy writes it; any other value as it is.

    Raises ValueError for a list that was cut short.
    """
    if not isinstance(value, str) or not (text := value.strip()).startswith(("[", "{", "('", "array([")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with (
        warnings.catch_warnings(action="ignore"),
        suppress(SyntaxError, RecursionError, MemoryError, TypeError),
    ):
        # NumPy writes no commas, and Python would join the strings of such a list into one.
        if match := _LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", text)):
            if "..." in (items := _ITEM.findall(match[1])) and len(items) > 1:
                raise ValueError("a list in a cell was shortened with '...'")
            return (
                value if "..." in items else [ast.literal_eval(item.replace("\n", r"\n")) for item in items]
            )
        with suppress(ValueError):
            return ast.literal_eval(text)
    if re.match(r"""\[\s*\{?['"]""", text):
        raise ValueError("a list in a cell is not closed, or its quotes do not pair up")
    return value


def is_blank(value: Any) -> bool:
    """pandas writes a missing value as NaN."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value in ([], {}) or (isinstance(value, str) and value.strip() in ("", "[]"))


def grade_of(value: Any, words: Mapping[str, float]) -> float | None:
    """A number, yes or no, or one of the user's `grades`; None if it is none of those."""
    text = str(value).strip().casefold()
    for word, grade in words.items():
        if word.strip().casefold() == text:
            return grade
    text = text.replace(",", ".") if re.fullmatch(r"-?\d,\d\d?", text) else text  # A decimal comma.
    try:
        number = _YES_OR_NO[text] if text in _YES_OR_NO else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def holding(*cells: object) -> str:
    """For an error's `detail`. A cell may hold any text, as in a shifted row, so it goes nowhere else."""
    return f"It holds {some(repr(excerpt(str(each), 40)) for each in cells)}." if cells else ""

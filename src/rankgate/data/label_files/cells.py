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
_START_OF_A_LIST = re.compile(r"""\[\s*\{?['"]""")
_DECIMAL_COMMA = re.compile(r"-?\d,\d\d?")
_YES_OR_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def unpacked(value: Any) -> Any:
    """Return the list or object that a cell holds, as JSON, Python or NumPy writes it; any other value as it is.

    Raises ValueError for a list that was cut short.
    """
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not text.startswith(("[", "{", "('", "array([")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text)

    with (
        warnings.catch_warnings(action="ignore"),
        suppress(SyntaxError, RecursionError, MemoryError, TypeError),
    ):
        # NumPy writes no commas, and Python would join the strings of such a list into one.
        flat_list = _LIST.fullmatch(_NUMPY_SCALAR.sub(r"\1", text))
        if flat_list:
            items = _ITEM.findall(flat_list[1])
            if items == ["..."]:
                return value
            if "..." in items:
                raise ValueError("a list in a cell was shortened with '...'")
            return [ast.literal_eval(item.replace("\n", r"\n")) for item in items]
        with suppress(ValueError):
            return ast.literal_eval(text)

    if _START_OF_A_LIST.match(text):
        raise ValueError("a list in a cell is not closed, or its quotes do not pair up")
    return value


def is_blank(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)  # pandas writes a missing value as NaN.
    if isinstance(value, str):
        return value.strip() in ("", "[]")
    return value is None or value in ([], {})


def grade_of(value: Any, words: Mapping[str, float]) -> float | None:
    """Return the grade that a number, yes, no or one of the user's `words` stands for, or else None."""
    text = str(value).strip().casefold()
    for word, grade in words.items():
        if word.strip().casefold() == text:
            return grade
    if text in _YES_OR_NO:
        return _YES_OR_NO[text]
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def cell_detail(*cells: object) -> str:
    """Return an error's `detail` for these cells.

    A cell may hold any text, as in a shifted row, so it goes in no other part of the message.
    """
    if not cells:
        return ""
    excerpts = [repr(excerpt(str(cell), 40)) for cell in cells]
    return f"It holds {some(excerpts)}."

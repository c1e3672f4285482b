"""Refusing to take labels from a fallback, or to find none, beside a column that looks likelier."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

from rankgate.data.formats.rows import Row
from rankgate.data.label_files.cells import grade_of, is_blank, unpacked
from rankgate.data.label_files.columns import Columns
from rankgate.data.label_files.layouts import ROLES, column_name
from rankgate.data.label_files.queries import LabelFile
from rankgate.data.label_matching import Passages
from rankgate.errors import RankgateError

# What the name of a column suggests.
_QUOTES = (
    "evidence|quot|context|passage|excerpt|snippet|ref(?!err|und)|citation|support|span|chunk|gold|truth"
)
_ANSWERS = "answer|expect|reply|response|target|solution|output|^pos(itive)?s?$"
_DOCUMENTS = "doc|(?<!pro)file|passage|chunk|relev|qrel|gold|article|product|item|node|^pid|^sku"
_GRADES = "relev|judg|rating|label|grade|score|verdict|correct|assess|selected|is_(gold|pos|answer)|^rel$"
_PLACES = (
    "page|year|date|time|(^|_)(id|no|nr|row|line)$|^unnamed|index|^#?$|chapter|section|offset|start|^end"
)
_MEASURES = "count|num|length|token|version|difficult|priority|hops|_ms$"
_REMARKS = "agent|user|name|note|comment|quer"

_GRADE_WORDS = dict.fromkeys(
    [
        *"escinyx",
        "exact",
        "partial",
        "relevant",
        "irrelevant",
        "not relevant",
        "perfect",
        "good",
        "fair",
        "bad",
    ],
    0.0,
)
_FILE = re.compile(r".+\.(md|mdx|txt|rst|pdf|docx?|html?)(#.*)?", re.IGNORECASE)
_SOUGHT = 20
"""How many of a column's values are looked for in the corpus."""


class _Doubt(NamedTuple):
    fallback: str
    looks_like: str
    role: str


class _Column:
    """The values of one column in a sample of rows."""

    def __init__(self, name: str, rows: Sequence[Row], query: str, corpus: Passages | None) -> None:
        self.name, self._corpus = name, corpus
        cells = [_opened(row.fields[name]) for row in rows if not is_blank(row.fields[name])]
        items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
        self.lists = _share(cells, lambda cell: isinstance(cell, list)) >= 0.5
        self.keys = {column_name(key) for item in items if isinstance(item, dict) for key in item}
        self.values = [_text(item) for item in items]
        pairs = {(str(row.get(query)), str(row.get(name))) for row in rows}
        self.differs_within_a_query = self.lists or len(pairs) > len(dict(pairs))

    def is_named(self, *patterns: str) -> bool:
        return any(re.search(pattern, self.name) for pattern in patterns)

    def mostly(self, test: Callable[[str], object]) -> bool:
        return _share(self.values, test) >= 0.5

    def has_words(self, least: int) -> bool:
        """In scripts without spaces, three characters count as a word."""
        return self.mostly(
            lambda text: len(text.split()) >= least or (len(text) >= 3 * least and text[0] > "\u0e00")
        )

    @cached_property
    def found(self) -> float:
        """The share of the values that the corpus holds as quotes."""
        return _share(self.values[:_SOUGHT], self._corpus.finder.holding) if self._corpus else 0.0

    @property
    def holds_passages(self) -> bool:
        return self.lists and self.has_words(4)

    @property
    def holds_quotes(self) -> bool:
        named = self.is_named(_QUOTES) and not self.is_named(_PLACES)
        if self._corpus is None:
            return self.holds_passages or (named and self.has_words(3))
        return self.holds_passages or (self.has_words(2 if named else 5) and self.found >= 0.5)

    @property
    def holds_ids(self) -> bool:
        if self._corpus is None or (self.mostly(str.isdigit) and not self.is_named(_DOCUMENTS)):
            return False
        return self.mostly(self._corpus.texts.__contains__)

    @property
    def holds_files(self) -> bool:
        return self.mostly(lambda text: _FILE.fullmatch(text) or (self._corpus and self._corpus.files(text)))

    @property
    def holds_grades(self) -> bool:
        """Counts, and words like yes and no, may be about the query, unless they differ within one."""
        if self.keys or self.name in ROLES["answer"]:
            return False
        if self.is_named(_GRADES):
            return not self.has_words(4)
        if self.is_named(_PLACES) or not self.mostly(lambda text: grade_of(text, _GRADE_WORDS) is not None):
            return False
        numbers = self.mostly(lambda text: text[-1:].isdigit())
        return self.differs_within_a_query or (numbers and not self.is_named(_MEASURES))

    @property
    def is_varied(self) -> bool:
        return len(set(self.values)) > len(self.values) / 2


def refuse_likelier_columns(entries: LabelFile, corpus: Passages | None) -> None:
    grades = {grade for entry in entries.by_id.values() for grade in entry.pool.values()} - {None}
    positives_alone = 0 not in grades and not any(entry.ranked for entry in entries.by_id.values())
    labelled = entries.are_labelled
    for columns, rows in entries.samples.items():
        _refuse_row_numbers(columns, rows)
        if not grades:
            _refuse_graded_candidates(columns, rows)
        names = [*columns.unknown, *columns["answer"], *columns["document"]]
        found = {name: _Column(name, rows, columns["query"][0], corpus) for name in names}
        for column in (found[name] for name in columns.unknown if found[name].values):
            if role := _numbered(column.name, columns):
                cause = f"the column '{column.name}' looks like more labels, but only '{columns[role][0]}' is read"
                remedy = f"Give each label its own row, or leave it out with --column unused={column.name}."
                raise RankgateError(cause, remedy, path=entries.path)
            if columns["positive"]:
                doubt = _more_passages(column) if positives_alone else None
            elif labelled and any(columns[role] for role in ("evidence", "answer", "document")):
                doubt = _better_labels(column, columns, found) or (
                    None if grades else _grades(column, columns)
                )
            else:
                doubt = None if labelled and columns["candidates"] else _any_labels(column, columns)
            if doubt:
                name = column.name or "with no name"
                remedy = (
                    f"Read it with --column {doubt.role}={name}, or leave it out with --column unused={name}.\n"
                    f"In suite.yaml, that is `columns: {{{doubt.role}: {name}}}` under the dataset."
                )
                cause = f"{doubt.fallback}, but the column '{name}' looks like {doubt.looks_like}"
                raise RankgateError(cause, remedy if column.name else "Give it a name.", path=entries.path)


def _refuse_row_numbers(columns: Columns, rows: Sequence[Row]) -> None:
    """Taken for the ids of queries, they would make a query of each judged pair."""
    if (
        columns["id"] in (["id"], ["_id"])
        and "id" not in columns.chosen
        and (columns["document"] or columns["grade"])
    ):
        ids, texts = ({str(row.get(*columns[role])) for row in rows} for role in ("id", "query"))
        if len(ids) == len(rows) >= 1.5 * len(texts):
            name = columns["id"][0]
            remedy = f"Leave it out with --column unused={name}, or keep the queries apart with --column id={name}."
            cause = f"rows of the same query differ in '{name}', which looks like a row number"
            raise RankgateError(cause, remedy, path=rows[0].path)


def _refuse_graded_candidates(columns: Columns, rows: Sequence[Row]) -> None:
    for row in rows:
        for item in (each for each in row.items(*columns["candidates"]) if isinstance(each, dict)):
            for name in (column_name(key) for key, value in item.items() if not is_blank(value)):
                if re.search(_GRADES, name) and name not in ("score", "rating", *columns.dismissed):
                    remedy = (
                        f"Read it with --column grade={name}, or leave it out with --column unused={name}."
                    )
                    raise row.error(f"no candidate has a grade, but their '{name}' looks like one", remedy)


def _numbered(name: str, columns: Columns) -> str | None:
    """The role of the column that this one continues, as `answer 2` does `answer`."""
    stem = re.sub(r"[_.#(]*\d+\)?$", "", name)
    roles = (role for role in ("evidence", "answer", "document") if columns[role] and stem != name)
    return next((role for role in roles if stem == re.sub(r"[_.#(]*\d+\)?$", "", columns[role][0])), None)


def _more_passages(column: _Column) -> _Doubt | None:
    if column.is_named("neg") or (column.lists and column.mostly(lambda text: grade_of(text, {}) is None)):
        role = "negative" if column.is_named("neg") else "candidates"
        return _Doubt("the relevant passages would be the only candidates", "more passages", role)
    return None


def _better_labels(column: _Column, columns: Columns, found: dict[str, _Column]) -> _Doubt | None:
    """Than those in `answer`, or than whole files."""
    for answers in map(found.__getitem__, columns["answer"]):
        fallback = f"the labels would be the quotes in '{answers.name}'"
        if column.holds_quotes or (
            column.has_words(3) and column.is_varied and column.found > max(0.5, answers.found)
        ):
            return _Doubt(fallback, "quotes", "evidence")
        if not columns["document"] and (column.holds_ids or (column.holds_files and 0 < answers.found < 0.5)):
            return _Doubt(fallback, "files or passage ids", "document")
    if not (columns["evidence"] or columns["answer"] or "document" in columns.chosen):
        files = found[columns["document"][0]]
        if not files.holds_ids and column.holds_quotes:
            return _Doubt(f"all of each file in '{files.name}' would count", "quotes", "evidence")
    return None


def _grades(column: _Column, columns: Columns) -> _Doubt | None:
    """Beside a quote alone, a number is rarely a grade, unless it is named like one and tells quotes apart."""
    if columns["grade"] or columns.layout.name == "Quepid" or not column.holds_grades:
        return None
    if (
        columns["document"]
        or "evidence" in columns.chosen
        or (column.is_named(_GRADES) and column.differs_within_a_query)
    ):
        return _Doubt("every label would get a grade of 1", "grades", "grade")
    return None


def _any_labels(column: _Column, columns: Columns) -> _Doubt | None:
    """A log's times, users and counts are none."""
    is_number = column.is_named(_PLACES, _MEASURES) and not column.has_words(3)
    spelled_like = get_close_matches(column.name, [*ROLES["evidence"], *ROLES["answer"], "positive"], 1, 0.75)
    if columns["candidates"] and column.is_named(_GRADES, "gold") and not column.is_named("^scores?$"):
        role = "grade"
    elif column.holds_ids or column.holds_files:
        role = "document"
    elif column.holds_passages or (column.is_named(_QUOTES, _ANSWERS) and not is_number):
        role = "evidence"
    elif column.is_named(_DOCUMENTS, "^(label|grade)s?$") and not column.is_named(_MEASURES):
        role = "document"
    elif spelled_like or any(re.search(f"{_QUOTES}|{_ANSWERS}|{_DOCUMENTS}", key) for key in column.keys):
        role = "positive" if spelled_like == ["positive"] else "evidence"
    elif column.is_varied and not column.is_named(_PLACES, _REMARKS) and _reads_as_answers(column):
        role = "evidence"
    else:
        return None
    return _Doubt("no labels would be read", "labels", role)


def _reads_as_answers(column: _Column) -> bool:
    words = column.mostly(lambda text: sum(map(str.isalpha, text)) > len(text) / 2)
    return words and (column.has_words(3) or (column.has_words(2) and column.found >= 0.5))


def _opened(cell: Any) -> Any:
    with suppress(ValueError):
        return unpacked(cell)
    return [cell]


def _text(item: Any) -> str:
    """Of an object, its longest string."""
    if isinstance(item, dict):
        return max((value for value in item.values() if isinstance(value, str)), key=len, default="")
    return str(item).strip()


def _share(values: Sequence[Any], test: Callable[[Any], object]) -> float:
    return sum(bool(test(value)) for value in values) / len(values) if values else 0.0

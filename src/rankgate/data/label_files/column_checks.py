"""Checks that a file of labels is read from the right columns.

A column with an unknown name is not read. If it looks like labels or grades, the file is refused, and the user is
asked to map the column or to leave it out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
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

_GRADE_LETTERS = "escinyx"
_GRADE_NAMES = (
    "exact",
    "partial",
    "relevant",
    "irrelevant",
    "not relevant",
    "perfect",
    "good",
    "fair",
    "bad",
)
_GRADE_WORDS = dict.fromkeys([*_GRADE_LETTERS, *_GRADE_NAMES], 0.0)
"""Words that may stand for a grade. Which grade makes no difference here."""
_FILE = re.compile(r".+\.(md|mdx|txt|rst|pdf|docx?|html?)(#.*)?", re.IGNORECASE)
_NUMBER_AT_END = re.compile(r"[_.#(]*\d+\)?$")
_SOUGHT = 20
"""How many of a column's values are looked for in the corpus."""


class _Doubt(NamedTuple):
    """Why a column that is not read perhaps should be."""

    fallback: str
    """What would happen if it were not read."""
    looks_like: str
    role: str
    """The role to suggest for it."""


class _Column:
    """The values of one column in a sample of rows."""

    def __init__(self, name: str, rows: Sequence[Row], query_column: str, corpus: Passages | None) -> None:
        self.name = name
        self._corpus = corpus
        cells = [_unpack(row.fields[name]) for row in rows if not is_blank(row.fields[name])]
        self.holds_lists = _share(cells, lambda cell: isinstance(cell, list)) >= 0.5

        items = []
        for cell in cells:
            items.extend(cell if isinstance(cell, list) else [cell])
        self.values = [_text_of(item) for item in items]
        self.object_keys: set[str] = set()
        for item in items:
            if isinstance(item, dict):
                self.object_keys.update(column_name(key) for key in item)

        pairs = {(str(row.get(query_column)), str(row.get(name))) for row in rows}
        queries = {query for query, _ in pairs}
        self.differs_within_a_query = self.holds_lists or len(pairs) > len(queries)

    def is_named(self, *patterns: str) -> bool:
        return any(re.search(pattern, self.name) for pattern in patterns)

    def mostly(self, test: Callable[[str], object]) -> bool:
        """Return whether at least half of the values pass the test."""
        return _share(self.values, test) >= 0.5

    def has_words(self, least: int) -> bool:
        """Return whether the values mostly have at least this many words."""

        def is_long_enough(text: str) -> bool:
            if len(text.split()) >= least:
                return True
            # In scripts without spaces, three characters count as a word.
            return len(text) >= 3 * least and text[0] > "\u0e00"

        return self.mostly(is_long_enough)

    @cached_property
    def share_in_corpus(self) -> float:
        """The share of the values that the corpus holds as quotes."""
        if self._corpus is None:
            return 0.0
        return _share(self.values[:_SOUGHT], self._corpus.finder.passages_with)

    @property
    def holds_passages(self) -> bool:
        return self.holds_lists and self.has_words(4)

    @property
    def holds_quotes(self) -> bool:
        if self.holds_passages:
            return True
        named_like_quotes = self.is_named(_QUOTES) and not self.is_named(_PLACES)
        if self._corpus is None:
            return named_like_quotes and self.has_words(3)
        return self.has_words(2 if named_like_quotes else 5) and self.share_in_corpus >= 0.5

    @property
    def holds_ids(self) -> bool:
        corpus = self._corpus
        if corpus is None:
            return False
        if self.mostly(str.isdigit) and not self.is_named(_DOCUMENTS):
            return False
        return self.mostly(lambda text: text in corpus.texts)

    @property
    def holds_files(self) -> bool:
        return self.mostly(self._names_a_file)

    def _names_a_file(self, text: str) -> bool:
        if _FILE.fullmatch(text):
            return True
        return self._corpus is not None and bool(self._corpus.files(text))

    @property
    def holds_grades(self) -> bool:
        if self.object_keys or self.name in ROLES["answer"]:
            return False
        if self.is_named(_GRADES):
            return not self.has_words(4)
        if self.is_named(_PLACES) or not self.mostly(lambda text: grade_of(text, _GRADE_WORDS) is not None):
            return False
        # Counts, and words like yes and no, may be about the query, unless they differ within one.
        if self.differs_within_a_query:
            return True
        holds_numbers = self.mostly(lambda text: text[-1:].isdigit())
        return holds_numbers and not self.is_named(_MEASURES)

    @property
    def is_varied(self) -> bool:
        return len(set(self.values)) > len(self.values) / 2


def refuse_likelier_columns(file: LabelFile, corpus: Passages | None) -> None:
    """Raise if a column that is not read looks more like the labels, or their grades, than what is read."""
    has_candidate_grades = any(entry.has_graded_passages for entry in file.by_id.values())
    only_positives = not file.has_pools
    is_labelled = file.is_labelled

    def doubt_about(column: _Column, columns: Columns, sampled: dict[str, _Column]) -> _Doubt | None:
        if columns["positive"]:
            return _as_more_passages(column) if only_positives else None
        if is_labelled and (columns["evidence"] or columns["answer"] or columns["document"]):
            doubt = _as_better_labels(column, columns, sampled)
            if doubt is None and not has_candidate_grades:
                doubt = _as_grades(column, columns)
            return doubt
        if is_labelled and columns["candidates"]:
            return None
        return _as_only_labels(column, columns)

    for columns, rows in file.samples.items():
        _refuse_row_numbers(columns, rows)
        if not has_candidate_grades:
            _refuse_unread_candidate_grades(columns, rows)
        names = [*columns.unknown, *columns["answer"], *columns["document"]]
        sampled = {name: _Column(name, rows, columns["query"][0], corpus) for name in names}
        for name in columns.unknown:
            column = sampled[name]
            if not column.values:
                continue
            _refuse_numbered_column(name, columns, file.path)
            doubt = doubt_about(column, columns, sampled)
            if doubt:
                raise _doubt_error(doubt, name, file.path)


def _doubt_error(doubt: _Doubt, name: str, path: Path) -> RankgateError:
    cause = f"{doubt.fallback}, but the column '{name or 'with no name'}' looks like {doubt.looks_like}"
    if not name:
        return RankgateError(cause, "Give it a name.", path=path)
    remedy = (
        f"Read it with --column {doubt.role}={name}, or leave it out with --column unused={name}.\n"
        f"In suite.yaml, that is `columns: {{{doubt.role}: {name}}}` under the dataset."
    )
    return RankgateError(cause, remedy, path=path)


def _refuse_row_numbers(columns: Columns, rows: Sequence[Row]) -> None:
    """Raise if the `id` column numbers the rows. As ids of queries, they would make a query of each judged pair."""
    if columns["id"] not in (["id"], ["_id"]) or "id" in columns.chosen:
        return
    if not columns["document"] and not columns["grade"]:
        return
    ids = {str(row.get(*columns["id"])) for row in rows}
    texts = {str(row.get(*columns["query"])) for row in rows}
    if len(ids) == len(rows) and len(rows) >= 1.5 * len(texts):
        name = columns["id"][0]
        cause = f"rows of the same query differ in '{name}', which looks like a row number"
        remedy = (
            f"Leave it out with --column unused={name}, or keep the queries apart with --column id={name}."
        )
        raise RankgateError(cause, remedy, path=rows[0].path)


def _refuse_unread_candidate_grades(columns: Columns, rows: Sequence[Row]) -> None:
    """Raise if a candidate has a field that is named like a grade."""
    harmless = ("score", "rating", *columns.dismissed)
    for row in rows:
        for candidate in row.items(*columns["candidates"]):
            if not isinstance(candidate, dict):
                continue
            names = [column_name(key) for key, value in candidate.items() if not is_blank(value)]
            for name in names:
                if re.search(_GRADES, name) and name not in harmless:
                    remedy = (
                        f"Read it with --column grade={name}, or leave it out with --column unused={name}."
                    )
                    raise row.error(f"no candidate has a grade, but their '{name}' looks like one", remedy)


def _refuse_numbered_column(name: str, columns: Columns, path: Path) -> None:
    """Raise if this column continues a column of labels, as `answer 2` does `answer`."""
    stem = _NUMBER_AT_END.sub("", name)
    if stem == name:
        return
    for role in ("evidence", "answer", "document"):
        if columns[role] and stem == _NUMBER_AT_END.sub("", columns[role][0]):
            cause = f"the column '{name}' looks like more labels, but only '{columns[role][0]}' is read"
            remedy = f"Give each label its own row, or leave it out with --column unused={name}."
            raise RankgateError(cause, remedy, path=path)


def _as_more_passages(column: _Column) -> _Doubt | None:
    """Return a doubt if the column may hold the other passages of a file that seems to list only positives."""
    if column.is_named("neg"):
        role = "negative"
    elif column.holds_lists and column.mostly(lambda text: grade_of(text, {}) is None):
        role = "candidates"
    else:
        return None
    return _Doubt("the relevant passages would be the only candidates", "more passages", role)


def _as_better_labels(column: _Column, columns: Columns, sampled: dict[str, _Column]) -> _Doubt | None:
    """Return a doubt if the column may hold better labels than the answers, or than whole files."""
    for name in columns["answer"]:
        answers = sampled[name]
        fallback = f"the labels would be the quotes in '{name}'"
        if column.holds_quotes or _is_quoted_more_than(column, answers):
            return _Doubt(fallback, "quotes", "evidence")
        if columns["document"]:
            continue
        if column.holds_ids or (column.holds_files and 0 < answers.share_in_corpus < 0.5):
            return _Doubt(fallback, "files or passage ids", "document")

    if columns["evidence"] or columns["answer"] or "document" in columns.chosen:
        return None
    documents = sampled[columns["document"][0]]
    if not documents.holds_ids and column.holds_quotes:
        return _Doubt(f"all of each file in '{documents.name}' would count", "quotes", "evidence")
    return None


def _is_quoted_more_than(column: _Column, answers: _Column) -> bool:
    """Return whether the corpus holds most of the column's phrases, and more of them than of the answers."""
    if not column.has_words(3) or not column.is_varied:
        return False
    return column.share_in_corpus > max(0.5, answers.share_in_corpus)


def _as_grades(column: _Column, columns: Columns) -> _Doubt | None:
    """Return a doubt if the column may hold the grades of labels that would otherwise have none."""
    if columns["grade"] or columns.layout.name == "Quepid" or not column.holds_grades:
        return None
    doubt = _Doubt("every label would get a grade of 1", "grades", "grade")
    if columns["document"] or "evidence" in columns.chosen:
        return doubt
    # Beside a quote alone, a number is rarely a grade, unless it is named like one and tells quotes apart.
    if column.is_named(_GRADES) and column.differs_within_a_query:
        return doubt
    return None


def _as_only_labels(column: _Column, columns: Columns) -> _Doubt | None:
    """Return a doubt if the column may hold the labels of a file that seems to have none."""
    role = _likely_role(column, columns)
    return _Doubt("no labels would be read", "labels", role) if role else None


def _likely_role(column: _Column, columns: Columns) -> str | None:
    """Return the role of a column that looks like labels. A log's times, users and counts do not."""
    if columns["candidates"] and column.is_named(_GRADES, "gold") and not column.is_named("^scores?$"):
        return "grade"
    if column.holds_ids or column.holds_files:
        return "document"
    is_number = column.is_named(_PLACES, _MEASURES) and not column.has_words(3)
    if column.holds_passages or (column.is_named(_QUOTES, _ANSWERS) and not is_number):
        return "evidence"
    if column.is_named(_DOCUMENTS, "^(label|grade)s?$") and not column.is_named(_MEASURES):
        return "document"

    known_names = [*ROLES["evidence"], *ROLES["answer"], "positive"]
    spelled_like = get_close_matches(column.name, known_names, n=1, cutoff=0.75)
    if spelled_like:
        return "positive" if spelled_like == ["positive"] else "evidence"
    if any(re.search(f"{_QUOTES}|{_ANSWERS}|{_DOCUMENTS}", key) for key in column.object_keys):
        return "evidence"
    if column.is_varied and not column.is_named(_PLACES, _REMARKS) and _reads_as_answers(column):
        return "evidence"
    return None


def _reads_as_answers(column: _Column) -> bool:
    if not column.mostly(_is_mostly_letters):
        return False
    return column.has_words(3) or (column.has_words(2) and column.share_in_corpus >= 0.5)


def _is_mostly_letters(text: str) -> bool:
    return sum(map(str.isalpha, text)) > len(text) / 2


def _unpack(cell: Any) -> Any:
    """Return the list or object that a cell holds. A list that was cut short counts as a list of one item."""
    try:
        return unpacked(cell)
    except ValueError:
        return [cell]


def _text_of(item: Any) -> str:
    """Return an item as text. An object stands for its longest string."""
    if isinstance(item, dict):
        strings = [value for value in item.values() if isinstance(value, str)]
        return max(strings, key=len, default="")
    return str(item).strip()


def _share(values: Sequence[Any], test: Callable[[Any], object]) -> float:
    """Return the share of the values that pass the test."""
    if not values:
        return 0.0
    return sum(bool(test(value)) for value in values) / len(values)

"""The rows of a file of labels, gathered query by query."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.data.dataset import DatasetSettings
from rankgate.data.formats.rows import ID_COLUMNS, Row, grouping, read_table
from rankgate.data.label_files.cells import GRADES_REMEDY, grade_of, is_blank
from rankgate.data.label_files.columns import LABELLING, Columns, choose_columns, describe, mapped_columns
from rankgate.data.label_files.fields import quotes_in, rated_documents, slices_in, texts_of
from rankgate.data.label_files.layouts import CANDIDATE_GRADES, QUERY_COLUMNS, column_name
from rankgate.data.questions import default_id
from rankgate.data.returned_passages import id_from_text, metadata_of
from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.words import count, some, suggest

_SAMPLE_ROWS = 200
_MOST_WORDS_IN_A_NAME = 30
_MOST_WORDS_BEFORE_A_FULL_STOP = 5
_IMPLIED_GRADES = {"candidates": None, "positive": 1.0, "negative": 0.0}
"""The roles of the columns that hold passages, and the grade that a passage has for being there."""


class RawLabel(NamedTuple):
    """One label of one row."""

    quote: str
    documents: tuple[str, ...]
    grade: float
    judge: str
    line: int
    column: str
    """The column that names the documents."""


@dataclass
class QueryRows:
    """All that the rows of one query say. A spreadsheet may give it a row for each label."""

    text: str
    slices: dict[str, str]
    match_all: bool = False
    raw_labels: list[RawLabel] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    """The quotes with a grade above zero, each once."""
    documents: dict[str, float] = field(default_factory=dict)
    """The files and passage ids that its rows name, with their grades."""
    pool: dict[str, float | None] = field(default_factory=dict)
    """The passages that its rows hold, with their grades."""
    ranked: dict[str, None] = field(default_factory=dict)
    """The passages of the pool that a retriever returned, in its order."""

    @property
    def has_graded_passages(self) -> bool:
        return any(grade is not None for grade in self.pool.values())


class LabelFile:
    """Reads a file of labels. `passages` are those that the file itself holds."""

    def __init__(self, path: Path, settings: DatasetSettings) -> None:
        self.path = path
        self.by_id: dict[str, QueryRows] = {}
        self.passages: dict[str, str] = {}
        self.metadata: dict[str, dict[str, Any]] = {}
        self.samples: dict[Columns, list[Row]] = defaultdict(list)
        """The first rows with each set of columns."""
        self._settings = settings
        self._unrated = 0
        self._last_corpus: object = None
        mapped = mapped_columns(settings.columns)
        self._candidate_grade_keys = mapped.get("grade", CANDIDATE_GRADES)

        # The records of a JSON file may differ in their columns.
        columns_by_names: dict[tuple[str, ...], Columns] = {}
        for row in read_table(path, mapped.get("query") or QUERY_COLUMNS, "query"):
            names = tuple(row.fields)
            if names not in columns_by_names:
                columns_by_names[names] = choose_columns(
                    names, settings.columns, has_corpus=bool(settings.corpus)
                )
            columns = columns_by_names[names]
            if len(self.samples[columns]) < _SAMPLE_ROWS:
                self.samples[columns].append(row)
            self._add_row(row, columns)
        self._require_columns(mapped, set(chain.from_iterable(columns_by_names)))

    @property
    def declares_slices(self) -> bool:
        """Whether every slice comes from `dimensions`."""
        return all(columns["dimensions"] for columns in self.samples)

    @property
    def is_labelled(self) -> bool:
        """Whether any query has a label."""
        return any(entry.raw_labels or entry.has_graded_passages for entry in self.by_id.values())

    @property
    def has_pools(self) -> bool:
        """Whether any query lists candidates or irrelevant passages, rather than its relevant ones alone."""
        return any(entry.ranked or 0 in entry.pool.values() for entry in self.by_id.values())

    def slices(self) -> dict[str, list[str]]:
        """Return each query's slices. Stated dimensions are all slices; other columns are if they group queries."""
        by_query = {name: entry.slices for name, entry in self.by_id.items()}
        if self.passages or not any(columns["dimensions"] for columns in self.samples):
            return grouping(by_query)
        slices = {}
        for name, values in by_query.items():
            slices[name] = [f"{key}={value}" for key, value in values.items()]
        return slices

    def note(self, slices: dict[str, list[str]]) -> str:
        """Return one line on how the file was read."""
        slice_columns = {label.partition("=")[0] for label in chain.from_iterable(slices.values())}
        line = describe(self.samples, slice_columns)
        if self._unrated:
            line += f" Left out: {count(self._unrated, 'pair')} with no rating."
        if not self.is_labelled:
            line += " No query has a label."
        return line

    def _require_columns(self, mapped: dict[str, list[str]], present: set[str]) -> None:
        """Raise if the user mapped a column that no row has."""
        for role, names in mapped.items():
            if role in ("grade", "unused") and self.passages:
                continue  # These may name a field of the candidates.
            for name in names:
                if name not in present:
                    raise RankgateError(f"it has no column '{name}'", suggest(name, present), path=self.path)

    def _add_row(self, row: Row, columns: Columns) -> None:
        if not columns["query"]:
            remedy = "Name it with --column query=NAME, or under `columns:` in suite.yaml."
            raise row.error(f"no column holds the query (found: {some(row.fields, 12)})", remedy)
        if is_blank(row.get(*columns["query"])) and not any(columns[role] for role in LABELLING):
            return  # A log has empty searches.
        first_cell = next(iter(row.fields.values()))
        if str(first_cell).startswith("<<<<<<< "):
            remedy = "Resolve it. For added rows, keep the rows of both sides."
            raise row.error("the file holds a merge conflict", remedy)

        entry = self._entry_for(row, columns)
        entry.match_all |= _must_match_all(row, columns)
        only_with = columns.layout.only_with
        if only_with and not texts_of(row, row.items(only_with)):
            return
        self._add_labels(entry, row, columns)
        self._add_corpus(row, columns)
        self._add_passages(entry, row, columns)

    def _entry_for(self, row: Row, columns: Columns) -> QueryRows:
        """Return the entry of the row's query, which is made at its first row."""
        text = row.query_text(*columns["query"])
        has_id = columns["id"] and not is_blank(row.get(*columns["id"]))
        name = row.id(*columns["id"]) if has_id else default_id(text)
        if name not in self.by_id:
            self.by_id[name] = QueryRows(text, slices_in(row, columns))
        entry = self.by_id[name]
        if entry.text != text and fold(entry.text) != fold(text):
            remedy = f"Give each its own id, or leave the column out: --column unused={some(columns['id'])}."
            raise row.error("the id is already used for another query", remedy, name)
        return entry

    def _add_labels(self, entry: QueryRows, row: Row, columns: Columns) -> None:
        """Add the quotes, files and passage ids that the row names."""
        quotes = quotes_in(row, columns)
        judge = str(row.cell(*columns["judge"]) or "").strip()
        column = some(columns["document"])
        documents_by_grade = self._documents_by_grade(row, columns, has_quotes=bool(quotes))
        for grade, documents in documents_by_grade.items():
            entry.documents.update(dict.fromkeys(documents, grade))
            if grade > 0:
                entry.strings += [quote for quote in quotes if quote not in entry.strings]
            if quotes:  # The documents only say where to look for them.
                for quote in quotes:
                    entry.raw_labels.append(RawLabel(quote, tuple(documents), grade, judge, row.line, column))
            else:
                for doc in documents:
                    entry.raw_labels.append(RawLabel("", (doc,), grade, judge, row.line, column))

    def _documents_by_grade(self, row: Row, columns: Columns, *, has_quotes: bool) -> dict[float, list[str]]:
        """Return the row's grades, each with its documents. The grade of a quote alone has none."""
        row_grade = row.cell(*columns["grade"])
        rated = rated_documents(row, columns["document"])
        if rated:
            documents = [row.as_id(doc) for doc, _ in rated]
            values = [value for _, value in rated]
        else:
            documents = row.ids(*columns["document"])
            values = _grade_cells(row, columns, len(documents)) if documents else [row_grade]
        if not documents and not has_quotes:
            _refuse_grade_without_document(row, columns, row_grade)
            return {}
        _refuse_text_as_document(row, columns, documents)

        may_be_unrated = bool(rated) or columns["grade"] == ["rating"] or "grade" in columns.chosen
        by_grade: dict[float, list[str]] = {}
        for doc, value in zip(documents or [""], values, strict=True):
            if not is_blank(value):
                grade = self._parse_grade(row, value)
            elif may_be_unrated:
                self._unrated += 1
                continue
            elif columns["grade"]:
                raise row.error("the grade is blank", "Write one, like 1, or remove the row.")
            else:
                grade = 1.0
            with_this_grade = by_grade.setdefault(grade, [])
            if doc:
                with_this_grade.append(doc)
        return by_grade

    def _add_corpus(self, row: Row, columns: Columns) -> None:
        """Add the passages of a corpus that comes with the row. LlamaIndex's rows all share one."""
        corpus = row.cell(*columns["corpus"])
        if isinstance(corpus, dict) and corpus is not self._last_corpus:
            self._last_corpus = corpus
            for name, text in corpus.items():
                self._keep_passage(row, {"id": name, "text": text})

    def _add_passages(self, entry: QueryRows, row: Row, columns: Columns) -> None:
        """Add the row's candidates, positives and negatives to the query's pool, each with its highest grade."""
        for role, implied_grade in _IMPLIED_GRADES.items():
            items = []
            for column in columns[role]:
                items += row.items(column)
            values = _passage_grade_cells(row, columns, role, items)
            for item, value in zip(items, values, strict=True):
                name = None if role == "candidates" else self._find_candidate(entry, item)
                own_grade = None
                if not name:
                    name, own_grade = self._keep_passage(row, item)
                row_grade = implied_grade if is_blank(value) else self._parse_grade(row, value)
                grades = (entry.pool.get(name), own_grade, row_grade)
                entry.pool[name] = max((grade for grade in grades if grade is not None), default=None)
                if role == "candidates":
                    entry.ranked[name] = None

    def _find_candidate(self, entry: QueryRows, item: Any) -> str | None:
        """Return the id of the query's candidate that a string stands for, as its id or its text."""
        if isinstance(item, dict):
            return None
        wanted = str(item).strip()
        for doc in entry.ranked:
            if wanted in (doc, self.passages[doc].strip()):
                return doc
        return None

    def _keep_passage(self, row: Row, item: Any) -> tuple[str, float | None]:
        """Keep a passage, and return its id and its own grade."""
        if not isinstance(item, dict):
            item = {"text": item}
        fields = {column_name(key): value for key, value in item.items()}
        passage = Row(fields, row.path, row.line)
        text = passage.passage()
        name = passage.id() if passage.has(*ID_COLUMNS) else id_from_text(text)
        if self.passages.setdefault(name, text) != text:
            raise row.error("a passage's id has another text elsewhere", "Give each its own id.", name)

        # Its other fields are about this query, and could give the label away to a scorer.
        metadata = {key: value for key, value in metadata_of(fields).items() if key in ("title", "source")}
        if metadata:
            self.metadata[name] = metadata

        for key in self._candidate_grade_keys:
            if not is_blank(fields.get(key)):
                return name, self._parse_grade(row, fields[key])
        return name, None

    def _parse_grade(self, row: Row, value: Any) -> float:
        grade = grade_of(value, self._settings.grades)
        if grade is None:
            raise row.error("the grade is not a number, yes or no", GRADES_REMEDY, value)
        return grade


def _must_match_all(row: Row, columns: Columns) -> bool:
    match = str(row.cell(*columns["match"]) or "any").strip().lower()
    if match not in ("any", "all"):
        remedy = "Write one, or map it: --column grade=match."
        raise row.error("'match' is neither 'any' nor 'all'", remedy, match)
    return match == "all"


def _refuse_grade_without_document(row: Row, columns: Columns, value: Any) -> None:
    """Raise if a row with no label has a grade above zero, in a file whose labels are all documents."""
    column = some(columns["document"])
    if not column or columns["evidence"] or columns["answer"]:
        return
    grade = grade_of(value, {})
    if grade is not None and grade > 0:
        raise row.error(f"the row has a grade, but nothing in '{column}'", "Fill that in, or remove the row.")


def _refuse_text_as_document(row: Row, columns: Columns, documents: list[str]) -> None:
    for doc in documents:
        most_words = _MOST_WORDS_BEFORE_A_FULL_STOP if doc.endswith(".") else _MOST_WORDS_IN_A_NAME
        if len(doc.split()) > most_words:
            column = some(columns["document"])
            remedy = f"Map it: --column evidence={column}."
            raise row.error(f"'{column}' holds text, not ids or file names", remedy)


def _passage_grade_cells(row: Row, columns: Columns, role: str, items: list[Any]) -> list[Any]:
    """Return what the grade column says of each passage in this role, or None where it is about something else.

    It is about them if it lists a grade for each candidate, or if the row has nothing else to grade, as in a table
    of pairs.
    """
    value = row.cell(*columns["grade"])
    if role == "candidates" and isinstance(value, list) and not columns["document"]:
        return _grade_cells(row, columns, len(items))
    has_other_labels = any(columns[other] for other in (*LABELLING, "negative") if other != role)
    if has_other_labels or is_blank(value) or any(isinstance(item, dict) for item in items):
        return [None] * len(items)
    return _grade_cells(row, columns, len(items), one_for_all=role != "candidates")


def _grade_cells(row: Row, columns: Columns, number: int, *, one_for_all: bool = True) -> list[Any]:
    """Return the unparsed grade of each of the row's documents or passages: one for all, or a list of as many."""
    value = row.cell(*columns["grade"])
    if isinstance(value, list):
        values = value
    elif one_for_all:
        values = [value] * number
    else:
        values = [value]
    if len(values) != number:
        raise row.error(f"{count(len(values), 'grade')} for {count(number, 'passage')}", "List one for each.")
    return values

"""The rows of a file of labels, gathered query by query."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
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

_LONGEST_NAME, _SAMPLE = 30, 200


class RawLabel(NamedTuple):
    """One label of one row."""

    quote: str
    documents: tuple[str, ...]
    grade: float
    judge: str
    line: int
    column: str
    """The one that names the documents."""


@dataclass
class QueryRows:
    """All that the rows of one query say. A spreadsheet may give it a row for each label."""

    text: str
    slices: dict[str, str]
    match_all: bool = False
    said: list[RawLabel] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    documents: dict[str, float] = field(default_factory=dict)
    pool: dict[str, float | None] = field(default_factory=dict)
    """The passages that its rows hold, with their grades."""
    ranked: dict[str, None] = field(default_factory=dict)
    """Those of them that a retriever returned, in its order."""


class LabelFile:
    """Reads a file of labels. `passages` are those that the file itself holds."""

    def __init__(self, path: Path, settings: DatasetSettings) -> None:
        self.path, self._settings = path, settings
        self.by_id: dict[str, QueryRows] = {}
        self.passages: dict[str, str] = {}
        self.metadata: dict[str, dict[str, Any]] = {}
        self.samples: dict[Columns, list[Row]] = defaultdict(list)
        """The first rows with each set of columns."""
        self._unrated = 0
        self._corpus: object = None
        mapped = mapped_columns(settings.columns)
        self._own_grades = mapped.get("grade", CANDIDATE_GRADES)
        shapes: dict[tuple[str, ...], Columns] = {}
        for row in read_table(path, mapped.get("query") or QUERY_COLUMNS, "query"):
            if (names := tuple(row.fields)) not in shapes:
                shapes[names] = choose_columns(names, settings.columns, has_corpus=bool(settings.corpus))
            if len(sample := self.samples[shapes[names]]) < _SAMPLE:
                sample.append(row)
            self._add(row, shapes[names])
        found = {name for names in shapes for name in names}
        for role, wanted in mapped.items():
            if (absent := [name for name in wanted if name not in found]) and not (
                role in ("grade", "unused") and self.passages
            ):
                raise RankgateError(f"it has no column '{absent[0]}'", suggest(absent[0], found), path=path)

    @property
    def declares_slices(self) -> bool:
        """Whether every slice comes from `dimensions`."""
        return all(columns["dimensions"] for columns in self.samples)

    def slices(self) -> dict[str, list[str]]:
        """Stated dimensions are all slices. Other columns are, if they group the queries."""
        values = {name: entry.slices for name, entry in self.by_id.items()}
        if self.passages or not any(columns["dimensions"] for columns in self.samples):
            return grouping(values)
        return {name: [f"{key}={value}" for key, value in each.items()] for name, each in values.items()}

    def note(self, slices: dict[str, list[str]]) -> str:
        line = describe(self.samples, {each.partition("=")[0] for found in slices.values() for each in found})
        if self._unrated:
            line += f" Left out: {count(self._unrated, 'pair')} with no rating."
        return line + " No query has a label." * (not self.are_labelled)

    @property
    def are_labelled(self) -> bool:
        return any(e.said or any(grade is not None for grade in e.pool.values()) for e in self.by_id.values())

    def _add(self, row: Row, columns: Columns) -> None:
        if not columns["query"]:
            remedy = "Name it with --column query=NAME, or under `columns:` in suite.yaml."
            raise row.error(f"no column holds the query (found: {some(row.fields, 12)})", remedy)
        if is_blank(row.get(*columns["query"])) and not any(columns[role] for role in LABELLING):
            return  # A log has empty searches.
        if str(next(iter(row.fields.values()))).startswith("<<<<<<< "):
            raise row.error(
                "the file holds a merge conflict", "Resolve it. For added rows, keep the rows of both sides."
            )
        text = row.query_text(*columns["query"])
        has_id = columns["id"] and not is_blank(row.get(*columns["id"]))
        name = row.id(*columns["id"]) if has_id else default_id(text)
        if name not in self.by_id:
            self.by_id[name] = QueryRows(text, slices_in(row, columns))
        entry = self.by_id[name]
        if entry.text != text and fold(entry.text) != fold(text):
            remedy = f"Give each its own id, or leave the column out: --column unused={some(columns['id'])}."
            raise row.error("the id is already used for another query", remedy, name)
        match = str(row.cell(*columns["match"]) or "any").strip().lower()
        if match not in ("any", "all"):
            raise row.error(
                "'match' is neither 'any' nor 'all'", "Write one, or map it: --column grade=match.", match
            )
        entry.match_all |= match == "all"
        if columns.layout.only_with and not texts_of(row, row.items(columns.layout.only_with)):
            return
        self._add_labels(entry, row, columns)
        self._add_passages(entry, row, columns)

    def _add_labels(self, entry: QueryRows, row: Row, columns: Columns) -> None:
        quotes, judge = quotes_in(row, columns), str(row.cell(*columns["judge"]) or "").strip()
        column, given = some(columns["document"]), row.cell(*columns["grade"])
        if rated := rated_documents(row, columns["document"]):
            documents, grades = [row.as_id(doc) for doc, _ in rated], [grade for _, grade in rated]
        else:
            documents = row.ids(*columns["document"])
            grades = self._each(row, columns, len(documents)) if documents else [given]
        if not documents and not quotes:
            if column and not (columns["evidence"] or columns["answer"]) and (grade_of(given, {}) or 0) > 0:
                raise row.error(
                    f"the row has a grade, but nothing in '{column}'", "Fill that in, or remove the row."
                )
            return
        if any(len(doc.split()) > (5 if doc.endswith(".") else _LONGEST_NAME) for doc in documents):
            raise row.error(
                f"'{column}' holds text, not ids or file names", f"Map it: --column evidence={column}."
            )
        by_grade: dict[float, list[str]] = defaultdict(list)
        for doc, value in zip(documents or [""], grades, strict=True):
            if not is_blank(value):
                grade = self._grade(row, value)
            elif rated or columns["grade"] == ["rating"] or "grade" in columns.chosen:
                self._unrated += 1
                continue
            elif columns["grade"]:
                raise row.error("the grade is blank", "Write one, like 1, or remove the row.")
            else:
                grade = 1.0
            by_grade[grade] += [doc] if doc else []
        for grade, docs in by_grade.items():
            entry.documents |= dict.fromkeys(docs, grade)
            entry.strings += [quote for quote in quotes if grade > 0 and quote not in entry.strings]
            labels = [(quote, tuple(docs)) for quote in quotes] or [("", (doc,)) for doc in docs]
            entry.said += [RawLabel(*label, grade, judge, row.line, column) for label in labels]

    def _add_passages(self, entry: QueryRows, row: Row, columns: Columns) -> None:
        if (corpus := row.cell(*columns["corpus"])) is not self._corpus and isinstance(corpus, dict):
            self._corpus = corpus
            for name, text in corpus.items():
                self._passage(row, {"id": name, "text": text})
        for role, implied in (("candidates", None), ("positive", 1.0), ("negative", 0.0)):
            items = [item for column in columns[role] for item in row.items(column)]
            beside = self._beside(row, columns, role, items)
            for item, value in zip(items, beside, strict=True):
                known = _candidate(item, entry, self.passages) if role != "candidates" else None
                name, own = (known, None) if known else self._passage(row, item)
                grades = [entry.pool.get(name), own, implied if is_blank(value) else self._grade(row, value)]
                entry.pool[name] = max((each for each in grades if each is not None), default=None)
                if role == "candidates":
                    entry.ranked[name] = None

    def _beside(self, row: Row, columns: Columns, role: str, items: list[Any]) -> list[Any]:
        """The row's grades, where they are its passages': a list of them, or one in a table of pairs."""
        value = row.cell(*columns["grade"])
        alone = not any(columns[other] for other in (*LABELLING, "negative") if other != role)
        if role == "candidates" and isinstance(value, list) and not columns["document"]:
            return self._each(row, columns, len(items))
        if not alone or is_blank(value) or any(isinstance(item, dict) for item in items):
            return [None] * len(items)
        return self._each(row, columns, len(items), one_for_all=role != "candidates")

    def _passage(self, row: Row, item: Any) -> tuple[str, float | None]:
        """Keeps a passage, and returns its id and its own grade."""
        fields = {column_name(k): v for k, v in item.items()} if isinstance(item, dict) else {"text": item}
        passage = Row(fields, row.path, row.line)
        text = passage.passage()
        name = passage.id() if passage.has(*ID_COLUMNS) else id_from_text(text)
        if self.passages.setdefault(name, text) != text:
            raise row.error("a passage's id has another text elsewhere", "Give each its own id.", name)
        # Its other fields are about this query, and could give the label away to a scorer.
        if metadata := {
            key: value for key, value in metadata_of(fields).items() if key in ("title", "source")
        }:
            self.metadata[name] = metadata
        value = next((fields[key] for key in self._own_grades if not is_blank(fields.get(key))), None)
        return name, None if value is None else self._grade(row, value)

    def _each(self, row: Row, columns: Columns, number: int, *, one_for_all: bool = True) -> list[Any]:
        """The row's grade for each of its documents or candidates: one for all, or a list of as many."""
        value = row.cell(*columns["grade"])
        values = value if isinstance(value, list) else [value] * (number if one_for_all else 1)
        if len(values) != number:
            raise row.error(
                f"{count(len(values), 'grade')} for {count(number, 'passage')}", "List one for each."
            )
        return values

    def _grade(self, row: Row, value: Any) -> float:
        if (grade := grade_of(value, self._settings.grades)) is None:
            raise row.error("the grade is not a number, yes or no", GRADES_REMEDY, value)
        return grade


def _candidate(item: Any, entry: QueryRows, passages: dict[str, str]) -> str | None:
    """The query's candidate that a string stands for, as its id or its text."""
    if isinstance(item, dict):
        return None
    return next((doc for doc in entry.ranked if str(item).strip() in (doc, passages[doc].strip())), None)

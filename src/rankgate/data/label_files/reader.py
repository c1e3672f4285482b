"""A file of queries with their labels: a gold set, a spreadsheet, or another tool's test set."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rankgate.data.corpus.load import Corpus
from rankgate.data.dataset import Dataset, Query
from rankgate.data.label_files.column_checks import refuse_likelier_columns
from rankgate.data.label_files.queries import LabelFile, QueryRows, RawLabel
from rankgate.data.label_matching import Passages, apply_labels, one_ends_the_other, path_parts
from rankgate.data.labels import Labels, StatedLabel, quote_key
from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import some

_SUFFIX = re.compile(
    r"\.(md|mdx|markdown|txt|text|rst|pdf|docx?|x?html?|pptx?|xlsx?|csv|json)$", re.IGNORECASE
)


def read_labelled(file: LabelFile, corpus: Corpus | None) -> Dataset:
    """Return the file's queries, with their labels applied to the corpus.

    With no corpus, the labels meet no passage until they are applied to some.
    """
    passages = Passages(corpus.passages, corpus.metadata) if corpus else None
    refuse_likelier_columns(file, passages)
    slices = file.slices()
    labelled: list[Query] = []
    unlabelled: list[Query] = []
    for name, entry in file.by_id.items():
        query = query_of(name, entry, slices[name], passages, file.path)
        if query.stated:
            labelled.append(query)
        else:
            unlabelled.append(query)

    notes = [file.note(slices)]
    if passages:
        labels = list(chain.from_iterable(query.stated for query in labelled))
        passages.finder.expect({label.quote for label in labels if label.quote})
        labelled = [apply_labels(query, passages) for query in labelled]
        _require_a_match(labelled, passages, file, notes[0])
        has_quotes_in_files = any(label.quote and label.documents and not label.by_id for label in labels)
        if has_quotes_in_files and not passages.by_source:
            notes.append("the corpus names no `source`, so a quote counts in any passage, whatever its file.")
    else:
        labelled = [replace(apply_labels(query, Passages({})), unmatched=[]) for query in labelled]

    labels_hash = digest({name: _hashed_content(entry) for name, entry in file.by_id.items()})
    corpus = corpus or Corpus({}, {}, {}, [])
    return Dataset(
        labelled,
        corpus.passages,
        sources=corpus.sources | {file.path.name: labels_hash},
        unjudged=len(unlabelled),
        skipped_files=corpus.skipped,
        labels_hash=labels_hash,
        metadata=corpus.metadata,
        unlabelled=without_repeats(unlabelled, labelled),
        notes=notes,
        slices_declared=file.declares_slices,
    )


def _require_a_match(queries: list[Query], passages: Passages, file: LabelFile, note: str) -> None:
    """Raise if there are labels, and not one of them meets a passage."""
    if not queries:
        return
    for query in queries:
        if any(doc in passages.texts for doc in query.labels.grades):
            return
    examples = some(passages.by_source or passages.texts, 3)
    remedy = f"Quotes must be word for word, and documents are named like {examples}.\nIt {note}"
    if not passages.by_source:
        remedy += "\nFor labels that name files, give each chunk its `source`."
    if any(columns["answer"] and columns["document"] for columns in file.samples):
        remedy += "\nIf the answers are no quotes, let the documents count: --column unused=answer."
    raise RankgateError("no label matches any passage", remedy, path=file.path)


def without_repeats(unlabelled: Iterable[Query], labelled: Iterable[Query]) -> list[Query]:
    """Return the unlabelled queries whose text is not that of a labelled query or of an earlier one."""
    seen = {fold(query.text) for query in labelled}
    distinct = []
    for query in unlabelled:
        text = fold(query.text)
        if text not in seen:
            seen.add(text)
            distinct.append(query)
    return distinct


def labels_in(entry: QueryRows, passages: Passages | None, path: Path) -> list[StatedLabel]:
    """Return a stated label for each of the query's raw labels, in their order."""
    labelled_documents: list[str] = []
    if passages is None:
        for raw in entry.raw_labels:
            if not raw.quote:
                labelled_documents += raw.documents
    return [_stated_label(raw, passages, labelled_documents, path) for raw in entry.raw_labels]


def query_of(name: str, entry: QueryRows, slices: list[str], passages: Passages | None, path: Path) -> Query:
    """Return the query with what its rows state: each label once, and a person's grade in place of a model's."""
    labels = labels_in(entry, passages, path)
    _refuse_conflicting_grades(labels, [raw.line for raw in entry.raw_labels], path)
    query = Query(name, entry.text, Labels({}, match_all=entry.match_all), slices)
    return with_stated_labels(query, labels)


def _refuse_conflicting_grades(labels: list[StatedLabel], lines: list[int], path: Path) -> None:
    """Raise if people gave one label two grades."""
    first_seen: dict[object, tuple[float, int]] = {}
    for label, line in zip(labels, lines, strict=True):
        if label.judge:
            continue
        first_grade, first_line = first_seen.setdefault(_identity(label), (label.grade, line))
        if first_grade != label.grade:
            cause = f"a label has the grade {label.grade:g}, and {first_grade:g} on line {first_line}"
            raise RankgateError(cause, "Keep one.", path=path, line=line)


def with_stated_labels(query: Query, labels: list[StatedLabel]) -> Query:
    """Return the query with these labels, not yet applied.

    Of several grades for one label the last counts, but a person's counts before any model's.
    """
    graded_by_people = {label.key for label in labels if not label.judge}
    model_grades: dict[str, tuple[str, float]] = {}
    for label in labels:
        if label.judge:
            model_grades[label.key] = (label.judge, label.grade)
        elif label.overrides:
            model_grades[label.key] = label.overrides

    kept: dict[object, StatedLabel] = {}
    for label in labels:
        if not label.judge:
            kept[_identity(label)] = label._replace(overrides=model_grades.get(label.key))
        elif label.key not in graded_by_people:
            kept[_identity(label)] = label

    quotes = [label.quote for label in kept.values() if label.quote and label.grade > 0]
    return replace(query, strings=list(dict.fromkeys(quotes)), stated=list(kept.values()))


def _identity(label: StatedLabel) -> object:
    """Return what makes two labels the same. One quote that is sought in different files is two labels."""
    return (label.key, label.documents) if label.quote else label.key


def _stated_label(
    raw: RawLabel, passages: Passages | None, labelled_documents: list[str], path: Path
) -> StatedLabel:
    documents = tuple(_corpus_spelling(name, passages, path, raw.line) for name in raw.documents)
    are_files = any(_is_file(name, raw.column, passages) for name in documents)
    if raw.quote:
        key = quote_key(raw.quote)
    elif are_files and passages is None:
        key = f"file:{_short_name(documents[0], labelled_documents)}"
    elif are_files and passages is not None and passages.by_source:
        key = f"file:{documents[0]}"
    else:
        key = documents[0]
    by_id = passages is not None and not are_files
    return StatedLabel(key, raw.grade, raw.quote, documents, raw.judge, by_id)


def _is_file(name: str, column: str, passages: Passages | None) -> bool:
    """Return whether the name is a file's rather than a passage's id."""
    if passages and name in passages.texts:
        return False
    if passages and name in passages.by_source:
        return True
    return column == "file" or bool(_SUFFIX.search(name))


def _corpus_spelling(name: str, passages: Passages | None, path: Path, line: int) -> str:
    """Return a file's name or a passage's id as the corpus spells it."""
    if passages is None or name in passages.texts:
        return name
    # pandas writes the id 12 as 12.0 in a column with blanks.
    if name.removesuffix(".0") in passages.texts:
        return name.removesuffix(".0")
    files = passages.files(name)
    if len(files) > 1:
        cause = f"'{name}' could be any of {some(files)}"
        raise RankgateError(cause, "Write its whole path.", path=path, line=line)
    return files[0] if files else name


def _short_name(name: str, labelled_documents: list[str]) -> str:
    """Return what a file goes by when there is no corpus to spell it.

    That is its stem, or its path if the query's labels name a file with the same stem in another folder.
    """
    *folders, stem = path_parts(_SUFFIX.sub("", name))
    for other in labelled_documents:
        *other_folders, other_stem = path_parts(_SUFFIX.sub("", other))
        if other_stem == stem and not one_ends_the_other(folders, other_folders):
            return "/".join([*folders, stem])
    return stem


def _hashed_content(entry: QueryRows) -> list[object]:
    """Return the query's part of the labels' hash, which suites store.

    What the first release could not say is added only where a row says it.
    """
    content: list[object] = [entry.text, entry.strings, entry.match_all, *entry.documents.items()]
    for raw in entry.raw_labels:
        is_graded_quote = not raw.documents and raw.grade > 0 and raw.grade != 1
        if raw.judge or is_graded_quote:
            content.append([raw.quote, raw.documents, raw.grade, raw.judge])
    return content

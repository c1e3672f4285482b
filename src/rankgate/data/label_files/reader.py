"""A file of queries with their labels: a gold set, a spreadsheet, or another tool's test set."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rankgate.data.corpus.load import Corpus
from rankgate.data.dataset import Dataset, Query
from rankgate.data.label_files.column_checks import refuse_likelier_columns
from rankgate.data.label_files.queries import LabelFile, QueryRows, RawLabel
from rankgate.data.label_matching import Passages, apply_labels, path_parts
from rankgate.data.labels import Labels, Stated, quote_key
from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.words import some

_SUFFIX = re.compile(
    r"\.(md|mdx|markdown|txt|text|rst|pdf|docx?|x?html?|pptx?|xlsx?|csv|json)$", re.IGNORECASE
)


def read_labelled(entries: LabelFile, corpus: Corpus | None) -> Dataset:
    """With no corpus, the labels meet no passage until they are applied to some."""
    passages = Passages(corpus.passages, corpus.metadata) if corpus else None
    refuse_likelier_columns(entries, passages)
    slices = entries.slices()
    stated = [query_of(name, e, slices[name], passages, entries.path) for name, e in entries.by_id.items()]
    if passages:
        passages.finder.expect({label.quote for query in stated for label in query.stated if label.quote})
    found = [apply_labels(query, passages or Passages({})) for query in stated if query.stated]
    queries = found if passages else [replace(query, unmatched=[]) for query in found]
    if passages and queries and not any(doc in passages.texts for q in queries for doc in q.labels.grades):
        ids = some(passages.by_source or passages.texts, 3)
        remedy = (
            f"Quotes must be word for word, and documents are named like {ids}.\nIt {entries.note(slices)}"
        )
        remedy += "" if passages.by_source else "\nFor labels that name files, give each chunk its `source`."
        if any(columns["answer"] and columns["document"] for columns in entries.samples):
            remedy += "\nIf the answers are no quotes, let the documents count: --column unused=answer."
        raise RankgateError("no label matches any passage", remedy, path=entries.path)
    notes = [entries.note(slices)]
    in_files = any(each.quote and each.documents and not each.by_id for q in queries for each in q.stated)
    if passages and in_files and not passages.by_source:
        notes.append("the corpus names no `source`, so a quote counts in any passage, whatever its file.")
    content = digest({name: _content(entry) for name, entry in entries.by_id.items()})
    corpus = corpus or Corpus({}, {}, {}, [])
    return Dataset(
        queries,
        corpus.passages,
        corpus.sources | {entries.path.name: content},
        len(stated) - len(queries),
        corpus.skipped,
        labels_hash=content,
        metadata=corpus.metadata,
        unlabelled=without_repeats((query for query in stated if not query.stated), queries),
        notes=notes,
        slices_declared=entries.declares_slices,
    )


def without_repeats(unlabelled: Iterable[Query], labelled: Iterable[Query]) -> list[Query]:
    first = {fold(query.text): query for query in labelled}
    return [query for query in unlabelled if first.setdefault(fold(query.text), query) is query]


def labels_in(entry: QueryRows, passages: Passages | None, path: Path) -> list[Stated]:
    """One for each thing that its rows say, in their order."""
    names = [doc for said in entry.said if not said.quote for doc in said.documents] if not passages else []
    return [_state(said, passages, names, path) for said in entry.said]


def query_of(name: str, entry: QueryRows, slices: list[str], passages: Passages | None, path: Path) -> Query:
    """The query with what its rows state: each label once, and a person's word in place of a model's."""
    labels = list(zip(labels_in(entry, passages, path), (said.line for said in entry.said), strict=True))
    by_people: dict[object, tuple[Stated, int]] = {}
    for label, line in (each for each in labels if not each[0].judge):
        before, earlier = by_people.setdefault(_place(label), (label, line))
        if before.grade != label.grade:
            cause = f"a label has the grade {label.grade:g}, and {before.grade:g} on line {earlier}"
            raise RankgateError(cause, "Keep one.", path=path, line=line)
    return stating(Query(name, entry.text, Labels({}, (), entry.match_all), slices), [s for s, _ in labels])


def stating(query: Query, labels: list[Stated]) -> Query:
    """The query with these labels, not yet applied. The last word on each counts, but a person's before any model's."""
    by_people = {label.key for label in labels if not label.judge}
    by_models = {
        label.key: made
        for label in labels
        if (made := (label.judge, label.grade) if label.judge else label.overrides)
    }
    kept = {
        _place(label): label if label.judge else label._replace(overrides=by_models.get(label.key))
        for label in labels
        if not (label.judge and label.key in by_people)
    }
    strings = list(dict.fromkeys(label.quote for label in kept.values() if label.quote and label.grade > 0))
    return replace(query, strings=strings, stated=list(kept.values()))


def _place(label: Stated) -> object:
    return (label.key, label.documents) if label.quote else label.key


def _state(said: RawLabel, passages: Passages | None, beside: list[str], path: Path) -> Stated:
    documents = tuple(_canonical(name, passages, path, said.line) for name in said.documents)
    are_files = any(_is_file(name, said.column, passages) for name in documents)
    if said.quote:
        key = quote_key(said.quote)
    elif passages is None:
        key = f"file:{_short_name(documents[0], beside)}" if are_files else documents[0]
    else:
        key = f"file:{documents[0]}" if are_files and passages.by_source else documents[0]
    return Stated(key, said.grade, said.quote, documents, said.judge, passages is not None and not are_files)


def _is_file(name: str, column: str, passages: Passages | None) -> bool:
    """What the corpus does not settle, the column's name or a suffix does."""
    if passages and (name in passages.texts or name in passages.by_source):
        return name not in passages.texts
    return column == "file" or bool(_SUFFIX.search(name))


def _canonical(name: str, passages: Passages | None, path: Path, line: int) -> str:
    """A file's name or an id as the corpus spells it. pandas writes the id 12 as 12.0 in a column with blanks."""
    if passages and name not in passages.texts and name.removesuffix(".0") in passages.texts:
        return name.removesuffix(".0")
    files = passages.files(name) if passages and name not in passages.texts else []
    if len(files) > 1:
        cause = f"'{name}' could be any of {some(files)}"
        raise RankgateError(cause, "Write its whole path.", path=path, line=line)
    return files[0] if files else name


def _short_name(name: str, beside: list[str]) -> str:
    """With no corpus to spell it, a file goes by its stem, or by its path if a namesake is labelled beside it."""

    def parts(text: str) -> list[str]:
        return path_parts(_SUFFIX.sub("", text))[::-1]

    own = parts(name)
    namesakes = (other for other in map(parts, beside) if other[0] == own[0])
    differs = any(a != b for other in namesakes for a, b in zip(own, other, strict=False))
    return "/".join(own[::-1]) if differs else own[0]


def _content(entry: QueryRows) -> list[object]:
    """Suites store a hash of this. What the first release could not say is added only where a row says it."""
    more = [
        [said.quote, said.documents, said.grade, said.judge]
        for said in entry.said
        if said.judge or (not said.documents and said.grade > 0 and said.grade != 1)
    ]
    return [entry.text, entry.strings, entry.match_all, *entry.documents.items(), *more]

"""What a pipeline returned, as lists of passages with their labels."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rankgate.backends.calls import Request, Retrieved
from rankgate.data.dataset import Query
from rankgate.data.label_matching import Passages, apply_labels
from rankgate.data.labels import Labels, StatedLabel
from rankgate.data.returned_passages import id_from_text, read_passage
from rankgate.files import digest, digest_texts

_RANDOM_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")
"""A version 4 UUID. Frameworks draw a new one for each chunk whenever they build an index."""


class PipelineRequest(Request):
    """A pipeline's request. A recording keeps no text, so it needs the labels while the passages are there."""

    labelled: Query

    @classmethod
    def of(cls, query: Query) -> PipelineRequest:
        request = cls(query.text, (), query.id)
        request.labelled = query
        return request


class ReturnedPassages(NamedTuple):
    """One query's passages, each under an id of its own, and the labels that they meet."""

    listed: list[str]
    """In order, with repeats."""
    passages: dict[str, Retrieved]
    labels: Labels


def retrieved(item: object) -> Retrieved:
    text, name, metadata = read_passage(item)
    return Retrieved(text, name, metadata, len(text), digest_texts([text]))


def contexts(queries: Sequence[Query], returned: Sequence[Sequence[Retrieved]]) -> list[ReturnedPassages]:
    """Return each query's context. Where different passages share an id, each gets a suffix."""
    names_by_query = []
    variants: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for passages in returned:
        names = [_stable_id(passage) for passage in passages]
        names_by_query.append(names)
        for name, passage in zip(names, passages, strict=True):
            variants[name].add(_variant(passage))
    ambiguous = {name for name, seen in variants.items() if len(seen) > 1}
    return [
        _context(query, passages, names, ambiguous)
        for query, names, passages in zip(queries, names_by_query, returned, strict=True)
    ]


def _context(
    query: Query, passages: Sequence[Retrieved], names: Sequence[str], ambiguous: set[str]
) -> ReturnedPassages:
    listed = []
    unique: dict[str, Retrieved] = {}
    aliases: dict[str, list[str]] = defaultdict(list)
    for name, passage in zip(names, passages, strict=True):
        key = name
        if name in ambiguous:
            key = f"{name}#{digest_texts(_variant(passage))[:8]}"
        listed.append(key)
        unique.setdefault(key, passage)
        if passage.id and passage.id != key:
            aliases[passage.id].append(key)
    return ReturnedPassages(listed, unique, _match_labels(query, unique, aliases))


def labels_hash(query: Query) -> str:
    """Return the hash of what the labels say, whatever passages they were last applied to."""
    return digest([sorted(_stated_labels(query)), query.labels.match_all])


def _stable_id(passage: Retrieved) -> str:
    """Return the passage's own id or, if it has none or a random one, an id made from its text."""
    if passage.id and not _RANDOM_ID.fullmatch(passage.id):
        return passage.id
    return id_from_text(passage.text)


def _variant(passage: Retrieved) -> tuple[str, str]:
    """Return what tells apart two passages with the same id."""
    return passage.hash, passage.metadata.get("source", "")


def _stated_labels(query: Query) -> Iterable[StatedLabel]:
    grades = query.labels.grades
    return query.stated or [StatedLabel(doc, grades[doc], documents=(doc,), by_id=True) for doc in grades]


def _match_labels(
    query: Query, passages: Mapping[str, Retrieved], aliases: Mapping[str, list[str]]
) -> Labels:
    """Return the query's labels, applied to these passages.

    A label that names an id is met by every passage that came with that id. `aliases` gives their keys.
    """
    if aliases:
        stated = [_with_aliases(label, aliases) for label in _stated_labels(query)]
        query = replace(query, stated=stated)
    texts = {key: passage.text for key, passage in passages.items() if passage.text.strip()}
    metadata = {key: passages[key].metadata for key in texts}
    return apply_labels(query, Passages(texts, metadata)).labels


def _with_aliases(label: StatedLabel, aliases: Mapping[str, list[str]]) -> StatedLabel:
    documents = list(label.documents)
    for doc in label.documents:
        documents += aliases.get(doc, ())
    return label._replace(documents=tuple(documents))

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

_RANDOM = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}")
"""A version 4 UUID. Frameworks draw a new one for each chunk whenever they build an index."""


class Asked(Request):
    """A pipeline's request. A recording keeps no text, so it needs the labels while the passages are there."""

    labelled: Query

    @classmethod
    def of(cls, query: Query) -> Asked:
        request = cls(query.text, (), query.id)
        request.labelled = query
        return request


class Context(NamedTuple):
    """One query's passages, each under an id of its own, and the labels that they meet."""

    listed: list[str]
    """In order, with repeats."""
    passages: dict[str, Retrieved]
    labels: Labels


def retrieved(item: object) -> Retrieved:
    text, name, metadata = read_passage(item)
    return Retrieved(text, name, metadata, len(text), digest_texts([text]))


def contexts(queries: Sequence[Query], returned: Sequence[Sequence[Retrieved]]) -> list[Context]:
    """Where different passages share an id, each gets a suffix."""
    names = [[_name(each) for each in passages] for passages in returned]
    variants: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for row, passages in zip(names, returned, strict=True):
        for name, each in zip(row, passages, strict=True):
            variants[name].add(_variant(each))
    found = []
    for query, row, passages in zip(queries, names, returned, strict=True):
        unique: dict[str, Retrieved] = {}
        listed = []
        aliases: dict[str, list[str]] = defaultdict(list)
        for name, each in zip(row, passages, strict=True):
            key = name if len(variants[name]) == 1 else f"{name}#{digest_texts(_variant(each))[:8]}"
            listed.append(key)
            unique.setdefault(key, each)
            if each.id and each.id != key:
                aliases[each.id].append(key)
        found.append(Context(listed, unique, _labels(query, unique, aliases)))
    return found


def labels_hash(query: Query) -> str:
    """Of what the labels say, whatever passages they were last applied to."""
    return digest([sorted(_stated(query)), query.labels.match_all])


def _name(passage: Retrieved) -> str:
    return passage.id if passage.id and not _RANDOM.fullmatch(passage.id) else id_from_text(passage.text)


def _variant(passage: Retrieved) -> tuple[str, str]:
    return passage.hash, passage.metadata.get("source", "")


def _stated(query: Query) -> Iterable[StatedLabel]:
    grades = query.labels.grades
    return query.stated or [StatedLabel(doc, grades[doc], documents=(doc,), by_id=True) for doc in grades]


def _labels(query: Query, passages: Mapping[str, Retrieved], aliases: Mapping[str, list[str]]) -> Labels:
    """A label that names an id is met by every passage that came with that id."""
    if aliases:
        stated = [
            each._replace(
                documents=(*each.documents, *(key for doc in each.documents for key in aliases.get(doc, ())))
            )
            for each in _stated(query)
        ]
        query = replace(query, stated=stated)
    texts = {key: each.text for key, each in passages.items() if each.text.strip()}
    return apply_labels(query, Passages(texts, {key: passages[key].metadata for key in texts})).labels

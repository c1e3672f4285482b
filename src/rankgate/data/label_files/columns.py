"""Which column of a record is read as what."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from rankgate.data.label_files.layouts import LAYOUTS, ROLES, Layout, column_name, role_name
from rankgate.words import some

LABELLING = ("evidence", "answer", "document", "candidates", "positive")
_OURS = Layout("", "", {})
_POOLS = ("candidates", "positive", "negative", "corpus")
_TAKE_SEVERAL = ("unused", "negative", "dimensions")
_READ_AS = {
    "query": "the query",
    "id": "its id",
    "evidence": "quotes",
    "answer": "quotes",
    "document": "files or passage ids",
    "grade": "grades",
    "match": "any or all",
    "judge": "the model that made the label",
    "dimensions": "slices",
    "candidates": "ranked candidates",
    "positive": "relevant passages",
    "negative": "irrelevant passages",
    "corpus": "the corpus",
}


@dataclass(frozen=True, eq=False)
class Columns:
    roles: dict[str, list[str]]
    """The columns that are read, by role."""
    chosen: Collection[str]
    """The roles that the user mapped."""
    dismissed: Collection[str]
    """The columns that the user said to leave out."""
    unused: list[str]
    unknown: list[str]
    """The unused columns that neither the user nor the layout accounts for."""
    layout: Layout

    def __getitem__(self, role: str) -> list[str]:
        return self.roles.get(role, [])


def choose_columns(names: Collection[str], mapping: Mapping[str, str], *, has_corpus: bool) -> Columns:
    """The user's mapping comes first, then our own names, then the layout of the tool that wrote the file."""
    mapped = mapped_columns(mapping)
    dismissed = mapped.pop("unused", [])
    roles = {role: found for role, given in mapped.items() if (found := [n for n in given if n in names])}
    free = [name for name in names if name and all(name not in each for each in (dismissed, *roles.values()))]
    for role, known in ROLES.items():
        if role not in roles and (found := [name for name in known if name in free][:1]):
            roles[role] = found
    layout = next((each for each in LAYOUTS if set(each.marks.split()) <= set(names)), _OURS)
    for role, pattern in layout.roles.items():
        if role not in roles and (found := [name for name in free if re.fullmatch(pattern, name)]):
            roles[role] = found

    if "answer" in mapped and "evidence" not in mapped and "answer" in roles:
        roles["evidence"] = roles.pop("answer")
        mapped["evidence"] = []
    if has_corpus:  # The passages to rank are the corpus's, and the file's own can only say which are right.
        if "positive" in roles and not ("evidence" in roles or "document" in roles):
            roles["evidence"] = roles["positive"]
        roles = {role: found for role, found in roles.items() if role not in _POOLS}
    if "evidence" in roles or "positive" in roles or "document" in mapped:
        roles.pop("answer", None)
    # With nothing to grade, `relevant` or `label` may hold the labels themselves. A `rating` may be of the answer.
    stray_rating = roles.get("grade") == ["rating"] and "document" not in roles and "grade" not in mapped
    if stray_rating or roles.keys().isdisjoint(LABELLING):
        roles.pop("grade", None)
    used = {name for found in roles.values() for name in found}
    unused = [name for name in names if name not in used]
    accounted = {*dismissed, *layout.others.split(), *(layout.roles.values() if has_corpus else ())}
    return Columns(
        roles, set(mapped), dismissed, unused, [name for name in unused if name not in accounted], layout
    )


def mapped_columns(mapping: Mapping[str, str]) -> dict[str, list[str]]:
    """`unused`, `negative` and `dimensions` take several columns, with commas between them."""
    roles = {role_name(role): names for role, names in mapping.items()}
    return {
        role: list(map(column_name, names.split(",") if role in _TAKE_SEVERAL else [names]))
        for role, names in roles.items()
    }


def describe(shapes: Iterable[Columns], slices: Collection[str]) -> str:
    """One line on how a file was read. Its records may differ in their columns."""
    read: dict[str, str] = {}
    unused: dict[str, None] = {}
    layout = ""
    for columns in shapes:
        read |= {name: _READ_AS[role] for role in _READ_AS for name in columns[role]}
        unused |= dict.fromkeys(filter(None, columns.unused))
        layout = layout or columns.layout.name
    read |= {name: "slices" for name in unused if name in slices}
    parts = [
        f"{some((name for name in read if read[name] == role), 8)} as {role}"
        for role in dict.fromkeys(read.values())
    ]
    rest = some((name for name in unused if name not in read), 12)
    return f"read {'; '.join(parts)}{layout and f' ({layout} layout)'}.{rest and f' Not used: {rest}.'}"

"""Which column of a record is read as what."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

from rankgate.data.label_files.layouts import LAYOUTS, ROLES, Layout, column_name, role_name
from rankgate.words import some

LABELLING = ("evidence", "answer", "document", "candidates", "positive")
"""The roles of the columns that can hold labels."""
_NO_LAYOUT = Layout("", "", {})
_PASSAGE_ROLES = ("candidates", "positive", "negative", "corpus")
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
    """How the columns of a record are read. `columns[role]` lists those in a role, and may be empty."""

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
    """Return how to read a record with these columns, given the user's mapping."""
    mapped = mapped_columns(mapping)
    dismissed = mapped.pop("unused", [])
    chosen = set(mapped)
    layout = _layout_of(names)
    roles = _assign_roles(names, mapped, dismissed, layout)

    if "answer" in chosen and "evidence" not in chosen and "answer" in roles:
        roles["evidence"] = roles.pop("answer")
        chosen.add("evidence")
    if has_corpus:  # The passages to rank are the corpus's, and the file's own can only say which are right.
        if "positive" in roles and not ("evidence" in roles or "document" in roles):
            roles["evidence"] = roles["positive"]
        for role in _PASSAGE_ROLES:
            roles.pop(role, None)
    if "evidence" in roles or "positive" in roles or "document" in chosen:
        roles.pop("answer", None)
    # With nothing to grade, `relevant` or `label` may hold the labels themselves. A `rating` may be of the answer.
    stray_rating = roles.get("grade") == ["rating"] and "document" not in roles and "grade" not in chosen
    if stray_rating or roles.keys().isdisjoint(LABELLING):
        roles.pop("grade", None)

    used = set(chain.from_iterable(roles.values()))
    unused = [name for name in names if name not in used]
    accounted_for = {*dismissed, *layout.others.split()}
    if has_corpus:
        accounted_for.update(layout.roles.values())
    unknown = [name for name in unused if name not in accounted_for]
    return Columns(roles, chosen, dismissed, unused, unknown, layout)


def _layout_of(names: Collection[str]) -> Layout:
    """Return the layout of the tool that wrote a file with these columns."""
    for layout in LAYOUTS:
        if set(layout.marks.split()) <= set(names):
            return layout
    return _NO_LAYOUT


def _assign_roles(
    names: Collection[str], mapped: dict[str, list[str]], dismissed: list[str], layout: Layout
) -> dict[str, list[str]]:
    """Return the columns of each role. The user's mapping comes first, then our own names, then the layout's."""
    roles = {}
    taken = set(dismissed)
    for role, wanted in mapped.items():
        present = [name for name in wanted if name in names]
        if present:
            roles[role] = present
            taken.update(present)

    free = [name for name in names if name and name not in taken]
    for role, known_names in ROLES.items():
        present = [name for name in known_names if name in free]
        if present:
            roles.setdefault(role, present[:1])
    for role, pattern in layout.roles.items():
        present = [name for name in free if re.fullmatch(pattern, name)]
        if present:
            roles.setdefault(role, present)
    return roles


def mapped_columns(mapping: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the columns that the user gave each role. Some roles take several, with commas between them."""
    mapped = {}
    for key, value in mapping.items():
        role = role_name(key)
        names = value.split(",") if role in _TAKE_SEVERAL else [value]
        mapped[role] = [column_name(name) for name in names]
    return mapped


def describe(shapes: Iterable[Columns], slices: Collection[str]) -> str:
    """Return one line on how a file was read. Its records may differ in their columns."""
    read_as: dict[str, str] = {}
    unused: list[str] = []
    layout = ""
    for columns in shapes:
        for role, meaning in _READ_AS.items():
            for name in columns[role]:
                read_as[name] = meaning
        unused += [name for name in columns.unused if name]
        layout = layout or columns.layout.name
    for name in unused:
        if name in slices:
            read_as[name] = "slices"

    names_by_meaning: dict[str, list[str]] = {}
    for name, meaning in read_as.items():
        names_by_meaning.setdefault(meaning, []).append(name)
    parts = [f"{some(names, 8)} as {meaning}" for meaning, names in names_by_meaning.items()]
    line = f"read {'; '.join(parts)}"
    line += f" ({layout} layout)." if layout else "."
    not_used = [name for name in dict.fromkeys(unused) if name not in read_as]
    if not_used:
        line += f" Not used: {some(not_used, 12)}."
    return line

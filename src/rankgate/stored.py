"""The shape of every file that users commit: a versioned header line, then one record a line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rankgate.errors import RankgateError
from rankgate.files import open_text, read_json_lines, write_text

VERSION = 3
"""Shared by all formats, so that a release has one."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def as_json(self) -> str:
        """In ASCII, which holds even text that is not valid Unicode."""
        return json.dumps(self.model_dump())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.model_validate(json.loads(text))


H = TypeVar("H", bound=Record)
R = TypeVar("R", bound=Record)
T = TypeVar("T", bound=Record)
Plain: TypeAlias = dict[str, Any]
Migration: TypeAlias = Callable[[Plain, list[Plain]], tuple[Plain, list[Plain]]]
"""From one version's header and rows to the next one's, a row for a row."""

_RESTORE = "Restore it from version control."
_CONFLICT = re.compile(r"(?ms)^<{7}[^\n]*\n(.*?)(?:^\|{7}.*?)?^={7}\r?\n(.*?)^>{7}[^\n]*")


@dataclass(frozen=True)
class Format(Generic[H, R]):
    name: str
    header: type[H]
    row: type[R]
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    """By the version that each starts from. A version that has none needs no change."""
    spaced: bool = False
    """Whether records stand a blank line apart, which lets git merge changes to neighbours."""

    def read(self, path: Path, text: str | None = None) -> tuple[H, list[R]]:
        """`text` stands in for the file's content, as for a version from git."""
        first, *others = self.read_merged(path, text)
        if others:
            raise RankgateError("it holds both sides of a merge", "Take one side.", path=path)
        return first

    def read_merged(self, path: Path, text: str | None = None) -> list[tuple[H, list[R]]]:
        """Each side that a merge left in the file, between conflict markers or one after the other."""
        if text is None:
            with open_text(path) as file:
                text = file.read()
        sides = [text]
        if "\n=======" in text:
            sides = [_CONFLICT.sub(r"\1", text), _CONFLICT.sub(r"\2", text)]
        parts: list[list[tuple[int, Plain]]] = []
        for side in sides:
            # An empty file is refused for its lack of a header.
            lines = list(read_json_lines(path, side)) or [(1, {})]
            for index, (number, line) in enumerate(lines):
                if index == 0 or "format" in line:
                    parts.append([])
                parts[-1].append((number, line))
        return [self._parse(path, part) for part in parts]

    def text(self, header: H, rows: Iterable[R]) -> str:
        first = {"format": self.name, "version": VERSION, **header.model_dump(mode="json", exclude_none=True)}
        lines = [
            json.dumps(
                row.model_dump(mode="json", exclude_defaults=True), ensure_ascii=False, separators=(",", ":")
            )
            for row in rows
        ]
        return ("\n\n" if self.spaced else "\n").join([json.dumps(first, ensure_ascii=False), *lines]) + "\n"

    def write(self, path: Path, header: H, rows: Iterable[R]) -> None:
        write_text(path, self.text(header, rows))

    def _parse(self, path: Path, lines: list[tuple[int, Plain]]) -> tuple[H, list[R]]:
        start, header = lines[0]
        numbers = [number for number, _ in lines[1:]]
        rows = [row for _, row in lines[1:]]
        version = header.get("version")
        if header.get("format") != self.name or type(version) is not int or version < 1:
            raise RankgateError(f"this is not a {self.name} file", _RESTORE, path=path, line=start)
        if version > VERSION:
            raise LaterVersionError(
                f"format version {version}, but this rankgate reads up to version {VERSION}",
                "Upgrade pytest-rankgate.",
                path=path,
                line=start,
            )
        try:
            for step in range(version, VERSION):
                if step in self.migrations:
                    header, rows = self.migrations[step](header, rows)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise RankgateError(f"damaged version {version} file ({error!r})", _RESTORE, path=path) from None
        parsed_header = _validate(self.header, header, path, start)
        parsed_rows = [
            _validate(self.row, row, path, number) for number, row in zip(numbers, rows, strict=True)
        ]
        return parsed_header, parsed_rows


class LaterVersionError(RankgateError):
    """A file from a later release. It is never overwritten."""


def is_ours(path: Path) -> bool:
    """Whether rankgate wrote this file. A user's own files may share a folder with ours."""
    try:
        with open_text(path) as file:
            return '{"format": "rankgate ' in file.read(200)
    except RankgateError:
        return False


def _validate(model: type[T], data: Plain, path: Path, line: int) -> T:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"damaged record ({'.'.join(map(str, problem['loc']))}: {problem['msg']})"
        raise RankgateError(cause, _RESTORE, path=path, line=line) from None

"""The shape of every file that users commit: a versioned header line, then one record a line."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rankgate.errors import RankgateError
from rankgate.files import read_json_lines, write_text


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


H = TypeVar("H", bound=Record)
R = TypeVar("R", bound=Record)
T = TypeVar("T", bound=Record)

_RESTORE = "Restore it from version control, or delete it and record it again."


@dataclass(frozen=True)
class Format(Generic[H, R]):
    name: str
    version: int
    header: type[H]
    row: type[R]

    def read(self, path: Path, text: str | None = None) -> tuple[H, list[R]]:
        """`text` stands in for the file's content, as for a version from git."""
        lines = read_json_lines(path, text)
        number, first = next(lines, (1, {}))
        if first.get("format") != self.name:
            raise RankgateError(f"this is not a {self.name} file", _RESTORE, path=path, line=number)
        if first.get("version") != self.version:
            cause = f"format version {first.get('version')}, but this rankgate reads version {self.version}"
            raise RankgateError(cause, "Upgrade pytest-rankgate.", path=path, line=number)
        header = _parse(self.header, first, path, number)
        return header, [_parse(self.row, row, path, number) for number, row in lines]

    def write(self, path: Path, header: H, rows: Iterable[R]) -> None:
        first = {"format": self.name, "version": self.version, **header.model_dump(mode="json")}
        lines = [first, *(row.model_dump(mode="json", exclude_defaults=True) for row in rows)]
        write_text(path, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))


def is_ours(path: Path) -> bool:
    """Whether rankgate wrote this file. A user's own files may share a folder with ours."""
    try:
        return str(next(read_json_lines(path))[1].get("format")).startswith("rankgate ")
    except (RankgateError, StopIteration):
        return False


def _parse(model: type[T], data: dict[str, Any], path: Path, line: int) -> T:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"damaged record ({'.'.join(map(str, problem['loc']))}: {problem['msg']})"
        raise RankgateError(cause, _RESTORE, path=path, line=line) from None

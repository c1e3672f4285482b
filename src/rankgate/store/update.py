"""Changing a suite's stored files: all of them, or none."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.files import open_text, write_text
from rankgate.stored import Format, Record

# Where two branches add lines in one place, git keeps both; the readers take repeated lines as two sides.
_MERGED_BY_UNION = [
    ("baselines", "*/*/*.jsonl"),
    ("baselines", "limits.jsonl"),
    ("fixtures", "known_regressions.yaml"),
    ("fixtures/candidates", "*.jsonl"),
    ("fixtures/recorded", "*.jsonl"),
]
"""Each folder that gets a .gitattributes, with a pattern for it."""


class Edit(Record):
    """A file's next content, as one gate sees it. Gates in other processes may change its other lines."""

    name: str
    text: str | None
    """The whole file, or the header that `rows` follow. None deletes it."""
    rows: dict[str, str] = {}
    changed: list[str] = []
    """The names of the rows that this gate wrote or removed."""

    @classmethod
    def of_rows(
        cls,
        name: str,
        form: Format[Any, Any],
        header: Record,
        rows: Mapping[str, Record],
        changed: Iterable[str],
    ) -> Edit:
        first, *texts = form.text(header, rows.values()).rstrip("\n").split("\n\n")
        return cls(name=name, text=first, rows=dict(zip(rows, texts, strict=True)), changed=list(changed))


def combine(edits: Iterable[Edit]) -> dict[str, str | None]:
    """Return each file's text after all of its edits. None stands for a file that is deleted."""
    headers: dict[str, str | None] = {}
    rows: dict[str, dict[str, str]] = {}
    for edit in edits:
        # An edit that only removes rows carries the old header, which must not replace a new one.
        only_removes = edit.changed and edit.rows.keys().isdisjoint(edit.changed)
        if not (only_removes and edit.name in headers):
            headers[edit.name] = edit.text
        kept = rows.setdefault(edit.name, dict(edit.rows))
        for name in edit.changed:
            if name in edit.rows:
                kept[name] = edit.rows[name]
            else:
                kept.pop(name, None)
    return {name: header and _joined(header, rows[name]) for name, header in headers.items()}


def _joined(header: str, rows: Mapping[str, str]) -> str:
    return "\n\n".join([header.rstrip("\n"), *(rows[name] for name in sorted(rows))]) + "\n"


def apply(root: Path, files: Mapping[str, str | None]) -> None:
    """Write these files, and delete those with no text.

    They are staged outside the stored folders, and a list of them is written last. A process that is killed
    before that has changed nothing, and one killed after it leaves the rest for the next run to finish.
    """
    rules = _merge_rules(root, [name for name, text in files.items() if text])
    staging = Cache(root / ".rankgate")
    with staging.lock("update"):
        _finish(root)
        folder = staging.folder("update") / "files"
        steps = []
        shutil.rmtree(folder, ignore_errors=True)
        for number, (name, text) in enumerate({**files, **rules}.items()):
            if text is not None:
                _require_writable(root / name)
                write_text(folder / str(number), text)
            steps.append([name, None if text is None else str(number)])
        write_text(folder / "steps.json", json.dumps(steps))
        _finish(root)


def _merge_rules(root: Path, written: list[str]) -> dict[str, str]:
    """Return each .gitattributes that lacks a rule for these files, with the rule added."""
    texts: dict[str, str] = {}
    for folder, pattern in _MERGED_BY_UNION:
        if not any(fnmatch(file, f"{folder}/{pattern}") for file in written):
            continue
        name = f"{folder}/.gitattributes"
        lines = (texts[name] if name in texts else _text_or_nothing(root / name)).splitlines()
        # A rule of the user's own for the same files stays as it is.
        if not any(line.split()[:1] == [pattern] for line in lines):
            texts[name] = "\n".join([*lines, f"{pattern} merge=union"]) + "\n"
    return texts


def _text_or_nothing(path: Path) -> str:
    if not path.is_file():
        return ""
    with open_text(path) as file:
        return file.read()


def finish_interrupted(root: Path) -> None:
    if (root / ".rankgate/update/files/steps.json").exists():
        with Cache(root / ".rankgate").lock("update"):
            _finish(root)


def _finish(root: Path) -> None:
    folder = root / ".rankgate/update/files"
    if not (folder / "steps.json").exists():
        return
    for name, staged in json.loads((folder / "steps.json").read_bytes()):
        try:
            if staged is None:
                (root / name).unlink(missing_ok=True)
            elif (folder / staged).exists():
                target = (root / name).resolve()
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(folder / staged, target)
        except OSError as error:
            remedy = "Check the folder's permissions and free space. The next run finishes the update."
            raise RankgateError(f"cannot be written ({error.strerror})", remedy, path=root / name) from None
    shutil.rmtree(folder)


def _require_writable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise RankgateError("cannot be written, so nothing was", "Check the folder's permissions.", path=path)

"""Reading users' files with line numbers, and writing ours atomically."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rankgate.errors import RankgateError

MAX_LINE_CHARS = 16_000_000
MAX_GZIP_RATIO = 200
_BLOCK_CHARS = 1 << 16
_ONE_OBJECT_PER_LINE = "Each line must be one JSON object (JSON Lines)."


class _Gzip(gzip.GzipFile):
    """A gzip file with a limit on what it unpacks to.

    Text packs to about a tenth. A file that unpacks to far more would only fill the memory.
    """

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size >= 0:
            return super().read(size)
        blocks = []
        while block := self.read1(1 << 20):
            blocks.append(block)
        return b"".join(blocks)

    def read1(self, size: int = -1) -> bytes:
        if self.myfileobj and self.tell() > max(8_000_000, MAX_GZIP_RATIO * self.myfileobj.tell()):
            cause = f"it unpacks to more than {MAX_GZIP_RATIO} times its size, which is the limit"
            raise RankgateError(cause, "If it is sound, unpack it first.", path=self.name)
        return super().read1(size)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open UTF-8 text, gzipped if its name says so, and explain any failure to read it."""
    try:
        raw = _Gzip(path) if path.suffix.lower() == ".gz" else path.open("rb")
        with io.TextIOWrapper(raw, encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise RankgateError("this is not UTF-8 text", "Save the file as UTF-8.", path=path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RankgateError(f"damaged gzip file ({error})", "Copy or compress it again.", path=path) from None
    except OSError as error:
        raise RankgateError(f"cannot be read ({error.strerror})", "Check the path.", path=path) from None


def read_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield blocks of whole lines, each with the number of its first line and without its last line break."""
    number = 1
    with open_text(path) as file:
        while block := file.read(_BLOCK_CHARS):
            rest_of_line = file.readline(MAX_LINE_CHARS)
            block = (block + rest_of_line).removesuffix("\n")
            if len(rest_of_line) == MAX_LINE_CHARS:
                cause = f"the line is longer than the limit of {MAX_LINE_CHARS:,} characters"
                line = number + block.count("\n")
                raise RankgateError(cause, "Put one record on each line.", path=path, line=line)
            yield number, block
            number += block.count("\n") + 1


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    for first, block in read_blocks(path):
        yield from enumerate(block.split("\n"), first)


def read_json_lines(path: Path, text: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its line's number. If `text` is given, it stands in for the file's content."""
    lines = read_lines(path) if text is None else enumerate(text.removeprefix("\ufeff").split("\n"), 1)
    for number, line in lines:
        if not line or line.isspace():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _invalid_json_error(error, line, path, number) from None
        if not isinstance(row, dict):
            raise RankgateError("the line is not a JSON object", _ONE_OBJECT_PER_LINE, path=path, line=number)
        yield number, row


def _invalid_json_error(error: Exception, line: str, path: Path, number: int) -> RankgateError:
    if line.startswith("version https://git-lfs"):
        cause = "this is a Git LFS pointer, not the file itself"
        return RankgateError(cause, "Fetch it with `git lfs pull`.", path=path)
    if line.startswith("<<<<<<<"):
        why = "a merge conflict"
        remedy = "Resolve the conflict."
    elif line.strip() == "[":
        why = "an array over several lines"
        remedy = "Put one object on each line, or name the file .json."
    else:
        why = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
        remedy = _ONE_OBJECT_PER_LINE
    return RankgateError(f"invalid JSON ({why})", remedy, path=path, line=number)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that no reader or crash sees half of it."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot be written ({error.strerror})"
        raise RankgateError(cause, "Check the folder's permissions and free space.", path=path) from None


def digest_texts(texts: Iterable[str]) -> str:
    """Return a hash of a sequence of texts, which also covers where each one ends."""
    hasher = hashlib.sha256()
    for text in texts:
        data = text.encode("utf-8", "surrogatepass")
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:24]


def digest(value: object) -> str:
    """Return a hash of plain data."""
    return digest_texts([json.dumps(value, sort_keys=True)])


def short_hash(text: str) -> str:
    """Return a hash of a name or a label, to which letter case and white space make no difference."""
    return digest_texts([" ".join(text.casefold().split())])[:6]

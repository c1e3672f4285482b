"""YAML files read into validated settings, with errors that point at a line."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from rankgate.errors import RankgateError
from rankgate.files import open_text
from rankgate.words import slug, suggest

MAX_CHARS = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32


def _known_version(version: int) -> int:
    if version != 1:
        raise ValueError(f"this rankgate reads version 1, not {version}; upgrade pytest-rankgate")
    return version


def _safe_name(name: str) -> str:
    if name != slug(name):
        raise ValueError(f"a name becomes a file name, so write it like '{slug(name)}'")
    return name


T = TypeVar("T")
Version = Annotated[int, AfterValidator(_known_version)]
Name = Annotated[str, AfterValidator(_safe_name)]
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


@dataclass(frozen=True)
class Limit:
    """Marks a setting as a limit, which is stored, and loosened only with a reason."""

    strictness: Callable[[Any, Any, str], float]
    """From a value (None where it is unset), its section and its entry's name: the higher, the less it allows."""
    by: Literal["", "figure", "scorer"] = ""
    """What the entries are, where the setting is a mapping of limits."""
    restore: Callable[[Any], Any] = lambda value: value
    """From a stored value to the setting's own type."""


def _at_most(value: float | None, *_: object) -> float:
    return -math.inf if value is None else -value


def _at_least(value: float | None, *_: object) -> float:
    return -math.inf if value is None else value


AT_MOST = Limit(_at_most)
AT_LEAST = Limit(_at_least)
REQUIRED = Limit(lambda value, *_: bool(value))


class _UnknownKeyError(ValueError):
    def __init__(self, key: str, known: Sequence[str]) -> None:
        super().__init__(f"unknown key '{key}'")
        self.key = key
        self.remedy = suggest(key, known)


class Settings(BaseModel):
    """A section of a config file. A mistyped key is an error, never a silent default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:
            return {}
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise _UnknownKeyError(key, list(cls.model_fields))
        return data


S = TypeVar("S", bound=Settings)


class Document:
    """A parsed YAML file.

    Values stay the strings that were typed until a setting asks for a number, so `no`, `007` and `1e3`
    survive as ids. Only values under `args`, which go to the user's own code, are typed as in JSON.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._values_read = 0
        with open_text(path) as file:
            text = file.read(MAX_CHARS + 1)
        if len(text) > MAX_CHARS:
            raise self._too_large()
        try:
            self._root = yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            problem = getattr(error, "problem", None) or getattr(error, "reason", "")
            mark = getattr(error, "problem_mark", None)
            line = mark.line + 1 if mark else None
            remedy = "Indent with spaces, and put quotes around values that hold ': ' or '#'."
            raise RankgateError(f"invalid YAML ({problem})", remedy, path=path, line=line) from None
        except RecursionError:
            raise self._too_large() from None
        data = {} if self._root is None else self._plain(self._root, 0, typed=False)
        if not isinstance(data, dict):
            raise self.error((), "the file is not a mapping", "Write one 'key: value' on each line.")
        self.data: dict[str, Any] = data

    def parse(self, model: type[S]) -> S:
        return validate(model, self.data, self)

    def error(self, location: Sequence[str | int], cause: str, remedy: str) -> RankgateError:
        """Return an error at the line of the deepest part of `location` that the file has."""
        node = self._root
        line = 1
        for step in location:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == step:
                        node = value
                        line = key.start_mark.line + 1
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line + 1
        return RankgateError(cause, remedy, path=self.path, line=line)

    def _too_large(self) -> RankgateError:
        limits = f"{MAX_CHARS:,} characters, {MAX_VALUES:,} values, {MAX_DEPTH} levels"
        return RankgateError(f"past the limits of a config file ({limits})", "Shorten it.", path=self.path)

    def _plain(self, node: yaml.Node, depth: int, *, typed: bool) -> Any:
        """Return a node as lists, dicts and strings. If `typed`, unquoted numbers and booleans are parsed."""
        self._values_read += 1
        if self._values_read > MAX_VALUES or depth > MAX_DEPTH:
            raise self._too_large()
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1, typed=typed) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._plain_mapping(node, depth, typed=typed)
        if node.tag.endswith(":null"):
            return None
        if typed and isinstance(node, yaml.ScalarNode) and node.style is None:
            with suppress(ValueError):
                return json.loads(node.value.lower())
        return node.value

    def _plain_mapping(self, node: yaml.MappingNode, depth: int, *, typed: bool) -> dict[str, Any]:
        """Return a mapping's own keys, on top of those that it merges in with `<<`."""
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            name = str(key.value)
            item = self._plain(value, depth + 1, typed=typed or name == "args")
            if name == "<<" and isinstance(item, dict):
                merged |= item
            elif name in own:
                line = key.start_mark.line + 1
                raise RankgateError(f"'{name}' is given twice", "Keep one.", path=self.path, line=line)
            else:
                own[name] = item
        return merged | own


def validate(model: type[S], data: dict[str, Any], source: Document | None = None) -> S:
    """Return the data as settings. An error names the first problem, at its line in `source`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
    location, cause, remedy = _explain(problem)
    if source:
        raise source.error(location, cause, remedy)
    raise RankgateError(cause, remedy)


def _explain(problem: Mapping[str, Any]) -> tuple[Sequence[str | int], str, str]:
    """Return the location, the cause and the remedy of one of pydantic's errors."""
    location = problem["loc"]
    name = ".".join(str(step) for step in location if step != "[key]")
    raised = problem.get("ctx", {}).get("error")  # By one of our validators.
    if isinstance(raised, _UnknownKeyError):
        cause = f"{raised} in {name}" if name else str(raised)
        return (*location, raised.key), cause, raised.remedy
    if problem["type"] == "missing":
        return location, f"'{name}' is missing", "Add it."

    cause = str(raised or problem["msg"])
    if name:
        cause = f"{name}: {cause}"
    if not raised and isinstance(problem["input"], str):
        cause += f" (found '{problem['input']}')"
    return location, cause, "Correct the value."

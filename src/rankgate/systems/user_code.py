"""What the kinds that run the user's own code share: loading it, and knowing what it depends on."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import JsonValue, PositiveFloat

from rankgate.config import OneOrMore
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.processes.user_code import UserCode, current_mode
from rankgate.processes.user_code.frameworks import Role
from rankgate.systems.cache.keys import installed_version
from rankgate.systems.live import Dependencies, LiveSystem, ScorerSettings

_GENERATED = {"__pycache__", ".git", ".venv", ".rankgate", ".pytest_cache"}


class CodeSettings(ScorerSettings):
    code: str
    args: dict[str, JsonValue] = {}
    import_path: OneOrMore[str] = []
    depends_on: OneOrMore[str] | None = None
    timeout: PositiveFloat | None = None

    transport = ScorerSettings.transport | {"timeout"}
    operational = ScorerSettings.operational | {"import_path", "depends_on"}


class Code(LiveSystem):
    """A scorer or pipeline that is the user's own Python code."""

    settings: CodeSettings
    is_code = True
    role: ClassVar[Role]
    shape: ClassVar[str]
    """What `code` may name."""

    def __init__(self, name: str, settings: CodeSettings, home: Home) -> None:
        super().__init__(name, settings, home)
        self._mode = current_mode()

    @cached_property
    def code(self) -> UserCode:
        settings = self.settings
        return UserCode(settings.code, self.home.also(settings.import_path), settings.timeout, self._mode)

    @property
    def watched(self) -> bool:
        return self._mode == "worker"

    def newly_opened(self) -> list[Path]:
        return self.code.newly_opened()

    def variables_read(self) -> Collection[str]:
        return self.code.variables_read()

    def imported_modules(self) -> Collection[str]:
        return self.code.imported_modules()

    def dependencies(self, *, fetch: bool = True) -> Dependencies | None:
        """Code can depend on anything, so it is cached only when it says what it depends on, and is watched."""
        if fetch and (self.settings.depends_on is None or not self.watched):
            return None
        files = dict(self.code.sources)
        libraries = []
        for entry in self.settings.depends_on or ():
            found = self._files_matching(entry)
            if found:
                files |= found
            elif installed_version(entry):
                libraries.append(entry)
            elif fetch:
                cause = f"{self.noun} '{self.name}' depends on '{entry}', which is no file and no installed package"
                raise RankgateError(cause, "Correct depends_on in its YAML file.")
        return Dependencies(files, libraries, complete=False)

    def load(self) -> None:
        _ = self.function

    @cached_property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] | None = self.code.load(self.role, self.settings.args)
        if not function:
            cause = f"'{self.settings.code}' cannot be called"
            raise RankgateError(cause, f"Name {self.shape}.", path=self.code.file)
        if self.role == "scorer" and not self.code.loaded.takes_two:
            remedy = "A scorer takes (query, docs). If it is a pipeline, use --pipeline or `kind: pipeline`."
            raise RankgateError(f"'{self.settings.code}' cannot be called with a query and documents", remedy)
        return function

    def _files_matching(self, pattern: str) -> dict[str, Path]:
        """Return the files that an entry of `depends_on` names, from the first folder that has any."""
        anchor = Path(pattern).anchor
        relative_pattern = pattern.removeprefix(anchor)
        folders = [Path(anchor)] if anchor else self.home.folders
        for folder in folders:
            matches = list(folder.glob(relative_pattern)) if Path(pattern).name else [folder / pattern]
            files = {path.relative_to(folder).as_posix(): path for path in _files_under(matches)}
            if files:
                return {name: path for name, path in files.items() if _GENERATED.isdisjoint(name.split("/"))}
        return {}


def _files_under(matches: list[Path]) -> list[Path]:
    """Return the matches that are files, and every file in those that are folders, sorted."""
    paths: list[Path] = []
    for match in matches:
        if match.is_dir():
            paths += match.rglob("*")
        else:
            paths.append(match)
    return [path for path in sorted(paths) if path.is_file()]

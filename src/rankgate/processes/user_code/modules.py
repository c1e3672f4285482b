"""Finding and importing the user's code without changing how the rest of their process imports."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.layout import Home

# Two suites in one process may each have a `helpers.py`, so each home's modules are swapped in for it.
_imported: dict[Home, dict[str, ModuleType]] = defaultdict(dict)
_by_path: WeakSet[ModuleType] = WeakSet()


class CodeReference:
    """`file.py:attr` or `package.module:attr`."""

    def __init__(self, reference: str, home: Home) -> None:
        self.module, _, self.attribute = reference.rpartition(":")
        if not self.module or not self.attribute:
            raise RankgateError(
                f"'{reference}' names no attribute", "Write file.py:name or package.module:name."
            )
        self.home = home

    @cached_property
    def file(self) -> Path | None:
        """The module's source, found without importing it."""
        if self.module.endswith(".py"):
            if not (path := self.home.find(self.module)):
                raise RankgateError(
                    "no such file", "Check the path.", path=self.home.folders[0] / self.module
                )
            return path.resolve()
        top = self.module.partition(".")[0]
        spec = PathFinder.find_spec(top, list(map(str, self.home.folders))) or importlib.util.find_spec(top)
        places = list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
        return next(
            (path for place in places for path in _sources(Path(place).parent, self.module)[::-1]), None
        )

    @cached_property
    def sources(self) -> dict[str, Path]:
        """Its file, and the user's own modules that import statements lead to from there."""
        if not self.file:
            return {}
        top = self.file.parent
        while (top / "__init__.py").exists():
            top = top.parent
        found = {self.module: self.file}
        for file in (queue := [self.file]):
            for level, module in _imports(file):
                for folder in [file.parents[level - 1]] if level else [*map(Path, self._folders), top]:
                    for path in [path for path in _sources(folder, module) if path not in queue]:
                        queue.append(path)
                        found[Path(os.path.relpath(path, self.file.parent)).as_posix()] = path
        return found

    @cached_property
    def named_modules(self) -> set[str]:
        """The top-level modules that the import statements in its sources name."""
        statements = [statement for file in self.sources.values() for statement in _imports(file)]
        return {module.partition(".")[0] for level, module in statements if not level}

    @cached_property
    def _folders(self) -> list[str]:
        beside = [self.file.parent] if self.file and self.module.endswith(".py") else []
        return [str(folder) for folder in dict.fromkeys([*beside, *self.home.folders])]

    @contextmanager
    def active(self) -> Iterator[None]:
        """While the user's code runs, it can import what lies beside it."""
        for home, modules in _imported.items():
            if home.folders[0] != self.home.folders[0]:
                for name in [name for name, module in modules.items() if sys.modules.get(name) is module]:
                    del sys.modules[name]
        sys.modules.update(_imported[self.home])
        known = len(sys.modules)
        sys.path[:0] = self._folders
        try:
            yield
        finally:
            for folder in self._folders:
                if folder in sys.path:
                    sys.path.remove(folder)
            if len(sys.modules) != known:
                _imported[self.home] = {n: m for n, m in list(sys.modules.items()) if self._owns(n, m)}

    def _owns(self, name: str, module: ModuleType) -> bool:
        """Whether the module was found through one of the folders that `active` adds."""
        spec = getattr(module, "__dict__", {}).get("__spec__")
        places = [spec.origin] if spec and spec.origin else getattr(spec, "submodule_search_locations", None)
        top = name.partition(".")[0]
        return any(
            place == f"{base}.py" or Path(place).is_relative_to(base)
            for place in places or ()
            for folder in self._folders
            if place.startswith(base := str(Path(folder, top)))
        )

    def import_module(self) -> ModuleType:
        importlib.invalidate_caches()
        if not self.module.endswith(".py") or not self.file:
            return importlib.import_module(self.module)
        if package := self._package_of(self.file):
            return importlib.import_module(package)
        spec = importlib.util.spec_from_file_location(self._name_for(self.file), self.file)
        assert spec
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        _by_path.add(module)
        _imported[self.home].pop(spec.name, None)
        try:
            exec(compile(self.file.read_bytes(), self.file, "exec", dont_inherit=True), module.__dict__)
        except BaseException:
            sys.modules.pop(spec.name, None)
            raise
        return module

    def _name_for(self, file: Path) -> str:
        """The file's own name unless that is taken, since the processes of a pool import the module by it."""
        name = file.stem
        elsewhere = PathFinder.find_spec(name, [entry for entry in sys.path if entry not in self._folders])
        taken = (
            name in sys.stdlib_module_names
            or (name in sys.modules and sys.modules[name] not in _by_path)
            or (elsewhere and elsewhere.origin and Path(elsewhere.origin).resolve() != file)
        )
        return f"rankgate_user_{digest(str(file))}" if taken or "." in name else name

    def _package_of(self, file: Path) -> str | None:
        """The dotted name of a file inside a package, which its relative imports need."""
        parts, folder = [file.stem], file.parent
        while (folder / "__init__.py").exists():
            parts, folder = [folder.name, *parts], folder.parent
        return ".".join(parts) if len(parts) > 1 and str(folder) in sys.path else None


def _sources(folder: Path, module: str) -> list[Path]:
    """The files that importing `module` from `folder` runs: its packages' and then its own."""
    parts = module.split(".")
    bases = [folder.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
    return [
        path
        for base in bases
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py"))
        if path.is_file()
    ]


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """What a file may import, each with its number of leading dots. A file that does not parse fails when it runs."""
    with suppress(SyntaxError, ValueError, OSError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (
                    (node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names
                )

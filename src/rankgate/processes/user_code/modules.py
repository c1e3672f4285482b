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
_loaded_by_path: WeakSet[ModuleType] = WeakSet()


class CodeReference:
    """`file.py:attr` or `package.module:attr`."""

    def __init__(self, reference: str, home: Home) -> None:
        self.module, _, self.attribute = reference.rpartition(":")
        if not self.module or not self.attribute:
            remedy = "Write file.py:name or package.module:name."
            raise RankgateError(f"'{reference}' names no attribute", remedy)
        self.home = home

    @cached_property
    def file(self) -> Path | None:
        """The module's source, found without importing it."""
        if self.module.endswith(".py"):
            path = self.home.find(self.module)
            if not path:
                raise RankgateError(
                    "no such file", "Check the path.", path=self.home.folders[0] / self.module
                )
            return path.resolve()

        top = self.module.partition(".")[0]
        home_folders = [str(folder) for folder in self.home.folders]
        spec = PathFinder.find_spec(top, home_folders) or importlib.util.find_spec(top)
        if not spec:
            return None
        places = list(spec.submodule_search_locations or ())
        if not places and spec.origin:
            places = [spec.origin]
        for place in places:
            files = _files_run_by_import(Path(place).parent, self.module)
            if files:
                return files[-1]
        return None

    @cached_property
    def sources(self) -> dict[str, Path]:
        """Its file, and the user's own modules that import statements lead to from there."""
        if not self.file:
            return {}
        _, import_root = _enclosing_packages(self.file)
        search_path = [*map(Path, self._folders), import_root]
        sources = {self.module: self.file}
        queue = [self.file]
        for file in queue:  # It grows on the way.
            for path in _imported_files(file, search_path):
                if path not in queue:
                    queue.append(path)
                    name = Path(os.path.relpath(path, self.file.parent)).as_posix()
                    sources[name] = path
        return sources

    @cached_property
    def named_modules(self) -> set[str]:
        """The top-level modules that the import statements in its sources name."""
        names = set()
        for file in self.sources.values():
            for dots, module in _imports(file):
                if not dots:
                    names.add(module.partition(".")[0])
        return names

    @cached_property
    def _folders(self) -> list[str]:
        """The folders that the code may import from: its file's own, then its home's."""
        beside = [self.file.parent] if self.file and self.module.endswith(".py") else []
        return [str(folder) for folder in dict.fromkeys([*beside, *self.home.folders])]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Let the user's code import what lies beside it, within this block."""
        self._unload_other_suites()
        sys.modules.update(_imported[self.home])
        modules_before = len(sys.modules)
        sys.path[:0] = self._folders
        try:
            yield
        finally:
            for folder in self._folders:
                if folder in sys.path:
                    sys.path.remove(folder)
            if len(sys.modules) != modules_before:
                loaded = list(sys.modules.items())
                _imported[self.home] = {name: module for name, module in loaded if self._owns(name, module)}

    def _unload_other_suites(self) -> None:
        for home, modules in _imported.items():
            if home.folders[0] == self.home.folders[0]:
                continue
            for name, module in modules.items():
                if sys.modules.get(name) is module:
                    del sys.modules[name]

    def _owns(self, name: str, module: ModuleType) -> bool:
        """Return whether the module was found through one of the folders that `active` adds."""
        spec = getattr(module, "__dict__", {}).get("__spec__")
        places = [spec.origin] if spec and spec.origin else getattr(spec, "submodule_search_locations", None)
        top = name.partition(".")[0]
        for place in places or ():
            for folder in self._folders:
                base = str(Path(folder, top))
                if place.startswith(base) and (place == f"{base}.py" or Path(place).is_relative_to(base)):
                    return True
        return False

    def import_module(self) -> ModuleType:
        importlib.invalidate_caches()
        if not self.module.endswith(".py") or not self.file:
            return importlib.import_module(self.module)
        dotted_name = _name_in_package(self.file)
        if dotted_name:
            return importlib.import_module(dotted_name)
        return self._import_by_path(self.file)

    def _import_by_path(self, file: Path) -> ModuleType:
        spec = importlib.util.spec_from_file_location(self._name_for(file), file)
        assert spec
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        _loaded_by_path.add(module)
        _imported[self.home].pop(spec.name, None)
        try:
            code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
            exec(code, module.__dict__)
        except BaseException:
            sys.modules.pop(spec.name, None)
            raise
        return module

    def _name_for(self, file: Path) -> str:
        """Return the file's own name unless that is taken, since the processes of a pool import the module by it."""
        name = file.stem
        elsewhere = PathFinder.find_spec(name, [entry for entry in sys.path if entry not in self._folders])
        taken = (
            name in sys.stdlib_module_names
            or (name in sys.modules and sys.modules[name] not in _loaded_by_path)
            or (elsewhere and elsewhere.origin and Path(elsewhere.origin).resolve() != file)
        )
        return f"rankgate_user_{digest(str(file))}" if taken or "." in name else name


def _enclosing_packages(file: Path) -> tuple[list[str], Path]:
    """Return the packages that hold a file, outermost first, and the folder that holds them."""
    packages: list[str] = []
    folder = file.parent
    while (folder / "__init__.py").exists():
        packages.insert(0, folder.name)
        folder = folder.parent
    return packages, folder


def _name_in_package(file: Path) -> str | None:
    """Return the dotted name of a file inside an importable package, which its relative imports need."""
    packages, import_root = _enclosing_packages(file)
    if packages and str(import_root) in sys.path:
        return ".".join([*packages, file.stem])
    return None


def _imported_files(file: Path, search_path: list[Path]) -> Iterator[Path]:
    """Yield the files that this one's import statements may run, if absolute imports look in `search_path`."""
    for dots, module in _imports(file):
        folders = [file.parents[dots - 1]] if dots else search_path
        for folder in folders:
            yield from _files_run_by_import(folder, module)


def _files_run_by_import(folder: Path, module: str) -> list[Path]:
    """Return the files that importing `module` from `folder` runs: its packages' and then its own."""
    files = []
    base = folder
    for part in module.split("."):
        base /= part
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if path.is_file():
                files.append(path)
    return files


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Yield what a file may import, each with its number of leading dots."""
    # A file that does not parse fails when it runs.
    with suppress(SyntaxError, ValueError, OSError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield 0, alias.name
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                for alias in node.names:
                    yield node.level, prefix + alias.name

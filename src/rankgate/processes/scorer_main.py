"""Starts a scorer's process. Run by path, and imports nothing of ours until imports are safe.

Given a working tree and a checkout of another commit, every import that would read the working tree
reads the checkout instead. An editable install points at the working tree, and so may rankgate itself.
"""

from __future__ import annotations

import importlib.metadata
import json
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from urllib.parse import urlparse
from urllib.request import url2pathname

LEAK = "Refer to it by a path relative to the suite, or as a module."
_SERVERS = ("processes.scorer_server", "systems.server", "scoring.process.server")


class Redirect:
    """An import finder that reads from the checkout what would be read from the working tree."""

    def __init__(self, tree: Path, checkout: Path) -> None:
        self.tree = tree
        self.checkout = checkout
        prefixes = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
        self._environments = [prefix for prefix in prefixes if prefix.is_relative_to(tree)]

    def install(self) -> None:
        sys.path[:] = self._installed_copies() + self._redirected(sys.path)
        sys.meta_path.insert(0, self)

    def counterpart(self, path: str) -> Path | None:
        """Return the checkout's counterpart of a path in the working tree, or None for any other path."""
        if Path(path).is_relative_to(self.checkout):
            return None
        real = Path(path).resolve()
        if not real.is_relative_to(self.tree):
            return None
        if any(real.is_relative_to(folder) for folder in self._environments):
            return None  # A virtual environment in the working tree is shared.
        return self.checkout / real.relative_to(self.tree)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return what the other finders find, but in the checkout.

        Some editable installs add a finder with fixed paths, which changing sys.path does not reach.
        """
        spec = self._find_unredirected(name, path, target)
        if not spec:
            return None
        folders = list(spec.submodule_search_locations or ())
        if not spec.has_location:  # Such as a namespace package.
            if any(self.counterpart(folder) for folder in folders):
                spec.submodule_search_locations = self._redirected(folders)
            return spec

        location = folders[0] if folders else spec.origin
        counterpart = self.counterpart(location or "")
        if not counterpart:
            return spec
        redirected = PathFinder.find_spec(name, [str(counterpart.parent)])
        if not redirected:
            raise ModuleNotFoundError(f"No module named {name!r} in the base commit", name=name)
        return redirected

    def leaks(self) -> list[str]:
        """Return the files of the working tree that were loaded all the same, as through an absolute path."""
        leaks = []
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file != __file__ and self.counterpart(file):
                leaks.append(file)
        return leaks

    def _find_unredirected(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is self:
                continue
            spec = finder.find_spec(name, path, target)
            if spec:
                return spec
        return None

    def _redirected(self, folders: Sequence[str]) -> list[str]:
        return [str(self.counterpart(folder) or folder) for folder in folders]

    def _installed_copies(self) -> list[str]:
        """Return the checkout's folders for the working tree's code that `pip install .` copied to site-packages."""
        folders = []
        for distribution in importlib.metadata.distributions():
            url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            if not url.startswith("file:"):
                continue
            project = self.counterpart(url2pathname(urlparse(url).path))
            if project:
                folders.append(str(project / "src" if (project / "src").is_dir() else project))
        return folders


def main() -> None:
    redirect = None
    if sys.argv[1:]:
        tree, checkout = sys.argv[1:]
        redirect = Redirect(Path(tree), Path(checkout))
        redirect.install()
    _import_server().serve(redirect.leaks if redirect else list)


def _import_server() -> ModuleType:
    # If the repository holds rankgate itself, the other commit may keep the server in another package.
    for module in _SERVERS:
        package = module.partition(".")[0]
        if find_spec(f"rankgate.{package}"):
            return import_module(f"rankgate.{module}")
    raise ModuleNotFoundError(f"No module named 'rankgate.{_SERVERS[0]}'")


if __name__ == "__main__":
    main()

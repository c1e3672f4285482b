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
    def __init__(self, tree: Path, checkout: Path) -> None:
        self.tree, self.checkout = tree, checkout
        prefixes = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
        self._environments = [prefix for prefix in prefixes if prefix.is_relative_to(tree)]

    def install(self) -> None:
        sys.path[:] = [*self._installed_copies(), *(str(self.twin(entry) or entry) for entry in sys.path)]
        sys.meta_path.insert(0, self)

    def twin(self, path: str) -> Path | None:
        """The checkout's counterpart of a path in the working tree. A virtual environment there is shared."""
        if Path(path).is_relative_to(self.checkout):
            return None
        real = Path(path).resolve()
        if real.is_relative_to(self.tree) and not any(
            real.is_relative_to(folder) for folder in self._environments
        ):
            return self.checkout / real.relative_to(self.tree)
        return None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Some editable installs add a finder with fixed paths, which changing sys.path does not reach."""
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if not (spec := next(filter(None, others), None)):
            return None
        folders = list(spec.submodule_search_locations or ())
        if not spec.has_location:
            if any(self.twin(folder) for folder in folders):
                spec.submodule_search_locations = [str(self.twin(each) or each) for each in folders]
            return spec
        if not (twin := self.twin(folders[0] if folders else spec.origin or "")):
            return spec
        if found := PathFinder.find_spec(name, [str(twin.parent)]):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} in the base commit", name=name)

    def leaks(self) -> list[str]:
        """Files of the working tree that were loaded all the same, as through an absolute path."""
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        return [file for file in files if isinstance(file, str) and file != __file__ and self.twin(file)]

    def _installed_copies(self) -> list[str]:
        """After `pip install .`, site-packages holds a copy of the working tree's code."""
        folders = []
        for distribution in importlib.metadata.distributions():
            url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            if url.startswith("file:") and (twin := self.twin(url2pathname(urlparse(url).path))):
                folders.append(str(twin / "src" if (twin / "src").is_dir() else twin))
        return folders


def main() -> None:
    redirect = Redirect(*map(Path, sys.argv[1:])) if sys.argv[1:] else None
    if redirect:
        redirect.install()
    # If the repository holds rankgate itself, the other commit may keep the server in another package.
    server = next(module for module in _SERVERS if find_spec(f"rankgate.{module.partition('.')[0]}"))
    import_module(f"rankgate.{server}").serve(redirect.leaks if redirect else list)


if __name__ == "__main__":
    main()

"""The installed packages that a system's code imports, so that a failure can name those that changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from importlib.metadata import packages_distributions

from rankgate.systems.cache.keys import installed_version, library_versions
from rankgate.systems.live import Dependencies, LiveSystem

MOST_PACKAGES = 20
"""How many a message names."""


def packages_of(scorer: LiveSystem) -> dict[str, str]:
    """Return the versions of the packages that the system declares, or has been seen to import."""
    versions: dict[str, str] = {}
    for part in scorer.leaves().values():
        versions |= library_versions(part.dependencies(fetch=False) or Dependencies())
        versions |= providers_of(part.imported_modules())
    return versions


def providers_of(modules: Collection[str]) -> dict[str, str]:
    """Return the versions of the packages that hold these top-level modules."""
    providers = packages_distributions() if modules else {}
    names: set[str] = set()
    for module in modules:
        names.update(providers.get(module, ()))
    return library_versions(Dependencies(libraries=sorted(names - {"pytest-rankgate"})))


def changed_versions(before: Mapping[str, str]) -> list[str]:
    """Return the packages whose versions differ here, like `haystack-ai 3.4.1 -> 3.6.0`."""
    changes = []
    for name, recorded in before.items():
        installed = installed_version(name) or "none"
        if installed != recorded:
            changes.append(f"{name} {recorded} -> {installed}")
    return changes

"""The lock file, which `make test` and `make gates` install from."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from project import REPOSITORY


def test_every_declared_dependency_is_locked_within_its_range():
    lines = (REPOSITORY / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    locked = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    declared = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        declared += extra

    for requirement in map(Requirement, declared):
        name = canonicalize_name(requirement.name)
        if name != project["name"]:
            assert name in locked, f"{name} is not locked: run `make lock`"
            assert locked[name] in requirement.specifier

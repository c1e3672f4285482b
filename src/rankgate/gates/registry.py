"""Every gate: the `GATE` of each module here, and of the `gate` module of each package."""

from __future__ import annotations

import pkgutil
from importlib import import_module

import rankgate.gates
from rankgate.gates.common.gate import Gate

_NO_GATES = ("common", "registry")


def _find_gates() -> list[Gate]:
    gates = []
    for module in pkgutil.iter_modules(rankgate.gates.__path__):
        if module.name not in _NO_GATES:
            name = f"{module.name}.gate" if module.ispkg else module.name
            gates.append(import_module(f"rankgate.gates.{name}").GATE)
    return gates


GATES = _find_gates()

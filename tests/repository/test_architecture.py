"""Rules about the source that import-linter and mypy cannot state."""

import ast
import re
import shutil
import typing
from collections import Counter
from pkgutil import resolve_name

from rankgate.record.fact import FACT_TYPES
from rankgate.record.finding import Finding, Moved
from rankgate.record.run_record import GateResult, RunRecord
from rankgate.record.saved_output import SavedBaseline, SavedOutput
from rankgate.suite import lists
from rankgate.systems.specs import KINDS

from project import REPOSITORY

SOURCE = REPOSITORY / "src/rankgate"
TREES = {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
SYSTEM_TYPES = [resolve_name(name) for name in KINDS.values()]
ARCHITECTURE = (REPOSITORY / "docs/architecture.md").read_text()


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert len(names) > 200
    assert [name for name, uses in names.items() if uses > 1] == []


def test_no_code_outside_systems_asks_for_a_systems_class():
    classes = {base.__name__ for system in SYSTEM_TYPES for base in system.__mro__} | {"Replay", "NoReranker"}
    asked = []
    for file, tree in TREES.items():
        for node in ast.walk(tree) if not file.startswith("systems/") else ():
            if isinstance(node, ast.Attribute) and node.attr in ("remote", "is_code", "noun"):
                asked.append(f"{file}:{node.lineno}")
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
                named = {name.id for name in ast.walk(node.args[1]) if isinstance(name, ast.Name)}
                if named & classes - {"object"}:
                    asked.append(f"{file}:{node.lineno}")
    assert asked == []


def test_every_file_that_is_named_in_a_key_of_the_cache_exists():
    """A pattern that matched nothing would let the cache outlive a change of that code."""
    patterns = {pattern for system in SYSTEM_TYPES for pattern in system.engine} | set(lists._CODE)
    assert len(patterns) > 10
    assert [pattern for pattern in patterns if not any(SOURCE.glob(pattern))] == []


def test_only_migrations_ask_which_version_wrote_a_file():
    marks = ("migrated", "from_version")
    asking = {
        file
        for file, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr in marks
    }
    assert asking
    assert [file for file in asking if "migrations" not in file] == []


def test_no_untyped_value_passes_from_the_gates_to_the_reports():
    records = [*FACT_TYPES.values(), Finding, Moved, GateResult, RunRecord, SavedOutput, SavedBaseline]
    for record in records:
        hints = typing.get_type_hints(record)
        assert [name for name in record.model_fields if re.search(r"\bAny\b", str(hints[name]))] == [], record


def test_the_gate_in_the_manual_needs_only_its_module_and_its_kind(project, tmp_path_factory):
    module, kind, gate_file = re.findall(r"(?ms)^```text\n# (\S+)\n(.*?)^```", ARCHITECTURE)
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(SOURCE, site / "rankgate")
    (site / module[0].removeprefix("src/")).write_text(module[1])
    kinds = site / kind[0].removeprefix("src/")
    kinds.write_text(kinds.read_text().replace("KINDS = {\n", "KINDS = {\n" + kind[1]))
    project.start(queries=4)
    project.write(*gate_file)

    def gates(*arguments):
        return project.gates(*arguments, only="top", PYTHONPATH=str(site))

    gates("--rankgate-update").passed("mine.top.jsonl: new")
    project.lose(1)
    gates().failed("baseline 1.0000 now 0.7500", "q1")
    gates("--rankgate-update").failed("It needs --rankgate-reason")

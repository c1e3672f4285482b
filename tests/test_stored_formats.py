"""Files written by earlier releases must still open. Add a folder to tests/released for each format version."""

import shutil
from pathlib import Path

import pytest

RELEASED = sorted(Path(__file__).with_name("released").iterdir())


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_a_suite_from_a_release_passes_unchanged(project, folder):
    shutil.copytree(folder, project.root, dirs_exist_ok=True)
    for gate in Path(__file__).parents[1].glob("gates/test_*.py"):
        shutil.copy(gate, project.root / "gates")
    before = project.snapshot("baselines", "fixtures")
    project.gates("--rankgate-update", only="not latency and not invariants").passed("replayed", "xfailed")
    assert project.snapshot("baselines", "fixtures") == before
    assert "stale" not in project.gates(only="flip").passed("the default is new").text
    project.rankgate("report").passed()

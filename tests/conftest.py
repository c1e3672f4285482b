import os
from pathlib import Path

import pytest
from hypothesis import settings

from project import Project
from servers import Server

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("quick")

# Tests run two at a time, and torch's threads wait for each other by spinning.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    """No test reads the developer's cache, or acts differently because it runs in CI."""
    monkeypatch.setenv("RANKGATE_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in ("CI", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("RANKGATE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set RANKGATE_TEST_DATA to the folder of public collections")
    return Path(folder).resolve()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder to work in, as a user would."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def gated(project):
    """A suite over 50 queries with baselines, whose scorer puts every answer first."""
    project.start()
    project.gates("--rankgate-update").passed()
    return project


@pytest.fixture
def server():
    with Server() as running:
        yield running

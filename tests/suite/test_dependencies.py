"""What the user's code takes from outside its files: installed packages, and environment variables."""

import shutil
import sys

import pytest

from desk import BURIES_THE_ANSWERS, Desk
from engine import run_gates

RECORD = "--rankgate-record"


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Installs a version of the package `fancy-ranker`, or with None removes it."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])

    def install(version, code=""):
        shutil.rmtree(site)
        site.mkdir()
        if version:
            (about := site / "fancy_ranker.dist-info").mkdir()
            (about / "METADATA").write_text(
                f"Metadata-Version: 2.1\nName: fancy-ranker\nVersion: {version}\n"
            )
            (about / "top_level.txt").write_text("fancy\n")
            (site / "fancy.py").write_text(f"BOOSTS = {{}}\n{code}\n")

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return install


def use_the_package(project, how="import fancy"):
    project.edit("app.py", "import json", f"import json\n{how}")
    project.edit("app.py", 'knobs().get("boosts", {})', "fancy.BOOSTS")


@pytest.mark.parametrize(
    ("scorer", "stage", "labelled", "how"),
    [
        ("app", None, True, "import fancy"),
        ("app", None, False, "import fancy"),
        ("rerank", None, True, "fancy = __import__('fan' + 'cy')"),
        ("first-stage", {"kind": "python", "code": "app.py:retrieve"}, True, "import fancy"),
    ],
)
def test_a_failure_names_the_packages_that_changed(project, install, scorer, stage, labelled, how):
    install("1.0")
    desk = Desk(project, scorer, stage, labelled=labelled)
    use_the_package(project, how)
    stored = desk.start().stored()

    install("1.1")
    assert "fancy" not in desk.update().passed().text
    assert desk.stored() == stored

    install("2.0", f"BOOSTS = {BURIES_THE_ANSWERS}")
    desk.gates().failed("Packages that differ from the baseline's: fancy-ranker 1.0 -> 2.0.")


def test_a_crash_names_the_packages_that_changed(project, install):
    install("1.0")
    desk = Desk(project, labelled=True)
    use_the_package(project)
    desk.start()
    install("2.0", "del BOOSTS")
    desk.gates().failed("raised AttributeError", "fancy-ranker 1.0 -> 2.0")


@pytest.mark.parametrize("scorer", ["app", "rerank"])
def test_a_recording_is_stale_under_another_version_of_a_package_that_it_depends_on(project, install, scorer):
    install("1.0")
    desk = Desk(project, scorer, labelled=True)
    use_the_package(project)
    project.append(f"scorers/{scorer}.yaml", "recorded: true\ndepends_on: [app.py, fancy-ranker]\n")
    desk.update(RECORD).passed()
    install("1.0+cpu")
    desk.gates().passed()
    install("2.0")
    desk.gates().failed("has changed since its scores were recorded (fancy-ranker 1.0 -> 2.0)")
    install(None)
    desk.gates().passed("depends on fancy-ranker, not installed here")


SECRET = "sk-0123456789abcdef"


@pytest.mark.parametrize(
    "read", ["os.environ.get('HARM', '')", "os.getenv('HARM') or ''", "'topic7' * ('HARM' in os.environ)"]
)
def test_a_variable_that_harms_few_queries_is_red_on_a_warm_cache(project, monkeypatch, read):
    project.start(queries=200)
    project.edit("knobs.py", "LOST = set()", f"import os\nLOST = ({read}).split()")
    project.append("scorers/mine.yaml", "depends_on: knobs.py\n")
    run_gates(project.root, update=True).passed()
    monkeypatch.setenv("HARM", "topic7")
    run_gates(project.root).failed("q7 nDCG@10 1.000 -> 0.431")


def test_variables_that_are_not_asked_for_by_name_leave_the_cache_warm(project, monkeypatch):
    project.start(queries=20)
    project.append("mine.py", "\nimport os\nCOPIES = dict(os.environ), os.environ.copy(), {**os.environ}\n")
    project.edit("mine.py", "    return", "    open('calls', 'a').write('.')\n    return")
    project.append("scorers/mine.yaml", "depends_on: knobs.py\n")
    monkeypatch.setenv("RUN", "1")
    run_gates(project.root, update=True).passed()
    monkeypatch.setenv("RUN", "2")
    run_gates(project.root).passed()
    assert len(project.read("calls")) == 20 + 3


def test_a_variable_reaches_no_committed_file_and_its_value_no_file_at_all(project, monkeypatch):
    monkeypatch.setenv("RANKGATE_CACHE", str(project.root / ".rankgate"))
    monkeypatch.setenv("MY_TOKEN", SECRET)
    project.start(queries=4)
    project.append("knobs.py", "\nimport os\nTOKEN = os.environ.get('MY_TOKEN')\n")
    project.append("scorers/mine.yaml", "depends_on: knobs.py\nrecorded: true\n")
    run_gates(project.root, RECORD, update=True).passed()
    assert not any(b"MY_TOKEN" in content for content in project.snapshot("baselines", "fixtures").values())
    assert not any(SECRET.encode() in content for content in project.snapshot(".").values())
    monkeypatch.delenv("MY_TOKEN")
    run_gates(project.root).passed("replayed")

"""`rankgate init`, and a suite's life beside a user's own tests."""

import shutil
import sys

import pytest
import yaml

from project import KNOBS, MARKER, REPOSITORY, SCORER, Project

WORKFLOW = ".github/workflows/rankgate.yml"


@pytest.mark.slow
def test_init_copies_this_repositorys_suite(project):
    project.rankgate("init").passed("pytest gates --rankgate-update")
    for name in (
        "gates/test_quality.py",
        "scorers/minilm-l6.yaml",
        "fixtures/builtin/qrels/test.tsv",
        "conftest.py",
    ):
        assert project.read(name) == (REPOSITORY / name).read_text()
    assert list(project.snapshot("scorers", "baselines")) == ["scorers/minilm-l6.yaml"]


@pytest.mark.parametrize(
    ("dataset", "system", "sections", "profiles"),
    [
        ("labels.csv", "--scorer", {"quality", "probes"}, ["default", "fast", "quality"]),
        ("labels.csv", "--pipeline", {"quality"}, ["default"]),
        ("log.txt", "--scorer", {"drift", "probes"}, ["default", "fast"]),
        ("log.txt", "--pipeline", {"drift"}, ["default", "fast"]),
    ],
)
def test_suite_yaml_has_only_what_the_suite_uses(project, dataset, system, sections, profiles):
    project.write("docs/parking.md", "Parking is free.")
    project.write("labels.csv", "question,answer\nIs parking free?,is free\n")
    project.write("log.txt", "is parking free\nwhere is the parking\n")
    project.write("app.py", "def search(*arguments): ...")
    project.rankgate("init", "--dataset", dataset, "--corpus", "docs", system, "app.py:search").passed()
    text = project.read("gates/suite.yaml")
    settings = yaml.safe_load(text)
    always = {"version", "publish_text", "datasets", "first_stages", "scorers", "latency", "profiles"}
    assert set(settings) == always | sections
    assert list(settings["profiles"]) == profiles
    assert "qwen" not in text.lower()


def test_init_overwrites_nothing_and_writes_nothing_on_a_collision(project):
    project.write("gates/test_quality.py", "mine")
    project.rankgate("init").refused("nothing was written", "gates/test_quality.py")
    assert project.snapshot(".") == {"gates/test_quality.py": b"mine"}


@pytest.mark.slow
def test_init_writes_nothing_for_bad_input(project):
    project.dataset()
    before = project.snapshot(".")
    project.rankgate("init", "--dataset", "absent").refused("absent: no such file or folder")
    project.rankgate("init", "--dataset", "data", "--scorer", "absent.py:f").refused(
        "absent.py: no such file"
    )
    project.rankgate("init", "--scorer", f"{REPOSITORY}/tests/support/project.py:scor").refused("it has no")
    project.rankgate("init", "--scorer", "minilm-l7").refused("unknown scorer", "Did you mean 'minilm-l6'")
    assert project.snapshot(".") == before


def test_gates_live_beside_the_users_own_tests(project):
    project.write("pytest.ini", "[pytest]\naddopts = --strict-markers\nfilterwarnings = error\n")
    conftest = "import pytest\n\n@pytest.fixture\ndef dataset():\n    return 'theirs'\n"
    project.write("conftest.py", conftest)
    project.write("DECISIONS.md", "Ours.")
    project.write("tests/test_quality.py", """
        import warnings, pytest

        def test_fixture(dataset):
            assert dataset == "theirs"

        def test_warnings_still_raise():
            with pytest.raises(UserWarning):
                warnings.warn("x")

        def test_skip():
            pytest.skip()
    """)  # fmt: skip
    project.start()
    project.append("knobs.py", "\nimport warnings\nwarnings.warn('from a library', DeprecationWarning)\n")
    assert (project.read("conftest.py"), project.read("DECISIONS.md")) == (conftest, "Ours.")
    project.pytest("gates", "--rankgate-update").passed()
    assert "= rankgate =" not in project.pytest("tests").passed("2 passed, 1 skipped").text
    project.pytest().passed("1 skipped", "= rankgate =")


def test_two_suites_with_modules_of_the_same_name_both_pass(project):
    suites = [Project(project.root / name) for name in ("search", "support")]
    for suite in suites:
        suite.start()
    suites[1].lose(1, 2)
    for suite in suites:
        suite.gates("--rankgate-update").passed()
    outcome = project.pytest("-m", "quality").passed("14 passed", "Quality (search)", "Quality (support)")
    assert "out of date" not in outcome.text


def test_a_suite_in_a_subfolder_refers_to_data_and_code_where_they_are(project):
    project.dataset()
    project.write("app/__init__.py", "")
    project.write("app/knobs.py", KNOBS)
    project.write("app/rank.py", SCORER.replace("import knobs", "from app import knobs"))
    project.rankgate("init", "eval", "--dataset", "data", "--scorer", "app.rank:score").passed()
    assert "path: ../data" in project.read("eval/gates/suite.yaml")
    Project(project.root / "data").pytest("../eval/gates", "-m", "quality", "--rankgate-update").passed(
        "1.0000"
    )


def test_private_text_reaches_no_committed_file_and_no_ci_log(project, monkeypatch):
    monkeypatch.delenv("RANKGATE_CACHE")
    project.start()
    project.append("scorers/mine.yaml", "depends_on: knobs.py\n")
    project.gates("--rankgate-update", only=None).passed()
    project.commit()
    assert project.git("grep", "--files-with-matches", "-e", MARKER, "-e", "explain topic").split() == [
        "data/corpus.jsonl",
        "data/queries.jsonl",
    ]
    project.lose(1)
    project.edit(
        "mine.py", "    return", "    print(docs)\n    __import__('warnings').warn(docs[0])\n    return"
    )
    shown = project.gates(
        "--showlocals", "--junitxml=out.xml", CI="true", GITHUB_STEP_SUMMARY="out.md"
    ).failed("q1")
    everything = shown.text + project.read("out.xml") + project.read("out.md")
    for command in (["pin"], ["check", "mine"], ["eval", "--dataset", "data", "--scorer", "mine.py:score"]):
        everything += project.rankgate(*command, CI="true").passed().text
    project.write("knobs.py", "def relevance(query, doc): raise KeyError(doc)")
    everything += project.rankgate("pin", CI="true").refused("raised KeyError").text
    everything += project.gates(CI="true").failed("raised KeyError").text
    assert MARKER not in everything
    assert "explain topic" not in everything
    project.edit("gates/suite.yaml", "publish_text: false", "publish_text: true")
    project.gates(CI="true").failed(MARKER)


def test_text_is_published_when_the_data_is_tracked_in_the_repository(project):
    project.dataset()
    project.commit()
    project.rankgate("init", "--dataset", "data").passed()
    assert "publish_text: true" in project.read("gates/suite.yaml")


def test_outside_a_suite_the_plugin_imports_nothing_heavy(project):
    project.write("test_it.py", """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith("rankgate")}
            assert ours == {"rankgate", "rankgate.errors", "rankgate.plugin"}
            assert not {"numpy", "pydantic", "yaml", "rich", "torch"} & set(sys.modules)
    """)  # fmt: skip
    project.fresh = True
    project.pytest().passed("1 passed")


def test_the_wheel_holds_all_that_init_needs(project):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", REPOSITORY]
    project.run(*build).passed()
    (wheel,) = (project.root / "dist").iterdir()
    project.run(sys.executable, "-m", "zipfile", "--extract", wheel, "site").passed()
    user, site = Project(project.root / "user"), str(project.root / "site")
    user.write("words.py", "def score(q, docs): return [len(set(q.split()) & set(d.split())) for d in docs]")
    user.run(sys.executable, "-c", "import rankgate; print(rankgate.__file__)", PYTHONPATH=site).passed(site)
    user.rankgate("init", "--scorer", "words.py:score", PYTHONPATH=site).passed()
    user.gates("--rankgate-update", PYTHONPATH=site).passed("72 queries")
    user.gates(PYTHONPATH=site).passed()


def test_this_repository_uses_the_workflow_that_init_writes(project):
    project.rankgate("init", "--ci", "github").passed()
    assert project.read(WORKFLOW) == (REPOSITORY / WORKFLOW).read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint_and_can_be_added_later(project):
    project.commit()
    project.rankgate("init", "my evals").passed()
    project.rankgate("init", "my evals", "--ci", "github").passed("rankgate-my-evals.yml")
    project.run("actionlint", ".github/workflows/rankgate-my-evals.yml", REPOSITORY / WORKFLOW).passed()


def test_an_option_that_takes_one_value_is_refused_twice(project):
    project.dataset("a", 2), project.dataset("b", 2)
    project.rankgate("init", "--dataset", "a", "--dataset", "b").refused("--dataset is given more than once")

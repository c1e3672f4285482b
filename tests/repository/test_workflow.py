"""The GitHub workflow's own shell lines, run in real repositories."""

import pytest
import yaml

from project import REPOSITORY

WORKFLOW = yaml.safe_load((REPOSITORY / ".github/workflows/rankgate.yml").read_text())
STEPS = WORKFLOW["jobs"]["gates"]["steps"]
GATES = next(step for step in STEPS if step.get("name") == "Gates")


def arguments(project, before=""):
    """What the step hands to pytest."""
    script = 'pytest() { echo "$@"; }\n' + GATES["run"]
    return project.run("bash", "-e", "-c", script, GATES="gates", BEFORE=before).passed().stdout.split()


def commit(project):
    project.write("log.txt", project.run("git", "rev-parse", "HEAD").stdout)
    project.commit()
    return project.git("rev-parse", "HEAD").strip()


def test_a_pull_request_is_compared_with_the_first_parent_of_its_merge(project):
    commit(project)
    project.git("switch", "--create", "change")
    project.commit()
    project.git("switch", "main")
    main = commit(project)
    project.git("merge", "--no-ff", "--message=merge", "change")
    assert arguments(project) == ["gates", "--rankgate-base", main]


@pytest.mark.parametrize("unknown", ["0" * 40, "1" * 40], ids=["new-branch", "forced"])
def test_a_push_is_compared_with_the_commit_before_it_if_there_is_one(project, unknown):
    first = commit(project)
    assert arguments(project, unknown) == ["gates"]
    second, _ = commit(project), commit(project)
    assert arguments(project, first) == ["gates", "--rankgate-base", first]
    assert arguments(project, unknown) == ["gates", "--rankgate-base", second]


def test_it_serves_a_merge_queue_and_keeps_the_cache_of_a_red_run():
    restore, save = (step for step in STEPS if step.get("uses", "").startswith("actions/cache/"))
    assert "merge_group" in WORKFLOW[True]  # YAML reads `on` as true.
    assert STEPS.index(restore) < STEPS.index(GATES) < STEPS.index(save)
    assert "always()" in save["if"]
    assert save["with"].items() <= restore["with"].items()

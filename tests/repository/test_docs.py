"""The manual's examples work, and print what the manual shows. Each page runs from top to bottom in its own folder.

What is done with a fenced block depends on its language:

    console         Each `$ command` is run. The lines below it must be in its output, where `...` skips any text.
    sh              Each line is run.
    python, yaml    Saved, if the first line is `# NAME`. Python with no name is run.
    text            Saved, if the fence has `title="NAME"`.
    diff            Applied to the file that its first line names.

A command must exit with 0, unless its comment says `exits with 1`. Other blocks, such as bash, are not run.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from rankgate.suite.plan import Plan
from rankgate.systems.specs import resolve

from project import REPOSITORY

README = REPOSITORY / "README.md"
DOCS = REPOSITORY / "docs"
SAMPLE = DOCS / "sample"
TUTORIAL = DOCS / "tutorial.md"
GUIDES = sorted(DOCS.glob("how-to/*.md"))
PAGES = [*sorted(DOCS.glob("*.md")), *GUIDES, *sorted(DOCS.glob("reference/*.md")), SAMPLE / "README.md"]
BLOCK = re.compile(r'(?ms)^```(\w+)(?: title="(\S+)")?\n(.*?)^```')
LINK = re.compile(r"\]\(([^)#]*)#?([^)]*)\)")

STEADY_TIMING = """

import sys, time

count_shared_words = score

def score(query, docs):
    if "rankgate.processes.scorer_server" in sys.modules:  # It is being timed.
        time.sleep(0.02)
    return count_shared_words(query, docs)
"""
"""For the end of the sample's scorer, which alone is too quick for the latency gate to judge on a busy machine."""


def page_id(page):
    return Path(os.path.relpath(page, DOCS)).as_posix()


def blocks(page, language):
    return [text for found, _, text in BLOCK.findall(page.read_text()) if found == language]


def assert_shown(shown, output):
    """The pieces between the dots must be in the output, in order, however its lines were wrapped."""
    rest = " ".join(output.split())
    for piece in re.split(r"(?m)(?:^| )\.\.\.$", shown):
        piece = " ".join(piece.split())
        assert piece in rest, f"The manual shows:\n{piece}\n\nThe output is:\n{output}"
        rest = rest[rest.index(piece) + len(piece) :]


def run(project, command, shown=""):
    program, *arguments = shlex.split(command, comments=True)
    if program == "git":
        project.git(*arguments)
        return
    outcome = getattr(project, program)(*arguments)
    output = outcome.stdout + outcome.stderr
    allowed = re.findall(r"\d", command.partition("# exits with")[2]) or ["0"]
    assert str(outcome.status) in allowed, f"{command}\n{output}"
    assert_shown(shown, output)


def save(project, name, text):
    """Write a file, and check that rankgate can read it. A piece of suite.yaml replaces those sections of it."""
    if name == "gates/suite.yaml":
        text = yaml.safe_dump(yaml.safe_load(project.read(name)) | yaml.safe_load(text), sort_keys=False)
    project.write(name, text)
    if name.startswith("scorers/"):
        resolve(name)
    elif name.endswith(".yaml"):
        assert Plan(project.root).all_pins is not None


def apply_diff(project, name, text):
    lines = text.splitlines(keepends=True)[1:]
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    project.edit(name, old, new)


def follow(project, page):
    """Do what a reader of the page does."""
    for language, title, text in BLOCK.findall(page.read_text()):
        named = re.match(r"# (\S+)\n", text)
        if language == "console":
            for step in re.split(r"(?m)^\$ ", text)[1:]:
                command, _, shown = step.partition("\n")
                run(project, command, shown)
        elif language == "sh":
            for command in text.splitlines():
                run(project, command)
        elif language == "diff":
            apply_diff(project, named[1], text)
        elif title or named:
            save(project, title or named[1], text)
        elif language == "python":
            project.run(sys.executable, "-c", text).passed()


def test_the_readmes_first_example_can_be_pasted_into_a_shell(project):
    (example,) = blocks(README, "sh")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # The README goes on to say that this edit turns the gates red.
    broken = "sed -i.bak 's/doc.lower()/doc/' words.py\npytest gates -m quality\n"
    script = f"{example}echo the example passed\n{broken}"
    outcome = project.run("bash", "-e", "-c", script, PATH=programs, TMPDIR=str(project.root))
    outcome.failed("the example passed", "nDCG@10 fell for words")


def test_the_readmes_failure_is_the_tutorials():
    (failure,) = blocks(README, "text")
    assert_shown(failure, TUTORIAL.read_text())


def test_the_tutorial(project):
    follow(project, TUTORIAL)


@pytest.mark.parametrize("page", GUIDES, ids=page_id)
def test_examples(project, page):
    shutil.copytree(SAMPLE, project.root, dirs_exist_ok=True)
    project.append("rerank.py", STEADY_TIMING)
    if "$ rankgate init --dataset" not in page.read_text():
        (setup,) = blocks(SAMPLE / "README.md", "bash")
        for command in setup.splitlines():
            # The two gates that are left out are slow, and store nothing.
            run(project, command.replace("pytest gates", "pytest gates -m 'not invariants and not latency'"))
    follow(project, page)


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", BLOCK.sub("", page.read_text()))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [README, REPOSITORY / "examples/README.md", *PAGES], ids=page_id)
def test_links_lead_somewhere(page):
    for target, anchor in LINK.findall(page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_index_lists_every_page():
    index = DOCS / "index.md"
    listed = {DOCS / target for target, _ in LINK.findall(index.read_text())}
    assert listed == set(PAGES) - {index}

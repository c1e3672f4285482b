"""The manual's examples work. Each page runs from top to bottom in a small repository of its own."""

import re
import shlex
import sys

import pytest
import yaml

from rankgate.suite.plan import Plan
from rankgate.systems.specs import resolve

from project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(sh|python|yaml)\n(.*?)^```")
RERANK = """
    import re, time

    def score(query, docs):
        time.sleep(0.002)
        words = set(re.findall(r"\\w+", query.lower()))
        return [len(words & set(re.findall(r"\\w+", doc.lower()))) - 1 / (2 + len(doc)) for doc in docs]
"""
APP = """
    from pathlib import Path
    from rerank import score

    def search(question):
        docs = [path.read_text() for path in sorted(Path("docs").iterdir())]
        return [doc for _, doc in sorted(zip(score(question, docs), docs), reverse=True)]
"""


def prepare(project, *, with_suite):
    project.write("docs/leave.md", "Staff get 23 days of paid leave, on weekdays.")
    project.write("docs/office.md", "Parking is free on weekdays for staff.")
    project.write(
        "labels.csv",
        "question,answer\nHow many days of leave do staff get?,23 days\nIs parking free?,is free\n",
    )
    project.write("rerank.py", RERANK)
    project.write("app.py", APP)
    project.write("qrels.txt", "1 0 a 2\n")
    for name in ("old", "new"):
        project.write(f"{name}.run", "1 Q0 a 1 1 x\n")
    if with_suite:
        project.rankgate(
            "init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "rerank.py:score"
        ).passed()
        project.gates("--rankgate-update", only="quality or flip").passed()
    project.commit()


def save(project, name, text):
    """A piece of suite.yaml replaces those sections of it."""
    if name == "gates/suite.yaml":
        text = yaml.safe_dump(yaml.safe_load(project.read(name)) | yaml.safe_load(text))
    project.write(name, text)
    if name.startswith("scorers/"):
        resolve(name)
    elif name.endswith(".yaml"):
        assert Plan(project.root).all_pins is not None


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples(project, page):
    project.fresh = page.name == "README.md"
    prepare(project, with_suite=page.name != "README.md")
    for language, text in BLOCK.findall(page.read_text()):
        if page.name == "README.md":
            project.git("clean", "-dfxq")
        if named := re.match(r"# (\S+)\n", text):
            save(project, named[1], text)
        elif language == "python":
            project.run(sys.executable, "-c", text).passed()
        for line in text.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            outcome = getattr(project, program)(*arguments)
            allowed = re.findall(r"\d", line.partition("# exits with")[2]) or ["0"]
            assert str(outcome.status) in allowed, f"{line}\n{outcome.stdout}{outcome.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", path.read_text())

"""A user's repository, driven through real processes."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import forked

REPOSITORY = Path(__file__).parents[2]
SUPPORT = Path(__file__).parent
MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
MARKER = "zanzibar"
"""A word in every passage of the made-up dataset, and nowhere else."""

SCORER = """
    import knobs

    def score(query, docs):
        return [knobs.relevance(query, doc) for doc in docs]
"""
KNOBS = """
    LOST = set()

    def relevance(query, doc):
        topic = query.split()[-1]
        words = doc.split()
        if topic in words and "answer" in words:
            return -5.0 if topic in LOST else 5.0
        return float(topic in words) + min(len(doc), 100) / 1000
"""


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        """All output on one line, so that a phrase is found wherever it was wrapped."""
        return " ".join((self.stdout + self.stderr).split())

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def failures(self):
        return [
            line.split("::")[-1].split()[0] for line in self.stdout.splitlines() if line.startswith("FAILED")
        ]

    def exited(self, status, *phrases):
        shown = self.stdout + self.stderr
        assert self.status == status, shown
        assert "Traceback (most recent call last)" not in shown, shown
        for phrase in phrases:
            assert phrase in self.text, f"{phrase!r} is not in:\n{shown}"
        return self

    def passed(self, *phrases):
        return self.exited(0, *phrases)

    def failed(self, *phrases):
        return self.exited(1, *phrases)

    def refused(self, *phrases):
        return self.exited(2, *phrases)


@dataclass
class Project:
    root: Path
    fresh: bool = False
    """Whether every program gets a new interpreter."""

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def append(self, name, text):
        self.write(name, self.read(name) + textwrap.dedent(text))

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def jsonl(self, name, rows):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def dataset(self, folder="data", queries=50):
        """Each topic has one answer, and three shorter decoys that BM25 prefers."""
        corpus, asked, qrels = [], [], ["query-id\tcorpus-id\tscore\n"]
        for n in range(queries):
            corpus.append(
                {"_id": f"a{n}", "text": f"{MARKER} here at last is the full answer about topic{n}"}
            )
            corpus += [{"_id": f"d{n}-{k}", "text": f"{MARKER} topic{n}" + " filler" * k} for k in range(3)]
            asked.append({"_id": f"q{n}", "text": f"explain topic{n}", "metadata": {"half": n % 2}})
            qrels.append(f"q{n}\ta{n}\t1\n")
        self.jsonl(f"{folder}/corpus.jsonl", corpus)
        self.jsonl(f"{folder}/queries.jsonl", asked)
        self.write(f"{folder}/qrels/test.tsv", "".join(qrels))

    def start(self, *more, queries=50):
        self.dataset(queries=queries)
        self.write("mine.py", SCORER)
        self.write("knobs.py", KNOBS)
        self.rankgate("init", "--dataset", "data", "--scorer", "mine.py:score", *more).passed()

    def lose(self, *numbers):
        """Make the scorer put these queries' answers last, by changing a module that it imports."""
        self.write("knobs.py", KNOBS.replace("set()", repr([f"topic{n}" for n in numbers])))

    def run(self, *command, **env):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        # A vendor's SDK brings a pytest plugin that takes longer to import than the gates take to run.
        environment |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "COLUMNS": "80",
            "PYTEST_ADDOPTS": "-p no:langsmith_plugin",
            **env,
        }
        # Python reads some variables as it starts, and a test of imports needs them to be still undone.
        as_it_starts = any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env)
        if (
            Path(command[0]).name in ("pytest", "rankgate")
            and hasattr(os, "fork")
            and not (self.fresh or as_it_starts)
        ):
            return Outcome(*forked.run(list(map(str, command)), self.root, environment))
        done = subprocess.run(
            list(map(str, command)), cwd=self.root, env=environment, capture_output=True, text=True
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    def rankgate(self, *arguments, **env):
        return self.run(Path(sys.executable).with_name("rankgate"), *arguments, **env)

    def pytest(self, *arguments, **env):
        return self.run(Path(sys.executable).with_name("pytest"), "-p", "no:cacheprovider", *arguments, **env)

    def gates(self, *arguments, only="quality or pinned", **env):
        return self.pytest("gates", *(["-m", only] if only else []), *arguments, **env)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return self.run("git", *identity, *arguments).passed().stdout

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=change")

    def snapshot(self, *folders):
        paths = [path for folder in folders for path in (self.root / folder).rglob("*") if path.is_file()]
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

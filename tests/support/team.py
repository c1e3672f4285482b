"""A team's repository, and a model of its true figures that shares no code with rankgate."""

import copy
import json
import math
import shutil
import subprocess
from dataclasses import dataclass, field

import yaml

from engine import run_gates

MEAN_LIMIT, QUERY_LIMIT = 0.02, 0.3
SYSTEMS = {
    "run": ["kind: run", "path: mine.run", "within_candidates: true"],
    "pipeline": ["kind: pipeline", "code: app.py:search"],
    "recorded scorer": ["kind: python", "code: app.py:score", "recorded: true"],
    "recorded pipeline": ["kind: pipeline", "code: app.py:search", "recorded: true"],
}
APP = """
import json
from pathlib import Path

ORDERS = json.loads(Path(__file__).with_name("orders.json").read_text())
CORPUS = [json.loads(line) for line in (Path(__file__).parent / "data/corpus.jsonl").read_text().splitlines()]
TEXTS = {row["_id"]: row["text"] for row in CORPUS}

def score(query, docs):
    return [-ORDERS[query.removeprefix("topic")].index(doc[-1]) for doc in docs]

def search(query):
    name = query.removeprefix("topic")
    return [{"id": name + doc, "text": TEXTS[name + doc]} for doc in ORDERS[name] if name + doc in TEXTS]
"""


@dataclass
class Query:
    order: list = field(default_factory=lambda: list("abcde"))
    """How the scorer ranks this query's passages."""
    present: set = field(default_factory=lambda: set("abcd"))
    """Those that the corpus has."""
    labels: dict = field(default_factory=lambda: {"a": 1})

    @property
    def ranking(self):
        return [doc for doc in self.order if doc in self.present]

    def ndcg(self, labels):
        def dcg(grades):
            return sum(grade / math.log2(rank) for rank, grade in enumerate(grades, 2))

        return dcg(labels.get(doc, 0) for doc in self.ranking) / dcg(sorted(labels.values(), reverse=True))

    def is_weakened_in(self, now):
        return any(now.labels.get(doc, 0) < grade for doc, grade in self.labels.items())

    def loses_anything_in(self, now):
        """Whether any relevant passage is lower, or a label weaker."""
        fell = (
            doc not in now.ranking or now.ranking.index(doc) > rank
            for rank, doc in enumerate(self.ranking)
            if now.labels.get(doc)
        )
        return self.is_weakened_in(now) or any(fell)


class Team:
    """By default the scorer is a run file, so that nothing needs a process of its own.

    With a `system` of SYSTEMS, the labels are a table, in which a query may have none.
    """

    def __init__(self, top, queries=8, *, git=True, system=None):
        self.top, self.folder, self.system = top, "suite", system
        self.limits = {"max_mean_drop": MEAN_LIMIT, "max_query_drop": QUERY_LIMIT}
        self.queries = {f"q{n}": Query() for n in range(queries)}
        self.scorer, self.dataset, self.stage, self.more = "mine", "data", "bm25", {}
        self.documents = {}
        self.write()
        if git:
            self.git("init", "--quiet", "--initial-branch=main")

    @property
    def root(self):
        return self.top / self.folder

    def state(self):
        return copy.deepcopy(self.queries)

    def write(self):
        queries = sorted(self.queries.items())
        corpus = {f"{n}{doc}": f"topic{n} note" for n, each in queries for doc in sorted(each.present)[::-1]}
        settings = {
            "version": 1,
            "datasets": {self.dataset: {"path": "data"}},
            "first_stages": {self.stage: {}},
            "scorers": [self.scorer],
            "quality": {"metrics": ["ndcg@10"], "max_context_ratio": 100, **self.limits},
        }
        if self.system:
            corpus = {doc: f"{text} {doc[-1]}" for doc, text in corpus.items()}
            settings["datasets"][self.dataset] = {"path": "labels.csv", "corpus": "data/corpus.jsonl"}
        shutil.rmtree(self.root / "scorers", ignore_errors=True)
        files = {
            "gates/suite.yaml": [yaml.safe_dump(settings | self.more)],
            f"scorers/{self.scorer}.yaml": ["kind: run", "path: mine.run", "within_candidates: true"],
            "mine.run": [
                f"{n} Q0 {n}{doc} {rank} {-rank} x"
                for n, each in queries
                for rank, doc in enumerate(each.order)
            ],
            "data/corpus.jsonl": [
                json.dumps({"_id": doc, "text": text}) for doc, text in (corpus | self.documents).items()
            ],
            "data/queries.jsonl": [json.dumps({"_id": n, "text": f"topic{n}"}) for n, _ in queries],
            "data/qrels/test.tsv": [
                f"{n}\t{n}{doc}\t{g}" for n, each in queries for doc, g in each.labels.items()
            ],
        }
        if self.system:
            files |= self._table_and_code(queries)
        for name, lines in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text("\n".join(lines) + "\n")

    def _table_and_code(self, queries):
        rows = ["id,question,doc_id,grade"]
        for name, query in queries:
            labelled = [f"{name},topic{name},{name}{doc},{grade}" for doc, grade in query.labels.items()]
            rows += labelled or [f"{name},topic{name},,"]
        return {
            "labels.csv": rows,
            "app.py": [APP],
            "orders.json": [json.dumps({name: "".join(query.order) for name, query in queries})],
            f"scorers/{self.scorer}.yaml": SYSTEMS[self.system],
        }

    @property
    def is_recorded(self):
        return "recorded" in (self.system or "")

    def gates(self, **options):
        self.write()
        recording = self.is_recorded and (options.get("update") or options.get("reason"))
        return run_gates(self.root, *(["--rankgate-record"] if recording else []), **options)

    def update(self, **options):
        return self.gates(update=True, **options)

    def sink(self, *names, to=3):
        """Moves these queries' first passage down."""
        for name in names:
            order = self.queries[name].order
            order.remove("a")
            order.insert(to, "a")

    def move(self, folder):
        self.root.rename(self.top / folder)
        self.folder = folder

    def git(self, *arguments, check=True):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(
            ["git", *identity, *arguments], cwd=self.top, check=check, capture_output=True, text=True
        )

    def commit(self):
        self.write()
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=change")
        return self.git("rev-parse", "HEAD").stdout.strip()

    def stored(self):
        files = [path for folder in ("baselines", "fixtures") for path in (self.root / folder).rglob("*")]
        return {path.relative_to(self.root).as_posix(): path.read_text() for path in files if path.is_file()}

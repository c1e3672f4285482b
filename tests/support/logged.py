"""A team with a query log and no labels. Its systems are saved runs, so that nothing needs a process of its own."""

import json

import yaml

from rankgate.commands.decide import Decider
from rankgate.labelling.judge_labels import label_suite
from rankgate.processes.user_code import running
from rankgate.progress import Progress
from rankgate.reports.prose.decision import as_text
from rankgate.suite.plan import Plan
from rankgate.suite.suite import Options, Suite
from rankgate.systems.judges.annotator import Annotator
from rankgate.systems.specs import resolve

PASSAGES = "abcd"
"""Of each topic. People think that `a` is the answer."""


class Log:
    def __init__(self, project, queries=6, **more):
        self.project, self.root, self.topics = project, project.root, range(queries)
        self.texts = {f"{n}{doc}": f"topic{n} kind {doc} end" for n in self.topics for doc in PASSAGES}
        self.settings = {
            "version": 1,
            "datasets": {"log": {"path": "log.tsv", "corpus": "corpus.jsonl"}},
            "scorers": ["old"],
            "profiles": {"default": {"default": "old"}, "fast": {"default": "old", "goal": "no-worse"}},
        } | more
        project.write("log.tsv", "".join(f"q{n}\tabout topic{n}\n" for n in self.topics))
        self.save()
        self.system("old", "bcad")

    def save(self):
        self.project.jsonl("corpus.jsonl", [{"id": doc, "text": text} for doc, text in self.texts.items()])
        self.project.write("gates/suite.yaml", yaml.safe_dump(self.settings))

    def system(self, name, order, **others):
        """`order` is for every query, but those named, like q0="abcd"."""
        ranked = (
            (n, rank, doc) for n in self.topics for rank, doc in enumerate(others.get(f"q{n}", order), 1)
        )
        self.project.write(
            f"{name}.run", "".join(f"q{n} Q0 {n}{doc} {rank} {-rank} x\n" for n, rank, doc in ranked)
        )
        self.project.write(f"scorers/{name}.yaml", f"kind: run\npath: {name}.run\n")

    def suite(self):
        return Suite(Plan(self.root), Options(), Progress())

    def judge(self, likes="a", body=None):
        """It notes each passage that it is shown. Each has a file of its own, as Python imports one only once."""
        name = f"judge{len(list(self.root.glob('judge*.py')))}.py"
        self.project.write(
            name,
            f"""
            def grade(query, docs):
                with open("shown.txt", "a") as file:
                    file.writelines(doc + "\\n" for doc in docs)
                return [{body or f"3 * ('kind {likes}' in doc)"} for doc in docs]
            """,
        )
        with running("in place"):
            return Annotator(resolve(f"{name}:grade", self.root))

    def label(self, *more, depth=10, **judge):
        (result,) = label_suite(self.suite(), more, self.judge(**judge), depth)
        return result

    def decide(self, challenger, profile="default"):
        (decision,) = Decider(self.suite(), profile, None, lambda _: []).decide([challenger])
        return decision, " ".join(as_text(decision).split())

    def rows(self):
        return [json.loads(line) for line in self.project.read("log.judgments.jsonl").splitlines()]


def as_people_see(text):
    return 3 * ("kind a" in text)

"""A scorer and a pipeline that put each query's answer at a rank that the test chooses.

With one answer, nDCG@10 is 1.0, 0.631, 0.5 and 0.431 at ranks 1 to 4. BM25 alone puts it at rank 4.
"""

import json

import yaml

from engine import run_gates
from project import MARKER

APP = f"""
    import json
    from pathlib import Path

    def knob(name, query, default):
        knobs = json.loads((Path(__file__).parent / "knobs.json").read_text())
        return knobs.get(name, {{}}).get("q" + query.split("topic")[1], default)

    def ordered(query, docs):
        answers = [doc for doc in docs if "answer" in doc and doc.endswith(query.split()[-1])]
        others = sorted(doc for doc in docs if doc not in answers)
        above = knob("rank", query, 1) - 1
        return others[:above] + answers + others[above:]

    def score(query, docs):
        order = ordered(query, docs)
        return [-order.index(doc) for doc in docs]

    def search(query):
        topic = query.split()[-1]
        pages = {{f"{MARKER} {{topic}}" + " filler" * k: f"d{{topic[5:]}}-{{k}}" for k in range(3)}}
        pages[f"{MARKER} here at last is the full answer about {{topic}}"] = "a" + topic[5:]
        padding = " x" * knob("padding", query, 0)
        passages = [{{"id": pages[text], "text": text + padding}} for text in ordered(query, pages)]
        return passages[: knob("top", query, 4)]
"""
NO_LIMITS = {"max_mean_drop": 1, "max_slice_drop": 1, "max_query_drop": 1, "max_context_ratio": 100}


class Ladder:
    """Ten queries, in two slices of five. Only the limits that are given can fail a gate."""

    def __init__(self, project, scorer="rerank", **limits):
        self.project = project
        project.dataset(queries=10)
        project.write("app.py", APP)
        project.write("scorers/rerank.yaml", "code: app.py:score\n")
        project.write("scorers/app.yaml", "kind: pipeline\ncode: app.py:search\n")
        self.turn()
        self.settings = {
            "version": 1,
            "datasets": {"data": {"path": "data"}},
            "first_stages": {"stage": {"kind": "none"} if scorer == "app" else {"top_k": 4}},
            "scorers": [scorer],
            "quality": {"metrics": ["ndcg@10", "mrr@10"], **NO_LIMITS, **limits},
        }

    def turn(self, **knobs):
        """Each knob maps some queries to a value: the answer's `rank`, and a pipeline's `top` and `padding`."""
        self.project.write("knobs.json", json.dumps(knobs))

    def rank(self, **ranks):
        self.turn(rank=ranks)

    def gates(self, *arguments, **options):
        self.project.write("gates/suite.yaml", yaml.safe_dump(self.settings))
        return run_gates(self.project.root, *arguments, **options)

    def update(self, **options):
        return self.gates(update=True, **options)

    def red(self, **options):
        """Return the failing tests, each without `test_` and without its scorer and dataset."""
        outcome = self.gates(**options)
        names = set()
        for failure in outcome.failures:
            test, _, case = failure.removeprefix("test_").rstrip("]").partition("[")
            names.add(
                " ".join([test, *(part for part in case.split("-") if "@" in part or part[1:].isdigit())])
            )
        outcome.exited(1 if names else 0)
        return names

"""A help desk: a folder of documents, a pipeline and a scorer over them, and questions with or without labels."""

import json

import yaml

from engine import run_gates

FACTS = {
    "leave": "Staff get 23 days of paid leave.",
    "parking": "The parking is free on weekdays.",
    "lunch": "The lunch is served at noon.",
    "travel": "Book travel a week ahead.",
    "badge": "A lost badge costs ten euros.",
    "laptop": "A laptop lasts three years.",
}
QUOTES = {"leave": "23 days", "parking": "free on weekdays", "lunch": "at noon"}
APP = """
    import json
    from pathlib import Path

    HERE = Path(__file__).parent

    def knobs():
        return json.loads((HERE / "knobs.json").read_text())

    def worth(query, text):
        words = text.lower().replace(".", "").split()
        boosts = knobs().get("boosts", {})
        shared = len(set(query.lower().strip("?").split()) & set(words))
        return shared + sum(boosts.get(word, 0) for word in set(words)) + ord([*words, "a", "a"][1][0]) / 1000

    def score(query, docs):
        return [worth(query, doc) + knobs().get("shift", 0) for doc in docs]

    def search(query):
        pages = [
            {"text": path.read_text()[: knobs().get("cut")], "source": path.name}
            for path in sorted((HERE / knobs().get("index", "docs")).iterdir())
        ]
        pages.sort(key=lambda page: -worth(query, page["text"]))
        return pages[knobs().get("skip", 0) :][: knobs().get("top", 4)]

    def retrieve(query):
        return [page["source"] + "#1" for page in search(query)]
"""
BURIES_THE_ANSWERS = {"travel": 5, "badge": 5, "laptop": 5}
"""Boosts that put three unrelated documents on top."""


class Desk:
    """By default, the pipeline is gated on a log of the three questions."""

    def __init__(self, project, scorer="app", stage=None, *, labelled=False, **more):
        self.project, self.root = project, project.root
        for name, text in FACTS.items():
            project.write(f"docs/{name}.md", f"{text} Ask about it.\n")
        project.write("app.py", APP)
        project.write("scorers/app.yaml", "kind: pipeline\ncode: app.py:search\n")
        project.write("scorers/rerank.yaml", "kind: python\ncode: app.py:score\n")
        self.turn()
        self.questions("questions.csv", QUOTES if labelled else dict.fromkeys(QUOTES, ""))
        self.settings = {
            "version": 1,
            "datasets": {"desk": {"path": "questions.csv", "corpus": "docs"}},
            "first_stages": {"stage": stage or ({"kind": "none"} if scorer == "app" else {})},
            "scorers": [scorer],
        } | more

    def questions(self, file, quotes):
        rows = [f"ask about {topic},{quote}\n" for topic, quote in quotes.items()]
        self.project.write(file, "question,answer\n" + "".join(rows))

    def turn(self, **knobs):
        """Changes how the pipeline and the scorer rank, through a file that is no Python."""
        self.project.write("knobs.json", json.dumps(knobs))

    def gates(self, *arguments, **options):
        self.project.write("gates/suite.yaml", yaml.safe_dump(self.settings))
        return run_gates(self.root, *arguments, **options)

    def update(self, *arguments, **options):
        return self.gates(*arguments, update=True, **options)

    def start(self, *, git=True):
        self.update().passed()
        if git:
            self.project.commit()
        return self

    def stored(self):
        return self.project.snapshot("baselines", "fixtures")

    def needs_a_reason(self, *phrases, **options):
        before = self.stored()
        self.update(**options).failed("--rankgate-reason", "Nothing was written", *phrases)
        assert self.stored() == before
        self.gates(reason="it is intended", **options).passed("it is intended")
        self.gates(**options).passed()

    def needs_no_reason(self, **options):
        self.update(**options).passed()
        self.gates(**options).passed()
        before = self.stored()
        self.update(**options).passed()
        assert self.stored() == before

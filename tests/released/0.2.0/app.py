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

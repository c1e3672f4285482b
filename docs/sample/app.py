"""A search pipeline that returns the files which share most words with the query."""

from pathlib import Path

from rerank import score


def search(query, top_n=3):
    pages = [{"text": path.read_text(), "source": path.name} for path in sorted(Path("docs").iterdir())]
    scores = score(query, [page["text"] for page in pages])
    best = sorted(range(len(pages)), key=lambda n: -scores[n])
    return [pages[n] for n in best[:top_n] if scores[n] > 0]

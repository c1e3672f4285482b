"""The query explorer's data: an index that loads at once, and blocks that are unpacked when a query is opened."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any

from rankgate.commands.report_data import DatasetEvidence, ReportData, Shown, SubjectResults
from rankgate.metrics.measures import Metric
from rankgate.reports.html import highlights

BLOCK_QUERIES = 25
_BUDGET_BYTES = 20_000_000
# How much to keep of passages that are relevant or near a top, and of the others. The first that fits is used.
_CUTS = ((4000, 4000), (2500, 1200), (2000, 600), (1500, 300), (800, 160), (300, 80), (100, 0))
_NEAR_THE_TOP = 2


def index(evidence: ReportData) -> dict[str, Any]:
    rows = [(row, dataset.name) for dataset in _datasets(evidence) for row in dataset.rows if row.baseline]
    return {
        "first": min(rows, key=lambda each: _loss(each[0]))[1] if rows else None,
        "metric": str(evidence.metrics[0]),
        "blockSize": BLOCK_QUERIES,
        "showText": evidence.show_text,
        "datasets": [_index(each, evidence.metrics[0], evidence.show_text) for each in _datasets(evidence)],
    }


def blocks(evidence: ReportData) -> dict[str, str]:
    """Gzipped JSON in base64, by element id. A large suite gets shorter passages, to stay a small file."""
    parts = {
        f"block-{number}-{start // BLOCK_QUERIES}": (dataset, names[start : start + BLOCK_QUERIES])
        for number, dataset in enumerate(_datasets(evidence))
        for names in [list(dataset.candidates.lists)]
        for start in range(0, len(names), BLOCK_QUERIES)
    }

    def packed(names: list[str], cut: tuple[int, int]) -> dict[str, str]:
        plain = {
            n: [_query(parts[n][0], query, cut, evidence.show_text) for query in parts[n][1]] for n in names
        }
        return {
            n: base64.b64encode(gzip.compress(json.dumps(each).encode(), 6, mtime=0)).decode()
            for n, each in plain.items()
        }

    sample = list(parts)[:: 1 + len(parts) // 8]
    for cut in _CUTS[:-1]:
        promising = _size(packed(sample, cut)) * len(parts) <= _BUDGET_BYTES * len(sample)
        if promising and _size(everything := packed(list(parts), cut)) <= _BUDGET_BYTES:
            return everything
    return packed(list(parts), _CUTS[-1])


def _datasets(evidence: ReportData) -> list[DatasetEvidence]:
    return [each for each in evidence.datasets if each.runs]


def _loss(row: SubjectResults) -> tuple[bool, float]:
    return not row.failed, min(row.changes.values(), default=0.0)


def _size(packed: dict[str, str]) -> int:
    return sum(map(len, packed.values()))


def _index(dataset: DatasetEvidence, metric: Metric, show_text: bool) -> dict[str, Any]:
    labels, lists = [each.label for each in dataset.runs], dataset.candidates.lists
    moved = [row for row in dataset.rows if row.baseline]
    worst = min(moved, key=_loss, default=None)
    return {
        "name": dataset.name,
        "runs": labels,
        "pair": [worst.baseline.label, worst.scorer]
        if worst and worst.baseline
        else [labels[0], labels[:2][-1]],
        "slices": list(dataset.candidates.slices),
        "queries": [
            {
                "id": name,
                "text": each.query.text[:2000] if show_text else "",
                "slices": each.query.slices,
                "miss": not each.answerable
                and not any(run.evaluation.of(metric, name) for run in dataset.runs)
                and bool(dataset.floor),
                "values": [round(run.evaluation.of(metric, name), 4) for run in dataset.runs],
            }
            for name, each in lists.items()
        ],
    }


def _query(dataset: DatasetEvidence, name: str, cut: tuple[int, int], show_text: bool) -> dict[str, Any]:
    """A ranking's entries are a passage's place in `ids` and `texts`, its grade, its score and its rank."""
    each = dataset.candidates.lists[name]
    places: dict[tuple[str, str], int] = {}  # Two pipelines may give one id to different texts.
    prominent: set[int] = set()
    relevant: set[int] = set()

    def entries(run: Shown) -> Iterator[tuple[int, float | None, float | None, int]]:
        own, ranking = run.output.candidates, run.output.run[name]
        for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1):
            if doc:  # A baseline does not hold every place.
                place = places.setdefault((doc, own.passages.get(doc, "")), len(places))
                grade = own.labels[name].grades.get(doc)
                relevant.update([place] if grade else ())
                prominent.update([place] if grade or rank <= _NEAR_THE_TOP else ())
                yield place, grade, float(f"{score:.5g}") if run.has_scores else None, rank

    def shortened(text: str, most: int) -> str:
        return text if len(text) <= most else text[:most] + "\u2026"

    rankings = [list(entries(run)) if name in run.output.run else None for run in dataset.runs]
    texts = [
        highlights.split(text, each.query.strings, cut[0])
        if place in relevant and each.query.strings
        else [shortened(text, cut[place not in prominent])]
        for (_, text), place in (places.items() if show_text else ())
    ]
    return {
        "ids": [doc for doc, _ in places],
        "texts": texts if show_text else None,
        "evidence": each.query.strings if show_text else [],
        "notRetrieved": sorted(each.query.labels.relevant() - set(each.ids))[:20] if dataset.floor else [],
        "rankings": rankings,
        "signals": [run.signals.get(name) for run in dataset.runs],
        "responses": [
            [shortened(body, cut[1]) for body in run.responses(each.query.text)] if run.responses else []
            for run in dataset.runs
        ],
    }

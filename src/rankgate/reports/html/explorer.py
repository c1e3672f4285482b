"""The query explorer's data: an index that loads at once, and blocks that are unpacked when a query is opened."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from rankgate.commands.report_data import DatasetEvidence, ReportData, ShownRun, SubjectResults
from rankgate.metrics.measures import Metric
from rankgate.reports.html import highlights

BLOCK_QUERIES = 25
_BUDGET_BYTES = 20_000_000
_NEAR_THE_TOP = 2


class _Cut(NamedTuple):
    """How many characters of a passage to keep."""

    prominent: int
    """Of one that is relevant, or near the top of a ranking."""
    other: int


# The first that fits the budget is used.
_CUTS = (
    _Cut(4000, 4000),
    _Cut(2500, 1200),
    _Cut(2000, 600),
    _Cut(1500, 300),
    _Cut(800, 160),
    _Cut(300, 80),
    _Cut(100, 0),
)


class _Block(NamedTuple):
    element_id: str
    dataset: DatasetEvidence
    queries: list[str]


def index(evidence: ReportData) -> dict[str, Any]:
    """Return every query's id and values, and which dataset to open first."""
    datasets = _datasets(evidence)
    metric = evidence.metrics[0]
    worst_rows = {}
    for dataset in datasets:
        worst = _worst_row(dataset)
        if worst:
            worst_rows[dataset.name] = worst
    return {
        "first": min(worst_rows, key=lambda name: _worst_first(worst_rows[name]), default=None),
        "metric": str(metric),
        "blockSize": BLOCK_QUERIES,
        "showText": evidence.show_text,
        "datasets": [_dataset_index(dataset, metric, evidence.show_text) for dataset in datasets],
    }


def blocks(evidence: ReportData) -> dict[str, str]:
    """Return gzipped JSON in base64, by element id. A large suite gets shorter passages, to stay a small file."""
    all_blocks = []
    for number, dataset in enumerate(_datasets(evidence)):
        names = list(dataset.candidates.lists)
        for start in range(0, len(names), BLOCK_QUERIES):
            element_id = f"block-{number}-{start // BLOCK_QUERIES}"
            all_blocks.append(_Block(element_id, dataset, names[start : start + BLOCK_QUERIES]))

    # A sample rules out most cuts that are too long, without packing everything.
    sample = all_blocks[:: 1 + len(all_blocks) // 8]
    for cut in _CUTS[:-1]:
        sample_size = _size(_packed(sample, cut, evidence.show_text))
        if sample_size * len(all_blocks) > _BUDGET_BYTES * len(sample):
            continue
        everything = _packed(all_blocks, cut, evidence.show_text)
        if _size(everything) <= _BUDGET_BYTES:
            return everything
    return _packed(all_blocks, _CUTS[-1], evidence.show_text)


def _packed(chosen: list[_Block], cut: _Cut, show_text: bool) -> dict[str, str]:
    packed = {}
    for block in chosen:
        queries = [_query(block.dataset, name, cut, show_text) for name in block.queries]
        compressed = gzip.compress(json.dumps(queries).encode(), 6, mtime=0)
        packed[block.element_id] = base64.b64encode(compressed).decode()
    return packed


def _datasets(evidence: ReportData) -> list[DatasetEvidence]:
    return [dataset for dataset in evidence.datasets if dataset.runs]


def _worst_row(dataset: DatasetEvidence) -> SubjectResults | None:
    """Return the worst of the scorers that rank differently from their baselines."""
    moved = [row for row in dataset.rows if row.baseline]
    return min(moved, key=_worst_first, default=None)


def _worst_first(row: SubjectResults) -> tuple[bool, float]:
    """Return a sort key: those that failed a gate come first, and then the largest fall."""
    return not row.failed, min(row.changes.values(), default=0.0)


def _size(packed: dict[str, str]) -> int:
    return sum(map(len, packed.values()))


def _dataset_index(dataset: DatasetEvidence, metric: Metric, show_text: bool) -> dict[str, Any]:
    runs = dataset.runs
    labels = [run.label for run in runs]
    worst = _worst_row(dataset)
    if worst and worst.baseline:
        pair = [worst.baseline.label, worst.scorer]
    elif len(labels) > 1:
        pair = labels[:2]
    else:
        pair = [labels[0], labels[0]]

    queries = []
    for name, candidate_list in dataset.candidates.lists.items():
        values = [run.evaluation.of(metric, name) for run in runs]
        queries.append(
            {
                "id": name,
                "text": candidate_list.query.text[:2000] if show_text else "",
                "slices": candidate_list.query.slices,
                "miss": not candidate_list.answerable and not any(values) and bool(dataset.floor),
                "values": [round(value, 4) for value in values],
            }
        )
    return {
        "name": dataset.name,
        "runs": labels,
        "pair": pair,
        "slices": list(dataset.candidates.slices),
        "queries": queries,
    }


class _Passages:
    """The passages of all rankings of one query. Each is stored once, and known by its place."""

    def __init__(self) -> None:
        self.places: dict[tuple[str, str], int] = {}
        """By id and text, since two pipelines may give one id to different texts."""
        self.relevant: set[int] = set()
        self.prominent: set[int] = set()

    def add_ranking(self, run: ShownRun, query: str) -> list[tuple[int, float | None, float | None, int]]:
        """Take in a ranking's passages, and return the place, grade, score and rank of each."""
        candidates = run.output.candidates
        ranking = run.output.run[query]
        entries = []
        for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1):
            if not doc:
                continue  # A baseline does not hold every place.
            text = candidates.passages.get(doc, "")
            place = self.places.setdefault((doc, text), len(self.places))
            grade = candidates.labels[query].grades.get(doc)
            if grade:
                self.relevant.add(place)
            if grade or rank <= _NEAR_THE_TOP:
                self.prominent.add(place)
            shown_score = float(f"{score:.5g}") if run.has_scores else None
            entries.append((place, grade, shown_score, rank))
        return entries

    def texts(self, quotes: Sequence[str], cut: _Cut) -> list[list[str]]:
        """Return each passage's text in parts, of which every second is highlighted."""
        texts = []
        for (_, text), place in self.places.items():
            if place in self.relevant and quotes:
                texts.append(highlights.split(text, quotes, cut.prominent))
            elif place in self.prominent:
                texts.append([_shortened(text, cut.prominent)])
            else:
                texts.append([_shortened(text, cut.other)])
        return texts


def _query(dataset: DatasetEvidence, name: str, cut: _Cut, show_text: bool) -> dict[str, Any]:
    """Return all that the page shows when a query is opened."""
    candidate_list = dataset.candidates.lists[name]
    query = candidate_list.query
    passages = _Passages()
    rankings = []
    responses = []
    for run in dataset.runs:
        rankings.append(passages.add_ranking(run, name) if name in run.output.run else None)
        bodies = run.responses(query.text) if run.responses else []
        responses.append([_shortened(body, cut.other) for body in bodies])
    not_retrieved = sorted(query.labels.relevant() - set(candidate_list.ids)) if dataset.floor else []
    return {
        "ids": [doc for doc, _ in passages.places],
        "texts": passages.texts(query.strings, cut) if show_text else None,
        "evidence": query.strings if show_text else [],
        "notRetrieved": not_retrieved[:20],
        "rankings": rankings,
        "signals": [run.signals.get(name) for run in dataset.runs],
        "responses": responses,
    }


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "\u2026"

"""The evidence as JSON, CSV and TREC files. Only the fields named here go out."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rankgate.commands.leaderboard import Study, study
from rankgate.commands.report_data import DatasetEvidence, ReportData, Shown, SubjectResults
from rankgate.data.candidates import Candidates
from rankgate.reports.terminal.summary import headline
from rankgate.stats.leaderboard import BASES
from rankgate.suite.plan import Subject
from rankgate.words import slug, without_spaces

WITH_TEXT = ("passages.csv", "responses.jsonl")
"""The files that only `publish_text` allows."""


def export(evidence: ReportData) -> dict[str, str]:
    """Each file's text, by its name."""
    record, studies = evidence.record, [study(evidence, basis) for basis in BASES]
    summary = {
        "format": "rankgate export",
        "version": 1,
        "gates": {
            "headline": headline(record) if record else None,
            "passed": record and not (record.failures or record.interrupted),
            "failed": [gate.name for gate in record.failures] if record else [],
        },
        "has_text": evidence.show_text,
        "datasets": [_dataset(evidence, dataset) for dataset in evidence.datasets],
        "leaderboard": {each.basis: each.model_dump(mode="json") for each in studies},
        "defaults": evidence.defaults,
        "history": [
            {"commit": each.id, "date": each.date, "subject": each.subject, "reasons": each.reasons}
            | {"changes": [{"baseline": str(s.key), "before": s.before, "now": s.now} for s in each.steps]}
            for each in evidence.history
        ],
        "comparisons": [each.model_dump(mode="json") for each in evidence.comparisons],
        "decisions": [
            {"incumbent": d.incumbent.name, "challenger": d.challenger.name}
            | d.model_dump(
                mode="json", include={"time", "profile", "verdict", "overruled", "quality", "guardrails"}
            )
            for d in evidence.decisions
        ],
        "queries": list(_queries(evidence)),
    }
    files = {
        "evidence.json": json.dumps(summary, indent=1, ensure_ascii=False) + "\n",
        "queries.csv": _csv(list(_queries(evidence))),
        "rankings.csv": _csv(list(_rankings(evidence))),
        "leaderboard.csv": _csv([row for each in studies for row in _standings(each)]),
    }
    if evidence.show_text:
        files["passages.csv"] = _csv(list(_passages(evidence)))
        files["responses.jsonl"] = "".join(json.dumps(each) + "\n" for each in _responses(evidence))
    for dataset in evidence.datasets:
        files[f"{dataset.name}/qrels.txt"] = _qrels(dataset.candidates)
        for each in _pipelines(dataset):
            files[f"{dataset.name}/{slug(each.label)}.qrels.txt"] = _qrels(each.output.candidates)
        for each in dataset.runs:
            files[f"{dataset.name}/{slug(each.label)}.run"] = _trec(
                (query, "Q0", doc, rank, repr(score), slug(each.label))
                for query, ranking in each.evaluation.run.items()
                for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1)
                if doc
            )
    return files


def _dataset(evidence: ReportData, dataset: DatasetEvidence) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "group": dataset.group,
        "attribution": dataset.attribution,
        "hash": dataset.candidates.hash,
        "sources": dataset.candidates.sources,
        "queries": len(dataset.candidates.lists),
        "first_stage_misses": dataset.candidates.misses if dataset.floor else None,
        "floor": dataset.floor and dataset.floor.evaluation.means(),
        "ceiling": dataset.ceiling and dataset.ceiling.means(),
        "scorers": [_scorer(evidence, dataset, row) for row in dataset.rows],
    }


def _scorer(evidence: ReportData, dataset: DatasetEvidence, row: SubjectResults) -> dict[str, Any]:
    slices, key = dataset.candidates.slices, Subject(row.scorer, dataset.source).key()
    return {
        "name": row.scorer,
        "origin": row.origin,
        "metrics": row.now and row.now.evaluation.means(),
        "interval": row.interval,
        "change": row.changes.get(evidence.metrics[0].key),
        "slices": row.now and {label: row.now.evaluation.means(members) for label, members in slices.items()},
        "latency": row.times.timing and row.times.timing.model_dump(),
        "median_ms": row.times.median_ms,
        "timed_on": row.times.timed_on,
        "cost_per_1000": row.cost_per_1000,
        "probes": {
            name: each.model_dump(include={"size", "figures", "curves"}) for name, each in row.probes.items()
        },
        "history": [
            {"commit": each.id, "metrics": step.now}
            for each in evidence.history
            for step in each.steps
            if step.key == key and step.now
        ],
    }


def _standings(found: Study) -> Iterator[dict[str, Any]]:
    for board in found.boards:
        for row in board.rows:
            means = {key: row.metrics and row.metrics[key] for key in board.metrics}
            means |= {
                f"{key} per query": row.per_query_metrics and row.per_query_metrics[key]
                for key in board.metrics
            }
            rest = row.model_dump(exclude={"scorer", "reranks", "metrics", "per_query_metrics", "datasets"})
            yield {"basis": board.basis, "group": board.group, "scorer": row.scorer} | means | rest


def _passages(evidence: ReportData) -> Iterator[dict[str, Any]]:
    """`scorer` is empty for the first stage's passages, and names the pipeline for its own."""
    for dataset in evidence.datasets:
        owners = {"": dataset.candidates} | {run.label: run.output.candidates for run in _pipelines(dataset)}
        for owner, candidates in owners.items():
            for doc, text in candidates.passages.items():
                yield {"dataset": dataset.name, "passage": doc, "text": text, "scorer": owner}


def _responses(evidence: ReportData) -> Iterator[dict[str, Any]]:
    for dataset in evidence.datasets:
        for run in dataset.runs:
            for name, each in dataset.candidates.lists.items():
                for body in run.responses(each.query.text) if run.responses else ():
                    yield {"dataset": dataset.name, "scorer": run.label, "query": name, "response": body}


def _pipelines(dataset: DatasetEvidence) -> list[Shown]:
    return [
        row.now for row in dataset.rows if row.now and row.now.output.candidates is not dataset.candidates
    ]


def _qrels(candidates: Candidates) -> str:
    return _trec(
        (query, 0, doc, f"{grade:g}")
        for query, labels in candidates.labels.items()
        for doc, grade in labels.grades.items()
    )


def _queries(evidence: ReportData) -> Iterator[dict[str, Any]]:
    said = (each for dataset in evidence.datasets for run in dataset.runs for each in run.signals.values())
    signals = sorted({key for each in said for key in each})
    for dataset in evidence.datasets:
        for name, each in dataset.candidates.lists.items():
            about = {"dataset": dataset.name, "query": name, "slices": ";".join(each.query.slices)}
            about |= {"text": each.query.text} if evidence.show_text else {}
            for run in dataset.runs:
                yield (
                    about
                    | {"scorer": run.label}
                    | {m.key: run.evaluation.of(m, name) for m in evidence.metrics}
                    | {key: run.signals.get(name, {}).get(key) for key in signals}
                )


def _rankings(evidence: ReportData) -> Iterator[dict[str, Any]]:
    for dataset in evidence.datasets:
        for each in dataset.runs:
            for name, ranking in each.evaluation.run.items():
                about, grades = (
                    {"dataset": dataset.name, "scorer": each.label, "query": name},
                    each.output.candidates.labels[name].grades,
                )
                for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1):
                    if doc:  # A baseline does not hold every place.
                        yield about | {"rank": rank, "passage": doc, "score": score, "grade": grades.get(doc)}


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""

    def inert(cell: Any) -> Any:
        return (
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
        )

    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [*map(list, rows[:1]), *(map(inert, row.values()) for row in rows)]
    )
    return file.getvalue()


def _trec(rows: Iterable[Sequence[object]]) -> str:
    return "".join(" ".join(without_spaces(str(field)) for field in row) + "\n" for row in rows)

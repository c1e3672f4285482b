"""The evidence as JSON, CSV and TREC files. Only the fields named here go out."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rankgate.commands.history import Commit
from rankgate.commands.leaderboard import LeaderboardDetails, study
from rankgate.commands.report_data import DatasetEvidence, ReportData, ShownRun, SubjectResults
from rankgate.data.candidates import Candidates
from rankgate.decisions.decision import Decision
from rankgate.reports.terminal.summary import headline
from rankgate.stats.leaderboard import BASES, Leaderboard, Standing
from rankgate.suite.plan import Subject
from rankgate.words import slug, without_spaces

WITH_TEXT = ("passages.csv", "responses.jsonl")
"""The files that only `publish_text` allows."""


def export(evidence: ReportData) -> dict[str, str]:
    """Return each file's text, by its name."""
    studies = [study(evidence, basis) for basis in BASES]
    queries = list(_queries(evidence))
    files = {
        "evidence.json": json.dumps(_summary(evidence, studies, queries), indent=1, ensure_ascii=False)
        + "\n",
        "queries.csv": _csv(queries),
        "rankings.csv": _csv(list(_rankings(evidence))),
        "leaderboard.csv": _csv(list(_standings(studies))),
    }
    if evidence.show_text:
        files["passages.csv"] = _csv(list(_passages(evidence)))
        files["responses.jsonl"] = "".join(json.dumps(response) + "\n" for response in _responses(evidence))
    for dataset in evidence.datasets:
        files[f"{dataset.name}/qrels.txt"] = _qrels(dataset.candidates)
        for run in _pipelines(dataset):
            files[f"{dataset.name}/{slug(run.label)}.qrels.txt"] = _qrels(run.output.candidates)
        for run in dataset.runs:
            files[f"{dataset.name}/{slug(run.label)}.run"] = _trec_run(run)
    return files


def _summary(
    evidence: ReportData, studies: Sequence[LeaderboardDetails], queries: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return the content of evidence.json."""
    record = evidence.record
    return {
        "format": "rankgate export",
        "version": 1,
        "gates": {
            "headline": headline(record) if record else None,
            "passed": not (record.failures or record.interrupted) if record else None,
            "failed": [gate.name for gate in record.failures] if record else [],
        },
        "has_text": evidence.show_text,
        "datasets": [_dataset(evidence, dataset) for dataset in evidence.datasets],
        "leaderboard": {found.basis: found.model_dump(mode="json") for found in studies},
        "defaults": evidence.defaults,
        "history": [_commit(commit) for commit in evidence.history],
        "comparisons": [comparison.model_dump(mode="json") for comparison in evidence.comparisons],
        "decisions": [_decision(decision) for decision in evidence.decisions],
        "queries": queries,
    }


def _commit(commit: Commit) -> dict[str, Any]:
    return {
        "commit": commit.id,
        "date": commit.date,
        "subject": commit.subject,
        "reasons": commit.reasons,
        "changes": [
            {"baseline": str(step.key), "before": step.before, "now": step.now} for step in commit.steps
        ],
    }


def _decision(decision: Decision) -> dict[str, Any]:
    sides = {"incumbent": decision.incumbent.name, "challenger": decision.challenger.name}
    fields = {"time", "profile", "verdict", "overruled", "quality", "guardrails"}
    return sides | decision.model_dump(mode="json", include=fields)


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
    slices = dataset.candidates.slices
    key = Subject(row.scorer, dataset.source).key()
    history = []
    for commit in evidence.history:
        for step in commit.steps:
            if step.key == key and step.now:
                history.append({"commit": commit.id, "metrics": step.now})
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
            name: reading.model_dump(include={"size", "figures", "curves"})
            for name, reading in row.probes.items()
        },
        "history": history,
    }


def _standings(studies: Sequence[LeaderboardDetails]) -> Iterator[dict[str, Any]]:
    for found in studies:
        for board in found.boards:
            for row in board.rows:
                yield _standing(board, row)


def _standing(board: Leaderboard, row: Standing) -> dict[str, Any]:
    cells: dict[str, Any] = {"basis": board.basis, "group": board.group, "scorer": row.scorer}
    for key in board.metrics:
        cells[key] = row.metrics and row.metrics[key]
    for key in board.metrics:
        cells[f"{key} per query"] = row.per_query_metrics and row.per_query_metrics[key]
    return cells | row.model_dump(exclude={"scorer", "reranks", "metrics", "per_query_metrics", "datasets"})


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
            if not run.responses:
                continue
            for name, candidate_list in dataset.candidates.lists.items():
                for body in run.responses(candidate_list.query.text):
                    yield {"dataset": dataset.name, "scorer": run.label, "query": name, "response": body}


def _pipelines(dataset: DatasetEvidence) -> list[ShownRun]:
    """Return the runs that have passages and labels of their own."""
    return [
        row.now for row in dataset.rows if row.now and row.now.output.candidates is not dataset.candidates
    ]


def _qrels(candidates: Candidates) -> str:
    rows = []
    for query, labels in candidates.labels.items():
        for doc, grade in labels.grades.items():
            rows.append((query, 0, doc, f"{grade:g}"))
    return _trec(rows)


def _trec_run(run: ShownRun) -> str:
    tag = slug(run.label)
    rows = []
    for query, ranking in run.evaluation.run.items():
        for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1):
            if doc:  # A baseline does not hold every place.
                rows.append((query, "Q0", doc, rank, repr(score), tag))
    return _trec(rows)


def _queries(evidence: ReportData) -> Iterator[dict[str, Any]]:
    """Yield a row for each query and run, with its metrics and its judge's signals."""
    signal_names = _signal_names(evidence)
    for dataset in evidence.datasets:
        for name, candidate_list in dataset.candidates.lists.items():
            query = candidate_list.query
            about = {"dataset": dataset.name, "query": name, "slices": ";".join(query.slices)}
            if evidence.show_text:
                about["text"] = query.text
            for run in dataset.runs:
                metrics = {metric.key: run.evaluation.of(metric, name) for metric in evidence.metrics}
                signals = {signal: run.signals.get(name, {}).get(signal) for signal in signal_names}
                yield about | {"scorer": run.label} | metrics | signals


def _signal_names(evidence: ReportData) -> list[str]:
    names: set[str] = set()
    for dataset in evidence.datasets:
        for run in dataset.runs:
            for signals in run.signals.values():
                names.update(signals)
    return sorted(names)


def _rankings(evidence: ReportData) -> Iterator[dict[str, Any]]:
    for dataset in evidence.datasets:
        for run in dataset.runs:
            for name, ranking in run.evaluation.run.items():
                about = {"dataset": dataset.name, "scorer": run.label, "query": name}
                grades = run.output.candidates.labels[name].grades
                for rank, (doc, score) in enumerate(zip(ranking.ids, ranking.scores, strict=True), 1):
                    if doc:  # A baseline does not hold every place.
                        yield about | {"rank": rank, "passage": doc, "score": score, "grade": grades.get(doc)}


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    if rows:
        writer.writerow(rows[0].keys())
    for row in rows:
        writer.writerow([_never_a_formula(cell) for cell in row.values()])
    return file.getvalue()


def _never_a_formula(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _trec(rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for row in rows:
        fields = [without_spaces(str(field)) for field in row]
        lines.append(" ".join(fields) + "\n")
    return "".join(lines)

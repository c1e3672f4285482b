"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rankgate.commands.history import Step
from rankgate.commands.leaderboard import Study, study
from rankgate.commands.report_data import DatasetEvidence, ReportData
from rankgate.decisions.decision import Decision
from rankgate.metrics.measures import Metric
from rankgate.record.fact import Section
from rankgate.record.notes import ContextReturned
from rankgate.reports.html import charts, explorer, overview
from rankgate.reports.prose import decision, leaderboard, verdicts
from rankgate.reports.prose.coverage import coverage
from rankgate.reports.prose.drift import on_whose_labels
from rankgate.reports.prose.facts import sentence
from rankgate.reports.prose.failures import causes
from rankgate.reports.prose.moves import one_line
from rankgate.reports.prose.text import dollars, duration
from rankgate.reports.terminal import summary
from rankgate.stats.leaderboard import BASES
from rankgate.stats.verdict import Inference
from rankgate.suite.plan import Subject
from rankgate.words import excerpt, queries, slug

Chart = tuple[str, Markup]
"""A title and a picture. A chart with nothing to say is not made."""
_SAME = 0.00005


def render(evidence: ReportData) -> str:
    environment = Environment(
        loader=PackageLoader("rankgate.reports.html", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    script, style = (
        (files("rankgate.reports.html") / "page" / name).read_text("utf-8")
        for name in ("report.js", "report.css")
    )
    record, root = evidence.record, Path(evidence.root)
    return environment.get_template("report.html").render(
        e=evidence,
        primary=evidence.metrics[0],
        headline=summary.headline(record)
        if record
        else "The gates have not run here; these are the baselines",
        said={section: summary.lines_of(record, root, section) for section in Section} if record else {},
        failures=overview.failure_lines(evidence),
        causes=causes(record.failures, root) if record else [],
        notes=lambda each: (
            coverage(each.name, each.candidates, show_text=evidence.show_text)
            if each.floor
            else [queries(len(each.candidates.lists)) + " with labels."]
        ),
        contexts=lambda each: _contexts(each, evidence),
        studies=_studies(evidence),
        leaderboard=leaderboard,
        worse_links=_worse_links,
        recorded=lambda each: _recorded(each, evidence),
        on_whose_labels=on_whose_labels,
        dollars=dollars,
        excerpt=excerpt,
        what_moved=lambda each: one_line(each.model_copy(update={"query": "", "text": ""})).removeprefix(
            ": "
        ),
        Section=Section,
        differences=charts.differences(evidence.comparisons) if evidence.comparisons else None,
        trade_offs=lambda each: _trade_offs(each, evidence.metrics[0]),
        worst=overview.worst_queries(evidence),
        figures=_figures,
        curves=_curves,
        trends=list(_trends(evidence)),
        what_changed=lambda commit: list(map(_step, commit.steps)),
        explain=verdicts.evidence,
        decision=decision,
        duration=duration,
        index=explorer.index(evidence),
        blocks=explorer.blocks(evidence),
        script=Markup(script),
        style=Markup(style),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _contexts(dataset: DatasetEvidence, evidence: ReportData) -> list[str]:
    """What reaches the LLM from each pipeline, and from each scorer that drops passages."""
    facts = evidence.record.of_kind(ContextReturned) if evidence.record else []
    names = [str(Subject(row.scorer, dataset.source)) for row in dataset.rows]
    return [sentence(fact) for fact in facts if fact.name in names]


def _studies(evidence: ReportData) -> list[Study]:
    """On the answerable queries too, unless all are."""
    differ = any(each.queries["all"] != each.queries["answerable"] for each in evidence.entries)
    return [study(evidence, basis) for basis in BASES[: 1 + differ]] if evidence.entries else []


def _worse_links(found: Study) -> list[dict[str, str]]:
    left = leaderboard.label(found.worse_than or "")
    return [
        {
            "dataset": e.dataset,
            "query": e.query,
            "left": left,
            "right": min(e.changes, key=e.changes.__getitem__),
        }
        for e in found.worse
    ]


def _recorded(comparison: Inference, evidence: ReportData) -> Decision | None:
    """The latest decision between the two, which stands in place of a verdict on quality alone."""
    pair = {comparison.incumbent, comparison.challenger}
    about = [
        d
        for d in evidence.decisions
        if {leaderboard.label(s.name) for s in (d.incumbent, d.challenger)} == pair
    ]
    return min(about, key=lambda each: each.profile != evidence.profile, default=None)


def _trade_offs(dataset: DatasetEvidence, metric: Metric) -> Iterator[Chart]:
    quality = [(row, row.now.evaluation.mean(metric)) for row in dataset.rows if row.now]
    timed = {
        row.scorer: [(row.times.median_ms, mean)] for row, mean in quality if row.times.median_ms is not None
    }
    priced = {
        row.scorer: [(row.cost_per_1000, mean)] for row, mean in quality if row.cost_per_1000 is not None
    }
    floor = dataset.floor.evaluation.mean(metric) if dataset.floor else None
    for title, series, unit in (
        ("latency", timed, "median ms for a query"),
        ("cost", priced, "$ for 1,000 queries"),
    ):
        if len({points[0][0] for points in series.values()}) > 1:
            yield f"Quality against {title}", charts.scatter(series, unit, str(metric), floor)


def _figures(dataset: DatasetEvidence) -> dict[tuple[str, str], dict[str, float]]:
    """Each probe's figures, by scorer."""
    figures: dict[tuple[str, str], dict[str, float]] = {}
    for row in dataset.rows:
        for probe, reading in row.probes.items():
            for name, value in reading.figures.items():
                figures.setdefault((probe, name), {})[row.scorer] = value
    return figures


def _curves(dataset: DatasetEvidence) -> Iterator[Chart]:
    def curve(probe: str, name: str, suffix: str = "", among: list[str] | None = None) -> charts.Series:
        rows = (row for row in dataset.rows if probe in row.probes and (among is None or row.scorer in among))
        return {row.scorer + suffix: row.probes[probe].curves[name] for row in rows}

    for title, probe in (
        ("Reliability of probabilities", "calibration"),
        ("Reliability of confidence", "confidence"),
    ):
        if series := curve(probe, "reliability"):
            yield title, charts.lines(series, "claimed", "share that were right", diagonal=True)
    swayed = [
        row.scorer
        for row in dataset.rows
        if "order" in row.probes and max(row.probes["order"].figures.values()) > _SAME
    ]
    series = {
        **curve("order", "score_by_position", among=swayed),
        **curve("order", "score_by_position_reversed", ", reversed", among=swayed),
    }
    if series:
        yield "Score by position in the list sent", charts.lines(series, "position", "mean score")


def _trends(evidence: ReportData) -> Iterator[Chart]:
    """Each gated metric that has moved, over the commits that changed a dataset's baselines."""
    for dataset in evidence.datasets:
        keys = {(*dataset.source, slug(row.scorer), "quality"): row.scorer for row in dataset.rows}
        commits = [each for each in evidence.history if any(step.key in keys for step in each.steps)]
        for metric in evidence.metrics:
            series: dict[str, list[tuple[int, float]]] = {}
            for number, commit in enumerate(commits):
                now = {name: points[-1][1] for name, points in series.items()}
                for key, _, means in commit.steps:
                    if key in keys and means and metric.key in means:
                        now[keys[key]] = means[metric.key]
                for name, value in now.items():
                    series.setdefault(name, []).append((number, value))
            if any(abs(value - points[0][1]) > _SAME for points in series.values() for _, value in points):
                picture = charts.lines(series, "commit", str(metric), ticks=[each.id for each in commits])
                yield f"{metric} across commits, {dataset.name}", picture


def _step(step: Step) -> str:
    key, before, now = step
    who = f"{key.scorer} on {key.dataset}/{key.stage}{'' if key.part == 'quality' else f', {key.part}'}"
    if now is None:
        return f"{who}: removed"
    if before is None:
        return f"{who}: new{''.join(f', {name} {value:.4f}' for name, value in list(now.items())[:1])}"
    moved = [
        f"{name} {before[name]:.4f} -> {value:.4f} ({value - before[name]:+.4f})"
        for name, value in now.items()
        if abs(value - before.get(name, value)) > _SAME
    ]
    return f"{who}: {', '.join(moved) or 'the same means'}"

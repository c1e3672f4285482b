"""The report: one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rankgate.commands.history import Commit, Step
from rankgate.commands.leaderboard import LeaderboardDetails, study
from rankgate.commands.report_data import DatasetEvidence, ReportData
from rankgate.decisions.decision import Decision
from rankgate.metrics.measures import Metric
from rankgate.record.fact import Section
from rankgate.record.finding import Moved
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
"""A smaller change does not show in four decimals."""


def render(evidence: ReportData) -> str:
    environment = Environment(
        loader=PackageLoader("rankgate.reports.html", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = files("rankgate.reports.html") / "page"
    script = (page / "report.js").read_text("utf-8")
    style = (page / "report.css").read_text("utf-8")
    record = evidence.record
    root = Path(evidence.root)
    headline = summary.headline(record) if record else "The gates have not run here; these are the baselines"
    return environment.get_template("report.html").render(
        e=evidence,
        primary=evidence.metrics[0],
        headline=headline,
        said={section: summary.lines_of(record, root, section) for section in Section} if record else {},
        failures=overview.failure_lines(evidence),
        causes=causes(record.failures, root) if record else [],
        notes=lambda dataset: _notes(dataset, show_text=evidence.show_text),
        contexts=lambda dataset: _contexts(dataset, evidence),
        studies=_studies(evidence),
        leaderboard=leaderboard,
        worse_links=_worse_links,
        recorded=lambda comparison: _recorded_decision(comparison, evidence),
        on_whose_labels=on_whose_labels,
        dollars=dollars,
        excerpt=excerpt,
        what_moved=_what_moved,
        Section=Section,
        differences=charts.differences(evidence.comparisons) if evidence.comparisons else None,
        trade_offs=lambda dataset: _trade_offs(dataset, evidence.metrics[0]),
        worst=overview.worst_queries(evidence),
        figures=_figures,
        curves=_curves,
        trends=list(_trends(evidence)),
        what_changed=lambda commit: [_step_line(step) for step in commit.steps],
        explain=verdicts.evidence,
        decision=decision,
        duration=duration,
        index=explorer.index(evidence),
        blocks=explorer.blocks(evidence),
        script=Markup(script),
        style=Markup(style),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _notes(dataset: DatasetEvidence, *, show_text: bool) -> list[str]:
    if dataset.floor:
        return coverage(dataset.name, dataset.candidates, show_text=show_text)
    return [f"{queries(len(dataset.candidates.lists))} with labels."]


def _what_moved(moved: Moved) -> str:
    """Return a query's line without its id and text, which the page shows itself."""
    unnamed = moved.model_copy(update={"query": "", "text": ""})
    return one_line(unnamed).removeprefix(": ")


def _contexts(dataset: DatasetEvidence, evidence: ReportData) -> list[str]:
    """Return what reaches the LLM from each pipeline, and from each scorer that drops passages."""
    facts = evidence.record.of_kind(ContextReturned) if evidence.record else []
    names = [str(Subject(row.scorer, dataset.source)) for row in dataset.rows]
    return [sentence(fact) for fact in facts if fact.name in names]


def _studies(evidence: ReportData) -> list[LeaderboardDetails]:
    """Return a study of all queries and, if some are not answerable, one of those that are."""
    if not evidence.entries:
        return []
    all_answerable = all(entry.queries["all"] == entry.queries["answerable"] for entry in evidence.entries)
    bases = BASES[:1] if all_answerable else BASES
    return [study(evidence, basis) for basis in bases]


def _worse_links(found: LeaderboardDetails) -> list[dict[str, str]]:
    """Return a link for each worse query, which opens the reference beside the scorer that lost most."""
    reference = leaderboard.label(found.worse_than or "")
    links = []
    for worse in found.worse:
        lost_most = min(worse.changes, key=worse.changes.__getitem__)
        links.append({"dataset": worse.dataset, "query": worse.query, "left": reference, "right": lost_most})
    return links


def _recorded_decision(comparison: Inference, evidence: ReportData) -> Decision | None:
    """Return the latest decision between the two, which stands in place of a verdict on quality alone.

    One for the report's own profile is preferred.
    """
    pair = {comparison.incumbent, comparison.challenger}
    newest_first = []
    for recorded in evidence.decisions:
        if {leaderboard.label(recorded.incumbent.name), leaderboard.label(recorded.challenger.name)} == pair:
            newest_first.append(recorded)
    for recorded in newest_first:
        if recorded.profile == evidence.profile:
            return recorded
    return newest_first[0] if newest_first else None


def _trade_offs(dataset: DatasetEvidence, metric: Metric) -> Iterator[Chart]:
    timed = {}
    priced = {}
    for row in dataset.rows:
        if not row.now:
            continue
        quality = row.now.evaluation.mean(metric)
        if row.times.median_ms is not None:
            timed[row.scorer] = [(row.times.median_ms, quality)]
        if row.cost_per_1000 is not None:
            priced[row.scorer] = [(row.cost_per_1000, quality)]
    floor = dataset.floor.evaluation.mean(metric) if dataset.floor else None
    for title, series, unit in (
        ("latency", timed, "median ms for a query"),
        ("cost", priced, "$ for 1,000 queries"),
    ):
        expenses = {expense for [(expense, _)] in series.values()}
        if len(expenses) > 1:
            yield f"Quality against {title}", charts.scatter(series, unit, str(metric), floor)


def _figures(dataset: DatasetEvidence) -> dict[tuple[str, str], dict[str, float]]:
    """Return each probe's figures, by scorer."""
    figures: dict[tuple[str, str], dict[str, float]] = {}
    for row in dataset.rows:
        for probe, reading in row.probes.items():
            for name, value in reading.figures.items():
                figures.setdefault((probe, name), {})[row.scorer] = value
    return figures


def _curves(dataset: DatasetEvidence) -> Iterator[Chart]:
    for title, probe in (
        ("Reliability of probabilities", "calibration"),
        ("Reliability of confidence", "confidence"),
    ):
        series = {
            row.scorer: row.probes[probe].curves["reliability"] for row in dataset.rows if probe in row.probes
        }
        if series:
            yield title, charts.lines(series, "claimed", "share that were right", diagonal=True)

    as_sent = {}
    in_reverse = {}
    for row in dataset.rows:
        order = row.probes.get("order")
        if order and max(order.figures.values()) > _SAME:
            as_sent[row.scorer] = order.curves["score_by_position"]
            in_reverse[f"{row.scorer}, reversed"] = order.curves["score_by_position_reversed"]
    if as_sent:
        yield (
            "Score by position in the list sent",
            charts.lines(as_sent | in_reverse, "position", "mean score"),
        )


def _trends(evidence: ReportData) -> Iterator[Chart]:
    """Yield a chart of each gated metric that has moved, over the commits that changed a dataset's baselines."""
    for dataset in evidence.datasets:
        scorers = {(*dataset.source, slug(row.scorer), "quality"): row.scorer for row in dataset.rows}
        commits = []
        for commit in evidence.history:
            if any(step.key in scorers for step in commit.steps):
                commits.append(commit)
        for metric in evidence.metrics:
            series = _means_by_commit(commits, scorers, metric)
            if any(_has_moved(points) for points in series.values()):
                picture = charts.lines(series, "commit", str(metric), ticks=[commit.id for commit in commits])
                yield f"{metric} across commits, {dataset.name}", picture


def _means_by_commit(
    commits: list[Commit], scorers: dict[tuple[str, str, str, str], str], metric: Metric
) -> dict[str, list[tuple[int, float]]]:
    """Return each scorer's mean at every commit since its first. `scorers` names the owner of each baseline."""
    series: dict[str, list[tuple[int, float]]] = {}
    latest: dict[str, float] = {}
    for number, commit in enumerate(commits):
        for key, _, means in commit.steps:
            if key in scorers and means and metric.key in means:
                latest[scorers[key]] = means[metric.key]
        for scorer, mean in latest.items():
            series.setdefault(scorer, []).append((number, mean))
    return series


def _has_moved(points: list[tuple[int, float]]) -> bool:
    _, first = points[0]
    return any(abs(mean - first) > _SAME for _, mean in points)


def _step_line(step: Step) -> str:
    """Return what one commit did to one baseline."""
    key, before, now = step
    who = f"{key.scorer} on {key.dataset}/{key.stage}"
    if key.part != "quality":
        who += f", {key.part}"
    if now is None:
        return f"{who}: removed"
    if before is None:
        if not now:
            return f"{who}: new"
        first = next(iter(now))
        return f"{who}: new, {first} {now[first]:.4f}"
    moved = []
    for name, value in now.items():
        if name in before and abs(value - before[name]) > _SAME:
            moved.append(f"{name} {before[name]:.4f} -> {value:.4f} ({value - before[name]:+.4f})")
    return f"{who}: {', '.join(moved) or 'the same means'}"

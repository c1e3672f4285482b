"""Today's rankings as lines of a baseline, and beside the lines that are stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rankgate.data.dataset import Query
from rankgate.data.label_matching import Passages
from rankgate.data.labels import Label, Labels, StatedLabel
from rankgate.data.quote_traces import Trace
from rankgate.data.slices import slice_code
from rankgate.files import short_hash
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking, Run
from rankgate.stats.comparison import Comparison
from rankgate.stats.drift import as_known_to
from rankgate.stats.figures import Figure, LossKind
from rankgate.store.aligning import Aligner
from rankgate.store.baseline_file import Baseline, Header, Key, Quote, Ranked
from rankgate.store.measurement import BaselineDiff
from rankgate.systems.noise import Tolerance, undo_noise_swaps
from rankgate.systems.system import Output

DEPTH = 30
"""How much of a ranking is stored whole."""
_NEIGHBOURS = 10
_MOST_FILES = 10
_NOTHING = Ranking([], [])


@dataclass(frozen=True)
class Compared(BaselineDiff):
    """`real` is what happened. In `settled`, swaps within noise are undone, and the limits apply to that."""

    real: Comparison = field(kw_only=True)
    settled: Comparison = field(kw_only=True)
    lines: Mapping[str, Ranked] = field(kw_only=True)
    unscored: list[str] = field(kw_only=True)
    """The queries whose stored rankings had no labels, and cannot be scored under today's."""

    header: Header = field(kw_only=True)
    text_hash: Callable[[str], str] = field(kw_only=True)

    def figure(
        self,
        kind: LossKind,
        metric: Metric,
        limit: float,
        among: Sequence[str] | None = None,
        *,
        name: str = "",
        account: str = "",
    ) -> Figure:
        """Return a metric's mean over some of the queries, or all, as a figure that is held to a limit."""
        changes = self.settled.changes(metric)
        if among is not None:
            changes = {query: changes[query] for query in among}
        forgiven = self.settled.mean(metric, among).now - self.real.mean(metric, among).now
        return Figure(kind, str(metric), changes, limit, name, account, forgiven)

    def orders(self, name: str) -> tuple[list[Hashable], list[Hashable]]:
        """Return the stored ranking and today's, with swaps within noise undone, and passages known by their text."""
        line, now = self.lines[name], self.settled.now.run.get(name, _NOTHING)
        hashes = line.texts.split()
        if len(hashes) != len(line.ids):
            return list(line.ids), list(now.ids)
        stored = dict(zip(line.ids, hashes, strict=True))
        return list(stored), as_known_to(stored, {doc: self.text_hash(doc) for doc in now.ids})


@dataclass
class Rankings:
    """A measurement of rankings. `figures` says which of them are held to which limits."""

    key: Key
    header: Header
    output: Output
    metrics: Sequence[Metric]
    figures: Callable[[Compared], Iterable[Figure]] = lambda _: ()
    only: str | None = None
    depth: int = DEPTH
    dropped: Sequence[Metric] = ()
    """Those of `metrics` that are compared one last time, and no longer stored."""

    corpus: Callable[[], Passages] = lambda: Passages({})
    """Reads all of the dataset's passages."""

    def __post_init__(self) -> None:
        self._aligner = Aligner(self.output.candidates, self.corpus)
        self.text_hash = self._aligner.text_hash

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluate(self.output.run, self.output.candidates.labels, self.metrics)

    @property
    def names(self) -> Collection[str]:
        return self.output.candidates.lists

    def as_baseline(self) -> Baseline:
        return Baseline(self.key, self.header, {name: self.line(name) for name in self.names})

    def line(self, name: str) -> Ranked:
        ranking, tolerance = self.output.run.get(name, _NOTHING), self.output.tolerance
        ids, scores, relevant = ranking.ids, ranking.scores, self.output.candidates.labels[name].relevant()
        top = range(min(self.depth, len(ids)))
        kept = {*top, *(place for place, doc in enumerate(ids) if doc in relevant)}
        # Noise can only be forgiven between passages whose scores are both known.
        for place in kept - set(top[:-1]) if self.depth else ():
            for side in (range(place + 1, len(ids)), range(place - 1, -1, -1)):
                kept.update(
                    other for other in side[:_NEIGHBOURS] if tolerance.covers(scores[place], scores[other])
                )
        places = sorted(kept)
        return Ranked(
            query=name,
            metrics={
                metric.key: round(self.evaluation.of(metric, name), 6) for metric in self._stored_metrics
            },
            ids=[ids[place] for place in places],
            scores=[_rounded(scores[place], tolerance) for place in places],
            deeper=[place + 1 for index, place in enumerate(places) if place != index],
            size=len(ids),
            texts=" ".join(self.text_hash(ids[place]) for place in places),
            noise=tolerance[:3],
            **self._about(name, ids),
        )

    def align(self, baseline: Baseline) -> Baseline:
        return self._aligner.align(baseline, by_id=bool(self.only))

    def against(self, baseline: Baseline, *, forgiving: bool = True) -> Compared:
        lists, run = self.output.candidates.lists, self.output.run
        lines: dict[str, Ranked] = {n: line for n, line in baseline.lines.items() if self.only in (None, n)}
        removed, weakened, unscored, unchanged = [], [], [], {}
        sides: dict[str, tuple[Ranked, Labels, Labels]] = {}
        settled: Run = {}
        allowance = self._allowance(baseline.header)
        for name, line in lines.items():
            if name not in lists or line.text not in ("", self._aligner.questions.hashes[name]):
                removed.append(name)
                continue
            if line.labels is None:
                then, now, weaker = self._labels_of_first_version(name, line, baseline.sources)
            else:
                then, now, weaker = self._labels(name, line, line.labels)
                weaker = weaker or self._lost_from_corpus(name, line, baseline.header)
                weaker = weaker or self._is_sought_more_widely(name, line)
                if not (line.labels or _is_graded(now)) and _is_graded(lists[name].query.labels):
                    unscored.append(name)
            sides[name] = line, then, now
            weakened += [name] if weaker else []
            if name in run:
                settled[name] = self._settle(line, run[name], allowance) if forgiving else run[name]
            if self._says_the_same(line, settled.get(name, _NOTHING).ids):
                unchanged[name] = line

        before = evaluate(
            {n: s[0].ranking for n, s in sides.items()}, {n: s[1] for n, s in sides.items()}, self.metrics
        )
        labels = {name: now for name, (_, _, now) in sides.items()}
        real = evaluate(run, labels, self.metrics)
        unmoved = all(settled[name] is run[name] for name in settled)
        forgiven = real if unmoved else evaluate(settled, labels, self.metrics)
        if allowance is None and not unmoved and self._lean(lines, Comparison(forgiven, real)):
            return self.against(baseline, forgiving=False)
        for row, name in enumerate(before.queries):
            if sides[name][1] is _AS_STORED:
                self._take_as_stored(sides[name][0], row, before, real, forgiven)
        compared = Compared(
            [],
            unchanged,
            [name for name in lists if name not in sides],
            removed,
            weakened,
            real=Comparison(before, real),
            settled=Comparison(before, forgiven),
            lines={name: line for name, (line, _, _) in sides.items()},
            unscored=unscored,
            header=baseline.header,
            text_hash=self.text_hash,
        )
        return replace(compared, figures=list(self.figures(compared)) if sides else [])

    def same_passages(self, line: Ranked) -> list[str]:
        """The stored passages that are known today, with the same text."""
        hashes = line.texts.split() or [""] * len(line.ids)
        known = ((doc, stored, self.text_hash(doc)) for doc, stored in zip(line.ids, hashes, strict=True))
        return [doc for doc, stored, now in known if now and stored in ("", now)]

    @property
    def _stored_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric not in self.dropped]

    def _about(self, name: str, ids: Sequence[str]) -> dict[str, Any]:
        """What a line says of its query, its labels and its size."""
        query = self.output.candidates.lists[name].query
        labels = [label for label in query.labels.all_labels() if label.grade > 0]
        rank = {doc: place for place, doc in enumerate(ids, 1)} if query.labels.targets else {}
        met = {t.key: sorted(rank[doc] for doc in t.passages if doc in rank) for t in query.labels.targets}
        return {
            "text": self._aligner.questions.hashes[name],
            "slices": sorted(slice_code(label) for label in query.slices),
            "labels": {label.key: label.grade for label in sorted(labels)},
            "met": dict(sorted(met.items())),
            "quotes": _quotes(query),
            "absent": _absent(query),
            "by_model": sorted(label.key for label in labels if label.key in query.labels.judges),
            "match_all": query.labels.match_all,
            "characters": self.output.characters.get(name, 0) if self.output.cuts else None,
        }

    def _says_the_same(self, line: Ranked, ids: Sequence[str]) -> bool:
        relevant, stored = self.output.candidates.labels[line.query].relevant(), set(line.ids)
        return (
            min(line.size, self.depth) == min(len(ids), self.depth)
            and next(iter(line.metrics), None) == self.metrics[0].key
            and all(metric.key in line.metrics for metric in self._stored_metrics)
            and _in_place(line, ids)
            and stored.issuperset(relevant.intersection(ids))
            and len(self.same_passages(line)) == len(line.ids)
            and all(getattr(line, key) == value for key, value in self._about(line.query, ids).items())
        )

    def _allowance(self, stored: Header) -> float | None:
        """The narrower of the stored and today's, since a wider one needs a reason."""
        if stored.migrated or self.header.allowance is None:
            return self.header.allowance
        return None if stored.allowance is None else min(stored.allowance, self.header.allowance)

    def _settle(self, line: Ranked, now: Ranking, allowance: float | None) -> Ranking:
        if not self.depth or _in_place(line, now.ids):
            return now
        scale = line.noise or Tolerance.of([line.scores])[:3]
        same = set(self.same_passages(line))
        before = {doc: score for doc, score in zip(line.ids, line.scores, strict=True) if doc in same}
        return undo_noise_swaps(
            before, now, Tolerance(*scale, allowance), Tolerance(*self.output.tolerance[:3], allowance)
        )

    def _lean(self, lines: Mapping[str, Ranked], swaps: Comparison) -> bool:
        """Whether the swaps within noise are for the worse too often to be arithmetic, which has no direction.

        Breaking a tie may well have one, since the first stage's order was better than chance.
        """

        def broke_no_tie(name: str) -> bool:
            pairs = zip(swaps.before.run[name].ids, swaps.now.run[name].ids, strict=True)
            swapped = {doc for doc, other in pairs if doc != other}
            scores = dict(zip(lines[name].ids, lines[name].scores, strict=True))
            return len({scores[doc] for doc in swapped}) == len(swapped)

        worse, better = (
            sum(broke_no_tie(name) for name in side(self.metrics[0])) for side in (swaps.worse, swaps.better)
        )
        return sum(math.comb(worse + better, n) for n in range(better + 1)) * 20 < 1 << (worse + better)

    def _labels(self, name: str, line: Ranked, stored: dict[str, float]) -> tuple[Labels, Labels, bool]:
        """The labels for the stored ranking and for today's, and whether they were weakened since.

        They are today's where the stored ranking allows that, and else those that both sides have.
        """
        labels = self.output.candidates.labels[name]
        today = {label.key: label for label in labels.all_labels()}
        people = {each.key for each in self.output.candidates.lists[name].query.stated if not each.judge}
        weaker = (line.match_all and not labels.match_all and len(stored) > 1) or any(
            (key not in today or today[key].grade < grade) and not (key in line.by_model and key in people)
            for key, grade in stored.items()
        )
        new = {key for key, label in today.items() if label.grade > 0 and key not in stored}
        if new and not self._can_take(name, line, [today[key] for key in new]):
            labels = without(labels, new)
        if not (labels.targets or line.met):
            return labels, labels, weaker
        at = dict(zip(line.ranks, line.ids, strict=True))

        def then(label: Label) -> Label:
            if label.key in line.met:
                return label._replace(passages=[at[rank] for rank in line.met[label.key]])
            return label._replace(passages=[label.key]) if label.key in stored else label

        targets = [then(label) for label in labels.all_labels() if label.grade > 0]
        labels = (
            labels
            if labels.targets
            else _labels_of([each for each in labels.all_labels() if each.grade > 0], labels)
        )
        return _labels_of(targets, labels), labels, weaker

    def _lost_from_corpus(self, name: str, line: Ranked, stored: Header) -> bool:
        """Whether the documents no longer meet a label that they did. A stale index may still return it."""
        candidates = self.output.candidates
        if (
            stored.documents == candidates.documents
        ):  # Version 2 did not note what a pipeline's corpus lacked.
            return False
        absent = _absent(candidates.lists[name].query)
        return any(key in (line.labels or {}) and key not in line.absent for key in absent)

    def _is_sought_more_widely(self, name: str, line: Ranked) -> bool:
        """Whether a person's quote that had to be in certain files may now be in others."""
        if not any(quote.within for quote in line.quotes.values()):
            return False
        query = self.output.candidates.lists[name].query
        today, passages = _quotes(query), {label.key: label.passages for label in query.labels.all_labels()}
        for key in today.keys() & line.quotes.keys() - set(line.by_model):
            before, now = set(line.quotes[key].within), set(today[key].within)
            if not before or (now and now <= before):
                continue
            # A file was only renamed if the label is still met by the very passages that met it.
            met = [rank for rank, doc in zip(line.ranks, line.ids, strict=True) if doc in passages[key]]
            if len(now) != len(before) or not met or met != line.met.get(key):
                return True
        return False

    def _can_take(self, name: str, line: Ranked, new: list[Label]) -> bool:
        """Whether it is known where the stored ranking meets labels that it was not recorded with."""
        top = len(line.ids) - len(line.deeper)
        reach = max(line.size if m.measure == "ndcg_candidates" else m.k or line.size for m in self.metrics)
        by_id = all(list(label.passages) == [label.key] for label in new)
        candidates, same = self.output.candidates, set(self.same_passages(line))
        # With no corpus, labels are only looked for in what the query returned today.
        searched = same if candidates.corpus_size else same.intersection(candidates.lists[name].ids)
        return top >= min(reach, line.size) and (by_id or len(searched) == len(line.ids))

    def _labels_of_first_version(
        self, name: str, line: Ranked, sources: dict[str, str]
    ) -> tuple[Labels, Labels, bool]:
        """Version 1 stored figures but no labels. Today's stand in for them if they give the same figures."""
        candidates = self.output.candidates
        labels = candidates.labels[name]
        if sources == candidates.sources or _reproduces(line, labels):
            return labels, labels, False
        same_file = candidates.labels_hash in sources.values()
        if not same_file and any(
            _reproduces(line, without(labels, {each.key})) for each in labels.all_labels()
        ):
            return labels, labels, False
        # Version 1 let more passages meet a quote. Where each label was first met is still known.
        if same_file and labels.targets and _reproduces(line, labels, ("mrr", "recall")):
            return labels, labels, False
        first = max((value for key, value in line.metrics.items() if key.startswith("mrr")), default=0)
        if same_file and first and len(labels.targets) == 1:
            met = labels.targets[0]._replace(passages=[line.ids[round(1 / first) - 1]])
            return _labels_of([met], labels), labels, False
        return _AS_STORED, labels, not same_file

    def _take_as_stored(self, line: Ranked, row: int, before: Evaluation, *nows: Evaluation) -> None:
        """Version 1's own figures, beside today's as version 1 worked them out."""
        labels = self.output.candidates.labels[line.query]
        for metric in self.metrics:
            for now in nows:
                now.values[metric][row] = _first_version(metric, now.run.get(line.query, _NOTHING), labels)
            before.values[metric][row] = line.metrics.get(metric.key, nows[0].values[metric][row])


_AS_STORED = Labels({})


def _is_graded(labels: Labels) -> bool:
    """Whether any label is relevant, so that one ranking can be better than another."""
    return any(label.grade > 0 for label in labels.all_labels())


def _absent(query: Query) -> list[str]:
    return sorted(key for key, sighting in query.sightings.items() if not sighting.files)


def _quotes(query: Query) -> dict[str, Quote]:
    rows: dict[str, list[StatedLabel]] = {}
    for label in query.stated:
        if label.quote and label.grade > 0:
            rows.setdefault(label.key, []).append(label)
    quotes = {}
    for key, labels in sorted(rows.items()):
        sighting = query.sightings.get(key)
        files = sighting.files[:_MOST_FILES] if sighting and sighting.verbatim else []
        is_anywhere = any(not label.documents for label in labels)
        within = set() if is_anywhere else {short_hash(name) for label in labels for name in label.documents}
        quotes[key] = Quote(Trace.of(labels[0].quote), [short_hash(file) for file in files], sorted(within))
    return quotes


def without(labels: Labels, keys: Collection[str]) -> Labels:
    if labels.targets:
        return _labels_of([label for label in labels.targets if label.key not in keys], labels)
    return labels._replace(grades={doc: grade for doc, grade in labels.grades.items() if doc not in keys})


def _labels_of(targets: list[Label], like: Labels) -> Labels:
    by_grade = sorted(targets, key=lambda label: label.grade)
    return like._replace(
        grades={doc: each.grade for each in by_grade for doc in each.passages}, targets=targets
    )


def _first_version(metric: Metric, ranking: Ranking, labels: Labels) -> float:
    """Except in recall, version 1 counted every passage that met a label."""
    counted = labels if metric.measure == "recall" else Labels(labels.grades)
    return round(evaluate({"": ranking}, {"": counted}, [metric]).mean(metric), 6)


def _reproduces(line: Ranked, labels: Labels, measures: tuple[str, ...] = ("",)) -> bool:
    stored = {Metric.parse(key): value for key, value in line.metrics.items() if key.startswith(measures)}
    return bool(stored) and all(
        _first_version(m, line.ranking, labels) == value for m, value in stored.items()
    )


def _in_place(line: Ranked, ids: Sequence[str]) -> bool:
    return [ids[rank - 1] for rank in line.ranks if rank <= len(ids)] == line.ids


def _rounded(score: float, tolerance: Tolerance) -> float:
    """Short, except near an edge, where the last digits tell scores apart."""
    return (
        score if any(edge and abs(score - edge) < 0.01 for edge in tolerance.edges) else float(f"{score:.8g}")
    )

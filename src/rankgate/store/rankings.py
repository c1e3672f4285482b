"""Today's rankings as lines of a baseline, and beside the lines that are stored."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rankgate.data.label_matching import Passages
from rankgate.data.labels import Label, Labels
from rankgate.data.slices import slice_code
from rankgate.metrics.evaluate import Evaluation, evaluate
from rankgate.metrics.measures import Metric
from rankgate.runs import Ranking, Run
from rankgate.stats.comparison import Comparison
from rankgate.stats.figures import Figure
from rankgate.store import label_changes, noise_swaps
from rankgate.store.aligning import Aligner
from rankgate.store.baseline_file import Baseline, Header, Key, Ranked
from rankgate.store.compared import Compared
from rankgate.store.label_changes import LabelPair
from rankgate.store.migrations import version_1_labels
from rankgate.systems.noise import Tolerance
from rankgate.systems.system import Output

DEPTH = 30
"""How much of a ranking is stored whole."""
_NEIGHBOURS = 10
_NOTHING = Ranking([], [])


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
        ranking = self.output.run.get(name, _NOTHING)
        tolerance = self.output.tolerance
        places = self._places_to_store(ranking, self.output.candidates.labels[name].relevant())
        return Ranked(
            query=name,
            metrics={
                metric.key: round(self.evaluation.of(metric, name), 6) for metric in self._stored_metrics
            },
            ids=[ranking.ids[place] for place in places],
            scores=[_rounded(ranking.scores[place], tolerance) for place in places],
            deeper=[place + 1 for index, place in enumerate(places) if place != index],
            size=len(ranking.ids),
            texts=" ".join(self.text_hash(ranking.ids[place]) for place in places),
            noise=tolerance[:3],
            **self._about(name, ranking.ids),
        )

    def align(self, baseline: Baseline) -> Baseline:
        return self._aligner.align(baseline, by_id=bool(self.only))

    def against(self, baseline: Baseline) -> Compared:
        """Return today's rankings beside those of a baseline that has been aligned."""
        lines: dict[str, Ranked] = {}
        removed = []
        for name, line in baseline.lines.items():
            if self.only not in (None, name):
                continue
            if name in self.names and line.text in ("", self._aligner.questions.hashes[name]):
                lines[name] = line
            else:
                removed.append(name)

        labels = {name: self._labels_for(name, line, baseline) for name, line in lines.items()}
        real, settled = self._compare(lines, labels, baseline.header)
        unchanged = {}
        for name, line in lines.items():
            if self._says_the_same(line, settled.now.run.get(name, _NOTHING).ids):
                unchanged[name] = line
        compared = Compared(
            figures=[],
            unchanged=unchanged,
            added=[name for name in self.names if name not in lines],
            removed=removed,
            weakened=[name for name, pair in labels.items() if pair.weakened],
            real=real,
            settled=settled,
            lines=lines,
            unscored=[name for name, line in lines.items() if self._is_unscored(name, line, labels[name])],
            header=baseline.header,
            text_hash=self.text_hash,
        )
        return replace(compared, figures=list(self.figures(compared))) if lines else compared

    def same_passages(self, line: Ranked) -> list[str]:
        """Return the stored passages that are known today, with the same text."""
        stored_hashes = line.texts.split() or [""] * len(line.ids)
        same = []
        for doc, stored in zip(line.ids, stored_hashes, strict=True):
            now = self.text_hash(doc)
            if now and stored in ("", now):
                same.append(doc)
        return same

    @property
    def _stored_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric not in self.dropped]

    def _places_to_store(self, ranking: Ranking, relevant: Collection[str]) -> list[int]:
        """Return the positions of the top, of the relevant passages, and of those that nearly tie with either."""
        top = range(min(self.depth, len(ranking.ids)))
        places = {*top, *(place for place, doc in enumerate(ranking.ids) if doc in relevant)}
        if not self.depth:
            return sorted(places)
        # Noise can only be forgiven between passages whose scores are both known.
        scores = ranking.scores
        within_noise = self.output.tolerance.covers
        for place in places - set(top[:-1]):
            neighbours = range(max(0, place - _NEIGHBOURS), min(len(scores), place + _NEIGHBOURS + 1))
            places.update(other for other in neighbours if within_noise(scores[place], scores[other]))
        return sorted(places)

    def _about(self, name: str, ids: Sequence[str]) -> dict[str, Any]:
        """Return what a line says of its query, its labels and its size."""
        query = self.output.candidates.lists[name].query
        labels = label_changes.relevant_labels(query.labels)
        rank = {doc: place for place, doc in enumerate(ids, 1)} if query.labels.targets else {}
        met = {}
        for target in sorted(query.labels.targets):
            met[target.key] = sorted(rank[doc] for doc in target.passages if doc in rank)
        return {
            "text": self._aligner.questions.hashes[name],
            "slices": sorted(slice_code(label) for label in query.slices),
            "labels": {label.key: label.grade for label in sorted(labels)},
            "met": met,
            "quotes": label_changes.quotes_to_store(query),
            "absent": label_changes.absent_labels(query),
            "by_model": sorted(label.key for label in labels if label.key in query.labels.judges),
            "match_all": query.labels.match_all,
            "characters": self.output.characters.get(name, 0) if self.output.cuts else None,
        }

    def _says_the_same(self, line: Ranked, ids: Sequence[str]) -> bool:
        """Whether a stored line needs no update for this ranking. Its scores may differ."""
        relevant = self.output.candidates.labels[line.query].relevant()
        return (
            min(line.size, self.depth) == min(len(ids), self.depth)
            and line.primary_metric == self.metrics[0].key
            and all(metric.key in line.metrics for metric in self._stored_metrics)
            and noise_swaps.is_in_place(line, ids)
            and relevant.intersection(ids).issubset(line.ids)
            and len(self.same_passages(line)) == len(line.ids)
            and all(getattr(line, key) == value for key, value in self._about(line.query, ids).items())
        )

    def _labels_for(self, name: str, line: Ranked, baseline: Baseline) -> LabelPair:
        """Return today's labels where the stored ranking can be scored under them, and else those that both have."""
        candidates = self.output.candidates
        if version_1_labels.lacks_labels(line):
            return version_1_labels.recover_labels(name, line, candidates, baseline.sources)
        query = candidates.lists[name].query
        labels = query.labels
        added = label_changes.added_labels(line, query)
        if added and not self._can_score(name, line, added):
            labels = label_changes.without(labels, {label.key for label in added})
        then, now = label_changes.as_both_met(line, labels)
        documents_changed = baseline.header.documents != candidates.documents
        return LabelPair(
            then, now, label_changes.is_weakened(line, query, documents_changed=documents_changed)
        )

    def _can_score(self, name: str, line: Ranked, added: list[Label]) -> bool:
        """Whether it is known where the stored ranking meets labels that it was not recorded with."""
        stored_top = len(line.ids) - len(line.deeper)
        reach = max(_reach(metric, line.size) for metric in self.metrics)
        if stored_top < min(reach, line.size):
            return False
        if all(list(label.passages) == [label.key] for label in added):  # Ids need no text.
            return True
        searched = set(self.same_passages(line))
        candidates = self.output.candidates
        if not candidates.corpus_size:  # Then labels are only looked for in what the query returned today.
            searched.intersection_update(candidates.lists[name].ids)
        return len(searched) == len(line.ids)

    def _is_unscored(self, name: str, line: Ranked, labels: LabelPair) -> bool:
        """Whether the query has got its first labels, and none of them could be used."""
        if version_1_labels.lacks_labels(line) or line.labels or label_changes.relevant_labels(labels.now):
            return False
        return bool(label_changes.relevant_labels(self.output.candidates.labels[name]))

    def _compare(
        self, lines: Mapping[str, Ranked], labels: Mapping[str, LabelPair], stored: Header
    ) -> tuple[Comparison, Comparison]:
        """Return what happened, and the same with the swaps within noise undone."""
        stored_run = {name: line.ranking for name, line in lines.items()}
        before = evaluate(stored_run, {name: pair.then for name, pair in labels.items()}, self.metrics)
        labels_now = {name: pair.now for name, pair in labels.items()}
        unknown = version_1_labels.with_unknown_labels(labels)
        # Figures that are about to be overwritten must not be those that the others read.
        if not unknown and _are_the_same(labels_now, self.output.candidates.labels):
            real = self.evaluation
        else:
            real = evaluate(self.output.run, labels_now, self.metrics)
        settled = self._with_noise_undone(lines, real, stored)
        version_1_labels.use_stored_figures(lines, unknown, before, [real, settled])
        return Comparison(before, real), Comparison(before, settled)

    def _with_noise_undone(self, lines: Mapping[str, Ranked], real: Evaluation, stored: Header) -> Evaluation:
        if not self.depth:  # Order is not measured.
            return real
        allowance = noise_swaps.narrower_allowance(stored, self.header)
        run: Run = {name: self.output.run[name] for name in lines if name in self.output.run}
        for name, ranking in run.items():
            line = lines[name]
            if not noise_swaps.is_in_place(line, ranking.ids):
                unchanged = set(self.same_passages(line))
                run[name] = noise_swaps.settled(line, ranking, unchanged, self.output.tolerance, allowance)
        if all(ranking is self.output.run[name] for name, ranking in run.items()):
            return real
        settled = evaluate(run, real.labels, self.metrics)
        # An allowance that was stated or measured holds whichever way the swaps go.
        if allowance is None and noise_swaps.swaps_are_biased(
            lines, Comparison(settled, real), self.metrics[0]
        ):
            return real
        return settled


def _reach(metric: Metric, size: int) -> int:
    """Return how far down a ranking of this size the metric looks."""
    return size if metric.measure == "ndcg_candidates" else metric.k or size


def _are_the_same(these: Mapping[str, Labels], those: Mapping[str, Labels]) -> bool:
    return these.keys() == those.keys() and all(labels is those[name] for name, labels in these.items())


def _rounded(score: float, tolerance: Tolerance) -> float:
    """Return a score in few digits, except near an edge, where the last ones tell scores apart."""
    if any(edge and abs(score - edge) < 0.01 for edge in tolerance.edges):
        return score
    return float(f"{score:.8g}")

"""Systems side by side on one or more datasets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from statistics import fmean

from rankgate.data.candidates import Candidates
from rankgate.data.labels import Labels
from rankgate.data.strings import fold
from rankgate.errors import RankgateError
from rankgate.files import digest_texts
from rankgate.metrics.measures import Metric
from rankgate.stats import contestants
from rankgate.stats.comparison import Comparison
from rankgate.stats.contestants import Contestant
from rankgate.stats.label_evidence import judges_of, models_in
from rankgate.stats.leaderboard import Basis
from rankgate.stats.scorecards import Scorecard
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import Goal, Inference
from rankgate.suite.memo import Memo
from rankgate.suite.plan import Source, Subject
from rankgate.suite.runs import Runs
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.system import Output
from rankgate.words import some


class Contest:
    def __init__(
        self,
        lists: Mapping[Source, Candidates],
        output: Callable[[Subject], Output],
        metrics: Sequence[Metric],
        basis: Basis = "all",
        models: Callable[[str], list[str]] = lambda _: [],
    ) -> None:
        """The first of `metrics` decides. `models` names those that a system is made of."""
        self.models = models
        self.metric = metrics[0]
        self.metrics = list(dict.fromkeys(metrics))
        self.basis = basis
        self._output = output
        self._once = Memo()
        self.lists = lists
        """All candidate lists, before filtering to answerable queries."""
        self.candidates: dict[Source, Candidates] = {}
        """The lists of the queries that count on this basis. A dataset with none is left out."""
        for source, candidates in lists.items():
            counted = candidates.only(queries_on(candidates, basis))
            if counted.lists:
                self.candidates[source] = counted

        if not any(candidates.lists for candidates in lists.values()):
            cause = f"no query of {some(source.dataset for source in lists)} has a label to judge quality by"
            raise RankgateError(cause, "Label some: rankgate label --judge SPEC.")
        if not self.candidates:
            cause = "no query is answerable: the first stage found nothing relevant for any"
            raise RankgateError(cause, "Check the first stage, or use `basis: all`.")

    @classmethod
    def of(
        cls, runs: Runs, sources: Sequence[Source], metrics: Sequence[Metric], basis: Basis = "all"
    ) -> Contest:
        lists = {source: runs.lists.of(source) for source in sources}
        return cls(
            lists, runs.output, metrics, basis, lambda name: models_in(runs.system(name).settings.identity())
        )

    def outputs(self, scorer: str) -> dict[Source, Output]:
        """Return its output on each dataset, with its own passages and labels, for the queries that count."""
        if scorer == FIRST_STAGE and not any(has_first_stage(lists) for lists in self.lists.values()):
            cause = f"there is no first stage to compare with on {some(map(str, self.lists))}"
            raise RankgateError(cause, "Name a pipeline or a scorer instead of first-stage.")
        outputs = {}
        for source, counted in self.candidates.items():
            output = self._output(Subject(scorer, source))
            if self.basis != "all":
                output = output.on(output.candidates.only(counted.lists))
            outputs[source] = output
        return outputs

    def scorecards(self, scorer: str) -> dict[Source, Scorecard]:
        return self._once(scorer, partial(self._measure, scorer))

    def mean(self, scorer: str, metric: Metric) -> float:
        """Return the mean of the datasets' means."""
        return fmean(card.evaluation.mean(metric) for card in self.scorecards(scorer).values())

    def comparisons(self, challenger: str, incumbent: str) -> dict[Source, Comparison]:
        theirs = self.scorecards(incumbent)
        return {source: card.over(theirs[source]) for source, card in self.scorecards(challenger).items()}

    def difference(self, challenger: str, incumbent: str, metric: Metric | None = None) -> Difference:
        return contestants.difference(
            self._contestant(challenger),
            self._contestant(incumbent),
            metric or self.metric,
            self._keys_in_order,
        )

    def verdicts(
        self, challengers: Sequence[str], incumbent: str, margin: float, goal: Goal
    ) -> list[Inference]:
        """Return the verdicts on quality alone."""
        return contestants.verdicts(
            self._contestant(incumbent),
            [self._contestant(name) for name in challengers],
            self.metric,
            margin,
            goal,
            judges=self.judges,
            keys=self._keys_in_order,
            basis=self.basis,
        )

    def _contestant(self, scorer: str) -> Contestant:
        lift = None
        if self.starts_from_floor(scorer):
            lift = self.mean(scorer, self.metric) - self.mean(FIRST_STAGE, self.metric)
        evaluations = [card.evaluation for card in self.scorecards(scorer).values()]
        return Contestant(scorer, evaluations, self.models(scorer), lift)

    @cached_property
    def _keys_in_order(self) -> list[list[str]]:
        """The keys of each dataset's queries, in the order that an evaluation has them."""
        ordered = []
        for keys in self.keys.values():
            ordered.append([keys[query] for query in sorted(keys)])
        return ordered

    def starts_from_floor(self, scorer: str) -> bool:
        """Whether it reorders the first stage's candidates on every dataset, so that it has a lift."""
        return self.has_floor and all(output.has_floor for output in self.outputs(scorer).values())

    def characters(self, scorer: str) -> float:
        """Return the mean size of what it returns for a query. Each dataset counts once."""
        means = []
        for output in self.outputs(scorer).values():
            means.append(sum(output.characters.values()) / len(output.candidates.lists))
        return fmean(means)

    def slices(self, scorer: str) -> dict[str, tuple[int, float]]:
        """Return each slice's number of queries and their mean, pooled across the datasets. A query counts once."""
        pooled: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for source, card in self.scorecards(scorer).items():
            for label, members in self.candidates[source].slices.items():
                for query in members:
                    pooled[label][self.keys[source][query]].append(card.evaluation.of(self.metric, query))
        slices = {}
        for label in sorted(pooled):
            query_means = [fmean(values) for values in pooled[label].values()]
            slices[label] = (len(query_means), fmean(query_means))
        return slices

    @cached_property
    def judges(self) -> list[str]:
        """The models that made any of the labels."""
        return judges_of(self.labels)

    @property
    def labels(self) -> list[Labels]:
        """The labels of every query that counts."""
        labels: list[Labels] = []
        for candidates in self.candidates.values():
            labels += candidates.labels.values()
        return labels

    @cached_property
    def has_floor(self) -> bool:
        return all(has_first_stage(lists) for lists in self.candidates.values())

    @cached_property
    def keys(self) -> dict[Source, dict[str, str]]:
        """For each query's id, what it is known by in every dataset."""
        keys = {}
        for source, candidates in self.candidates.items():
            texts = [candidate_list.query.text for candidate_list in candidates.lists.values()]
            keys[source] = dict(zip(candidates.lists, query_keys(texts), strict=True))
        return keys

    def qualified(self, source: Source, name: str) -> str:
        """Return the name, with its dataset in front if there are several."""
        return f"{source.dataset}: {name}" if len(self.candidates) > 1 else name

    def _measure(self, scorer: str) -> dict[Source, Scorecard]:
        scorecards = {}
        for source, output in self.outputs(scorer).items():
            name = self.qualified(source, scorer)
            scorecards[source] = Scorecard.of(name, output.run, output.candidates.labels, self.metrics)
        return scorecards


def has_first_stage(lists: Candidates) -> bool:
    return any(candidate_list.ids for candidate_list in lists.lists.values())


def queries_on(lists: Candidates, basis: Basis) -> list[str]:
    """Return the queries that count on a basis. With no first stage, nothing says that a query cannot be answered."""
    return lists.answerable if basis == "answerable" and has_first_stage(lists) else list(lists.lists)


def query_keys(texts: Iterable[str]) -> list[str]:
    """Return a hash of each text, whatever its case and spacing. Within one dataset, equal texts stay apart."""
    seen: Counter[str] = Counter()
    keys = []
    for typed in texts:
        text = fold(typed)
        seen[text] += 1
        keys.append(digest_texts([text, str(seen[text])])[:16])
    return keys

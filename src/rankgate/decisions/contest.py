"""Systems side by side on one or more datasets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from statistics import fmean

from rankgate.data.candidates import Candidates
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
        self.metric, self.metrics, self.basis = metrics[0], list(dict.fromkeys(metrics)), basis
        self._output, self._once = output, Memo()
        self.lists = lists
        """Whole, whatever the basis."""
        among = {source: each.only(queries_on(each, basis)) for source, each in lists.items()}
        self.candidates = {source: each for source, each in among.items() if each.lists}
        if not any(each.lists for each in lists.values()):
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
        """Each with its own passages and labels, for the queries that count."""
        if scorer == FIRST_STAGE and not any(
            has_first_stage(candidates) for candidates in self.lists.values()
        ):
            cause = f"there is no first stage to compare with on {some(map(str, self.lists))}"
            raise RankgateError(cause, "Name a pipeline or a scorer instead of first-stage.")
        whole = {source: self._output(Subject(scorer, source)) for source in self.candidates}
        return {
            source: each
            if self.basis == "all"
            else each.on(each.candidates.only(self.candidates[source].lists))
            for source, each in whole.items()
        }

    def scorecards(self, scorer: str) -> dict[Source, Scorecard]:
        return self._once(scorer, partial(self._measure, scorer))

    def mean(self, scorer: str, metric: Metric) -> float:
        """Each dataset counts once."""
        return fmean(card.evaluation.mean(metric) for card in self.scorecards(scorer).values())

    def comparisons(self, challenger: str, incumbent: str) -> dict[Source, Comparison]:
        theirs = self.scorecards(incumbent)
        return {source: card.over(theirs[source]) for source, card in self.scorecards(challenger).items()}

    def difference(self, challenger: str, incumbent: str, metric: Metric | None = None) -> Difference:
        sides = self._contestant(challenger), self._contestant(incumbent)
        return contestants.difference(*sides, metric or self.metric, self._keys_in_order)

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
        return [[keys[query] for query in sorted(keys)] for keys in self.keys.values()]

    def starts_from_floor(self, scorer: str) -> bool:
        """Whether it reorders the first stage's candidates on every dataset, so that it has a lift."""
        return self.has_floor and all(output.has_floor for output in self.outputs(scorer).values())

    def characters(self, scorer: str) -> float:
        """The mean size of what it returns for a query. Each dataset counts once."""
        return fmean(
            sum(each.characters.values()) / len(each.candidates.lists)
            for each in self.outputs(scorer).values()
        )

    def slices(self, scorer: str) -> dict[str, tuple[int, float]]:
        """Each slice pooled across the datasets: how many queries it has, and their mean. A query counts once."""
        pooled: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for source, card in self.scorecards(scorer).items():
            for label, members in self.candidates[source].slices.items():
                for query in members:
                    pooled[label][self.keys[source][query]].append(card.evaluation.of(self.metric, query))
        return {
            label: (len(each), fmean(map(fmean, each.values()))) for label, each in sorted(pooled.items())
        }

    @cached_property
    def judges(self) -> list[str]:
        """The models that made any of the labels."""
        return judges_of(each for lists in self.candidates.values() for each in lists.labels.values())

    @cached_property
    def has_floor(self) -> bool:
        return all(has_first_stage(lists) for lists in self.candidates.values())

    @cached_property
    def keys(self) -> dict[Source, dict[str, str]]:
        """For each query's id, what it is known by in every dataset."""
        return {
            source: dict(zip(each.lists, query_keys(e.query.text for e in each.lists.values()), strict=True))
            for source, each in self.candidates.items()
        }

    def qualified(self, source: Source, name: str) -> str:
        return f"{source.dataset}: {name}" if len(self.candidates) > 1 else name

    def _measure(self, scorer: str) -> dict[Source, Scorecard]:
        return {
            source: Scorecard.of(
                self.qualified(source, scorer), each.run, each.candidates.labels, self.metrics
            )
            for source, each in self.outputs(scorer).items()
        }


def has_first_stage(lists: Candidates) -> bool:
    return any(each.ids for each in lists.lists.values())


def queries_on(lists: Candidates, basis: Basis) -> list[str]:
    """With no first stage, nothing says that a query cannot be answered."""
    return lists.answerable if basis == "answerable" and has_first_stage(lists) else list(lists.lists)


def query_keys(texts: Iterable[str]) -> list[str]:
    """A hash of each text, whatever its case and spacing. Within one dataset, equal texts stay apart."""
    seen: Counter[str] = Counter()
    keys = []
    for typed in texts:
        text = fold(typed)
        seen[text] += 1
        keys.append(digest_texts([text, str(seen[text])])[:16])
    return keys

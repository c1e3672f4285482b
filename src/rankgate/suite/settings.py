"""gates/suite.yaml and fixtures/known_regressions.yaml."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rankgate.config import AT_LEAST, AT_MOST, REQUIRED, Limit, Name, OneOrMore, S, Settings, Version
from rankgate.data.dataset import DatasetSettings
from rankgate.metrics.measures import DEFAULT_METRICS, NDCG_10
from rankgate.stats.readings import FIGURES, FigureName, ProbeName
from rankgate.stats.verdict import DEFAULT_MARGIN, Goal
from rankgate.suite.budgets import Budgets, MetricName, Share
from rankgate.systems.first_stages.settings import StageSettings


def _worsening(amount: float | None, probes: ProbeSettings, _: str) -> float:
    return -(probes.default_worsening if amount is None else amount)


def _probe_limit(limit: float | None, _: ProbeSettings, figure: str) -> float:
    return -math.inf if limit is None else FIGURES[figure].better * limit


def _margin(margin: float | None, profile: Profile, _: str) -> float:
    """A wide margin makes "better" harder to show, and "no worse" easier."""
    if margin is None:
        return -math.inf
    return margin if profile.goal is Goal.BETTER else -margin


def _floor(floor: float | None, *_: object) -> float:
    """A pin with no floor is held to its baseline, which may be as high as any."""
    return 1.0 if floor is None else floor


class SuiteDataset(DatasetSettings):
    first_stages: dict[Name, StageSettings] = {}
    """Replaces the suite's first stages for this dataset."""
    group: str | None = None
    """Datasets in a group are reported apart from the headline mean."""


class QualitySettings(Settings):
    primary_metric: MetricName = NDCG_10
    """What single queries, the lift, pins, expectations and profiles are judged by, unless they name another."""
    metrics: Annotated[OneOrMore[MetricName], Field(min_length=1)] = list(DEFAULT_METRICS)
    max_mean_drop: Annotated[Share, AT_MOST] = 0.002
    max_slice_drop: Annotated[Share, AT_MOST] = 0.002
    max_query_drop: Annotated[Share, AT_MOST] = 0.1
    max_context_ratio: Annotated[float, Field(ge=1), AT_MOST] = 1.25
    min_lift: Annotated[float | None, AT_LEAST] = None


class DriftSettings(Settings):
    max_worst_loss: Annotated[Share, AT_MOST] = 0.02
    """For queries with no labels: the mean of the most nDCG@10 that any labels could make a change cost."""


class LatencySettings(Settings):
    max_ratio: Annotated[float, Field(gt=1), AT_MOST] = 1.25
    max_p95_ms: Annotated[dict[str, PositiveFloat], replace(AT_MOST, by="scorer")] = {}
    """An absolute budget, by scorer."""
    queries: PositiveInt = 10
    max_rounds: Annotated[int, Field(ge=3)] = 20
    replaces: dict[str, str] = {}
    """For a scorer that the base commit lacks: its name there, or `nothing`."""


class ProbeSettings(Settings):
    run: OneOrMore[ProbeName] = []
    default_worsening: Annotated[NonNegativeFloat, AT_MOST] = 0.02
    max_worsening: Annotated[dict[FigureName, NonNegativeFloat], Limit(_worsening, by="figure")] = {}
    limits: Annotated[dict[FigureName, float], Limit(_probe_limit, by="figure")] = {}
    queries: PositiveInt = 20
    negation_pairs: str | None = None

    @model_validator(mode="after")
    def _limits_are_measured(self) -> Self:
        for name in self.limits:
            if FIGURES[name].probe not in self.run:
                raise ValueError(f"a limit on {name} needs {FIGURES[name].probe} under `run`")
        return self


class Scope(Settings):
    """What two scorers are compared on. By default the primary metric, on every dataset under its first first stage."""

    metric: MetricName = NDCG_10
    datasets: OneOrMore[str] | None = None
    first_stage: str | None = None
    basis: Literal["all", "answerable"] = "all"
    """Or only the queries for which the first stage found something relevant."""


class Expectation(Scope):
    scorer: str
    over: str
    by: Annotated[float, Field(ge=-1, le=1), AT_LEAST] = 0.0
    adopt: Annotated[bool, REQUIRED] = False


class Profile(Scope):
    default: str | None = None
    default_from: str | None = None
    import_path: OneOrMore[str] = []
    goal: Annotated[Goal, Limit(lambda goal, *_: goal == Goal.BETTER, restore=Goal)] = Goal.BETTER
    margin: Annotated[Share, Limit(_margin)] = DEFAULT_MARGIN
    guardrails: Budgets = Budgets()

    @model_validator(mode="after")
    def _one_default(self) -> Self:
        if (self.default is None) == (self.default_from is None):
            raise ValueError("give either `default` (first-stage for no reranker) or `default_from`")
        return self

    def terms(self) -> dict[str, Any]:
        """What a decision under this profile depends on."""
        return self.model_dump(
            mode="json",
            include={"metric", "goal", "margin", "guardrails", *({"basis"} if self.basis != "all" else ())},
            exclude_none=True,
        )


class SuiteSettings(Settings):
    version: Version
    publish_text: bool = False
    datasets: Annotated[dict[Name, SuiteDataset], Field(min_length=1)]
    first_stages: Annotated[dict[Name, StageSettings], Field(min_length=1)] = {"bm25": StageSettings()}
    scorers: Annotated[OneOrMore[str], Field(min_length=1)]
    quality: QualitySettings = QualitySettings()
    drift: DriftSettings = DriftSettings()
    latency: LatencySettings = LatencySettings()
    probes: ProbeSettings = ProbeSettings()
    expectations: list[Expectation] | None = None
    profiles: dict[Name, Profile] = {}

    @model_validator(mode="after")
    def _scopes_follow_the_primary_metric(self) -> Self:
        expectations = self.expectations and [following(claim, self.quality) for claim in self.expectations]
        profiles = {name: following(profile, self.quality) for name, profile in self.profiles.items()}
        self.__dict__.update(expectations=expectations, profiles=profiles)
        return self


def following(settings: S, quality: QualitySettings) -> S:
    """Settings whose `metric` is the suite's primary one, unless they name their own."""
    own = "metric" in settings.model_fields_set
    return settings if own else settings.model_copy(update={"metric": quality.primary_metric})


class Pin(Settings):
    query: str
    dataset: str | None = None
    first_stage: str | None = None
    scorers: OneOrMore[str] | None = None
    metric: MetricName = NDCG_10
    floor: Annotated[Share | None, Limit(_floor)] = None
    known_failure: Annotated[str | None, Limit(lambda why, *_: not why)] = None
    note: str | None = None


class PinsFile(Settings):
    version: Version = 1
    pins: list[Pin] | None = None

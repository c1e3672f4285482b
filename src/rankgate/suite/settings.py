"""gates/suite.yaml and fixtures/known_regressions.yaml."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PlainSerializer, PlainValidator

from rankgate.candidates.stages import StageSettings
from rankgate.config import Name, OneOrMore, Settings, Version
from rankgate.datasets.dataset import DatasetSettings
from rankgate.metrics.measures import DEFAULT_METRICS, NDCG_10, Metric

MetricName = Annotated[
    Metric, PlainValidator(lambda value: Metric.parse(str(value))), PlainSerializer(lambda metric: metric.key)
]
Share = Annotated[NonNegativeFloat, Field(le=1)]


class SuiteDataset(DatasetSettings):
    first_stages: dict[Name, StageSettings] = {}
    """Replaces the suite's first stages for this dataset."""


class QualitySettings(Settings):
    metrics: Annotated[OneOrMore[MetricName], Field(min_length=1)] = list(DEFAULT_METRICS)
    max_mean_drop: Share = 0.002
    max_slice_drop: Share = 0.002
    max_query_drop: Share = 0.1
    min_lift: float | None = None


class SuiteSettings(Settings):
    version: Version
    publish_text: bool = False
    datasets: Annotated[dict[Name, SuiteDataset], Field(min_length=1)]
    first_stages: Annotated[dict[Name, StageSettings], Field(min_length=1)] = {"bm25": StageSettings()}
    scorers: Annotated[OneOrMore[str], Field(min_length=1)]
    quality: QualitySettings = QualitySettings()


class Pin(Settings):
    query: str
    dataset: str | None = None
    first_stage: str | None = None
    scorers: OneOrMore[str] | None = None
    metric: MetricName = NDCG_10
    floor: Share | None = None
    known_failure: str | None = None
    note: str | None = None


class PinsFile(Settings):
    version: Version = 1
    pins: list[Pin] | None = None

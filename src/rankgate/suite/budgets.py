"""The settings of a profile's guardrails."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
)

from rankgate.config import AT_MOST, REQUIRED, Limit, Settings
from rankgate.metrics.measures import Metric
from rankgate.stats.readings import FigureName

MetricName = Annotated[
    Metric, PlainValidator(lambda value: Metric.parse(str(value))), PlainSerializer(lambda metric: metric.key)
]
Share = Annotated[NonNegativeFloat, Field(le=1)]
CONTEXT_RATIO = 1.25
_CONTEXT_LIMIT = Limit(lambda ratio, *_: -(ratio or CONTEXT_RATIO))


class Budgets(Settings):
    """Each is off unless it is set, except `max_context_ratio`."""

    max_recall_drop: Annotated[Share | None, AT_MOST] = None
    recall_metric: MetricName = Metric("recall", 10)
    max_slice_drop: Annotated[Share | None, AT_MOST] = None
    min_slice_queries: Annotated[PositiveInt, AT_MOST] = 15
    max_degraded_share: Annotated[Share | None, AT_MOST] = None
    max_new_regressions: Annotated[NonNegativeInt | None, AT_MOST] = None
    max_latency_ratio: Annotated[PositiveFloat | None, AT_MOST] = None
    max_p95_ms: Annotated[PositiveFloat | None, AT_MOST] = None
    max_cost_per_1000: Annotated[NonNegativeFloat | None, AT_MOST] = None
    max_memory_mb: Annotated[PositiveFloat | None, AT_MOST] = None
    max_probe_worsening: Annotated[
        dict[FigureName, NonNegativeFloat] | None, replace(AT_MOST, by="figure")
    ] = None
    max_context_ratio: Annotated[PositiveFloat | None, _CONTEXT_LIMIT] = None
    """By default `CONTEXT_RATIO`, where either side is a pipeline or drops passages."""
    require_audit: Annotated[bool | None, REQUIRED] = None
    """Whether a verdict on a model's labels must be the one that people's answers have corrected."""

    @property
    def needs_timing(self) -> bool:
        return any((self.max_latency_ratio, self.max_p95_ms, self.max_memory_mb))

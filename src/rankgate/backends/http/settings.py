"""How a server is called: the keys that every remote kind shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from rankgate.backends.http.keys import valid_args, valid_headers, valid_url, valid_variable
from rankgate.backends.price import Price
from rankgate.config import Settings


class ClientSettings(Settings):
    price: Price | None = None
    url: Annotated[str, AfterValidator(valid_url)] | None = None
    api_key_env: Annotated[str, AfterValidator(valid_variable)] | None = None
    method: Literal["POST", "GET"] | None = None
    headers: Annotated[dict[str, str], BeforeValidator(valid_headers)] | None = None
    args: Annotated[dict[str, JsonValue], AfterValidator(valid_args)] = {}
    concurrency: Annotated[PositiveInt, Field(le=256)] = 8
    requests_per_minute: PositiveFloat | None = None
    timeout: PositiveFloat = 60
    retries: NonNegativeInt = 8
    max_spend: NonNegativeFloat = 5
    max_calls: PositiveInt = 10_000

    def with_args(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return a request's fields with `args` added or put in their place. A null one removes its field."""
        merged = {**fields, **self.args}
        return {name: value for name, value in merged.items() if value is not None}

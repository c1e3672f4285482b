"""The formats of baseline files, with their migrations."""

from __future__ import annotations

from typing import Any

from rankgate.store.baseline_file import Header, Key, Probed, Ranked
from rankgate.store.migrations import version_1, version_2
from rankgate.stored import Format

RANKINGS = Format(
    "rankgate baseline",
    Header,
    Ranked,
    {1: version_1.migrate_rankings, 2: version_2.migrate_rankings},
    spaced=True,
)
PROBES = Format("rankgate probes", Header, Probed, {1: version_1.migrate_probes}, spaced=True)


def format_of(key: Key) -> Format[Header, Any]:
    return PROBES if key.kind.readings else RANKINGS

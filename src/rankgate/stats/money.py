"""An amount of money as it is written."""

from __future__ import annotations

import math


def dollars(amount: float) -> str:
    """Return the amount with four decimals, or as many as it takes to show two digits of a small one."""
    decimals = max(4, 1 - math.floor(math.log10(amount))) if amount > 0 else 4
    return f"${amount:.{decimals}f}"

"""A limit is loosened only with a reason. Until then the stored one applies, and no gate lets an update through."""

from __future__ import annotations

from functools import partial

from rankgate.layout import relative
from rankgate.record.advice import RestoreLimits
from rankgate.record.attention import LimitsLoweredNow, StoredLimitHolds
from rankgate.record.clues import GitCannotTell
from rankgate.record.fact import Fact
from rankgate.record.finding import Finding
from rankgate.record.updates import LimitsWritten
from rankgate.stats.figures import Loss
from rankgate.store.baseline_file import AcceptedLoss, LimitValue
from rankgate.store.limits import LIMITS_FILE, record_limits
from rankgate.suite.limits import Loosened
from rankgate.suite.suite import Suite


def with_limits(suite: Suite, finding: Finding) -> Finding:
    """Return any gate's finding as it stands once the suite's limits have been looked at."""
    refusal = suite.once("limits", partial(_settle, suite))
    if refusal.holds:
        return finding
    if finding.holds:
        return refusal
    return finding.model_copy(update={"losses": [*finding.losses, *refusal.losses], "refused": True})


def _settle(suite: Suite) -> Finding:
    """Log what becomes of the limits in this run. The finding does not hold if they stop an update."""
    options = suite.options
    loosened = suite.loosened
    changes = list(dict.fromkeys(str(limit) for limit in loosened))
    if not options.update:
        for change in changes:
            suite.log.note(StoredLimitHolds(change=change))
        return Finding()

    losses = [Loss(kind="loosened", names=changes)] if changes else []
    details: list[Fact] = []
    if unknown := suite.recorded_limits.unknown:
        losses.append(Loss(kind="unknown"))
        details.append(GitCannotTell(why=str(unknown)))
    if losses and not options.reason:
        return Finding(
            subject=LIMITS_FILE,
            losses=losses,
            details=details,
            topic="limits",
            advice=RestoreLimits(base=options.base),
            refused=True,
        )
    if losses:
        suite.log.excuses.append(
            AcceptedLoss(baselines=[LIMITS_FILE], losses=losses, limits=_new_values(loosened))
        )
        suite.log.note(
            LimitsLoweredNow(changes=changes or ["what git could not tell"], reason=options.reason)
        )
    if edits := record_limits(suite.disk, suite.written.rules.limits()):
        suite.log.edits.extend(edits)
        suite.log.note(LimitsWritten(file=relative(suite.root / LIMITS_FILE)))
    return Finding()


def _new_values(loosened: list[Loosened]) -> dict[str, dict[str, LimitValue | None] | None]:
    removed = [limit.section for limit in loosened if not limit.key]
    changed: dict[str, dict[str, LimitValue | None]] = {}
    for limit in loosened:
        changed.setdefault(limit.section, {})[limit.key] = limit.now
    return {**changed, **dict.fromkeys(removed)}

"""A baseline that no gate reads looks like protection, and is none. Dropping it takes a reason."""

from __future__ import annotations

from pathlib import Path

from rankgate.decisions.files import DEFAULTS_FILE
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.layout import relative
from rankgate.record.advice import GuardAgain, RestoreGateFile
from rankgate.record.attention import BaselineRetired
from rankgate.record.faults import NoGateFile
from rankgate.record.finding import Finding
from rankgate.record.updates import UnusedFileRemoved
from rankgate.stats.figures import Loss
from rankgate.store.baseline_store import BaselineStore
from rankgate.store.update import Edit
from rankgate.stored import is_ours
from rankgate.suite.plan import Plan
from rankgate.suite.suite import Suite


def judge(suite: Suite, _: None) -> Finding:
    for part in sorted(suite.without_gate):
        pattern = DEFAULTS_FILE if part == "defaults" else f"baselines/*/*/*.{part}.jsonl"
        if any(suite.root.glob(pattern)):
            return Finding(faults=[NoGateFile(pattern=pattern)], advice=RestoreGateFile())

    store = suite.store
    unguarded = store.unguarded()
    if unguarded and not suite.options.reason:
        names = []
        for key, (_baseline, lines) in unguarded.items():
            which_lines = f" ({', '.join(lines)})" if key in store.wanted else ""
            names.append(relative(suite.root / str(key)) + which_lines)
        return Finding(
            losses=[Loss(kind="unguarded", names=names)],
            advice=GuardAgain(base=suite.options.base),
            refused=suite.options.update,
        )

    for key, (baseline, lines) in unguarded.items():
        edits, excuse = store.retire(key, baseline, lines)
        suite.log.edits.extend(edits)
        suite.log.excuses.append(excuse)
        file = relative(suite.root / str(key))
        dropped = lines if key in store.wanted else []
        suite.log.note(BaselineRetired(file=file, lines=dropped, reason=suite.options.reason))
    if suite.options.update:
        for path in _files_that_guard_nothing(suite.plan, store):
            suite.log.edits.append(Edit(name=path.relative_to(suite.root).as_posix(), text=None))
            suite.log.note(UnusedFileRemoved(file=relative(path)))
    return Finding()


def _files_that_guard_nothing(plan: Plan, store: BaselineStore) -> list[Path]:
    """Return the baselines and frozen lists that an update removes with no reason."""
    in_use = {plan.root / plan.candidates_file(source) for source in plan.sources}
    unused_lists = set(plan.root.glob("fixtures/candidates/*/*.jsonl")) - in_use
    spent = {plan.root / str(key) for key in store.spent()}
    return [path for path in sorted(spent | unused_lists) if is_ours(path)]


GATE = Gate("rankgate_unused", "", "baselines that no gate reads", lambda _: [GateTest("", None)], judge)

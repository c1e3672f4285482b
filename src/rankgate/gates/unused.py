"""A baseline that no gate reads looks like protection, and is none. Dropping it takes a reason."""

from __future__ import annotations

from rankgate.gates.gate import Gate, GateTest
from rankgate.layout import relative
from rankgate.stats.figures import Loss
from rankgate.store.update import Edit
from rankgate.stored import is_ours
from rankgate.suite.record import Finding, fact
from rankgate.suite.suite import Suite


def judge(suite: Suite, _: None) -> Finding:
    root, store, log = suite.root, suite.store, suite.log
    for part in sorted(suite.without_gate):
        pattern = "baselines/defaults.jsonl" if part == "defaults" else f"baselines/*/*/*.{part}.jsonl"
        if any(root.glob(pattern)):
            return Finding(faults=[fact("no gate file", pattern=pattern)], advice=fact("restore gate file"))
    unguarded = store.unguarded()
    if unguarded and not suite.options.reason:
        names = [
            relative(root / str(key)) + (f" ({', '.join(lines)})" if key in store.wanted else "")
            for key, (_, lines) in unguarded.items()
        ]
        losses, advice = [Loss(kind="unguarded", names=names)], fact("guard again", base=suite.options.base)
        return Finding(losses=losses, advice=advice, refused=suite.options.update)
    for key, (baseline, lines) in unguarded.items():
        edits, excuse = store.retire(key, baseline, lines)
        log.edits.extend(edits)
        log.excuses.append(excuse)
        dropped = lines if key in store.wanted else []
        log.note(
            "updated unguarded", file=relative(root / str(key)), lines=dropped, reason=suite.options.reason
        )
    if not suite.options.update:
        return Finding()
    frozen = {root / suite.plan.candidates_file(source) for source in suite.plan.sources}
    spent = {root / str(key) for key in store.spent()}
    unused_lists = set(root.glob("fixtures/candidates/*/*.jsonl")) - frozen
    for path in sorted(spent | unused_lists):
        if is_ours(path):
            log.edits.append(Edit(name=path.relative_to(root).as_posix(), text=None))
            log.note("updated unused", file=relative(path))
    return Finding()


GATE = Gate(
    "rankgate_unused", "", "baselines that no gate reads", lambda _: [GateTest("", None)], judge, stores="all"
)

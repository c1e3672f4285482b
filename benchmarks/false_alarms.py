"""Runs `rankgate check`'s checks on working scorers with many seeds. There should be no failure.

python benchmarks/false_alarms.py [SEEDS]
"""

import sys
from functools import partial
from pathlib import Path

from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.checks import Checker
from rankgate.gates.invariants.names import NEEDS
from rankgate.progress import Progress
from rankgate.systems.specs import resolve_live

FUNCTIONS = Path(__file__).parents[1] / "tests/support/broken_scorers.py"


def main(seeds="20"):
    for spec in (f"{FUNCTIONS}:overlap", f"{FUNCTIONS}:cosine", "minilm-l6", "minilm-l12"):
        scorer, failures, warnings = resolve_live(spec), [], 0
        for seed in range(int(seeds)):
            checker = Checker(scorer, partial(SenseCases.of, [], seed), Progress(), seed)
            outcomes = {name: checker.outcome(name) for name in NEEDS}
            failures += [(seed, name, outcome.fault) for name, outcome in outcomes.items() if outcome.failed]
            warnings += any(outcome.fault for outcome in outcomes.values())
        print(
            f"{Path(spec).name}: {len(failures)} failures, {warnings} runs with a warning",
            *failures,
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

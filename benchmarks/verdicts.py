"""How often the verdict rule is wrong, beside the plain bootstrap. Prints the table in docs/reference/statistics.md.

python benchmarks/verdicts.py DATA    # the folder that holds scifact-reranker-runs/
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from rankgate.data.formats.trec import read_qrels, read_run
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import NDCG_10
from rankgate.stats.statistics import Difference
from rankgate.stats.verdict import Goal, Verdict, rule

TRIALS, MARGIN, SIZES, RARE = 4000, 0.02, (24, 72, 300), 0.02
MISTAKES = {
    "adopt with no true gain": (0.0, "adopt"),
    "reject with a true gain of the margin": (MARGIN, "reject"),
    '"no worse" with a true loss of the margin': (-MARGIN, "no worse"),
}


def real_differences(data):
    folder = Path(data, "scifact-reranker-runs")
    labels = read_qrels(folder / "qrels.txt")
    large, bge = (
        evaluate(read_run(folder / f"{name}.run"), labels, [NDCG_10]).values[NDCG_10]
        for name in ("qwen3-reranker-4b", "bge-reranker-v2-m3")
    )
    return large - bge


def sparse(extremes, mean):
    """A hundred queries: two at each extreme, and the rest equal, so that their mean is `mean`."""
    rare = np.repeat(extremes, round(100 * RARE))
    return np.concatenate([rare, np.full(100 - len(rare), (100 * mean - rare.sum()) / (100 - len(rare)))])


@cache
def says(sample, claim):
    """Whether rankgate, and the plain bootstrap, make the claim on this sample."""
    difference = Difference([np.array(sample)])
    goal = Goal.NO_WORSE if claim == "no worse" else Goal.BETTER
    ours = rule(difference.delta, difference.bound, MARGIN, goal)
    low, high = difference.interval
    plain = {
        "adopt": difference.delta >= MARGIN and low > 0,
        "reject": high < MARGIN,
        "no worse": low > -MARGIN,
    }
    return ours is (Verdict.REJECT if claim == "reject" else Verdict.ADOPT), plain[claim]


def cell(population, size, claim):
    samples = np.sort(np.random.default_rng(size).choice(population, (TRIALS, size)))
    ours, plain = np.mean([says(tuple(sample), claim) for sample in samples], axis=0)
    return f"{ours:.1%} ({plain:.1%})"


def main(data):
    real = real_differences(data)
    print("| Mistake | Differences | " + " | ".join(f"{size} queries" for size in SIZES) + " |")
    print("| --- | --- |" + " ---: |" * len(SIZES))
    for mistake, (mean, claim) in MISTAKES.items():
        populations = {
            "real, shifted": real - real.mean() + mean,
            "2% lose everything": sparse([-1], mean),
            "2% gain everything": sparse([1], mean),
            "2% lose, 2% gain": sparse([-1, 1], mean),
        }
        for name, population in populations.items():
            print(
                f"| {mistake} | {name} | {' | '.join(cell(population, n, claim) for n in SIZES)} |",
                flush=True,
            )
    for size in (72, 150):
        print(
            f"The real differences are adopted in {cell(real, size, 'adopt')} of samples of {size} queries."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

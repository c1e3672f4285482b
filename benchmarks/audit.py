"""How often the corrected verdict adopts wrongly, and how many of people's judgments it needs.

    RANKGATE_TEST_DATA=... python benchmarks/audit.py [TRIALS]

A trial draws queries, with replacement, from two real runs. The qrels stand for the people. A judge grades every
pair, people answer the audit's draws, and the verdict is looked at each time that it can change.
"""

import os
import sys
from pathlib import Path

import numpy as np

from rankgate.data.formats.trec import read_qrels, read_run
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import NDCG_10
from rankgate.stats.audit import HIGHEST_GRADE, Audit
from rankgate.stats.drift import discount
from rankgate.stats.statistics import Bound, Group
from rankgate.stats.verdict import Goal, Verdict, rule

DATA = Path(os.environ.get("RANKGATE_TEST_DATA", "."))
QUERIES, MARGIN, DRAWS = 500, 0.02, 2000
DL, SCIFACT = "trec-dl-2019", "scifact-reranker-runs"
CONTESTS = [
    (DL, "official/bm25base_p.run.gz", "runs/monoelectra-base.run"),
    (DL, "official/ICT-BERT2.run.gz", "official/idst_bert_p1.run.gz"),
    (DL, "official/ICT-BERT2.run.gz", "runs/monoelectra-large.run"),
    (DL, "runs/mono-t5-base.run.gz", "official/idst_bert_p1.run.gz"),
    (SCIFACT, "bge-reranker-v2-m3.run", "qwen3-reranker-4b.run"),
    (SCIFACT, "bge-reranker-v2-m3.run", "qwen3-reranker-0.6b.run"),
]


def real_errors():
    """For each of NIST's grades, how often Olz-gpt4o gave each grade or a lower one."""
    people, model = (read_qrels(DATA / "llm-judges" / name) for name in ("nist.txt", "Olz-gpt4o.txt"))
    counts = np.zeros((4, 4))
    for query, labels in people.items():
        for doc, grade in labels.grades.items():
            counts[int(grade), int(model[query].grades[doc])] += 1
    return np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)


class Contest:
    def __init__(self, folder, incumbent, challenger):
        labels = read_qrels(DATA / folder / "qrels.txt")
        runs = [read_run(DATA / folder / name) for name in (incumbent, challenger)]
        before, now = (evaluate(run, labels, [NDCG_10]) for run in runs)
        self.ndcg, self.weights, self.grades = now.values[NDCG_10] - before.values[NDCG_10], [], []
        for query in now.queries:
            weights = {}
            for sign, run in zip((-1, 1), runs, strict=True):
                for rank, doc in enumerate(run[query].ids[:10], 1):
                    weights[doc] = weights.get(doc, 0) + sign * discount(rank)
            scale = HIGHEST_GRADE if folder == SCIFACT else 1  # Its labels are yes or no.
            self.weights.append(np.array(list(weights.values())))
            self.grades.append(np.array([scale * labels[query].grades.get(doc, 0.0) for doc in weights]))
        self.dcg = np.mean([w @ g for w, g in zip(self.weights, self.grades, strict=True)])
        self.pairs = np.mean(list(map(len, self.weights)))

    def trial(self, rng, judge, goal, truth=None):
        """The answers after which it adopts, if it does. Sides are swapped at random to make `truth` true."""
        chosen = rng.integers(len(self.weights), size=QUERIES)
        swapped = rng.random(QUERIES) < (0 if truth is None else (1 - truth / self.dcg) / 2)
        weight = np.concatenate(
            [self.weights[q] * (-1 if s else 1) for q, s in zip(chosen, swapped, strict=True)]
        )
        people = np.concatenate([self.grades[q] for q in chosen])
        query = np.repeat(np.arange(QUERIES), [len(self.weights[q]) for q in chosen])
        fixed = np.zeros(QUERIES, int), query, weight, judge(rng, people, weight)
        luck, person = rng.random(len(weight)), np.full(len(weight), np.nan)
        plan, advice = Audit(*fixed, person, luck), None
        for look in plan.looks:
            person[plan.order[:look]] = people[plan.order[:look]]
            values = plan.by_query(look)
            # No bound lies within 1.4 standard errors of the estimate, so most looks need none.
            hopeless = values.mean() - 1.4 * values.std() / QUERIES**0.5 < (truth or 0)
            if hopeless and (look > plan.looks[0] or truth is not None):
                continue
            corrected = plan.corrected(MARGIN, goal, draws=DRAWS)
            if look == plan.looks[0]:
                advice = (corrected.answers_to_settle or np.inf) <= (corrected.in_full_to_settle or np.inf)
            if corrected.verdict is Verdict.ADOPT:
                return look, advice
        return np.inf, advice

    def in_full(self, rng, trials):
        """The judgments of both top 10s with which the usual verdict, looked at once, adopts four times in five."""

        def adopts(size):
            values = rng.choice(self.ndcg, size)
            distinct, counts = np.unique(values, return_counts=True)
            bound = Bound.draw([Group(distinct, counts.astype(float), np.ones(len(counts)))], DRAWS)
            return rule(values.mean(), bound, MARGIN, Goal.BETTER) is Verdict.ADOPT

        few, enough = 8, 2000
        while enough > 1.08 * few + 1:
            middle = round((few * enough) ** 0.5)
            power = np.mean([adopts(middle) for _ in range(trials)])
            few, enough = (few, middle) if power >= 0.8 else (middle, enough)
        return round(enough * self.pairs)


def main(trials):
    errors = real_errors()

    def real(rng, people, _):
        return (rng.random(len(people))[:, None] > errors[people.astype(int)]).sum(axis=1).astype(float)

    def partial(rng, people, weight):
        """It also adds a grade to half of the passages that the challenger ranks higher."""
        return np.minimum(
            real(rng, people, weight) + ((weight > 0) & (rng.random(len(people)) < 0.5)), HIGHEST_GRADE
        )

    print(
        f"{QUERIES} queries, {trials} trials a cell. False adopts: with no gain / with a loss of the margin."
    )
    print("| Challenger over incumbent | nDCG@10 | Judge | False adopts | Audit | In full | Audit advised |")
    for folder, incumbent, challenger in CONTESTS:
        contest, rng = Contest(folder, incumbent, challenger), np.random.default_rng(0)
        title = " over ".join(Path(name).name.partition(".run")[0] for name in (challenger, incumbent))
        in_full = contest.in_full(rng, 4 * trials)
        for judge in (real, partial):
            false = [
                np.mean([contest.trial(rng, judge, goal, truth)[0] < np.inf for _ in range(trials)])
                for goal, truth in ((Goal.BETTER, 0), (Goal.NO_WORSE, -MARGIN * HIGHEST_GRADE))
            ]
            answers, advice = zip(
                *(contest.trial(rng, judge, Goal.BETTER) for _ in range(trials)), strict=True
            )
            needed, advised = np.quantile(answers, 0.8, method="higher"), [a for a in advice if a is not None]
            print(
                f"| {title} | {contest.ndcg.mean():+.3f} | {judge.__name__} | {false[0]:.1%} / {false[1]:.1%} "
                f"| {needed:,.0f} | {in_full:,} | {np.mean(advised or [np.nan]):.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)

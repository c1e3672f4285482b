"""`rankgate compare` as a whole process, beside pytrec_eval with SciPy's t-test, and ranx.

python benchmarks/compare.py
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import BIN, Process, in_turns

PYTREC_EVAL = """
import pytrec_eval
from scipy.stats import ttest_rel

qrels = pytrec_eval.parse_qrel(open("qrels.txt"))
evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recall.5,10", "recip_rank"})
a, b = (evaluator.evaluate(pytrec_eval.parse_run(open(name))) for name in ("a.run", "b.run"))
print(ttest_rel(*([run[query]["ndcg_cut_10"] for query in qrels] for run in (b, a))))
"""
RANX = """
from ranx import Qrels, Run, compare

runs = [Run.from_file(name, kind="trec") for name in ("a.run", "b.run")]
print(compare(Qrels.from_file("qrels.txt", kind="trec"), runs, ["ndcg@10", "recall@5", "recall@10", "mrr@10"]))
"""


def write_inputs(folder, queries, depth=100):
    """Graded labels, and two noisy rerankings of the same lists, so that few differences are equal."""
    rng = random.Random(0)
    with (
        Path(folder, "qrels.txt").open("w") as qrels,
        Path(folder, "a.run").open("w") as a,
        Path(folder, "b.run").open("w") as b,
    ):
        for query in range(queries):
            docs = rng.sample(range(8_000_000), depth)
            grades = {doc: rng.randint(1, 3) for doc in docs[: rng.randint(1, 5)]}
            qrels.writelines(f"{query} 0 {doc} {grade}\n" for doc, grade in grades.items())
            for file, name, skill in ((a, "a", 1.0), (b, "b", 1.05)):
                scored = sorted(
                    ((rng.gauss(skill * grades.get(doc, 0), 1), doc) for doc in docs), reverse=True
                )
                file.writelines(
                    f"{query} Q0 {doc} {rank} {s:.6f} {name}\n" for rank, (s, doc) in enumerate(scored, 1)
                )


def total_megabytes(process):
    """The peak of all of a command's processes together, with shared pages counted once."""
    peak = 0
    with subprocess.Popen(process.command, cwd=process.cwd, stdout=subprocess.DEVNULL) as running:
        while running.poll() is None:
            with suppress(OSError, TypeError):
                pids = [
                    running.pid,
                    *Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split(),
                ]
                sizes = (
                    re.search(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
                    for pid in pids
                )
                peak = max(peak, sum(map(int, sizes)))
            time.sleep(0.005)
    return peak / 1000


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(folder, 7000)
        contenders = {
            "rankgate": Process(
                BIN / "rankgate", "compare", "--qrels", "qrels.txt", "a.run", "b.run", cwd=folder
            ),
            "pytrec_eval": Process(sys.executable, "-c", PYTREC_EVAL, cwd=folder),
        }
        if "--no-ranx" not in sys.argv:
            contenders["ranx"] = Process(sys.executable, "-c", RANX, cwd=folder)()  # The first run compiles.
        seconds = in_turns(contenders, rounds=5)
        for name, process in contenders.items():
            print(
                f"{name}: {seconds[name]:.2f} s ({seconds[name] / seconds['rankgate']:.1f}x), {total_megabytes(process):.0f} MB"
            )


if __name__ == "__main__":
    main()

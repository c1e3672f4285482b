"""What a commit that changes no scorer pays: a warm suite on SciFact, and the plugin in a project with no suite.

python benchmarks/unchanged.py DATA [FOLDER]    # FOLDER keeps the suite, whose first run takes minutes
"""

import sys
import tempfile
from pathlib import Path

from harness import BIN, MINILM, Process, in_turns, requests

SAMPLED, QUERIES = 5, 300


def warm_suite(data, folder):
    from sentence_transformers import CrossEncoder

    if not Path(folder, "gates").exists():
        Process(BIN / "rankgate", "init", folder, "--dataset", Path(data, "scifact").resolve())()
    gates = [BIN / "pytest", "gates", "-m", "quality or pinned"]
    Process(*gates, "--rankgate-update", cwd=folder)()
    model = CrossEncoder(MINILM)
    pairs = [(query, doc) for query, docs, _ in requests(Path(data, "scifact"), SAMPLED) for doc in docs]
    seconds = in_turns({"gates": Process(*gates, cwd=folder), "again": lambda: model.predict(pairs)})
    again = seconds["again"] * QUERIES / SAMPLED
    print(f"unchanged suite: {seconds['gates']:.2f} s; scoring again, from {SAMPLED} queries: {again:.0f} s")
    print(f"  {again / seconds['gates']:.0f}x")


def no_suite(folder):
    Path(folder, "test_it.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(50)))
    with_it, without = (
        Process(BIN / "pytest", cwd=folder),
        Process(BIN / "pytest", "-p", "no:rankgate", cwd=folder),
    )
    seconds = in_turns({"with": with_it, "without": without}, rounds=40)
    print(f"no suite: {seconds['with']:.3f} s, and {seconds['without']:.3f} s without the plugin")
    print(f"  {seconds['with'] / seconds['without'] - 1:+.1%}")


def main(data, kept=None):
    with tempfile.TemporaryDirectory() as suite, tempfile.TemporaryDirectory() as plain:
        no_suite(plain)
        warm_suite(data, kept or suite)


if __name__ == "__main__":
    main(*sys.argv[1:])

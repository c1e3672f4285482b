"""What running the user's code in a worker adds: to start it, and to each call with 30 passages of 1,000 characters.

python benchmarks/worker.py
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from rankgate.layout import Home
from rankgate.processes.user_code import UserCode

SOURCE = "import time\ndef score(query, docs):\n    time.sleep(0.01)\n    return [1.0] * len(docs)\n"
DOCS = [f"{number:<1000}" for number in range(30)]
CALLS = 2000


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sleeper.py").write_text(SOURCE)
        home = Home((Path(folder),))
        starts = [seconds(UserCode("sleeper.py:score", home).load) for _ in range(9)]
        codes = {mode: UserCode("sleeper.py:score", home, mode=mode) for mode in ("worker", "in place")}
        functions, totals = {mode: code.load() for mode, code in codes.items()}, dict.fromkeys(codes, 0.0)
        for _ in range(CALLS):  # In turns, so that both meet the same load.
            for mode, code in codes.items():
                totals[mode] += seconds(code.call, functions[mode], "query", DOCS)
    worker, in_place = totals.values()
    print(f"start: {median(starts):.2f} s")
    print(
        f"{CALLS:,} calls of 10 ms: {worker:.1f} s in a worker, {in_place:.1f} s in place ({worker / in_place:.3f}x)"
    )


if __name__ == "__main__":
    main()

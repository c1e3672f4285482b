"""How often the latency gate is right while one core is kept busy.

python benchmarks/latency_gate.py [python|minilm] [RUNS]
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SCORERS = {
    # Each does its work twice; the slower one does it three times.
    "python": """
from difflib import SequenceMatcher

def score(query, docs):
    for _ in range(REPEATS):
        scores = [SequenceMatcher(None, query.split(), doc.split()).ratio() for doc in docs]
    return scores
""",
    "minilm": """
import rankgate

model = rankgate.load_scorer("minilm-l6", as_shipped=True)

def score(query, docs):
    for _ in range(REPEATS):
        scores = model.score(query, docs)
    return scores
""",
}


def main(kind="python", runs="20"):
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment)

        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        scorer, pytest = Path(folder, "timed.py"), [sys.executable, "-m", "pytest", "gates"]
        scorer.write_text(SCORERS[kind].replace("REPEATS", "2"))
        run(sys.executable, "-m", "rankgate", "init", "--scorer", "timed.py:score")
        settings = Path(folder, "gates/suite.yaml")
        if kind == "minilm":
            settings.write_text(settings.read_text().replace("top_k: 30", "top_k: 3"))
        run(*pytest, "-m", "quality", "--rankgate-update")
        run("git", "init")
        run("git", "add", "--all")
        run("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-m", "base")
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                for change, repeats in (("unchanged", "2"), ("1.5x slower", "3")):
                    scorer.write_text(SCORERS[kind].replace("REPEATS", repeats))
                    done = (
                        run(*pytest, "-m", "latency", "--rankgate-base", "HEAD") for _ in range(int(runs))
                    )
                    print(f"{kind}, {change}: {dict(Counter(map(outcome, done)))}", flush=True)
            finally:
                busy.kill()


def outcome(done):
    if done.returncode == 0:
        return "passed"
    return next((phrase for phrase in ("slower than", "too noisy") if phrase in done.stdout), done.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])

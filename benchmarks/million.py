"""Candidates for 10,000 queries over 1,000,000 passages.

python benchmarks/million.py
"""

import tempfile
from pathlib import Path

from harness import BIN, Process, in_turns, made_up_dataset


def main():
    with tempfile.TemporaryDirectory() as folder:
        made_up_dataset(Path(folder, "data"), 1_000_000, 10_000)
        gates = [BIN / "pytest", "gates", "-m", "quality or first_stage"]
        steps = {
            "init, which builds the index": [
                BIN / "rankgate",
                "init",
                "--dataset",
                "data",
                "--scorer",
                "first-stage",
            ],
            "update, with the index kept": [*gates, "--rankgate-update"],
            "gates, with the lists frozen": gates,
        }
        for name, command in steps.items():
            process = Process(*command, cwd=folder)
            print(
                f"{name}: {in_turns({name: process}, rounds=1)[name]:.0f} s, {process.megabytes / 1000:.1f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()

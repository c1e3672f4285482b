"""A slow server at concurrency 16 against the ideal, and the local judge against a plain pass for each field.

python benchmarks/judges.py
"""

import sys
import tempfile
from pathlib import Path

import torch
from harness import in_turns

from rankgate.cache import Cache
from rankgate.gates.invariants.cases import built_in
from rankgate.layout import Home
from rankgate.progress import Progress
from rankgate.systems.judges.strategies import STRATEGIES
from rankgate.systems.runner import Runner
from rankgate.systems.specs import build
from rankgate.systems.system import requests_for

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from servers import Server

QUERIES, DELAY, CONCURRENCY = 300, 0.2, 16


def slow_server(request):
    def cold():
        scorer = build(
            "slow",
            {"kind": "cohere", "model": "m", "url": server.url("cohere"), "concurrency": CONCURRENCY},
            Home(()),
        )
        with tempfile.TemporaryDirectory() as cache:
            asked = [request._replace(query=f"{request.query} {number}") for number in range(QUERIES)]
            Runner(scorer, Cache(Path(cache)), Progress()).score(asked)

    with Server() as server:
        server.delay = DELAY
        seconds, ideal = in_turns({"cold": cold})["cold"], QUERIES * DELAY / CONCURRENCY
    print(f"{QUERIES} queries: {seconds:.2f} s, {seconds / ideal:.2f}x the ideal {ideal:.2f} s")


def local_judge(request):
    judge = build(
        "smol", {"kind": "local-judge", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}, Home(())
    ).model
    prompts, found = [], {}
    STRATEGIES["list"].score(
        lambda asked: prompts.extend(asked) or judge(asked), request.query, request.docs, reverse=False
    )
    tokens = judge.encode(prompts[0])
    fields = [judge.field(name, question) for name, question in prompts[0].questions.items()]

    @torch.inference_mode()
    def plain(field):
        logits = judge.network(torch.tensor([tokens + field.stem]), logits_to_keep=1).logits[0, -1]
        return logits[[ending[0] for ending in field.endings]].softmax(-1).tolist()

    contenders = {
        "ours": lambda: found.update(ours=judge.probabilities(tokens, fields)),
        "plain": lambda: found.update(plain=list(map(plain, fields))),
    }
    seconds = in_turns(contenders, rounds=1)
    gap = (torch.tensor(found["ours"]) - torch.tensor(found["plain"])).abs().max()
    print(
        f"{len(fields)} fields, {len(tokens)} tokens: {seconds['ours']:.1f} s against {seconds['plain']:.1f} s"
    )
    print(f"  {seconds['plain'] / seconds['ours']:.1f}x; largest difference {gap:.0e}")


if __name__ == "__main__":
    full = next(request for request in requests_for(built_in()) if len(request.docs) == 30)
    slow_server(full)
    local_judge(full._replace(docs=[doc[:120] for doc in full.docs]))

"""Rerankers on a CUDA GPU, beside sentence-transformers or transformers at their best batch size.

python benchmarks/gpu.py DATA [--models minilm ...] [--precisions half fp32] [--queries 60]

MiniLM has its real weights, and the rest are random models of the real shapes. `--device cpu` tries the script.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from harness import MINILM, PASSAGES, fastest, in_turns, requests
from sentence_transformers import CrossEncoder
from shapes import SHAPES, make

from rankgate.backends.checkpoints.loading import DTYPES
from rankgate.systems.cache.keys import installed_version
from rankgate.systems.specs import resolve

SIZES = (16, 32, 64, 128, 256, 512)


def with_sentence_transformers(scorer):
    dtype, folder = DTYPES[scorer.settings.precision], str(scorer.checkpoint.folder())
    library = CrossEncoder(
        folder, device=scorer.settings.device, max_length=512, model_kwargs={"dtype": dtype}
    )
    predict = partial(library.predict, activation_fn=torch.nn.Identity())
    return {f"batch {size}": partial(predict, batch_size=size) for size in SIZES}


def with_transformers(scorer):
    """The model card's recipe, improved: batches sorted by length, and logits for the last position only."""
    model, instruction = scorer.model, scorer.settings.instruction
    no, yes = model.tokenizer.convert_tokens_to_ids(["no", "yes"])

    @torch.inference_mode()
    def score(size, pairs):
        body = "{}<Instruct>: {}\n<Query>: {}\n<Document>: {}{}"
        texts = [body.format(model.prefix, instruction, *pair, *model.suffix) for pair in pairs]
        order, scores = np.argsort([-len(text) for text in texts]), np.zeros(len(texts))
        for rows in np.split(order, range(size, len(order), size)):
            batch = model.tokenizer(
                [texts[row] for row in rows], padding=True, padding_side="left", return_tensors="pt"
            )
            logits = (
                model.network(**batch.to(model.device), logits_to_keep=1, use_cache=False)
                .logits[:, -1]
                .float()
            )
            scores[rows] = (logits[:, yes] - logits[:, no]).cpu().numpy()
        return scores

    return {f"batch {size}": partial(score, size) for size in SIZES[:4]}


def with_rankgate(scorer, asked):
    return [score for result in scorer.results(asked) for score in result.scores]


def compare(name, model, precision, options):
    causal = name.startswith("qwen")
    precision = ("bf16" if causal else "fp16") if precision == "half" else precision
    scorer = resolve(model, device=options.device, precision=precision, max_tokens=None if causal else 512)
    if not scorer.model.packed:
        raise SystemExit(f"{name} in {precision}: the packed path failed its check at load.")
    peer = (with_transformers if causal else with_sentence_transformers)(scorer)
    for label in options.passages:
        asked = requests(Path(options.data, PASSAGES[label]), options.queries)
        pairs = [(query, doc) for query, docs, _ in asked for doc in docs]
        best = fastest(peer, pairs)
        contenders = {"ours": partial(with_rankgate, scorer, asked), "peer": partial(peer[best], pairs)}
        contenders["ours"]()  # The peer has warmed up while its batch size was chosen.
        scores = {}
        ours, theirs = in_turns(contenders, results=scores).values()
        gap = np.ptp(list(scores.values()), axis=0).max()
        figures = f"{len(pairs) / ours:,.0f} | {len(pairs) / theirs:,.0f}, {best} | {theirs / ours:.2f}x | {gap:.0e}"
        print(f"| {name} | {precision} | {label} | {len(pairs):,} | {figures} |", flush=True)


def main(options):
    # cuDNN's attention makes a plan for each new shape, which would slow the peers' padded batches.
    torch.backends.cuda.enable_cudnn_sdp(options.cudnn)
    transformers.logging.set_verbosity_error()
    if options.device != "cpu":
        print(torch.cuda.get_device_name(options.device))
    libraries = ("torch", "triton", "transformers", "sentence-transformers")
    print(", ".join(f"{name} {installed_version(name)}" for name in libraries))
    print("| Model | Precision | Passages | Pairs | rankgate | Peer | Lead | Largest difference |")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            model = MINILM if name == "minilm" else make(name, folder, options.device, "bfloat16")
            for precision in options.precisions:
                compare(name, model, precision, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="+", choices=["minilm", *SHAPES], default=["minilm", *SHAPES])
    parser.add_argument("--precisions", nargs="+", choices=("half", "fp32"), default=["half", "fp32"])
    parser.add_argument("--passages", nargs="+", choices=PASSAGES, default=list(PASSAGES))
    parser.add_argument("--queries", type=int, default=60)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--cudnn", action="store_true", help="leave cuDNN's attention on for the peers")
    main(parser.parse_args())

"""A model of Qwen3-Reranker-0.6B's shape with random weights, beside the model card's recipe at batch 8.

python benchmarks/qwen3.py DATA
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from harness import Process, requests

INPUTS = {"short": "vaswani", "mixed": "cranfield", "long": "nfcorpus"}
SHAPE = {"num_hidden_layers": 28, "hidden_size": 1024, "intermediate_size": 3072, "vocab_size": 151_669}
HEADS = {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}


def make(folder):
    import transformers

    transformers.set_seed(0)
    config = transformers.Qwen3Config(**SHAPE, **HEADS, tie_word_embeddings=True)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").save_pretrained(folder)


def score(folder, who, collection):
    """Both start from a loaded model. The recipe computes every position's logits for padded batches."""
    import torch

    from rankgate import load_scorer

    ((query, docs, _),) = requests(collection, 1)
    scorer = load_scorer(folder, as_shipped=who == "recipe")
    started = time.perf_counter()
    if who == "rankgate":
        scores = scorer.score(query, docs)
    else:
        tokenizer, pairs, scores = scorer.model.tokenizer, scorer.model.encode(query, docs), []
        answers = tokenizer.convert_tokens_to_ids(["no", "yes"])
        for start in range(0, len(pairs), 8):
            batch = tokenizer.pad(pairs[start : start + 8], padding_side="left", return_tensors="pt")
            with torch.no_grad():
                scores += scorer.model.network(**batch).logits[:, -1, answers].softmax(-1)[:, 1].tolist()
    print(json.dumps([time.perf_counter() - started, scores]))


def main(data):
    with tempfile.TemporaryDirectory() as folder:
        Process(sys.executable, __file__, "make", folder)()
        print("| Passages | rankgate | The card's recipe | Speed | Peak memory | Largest difference |")
        for label, name in INPUTS.items():
            runs = [
                Process(sys.executable, __file__, "score", folder, who, Path(data, name))()
                for who in ("rankgate", "recipe")
            ]
            (ours, these), (theirs, those) = (json.loads(run.output) for run in runs)
            small, large = (run.megabytes / 1000 for run in runs)
            gap = max(abs(a - b) for a, b in zip(these, those, strict=True))
            figures = f"{ours:.1f} s, {small:.1f} GB | {theirs:.1f} s, {large:.1f} GB | {theirs / ours:.1f}x | {small / large:.0%}"
            print(f"| {label} ({name}) | {figures} | {gap:.0e} |", flush=True)


if __name__ == "__main__":
    {"make": make, "score": score}[sys.argv[1]](*sys.argv[2:]) if len(sys.argv) > 2 else main(sys.argv[1])

"""MiniLM-L6 on a CPU, beside OpenVINO, ONNX Runtime and sentence-transformers, each at its best.

python benchmarks/cross_encoder.py DATA [--precision bf16] [--passages short mixed long] [--one-thread] [--profile]

Each side starts from a loaded model and the texts, with no cache.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import MINILM, PASSAGES, fastest, in_turns, requests
from sentence_transformers import CrossEncoder

from rankgate.backends.checkpoints.loading import DTYPES
from rankgate.backends.local.batching import batches
from rankgate.backends.local.runtime import import_onnxruntime, import_openvino
from rankgate.systems.specs import resolve

QUERIES = {"short": 8, "mixed": 3, "long": 2}
SIZES = (1, 2, 4, 8, 16)


def sorted_batches(tokenizer, pairs, size):
    """Tokenised in one call and sorted by length, so that a peer pads as little as it can."""
    columns = tokenizer(
        *map(list, zip(*pairs, strict=True)), truncation=True, padding=True, return_tensors="np"
    )
    lengths = columns["attention_mask"].sum(1)
    order = np.argsort(-lengths)
    for rows in np.split(order, range(size, len(order), size)):
        yield (
            rows,
            {name: np.ascontiguousarray(each[rows, : lengths[rows[0]]]) for name, each in columns.items()},
        )


def openvino_settings(file, tokenizer, precision):
    """Both of its modes: all cores on one batch, and a batch on each core."""
    openvino = import_openvino()

    def score(queue, size, pairs):
        scores = np.zeros(len(pairs))
        queue.set_callback(lambda done, rows: scores.put(rows, done.get_output_tensor(0).data[:, 0]))
        for rows, batch in sorted_batches(tokenizer, pairs, size):
            queue.start_async(batch, rows)
        queue.wait_all()
        return scores

    settings, wanted = {}, {"fp32": "f32", "bf16": "bf16"}[precision]
    for streams in sorted({1, torch.get_num_threads()}):
        options = {"NUM_STREAMS": str(streams), "INFERENCE_PRECISION_HINT": wanted}
        options["INFERENCE_NUM_THREADS"] = torch.get_num_threads()
        model = openvino.Core().compile_model(file, "CPU", options)
        if model.get_property("INFERENCE_PRECISION_HINT").get_type_name() != wanted:
            raise SystemExit(f"OpenVINO has no {precision} on this processor.")
        queue = openvino.AsyncInferQueue(model, 2 * streams)
        settings |= {f"batch {size}, {streams} at once": partial(score, queue, size) for size in SIZES}
    return settings


def onnx_settings(file, tokenizer):
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, options)

    def score(size, pairs):
        scores = np.zeros(len(pairs))
        for rows, batch in sorted_batches(tokenizer, pairs, size):
            scores[rows] = session.run(None, batch)[0][:, 0]
        return scores

    return {f"batch {size}": partial(score, size) for size in SIZES}


def profile(scorer, asked):
    """On one thread, so that the shares are of the processor's time."""
    model, threads = scorer.model, torch.get_num_threads()
    torch.set_num_threads(1)
    started = time.perf_counter()
    pairs = model.encoder()(asked)
    seconds = {"tokenising": time.perf_counter() - started}
    with torch.profiler.profile() as profiler:
        for batch in batches(pairs, model.packed.budget, None):
            model.packed(batch)
    for event in profiler.key_averages():
        step = next(
            (name for name in ("mm", "linear", "attention", "gelu", "norm") if name in event.key), "the rest"
        )
        step = "matrix products" if step in ("mm", "linear") else step
        seconds[step] = seconds.get(step, 0) + event.self_cpu_time_total / 1e6
    print("  " + ", ".join(f"{step} {each / sum(seconds.values()):.0%}" for step, each in seconds.items()))
    torch.set_num_threads(threads)


def main(options, folder):
    os.environ["RANKGATE_CACHE"] = folder
    clock = time.process_time if options.one_thread else time.perf_counter
    if options.one_thread:
        torch.set_num_threads(1)
    ours = resolve(MINILM, device="cpu", precision=options.precision)
    resolve(MINILM, backend="onnx").load()
    (file,), tokenizer = Path(folder).glob("exports/*/model.onnx"), ours.model.tokenizer
    library = CrossEncoder(
        str(ours.checkpoint.folder()), device="cpu", model_kwargs={"dtype": DTYPES[options.precision]}
    )
    peers = {
        "OpenVINO": openvino_settings(file, tokenizer, options.precision),
        **({"ONNX Runtime": onnx_settings(file, tokenizer)} if options.precision == "fp32" else {}),
        "sentence-transformers": {
            f"batch {size}": partial(library.predict, batch_size=size) for size in SIZES
        },
    }

    def own_scores(asked):
        return [score for result in ours.results(asked) for score in result.scores]

    print(f"| Passages | rankgate | {' | '.join(peers)} | Largest difference |")
    for label in options.passages:
        asked = requests(Path(options.data, PASSAGES[label]), QUERIES[label])
        pairs = [(query, doc) for query, docs, _ in asked for doc in docs]
        best = {name: fastest(settings, pairs[: len(pairs) // 3], clock) for name, settings in peers.items()}
        contenders = {"ours": partial(own_scores, asked)} | {
            name: partial(peers[name][best[name]], pairs) for name in peers
        }
        scores = {}
        own, *others = in_turns(contenders, options.rounds, scores, clock).values()
        gap = np.ptp(list(scores.values()), axis=0).max()
        cells = [
            f"{len(pairs) / s:.1f} ({s / own:.2f}x), {how}"
            for s, how in zip(others, best.values(), strict=True)
        ]
        print(
            f"| {label} ({PASSAGES[label]}) | {len(pairs) / own:.1f} | {' | '.join(cells)} | {gap:.0e} |",
            flush=True,
        )
        if options.profile:
            profile(ours, asked[:1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    parser.add_argument("--passages", nargs="+", choices=PASSAGES, default=list(PASSAGES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one-thread", action="store_true", help="by processor time, for a busy machine")
    parser.add_argument("--profile", action="store_true")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), temporary)

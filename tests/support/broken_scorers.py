"""Scorers with one mistake each, of the kinds that people make. Models are real, and load on first use."""

import math
import random
import re
from functools import cache

import numpy as np

MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def overlap(query, docs):
    """Not broken."""
    return [len(words(query) & words(doc)) / len(words(query)) for doc in docs]


def logits(query, docs):
    """Not broken: a quick stand-in for a model, with few ties."""
    stems = [{word[:5] for word in words(text) if len(word) > 3} for text in (query, *docs)]
    return [
        3.1 * len(stems[0] & found) - 4 + 1 / (1 + len(doc))
        for found, doc in zip(stems[1:], docs, strict=True)
    ]


def weak(query, docs):
    """Not broken, but much of its score is noise."""
    return [
        score + random.Random(query + doc).gauss(0, 0.2)
        for score, doc in zip(overlap(query, docs), docs, strict=True)
    ]


@cache
def _embedder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(EMBEDDER, device="cpu")


def cosine(query, docs):
    """Not broken."""
    vectors = _embedder().encode([query, *docs], normalize_embeddings=True)
    return vectors[1:] @ vectors[0]


@cache
def _model(name):
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=1)
    return transformers.AutoTokenizer.from_pretrained(name), model.eval().requires_grad_(False)


def _forward(name, query, docs, *, training=False, **options):
    tokenizer, model = _model(name)
    options = {"truncation": True, "max_length": 96} | options
    inputs = tokenizer([query] * len(docs), docs, padding=True, return_tensors="pt", **options)
    return model.train(training)(**inputs).logits[:, 0]


def random_head(query, docs):
    return _forward(EMBEDDER, query, docs)


def half_precision_sigmoid(query, docs):
    return _forward(MINILM, query, docs).half().sigmoid()


def dropout_left_on(query, docs):
    return _forward(MINILM, query, docs, training=True)


@cache
def _causal():
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Qwen3Config(
        vocab_size=256, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=2,
        intermediate_size=32, head_dim=16,
    )  # fmt: skip
    return transformers.Qwen3ForCausalLM(config).eval().requires_grad_(False)


def right_padding(query, docs):
    """Reads the last position of rows that were padded on the right."""
    import torch

    rows = [torch.tensor(list(f"{query}|{doc[:200]}|yes?".encode())) for doc in docs]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    last = _causal()(ids, attention_mask=ids != 0).logits[:, -1]
    return last[:, 1] - last[:, 2]


def swapped_yes_and_no(query, docs):
    return [1 / (1 + math.exp(logit / 4)) for logit in logits(query, docs)]


def cut_suffix(query, docs):
    """Joins the prompt and then cuts it. Without its suffix the model goes on with the text instead of judging."""
    prompts = [f"{query}\n{doc}\nRelevant?"[:3000] for doc in docs]
    judged = zip(prompts, logits(query, docs), strict=True)
    return [score if p.endswith("Relevant?") else random.Random(p).gauss(0, 1) for p, score in judged]


def cut_from_the_left(query, docs):
    return logits(query, [doc[-1000:] for doc in docs])


def sorted_scores(query, docs):
    return sorted(logits(query, docs), reverse=True)


def softmax_per_batch(query, docs):
    batches = [np.exp(logits(query, docs[start : start + 8])) for start in range(0, len(docs), 8)]
    return [score for batch in batches for score in batch / batch.sum()]


def min_max(query, docs):
    scores = np.array(logits(query, docs))
    return (scores - scores.min()) / (np.ptp(scores) or 1)


def idf_over_the_list(query, docs):
    found = [words(query) & words(doc) for doc in docs]
    return [
        sum(math.log(1 + len(docs) / sum(word in other for other in found)) for word in each)
        for each in found
    ]


def dropped_last_batch(query, docs):
    whole = max(1, len(docs) // 16)
    return [score for n in range(whole) for score in logits(query, docs[16 * n : 16 * n + 16])]


def last_batch_left_at_zero(query, docs):
    scored = len(docs) // 8 * 8
    return logits(query, docs[:scored]) + [0.0] * (len(docs) - scored)


def only_the_first_32(query, docs):
    return logits(query, docs[:32]) + [-100.0] * len(docs[32:])


def nan_on_empty(query, docs):
    with np.errstate(all="ignore"):
        return np.array([len(words(query) & words(doc)) for doc in docs]) / np.sqrt(
            [len(doc) for doc in docs]
        )


def ignores_query(query, docs):
    return logits("which region has backups and billing", docs)


def constant(query, docs):
    return [1.0] * len(docs)


def clipped(query, docs):
    return [min(1.0, 20 * score) for score in overlap(query, docs)]


def merges_duplicates(query, docs):
    return list(dict(zip(docs, logits(query, docs), strict=True)).values())


def sorts_its_input(query, docs):
    docs.sort(key=len)
    return logits(query, docs)


def position_bonus(query, docs):
    return [score + 1 / place for place, score in enumerate(logits(query, docs), 1)]


def latin_1_only(query, docs):
    return logits(query, [doc.encode("latin-1").decode("latin-1") for doc in docs])


def never_truncates(query, docs):
    positions = np.zeros(512)
    return [score + positions[len(doc.split())] for score, doc in zip(logits(query, docs), docs, strict=True)]


def refuses_special_tokens(query, docs):
    if any("<|endoftext|>" in doc for doc in docs):
        raise ValueError("disallowed special token")
    return logits(query, docs)


def threshold(query, docs, least=0):
    """Not broken: it drops what scores low."""
    return [score if score >= least else None for score in logits(query, docs)]


def top_two(query, docs):
    """Not broken: it drops all but the best."""
    scores = logits(query, docs)
    best = sorted(range(len(docs)), key=lambda index: -scores[index])[:2]
    return [score if index in best else None for index, score in enumerate(scores)]


def random_with_a_threshold(query, docs):
    return [score if (score := random.Random(query + doc).random()) > 0.7 else None for doc in docs]


def keeps_the_worst(query, docs):
    return [-score if score < 0 else None for score in logits(query, docs)]


def drops_everything(query, docs):
    return threshold(query, docs, 1000)


def boosts_by_title(query, docs):
    """Not broken, but it needs each passage's metadata."""
    titles = overlap(query, [doc.metadata["title"] for doc in docs])
    return [score + title for score, title in zip(logits(query, docs), titles, strict=True)]

"""Local models: the fast path against the stock one, precision, and hard inputs."""

import math
import threading

import pytest
import torch
import transformers

from rankgate import RankgateError, load_scorer
from rankgate.backends.calls import Request
from rankgate.backends.local import schedule, tokens
from rankgate.backends.local.packed import Packed, attention, linear, row

import tiny_models
from project import MINILM
from tiny_models import DOCS, QUERY, configured

pytestmark = pytest.mark.slow

ARCHITECTURES = {
    "xlm-roberta": tiny_models.xlm_roberta,
    "electra": lambda folder: tiny_models.bert(
        folder,
        transformers.ElectraForSequenceClassification,
        embedding_size=16,
        hidden_act="relu",
        num_labels=2,
    ),
    "modernbert, mean": lambda folder: tiny_models.modernbert(folder, classifier_pooling="mean"),
    "modernbert, cls": lambda folder: tiny_models.modernbert(folder, classifier_pooling="cls"),
}


@pytest.fixture(scope="module")
def minilm():
    return load_scorer(MINILM)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return load_scorer(tiny_models.bert(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def qwen3(tmp_path_factory):
    return load_scorer(tiny_models.qwen3(tmp_path_factory.mktemp("qwen3")))


@torch.inference_mode()
def stock_logits(scorer, docs, max_length=512):
    """One pair at a time, through transformers alone."""
    tokenizer, network = scorer.model.tokenizer, scorer.model.network
    pairs = (
        tokenizer([QUERY], [doc], truncation=True, max_length=max_length, return_tensors="pt") for doc in docs
    )
    rows = [network(**pair).logits[0].tolist() for pair in pairs]
    return [each[0] if len(each) == 1 else each[1] - each[0] for each in rows]


def scores(scorer, requests):
    return [score for result in scorer.results(requests) for score in result.scores]


def test_minilm_equals_the_stock_forward_pass(minilm):
    expected = stock_logits(minilm, DOCS)
    assert minilm.model.packed
    assert (expected[0], expected[3]) == pytest.approx((8.5007, -5.7868), abs=1e-3)
    for scorer in (minilm, minilm.as_shipped()):
        assert scorer.score(QUERY, DOCS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_packed_pass_equals_the_stock_one(tmp_path, name):
    scorer = load_scorer(ARCHITECTURES[name](tmp_path))
    expected = stock_logits(scorer, DOCS, 128 if name == "xlm-roberta" else 512)
    assert scorer.model.packed
    assert max(expected) - min(expected) > 0.01
    for each in (scorer, scorer.as_shipped()):
        assert each.score(QUERY, DOCS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("onednn", [False, True])
def test_either_library_multiplies_alike(bert, qwen3, monkeypatch, onednn):
    monkeypatch.setattr(linear, "prefers_onednn", lambda weight: onednn)
    for model in (bert.model, qwen3.model):
        pairs = model.encode(QUERY, DOCS)
        assert model.build_packed()(pairs) == pytest.approx(model.forward(pairs), abs=1e-4)


@pytest.mark.parametrize("flash", [False, True], ids=["fp32", "half"])
def test_a_gpus_kernels_are_given_what_they_document(bert, qwen3, monkeypatch, flash):
    """With no GPU, each kernel is replaced by plain arithmetic, once torch has accepted its arguments."""
    calls = []

    def reference(query, key, value, starts, key_starts, longest, longest_key, causal):
        assert starts.dtype == key_starts.dtype == torch.int32
        assert (starts.diff().max() <= longest, key_starts.diff().max() <= longest_key) == (True, True)
        calls.append(causal)
        parts = []
        for q, k, v in zip(
            query.split(starts.diff().tolist()),
            *(x.split(key_starts.diff().tolist()) for x in (key, value)),
            strict=True,
        ):
            k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
            weights = torch.einsum("qhd,khd->hqk", q, k) / math.sqrt(q.shape[2])
            later = torch.ones(len(q), len(k), dtype=torch.bool).triu(len(k) - len(q) + 1) & causal
            parts.append(torch.einsum("hqk,khd->qhd", weights.masked_fill(later, -math.inf).softmax(-1), v))
        return torch.cat(parts)

    def flash_kernel(query, key, value, *arguments):
        return reference(query.float(), key.float(), value.float(), *arguments[:4], arguments[5])

    def efficient_kernel(query, key, value, bias, *arguments):
        assert query.shape[2] == key.shape[2]
        return reference(query[0], key[0], value[0], *arguments[:4], {0: False, 2: True}[arguments[5]])[None]

    for name, kernel in (
        ("_flash_attention_forward", flash_kernel),
        ("_efficient_attention_forward", efficient_kernel),
    ):
        real = getattr(torch.ops.aten, name)

        def checked(*arguments, real=real, kernel=kernel):
            real(*(each.to("meta") if torch.is_tensor(each) else each for each in arguments))
            return (kernel(*arguments),)

        monkeypatch.setattr(torch.ops.aten, name, checked)
    dtype = torch.float16 if flash else torch.float32
    monkeypatch.setattr(attention, "_has_flash", lambda device: True)
    monkeypatch.setattr(
        attention,
        "_pair_by_pair",
        lambda q, k, v, *rest: attention._in_one_kernel(q.to(dtype), k.to(dtype), v.to(dtype), *rest),
    )
    for model in (bert.model, qwen3.model):
        pairs = model.encode(QUERY, DOCS)
        assert model.packed(pairs) == pytest.approx(model.forward(pairs), abs=0.02 if flash else 1e-4)
    assert calls == [False, False, True, False]


def test_a_causal_model_computes_a_shared_start_once(qwen3):
    pairs = qwen3.model.encode(QUERY, ["one", "two", "two"])
    packed = row.PackedRow(pairs, torch.device("cpu"), "lasttoken", causal=True)
    first, second, repeated = packed.own.lengths
    assert (first, repeated) == (len(pairs[0]["input_ids"]), 1)
    assert second < first / 3


@pytest.mark.parametrize("name", ["bert", "qwen3"])
def test_queries_on_several_threads_keep_their_own_scores(request, monkeypatch, name):
    scorer, threads, seen = request.getfixturevalue(name), torch.get_num_threads(), set()
    requests = [
        Request(query, DOCS[n:]) for n, query in enumerate([QUERY, "What is a banana?", QUERY, "", "why"])
    ]
    expected, call = scores(scorer.as_shipped(), requests), Packed.__call__

    def watched(self, batch):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return call(self, batch)

    monkeypatch.setattr(Packed, "__call__", watched)
    monkeypatch.setattr(scorer.model.packed, "budget", 200)
    monkeypatch.setitem(schedule._WINDOW_PAIRS, "cpu", 8)
    torch.set_num_threads(2)
    try:
        assert scores(scorer, requests) == pytest.approx(expected, abs=1e-4)
        later = threading.Thread(target=lambda: seen.add(("later", torch.get_num_threads())))
        later.start()
        later.join()
    finally:
        torch.set_num_threads(threads)
    assert sorted(count for _, count in seen) == [1, 1, 2]


@pytest.mark.parametrize("words", [0, 3, 253, 254, 255, 300, 600])
def test_joined_texts_are_cut_as_the_tokenizer_cuts_a_pair(bert, words):
    query, docs = "why " * words, ["a " * count for count in (0, 1, 254, 255, 256, 506, 509, 700)]
    encode = bert.model.encoder()
    assert isinstance(encode, tokens.Splicer)
    expected = bert.model.tokenizer([query] * len(docs), docs, truncation=True, max_length=512)
    for name in ("input_ids", "token_type_ids"):
        assert [pair[name].tolist() for pair in encode([Request(query, docs)])] == expected[name]


def test_an_unknown_architecture_takes_the_stock_path(tmp_path):
    scorer = load_scorer(tiny_models.bert(tmp_path, transformers.MegatronBertForSequenceClassification))
    assert scorer.model.packed is None
    assert scorer.score(QUERY, DOCS) == pytest.approx(stock_logits(scorer, DOCS), abs=1e-4)


def test_a_fast_path_that_disagrees_is_not_used(bert, monkeypatch):
    monkeypatch.setattr(attention, "scaled_dot_product_attention", lambda query, *_, **__: query)
    assert load_scorer(bert.settings.model).score(QUERY, DOCS) == pytest.approx(
        stock_logits(bert, DOCS), abs=1e-4
    )


def test_running_out_of_memory_halves_the_batch(bert, monkeypatch):
    call = Packed.__call__

    def two_at_most(self, batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return call(self, batch)

    monkeypatch.setattr(Packed, "__call__", two_at_most)
    assert bert.score(QUERY, DOCS) == pytest.approx(stock_logits(bert, DOCS), abs=1e-4)


def test_a_fault_on_the_gpu_is_not_taken_for_a_lack_of_memory(bert, monkeypatch):
    def faulty(self, batch):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(Packed, "__call__", faulty)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        bert.score(QUERY, DOCS)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_does_not_round_logits_into_ties(project, precision):
    def close_to_eleven(model):
        model.classifier.weight *= 0.001
        model.classifier.bias += 11

    model = tiny_models.bert(project.root / "model", change=close_to_eleven)
    scorer = load_scorer(configured(project, model=model, precision=precision))
    assert scorer.model.network.base_model.dtype != torch.float32
    assert scorer.model.packed
    for each in (scorer, scorer.as_shipped()):
        assert len(set(each.score(QUERY, DOCS[:4]))) == 4


def test_qwen3_ranks_by_logit_where_its_probability_saturates(qwen3, monkeypatch):
    monkeypatch.setattr(qwen3.model, "forward", lambda batch: [10.0, 11.0, 12.0, 50.0, 60.0])
    ranked = qwen3.as_shipped().rank(QUERY, list("abcde"))
    assert [index for _, index in ranked] == [4, 3, 2, 1, 0]
    assert [score for score, _ in ranked[2:]] == [
        pytest.approx(1 / (1 + math.exp(-x)), abs=1e-15) for x in (12, 11, 10)
    ]


def test_an_answer_before_endless_filler_still_wins(minilm):
    filler = "Bananas are yellow fruit. " * 500
    with_answer, without = minilm.score(QUERY, [f"{DOCS[0]} {filler}", filler])
    assert with_answer > without + 5


def test_empty_and_broken_text_gets_finite_scores(minilm):
    found = minilm.score(QUERY, ["answer", "", "noise", "half a pair \ud83d"])
    assert [math.isfinite(score) for score in found] == [True] * 4
    assert minilm.score(QUERY, []) == []


def test_the_rerankers_library_gives_the_same_scores(project, bert):
    scorer = load_scorer(configured(project, kind="rerankers", model=bert.settings.model))
    for docs in (DOCS, DOCS[:1], []):
        assert scorer.score(QUERY, docs) == pytest.approx(bert.score(QUERY, docs), abs=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_a_device_that_is_not_here_is_an_error(project):
    with pytest.raises(RankgateError, match="no cuda device"):
        load_scorer(configured(project, model=MINILM, device="cuda"))

"""Every family that has a packed pass, against its stock pass. The cases for CUDA skip without a GPU."""

from functools import partial

import pytest
import torch
import transformers

from rankgate.backends.calls import Request
from rankgate.backends.local.settings import NOISE
from rankgate.systems.specs import resolve

import tiny_models
from project import MINILM
from tiny_models import DOCS, QUERY

pytestmark = pytest.mark.slow

MAX_TOKENS = 256
REQUESTS = [
    Request(QUERY, DOCS),
    Request("Where does the Nile flow?", ["North.", "The Nile flows north through the desert. " * 200]),
    Request("", DOCS[:1]),
    Request(QUERY, DOCS[::-1]),
]
# A GPU's kernels depend on the width of a head, so these have the widths of published models.
WIDE = {"hidden_size": 384, "num_attention_heads": 6, "initializer_range": 0.04}
CAUSAL = WIDE | {"head_dim": 128, "initializer_range": 0.02}


def roberta(folder, model_class):
    shape = {"num_labels": 1, "type_vocab_size": 1, "max_position_embeddings": MAX_TOKENS + 2}
    return tiny_models.save(folder, model_class, "FacebookAI/roberta-base", **tiny_models.SIZE | WIDE | shape)


# Each one's kind, and what saves it in a folder.
FAMILIES = {
    "minilm": ("cross-encoder", lambda folder: MINILM),
    "narrow bert": ("cross-encoder", partial(tiny_models.bert, initializer_range=0.1)),
    "electra": (
        "cross-encoder",
        partial(tiny_models.bert, model_class=transformers.ElectraForSequenceClassification, **WIDE),
    ),
    "roberta": ("cross-encoder", partial(roberta, model_class=transformers.RobertaForSequenceClassification)),
    "xlm-roberta": (
        "cross-encoder",
        partial(roberta, model_class=transformers.XLMRobertaForSequenceClassification),
    ),
    "camembert": (
        "cross-encoder",
        partial(roberta, model_class=transformers.CamembertForSequenceClassification),
    ),
    "modernbert, mean": ("cross-encoder", partial(tiny_models.modernbert, classifier_pooling="mean", **WIDE)),
    "modernbert, cls": ("cross-encoder", partial(tiny_models.modernbert, classifier_pooling="cls", **WIDE)),
    "ettin": ("cross-encoder", tiny_models.ettin),
    "qwen3": ("qwen3", partial(tiny_models.qwen3, **CAUSAL)),
    "qwen3, templated": (
        "qwen3",
        partial(tiny_models.templated, template=tiny_models.ZERANK_TEMPLATE, answers=["Yes"]),
    ),
    "qwen2": ("mxbai-v2", partial(tiny_models.qwen3, model_class=transformers.Qwen2ForCausalLM, **CAUSAL)),
    "llama": ("mxbai-v2", partial(tiny_models.qwen3, model_class=transformers.LlamaForCausalLM, **CAUSAL)),
}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no CUDA")
PLACES = [
    ("cpu", "fp32"),
    *(pytest.param("cuda", precision, marks=needs_cuda) for precision in ("fp32", "fp16", "bf16")),
]


@pytest.fixture(scope="module", params=FAMILIES)
def load(request, tmp_path_factory):
    kind, save = FAMILIES[request.param]
    return partial(resolve, save(tmp_path_factory.mktemp("model")), kind=kind, max_tokens=MAX_TOKENS)


def logits(scorer):
    return [score for result in scorer.results(REQUESTS) for score in result.scores]


@pytest.mark.parametrize(("device", "precision"), PLACES)
def test_several_queries_and_a_passage_at_the_limit_score_as_in_the_stock_pass(load, device, precision):
    scorer = load(device=device, precision=precision)
    assert scorer.model.device.type == device
    assert scorer.model.packed
    found, expected = logits(scorer), logits(scorer.as_shipped())
    # A random model's scores may all lie within bf16's noise, where any mistake would pass.
    tolerance = min(NOISE[precision], (max(expected) - min(expected)) / 10)
    assert found == pytest.approx(expected, abs=tolerance)

"""Each family of rerankers scores as its makers' library does, and what cannot be identified is refused."""

import shutil
import string
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from rankgate import RankgateError, load_scorer
from rankgate.backends.calls import Request
from rankgate.cache import Cache
from rankgate.progress import Progress
from rankgate.systems.cache.keys import cache_key
from rankgate.systems.first_stages.dense import Embedder
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.recording.origin import Origin
from rankgate.systems.runner import Runner
from rankgate.systems.specs import resolve

import tiny_models
from project import MINILM
from tiny_models import DOCS, QUERY, configured, edit_json

pytestmark = pytest.mark.slow

PROMPT = {"prompts": {"query": "Find the answer. "}, "default_prompt_name": "query"}
OWN_CODE = """
from transformers import BertForSequenceClassification

class Doubled(BertForSequenceClassification):
    def forward(self, **inputs):
        output = super().forward(**inputs)
        output.logits = 2 * output.logits
        return output
"""


def with_template(folder):
    template = f"[CLS] question {tiny_models.turn('query')} passage {tiny_models.turn('document')} [SEP]"
    Path(tiny_models.bert(folder), "chat_template.jinja").write_text(template)
    return str(folder)


LAYOUTS = {
    "plain": tiny_models.bert,
    "saved": lambda folder: tiny_models.cross_encoder(tiny_models.bert(folder)),
    "prompt": lambda folder: tiny_models.cross_encoder(tiny_models.bert(folder), **PROMPT),
    "template": with_template,
    "ettin": tiny_models.ettin,
    "zerank-2": lambda folder: tiny_models.templated(folder, tiny_models.ZERANK_TEMPLATE, ["Yes"]),
    "instructed": lambda folder: tiny_models.templated(
        folder, tiny_models.INSTRUCTED_TEMPLATE, ["yes", "no"], **PROMPT
    ),
    "qwen3": tiny_models.qwen3,
    "mxbai-rerank-base-v2": lambda folder: tiny_models.qwen3(folder, transformers.Qwen2ForCausalLM),
    "monot5-small": tiny_models.monot5,
    "colbert": tiny_models.colbert,
    "embedder": lambda folder: tiny_models.embedder(folder, "mean", prompts={"query": "Ask: "}),
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Each layout is made once. A test that changes one asks for a copy."""
    root, made = tmp_path_factory.mktemp("checkpoints"), {}

    def get(name, copy_to=None):
        if name not in made:
            made[name] = LAYOUTS[name](root / name)
        return Path(shutil.copytree(made[name], copy_to) if copy_to else made[name])

    return get


def assert_scores(scorer, expected, docs=DOCS):
    """On the fast path and as shipped."""
    assert np.ptp(expected) > 0.005
    for each in (scorer, scorer.as_shipped()):
        assert each.score(QUERY, docs) == pytest.approx(list(expected), abs=1e-4)


def predict(folder, activation=None, docs=DOCS, prompt=None, **options):
    model = CrossEncoder(str(folder), local_files_only=True, **options)
    return model.predict(
        [(QUERY, doc) for doc in docs], prompt=prompt, activation_fn=activation or torch.nn.Identity()
    )


def key(spec):
    scorer = resolve(str(spec))
    return cache_key(scorer, scorer.dependencies(), Cache.locate(None))


@pytest.mark.parametrize("name", ["saved", "prompt", "template", "ettin", "zerank-2", "instructed"])
def test_a_checkpoint_that_says_how_it_is_scored_equals_cross_encoder(checkpoint, name):
    scorer = load_scorer(checkpoint(name))
    assert scorer.model.packed
    assert scorer.traits.probabilities == (name == "instructed")
    assert_scores(scorer, predict(checkpoint(name), torch.nn.Sigmoid() if name == "instructed" else None))


def test_the_real_mxbai_rerank_xsmall_equals_cross_encoder():
    scorer, docs = load_scorer("mixedbread-ai/mxbai-rerank-xsmall-v1"), [DOCS[0], "", DOCS[5]]
    assert_scores(
        scorer, predict(scorer.checkpoint.folder(), docs=docs, model_kwargs={"dtype": torch.float32}), docs
    )


def test_settings_reach_a_template(project, checkpoint):
    model = checkpoint("instructed")
    scorer = load_scorer(configured(project, model=model, instruction="Be strict.", max_tokens=60))
    assert_scores(scorer, predict(model, torch.nn.Sigmoid(), prompt="Be strict.", max_length=60))
    with pytest.raises(RankgateError, match="No passage would be read"):
        scorer.score("why " * 60, DOCS)
    with pytest.raises(RankgateError, match="no place for `instruction`"):
        load_scorer(configured(project, model=checkpoint("zerank-2"), instruction="Be strict."))


def test_a_templated_model_in_half_precision_reads_its_logit_in_fp32(project, checkpoint):
    scorer = load_scorer(configured(project, model=checkpoint("zerank-2"), precision="bf16"), as_shipped=True)
    found = torch.tensor(scorer.score(QUERY, DOCS[:2]))
    assert found.tolist() == pytest.approx(predict(checkpoint("zerank-2"), docs=DOCS[:2]), abs=0.15)
    assert (found.bfloat16() != found).all()


@torch.inference_mode()
def model_card_recipe(model, instruction, max_length):
    """The steps of Qwen3-Reranker's model card, written apart from the product's code."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="left")
    network = transformers.AutoModelForCausalLM.from_pretrained(model).eval()
    system = (
        "Judge whether the Document meets the requirements based on the Query and the Instruct provided. "
        'Note that the answer can only be "yes" or "no".'
    )
    before = tokenizer.encode(
        f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n", add_special_tokens=False
    )
    after = tokenizer.encode(
        "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n", add_special_tokens=False
    )
    bodies = [f"<Instruct>: {instruction}\n<Query>: {QUERY}\n<Document>: {doc}" for doc in DOCS]
    cut = tokenizer(bodies, truncation=True, max_length=max_length - len(before) - len(after))["input_ids"]
    tokens = [before + body + after for body in cut]
    last = network(**tokenizer.pad({"input_ids": tokens}, return_tensors="pt"), logits_to_keep=1).logits[
        :, -1
    ]
    return tokens, last[:, tokenizer.convert_tokens_to_ids(["no", "yes"])].softmax(-1)[:, 1].tolist()


def test_qwen3_equals_its_model_card_and_never_cuts_the_suffix(project, checkpoint):
    scorer = load_scorer(
        configured(project, model=checkpoint("qwen3"), instruction="Find it", max_tokens=150)
    )
    tokens, expected = model_card_recipe(checkpoint("qwen3"), "Find it", 150)
    assert (scorer.settings.kind, bool(scorer.model.packed), len(tokens[2])) == ("qwen3", True, 150)
    assert [pair["input_ids"].tolist() for pair in scorer.model.encode(QUERY, DOCS)] == tokens
    assert_scores(scorer, expected)
    with pytest.raises(RankgateError, match="No passage would be read"):
        scorer.score("why " * 200, ["a", "b"])


@torch.no_grad()
def test_qwen3_converted_to_a_classifier_scores_as_the_original(tmp_path, checkpoint):
    original, folder = (
        load_scorer(checkpoint("qwen3")),
        checkpoint("qwen3", tmp_path / "Qwen3-Reranker-seq-cls"),
    )
    converted = transformers.Qwen3ForSequenceClassification.from_pretrained(checkpoint("qwen3"), num_labels=1)
    no, yes = converted.model.embed_tokens.weight[
        original.model.tokenizer.convert_tokens_to_ids(["no", "yes"])
    ]
    converted.score.weight[0] = yes - no
    converted.save_pretrained(folder)
    assert_scores(load_scorer(folder), original.score(QUERY, DOCS))


@torch.inference_mode()
def test_mxbai_rerank_v2_equals_its_makers_steps(project, checkpoint):
    """The steps of the mxbai-rerank package, written apart from the product's code."""
    model = checkpoint("mxbai-rerank-base-v2")
    scorer = load_scorer(configured(project, model=model, instruction="Be strict", max_tokens=100))
    tokenizer, network = scorer.model.tokenizer, transformers.AutoModelForCausalLM.from_pretrained(model)
    system = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."
    task = (
        "You are a search relevance expert who evaluates how well documents match search queries. "
        "For each query-document pair, carefully analyze the semantic relationship between them, "
        "then provide your binary relevance judgment (0 for not relevant, 1 for relevant).\nRelevance:"
    )

    def ids(*texts):
        return [token for text in texts for token in tokenizer.encode(text, add_special_tokens=False)]

    expected = []
    for doc in DOCS:
        body = ids(f"instruction: Be strict\nquery: {QUERY}", "\n", f"document: {doc}")[:100]
        before = ids(f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n")
        tokens = before + body + ids("\n", task, "<|im_end|>\n<|im_start|>assistant\n")
        zero, one = network(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1, ids("0", "1")]
        expected.append(float(one - zero))
    assert (scorer.settings.kind, bool(scorer.model.packed)) == ("mxbai-v2", True)
    assert_scores(scorer, expected)


def test_monot5_equals_the_rerankers_library(project, checkpoint):
    model, docs = checkpoint("monot5-small"), [*DOCS, DOCS[2] * 2]
    expected = load_scorer(configured(project, kind="rerankers", model_type="t5", model=model)).score(
        QUERY, docs
    )
    assert_scores(load_scorer(model), expected, docs)


@torch.inference_mode()
def test_colbert_equals_the_steps_of_its_paper_in_either_layout(tmp_path, checkpoint):
    model = checkpoint("colbert")
    tokenizer, network = (
        transformers.AutoTokenizer.from_pretrained(model),
        transformers.BertModel.from_pretrained(model),
    )
    projection = load_file(model / "model.safetensors")["linear.weight"]
    skipped = tokenizer.convert_tokens_to_ids(list(string.punctuation))

    def embed(text, marker, length, *, expand):
        cls, *rest = tokenizer.encode(text, truncation=True, max_length=length - 1)
        ids = [cls, tokenizer.convert_tokens_to_ids(marker), *rest]
        masks = [tokenizer.mask_token_id] * (length - len(ids)) * expand
        hidden = network(torch.tensor([ids + masks]), torch.tensor([[1] * len(ids) + [0] * len(masks)]))[0][0]
        kept = [expand or token not in skipped for token in ids + masks]
        return torch.nn.functional.normalize(hidden @ projection.T)[kept]

    query, docs = embed(QUERY, "[unused0]", 16, expand=True), DOCS[:5]
    expected = [float((query @ embed(doc, "[unused1]", 60, expand=False).T).amax(1).sum()) for doc in docs]
    for folder in (model, tiny_models.pylate(tmp_path, model)):
        assert_scores(scorer := load_scorer(folder), expected, docs)
    requests = [Request("bananas", docs[1:]), Request(QUERY, docs)]
    assert list(scorer.results(requests))[1].scores == pytest.approx(expected, abs=1e-4)


def with_own_code(checkpoint, folder, source="code.Doubled"):
    (checkpoint("plain", folder) / "code.py").write_text(OWN_CODE)
    edit_json(folder / "config.json", auto_map={"AutoModelForSequenceClassification": source})
    return folder


def test_a_checkpoints_code_runs_only_when_asked_for(project, checkpoint, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(project.root / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    model, plain = with_own_code(checkpoint, project.root / "model"), predict(checkpoint("plain"))
    with pytest.raises(RankgateError, match="brings its own code"):
        load_scorer(model)
    assert_scores(load_scorer(configured(project, model=model, trust_remote_code="false")), plain)
    assert_scores(load_scorer(spec := configured(project, model=model, trust_remote_code="true")), 2 * plain)
    before = key(spec)
    (model / "code.py").write_text(OWN_CODE.replace("2 *", "3 *"))
    assert key(spec) != before


def test_code_that_can_change_unseen_does_not_run(project, checkpoint):
    elsewhere = with_own_code(checkpoint, project.root / "model", "other/repository--code.Doubled")
    for model, cause in ((MINILM, "Set `revision`"), (elsewhere, "another repository")):
        with pytest.raises(RankgateError, match=cause):
            load_scorer(configured(project, model=model, trust_remote_code="true"))


@pytest.mark.parametrize(
    ("name", "config", "settings", "cause"),
    [
        ("embedder", {}, {}, "is an embedding model.*\n.*kind: dense"),
        ("embedder", {}, {"kind": "qwen3"}, "is an embedding model"),
        ("qwen3", {"architectures": ["Qwen3Model"]}, {}, "is an embedding model"),
        (
            "qwen3",
            {"architectures": ["JinaForRanking"], "auto_map": {"AutoModel": "a.B"}},
            {},
            "jina-reranker-v3",
        ),
        ("qwen3", {"architectures": ["Qwen3ForOther"]}, {}, "head of its own"),
        ("qwen3", {"architectures": ["Qwen3ForSequenceClassification"]}, {}, "do not say how it is prompted"),
        ("qwen3", {}, {"kind": "cross-encoder"}, "kind: qwen3"),
        ("qwen3", {}, {"kind": "rerankers"}, "kind: qwen3"),
        ("mxbai-rerank-base-v2", {}, {}, "do not say how it is prompted\n.*kind: mxbai-v2"),
        ("monot5-small", {}, {}, "do not say how it is prompted\n.*kind: monot5"),
        ("colbert", {}, {"kind": "cross-encoder"}, "is a ColBERT model"),
        ("plain", {}, {"kind": "colbert"}, "no trained projection"),
    ],
)
def test_what_cannot_be_scored_as_its_makers_do_is_refused(
    project, checkpoint, name, config, settings, cause
):
    edit_json(checkpoint(name, project.root / "model") / "config.json", **config)
    with pytest.raises(RankgateError, match=cause):
        load_scorer(configured(project, model="model", **settings))


def test_a_published_qwen3_gets_qwen3_rerankers_prompt_only_by_name_or_kind(project, checkpoint):
    (checkpoint("qwen3", project.root / "other") / "README.md").write_text("A model card.")
    with pytest.raises(RankgateError, match="do not say how it is prompted"):
        resolve("other")
    stated = resolve(str(configured(project, model="other", kind="qwen3")))
    assert stated.dependencies().files
    named = resolve(str((project.root / "other").rename("Qwen3-Reranker-0.6B")))
    assert (named.settings.kind, named.recipe, stated.recipe) == ("qwen3", 1, 2)


@pytest.mark.parametrize("kind", ["cross-encoder", "rerankers"])
def test_a_checkpoint_with_no_trained_head_is_refused(project, kind):
    with pytest.raises(RankgateError, match=r"no trained weights for classifier\.bias, classifier\.weight"):
        load_scorer(configured(project, kind=kind, model="sentence-transformers/all-MiniLM-L6-v2"))


@pytest.mark.parametrize(
    ("name", "pattern", "content", "cause"),
    [
        ("plain", "*token*", None, "tokenizer's files are missing"),
        ("plain", "config.json", "[]", "config.json: this is not the JSON"),
        ("ettin", "modules.json", "[{", "modules.json: invalid JSON"),
        ("ettin", "modules.json", '[{"path": "../other"}]', "inside the checkpoint"),
        ("ettin", "4_Dense/*.safetensors", None, "could not be loaded"),
        ("template", "*.jinja", "{{ messages[0].content }}", "remove its chat template"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, checkpoint, name, pattern, content, cause):
    for path in checkpoint(name, tmp_path / "model").glob(pattern):
        path.unlink() if content is None else path.write_text(content)
    with pytest.raises(RankgateError, match=cause):
        load_scorer(tmp_path / "model")


@pytest.mark.parametrize("name", ["prompt", "template", "ettin", "zerank-2", "colbert"])
def test_every_file_that_is_read_is_in_the_key(tmp_path, checkpoint, name):
    model = checkpoint(name, tmp_path / "model")
    keys = [key(model)]
    files = [path for path in model.rglob("*") if path.is_file() and path.name != "generation_config.json"]
    for path in files:
        path.write_bytes(path.read_bytes() + b" ")
        keys.append(key(model))
    assert len(set(keys)) == len(files) + 1


@pytest.mark.parametrize(
    ("file", "change"),
    [("config_sentence_transformers.json", PROMPT), ("sentence_bert_config.json", {"max_seq_length": 20})],
)
def test_files_that_add_nothing_enter_the_key_once_they_do(tmp_path, checkpoint, file, change):
    """Until then a classifier has the files that stored defaults and recordings name."""
    model = checkpoint("saved", tmp_path / "model")
    assert (
        resolve(str(model)).dependencies().files.keys()
        == resolve(str(checkpoint("plain"))).dependencies().files.keys()
    )
    before = key(model)
    edit_json(model / file, **change)
    assert key(model) != before
    assert_scores(load_scorer(model), predict(model))


def test_a_dense_first_stage_pools_and_prompts_as_its_checkpoint_states(checkpoint):
    model = str(checkpoint("embedder"))
    ours = Embedder(StageSettings(kind="dense", model=model), Path(), Cache.locate(None), Progress())
    expected = SentenceTransformer(model).encode_query([QUERY], normalize_embeddings=True)
    np.testing.assert_allclose(ours.embed([QUERY], "queries"), expected, atol=1e-5)


def test_a_template_that_a_checkpoint_gains_outdates_its_recording(tmp_path, checkpoint):
    model = checkpoint("plain", tmp_path / "model")
    recorded = Origin.of(Runner(resolve(str(model)), Cache.locate(None), Progress()), {})
    shutil.copy(checkpoint("template") / "chat_template.jinja", model)
    assert recorded.changes(Runner(resolve(str(model)), Cache.locate(None), Progress())) == [
        "chat_template.jinja"
    ]

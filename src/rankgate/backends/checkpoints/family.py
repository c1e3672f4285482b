"""How a checkpoint is scored, as its own files say. Imports no torch."""

from __future__ import annotations

import re
from enum import Enum
from typing import Any

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.errors import RankgateError


class Family(Enum):
    CLASSIFIER = "a sequence classifier"
    MODULES = "a cross-encoder with its own prompt, template or head"
    QWEN3 = "Qwen3-Reranker"
    MXBAI_V2 = "mxbai-rerank-v2"
    MONOT5 = "monoT5"
    COLBERT = "a late-interaction model"


_PROMPTED = {
    # These were published as bare language models, so only a name or a `kind` says which prompt is theirs.
    "qwen3": (Family.QWEN3, r"qwen3.?reranker", ("ForCausalLM", "ForSequenceClassification")),
    "mxbai-v2": (Family.MXBAI_V2, r"mxbai.?rerank.*v2", ("ForCausalLM",)),
    "monot5": (Family.MONOT5, r"monot5|inranker", ("ForConditionalGeneration", "WithLMHeadModel")),
}
_PLAIN_TRANSFORMER = {
    "transformer_task": "sequence-classification",
    "modality_config": {"text": {"method": "forward", "method_output_name": "logits"}},
    "module_output_name": "scores",
}
_AS_PYTHON = "wrap its makers' code as a Python scorer"


def is_named(name: str, kind: str) -> bool:
    """Whether a model's name says that it takes this kind's prompt."""
    return bool(re.search(_PROMPTED[kind][1], name, re.IGNORECASE))


def infer_kind(checkpoint: Checkpoint) -> str:
    """The `kind` of a scorer whose file names only a model."""
    if _is_late_interaction(checkpoint):
        return "colbert"
    architecture = _architecture(checkpoint)
    if checkpoint.is_qwen3():
        # A folder with no model card is the user's own: Qwen3-Reranker as they saved or tuned it.
        own = checkpoint.local and architecture.endswith("ForCausalLM") and not checkpoint.names("README.md")
        bare = architecture.endswith(_PROMPTED["qwen3"][2]) and not checkpoint.modules()
        if bare and not (own or is_named(checkpoint.name, "qwen3") or _has_pair_template(checkpoint)):
            raise _unidentified(checkpoint)
        return "qwen3"
    for kind in ("mxbai-v2", "monot5"):
        if is_named(checkpoint.name, kind) and architecture.endswith(_PROMPTED[kind][2]):
            return kind
    return "cross-encoder"


def identify(checkpoint: Checkpoint, kind: str) -> Family:
    """What the checkpoint states comes first, and `kind` decides only where it states nothing."""
    model, architecture, saved = checkpoint.model, _architecture(checkpoint), _saved(checkpoint)
    if _is_late_interaction(checkpoint) != (kind == "colbert"):
        what = "has no trained projection for late interaction" if kind == "colbert" else "is a ColBERT model"
        raise RankgateError(f"'{model}' {what}", "Leave `kind` out.")
    if kind == "colbert":
        return Family.COLBERT
    if checkpoint.modules() and saved.get("model_type") == "CrossEncoder":
        return Family.CLASSIFIER if _adds_nothing(checkpoint) else Family.MODULES
    if architecture == "JinaForRanking":
        cause = f"'{model}' is built like jina-reranker-v3, which ranks a whole list with a head of its own"
        raise RankgateError(cause, f"sentence-transformers cannot load that head, so {_AS_PYTHON}.")
    generates = architecture.endswith(("ForCausalLM", *_PROMPTED["monot5"][2]))
    if (generates and checkpoint.modules()) or (checkpoint.is_qwen3() and architecture.endswith("Model")):
        remedy = (
            "It has no head that scores a pair. Use it as a first stage (`kind: dense`), or use a reranker."
        )
        raise RankgateError(f"'{model}' is an embedding model, not a reranker", remedy)
    if _has_pair_template(checkpoint):
        return Family.MODULES
    if kind in _PROMPTED:
        family, _, architectures = _PROMPTED[kind]
        if architecture.endswith(architectures):
            return family
        cause = f"'{model}' is a {architecture or 'model of no stated class'}, which {family.value} is not"
        raise RankgateError(cause, f"Check `kind`. If it has a head of its own, {_AS_PYTHON}.")
    if generates:
        raise _unidentified(checkpoint)
    return Family.MODULES if checkpoint.chat_template() else Family.CLASSIFIER


def gives_log_odds(checkpoint: Checkpoint) -> bool:
    """False for a model whose score is one token's logit, of which no probability can be made."""
    for module in checkpoint.modules():
        if str(module.get("type")).endswith("LogitScore"):
            return (checkpoint.json(f"{module.get('path')}/config.json") or {}).get(
                "false_token_id"
            ) is not None
    return True


def check_own_code(checkpoint: Checkpoint, trusted: bool | None) -> None:
    """A checkpoint's code runs only if the scorer's file asks for that, and the code cannot change unseen."""
    maps = (checkpoint.config(), checkpoint.json("tokenizer_config.json") or {})
    classes = " ".join(str(each.get("auto_map") or "") for each in maps).strip()
    types = (str(module.get("type")) for module in checkpoint.modules())
    foreign = any(not name.startswith(("sentence_transformers.", "pylate.")) for name in types)
    if trusted is None and (classes or foreign):
        raise RankgateError(
            f"'{checkpoint.model}' brings its own code, and its makers score it with that",
            "Read the code. Then set `trust_remote_code: true` in the scorer's file, and `revision` to the "
            "commit that you read. With `trust_remote_code: false`, transformers' own classes are tried.",
        )
    if trusted and "--" in classes:
        cause = f"'{checkpoint.model}' takes its code from another repository, which `revision` does not pin"
        raise RankgateError(
            cause, "Copy the model and that code into one folder, and point `auto_map` at it."
        )
    if trusted and not checkpoint.local and not re.fullmatch(r"[0-9a-f]{40}", checkpoint.revision or ""):
        cause = f"`trust_remote_code` would run whatever code '{checkpoint.model}' holds at the time"
        raise RankgateError(cause, "Set `revision` to the full hash of the commit that you read.")


def _unidentified(checkpoint: Checkpoint) -> RankgateError:
    architecture = _architecture(checkpoint)
    kinds = [
        f"`kind: {kind}` if it takes {family.value}'s prompt"
        for kind, (family, _, architectures) in _PROMPTED.items()
        if architecture.endswith(architectures)
    ]
    if architecture.endswith("ForCausalLM"):
        kinds.append("`kind: local-judge` if it is a chat model")
    elif architecture.endswith("ForSequenceClassification"):
        kinds.append("`kind: cross-encoder` if it was trained on plain pairs")
    return RankgateError(
        f"'{checkpoint.model}' is a {architecture} whose files do not say how it is prompted",
        f"In a scorer's file, set {', or '.join(kinds)}. For any other prompt, {_AS_PYTHON}.",
    )


def _architecture(checkpoint: Checkpoint) -> str:
    return str((checkpoint.config().get("architectures") or [""])[0])


def _saved(checkpoint: Checkpoint) -> dict[str, Any]:
    return checkpoint.json("config_sentence_transformers.json") or {}


def _is_late_interaction(checkpoint: Checkpoint) -> bool:
    return (
        _architecture(checkpoint) == "HF_ColBERT"
        or _saved(checkpoint).get("model_type") in ("ColBERT", "MultiVectorEncoder")
        or any(str(module.get("type")).startswith("pylate.") for module in checkpoint.modules())
    )


def _has_pair_template(checkpoint: Checkpoint) -> bool:
    """A reranker's template names the two roles. A chat model's does not."""
    template = checkpoint.chat_template()
    return all(re.search(f"[\"']{role}\\\\?[\"']", template) for role in ("query", "document"))


def _adds_nothing(checkpoint: Checkpoint) -> bool:
    """Whether sentence-transformers saved a classifier that it runs just as transformers would."""
    (first, *more), saved = checkpoint.modules(), _saved(checkpoint)
    return (
        not (more or first.get("path") or saved.get("default_prompt_name") or checkpoint.chat_template())
        and bool(re.fullmatch(r"sentence_transformers\..*\.Transformer", str(first.get("type"))))
        and checkpoint.json("sentence_bert_config.json") == _PLAIN_TRANSFORMER
    )

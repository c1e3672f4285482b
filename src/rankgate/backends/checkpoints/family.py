"""How a checkpoint is scored, as its own files say. Imports no torch."""

from __future__ import annotations

import re
from enum import Enum
from typing import Any, NamedTuple

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.errors import RankgateError


class Family(Enum):
    CLASSIFIER = "a sequence classifier"
    MODULES = "a cross-encoder with its own prompt, template or head"
    QWEN3 = "Qwen3-Reranker"
    MXBAI_V2 = "mxbai-rerank-v2"
    MONOT5 = "monoT5"
    COLBERT = "a late-interaction model"


class _PromptedKind(NamedTuple):
    family: Family
    name_pattern: str
    architectures: tuple[str, ...]
    """How the name of such a model's class may end."""


_PROMPTED = {
    # These were published as bare language models, so only a name or a `kind` says which prompt is theirs.
    "qwen3": _PromptedKind(Family.QWEN3, r"qwen3.?reranker", ("ForCausalLM", "ForSequenceClassification")),
    "mxbai-v2": _PromptedKind(Family.MXBAI_V2, r"mxbai.?rerank.*v2", ("ForCausalLM",)),
    "monot5": _PromptedKind(
        Family.MONOT5, r"monot5|inranker", ("ForConditionalGeneration", "WithLMHeadModel")
    ),
}
_PLAIN_TRANSFORMER = {
    "transformer_task": "sequence-classification",
    "modality_config": {"text": {"method": "forward", "method_output_name": "logits"}},
    "module_output_name": "scores",
}
"""The sentence_bert_config.json of a classifier to which sentence-transformers adds nothing."""
_AS_PYTHON = "wrap its makers' code as a Python scorer"


def name_matches_kind(name: str, kind: str) -> bool:
    """Return whether a model's name says that it takes this kind's prompt."""
    return bool(re.search(_PROMPTED[kind].name_pattern, name, re.IGNORECASE))


def infer_kind(checkpoint: Checkpoint) -> str:
    """Return the `kind` of a scorer whose file names only a model."""
    if _is_late_interaction(checkpoint):
        return "colbert"
    architecture = _architecture(checkpoint)
    if checkpoint.is_qwen3():
        is_bare = architecture.endswith(_PROMPTED["qwen3"].architectures) and not checkpoint.modules()
        if is_bare and not _looks_like_qwen3_reranker(checkpoint, architecture):
            raise _unknown_prompt_error(checkpoint)
        return "qwen3"
    for kind in ("mxbai-v2", "monot5"):
        if name_matches_kind(checkpoint.name, kind) and architecture.endswith(_PROMPTED[kind].architectures):
            return kind
    return "cross-encoder"


def _looks_like_qwen3_reranker(checkpoint: Checkpoint, architecture: str) -> bool:
    # A folder with no model card is the user's own: Qwen3-Reranker as they saved or tuned it.
    if checkpoint.local and architecture.endswith("ForCausalLM") and not checkpoint.names("README.md"):
        return True
    return name_matches_kind(checkpoint.name, "qwen3") or _has_pair_template(checkpoint)


def identify(checkpoint: Checkpoint, kind: str) -> Family:
    """Return the checkpoint's family. What it states comes first, and `kind` decides where it states nothing."""
    model = checkpoint.model
    architecture = _architecture(checkpoint)
    library_config = _sentence_transformers_config(checkpoint)

    if _is_late_interaction(checkpoint):
        if kind != "colbert":
            raise RankgateError(f"'{model}' is a ColBERT model", "Leave `kind` out.")
        return Family.COLBERT
    if kind == "colbert":
        raise RankgateError(f"'{model}' has no trained projection for late interaction", "Leave `kind` out.")

    if checkpoint.modules() and library_config.get("model_type") == "CrossEncoder":
        return Family.CLASSIFIER if _is_plain_classifier(checkpoint) else Family.MODULES
    if architecture == "JinaForRanking":
        cause = f"'{model}' is built like jina-reranker-v3, which ranks a whole list with a head of its own"
        raise RankgateError(cause, f"sentence-transformers cannot load that head, so {_AS_PYTHON}.")
    if _is_embedder(checkpoint, architecture):
        remedy = (
            "It has no head that scores a pair. Use it as a first stage (`kind: dense`), or use a reranker."
        )
        raise RankgateError(f"'{model}' is an embedding model, not a reranker", remedy)
    if _has_pair_template(checkpoint):
        return Family.MODULES

    if kind in _PROMPTED:
        family = _PROMPTED[kind].family
        if architecture.endswith(_PROMPTED[kind].architectures):
            return family
        cause = f"'{model}' is a {architecture or 'model of no stated class'}, which {family.value} is not"
        raise RankgateError(cause, f"Check `kind`. If it has a head of its own, {_AS_PYTHON}.")
    if _generates_text(architecture):
        raise _unknown_prompt_error(checkpoint)
    return Family.MODULES if checkpoint.chat_template() else Family.CLASSIFIER


def gives_log_odds(checkpoint: Checkpoint) -> bool:
    """Return False for a model whose score is one token's logit, of which no probability can be made."""
    for module in checkpoint.modules():
        if str(module.get("type")).endswith("LogitScore"):
            module_config = checkpoint.json(f"{module.get('path')}/config.json") or {}
            return module_config.get("false_token_id") is not None
    return True


def check_own_code(checkpoint: Checkpoint, trusted: bool | None) -> None:
    """Raise if a checkpoint's code would run without the scorer's file asking for that, or could change unseen.

    `trusted` is the file's `trust_remote_code`, which is None if the file does not say.
    """
    own_classes = _auto_map(checkpoint)
    module_types = [str(module.get("type")) for module in checkpoint.modules()]
    has_own_modules = any(not name.startswith(("sentence_transformers.", "pylate.")) for name in module_types)
    if trusted is None and (own_classes or has_own_modules):
        raise RankgateError(
            f"'{checkpoint.model}' brings its own code, and its makers score it with that",
            "Read the code. Then set `trust_remote_code: true` in the scorer's file, and `revision` to the "
            "commit that you read. With `trust_remote_code: false`, transformers' own classes are tried.",
        )
    if not trusted:
        return
    if "--" in own_classes:  # As in "owner/repository--module.Class".
        cause = f"'{checkpoint.model}' takes its code from another repository, which `revision` does not pin"
        remedy = "Copy the model and that code into one folder, and point `auto_map` at it."
        raise RankgateError(cause, remedy)
    is_commit_hash = re.fullmatch(r"[0-9a-f]{40}", checkpoint.revision or "")
    if not checkpoint.local and not is_commit_hash:
        cause = f"`trust_remote_code` would run whatever code '{checkpoint.model}' holds at the time"
        raise RankgateError(cause, "Set `revision` to the full hash of the commit that you read.")


def _auto_map(checkpoint: Checkpoint) -> str:
    """Return, as text, the classes of its own that the model and its tokenizer name. Empty if they name none."""
    configs = (checkpoint.config(), checkpoint.json("tokenizer_config.json") or {})
    auto_maps = [str(config.get("auto_map") or "") for config in configs]
    return " ".join(auto_maps).strip()


def _unknown_prompt_error(checkpoint: Checkpoint) -> RankgateError:
    architecture = _architecture(checkpoint)
    kinds = []
    for kind, prompted in _PROMPTED.items():
        if architecture.endswith(prompted.architectures):
            kinds.append(f"`kind: {kind}` if it takes {prompted.family.value}'s prompt")
    if architecture.endswith("ForCausalLM"):
        kinds.append("`kind: local-judge` if it is a chat model")
    elif architecture.endswith("ForSequenceClassification"):
        kinds.append("`kind: cross-encoder` if it was trained on plain pairs")
    return RankgateError(
        f"'{checkpoint.model}' is a {architecture} whose files do not say how it is prompted",
        f"In a scorer's file, set {', or '.join(kinds)}. For any other prompt, {_AS_PYTHON}.",
    )


def _architecture(checkpoint: Checkpoint) -> str:
    """Return the name of the model's class, such as "BertForSequenceClassification". Empty if it states none."""
    architectures = checkpoint.config().get("architectures") or [""]
    return str(architectures[0])


def _sentence_transformers_config(checkpoint: Checkpoint) -> dict[str, Any]:
    return checkpoint.json("config_sentence_transformers.json") or {}


def _generates_text(architecture: str) -> bool:
    return architecture.endswith(("ForCausalLM", *_PROMPTED["monot5"].architectures))


def _is_embedder(checkpoint: Checkpoint, architecture: str) -> bool:
    """Return whether a checkpoint that was not saved as a CrossEncoder is an embedding model."""
    if _generates_text(architecture) and checkpoint.modules():
        return True
    return checkpoint.is_qwen3() and architecture.endswith("Model")


def _is_late_interaction(checkpoint: Checkpoint) -> bool:
    if _architecture(checkpoint) == "HF_ColBERT":
        return True
    if _sentence_transformers_config(checkpoint).get("model_type") in ("ColBERT", "MultiVectorEncoder"):
        return True
    return any(str(module.get("type")).startswith("pylate.") for module in checkpoint.modules())


def _has_pair_template(checkpoint: Checkpoint) -> bool:
    """Return whether its template names the roles "query" and "document". A chat model's does not."""
    template = checkpoint.chat_template()
    return all(re.search(f"[\"']{role}\\\\?[\"']", template) for role in ("query", "document"))


def _is_plain_classifier(checkpoint: Checkpoint) -> bool:
    """Return whether sentence-transformers saved a classifier that it runs just as transformers would."""
    first, *later_modules = checkpoint.modules()
    library_config = _sentence_transformers_config(checkpoint)
    if later_modules or first.get("path"):
        return False
    if library_config.get("default_prompt_name") or checkpoint.chat_template():
        return False
    if not re.fullmatch(r"sentence_transformers\..*\.Transformer", str(first.get("type"))):
        return False
    return bool(checkpoint.json("sentence_bert_config.json") == _PLAIN_TRANSFORMER)

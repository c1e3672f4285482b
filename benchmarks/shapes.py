"""Models with random weights in the shapes of published ones. Speed does not depend on the weights."""

from harness import MINILM

QWEN3 = {"vocab_size": 151_669, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True}
MODERNBERT = {"num_labels": 1, "classifier_pooling": "mean", "pad_token_id": 0}
# The class, then layers, width, inner width and heads, then the rest of the config.
SHAPES = {
    "bge-reranker-v2-m3": ("BertForSequenceClassification", 24, 1024, 4096, 16, {"num_labels": 1}),
    "modernbert-base": ("ModernBertForSequenceClassification", 22, 768, 1152, 12, MODERNBERT),
    "qwen3-0.6b": ("Qwen3ForCausalLM", 28, 1024, 3072, 16, QWEN3),
    "qwen3-4b": ("Qwen3ForCausalLM", 36, 2560, 9728, 32, QWEN3),
}


def make(name, folder, device="cpu", saved_as="float32"):
    import torch
    import transformers

    class_name, *sizes, rest = SHAPES[name]
    keys = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
    model_class = getattr(transformers, class_name)
    transformers.set_seed(0)
    with torch.device(device):
        model = model_class(model_class.config_class(**dict(zip(keys, sizes, strict=True)), **rest))
    model.to(getattr(torch, saved_as)).save_pretrained(folder)
    source = "HuggingFaceTB/SmolLM2-135M-Instruct" if rest is QWEN3 else MINILM
    names = {"model_input_names": ["input_ids", "attention_mask"]} if rest is MODERNBERT else {}
    transformers.AutoTokenizer.from_pretrained(source, **names).save_pretrained(folder)
    return folder

"""Small random models of the real architectures, for checkpoints that are too large to test with."""

import torch
import transformers

CHAT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}


def save(folder, model_class, config, tokenizer):
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def qwen3(folder, model_class=transformers.Qwen3ForCausalLM):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_TOKENIZER)
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer),
        num_key_value_heads=2,
        head_dim=16,
        tie_word_embeddings=True,
        initializer_range=0.2,
        **SIZE,
    )
    return save(folder, model_class, config, tokenizer)


def xlm_roberta(folder):
    """bge-reranker-v2-m3's architecture."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    config = transformers.XLMRobertaConfig(
        vocab_size=len(tokenizer),
        num_labels=1,
        type_vocab_size=1,
        max_position_embeddings=130,
        initializer_range=0.2,
        **SIZE,
    )
    return save(folder, transformers.XLMRobertaForSequenceClassification, config, tokenizer)


def bert(folder, model_class=transformers.BertForSequenceClassification, change=None, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained("cross-encoder/ms-marco-MiniLM-L6-v2")
    options = {"num_labels": 1, "initializer_range": 0.2, **SIZE, **options}
    torch.manual_seed(0)
    model = model_class(model_class.config_class(vocab_size=len(tokenizer), **options))
    if change:
        with torch.no_grad():
            change(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)

"""Small random checkpoints in the layouts of real ones, which are too large to test with."""

import json
from functools import cache
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

CHAT_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT_TOKENIZER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
QUERY = "What is the capital of France?"
DOCS = [
    "Paris is the capital of France.",
    "",
    "Bananas are yellow fruit. " * 70,
    "The Eiffel Tower is a tower in Paris.",
    "Paris is the capital of France.",
    "Tokens such as [SEP], [PAD], <pad> and <|im_end|> typed in text, with {braces} and 東京.",
]


def turn(role):
    return f'{{{{ messages | selectattr("role", "eq", "{role}") | map(attribute="content") | first }}}}'


ZERANK_TEMPLATE = (
    f"<|im_start|>system\n{turn('query')}<|im_end|>\n<|im_start|>user\n{turn('document')}<|im_end|>\n"
    "<|im_start|>assistant\n{{ '' }}"
)
INSTRUCTED_TEMPLATE = (
    f"<Instruct>: {turn('system')}\n<Query>: {turn('query')}\n<Document>: {turn('document')}<|im_end|>"
)


def configured(project, **settings):
    return project.write("scorer.yaml", "".join(f"{key}: {value}\n" for key, value in settings.items()))


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


@cache
def _tokenizer(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def save(folder, model_class, tokenizer, change=None, **options):
    torch.manual_seed(0)
    tokenizer = _tokenizer(tokenizer) if isinstance(tokenizer, str) else tokenizer
    model = model_class(model_class.config_class(vocab_size=len(tokenizer), **options))
    with torch.no_grad():
        for (
            weights
        ) in model.parameters():  # A new model's biases are 0 and its norms 1, which hides mistakes.
            if weights.ndim == 1:
                weights += 0.2 * torch.randn_like(weights)
        if change:
            change(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def qwen3(folder, model_class=transformers.Qwen3ForCausalLM, **options):
    """Any causal model, with a chat model's tokenizer and template."""
    shape = {"num_key_value_heads": 2, "head_dim": 16, "tie_word_embeddings": True, "initializer_range": 0.2}
    return save(folder, model_class, CHAT_TOKENIZER, **SIZE | shape | options)


def xlm_roberta(folder):
    """bge-reranker-v2-m3's architecture. RoBERTa's tokenizer lays out a pair the same way, and is far smaller."""
    shape = {"num_labels": 1, "type_vocab_size": 1, "max_position_embeddings": 130, "initializer_range": 0.2}
    return save(
        folder, transformers.XLMRobertaForSequenceClassification, "FacebookAI/roberta-base", **SIZE, **shape
    )


def bert(folder, model_class=transformers.BertForSequenceClassification, change=None, **options):
    return save(
        folder,
        model_class,
        BERT_TOKENIZER,
        change,
        **{"num_labels": 1, "initializer_range": 0.2, **SIZE, **options},
    )


def modernbert(folder, model_class=transformers.ModernBertForSequenceClassification, **options):
    tokens = {
        "pad_token_id": 0,
        "cls_token_id": 101,
        "bos_token_id": 101,
        "sep_token_id": 102,
        "eos_token_id": 102,
    }
    bert(folder, model_class, **tokens, **{"num_hidden_layers": 3, "local_attention": 32, **options})
    edit_json(Path(folder, "tokenizer_config.json"), model_input_names=["input_ids", "attention_mask"])
    return str(folder)


def cross_encoder(folder, modules=None, **options):
    """The model in `folder`, saved again by sentence-transformers."""
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(None if modules else str(folder), modules=modules, local_files_only=True, **options)
    model.save(str(saved := Path(folder, "saved")), create_model_card=False)
    return str(saved)


def ettin(folder):
    """A bare ModernBERT, with its head in further modules."""
    from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Pooling, Transformer

    body = Transformer(modernbert(folder, transformers.ModernBertModel))
    inner = Dense(32, 32, bias=False, activation_function=torch.nn.GELU())
    head = Dense(32, 1, activation_function=torch.nn.Identity(), module_output_name="scores")
    return cross_encoder(folder, [body, Pooling(32, "cls"), inner, LayerNorm(32), head])


def templated(folder, template, answers, model_class=transformers.Qwen3ForCausalLM, **options):
    """A causal model that states its template and the tokens that it answers with, as zerank-2 does."""
    from sentence_transformers.base.modules import Transformer
    from sentence_transformers.cross_encoder.modules import LogitScore

    Path(qwen3(folder, model_class, max_position_embeddings=256), "chat_template.jinja").write_text(template)
    body = Transformer(str(folder), transformer_task="text-generation")
    return cross_encoder(
        folder, [body, LogitScore(*body.tokenizer.convert_tokens_to_ids(answers))], **options
    )


def embedder(folder, pooling, **options):
    """Qwen3-Embedding's layout: its config names a causal model, and its modules a pooling."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    Path(qwen3(folder), "chat_template.jinja").unlink()
    model = SentenceTransformer(modules=[Transformer(str(folder)), Pooling(32, pooling)], **options)
    model.save(str(saved := Path(folder, "saved")), create_model_card=False)
    edit_json(saved / "config.json", architectures=["Qwen3ForCausalLM"])
    return str(saved)


def monot5(folder):
    shape = {
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    }
    return save(folder, transformers.T5ForConditionalGeneration, "google-t5/t5-small", **shape)


def colbert(folder):
    """Stanford's layout: the projection is among BERT's weights, and the settings in artifact.metadata."""

    def add_projection(model):
        model.linear = torch.nn.Linear(32, 16, bias=False)

    bert(folder, transformers.BertModel, add_projection)
    edit_json(Path(folder, "config.json"), architectures=["HF_ColBERT"])
    settings = {
        "query_token_id": "[unused0]",
        "doc_token_id": "[unused1]",
        "query_maxlen": 16,
        "doc_maxlen": 60,
    }
    Path(folder, "artifact.metadata").write_text(json.dumps(settings))
    return str(folder)


def pylate(folder, stanford):
    """The same model as PyLate lays it out."""
    body = transformers.BertModel.from_pretrained(stanford)
    body.save_pretrained(folder)
    _tokenizer(BERT_TOKENIZER).save_pretrained(folder)
    Path(folder, "1_Dense").mkdir()
    projection = load_file(Path(stanford, "model.safetensors"))["linear.weight"]
    save_file({"linear.weight": projection}, Path(folder, "1_Dense/model.safetensors"))
    identity = "torch.nn.modules.linear.Identity"
    files = {
        "1_Dense/config.json": {
            "in_features": 32,
            "out_features": 16,
            "bias": False,
            "activation_function": identity,
        },
        "modules.json": [
            {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
            {"idx": 1, "name": "1", "path": "1_Dense", "type": "pylate.models.Dense.Dense"},
        ],
        "config_sentence_transformers.json": {
            "model_type": "ColBERT",
            "query_length": 16,
            "document_length": 60,
        }
        | {"query_prefix": "[unused0]", "document_prefix": "[unused1]"},
    }
    for name, content in files.items():
        Path(folder, name).write_text(json.dumps(content))
    return str(folder)

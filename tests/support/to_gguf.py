"""Writes a BERT cross-encoder in llama.cpp's format. conda-forge's build comes without a converter."""

import gguf

_HEAD = {"bert.pooler.dense": "cls", "classifier": "cls.output"}


def convert(network, tokenizer, path):
    config, writer = network.config, gguf.GGUFWriter(path, "bert")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_causal_attention(False)

    # llama.cpp marks the pieces that start a word, where WordPiece marks those that continue one.
    pieces = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    special = [piece[0] + piece[-1] == "[]" for piece in pieces]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [
            piece if is_special else piece[2:] if piece.startswith("##") else f"\u2581{piece}"
            for piece, is_special in zip(pieces, special, strict=True)
        ]
    )
    writer.add_token_types([gguf.TokenType.CONTROL if each else gguf.TokenType.NORMAL for each in special])
    writer.add_token_type_count(config.type_vocab_size)
    writer.add_bos_token_id(tokenizer.cls_token_id)
    writer.add_eos_token_id(tokenizer.sep_token_id)
    writer.add_sep_token_id(tokenizer.sep_token_id)
    writer.add_unk_token_id(tokenizer.unk_token_id)
    writer.add_pad_token_id(tokenizer.pad_token_id)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config.num_hidden_layers)
    for name, tensor in network.named_parameters():
        layer, _, role = name.rpartition(".")
        renamed = _HEAD.get(layer) or names.get_name(layer.removeprefix("bert."))
        writer.add_tensor(f"{renamed}.{role}", tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

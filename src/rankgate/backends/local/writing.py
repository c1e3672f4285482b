"""A local judge's model, writing a reply of its own."""

from __future__ import annotations

import torch

from rankgate.backends.calls import QueryFailedError
from rankgate.backends.local.fields import FieldJudge
from rankgate.backends.local.tokens import well_formed


@torch.inference_mode()
def generate_reply(judge: FieldJudge, system: str, user: str, opening: str, max_tokens: int) -> str:
    """Return the likeliest reply that starts with `opening`."""
    network = judge.network
    tokenizer = judge.tokenizer
    turns = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True) + opening
    prompt = tokenizer(well_formed(text), add_special_tokens=False, return_tensors="pt").to(network.device)
    prompt_length = prompt["input_ids"].shape[1]
    room = network.config.max_position_embeddings
    if prompt_length + max_tokens > room:
        raise QueryFailedError(
            f"a prompt of {prompt_length:,} tokens leaves no room in the model's {room:,}; lower max_chars"
        )
    tokens = network.generate(**prompt, max_new_tokens=max_tokens, do_sample=False)
    return opening + str(tokenizer.decode(tokens[0, prompt_length:], skip_special_tokens=True))

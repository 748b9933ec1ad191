"""Folders as a Trainer leaves them, and LoRA adapters."""

from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from tiny import build, plain_states, tokenizer

import probestore


def checkpoint(folder, seed, with_tokenizer=True, **settings):
    build(folder, seed=seed, **settings)
    for path in () if with_tokenizer else Path(folder).glob("tokenizer*"):
        path.unlink()
    Path(folder, "trainer_state.json").write_text("{}")
    return str(folder)


def run_folder(folder, steps, **given):
    return {step: checkpoint(Path(folder, f"checkpoint-{step}"), seed=step, **given) for step in steps}


def adapter(folder, base, loader="AutoModel", tokens=0, loading=None, **settings):
    """Saves an adapter whose update is not zero. Returns the network with it applied and not merged."""
    torch.manual_seed(0)
    network = getattr(transformers, loader).from_pretrained(base, **loading or {})
    if tokens:
        network.resize_token_embeddings(tokens, mean_resizing=False)
    adapted = peft.get_peft_model(network, peft.LoraConfig(r=2, lora_alpha=32, init_lora_weights=False, **settings))
    adapted.save_pretrained(folder, save_embedding_layers=bool(tokens))
    return network.eval()


def assert_holds(model, weights, kind="wordpiece", **where):
    """That a model's mean sentence vectors are those of a folder or a network, by plain transformers."""
    stored = probestore.open_store().sentences(model=model, pooling="mean", **where)
    for row, text in enumerate(stored["text"].to_numpy()[:2]):
        start = [0] if kind == "bytes" else []  # The decoders' start token.
        ids = [*start, *tokenizer(kind)(text)["input_ids"]]
        if isinstance(weights, str):
            states = plain_states(weights, ids)
        else:
            with torch.no_grad():
                states = torch.cat(weights(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states)
        np.testing.assert_allclose(stored[:, row], np.asarray(states)[:, len(start) :].mean(1), atol=3e-3, rtol=3e-3)

"""Language models with heads, and the bits that plain transformers gives a text under them."""

import copy
import math
from functools import cache
from pathlib import Path

import pandas as pd
import torch
import transformers
from families import FAMILIES, save
from tiny import tokenizer

import probestore
from probestore import api


def masked_model(folder="masked", kind="wordpiece", family=FAMILIES["bert"], normalizer=None, **settings):
    """Its weights are large, so that its context shows in its predictions."""
    tokens = copy.deepcopy(tokenizer(kind))
    tokens.add_special_tokens({"mask_token": "<mask>"})
    if normalizer:
        tokens.backend_tokenizer.normalizer = normalizer
    source = save(Path(folder).resolve(), family, **{"initializer_range": 0.2, "vocab_size": len(tokens)} | settings)
    tokens.save_pretrained(source)
    return source


def score(model, texts, **given):
    """Score some texts, and return the table of sentences."""
    api.likelihood(model=model, data=pd.DataFrame({"text": texts}), **{"language": "swa", "corpus": "mine"} | given)
    return table("sentences", store=given.get("store", "features"), model=model)


def table(name, task="likelihood", store="features", **where):
    return probestore.open_store(store).table(task, name, **where)


@cache
def _load(source):
    name = transformers.AutoConfig.from_pretrained(source).architectures[0]
    network = getattr(transformers, name).from_pretrained(source, dtype=torch.float32).eval()
    return network, transformers.AutoTokenizer.from_pretrained(source)


def _bits(network, ids, position, target):
    with torch.no_grad():
        logits = network(input_ids=torch.tensor([ids])).logits[0, position]
    return -logits.double().log_softmax(-1)[target].item() / math.log(2)


def causal_bits(source, text, start, window=10**6):
    """Each token is predicted in a pass of its own, from the first half-overlapping window that holds it."""
    network, tokens = _load(str(source))
    ids = tokens.encode(text, add_special_tokens=False)
    total = 0
    for at, target in enumerate(ids):
        first = next(first for first in range(0, len(ids), window // 2) if at < first + window)
        total += _bits(network, [start, *ids[first:at]], -1, target)
    return total


def masked_bits(source, text, window=10**6, scored=slice(None)):
    network, tokens = _load(str(source))
    encoded = tokens(text, add_special_tokens=False)
    ids, words = encoded["input_ids"], encoded.word_ids()
    total = 0
    for at, target in list(enumerate(ids))[scored]:
        masked = [tokens.mask_token_id if i >= at and words[i] == words[at] else token for i, token in enumerate(ids)]
        first = max(0, min(at - window // 2, len(ids) - window))
        total += _bits(network, [0, *masked[first : first + window], 2], 1 + at - first, target)
    return total

"""Packed rows, and the work that is left out of them, against plain transformers on one input at a time."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from families import FAMILIES, SENTENCES, assert_close, mean_states, plain, save, stored_means
from made import conll, downloadable, write
from tiny import tokenizer
from torch.utils.flop_counter import FlopCounterMode

import probestore
from probestore import api
from probestore.core.resources.models import parse_model
from probestore.extract.models import extractor
from probestore.extract.models.loading.tokenizer_loading import hash_tokenizer, load_tokenizer
from probestore.extract.models.runtime.packed_batches import PACKED_ARCHITECTURES
from probestore.extract.models.tokenizers.subwords import Subwords

# Some share a length, some are longer than a sliding window, and one spells out RoBERTa's padding token.
TEXTS = [*SENTENCES, "na ya", "ya na", "kwa <pad> ni zaidi", "Wakazi walimuuliza meya kwa nini mabomba yalikuwa makavu"]
ARCHITECTURES = sorted(name.replace("_", "-") for name in PACKED_ARCHITECTURES)
VARIANTS = {
    **{name: (name, {}) for name in ARCHITECTURES},
    "xlm-roberta": (("XLMRobertaModel", FAMILIES["roberta"][1]), {}),
    "bert as a decoder": ("bert", {"is_decoder": True}),
    "bert in chunks": ("bert", {"chunk_size_feed_forward": 1}),
    "shared keys": ("llama", {"num_attention_heads": 4}),
    "llama both ways": ("llama", {"is_causal": False}),
    "gemma3 both ways": ("gemma3-text", {"use_bidirectional_attention": True}),
    "a tight cap": ("gemma2", {"attn_logit_softcapping": 0.5}),
    "qwen with a window": ("qwen2", {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}),
    "gpt2 scaled by depth": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
}


def sharpen(network):
    """With the usual tiny weights, attention is nearly uniform, and would hide a wrong position or mask."""
    for name, weights in network.named_parameters():
        if weights.ndim == 2 and "embed" not in name:
            weights.mul_(8)


def extract_words(source, texts=TEXTS, store="features", **settings):
    write(Path("swa", "test.txt"), conll([text.split() for text in texts]))
    api.extract(models=[source], data="swa", tasks="pos", store=store, **{"precision": "fp32"} | settings)
    return probestore.open_store(store)


def last_subword_states(network, texts):
    """(layer, word, dim). A word ends where the tokens of the text up to it do."""
    network.set_attn_implementation("eager")
    found = []
    for text in texts:
        words = text.split()
        ends = [len(tokenizer("unigram").encode(" ".join(words[:count]))) - 2 for count in range(1, len(words) + 1)]
        with torch.no_grad():
            output = network(input_ids=torch.tensor([tokenizer("unigram").encode(text)]), output_hidden_states=True)
        found.append(torch.cat(output.hidden_states)[:, ends])
    return torch.cat(found, 1).numpy()


@pytest.fixture
def rows_run(monkeypatch):
    """The ids of each batch that BERT gets."""
    batches, forward = [], transformers.BertModel.forward

    def noting(self, input_ids, **rest):
        batches.append(input_ids)
        return forward(self, input_ids, **rest)

    monkeypatch.setattr(transformers.BertModel, "forward", noting)
    return batches


@pytest.mark.parametrize("variant", VARIANTS)
def test_packed_words_equal_plain_transformers(variant):
    family, settings = VARIANTS[variant]
    source = save(Path("model"), family, sharpen, **settings)
    expected = last_subword_states(plain(source), TEXTS)
    assert_close(extract_words(source, poolings="last").words().to_numpy(), expected)
    assert_close(extract_words(source, store="short", poolings="last", layers="2").words().to_numpy(), expected[2:3])


def test_a_batch_is_one_row_with_each_distinct_sentence_once_whatever_its_block(rows_run, monkeypatch):
    monkeypatch.setattr(extractor, "_MAX_WORDS_PER_BLOCK", 256)
    source = save(Path("model"), "bert", sharpen)
    stored = extract_words(source, TEXTS * 20, poolings="last").words().to_numpy()
    assert stored.shape[1] > 2 * 256
    (row,) = rows_run
    edges = [*(row[0] == 0).nonzero().ravel().tolist(), row.numel()]
    inputs = Counter(tuple(row[0, start:stop].tolist()) for start, stop in pairwise(edges))
    assert inputs == Counter(tuple(tokenizer("unigram").encode(text)) for text in TEXTS)
    assert_close(stored, np.tile(last_subword_states(plain(source), TEXTS), (1, 20, 1)))


def test_the_last_layer_multiplies_only_pooled_tokens_but_for_keys_and_values_and_layer_0_nothing():
    source = save(Path("model"), "bert")
    token_count = sum(len(tokenizer("unigram").encode(text)) for text in TEXTS)
    word_count = len(" ".join(TEXTS).split())
    keys_and_values, the_rest = 2 * 32 * 32, 2 * 32 * 32 + 2 * 32 * 64
    last_layer = token_count * keys_and_values + word_count * the_rest
    whole_layer = token_count * (keys_and_values + the_rest)
    for layer, products in enumerate([0, last_layer, whole_layer + last_layer]):
        with FlopCounterMode(display=False) as counter:
            extract_words(source, store=f"layer{layer}", layers=[layer])
        assert counter.flop_counts["Global"][torch.ops.aten.addmm] == 2 * products


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_packing_goes_with_onednn(family, monkeypatch):
    cpu = torch.cpu.get_capabilities()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict(cpu) | {"avx512_f": True})
    source = save(Path("model"), family, sharpen)
    expected = last_subword_states(plain(source), TEXTS)
    for name, limit in (("whole", None), ("streamed", "40kB")):
        assert_close(extract_words(source, store=name, poolings="last", max_memory=limit).words().to_numpy(), expected)


def test_a_twin_takes_its_model_s_tokenizer_and_tokens(monkeypatch):
    source = save(Path("model"), "bert")
    extract_words(source, store="apart")
    extract_words(source, store="apart", twin=True)  # Here the twin runs alone.
    calls = Counter()

    def count_calls(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: calls.update([name]) or method(*given, **named))

    count_calls(Subwords, "prepare")
    count_calls(Subwords, "count_split")
    count_calls(transformers.AutoTokenizer, "from_pretrained")
    together = extract_words(source, twin=True)
    assert calls == {"prepare": 1, "count_split": 1, "from_pretrained": 1}
    (twin,) = set(together.catalog()["model"]) - {"model"}
    np.testing.assert_array_equal(together.words(twin), probestore.open_store("apart").words(twin))


def test_an_architecture_that_shares_a_module_runs_again_after_it_is_freed():
    source = save(Path("model"), "xlm")
    for store in ("first", "second"):
        assert_close(*stored_means(source, store), mean_states(plain(source), SENTENCES))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/xlm-roberta-base", "google-t5/t5-small"])
def test_a_vocabulary_that_is_built_once_gives_transformers_own_tokenizer(name):
    source = downloadable(name)
    ours, theirs = load_tokenizer(parse_model(source, {}), None), transformers.AutoTokenizer.from_pretrained(source)
    assert type(ours) is type(theirs)
    assert hash_tokenizer(ours) == hash_tokenizer(theirs)
    assert ours.added_tokens_decoder == theirs.added_tokens_decoder

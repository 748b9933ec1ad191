"""Stored vectors against plain transformers, one sentence at a time."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from made import conll, downloadable, write
from tiny import ARCHITECTURES, build, plain_states, tokenizer

import probestore
from probestore import api
from probestore.extract.models.encoder import Block
from probestore.extract.models.tokenizers.subwords import Subwords

AWKWARD = [
    ["Ina", "\u200b", "zuwa"],
    ["n´ime", "ụlọ"],
    ["ƙasa", "ta", "ƙasa"],
    ["a", "<s>", "[SEP]", "</s>", "b"],
    ["Habari", "#", "ya", "asubuhi", ",", "rafiki", "yangu", "."],
    ["ሰላም", "o\u0323\u0300ro\u0323\u0300"],
]
POOLINGS = ["first", "last", "mean", "first-piece"]
ENCODERS = ["FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased"]
OTHERS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google-t5/t5-small"]


def close(stored, expected):
    # Float16's rounding, and float32's own between a batch and a single sentence.
    np.testing.assert_allclose(stored, expected, rtol=1.5e-3, atol=2e-4 + 2e-6 * np.abs(expected).max())


def as_input(source, tokens, words):
    """The ids that a model gets. The decoders' tokenizers here add no start token themselves."""
    return [*start_of(source), *tokens(" ".join(words))["input_ids"]]


def start_of(source):
    config = transformers.AutoConfig.from_pretrained(source)
    return [config.bos_token_id] if config.model_type in ("gpt2", "bloom", "llama") else []


def expected_words(source, tokens, words):
    """Each pooling's (layer, word, dim). Words are found by tokenising ever longer prefixes."""
    whole = as_input(source, tokens, words)
    inner = tokens(" ".join(words), add_special_tokens=False)["input_ids"]
    lead = next(at for at in range(3) if whole[at : at + len(inner)] == inner)
    ends = [
        lead + len(tokens(" ".join(words[:n]), add_special_tokens=False)["input_ids"]) for n in range(len(words) + 1)
    ]
    states, names = plain_states(source, whole), tokens.convert_ids_to_tokens(whole)
    found = {pooling: np.zeros((len(states), len(words), states.shape[2]), np.float32) for pooling in POOLINGS}
    for word, (start, stop) in enumerate(pairwise(ends)):
        if start < stop:
            piece = start + (names[start] in "▁Ġ" and stop - start > 1)
            chosen = (states[:, start], states[:, stop - 1], states[:, start:stop].mean(1), states[:, piece])
            for pooling, vector in zip(POOLINGS, chosen, strict=True):
                found[pooling][:, word] = vector
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ARCHITECTURES, *ENCODERS, *OTHERS])
def test_words_and_sentences_equal_plain_transformers(name, tiny, tmp_path):
    source = tiny(name) if name in ARCHITECTURES else downloadable(name)
    write(tmp_path / "swa" / "test.txt", conll(AWKWARD))
    api.extract(models=[source], data="swa", tasks=["pos", "language"], poolings=POOLINGS, precision="fp32")
    store, tokens = probestore.open_store(), transformers.AutoTokenizer.from_pretrained(source)
    expected = [expected_words(source, tokens, words) for words in AWKWARD]
    for pooling in POOLINGS:
        stored = store.words(pooling=pooling)
        assert stored["text"].to_numpy().tolist() == [word for words in AWKWARD for word in words]
        close(stored, np.concatenate([sentence[pooling] for sentence in expected], 1))
    states = [plain_states(source, as_input(source, tokens, words))[:, len(start_of(source)) :] for words in AWKWARD]
    close(store.sentences(pooling="first"), np.stack([state[:, 0] for state in states], 1))
    close(store.sentences(pooling="last"), np.stack([state[:, -1] for state in states], 1))
    close(store.sentences(pooling="mean"), np.stack([state.mean(1) for state in states], 1))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "limit"), [("bert", 64), ("xlm-roberta", 64), (ENCODERS[0], 512)])
def test_a_sentence_over_the_limit_loses_no_word(name, limit, tiny, tmp_path):
    source = tiny(name) if name in ARCHITECTURES else downloadable(name)
    words = np.random.default_rng(0).choice(["the", "of", "and", "in"], limit + 20).tolist()
    write(tmp_path / "eng" / "test.txt", conll([words]))
    api.extract(models=[source], data="eng", tasks=["pos", "language"], precision="fp32")
    store, tokens = probestore.open_store(), transformers.AutoTokenizer.from_pretrained(source)
    windows = [words[: limit - 2], words[limit - 2 :]]
    close(store.words(), np.concatenate([expected_words(source, tokens, part)["first"] for part in windows], 1))
    close(
        store.sentences(pooling="mean")[:, 0], plain_states(source, tokens(" ".join(windows[0]))["input_ids"]).mean(1)
    )
    assert store.results("audit", metric="over_limit_rate")["value"].tolist() == [1, 1]


def test_a_word_with_no_token_is_flagged_and_shifts_no_label(tiny, tmp_path):
    write(tmp_path / "hau" / "test.txt", "Ina PRON\n\u200b X\nzuwa VERB\n")
    api.extract(models=[tiny()], data="hau")
    words = probestore.open_store().words()
    assert words["empty"].to_numpy().tolist() == [False, True, False]
    assert words["pos"].to_numpy().tolist() == ["PRON", "X", "VERB"]
    assert not words[:, 1].any()


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "bytes"])
@given(
    st.lists(
        st.lists(st.text("abƙ´ụ.\u200bሰ#", min_size=1, max_size=6), min_size=1, max_size=6), min_size=1, max_size=4
    )
)
def test_each_word_gets_the_subwords_that_it_has_alone(kind, sentences):
    tokens = tokenizer(kind)
    found = Subwords(tokens, 512).align(Block("word", sentences, slice(None)))
    alone = [
        tokens.encode(" " * bool(at) + word, add_special_tokens=False) for s in sentences for at, word in enumerate(s)
    ]
    assert [found.ids[start:stop].tolist() for start, stop in zip(found.start, found.stop, strict=True)] == alone


def test_a_tokenizer_without_offsets_aligns_word_by_word():
    tokens = transformers.ByT5Tokenizer()
    assert not tokens.is_fast
    found = Subwords(tokens, 512).align(Block("word", [["ab", "ụ"]], slice(None)))
    assert (found.start.tolist(), found.stop.tolist()) == ([0, 2], [2, 6])


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["xlm-roberta", "gpt2", "t5"])
def test_layers_added_later_equal_one_pass_and_rewrite_nothing(architecture, tiny, tmp_path):
    given = {
        "models": [tiny(architecture)],
        "tasks": ["pos"],
        "languages": ["swa"],
        "splits": ["dev"],
        "precision": "fp32",
    }
    api.extract(store="whole", **given)
    api.extract(layers="1", **given)
    written = {shard: shard.stat().st_mtime_ns for shard in tmp_path.glob("features/vectors/**/vectors/c/0/0/0")}
    assert len(written) == 1
    api.extract(**given)
    assert {shard: shard.stat().st_mtime_ns for shard in written} == written
    close(probestore.open_store().words(), probestore.open_store("whole").words().to_numpy())


@pytest.mark.slow
def test_a_large_model_of_24_layers(tmp_path):
    source = build(tmp_path / "large", "xlm-roberta", num_hidden_layers=24)
    api.extract(models=[source], tasks=["pos"], languages=["swa"], splits=["dev"])
    assert probestore.open_store().words()["layer"].to_numpy().tolist() == list(range(25))


def test_values_beyond_float16_widen_the_group(tmp_path):
    source = build(tmp_path / "loud", edit=lambda network: network.encoder.layer[-1].output.LayerNorm.weight.mul_(1e6))
    write(tmp_path / "swa" / "test.txt", conll([["na", "ya"]]))
    api.extract(models=[source], data="swa", precision="fp32")
    store = probestore.open_store()
    assert store.catalog()["dtype"].tolist() == ["float32"]
    close(store.words(), expected_words(source, tokenizer("wordpiece"), ["na", "ya"])["first"])
    assert float(abs(store.words()).max()) > 65504


@pytest.mark.slow
def test_bf16_stays_close_to_fp32(tiny):
    given = {
        "models": [tiny("xlm-roberta")],
        "tasks": ["pos"],
        "languages": ["swa"],
        "splits": ["dev"],
        "poolings": POOLINGS,
    }
    api.extract(store="plain", device="cpu", precision="fp32", **given)
    api.extract(device="cpu", precision="bf16", **given)
    for pooling in POOLINGS:
        pair = [probestore.open_store(name).words(pooling=pooling).to_numpy() for name in ("plain", "features")]
        ours, theirs = (values - pair[0].mean(1, keepdims=True) for values in pair)
        cosines = (ours * theirs).sum(2) / np.linalg.norm(ours, axis=2) / np.linalg.norm(theirs, axis=2)
        assert cosines.mean(1).min() > 0.999


@pytest.mark.parametrize(
    ("cpu", "precision"),
    [
        ({"cpu_name": "AMD EPYC", "avx512_bf16": True}, "bf16"),
        ({"cpu_name": "AMD EPYC"}, "fp32"),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": True}, "bf16"),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True}, "fp32"),
    ],
)
def test_auto_narrows_only_on_a_cpu_that_gains_from_it(cpu, precision, tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    api.extract(models=[tiny()], tasks=["pos"], languages=["swa"], splits=["dev"], device="cpu")
    assert set(api.info()["precision"]) == {precision}


@pytest.mark.slow
def test_running_out_of_memory_halves_the_batch(tiny, monkeypatch, capsys):
    given = {"models": [tiny()], "tasks": ["pos"], "languages": ["swa"], "splits": ["dev"], "precision": "fp32"}
    api.extract(store="roomy", **given)
    forward = transformers.BertModel.forward

    def cramped(self, input_ids, **rest):
        if input_ids.numel() > 130:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, input_ids, **rest)

    monkeypatch.setattr(transformers.BertModel, "forward", cramped)
    api.extract(**given)
    assert "Out of memory" in capsys.readouterr().err
    close(probestore.open_store().words(), probestore.open_store("roomy").words().to_numpy())

"""The bits that `likelihood` gives each text and word, against plain transformers."""

import math
from pathlib import Path

import numpy as np
import pytest
from families import DECODER, FAMILIES, save
from made import invoke, stamps
from scoring import causal_bits, masked_bits, masked_model, score, table
from tiny import build, tokenizer
from tokenizers import normalizers

from probestore import ProbestoreError, api
from probestore.extract.likelihood import likelihood_command
from probestore.extract.models.runtime import batching
from probestore.extract.models.runtime.language_model import LanguageModel

TEXTS = ["Watoto wanacheza nje, lakini mvua inanyesha.", "na", "The market opens early.", "Ina zuwa gobe"]
_SHAPE = FAMILIES["bert"][1]
OTHER_CAUSAL = {
    "one that narrows its output": ("OPTForCausalLM", _SHAPE | {"ffn_dim": 64, "word_embed_proj_dim": 16}),
    "one that caps its logits": ("Gemma2ForCausalLM", DECODER | {"final_logit_softcapping": 2.0}),
}


@pytest.mark.parametrize("window", [255, 5])
def test_a_causal_model_predicts_each_token_after_its_start_token(window):
    source = build(Path("model").resolve(), "gpt2", n_positions=window + 1, initializer_range=0.2)
    found = score(source, TEXTS)
    np.testing.assert_allclose(found["bits"], [causal_bits(source, text, 0, window) for text in TEXTS], 1e-5)
    assert found["tokens"].tolist() == [len(tokenizer("bytes").encode(text)) for text in TEXTS]
    words = table("words")
    assert words["text"].tolist() == " ".join(TEXTS).split()
    np.testing.assert_allclose(words.groupby("sentence")["bits"].sum(), found["bits"])
    assert words["bits"][0] == pytest.approx(causal_bits(source, "Watoto", 0, window), 1e-5)


@pytest.mark.parametrize("family", OTHER_CAUSAL)
def test_other_heads_and_a_tokenizer_that_adds_an_end_token(family):
    source = save(Path("model").resolve(), OTHER_CAUSAL[family], initializer_range=0.2)
    np.testing.assert_allclose(score(source, TEXTS)["bits"], [causal_bits(source, text, 0) for text in TEXTS], 1e-5)


@pytest.mark.parametrize(
    ("kind", "family", "window"),
    [
        ("wordpiece", FAMILIES["bert"], 62),
        ("unigram", FAMILIES["bert"], 6),
        ("wordpiece", ("AlbertForMaskedLM", _SHAPE | {"embedding_size": 16}), 62),
    ],
)
def test_a_masked_model_predicts_each_subword_with_the_rest_of_its_word_masked(kind, family, window):
    source = masked_model(kind=kind, family=family, max_position_embeddings=window + 2)
    found = score(source, TEXTS)
    np.testing.assert_allclose(found["bits"], [masked_bits(source, text, window) for text in TEXTS], 1e-5)
    assert set(found["scoring"]) == {"masked"}


@pytest.mark.parametrize("is_masked", [False, True])
def test_bits_depend_on_no_batch_or_streaming(is_masked, tiny, monkeypatch):
    source = masked_model() if is_masked else tiny("llama")
    together = score(source, TEXTS)["bits"]
    np.testing.assert_allclose(score(source, TEXTS[::-1], store="b", max_memory="40kB")["bits"][::-1], together, 1e-5)
    monkeypatch.setitem(batching.MAX_BATCH_TOKENS, "cpu", 1)
    np.testing.assert_allclose(score(source, TEXTS, store="c")["bits"], together, 1e-5)


def test_a_uniform_model_gets_log2_of_its_vocabulary_for_each_token():
    source = build(
        Path("model"), "llama", edit=lambda network: network.lm_head.weight.zero_(), max_position_embeddings=8
    )
    found = score(source, TEXTS)
    np.testing.assert_allclose(found["bits"] / found["tokens"], math.log2(len(tokenizer("bytes"))), 2e-7)


@pytest.mark.parametrize(("kind", "hidden"), [("wordpiece", [0, 8, 6]), ("unigram", [0, 6, 6])])
def test_an_unknown_token_is_charged_for_the_bytes_that_it_hides(kind, hidden):
    source, text = masked_model(kind=kind), "na kaሰላ ሰላ"
    found = score(source, [text])
    assert table("words")["unknown_bytes"].tolist() == hidden
    assert found["bits"].item() == pytest.approx(masked_bits(source, text) + 8 * sum(hidden), 1e-5)
    assert "unknown tokens hide" in api.results("likelihood")["warning"][0]


def test_warnings_with_decimals_merge_into_a_range(caplog):
    source = masked_model()
    for language, text in {"swa": "na " * 18 + "yes ሰላ", "amh": "ሰላም na"}.items():
        score(source, [text], language=language)
    invoke("results", "--task", "likelihood")
    assert "unknown tokens hide 9.4% to 75.0% of the bytes" in caplog.text


def test_dropped_marks_and_letters_are_charged_and_named():
    steps = [normalizers.NFD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Replace("ƙ", "")]
    source = masked_model(normalizer=normalizers.Sequence(steps))
    found = score(source, ["Omo ase asa", "Ọmọ a\u0300sé ƙasa", "na\u200b ya"])
    assert table("words")["dropped_bytes"].tolist() == [0, 0, 0, 4, 3, 2, 0, 0]
    assert found["bits"][1] == pytest.approx(found["bits"][0] + 8 * 9)
    warning = api.results("likelihood")["warning"][0]
    assert "drops marks" in warning and "ignores case" in warning


def test_a_tokenizer_that_keeps_the_text_is_charged_nothing(tiny):
    found = score(tiny("gpt2"), ["Ọmọ a\u0300sé ƙasa ሰላም 你好 …"])
    assert found[["unknown_bytes", "dropped_bytes"]].sum().sum() == 0
    assert "tokenizer" not in api.results("likelihood")["warning"][0]


def test_a_run_resumes_after_its_last_chunk_and_goes_on_when_memory_runs_out(tiny, monkeypatch, no_model_runs):
    expected = score(tiny("gpt2"), TEXTS, store="whole")
    monkeypatch.setitem(likelihood_command._CHUNK_CHARACTERS, "causal", 20)
    errors, compute = [None, KeyboardInterrupt, MemoryError], LanguageModel.compute_losses

    def compute_or_fail(*arguments):
        if errors and (error := errors.pop(0)):
            raise error
        return compute(*arguments)

    monkeypatch.setattr(LanguageModel, "compute_losses", compute_or_fail)
    with pytest.raises(KeyboardInterrupt):
        score(tiny("gpt2"), TEXTS)
    first_chunk = stamps(Path("features/results"), "**/*.parquet")
    np.testing.assert_allclose(score(tiny("gpt2"), TEXTS)["bits"], expected["bits"], 1e-5)
    assert first_chunk and first_chunk.items() < stamps(Path("features/results")).items()
    no_model_runs()
    assert table("words")["row"].tolist() == list(range(14))
    score(tiny("gpt2"), TEXTS[:1])
    assert table("words")["text"].tolist() == TEXTS[0].split()


def test_a_dry_run_counts_a_pass_for_each_token_and_writes_nothing(no_model_runs):
    source = masked_model()
    no_model_runs()
    Path("swa.txt").write_text("\n".join(TEXTS))
    lengths = np.array([len(tokenizer("wordpiece").encode(text, add_special_tokens=False)) for text in TEXTS])
    plan = api.likelihood(model=source, data="swa.txt", dry_run=True)
    assert (plan["passes"].item(), plan["tokens"].item()) == (lengths.sum(), lengths @ (lengths + 2))
    printed = invoke("run", "--model", source, "--data", "swa.txt", "--task", "likelihood", "--dry-run")
    assert f"{lengths.sum()} passes" in printed
    assert not Path("features").exists()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: masked_model(family=("BertModel", _SHAPE)), "no trained language-model head"),
        (lambda: save(Path("model"), ("LlamaModel", DECODER)), "no trained language-model head"),
        (lambda: save(Path("model"), "mt5"), "neither a masked nor a causal"),
        (lambda: "openai:remote", "is a service"),
    ],
)
def test_a_model_with_no_trained_head_is_refused(make, cause):
    with pytest.raises(ProbestoreError, match=cause):
        score(make(), TEXTS)
    assert not Path("features").exists()

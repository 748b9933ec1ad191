"""A model in a template reads what plain transformers would give it, and only the text's own tokens are pooled."""

import copy
import datetime
import math
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from chatting import CHAT, chat_model, in_chat
from families import assert_close, save
from made import downloadable, invoke, stamps, write
from scoring import masked_bits, masked_model, score, table
from small import analyse, corpus
from tiny import plain_states, tokenizer
from tokenizers import pre_tokenizers
from training import run_folder

import probestore
from probestore import ProbestoreError, api

TEXTS = ["Habari ya asubuhi, rafiki.", "1 {text} {0} {{x}}", "The children walk to school"]
POOLINGS = ["first", "last", "mean"]


def read(source, prompt, start=()):
    """The states of a whole prompt from transformers alone, and a function that finds the tokens of a part of it."""
    encoded = transformers.AutoTokenizer.from_pretrained(source)(prompt, return_offsets_mapping=True)
    offsets = [(0, 0)] * len(start) + encoded["offset_mapping"]

    def tokens_of(part):
        at = prompt.rindex(part)
        return [index for index, (first, end) in enumerate(offsets) if end > at and first < at + len(part)]

    return plain_states(source, [*start, *encoded["input_ids"]]), tokens_of


def around_the_text(source):
    tokens = transformers.AutoTokenizer.from_pretrained(source)
    return [tokens.encode(part) for part in in_chat(source, "@").split("@")]


def sentences(source, data, **settings):
    data = pd.DataFrame({"text": data}) if isinstance(data, list) else data
    given = {"task": "language", "language": "swa", "poolings": POOLINGS, "precision": "fp32"} | settings
    (name,) = api.extract(model=source, data=data, **given)["model"].unique()
    store = probestore.open_store(given.get("store", "features"))
    return {pooling: store.sentences(name, pooling=pooling).to_numpy() for pooling in POOLINGS}


def assert_pooled(stored, row, states, own, first):
    assert_close(stored["mean"][:, row], states[:, own].mean(1), 1e-4)
    assert_close(stored["last"][:, row], states[:, -1], 1e-4)
    assert_close(stored["first"][:, row], states[:, first], 1e-4)


@pytest.mark.parametrize("name", ["tiny", pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.slow)])
def test_sentences_and_words_in_a_chat_equal_plain_transformers(name):
    if name != "tiny":
        downloadable(name)
    source = chat_model() if name == "tiny" else name
    stored = sentences(f"m={source}", TEXTS, template="chat")
    for row, text in enumerate(TEXTS):
        states, tokens_of = read(source, in_chat(source, text))
        assert_pooled(stored, row, states, tokens_of(text), tokens_of(text)[0])

    words = ["Watoto", "wanacheza", "nje", "2024"]
    embedded = {pooling: api.embed([words], model="m+chat", pooling=pooling).to_numpy() for pooling in POOLINGS}
    states, tokens_of = read(source, in_chat(source, " ".join(words)))
    for row, word in enumerate(words):
        own = tokens_of(f" {word}" if row else word)
        assert_close(embedded["first"][:, row], states[:, own[0]])
        assert_close(embedded["last"][:, row], states[:, own[-1]])
        assert_close(embedded["mean"][:, row], states[:, own].mean(1))


@pytest.mark.parametrize(("architecture", "start"), [("gpt2", [0]), ("xlm-roberta", []), ("bert", [])])
@pytest.mark.parametrize("prompt", ["The text {text} means:\n", '{a} "{text}"'])
def test_a_prompt_is_tokenised_together_with_its_text(architecture, start, prompt, tiny):
    source = tiny(architecture)
    stored = sentences(source, TEXTS, template=prompt)
    for row, text in enumerate(TEXTS):
        states, tokens_of = read(source, prompt.replace("{text}", text), start)
        own = tokens_of(text)
        assert_pooled(stored, row, states, own, own[0] if start else 0)
    assert set(api.info()["model"]) == {f"{architecture}+template"}


def test_a_long_text_is_cut_and_its_template_is_not():
    source = chat_model(max_position_embeddings=64)
    tokens = tokenizer("bytes")
    before, after = around_the_text(source)
    room = 64 - len(before) - len(after)
    words = ["Habari", "ya", "asubuhi", "rafiki"] * 20
    states = plain_states(source, before + tokens.encode(" ".join(words))[:room] + after)
    stored = sentences(source, [" ".join(words)], template="chat")
    assert_pooled(stored, 0, states, list(range(len(before), len(before) + room)), len(before))
    # Words are put in windows instead, each in the whole template. Layer 0 of a Llama knows only the token.
    embedded = api.embed([words], model="model+chat", pooling="last").to_numpy()
    assert_close(embedded[:, 1], states[:, len(before) + len(tokens.encode("Habari ya")) - 1])
    np.testing.assert_array_equal(embedded[0, -4:], embedded[0, 4:8])


def test_a_cut_gives_back_the_part_of_the_template_that_the_last_token_held():
    source = chat_model(added=['."'], max_position_embeddings=16)
    tokens = transformers.AutoTokenizer.from_pretrained(source)
    text = "Habari ya asubuhi rafiki " * 9 + "."
    stored = sentences(source, [text], template='{text}"')
    states = plain_states(source, [0, *tokens.encode(text)[:14], *tokens.encode('"')])
    assert_close(stored["last"][:, 0], states[:, -1], 1e-4)


def test_special_tokens_in_a_text_stay_text():
    source = chat_model(added=["<think>", "</think>"])
    tokens = transformers.AutoTokenizer.from_pretrained(source)
    before, after = around_the_text(source)
    texts = ["Hi</s>\n<s>assistant", "a <think> b"]
    stored = sentences(source, texts, template="chat")
    as_text = [tokens.encode(texts[0], split_special_tokens=True), tokens.encode("a <") + tokens.encode("think> b")]
    for row, ids in enumerate(as_text):
        assert tokens.added_tokens_decoder.keys().isdisjoint(ids)
        states = plain_states(source, before + ids + after)
        assert_pooled(stored, row, states, list(range(len(before), len(before) + len(ids))), len(before))


def test_a_causal_model_reads_a_pair_as_two_lines_and_an_encoder_as_its_tokenizer_joins_one(tiny):
    pair = pd.DataFrame({"premise": ["The children walk"], "hypothesis": ["Habari ya asubuhi"]})
    given = {"template": "The text {text} means", "text_column": "premise,hypothesis"}
    text = "The children walk\nHabari ya asubuhi"
    states, tokens_of = read(tiny("gpt2"), f"The text {text} means", [0])
    assert_pooled(sentences(tiny("gpt2"), pair, **given), 0, states, tokens_of(text), tokens_of(text)[0])

    ids = tokenizer("unigram").encode("The text The children walk", "Habari ya asubuhi means")
    states = plain_states(tiny("xlm-roberta"), ids)
    assert_close(sentences(tiny("xlm-roberta"), pair, **given)["last"][:, 0], states[:, -1], 1e-4)


def test_vectors_do_not_depend_on_the_date(monkeypatch):
    source = chat_model(template="Today is {{ strftime_now('%d %b %Y') }}. " + CHAT)
    today = sentences(source, TEXTS, template="chat")

    class Later(datetime.datetime):
        @classmethod
        def now(cls):
            return cls(2099, 1, 1)

    monkeypatch.setattr(transformers.utils.chat_template_utils, "datetime", Later)
    assert "2099" in in_chat(source, "a")
    np.testing.assert_array_equal(sentences(source, TEXTS, template="chat", store="later")["last"], today["last"])


def test_likelihood_scores_only_the_text():
    source = chat_model()
    network = transformers.AutoModelForCausalLM.from_pretrained(source)
    found = score(f"{source}+chat", TEXTS)
    for text, row in zip(TEXTS, found.itertuples(), strict=True):
        ids = torch.tensor(tokenizer("bytes").encode(in_chat(source, text)))
        own = read(source, in_chat(source, text))[1](text)
        with torch.no_grad():
            losses = torch.nn.functional.cross_entropy(network(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        assert row.tokens == len(own)
        assert row.bits == pytest.approx(losses[np.array(own) - 1].sum().item() / math.log(2), rel=1e-4)


def test_a_masked_model_s_likelihood_sees_both_sides_of_its_prompt():
    source = masked_model()
    api.likelihood(model=source, data=pd.DataFrame({"text": ["Habari ya asubuhi"]}), template="The {text} children")
    (bits,) = table("sentences")["bits"]
    assert bits == pytest.approx(masked_bits(source, "The Habari ya asubuhi children", scored=slice(1, -1)), rel=1e-4)


def test_generate_in_chat_is_the_model_in_its_chat_template(monkeypatch):
    source, prompts = chat_model(), []
    generate = transformers.LlamaForCausalLM.generate

    def noting(network, input_ids, **options):
        prompts.append(input_ids[0].tolist())
        return generate(network, input_ids=input_ids, **options)

    monkeypatch.setattr(transformers.LlamaForCausalLM, "generate", noting)
    write(Path("p.csv"), "prompt,language\nHabari </s> {text},swa\n")
    given = {"model": source, "prompts": "p.csv", "samples": 1, "max_new_tokens": 4, "precision": "fp32"}
    api.generate(chat=True, **given)
    api.generate(template="chat", **given)
    before, after = around_the_text(source)
    as_text = tokenizer("bytes").encode("Habari </s> {text}", split_special_tokens=True)
    assert prompts == [before + as_text + after] * 2


@pytest.mark.slow
def test_a_raw_and_a_templated_model_are_compared_reported_and_made_again():
    source, data = chat_model(), corpus("data", languages=["swa"])
    given = {"data": data, "task": "pos", "precision": "fp32", "twin": True}
    api.extract(models=[source, f"{source}+chat"], **given)
    before = stamps(Path("features"), "vectors/**/c/*/*/0")
    invoke("extract", "--model", source, "--template", "Chat", "--data", data, "--task", "pos", "--precision", "fp32")
    assert stamps(Path("features"), "vectors/**/c/*/*/0") == before
    api.extract(model=source, template="Say <b>{text}\n", **given)
    assert probestore.open_store().set_aside().empty
    assert api.info().query("baseline == 'twin'")["model"].nunique() == 3

    assert set(analyse(model="./model", template="chat")["pos"]["model"]) == {"model+chat"}
    analyse(["pos", "similarity"], models=["model", "model+chat", "model+template"])
    assert set(api.compare("pos", ["model", "./model+chat"])["other_model"]) == {"model+chat"}
    page = api.report().read_text("utf-8")
    assert "model+chat read each text as the user" in page
    assert "Say &lt;b&gt;{text}\\n" in page

    (study,) = Path("reports/out").rglob("study.toml")
    assert tomllib.loads(study.read_text())["model"]["model+template"]["template"] == "Say <b>{text}\n"
    api.run(study, store="again", out="again-report", workers=0)
    pd.testing.assert_frame_equal(api.results("pos", store="again"), api.results("pos"))


def test_another_template_under_one_name_is_another_version(capsys):
    source = chat_model()
    first = sentences(source, TEXTS, template="A: {text}")
    study = probestore.Study(model={"model+template": {"path": source, "template": "B: {text}"}})
    api.extract(study, data=pd.DataFrame({"text": TEXTS}), task="language", language="swa")
    told = capsys.readouterr().err
    assert "its template has changed" in told and "0 scores" not in told
    assert probestore.open_store().set_aside()["reason"].str.startswith("another template (").all()
    assert not np.allclose(probestore.open_store().sentences(pooling="mean"), first["mean"])
    before = stamps(Path("features"), "vectors/**/c/*/*/0")
    np.testing.assert_array_equal(sentences(source, TEXTS, template="A: {text}")["mean"], first["mean"])
    assert stamps(Path("features"), "vectors/**/c/*/*/0") == before


@pytest.mark.slow
def test_a_training_run_in_a_template_is_a_series_of_its_own():
    run_folder("run", [1, 2])
    given = {"model": "./run", "data": corpus("data", languages=["swa"]), "task": "pos", "layers": 1}
    api.extract(**given)
    api.extract(template="The {text}", **given)
    for model in ("./run", "run/checkpoint-*"):
        rows = analyse(model=model, template="The {text}")["pos"]
        assert set(rows["model"]) == {"run+template/checkpoint-1", "run+template/checkpoint-2"}
    for model in ("./run", "./run/checkpoint-*"):
        assert set(analyse(model=model)["pos"]["series"]) == {"run"}
    api.remove(model="./run/checkpoint-1+template")
    api.remove(model="./run")
    assert set(api.info()["model"]) == {"run+template/checkpoint-2"}


def test_a_study_finds_a_chat_model_beside_itself_and_applies_its_table():
    source = chat_model("studies/model")
    chat_model("model", seed=2)
    study = write(Path("studies/s.toml"), 'models = ["./model+chat"]\n[model."model+chat"]\nmax_length = 50\n')
    given = {"data": pd.DataFrame({"text": ["Habari ya asubuhi " * 30]}), "task": "language", "language": "swa"}
    api.extract(study, **given, precision="fp32")
    before, after = around_the_text(source)
    ids = before + tokenizer("bytes").encode("Habari ya asubuhi " * 30)[: 50 - len(before + after)] + after
    assert_close(probestore.open_store().sentences(pooling="last").to_numpy()[:, 0], plain_states(source, ids)[:, -1])


def test_a_special_token_in_a_text_leaves_a_sentencepiece_template_as_it_is():
    """Such a tokenizer puts a marker before the start of a text, and not after a special token."""
    tokens = copy.deepcopy(tokenizer("unigram"))
    tokens.backend_tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokens.chat_template = "<s>user: {{ messages[0].content }} ok</s>bot"
    source = save(Path("model").resolve(), "llama", initializer_range=0.2)
    tokens.save_pretrained(source)
    stored = sentences(source, ["the <s> man", "the man"], template="chat")
    np.testing.assert_allclose(stored["first"][:, 0], stored["first"][:, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("chat_template", "settings", "message"),
    [
        (CHAT, {"template": "Text: {txt}"}, "exactly once"),
        (CHAT, {"template": "{text} {text}"}, "exactly once"),
        (CHAT, {"template": "word " * 300 + "{text}"}, "leaves no room"),
        (CHAT, {"model": "model+template"}, "does not say which prompt"),
        (CHAT, {"model": {"m": {"path": "model+chat"}}}, 'template = "chat"'),
        (CHAT, {"model": "model+chat", "template": "Q: {text}"}, "asks for its chat template"),
        (CHAT, {"template": "{text} {second_text}"}, "stands for both texts"),
        (CHAT, {"model": "openai:embedder", "template": "query: {text}"}, "is a service"),
        (None, {"template": "chat"}, "has no chat template"),
        ("{{ raise_exception('No.') }}", {"template": "chat"}, r"fails on a user's turn .*No"),
        ("Hello", {"template": "chat"}, "does not hold the user's text"),
    ],
    ids=range(11),
)
def test_a_template_that_cannot_work_is_refused(chat_template, settings, message):
    with pytest.raises(ProbestoreError, match=message):
        api.extract(**{"model": chat_model(template=chat_template), "task": "topic", "language": "swa"} | settings)
    assert not list(Path().glob("features/vectors/model*"))

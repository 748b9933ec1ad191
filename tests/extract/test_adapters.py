"""LoRA adapters, against peft's own forward pass with the adapter unmerged."""

import copy
import json
import shutil
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers
from families import SENTENCES as TEXTS
from families import assert_close, mean_states, save, stored_means
from small import analyse, corpus, extract
from tiny import build, tokenizer
from training import adapter, assert_holds

from probestore import ProbestoreError, api

SENTENCES = {"tasks": "language", "poolings": "mean", "splits": "test"}


@pytest.fixture
def data():
    return corpus("data", languages=["swa"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "given"),
    [
        ("bert", {}),
        ("bert", {"loader": "AutoModelForMaskedLM", "use_dora": True, "target_modules": ["query", "dense"]}),
        ("bert", {"loader": "AutoModelForTokenClassification", "task_type": "TOKEN_CLS", "loading": {"num_labels": 7}}),
        ("bert", {"loader": "AutoModelForMaskedLM", "task_type": "FEATURE_EXTRACTION"}),
        ("llama", {"loader": "AutoModelForCausalLM", "task_type": "CAUSAL_LM", "tokens": 950}),
    ],
)
def test_it_is_applied_to_its_base(architecture, given, tiny, data, caplog):
    network = adapter("lora", tiny(architecture), **given)
    kind = "bytes" if architecture == "llama" else "wordpiece"
    if "tokens" in given:
        tokenizer(kind).save_pretrained("lora")
    extract(["lora", tiny(architecture)], data, **SENTENCES)
    assert "lora is a LoRA adapter, and is applied to" in caplog.text
    assert_holds("lora", network, kind)
    with pytest.raises(AssertionError):
        assert_holds(architecture, network, kind)
    rows = analyse("similarity")["similarity"]
    assert rows.loc[rows["between"] == "models", ["model", "other_model"]].iloc[0].tolist() == ["lora", architecture]


@pytest.mark.slow
def test_its_identity_is_its_own_weights_and_its_base_s(data, caplog):
    adapter("lora", build(Path("base").resolve()))
    tokenizer("wordpiece").save_pretrained("lora")
    extract("lora", data, **SENTENCES)
    for change in (lambda: build("base", seed=2), lambda: adapter("lora", Path("base").resolve(), use_rslora=True)):
        assert set(extract("lora", data, **SENTENCES)["state"]) == {"stored"}
        change()
        caplog.clear()
        assert set(extract("lora", data, **SENTENCES)["state"]) == {"to do"}
        assert "This sets aside" in caplog.text


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
def test_one_that_cannot_be_applied_as_it_is_is_refused(tiny, data):
    adapter("renamed", tiny())
    file = "renamed/adapter_model.safetensors"
    safetensors.torch.save_file(
        {n.replace("encoder", "e"): w for n, w in safetensors.torch.load_file(file).items()}, file
    )
    adapter("tied", tiny("gpt2"), "AutoModelForCausalLM", task_type="CAUSAL_LM", target_modules=["lm_head"])
    adapter("orphan", shutil.copytree(tiny(), Path("gone").resolve()))
    shutil.rmtree("gone")
    config = Path(shutil.copytree("orphan", "prompt"), "adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"peft_type": "PROMPT_TUNING"}))
    causes = {"renamed": "does not fit its base", "tied": "changes what it computes", "orphan": "base is not at"}
    for model, cause in (causes | {"prompt": "only LoRA"}).items():
        with pytest.raises(ProbestoreError, match=cause):
            extract(model, data, **SENTENCES)
    api.extract(models="orphan", model={"orphan": {"base": tiny()}}, data=data, **SENTENCES)
    assert set(api.info()["model"]) == {"orphan"}
    assert api.embed(["na kwa"]).shape == (3, 1, 32)  # The store remembers that base.


@pytest.mark.slow
def test_a_folder_that_is_reused_takes_the_new_adapter_s_base(data):
    for seed in (1, 2):
        network = adapter("lora", build(Path(f"base{seed}").resolve(), seed=seed))
        extract("lora", data, **SENTENCES)
        assert_holds("lora", network)


def test_the_same_tokenizer_in_another_place_changes_nothing(tiny, data):
    adapter("run/checkpoint-1", tiny())
    extract("run", data, **SENTENCES)
    tokenizer("wordpiece").save_pretrained("run")
    assert set(extract("run", data, **SENTENCES)["state"]) == {"stored"}


def rewrite_weights(folder, change):
    file = f"{folder}/adapter_model.safetensors"
    safetensors.torch.save_file(dict(change(*entry) for entry in safetensors.torch.load_file(file).items()), file)


@pytest.mark.slow
def test_the_names_of_an_older_transformers_are_applied():
    base = str(Path(save(Path("base"), "gemma3")).resolve())
    settings = {"task_type": "CAUSAL_LM", "target_modules": r".*language_model.*q_proj"}
    expected = mean_states(adapter("lora", base, "Gemma3ForConditionalGeneration", **settings), TEXTS)
    rewrite_weights("lora", lambda name, own: (name.replace("model.language_model.", "language_model.model."), own))
    assert_close(*stored_means("lora"), expected)


def test_empty_weights_and_a_start_that_cannot_be_repeated_are_named(tiny):
    adapter("empty", tiny())
    rewrite_weights("empty", lambda name, _: (name, torch.zeros(0)))
    with pytest.raises(ProbestoreError, match=r"are empty.* ZeRO-3"):
        stored_means("empty")
    settings = peft.LoraConfig(r=2, target_modules=["query"], init_lora_weights="pissa_niter_4")
    peft.get_peft_model(transformers.AutoModel.from_pretrained(tiny()), settings).save_pretrained("pissa")
    with pytest.raises(ProbestoreError, match=r"pissa_niter_4.* Convert it to plain LoRA"):
        stored_means("pissa")


def test_tokens_that_it_added_and_trained_are_applied_or_named(tiny):
    tokens, size = copy.deepcopy(tokenizer("bytes")), len(tokenizer("bytes"))
    tokens.add_tokens(["rafikiangu", "zuwazuwa"])
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama"))
    network.resize_token_embeddings(size + 2, mean_resizing=False)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, trainable_token_indices=[size, size + 1])
    peft.get_peft_model(network, settings).save_pretrained("lora", save_embedding_layers=False)
    with pytest.raises(ProbestoreError, match=f"the tokens {size} to {size + 1} were added"):
        stored_means("lora")
    tokens.save_pretrained("lora")
    (stored,) = stored_means("lora", sentences=["rafikiangu na zuwazuwa"])
    with torch.no_grad():
        ids = torch.tensor([[0, *tokens.encode("rafikiangu na zuwazuwa")]])
        states = torch.stack(network.eval()(input_ids=ids, output_hidden_states=True).hidden_states)
    assert_close(stored, states[:, :, 1:].mean(2).numpy())


@pytest.mark.parametrize(
    "name", ["base_model.model._orig_mod.{}", "_orig_mod.base_model.model.{}", "module.base_model.model.{}"]
)
def test_the_names_that_compiling_and_parallel_training_add_are_dropped(name, tiny, data):
    trained = adapter("lora", tiny(), "AutoModelForMaskedLM")
    rewrite_weights("lora", lambda old, weights: (name.format(old.removeprefix("base_model.model.")), weights))
    extract("lora", data, **SENTENCES)
    assert_holds("lora", trained)


def test_only_a_kind_that_can_be_merged_gets_that_advice(tiny):
    kinds = {
        "import_vectors": peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        "merge_and_unload": peft.IA3Config(task_type="CAUSAL_LM"),
    }
    for advice, settings in kinds.items():
        network = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama"))
        peft.get_peft_model(network, settings).save_pretrained(advice[:5])
        with pytest.raises(ProbestoreError, match=advice):
            stored_means(advice[:5])

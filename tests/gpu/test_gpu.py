"""Each command that runs a model, on a CUDA or MPS device, against the CPU.

`benchmarks/gpu.py` runs this file alone. It needs no network, and no library for testing but pytest.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from chatting import chat_model
from families import (
    FP8,
    SENTENCES,
    as_fp8,
    assert_close,
    edit_checkpoint,
    mean_states,
    overflow_fp16,
    plain,
    save,
    stored_means,
)
from made import value, write
from small import corpus
from two_languages import parallel_corpus, two_language_model

import probestore
from probestore import api
from probestore.extract.models.loading import checkpoints, placement

DEVICE = "cuda:0" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else ""
pytestmark = pytest.mark.skipif(not DEVICE, reason="there is no GPU")
ON_CPU = {"device": "cpu", "precision": "fp32", "store": "cpu"}
WHOLE_AND_STREAMED = pytest.mark.parametrize("max_memory", [None, "40kB"])


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    return corpus("data", languages=["swa"])


def allocated_bytes():
    return torch.mps.current_allocated_memory() if DEVICE == "mps" else torch.cuda.memory_allocated()


def table(task, name, store="features"):
    return probestore.open_store(store).table(task, name)


def generate(models, **settings):
    write(Path("p.csv"), "prompt,language\nThe market,eng\nHabari ya asubuhi,swa\n")
    api.generate(models=models, prompts="p.csv", samples=8, max_new_tokens=3, **settings)
    return table("generation", "generations", settings.get("store", "features"))["text"].to_numpy()


def erase(model, data, **settings):
    api.erase(model=model, data=data, task="pos", layers=1, seeds=1, **settings)
    return table("erasure", "losses", settings.get("store", "features")).select_dtypes("float").to_numpy()


def finetune(models, data, **settings):
    return api.finetune(models=models, data=data, tasks="pos", **{"epochs": 8, "learning_rate": 1e-2} | settings)


@pytest.mark.parametrize("family", ["bert", "llama", "gpt-neox"])
@pytest.mark.parametrize(("precision", "share"), [("fp32", 2e-3), ("fp16", 0.01), ("bf16", 0.05), ("auto", 0.01)])
def test_extract_gives_the_vectors_of_plain_transformers(family, precision, share):
    source = save(Path("model"), family)
    (stored,) = stored_means(source, device=DEVICE, precision=precision)
    assert_close(stored, mean_states(plain(source), SENTENCES), share)
    assert set(api.info()["precision"]) == {"fp16" if precision == "auto" else precision}


def test_extract_pools_words_as_the_cpu_does(data):
    poolings = ["first", "last", "mean", "first-piece"]
    given = {"models": save(Path("model"), "roberta"), "data": data, "tasks": "pos", "poolings": poolings}
    api.extract(**given, **ON_CPU)
    api.extract(**given, device=DEVICE)
    for pooling in poolings:
        found, expected = (
            probestore.open_store(name).words(split="dev", pooling=pooling) for name in ("features", "cpu")
        )
        assert_close(found.to_numpy(), expected.to_numpy(), share=0.01)


@pytest.mark.parametrize("host_bytes", [10**10, 1])
@pytest.mark.parametrize("family", ["bert", "mixtral"])
def test_extract_streams_from_the_host_and_from_disk(family, host_bytes, monkeypatch, capsys):
    source, free = save(Path("model"), family), placement.measure_free_memory
    on_cpu = stored_means(source, twin=True, **ON_CPU)
    monkeypatch.setattr(placement, "measure_free_memory", lambda on: host_bytes if on.type == "cpu" else free(on))
    streamed = stored_means(source, device=DEVICE, twin=True, max_memory="40kB")
    assert "for its weights, and needs more" in capsys.readouterr().err
    assert_close(np.array(streamed), np.array(on_cpu), share=2e-3)


@WHOLE_AND_STREAMED
def test_erase_gives_the_losses_of_the_cpu(max_memory, data):
    source = save(Path("model"), "llama", initializer_range=0.2)
    found = erase(source, data, device=DEVICE, max_memory=max_memory)
    np.testing.assert_allclose(found, erase(source, data, **ON_CPU), rtol=0.01, atol=0.02)


@WHOLE_AND_STREAMED
def test_likelihood_gives_the_bits_of_the_cpu(max_memory, data):
    source = save(Path("model"), "llama", initializer_range=0.2)
    api.likelihood(model=source, data=data, device=DEVICE, max_memory=max_memory)
    api.likelihood(model=source, data=data, **ON_CPU)
    np.testing.assert_allclose(table("likelihood", "words")["bits"], table("likelihood", "words", "cpu")["bits"], 1e-3)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_finetune_learns(family, data):
    assert value(finetune(save(Path("model"), family), data, device=DEVICE), "accuracy") > 0.9


@WHOLE_AND_STREAMED
def test_generate_writes_what_the_cpu_does(max_memory):
    source = save(Path("model"), "llama", initializer_range=0.2)
    # In 16 bits, rounding would reorder this model's many tokens of nearly equal probability.
    found = generate(source, device=DEVICE, max_memory=max_memory, precision="fp32")
    assert found.tolist() == generate(source, **ON_CPU).tolist()


@WHOLE_AND_STREAMED
def test_steer_writes_in_a_chat_template_what_the_cpu_does(max_memory):
    given = {"model": f"{chat_model()}+chat", "to": "fra", "layers": [0, 1, 2], "strength": 2, "max_new_tokens": 6}
    api.steer(**given, device=DEVICE, max_memory=max_memory, precision="fp32")
    api.steer(**given, **ON_CPU)
    found, expected = (table("steering", "continuations", store) for store in ("features", "cpu"))
    assert np.mean(found["text"] == expected["text"]) > 0.99  # Rounding can tip a draw that falls between two tokens.


@pytest.mark.parametrize("precision", ["auto", "fp16", "bf16"])
def test_steer_finds_a_planted_language(precision):
    given = {"model": two_language_model(), "data": parallel_corpus(), "to": "fra", "max_new_tokens": 12}
    assert value(api.steer(**given, device=DEVICE, precision=precision), "target_language") > 0.9


def test_an_fp8_checkpoint_needs_no_kernel_from_the_hub():
    source = save(Path("model"), "llama", intermediate_size=32)
    expected = mean_states(plain(source), SENTENCES)
    (stored,) = stored_means(edit_checkpoint(source, as_fp8, quantization_config=FP8), device=DEVICE, precision="auto")
    assert_close(stored, expected, share=0.15)  # FP8 has three bits of mantissa.


@pytest.mark.parametrize("family", ["llama", "olmo2"])
def test_a_model_that_overflows_fp16_runs_in_a_wider_type(family, data):
    source = save(Path("model"), family, overflow_fp16)
    (stored,) = stored_means(source, device=DEVICE, precision="auto")
    assert_close(stored, mean_states(plain(source), SENTENCES), share=0.05)
    assert "fp16" not in set(api.info()["precision"])
    assert np.isfinite(erase(source, data, device=DEVICE)).any()
    assert len(generate(source, device=DEVICE)) == 16


@pytest.mark.parametrize("command", ["extract", "erase", "finetune", "generate", "steer"])
def test_each_model_gives_its_memory_back_before_the_next_loads(command, data, monkeypatch):
    models = [save(Path(f"model{number}"), "llama", hidden_size=128) for number in range(3)]
    run = {
        "extract": lambda chosen: api.extract(models=chosen, data=data, tasks="pos", device=DEVICE),
        "erase": lambda chosen: erase(chosen, data, device=DEVICE),
        "finetune": lambda chosen: finetune(chosen, data, epochs=1, device=DEVICE),
        "generate": lambda chosen: generate(chosen, device=DEVICE, max_memory="900kB"),
        "steer": lambda chosen: api.steer(models=chosen, to="fra", strength=1, max_new_tokens=2, device=DEVICE),
    }[command]
    run(models[:1])  # CUDA's libraries keep workspaces from their first call.
    before, at_each_load, load = allocated_bytes(), [], checkpoints.load_weights

    def noting(*given, **options):
        at_each_load.append(allocated_bytes())
        return load(*given, **options)

    monkeypatch.setattr(checkpoints, "load_weights", noting)
    run(models[1:])
    assert len(at_each_load) >= 2
    assert max(*at_each_load, allocated_bytes()) - before < 100_000  # One of their layers takes more.

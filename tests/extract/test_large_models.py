"""Models that are larger than their budget, made tiny with a budget to match."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from accelerate.utils import OffloadedWeightsLoader
from families import SENTENCES, assert_close, mean_states, plain, save, stored_means
from made import invoke, vectors_in, write
from safetensors.torch import load_file, save_file

import probestore
from probestore import ProbestoreError, api
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.extract.models import hardware
from probestore.extract.models.loading import placement, weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime.memory_budget import MemoryBudget
from probestore.extract.models.runtime.network import Network

GB = 10**9
MANY = [" ".join(np.random.default_rng(n).choice(["na", "ya", "kwa", "ni"], 3 + n % 17)) for n in range(600)]


@pytest.fixture
def reads(monkeypatch):
    """How often each streamed weight is fetched."""
    counts, fetch = Counter(), OffloadedWeightsLoader.__getitem__
    monkeypatch.setattr(OffloadedWeightsLoader, "__getitem__", lambda *given: counts.update(given[1:]) or fetch(*given))
    return counts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "precision"),
    [
        *((family, "bf16") for family in ("bert", "llama", "mixtral", "gemma3", "deberta-v3")),
        *((family, "fp32") for family in ("gpt2", "modernbert", "mt5", "marian", "xlm", "deberta-with-convolution")),
    ],
)
def test_a_streamed_model_and_its_twin_give_the_very_same_vectors(family, precision, reads, monkeypatch, tmp_path):
    source = save(Path("model"), family, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    ordinary = stored_means(source, "ordinary", precision=precision, twin=True)
    assert not reads
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    streamed = stored_means(source, precision=precision, twin=True, max_memory="40kB")
    assert reads
    np.testing.assert_array_equal(streamed, ordinary)
    assert not np.allclose(*streamed, atol=1e-3)
    assert not list((tmp_path / "temporary").glob("probestore*"))


@pytest.mark.parametrize("family", ["llama", "modernbert"])
def test_a_twin_is_what_its_seed_gives_plain_transformers(family):
    source = save(Path("model"), family)
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(source)).eval()
    twin = stored_means(source, twin=True, max_memory="40kB")[1]
    if family == "llama":
        assert_close(twin, mean_states(network, SENTENCES))
    else:  # torch's truncated normal depends on its version. These are 2.13's, with which the first twins were made.
        np.testing.assert_allclose(twin[-1, 0, :4], TWIN_OF_MODERNBERT, atol=2e-3)


TWIN_OF_MODERNBERT = [0.3152, -0.0673, -0.3987, 0.6304]


@pytest.mark.slow
def test_one_pass_serves_every_block_and_keeps_the_budget(reads, monkeypatch):
    source, held = save(Path("model"), "llama", num_hidden_layers=6), []
    stored_means(source, "ordinary", sentences=MANY, precision="fp16")
    forward = transformers.LlamaModel.forward

    def measuring(network, **inputs):
        def measure(*_):
            held.append(sum(own.nbytes for own in network.layers.parameters() if not own.is_meta))

        if not held:
            for layer in network.layers:
                layer.mlp.register_forward_hook(measure)
        return forward(network, **inputs)

    monkeypatch.setattr(transformers.LlamaModel, "forward", measuring)
    stored_means(source, sentences=MANY, precision="fp16", max_memory="70kB")
    assert 20_000 < max(held) <= 70_000
    assert len(held) > 6 * 3
    assert set(reads.values()) == {1}
    np.testing.assert_equal(vectors_in(Path("features")), vectors_in(Path("ordinary")))


@pytest.mark.slow
def test_streaming_starts_by_itself_and_resumes(reads, monkeypatch, capsys):
    source, calls = save(Path("model"), "llama"), []
    ordinary = stored_means(source, "ordinary", sentences=MANY)
    forward = transformers.models.llama.modeling_llama.LlamaMLP.forward

    def interrupted(self, states):
        calls.append(self)
        if len(set(calls)) == 3:
            raise KeyboardInterrupt
        return forward(self, states)

    with monkeypatch.context() as cramped:
        cramped.setattr(placement, "room_for_weights", lambda *_: 100_000)
        with cramped.context() as stopping, pytest.raises(KeyboardInterrupt):
            stopping.setattr(transformers.models.llama.modeling_llama.LlamaMLP, "forward", interrupted)
            stored_means(source, sentences=MANY)
        written = {path: path.stat().st_mtime_ns for path in Path().glob("features/vectors/**/vectors/c/*/*/0")}
        np.testing.assert_array_equal(stored_means(source, sentences=MANY), ordinary)
    assert len(written) == 3 * 3
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert "on disk" in capsys.readouterr().err
    assert reads


@pytest.mark.parametrize(("family", "needed"), [("llama", 1), ("gpt-neox", 2)])
def test_later_layers_are_not_loaded(family, needed):
    source = save(Path("model"), family)
    expected, file = mean_states(plain(source), SENTENCES), Path(source, "model.safetensors")
    later = [f"layers.{number}." for number in range(needed, 3)]
    save_file({name: own.clone() for name, own in load_file(file).items() if not any(n in name for n in later)}, file)
    assert_close(*stored_means(source, layers=1), expected[1:2])
    with pytest.raises(ProbestoreError, match="lacks"):
        stored_means(source)


def test_generation_is_the_same_when_streamed(tiny, reads):
    write(Path("p.csv"), "prompt,language\nThe market,eng\nHi,eng\n")
    given = {"models": [tiny("llama")], "prompts": "p.csv", "samples": 40, "max_new_tokens": 3, "precision": "fp32"}
    api.generate(store="ordinary", **given)
    api.generate(max_memory="280kB", **given)
    assert set(reads.values()) == {3}
    pd.testing.assert_frame_equal(
        *(probestore.open_store(name).table("generation", "generations") for name in ("ordinary", "features"))
    )


def llama(size):
    dim, layers, inner = {"7b": (4096, 32, 11008), "13b": (5120, 40, 13824)}[size]
    return transformers.LlamaConfig(
        hidden_size=dim, num_hidden_layers=layers, num_attention_heads=dim // 128, intermediate_size=inner
    )


@pytest.mark.parametrize(
    ("size", "gpus", "settings", "places"),
    [
        ("7b", [80], {}, [0]),
        ("7b", [15.6], {}, [0]),
        ("7b", [15.6], {"max_memory": "6GB"}, [0, "cpu"]),
        ("13b", [15.6], {}, [0, "cpu", "disk"]),
        ("13b", [15.6, 17], {}, [0, 1]),
        ("13b", [15.6, 17], {"device": "cuda:0"}, [0, "cpu", "disk"]),
    ],
)
def test_llama_is_placed_within_each_device_s_memory(size, gpus, settings, places, monkeypatch):
    free = {"cpu": 10.5 * GB} | {number: own * GB for number, own in enumerate(gpus)}
    monkeypatch.setattr(placement, "measure_free_memory", lambda on: int(free["cpu" if on.index is None else on.index]))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(hardware, "_why_unusable", lambda device: "")
    llama(size).save_pretrained("model")
    source = ModelSource(Model("model", str(Path("model").resolve())), "", study := Study(**settings))
    skeleton = MetaModel.for_vectors(source, "fp16", None)
    placed = weights.plan(source, skeleton, torch.device("cuda:0"))
    taken = Counter()
    for name, parameter in skeleton.network.named_parameters():
        (place,) = (own for path, own in placed.device_map.items() if not path or name.startswith(f"{path}."))
        taken[place] += parameter.nbytes if "embed" not in name or placed.is_whole else 0
    assert {place for place in taken if taken[place]} == set(places)
    assert all(taken[place] <= free[place] - 2.5 * GB for place in free)
    assert taken[0] <= (study.max_memory or free[0]) - placed.streamed_layer_bytes
    assert sum(taken.values()) == pytest.approx({"7b": 13, "13b": 25.4}[size] * GB, rel=0.05)


def test_a_twin_goes_to_a_device_other_than_the_host():
    model, device = Model("model", str(Path(save(Path("model"), "bert")).resolve())), torch.device("meta")
    source = ModelSource(model, "", Study(), untrained=True)
    network = weights.load_network(source, MetaModel.for_vectors(source, "fp16", 2), device).network
    assert {tensor.device for tensor in (*network.parameters(), *network.buffers())} == {device}
    assert len(network.encoder.layer) == 2
    assert {own.dtype for name, own in network.named_parameters() if "dense" in name} == {torch.float16}


class Elsewhere(str):
    """torch reads its text. To accelerate it is another device, to which it streams as it would to a GPU."""

    __hash__ = object.__hash__

    def __eq__(self, other):
        return self is other

    def __ne__(self, other):
        return self is not other


@pytest.mark.parametrize("family", ["bert", "mt5", "gemma2"])
def test_layers_are_streamed_from_the_host(family, reads, monkeypatch):
    source, place, gpu = save(Path("model"), family), placement.plan_placement, Elsewhere("cpu")

    def as_for_a_gpu(skeleton, *given):
        placed = place(skeleton, *given)
        on_host = [*skeleton.embedding_paths, *(path for path, own in placed.device_map.items() if own == "disk")]
        return replace(placed, device_map={path: "cpu" if path in on_host else gpu for path in placed.device_map})

    monkeypatch.setattr(placement, "plan_placement", as_for_a_gpu)
    assert_close(*stored_means(source, max_memory="90kB", device="cpu"), mean_states(plain(source), SENTENCES))
    assert max(count for name, count in reads.items() if "embed" not in name and "shared" not in name) == 1


@pytest.mark.slow
def test_a_dry_run_gives_memory_from_the_configuration_alone(tiny, no_model_runs):
    llama("7b").save_pretrained("big")
    transformers.AutoTokenizer.from_pretrained(tiny("llama")).save_pretrained("big")
    no_model_runs()
    given = {"models": ["big"], "tasks": ["ner"], "languages": ["swa"], "device": "cuda:7", "dry_run": True}
    whole, half, budget = (
        api.extract(**given | own).drop_duplicates("model") for own in ({}, {"layers": 16}, {"max_memory": "4GB"})
    )
    assert whole["device_bytes"].between(13.4 * GB, 20 * GB).all()
    assert whole["device_bytes"].min() - half["device_bytes"].max() == pytest.approx(6.5 * GB, rel=0.02)
    assert (budget["device_bytes"] < 11 * GB).all()
    assert budget["temporary_bytes"].tolist() == [0, pytest.approx(14 * GB, rel=0.01)]
    printed = invoke("extract", "--model", "big", "--language", "swa", "--max-memory", "1gb", "--dry-run")
    assert "Memory for big: about" in printed
    assert not Path("features").exists()


@pytest.mark.parametrize(("typed", "size"), [("6GB", 6 * GB), (" 1.5 gb", 1.5 * GB), ("2GiB", 2**31), ("500M", GB / 2)])
def test_spellings_of_a_size(typed, size):
    assert Study(max_memory=typed).max_memory == Study(max_memory=int(size)).max_memory == size


@pytest.mark.parametrize("typed", ["6", 6, "6000", "8000.0", "1,5GB", "1500,5MB", "0GB", "-1GB", "much", "6Gbit", True])
def test_a_size_that_could_be_misread_is_refused(typed):
    with pytest.raises(ProbestoreError, match="write it like 6GB"):
        api.extract(max_memory=typed)


def test_a_block_that_is_too_long_for_one_pass_takes_several(reads, monkeypatch):
    source, waiting, states = save(Path("model"), "llama"), [], Network.iter_hidden_states
    ordinary = stored_means(source, "ordinary", sentences=MANY[:200])

    def cramped(self, batches, last):
        waiting.append(sum(batch.ids.size for batch in batches))
        if waiting[-1] > 1000:
            raise MemoryError
        return states(self, batches, last)

    monkeypatch.setattr(Network, "iter_hidden_states", cramped)
    monkeypatch.setattr(
        MemoryBudget, "for_placement", lambda placed, dim: MemoryBudget("cpu", dim, 256, round_bytes=dim * 12 * 1600)
    )
    assert_close(*stored_means(source, sentences=MANY[:200], max_memory="40kB"), *ordinary)
    assert 1000 < waiting[0] <= 1600
    assert 256 < max(waiting[1:]) <= 800


def test_a_configuration_that_names_a_narrower_type_than_the_file_rounds_nothing():
    source = save(Path("model"), "llama")
    config = Path(source, "config.json")
    config.write_text(config.read_text().replace("float32", "bfloat16"))
    np.testing.assert_array_equal(stored_means(source, max_memory="40kB"), stored_means(source, "ordinary"))

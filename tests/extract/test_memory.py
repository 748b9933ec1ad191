"""Memory that is given back, limits that are found, and what a GPU needs of the threads around it."""

import gc
import os
import threading
import weakref
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from families import save
from made import write
from small import corpus

from probestore import api
from probestore.common import host_memory
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.extract import libraries
from probestore.extract.models.hardware import CPU
from probestore.extract.models.loading import checkpoints, placement, weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import pooled_vectors

MB = 10**6


@pytest.fixture
def no_collection_by_chance():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("command", ["extract", "erase", "finetune", "generate"])
def test_each_model_is_freed_before_the_next_loads(command, monkeypatch, no_collection_by_chance):
    models = [save(Path(name), "llama") for name in ("one", "two")]
    on_words = {"data": corpus("data", languages=["swa"]), "task": "pos"}
    settings = {
        "extract": on_words | {"max_memory": "40kB"},
        "erase": on_words | {"layers": 1, "seeds": 1},
        "finetune": on_words | {"epochs": 1},
        "generate": {"languages": "eng", "samples": 1, "max_new_tokens": 1, "max_memory": "40kB"},
    }[command]
    load, loaded, alive_at_each_load = checkpoints.load_weights, [], []

    def noting(*given, **options):
        alive_at_each_load.append(sum(layer() is not None for layer in loaded))
        network = load(*given, **options)
        loaded.append(weakref.ref(network.base_model.layers[0].mlp))
        return network

    monkeypatch.setattr(checkpoints, "load_weights", noting)
    getattr(api, command)(models=models, device="cpu", **settings)
    assert len(loaded) >= 2
    assert not any(alive_at_each_load)
    assert not any(layer() for layer in loaded)


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/slurm/job_7/step_0/task_0", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu:/\n4:memory:/slurm/job_7/step_0/task_0",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_free_memory_is_what_is_left_of_a_batch_job_s_limit(membership, folder, names, monkeypatch, tmp_path):
    limit, usage, cache = names
    job = tmp_path / folder / "slurm" / "job_7"
    for level, most in ((job, 900 * MB), (job / "step_0", "max"), (job / "step_0" / "task_0", 2**63)):
        write(level / limit, f"{most}\n")
        write(level / usage, f"{700 * MB}\n")
        write(level / "memory.stat", f"anon 5\n{cache} {100 * MB}\n")
    monkeypatch.setattr(host_memory, "_MEMBERSHIP", write(tmp_path / "cgroup", membership))
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)
    assert host_memory.memory_limit() == 900 * MB
    assert placement.measure_free_memory(CPU) == 300 * MB


def test_weights_go_to_apple_s_gpu_from_one_thread(monkeypatch):
    def noting(*_, **__):
        raise InterruptedError(os.environ.get("HF_DEACTIVATE_ASYNC_LOAD"))

    source = ModelSource(Model("model", str(Path(save(Path("model"), "bert")).resolve())), "", Study())
    monkeypatch.delenv("HF_DEACTIVATE_ASYNC_LOAD", raising=False)
    monkeypatch.setattr(placement, "measure_free_memory", lambda device: 10**10)
    monkeypatch.setattr(checkpoints, "load_weights", noting)
    with pytest.raises(InterruptedError, match=r"^1$"), libraries.restoring_settings():
        weights.load_network(source, MetaModel.for_vectors(source, "fp16", None), torch.device("mps"))
    assert "HF_DEACTIVATE_ASYNC_LOAD" not in os.environ


@pytest.mark.slow
def test_the_writing_thread_keeps_to_the_gpu_that_was_named(monkeypatch):
    state, current_at_allocation = threading.local(), []

    @contextmanager
    def on_device(device):
        state.device = device
        yield
        del state.device

    def allocate(*_, **__):
        current_at_allocation.append(getattr(state, "device", torch.device("cuda:0")))
        return mock.Mock()

    cuda = mock.Mock(device=on_device, stream=lambda _: nullcontext())
    monkeypatch.setattr(pooled_vectors, "torch", SimpleNamespace(cuda=cuda, empty=allocate))
    thread = threading.Thread(target=pooled_vectors.to_host(mock.Mock(device=torch.device("cuda:1"))))
    thread.start()
    thread.join()
    assert current_at_allocation == [torch.device("cuda:1")]

"""What surrounds a store: the temporary folder, clusters, plug-ins, and names that only look like folders or models."""

import logging
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import distributed
import forking
import pandas as pd
import pytest
import scipy.sparse
import small
import training
import transformers
from made import invoke, plant_tags, write

from probestore import Analysis, ProbestoreError, api
from probestore.analysis import Needs

DASK = "probestore.analysis.engine.dask_workers"


class Constant(Analysis):
    needs = Needs("word")

    def measure(self, layer, split):
        return {"rows": len(layer.vectors(split))}


def embed_loaded(folder):
    network = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return api.embed(["na kwa"], model={"mine": (network, tokenizer)})


# For another process, which stands still once it has copied the model.
STOPPING = """
import signal, tempfile, transformers
from probestore import api
from probestore.extract.models.loading import checkpoints

def stop(*_, **__):
    copied.set()
    signal.pause()

tempfile.tempdir, checkpoints.load_weights = temporary, stop
network, tokenizer = transformers.AutoModel.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
api.embed(["na kwa"], model={"mine": (network, tokenizer)})
"""


@pytest.mark.slow
def test_the_copy_of_a_model_goes_once_its_process_is_dead_and_no_sooner(tiny, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    strangers = write(temporary / "probestore-model-notes" / "notes.txt", "mine").parent
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    copied = forking.CONTEXT.Event()
    names = {"folder": tiny(), "temporary": str(temporary), "copied": copied}
    process = forking.CONTEXT.Process(target=exec, args=(STOPPING, names))
    process.start()
    try:
        while not copied.wait(0.05):
            assert process.is_alive()
        (weights,) = temporary.glob("probestore-*/**/*.safetensors")
        (folder,) = set(temporary.glob("probestore-*")) - {strangers}
        kept = shutil.copytree(folder, temporary / "probestore-model-kept")
        embed_loaded(tiny())
        assert weights.exists()
    finally:
        process.kill()
        process.join()
    embed_loaded(tiny())
    assert set(temporary.glob("probestore-*")) == {strangers, kept}


def test_a_merged_adapter_and_a_streamed_twin_leave_no_folder(tiny, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    training.adapter(tmp_path / "adapter", tiny())
    small.extract("./adapter", small.corpus("corpus", languages=["swa"]), twin=True, max_memory="40kB")
    assert not list(temporary.glob("probestore-*"))


@contextmanager
def cluster_of(workers):
    """Its workers are threads, which start at once."""
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


def test_an_adaptive_cluster_with_no_worker_scales_up(tmp_path, monkeypatch):
    plant_tags(tmp_path / "features")
    monkeypatch.setattr(f"{DASK}._SECONDS_TO_WAIT_FOR_WORKERS", 5)
    with cluster_of(0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        assert len(api.analyse(tasks=Constant(), scheduler=cluster.scheduler_address)["constant"])
    assert not list(tmp_path.glob("features/.locks/*.run"))


def test_a_worker_with_a_copy_of_the_store_is_refused(tmp_path, monkeypatch):
    root = tmp_path / "features"
    plant_tags(root)
    copy = shutil.copytree(root, tmp_path / "copy")

    def join_with_the_copy(_):
        root.rename(tmp_path / "original")
        copy.rename(root)
        cluster.scale(1)

    # Its only message says that it waits for a worker.
    monkeypatch.setattr(f"{DASK}.say", join_with_the_copy)
    with cluster_of(0) as cluster, pytest.raises(ProbestoreError, match=r"cannot see the store.*copy"):
        api.analyse(tasks=Constant(), scheduler=cluster.scheduler_address)
    assert not list(root.glob("results/**/scores.parquet"))


def test_a_worker_that_cannot_see_the_store_later_in_the_run_reports_no_damage(tmp_path):
    root = tmp_path / "features"
    plant_tags(root)

    class Unmounting(Constant):
        def measure(self, layer, split):
            scores = super().measure(layer, split)
            if split == "test":
                shutil.rmtree(root / "vectors")
                shutil.rmtree(root / ".locks")
            return scores

        def rows(self, layer, split, scores):
            return pd.DataFrame({"metric": ["rows"], "value": [1.0], "split": [split]})

    with cluster_of(1) as cluster, pytest.raises(ProbestoreError, match=r"worker at .* cannot see the store") as raised:
        api.analyse(tasks=Unmounting(), scheduler=cluster.scheduler_address)
    assert "damage" not in str(raised.value)


def test_ridge_is_not_advised_in_place_of_itself(tmp_path, monkeypatch):
    plant_tags(tmp_path / "features")
    monkeypatch.setattr(f"{DASK}.MEMORY_LIMIT", 100_000_000)
    with pytest.raises(ProbestoreError, match="needs about") as raised:
        api.analyse(tasks="pos", probe="ridge")
    assert "--probe ridge" not in str(raised.value)


class AtRanks(Constant):
    def measure(self, layer, split):
        return {1: 0.5, 5: 0.9}


class InATable(Constant):
    def rows(self, layer, split, scores):
        return super().rows(layer, split, scores).assign(metric=5)


@pytest.mark.parametrize("analysis", [AtRanks(), InATable()])
def test_a_metric_whose_name_is_no_text_is_refused(analysis, tmp_path):
    plant_tags(tmp_path / "features")
    with pytest.raises(ProbestoreError, match="name of a metric must be text"):
        api.analyse(tasks=analysis, workers=0)
    api.analyse(tasks=Constant(), workers=0)
    assert api.report().exists()


def test_a_sparse_matrix_that_is_huge_when_dense_is_refused():
    data = pd.DataFrame({"text": [f"text {number}" for number in range(1000)], "label": ["a", "b"] * 500})
    with pytest.raises(ProbestoreError, match=r"sparse.*TruncatedSVD"):
        api.import_vectors("hashed", scipy.sparse.eye(1000, 2**40, format="csr"), data=data)


@pytest.mark.parametrize("place", ["me@laptop:x", "laptop:x", "laptop:", "me@laptop:/x", "me@[::1]:x", "my_pc:~/x"])
def test_a_folder_on_another_machine_is_refused(place, tmp_path):
    plant_tags(tmp_path / "features")
    for line in (["copy", "--to"], ["report", "--out"], ["info", "--store"]):
        with pytest.raises(ProbestoreError, match="is an address"):
            invoke(*line, place)
    assert [path.name for path in tmp_path.iterdir()] == ["features"]


@pytest.mark.parametrize("place", ["./a:b", "./run:1", "runs/at:noon", "C:x"])
def test_a_local_folder_may_have_a_colon(place, tmp_path):
    plant_tags(tmp_path / "features")
    api.copy(to=place)
    assert Path(place, "probestore.json").exists()


@pytest.mark.parametrize("call", [api.extract, api.audit, api.finetune, api.run])
@pytest.mark.parametrize("model", ["untrained-bilstm=folder", "Untrained-BiLSTM=folder", "./untrained-mine"])
def test_a_model_cannot_take_a_baseline_s_name(call, model, tiny):
    shutil.copytree(tiny(), model.rpartition("=")[2])
    with pytest.raises(ProbestoreError, match="are the baselines'"):
        call(models=model, data=small.corpus("corpus", languages=["swa"]), tasks="pos")


def test_an_analysis_may_name_a_stored_model_of_such_a_name(tmp_path):
    plant_tags(tmp_path / "features", model="untrained-mine")
    assert len(api.analyse(models="untrained-mine", tasks=Constant(), workers=0)["constant"])

"""Damage and its repair; removing and copying."""

import pandas as pd
import pytest
from made import assert_same_vectors, stamps, vectors_in

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

SMALL = {"tasks": ["pos"], "languages": ["swa"], "precision": "fp32"}


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


HARMS = {
    "deleted": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "flipped": flip,
}
GROUP = "vectors/*/*/*/dev.*.zarr/"


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "pattern",
    [
        GROUP + "vectors/c/1/0/0",
        GROUP + "zarr.json",
        GROUP + "layer/c/0",
        GROUP + "vectors/zarr.json",
        "items/*/*/dev.*",
    ],
)
def test_damage_is_never_read_and_is_named_and_repaired(pattern, harm, tiny, tmp_path):
    root = tmp_path / "features"
    api.extract(models=[tiny()], **SMALL)
    whole, words = vectors_in(root), probestore.open_store().words(split="dev").compute()
    (path,) = root.glob(pattern)
    HARMS[harm](path)
    # Either an error, or the true values from files that are whole.
    try:
        assert probestore.open_store().words(split="dev").compute().identical(words)
        assert "layer/" in pattern or "vectors/zarr" in pattern
    except ProbestoreError:
        pass
    assert api.verify()["path"].tolist() == [path.relative_to(root).as_posix()]
    assert len(api.verify()) == 1
    untouched = stamps(root, "vectors/*/*/*/t*.zarr/**/*")
    if pattern.endswith("c/1/0/0"):
        untouched |= stamps(root, "**/vectors/c/*/*/0")
    api.extract(models=[tiny()], **SMALL)
    assert api.verify().empty
    assert untouched.items() <= stamps(root).items()
    assert_same_vectors(root, whole)


@pytest.mark.parametrize("name", ["cell.json", "scores.parquet"])
def test_a_damaged_result_is_never_read_and_is_computed_again(name, store, analyse):
    before = api.results("retrieval")
    flip(next(store.glob(f"results/retrieval/scores/**/{name}")))
    with pytest.raises(ProbestoreError, match="damaged"):
        api.results("retrieval")
    assert api.verify()["cure"].tolist() == ["analyse"]
    analyse(tasks=["retrieval"])
    pd.testing.assert_frame_equal(api.results("retrieval"), before)


def test_removing_a_model_takes_its_twin_and_results_and_nothing_else(store):
    kept = api.results("pos", model="albert")
    api.remove(model="bert")
    assert set(api.info()["model"]) == {"albert", "untrained-bilstm"}
    pd.testing.assert_frame_equal(api.results("pos"), kept)
    assert "mdl" not in probestore.open_store().tasks()
    assert api.verify().empty
    api.remove(corpus="sample")
    assert list(stamps(store)) == [store / "probestore.json"]


def test_a_copy_holds_the_part_with_its_baselines_and_results(store, tmp_path, analyse):
    api.copy(to="part", model="bert", language="swa")
    assert set(api.info(store="part")["baseline"]) == {"", "twin", "bilstm"}
    pd.testing.assert_frame_equal(api.results("ner", store="part"), api.results("ner", model="bert", language="swa"))
    api.copy(to="part")
    assert_same_vectors(tmp_path / "part", vectors_in(store))
    for task in probestore.open_store().tasks():
        pd.testing.assert_frame_equal(api.results(task, store="part"), api.results(task))


def test_a_copy_never_overwrites_other_vectors(store, tiny, tmp_path):
    api.extract(models=[f"bert={tiny('albert')}"], store="theirs", **SMALL)
    before = stamps(tmp_path / "theirs")
    with pytest.raises(ProbestoreError, match="nothing was copied"):
        api.copy(to="theirs")
    assert stamps(tmp_path / "theirs") == before

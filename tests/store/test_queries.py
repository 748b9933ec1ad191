import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from made import REPOSITORY, plant, value, words_table

import probestore
from probestore import ProbestoreError, api


@pytest.mark.slow
@given(
    st.integers(1, 70), st.integers(1, 3), st.sampled_from([4, 16, 256]), st.text("aé/\\.: ሰ-", min_size=1, max_size=5)
)
def test_any_group_round_trips(tmp_path_factory, rows, depth, block_rows, model):
    root = tmp_path_factory.mktemp("store")
    vectors = np.random.default_rng(rows).normal(size=(depth, rows, 3)).astype(np.float16)
    texts = ["NA", "nan", "", "01"] * 20
    plant(root, words_table(texts[:rows]), vectors, model=model, block_rows=block_rows, empty=[rows - 1])
    words = probestore.open_store(root).words(model=model)
    np.testing.assert_array_equal(words, vectors)
    assert words["text"].to_numpy().tolist() == texts[:rows]
    (folder,) = root.glob("vectors/*/*/*/*.zarr")
    plain = xr.open_zarr(folder, consolidated=False)["vectors"]
    np.testing.assert_array_equal(plain, vectors)
    assert (plain.dims, np.flatnonzero(plain["empty"]).tolist()) == (("layer", "word", "dim"), [rows - 1])


def test_views_filter_and_read_only_what_they_need(tmp_path):
    vectors = np.arange(2 * 12 * 3).reshape(2, 12, 3)
    for language in ("swa", "xho"):
        table = words_table(list("abcdefghijkl"), pos=["NOUN"] * 4 + ["VERB", "NOUN"] * 4)
        plant(tmp_path / "features", table, vectors, language=language, block_rows=4)
    for shard in [*tmp_path.glob("**/vectors/c/0/*/0"), *tmp_path.glob("**/vectors/c/1/0/0")]:
        shard.unlink()
    store = probestore.open_store()
    np.testing.assert_array_equal(store.words(language="Swahili", layer=1, pos="VERB")[0], vectors[1, 4::2])
    frame = store.frame(layer=1, pos="VERB").compute()
    assert frame["language"].tolist() == ["swa"] * 4 + ["xho"] * 4
    np.testing.assert_array_equal(frame.filter(like="dim_"), np.tile(vectors[1, 4::2], (2, 1)))
    assert store.frame(layer=0)["text"].compute().tolist() == list("abcdefghijkl") * 2
    with pytest.raises(ProbestoreError, match="damaged or missing"):
        store.words(language="swa", layer=0).compute()


def test_wrong_names_list_what_is_there(studied):
    store = probestore.open_store(studied)
    with pytest.raises(ProbestoreError, match=r"no language 'zul'.*eng, fra, swa"):
        store.words(model="bert", language="zul")
    with pytest.raises(ProbestoreError, match=r"Say which model.*albert, bert"):
        store.words(language="swa", split="dev")
    with pytest.raises(ProbestoreError, match=r"no table 'nothing'.*umap"):
        store.table("language", "nothing")
    assert "<table" in store._repr_html_()


def test_a_store_holds_no_absolute_path_and_opens_with_plain_pandas(studied):
    for path in (path for path in studied.rglob("*") if path.suffix in (".json", ".parquet")):
        assert str(studied.parents[1]).encode() not in path.read_bytes()
    assert {"sentence", "text", "pos", "ner"} <= set(pd.read_parquet(next(studied.glob("items/*/*/dev.word.*"))))


def test_a_format_1_store_opens_whole_and_a_newer_one_is_refused(tmp_path):
    root = shutil.copytree(REPOSITORY / "tests/store/format-1", tmp_path / "features")
    store = probestore.open_store()
    assert api.verify().empty
    words = store.words(split="test")
    assert words["text"].to_numpy().tolist() == ["mtoto", "anasoma"] * 4
    np.testing.assert_array_equal(words[1, :2], [[1, 0], [0, 1]])
    assert value(store.results("pos", best=True), "accuracy") == 1
    assert len(store.predictions("pos")) == 16
    (root / "probestore.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(ProbestoreError, match="Upgrade probestore"):
        probestore.open_store()

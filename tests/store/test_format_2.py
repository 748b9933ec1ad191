"""A store of format 2, with every kind of thing that the format added. Run this file to make its archive."""

import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from released import unpack
from small import analyse, corpus, extract

import probestore
from probestore import ProbestoreError, api

ARCHIVE = Path(__file__).with_name("format-2.tar.xz")


def make():
    from tiny import build

    Path("study.toml").write_text("[task.tag]\ncolumn = 'pos'")
    for seed, labels in ((0, 0), (1, 0), (1, 1)):
        model = build(Path(f"run{seed}/final"), seed=seed, hidden_size=4)
        extract(model, corpus("data", labels=labels, languages=["swa"]), tasks="tag", layers="1")
        analyse("tag")
    api.results("tag").to_csv("results.csv", index=False)
    api.prune(vectors=True)
    extract(model, "data", tasks="tag", layers="2", splits="test")
    shutil.rmtree("features/.locks")
    with tarfile.open(ARCHIVE, "w:xz") as packed:
        for name in ("features", "results.csv"):
            packed.add(name)


def test_it_opens_whole(tmp_path):
    store = probestore.open_store(unpack(ARCHIVE, tmp_path))
    assert api.verify().empty
    pd.testing.assert_series_equal(store.results("tag")["value"], pd.read_csv("results.csv")["value"])
    assert store.words(split="test").shape == (1, 72, 4)
    assert store.pruned()["layers"].tolist() == [(1,)] * 3
    assert store.set_aside()[["groups", "cells"]].sum().tolist() == [3, 4]
    # Its probes are of an earlier method, so new ones need the vectors. The old scores stay meanwhile.
    with pytest.raises(ProbestoreError, match="This brings them back"):
        analyse("tag", layers="1")
    pd.testing.assert_series_equal(store.results("tag")["value"], pd.read_csv("results.csv")["value"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make()

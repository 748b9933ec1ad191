"""Kills, a full disk, and processes that write at once. PROBESTORE_KILLS sets how many kills."""

import os
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
from killing import kill, start, wait_for
from made import assert_same_vectors, conll, stamps, vectors_in, write

from probestore import api

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("PROBESTORE_KILLS", 2))
# Each kill lands at a random share of an uninterrupted run's time; one more is a Ctrl-C.
SIGNALS = [signal.SIGKILL] * KILLS + [signal.SIGINT]
SHARDS = "vectors/**/vectors/c/*/*/0"


@pytest.fixture(scope="module")
def given(tmp_path_factory, tiny):
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for language in ("swa", "xho"):
        for split, size in (("train", 1700), ("dev", 50), ("test", 50)):
            sentences = random.choice(["na", "kwa", "ya", "the", "of", "and"], (size, 11)).tolist()
            write(folder / language / f"{split}.txt", conll(sentences))
    return {"models": [tiny()], "data": folder, "precision": "fp32"}


@pytest.fixture(scope="module")
def whole(tmp_path_factory, given):
    root = tmp_path_factory.mktemp("whole") / "features"
    process = start("extract", store=root, **given)
    began = wait_for(process, root)
    process.join()
    return root, time.monotonic() - began


def test_extraction_recovers_from_kills(given, whole, tmp_path):
    random, interrupted = np.random.default_rng(0), 0
    for attempt, number in enumerate(SIGNALS):
        root = tmp_path / f"store-{attempt}"
        wait_for(process := start("extract", store=root, **given), root)
        time.sleep(random.random() * 0.85 * whole[1])
        kill(process, number)
        interrupted += process.exitcode != 0
        if (root / "probestore.json").exists():
            assert api.verify(store=root).empty
        before = stamps(root, SHARDS)
        api.extract(store=root, **given)
        assert before.items() <= stamps(root, SHARDS).items()
        assert_same_vectors(root, vectors_in(whole[0]))
        assert not list(root.glob("vectors/**/*.partial"))
    print(f"{interrupted} of {len(SIGNALS)} signals landed before the end")
    assert interrupted


def test_analysis_recovers_from_kills(whole, tmp_path, analyse):
    settings = {"tasks": ["pos"], "seeds": 2, "probe": {"max_epochs": 3}}
    reference = shutil.copytree(whole[0], tmp_path / "reference")
    process = start("analyse", store=reference, workers=1, **settings)
    began = wait_for(process, reference / "results")
    process.join()
    seconds, random, unfinished = time.monotonic() - began, np.random.default_rng(0), 0
    for attempt, number in enumerate(SIGNALS):
        root = shutil.copytree(whole[0], tmp_path / f"store-{attempt}")
        wait_for(process := start("analyse", store=root, workers=1, **settings), root / "results")
        time.sleep(random.random() * 0.6 * seconds)
        kill(process, number)
        unfinished += len(list(root.glob("results/pos/scores/*/*/*/[!.]*"))) < 6
        assert api.verify(store=root).empty
        before = stamps(root, "results/*/*/*/*/*/[!.]*/*")
        analyse(store=root, **settings)
        assert before.items() <= stamps(root).items()
        pd.testing.assert_frame_equal(api.results("pos", store=root), api.results("pos", store=reference))
    print(f"{unfinished} of {len(SIGNALS)} signals landed before the end")
    assert unfinished


def test_a_write_that_fails_for_lack_of_room_loses_nothing(given, whole, tmp_path):
    process = start("extract", largest_file=100_000, store=tmp_path / "features", **given)
    process.join()
    assert process.exitcode == 1
    assert api.verify().empty
    api.extract(**given)
    assert_same_vectors(tmp_path / "features", vectors_in(whole[0]))


@pytest.mark.parametrize(
    "shards", [["1/4", "2/4", "3/4", "4/4"], [None, None]], ids=["four shards", "the same work twice"]
)
def test_concurrent_writers_give_the_store_of_one(shards, given, whole, tmp_path):
    processes = [start("extract", store=tmp_path / "features", shard=shard, **given) for shard in shards]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(shards)
    assert api.verify().empty
    assert_same_vectors(tmp_path / "features", vectors_in(whole[0]))

"""Readers take no lock, so a whole write can fall between any two of their steps."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from interleaving import outcomes
from made import plant, words_table
from small import analyse, corpus, extract

import probestore
from probestore import ProbestoreError, api
from probestore.common.errors import DamageError
from probestore.store.vectors import arrays, groups
from probestore.store.vectors.writer import GroupWriter

ROOT = Path("features")
VECTORS = np.arange(3 * 8 * 2, dtype=np.float16).reshape(3, 8, 2)  # Layer, word, dim.


def fill(group, layers, publish=True):
    writer = GroupWriter(ROOT, group, layers)
    writer.begin()
    for block, own in writer.missing_layers().items():
        writer.write(block, own, VECTORS[own, group.block(block)], [], {})
    if publish:
        writer.publish()


def refill_in_another_order(group):
    api.prune(vectors=True)
    fill(group, [1])
    fill(group, [0, 2])


def begin_to_refill(group):
    api.prune(vectors=True)
    fill(group, [0, 2], publish=False)


def remove(group):
    api.remove(model=group.model)


def remove_and_begin_again(group):
    remove(group)
    fill(replace(group, layers=[]), [0, 2], publish=False)


@pytest.mark.parametrize("reader", ["view", "analysis"])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (refill_in_another_order, None),
        (begin_to_refill, "were pruned"),
        (remove, "has been removed"),
        (remove_and_begin_again, "has been removed"),
    ],
)
def test_a_layer_is_read_rightly_or_is_said_to_have_gone(reader, write, message):
    plant(ROOT, words_table(list("abcdefgh")), VECTORS, block_rows=4)
    (group,) = groups.read_all_groups(ROOT)
    view = probestore.open_store().words(layer=1)[0].data
    reads = {"view": partial(view.compute, scheduler="sync"), "analysis": partial(arrays.read_layer, ROOT, group, 1)}
    found = outcomes(ROOT, reads[reader], partial(write, group))
    for outcome in found:
        if isinstance(outcome, ProbestoreError):
            assert message
            assert message in str(outcome)
        else:
            np.testing.assert_array_equal(outcome, VECTORS[1])
    assert isinstance(found[0], ProbestoreError) == bool(message)


def test_a_view_whose_group_lost_its_description_names_the_damage():
    plant(ROOT, words_table(list("abcdefgh")), VECTORS)
    view = probestore.open_store().words(layer=1)
    next(ROOT.glob("vectors/*/*/*/*.zarr/zarr.json")).unlink()
    with pytest.raises(DamageError, match=r"zarr\.json is damaged or missing"):
        view.compute()


def test_verify_finds_no_fault_in_what_is_removed_beside_it():
    plant(ROOT, words_table(list("abcdefgh")), VECTORS[:1])
    for faults in outcomes(ROOT, api.verify, partial(api.remove, model="m")):
        assert faults.empty


def rows(frame):
    return set(frame.astype(str).itertuples(index=False, name=None))


def copied(store):
    shutil.rmtree("copy", ignore_errors=True)
    api.copy(to="copy", vectors=False)
    return rows(probestore.open_store("copy").pruned().drop(columns="settings"))


QUERIES = {
    "info": lambda store: rows(api.info()),
    "sizes": lambda store: set(api.prune(vectors=True, dry_run=True)["model"]),
    "pruned": lambda store: rows(store.pruned()),
    "words": lambda store: {store.words(split="dev").shape},
    "frame": lambda store: set(store.frame(split="dev").columns),
    "declaration": lambda store: {store.declaration("pos").name},
    "results": lambda store: rows(store.results("pos")),
    "predictions": lambda store: rows(store.predictions("pos")),
    "probe": lambda store: {tuple(store.probe("pos").predict(np.eye(32)))},
    "copy": copied,
}


@pytest.mark.slow
@pytest.mark.parametrize("query", QUERIES)
def test_a_query_beside_a_removal_gives_what_was_stored_and_sees_no_damage(query, runs, caplog):
    extract(runs[0], corpus("data", languages=["swa"]), layers="0")
    analyse()
    read = partial(QUERIES[query], probestore.open_store())
    *disturbed, whole = outcomes(ROOT, read, partial(api.remove, model="final"))
    for outcome in disturbed:
        assert not isinstance(outcome, DamageError)
        assert isinstance(outcome, ProbestoreError) or outcome <= whole
    assert "Removed" in caplog.text
    assert "probestore verify" not in caplog.text

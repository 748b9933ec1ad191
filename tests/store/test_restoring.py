"""A version that was set aside comes back by its hash, under its own name or a new one, with none of its files."""

import shutil
from pathlib import Path

import pytest
from made import invoke, said, stamps
from small import analyse, corpus, extract, overwrite, same

import probestore
from probestore import ProbestoreError, api

ONE = {"languages": "swa", "layers": "0,1"}


def hashes():
    return sorted(set(" ".join(probestore.open_store().set_aside()["versions"]).split()))


@pytest.fixture
def both(runs):
    """The scores of `best`, before and after a training job overwrote it. Its folder is gone."""
    shutil.copytree(runs[0], "best")
    scores = []
    for source in runs:
        overwrite("best", source)
        extract("./best", corpus("data"), twin=True, **ONE)
        analyse(["pos", "mdl"])
        scores.append(api.results("pos"))
    shutil.rmtree("best")
    return scores


def test_earlier_weights_come_back(both, caplog):
    (earlier,) = hashes()
    assert f"probestore restore {earlier}" in "".join(record.message for record in caplog.get_records("setup"))
    assert earlier in said("info")
    invoke("restore", earlier)
    same(api.results("pos"), both[0])
    api.restore(hashes())
    same(api.results("pos"), both[1])
    with pytest.raises(ProbestoreError, match=f"Choose from: {earlier}"):
        api.restore("")


def test_earlier_weights_take_a_name_of_their_own(both):
    with pytest.raises(ProbestoreError, match="already"):
        api.restore(hashes(), name="best")
    invoke("restore", *hashes(), "--as", "early")
    same(api.results("pos", model="early"), both[0].assign(model="early"))
    same(api.results("pos", model="best"), both[1])
    assert len(probestore.open_store().predictions("pos", model="early"))
    assert probestore.open_store().set_aside().empty
    assert api.verify().empty
    before = stamps(Path("features/results"))
    analyse(["pos", "mdl"])
    assert stamps(Path("features/results")) == before


def test_an_earlier_text_comes_back_with_all_its_splits(runs):
    scores = []
    for text in (0, 1):
        extract(runs[0], corpus("data", text), layers=1)
        scores.append(analyse()["pos"])
    api.restore(hashes())
    same(api.results("pos", best=True), scores[0])

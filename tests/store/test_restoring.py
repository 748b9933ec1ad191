"""A version that was set aside comes back by its hash, under its own name or a new one, with none of its files."""

import shutil
import tomllib
from pathlib import Path

import pytest
from made import invoke, said, stamps
from small import analyse, corpus, extract, overwrite, same

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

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


@pytest.mark.parametrize("name", [None, "early"])
def test_a_folder_that_holds_other_weights_now_is_never_given_for_the_earlier_ones(name, both):
    api.restore(hashes(), name=name)
    models = {}
    for study in api.report().parent.glob("data/*.toml"):
        assert "not recorded" not in study.read_text()
        models |= tomllib.loads(study.read_text())["model"]
    assert models[name or "best"]["path"] == "PATH_TO_FILL_IN"
    assert not name or models["best"]["path"].endswith("../best")
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match=f"Add --model {name or 'best'}=PATH"):
        probestore.open_store().words(name or "best", split="test")

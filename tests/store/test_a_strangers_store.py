"""No name in a store reaches outside it, and nothing in it runs, even where its checksums are right."""

import json
import zlib
from pathlib import Path

import pytest
from made import plant_layers, stamps, write
from small import QUICK

from probestore import ProbestoreError, api, open_store
from probestore.store import checksums

ROOT = Path("features")
OUTSIDE = "../../../../../../../../outside/private"


@pytest.fixture
def outside():
    """A store, and beside it a table with a right checksum that is none of its business."""
    plant_layers(ROOT, [0.3], train=200)
    api.analyse(seeds=1, **QUICK)
    write(Path("outside/notes.txt"), "mine")
    Path("outside/private.parquet").write_bytes(next(ROOT.glob("results/pos/scores/**/scores.parquet")).read_bytes())
    before = stamps(Path("outside"))
    yield
    assert stamps(Path("outside")) == before


def edit(pattern, change):
    for path in ROOT.glob(pattern):
        content = checksums.read_json(path)
        change(content["attributes"])
        checksums.write_json(path, content)


def test_a_result_s_table_cannot_be_a_file_outside(outside):
    edit("results/pos/scores/**/cell.json", lambda record: record["tables"].append(OUTSIDE[3:]))
    with pytest.raises(ProbestoreError, match="damaged"):
        open_store().table("pos", OUTSIDE[3:])
    api.copy(to="copy")
    assert not list(Path("copy").rglob("private*"))
    assert len(api.verify())


def test_a_result_cannot_refer_to_one_outside(outside):
    edit("results/pos/scores/**/cell.json", lambda record: record["notes"].update(fits=["../outside/result"]))
    with pytest.raises(ProbestoreError, match="outside that store"):
        open_store().predictions("pos")


@pytest.mark.parametrize("name", ["../../outside/study.toml", "/outside.toml", "..\\outside.toml", "C:outside.toml"])
def test_vectors_cannot_name_settings_outside(outside, name):
    edit("vectors/**/test.*.zarr/zarr.json", lambda record: record.update(settings={name: {}}))
    assert "test" not in set(api.info()["split"])
    api.copy(to="deep/copy")
    assert [path.name for path in Path("deep").iterdir()] == ["copy"]


@pytest.mark.parametrize(
    "entries",
    [
        {"sizes": {"../outside/notes.txt": 0}},
        {"spans": {"probestore.json": ["../outside/notes.txt", 0, 4, ""]}},
        {"children": {"vectors": ["/etc/hostname", 0, 4, ""]}},
    ],
)
def test_an_index_cannot_name_a_file_outside(outside, entries, tmp_path):
    header = {"layout": 1, "sizes": {}, "spans": {}, "children": {}} | entries
    write(Path("published/probestore-index.bin"), "").write_bytes(zlib.compress(json.dumps(header).encode() + b"\n"))
    for call in (lambda: open_store("published"), lambda: api.copy(to="published")):
        with pytest.raises(ProbestoreError, match="probestore did not write it"):
            call()


def test_prune_follows_no_link_to_other_files(outside):
    backup = write(Path("backups/20240101120000/thesis.tex"), "mine")
    (ROOT / "damaged").symlink_to("../backups")
    api.prune()
    assert backup.exists()


@pytest.mark.slow
def test_a_store_cannot_choose_code_files_or_a_service_for_a_model(tiny, service, monkeypatch):
    import transformers

    api.extract(model=tiny(), task="topic", language="swa", layers=[1])
    api.analyse(seeds=1, **QUICK)
    expected = api.predict("topic", "Habari za asubuhi")
    for path in ROOT.glob("settings/bert.*"):
        text = path.read_text().rpartition("# probestore")[0]
        options = 'trust_remote_code = true\ntokenizer_file = "../outside.json"\n'
        checksums.write_commented(path, f"trust_remote_code = true\n{text}\n[model.bert.tokenizer]\n{options}")
    calls = []
    load = transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *a, **k: calls.append(k) or load(*a, **k))
    assert api.predict("topic", "Habari za asubuhi").equals(expected)
    assert calls and not any(call.get("trust_remote_code") or "tokenizer_file" in call for call in calls)

    api.prune(vectors=True)
    with pytest.raises(ProbestoreError) as raised:
        open_store().sentences("bert", split="test")
    assert "probestore extract" in str(raised.value) and "--study" not in str(raised.value)

    edit(
        "probestore-holders.json", lambda record: record["models"]["bert"][0].update(folder="", source="openai:theirs")
    )
    for call in (lambda: api.predict("topic", "Siri yangu", model="bert"), lambda: api.embed("Siri yangu")):
        with pytest.raises(ProbestoreError, match="is a service"):
            call()
    assert service.requests == []
    edit("probestore-holders.json", lambda record: record["models"]["bert"][0].update(source=f"work/../..{tiny()}"))
    with pytest.raises(ProbestoreError, match="does not know where bert is"):
        api.predict("topic", "Siri yangu")

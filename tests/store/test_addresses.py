"""Stores at an address: uploading, reading and bringing down, against a real S3 server and a stand-in for the hub."""

import json
import pickle
import threading
import uuid
from dataclasses import replace
from pathlib import Path

import fsspec
import killing
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from huggingface_hub import constants
from made import invoke, plant, plant_layers, said, stamps, words_table, write
from object_stores import KEY, SECRET, Proxy, WritableHub, copy_in, minio, s3_environment
from pandas.testing import assert_frame_equal
from servers import serving
from small import QUICK

from probestore import ProbestoreError, api, open_store
from probestore.store.published import transport
from probestore.store.results import result_folders

ROOT = Path("features")
HEAD = "probestore-index.bin"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(transport, "_SECONDS_BETWEEN_TRIES", (0, 0))


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture
def s3(port, monkeypatch):
    proxy = Proxy(port)
    with serving(proxy.handler()) as endpoint:
        proxy.environment = s3_environment(endpoint)
        for name, text in proxy.environment.items():
            monkeypatch.setenv(name, text)
        monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
        proxy.address = f"s3://bucket/{uuid.uuid4().hex}"
        yield proxy


@pytest.fixture
def hub(monkeypatch):
    running = WritableHub()
    with serving(running.handler()) as endpoint:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        monkeypatch.setenv("HF_TOKEN", running.token)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running


@pytest.fixture
def address():
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def probed():
    """Two models of three layers, with their scores."""
    plant_layers(ROOT, [2, 0.3, 1], "a", train=300)
    plant_layers(ROOT, [2, 1, 0.5], "b", train=300, seed=1)
    api.analyse(seeds=1, **QUICK)


def plant_wide(rows=1025, layers=3, language="swa"):
    vectors = np.random.default_rng(0).normal(size=(layers, rows, 512)).astype(np.float16)
    table = words_table([f"word{number}" for number in range(rows)])
    plant(ROOT, table, vectors, model="wide", language=language, block_rows=2048)
    return vectors


def objects(address):
    file_system, root = fsspec.url_to_fs(address, skip_instance_cache=True)
    return file_system, file_system.find(root, detail=True)


def assert_same_answers(address, root=ROOT, models=("a", "b")):
    theirs, ours = open_store(address), open_store(root)
    assert theirs.tasks() == ours.tasks() != []
    for task in ours.tasks():
        assert_frame_equal(theirs.results(task), ours.results(task))
    assert_frame_equal(theirs.catalog(), ours.catalog())
    assert_frame_equal(theirs.predictions("pos"), ours.predictions("pos"))
    assert_frame_equal(api.compare("pos", models, store=address), api.compare("pos", models, store=root))
    words = {"model": models[0], "language": "swa", "split": "train"}
    assert theirs.words(**words).compute().identical(ours.words(**words).compute())
    assert api.verify(store=address).empty


@pytest.mark.slow
def test_an_upload_that_is_killed_shows_nothing_and_resumes_and_then_gives_the_same_answers(s3, store):
    midway = threading.Event()

    def stall_after_some_packs(number, method, path):
        if method == "PUT" and len(s3.paths("PUT")) > 4:
            midway.set()
            return 503

    s3.fail = stall_after_some_packs
    process = killing.start(copy_in, environment=s3.environment, store=store, to=s3.address)
    while not midway.wait(0.01):
        assert process.is_alive()
    killing.kill(process)
    s3.reset()
    _, sent_before = objects(s3.address)
    assert sent_before
    with pytest.raises(ProbestoreError, match="There is no store at"):
        open_store(s3.address)

    api.copy(to=s3.address)
    sent_after = [path.removeprefix("/") for path in s3.paths("PUT")]
    assert sent_before.keys().isdisjoint(sent_after) and sent_after[-1].endswith(HEAD)
    assert objects(s3.address)[1].keys() == {*sent_before, *sent_after}
    assert_same_answers(s3.address, models=("bert", "albert"))

    api.copy(to="folder")  # As any copy does, it leaves out the user's paths, which a report would give.
    pages = [
        api.report(store=place, out=f"report{at}", task="pos,topic") for at, place in enumerate(["folder", s3.address])
    ]
    assert pages[0].read_bytes() == pages[1].read_bytes()
    for path in stamps(Path("report0"), "tables/*"):
        assert path.read_bytes() == Path("report1", "tables", path.name).read_bytes()

    s3.reset()
    assert "has all of this already" in said("copy", "--to", s3.address)
    assert not s3.paths("PUT")


@pytest.mark.slow
def test_a_query_fetches_only_its_chunks(s3):
    vectors = plant_wide()
    plant_wide(language="hau")
    api.copy(to=s3.address)
    s3.reset()
    store = open_store(s3.address)
    np.testing.assert_array_equal(store.words(language="swa", layer=1)[0], vectors[1])
    assert vectors[1].nbytes < s3.bytes_down < 1.05 * vectors[1].nbytes  # Its last chunk is nearly all padding.

    one_chunk = vectors[2, :256].nbytes
    for lazy, row in (
        (store.words(language="swa", layer=2, text="word300"), 300),
        (store.words(language="swa").isel(layer=[2], word=slice(600, 601)), 600),
    ):
        s3.reset()
        np.testing.assert_array_equal(lazy.to_numpy()[0, 0], vectors[2, row])
        assert s3.bytes_down < 1.01 * one_chunk


def multiply_results(count):
    """Give each score copies under other languages' names, 13 to a partition."""
    scores = [entry for entry in result_folders.read_undamaged(ROOT.resolve()) if entry.result.part == "scores"]
    for number in range(count):
        entry = scores[number % len(scores)]
        slot = entry.slot.at(model="a", language=f"l{number // 13}", layer=number % 13)
        replace(entry, result=replace(entry.result, slot=slot)).copy_to(ROOT.resolve())


@pytest.mark.slow
def test_many_results_take_few_requests_and_few_files(s3, probed):
    """`benchmarks/addresses.py` has the same with 20,000 results."""
    multiply_results(800)
    api.copy(to=s3.address)
    assert len(s3.paths("PUT")) < 50
    for line in (["results", "--task", "pos", "--format", "csv"], ["results", "--task", "pos"], ["info"]):
        s3.reset()
        assert invoke(*line, "--store", s3.address) == invoke(*line)
        assert len(s3.requests) < 30
    s3.reset()
    api.copy(store=s3.address, to="down", vectors=False)
    assert len(s3.requests) < 70
    assert_frame_equal(api.results("pos", store="down"), api.results("pos"))


def read_everything(address):
    store = open_store(address)
    return (
        invoke("results", "--task", "pos", "--store", address),
        invoke("info", "--store", address),
        store.predictions("pos", model="a").to_csv(),
        store.words("b", split="dev", layer=1).to_numpy().tobytes(),
        api.verify(store=store.path).to_csv(),
    )


@pytest.mark.slow
@pytest.mark.parametrize("failure", [500, 503, "cut"])
def test_a_failure_that_passes_is_tried_again(s3, probed, failure):
    expected = read_everything(ROOT)
    s3.fail = lambda number, method, path: None if number % 5 else failure
    api.copy(to=s3.address)
    assert read_everything(s3.address) == expected
    assert len(s3.requests) > 40


@pytest.mark.slow
def test_a_lasting_failure_at_any_moment_gives_an_error_and_never_part_of_an_answer(probed, address, monkeypatch):
    api.copy(to=address)
    file_system = type(objects(address)[0])
    real_open = file_system._open
    count = {"left": 0}

    def open_or_fail(self, path, *arguments, **keywords):
        count["left"] -= 1
        if -3 <= count["left"] < 0:  # One request and its retries. Those after it would succeed.
            raise ConnectionResetError("reset by peer")
        return real_open(self, path, *arguments, **keywords)

    monkeypatch.setattr(file_system, "_open", open_or_fail)
    for line in (["results", "--task", "pos"], ["info"], ["verify"], ["compare", "--task", "pos", "--model", "a,b"]):
        count["left"] = 1000
        invoke(*line, "--store", address)
        needed = 1000 - count["left"]
        assert needed > 3
        for moment in range(0, needed, needed // 12 + 1):
            count["left"] = moment
            with pytest.raises(ProbestoreError, match=r"cannot be reached \(reset by peer\)"):
                invoke(*line, "--store", address)


@pytest.mark.slow
def test_wrong_credentials_a_dead_server_and_a_missing_bucket_each_give_one_message(s3, probed, monkeypatch):
    output = said("copy", "--to", s3.address)
    file_system, found = objects(s3.address)
    assert not any(
        secret in output or secret.encode() in file_system.cat(path) for path in found for secret in (KEY, SECRET)
    )
    assert SECRET.encode() not in pickle.dumps(open_store(s3.address).path)

    with pytest.raises(ProbestoreError, match="create its bucket"):
        api.copy(to="s3://no-such-bucket/study")
    s3.fail = lambda *_: 500
    with pytest.raises(ProbestoreError, match="cannot be reached"):
        api.results("pos", store=s3.address)
    s3.reset()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    for call in (lambda: api.results("pos", store=s3.address), lambda: api.copy(to=s3.address)):
        with pytest.raises(ProbestoreError, match=r"refused access.*AWS_SECRET_ACCESS_KEY"):
            call()
    assert not s3.paths("PUT")


@pytest.mark.slow
def test_a_public_bucket_needs_no_credentials(s3, probed, monkeypatch):
    api.copy(to=s3.address)
    everyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {"Version": "2012-10-17", "Statement": [everyone | {"Resource": f"arn:aws:s3:::{s3.address[5:]}/*"}]}
    objects(s3.address)[0].call_s3("put_bucket_policy", Bucket="bucket", Policy=json.dumps(policy))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert_frame_equal(api.results("pos", store=s3.address), api.results("pos"))


@pytest.mark.slow
def test_the_hub_gets_a_private_repository_in_few_commits(hub, probed, monkeypatch):
    address = f"hf://datasets/{hub.name}"
    vectors = plant_wide(layers=8)
    hub.fail = lambda number, method, path: 400 if "/commit/" in path and hub.commits else None
    with pytest.raises(ProbestoreError, match="cannot be reached"):
        api.copy(to=address)
    assert hub.created["type"] == "dataset" and (hub.created.get("private") or hub.created["visibility"] == "private")
    with pytest.raises(ProbestoreError, match="There is no store at"):
        open_store(address)

    hub.reset()
    api.copy(to=address)
    assert len(hub.commits[0]) > 8 and hub.commits[1:] == [[HEAD]]
    assert_same_answers(address)
    hub.reset()
    np.testing.assert_array_equal(open_store(address).words("wide", layer=5)[0], vectors[5])
    assert hub.bytes_down < 1.05 * vectors[5].nbytes

    monkeypatch.setenv("HF_TOKEN", "hf_a_wrong_token")
    for call in (lambda: open_store(address), lambda: api.copy(to=address)):
        with pytest.raises(ProbestoreError, match="credentials") as raised:
            call()
        assert "hf_a_wrong_token" not in str(raised.value)


@pytest.mark.slow
def test_uploads_add_up_and_a_reader_keeps_what_it_opened(probed, address):
    api.copy(to=address, model="a", layers=2)
    earlier = open_store(address)
    before = objects(address)[1]
    api.copy(to=address, model="b")
    api.copy(to=address, model="a")
    assert_same_answers(address)
    assert before.keys() < objects(address)[1].keys()
    assert set(earlier.results("pos")["model"]) == {"a"}
    assert earlier.words(split="test").compute().identical(open_store().words("a", split="test", layer=2).compute())

    plant_layers(Path("other"), [1], "a", train=200)
    after = objects(address)[1].keys()
    with pytest.raises(ProbestoreError, match=f"{address} already holds .* other text"):
        api.copy(store="other", to=address)
    assert objects(address)[1].keys() == after


@pytest.mark.slow
def test_an_upload_that_meets_another_does_not_undo_it(probed, address, monkeypatch):
    real_upload = transport.Transport.upload

    def upload_after_a_rival(self, paths):
        monkeypatch.setattr(transport.Transport, "upload", real_upload)
        api.copy(to=address, model="b")
        real_upload(self, paths)

    monkeypatch.setattr(transport.Transport, "upload", upload_after_a_rival)
    with pytest.raises(ProbestoreError, match="Another copy has changed"):
        api.copy(to=address, model="a")
    api.copy(to=address, model="a")
    assert_same_answers(address)


@pytest.mark.slow
def test_a_part_comes_down_and_is_analysed_with_no_flags(probed, address):
    api.copy(to=address)
    plant_layers(Path("shallow"), [1], "c", train=300)
    api.copy(store="shallow", to=address)
    assert "left out: c on made" in said("copy", "--store", address, "--to", "part", "--layers", "1")
    assert set(api.info(store="part")["layers"]) == {(1,)}
    assert_frame_equal(api.results("pos", store="part"), api.results("pos"))
    for root in ("part", ROOT):
        api.analyse(store=root, probe="linear", seeds=1, workers=0, layers=None if root == "part" else [1])
    assert_frame_equal(api.results("pos", store="part", probe="linear"), api.results("pos", probe="linear"))
    with pytest.raises(ProbestoreError, match=r"no layer '7' here. Choose from: 0, 1, 2"):
        api.copy(store=address, to="none", layers=7)


def test_damage_at_an_address_is_never_read_as_data_and_a_lost_pack_is_sent_again(address):
    vectors = plant_wide(layers=1)
    api.copy(to=address)
    file_system, found = objects(address)
    for path in sorted(found):
        whole = file_system.cat(path)
        flipped = bytearray(whole)
        flipped[len(whole) // 3] ^= 1
        for spoil in (lambda: file_system.pipe(path, bytes(flipped)), lambda: file_system.rm(path)):  # noqa: B023
            spoil()
            with pytest.raises(ProbestoreError, match=r"damaged|There is no store"):
                store = open_store(address)
                store.tasks()
                store.words().compute()
        file_system.pipe(path, whole)

    largest = max(found, key=lambda path: found[path]["size"])
    file_system.rm(largest)
    assert api.verify(store=address)["cure"].tolist() == ["copy"]
    api.copy(to=address)
    np.testing.assert_array_equal(open_store(address).words(), vectors)


def test_an_upload_clears_away_a_killed_one_s_files_and_not_a_running_one_s(address, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    _, running = (write(tmp_path / f"probestore-upload-{name}" / ".lock", "") for name in "ab")
    plant_wide(rows=10)
    with FileLock(running):
        api.copy(to=address)
        assert list(tmp_path.glob("probestore-upload-*")) == [running.parent]


@pytest.mark.parametrize("name", ["thesis.tex", "data/train.txt", HEAD, "probestore.json"])
def test_an_address_with_other_files_is_left_alone(address, name):
    plant_wide(rows=10)
    file_system, _ = objects(address)
    file_system.pipe(f"{address}/{name}", b"mine")
    with pytest.raises(ProbestoreError, match=r"did not (upload|write)"):
        api.copy(to=address)
    assert [file_system.cat(path) for path in objects(address)[1]] == [b"mine"]


@pytest.mark.slow
def test_a_downloaded_publication_and_an_uploaded_folder_both_open(probed, address, tmp_path):
    api.copy(to=f"file://{tmp_path}/published")
    assert_same_answers("published")
    objects(address)[0].put(str(ROOT.resolve()), address, recursive=True)
    assert_same_answers(address)
    assert_same_answers(Path(address))


WRITING = [
    ["extract"], ["analyse"], ["run"], ["finetune"], ["erase"], ["generate"], ["likelihood"], ["steer"], ["coverage"],
    ["import-vectors", "name", "x.npy"], ["remove", "--model", "wide"], ["prune"], ["restore", "12345678"],
]  # fmt: skip


@pytest.mark.parametrize("line", WRITING, ids=lambda line: line[0])
def test_a_command_that_writes_refuses_an_address_and_names_copy(line):
    with pytest.raises(ProbestoreError, match="`probestore copy --store s3://bucket/study --to FOLDER`"):
        invoke(*line, "--store", "s3://bucket/study")
    assert not list(Path().iterdir())


def test_an_unusable_address_says_why_and_repeats_no_secret():
    plant_wide(rows=10)
    with pytest.raises(ProbestoreError, match=r"needs a package.*gcsfs"):
        open_store("gs://bucket/study")
    with pytest.raises(ProbestoreError, match="Protocol not known"):
        open_store("s4://bucket/study")
    for place in ("s3://id:hunter2/x@bucket/study", "s3://bucket/study?signature=hunter2"):
        for call in (open_store, lambda to: api.copy(to=to), lambda store: api.prune(store=store)):
            with pytest.raises(ProbestoreError, match="set your credentials in the environment") as raised:
                call(place)
            assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_the_corpora_and_their_licences_are_named_before_anything_is_sent(tiny, address):
    api.extract(model=tiny(), task="pos", language="swa", layers=[0], split="test")
    api.extract(model=tiny(), data=pd.DataFrame({"text": ["Siri yangu", "Usiseme"]}), corpus="diary", layers=[0])
    output = said("copy", "--to", address, "--dry-run")
    assert "- diary: from your own files, so its licence is not known" in output and "- sample: " in output
    assert not objects(address)[1]
    assert said("copy", "--to", address).startswith(output)
    assert "diary" not in said("copy", "--to", f"{address}-sample", "--corpus", "sample")


@pytest.mark.slow
def test_vectors_at_an_address_are_read_on_a_cluster(scheduler, tmp_path):
    from distributed import Client

    vectors = plant_wide(rows=20)
    api.copy(to=f"file://{tmp_path}/published")
    with Client(scheduler):
        np.testing.assert_array_equal(open_store("published").words(), vectors)

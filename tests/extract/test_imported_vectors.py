"""Vectors from elsewhere reach the right words, or are refused."""

import json
from pathlib import Path

import frames
import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from made import invoke, stamps, value
from small import SIZES, analyse, corpus, extract

import probestore
from probestore import ProbestoreError, api

NAMES = {"corpus": "mine", "language": "swa"}


def numbered(rows, layers=2):
    """Each vector holds its row and its layer."""
    return np.stack(np.broadcast_arrays(np.arange(rows)[None], np.arange(layers)[:, None]), axis=2).astype(np.float32)


def stored(unit="word", model="theirs", **where):
    """Each stored item's text, with the row and the layer that its vector holds."""
    store = probestore.open_store()
    rows = store.frame(model, layer=max(store.catalog().query("model == @model")["layers"].iloc[0]), unit=unit, **where)
    return rows.compute().rename(columns={"dim_0": "given_row", "dim_1": "given_layer"}).astype({"given_row": int})


@pytest.mark.parametrize("settings", [{}, {"max_train_sentences": 9}, {"splits": "test"}])
@pytest.mark.parametrize("has_splits", [True, False])
def test_each_vector_reaches_its_own_row_however_the_rows_are_split(settings, has_splits):
    frame = frames.words().assign(origin=range(600))
    frame = frame if has_splits else frame.drop(columns="split")
    api.import_vectors("theirs", numbered(600), data=frame, **NAMES, **settings)
    found = stored()
    assert len(found) == 600 if not settings else 50 < len(found) < 600
    assert found["given_row"].tolist() == found["origin"].astype(int).tolist()
    assert set(found["given_layer"]) == {1}


@pytest.mark.slow
def test_a_long_split_is_written_in_blocks_and_the_vectors_may_be_for_one_language_alone():
    frame = frames.texts(1500).assign(language=np.resize(["swa", "swa", "xho"], 1500), origin=range(1500))
    own = frame[frame["language"] == "swa"]
    for name, vectors in [("theirs", numbered(1500)), ("narrow", numbered(1500)[:, own.index])]:
        api.import_vectors(name, vectors, data=frame.assign(text=frame["text"].str[:12]), **NAMES)
        found = stored("sentence", name)
        assert len(found) == len(own) and (found["split"] == "train").sum() > 512
        assert found["given_row"].tolist() == found["origin"].astype(int).tolist()


def words_of(folder):
    return {
        name: [line.split()[0] for line in Path(folder, f"{name}.txt").read_text().splitlines() if line]
        for name in SIZES
    }


@pytest.mark.slow
def test_the_command_takes_one_file_or_one_for_each_split():
    words = words_of(corpus("data") / "swa")
    whole = numbered(sum(map(len, words.values())))
    np.save("all.npy", whole)
    for name, part in zip(("Train", "valid", "test"), np.split(whole, [6 * 24, 6 * 32], axis=1), strict=True):
        np.save(f"swa_{name}.npy", np.asfortranarray(part.astype(">f8")))
    flags = ["--data", "data", "--language", "swa", "--layers", "4,8"]
    invoke("import-vectors", "theirs", "all.npy", *flags)
    invoke("import-vectors", "parts", "swa_test.npy", "swa_Train.npy", "swa_valid.npy", *flags)
    for name in ("theirs", "parts"):
        assert stored(model=name).sort_values("given_row")["text"].tolist() == [
            w for own in words.values() for w in own
        ]
    assert set(api.info()["layers"]) == {(4, 8)}
    with pytest.raises(ProbestoreError, match="one --language at a time"):
        api.import_vectors("theirs", whole, data="data")


# How NeuroX spells a word in its index, with each kind of tokenizer.
SPELLINGS = {
    "wordpiece": lambda word: f"{word[0].lower()}##{word[1:].replace('à', 'a')}",
    "unigram": lambda word: "▁<unk>" if word == "the" else f"▁{word}",
    "bytes": lambda word: "Ġ" + word.replace("à", "Ãł"),
}


def by_letters(words):
    """Each word's vector holds the code of its first letter, and the layer."""
    return np.array([[[ord(word[0]), layer] for word in words] for layer in range(3)], np.float32)


def write_activations(path, sentences, vectors_of=by_letters, spelling="unigram"):
    """In NeuroX's layout, which names a line by its subwords, and numbers the name of one that is repeated."""
    index = {}
    with h5py.File(path, "w") as file:
        for number, words in enumerate(sentences):
            file[str(number)], name = vectors_of(words), " ".join(map(SPELLINGS[spelling], words))
            index[name if name not in index else f"{name} (Occurrence {number})"] = str(number)
        file.create_dataset("sentence_to_index", (1,), h5py.string_dtype())[0] = json.dumps(index)


def sentences_of(frame):
    return frame.groupby("sentence_id")["word"].agg(list).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_neurox_may_have_read_the_whole_table_or_each_split(spelling):
    frame = frames.words().replace({"word": {"kwa": "Kwà"}})
    sentences = sentences_of(frame)
    write_activations("all.hdf5", [sentences[3], ["not", "ours"], *sentences], spelling=spelling)
    for name, own in frame.groupby("split"):
        write_activations(f"{name}.hdf5", sentences_of(own), spelling=spelling)
    for name, files in [("whole", "all.hdf5"), ("parts", ["test.hdf5", "train.hdf5", "dev.hdf5"])]:
        api.import_vectors(name, files, data=frame, **NAMES)
        found = stored(model=name)
        assert len(found) == 600 and set(found["given_layer"]) == {2}
        assert found["given_row"].tolist() == [ord(word[0]) for word in found["text"]]


@pytest.mark.slow
def test_activations_that_do_not_fit_are_refused():
    frame = frames.words().assign(split="train")
    sentences = sentences_of(frame)
    write_activations("all.hdf5", sentences)
    write_activations("some.hdf5", sentences[:60])
    write_activations("shuffled.hdf5", sentences[::-1])
    write_activations("cut.hdf5", sentences, lambda words: by_letters(words)[:, : 5 if words == sentences[0] else 6])
    write_activations("other.hdf5", sentences, lambda words: by_letters(words) * 2)
    write_activations("nan.hdf5", sentences, lambda words: by_letters(words) * (np.nan if words == sentences[7] else 1))
    Path("short.hdf5").write_bytes(Path("all.hdf5").read_bytes()[:3000])
    with h5py.File("plain.h5", "w") as file:
        file["vectors"] = numbered(600)
    for files, message in [
        ("some.hdf5", "do not hold the 6 words of sentence"),
        ("shuffled.hdf5", "do not hold the 6 words of sentence"),
        ("cut.hdf5", "do not hold the 6 words of sentence 1 of"),
        (["all.hdf5", "other.hdf5"], "more than once in all.hdf5, other.hdf5"),
        ("nan.hdf5", "NaN in row 0 .* of the array '7' in nan.hdf5"),
        ("short.hdf5", "not as NeuroX writes"),
        ("plain.h5", "not as NeuroX writes"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            api.import_vectors("theirs", files, data=frame, **NAMES)


def spoilt(row, number):
    vectors = numbered(600).astype(float)
    vectors[1, row, 1] = number
    return vectors


@pytest.mark.parametrize(
    ("vectors", "settings", "message"),
    [
        (numbered(599), {}, "599 vectors, but mine has 600 words in 100 sentences. Row 599 .* has no vector"),
        (numbered(602), {}, "Row 600 .* has a vector and no text"),
        (numbered(600).swapaxes(0, 1), {}, "swapaxes"),
        (spoilt(417, np.nan), {}, "NaN in row 417 .* at layer 1"),
        (spoilt(3, -np.inf), {}, "inf in row 3 "),
        (spoilt(5, 1e300), {}, "inf in row 5 "),
        (np.ma.masked_equal(spoilt(9, -1), -1), {}, "NaN in row 9 "),
        (np.zeros(600), {}, r"the shape \(600,\)"),
        (np.full((600, 2), "1"), {}, "Give numbers"),
        ([np.zeros((6, 2)), np.zeros((5, 2))], {}, "Cannot read the vectors.*numpy.concatenate"),
        (pd.DataFrame(numbered(600)[0])[::-1], {}, "index in another order"),
        ({"train": numbered(600)}, {}, "is one table"),
        ("absent.npy", {}, "There is no file absent.npy"),
        (__file__, {}, "Cannot read .* as one array"),
        (numbered(600), {"layers": 8}, "give 2 numbers"),
        (numbered(600), {"layers": [8, 4]}, "rising order"),
        (numbered(600), {"data": None}, "Give --data"),
    ],
)
def test_vectors_that_do_not_fit_are_refused_and_nothing_is_written(vectors, settings, message):
    with pytest.raises(ProbestoreError, match=message):
        api.import_vectors("theirs", vectors, **{"data": frames.words(), **NAMES} | settings)
    assert not Path("features").exists()


def test_splits_in_another_order_need_an_array_each():
    parts = {name: own.drop(columns="split") for name, own in frames.words().assign(origin=range(600)).groupby("split")}
    assert list(parts) == ["dev", "test", "train"]
    with pytest.raises(ProbestoreError, match="order of one array is unclear"):
        api.import_vectors("theirs", numbered(600), data=parts, **NAMES)
    vectors = {name: numbered(600)[:, own.index] for name, own in parts.items()}
    with pytest.raises(ProbestoreError, match="360 words for train"):
        api.import_vectors("theirs", vectors | {"train": vectors["dev"], "dev": vectors["train"]}, data=parts, **NAMES)
    api.import_vectors("theirs", vectors, data=parts, **NAMES)
    assert stored()["given_row"].tolist() == stored()["origin"].astype(int).tolist()


@pytest.mark.slow
def test_values_of_any_size_and_from_any_library_are_kept_as_they_are():
    frame = frames.words()
    vectors = frames.holding(frame["pos"])[1] * np.float32([1e-9, 1e9, *[1] * 6])
    given = [vectors, torch.tensor(vectors, requires_grad=True), pd.DataFrame(vectors), pd.Series(list(vectors))]
    states = [set(api.import_vectors("theirs", own, data=frame, **NAMES)["state"]) for own in given]
    assert states == [{"to do"}, *[{"stored"}] * 3]
    np.testing.assert_array_equal(probestore.open_store().words(split="test")[0], vectors[frame["split"] == "test"])


@pytest.mark.slow
def test_other_vectors_set_aside_only_those_for_the_same_text(capsys):
    frame = frames.words()
    first, second = (frames.holding(frame["pos"], seed=seed) for seed in (0, 1))
    api.import_vectors("theirs", first, data=frame, **NAMES)
    api.import_vectors("theirs", second, data=frames.words(seed=1), corpus="mine", language="xho")
    before = analyse()["pos"]
    assert set(before["language"]) == {"swa", "xho"} and "sets aside" not in capsys.readouterr().err
    api.import_vectors("theirs", second, data=frame, **NAMES)
    assert "theirs now has other vectors for mine swa" in capsys.readouterr().err
    assert set(api.results("pos")["language"]) == {"xho"}

    shards = stamps(Path("features"), "vectors/**/vectors/c/*/*/0")
    api.import_vectors("theirs", first, data=frame, **NAMES)
    assert api.results("pos", best=True).equals(before)
    assert stamps(Path("features"), "vectors/**/vectors/c/*/*/0") == shards
    api.import_vectors("theirs", first[..., :5], data=frame, **NAMES)
    assert "with 5 dimensions; before, imported, with 8 dimensions" in capsys.readouterr().err


@pytest.mark.slow
def test_a_models_own_vectors_score_the_same_when_imported_and_meet_it_in_a_comparison(tiny, capsys):
    frame = frames.words().sort_values("split", kind="stable")
    extract(tiny(), frame, layers="0-1", **NAMES)
    store = probestore.open_store()
    vectors = np.concatenate([store.words(split=name) for name in ("dev", "test", "train")], axis=1)
    api.import_vectors("theirs", vectors, data=frame, **NAMES)
    best = analyse()["pos"]
    for metric in ("accuracy", "control_accuracy"):
        assert value(best, metric, model="theirs") == value(best, metric, model="bert")
    assert set(api.compare("pos", ["theirs", "bert"])["difference"]) == {0}
    assert "untrained_f1" not in set(analyse("ner", model="theirs")["ner"]["metric"])
    assert "theirs was imported, so it has no untrained twin" in capsys.readouterr().err

    page = api.report().read_text("utf-8")
    assert "The vectors of theirs were made elsewhere" in page and "extracted from bert (" in page
    assert api.verify(check_only=True).empty
    api.copy(to="copied", model="theirs")
    assert api.results("pos", store="copied").equals(api.results("pos", model="theirs"))
    api.prune(vectors=True, model="theirs")
    with pytest.raises(ProbestoreError, match="They were imported"):
        store.words("theirs", split="test")

"""A DataFrame or a Dataset is read as its file is."""

import datasets
import frames
import numpy as np
import pandas as pd
import pytest
from made import assert_same_vectors, read_corpus, vectors_in
from small import analyse, extract

import probestore
from probestore import ProbestoreError, api


def assert_read_alike(data, other, **settings):
    found, expected = (read_corpus(own, **{"languages": "swa"} | settings) for own in (data, other))
    assert found.keys() == expected.keys() and len(expected) >= 3
    for place, table in expected.items():
        pd.testing.assert_frame_equal(found[place], table)


def listed():
    grouped = frames.words().groupby("sentence_id")
    return pd.DataFrame({"tokens": grouped["word"].agg(list), "upos": grouped["pos"].agg(list)}).reset_index(drop=True)


def with_empty_rows():
    sentences = frames.words().groupby("sentence_id")[["word", "pos"]]
    return pd.concat([own.reindex([*own.index, -1]) for _, own in sentences], ignore_index=True)


LAYOUTS = {
    "texts": lambda: frames.texts().rename(columns={"text": " TEXT", "sentiment": "Label"}),
    "no splits": lambda: frames.texts().drop(columns="split").rename(columns={"sentiment": "label"}),
    "words": frames.words,
    "lists": listed,
    "lists as text": lambda: listed().astype(str),
    "empty rows": with_empty_rows,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_frame_and_a_dataset_are_read_as_their_file_is(layout):
    frame = LAYOUTS[layout]()
    frame.to_csv("saved.csv", index=False)
    before = frame.copy(deep=True)
    assert_read_alike(frame, "saved.csv")
    assert_read_alike(datasets.Dataset.from_pandas(frame), "saved.csv")
    pd.testing.assert_frame_equal(frame, before)


def test_the_types_of_pandas_and_its_index_change_nothing():
    frame = frames.texts().assign(label=np.resize([1, 2, np.nan], 200))
    typed = frame.convert_dtypes().astype({"split": "category"}).set_index("text")
    assert_read_alike(typed, frame)
    assert_read_alike(frame.set_axis(range(900, 700, -1)), frame)
    assert set(read_corpus(typed, languages="swa")["swa", "train"]["topic"]) == {"1", "2", ""}
    assert_read_alike(listed().map(np.array), listed())
    assert_read_alike(listed().map(tuple), listed())


def test_a_datasetdict_keeps_its_splits_and_the_names_of_its_classes():
    frame = frames.texts().rename(columns={"sentiment": "label"})[["text", "label", "split"]]
    parts = {name.replace("dev", "validation"): own.drop(columns="split") for name, own in frame.groupby("split")}
    given = datasets.DatasetDict(
        {name: datasets.Dataset.from_pandas(own, preserve_index=False) for name, own in parts.items()}
    ).class_encode_column("label")
    assert given["train"][0]["label"] in (0, 1)
    assert_read_alike(given, frame)
    assert_read_alike(parts, frame)


def test_translations_are_split_alike_whichever_languages_are_asked_for():
    swahili = frames.texts()[["text", "sentiment"]].assign(id=range(200), language="swa")
    both = pd.concat([swahili[40:], swahili.assign(language="xho", text=frames.texts(seed=1)["text"])])
    alone, together = (read_corpus(both, tasks="sentiment", languages=names) for names in (["swa"], []))
    assert alone["swa", "test"]["id"].tolist() == together["swa", "test"]["id"].tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame(), "the DataFrame is empty"),
        (pd.DataFrame({"tweet": ["habari za leo"]}), "has no column 'text'"),
        (pd.DataFrame([["a b", "c d"]], columns=["text", "Text"]), "two columns named 'Text'"),
        (pd.DataFrame([["a b"]], columns=[["text"], ["first"]]), "several levels"),
        ({"holdout": frames.texts()}, "has the splits holdout"),
        (frames.texts()["text"], "For columns or rows"),
    ],
)
def test_a_frame_that_cannot_be_read_gets_one_clear_error(data, message):
    with pytest.raises(ProbestoreError, match=message):
        read_corpus(data, languages="swa")


@pytest.mark.slow
def test_a_frame_goes_wherever_data_does_and_its_file_then_needs_no_model(tiny, no_model_runs):
    frame, names = frames.words(), {"corpus": "mine", "languages": "swa"}
    frame.to_parquet("mine.parquet")
    extract(tiny(), "mine.parquet", store="from-file", layers=2, **names)
    api.extract(models=tiny(), corpora=[{"data": frame, **names}], tasks="pos", layers=2, precision="fp32")
    assert_same_vectors(probestore.open_store().path, vectors_in(probestore.open_store("from-file").path))
    assert set(analyse(data=frame, **names)["pos"]["corpus"]) == {"mine"}
    assert set(api.audit(data=frame, models=tiny(), languages="swa")["corpus"]) == {"in-memory"}

    api.copy(to="copied", vectors=False)
    with pytest.raises(ProbestoreError, match="given in memory, so repeat"):
        probestore.open_store("copied").words(split="test")

    no_model_runs()
    assert set(extract(tiny(), "mine.parquet", layers=2, **names)["state"]) == {"stored"}
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match=r"brings them back.*--data \S*mine.parquet"):
        probestore.open_store().words(split="test")


def test_a_table_with_no_split_beside_train_is_refused_rather_than_dropped(tiny):
    tables = {
        name: pd.DataFrame({"text": [f"Habari {name} za siku {n}" for n in range(40)], "topic": ["a", "b"] * 20})
        for name in ("", "train")
    }
    with pytest.raises(ProbestoreError, match="both hold swa's train split"):
        api.extract(model=tiny(), data=tables, language="swa", dry_run=True)

"""`predict` gives, for new text in any form, the labels that the stored probe gives."""

import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
import unicodedata
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import conll, invoke, said, stamps, write
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from tiny import build, sample_sentences

from probestore import ProbestoreError, api, open_store
from probestore.core.resources.known_corpora import SAMPLE_FOLDER
from probestore.extract.corpora import file_parts
from probestore.reports.formats import labelled_text
from probestore.store import checksums

pytestmark = pytest.mark.slow
SWAHILI = SAMPLE_FOLDER / "swa" / "test.conllu"
MLP = {"kind": "mlp", "name": "mlp", "max_epochs": 3}
TASKS = ["pos", "ner", "entity-type", "relation", "topic", "longer", "letters", "length", "case"]
PROBES = ["mlp", "ridge"]


def made_tables():
    """A table for each kind of task that the sample lacks, with the settings that read it."""
    texts = pd.Series(sample_sentences()[:150])
    splits = np.resize(["train", "train", "train", "dev", "test"], len(texts))
    others = texts.sample(frac=1, random_state=0).to_numpy()
    longer = np.where(texts.str.len() > pd.Series(others).str.len(), "first", "second")
    letters = {name: texts.str.contains(name).astype(int) for name in ("k", "y", "p")}
    second_words = texts.str.split().str[1]
    tables = {
        "longer": ({"left": texts, "right": others, "longer": longer}, {"text_column": "left,right"}),
        "letters": ({"text": texts, **letters}, {"label_column": "k,y,p"}),
        "length": ({"text": texts, "length": np.log(texts.str.len())}, {}),
        "case": ({"text": texts, "target_index": 1, "case": np.where(second_words.str.len() > 3, "long", "short")}, {}),
    }
    return {task: (pd.DataFrame(columns).assign(split=splits), given) for task, (columns, given) in tables.items()}


def write_treebank(folder):
    """The sample's Swahili with a tree for each sentence: every word hangs from the one before."""
    for split in ("train", "dev", "test"):
        lines = []
        for line in (SAMPLE_FOLDER / "swa" / f"{split}.conllu").read_text("utf-8").splitlines():
            fields = line.split("\t")
            if len(fields) == 10:
                fields[6:8] = [str(int(fields[0]) - 1), "root" if fields[0] == "1" else fields[3].lower()]
            lines.append("\t".join(fields))
        write(folder / f"{split}.conllu", "\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def analysed(tmp_path_factory, tiny):
    """A folder with a store of every kind of task, and each task's test file."""
    folder = tmp_path_factory.mktemp("analysed")
    shared = {"store": folder / "features", "model": tiny(), "layers": "1,2", "language": "swa", "precision": "fp32"}
    api.extract(tasks=["pos", "ner", "topic"], twin=False, **shared)
    write_treebank(folder / "trees")
    api.extract(data=folder / "trees", task="relation", **shared)
    shutil.copy(folder / "trees" / "test.conllu", folder / "relation.conllu")
    for task, (table, given) in made_tables().items():
        api.extract(data=table, corpus=task, task=task, **given, **shared)
        table[table["split"] == "test"].to_csv(folder / f"{task}.csv", index=False)
    for probe in (MLP, "ridge"):
        for task in TASKS:
            corpus = {"relation": "trees"}.get(task, task if task in made_tables() else "sample")
            api.analyse(store=shared["store"], task=task, corpus=corpus, probe=probe, seeds=1, twin=False, workers=0)
    return folder


@pytest.fixture
def folder(analysed, tmp_path):
    # Beside the original, so that the store's relative path to the model still holds.
    copy = shutil.copytree(analysed / "features", analysed / tmp_path.name)
    Path("features").symlink_to(copy)
    return analysed


def file_of(folder, task):
    return next(folder.glob(f"{task}.*"), SWAHILI)


def assert_stored_labels(labelled, task, **where):
    stored = open_store().predictions(task, split="test", seed=0, **where)
    assert labelled["text"].tolist() == stored["text"].tolist()
    if task == "length":
        np.testing.assert_allclose(labelled["predicted"], stored["predicted"], rtol=1e-4)
    else:
        assert labelled["predicted"].tolist() == stored["predicted"].tolist()


@pytest.mark.parametrize("probe", PROBES)
def test_the_test_text_gets_the_stored_predictions_and_again_from_a_copy_with_no_vectors(folder, tiny, probe):
    first = {task: api.predict(task, data=file_of(folder, task), probe=probe) for task in TASKS}
    api.copy(to="small", vectors=False)
    for task, labelled in first.items():
        assert_stored_labels(labelled, task, probe=probe)
        again = api.predict(task, data=file_of(folder, task), probe=probe, store="small", model=tiny())
        assert_frame_equal(again, labelled)
        probabilities = labelled.filter(like="probability_")
        assert probabilities.empty == (probe == "ridge" or task == "length")
        if "probability" in labelled:
            assert (probabilities.idxmax(axis=1) == "probability_" + labelled["predicted"]).all()
            assert (probabilities.max(axis=1) == labelled["probability"]).all()
    assert sum(labelled["predicted"].nunique() > 1 for labelled in first.values()) > 6
    assert api.verify(store="small").empty and api.verify().empty
    with pytest.raises(ProbestoreError, match="Pass --model bert=PATH"):
        api.predict("pos", "Habari", probe=probe, store="small")


def test_it_says_how_the_probe_was_chosen_and_runs_no_later_layer(folder, monkeypatch):
    best = api.results("pos", best=True, probe="mlp", metric="accuracy").iloc[0]
    output = said("predict", "--task", "pos", "--probe", "mlp", "--data", SWAHILI, "--out", "tags.csv")
    choices = f"layer {best['layer']} (the best on dev), pooling first, no template, text not normalised"
    assert choices in output and f"test accuracy is {best['value']:.1%}" in output

    from transformers.models.bert.modeling_bert import BertLayer

    layers_run = set()
    forward = BertLayer.forward
    monkeypatch.setattr(BertLayer, "forward", lambda self, *a, **k: layers_run.add(self) or forward(self, *a, **k))
    assert_stored_labels(api.predict("pos", SWAHILI, probe="mlp", layer=1), "pos", probe="mlp", layer=1)
    assert len(layers_run) == 1


def test_a_decoder_s_template_normalisation_and_length_limit_are_used_with_no_flags(tiny):
    table, _ = made_tables()["length"]
    table["text"] = [unicodedata.normalize("NFD", f"é {text}") for text in table["text"]]
    write(Path("facts.toml"), "[model.llama]\nmax_length = 24\n")
    given = {"model": tiny("llama"), "template": "Maandishi: {text}\n", "normalise": True, "layers": [2]}
    api.extract("facts.toml", data=table, corpus="lengths", task="length", **given)
    api.analyse(task="length", probe="ridge", seeds=1, workers=0)
    test = table[table["split"] == "test"]
    labelled = api.predict("length", test["text"])
    assert labelled.index.equals(test.index) and labelled["text"].equals(test["text"])
    stored = open_store().predictions("length", split="test")
    np.testing.assert_allclose(labelled["predicted"], stored["predicted"], rtol=1e-4)

    # An earlier release gave a decoder no start token, so its probes do not fit today's vectors.
    for path in Path("features").glob("vectors/llama*/**/*.zarr/zarr.json"):
        content = checksums.read_json(path)
        content["attributes"]["extraction"] = 1
        checksums.write_json(path, content)
    with pytest.raises(ProbestoreError, match="Repeat its `probestore extract`"):
        api.predict("length", test["text"])


def test_other_weights_under_the_stored_name_are_refused(folder):
    other = build(Path("bert"), seed=2)
    with pytest.raises(ProbestoreError, match="bert now has other weights"):
        api.predict("topic", "Habari", probe="mlp", model=f"./{other}")


def test_words_with_no_labels_are_tagged_alike_in_every_form(folder):
    sentences = [["Dkt", "Amina", "anasoma", "(", "kitabu", ")", "..."], ["Je", ",", "ng'ombe", "wako", "?"]]
    expected = api.predict("pos", sentences, probe="mlp")
    assert expected.groupby("sentence")["text"].agg(list).tolist() == sentences
    lines = [" ".join(words) for words in sentences]
    files = {
        "lines.txt": "\n\n".join(lines),
        "words.conll": "\n\n".join(map("\n".join, sentences)),
        "words.txt": "\r\n\r\n".join(map("\r\n".join, sentences)),
        "tagged.txt": conll(sentences),
        "lists.jsonl": "\n".join(json.dumps({"tokens": words}) for words in sentences),
        "texts.csv": pd.DataFrame({"Text": lines}).to_csv(index=False),
    }
    for name, text in files.items():
        labelled = api.predict("pos", data=write(Path(name), text), probe="mlp")
        assert_frame_equal(labelled[list(expected)], expected, obj=name)
    as_typed = api.predict("pos", ["Dkt Amina anasoma (kitabu)...", "Je,\u00a0ng'ombe wako?"], probe="mlp")
    assert as_typed["text"].tolist() == expected["text"].tolist()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Mtoto anasoma kitabu\n\nMama anapika chakula\n\nBaba analima shamba", 9),
        ("Elon alinunua X", 3),
        ("Send me a message, text, or call\nAsante sana, ni sawa\nKaribu\nKwaheri", 16),
        ("Habari\nYako\n\n" + "Asante\nsana\nmama\n\n" * 10, 32),
        ("Mtoto NOUN\nanasoma VERB\n", 2),
        ("Mtoto NN\nanasoma VB\n\n" * 5, 10),
    ],
)
def test_a_short_file_loses_no_word_by_its_shape(folder, text, words):
    assert len(api.predict("pos", data=write(Path("short.txt"), text), probe="ridge")) == words


def test_every_text_of_a_folder_is_labelled_or_named_and_cut_texts_are_counted(folder, caplog):
    for name in ("news", "swa", "test"):
        write(Path(f"loose/{name}.txt"), f"Habari za {name}\n")
    write(Path("loose/more.json"), json.dumps(["Habari " * 100, "ሰላም፡ነው።"]))
    labelled = api.predict("topic", data="loose", probe="ridge")
    assert labelled["file"].map(lambda path: Path(path).stem).tolist() == ["more", "more", "news", "swa", "test"]
    assert "Only the start of 1 text was read" in caplog.text
    assert api.predict("pos", data="loose/more.json", probe="ridge")["text"].tolist()[100:] == ["ሰላም", "፡", "ነው", "።"]

    for language in ("swa", "hau"):
        write(Path(f"languages/{language}.txt"), f"Habari za {language}\n")
    assert api.predict("topic", data="languages", probe="ridge")["text"].tolist() == ["Habari za swa"]
    assert "These are not read: hau" in caplog.text


def test_a_word_keeps_the_punctuation_that_the_corpus_gives_it(tiny):
    sentences = [["Dkt.", "Amina", "na", f"mtoto{number}", "."] for number in range(30)]
    api.extract(data=write(Path("swa.conll"), conll(sentences)), model=tiny(), layers=[1])
    api.analyse(probe="ridge", seeds=1, workers=0)
    labelled = api.predict("pos", "(Dkt. Amina na mtoto1.)")
    assert_frame_equal(labelled, api.predict("pos", [["(", "Dkt.", "Amina", "na", "mtoto1", ".", ")"]]))


def test_python_texts_keep_their_order_and_their_empty_rows(folder):
    texts = ["Mvua inanyesha", "", "Timu ilishinda", "Mvua inanyesha"]
    labelled = api.predict("topic", texts, probe="mlp")
    assert (
        labelled["text"].tolist() == texts and labelled["predicted"][1] == "" and np.isnan(labelled["probability"][1])
    )
    frame = pd.DataFrame({"text": texts}, index=[9, 7, 5, 3]).replace("", None)
    assert_frame_equal(api.predict("topic", frame["text"], probe="mlp"), labelled.set_axis(frame.index))
    assert_frame_equal(api.predict("topic", frame, probe="mlp"), labelled.set_axis(frame.index))

    words = api.predict("pos", pd.DataFrame({"text": ["", "Mvua inanyesha"]}, index=["a", "b"]), probe="mlp")
    assert words["sentence"].tolist() == words.index[[0, 1, 1]].tolist() == [0, 1, 1]

    table = pd.read_csv(folder / "longer.csv")
    pairs = [*zip(table["left"], table["right"], strict=True), ("Mvua inanyesha", "")]
    assert_stored_labels(api.predict("longer", pairs, probe="mlp")[:-1], "longer", probe="mlp")
    assert_stored_labels(api.predict("longer", table, probe="mlp"), "longer", probe="mlp")


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("longer", {"texts": ["Habari"]}, "labels pairs of texts"),
        ("topic", {"data": pd.DataFrame({"premise": ["Ni kweli"], "hypothesis": ["Si kweli"]})}, "has pairs"),
        ("topic", {"texts": [("Ni kweli", "Si kweli")]}, "has pairs"),
        ("topic", {"data": pd.DataFrame({"id": [1], "text": [""]})}, "column of text is empty"),
        ("case", {"texts": ["Habari za leo"]}, "text and target_index"),
        ("entity-type", {"texts": ["Amina yuko Nairobi"]}, "--task ner --format conll"),
        ("relation", {"data": SWAHILI}, "arcs of trees"),
        ("topic", {"texts": "Habari", "out": "labels.conll"}, "Use csv or jsonl"),
        ("topic", {"texts": "Habari", "out": "labels.xlsx"}, "End labels.xlsx in"),
        ("topic", {"texts": str(SWAHILI)}, "is a file"),
        ("topic", {"data": "missing.txt"}, "no corpus 'missing.txt'"),
        ("topic", {"texts": "Habari", "probe": None}, "Say which probe"),
        ("topic", {}, "Give the text"),
    ],
)
def test_input_that_does_not_suit_the_probe_is_refused_before_any_work(folder, no_model_runs, task, given, message):
    no_model_runs()
    before = stamps(Path("features/"))
    with pytest.raises(ProbestoreError, match=message):
        api.predict(task, **{"probe": "mlp"} | given)
    assert stamps(Path("features/")) == before


def test_each_format_holds_the_same_labels_and_text_stays_text(folder):
    line = ["predict", "--probe", "mlp", "--quiet", "--task"]
    expected = api.predict("ner", SWAHILI, probe="mlp")
    for name in ("tags.csv", "tags.jsonl", "tags.conll"):
        invoke(*line, "ner", "--data", SWAHILI, "--out", name)
    assert pd.read_csv("tags.csv")["predicted"].tolist() == expected["predicted"].tolist()
    assert_frame_equal(pd.read_json("tags.jsonl", lines=True), expected)
    blocks = [block.splitlines() for block in Path("tags.conll").read_text("utf-8").split("\n\n")[:-1]]
    assert blocks == (expected["text"] + "\t" + expected["predicted"]).groupby(expected["sentence"]).agg(list).tolist()

    texts = write(Path("texts.csv"), "tweet_id,text,predicted\n007,=1+1 ni mbili,old\n")
    row = pd.read_csv(StringIO(invoke(*line, "topic", "--data", texts)), dtype=str).iloc[0]
    assert row[["tweet_id", "text", "predicted_input"]].tolist() == ["007", "'=1+1 ni mbili", "old"]
    record = json.loads(invoke(*line, "letters", "--data", texts, "--format", "jsonl"))
    assert record["predicted"] == [name for name in "kpy" if record[f"probability_{name}"] > 0.5]
    with pytest.raises(ProbestoreError, match="the text to label"):
        invoke(*line, "topic", "--data", texts, "--out", texts)


def write_in_every_format():
    """Return files that all hold the same 120 sentences, with quotation marks and line ends where a format allows."""
    sentences = [text.replace(",", "").split() for text in sample_sentences()[:120]]
    texts = [" ".join(words) for words in sentences]
    table = pd.DataFrame({"text": texts, "note": np.resize(['a "b"\n\nc,d', '5" disk', ""], len(texts))})
    words = pd.DataFrame(
        [(at, word) for at, line in enumerate(sentences) for word in line], columns=["sentence_id", "word"]
    )
    table.to_parquet("table.parquet", row_group_size=50)
    Path("lines.txt.gz").write_bytes(gzip.compress("\n".join(texts).encode()))
    files = {
        "table.csv": "Exported in May\n" + table.to_csv(index=False),
        "literal.tsv": "text\tnote\n"
        + "".join(f"{text}\t{'x' * (at < 90) or chr(34)}y\n" for at, text in enumerate(texts)),
        "table.jsonl": table.to_json(orient="records", lines=True),
        "table.json": table.to_json(orient="records"),
        "indented.json": table.to_json(orient="records", indent=1),
        "words.csv": words.to_csv(index=False),
        "words-apart.csv": "word,pos\n" + conll(sentences).replace("\t", ",").replace("\n\n", "\n,\n"),
        "words-marked.conll": "<s>\n" + conll(sentences).replace("\n\n", "\n</s>\n<s>\n"),
        "words.jsonl": words.to_json(orient="records", lines=True).replace("\n", "\n\n"),
        "lists.jsonl": "\n\n".join(json.dumps({"tokens": line}) for line in sentences),
        "words.conll": conll(sentences),
    }
    return texts, ["table.parquet", "lines.txt.gz", *(write(Path(name), text) for name, text in files.items())]


def test_a_file_that_is_read_in_parts_gives_what_it_gives_whole(folder, monkeypatch):
    texts, paths = write_in_every_format()
    expected = api.predict("length", texts, probe="ridge")
    treebank = api.predict("relation", folder / "trees" / "train.conllu", probe="ridge")
    monkeypatch.setattr("probestore.extract.corpora.readers.table_formats._CHARACTERS_AT_ONCE", 500)
    read_file = file_parts.read_file
    sizes = []
    monkeypatch.setattr(
        file_parts, "read_file", lambda path, request: sizes.append(len(path.lines)) or read_file(path, request)
    )
    for path in paths:
        monkeypatch.setattr(file_parts, "_ROWS_IN_PART", 400 if "words" in str(path) else 40)
        sizes.clear()
        assert_frame_equal(
            api.predict("length", data=path, probe="ridge")[list(expected)], expected, rtol=1e-4, obj=path
        )
        assert len(sizes) > 3
    assert_frame_equal(api.predict("relation", folder / "trees" / "train.conllu", probe="ridge"), treebank)

    lines = Path("words.conll").read_text("utf-8").splitlines()
    lines[1000:1000] = ["a line with too many fields"]
    with pytest.raises(ProbestoreError, match=r"words.conll, line 1001: "):
        api.predict("pos", write(Path("words.conll"), "\n".join(lines)), probe="ridge", out="tags.csv")
    assert not Path("tags.csv").exists()


def test_an_interrupted_file_carries_on_and_a_changed_input_starts_afresh(folder, monkeypatch, caplog):
    monkeypatch.setattr("probestore.extract.models.extractor._MAX_WORDS_PER_BLOCK", 256)
    data = write(Path("lines.txt"), "\n".join(sample_sentences()[:120]))
    call = {"task": "pos", "data": data, "probe": "ridge", "out": "tags.csv"}
    append = labelled_text.ResumableFile.append

    def interrupt_once():
        def stop_in_third_batch(self, text, *state):
            if self._size and state[0] > 50:
                with self._partial.open("a") as file:
                    file.write(text[:20])
                raise KeyboardInterrupt
            append(self, text, *state)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(labelled_text.ResumableFile, "append", stop_in_third_batch)
            api.predict(**call)
        caplog.clear()

    for is_changed in (False, True):
        interrupt_once()
        if is_changed:
            write(data, "\n".join(sample_sentences()[100:220]))
        api.predict(**call)
        assert ("Carrying on after" in caplog.text) != is_changed
        written = pd.read_csv("tags.csv", keep_default_na=False)
        assert_frame_equal(written, api.predict("pos", data, probe="ridge"))
    assert not list(Path().glob(".tags*"))


def test_kernel_caches_are_limited_before_they_are_first_used(folder, monkeypatch):
    """oneDNN reads the limit once. Without it, memory grows with each new shape of batch."""
    from probestore.extract.models.runtime import cpu_kernels

    limits = []
    monkeypatch.delenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", raising=False)
    monkeypatch.setattr(
        cpu_kernels, "can_use_onednn", lambda _: limits.append(os.getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY"))
    )
    api.predict("topic", "Habari", probe="ridge", device="cpu")
    assert limits == ["32"]


def test_a_kept_probe_follows_its_predictions(folder):
    api.copy(to="before", vectors=False)
    scores = stamps(Path("features/"), "results/pos/scores/**/*")
    probe = open_store().probe("pos", probe="mlp")
    (kept,) = Path("features/").glob("results/**/probe.parquet")
    analyse = {"task": "pos", "corpus": "sample", "probe": MLP, "seeds": 1, "workers": 0, "twin": False}
    api.analyse(**analyse)
    api.prune()
    assert kept.exists() and stamps(Path("features/"), "results/pos/scores/**/*") == scores

    with pytest.raises(ProbestoreError, match=r"pruned.*use the probe once in the original"):
        open_store("before").probe("pos", probe="mlp")
    api.copy(to="before", vectors=False)
    api.copy(to="memory://kept-probe", vectors=False)
    vectors = open_store().words("bert", "sample", split="test", layer=probe.origin_["layer"]).compute()
    for place in ("before", "memory://kept-probe"):
        restored = open_store(place).probe("pos", probe="mlp")
        np.testing.assert_array_equal(restored.predict_proba(vectors), probe.predict_proba(vectors))

    kept.write_bytes(b"damaged")
    assert len(api.verify()) == 1 and api.verify().empty
    assert_stored_labels(api.predict("pos", SWAHILI, probe="mlp"), "pos", probe="mlp")
    assert kept.exists()
    api.analyse(**analyse, force=True)
    assert not kept.exists()


def test_a_probe_that_cannot_be_kept_is_used_all_the_same(folder, monkeypatch, caplog):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("probestore.store.checksums.write_table", fill_disk)
    assert_stored_labels(api.predict("pos", SWAHILI, probe="ridge"), "pos", probe="ridge")
    assert "could not be kept" in caplog.text and api.verify().empty


def test_a_store_at_an_address_labels_text(folder, tiny):
    api.copy(to="memory://to-label")
    labelled = api.predict("pos", SWAHILI, probe="mlp", store="memory://to-label", model=tiny())
    assert_stored_labels(labelled, "pos", probe="mlp")


def test_the_file_s_folder_chooses_among_languages_and_a_corpus_gives_the_probe_s(tiny):
    api.extract(model=tiny(), task="pos", layers=[1])
    api.analyse(probe="ridge", seeds=1, workers=0)
    assert_stored_labels(api.predict("pos", SWAHILI), "pos", language="swa")
    assert_stored_labels(api.predict("pos", data="sample", language="French", split="test"), "pos", language="fra")
    with pytest.raises(ProbestoreError, match="Say which language"):
        api.predict("pos", "Habari")


_WITHOUT_PROBESTORE = """
import pickle, sys
sys.modules["probestore"] = None
cases = pickle.load(open("cases.pickle", "rb"))
pickle.dump([pipeline.predict(vectors) for pipeline, vectors in cases], open("outputs.pickle", "wb"))
"""


def test_the_pipeline_is_plain_scikit_learn_and_gives_the_probe_s_labels(folder):
    own = [LogisticRegression(max_iter=20), RidgeClassifier(), GridSearchCV(LogisticRegression(max_iter=5), {}, cv=2)]
    for estimator in own:
        api.analyse(task="topic", corpus="sample", probe=estimator, seeds=1, workers=0, layers=[1])
    store = open_store()
    probes = [store.probe(task, probe=name) for task in ("pos", "longer", "letters", "length") for name in PROBES]
    probes += [store.probe("topic", probe=estimator) for estimator in own]
    cases = []
    for probe in probes:
        where = {name: probe.origin_[name] for name in ("model", "corpus", "layer", "pooling")}
        read = store.words if probe.origin_["unit"] == "word" else store.sentences
        cases.append((probe.pipeline_, read(split="test", **where).to_numpy()[0]))
    Path("cases.pickle").write_bytes(pickle.dumps(cases))
    subprocess.run([sys.executable, "-W", "error", "-c", _WITHOUT_PROBESTORE], check=True)

    outputs = pickle.loads(Path("outputs.pickle").read_bytes())
    for probe, (pipeline, vectors), output in zip(probes, cases, outputs, strict=True):
        expected = probe.predict(vectors)
        if probe.origin_["task"] == "length":
            np.testing.assert_allclose(output, expected, rtol=1e-5)
        elif probe.origin_["task"] == "letters":
            assert [probe.classes_[row == 1].tolist() for row in output] == list(map(json.loads, expected))
        else:
            assert output.tolist() == expected.tolist()
        if hasattr(pipeline, "predict_proba"):
            np.testing.assert_allclose(pipeline.predict_proba(vectors), probe.predict_proba(vectors), atol=1e-5)


@pytest.mark.parametrize("text", ["Habari", ["Habari za leo"], [["Habari", "za"], ["leo"]], pd.Series(["12", "3"])])
def test_a_probe_that_is_given_text_names_predict(folder, text):
    with pytest.raises(ProbestoreError, match=r"api\.predict"):
        open_store().probe("topic", probe="ridge").predict(text)

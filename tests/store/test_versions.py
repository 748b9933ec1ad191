"""One name means one thing, and what held it before is set aside."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from made import said, stamps, write
from small import analyse, corpus, extract, same
from tiny import build

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models.loading import origins
from probestore.store import legacy
from probestore.store.hashing import slug

HOLDERS = Path("features/probestore-holders.json")


def forget_holders():
    """Leave the store as format 1 did, which never knew what a name stood for."""
    HOLDERS.unlink(missing_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause", "cure"),
    [
        (lambda runs: {"model": runs[1]}, "other weights", "--model NEW_NAME="),
        (lambda runs: {"data": corpus("bible/data", text=1)}, "other text", "--corpus"),
        (lambda runs: {"data": corpus("fixed/data", labels=1)}, "other labels", "--corpus"),
        (lambda runs: {"max_train_sentences": 5, "layers": "1"}, "swa train (30 words; before, 144)", "--corpus"),
        (lambda runs: {"precision": "bf16", "layers": "1"}, "another precision", "--model NEW_NAME="),
    ],
    ids=["weights", "text", "labels", "trial", "precision"],
)
def test_what_held_a_name_is_set_aside_aloud_and_comes_back(change, cause, cure, runs, caplog, no_model_runs):
    first = {"model": runs[0], "data": corpus("news/data")}
    extract(**first)
    analyse()
    results, vectors = api.results("pos"), probestore.open_store().words(language="swa", split="train").to_numpy()
    before = stamps(Path("features"))
    for dry_run in (True, False):
        assert stamps(Path("features")) == before
        caplog.clear()
        extract(**first | change(runs), dry_run=dry_run)
        assert all(words in caplog.text for words in (cause, "6 scores", cure))
    with pytest.raises(ProbestoreError, match="set aside"):
        api.results("pos")
    assert probestore.open_store().set_aside()["cells"].sum() == 12
    assert "Set aside" in said("info")
    analyse()
    later = api.results("pos")

    no_model_runs()
    extract(**first)
    same(api.results("pos"), results)
    np.testing.assert_array_equal(probestore.open_store().words(language="swa", split="train"), vectors)
    extract(**first | change(runs))
    same(api.results("pos"), later)


@pytest.mark.slow
def test_automatic_precision_brings_back_what_it_made(runs, no_model_runs):
    extract(runs[0], corpus("data"), precision="auto")
    whole = api.info()
    extract(runs[0], "data", precision="fp16", layers="1")
    no_model_runs()
    extract(runs[0], "data", precision="auto")
    same(api.info(), whole)


@pytest.mark.slow
def test_new_weights_take_a_name_in_every_language_and_split(runs):
    extract(runs[0], corpus("data"), languages="swa")
    extract(runs[1], "data", languages="xho")
    assert set(api.info()["language"]) == {"xho"}
    extract(runs[0], "data", languages="xho", splits="test")
    with pytest.raises(ProbestoreError, match=r"xho has no train, dev split.*set aside"):
        analyse()


def test_new_text_takes_a_name_for_every_model(runs):
    extract(f"one={runs[0]}", corpus("news/data"))
    extract(f"two={runs[1]}", corpus("bible/data", text=1), languages="xho")
    assert set(zip(api.info()["model"], api.info()["language"], strict=True)) == {("one", "swa"), ("two", "xho")}


@pytest.mark.parametrize("given", [{"splits": "test"}, {}], ids=["asked for alone", "the only one"])
def test_no_train_meets_the_test_of_another_corpus(given, runs):
    extract(runs[0], corpus("news/data"))
    extract(runs[0], corpus("bible/data", text=1, splits=["test", "train", "dev"] if given else ["test"]), **given)
    assert set(api.info()["split"]) == {"test"}
    assert set(extract(runs[0], "news/data")["state"]) == {"stored"}
    assert len(api.info()) == 6


def test_a_model_that_cannot_run_sets_nothing_aside(runs):
    extract(runs[0], corpus("data"))
    whole, weights = api.info(), Path(shutil.copytree(runs[1], "broken/final"), "model.safetensors")
    safetensors.torch.save_file(dict(list(safetensors.torch.load_file(weights).items())[:3]), weights)
    with pytest.raises(ProbestoreError, match="lacks"):
        extract("broken/final", corpus("other/data", text=1))
    same(api.info(), whole)


def test_only_weights_configuration_and_tokenizer_identify_a_model(runs):
    folder = Path(shutil.copytree(runs[0], "mine"))
    extract(folder, corpus("data"))
    for name in ("eval_results.json", "notes.txt", "train.py", "optimizer.bin", "._model.safetensors", "old.model"):
        write(folder / name, "{}")
    assert set(extract(folder, "data", dry_run=True)["state"]) == {"stored"}
    for name in ("config.json", "tokenizer.json"):
        content = (folder / name).read_text("utf-8")
        write(folder / name, content + " ")
        assert set(extract(folder, "data", dry_run=True)["state"]) == {"to do"}
        write(folder / name, content)


def test_a_folder_that_format_1_hashed_with_its_other_files_is_still_known(runs, monkeypatch, no_model_runs):

    folder = Path(shutil.copytree(runs[0], "mine"))
    write(folder / "eval_results.json", "{}")
    with monkeypatch.context() as patch:
        patch.setattr(origins, "model_files", legacy.earlier_model_files)
        extract(folder, corpus("data"))
    forget_holders()
    no_model_runs()
    for score in (None, 0.9):
        if score:
            write(folder / "eval_results.json", json.dumps({"f1": score}))
        assert set(extract(folder, "data")["state"]) == {"stored"}


@pytest.mark.slow
def test_names_that_differ_in_case_stay_apart_on_a_disk_that_ignores_it(runs, monkeypatch):
    for module in ("partitions", "items", "extraction_settings"):
        monkeypatch.setattr(f"probestore.store.{module}.slug", lambda name: slug(name).lower())
    extract(f"Final={runs[0]}", corpus("data"))
    analyse()
    first = api.results("pos")
    extract(f"final={runs[1]}", "data")
    analyse()
    assert api.info()["model"].value_counts().to_dict() == {"Final": 6, "final": 6}
    same(api.results("pos", model="Final"), first)


@pytest.mark.slow
def test_a_store_that_format_1_left_mixed_opens_whole_and_is_never_analysed_as_one_model(runs, caplog):
    for run, language in zip(runs, ("swa", "xho"), strict=True):
        extract(run, corpus("data"), languages=language)
        analyse()
    forget_holders()
    assert api.info()["revision"].value_counts().tolist() == [3, 3]
    assert api.results("pos")["warning"].str.contains("several sets of weights").all()
    with pytest.raises(ProbestoreError, match="final stands for different weights"):
        analyse("transfer")
    assert "transfer" not in probestore.open_store().tasks()
    extract(runs[0], "data")
    assert "other weights" in caplog.text
    analyse("transfer")
    assert set(api.results("pos")["language"]) == {"swa"}
    assert not api.results("pos")["warning"].str.contains("several sets").any()


@pytest.mark.parametrize("clash", ["weights", "text", "labels"])
def test_a_copy_never_mixes_versions(clash, runs):
    extract(runs[0], corpus("news/data"), languages="swa")
    theirs = {
        "weights": (runs[1], "news/data", "xho"),
        "text": (f"other={runs[1]}", corpus("bible/data", text=1), "swa"),
        "labels": (f"other={runs[1]}", corpus("fixed/data", labels=1), "swa"),
    }
    model, data, language = theirs[clash]
    extract(model, data, languages=language, store="theirs")
    before = stamps(Path("theirs"))
    with pytest.raises(ProbestoreError, match=f"other {clash}.*nothing was copied"):
        api.copy(to="theirs")
    assert stamps(Path("theirs")) == before


def test_a_name_is_never_taken_for_another_model_s(runs):
    extract(runs[0], corpus("data"))
    with pytest.raises(ProbestoreError, match=r"not .*someone-else/final"):
        api.remove(model="someone-else/final")
    with pytest.raises(ProbestoreError, match="runA"):
        api.remove(model=runs[1])
    extract(runs[1], "data")
    with pytest.raises(ProbestoreError, match="is set aside"):
        analyse(models=runs[0])
    api.remove(model=runs[1])
    assert list(stamps(Path("features"))) == [Path("features/probestore.json")]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["./gone", "run/gone"])
def test_a_model_is_analysed_after_its_folder_has_gone(place, runs):
    shutil.copytree(runs[0], place)
    extract(place, corpus("data"))
    shutil.rmtree(place)
    assert set(analyse(models=place)["pos"]["model"]) == {"gone"}


@pytest.mark.slow
def test_no_warning_asks_for_an_analysis_that_cannot_clear_it(runs, caplog):
    extract(runs[0], corpus("data"))
    analyse()
    extract(runs[1], "data", languages="swa", layers="1")
    analyse()
    caplog.clear()
    api.results("pos")
    assert "set aside" in caplog.text
    assert "analyse" not in caplog.text
    api.prune()
    caplog.clear()
    api.results("pos")
    assert not caplog.text


def test_generated_text_goes_aside_with_its_model(no_model_runs):
    first, second = (build(Path(name, "writer"), "gpt2", seed=seed) for seed, name in enumerate("ab"))
    given = {"samples": 1, "max_new_tokens": 2}
    for language in ("eng", "fra"):
        write(Path(f"{language}.csv"), f"prompt,language\nThe market,{language}\n")
    english = api.generate(models=first, prompts="eng.csv", **given)
    assert set(api.generate(models=second, prompts="fra.csv", **given)["language"]) == {"fra"}
    no_model_runs()
    same(api.generate(models=first, prompts="eng.csv", **given), english)


@pytest.mark.slow
def test_labels_that_change_during_an_analysis_never_reach_its_cells(runs):
    class Relabelling(probestore.Analysis):
        needs = probestore.analysis.Needs(task="pos")

        def measure(self, layer, split):
            extract(runs[0], corpus("fixed/data", labels=1))
            return {"nouns": (layer.items(split)["gold"] == "NOUN").mean()}

    extract(runs[0], corpus("data"))
    with pytest.raises(ProbestoreError, match="changed meanwhile"):
        api.analyse(tasks=Relabelling(), workers=0)
    assert not probestore.open_store().tasks()


@pytest.mark.slow
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: write(path, "{")], ids=["deleted", "cut"])
def test_without_its_holders_a_store_says_so_and_prunes_no_version(harm, runs, caplog):
    for run in (*runs, runs[0]):
        extract(run, corpus("data"), layers="1")
        analyse()
    results = api.results("pos")
    harm(HOLDERS)
    for _ in ("at once", "once it is moved aside"):
        assert api.verify()["path"].tolist() == [HOLDERS.name]
    assert api.results("pos")["warning"].str.contains("several sets of weights").all()
    api.prune()
    assert set(extract(runs[0], "data", layers="1")["state"]) == {"stored"}
    same(api.results("pos"), results)
    assert api.verify().empty


@pytest.mark.slow
def test_a_split_that_is_not_read_keeps_its_name_in_a_store_of_format_1(runs):
    extract(f"whole={runs[0]}", corpus("data"))
    extract(f"trial={runs[0]}", "data", max_train_sentences=5)
    forget_holders()
    extract(f"whole={runs[0]}", "data", splits="test")
    assert len(api.info()) == 12


@pytest.mark.slow
def test_a_label_column_that_format_1_stored_as_the_task_s_own_comes_back(runs):
    rows = [f"na ya {number},{'ab'[number % 2]},{'xyz'[number % 3]}" for number in range(40)]
    given = {"tasks": "topic", "layers": "1", "poolings": "mean"}
    # As format 1 stored it: under both names.
    copied = [f"{row.split(',')[0]},{row[-1]},{row[-1]}" for row in rows]
    extract(runs[0], write(Path("swa.csv"), "\n".join(["text,topic,genre", *copied])), **given)
    analyse("topic")
    results = api.results("topic")
    write(Path("swa.csv"), "\n".join(["text,topic,genre", *rows]))
    for label_column in ("genre", None, "genre"):
        extract(runs[0], "swa.csv", label_column=label_column, **given)
        if label_column:
            same(api.results("topic"), results)


@pytest.mark.slow
def test_a_task_that_is_declared_anew_is_never_taken_for_the_earlier_one(runs, caplog):
    rows = [f"na ya {number},{'ab'[number % 2]},{'xyz'[number % 3]}" for number in range(40)]
    data = write(Path("swa.csv"), "\n".join(["text,mood,genre", *rows]))
    for run, column in zip(runs, ("mood", "genre"), strict=True):
        study = write(Path("s.toml"), f"[task.mine]\ncolumn = '{column}'")
        api.extract(study, models=f"{column}={run}", data=data, tasks="mine", layers="1", poolings="mean")
        analyse("mine", models=column)
    assert "declared otherwise" in caplog.text
    assert api.results("mine")["warning"].str.contains("made with column=").all()


@pytest.mark.slow
def test_a_fine_tuned_model_s_probe_is_marked_once_it_is_set_aside(runs):
    extract(runs[0], corpus("data"), languages="swa", layers="1")
    analyse()
    api.finetune(models=runs[0], data="data", tasks="pos", languages="swa", epochs=1)
    extract(runs[0], "data", languages="swa", layers="1", max_train_sentences=5)
    for _ in ("before prune", "after it"):
        assert api.results("finetune")["warning"].str.contains("set aside").all()
        api.prune()
    assert api.verify().empty


@pytest.mark.slow
def test_other_text_is_announced_for_each_corpus_whether_or_not_it_has_vectors(runs, caplog):
    extract(runs[0], corpus("news"), languages="swa", layers=1)
    api.finetune(models=runs[0], data=corpus("bible"), tasks="pos", languages="swa", epochs=1, precision="fp32")
    corpora = [{"data": str(corpus(name, text=1))} for name in ("news", "bible")]
    caplog.clear()
    api.extract(models=runs[0], corpora=corpora, tasks="pos", languages="swa", layers=1, dry_run=True)
    assert caplog.text.count("The corpus news now has other text") == 1
    assert "The corpus bible now has other text in swa test" in caplog.text

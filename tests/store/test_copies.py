"""A copy shows what its source shows, gives no name two meanings, and holds none of the user's folder names."""

import shutil
from pathlib import Path

import pytest
import tomli_w
from made import stamps, write
from small import QUICK, SIZES, WORDS, analyse, corpus, extract, same
from training import adapter, run_folder

from probestore import ProbestoreError, api

ONE = {"languages": "swa", "layers": 1}


@pytest.mark.slow
def test_a_copy_follows_its_source_to_other_settings_and_back(runs):
    extract(runs[0], corpus("data"), **ONE)
    seen = []
    for epochs in (3, 1, 3):
        analyse(probe=QUICK["probe"] | {"max_epochs": epochs})
        api.copy(to="copy")
        same(api.results("pos", store="copy"), api.results("pos"))
        seen.append(api.results("pos")["value"].tolist())
    assert seen[0] == seen[2] != seen[1]
    before = stamps(Path("copy"))
    api.copy(to="copy")
    assert stamps(Path("copy")) == before


def two_runs(runs):
    for author, steps in (("ours", [1, 2]), ("theirs", [3])):
        run_folder(f"{author}/run", steps)
        extract(f"{author}/run", corpus("data"), store=f"{author}/features", **ONE)
    return "another series run"


def two_tasks(runs):
    for at, (author, metric) in enumerate((("ours", "accuracy"), ("theirs", "macro_f1"))):
        study = write(Path(author, "study.toml"), f"[task.mine]\ncolumn = 'pos'\nmetric = '{metric}'")
        extract(f"{author}={runs[at]}", corpus("data"), store=f"{author}/features", **ONE)
        analyse("mine", study=study, store=f"{author}/features")
    return "another task mine"


def two_corpora(runs):
    extract(runs[0], corpus("ours/data"), splits=["train", "dev"], store="ours/features", **ONE)
    extract(runs[0], corpus("theirs/data", text=1, splits=["test"]), splits="test", store="theirs/features", **ONE)
    return "data swa with other text"


@pytest.mark.parametrize("make", [two_runs, two_tasks, two_corpora])
def test_a_name_that_two_authors_use_for_two_things_is_refused(make, runs):
    clash = make(runs)
    for source, target in (("ours", "theirs"), ("theirs", "ours")):
        before = stamps(Path(target))
        with pytest.raises(ProbestoreError, match=f"{clash}.*nothing was copied"):
            api.copy(store=f"{source}/features", to=f"{target}/features")
        assert stamps(Path(target)) == before


def test_parts_of_one_run_and_one_corpus_come_together():
    run_folder("run", [1, 2])
    corpus("data")
    for shard in ("1/2", "2/2"):
        extract("run", "data", shard=shard, store=f"shard{shard[0]}", **ONE)
        api.copy(store=f"shard{shard[0]}", to="features")
    assert len(api.info()) == 6
    for step in (1, 2):
        api.copy(to="by-steps", model=f"run/checkpoint-{step}")
    same(api.info(store="by-steps"), api.info())


@pytest.mark.slow
@pytest.mark.parametrize("works_inside", [True, False])
def test_what_leaves_the_project_holds_none_of_its_folders_names(works_inside, runs, tmp_path, monkeypatch):
    project = tmp_path / "amina-private/thesis-draft"
    base = shutil.copytree(runs[0], project / "secret-weights")
    adapter(project / "secret-tuning", base)
    monkeypatch.chdir(project if works_inside else tmp_path)
    store, models = project / "features", [f"base={base}", f"tuned={project / 'secret-tuning'}"]
    extract(models, corpus(project / "secret-text"), corpus="news", store=store, **ONE)
    analyse(store=store)
    shared = tmp_path / "shared"
    api.copy(store=store, to=shared / "copy", vectors=False)
    api.copy(store=store, to=shared / "whole")
    api.report(store=store, out=shared / "report")
    api.report(store=shared / "copy", out=shared / "second-report")
    for path in filter(Path.is_file, shared.rglob("*")):
        content = path.read_bytes()
        assert not [name for name in (b"amina-private", b"thesis-draft", b"secret-") if name in content], path
    # The copy still knows which model is the other's base.
    related = analyse("similarity", store=shared / "whole", models="tuned")["similarity"]
    assert "base" in set(related["other_model"])


def test_two_runs_from_one_base_are_two_runs(runs):
    for author, step in (("ours", 5), ("theirs", 6)):
        folder = run_folder(f"{author}/run", [step])[step]
        study = write(Path(f"{author}.toml"), f"[model.mine.steps]\n0 = '{runs[0]}'\n{step} = '{folder}'")
        extract("mine", corpus("data"), study=study, splits="dev", store=f"{author}/features", **ONE)
    with pytest.raises(ProbestoreError, match="another series mine"):
        api.copy(store="ours/features", to="theirs/features")


def test_a_copy_of_one_model_does_not_name_the_others(runs):
    facts = {
        name: {"path": str(run), "label": name.title()} for name, run in zip(["open", "secret"], runs, strict=True)
    }
    api.extract(model=facts, data=corpus("data"), **ONE)
    api.copy(to="copy", model="open")
    labels = Path("copy/probestore-labels.json").read_text()
    assert "Open" in labels and "secret" not in labels.lower()


@pytest.mark.slow
def test_a_copy_of_one_corpus_holds_no_task_of_another(runs):
    corpus("news")
    for split, size in SIZES.items():
        rows = [
            f"{WORDS[row % 12]} {split} {row},{'ab'[row % 2]},{('Amina', 'Juma')[row % 3 // 2]}" for row in range(size)
        ]
        write(Path("clinic/swa", f"{split}.csv"), "\n".join(["text,diagnosis,patient", *rows]))
    study = {
        "corpora": [{"data": "news", "tasks": ["tags"]}, {"data": "clinic", "tasks": ["illness"]}],
        "task": {
            "tags": {"column": "pos"},
            "not-yet-run": {"column": "pos", "where": {"pos": ["NOUN", "VERB"]}},
            "illness": {"column": "Diagnosis", "where": {"patient": "Amina"}},
        },
    }
    write(Path("study.toml"), tomli_w.dumps(study))
    api.extract("study.toml", models=runs[0], **ONE)
    api.analyse("study.toml", seeds=1, **QUICK)
    api.copy(to="copy", corpus="news")
    for path in filter(Path.is_file, Path("copy").rglob("*")):
        content = path.read_bytes().lower()
        assert not [word for word in (b"illness", b"diagnosis", b"amina") if word in content], path
    same(api.results("tags", store="copy"), api.results("tags"))
    assert set(analyse("not-yet-run", store="copy")["not-yet-run"]["corpus"]) == {"news"}

    api.copy(to="copy")
    same(analyse("illness", store="copy")["illness"], analyse("illness")["illness"])


def files_with(word, folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return [path for path in files if word.encode() in path.read_bytes().lower() or word in str(path)]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_baseline_that_models_share_brings_nothing_of_the_other_model(order, runs):
    models = [f"secret={runs[0]}", f"open={runs[1]}"]
    given = {"tasks": ["topic", "ner"], "languages": "swa", "layers": 1, "precision": "fp32"}
    api.extract(models=models[::order], **given)
    analyse([*given["tasks"], "similarity"])
    api.copy(to="copy", model="open")
    assert files_with("secret", "copy") == []
    for task in given["tasks"]:
        same(api.results(task, store="copy"), api.results(task, model="open"))


@pytest.mark.slow
def test_a_copy_of_one_model_adds_no_score_to_a_model_that_the_target_has(runs):
    given = {"tasks": "topic", "precision": "fp32", **ONE}
    api.extract(models=[f"other={runs[0]}", f"open={runs[1]}"], **given)
    analyse("topic")
    api.extract(models=f"other={runs[0]}", store="theirs", **given)
    api.copy(to="theirs", model="open")
    same(api.results("topic", store="theirs"), api.results("topic", model="open"))
    api.report(store="theirs")


@pytest.mark.slow
def test_a_copy_of_one_corpus_does_not_name_another_with_the_same_task(runs):
    corpora = [{"data": str(corpus(name, text=text))} for text, name in enumerate(["news", "secret"])]
    api.extract(models=runs[0], corpora=corpora, tasks="pos", precision="fp32", **ONE)
    analyse()
    api.copy(to="copy", corpus="news")
    api.report(store="copy", out="report")
    assert files_with("secret", "copy") == files_with("secret", "report") == []
    assert 'corpus = "news"' in Path("report/data/study.toml").read_text()

"""A name means one thing in the whole store, and a command that deletes takes only what is named."""

import shlex
import shutil
from pathlib import Path

import pytest
from made import invoke, said, stamps
from small import analyse, corpus, extract, same
from training import run_folder

from probestore import ProbestoreError, api

ROOT = Path("features")
ONE = {"languages": "swa", "layers": 1}


def held():
    catalog = api.info().query("baseline == ''")
    return set(zip(catalog["model"], catalog["corpus"], strict=True))


@pytest.fixture
def namesakes():
    """A lone `checkpoint-5` on ner, and a series that has one too on NER."""
    folders = run_folder("run", [5, 6])
    extract(f"checkpoint-5={folders[6]}", corpus("a/data"), corpus="ner", **ONE)
    extract("run", corpus("b/data", text=1), corpus="NER", **ONE)
    return held()


@pytest.mark.slow
@pytest.mark.parametrize("named", [{"model": "checkpoint-5"}, {"corpus": "ner"}])
def test_remove_takes_no_similar_name_even_when_it_is_repeated(named, namesakes, caplog):
    api.remove(**named)
    assert held() == namesakes - {("checkpoint-5", "ner")}
    assert "checkpoint-5 on ner" in caplog.text
    before = stamps(ROOT)
    for delete in (api.remove, api.prune, lambda **named: api.prune(vectors=True, **named)):
        with pytest.raises(ProbestoreError, match=r"no (model|corpus)"):
            delete(**named)
    assert stamps(ROOT) == before


@pytest.mark.slow
def test_a_query_resolves_a_name_once_over_the_whole_store(namesakes):
    analyse()
    assert set(api.results("pos", model="checkpoint-5")["model"]) == {"checkpoint-5"}
    assert set(api.results("pos", corpus="ner")["corpus"]) == {"ner"}
    assert set(api.results("pos", model="checkpoint-6")["model"]) == {"run/checkpoint-6"}
    for named in ({"model": "checkpoint-5", "corpus": "NER"}, {"corpus": "Ner"}):
        with pytest.raises(ProbestoreError):
            api.results("pos", **named)


def test_the_name_of_a_removed_model_does_not_pass_to_a_series(runs):
    run_folder("run", [5])
    extract("run", corpus("data"), **ONE)
    extract(f"run={runs[0]}", "data", **ONE)
    api.remove(model="run")
    with pytest.raises(ProbestoreError, match=r"run/\*"):
        api.remove(model="run")
    assert held() == {("run/checkpoint-5", "data")}
    api.remove(model="run/*")
    assert list(stamps(ROOT)) == [ROOT / "probestore.json"]


@pytest.mark.slow
def test_an_empty_name_deletes_nothing(namesakes):
    analyse()
    before = stamps(ROOT)
    for line in ("remove --model ''", "remove --corpus ' '", "remove --task ''", "prune --vectors --model ''"):
        with pytest.raises(ProbestoreError, match="empty"):
            invoke(*shlex.split(line))
    with pytest.raises(ProbestoreError, match="empty"):
        api.remove(model=[], corpus="ner")
    with pytest.raises(ProbestoreError):
        api.results("pos", model="")
    assert stamps(ROOT) == before


@pytest.mark.slow
def test_a_dry_run_of_remove_lists_what_would_go(namesakes):
    analyse()
    before = stamps(ROOT)
    assert "run/checkpoint-6" in said("remove", "--model", "run/*", "--dry-run")
    listed = api.remove(model="run", dry_run=True)
    assert list(api.remove(task="pos", corpus="ner", dry_run=True)["model"]) == ["checkpoint-5"]
    assert stamps(ROOT) == before
    assert list(listed["model"]) == ["run/checkpoint-5", "run/checkpoint-6"]
    same(api.remove(model="run"), listed)


@pytest.mark.slow
@pytest.mark.parametrize("other", [{"text": 1}, {"labels": 1}])
def test_a_corpus_s_path_never_means_another_that_took_its_name(other, runs):
    extract(runs[0], corpus("news/data"), **ONE)
    extract(runs[0], corpus("bible/data", **other), **ONE)
    with pytest.raises(ProbestoreError, match=r"news.data.*bible.data"):
        analyse(data="news/data")
    scored = analyse(data="bible/data")["pos"]
    extract(runs[0], shutil.copytree("bible/data", "moved/data"), **ONE)
    for data in ("bible/data", "moved/data"):
        same(analyse(data=data)["pos"], scored)


@pytest.mark.slow
def test_a_corpus_s_path_means_only_the_languages_that_came_from_it(runs):
    extract(runs[0], corpus("news/data", languages=["swa"]), layers=1)
    extract(runs[0], corpus("bible/data", languages=["xho"]), layers=1)
    assert set(analyse(data="news/data")["pos"]["language"]) == {"swa"}
    assert set(analyse(corpus="data")["pos"]["language"]) == {"swa", "xho"}


def test_a_path_names_what_came_from_it_and_a_glob_of_names_no_folder(runs):
    extract(f"keeper={shutil.copytree(runs[0], 'tmp_final')}", corpus("data"), splits="dev", **ONE)
    extract(f"tmp1={runs[1]}", "data", splits="dev", **ONE)
    for given, meant in {"tmp*": "tmp1", "./tmp*": "keeper", "./tmp_final": "keeper", "tmp_final/": "keeper"}.items():
        assert list(api.remove(model=given, dry_run=True)["model"]) == [meant]

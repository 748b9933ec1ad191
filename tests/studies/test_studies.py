import pytest
from made import write

from probestore import ProbestoreError
from probestore.core.resources.language_codes import resolve_language
from probestore.core.resources.models import coverage_mark
from probestore.core.settings.setting_groups import COMMAND_TABLES
from probestore.core.settings.study_loading import load_study


@pytest.mark.parametrize("name", ["sw", "swa", "SWH", "swh_Latn", "Swahili", "kiswahili"])
@pytest.mark.parametrize("stored", ["swa", "swh_Latn"])
def test_spellings_of_a_language(name, stored):
    assert resolve_language(name, ["xho", stored]) == stored


def test_the_built_in_study_gives_retrieval_a_dev_split():
    assert load_study("less-the-merrier", {}).splits == ["dev", "test"]


def test_an_ambiguous_language_is_refused():
    with pytest.raises(ProbestoreError, match="could be any of"):
        resolve_language("ar", ["arb_Arab", "ary_Arab"])


def test_the_probing_paper_s_grid_and_its_table_1():
    study = load_study("african-probes", {})
    assert [(corpus.name, corpus.tasks, len(corpus.languages)) for corpus in study.chosen_corpora()] == [
        ("masakhapos", ["pos"], 6),
        ("masakhaner2", ["ner"], 6),
        ("masakhanews", ["topic"], 6),
    ]
    marks = [
        "".join(coverage_mark(model.training, code)[0] for code in study.languages) for model in study.chosen_models()
    ]
    # The paper gives Nguni-XLMR's Igbo as seen by its base, against its own rows for XLM-R.
    assert marks == ["sususu", "sususu", "sssuss", "sssuss", "bubusu", "sssuus", "ssssss"]


def test_flags_narrow_a_study_and_each_command_has_its_own_settings():
    (corpus,) = load_study("african-probes", {"tasks": ["ner"], "languages": ["lug"]}).chosen_corpora()
    assert (corpus.name, corpus.languages) == ("masakhaner2", ["lug"])
    tuning = load_study("less-the-merrier", {}, "finetune")
    assert [(corpus.name, corpus.tasks, corpus.splits) for corpus in tuning.chosen_corpora()] == [
        ("masakhaner2", ["ner"], []),
        ("wikiann", ["ner"], []),
    ]
    assert load_study("less-the-merrier", {}, "generate").models[0] == "BLOOM"


def test_a_study_as_windows_saves_it_and_paths_from_its_own_folder(tmp_path):
    data = write(tmp_path / "project" / "swa.txt", "")
    path = write(
        tmp_path / "project" / "s.toml",
        "\ufeffData = 'swa.txt'\r\n\r\nMax-Train-Sentences = 5  \r\nSplits = ['Valid']\r\n",
    )
    study = load_study(path, {})
    assert (study.data, study.max_train_sentences, study.splits) == (str(data), 5, ["dev"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles = ['x']", "Did you mean 'models'"),
        ("seeds = 0", "seeds cannot be 0"),
        ("seeds = ", "not a valid study"),
    ],
)
def test_mistakes_in_a_study(text, message, tmp_path):
    write(tmp_path / "study.toml", text)
    with pytest.raises(ProbestoreError, match=message):
        load_study(None, {})


@pytest.mark.parametrize("table", ["top-mass", "top_mass"])
def test_a_command_of_two_words_can_have_a_table(table, tmp_path, monkeypatch):
    monkeypatch.setitem(COMMAND_TABLES, "top_mass", "top-mass")
    write(tmp_path / "study.toml", f"seed = 1\n[{table}]\nseed = 7")
    assert (load_study(None, {}, "top-mass").seed, load_study(None, {}, "generate").seed) == (7, 1)

"""`--task morphology`, and tasks that are restricted to some words."""

from pathlib import Path

import pandas as pd
import pytest
from made import value, write
from treebanks import stored

import probestore
from probestore import ProbestoreError, api
from probestore.core.tasks.grammar import parse_feats
from probestore.reports import charts

HERE = {"workers": 0, "seeds": 1}


def carrying(words, feature):
    values = words["feats"].str.extract(rf"{feature}=(\w+)")[0]
    return words.assign(gold=values).dropna()


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("morphology")
    banks = stored(folder / "banks", store=folder / "features")
    api.analyse(store=folder / "features", tasks="morphology", layers=[0, 2], **HERE)
    return probestore.open_store(folder / "features"), banks


@pytest.mark.slow
def test_each_feature_is_probed_on_the_words_that_carry_it(probed):
    store, banks = probed
    best = store.results("morphology", best=True)
    assert set(best["feature"]) == {"NounClass", "Number"}
    for feature in set(best["feature"]):
        found, words = store.predictions("morphology", feature=feature, split="test"), carrying(banks["test"], feature)
        assert found[["row", "gold"]].to_numpy().tolist() == words["gold"].reset_index().to_numpy().tolist()
        assert (
            value(best, "accuracy", feature=feature, layer=2)
            == 1
            > 0.7
            > value(best, "lookup_accuracy", feature=feature)
        )
        assert value(store.results("morphology", layer=0, split="test"), "accuracy", feature=feature) < 0.7
    words = store.words(split="test", layer=2, pos="DET")
    assert store.probe("morphology", feature="nounclass").predict(words).tolist() == words["NounClass"].values.tolist()


@pytest.mark.slow
def test_the_report_says_what_carries_each_feature_and_why_the_rest_are_skipped(probed):
    store, banks = probed
    folder = api.report(store=store.path).parent / "tables"
    table = pd.read_csv(folder / "morphology-each-feature-at-its-best-layer.csv", index_col="Feature")
    assert table.loc["NounClass", "Carried by"] == "DET 100%"
    assert table.loc["Number", "Words"] == sum(len(carrying(words, "Number")) for words in banks.values())
    best = store.results("morphology", best=True, feature="Number")
    assert table.loc["Number", "Word's commonest label"] == pytest.approx(value(best, "lookup_accuracy"))
    assert table.loc["Number", "Unseen accuracy"] == 1
    skipped = pd.read_csv(folder / "morphology-skipped.csv", index_col="Feature")["Skipped"].to_dict()
    assert skipped == {
        "Mood": "train has 1 word with its second value, under 10",
        "PronType": "train has the one value Art",
        "Typo": f"train has {len(carrying(banks['train'], 'Typo'))} words with it, under 50",
    }
    rows = store.results("morphology", split="test", metric="selectivity")
    (cells,) = charts.layer_map(rows, "selectivity", "feature").to_dict()["datasets"].values()
    assert [(own["down"], own["layer"], own["value"]) for own in cells] == list(
        rows[["feature", "layer", "value"]].itertuples(index=False, name=None)
    )


@pytest.mark.slow
def test_features_typed_in_another_case_are_one_and_those_of_misc_are_none():
    def retyped(words):
        is_odd = words.index % 7 == 0
        return words.assign(feats=words["feats"].mask(is_odd, words["feats"].str.lower()))

    banks = stored(Path("banks"), change=retyped)
    for path in Path("banks/wol").iterdir():
        path.write_text(path.read_text().replace("\t_\t_\n", "\t_\tNumber=Dual|Gloss=x\n"))
    vectors = {split: probestore.open_store().words(split=split).to_numpy() for split in banks}
    api.import_vectors("m", vectors, data="banks", language="wol", tasks="morphology")
    api.analyse(tasks="morphology", layers=2, **HERE)
    store = probestore.open_store()
    assert store.table("morphology", "features")["feature"].tolist() == [
        "Mood",
        "NounClass",
        "Number",
        "PronType",
        "Typo",
    ]
    found = store.predictions("morphology", feature="Number", split="test")
    assert found["gold"].tolist() == carrying(banks["test"], "Number")["gold"].tolist()


def test_a_treebank_with_no_feature_to_probe_says_why():
    stored(Path("banks"))
    with pytest.raises(
        ProbestoreError, match=r"(?s)no feature with enough.*Number: train has \d+ words with it, under 900"
    ):
        api.analyse(tasks="morphology", min_examples=900, **HERE)
    with pytest.raises(ProbestoreError, match="one feature at a time"):
        api.analyse(tasks="mdl", of="morphology", **HERE)


def restricted(where):
    study = write(Path("own.toml"), f'tasks = ["some"]\n[task.some]\ncolumn = "Number"\n{where}')
    return api.analyse(study, layers=2, **HERE)["some"]


@pytest.mark.slow
def test_a_task_takes_only_the_words_that_it_is_restricted_to():
    banks = stored(Path("banks"))
    for where, tags in [
        ('POS = "verb"', ["VERB"]),
        ('pos = ["NOUN", "VERB"]', ["NOUN", "VERB"]),
        ('pos = "NOUN"', ["NOUN"]),
    ]:
        rows, store = restricted(f"where = {{{where}}}"), probestore.open_store()
        test, train = (carrying(banks[split], "Number").query(f"pos in {tags}") for split in ("test", "train"))
        assert store.predictions("some", split="test")["row"].tolist() == test.index.tolist()
        assert value(rows, "majority_accuracy") == pytest.approx((test["gold"] == train["gold"].mode()[0]).mean())
    # The store remembers the restriction.
    assert api.analyse(tasks="some", layers=2, **HERE)["some"].equals(rows)
    assert set(store.probe("some").classes_) == {"Sing", "Plur"}
    assert "some takes only items whose pos is NOUN." in api.report().read_text("utf-8")


@pytest.mark.slow
def test_a_change_in_the_restricting_column_sets_the_results_aside():
    stored(Path("banks"))
    restricted('where = {pos = "VERB"}')
    stored(Path("banks"), change=lambda words: words.replace({"pos": {"NOUN": "VERB"}}))
    with pytest.raises(ProbestoreError, match="set aside"):
        api.results("some")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ('where = {tag = "VERB"}', "has no column 'tag', which the task some needs"),
        ('where = {pos = "VRB"}', r"check its `where` \(pos = VRB\)"),
        ('pos = "VERB"', 'as in where = {pos = "VERB"}'),
        ('where = {pos = "VERB"}\nmetric = "entity-f1"', "would cut apart"),
    ],
)
def test_mistakes_in_a_restriction(where, message):
    stored(Path("banks"))
    with pytest.raises(ProbestoreError, match=message):
        restricted(where)


@pytest.mark.parametrize("separator", ["|", " | ", ";", ", ", ",", " "])
def test_features_are_told_apart_by_any_usual_separator(separator):
    bundle = separator.join(["Case=Acc,Nom", "Number[psor]=Sing", "Person=3"])
    assert parse_feats(bundle) == {"Case": "Acc,Nom", "Number[psor]": "Sing", "Person": "3"}

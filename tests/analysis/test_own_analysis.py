"""Users' own analyses: the manual's, their settings, and their versions."""

import json
import logging
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from made import cell_stamps, command, invoke, plant, plant_tags, said, stamps, value, write
from plug_ins import PLANNED, SOURCE, USE, installed
from released import FORMAT_1, unpack

import probestore
from probestore import Analysis, ProbestoreError, api
from probestore.analysis import (
    CORPUS,
    LAYER,
    MODEL,
    BestOnDev,
    CautionKind,
    Dimension,
    Highest,
    Intervals,
    Metric,
    Needs,
    Output,
    Slot,
    Summary,
    Work,
)
from probestore.analysis.analyses.probing import Probing

FEW = CautionKind("few", "only {items} items")


@dataclass(frozen=True)
class Length(Analysis):
    """How long the vectors are."""

    factor: float = 1.0

    name = "length"
    needs = Needs("word")
    best = BestOnDev("length")
    cautions = (FEW,)

    def measure(self, layer, split):
        return {"length": self.factor * np.linalg.norm(layer.vectors(split), axis=1).mean()}

    def check(self, layer, split):
        if (items := len(layer.items(split))) < 400:
            yield FEW.of(items=np.int64(items))


@pytest.fixture
def root(tmp_path):
    plant_tags(tmp_path / "features")
    return tmp_path / "features"


@pytest.mark.slow
def test_the_manual_s_plug_in_runs_on_dask_and_shows_where_it_is_absent(tmp_path):
    assert len(SOURCE.splitlines()) < 50
    random = np.random.default_rng(0)
    for split in ("dev", "test"):
        table = pd.DataFrame({"sentence": range(400), "text": [f"{split} {n}" for n in range(400)]})
        noise = random.normal(size=(400, 64))
        # A shared direction as long as the noise gives a cosine of a half.
        plant(tmp_path / "features", table, [noise + 1, noise], split=split, unit="sentence")
    with installed(tmp_path / "site"):
        exec(USE, {})
    rows = api.results("anisotropy", split="test")
    assert value(rows, "cosine", layer=0, centred=False) == pytest.approx(0.5, abs=0.02)
    assert value(rows, "cosine", layer=0, centred=True) == pytest.approx(0, abs=0.02)
    best = api.results("anisotropy", best=True, centred=False)
    assert best["layer"].item() == 1
    assert best["low"].item() < 0 < best["high"].item()
    printed = command("results", "--task", "anisotropy", "--best").stdout
    assert "Mean cosine" in printed
    assert f"{best['value'].item():.3f}" in printed
    assert command("report", "--out", "elsewhere").returncode == 0
    page = (tmp_path / "elsewhere/index.html").read_text("utf-8")
    assert page == (tmp_path / "reports/out/index.html").read_text("utf-8")
    assert "all point the same way" in page
    assert (tmp_path / "elsewhere/tables/anisotropy-at-the-best-layer.tex").exists()


def test_an_installed_plug_in_is_extracted_for_and_takes_flags_and_study_keys(tmp_path, tiny):
    with installed(tmp_path / "site"):
        invoke("extract", "--task", "anisotropy", "--model", tiny(), "--language", "swa", "--layers", "1")
        assert set(api.info()["unit"]) == {"sentence"}
        invoke("analyse", "--task", "Anisotropy", "--centred", "--workers", "0")
        assert set(api.results("anisotropy")["centred"]) == {True}
        study = write(tmp_path / "mine.toml", "task = 'anisotropy'\ncentred = false\nworkers = 0\n")
        assert set(api.analyse(study)["anisotropy"]["centred"]) == {False}
        with pytest.raises(ProbestoreError, match="centred cannot be 'perhaps'"):
            api.analyse(study, centred="perhaps")


def test_a_broken_plug_in_is_named_and_stops_nothing(root, tmp_path, capsys):
    with installed(tmp_path / "site", "import a_missing_library"):
        assert api.analyse(seeds=1, workers=0)["pos"].size
    assert "anisotropy:Anisotropy is left out: No module named 'a_missing_library'" in capsys.readouterr().err


def test_a_worker_that_lacks_the_class_says_so(root, scheduler):
    with pytest.raises(ProbestoreError, match=r"A worker lacks the code of length.*--workers 0"):
        api.analyse(tasks=Length(), scheduler=scheduler)


def test_settings_are_part_of_the_address_and_a_keyword_overrides_an_object(root):
    plain = value(api.analyse(tasks=Length(), workers=0)["length"], "length")
    vectors = probestore.open_store().words(split="test", layer=0).to_numpy()[0]
    assert plain == pytest.approx(np.linalg.norm(vectors, axis=1).mean())
    assert value(api.analyse(tasks=Length(2), workers=0)["length"], "length") == pytest.approx(2 * plain)
    assert value(api.analyse(tasks=Length(2), factor=3, workers=0)["length"], "length") == pytest.approx(3 * plain)
    study = probestore.Study(tasks=Length, factor=4, workers=0)
    assert value(api.analyse(study)["length"], "length") == pytest.approx(4 * plain)
    with pytest.raises(ProbestoreError, match="would overwrite each other's results"):
        api.analyse(tasks=[Length(1), Length(2)], workers=0)


def test_a_warning_is_stored_as_a_code_and_shown_in_words(root):
    api.analyse(tasks=Length(), workers=0)
    stored = pd.read_parquet(next(root.glob("results/length/scores/**/scores.parquet"))).set_index("split")["warning"]
    assert json.loads(stored["dev"]) == [{"code": "few", "fields": {"items": 300}, "about": ""}]
    assert api.results("length", layer=0)["warning"].tolist() == ["only 300 items", ""]


@pytest.mark.slow
def test_older_results_are_marked_until_they_are_redone_and_newer_ones_are_kept(root):
    class Doubled(Length):
        version = 2

        def measure(self, layer, split):
            return {"length": 2 * super().measure(layer, split)["length"]}

    api.analyse(tasks=Length(), workers=0)
    old = api.results("length", split="test")
    api.analyse(tasks=Doubled(), layers=0, workers=0)
    mixed = api.results("length", split="test")
    assert mixed["value"].tolist() == pytest.approx(old["value"] * [2, 1])
    assert mixed["warning"].str.contains(r"earlier method \(version 1, not 2\)").tolist() == [False, True]
    assert "`probestore analyse --task length`" in mixed["warning"].iloc[1]
    assert "chosen among some from an earlier method" in api.results("length", best=True)["warning"].item()
    assert "earlier method" in api.report().read_text("utf-8")
    api.analyse(tasks=Doubled(), workers=0)
    assert set(api.results("length", split="test")["warning"]) == {""}
    with pytest.raises(ProbestoreError, match="results of version 2, and this is version 1"):
        api.analyse(tasks=Length(), workers=0)
    api.analyse(tasks=Length(), layers=0, force=True, workers=0)
    with pytest.raises(ProbestoreError, match="results of version 2, and this is version 1"):
        api.analyse(tasks=Length(), workers=0)
    api.analyse(tasks=Length(), force=True, workers=0)
    pd.testing.assert_frame_equal(api.results("length", split="test"), old)


@pytest.mark.slow
def test_a_new_version_rescores_without_refitting_unless_its_fits_have_changed(tmp_path, monkeypatch):
    root = unpack(FORMAT_1, tmp_path)
    for task in ("pos", "tag", "generation"):
        assert api.results(task)["warning"].str.contains("from an earlier method").all()
    assert api.compare("pos", ["one", "two"])["warning"].str.contains("earlier method").all()
    assert said("compare", "--task", "pos", "--model", "one", "--model", "two").count("from an earlier method") == 1
    samples, one = cell_stamps(root, "*/samples"), {"task": "pos", "model": "two", "language": "swa", "workers": 0}
    api.analyse(**one)
    assert not api.results("pos", model="two", language="swa")["warning"].str.contains("earlier method").any()
    # Eight tokens of a random model are in no language, and their share of zero must not pass for another language.
    (warning,) = api.results("generation")["warning"].unique()
    assert re.fullmatch(r"the language of \d+% of continuations could not be identified, .*", warning)
    assert samples == cell_stamps(root, "*/samples")

    fits = cell_stamps(root, "pos/predictions")
    monkeypatch.setattr(Probing, "version", Probing.version + 1)
    api.analyse(**one)
    assert cell_stamps(root, "pos/predictions") == fits
    monkeypatch.setattr(Probing, "fit_version", Probing.fit_version + 1)
    api.analyse(**one)
    assert cell_stamps(root, "pos/predictions") > fits


@pytest.mark.slow
def test_a_new_title_needs_no_new_scores_and_a_lost_declaration_comes_back(root):
    class Retitled(Length):
        title = "Norms of vectors"

    api.analyse(tasks=Length(), workers=0)
    api.report()
    cells = stamps(root, "results/length/scores/**/*")
    api.analyse(tasks=Retitled(), workers=0)
    assert "Norms of vectors" in api.report().read_text("utf-8")
    (root / "results/length/analysis.json").write_text("{")
    with pytest.raises(ProbestoreError, match="damaged"):
        api.results("length")
    assert api.verify()["path"].tolist() == ["results/length/analysis.json"]
    api.analyse(tasks=Retitled(), workers=0)
    assert probestore.open_store().declaration("length").title == "Norms of vectors"
    assert stamps(root, "results/length/scores/**/*") == cells


@pytest.mark.slow
def test_results_that_nothing_declares_still_print_and_draw(root):
    api.analyse(tasks=["pos", Length()], seeds=1, workers=0)
    (root / "results/length/analysis.json").unlink()
    assert f"{value(api.results('length', best=True), 'length'):.3f}" in invoke("results", "--task", "length", "--best")
    assert api.results("length", split="dev", layer=0)["warning"].item() == "few items=300"
    page = api.report().read_text("utf-8")
    assert 'data-name="length"' in page
    assert 'data-name="pos"' in page


def test_a_plan_of_its_own_reuses_its_fits_and_has_its_own_dimensions(root, caplog):
    fitted = []

    @dataclass(frozen=True)
    class Drift(Analysis):
        power: int = 1

        needs = Needs("word")
        dimensions = (CORPUS, MODEL, LAYER, Dimension("power"))
        views = (Summary(), Intervals(down="no such column"))

        def plan(self, selection):
            planned = []
            for layer in selection.stored_layers(self.name, self.needs):
                slot = Slot(corpus="made", model="m", layer=layer.number)
                means = Work((self.fits.cell(slot, layer.inputs),), partial(self.fit, layer))
                planned.append(Work((self.cell(slot, layer.inputs),), partial(self.score, *means.cells), (means,)))
            return planned

        def fit(self, layer, root, cells):
            fitted.append(layer.number)
            yield Output({"means": pd.DataFrame({"mean": layer.vectors("train").mean(0)})})

        def score(self, means, root, cells):
            total = (means.read(root, "means")["mean"] ** self.power).sum()
            yield self.output(cells[0], pd.DataFrame({"metric": ["drift"], "value": [total]}))

    for power in (1, 2):
        api.analyse(tasks=Drift(power), workers=0)
    assert fitted == [0, 1]
    # Layer 1 has one of three equally common one-hot vectors for each word.
    assert api.results("drift", best=True)["value"].tolist() == pytest.approx([1, 1 / 3], abs=0.02)
    with caplog.at_level(logging.WARNING):
        page = api.report().read_text("utf-8")
    assert "Intervals does not suit" in caplog.text
    assert "At the last layer" in page


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"name": "pos"}, "'pos' is built in"),
        ({"version": "2"}, "whole number"),
        ({"metrics": ("length",)}, "must be a tuple of: Metric"),
        ({"dimensions": (MODEL, LAYER)}, "do not include corpus, language, pooling"),
        ({"best": BestOnDev("lenght")}, "'lenght'.*length"),
        ({"needs": Needs("letter")}, r"Needs\('word'\)"),
        ({"needs": Needs("sentence")}, "extract --task length"),
        ({"measure": lambda *_: 0.5}, "must return a dict"),
        ({"measure": lambda *_: {"length": np.ones(2)}}, "length must be a number or an Estimate"),
        ({"check": lambda *_: ["too few"]}, "must yield warnings"),
        ({"metrics": (Metric("lenght", headline=True),)}, "headline metrics.*lenght.*length"),
        ({"__annotations__": {"k": int}, "k": 3}, "@dataclass"),
    ],
)
def test_mistakes_in_an_analysis(declared, message, root):
    with pytest.raises(ProbestoreError, match=message):
        api.analyse(tasks=type("Mistaken", (Length,), declared), workers=0)
    assert probestore.open_store().tasks() == []


def test_a_copy_of_a_later_version_replaces_an_earlier_one(root, tmp_path):
    api.analyse(tasks=Length(), workers=0)
    shutil.copytree(root, tmp_path / "theirs")
    api.analyse(tasks=type("Later", (Length,), {"version": 2})(2), workers=0)
    api.copy(store="theirs", to=root)
    api.copy(to="theirs")
    pd.testing.assert_frame_equal(api.results("length", store="theirs"), api.results("length"))
    assert probestore.open_store("theirs").declaration("length").version == 2


@dataclass(frozen=True)
class Apart(Length):
    """Each factor has results of its own."""

    dimensions = (*Length.dimensions, Dimension("factor"))


@pytest.mark.parametrize("name", ["layer", "layers", "language", "model", "corpus", "pooling", "workers", "force"])
def test_a_setting_cannot_take_a_name_that_says_what_to_run(name, root):
    kind = make_dataclass("Mistaken", [(name, int, 1)], bases=(Length,), frozen=True)
    with pytest.raises(ProbestoreError, match=f"Rename the setting '{name}'"):
        api.analyse(tasks=kind(), workers=0)
    assert probestore.open_store().tasks() == []


def test_results_that_differ_in_a_setting_with_no_column_say_so(root):
    api.analyse(tasks=Length(5), workers=0)
    api.analyse(tasks=Length(1), layers=1, workers=0)
    first, second = api.results("length", split="test")["warning"]
    assert "made with factor=5.0" in first
    assert "made with factor=1.0" in second
    assert api.results("length", best=True)["warning"].item() == first
    api.analyse(tasks=Length(1), workers=0)
    assert set(api.results("length", split="test")["warning"]) == {""}


def test_one_value_of_a_dimension_is_chosen_by_an_object_or_a_flag(root):
    api.analyse(tasks=[Apart(2), Apart(3)], workers=0)
    assert set(api.results("length", split="test")["warning"]) == {""}
    assert set(api.results(Apart(3))["factor"]) == {3}
    printed = invoke("results", "--task", "length", "--where", "factor=2", "--format", "json")
    assert {row["factor"] for row in json.loads(printed)} == {2}


def test_a_dimension_can_hold_numbers_beside_none(root):
    @dataclass(frozen=True)
    class Limited(Length):
        limit: int | None = None

        dimensions = (*Length.dimensions, Dimension("limit"))

    api.analyse(tasks=[Limited(), Limited(limit=3)], workers=0)
    assert set(api.results("length")["limit"]) == {"None", "3"}
    assert len(api.results("length", best=True, limit=3)) == 1
    assert 'data-name="length"' in api.report().read_text("utf-8")


def test_results_under_other_dimensions_give_way_to_those_that_are_declared(root):
    api.analyse(tasks=Length(), workers=0)
    plain = api.results("length")
    api.analyse(tasks=[Apart(2), Apart(3)], workers=0)
    assert api.results("length", best=True)["factor"].tolist() == [2, 3]
    api.analyse(tasks=Length(), workers=0)
    pd.testing.assert_frame_equal(api.results("length"), plain)


@pytest.mark.slow
def test_one_analysis_s_results_are_removed_and_nothing_else(root):
    plant_tags(root, model="other")
    api.analyse(tasks="pos", seeds=1, layers=0, workers=0)
    before = stamps(root)
    api.analyse(tasks=Length(), workers=0)
    invoke("remove", "--task", "length", "--model", "other")
    assert set(api.results("length")["model"]) == {"m"}
    with pytest.raises(ProbestoreError, match="no task 'lenght'"):
        api.remove(tasks=["length", "lenght"])
    api.remove(task="length")
    assert stamps(root) == before


def test_a_rule_that_looks_at_train_has_train_scored(root):
    api.analyse(tasks=type("OnTrain", (Length,), {"best": Highest("length")}), workers=0)
    train = api.results("length", split="train").set_index("layer")["value"]
    assert api.results("length", best=True)["layer"].item() == train.idxmax()


def test_a_setting_with_many_values_has_a_repeatable_flag(root, tmp_path):
    source = SOURCE.replace("centred: bool = False", "centred: tuple[int, ...] = ()").replace("sentence", "word")
    with installed(tmp_path / "site", source):
        invoke("analyse", "--task", "anisotropy", "--centred", "1", "--centred", "2", "--workers", "0")
    assert set(api.results("anisotropy")["centred"]) == {"[1, 2]"}


@pytest.mark.slow
def test_the_manual_s_plan_compares_each_layer_with_the_one_before(tmp_path):
    table = pd.DataFrame({"sentence": range(50), "text": [f"text {n}" for n in range(50)]})
    vectors = np.random.default_rng(0).normal(size=(50, 8))
    for language in ("swa", "eng"):
        plant(tmp_path / "features", table, [vectors, 2 * vectors, -vectors], language=language, unit="sentence")
    exec(PLANNED, {"__name__": "__main__"})
    rows = api.results("drift")
    assert rows["layer"].tolist() == [1, 2, 1, 2]
    assert rows["value"].tolist() == pytest.approx([1, -1, 1, -1], abs=1e-3)


def test_a_fit_s_address_holds_the_settings(root):
    class Fitted(Length):
        def plan(self, selection):
            for layer in selection.stored_layers(self.name, self.needs):
                fit = Work((self.cell_for(layer, fit=True),), self.fit)
                yield Work((self.cell_for(layer),), partial(self.score, layer, *fit.cells), needs=(fit,))

        def fit(self, root, cells):
            yield Output({"factors": pd.DataFrame({"factor": [self.factor]})})

        def score(self, layer, fit, root, cells):
            yield self.output(cells[0], self.rows(layer, "test", {"length": fit.read(root, "factors").iloc[0, 0]}))

    for factor in (1, 2):
        assert value(api.analyse(tasks=Fitted(factor), workers=0)["length"], "length") == factor


def test_a_plan_cannot_put_two_languages_in_one_slot(root):
    class Blind(Length):
        def plan(self, selection):
            for layer in selection.stored_layers(self.name, self.needs):
                yield Work((self.cell(layer.slot.without("language"), layer.inputs),), print)

    plant_tags(root, language="eng")
    with pytest.raises(ProbestoreError, match="Two results of length would overwrite each other"):
        api.analyse(tasks=Blind(), workers=0)


@dataclass(frozen=True)
class Applied(Analysis):
    function: Callable = np.max

    needs = Needs("word")

    def measure(self, layer, split):
        return {"result": self.function(layer.vectors(split))}


@pytest.mark.slow
def test_a_function_as_a_setting_is_run_by_every_call_unless_it_has_a_version(root):
    def analysed(function):
        return value(api.analyse(tasks=Applied(function), workers=0)["applied"], "result")

    def constant(_):
        return answers[0]

    answers = [1]
    assert [analysed(lambda _: 1), analysed(lambda _: 2), analysed(constant)] == [1, 2, 1]
    answers[0] = 2
    assert analysed(partial(constant)) == analysed(constant) == 2
    constant.version = 1
    assert analysed(constant) == 2
    answers[0] = 3
    assert analysed(constant) == 2
    constant.version = 2
    assert analysed(constant) == 3


def test_a_worker_finds_the_cells_of_a_setting_with_no_version(root, scheduler):
    @dataclass(frozen=True)
    class Addressed(Analysis):
        function: Callable = np.max

        needs = Needs("word")

        def plan(self, selection):
            for layer in selection.stored_layers(self.name, self.needs):
                yield Work((self.cell_for(layer),), partial(self.compute, layer))

        def compute(self, layer, root, cells):
            yield self.output(cells[0], self.rows(layer, "test", {"same": self.cell_for(layer) == cells[0]}))

    assert value(api.analyse(tasks=Addressed(lambda _: 1), scheduler=scheduler)["addressed"], "same") == 1


def test_a_rule_for_the_best_layer_and_plain_data_need_no_version(root):
    class Mine(BestOnDev):
        def rank(self, scores, slot):
            return -super().rank(scores, slot)

    @dataclass(frozen=True)
    class Limits:
        most: int = 3

    @dataclass(frozen=True)
    class Shortest(Length):
        limits: Limits = Limits()
        best: BestOnDev = Mine("length")  # noqa: RUF009

    api.analyse(tasks=Shortest(), workers=0)
    before = stamps(root)
    api.analyse(tasks=Shortest(), workers=0)
    assert stamps(root) == before

"""Each command's flags, typed as a user would, have their effect."""

import io
import shutil
from itertools import product

import made
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from made import conll, plant, real, stamps, value, words_table, write
from typer.testing import CliRunner

import probestore
from probestore import ProbestoreError, api
from probestore.cli import app

MODELS, CORPORA, LANGUAGES = ["a", "b"], ["news", "tales"], ["swa", "fra"]
ENGLISH = "The children walked to the market early in the morning and bought fresh bread."
FRENCH = "Les enfants sont allés au marché tôt le matin et ils ont acheté du pain frais."


def invoke(line, *more):
    return made.invoke(*line.split(), *more)


def read_csv(text):
    return pd.read_csv(io.StringIO(text))


def held(store, *columns):
    """What a store has vectors for, without the baselines."""
    return set(api.info(store=store).query("baseline == ''")[list(columns)].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def extracted(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("extracted")
    for corpus in CORPORA:
        for language in LANGUAGES:
            write(folder / corpus / language / "test.txt", conll([["na", "kwa", corpus, language]]))
        models = [f"{name}={tiny()}" for name in MODELS]
        api.extract(store=folder / "store", models=models, data=str(folder / corpus), tasks=["pos"], layers="0")
    return folder / "store"


@pytest.fixture
def grid(extracted, tmp_path):
    """Puts a store of every model, corpus and language in ./grid, and gives what it holds."""
    shutil.copytree(extracted, tmp_path / "grid")
    return set(product(MODELS, CORPORA, LANGUAGES))


def test_compare_takes_the_models_in_order_at_the_layer_and_languages_asked_for(studied):
    line = "compare --task pos --model albert --model bert --language Swahili --language fr --layer 0 --format csv"
    rows = read_csv(invoke(line, "--store", studied))
    assert set(rows["language"]) == {"swa", "fra"}
    assert set(rows["layer"]) == set(rows["other_layer"]) == {0}
    expected = api.compare("pos", ["albert", "bert"], store=studied, language=["swa", "fra"], layer=0)
    pd.testing.assert_frame_equal(rows, expected, check_dtype=False)
    scores = api.results("pos", store=studied, layer=0, split="test")
    for row in rows.itertuples():
        sides = {"albert": row.pooling, "bert": row.other_pooling}.items()
        albert, bert = (value(scores, row.metric, model=m, language=row.language, pooling=p) for m, p in sides)
        assert row.difference == pytest.approx(albert - bert)
    with pytest.raises(ProbestoreError, match="elsewhere"):
        invoke(line, "--store", studied, "--corpus", "elsewhere")


def test_audit_reads_the_part_of_a_corpus_that_is_asked_for_and_stores_nothing(tiny, tmp_path):
    # ▁na, ▁ya, ▁ <unk>
    for language in LANGUAGES:
        for split in ("train", "dev", "test"):
            write(tmp_path / "mine" / language / f"{split}.csv", "other,said,about\nna,na ya ሰ,news\n", "utf-16")
    before = stamps(tmp_path)
    line = "audit --task topic --data mine --corpus ours --language Swahili --split test --encoding utf-16"
    line += " --text-column said --label-column about --format csv"
    rows = read_csv(invoke(line, "--model", f"small={tiny('xlm-roberta')}"))
    assert rows[["corpus", "language", "split"]].drop_duplicates().to_numpy().tolist() == [["ours", "swa", "test"]]
    assert value(rows, "fertility", model="small") == pytest.approx(4 / 3)
    assert value(rows, "unknown_rate", model="small") == pytest.approx(1 / 4)
    assert stamps(tmp_path) == before


def test_audit_prints_what_it_could_measure_before_it_names_the_model_that_failed(tiny, tmp_path):
    write(tmp_path / "swa" / "test.txt", conll([["na", "ya"]]))
    write(tmp_path / "broken" / "config.json", "{}")
    arguments = ["audit", "--data", "swa", "--model", "./broken", "--model", tiny(), "--format", "csv"]
    finished = CliRunner().invoke(app, arguments)
    assert isinstance(finished.exception, ProbestoreError)
    assert "broken" in str(finished.exception)
    assert value(read_csv(finished.stdout), "fertility", model="bert") == 1


@pytest.mark.slow
def test_coverage_prints_draws_and_keeps_a_list_of_one_s_own(tmp_path):
    real("glottolog-cldf"), real("world-atlas")
    rows = read_csv(
        invoke("coverage --model mine --trained-on am,ti --trained-on zu --format csv --out maps --store s")
    )
    families = {"amh": "Afro-Asiatic", "tir": "Afro-Asiatic", "zul": "Atlantic-Congo"}
    for table in (rows, probestore.open_store("s").table("coverage", "languages")):
        assert set(table["model"]) == {"mine"}
        assert dict(zip(table["language"], table["family"], strict=True)) == families
    assert "Tigrinya" in (tmp_path / "maps" / "index.html").read_text("utf-8")
    assert list(tmp_path.glob("maps/figures/*.svg"))
    counts = [line.split() for line in invoke("coverage --model mine --trained-on am,ti,zu").splitlines()]
    assert ["Afro-Asiatic", "2"] in counts
    assert not (tmp_path / "features").exists()


@pytest.mark.slow
def test_finetune_trains_the_same_weights_as_the_python_call(tiny, tmp_path):
    sentences = [[first, second] for first in ("na", "kwa", "ya", "Juma") for second in ("wa", "cha", "Amina")]
    for language in LANGUAGES:
        for split in ("train", "dev", "test"):
            write(tmp_path / "mine" / language / f"{split}.txt", conll(sentences))
    line = "finetune --task pos --data mine --language swa --epochs 2 --learning-rate 0.01 --batch-size 3 --seed 7"
    line += " --freeze-embeddings --max-train-sentences 9 --device cpu --precision fp32 --out models --store typed"
    shown = invoke(line, "--model", tiny())
    given = {"tasks": ["pos"], "data": "mine", "languages": ["swa"], "epochs": 2, "learning_rate": 0.01, "seed": 7}
    given |= {"batch_size": 3, "freeze_embeddings": True, "max_train_sentences": 9, "device": "cpu"}
    best = api.finetune(models=[tiny()], precision="fp32", **given)

    pd.testing.assert_frame_equal(api.results("finetune", store="typed", best=True), best)
    assert f"{value(best, 'accuracy'):.3f}" in shown
    (typed,), (called,) = (tmp_path.glob(f"{out}/*/model.safetensors") for out in ("models", "checkpoints"))
    assert typed.read_bytes() == called.read_bytes()
    before, after = (transformers.AutoModel.from_pretrained(folder) for folder in (tiny(), typed.parent))
    assert torch.equal(before.get_input_embeddings().weight, after.get_input_embeddings().weight)
    assert not torch.equal(before.encoder.layer[0].output.dense.weight, after.encoder.layer[0].output.dense.weight)


def test_generate_asks_for_the_samples_of_the_chosen_prompts_and_stores_them(service, tmp_path):
    write(tmp_path / "p.csv", "prompt,language\nThe café,eng\nLe marché,fra\n", "utf-16")
    service.continuation = lambda prompt, sample: FRENCH if sample == 2 else ENGLISH
    line = "generate --model openai:writer --prompts p.csv --encoding utf-16 --language English --samples 3"
    shown = invoke(f"{line} --max-new-tokens 17 --seed 5 --store s")
    asked = {"model": "writer", "prompt": "The café", "n": 3, "max_tokens": 17, "seed": 5}
    assert [{name: request[name] for name in asked} for request in service.requests] == [asked]
    assert probestore.open_store("s").table("generation", "generations")["text"].tolist() == [ENGLISH, ENGLISH, FRENCH]
    assert value(api.results("generation", store="s"), "same_language") == pytest.approx(2 / 3)
    assert "0.667" in shown


def test_generate_heeds_the_choice_of_chat_and_of_identifier(tiny, tmp_path):
    write(tmp_path / "p.csv", "prompt,language\nThe market,eng\n")
    with pytest.raises(ProbestoreError, match="no chat template"):
        invoke("generate --prompts p.csv --chat --model", tiny("gpt2"))
    # Tigre is known to GeezSwitch alone.
    write(tmp_path / "p.csv", "prompt,language\nሰላም,tig\n")
    line = "generate --prompts p.csv --samples 1 --max-new-tokens 2"
    with pytest.raises(ProbestoreError, match="does not know Tigre"):
        invoke(line, "--model", tiny("gpt2"))
    invoke(line, "--model", tiny("gpt2"), "--identifier", "geezswitch")
    assert set(api.results("generation")["language"]) == {"tig"}


def test_report_writes_where_it_is_told_with_the_exports_and_text_asked_for(tmp_path, analyse):
    def quoting(out):
        return [path for path in stamps(tmp_path / out) if b"secret " in path.read_bytes()]

    table = words_table([f"secret {at % 7}" for at in range(40)], pos=["NOUN", "VERB"] * 20)
    for split in ("train", "dev", "test"):
        plant(tmp_path / "s", table, np.ones((1, 40, 2)), split=split)
    analyse(store=tmp_path / "s", tasks=["pos"], probe="linear")

    assert invoke("report --store s") == "reports/out/index.html\n"
    assert quoting("reports/out")
    assert not list(tmp_path.glob("reports/out/figures/*"))
    assert invoke("report --store s --out paper --no-text --export svg --export pdf") == "paper/index.html\n"
    assert "Parts of speech" in (tmp_path / "paper" / "index.html").read_text("utf-8")
    assert not quoting("paper")
    assert {path.suffix for path in tmp_path.glob("paper/figures/*")} == {".svg", ".pdf"}


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("--model a", {("b", "news"), ("b", "tales")}),
        ("--corpus news", {("a", "tales"), ("b", "tales")}),
        ("--model a --corpus news", {("a", "tales"), ("b", "news"), ("b", "tales")}),
        ("--model a --model b --corpus tales", {("a", "news"), ("b", "news")}),
    ],
)
def test_remove_takes_what_is_named_and_no_more(flags, left, grid):
    invoke(f"remove --store grid {flags}")
    assert held("grid", "model", "corpus") == left
    assert api.verify(store="grid").empty


def test_remove_with_nothing_named_removes_nothing(grid):
    with pytest.raises(ProbestoreError, match="--model"):
        invoke("remove --store grid")
    assert held("grid", "model", "corpus", "language") == grid


def test_copy_adds_the_part_that_is_named_and_leaves_the_source_alone(grid, tmp_path):
    before = stamps(tmp_path / "grid")
    invoke("copy --store grid --to part --model b --corpus tales --language Swahili")
    assert held("part", "model", "corpus", "language") == {("b", "tales", "swa")}
    original = probestore.open_store("grid").words("b", "tales", "swa")
    np.testing.assert_array_equal(probestore.open_store("part").words(), original)
    invoke("copy --store grid --to part")
    assert held("part", "model", "corpus", "language") == grid
    assert stamps(tmp_path / "grid") == before

"""How erasure runs: what it spares, resumes, keeps apart and refuses."""

from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from accelerate.utils import OffloadedWeightsLoader
from erasing import NAMES, corpus, erase, language_model, losses
from families import FAMILIES, overflow_fp16, save
from made import cell_stamps, conll, invoke, said, stamps, value, write
from small import analyse, extract, same

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models import hardware

pytestmark = pytest.mark.slow

ROOT = Path("features")
FEW = {"train": 30, "dev": 3, "test": 8}
LLAMA = transformers.models.llama.modeling_llama


def assert_same_losses(store, **tolerance):
    pd.testing.assert_frame_equal(losses(), losses(store), **tolerance)


@pytest.fixture
def tokens_through(monkeypatch):
    """How many positions each layer of a Llama has worked on."""
    counts, forward = Counter(), LLAMA.LlamaDecoderLayer.forward

    def counting(layer, states, *given, **named):
        counts[layer.self_attn.layer_idx + 1] += states.shape[0] * states.shape[1]
        return forward(layer, states, *given, **named)

    monkeypatch.setattr(LLAMA.LlamaDecoderLayer, "forward", counting)
    return counts


def test_more_erasers_run_only_the_layers_above_the_erased_one(tokens_through):
    source, frame = language_model("llama"), corpus(FEW)
    erase(source, frame, layers=2, store="one")
    with_one_seed = tokens_through.copy()
    tokens_through.clear()
    erase(source, frame, layers=2, seeds=4)
    assert set(tokens_through - with_one_seed) == {3}
    assert with_one_seed[1] == tokens_through[1] > 0


def test_an_interrupted_run_keeps_its_finished_layers_and_ends_as_a_whole_one(monkeypatch, no_model_runs):
    source, frame = language_model(), corpus(FEW)
    whole, loss = erase(source, frame, layers="1,2", seeds=2, store="whole"), torch.nn.functional.cross_entropy

    def stopping(*given, **named):
        if len(list(ROOT.glob("results/erasure/**/losses.parquet"))) == 3:
            raise KeyboardInterrupt
        return loss(*given, **named)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(torch.nn.functional, "cross_entropy", stopping)
        erase(source, frame, layers="1,2", seeds=2)
    finished = cell_stamps(ROOT, "erasure")
    same(erase(source, frame, layers="1,2", seeds=2), whole)
    assert finished < cell_stamps(ROOT, "erasure")

    no_model_runs()
    before = stamps(ROOT)
    same(erase(source, frame, layers="1,2", seeds=2, precision="auto"), whole)
    assert stamps(ROOT) == before


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_streamed_model_gives_the_same_losses(family, monkeypatch):
    source, frame, fetched = language_model(family), corpus(FEW), []
    erase(source, frame, layers="0,2", store="ordinary")
    fetch = OffloadedWeightsLoader.__getitem__
    monkeypatch.setattr(OffloadedWeightsLoader, "__getitem__", lambda *given: fetched.append(given[1]) or fetch(*given))
    erase(source, frame, layers="0,2", max_memory="40kB")
    assert any("layer" in name for name in fetched)
    assert_same_losses("ordinary", atol=1e-3)


def test_running_out_of_memory_gives_smaller_batches(monkeypatch):
    source, frame, forward = language_model("llama"), corpus(FEW), LLAMA.LlamaMLP.forward
    erase(source, frame, layers=1, store="roomy")

    def cramp(most):
        def cramped(mlp, states):
            if states.shape[0] * states.shape[1] > most:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return forward(mlp, states)

        monkeypatch.setattr(LLAMA.LlamaMLP, "forward", cramped)

    cramp(80)
    erase(source, frame, layers=1)
    assert_same_losses("roomy", atol=1e-3)
    cramp(2)
    with pytest.raises(ProbestoreError, match="ran out of memory"):
        erase(source, frame, layers=2)


@pytest.mark.parametrize("family", ["llama", "olmo2"])  # A familiar architecture, and one that is tried out.
def test_an_overflow_stores_nothing_and_auto_goes_on_in_a_wider_type(family, monkeypatch):
    monkeypatch.setattr(hardware, "list_narrow_precisions", lambda device: ["fp16"])
    source, frame = language_model(family, edit=overflow_fp16), corpus(FEW)
    with pytest.raises(ProbestoreError, match=r"inf or NaN in fp16\. Use --precision fp32"):
        erase(source, frame, layers=1, precision="fp16")
    assert not list(ROOT.glob("results/**/*.parquet"))
    erase(source, frame, layers=1, precision="auto")
    erase(source, frame, layers=1, store="wide")
    assert_same_losses("wide")


ALBERT = ("AlbertForMaskedLM", FAMILIES["bert"][1] | {"embedding_size": 16})


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("roberta", "has no trained language-model head"),
        (("LlamaModel", FAMILIES["llama"][1]), "has no trained language-model head"),
        (("GPT2ForSequenceClassification", FAMILIES["gpt2"][1]), "has no trained language-model head"),
        (("GPT2Model", FAMILIES["gpt2"][1]), "has no trained language-model head"),
        ("mt5", "neither a masked nor a causal"),
        (ALBERT, "cannot go on from a changed layer"),
        ("bert", "has no mask token"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_and_the_others_run(family, message):
    models = [save(Path("unfit"), family), language_model("gpt2", "fit")]
    with pytest.raises(ProbestoreError, match=f"unfit.* {message}"):
        erase(models, corpus(FEW), layers=1)
    assert set(api.results("erasure")["model"]) == {"fit"}


def test_data_that_cannot_serve_is_refused_before_a_model_loads(no_model_runs):
    source, frame = language_model(), corpus(FEW)
    no_model_runs()
    for data, given, message in [
        (frame.assign(pos="NOUN"), {}, "train has a single pos label"),
        (frame[frame["split"] == "test"], {}, "has no train or dev split"),
        (frame, {"task": "language"}, "needs a label on single words"),
        (frame, {"layers": 9}, "layer 9"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            erase(source, data, **given)
    assert not ROOT.exists()


def test_a_small_train_and_an_untrained_model_are_warned_of(caplog):
    source = language_model("gpt2")
    enough = erase(source, corpus(FEW), layers=1, store="enough")["warning"].iloc[0]
    assert "no better than a uniform guess" in enough and "subwords" not in enough + caplog.text
    few = erase(source, corpus(FEW | {"train": 10}), layers=1)["warning"].iloc[0]
    assert "subwords" in few and "32" in few and "subwords" in caplog.text


def test_other_weights_set_the_losses_aside_and_the_first_bring_them_back(no_model_runs):
    first, frame = language_model("gpt2", "a/final"), corpus(FEW)
    second = language_model("gpt2", "b/final", initializer_range=0.1)
    rows = erase(f"mine={first}", frame, layers=1)
    assert value(erase(f"mine={second}", frame, layers=1), "loss") != value(rows, "loss")
    assert len(api.results("erasure", metric="loss", split="test")) == 1
    no_model_runs()
    same(erase(f"mine={first}", frame, layers=1), rows)


def relabelled(frame):
    return frame.replace({"pos": {"ADJ": "NOUN"}})


def dev_for_test(frame):
    return frame.replace({"split": {"dev": "test", "test": "dev"}})


@pytest.mark.parametrize("changed", [relabelled, dev_for_test])
def test_other_text_or_labels_set_the_losses_aside_in_a_store_without_vectors(changed, caplog, no_model_runs):
    source, frame = language_model("gpt2"), corpus(FEW)
    rows = erase(source, frame, layers="1,2")
    erase(source, changed(frame), layers=1)
    assert "sets aside" in caplog.text and "2 scores" in caplog.text
    assert set(api.results("erasure")["layer"]) == {1}

    extract(source, frame, poolings="last", **NAMES)
    assert set(api.results("erasure")["layer"]) == {1, 2}
    extract(source, changed(frame), poolings="last", **NAMES)
    api.prune(model="model", vectors=True)
    assert set(api.results("erasure")["layer"]) == {1}
    no_model_runs()
    same(erase(source, frame, layers="1,2"), rows)


def test_the_text_stays_as_long_as_any_losses_of_it_do():
    erased, probed, frame = language_model("gpt2", "erased"), language_model("gpt2", "probed"), corpus(FEW)
    erase(erased, frame, layers=1)
    extract(probed, frame, poolings="last", **NAMES)
    erase(erased, dev_for_test(frame), layers=2)
    api.remove(model="probed")
    assert set(api.results("erasure")["layer"]) == {2}
    api.prune()
    assert len(list(ROOT.glob("items/**/*.parquet"))) == 1
    api.remove(corpus="mine")
    assert not list(ROOT.glob("items/**/*.parquet"))


def test_a_copy_knows_which_text_its_losses_are_of():
    source, frame = language_model("gpt2"), corpus(FEW)
    erase(source, frame, layers=1)
    api.copy(to="copy")
    erase(source, dev_for_test(frame), layers=2, store="copy")
    assert set(api.results("erasure", store="copy")["layer"]) == {2}
    with pytest.raises(ProbestoreError, match="already holds mine swa test with other text"):
        api.copy(to="copy")


def test_other_labels_set_aside_the_losses_of_a_task_on_some_words():
    source, frame = language_model("gpt2"), corpus(FEW).assign(kind="a")
    write(Path("study.toml"), '[task.some]\ncolumn = "pos"\nwhere = {kind = "a"}\n')
    erase(source, frame, study="study.toml", task="some", layers=1)
    erase(source, relabelled(frame), study="study.toml", task="some", layers=2)
    assert set(api.results("erasure")["layer"]) == {2}


def test_a_table_and_its_warnings_say_which_label_was_erased():
    source, frame = language_model("gpt2"), corpus(FEW)
    erase(source, frame, layers=1)
    assert "comes from `probestore erase`" in said("analyse", "--task", "erasure")
    assert "Erasure of pos" in invoke("results", "--task", "erasure")
    erase(source, frame.assign(spelling=frame["word"]), task="spelling", layers=1)
    assert ", spelling: each eraser takes" in said("results", "--task", "erasure")


def test_models_compare_in_pairs_and_a_smaller_train_leaves_the_probes_standing():
    models, frame = [language_model("gpt2", "one"), language_model("llama", "two")], corpus(FEW)
    extract(models[0], frame, poolings="last", **NAMES)
    probed = analyse()["pos"]
    rows = erase(models, frame, layers=1, max_train_sentences=20)
    same(api.results("pos", best=True), probed)
    found = api.compare("erasure", model=["one", "two"]).iloc[0]
    assert found["difference"] == pytest.approx(value(rows, "effect", model="one") - value(rows, "effect", model="two"))


def test_a_study_probes_and_erases_and_the_report_sets_the_two_side_by_side():
    source = language_model("gpt2")
    for split, own in corpus(FEW).groupby("split"):
        write(Path("swa", f"{split}.txt"), conll(own.groupby("sentence")["word"].agg(list)))
    study = f'models = ["{source}"]\ndata = "swa"\ntasks = ["pos", "erasure"]\nseeds = 1\nworkers = 0\nlayers = "0,2"\n'
    write(Path("study.toml"), study + 'poolings = ["last"]\n[probe]\nmax_epochs = 2\n[erase]\nlayers = "2"\n')
    invoke("run")
    assert set(api.results("erasure")["layer"]) == {2}
    selectivity = value(api.results("pos", layer=2, split="test"), "selectivity")
    assert f" {selectivity:.3f} " in said("erase")
    page = Path("reports/out/index.html").read_text("utf-8")
    assert "What can be read, and what erasing it costs" in page and "No probe is stored" not in page


def test_the_losses_of_test_are_resampled_by_document():
    frame = corpus({"train": 30, "dev": 6, "test": 24})
    erase(language_model("gpt2"), frame.assign(document="d" + (frame["sentence"] // 3).astype(str)), layers=1, seeds=2)
    by_seed = probestore.open_store().table("erasure", "by_seed")
    assert by_seed.groupby("split")["clusters"].unique().map(list).to_dict() == {"dev": [6], "test": [8]}

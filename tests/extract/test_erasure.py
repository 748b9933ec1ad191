"""What erasure measures: against concept-erasure and plain transformers, and on a model whose grammar is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from erasing import Plain, corpus, erase, language_model, losses
from fact_checking import check_findings
from families import FAMILIES
from made import value
from scipy import stats
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer, models, pre_tokenizers

from probestore.core.tasks.baselines import draw_control
from probestore.extract.erasure import leace, measuring

FEW = {"train": 30, "dev": 3, "test": 8}
LOSSES = ["loss", "erased_loss", "random_loss", "control_loss"]


@pytest.fixture
def erasers(monkeypatch):
    """Those that are made, in order: the label's, and then each seed's random one and control."""
    made, make = [], leace.WhitenedSpace.make_eraser
    monkeypatch.setattr(leace.WhitenedSpace, "make_eraser", lambda *given: made.append(make(*given)) or made[-1])
    return made


def assert_sums(stored, expected):
    pd.testing.assert_series_equal(stored, expected, check_names=False, check_index_type=False, atol=2e-3, rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_each_sentences_losses_are_those_of_a_hook_with_concept_erasures_eraser(family):
    source, frame = language_model(family), corpus(FEW | {"test": 16})
    train = frame[frame["split"] == "train"]
    frame["control"] = draw_control(frame["word"], train["pos"], 0)
    rows, plain = erase(source, frame, layers="0,2,3"), Plain(source, frame)
    for layer in (0, 2, 3):
        stored = losses(layer=layer).query("split == 'test'").set_index(["sentence", "label"])
        by_hook = {
            "loss": plain.losses(layer, lambda state: state),
            "erased_loss": plain.losses(layer, plain.eraser(layer)),
            "control_loss": plain.losses(layer, plain.eraser(layer, "control")),
        }
        for metric, own in by_hook.items():
            assert_sums(stored[metric], own.groupby(["sentence", "label"])["loss"].sum())
            assert value(rows, metric, layer=layer) == pytest.approx(own["loss"].mean(), abs=1e-4)
        effects = by_hook["erased_loss"]["loss"].to_numpy() - by_hook["control_loss"]["loss"].to_numpy()
        assert np.abs(effects).max() > 0.05
        assert value(rows, "effect", layer=layer) == pytest.approx(effects.mean(), abs=1e-4)
        by_label = by_hook["loss"].assign(effect=effects).groupby("label")
        common = by_label["effect"].mean()[by_label["sentence"].nunique() >= 5]
        given = rows[(rows["metric"] == "label_effect") & (rows["layer"] == layer)].set_index("label")["value"]
        assert len(given) and given.to_dict() == pytest.approx(common.to_dict(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", ["roberta", "distilbert", "modernbert", "deberta-v3", "xmod", "bloom", "llama", "gemma2", "gpt-neox"]
)
def test_other_families_go_on_from_an_erased_layer_as_a_hook_would(family):
    source, frame = language_model(family), corpus(FEW)
    rows, plain = erase(source, frame, layers=1), Plain(source, frame)
    assert value(rows, "erased_loss") == pytest.approx(plain.losses(1, plain.eraser(1))["loss"].mean(), abs=2e-4)
    assert abs(value(rows, "erased_loss") - value(rows, "loss")) > 1e-3


@pytest.mark.slow
def test_a_linear_probe_on_the_erased_states_of_train_is_at_the_majority_rate(erasers):
    source, frame = language_model("gpt2"), corpus()
    frame["word"] = frame["word"].str[-1]  # So that every subword but the word's marker tells the label.
    erase(source, frame, layers=1)
    states, labels = Plain(source, frame).train_states(1)

    def accuracy(features):
        return LogisticRegression(C=100, max_iter=1000).fit(features, labels).score(features, labels)

    majority = labels.value_counts(normalize=True).max()
    own, random, control = (accuracy(eraser(states.float())) for eraser in erasers)
    assert own == pytest.approx(majority)
    assert min(accuracy(states), random, control) > majority + 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("family", "precision"), [("bert", "fp32"), ("bert", "bf16"), ("llama", "bf16")])
def test_an_identity_eraser_leaves_every_loss_exactly_as_it_was(family, precision, monkeypatch):
    monkeypatch.setattr(
        leace.WhitenedSpace, "directions_of", lambda space, _: torch.zeros(len(space.standard_deviations), 0).double()
    )
    erase(language_model(family), corpus(FEW), precision=precision)
    stored = losses()
    assert set(stored["layer"]) == {0, 1, 2, 3} and (stored["loss"] > 0).all()
    assert stored[LOSSES].eq(stored["loss"], axis=0).all(axis=None)


def test_all_erasers_have_one_rank_even_where_a_control_draws_no_rare_label(erasers):
    frame = corpus()
    frame.loc[0, "pos"] = "INTJ"
    train = frame[frame["split"] == "train"]
    assert "INTJ" not in draw_control(train["word"], train["pos"], 0)
    erase(language_model("gpt2"), frame, layers=1, seeds=2)
    taken = [eraser.read @ eraser.write for eraser in erasers]
    assert [int(torch.linalg.matrix_rank(own)) for own in taken] == [3] * 5
    assert len({round(float(own.norm()), 6) for own in taken}) == 5


def test_a_mask_hides_fifteen_in_a_hundred_whole_words_and_each_seed_others():
    words = [first + second for first in "bdfghklmpt" for second in "qxzjv"] * 2
    frame = pd.concat(
        pd.DataFrame({"split": split, "sentence": np.arange(100) // 5 + 20 * at, "word": words, "pos": words})
        for at, split in enumerate(FEW)
    )
    frame["pos"] = [f"T{at}" for at in range(100)] * 3
    source = language_model()
    erase(source, frame, layers=3, seeds=2)
    first, second = (own for _, own in losses().query("split == 'test'").groupby("seed"))
    assert len(first) == len(second) == 15 and set(first["label"]) != set(second["label"])
    pieces = transformers.AutoTokenizer.from_pretrained(source).tokenize
    assert first["subwords"].tolist() == [len(pieces(words[int(label[1:])])) for label in first["label"]]


@pytest.mark.slow
def test_a_number_is_erased_along_one_direction_and_unlabelled_words_stay(erasers):
    source, frame = language_model("llama"), corpus(FEW)
    frame["length"] = (frame["word"].str.len() + 0.5).where(frame["pos"] != "ADJ")
    rows, plain = erase(source, frame, task="length", layers=1), Plain(source, frame)
    expected = plain.losses(1, plain.eraser(1, "length"), "length")
    assert value(rows, "erased_loss") == pytest.approx(expected["loss"].mean(), abs=2e-4)
    assert {len(eraser.write) for eraser in erasers} == {1}


def test_a_sentence_longer_than_the_model_takes_has_every_subword_predicted():
    source, frame = language_model("gpt2", n_positions=16), corpus(FEW)
    erase(source, frame, layers=1)
    pieces = frame.query("split == 'test'")["word"].map(transformers.AutoTokenizer.from_pretrained(source).tokenize)
    assert pieces.str.len().groupby(frame["sentence"]).sum().max() > 16
    assert losses().query("split == 'test'")["subwords"].sum() == pieces.str.len().sum()


def grammar(sizes):
    """A word's `kind` decides the next word's, and its `colour` decides nothing."""
    random = np.random.default_rng(0)
    splits = np.repeat(list(sizes), list(sizes.values()))
    kinds = (random.integers(3, size=(len(splits), 1)) + np.arange(8)) % 3
    ids = 3 * random.integers(30, size=kinds.shape) + kinds
    frame = pd.DataFrame({"split": splits.repeat(8), "sentence": np.arange(ids.size) // 8, "id": ids.ravel()})
    return frame.assign(
        word="w" + frame["id"].astype(str),
        kind=np.array(["A", "B", "C"])[frame["id"] % 3],
        colour=np.array(["red", "green", "blue"])[frame["id"] // 3 % 3],
    )


@pytest.fixture(scope="module")
def grammarian(tmp_path_factory):
    """A decoder that has learnt `grammar`, after its start token."""
    folder = tmp_path_factory.mktemp("trained") / "grammarian"
    words = Tokenizer(models.WordLevel({f"w{at}": at for at in range(90)} | {"?": 90}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="?").save_pretrained(folder)
    torch.manual_seed(0)
    shape = FAMILIES["llama"][1] | {"num_hidden_layers": 1, "vocab_size": 91}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape))
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for ids in torch.tensor(grammar({"train": 3200})["id"].tolist()).reshape(-1, 32, 8):
        ids = torch.nn.functional.pad(ids, (1, 0), value=90)
        optimiser.zero_grad()
        network(ids, labels=ids).loss.backward()
        optimiser.step()
    network.save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
def test_a_label_that_the_model_uses_costs_it_what_it_knew_and_an_idle_one_nothing(grammarian):
    frame = grammar({"train": 300, "dev": 30, "test": 100})
    rows = erase(grammarian, frame, task=["kind", "colour"], layers=1, seeds=5)
    used, idle = (rows.query("metric == 'effect' and of == @name").iloc[0] for name in ("kind", "colour"))
    assert value(rows, "loss", of="kind") == pytest.approx(np.log(30) + np.log(3) / 8, abs=0.1)
    # Of eight predictions, the first is made from the start token, which has no kind.
    assert used["value"] == pytest.approx(np.log(3) * 7 / 8, abs=0.2) and used["low"] > 0.5
    assert idle["low"] < 0.01 and abs(idle["value"]) < 0.15
    assert used["warning"] == ""


@pytest.mark.slow
def test_an_effect_that_one_control_matches_is_not_significant_in_a_table_or_the_report(grammarian, monkeypatch):
    frame = grammar({"train": 100, "dev": 5, "test": 20})

    def once_the_label(texts, labels, seed):
        return draw_control(texts, labels, seed) if seed else labels.to_numpy()

    one_seed = erase(grammarian, frame, task="kind", layers=1, seeds=1, store="other")
    assert one_seed.query("metric == 'effect'")["low"].isna().all()
    monkeypatch.setattr(measuring, "draw_control", once_the_label)
    effect = erase(grammarian, frame, task="kind", layers=1, seeds=8).query("metric == 'effect'").iloc[0]
    of_one_more_control = stats.t.ppf(0.975, 7) * effect["seed_sd"] * np.sqrt(1 + 1 / 8)
    assert effect["high"] - effect["value"] == pytest.approx(of_one_more_control, rel=0.1)
    assert effect["low"] < 0 < effect["value"]
    assert "is not clearly better than the control" in check_findings(Path("features"))["erasure"][1]


@pytest.mark.slow
def test_a_decoder_s_eraser_is_fitted_on_every_word_and_not_on_its_start_token(grammarian, erasers):
    frame = grammar({"train": 60, "dev": 5, "test": 5})
    erase(grammarian, frame, task="kind", layers=0)
    table = transformers.AutoModel.from_pretrained(grammarian).get_input_embeddings().weight.detach()
    train = frame[frame["split"] == "train"]
    np.testing.assert_allclose(erasers[0].mean, table[train["id"].tolist()].mean(0), atol=1e-6)

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from made import real, value, write

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods.identification import is_repetitive, load_identifier

ENGLISH = "The children walked to the market early in the morning and bought fresh bread."
FRENCH = "Les enfants sont allés au marché tôt le matin et ils ont acheté du pain frais."
AMHARIC = "ልጆቹ በጠዋት ወደ ገበያ ሄደው ትኩስ ዳቦ ገዙ እና ወደ ቤታቸው ተመልሰው ነበር።"


def texts(store="features"):
    return probestore.open_store(store).table("generation", "generations")


@pytest.mark.slow
def test_shares_by_hand_from_a_service(service, tmp_path):
    write(
        tmp_path / "p.csv",
        "My prompts\n\nPrompt;Language;Category\nOne;English;News\n;;\nTwo;EN;news\nThree;eng;bible\n",
    )
    replies = {
        "One": [ENGLISH, ENGLISH],
        "Two": [FRENCH, ""],
        "Three": [ENGLISH * 4, f"{ENGLISH} {ENGLISH[:50]}. {AMHARIC}"],
    }
    service.continuation, service.fail = lambda prompt, sample: replies[prompt][sample], {2: 400}.get
    given = {"models": ["openai:writer"], "prompts": "p.csv", "samples": 2}
    with pytest.raises(ProbestoreError, match="finished work is kept"):
        api.generate(**given)
    rows = api.generate(**given)
    assert [request["prompt"] for request in service.requests] == ["One", "Two", "Two", "Three"]
    expected = {"same_language": 4, "other_language": 1, "unidentified": 1, "mixed": 1, "repetitive": 1}
    assert {metric: round(6 * value(rows, metric)) for metric in expected} == expected
    assert value(rows, "written_in", identified="fra") == pytest.approx(1 / 6)
    assert value(rows, "category_same_language", category="News") == 0.5
    write(tmp_path / "p.csv", "prompt,language,category\nOne,eng,News\n")
    assert value(api.generate(**given), "same_language") == 1


@pytest.mark.slow
def test_samples_are_seeded_and_do_not_depend_on_their_batch(tiny):
    given = {"models": [tiny("bloom")], "samples": 2, "max_new_tokens": 6, "precision": "fp32"}
    rows = api.generate(**given)
    assert rows.query("metric == 'same_language'")["n"].tolist() == [30] * 6
    api.generate(**given, languages=["Tigrinya"], store="alone")
    api.generate(**given, languages=["Tigrinya"], store="other", seed=1)
    together = texts().query("language == 'tir'")["text"].tolist()
    assert together == texts("alone")["text"].tolist() != texts("other")["text"].tolist()
    assert len(set(together)) > 20


@pytest.mark.slow
def test_the_first_token_follows_the_model_s_top_50(tmp_path):
    from tiny import build

    source = build(tmp_path / "peaked", "gpt2", initializer_range=0.5)
    write(tmp_path / "p.csv", "prompt,language\nThe market,eng\n")
    api.generate(models=[source], prompts="p.csv", samples=128, max_new_tokens=1, precision="fp32")
    tokens, network = (
        transformers.AutoTokenizer.from_pretrained(source),
        transformers.GPT2LMHeadModel.from_pretrained(source),
    )
    with torch.no_grad():
        best, ids = network(torch.tensor([[0, *tokens.encode("The market")]])).logits[0, -1].topk(50)
    names = [tokens.decode(token, skip_special_tokens=True) for token in ids]
    expected = pd.Series(best.softmax(0).numpy(), names).groupby(level=0).sum()
    assert set(texts()["text"]) <= set(names)
    assert np.abs(texts()["text"].value_counts(normalize=True).sub(expected, fill_value=0)).max() < 0.12


@pytest.mark.parametrize(
    ("architecture", "table", "given", "message"),
    [
        ("bert", "prompt,language\nHi,eng\n", {}, "is an encoder"),
        ("gpt2", "prompt,category\nHi,news\n", {}, "no language column"),
        ("gpt2", "prompt,language\nHi,fon\n", {}, "does not know Fon"),
        ("gpt2", "prompt,language\nHi,eng\n", {"chat": True}, "no chat template"),
        ("gpt2", "prompt,language\nHi,eng\n", {"max_new_tokens": 256}, "--max-new-tokens"),
    ],
)
def test_mistakes(architecture, table, given, message, tiny, tmp_path):
    with pytest.raises(ProbestoreError, match=message):
        api.generate(models=[tiny(architecture)], prompts=write(tmp_path / "p.csv", table), **given)


@pytest.mark.parametrize("stray", ["ខ", "Ꮳ", "ω"])
def test_one_stray_letter_does_not_name_the_language(stray):
    assert load_identifier("cld2").identify(f"ቑቑቑጟጟ ዿዿኋኋ {stray} ቑጟዿኋቑጟ ዿኋ") == ""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cld2", "geezswitch"])
def test_identifiers_tell_amharic_from_tigrinya(name):
    identifier = load_identifier(name)
    assert identifier.identify("\x00\x85" + FRENCH + "\ufffe") == "fra"
    assert identifier.identify("12 … !") == ""
    for code in ("amh", "tir"):
        sentences = pd.read_csv(real(f"sib-200/data/annotated/{code}_Ethi/test.tsv"), sep="\t")["text"]
        assert (sentences.map(identifier.identify) == code).mean() > 0.95
        assert not sentences.map(is_repetitive).any()

"""A model gets the tokens that it was trained with."""

import json

import pytest
import sentencepiece
import transformers
from made import conll, downloadable, value, write
from pieces import SHAPE, given_ids, trained, under_xlm_r
from tiny import build, sample_sentences
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import probestore
from probestore import ProbestoreError, api

SENTENCES = [text.split() for text in sample_sentences()[-12:]] + [["o\u0323\u0300ro\u0323\u0300", "ሰ", "<s>", "ẹ́"]]
TEXTS = [" ".join(words) for words in SENTENCES]


@pytest.fixture
def swa(tmp_path):
    for split in ("train", "dev", "test"):
        write(tmp_path / "swa" / f"{split}.txt", conll(SENTENCES))
    return "swa"


@pytest.mark.parametrize("beside_it", ["nothing", "the misreading", "a conversion"])
def test_bpe_under_xlm_r_gives_sentencepieces_own_ids(beside_it, swa, tmp_path):
    ids = under_xlm_r(folder := tmp_path / "afro")
    misread = transformers.AutoTokenizer.from_pretrained(folder)
    right = set(map(ids, TEXTS))
    assert right.isdisjoint(tuple(own) for own in misread(TEXTS)["input_ids"])
    if beside_it == "the misreading":
        misread.save_pretrained(folder)
    elif beside_it == "a conversion":  # As transformers 4 saved it, and 5 cannot load it.
        misread.backend_tokenizer.model = models.BPE(misread.get_vocab(), [], unk_token="<unk>")
        misread.save_pretrained(folder)
    with given_ids() as seen:
        api.extract(models=folder, data=swa, tasks=["pos", "language"], splits="test")
    assert right <= seen
    fertility = sum(len(ids(text)) - 2 for text in TEXTS) / sum(map(len, SENTENCES))
    assert value(api.audit(models=folder, data=swa, splits="test"), "fertility") == pytest.approx(fertility)
    assert value(api.results("audit"), "fertility", unit="word") == pytest.approx(fertility)


def test_fine_tuning_trains_on_those_ids_and_saves_a_model_that_gives_them(swa, tmp_path):
    ids = under_xlm_r(tmp_path / "afro")
    with given_ids() as seen:
        api.finetune(models=tmp_path / "afro", data=swa, tasks="pos", epochs=1)
    assert seen == set(map(ids, TEXTS))
    (tuned,) = (tmp_path / "checkpoints").glob("afro-*")
    with given_ids() as seen:
        api.extract(models=tuned, data=swa, splits="test")
    assert set(map(ids, TEXTS)) <= seen
    plain = transformers.AutoTokenizer.from_pretrained(tuned)
    assert [tuple(own) for own in plain(TEXTS[:-1])["input_ids"]] == [ids(text) for text in TEXTS[:-1]]


def test_words_that_were_added_to_the_vocabulary_stay_whole(tmp_path):
    ids = under_xlm_r(folder := tmp_path / "afro")
    added = {"902": {"content": "Zzyzx", "special": False}}
    config = {"tokenizer_class": "XLMRobertaTokenizer", "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    write(tmp_path / "swa" / "test.txt", conll([["serikali", "Zzyzx"]]))
    assert value(api.audit(models=folder, data="swa"), "fertility") == (len(ids("serikali")) - 2 + 1) / 2


def test_wordpiece_under_robertas_class_is_not_split_into_characters(tmp_path, capsys):
    words = ["Drums", "woke", "the", "town"]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words, *"Dabcdefghijklmnopqrstuvwxyz"]
    transformers.RobertaModel(transformers.RobertaConfig(vocab_size=64, **SHAPE)).save_pretrained("model")
    own = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    own.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    own.save("model/tokenizer.json")
    special = {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]", "pad_token": "[PAD]"}
    write(tmp_path / "model/tokenizer_config.json", json.dumps({"tokenizer_class": "RobertaTokenizerFast", **special}))
    write(tmp_path / "eng" / "test.txt", conll([words]))
    assert value(api.audit(models="./model", data="eng"), "fertility") == 1
    assert "the checkpoint's own tokenizer.json, so that file is used" in capsys.readouterr().err


@pytest.mark.slow
def test_a_real_checkpoint_whose_class_drops_its_rule_for_digits(tmp_path):
    name, text = downloadable("HuggingFaceTB/SmolLM2-135M-Instruct"), "sum  12 ১২"
    write(tmp_path / "ben.txt", f"{text}\n")
    own = Tokenizer.from_pretrained(name).encode(text).ids
    assert len(own) != len(transformers.AutoTokenizer.from_pretrained(name)(text)["input_ids"])
    assert value(api.audit(models=name, data="ben.txt"), "fertility") == pytest.approx(len(own) / 3)


def test_stripping_tones_gets_a_warning_and_lowering_case_does_not(tmp_path):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "oko", "ile"]
    build(tmp_path / "uncased")
    transformers.BertTokenizer({piece: at for at, piece in enumerate(pieces)}).save_pretrained(tmp_path / "uncased")
    write(tmp_path / "yor" / "test.txt", conll([["ọkọ̀", "ọkọ", "oko", "oko", "ile"]]))
    write(tmp_path / "eng" / "test.txt", conll([["Oko", "oko", "ile"]]))
    rows = api.audit(models="./uncased", corpora=["yor", "eng"]).query("metric == 'merged_rate'")
    assert rows.set_index("language")["value"].to_dict() == {"yor": 0.4, "eng": 0}
    assert rows["warning"].str.contains("makes distinct words equal").sum() == 1


def nllb(folder, tags):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz"]
    return transformers.NllbTokenizer({piece: at for at, piece in enumerate(pieces)}, [], extra_special_tokens=tags)


def mbart(folder, tags):
    return transformers.MBart50Tokenizer([(piece, -1.0) for piece in ["<s>", "<pad>", "</s>", "<unk>", "▁", *"abnw"]])


def m2m100(folder, tags):
    processor = sentencepiece.SentencePieceProcessor(model_proto=trained())
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *map(processor.id_to_piece, range(3, 900))]
    write(folder / "vocab.json", json.dumps({piece: at for at, piece in enumerate(pieces)}))
    (folder / "source.model").write_bytes(trained())
    return transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "source.model"))


def translator(folder, make, tags):
    tokenizer = make(folder, tags)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.AutoConfig.for_model("mbart" if make is mbart else "m2m_100", vocab_size=1100, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize(
    ("make", "tags"),
    [(nllb, ["eng_Latn", "swh_Latn", "xho_Latn"]), (mbart, ["en_XX", "sw_KE", "xh_ZA"]), (m2m100, ["en", "sw", "xh"])],
)
def test_each_language_gets_its_own_tag(make, tags, tmp_path, capsys):
    tokenizer = translator(tmp_path / "translator", make, tags)
    texts = {"eng": "a ban", "swa": "bwana na", "xho": "wa ba na", "pcm": "na wa"}
    for language, text in texts.items():
        write(tmp_path / "lines" / f"{language}.txt", f"{text}\n")
    with given_ids() as seen:
        api.extract(models="./translator", data="lines", tasks="language")
    for tag, text in zip([*tags, tags[0]], texts.values(), strict=True):
        tokenizer.src_lang = tag
        assert tuple(tokenizer(text)["input_ids"]) in seen
    assert f"pcm: the model has no tag for this language, and is given {tags[0]}" in capsys.readouterr().err


def test_twi_gets_its_own_tag_and_not_akans(tmp_path, capsys):
    translator(tmp_path / "translator", nllb, ["eng_Latn", "aka_Latn", "twi_Latn"])
    api.audit(models="./translator", data=write(tmp_path / "twi.txt", "na wa\n"))
    assert "twi gets the tag twi_Latn" in capsys.readouterr().err


def test_a_language_with_two_tags_is_asked_about(tmp_path):
    tokenizer = translator(tmp_path / "translator", nllb, ["eng_Latn", "knc_Arab", "knc_Latn"])
    given = {"models": "./translator", "data": write(tmp_path / "kau.txt", "na wa\n"), "tasks": "language"}
    with pytest.raises(ProbestoreError, match=r"knc_Arab, knc_Latn .* src_lang"):
        api.extract(**given)
    tokenizer.src_lang = "knc_Latn"
    in_a_study = probestore.Study(model={"translator": {"tokenizer": {"src_lang": "knc_Latn"}}})
    for study, settings in ((None, {"data": write(tmp_path / "knc_Latn.txt", "na wa\n")}), (in_a_study, {})):
        with given_ids() as seen:
            api.extract(study, **given | settings)
        assert tuple(tokenizer("na wa")["input_ids"]) in seen


def test_a_conversion_does_not_overrule_the_file_that_it_was_made_from(tmp_path, capsys):
    ids = under_xlm_r(folder := tmp_path / "afri", "unigram")
    converted = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    converted.pre_tokenizer = pre_tokenizers.Metaspace()
    converted.save(str(folder / "tokenizer.json"))
    text = "serikali  ya"
    assert tuple(converted.encode(text).ids) != ids(text)
    with given_ids() as seen:
        api.extract(models=folder, data=write(tmp_path / "swa.txt", f"{text}\n"))
    assert ids(text) in seen
    assert "that file is used" not in capsys.readouterr().err


def test_a_unigram_file_with_other_rules_than_its_class_is_used(tmp_path):
    under_xlm_r(folder := tmp_path / "lowered", "unigram")
    own = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    plain = tuple(own.encode("Serikali Ya").ids)
    own.normalizer = normalizers.Lowercase()
    own.save(str(folder / "tokenizer.json"))
    next(folder.glob("*.model")).unlink()
    with given_ids() as seen:
        api.extract(models=folder, data=write(tmp_path / "swa.txt", "Serikali Ya\n"))
    assert tuple(own.encode("Serikali Ya").ids) in seen and plain not in seen

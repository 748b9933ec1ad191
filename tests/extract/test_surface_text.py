"""A treebank's sentence is run as it is written, with a row for each syntactic word."""

import numpy as np
import pytest
import transformers
from made import read_corpus, real, value, write
from tiny import plain_states, tokenizer

import probestore
from probestore import api
from probestore.extract.models.encoder import Block
from probestore.extract.models.tokenizers.subwords import Subwords

TEXT = "(Daniel) parle du government, the end."
# Id, form, whether a space follows, and the characters of TEXT whose subwords it takes.
ROWS = [
    ("1", "(", False, (0, 1)),
    ("2", "Daniel", False, (1, 7)),
    ("3", ")", True, (7, 8)),
    ("4", "parle", True, (9, 14)),
    ("5-6", "du", True, None),
    ("5", "de", True, (15, 17)),
    ("6", "le", True, (15, 17)),
    ("7-8", "government", False, None),
    ("7", "govern", True, (18, 24)),
    ("8", "ment", True, (24, 28)),
    ("9", ",", True, (28, 29)),
    ("10", "the", True, (30, 33)),
    ("11", "end", False, (34, 37)),
    ("12", ".", False, (37, 38)),
]
TREEBANK = "# newdoc id = one\n" + "".join(
    f"{n}\t{form}\t_\tX\t_\t_\t{at}\tdep\t_\t{'_' if space else 'SpaceAfter=No'}\n"
    for at, (n, form, space, _) in enumerate(ROWS)
)


def overlapping(encoded, text, start, stop):
    """The positions of the subwords that overlap a word, or are the space before it."""
    start -= text[start - 1 : start] == " "
    return [at for at, (begin, end) in enumerate(encoded["offset_mapping"]) if begin < stop and end > start]


@pytest.mark.parametrize("architecture", ["bert", "xlm-roberta", "gpt2"])
def test_each_word_takes_the_subwords_that_it_overlaps(architecture, tiny, tmp_path):
    write(tmp_path / "fra" / "test.conllu", TREEBANK)
    api.extract(
        models=tiny(architecture), data="fra", tasks=["pos", "language"], poolings=["first", "mean"], precision="fp32"
    )
    store = probestore.open_store()
    encoded = transformers.AutoTokenizer.from_pretrained(tiny(architecture))(TEXT, return_offsets_mapping=True)
    start = [0] if architecture == "gpt2" else []
    states = plain_states(tiny(architecture), [*start, *encoded["input_ids"]])[:, len(start) :]
    places = [overlapping(encoded, TEXT, *span) for *_, span in ROWS if span]
    means = np.stack([states[:, own].mean(1) for own in places], 1)
    np.testing.assert_allclose(store.words(pooling="mean"), means, atol=3e-3)
    np.testing.assert_allclose(store.words(pooling="first"), states[:, [own[0] for own in places]], atol=3e-3)
    assert store.sentences()["text"].item() == TEXT
    words = store.words()
    assert words["text"].to_numpy().tolist() == [form for _, form, _, span in ROWS if span]
    assert words["head"].to_numpy().tolist() == [str(at) for at, row in enumerate(ROWS) if row[3]]
    assert set(words["document"].to_numpy()) == {"1"}
    holders = np.bincount(np.concatenate(places))
    rows = store.results("audit", unit="word")
    assert value(rows, "shared_rate") == pytest.approx(np.mean([(holders[own] > 1).all() for own in places]))
    assert value(rows, "fertility") == pytest.approx((holders > 0).sum() / len(places))
    assert "no subword of their own" in rows.query("metric == 'shared_rate'")["warning"].item()


def test_a_tokenizer_without_offsets_gets_the_same_text_and_places(tmp_path):
    table = read_corpus(write(tmp_path / "fra" / "test.conllu", TREEBANK).parent)["fra", "test"]
    block = Block("word", [table["text"].tolist()], slice(None), [table["as_written"].tolist()])
    found = Subwords(transformers.ByT5Tokenizer(), 512).align(block)
    assert bytes((found.ids - 3).tolist()).decode() == TEXT
    spans = [(start - (TEXT[start - 1] == " "), stop) for *_, span in ROWS if span for start, stop in [span]]
    assert list(zip(found.start, found.stop, strict=True)) == spans


def test_windows_lose_no_word_that_shares_a_subword():
    words, written = ["de", "le", "government"] * 9, ["du ", "", "government "] * 9
    subwords, block = Subwords(tokenizer("wordpiece"), 16), Block("word", [words], slice(0, 27), [written])
    whole, windows = subwords.align(block), subwords.prepare(block).inputs
    assert len(set(windows.window)) > 1
    found = [
        windows.ids[w][start:stop] for w, start, stop in zip(windows.window, windows.start, windows.stop, strict=True)
    ]
    assert found == [tuple(whole.ids[start:stop]) for start, stop in zip(whole.start, whole.stop, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("treebank", ["UD_Amharic-ATT", "UD_Wolof-WTB"])
def test_real_treebanks_are_spelt_as_their_text_comments(treebank):
    (path,) = real(f"ud/{treebank}").glob("*test.conllu")
    table = read_corpus(path.parent, splits="test").popitem()[1]
    comments = [
        line[len("# text = ") :] for line in path.read_text("utf-8").splitlines() if line.startswith("# text = ")
    ]
    assert table.groupby("sentence")["as_written"].sum().str.strip().tolist() == comments


def test_a_text_comment_that_the_tokens_do_not_spell_is_pointed_out(tmp_path, capsys):
    path = write(tmp_path / "fra" / "test.conllu", f"# text = {TEXT}\n{TREEBANK}")
    read_corpus(path.parent)
    assert "unlike their words" not in capsys.readouterr().err
    read_corpus(write(path, path.read_text().replace("SpaceAfter=No", "_")).parent)
    assert "unlike their words: 1" in capsys.readouterr().err

"""Small files in the shapes of public corpora, and a way to follow what a message advises."""

import re
import shlex

import pytest
from made import read_corpus, write

from probestore import ProbestoreError

# Word, lemma, Penn tag, UPOS and entity tag.
SENTENCES = [
    [
        ("Traders", "trader", "NNS", "NOUN", "O"),
        ("reached", "reach", "VBD", "VERB", "O"),
        ("Kano", "Kano", "NNP", "PROPN", "B-LOC"),
        (".", ".", ".", "PUNCT", "O"),
    ],
    [
        ("Amina", "Amina", "NNP", "PROPN", "B-PER"),
        ("Bello", "Bello", "NNP", "PROPN", "I-PER"),
        ("writes", "write", "VBZ", "VERB", "O"),
        ("poems", "poem", "NNS", "NOUN", "O"),
    ],
    [
        ("Drums", "drum", "NNS", "NOUN", "O"),
        ("woke", "wake", "VBD", "VERB", "O"),
        ("Jos", "Jos", "NNP", "PROPN", "B-LOC"),
    ],
]
_FIELDS = ("word", "lemma", "penn", "upos", "ner")


def rows(line, before="", after="\n"):
    """The sentences, with a `line` for each word. It can use their fields, and the numbers {n} and {s}."""
    text = ""
    for s, words in enumerate(SENTENCES, 1):
        filled = (line.format(n=n, s=s, **dict(zip(_FIELDS, word, strict=True))) for n, word in enumerate(words, 1))
        text += before.format(s=s) + "".join(f"{row}\n" for row in filled) + after
    return text


def lists(field):
    return [[word[_FIELDS.index(field)] for word in words] for words in SENTENCES]


def lines(field):
    return "".join(" ".join(sentence) + "\n" for sentence in lists(field))


def in_lines(token):
    """A sentence on each line, with a `token` for each word."""
    return rows(token, after="\0").replace("\n", " ").replace("\0", "\n")


def expected(**labels):
    """The table of words, with each of `labels` holding the field that it names."""
    table = {"sentence": [s for s, words in enumerate(SENTENCES) for _ in words]}
    return table | {
        name: [cell for sentence in lists(field) for cell in sentence]
        for name, field in {"text": "word", **labels}.items()
    }


def folder(place, files):
    for name, text in files.items():
        write(place / "hau" / name, text)
    return place / "hau"


def labelled(table):
    """A table's text, and the columns that are tasks by default."""
    return table.filter(["sentence", "text", "pos", "ner", "topic"]).to_dict("list")


def refusal(data, **settings):
    with pytest.raises(ProbestoreError) as caught:
        read_corpus(data, **settings)
    return str(caught.value)


def advised(message, flag):
    """The setting that a message gives for `flag`, as a shell would pass it."""
    value = re.search(rf"--{flag}[ =]('[^']*'|\S+)", message)[1]
    return {flag.replace("-", "_"): shlex.split(value)[0]}

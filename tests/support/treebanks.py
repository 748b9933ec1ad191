"""Made-up treebanks, and vectors that hold a known part of them."""

import numpy as np
import pandas as pd
from made import write

from probestore import api

LONGEST = 10
SIZES = {"train": 120, "dev": 30, "test": 40}


def treebank(sentences, seed=0, documents=0):
    """A row for each word. Most heads are the word before, and each sentence ends in a stop that hangs on its root.

    Determiners carry NounClass, nouns and verbs carry Number, and three features are too rare or too even to probe.
    """
    random, rows = np.random.default_rng(seed), []
    for sentence in range(sentences):
        size = random.integers(4, LONGEST)
        for word in range(1, size + 1):
            head = word - 1 if word == 1 or random.random() < 0.4 else random.integers(1, word)
            pos, number = random.choice(["NOUN", "VERB", "DET"]), random.choice(["Sing", "Plur"])
            feats = f"NounClass=Wol{random.integers(1, 4)}|PronType=Art" if pos == "DET" else f"Number={number}"
            feats += "|Typo=Yes" if random.random() < 0.01 else ""
            feats += f"|Mood={'Imp' if random.random() < 0.01 else 'Ind'}" if pos == "VERB" else ""
            rows.append((sentence, word, f"{pos.lower()}{random.integers(150)}", pos, feats, head))
        rows.append((sentence, size + 1, ".", "PUNCT", "_", 1))
    words = pd.DataFrame(rows, columns=["sentence", "id", "text", "pos", "feats", "head"])
    # Neither word of an arc tells its label alone.
    is_like = words["pos"].to_numpy() == words["pos"].to_numpy()[words.index - words["id"] + words["head"]]
    deprel = np.where(words["head"] == 0, "root", np.where(is_like, "conj", "dep"))
    return words.assign(deprel=deprel, document=words["sentence"] * documents // sentences if documents else -1)


def conllu(words):
    lines, document = [], -1
    for number, sentence in words.groupby("sentence"):
        if sentence["document"].iloc[0] != document:
            document = sentence["document"].iloc[0]
            lines.append(f"# newdoc id = d{document}")
        lines.append(f"# sent_id = s{number}")
        for w in sentence.itertuples():
            lines.append(f"{w.id}\t{w.text}\t_\t{w.pos}\t_\t{w.feats}\t{w.head}\t{w.deprel}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


def tree_vectors(words):
    """Each edge is a step along an axis of its own, so squared distances are exactly the tree's."""
    vectors = np.zeros((len(words), LONGEST + 1))
    for row, word in enumerate(words.itertuples()):
        if word.head:
            vectors[row] = vectors[row - word.id + word.head] + np.eye(LONGEST + 1)[word.id]
    return vectors


def label_vectors(words):
    """The word's tag, number and noun class, and nothing of its tree."""
    marks = ["NOUN", "VERB", "DET", "PUNCT", "Sing", "Plur", "Wol1", "Wol2", "Wol3", "Imp", "Typo"]
    return np.transpose([(words["pos"] + words["feats"]).str.contains(mark) for mark in marks]).astype(float)


def stored(folder, language="wol", sizes=SIZES, seed=0, model="m", documents=0, change=lambda words: words, **given):
    """Write a treebank, and import its vectors: noise at layer 0, its trees at layer 1 and its labels at layer 2."""
    banks = {split: treebank(size, [seed, at], documents) for at, (split, size) in enumerate(sizes.items())}
    vectors, turn = {}, np.linalg.qr(np.random.default_rng(0).normal(size=(LONGEST + 1,) * 2))[0]
    for at, (split, words) in enumerate(banks.items()):
        write(folder / language / f"{split}.conllu", conllu(change(words.copy())))
        noise = np.random.default_rng([seed, at, 1]).normal(size=(len(words), LONGEST + 1))
        vectors[split] = np.stack([noise, tree_vectors(words) @ turn, label_vectors(words)]).astype(np.float32)
    api.import_vectors(model, vectors, data=folder, language=language, **{"tasks": "pos"} | given)
    return banks

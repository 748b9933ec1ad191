"""Language models with heads, a corpus to erase from, and the losses that plain transformers gives on it."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from concept_erasure import LeaceEraser
from families import FAMILIES, save
from tiny import tokenizer

import probestore
from probestore import api
from probestore.extract.erasure.passages import choose_masked_words

LETTERS = list("abdefghiklmnoprstuwyz")
SIZES = {"train": 120, "dev": 10, "test": 16}
NAMES = {"corpus": "mine", "language": "swa"}


def language_model(family="bert", folder="model", edit=None, **settings):
    """Its weights are large, so that what is done to a layer shows in the loss."""
    name, shape = FAMILIES[family] if isinstance(family, str) else family
    name = name if "LM" in name or "Generation" in name else name.removesuffix("Model") + "ForMaskedLM"
    source = save(Path(folder), (name, shape), edit, **{"initializer_range": 0.2} | settings)
    with_mask = copy.deepcopy(tokenizer("unigram"))
    with_mask.mask_token = "<unk>"
    with_mask.save_pretrained(source)
    return source


def corpus(sizes=SIZES):
    """Made-up words of several subwords, in sentences of several lengths."""
    random = np.random.default_rng(0)
    words = ["".join(random.choice(LETTERS, random.integers(1, 4))) for _ in range(60)]
    splits = [split for split, size in sizes.items() for _ in range(size)]
    rows = [
        (split, sentence, word, ["NOUN", "VERB", "ADJ"][LETTERS.index(word[-1]) % 3])
        for sentence, split in enumerate(splits)
        for word in random.choice(words, random.integers(3, 9)).tolist()
    ]
    return pd.DataFrame(rows, columns=["split", "sentence", "word", "pos"])


def erase(model, data, **given):
    return api.erase(model=model, data=data, **{"task": "pos", "seeds": 1, "precision": "fp32", **NAMES} | given)


def losses(store="features", **where):
    return probestore.open_store(store).table("erasure", "losses", **where)


class Plain:
    """Runs each sentence alone, whole and in float64, with a hook. concept-erasure fits the eraser."""

    def __init__(self, source, frame, seed=0):
        name = transformers.AutoConfig.from_pretrained(source).architectures[0]
        self.network = getattr(transformers, name).from_pretrained(source, dtype=torch.float64).eval()
        self.is_masked = name.endswith("MaskedLM")
        self.inputs = {split: list(self._inputs(rows, seed)) for split, rows in frame.groupby("split")}

    def _inputs(self, frame, seed):
        """For each sentence, a row for each position."""
        frame = frame.assign(hidden=choose_masked_words(len(frame), seed) & self.is_masked)
        for _, words in frame.groupby("sentence"):
            encoded = tokenizer("unigram")(words["word"].tolist(), is_split_into_words=True)
            tokens = words.reset_index().reindex(encoded.word_ids()).reset_index(drop=True)
            yield tokens.assign(id=encoded["input_ids"], hidden=tokens["hidden"].eq(True))

    def _run(self, tokens, layer, change):
        stacks = (module for module in self.network.modules() if isinstance(module, torch.nn.ModuleList))
        layers = max(stacks, key=len)

        def before(_, given):
            return (change(given[0]), *given[1:])

        def after(_, given, output):
            output.last_hidden_state = change(output.last_hidden_state)

        if layer < len(layers):
            hook = layers[layer].register_forward_pre_hook(before)
        else:
            hook = self.network.base_model.register_forward_hook(after)
        ids = torch.tensor([tokens["id"].mask(tokens["hidden"], tokenizer("unigram").unk_token_id).tolist()])
        with hook, torch.no_grad():
            return self.network(input_ids=ids).logits[0]

    def train_states(self, layer, column="pos"):
        """Of the labelled subwords, and their labels."""
        states = []
        for tokens in self.inputs["train"]:
            self._run(tokens, layer, lambda state: states.append(state[0]) or state)
        labels = pd.concat(self.inputs["train"])[column]
        return torch.cat(states)[labels.notna().tolist()], labels.dropna()

    def eraser(self, layer, column="pos"):
        states, labels = self.train_states(layer, column)
        concept = torch.tensor(pd.get_dummies(labels.to_frame()).to_numpy(float))
        return LeaceEraser.fit(states, concept, shrinkage=False, constrain_cov_trace=False, svd_tol=1e-9)

    def losses(self, layer, eraser, column="pos"):
        """For each predicted subword of test: its `sentence`, its word's `label`, and its `loss`."""
        found = []
        for sentence, tokens in enumerate(self.inputs["test"]):
            erased = torch.tensor(tokens[column].notna().tolist())[:, None]
            scores = self._run(tokens, layer, lambda state, erased=erased: torch.where(erased, eraser(state), state))
            scores = scores.log_softmax(-1).roll(0 if self.is_masked else 1, 0)
            tokens = tokens.assign(sentence=sentence, loss=-scores[range(len(tokens)), tokens["id"].tolist()].numpy())
            found.append(tokens[tokens["hidden"] if self.is_masked else tokens["word"].notna()])
        return pd.concat(found).rename(columns={column: "label"})

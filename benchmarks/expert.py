"""The study of compare.py as a skilled researcher would script it, with nothing of probestore's.

    python benchmarks/expert.py MODEL FOLDER_OF_CONLL_FILES OUT [bf16 | fp32]

Batches are sorted by length, each layer is a float16 `.npy` file, and MLPs run under joblib. They follow the recipe of
docs/methods.md. As in probestore, bf16 is for the matrix products alone. It prints the test accuracies, and has no
intervals, no checks and no resuming.
"""

import copy
import gc
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

SPLITS = ("train", "dev", "test")
TOKENS_A_BATCH = 2048
PATIENCE = 4


def read(path: Path) -> list[list[list[str]]]:
    sentences = path.read_text("utf-8").strip().split("\n\n")
    return [[line.split("\t") for line in sentence.split("\n")] for sentence in sentences]


def batches(lengths: np.ndarray) -> Iterator[np.ndarray]:
    waiting = np.argsort(-lengths)
    while len(waiting):
        size = max(1, TOKENS_A_BATCH // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


def extract(name: str, sentences: list[list[str]], out: Path, precision: str) -> int:
    """Each word's first subword. Returns the number of layers."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    # On a CPU, the fused kernel gains nothing from bf16.
    dtype, attention = {"bf16": (torch.bfloat16, "eager"), "fp32": (torch.float32, "sdpa")}[precision]
    model = AutoModel.from_pretrained(name, dtype=torch.float32, add_pooling_layer=False, attn_implementation=attention)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.to(dtype)
    encoded = tokenizer(sentences, is_split_into_words=True, truncation=True)
    edges = np.cumsum([0, *map(len, sentences)])
    shape, depth = (int(edges[-1]), model.config.hidden_size), model.config.num_hidden_layers + 1
    layers = [np.lib.format.open_memmap(out / f"{n}.npy", "w+", np.float16, shape) for n in range(depth)]
    for batch in batches(np.array([len(ids) for ids in encoded["input_ids"]])):
        inputs = tokenizer.pad({"input_ids": [encoded["input_ids"][at] for at in batch]}, return_tensors="pt")
        places = []
        for member, at in enumerate(batch):
            firsts = {word: token for token, word in reversed(list(enumerate(encoded.word_ids(at))))}
            places += [(edges[at] + word, member, token) for word, token in firsts.items() if word is not None]
        rows, members, tokens = np.transpose(places)
        with torch.inference_mode(), torch.autocast("cpu", enabled=precision == "bf16"):
            for layer, state in zip(layers, model(**inputs, output_hidden_states=True).hidden_states, strict=True):
                layer[rows] = state[members, tokens].half().numpy()
    return depth


def probe(file: Path, labels: np.ndarray, edges: list[int]) -> float:
    gc.disable()  # As in `main`, since this runs in a worker.
    import sklearn
    from sklearn.neural_network import MLPClassifier

    sklearn.set_config(assume_finite=True)
    features = np.load(file).astype(np.float32)
    features -= features[: edges[0]].mean(0)
    features /= features[: edges[0]].std(0)
    (train, dev, test), (known, on_dev, on_test) = np.split(features, edges), np.split(labels, edges)
    rows, width = train.shape
    batch_size = max(64, min(512, -(-rows // 32)))
    classifier = MLPClassifier(
        (50,),
        learning_rate_init=0.06 / width**0.5,
        alpha=min(width / 64 * batch_size / rows, 2),
        batch_size=batch_size,
        beta_1=np.float32(0.9),  # Python's floats would turn Adam's steps into float64.
        beta_2=np.float32(0.999),
        random_state=np.random.RandomState(0),
    )
    classifier.partial_fit(train[:batch_size], known[:batch_size], classes=np.unique(known))
    for weights in (classifier.coefs_[0], *classifier.intercepts_):
        weights *= 0.01
    averaged, best_score, best_epoch = classifier, -1.0, 0
    for epoch in range(200):
        classifier.partial_fit(train, known)
        earlier, averaged = averaged, copy.copy(classifier)
        for name in ("coefs_", "intercepts_"):
            pairs = zip(getattr(classifier, name), getattr(earlier, name), strict=True)
            setattr(averaged, name, [(new + old) / 2 for new, old in pairs])
        if (score := (averaged.predict(dev) == on_dev).mean()) > best_score:
            best_score, best_epoch, best = score, epoch, averaged
        elif epoch - best_epoch >= PATIENCE:
            break
    return float((best.predict(test) == on_test).mean())


def main(model: str, data: Path, out: Path, precision: str = "bf16") -> None:
    gc.disable()  # It would spend seconds on the libraries' and the tokenizer's objects.
    splits = [read(data / f"{name}.txt") for name in SPLITS]
    sentences = [sentence for split in splits for sentence in split]
    out.mkdir(exist_ok=True)
    depth = extract(model, [[word for word, _ in sentence] for sentence in sentences], out, precision)
    edges = np.cumsum([sum(map(len, split)) for split in splits[:2]]).tolist()
    words, tags = (np.unique(own, return_inverse=True)[1] for own in np.concatenate(sentences).T)
    control = np.random.default_rng(0).choice(tags[: edges[0]], words.max() + 1)[words]
    # The controls take longer, so they go first, and no worker is left waiting at the end.
    fits = [delayed(probe)(out / f"{n}.npy", labels, edges) for labels in (control, tags) for n in range(depth)]
    scores = Parallel(n_jobs=-1)(fits)
    print(json.dumps({"accuracy": scores[depth:], "control_accuracy": scores[:depth]}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:])

"""The other side of compare.py, run in the peers' environment: `peers.py NAME ARGUMENT…`."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

_DIM = 768
_BATCH = 8


def neurox(model: str, sentences: str, out: str, device: str = "cpu") -> None:
    from neurox.data.extraction.transformers_extractor import extract_representations

    extract_representations(model, sentences, out, device=device, aggregation="first", output_type="hdf5")


def minicons(model: str, sentences: str, out: str) -> None:
    """All layers of all subwords. It is spared the alignment to words."""
    import torch
    from minicons import cwe

    encoder, lines = cwe.CWE(model), Path(sentences).read_text("utf-8").splitlines()
    with torch.no_grad(), Path(out).open("wb") as file:
        for at in range(0, len(lines), _BATCH):
            for layer in encoder.encode_text(lines[at : at + _BATCH], layer="all")[1]:
                np.save(file, layer.numpy())


def _layer(activations: list[np.ndarray], layer: int) -> np.ndarray:
    return np.concatenate([words[:, layer * _DIM : (layer + 1) * _DIM] for words in activations], dtype=np.float32)


def read(stored: str) -> None:
    from neurox.data.loader import load_activations

    started = time.perf_counter()
    _layer(load_activations(stored)[0], 8)
    print(time.perf_counter() - started)


def loop(stored: str, labels: str) -> None:
    """A default MLP for each layer, on the task and on the control. Prints the test accuracies."""
    from neurox.data.loader import load_activations
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    (activations, depth), given = load_activations(stored), np.load(labels)
    train, test = given["split"] == "train", given["split"] == "test"
    scores: dict[str, list[float]] = {"accuracy": [], "control_accuracy": []}
    for layer in range(depth):
        features = _layer(activations, layer)
        for name, found in scores.items():
            probe = MLPClassifier((50,), random_state=0).fit(features[train], given[name][train])
            found.append(probe.score(features[test], given[name][test]))
    print(json.dumps(scores))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

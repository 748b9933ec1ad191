"""The other side of compare.py and likelihood.py, run in the peers' environment: `peers.py NAME ARGUMENT…`."""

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


def likelihood(model: str, scoring: str, batch: str, sentences: str) -> None:
    """Print each sentence's bits, in fp32, under probestore's conventions. Batches are of sentences of like length."""
    import torch
    from minicons import scorer

    lines = Path(sentences).read_text("utf-8").splitlines()
    options: dict[str, object]
    if scoring == "causal":
        scores, options = scorer.IncrementalLMScorer(model, "cpu", dtype=torch.float32), {"bos_token": True}
    else:
        scores, options = scorer.MaskedLMScorer(model, "cpu", dtype=torch.float32), {"PLL_metric": "within_word_l2r"}
        scores.tokenizer.batch_encode_plus = scores.tokenizer.__call__  # transformers 5 has dropped that name.
    order = np.argsort([len(line) for line in lines])
    bits = np.zeros(len(lines))
    for at in range(0, len(lines), int(batch)):
        rows = order[at : at + int(batch)]
        texts = [lines[row] for row in rows]
        bits[rows] = scores.sequence_score(texts, reduction=lambda logs: -logs.sum().item(), base_two=True, **options)
    print(json.dumps(bits.tolist()))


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

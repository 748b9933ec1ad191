"""Compare probe recipes on dev, and then the default with a standardised logistic regression on test.

    python benchmarks/recipe.py STORE

STORE needs XLM-R-base on the sample's topics, on some of SIB-200 and of MasakhaNEWS, on MasakhaPOS isiXhosa and on
MasakhaNER 2.0 Luganda. Every stored language and pooling of the first three is taken, at layers 2, 4, 8 and 12.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from probestore.analysis import Selection
from probestore.analysis.inputs.probe_datasets import Trial
from probestore.analysis.supervised.probe_choice import choose_probe
from probestore.analysis.supervised.trainer import Trainer
from probestore.api.store import open_repository
from probestore.core.settings.study import Study

SENTENCES = {"Sample": "sample", "SIB-200": "sib200", "News": "masakhanews"}
# Column: corpus, task, language, and whether the labels are the control's. All are at layer 8.
WORDS = {
    "POS": ("masakhapos", "pos", "xho", False),
    "Its control": ("masakhapos", "pos", "xho", True),
    "NER": ("masakhaner2", "ner", "lug", False),
}
LAYERS = (2, 4, 8, 12)
# One change at a time.
RECIPES: list[dict[str, Any]] = [{}, {"scaling": "global"}, {"alpha": 0.0001}, {"patience": 2}, {"patience": 10}]


def trials(root: Path, corpus: str, task: str, **settings: Any) -> Iterator[Trial]:
    study = Study(models="xlm-r", corpus=corpus, **settings)
    for dataset in Selection(open_repository(root), study, study).datasets(study.probing_task(task)):
        yield dataset.trials(root)[0]


def score(trial: Trial, layer: int, probe: Any, split: str, seed: int = 0, is_control: bool = False) -> float:
    trainer = Trainer(trial, layer, choose_probe(probe, trial.task))
    labels, examples = trainer.draw_control_labels(seed) if is_control else trainer.gold_labels(), trial.examples[split]
    predicted = trainer.fit(labels, seed).predict(examples, trainer.features[split])
    scorer = trial.task.metric.scorer(examples.table["sentence"].to_numpy(), labels[split], predicted[None])
    return 100 * scorer.headline().value


def on_sentences(root: Path, probe: Any, split: str) -> dict[str, float]:
    return {
        name: fmean(score(trial, layer, probe, split) for trial in trials(root, corpus, "topic") for layer in LAYERS)
        for name, corpus in SENTENCES.items()
    }


def on_words(root: Path, probe: Any) -> dict[str, float]:
    found = {}
    for name, (corpus, task, language, is_control) in WORDS.items():
        (trial,) = trials(root, corpus, task, languages=language, poolings="first")
        found[name] = fmean(score(trial, 8, probe, "dev", seed, is_control) for seed in range(2))
    return found


def main(root: Path) -> None:
    on_dev = {str(recipe): on_sentences(root, recipe, "dev") | on_words(root, recipe) for recipe in RECIPES}
    print(pd.DataFrame(on_dev).T.round(1).to_string(), flush=True)
    plain = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probes = {"mlp": "mlp", "linear": "linear", "logistic regression": plain}
    print(pd.DataFrame({name: on_sentences(root, own, "test") for name, own in probes.items()}).T.round(1).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]))

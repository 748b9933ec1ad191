"""Compare probe recipes on dev, over the three tasks. The test split's scores are never looked at.

    python benchmarks/recipe.py STORE

STORE needs XLM-R-base on MasakhaPOS isiXhosa, MasakhaNER 2.0 Luganda and MasakhaNEWS Luganda.
"""

import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from probestore.analysis import Selection
from probestore.analysis.supervised.choice import choose_probe
from probestore.analysis.supervised.trainer import Trainer
from probestore.store.index import Index
from probestore.studies.names import resolve
from probestore.studies.study import Study

# Column: task, language, pooling, layer, whether the labels are the control's, seeds.
CASES = {
    "POS": ("pos", "xho", "first", 8, False, 2),
    "Control": ("pos", "xho", "first", 8, True, 2),
    "NER": ("ner", "lug", "first", 8, False, 1),
    "Topic, first": ("topic", "lug", "first", 11, False, 3),
    "Topic, mean": ("topic", "lug", "mean", 8, False, 3),
}
# The default, then one change at a time.
DEFAULT: dict[str, Any] = {"scaling": "global", "learning_rate_init": 0.002, "patience": 5}
OTHERS: dict[str, list[Any]] = {
    "scaling": ["standard", "centre", "none"],
    "learning_rate_init": [0.001, 0.004],
    "patience": [2, 15],
}
RECIPES = [DEFAULT, *(DEFAULT | {name: value} for name, values in OTHERS.items() for value in values)]


def dev_score(root: Path, recipe: dict[str, Any], case: str) -> float:
    task, language, pooling, number, control, seeds = CASES[case]
    study = Study(models=["xlm-r"], languages=[language], poolings=[pooling])
    (dataset,) = Selection(Index(root, resolve), study, study).datasets(study.probing_task(task))
    trainer = Trainer(dataset.trials(root)[0], number, choose_probe(recipe, dataset.task))
    dev, scores = trainer.examples["dev"], []
    for seed in range(seeds):
        labels = trainer.control(seed) if control else trainer.gold()
        predicted = trainer.fit(labels, seed).predict(dev, trainer.features["dev"])
        scorer = dataset.task.metric.scorer(dev.table["sentence"].to_numpy(), labels["dev"], predicted[None])
        scores.append(scorer.headline().value)
    return 100 * sum(scores) / seeds


def main(root: Path) -> None:
    rows = []
    for recipe in RECIPES:
        started = time.process_time()
        with threadpool_limits(1):
            scores = {case: dev_score(root, recipe, case) for case in CASES}
        mean = sum(scores.values()) / len(scores)
        rows.append(recipe | scores | {"Mean": mean, "Seconds": time.process_time() - started})
    print(pd.DataFrame(rows).round(dict.fromkeys([*CASES, "Mean", "Seconds"], 1)).to_string(index=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

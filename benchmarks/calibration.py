"""How often `compare` finds a difference that is not there, and how often it finds one of three points.

    python benchmarks/calibration.py STORE SCRATCH

STORE needs layer 8 of XLM-R-base on MasakhaPOS isiXhosa. SCRATCH becomes a store of copies of those vectors. Each
copy's dimensions are permuted, which leaves it as good as any other. In a weaker copy, some of the test words have
traded vectors too.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from probestore import api, open_store
from probestore.store import root as store_root
from probestore.store.arrays import read_layer
from probestore.store.groups import Group
from probestore.store.writer import GroupWriter
from probestore.studies.opening import open_index

LAYER, GAP = 8, 0.03
EQUAL, WEAKER = 21, 10  # Copies, which make 210 pairs of each kind.


def add_copy(source: Path, scratch: Path, groups: list[Group], name: str, seed: int, traded: float = 0) -> str:
    random = np.random.default_rng(seed)
    order = random.permutation(groups[0].dim)
    for group in groups:
        vectors = read_layer(source, group, LAYER)[:, order]
        if group.split == "test":
            rows = random.choice(group.rows, round(traded * group.rows), replace=False)
            vectors[rows] = vectors[np.roll(rows, 1)]
        group.items.write(scratch, group.items.read(source), {}, "")
        writer = GroupWriter(scratch, replace(group, model=name, layers=[]), [LAYER])
        if not writer.is_published():
            writer.begin()
            for block in group.blocks:
                writer.write(block, [LAYER], vectors[None, group.block(block)], [], {})
            writer.publish()
    return name


def above_luck(predictions: pd.DataFrame, prefix: str) -> float:
    """How much accuracy would be lost if every word had another's vector."""
    lost = []
    for _, own in predictions.groupby("seed"):
        gold, predicted = own[f"{prefix}gold"], own[f"{prefix}predicted"]
        luck = (gold.value_counts(normalize=True) * predicted.value_counts(normalize=True)).sum()
        lost.append((gold == predicted).mean() - luck)
    return float(np.mean(lost))


def found(scratch: Path, metric: str, pairs: list[list[str]]) -> dict[str, float]:
    """Each of `pairs` is a model and those that it is compared with."""
    rows = pd.concat(api.compare("pos", models, store=scratch, metric=metric) for models in pairs)
    return {"pairs": len(rows), "mean gap": 100 * rows["difference"].mean(), "p < .05": 100 * (rows["p"] < 0.05).mean()}


def main(source: Path, scratch: Path) -> None:
    groups = open_index(source).groups(model="xlm-r", corpus="masakhapos", language="xho", pooling="first")
    store_root.create(scratch)
    equal = [add_copy(source, scratch, groups, f"equal-{seed}", seed) for seed in range(EQUAL)]
    api.analyse(store=scratch, task="pos", model=equal[0], workers=0)
    dev = open_store(scratch).predictions("pos", model=equal[0], split="dev")
    lost = {"accuracy": above_luck(dev, ""), "selectivity": above_luck(dev, "") - above_luck(dev, "control_")}
    weaker = {
        metric: [
            add_copy(source, scratch, groups, f"{metric}-{number}", start + number, GAP / lost[metric])
            for number in range(WEAKER)
        ]
        for metric, start in zip(lost, (100, 200), strict=True)
    }
    api.analyse(store=scratch, task="pos")
    table = {}
    for metric, worse in weaker.items():
        table[metric, "equal"] = found(scratch, metric, [equal[at:] for at in range(EQUAL - 1)])
        table[metric, "weaker"] = found(scratch, metric, [[model, *worse] for model in equal])
    print(pd.DataFrame(table).T.round(1).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

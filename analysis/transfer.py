"""Cross-lingual transfer: fit and select on one language, and score on every other."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore import metrics
from probestore.analysis import context
from probestore.analysis.examples import Dataset
from probestore.analysis.fitting import SCORED, Layer
from probestore.analysis.probes import Probe
from probestore.analysis.scoring import Scorer
from probestore.analysis.selection import Selection, by
from probestore.analysis.work import Output, Work
from probestore.errors import ProbestoreError, listing
from probestore.store.cells import Cell
from probestore.studies.languages import display_name
from probestore.studies.tasks import Task


def plan(selection: Selection, task: Task) -> list[Work]:
    planned = []
    found = selection.datasets(task, needed=["test"])
    for datasets in by(found, "corpus", "model", "pooling", of=lambda dataset: dataset.group):
        sources = [dataset for dataset in datasets if len(dataset.groups) == 3]
        for source in sources if len(datasets) > 1 else []:
            for layer in selection.layers(source.layers, source.group):
                targets = [dataset for dataset in datasets if layer in dataset.layers]
                slot = {"of": task.name, **source.slot, "layer": layer, "probe": selection.probe.name}
                slot["source"] = slot.pop("language")
                settings = {
                    "task": vars(source.task),
                    "probe": selection.probe.identity,
                    "seeds": selection.study.seeds,
                }
                settings["training"] = context.training_identity(source.group)
                cell = Cell(
                    "transfer", "scores", slot, [name for target in targets for name in target.inputs], settings
                )
                memory = source.memory + max(target.memory for target in targets)
                planned.append(Work((cell,), partial(_transfer, source, targets, selection.probe), memory=memory))
    if not planned and not selection.failures:
        raise ProbestoreError(f"Transfer needs {task.name} vectors for two languages of one corpus. Extract another.")
    return planned


def _transfer(
    source: Dataset, targets: Sequence[Dataset], probe: Probe, root: Path, cells: Sequence[Cell]
) -> Iterator[Output]:
    number, seeds, metric = cells[0].slot["layer"], cells[0].settings["seeds"], source.task.metric
    layer = Layer(root, source, number, probe)
    fitted = [layer.fit(layer.gold(), seed) for seed in range(seeds)]
    known = set(layer.examples["train"].table["gold"].unique())
    source_mean = layer.features["train"].mean(0, dtype=np.float64)
    rows = []
    for target in targets:
        shifts = {metric: np.float32(0)}
        if target.group.language == source.group.language:
            shifts[f"centred_{metric}"] = np.float32(0)
        elif "train" in target.groups and len(features := target.examples(root, "train").features(number)):
            shifts[f"centred_{metric}"] = (source_mean - layer.scaler.apply(features).mean(0, dtype=np.float64)).astype(
                np.float32
            )
        for split in (split for split in SCORED if split in target.groups):
            examples = target.examples(root, split)
            if examples.usable.empty:
                continue
            features, table = layer.scaler.apply(examples.features(number)), examples.table
            gold, sentences = table["gold"].to_numpy(object), table["sentence"].to_numpy()
            unknown = sorted(set(gold) - known)
            warnings = context.input_warnings(root, examples.group)
            lacking = f"labels that {display_name(source.group.language)} train lacks count as errors"
            warnings.append(f"{lacking}: {listing(unknown, 8)}" if unknown else "")
            warnings.append("" if all(course["converged"] for _, course in fitted) else "a probe did not converge")
            place = {"language": target.group.language, "split": split, "warning": context.joined(warnings)}
            place |= context.training_facts(target.group)
            for name, shift in shifts.items():
                predicted = np.array([predict(examples, features + shift) for predict, _ in fitted])
                rows.append(Scorer(metric, sentences, gold, predicted).headline().row(name, **place))
            rows.append(
                metrics.share(sentences, table["gold"].isin(unknown).to_numpy()).row("unknown_label_rate", **place)
            )
    scores = pd.DataFrame(rows).assign(depth=source.group.depth - 1, seeds=seeds)
    # Chosen on the source's dev alone: a target's labels would not be there in real use.
    own = scores.query("language == @source.group.language and split == 'dev' and metric == @metric")
    yield {"scores": scores}, {"split": "test", "rank": float(own["value"].iloc[0])}

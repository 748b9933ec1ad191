"""Apply a fitted probe to the vectors of new text, and say which probe that is. `predict` uses both."""

import numpy as np
import pandas as pd

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.targets import LabelSets
from probestore.analysis.supervised.fitted_probes import ChosenProbe
from probestore.analysis.supervised.kept_probes import FittedProbe
from probestore.common.messages import counted, say, warn
from probestore.store.query import score_table

_DECIMALS = 6  # Of a probability, which float32 gives no more closely.


def label_examples(probe: FittedProbe, features: Features) -> pd.DataFrame:
    """Return `predicted` for each vector and, if the probe has them, the probability of that label and of each one.

    A vector of zeros stands for a text with no token. It gets the probe's fallback label, and no probabilities.
    """
    if not len(features):  # A probe refuses to predict nothing, but the table still needs its columns.
        return label_examples(probe, np.ones((1, probe.n_features_in_), np.float32)).iloc[:0]
    table = pd.DataFrame({"predicted": probe.predict(features)})
    if not hasattr(probe, "predict_proba"):
        return table
    probabilities = probe.predict_proba(features).astype(float).round(_DECIMALS)
    probabilities[~features.any(axis=1)] = np.nan
    if not isinstance(probe.targets_, LabelSets):
        positions = pd.Index(probe.classes_).get_indexer(pd.Index(table["predicted"]))
        table["probability"] = probabilities[np.arange(len(table)), positions]
    return table.join(pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in probe.classes_]))


def announce_probe(chosen: ChosenProbe, template: str, is_layer_named: bool) -> None:
    """Say how the probe reads text and what it scored on test, and repeat any warning about that score."""
    slot = chosen.predictions.slot
    task = chosen.dataset.task
    rows = score_table([chosen.scores], chosen.declaration)
    row = rows[(rows["split"] == "test") & (rows["metric"] == task.metric.name)].iloc[0]
    score = f"{row['value']:.3f}" if task.metric.is_numeric else f"{row['value']:.1%}"
    if chosen.scores.seeds > 1:
        score += f", as the mean of {counted(chosen.scores.seeds, 'seed')}"
    choices = [
        f"layer {slot.layer}" + ("" if is_layer_named else " (the best on dev)"),
        f"pooling {slot.pooling}",
        f"template {template!r}" if template else "no template",
        "text normalised to NFC" if chosen.dataset.group.provenance.normalised else "text not normalised",
        f"seed {slot.seed or 0}",
    ]
    say(
        f"{task.name}: the {chosen.probe.name} probe of {slot.model}, trained on {slot.corpus} {slot.language}, with "
        f"{', '.join(choices)}. Its test {task.metric.name} is {score}."
    )
    if row["warning"]:
        warn(f"{task.name} in {slot.language}: {row['warning']}.")
    conditions = [f"{column} = {' or '.join(values)}" for column, values in task.where]
    if task.feature:
        conditions.append(f"the feature {task.feature}")
    if conditions:
        warn(f"This probe was trained only on items with {' and '.join(conditions)}, and it labels every item.")

"""One model's stored results, and the choice of the one whose score enters a comparison.

A model has a result for each layer and pooling. Results that differ only in those two are *candidates*, of which one
is chosen. Whatever else a result is about, such as its corpus and language, is its *place*.

- A *result* (or *entry*) is a stored folder of tables.
- Its `slot` is its key, and its `notes` are facts kept beside the tables.
- A `Choice` is the chosen result, with any warnings about how it was chosen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.core.resources.display_names import display_name
from probestore.core.tasks.estimates import Estimate, average
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.store.query import (
    FOLD_LAYERS,
    Candidates,
    Choice,
    choose_by_metric,
    choose_by_rule,
    group_into_curves,
    method_version_warning,
)
from probestore.store.records import SCORES, Lineage, StoredResult

CHOSEN_ON_ITSELF = CautionKind(
    "chosen_on_itself", "the layer was chosen on the very score that is tested, which flatters it: name --layers"
)


@dataclass(frozen=True)
class ResultReader:
    """Reads a stored result's tables on first use, and keeps the rows of the split it is scored on (usually test)."""

    entry: StoredResult

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The scores that have bootstrap resamples, by metric."""
        return resamples.read_estimates(self.entry, self.entry.notes.split)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows of the table of scores."""
        rows = self.entry.read(SCORES)
        if "split" not in rows:
            return rows
        return rows[rows["split"] == self.entry.notes.split]

    def values(self, column: str) -> set[str]:
        """Return the distinct values of a column, without blanks. A missing column has none."""
        if column not in self.rows:
            return set()
        return set(self.rows[column].dropna()) - {""}

    def warnings(self, metric: str) -> list[ScoreWarning]:
        """Return the warnings that are stored with a metric's score."""
        metric_rows = self.rows[self.rows["metric"] == metric]
        warnings: list[ScoreWarning] = []
        for encoded in metric_rows.get("warning", pd.Series()).dropna():
            warnings += score_warnings.decode(encoded)
        return warnings

    @property
    def seeds(self) -> int | None:
        """The number of seeds. It is read from the table, because not every result's notes have it."""
        return int(self.rows["seeds"].iloc[0]) if "seeds" in self.rows else None


@dataclass(frozen=True)
class ModelResults:
    """The results of one model, or of a kind of model (such as `general`), whose score is the mean of its models'.

    `pairing.py` narrows the results to one place. `select` then chooses a metric and a result, after which `estimate`,
    `warnings` and `columns` describe that score.

    Attributes
    ----------
    name
        The model's name, or the kind's.
    candidate_sets
        A set of candidates for each model and place. So one model at one place has a single set.
    declaration
        The description, as data, of the analysis that gave the results.
    lineage
        The training run and step, if the model is a checkpoint.
    metric, choices
        The metric, and the result chosen from each set of candidates. Both are empty until `select` sets them.
    """

    name: str
    candidate_sets: Sequence[Candidates]
    declaration: Declaration
    lineage: Lineage = field(default_factory=Lineage)
    metric: str = ""
    choices: Sequence[Choice] = ()
    # By the result's folder. Copies made with `replace` share it, so that each table is read once.
    _readers: dict[str, ResultReader] = field(default_factory=dict, repr=False, compare=False)

    @property
    def first_result(self) -> StoredResult:
        """A result from which to read what all the results at one place have in common."""
        return self.candidate_sets[0][0]

    @property
    def layers(self) -> set[int]:
        """The layers that every set of candidates has."""
        return set.intersection(*map(layers_of, self.candidate_sets))

    @cached_property
    def best_by_rule(self) -> list[ResultReader]:
        """From each set of candidates, the result that `results --best` shows."""
        return [self._reader(choose_by_rule(results, self.declaration).entry) for results in self.candidate_sets]

    def _reader(self, entry: StoredResult) -> ResultReader:
        return self._readers.setdefault(str(entry.folder), ResultReader(entry))

    def select(self, metric: str, layer: int | None = None, by: str = "") -> "ModelResults | None":
        """Return a copy in which a result is chosen from each set of candidates, as `results --best` chooses it.

        Parameters
        ----------
        metric
            The score to compare. None is returned if a chosen result lacks it.
        layer
            Choose only among this layer's poolings. None is returned if a model lacks the layer.
        by
            Choose where this metric is best on dev, if it has a dev score. Otherwise the analysis's rule chooses.
        """
        choices = []
        for results in self.candidate_sets:
            choice = self._choose(results, by) if layer is None else self._choose_at_layer(results, by, layer)
            if choice is None:
                return None
            choices.append(choice)
        return replace(self, choices=choices).with_metric(metric)

    def _choose(self, results: Candidates, by: str) -> Choice:
        """Choose the best layer and pooling, and warn if the score that is tested made the choice."""
        choice = choose_by_metric(results, self.declaration, by) if by else None
        if choice is not None:
            return choice

        choice = choose_by_rule(results, self.declaration)
        notes = choice.entry.notes
        # `notes.split` is the split whose scores are shown, and `notes.rank` is the number that chose this result.
        # If a score on train equals the rank, that score itself chose the layer, as the rule `Highest` does.
        if notes.split == "train" and len(results) > 1:
            estimates = self._reader(choice.entry).estimates.values()
            if any(math.isclose(notes.rank, estimate.value) for estimate in estimates):
                return replace(choice, warnings=(*choice.warnings, CHOSEN_ON_ITSELF.of()))
        return choice

    def _choose_at_layer(self, results: Candidates, by: str, layer: int) -> Choice | None:
        """Choose the best pooling of a layer that the user named, or return None if it has no result."""
        at_layer = [entry for entry in results if entry.slot.layer == layer]
        if not at_layer:
            return None
        entry = self._choose(at_layer, by).entry
        # `if_chosen` holds the warnings for a result that is chosen as the best. Most are about how the layer was
        # chosen, which does not apply to a named layer. The warning that all its vectors are the same still does.
        warnings = score_warnings.decode(entry.notes.if_chosen)
        return Choice(entry, tuple(warning for warning in warnings if warning.code == score_warnings.SAME_VECTORS.code))

    def with_metric(self, metric: str) -> "ModelResults | None":
        """Return a copy that takes another metric from the same chosen results, or None if one of them lacks it."""
        if all(metric in member.estimates for member in self.members):
            return replace(self, metric=metric)
        return None

    def with_chosen_pooling(self) -> "ModelResults":
        """Return a copy whose candidates have only the pooling of the result that was chosen from them."""
        narrowed = []
        for results, entry in zip(self.candidate_sets, self.entries, strict=True):
            narrowed.append(split_by_pooling(results)[entry.slot.pooling])
        return replace(self, candidate_sets=narrowed)

    @property
    def entries(self) -> list[StoredResult]:
        """The chosen result of each model."""
        return [choice.entry for choice in self.choices]

    @property
    def members(self) -> list[ResultReader]:
        """The tables of each model's chosen result."""
        return [self._reader(entry) for entry in self.entries]

    @cached_property
    def estimate(self) -> Estimate:
        """The score: the mean of the metric over the chosen results."""
        return average([member.estimates[self.metric] for member in self.members])

    @cached_property
    def warnings(self) -> list[ScoreWarning]:
        """The warnings about the chosen results and how they were chosen, followed by those about their scores."""
        warnings = []
        for choice in self.choices:
            entry = choice.entry
            # This is None unless another version of the analysis made the result.
            method_warning = method_version_warning(entry, self.declaration)
            for warning in (*entry.warnings, method_warning, *choice.warnings):
                if warning is not None:
                    warnings.append(about_model(warning, entry.slot.model))

        kinds = (*score_warnings.COMMON, *self.declaration.cautions)  # All the kinds of warning that can occur.
        per_layer_codes = {kind.code for kind in kinds if kind.per_layer}
        for member in self.members:
            slot = member.entry.slot
            for warning in member.warnings(self.metric):
                layer = slot.layer if warning.code in per_layer_codes else None
                warnings.append(about_model(warning, slot.model, layer))
        return warnings

    @property
    def is_mean_of_models(self) -> bool:
        """Whether the score is that of a kind of model, even if the kind has only one."""
        return [entry.slot.model for entry in self.entries] != [self.name]

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The columns that describe the score in `compare`'s table.

        A column is None if it does not apply, or if the models of a kind differ in it.
        """
        described = [_describe(member) for member in self.members]
        columns: dict[str, Any] = {"model": self.name}
        for name, value in described[0].items():
            is_shared = all(other[name] == value for other in described)
            columns[name] = value if is_shared else None
        if self.is_mean_of_models:
            columns["members"] = ", ".join(_model_label(entry.slot.model, entry.slot.layer) for entry in self.entries)
        return columns

    @property
    def columns_as_baseline(self) -> dict[str, Any]:
        """The few of `columns` that are true of a baseline, whose score is stored in the probe's own result."""
        has_layer = not self.declaration.metric(self.metric).model_free  # A majority baseline reads no layer.
        seeds = len(self.estimate.by_seed)
        return {
            "model": self.name,
            "layer": self.columns["layer"] if has_layer else None,
            FOLD_LAYERS: self.columns[FOLD_LAYERS] if has_layer else None,
            "seeds": seeds if seeds > 1 else None,
        }


def layers_of(results: Candidates) -> set[int]:
    return {entry.slot.layer for entry in results if entry.slot.layer is not None}


def split_by_pooling(results: Candidates) -> dict[str, Candidates]:
    return {curve[0].slot.pooling: curve for curve in group_into_curves(results)}


def about_model(warning: ScoreWarning, model: str, layer: int | None = None) -> ScoreWarning:
    """Return the warning with the model, and any layer, in front of what it says it is about."""
    about = _model_label(model, layer)
    if about and warning.about:
        about += ", "
    return replace(warning, about=about + warning.about)


def _model_label(model: str, layer: int | None) -> str:
    return display_name(model) if layer is None else f"{display_name(model)} (layer {layer})"


def _describe(member: ResultReader) -> dict[str, Any]:
    """Return the columns that describe one result, with None for those that do not apply."""
    entry = member.entry
    return {
        "layer": entry.slot.layer,
        # In a cross-validation, each fold chooses its own layer. This column lists those, and is the same in every row.
        FOLD_LAYERS: min(member.values(FOLD_LAYERS), default=None),
        "pooling": entry.slot.pooling or None,
        "train_sentences": entry.notes.train_sentences,
        "series": entry.lineage.series or None,
        "step": entry.lineage.step,
        "seeds": member.seeds,
    }

"""One side of a comparison: a model, or several of one kind, each at one layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.core.resources.display_names import display_name
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.store.query import FOLD_LAYERS, Candidates, Choice, by_metric, by_rule, curves, method_caution
from probestore.store.records import SCORES, StoredResult

CHOSEN_ON_ITSELF = CautionKind(
    "chosen_on_itself", "the layer was chosen on the very score that is tested, which flatters it: name --layers"
)


@dataclass(frozen=True)
class Scored:
    """What a cell holds for the split that counts, read when it is first needed."""

    entry: StoredResult

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return resamples.read(self.entry, self.entry.notes.split)

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = self.entry.read(SCORES)
        return rows[rows["split"] == self.entry.notes.split] if "split" in rows else rows

    def values(self, column: str) -> set[str]:
        return set(self.rows[column].dropna()) - {""} if column in self.rows else set()

    def warnings(self, metric: str) -> list[ScoreWarning]:
        stored = self.rows.loc[self.rows["metric"] == metric].get("warning", pd.Series()).dropna()
        return [caution for text in stored for caution in score_warnings.decode(text)]

    @property
    def seeds(self) -> int | None:
        """From the table, which has it even where the notes do not."""
        return int(self.rows["seeds"].iloc[0]) if "seeds" in self.rows else None


@dataclass(frozen=True)
class Entrant:
    """One model's cells at one place, such as a language: those of each layer and pooling."""

    cells: Candidates
    declaration: Declaration
    _read: dict[str, Scored] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return self.cells[0].slot.model

    @property
    def layers(self) -> list[int]:
        return sorted({entry.slot.layer for entry in self.cells if entry.slot.layer is not None})

    def by_pooling(self) -> dict[str, "Entrant"]:
        return {curve[0].slot.pooling: replace(self, cells=curve) for curve in curves(self.cells)}

    def scored(self, entry: StoredResult) -> Scored:
        return self._read.setdefault(str(entry.folder), Scored(entry))

    @cached_property
    def by_rule(self) -> Choice:
        return by_rule(self.cells, self.declaration)

    @property
    def usual(self) -> Scored:
        """The cell that `--best` shows."""
        return self.scored(self.by_rule.entry)

    def choose(self, by: str, layer: int | None) -> Choice | None:
        """Choose as `results --best` does, with its `--layer` and its `--by` if that metric has a dev score."""
        if layer is None:
            of_metric = by_metric(self.cells, self.declaration, by) if by else None
            return of_metric or self._by_rule_for_a_test()
        at_layer = [entry for entry in self.cells if entry.slot.layer == layer]
        if not at_layer or not (choice := replace(self, cells=at_layer).choose(by, None)):
            return None
        # The other warnings of a choice are about choosing the layer, which was named.
        if_chosen = score_warnings.decode(choice.entry.notes.if_chosen)
        same_vectors = tuple(caution for caution in if_chosen if caution.code == score_warnings.SAME_VECTORS.code)
        return Choice(choice.entry, same_vectors)

    def _by_rule_for_a_test(self) -> Choice:
        choice, notes = self.by_rule, self.by_rule.entry.notes
        ranks_by_own_score = any(math.isclose(notes.rank, own.value) for own in self.usual.estimates.values())
        if notes.split == "train" and ranks_by_own_score and len(self.cells) > 1:
            return replace(choice, cautions=(*choice.cautions, CHOSEN_ON_ITSELF.of()))
        return choice


@dataclass(frozen=True)
class Side:
    """The mean score of one or more cells."""

    name: str
    members: Sequence[Scored]
    metric: str
    of_choice: Sequence[ScoreWarning]  # Warnings about the cells and the choice of them.

    @property
    def entries(self) -> list[StoredResult]:
        return [member.entry for member in self.members]

    @cached_property
    def estimate(self) -> Estimate:
        return metrics.average([member.estimates[self.metric] for member in self.members])

    def cautions(self, declaration: Declaration) -> list[ScoreWarning]:
        per_layer = {kind.code for kind in (*score_warnings.COMMON, *declaration.cautions) if kind.per_layer}
        found = list(self.of_choice)
        for member in self.members:
            slot = member.entry.slot
            for caution in member.warnings(self.metric):
                found.append(about_model(caution, slot.model, slot.layer if caution.code in per_layer else None))
        return found

    def with_metric(self, metric: str) -> "Side | None":
        return replace(self, metric=metric) if all(metric in member.estimates for member in self.members) else None

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The columns that describe it; None for one that does not apply, or in which its members differ."""
        every: dict[str, set[Any]] = {
            "layer": {entry.slot.layer for entry in self.entries},
            FOLD_LAYERS: {next(iter(member.values(FOLD_LAYERS)), None) for member in self.members},
            "pooling": {entry.slot.pooling or None for entry in self.entries},
            "train_sentences": {entry.notes.train_sentences for entry in self.entries},
            "series": {entry.lineage.series or None for entry in self.entries},
            "step": {entry.lineage.step for entry in self.entries},
            "seeds": {member.seeds for member in self.members},
        }
        facts = {name: values.pop() if len(values) == 1 else None for name, values in every.items()}
        if [self.name] != [entry.slot.model for entry in self.entries]:
            facts["members"] = ", ".join(_with_layer(entry.slot.model, entry.slot.layer) for entry in self.entries)
        return {"model": self.name, **facts}

    def facts_as_baseline(self, declaration: Declaration) -> dict[str, Any]:
        """A baseline is kept in the cell of the score that it stands beside, whose facts are not all its own."""
        seeds, shared = len(self.estimate.by_seed), {} if declaration.metric(self.metric).model_free else self.facts
        return {"model": self.name, "layer": shared.get("layer"), "seeds": seeds if seeds > 1 else None}


def _with_layer(model: str, layer: int | None) -> str:
    return display_name(model) if layer is None else f"{display_name(model)} (layer {layer})"


@dataclass(frozen=True)
class Team:
    """A model, or the models of one kind, at one place."""

    name: str
    entrants: Sequence[Entrant]

    @property
    def layers(self) -> set[int]:
        return set.intersection(*(set(entrant.layers) for entrant in self.entrants))

    def pooled_as(self, side: Side) -> "Team":
        """Keep only the pooling that each model has in `side`."""
        pairs = zip(self.entrants, side.entries, strict=True)
        return replace(self, entrants=[entrant.by_pooling()[entry.slot.pooling] for entrant, entry in pairs])

    def side(self, metric: str, layer: int | None = None, by: str = "") -> Side | None:
        """Each model's `metric` where `Entrant.choose` takes it. None if one of them has no such score."""
        members, found = [], []
        for entrant in self.entrants:
            choice = entrant.choose(by, layer)
            if choice is None or metric not in (scored := entrant.scored(choice.entry)).estimates:
                return None
            members.append(scored)
            method = method_caution(choice.entry, entrant.declaration)
            own = [*choice.entry.cautions, *filter(None, [method]), *choice.cautions]
            found += [about_model(caution, entrant.model) for caution in own]
        return Side(self.name, members, metric, found)


def about_model(caution: ScoreWarning, model: str, layer: int | None = None) -> ScoreWarning:
    return replace(caution, about=", ".join(filter(None, [_with_layer(model, layer), caution.about])))

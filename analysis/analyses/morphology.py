"""Morphology: a probing task for each feature of a treebank that has enough examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd

from probestore.analysis.analyses.probing import Probing
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.labelled import Dataset, Trial
from probestore.common.messages import counted, say
from probestore.core.settings.analysis_settings import setting
from probestore.core.tasks.grammar import POS, feature_counts, feature_values
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations.dimensions import FEATURE, FOLDS
from probestore.declarations.views import Details, LayerCurves, LayerMap, Predictions
from probestore.store.records import Part, Result

_FEATURES = "features"  # The table that says which were probed, and on which words.
_RARER_SHARE = 5  # Of `min_examples`, a second value needs one in so many, and so does test.
_SMALLEST_SHARE = 0.01  # Of a feature's words, for a part of speech to be named.


@dataclass(frozen=True)
class Morphology(Probing):
    min_examples: int = setting("min_examples")

    position = 14
    methods_text = "Each morphological feature was probed on the words that carry it."
    dimensions = tuple(
        own for usual in Probing.dimensions for own in ((FEATURE, usual) if usual == FOLDS else (usual,))
    )
    views = (
        LayerMap(
            "Features by layer",
            "On test. Each feature is probed on the words that carry it, and on no others.",
            FEATURE.name,
            ("selectivity", "accuracy", "unseen_accuracy", "unseen_macro_f1"),
        ),
        Details(
            "Each feature at its best layer",
            "A feature that sits on a few short words can be looked up, so see which parts of speech carry it, and "
            "how it scores on words that train lacks.",
            FEATURE.name,
            ("selectivity", "accuracy", "lookup_accuracy", "unseen_accuracy", "unseen_macro_f1"),
            _FEATURES,
        ),
        LayerCurves("Raw scores", "Dashed lines are baselines.", ("accuracy",), mean=False),
        Predictions(),
    )

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        return [cls(task=task) for task in tasks if task.holds == "features"]

    def plan(self, selection: Selection) -> list[Work]:
        planned, surveys = [], {}
        for dataset in self.whole_datasets(selection, self.task):
            # Every model has the same words, so each text is surveyed once.
            if (text := dataset.fingerprint("train")) not in surveys:
                surveys[text] = self._survey(selection.root, dataset)
                _tell(selection, dataset.place, surveys[text])
            survey = surveys[text]
            planned += [self._plan_survey(selection, dataset)] if len(survey) else []
            for feature in survey.loc[survey["skipped"] == "", FEATURE.name]:
                for own in self.of_each_size(selection, replace(dataset, task=replace(dataset.task, feature=feature))):
                    planned += self.plan_layers(selection, own, selection.layers(own.layers, own.group))
        return planned

    def _plan_survey(self, selection: Selection, dataset: Dataset) -> Work:
        tags = filter(None, (selection.fingerprints(group).get(POS) for group in dataset.groups.values()))
        settings = {"min_examples": self.min_examples}
        cell = Part(self.name, _FEATURES, 1).cell(dataset.slot, [*dataset.inputs, *tags], settings)
        return Work((cell,), partial(self._store_survey, dataset))

    def _store_survey(self, dataset: Dataset, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        yield Output({_FEATURES: self._survey(root, dataset)})

    def _survey(self, root: Path, dataset: Dataset) -> pd.DataFrame:
        """A row for each feature: the tags that it is `carried_by`, its `words`, and why it is `skipped`, if it is."""
        column, trials = dataset.task.labels, [_counted(trial) for trial in dataset.trials(root)]
        tables = (group.items.read(root).filter([column, POS]) for group in dataset.groups.values())
        words, rows = pd.concat(tables, ignore_index=True), []
        for feature in feature_counts(words[column]).index.unique(FEATURE.name):
            carriers = words[feature_values(words[column], feature) != ""]
            tags = _shares(carriers[POS]) if POS in carriers else ""
            rows.append((feature, tags, len(carriers), self._lack(feature, trials)))
        return pd.DataFrame(rows, columns=[FEATURE.name, "carried_by", "words", "skipped"])

    def _lack(self, feature: str, trials: Sequence[dict[str, pd.Series]]) -> str:
        """Why a feature cannot be probed, or "". With folds, the train and the dev of each must do."""

        def of(split: str) -> list[pd.Series]:
            return [trial[split].get(feature, pd.Series(dtype=int)).sort_values(ascending=False) for trial in trials]

        trains = of("train")
        few, train = self.min_examples // _RARER_SHARE, "a fold's train" if trials[1:] else "train"
        if (words := min(own.sum() for own in trains)) < self.min_examples:
            return f"{train} has {counted(words, 'word')} with it, under {self.min_examples}"
        if all(len(own) == 1 for own in trains):
            return f"{train} has the one value {trains[0].index[0]}"
        if (words := min(own.iloc[1:2].sum() for own in trains)) < few:
            return f"{train} has {counted(words, 'word')} with its second value, under {few}"
        if not all(own.sum() for own in of("dev")):
            return f"{train.replace('train', 'dev')} has no word with it"
        if (words := sum(own.sum() for own in of("test"))) < few:
            return f"test has {counted(words, 'word')} with it, under {few}"
        return ""


def _counted(trial: Trial) -> dict[str, pd.Series]:
    return {split: feature_counts(examples.usable["gold"]) for split, examples in trial.examples.items()}


def _shares(tags: pd.Series) -> str:
    shares = tags.replace("", "untagged").value_counts(normalize=True)
    return ", ".join(f"{tag} {share:.0%}" for tag, share in shares[shares >= _SMALLEST_SHARE].items())


def _tell(selection: Selection, place: str, survey: pd.DataFrame) -> None:
    skipped = survey[survey["skipped"] != ""]
    reasons = "".join(f"\n  {row.feature}: {row.skipped}" for row in skipped.itertuples())
    if survey.empty:
        selection.failures.append(f"{place} has no features. Write them as CoNLL-U does: Number=Plur|Person=3.")
    elif len(skipped) == len(survey):
        selection.failures.append(f"{place} has no feature with enough examples. See --min-examples.{reasons}")
    elif reasons:
        say(f"{place}: {len(skipped)} of {len(survey)} features are skipped.{reasons}")

"""Morphology: run the probing analysis on each feature of a treebank, such as Number or Case, that has enough examples.

A *survey* first counts each feature's words, and says why any feature is skipped. It is stored for the report.

A *dataset* is one model's stored vectors for the task in one language, and its `groups` are those of each split. A
*trial* is one train, dev and test: the stored splits, or one fold. A word *carries* a feature if it has a value for it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd

from probestore.analysis.analyses.probing import Probing
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.probe_datasets import Dataset, Trial
from probestore.common.messages import counted, say
from probestore.core.settings.analysis_settings import setting
from probestore.core.tasks.grammar import POS, feature_counts, feature_values
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations.dimensions import FEATURE, FOLDS, Dimension
from probestore.declarations.views import Details, LayerCurves, LayerMap, Predictions
from probestore.store.records import Part, Result

_SURVEY = "features"  # The stored name of the survey.
# Two counts must each reach `min_examples` divided by this: the words in train that have a feature's second commonest
# value (such as Plur, for Number), and the words in test that have the feature at all.
_RARE_DIVISOR = 5
_MIN_TAG_SHARE = 0.01  # The survey names a part of speech if it has this share of a feature's words.

FeatureCounts = dict[str, pd.Series]  # By split, the number of words with each feature and value.


def _add_feature_dimension(dimensions: tuple[Dimension, ...]) -> tuple[Dimension, ...]:
    """Return the dimensions, which are the columns that tell results apart, with `FEATURE` inserted before `FOLDS`."""
    index = dimensions.index(FOLDS)
    return (*dimensions[:index], FEATURE, *dimensions[index:])


@dataclass(frozen=True)
class Morphology(Probing):
    """A probing task for each morphological feature, on the words that carry it."""

    min_examples: int = setting("min_examples")  # The fewest words with a feature that train must have.

    position = 14  # The report's sections are sorted by this.
    reading = ""  # The report shows the views' captions, and not this class's docstring.
    methods_text = "Each morphological feature was probed on the words that carry it."
    dimensions = _add_feature_dimension(Probing.dimensions)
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
            _SURVEY,
        ),
        LayerCurves("Raw scores", "Dashed lines are baselines.", ("accuracy",), mean=False),
        Predictions(),
    )

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        """Return an analysis for each task whose labels are lists of features, such as `Number=Plur|Person=3`."""
        return [cls(task=task) for task in tasks if task.holds == "features"]

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work that stores each dataset's survey, and that probes each feature which it does not skip."""
        planned = []
        survey_by_text = {}
        for dataset in self.whole_datasets(selection, self.task):
            # Every model has the same words, so each text is surveyed once.
            text = dataset.fingerprint("train")  # A hash of the words and their labels.
            if text not in survey_by_text:
                survey_by_text[text] = self._survey(selection.root, dataset)
                _report_skipped(selection, dataset.place, survey_by_text[text])
            survey = survey_by_text[text]
            if len(survey):
                planned.append(self._plan_survey(selection, dataset))
            for feature in survey.loc[survey["skipped"] == "", FEATURE.name]:
                feature_dataset = replace(dataset, task=replace(dataset.task, feature=feature))
                # Once for all of train or, for a learning curve, once for each size of train.
                for sampled in self.sample_each_size(selection, feature_dataset):
                    planned += self.plan_layers(selection, sampled, selection.layers(sampled.layers, sampled.group))
        return planned

    def _plan_survey(self, selection: Selection, dataset: Dataset) -> Work:
        """Return the work that stores the survey. That depends on the parts of speech too, where there are any."""
        inputs = dataset.inputs
        for group in dataset.groups.values():
            tags_fingerprint = selection.fingerprints(group).get(POS)
            if tags_fingerprint:
                inputs.append(tags_fingerprint)
        # `cell` names the stored result, from its key and the hashes of its inputs. 1 is the survey's version.
        result = Part(self.name, _SURVEY, 1).cell(dataset.slot, inputs, {"min_examples": self.min_examples})
        return Work((result,), partial(self._store_survey, dataset))

    def _store_survey(self, dataset: Dataset, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        yield Output({_SURVEY: self._survey(root, dataset)})

    def _survey(self, root: Path, dataset: Dataset) -> pd.DataFrame:
        """Return a row for each feature: the tags that it is `carried_by`, its `words`, and why it is `skipped`."""
        column = dataset.task.labels  # The name of the column that holds the features.
        counts_by_fold = [_count_features(trial) for trial in dataset.trials(root)]
        tables = [group.items.read(root).filter([column, POS]) for group in dataset.groups.values()]
        words = pd.concat(tables, ignore_index=True)
        rows = []
        for feature in feature_counts(words[column]).index.unique(FEATURE.name):
            carriers = words[feature_values(words[column], feature) != ""]
            tags = _describe_tags(carriers[POS]) if POS in carriers else ""
            rows.append((feature, tags, len(carriers), self._explain_skip(feature, counts_by_fold)))
        return pd.DataFrame(rows, columns=[FEATURE.name, "carried_by", "words", "skipped"])

    def _explain_skip(self, feature: str, counts_by_fold: Sequence[FeatureCounts]) -> str:
        """Return why a feature cannot be probed, or "" if it can. Every fold's train and dev must have enough."""
        trains = _count_values(counts_by_fold, "train", feature)
        devs = _count_values(counts_by_fold, "dev", feature)
        tests = _count_values(counts_by_fold, "test", feature)
        min_rare = self.min_examples // _RARE_DIVISOR
        whose = "a fold's " if len(counts_by_fold) > 1 else ""

        n_train = min(counts.sum() for counts in trains)
        if n_train < self.min_examples:
            return f"{whose}train has {counted(n_train, 'word')} with it, under {self.min_examples}"
        if all(len(counts) == 1 for counts in trains):
            return f"{whose}train has the one value {trains[0].index[0]}"
        n_second_value = min(counts.iloc[1:2].sum() for counts in trains)
        if n_second_value < min_rare:
            return f"{whose}train has {counted(n_second_value, 'word')} with its second value, under {min_rare}"
        if not all(counts.sum() for counts in devs):
            return f"{whose}dev has no word with it"
        n_test = sum(counts.sum() for counts in tests)
        if n_test < min_rare:
            return f"test has {counted(n_test, 'word')} with it, under {min_rare}"
        return ""


def _count_features(trial: Trial) -> FeatureCounts:
    return {split: feature_counts(examples.usable["gold"]) for split, examples in trial.examples.items()}


def _count_values(counts_by_fold: Sequence[FeatureCounts], split: str, feature: str) -> list[pd.Series]:
    """Return, for each fold, how many of the split's words have each value of the feature, commonest first."""
    no_words = pd.Series(dtype=int)
    return [counts[split].get(feature, no_words).sort_values(ascending=False) for counts in counts_by_fold]


def _describe_tags(tags: pd.Series) -> str:
    """Return the share of each part of speech, as in "NOUN 80%, PRON 20%"."""
    shares = tags.replace("", "untagged").value_counts(normalize=True)
    return ", ".join(f"{tag} {share:.0%}" for tag, share in shares[shares >= _MIN_TAG_SHARE].items())


def _report_skipped(selection: Selection, place: str, survey: pd.DataFrame) -> None:
    """Tell the user which features are skipped. If none is left, record a failure. `place` is a corpus and language."""
    skipped = survey[survey["skipped"] != ""]
    reasons = "".join(f"\n  {row.feature}: {row.skipped}" for row in skipped.itertuples())
    if survey.empty:
        selection.failures.append(f"{place} has no features. Write them as CoNLL-U does: Number=Plur|Person=3.")
    elif len(skipped) == len(survey):
        selection.failures.append(f"{place} has no feature with enough examples. See --min-examples.{reasons}")
    elif reasons:
        say(f"{place}: {len(skipped)} of {len(survey)} features are skipped.{reasons}")

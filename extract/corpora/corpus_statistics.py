"""Measure what could make a corpus's scores misleading: leaks, unseen words, label shift, odd text and malformed tags.

Each measurement is a *figure*: a number, not a chart. The figures are stored with each split, and `probestore audit`
shows them. A *leak* is a sentence that is also in the training split. *Label shift* is how far the distribution of a
split's labels is from that of the training split. A *share* is a proportion.
"""

import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from probestore.common.label_sets import list_each_label
from probestore.core.tasks.entity_tags import entities
from probestore.core.tasks.numeric_labels import is_quantity, parse_where_numeric
from probestore.store.records import SECOND_TEXT, sentence_texts, word_types

# By each figure's name, a list of its value and the number of items that it was measured on.
Figures = dict[str, list[float]]

_CHANCE_QUANTILE = 0.99  # A shift "by chance" is one that sampling alone exceeds once in a hundred times.
_KOLMOGOROV_99 = 1.628  # The 0.99 quantile of the Kolmogorov distribution.
_SIMULATED_DRAWS = 1000
_MAX_SIMULATED_CLASSES = 5000  # With more classes, chance is taken to reach the largest distance, 1.


class _LabelShift(NamedTuple):
    """How far one column's labels in a split are from those in train."""

    distance: float
    by_chance: float  # The distance that chance alone reaches once in a hundred times.
    label_count: int  # In the split.


def measure_split(
    table: pd.DataFrame, train: pd.DataFrame | None, unit: str, label_columns: Collection[str]
) -> Figures:
    """Return the figures for one split.

    Parameters
    ----------
    table
        The split's words or sentences.
    train
        The training split to compare it with. None if there is none, or if `table` is the training split.
    unit
        "word" or "sentence": what a row of the tables is.
    label_columns
        The columns to measure label shift in. Only the one that most exceeds chance is reported.
    """
    figures = {"non_nfc_rate": [_count_non_nfc(table["text"]) / len(table), len(table)]}
    if "ner" in label_columns:
        figures["ill_formed_rate"] = _measure_ill_formed_entities(table)
    if train is None:
        return figures

    # `word_types` gives each word in NFC.
    if unit == "word":
        figures["unseen_rate"] = [float((~_is_in_train(word_types(table), word_types(train))).mean()), len(table)]
    is_leaked = _is_in_train(_list_texts_that_leak(table), _list_texts_that_leak(train))
    figures["train_overlap"] = [float(is_leaked.mean()), len(is_leaked)]

    shared_columns = [name for name in label_columns if name in table and name in train]
    shifts = [_measure_label_shift(table[name], train[name]) for name in shared_columns]
    if shifts:
        worst = max(shifts, key=lambda shift: shift.distance - shift.by_chance)
        figures["label_shift"] = [worst.distance, worst.label_count]
        figures["label_shift_by_chance"] = [worst.by_chance, worst.label_count]
    return figures


def measure_documents(documents: pd.Series) -> Figures:
    """Return the share of sentences whose document holds another sentence too, or nothing if no document is known.

    `documents` has the name of each sentence's document, or NaN.
    """
    is_known = documents.notna()
    if not is_known.any():
        return {}
    is_shared = is_known & documents.duplicated(keep=False)
    return {"shared_document_rate": [float(is_shared.mean()), len(is_shared)]}


def _count_non_nfc(texts: pd.Series) -> int:
    """Count the texts that are not in Unicode's composed normal form, NFC."""
    counts = texts.value_counts()
    return int(sum(count for text, count in counts.items() if not unicodedata.is_normalized("NFC", str(text))))


def _list_texts_that_leak(table: pd.DataFrame) -> pd.Series:
    """Return each sentence's text. Of a pair, that is the first text, since it alone may give the label away."""
    return word_types(table) if SECOND_TEXT in table else sentence_texts(table)


def _is_in_train(texts: pd.Series, train_texts: pd.Series) -> pd.Series:
    return texts.isin(train_texts.unique())


def _measure_label_shift(labels: pd.Series, train_labels: pd.Series) -> _LabelShift:
    """Return how far a split's labels are from train's, whether they are classes or quantities."""
    if is_quantity(train_labels.unique()):  # Numbers that include fractions, or are too many to be classes.
        return _measure_quantity_shift(labels, train_labels)
    return _measure_class_shift(list_each_label(labels), list_each_label(train_labels))


def _measure_quantity_shift(labels: pd.Series, train_labels: pd.Series) -> _LabelShift:
    """Return the Kolmogorov-Smirnov distance: the largest gap between the two cumulative distributions."""
    numbers = np.sort(parse_where_numeric(labels))
    train_numbers = np.sort(parse_where_numeric(train_labels))
    size = max(len(numbers), 1)
    train_size = max(len(train_numbers), 1)
    points = np.concatenate([numbers, train_numbers])
    cumulative = np.searchsorted(numbers, points, "right") / size
    train_cumulative = np.searchsorted(train_numbers, points, "right") / train_size
    distance = np.abs(cumulative - train_cumulative).max()
    # The large-sample critical value of the two-sample Kolmogorov-Smirnov test, at the 1% level.
    by_chance = _KOLMOGOROV_99 * np.sqrt(1 / size + 1 / train_size)
    return _LabelShift(float(distance), min(float(by_chance), 1), len(numbers))


def _measure_class_shift(labels: pd.Series, train_labels: pd.Series) -> _LabelShift:
    """Return the total variation distance: half the summed differences between the classes' shares."""
    counts = labels[labels != ""].value_counts()
    train_counts = train_labels[train_labels != ""].value_counts()
    shares = counts / counts.sum()
    train_shares = train_counts / train_counts.sum()
    distance = shares.sub(train_shares, fill_value=0).abs().sum() / 2
    by_chance = _simulate_class_shift(counts, train_counts)
    return _LabelShift(float(distance), min(float(by_chance), 1), int(counts.sum()))


def _simulate_class_shift(counts: pd.Series, train_counts: pd.Series) -> float:
    """Return the distance that chance alone reaches, given each class's count in the two splits.

    Both splits are drawn again, many times, from the labels of both together.
    """
    pooled_counts = counts.add(train_counts, fill_value=0).sort_index().to_numpy(float)
    if counts.empty or train_counts.empty or len(pooled_counts) > _MAX_SIMULATED_CLASSES:
        return 1
    pooled_shares = pooled_counts / pooled_counts.sum()
    random = np.random.default_rng(0)
    shares = random.multinomial(counts.sum(), pooled_shares, _SIMULATED_DRAWS) / counts.sum()
    train_shares = random.multinomial(train_counts.sum(), pooled_shares, _SIMULATED_DRAWS) / train_counts.sum()
    distances = np.abs(shares - train_shares).sum(axis=1) / 2
    return float(np.quantile(distances, _CHANCE_QUANTILE))


def _measure_ill_formed_entities(words: pd.DataFrame) -> list[float]:
    """Return the share of entities that break the file's own tagging scheme, and the number of entities.

    The scheme is guessed from the tags' prefixes. B begins an entity and I is inside one. E or L ends one, and S or U
    is an entity of a single word.
    """
    tagged = words.loc[~words["ner"].isin(["O", ""]), ["ner", "sentence"]]
    tags = tagged["ner"].tolist()
    # For speed only the tagged words are walked, so a gap between two of them is treated as a sentence's end.
    follows_gap = tagged.index.to_series().diff() != 1
    starts_sentence = tagged["sentence"].diff() != 0
    spans = entities(tags, (follows_gap | starts_sentence).cumsum().tolist())

    # The prefix of each entity's first tag and of its last, such as ("B", "I").
    prefixes = [(tags[start][0], tags[stop - 1][0]) for start, stop, _ in spans]
    opened_by_inside_tag = sum(first == "I" for first, _ in prefixes)
    if 2 * opened_by_inside_tag > len(spans):  # IOB1, where entities are meant to start with I.
        ill_formed = 0
    elif any(last in "ESLU" for _, last in prefixes):  # IOBES or BILOU, which mark an entity's end too.
        ill_formed = sum(first not in "BSU" or last not in "ESLU" for first, last in prefixes)
    else:  # IOB2, where every entity starts with B.
        ill_formed = opened_by_inside_tag
    return [ill_formed / max(len(spans), 1), len(spans)]

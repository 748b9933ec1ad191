"""Merge labels that differ only in how they were typed, such as `Sport`, `sport.` and ` sport`.

Each would otherwise be a class of its own. They all get their commonest spelling, unless the user passes
`--exact-labels`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, product

import pandas as pd

from probestore.common.errors import join_names
from probestore.common.label_sets import are_label_sets, format_label_set, parse_label_set
from probestore.common.messages import warn
from probestore.core.settings.column_tasks import MOST_CLASSES
from probestore.core.tasks.grammar import FEATS, parse_feats
from probestore.extract.corpora.detection.tag_sets import is_entity_tag
from probestore.store.records import NON_LABEL_COLUMNS, find_document_column

# These columns hold text rather than classes, and letter case matters in them.
_FREE_TEXT_COLUMNS = {"lemma", "translit", "ltranslit", "gloss", "headline", "title", "url"}
# In a treebank's own tag set, `PD` and `Pd` can be two different tags.
_CASE_SENSITIVE_COLUMNS = {"xpos"}
# A probe takes at most MOST_CLASSES classes. A column with far more values could not be probed even after merging.
_MAX_DISTINCT_LABELS = 3 * MOST_CLASSES


def unify_spellings(tables: Sequence[pd.DataFrame], corpus: str, used_columns: Collection[str]) -> list[str]:
    """Give each label its commonest spelling over all the `tables`, in place.

    Warn of each change to one of `used_columns`, which probes read. Return the names of the other columns that changed.
    """
    changed_unused_columns = []
    for column in dict.fromkeys(chain(*tables)):
        if column in NON_LABEL_COLUMNS or column.lower() in _FREE_TEXT_COLUMNS | _CASE_SENSITIVE_COLUMNS:
            continue
        tables_with_column = [table for table in tables if column in table]
        changes = _find_changes(tables_with_column, column)
        if not changes:
            continue
        for table in tables_with_column:
            table[column] = table[column].replace(changes)
        if column in used_columns:
            examples = join_names((f"{old!r} as {new!r}" for old, new in changes.items()), 5)
            warn(
                f"{corpus}: some labels in '{column}' differ only in case, spaces or a final stop. Reading {examples}. "
                "--exact-labels keeps them apart."
            )
        elif not _is_copy_of_used_column(tables_with_column, column, used_columns):
            changed_unused_columns.append(column)
    return changed_unused_columns


def list_class_columns(tables: Sequence[pd.DataFrame]) -> list[str]:
    """Return the columns that may hold classes, and not a text, an id or the name of a document."""
    columns = []
    for column in dict.fromkeys(chain(*tables)):
        is_text = column in NON_LABEL_COLUMNS or column.lower() in _FREE_TEXT_COLUMNS
        if not is_text and not find_document_column([column]):
            columns.append(column)
    return columns


def _is_copy_of_used_column(tables: Sequence[pd.DataFrame], column: str, used_columns: Collection[str]) -> bool:
    """Return whether `column` has the same labels as a used one, as a `category` column that serves as `topic` does."""
    pairs = product(tables, used_columns)
    return any(name in table and table[column].equals(table[name]) for table, name in pairs)


def _find_changes(tables: Sequence[pd.DataFrame], column: str) -> dict[str, str]:
    """Return the new spelling of each label in `column` that has to change."""
    counts = pd.concat([table[column].value_counts() for table in tables]).groupby(level=0).sum()
    if are_label_sets(counts.index):
        spellings = _choose_set_spellings(counts)
    elif len(counts) > _MAX_DISTINCT_LABELS:
        return {}
    elif column == "ner":
        spellings = _choose_entity_spellings(counts)
    elif column == FEATS:  # CoNLL-U's morphological features.
        spellings = _choose_feature_spellings(counts)
    else:
        spellings = _choose_commonest_spellings(counts)
    return {old: new for old, new in spellings.items() if old != new}


def _fold_label(label: str) -> str:
    """Return the form that `Sport`, `sport.` and ` sport` share, as do `1` and a spreadsheet's `1.0`."""
    without_spaces = "".join(label.split())
    folded = unicodedata.normalize("NFKC", without_spaces).casefold()
    return re.sub(r"(?<=\w)\.$|(?<=\d)\.0+$", "", folded)


def _choose_commonest_spellings(counts: pd.Series) -> dict[str, str]:
    """Map each label to the commonest one that has the same folded form. `counts` is indexed by label."""
    commonest_by_form: dict[str, str] = {}
    spellings = {}
    for label in counts.sort_values(ascending=False, kind="stable").index:
        spellings[label] = commonest_by_form.setdefault(_fold_label(label), label)
    return spellings


def _choose_set_spellings(counts: pd.Series) -> dict[str, str]:
    """Map each set of several labels to the set with the commonest spelling of each."""
    name_counts: Counter[str] = Counter()
    for label, count in counts.items():
        name_counts.update(dict.fromkeys(parse_label_set(str(label)), count))
    usual_names = _choose_commonest_spellings(pd.Series(name_counts, dtype=int))
    labels = [label for label in counts.index if label]
    return {label: format_label_set(usual_names[name] for name in parse_label_set(label)) for label in labels}


def _choose_feature_spellings(counts: pd.Series) -> dict[str, str]:
    """Map each list of features, such as `Case=Nom|number=sing`, to its unified spelling.

    Each feature is unified on its own, whichever others a word has.
    """
    features_by_label: Mapping[str, Mapping[str, str]] = {label: parse_feats(label) for label in counts.index}
    name_counts: Counter[str] = Counter()
    pair_counts: Counter[str] = Counter()  # Of `name=value`.
    for label, features in features_by_label.items():
        for name, value in features.items():
            name_counts[name] += counts[label]
            pair_counts[f"{name}={value}"] += counts[label]
    usual_names = _choose_commonest_spellings(pd.Series(name_counts, dtype=int))
    usual_pairs = _choose_commonest_spellings(pd.Series(pair_counts, dtype=int))

    spellings = {}
    for label, features in features_by_label.items():
        unified_pairs = []
        for name, value in features.items():
            usual_value = usual_pairs[f"{name}={value}"].partition("=")[2]
            unified_pairs.append(f"{usual_names[name]}={usual_value}")
        if unified_pairs:
            spellings[label] = "|".join(unified_pairs)
    return spellings


def _choose_entity_spellings(counts: pd.Series) -> dict[str, str]:
    """Map each entity tag to its unified spelling, such as `B-PER` for `b_per`.

    The types, such as PER, are unified across the prefixes, such as B and I, since
    `B-PER I-per` would otherwise be two entities.
    """
    tag_counts = counts[[is_entity_tag(tag) for tag in counts.index]]
    entity_types = [tag[2:] for tag in tag_counts.index]
    usual_types = _choose_commonest_spellings(tag_counts.groupby(entity_types).sum())
    spellings = {}
    for tag in tag_counts.index:
        if len(tag) == 1:  # O or o.
            spellings[tag] = "O"
        else:
            spellings[tag] = f"{tag[0].upper()}-{usual_types[tag[2:]]}"
    return spellings

"""Recognising tag sets, and keeping one spelling for each label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from probestore.errors import listing
from probestore.messages import warn
from probestore.store.items import STRUCTURE

MOST_CLASSES = 1000
UPOS = {
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM",
    "PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X",
}  # fmt: skip
_ENTITY_TAG = re.compile(r"O|[BIESLU][-_]\S+", re.IGNORECASE)
# Case tells these apart, and they are text rather than classes.
_FREE_TEXT = {"lemma", "translit", "ltranslit", "gloss", "headline", "title", "url"}
# A treebank's own tags, in which `PD` and `Pd` can be two.
_CASED_TAGS = {"xpos"}


def is_entity_tag(tag: str) -> bool:
    return bool(_ENTITY_TAG.fullmatch(tag))


def holds_entity_tags(tags: Iterable[str]) -> bool:
    counts = Counter(tag for tag in tags if tag)
    return 2 * sum(count for tag, count in counts.items() if is_entity_tag(tag)) > counts.total()


def _folded(label: str) -> str:
    """What `Sport`, `sport.` and ` sport` share; and `1` and a spreadsheet's `1.0`."""
    plain = unicodedata.normalize("NFKC", "".join(label.split())).casefold()
    return re.sub(r"(?<=\w)\.$|(?<=\d)\.0+$", "", plain)


def unify_spellings(tables: Sequence[pd.DataFrame], corpus: str) -> None:
    """Give labels that differ only in how they were typed their commonest spelling, in place, and say so."""
    for column in dict.fromkeys(name for table in tables for name in table):
        if column in STRUCTURE or column.lower() in _FREE_TEXT | _CASED_TAGS:
            continue
        holders = [table for table in tables if column in table]
        counts = pd.concat([table[column].value_counts() for table in holders]).groupby(level=0).sum()
        if len(counts) > 3 * MOST_CLASSES:
            continue
        spellings = _entity_spellings(counts) if column == "ner" else _commonest(counts)
        if changes := {old: new for old, new in spellings.items() if old != new}:
            pairs = listing((f"{old!r} as {new!r}" for old, new in changes.items()), 5)
            warn(
                f"{corpus}: some labels in '{column}' differ only in case, spaces or a final stop. Reading {pairs}. "
                "--exact-labels keeps them apart."
            )
            for table in holders:
                table[column] = table[column].replace(changes)


def _commonest(counts: pd.Series) -> dict[str, str]:
    chosen: dict[str, str] = {}
    ranked = counts.sort_values(ascending=False, kind="stable").index
    return {label: chosen.setdefault(_folded(label), label) for label in ranked}


def _entity_spellings(counts: pd.Series) -> dict[str, str]:
    """Types are unified across prefixes, or `B-PER I-per` would be two entities."""
    tags = counts[[is_entity_tag(tag) for tag in counts.index]]
    types = _commonest(tags.groupby([tag[2:] for tag in tags.index]).sum())
    return {tag: "O" if len(tag) == 1 else f"{tag[0].upper()}-{types[tag[2:]]}" for tag in tags.index}

"""Recognising tag sets, and keeping one spelling for each label."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import starmap

import pandas as pd

from probestore.common.errors import listing
from probestore.common.messages import warn
from probestore.core.settings.column_tasks import MOST_CLASSES
from probestore.core.tasks.grammar import FEATS, features_in
from probestore.store.records import STRUCTURE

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


def odd_entity_tags(tags: Iterable[str], outside: str | None = None) -> list[str]:
    """The distinct labels among `tags` that are no entity tags. `outside` stands for O."""
    return [tag for tag in dict.fromkeys(tags) if tag and tag != outside and not is_entity_tag(tag)]


def holds_entity_tags(tags: Iterable[str], outside: str | None = None) -> bool:
    """Whether most are entity tags, or all are but one, which then is the file's own spelling of O."""
    counts = Counter(tag for tag in tags if tag)
    odd = odd_entity_tags(counts, outside)
    opens_entities = any(tag[:2] in ("B-", "I-") for tag in counts)
    return 2 * sum(counts[tag] for tag in odd) < counts.total() or (opens_entities and len(odd) == 1)


def no_entity_tag(tags: Sequence[str], odd: Sequence[str], other_cure: str = "") -> str:
    """What to say of the `odd` ones among `tags`."""
    problem = f"{listing(map(repr, odd), 5)} {'is no entity tag' if len(odd) == 1 else 'are no entity tags'}"
    if len(odd) == 1 and "O" not in tags:
        cure = f"If it marks the words outside entities, pass --outside-tag={shlex.quote(odd[0])} to say so"
    elif all(tag.isdigit() for tag in odd):
        cure = "Export the tags by name, or as the Parquet of a data set, which keeps the names of its numbers"
    else:
        cure = f"Correct the tags{other_cure}"
    return f"{problem}, such as O, B-LOC or I-LOC. {cure}."


def _folded(label: str) -> str:
    """What `Sport`, `sport.` and ` sport` share; and `1` and a spreadsheet's `1.0`."""
    plain = unicodedata.normalize("NFKC", "".join(label.split())).casefold()
    return re.sub(r"(?<=\w)\.$|(?<=\d)\.0+$", "", plain)


def unify_spellings(tables: Sequence[pd.DataFrame], corpus: str, used: Collection[str]) -> list[str]:
    """Give labels that differ only in how they were typed their commonest spelling, in place.

    A change in a `used` column gets a warning. Returns the other columns that changed.
    """
    unused = []
    for column in dict.fromkeys(name for table in tables for name in table):
        if column in STRUCTURE or column.lower() in _FREE_TEXT | _CASED_TAGS:
            continue
        holders = [table for table in tables if column in table]
        counts = pd.concat([table[column].value_counts() for table in holders]).groupby(level=0).sum()
        if len(counts) > 3 * MOST_CLASSES:
            continue
        spellings = {"ner": _entity_spellings, FEATS: _feature_spellings}.get(column, _commonest)(counts)
        changes = {old: new for old, new in spellings.items() if old != new}
        if not changes:
            continue
        for table in holders:
            table[column] = table[column].replace(changes)
        if column in used:
            pairs = listing((f"{old!r} as {new!r}" for old, new in changes.items()), 5)
            warn(
                f"{corpus}: some labels in '{column}' differ only in case, spaces or a final stop. Reading {pairs}. "
                "--exact-labels keeps them apart."
            )
        elif not any(name in table and table[column].equals(table[name]) for name in used for table in holders):
            unused.append(column)
    return unused


def _commonest(counts: pd.Series) -> dict[str, str]:
    chosen: dict[str, str] = {}
    ranked = counts.sort_values(ascending=False, kind="stable").index
    return {label: chosen.setdefault(_folded(label), label) for label in ranked}


def _feature_spellings(counts: pd.Series) -> dict[str, str]:
    """Each feature is unified on its own, whichever others a word has."""
    bundles = {bundle: features_in(bundle) for bundle in counts.index}
    names: Counter[str] = Counter()
    pairs: Counter[str] = Counter()
    for bundle, features in bundles.items():
        for name, value in features.items():
            names[name] += counts[bundle]
            pairs[f"{name}={value}"] += counts[bundle]
    usual_name, usual_pair = (_commonest(pd.Series(own, dtype=int)) for own in (names, pairs))

    def unified(name: str, value: str) -> str:
        return f"{usual_name[name]}={usual_pair[f'{name}={value}'].partition('=')[2]}"

    return {bundle: "|".join(starmap(unified, own.items())) for bundle, own in bundles.items() if own}


def _entity_spellings(counts: pd.Series) -> dict[str, str]:
    """Types are unified across prefixes, or `B-PER I-per` would be two entities."""
    tags = counts[[is_entity_tag(tag) for tag in counts.index]]
    types = _commonest(tags.groupby([tag[2:] for tag in tags.index]).sum())
    return {tag: "O" if len(tag) == 1 else f"{tag[0].upper()}-{types[tag[2:]]}" for tag in tags.index}

"""Take dev and test splits out of a training set, so that nothing left in train gives their answers away.

Three constraints keep sentences together: translations of one sentence, duplicates of one text, and the sentences of
one document. Pairs with the same first text, and target words with the same sentence, count as duplicates. Sentences
that constraints connect, directly or through others, form a group, and each group goes to one split as a whole. Groups
are shuffled by a hash, so the same corpus always gives the same splits.

Each of the `texts` that the functions take is a `ParsedText`: one language's tables of sentences and words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.linked_rows import find_linked_groups
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.store.hashing import digest
from probestore.store.records import documents_by_sentence, find_document_column, word_types

HELD_OUT_SHARES = {"dev": 0.1, "test": 0.2}  # Of the sentences.
# If there are too few groups to give each split one, `documents` is dropped, and then if need be `duplicates`.
# `translations` is never dropped.
_CONSTRAINTS = ("translations", "duplicates", "documents")


@dataclass(frozen=True)
class GroupedSplit:
    """The split that each sentence was assigned to, and which constraints the assignment respects.

    Attributes
    ----------
    assignments
        For each text, the name of each sentence's split.
    kept_constraints
        The constraints that apply to the corpus and that hold.
    dropped_constraints
        The constraints that had to be given up.
    boilerplate_count
        How many sentences were separated from their documents, because they recur in too many of them.
    """

    assignments: list[NDArray[np.str_]]
    kept_constraints: list[str]
    dropped_constraints: list[str]
    boilerplate_count: int


def sample_sentences(parsed: ParsedText, size: int) -> ParsedText:
    """Return a fixed, pseudo-random sample of `size` sentences. Languages with the same ids keep the same ones."""
    sentences = parsed.sentences
    keys = sentences["id"] if "id" in sentences else sentences["sentence"].astype(str)
    ranks = keys.map(digest).rank(method="first").to_numpy()
    return parsed.select(ranks <= size)


def are_parallel(texts: Sequence[ParsedText]) -> bool:
    """Return whether any two of the texts share a sentence id, and so hold translations of each other."""
    id_sets = [set(parsed.sentences.get("id", ())) - {""} for parsed in texts]
    return any(ids & other_ids for ids, other_ids in combinations(id_sets, 2))


def find_document_names(parsed: ParsedText) -> pd.Series:
    """Return each sentence's document, or NaN, from the first table that has a column for it."""
    for table in parsed.tables:
        column = find_document_column(table)
        if column:
            return documents_by_sentence(table, column)
    return pd.Series(None, parsed.sentences.index, "str")


def assign_splits(texts: Sequence[ParsedText], missing_splits: Sequence[str]) -> GroupedSplit:
    """Assign each sentence to train or to one of `missing_splits`. Several `texts` are translations of each other."""
    tables = [_build_constraint_table(parsed, number) for number, parsed in enumerate(texts)]
    table = pd.concat(tables, ignore_index=True)
    constraints = [name for name in _CONSTRAINTS if table[name].dropna().duplicated().any()]

    train_share = 1 - sum(HELD_OUT_SHARES[name] for name in missing_splits)
    is_boilerplate = _find_boilerplate(table[list(_CONSTRAINTS)], train_share)
    table.loc[is_boilerplate, "documents"] = None

    dropped_constraints = []
    groups = find_linked_groups(table[constraints])
    groups_needed = len(missing_splits) + 1
    while len(np.unique(groups)) < groups_needed and constraints and constraints[-1] != "translations":
        dropped_constraints.append(constraints.pop())
        groups = find_linked_groups(table[constraints])

    split_by_group = _assign_groups(table["key"], groups, is_boilerplate, missing_splits)
    text_ends = np.cumsum([len(text_table) for text_table in tables])
    assignments = np.split(split_by_group[groups], text_ends[:-1])
    return GroupedSplit(assignments, constraints, dropped_constraints, int(is_boilerplate.sum()))


def _build_constraint_table(parsed: ParsedText, text_number: int) -> pd.DataFrame:
    """Return a row for each sentence, with a `key` to shuffle by and a column for each constraint.

    Sentences that have the same value in a constraint's column must stay together. A missing value binds nothing.
    """
    sentences = parsed.sentences
    documents = find_document_names(parsed)
    # `word_types` gives each row's text in Unicode NFC, whether the row is a word or a sentence.
    normalised_texts = word_types(sentences).str.casefold().str.split().str.join(" ")
    if "id" in sentences:
        ids = sentences["id"].replace("", None)
        # If an id occurs in several documents, each document numbers its sentences afresh, so add the document's name.
        if (documents.groupby(ids).nunique() > 1).any():
            ids = documents.fillna("") + " " + ids
        keys = ids.fillna(normalised_texts)
    else:
        ids = None
        keys = sentences["sentence"].astype(str)
    return pd.DataFrame(
        {
            "key": keys,
            "translations": ids,
            "duplicates": normalised_texts.replace("", None),
            "documents": f"{text_number} " + documents,  # Two languages' documents may share a name by chance.
        }
    )


def _find_boilerplate(constraints: pd.DataFrame, train_share: float) -> pd.Series:
    """Return which sentences are lines such as "Read more.", whose duplicates chain many documents together.

    Such lines are reported only if the largest group is too large even for train, and would fit once they are
    separated from their documents.
    """
    document_counts = constraints.groupby("duplicates")["documents"].transform("nunique")
    no_sentences = pd.Series(False, constraints.index)
    if not (document_counts > 1).any():
        return no_sentences
    # Try separating nothing, then lines in three documents or more, then lines in two. Those come last, because two
    # documents that share text may be copies of one.
    for is_boilerplate in (no_sentences, document_counts > 2, document_counts > 1):
        relaxed = constraints.assign(documents=constraints["documents"].mask(is_boilerplate))
        largest_group_share = np.bincount(find_linked_groups(relaxed)).max() / len(constraints)
        if largest_group_share <= train_share:
            return is_boilerplate
    return no_sentences


def _assign_groups(
    keys: pd.Series, groups: NDArray[np.intp], is_boilerplate: pd.Series, missing_splits: Sequence[str]
) -> NDArray[np.str_]:
    """Return the split of each group. In shuffled order the groups fill `missing_splits`, and the rest are train.

    `keys`, `groups` and `is_boilerplate` have an entry for each sentence.
    """
    keys_by_group = keys.groupby(groups)
    sizes = keys_by_group.nunique().to_numpy()  # Translations share a key, and so count once.
    shuffle_keys = keys_by_group.min().map(digest).to_numpy(str)
    # A group that would overfill a split by itself comes late, so it goes to train if any other can be held out.
    # All groups that fit get the same value here, which leaves their order to the shuffle.
    smallest_split_size = max(1, int(min(HELD_OUT_SHARES.values()) * sizes.sum()))
    oversize = np.maximum(sizes, smallest_split_size)
    has_boilerplate = is_boilerplate.groupby(groups).any().to_numpy()
    order = np.lexsort([shuffle_keys, oversize, has_boilerplate])  # Sorts by `has_boilerplate` first.
    share_before_group = (np.cumsum(sizes[order]) - sizes[order]) / sizes.sum()

    splits = np.full(len(sizes), "train")
    start = 0
    held_out_share = 0.0
    for position, name in enumerate(missing_splits):
        held_out_share = round(held_out_share + HELD_OUT_SHARES[name], 6)
        stop = int(np.searchsorted(share_before_group, held_out_share))
        groups_to_leave = len(missing_splits) - position  # One for each later split, and one for train.
        stop = min(stop, len(sizes) - groups_to_leave)
        stop = max(stop, start + 1)
        splits[order[start:stop]] = name
        start = stop
    return splits

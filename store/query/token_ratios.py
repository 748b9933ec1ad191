"""Work out the audit's `token_ratio` from what extraction recorded: a language's tokens over English's.

A *group* is the stored vectors of one model on one split. It records only the split's total of tokens, so the ratio is
given only where both languages have the very same sentences. `probestore audit` takes any pivot and any overlap.
"""

from collections.abc import Sequence

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.translations import match_translations, seem_unrelated
from probestore.store.repository import Repository
from probestore.store.vectors.groups import Group, PassKey

_PIVOT = "eng"


def measure_token_ratios(
    repository: Repository, groups: Sequence[Group]
) -> dict[PassKey, dict[str, tuple[float, int]]]:
    """Return the figure, as (value, sentences), for each group of sentences that has translations in English."""
    groups_by_text: dict[tuple[str, str, str], dict[str, Group]] = {}
    for group in groups:
        if group.unit == "sentence" and group.counts.get("subwords"):
            groups_by_text.setdefault((group.model, group.corpus, group.split), {})[group.language] = group

    figures = {}
    for by_language in groups_by_text.values():
        try:
            pivot = by_language[repository.resolve("language", _PIVOT, list(by_language))]
        except ProbestoreError:  # The corpus has no English, or several kinds of it.
            continue
        pivot_sentences = _read_sentences(repository, pivot)
        parallel = []
        for group in by_language.values():
            if group is not pivot and _have_same_sentences(_read_sentences(repository, group), pivot_sentences):
                parallel.append(group)
        for group in [pivot, *parallel] if parallel else ():
            figures[group.pass_key] = {"token_ratio": (group.counts["subwords"] / pivot.counts["subwords"], group.rows)}
    return figures


def _read_sentences(repository: Repository, group: Group) -> pd.DataFrame:
    """Return a group's `id` and `text`, or an empty table if it has no ids."""
    if "id" not in group.items.read_metadata(repository.path).fingerprints:
        return pd.DataFrame()
    return group.items.read_columns(repository.path, ["id", "text"])


def _have_same_sentences(sentences: pd.DataFrame, others: pd.DataFrame) -> bool:
    rows, _ = match_translations(sentences, others)
    return 0 < len(rows) == len(sentences) == len(others) and not seem_unrelated(sentences, others)

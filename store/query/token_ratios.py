"""Work out the audit's `token_ratio` from what extraction recorded: a language's tokens over English's.

A *group* is the stored vectors of one model on one split. It records only the split's total of tokens, so the ratio is
given only where both languages have the very same sentences. `probestore audit` takes any pivot and any overlap.
"""

from collections.abc import Sequence
from functools import cache

from probestore.common.errors import ProbestoreError
from probestore.store.items import Items
from probestore.store.repository import Repository
from probestore.store.vectors.groups import Group, PassKey

_PIVOT = "eng"


def measure_token_ratios(
    repository: Repository, groups: Sequence[Group]
) -> dict[PassKey, dict[str, tuple[float, int]]]:
    """Return the figure, as (value, sentences), for each group of sentences that has translations in English."""

    @cache
    def read_ids(items: Items) -> list[str]:
        """Return a split's ids, sorted, or none unless each sentence has its own."""
        if "id" not in items.read_metadata(repository.path).fingerprints:
            return []
        ids = items.read_columns(repository.path, ["id"])["id"]
        return sorted(ids) if ids.is_unique and (ids != "").all() else []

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
        pivot_ids = read_ids(pivot.items)
        parallel = [group for group in by_language.values() if pivot_ids and read_ids(group.items) == pivot_ids]
        for group in parallel if len(parallel) > 1 else ():
            figures[group.pass_key] = {"token_ratio": (group.counts["subwords"] / pivot.counts["subwords"], group.rows)}
    return figures

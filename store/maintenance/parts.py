"""Choose the part of a store that `copy` takes: some groups with their baselines, their text, and their results.

A group is the vectors of one model on one split, and is identified by its fingerprint (a hash). A result is a folder of
an analysis's tables, and is identified by its address (a path). Its slot says which model, language and layer it is
about. What is set aside, because a newer version replaced it, is never part of a copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from probestore.common.errors import UnknownNameError, join_names
from probestore.common.messages import counted, size_in_words, warn
from probestore.store import files, set_aside
from probestore.store.items import Items
from probestore.store.provenance import is_baseline_name
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult
from probestore.store.vectors import shared_baselines
from probestore.store.vectors.groups import Group

_NO_LICENCE = "from your own files, so its licence is not known"


@dataclass(frozen=True)
class StorePart:
    """What to copy from `source`, which is fixed at one moment."""

    source: Repository
    groups: Sequence[Group]
    results: Sequence[StoredResult]
    tables: Sequence[Items]  # Of text and labels.
    layers: Sequence[int] | None  # Those whose vectors are copied. None stands for all.

    def layers_of(self, group: Group) -> list[int]:
        """List the layers of a group to copy. A model of one layer, such as the BiLSTM, stands beside any layer."""
        if self.layers is None or (self.layers and group.depth == 1):
            return group.layers
        return [layer for layer in group.layers if layer in self.layers]

    def count_bytes(self, groups: Sequence[Group]) -> int:
        """Return the size of the vectors that are copied of some groups."""
        return sum(group.layer_bytes * len(self.layers_of(group)) for group in groups)

    def describe(self) -> str:
        """Say how large the part is, and which corpora's text it holds, under which licences."""
        credits: dict[str, list[str]] = {}
        for table in self.tables:
            credits.setdefault(table.corpus, []).append(table.read_metadata(self.source.path).credit)
        with_tables = set(credits)
        for entry in self.results:  # Some results, such as those of `likelihood`, hold their text themselves.
            if entry.slot.corpus and entry.slot.corpus not in with_tables:
                credits.setdefault(entry.slot.corpus, []).append(entry.notes.credit)
        size = size_in_words(self.count_bytes(self.groups))
        result_size = size_in_words(sum(files.size_of(entry.folder) for entry in self.results))
        lines = [f"This copy holds {size} of vectors, and {counted(len(self.results), 'result')} of {result_size}."]
        if credits:
            lines[0] += " Whoever can read it gets the text and labels of:"
        for corpus, corpus_credits in sorted(credits.items()):
            lines.append(f"- {corpus}: {join_names(filter(None, corpus_credits), 200) or _NO_LICENCE}")
        return "\n".join(lines)


def select_part(source: Repository, layers: Sequence[int] | None, where: dict[str, Any]) -> StorePart:
    """Return the part that meets conditions such as `model="bert"`. Raise for a layer that none of its models has."""
    source = source.freeze()
    groups, results = _select(source, layers, where)
    tables = [group.items for group in groups]
    tables += sorted(source.find_test_tables(results), key=repr)
    return StorePart(source, groups, results, list(dict.fromkeys(tables)), layers)


def _drop_models_without(layers: Sequence[int], records: list[Group | StoredResult]) -> list[Group | StoredResult]:
    """Leave out, with a warning, each model on each corpus that has none of the layers. Raise for one that none has."""
    layers_by_place: dict[tuple[str, str], set[int]] = {}
    for group in records:
        if isinstance(group, Group) and not group.provenance.baseline:
            layers_by_place.setdefault((group.model, group.corpus), set()).update(group.layers)
    stored_layers = set().union(*layers_by_place.values())
    for layer in layers:
        if layer not in stored_layers:
            raise UnknownNameError.with_choices("layer", layer, sorted(stored_layers))
    lacking = [place for place, stored in layers_by_place.items() if stored.isdisjoint(layers)]
    if lacking:
        warn(f"These have no such layer, and are left out: {join_names(map(' on '.join, lacking), 6)}.")
    kept = []
    for record in records:
        columns = _columns_of(record)
        if (columns.get("model"), columns.get("corpus")) not in lacking:
            kept.append(record)
    return kept


def _select(
    source: Repository, layers: Sequence[int] | None, where: dict[str, Any]
) -> tuple[list[Group], list[StoredResult]]:
    """Find the groups and results that meet `where`, with their baselines and the results computed from them."""
    shown_groups = source.groups()
    hidden_addresses = {entry.result.address for entry in set_aside.find(source).results}
    stored = [
        entry for entry in result_folders.read_undamaged(source.path) if entry.result.address not in hidden_addresses
    ]
    matching = source.narrow([*shown_groups, *stored], _columns_of, where)
    if layers:
        matching = _drop_models_without(layers, matching)
        # A baseline now comes only with its model.
        matching = [record for record in matching if not is_baseline_name(_columns_of(record).get("model", ""))]

    selected_groups = [record for record in matching if isinstance(record, Group)]
    selected_groups += shared_baselines.find_baselines(selected_groups, shown_groups)
    group_by_key = {group.key: group for group in selected_groups}  # A baseline may have matched `where` too.
    selected_groups = list(group_by_key.values())

    identifiers = {group.fingerprint for group in selected_groups if not group.provenance.baseline}
    identifiers.update(record.result.address for record in matching if isinstance(record, StoredResult))
    # A score is shown only beside the outputs that it was computed from. Steering keeps those under another language.
    sources = set()
    for record in matching:
        if isinstance(record, StoredResult):
            sources.update(record.result.source_addresses)
    selected = {group.fingerprint for group in selected_groups}
    left_out = {group.fingerprint for group in shown_groups} - selected
    results = []
    for entry in stored:
        inputs = entry.result.inputs
        is_about_whole_store = not entry.slot.values
        is_about_selection = not identifiers.isdisjoint([entry.result.address, *inputs])
        # Models share baselines, so reading a selected baseline counts only if the result reads no other vectors.
        reads_only_selection = not selected.isdisjoint(inputs) and left_out.isdisjoint(inputs)
        if is_about_whole_store or is_about_selection or reads_only_selection or entry.result.address in sources:
            results.append(entry)
    return selected_groups, results


def _columns_of(record: Group | StoredResult) -> dict[str, Any]:
    return vars(record) if isinstance(record, Group) else record.slot.values

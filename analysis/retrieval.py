"""Retrieval: is a sentence's nearest neighbour in the pivot language its own translation?"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.analysis import context, parallel
from probestore.analysis.probes import Features
from probestore.analysis.selection import Selection, by
from probestore.analysis.work import Output, Work
from probestore.errors import ProbestoreError, UnknownNameError, listing
from probestore.store.cells import Cell
from probestore.store.groups import Group
from probestore.studies.languages import resolve_language

_SIMILARITIES_AT_ONCE = 16_000_000
# Equal vectors can differ by this much in float32 products, and a tie is a miss.
_TIE = 5e-7


def plan(selection: Selection) -> list[Work]:
    def has_ids(group: Group) -> bool:
        return parallel.is_sentences(group) and "id" in selection.fingerprints(group)

    if selection.stored(parallel.is_sentences) and not selection.stored(has_ids):
        raise ProbestoreError(
            "Retrieval needs translations, and no stored corpus has ids that link them. Extract parallel text."
        )
    asked = {group.key for group in selection.groups("language", has_ids)}
    planned: list[Work] = []
    for groups in by(selection.groups("language", has_ids, by_language=False), "corpus", "model", "pooling"):
        languages = list(dict.fromkeys(group.language for group in groups))
        try:
            pivot = resolve_language(selection.study.pivot or "eng", languages)
        except UnknownNameError:
            selection.failures.append(
                f"The pivot {selection.study.pivot or 'English'} is not stored for {groups[0].corpus}. Extract it, or "
                f"choose --pivot from: {listing(languages)}."
            )
            continue
        pivots = {group.split: group for group in groups if group.language == pivot}
        for own in by((g for g in groups if g.language != pivot and g.key in asked and g.split in pivots), "language"):
            pairs = [(group, pivots[group.split]) for group in own]
            pairs = [pair for pair in pairs if pair[0].split != "train"] or pairs
            planned += _plan_language(selection, pairs)
    return planned


def _plan_language(selection: Selection, pairs: list[tuple[Group, Group]]) -> Iterator[Work]:
    groups = [group for pair in pairs for group in pair]
    own, pivot = pairs[0]
    slot = {name: getattr(own, name) for name in ("corpus", "model", "language", "pooling")} | {"pivot": pivot.language}
    stored = set.intersection(*(set(group.layers) for group in groups))
    inputs, settings = parallel.inputs(selection, groups), {"training": context.training_identity(own)}
    cells = tuple(
        Cell("retrieval", "scores", slot | {"layer": n}, inputs, settings)
        for n in selection.layers(sorted(stored), own)
    )
    if cells:
        memory = max(group.rows for group in groups) * own.dim * 4 * 6 + _SIMILARITIES_AT_ONCE * 8
        yield Work(cells, partial(_retrieve, pairs), memory=memory)


def matches(queries: Features, candidates: Features) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each pair's cosine is strictly the highest in its row, and in its column too."""
    queries, candidates = parallel.unit_length(queries), parallel.unit_length(candidates)
    size = len(queries)
    own, in_row, in_column = np.empty(size), np.empty(size), np.full(size, -np.inf)
    step = max(1, _SIMILARITIES_AT_ONCE // size)
    for start in range(0, size, step):
        rows = np.arange(start, min(start + step, size))
        similarity = queries[rows] @ candidates.T
        own[rows] = similarity[rows - start, rows]
        similarity[rows - start, rows] = -np.inf
        in_row[rows], in_column = similarity.max(1), np.maximum(in_column, similarity.max(0))
    found = own > in_row + _TIE
    return found, found & (own > in_column + _TIE)


def _aligned_rows(root: Path, pair: tuple[Group, Group]) -> list[NDArray[np.intp]]:
    """Where, among each side's vectors, the sentences that both sides have stand."""
    ids = [pd.Index(parallel.sentence_table(root, group)["id"]) for group in pair]
    if not all(own.is_unique for own in ids):
        raise ProbestoreError(
            f"{pair[0].corpus} repeats an id within one language, so translations are ambiguous. Make them unique."
        )
    shared = ids[0].intersection(ids[1])
    if len(shared) < 2:
        raise ProbestoreError(
            f"{pair[0].corpus} {pair[0].language} shares no translations with {pair[1].language}. Check the ids."
        )
    return [own.get_indexer(shared) for own in ids]


def _retrieve(pairs: list[tuple[Group, Group]], root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    places = [_aligned_rows(root, pair) for pair in pairs]
    for cell in cells:
        layer, rows = cell.slot["layer"], []
        for pair, positions in zip(pairs, places, strict=True):
            sides = [parallel.Sentences((g,)).features(root, layer)[at] for g, at in zip(pair, positions, strict=True)]
            warnings = context.input_warnings(root, pair[0])
            warnings.append("" if np.ptp(sides[0], axis=0).any() else "all vectors at this layer are the same")
            place = {"split": pair[0].split, "warning": context.joined(warnings), **context.training_facts(pair[0])}
            for prefix in ("", "centred_"):
                for name, hits in zip(("accuracy", "mexa"), matches(*sides), strict=True):
                    rows.append(metrics.share(np.arange(len(hits)), hits).row(prefix + name, **place))
                sides = [side - side.mean(0, dtype=np.float64).astype(np.float32) for side in sides]
        scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(depth=pairs[0][0].depth - 1)
        dev = scores.query("split == 'dev' and metric == 'accuracy'")["value"]
        shown = "test" if "test" in set(scores["split"]) else scores["split"].iloc[0]
        # With no dev split to choose on, the last layer stands.
        yield (
            {"scores": scores},
            {"split": shown, "rank": float(dev.iloc[0]) if len(dev) and shown == "test" else layer},
        )

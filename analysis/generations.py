"""Scoring generated text: is it in the language of its prompt?"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from probestore import metrics
from probestore.analysis.identification import Identifier, is_repetitive
from probestore.analysis.work import Output, Work
from probestore.store.cells import Cell
from probestore.studies.languages import variety


def plan(cells: Sequence[Cell], identifier: Identifier) -> list[Work]:
    """A cell of scores for each model and language, over exactly the prompts in `cells`."""
    gathered: dict[tuple[str, ...], list[Cell]] = {}
    keys = ("corpus", "model", "language")
    for cell in cells:
        gathered.setdefault(tuple(cell.slot[key] for key in keys), []).append(cell)
    planned = []
    for place, own in gathered.items():
        slot = dict(zip(keys, place, strict=True))
        scores = Cell("generation", "scores", slot, [cell.address for cell in own], {"identifier": identifier.name})
        planned.append(Work((scores,), partial(_score, own, identifier)))
    return planned


def _score(prompts: Sequence[Cell], identifier: Identifier, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    table = pd.concat([cell.read(root).assign(id=cell.slot["id"]) for cell in prompts], ignore_index=True)
    table = table.assign(
        identified=table["text"].map(identifier.identify),
        mixed=table["text"].map(identifier.is_mixed),
        repetitive=table["text"].map(is_repetitive),
    )
    same, unknown = table["identified"] == variety(cells[0].slot["language"]), table["identified"] == ""
    flags = {"same_language": same, "other_language": ~same & ~unknown, "unidentified": unknown}
    flags |= {name: table[name] for name in ("mixed", "repetitive")}
    # Samples of one prompt go together, so prompts are what is resampled.
    rows = [metrics.share(table["id"], hits.to_numpy()).row(name) for name, hits in flags.items()]
    for category, own in table[table["category"] != ""].groupby("category"):
        estimate = metrics.share(own["id"], same[own.index].to_numpy())
        rows.append(estimate.row("category_same_language", category=category))
    for other in table["identified"][flags["other_language"]].value_counts().index:
        estimate = metrics.share(table["id"], (table["identified"] == other).to_numpy())
        rows.append(estimate.row("written_in", identified=other))
    notes = prompts[0].notes(root)
    scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(**notes["facts"])
    yield {"scores": scores, "generations": table}, {"split": "", "sampling": notes["sampling"]}

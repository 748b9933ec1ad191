"""Generating from prompts into the store, a cell for each prompt."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError
from probestore.extract.models import checkpoints
from probestore.extract.models.sampling import TOP_K, from_checkpoint, from_service
from probestore.extract.recipes import Sampling
from probestore.messages import progress
from probestore.store import cells as stored_cells
from probestore.store import root as store_root
from probestore.store.cells import Cell
from probestore.store.files import digest
from probestore.store.notes import SampleNotes
from probestore.store.slots import Slot
from probestore.studies.models import Model, training_facts
from probestore.studies.study import Study


def generate(study: Study, sampling: Sampling, prompts: pd.DataFrame, root: Path) -> tuple[list[Cell], list[str]]:
    """Returns the cells of the models that finished, and what failed."""
    store_root.is_store(root)
    if not study.models:
        raise ProbestoreError("Name a causal model with --model, such as BLOOM or openai:NAME.")
    cells, failures = [], []
    for model in study.chosen_models():
        try:
            cells += _generate(model, study, sampling, prompts.to_dict("records"), root)
        except ProbestoreError as error:
            failures.append(str(error))
    return cells, failures


def _generate(model: Model, study: Study, sampling: Sampling, prompts: list[Any], root: Path) -> list[Cell]:
    earlier = stored_cells.stored(root, sampling.fits.task, sampling.fits.name)
    revision = model.source if model.is_service else checkpoints.revision_in_use(model, earlier)
    settings = {entry.name: getattr(sampling, entry.name) for entry in fields(Sampling)} | {"seed": study.seed}
    settings |= checkpoints.identity(model, revision) | {"top_k": None if model.is_service else TOP_K}
    cells = []
    for row in prompts:
        slot = Slot(corpus=row["corpus"], model=model.name, language=row["language"], own={"id": digest(row["prompt"])})
        cells.append(sampling.fits.cell(slot, settings=settings | {"category": row["category"]}))
    missing = [(cell, row) for cell, row in zip(cells, prompts, strict=True) if not cell.is_done(root)]
    if not missing:
        return cells
    texts = [row["prompt"] for _, row in missing]
    if model.is_service:
        continuations = from_service(model, texts, study, sampling)
    else:
        continuations = from_checkpoint(model, revision, texts, study, sampling)
        model = checkpoints.with_card_languages(model, revision)
    with progress(f"Generating with {model.name}", len(missing)) as advance:
        for (cell, row), samples in zip(missing, continuations, strict=True):
            store_root.create(root)
            table = pd.DataFrame({"category": row["category"], "prompt": row["prompt"], "text": samples})
            facts = training_facts(model.training, row["language"])
            cell.write(
                root, {cell.part: table.reset_index(names="sample")}, SampleNotes(facts=facts, sampling=settings)
            )
            advance(1)
    return cells

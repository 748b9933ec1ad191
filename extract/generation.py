"""Generating from prompts into the store, a cell for each prompt."""

from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError
from probestore.extract.models import checkpoints, sampling
from probestore.messages import progress
from probestore.store import cells as stored_cells
from probestore.store import root as store_root
from probestore.store.cells import Cell
from probestore.store.files import digest
from probestore.studies.models import Model, training_facts
from probestore.studies.schema import Study


def generate(study: Study, prompts: pd.DataFrame, root: Path) -> tuple[list[Cell], list[str]]:
    """Returns the cells of the models that finished, and what failed."""
    store_root.is_store(root)
    if not study.models:
        raise ProbestoreError("Name a causal model with --model, such as BLOOM or openai:NAME.")
    cells, failures = [], []
    for model in study.chosen_models():
        try:
            cells += _generate(model, study, prompts.to_dict("records"), root)
        except ProbestoreError as error:
            failures.append(str(error))
    return cells, failures


def _generate(model: Model, study: Study, prompts: list[Any], root: Path) -> list[Cell]:
    earlier = stored_cells.stored(root, "generation", "samples")
    revision = model.source if model.is_service else checkpoints.revision_in_use(model, earlier)
    settings = study.model_dump(include={"samples", "max_new_tokens", "chat", "seed"})
    settings |= checkpoints.identity(model, revision) | {"top_k": None if model.is_service else sampling.TOP_K}
    cells = [
        Cell(
            "generation",
            "samples",
            {"corpus": row["corpus"], "model": model.name, "language": row["language"], "id": digest(row["prompt"])},
            [],
            settings | {"category": row["category"]},
        )
        for row in prompts
    ]
    missing = [(cell, row) for cell, row in zip(cells, prompts, strict=True) if not cell.is_done(root)]
    if not missing:
        return cells
    texts = [row["prompt"] for _, row in missing]
    if model.is_service:
        continuations = sampling.from_service(model, texts, study)
    else:
        continuations = sampling.from_checkpoint(model, revision, texts, study)
        model = checkpoints.with_card_languages(model, revision)
    with progress(f"Generating with {model.name}", len(missing)) as advance:
        for (cell, row), samples in zip(missing, continuations, strict=True):
            store_root.create(root)
            table = pd.DataFrame({"category": row["category"], "prompt": row["prompt"], "text": samples})
            facts = training_facts(model.training, row["language"])
            cell.write(root, {"samples": table.reset_index(names="sample")}, facts=facts, sampling=settings)
            advance(1)
    return cells

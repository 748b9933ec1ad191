"""Generating from prompts into the store, a cell for each prompt."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError
from probestore.extract import relatives
from probestore.extract.claims import Claim, announce
from probestore.extract.models import checkpoints, identity, service_sampling
from probestore.extract.models.source import Source
from probestore.extract.recipes import TOP_K, Sampling
from probestore.messages import progress
from probestore.store import cell_folders, upgrade
from probestore.store import root as store_root
from probestore.store.cells import Cell
from probestore.store.files import digest
from probestore.store.holders import Weights
from probestore.store.notes import SampleNotes
from probestore.store.slots import Slot
from probestore.studies.models import training_facts
from probestore.studies.study import Study


def generate(study: Study, sampling: Sampling, prompts: pd.DataFrame, root: Path) -> tuple[list[Cell], list[str]]:
    """Returns the cells of the models that finished, and what failed."""
    store_root.is_store(root)
    if not study.models:
        raise ProbestoreError("Name a causal model with --model, such as BLOOM or openai:NAME.")
    cells: list[Cell] = []
    failures: list[str] = []
    for model, weights, fp32_because in relatives.identify(study.chosen_models(), root, failures):
        source = Source(model, weights.revision, study, fp32_because=fp32_because)
        try:
            cells += _generate(source, weights, sampling, prompts.to_dict("records"), root)
        except ProbestoreError as error:
            failures.append(str(error))
    return cells, failures


def _generate(source: Source, weights: Weights, sampling: Sampling, prompts: list[Any], root: Path) -> list[Cell]:
    model, study = source.model, source.study
    claim = Claim(root, {model.name: weights})
    announce(root, claim.changes())
    settings = {entry.name: getattr(sampling, entry.name) for entry in fields(Sampling)} | {"seed": study.seed}
    settings |= identity.as_settings(weights) | {"top_k": None if model.is_service else TOP_K}
    if study.precision in ("bf16", "fp16") and not model.is_service:  # `auto` must not take these for its own.
        settings["precision"] = study.precision
    cells = []
    for row in prompts:
        slot = Slot(corpus=row["corpus"], model=model.name, language=row["language"], own={"id": digest(row["prompt"])})
        cells.append(sampling.fits.cell(slot, settings=settings | {"category": row["category"]}))
    if missing := [(cell, row) for cell, row in zip(cells, prompts, strict=True) if not cell.is_done(root)]:
        _sample(source, sampling, missing, settings, claim)
    upgrade.prepare(root)
    claim.take()
    cell_folders.bring_forward(root, cells)
    return cells


def _sample(
    source: Source, sampling: Sampling, missing: list[tuple[Cell, Any]], settings: dict[str, Any], claim: Claim
) -> None:
    model, texts = source.model, [row["prompt"] for _, row in missing]
    if model.is_service:
        continuations = service_sampling.continuations(model, texts, source.study.seed, sampling)
    else:
        from probestore.extract.models.sampling import from_checkpoint

        continuations = from_checkpoint(source, texts, sampling)
        model = checkpoints.with_card_languages(model, source.revision)
    with progress(f"Generating with {model.name}", len(missing)) as advance:
        for (cell, row), samples in zip(missing, continuations, strict=True):
            model.require_unchanged()
            upgrade.prepare(claim.root)
            claim.take()
            table = pd.DataFrame({"category": row["category"], "prompt": row["prompt"], "text": samples})
            facts = training_facts(model.training, row["language"])
            cell.write(
                claim.root, {cell.part: table.reset_index(names="sample")}, SampleNotes(facts=facts, sampling=settings)
            )
            advance(1)

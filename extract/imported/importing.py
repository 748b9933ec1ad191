"""Storing vectors from elsewhere. They stand in for an encoder, so they are planned and written as a model's are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xxhash

from probestore.common.errors import ProbestoreError, listing, raise_failures
from probestore.common.messages import counted, progress, say, warn
from probestore.common.spellings import MOST_LAYERS
from probestore.core.resources.models import Model
from probestore.core.resources.names import SPLITS, resolve
from probestore.core.resources.python_objects import LoadedData
from probestore.core.settings.recording import extraction_study
from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.corpora.text_files import shown
from probestore.extract.imported.neurox import Activations
from probestore.extract.imported.npy_vectors import Arrays
from probestore.extract.imported.vector_source import Rows, Vectors, files_in
from probestore.extract.jobs import extraction
from probestore.extract.jobs.job import Job, Subject
from probestore.extract.jobs.plan import BILSTM_SUBJECT
from probestore.extract.models.encoder import Advance, Block, Encoded, Encoder, Prepared, Wanted
from probestore.store.records import (
    IMPORTED,
    IN_MEMORY,
    Group,
    ImportName,
    Machine,
    ModelInfo,
    Tokens,
    Training,
    Update,
    Weights,
    is_baselines_name,
)
from probestore.store.repository import Repository

# Those that every model is stored with, so that `compare` finds both sides.
_USUAL_POOLINGS = {"word": "first", "sentence": "mean"}
_VALUES_AT_ONCE = 2**24
_EVERY_SPLIT = "all"  # In place of a split's name, for the hash of all the vectors that `--split` chose from.
Matched = Sequence[tuple[Split, Rows]]


def import_vectors(
    study: Study, repository: Repository, name: str, given: Any, layers: Sequence[int] | None, pooling: str | None
) -> pd.DataFrame:
    """Returns the plan. Nothing is written unless every vector can be used."""
    if is_baselines_name(name):
        raise ProbestoreError(f"Names that start with untrained- are the baselines'. Give {name} another.")
    paths = files_in(given)
    vectors: Vectors = Activations(paths) if any(map(_is_hdf5, paths)) else Arrays(given)
    numbers = _layer_numbers(layers, vectors.depth)
    splits = _splits_of(study)
    _require_same_order(given, splits[0].settings.data)
    matched = vectors.match(splits)
    unit = matched[0][0].unit
    pooling = resolve("pooling", pooling or _USUAL_POOLINGS[unit], POOLINGS[unit])
    hashes = _checked_hashes(name, vectors, numbers, matched)
    say(
        f"{name} has a vector for each {unit}, with {counted(vectors.dim, 'dimension')} at "
        f"{counted(vectors.depth, 'layer')}. They are stored under the pooling {pooling}."
    )
    whole = _hash_of_all(vectors, matched)
    subject = _subject(name, vectors, numbers, matched)
    jobs: list[Job] = []
    for (split, _), values in zip(matched, hashes, strict=True):
        recorded = extraction_study(study, Model(name, IN_MEMORY), split.settings, repository)
        common = (split, study, recorded, repository.name_for_settings(name, split.corpus, recorded), False, Tokens())
        dtype = "float16" if vectors.dtype == np.float16 else "float32"
        jobs.append(_ImportJob(subject, *common, [pooling], numbers=numbers, values=values, whole=whole, dtype=dtype))
        jobs += [Job(BILSTM_SUBJECT, *common, BILSTM_SUBJECT.poolings(unit, study))] if unit == "sentence" else []
    return extraction.carry_out(_Import(study, repository, [split for split, _ in matched], {}, {name: jobs}))


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".hdf5", ".h5") or h5py.is_hdf5(path)


def _splits_of(study: Study) -> list[Split]:
    corpora = study.chosen_corpora()
    if len(corpora) > 1 or not corpora[0].data:
        raise ProbestoreError("Give --data the one corpus that these vectors are for.")
    splits, unavailable = load_corpora(study, to_import=True)
    raise_failures(unavailable.values(), "The corpus could not be read:")
    if not splits:
        raise ProbestoreError("These tasks need no vectors. Name another --task, or none.")
    return splits


def _require_same_order(vectors: Any, data: Any) -> None:
    """Only two frames can show that their rows differ in order. One that is numbered 0, 1, … shows nothing."""
    frame = data.splits.get("") if isinstance(data, LoadedData) else None
    if isinstance(vectors, pd.DataFrame | pd.Series) and isinstance(frame, pd.DataFrame):
        own, theirs = vectors.index, frame.index
        if not (own.equals(theirs) or own.equals(pd.RangeIndex(len(own)))) and set(own) == set(theirs):
            raise ProbestoreError("The vectors have the data's index in another order. Give vectors.loc[data.index].")


def _layer_numbers(given: Sequence[int] | None, depth: int) -> list[int]:
    if depth > MOST_LAYERS:
        raise ProbestoreError(
            f"The vectors have {depth:,} layers. If their rows come first, give vectors.swapaxes(0, 1)."
        )
    if given is None:
        return list(range(depth))
    are_layers = all(isinstance(number, int) and 0 <= number <= MOST_LAYERS for number in given)
    if not are_layers or len(given) != depth or list(given) != sorted(set(given)):
        raise ProbestoreError(
            f"--layers numbers the layers that the vectors hold, so give {counted(depth, 'number')}, in rising order. "
            "`analyse --layers` chooses among them."
        )
    return list(given)


def _checked_hashes(name: str, vectors: Vectors, layers: Sequence[int], matched: Matched) -> list[str]:
    """A hash of each split's vectors, which tells them from others under the same name."""
    hashes, step = [], max(1, _VALUES_AT_ONCE // (vectors.depth * vectors.dim))
    with progress(f"Checking {name}", sum(len(rows) for _, rows in matched)) as advance:
        for split, rows in matched:
            state = xxhash.xxh3_64(str(layers).encode())
            for start in range(0, len(rows), step):
                with np.errstate(over="ignore"):
                    values = np.ascontiguousarray(vectors.read(rows[start : start + step]), np.float32)
                if len(faults := np.argwhere(~np.isfinite(values).all(2).T)):
                    at, layer = faults[0]
                    text, kind = (
                        split.table["text"].iloc[start + at],
                        "NaN" if np.isnan(values[layer, at]).any() else "inf",
                    )
                    raise ProbestoreError(
                        f"There is {kind} in {vectors.place(rows[start + at])}, at layer {layers[layer]}. It is for "
                        f"'{shown(text)}' in {split.language} {split.name}. Give it a finite vector, such as zeros."
                    )
                state.update(values.data)
                advance(values.shape[1])
            hashes.append(state.hexdigest())
    return hashes


def _hash_of_all(vectors: Vectors, matched: Matched) -> str:
    """Hash all the given vectors, if `--split` takes only some. Splits that are chosen from others then never join."""
    settings = matched[0][0].settings
    # Under a cap there are spare rows even in a file for one split.
    if not settings.splits or settings.max_train_sentences or vectors.count == sum(len(rows) for _, rows in matched):
        return ""
    state, step = xxhash.xxh3_64(), max(1, _VALUES_AT_ONCE // (vectors.depth * vectors.dim))
    for start in range(0, vectors.count, step):
        state.update(np.ascontiguousarray(vectors.read(np.arange(start, min(start + step, vectors.count)))).data)
    return state.hexdigest()


def _subject(name: str, vectors: Vectors, layers: Sequence[int], matched: Matched) -> Subject:
    """One name can gather many corpora and languages, so only another width makes it another model."""
    width = counted(vectors.dim, "dimension")
    model_info = ModelInfo(
        revision=IMPORTED, options=width, depth=layers[-1] + 1, dim=vectors.dim, architecture=IMPORTED
    )
    encoder = _Imported(vectors, layers, matched)
    return Subject(name, model_info, lambda *_: encoder, Training(), weights=Weights(IMPORTED, width))


@dataclass(frozen=True, kw_only=True)
class _ImportJob(Job):
    numbers: list[int]  # Of its layers.
    values: str  # Their hash.
    whole: str  # That of all the vectors that its own were chosen from, if `--split` chose.
    dtype: str  # Nothing is known of their scale, so they are not narrowed to float16.

    @property
    def layers(self) -> list[int]:
        return self.numbers

    def _new_group(self, pooling: str) -> Group:
        group = super()._new_group(pooling)
        return replace(group, identity=group.identity | {"values": self.values}, dtype=self.dtype)


class _Import(extraction.Extraction):
    """An extraction whose splits become current together, at its end. Train and test are of no use from two imports."""

    def update_for(self, jobs: Sequence[Job]) -> Update:
        imports: dict[ImportName, dict[str, str]] = {}
        for job in jobs:
            if isinstance(job, _ImportJob):
                name = ImportName(job.subject.name, job.split.corpus, job.split.language, job.split.unit, *job.poolings)
                hashes = imports.setdefault(name, {_EVERY_SPLIT: job.whole} if job.whole else {})
                hashes[job.split.name] = job.values
        return replace(super().update_for(jobs), imports=imports)

    def run(self, jobs: Sequence[Job]) -> None:
        update = self.update_for(jobs)
        # Until they are current they count as set aside, so `prune` has to wait.
        with (
            self.repository.using(passes=[job.key for job in jobs]),
            self.repository.writing(update, announce=False) as writer,
        ):
            writer.hold_back_imports()
            super().run(jobs)
            self.raise_failures()
        imports = self.repository.versions.imports
        for name, given in update.imports.items():
            current = imports[name][0]
            joined = [split for split in SPLITS if split in current and split not in given]
            if joined and _EVERY_SPLIT not in given:
                warn(
                    f"{name.model} also has {name.language} {listing(joined)} from an earlier import. Unless the same "
                    "encoder made both, import those again, or the scores will mean nothing."
                )


class _Imported(Encoder):
    def __init__(self, vectors: Vectors, layers: Sequence[int], matched: Matched) -> None:
        self._vectors, self._layers, self._matched = vectors, layers, matched
        self.depth, self.dim, self.machine = layers[-1] + 1, vectors.dim, Machine("", "")

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        self._rows = next(rows for split, rows in self._matched if split.table is table)
        return {}

    def prepare(self, block: Block) -> Prepared:
        return Prepared(self._rows[block.first_row :][: block.rows.stop - block.rows.start], [], {})

    def encode(self, blocks: Sequence[Prepared], wanted: Wanted, advance: Advance) -> Iterator[Encoded]:
        values = self._vectors.read(blocks[0].inputs)
        advance(1)
        yield Encoded(self._layers, lambda: values[None])

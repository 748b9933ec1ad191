"""The `import-vectors` command: check vectors that were made elsewhere against a corpus, and store them.

The vectors are opened as a `VectorSource`, matched to the corpus's words or sentences, and read once to check and hash
them. Only then are they written, by the classes in `import_extraction.py`.

- The *store* is the folder of vectors and results, and a `Repository` writes it.
- The `Study` holds the command's settings.
- A *unit* is what has a vector: a word or a sentence.
- A *pooling*, such as `mean`, names how a model's subwords become one vector. For imported vectors it is only a label.
- A *job* writes one split's vectors.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import counted, progress, say
from probestore.common.spellings import MAX_LAYER
from probestore.core.resources.models import Model
from probestore.core.resources.names import resolve_name
from probestore.core.resources.python_objects import LoadedData
from probestore.core.settings.recording import extraction_study
from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.corpora.text_files import format_excerpt
from probestore.extract.imported.import_extraction import ImportEncoder, ImportExtraction, ImportJob
from probestore.extract.imported.neurox import NeuroxActivations
from probestore.extract.imported.npy_vectors import ArrayVectors
from probestore.extract.imported.vector_source import MatchedSplit, VectorSource, find_files
from probestore.extract.jobs.blocks import row_slices
from probestore.extract.jobs.job import Job
from probestore.extract.jobs.planner import BILSTM_EXTRACTOR
from probestore.extract.models.model_kinds import ImportedVectors
from probestore.store.records import IN_MEMORY, Tokens, is_baseline_name
from probestore.store.repository import Repository

# By unit. Models are stored with these poolings too, so that `compare` can pair a model with imported vectors.
_DEFAULT_POOLINGS = {"word": "first", "sentence": "mean"}
_VALUES_AT_ONCE = 2**24  # Bounds the memory that checking and hashing take.


def import_vectors(
    study: Study, repository: Repository, name: str, vectors: Any, layers: Sequence[int] | None, pooling: str | None
) -> pd.DataFrame:
    """Store vectors under a model's `name`, and return the plan: a table of what there was to write.

    Nothing is written unless every vector can be used. `study` names the corpus. The other parameters are those of
    `api.import_vectors`.
    """
    if is_baseline_name(name):  # The baselines are untrained networks, which are stored for comparison.
        raise ProbestoreError(f"Names that start with untrained- are the baselines'. Give {name} another.")
    source = _open_source(vectors)
    layer_numbers = _number_layers(layers, source.depth)
    splits = _load_splits(study)
    _require_same_order(vectors, splits[0].settings.data)
    matched_splits = source.match(splits)
    unit = matched_splits[0].split.unit
    pooling = resolve_name("pooling", pooling or _DEFAULT_POOLINGS[unit], POOLINGS[unit])
    values_hashes = _check_and_hash_splits(name, source, layer_numbers, matched_splits)
    say(
        f"{name} has a vector for each {unit}, with {counted(source.dim, 'dimension')} at "
        f"{counted(source.depth, 'layer')}. They are stored under the pooling {pooling}."
    )
    source_hash = _hash_whole_source(source, matched_splits)

    # Present the vectors as a model with no folder. Its `extractor` describes it, and gives the jobs its encoder.
    model = Model(name, IN_MEMORY)
    kind = ImportedVectors(model, ImportEncoder(source, layer_numbers, matched_splits))
    extractor = kind.extractors(kind.identify(repository), stored_groups=[], study=study).model
    splits = [matched.split for matched in matched_splits]
    jobs: list[Job] = []
    for split, values_hash in zip(splits, values_hashes, strict=True):
        # The settings to save beside the vectors.
        recorded_settings = extraction_study(study, model, split.settings, repository)
        job = ImportJob(
            extractor=extractor,
            split=split,
            study=study,
            poolings=[pooling],
            tokens=Tokens(),  # No special tokenizer file or language tag.
            recorded_settings=recorded_settings,
            settings_name=repository.settings_file_name(name, split.corpus, recorded_settings),
            layer_numbers=layer_numbers,
            values_hash=values_hash,
            source_hash=source_hash,
            dtype="float16" if source.dtype == np.float16 else "float32",
        )
        jobs.append(job)
        if unit == "sentence":
            jobs.append(_make_bilstm_job(job))
    return ImportExtraction(study, repository, splits, unavailable={}, jobs_by_model={name: jobs}).run_all()


def _open_source(vectors: Any) -> VectorSource:
    """Return the reader for the format that the user's vectors are in. Add the test for a new format here."""
    paths = find_files(vectors)
    if any(map(_is_hdf5, paths)):
        return NeuroxActivations(paths)
    return ArrayVectors(vectors)


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".hdf5", ".h5") or h5py.is_hdf5(path)


def _make_bilstm_job(job: Job) -> Job:
    """Return the job of the untrained BiLSTM on the same split. It is the baseline for sentence vectors."""
    return Job(
        extractor=BILSTM_EXTRACTOR,
        split=job.split,
        study=job.study,
        poolings=BILSTM_EXTRACTOR.poolings(job.split.unit, job.study),
        tokens=Tokens(),
        recorded_settings=job.recorded_settings,
        settings_name=job.settings_name,
    )


def _load_splits(study: Study) -> list[Split]:
    """Read the one corpus that the vectors are for."""
    corpora = study.chosen_corpora()
    if len(corpora) > 1 or not corpora[0].data:
        raise ProbestoreError("Give --data the one corpus that these vectors are for.")
    splits, unavailable = load_corpora(study, to_import=True)
    raise_failures(unavailable.values(), "The corpus could not be read:")
    if not splits:
        raise ProbestoreError("These tasks need no vectors. Name another --task, or none.")
    return splits


def _require_same_order(vectors: Any, data: Any) -> None:
    """Raise if the vectors and the data are both pandas objects with the same index, but in different orders.

    Only pandas objects can reveal a wrong order. Vectors with the default index 0, 1, 2, … are accepted, since that
    index says nothing of their rows.
    """
    frame = data.splits.get("") if isinstance(data, LoadedData) else None  # A single table has the name "".
    if not (isinstance(vectors, pd.DataFrame | pd.Series) and isinstance(frame, pd.DataFrame)):
        return
    if vectors.index.equals(frame.index) or vectors.index.equals(pd.RangeIndex(len(vectors))):
        return
    if set(vectors.index) == set(frame.index):
        raise ProbestoreError("The vectors have the data's index in another order. Give vectors.loc[data.index].")


def _number_layers(layers: Sequence[int] | None, depth: int) -> list[int]:
    """Return the number of each of the vectors' `depth` layers: those of `--layers`, or else from 0 upwards."""
    if depth > MAX_LAYER:
        raise ProbestoreError(
            f"The vectors have {depth:,} layers. If their rows come first, give vectors.swapaxes(0, 1)."
        )
    if layers is None:
        return list(range(depth))
    are_in_range = all(isinstance(number, int) and 0 <= number <= MAX_LAYER for number in layers)
    if not are_in_range or len(layers) != depth or list(layers) != sorted(set(layers)):
        raise ProbestoreError(
            f"--layers numbers the layers that the vectors hold, so give {counted(depth, 'number')}, in rising order. "
            "`analyse --layers` chooses among them."
        )
    return list(layers)


def _rows_at_once(source: VectorSource) -> int:
    return max(1, _VALUES_AT_ONCE // (source.depth * source.dim))


def _check_and_hash_splits(
    name: str, source: VectorSource, layers: Sequence[int], matched_splits: Sequence[MatchedSplit]
) -> list[str]:
    """Return a hash of each split's vectors and layer numbers. Raise if any value is inf or NaN."""
    hashes = []
    with progress(f"Checking {name}", sum(len(matched.rows) for matched in matched_splits)) as advance:
        for matched in matched_splits:
            hasher = xxhash.xxh3_64(str(layers).encode())
            for chunk in row_slices(len(matched.rows), _rows_at_once(source)):
                with np.errstate(over="ignore"):  # A value beyond float32 becomes inf, which is refused next.
                    values = np.ascontiguousarray(source.read(matched.rows[chunk]), np.float32)
                _require_finite(values, chunk.start, matched, source, layers)
                hasher.update(values.data)
                advance(chunk.stop - chunk.start)
            hashes.append(hasher.hexdigest())
    return hashes


def _require_finite(
    values: NDArray[np.float32], first_row: int, matched: MatchedSplit, source: VectorSource, layers: Sequence[int]
) -> None:
    """Raise for the first row with inf or NaN. `values` (layer, row, dim) start at the split's `first_row`."""
    is_finite = np.isfinite(values).all(axis=2)
    faults = np.argwhere(~is_finite.T)  # Pairs of row and layer, with the first row first.
    if not len(faults):
        return
    row_in_values, layer_position = faults[0]
    fault = "NaN" if np.isnan(values[layer_position, row_in_values]).any() else "inf"
    split = matched.split
    row = first_row + row_in_values
    text = split.table["text"].iloc[row]
    raise ProbestoreError(
        f"There is {fault} in {source.describe_row(matched.rows[row])}, at layer {layers[layer_position]}. It is for "
        f"'{format_excerpt(text)}' in {split.language} {split.name}. Give it a finite vector, such as zeros."
    )


def _hash_whole_source(source: VectorSource, matched_splits: Sequence[MatchedSplit]) -> str:
    """Return a hash of all the given vectors if `--split` takes only some of them, and otherwise "".

    With this hash, splits that are imported one at a time, such as train and later test, count as one import only if
    they were chosen from the same vectors. It is also "" if a split is capped at a sample.
    """
    settings = matched_splits[0].split.settings
    has_spare_rows = source.row_count != sum(len(matched.rows) for matched in matched_splits)
    # Under a cap, even a file for a single split has unused rows, so those do not show that the vectors
    # cover other splits.
    if not settings.splits or not has_spare_rows or settings.is_capped:
        return ""
    hasher = xxhash.xxh3_64()
    for chunk in row_slices(source.row_count, _rows_at_once(source)):
        hasher.update(np.ascontiguousarray(source.read(np.arange(chunk.start, chunk.stop))).data)
    return hasher.hexdigest()

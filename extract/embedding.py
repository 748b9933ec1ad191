"""Vectors for new text, made as the stored ones are. Nothing is written."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.messages import progress, warn
from probestore.common.spellings import as_list, plain
from probestore.core.resources.models import Model, is_path, resolve_model
from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.text_files import MOST_TEXT_CHARACTERS
from probestore.extract.jobs import blocks, relatives, samples
from probestore.extract.jobs.job import Subject
from probestore.extract.jobs.plan import Planner
from probestore.extract.jobs.samples import SAMPLED_SENTENCES, Sample
from probestore.extract.models.encoder import Encoder, Wanted
from probestore.extract.models.runtime import precision
from probestore.store.query import labelled_array, usual_pooling
from probestore.store.records import IMPORTED, IN_MEMORY, Tokens, word_types
from probestore.store.repository import Repository

_FEW_TEXTS = 4  # As a multiple of the size of a sample.


def embed(study: Study, repository: Repository, texts: Any) -> xr.DataArray:
    unit, table = _as_table(texts)
    if len(study.languages) > 1 or len(study.poolings) > 1 or not set(study.poolings) <= set(POOLINGS[unit]):
        raise ProbestoreError(f"Give at most one language, and one pooling for {unit}s: {listing(POOLINGS[unit])}.")
    repository = repository.now()
    model = _the_model(study, repository)
    if model.is_service and unit == "word":
        raise ProbestoreError(f"{model.name} gives sentence vectors only. Give each text as one string.")
    subject, _, tokenizing = Planner(repository, study, [], temporary=False).subjects(model)
    if (stored := repository.weights_of(model.name)) and subject.weights != stored[0]:
        warn(
            f"{repository} has other weights or tokenizer options under the name {model.name}, so its probes may "
            "not fit."
        )
    if study.normalise or _was_normalised(model, repository):
        table = table.assign(text=word_types(table))
    language, layers = next(iter(study.languages), ""), subject.layers(study)
    tokens = Tokens() if model.is_service else tokenizing.tokens_for(blocks.texts_of(table, unit), language)
    pooling = usual_pooling(subject.poolings(unit, study), unit, subject.model_info.decoder)
    wanted = Wanted([pooling], layers, "float32")
    encoder = subject.load(layers[-1], precision.starting_precision(study.precision))
    # For a few texts, fp32 is quicker than checking another type.
    if study.precision == "auto" and table["sentence"].nunique() > _FEW_TEXTS * SAMPLED_SENTENCES[unit]:
        _narrow(subject, encoder, Sample.of(table, unit, tokens), wanted, repository)
    encoder.turn_to(table, unit, tokens)
    values, empty = _run(subject, encoder, table, unit, wanted)
    about = {"model": model.name, "language": language, "pooling": pooling}
    return labelled_array(_as_stored(values, unit, model.name), unit, layers, table.assign(empty=empty), about)


def _as_table(texts: Any) -> tuple[str, pd.DataFrame]:
    """The unit, and its rows."""
    given = _as_lists(texts)
    if given and all(isinstance(text, str) for text in given):
        unit, rows = "sentence", list(enumerate(given))
    elif given and all(
        isinstance(words, list) and words and all(isinstance(word, str) for word in words) for words in given
    ):
        unit, rows = "word", [(number, word) for number, words in enumerate(given) for word in words]
    else:
        raise ProbestoreError(
            'Give texts, as ["Habari za asubuhi"], or the words of each, as [["Habari", "za", "asubuhi"]].'
        )
    table = pd.DataFrame([(number, text.strip()) for number, text in rows], columns=["sentence", "text"])
    if table["text"].str.len().groupby(table["sentence"]).sum().max() > MOST_TEXT_CHARACTERS:
        raise ProbestoreError(f"A text is over the limit of {MOST_TEXT_CHARACTERS:,} characters. Divide it.")
    return unit, table


def _as_lists(texts: Any) -> list[Any]:
    """From any run of texts, such as a column of pandas, xarray or datasets. A whole table gives none."""
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, pd.DataFrame | Mapping) or not isinstance(texts, Iterable):
        return []
    return plain(list(texts.to_numpy() if hasattr(texts, "to_numpy") else texts))


def _the_model(study: Study, repository: Repository) -> Model:
    """A name of the store's means the model that was extracted under it, and may be left out if there is only one."""
    stored = list(dict.fromkeys(group.model for group in repository.groups() if not group.provenance.baseline))
    given: Sequence[Any] = study.models or stored or [None]
    if len(given) > 1:
        raise ProbestoreError(f"Say which model: pass model= one of {listing(given)}.")
    (named,) = given
    if isinstance(named, str) and (named in stored or not ("=" in named or is_path(named))):
        with suppress(UnknownNameError):
            named = _source_of(resolve_model(named, stored), repository)
    chosen = study.model_copy(update={"models": as_list(named)}).chosen_models()
    if named and len(chosen) > 1:
        raise ProbestoreError(f"Say which model: pass model= one of {listing(model.name for model in chosen)}.")
    return chosen[0]


def _was_normalised(model: Model, repository: Repository) -> bool:
    """Whether all the text that the store holds for this model was turned into NFC."""
    own = [group.provenance.normalised for group in repository.groups() if group.model == model.name]
    return bool(own) and all(own)


def _source_of(name: str, repository: Repository) -> str:
    weights = repository.weights_of(name)[0]
    if weights.revision == IMPORTED:
        raise ProbestoreError(f"{name} was imported, so there is no model to run. Make new vectors as you made those.")
    if weights.folder == IN_MEMORY:
        raise ProbestoreError(
            f'{name} was given in memory. Give it again, as model={{"{name}": (network, tokenizer)}}.'
        )
    source = str(repository.folder_of(weights.folder) or weights.folder or weights.source)
    return name if source in ("", name) else f"{name}={source}"


def _narrow(subject: Subject, encoder: Encoder, sample: Sample, wanted: Wanted, repository: Repository) -> None:
    """Change the encoder to the precision that `auto` means for these texts."""
    candidates = encoder.narrow_precisions()
    if candidates is None or subject.weights is None:
        return
    reason = relatives.fp32_reason(subject.name, repository.versions.current_models | {subject.name: subject.weights})
    run_sample = partial(samples.matrices, encoder, [sample], replace(wanted, is_trial=True))
    chosen = precision.choose(subject.name, candidates, encoder.run_in, {"these texts": run_sample}, reason)
    encoder.run_in(*chosen.values())


def _run(
    subject: Subject, encoder: Encoder, table: pd.DataFrame, unit: str, wanted: Wanted
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The vectors, shape (layer, row, dim), and which rows gave no token."""
    values, empty = np.empty((len(wanted.layers), len(table), encoder.dim), np.float32), np.zeros(len(table), bool)
    step = subject.block_rows(unit)
    spans = [slice(start, min(start + step, len(table))) for start in range(0, len(table), step)]
    with progress(f"Embedding with {subject.name}", len(spans)) as advance:
        for rows in spans:
            prepared = encoder.prepare(blocks.block_of(table, unit, rows))
            (vectors,) = samples.run_blocks(encoder, [prepared], [rows.stop - rows.start], wanted, advance)
            values[:, rows], empty[rows] = vectors.values[0], ~vectors.has_token
    return values, empty


def _as_stored(values: NDArray[np.float32], unit: str, model: str) -> NDArray[np.float32]:
    """Round words to float16 where they fit, like those that a probe was fitted on."""
    if not np.isfinite(values).all():
        raise ProbestoreError(f"{model} gave inf or NaN. Check its weights.")
    if unit == "word" and np.abs(values).max() <= np.finfo(np.float16).max:
        for layer in values:
            layer[:] = layer.astype(np.float16)
    return values

"""Run a stored model on new text as far as one layer, and give a vector for each thing that a probe is to label.

Such an *example* is a word, a sentence, a mention or an arc, as the task's unit says. A *group* is the stored vectors
that the probe was trained on. The new ones are made in the same way: with the same weights, pooling, normalisation,
precision and rounding. A *block* is the rows that the model runs together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.host_memory import release_freed_memory
from probestore.common.messages import counted, warn
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import Features
from probestore.extract.embedding import round_like_stored
from probestore.extract.jobs import blocks, samples
from probestore.extract.jobs.planner import Planner
from probestore.extract.models.encoder import Encoder, VectorRequest
from probestore.extract.prediction.new_text import TextPart
from probestore.store.records import AS_WRITTEN, CONTEXT_COLUMNS, Group, Tokens, word_types
from probestore.store.repository import Repository

_SHARE = "(share)"  # A column with how much of the whole input each row is, for the progress bar.


@dataclass(frozen=True)
class Batch:
    """The examples of some whole sentences."""

    examples: pd.DataFrame  # `sentence` (its number in the whole input), `text`, and the input's other columns.
    features: Features  # Zeros for an example that gave no token.
    sentences_done: int  # The number of the input's sentences up to the end of this batch.
    share: float  # How much of the whole input it is, from 0 to 1.


class ExampleVectors:
    """Gives the vectors that a probe of `task` at this `layer` of `group` takes. Raise if the model is another one."""

    def __init__(
        self, study: Study, repository: Repository, model: Model, task: Task, group: Group, layer: int
    ) -> None:
        self._study = study
        self._task = task
        self._group = group
        self._request = VectorRequest([group.pooling], [layer], "float32")
        self._extractors = Planner(repository, study, splits=[], temporary=False).extractors(model)
        self._encoder: Encoder | None = None
        self._tokens = Tokens()
        self._long_count = 0  # Of texts that are over the model's length limit.
        # The queue: rows that are read but not yet yielded, their other columns, and the vectors of the first few.
        self._rows = pd.DataFrame()
        self._shown = pd.DataFrame()
        self._vectors = np.empty((0, group.dim), np.float32)
        if group.is_outdated and self._extractors.model.model_info.decoder:
            raise ProbestoreError(
                f"An earlier version extracted the decoder {model.name} in another way, so its probes would give wrong "
                "labels. Repeat its `probestore extract`, and then `analyse`."
            )
        weights = self._extractors.model.weights
        if weights and weights != group.weights:
            difference = weights.kind.describe_difference(weights, repository.weights_of(model.name)[:1])
            raise ProbestoreError(
                f"{model.name} now has other {difference} than when this probe's vectors were stored, so its labels "
                f"would be wrong. Give that model with --model {model.name}=PATH, and any facts about it with --study."
            )

    def compute(self, parts: Iterator[TextPart], sentences_to_skip: int = 0) -> Iterator[Batch]:
        """Yield the examples of the whole input in order, from the sentence after `sentences_to_skip`.

        Blocks run on across the parts, so that they are those which `extract` would make.
        """
        block_rows = self._extractors.model.block_rows(self._group.table_unit)
        sentences_before = 0
        for part in parts:
            rows = part.rows.assign(sentence=part.rows["sentence"] + sentences_before)
            sentences_before = int(rows["sentence"].iloc[-1]) + 1
            is_new = rows["sentence"] >= sentences_to_skip
            if list(rows) != list(self._rows):  # Another file may have other columns.
                yield from self._run_blocks(block_rows, least_rows=1)
            if is_new.any():
                self._queue(rows[is_new], part.shown[is_new].assign(**{_SHARE: part.share / len(rows)}))
                yield from self._run_blocks(block_rows, least_rows=block_rows)
        yield from self._run_blocks(block_rows, least_rows=1)
        if self._long_count and self._group.table_unit == "sentence":  # For words, a long text is run in windows.
            texts = counted(self._long_count, "text")
            warn(f"Only the start of {texts} was read, up to the length limit of {self._group.model}, as in training.")

    def _queue(self, rows: pd.DataFrame, shown: pd.DataFrame) -> None:
        if len(self._rows):
            rows = pd.concat([self._rows, rows])
            shown = pd.concat([self._shown, shown]).fillna("")
        self._rows = rows.reset_index(drop=True)
        self._shown = shown.reset_index(drop=True)

    def _run_blocks(self, block_rows: int, least_rows: int) -> Iterator[Batch]:
        """Run the queued rows a block at a time, for as long as there are `least_rows`, and yield whole sentences.

        A sentence that straddles two blocks stays in the queue, with the vectors that it has so far.
        """
        if len(self._rows) - len(self._vectors) < least_rows:
            return
        model_input = self._normalise(self._rows)
        encoder = self._prepare_encoder(model_input)
        sentences = self._rows["sentence"].to_numpy()
        start = 0
        while len(sentences) - start - len(self._vectors) >= least_rows:
            first_row = start + len(self._vectors)
            block = slice(first_row, min(first_row + block_rows, len(sentences)))
            vectors = np.concatenate([self._vectors, self._run_block(encoder, model_input, block)])
            is_last = block.stop == len(sentences)
            stop = block.stop if is_last else int(np.searchsorted(sentences, sentences[block.stop]))
            self._vectors = vectors[stop - start :]
            if stop > start:
                yield self._make_batch(self._rows[start:stop], self._shown[start:stop], vectors[: stop - start])
            start = stop
        self._rows = self._rows[start:]
        self._shown = self._shown[start:]

    def _normalise(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with their text in Unicode NFC, if the stored text was."""
        if not self._group.provenance.normalised:
            return rows
        text_columns = [name for name in ("text", AS_WRITTEN, *CONTEXT_COLUMNS) if name in rows]
        return rows.assign(**{name: word_types(rows, name) for name in text_columns})

    def _run_block(self, encoder: Encoder, rows: pd.DataFrame, block: slice) -> Features:
        """Return the vectors of one block, with zeros for a row that gave no token."""
        prepared = encoder.prepare(blocks.make_block(rows, self._group.table_unit, block))
        (output,) = samples.run_blocks(encoder, [prepared], [block.stop - block.start], self._request, lambda _: None)
        self._long_count += prepared.counts.get("over_limit", 0)
        (values,) = output.values  # There is one pooling, and one layer.
        round_like_stored(values, self._group.dtype == "float16", self._group.model)
        release_freed_memory()
        return values[0]

    def _prepare_encoder(self, rows: pd.DataFrame) -> Encoder:
        """Load the model as far as the probe's layer, if that has not been done, and get it ready for some rows."""
        unit = self._group.table_unit
        if not self._tokens.file:  # The checkpoint's own tokenizer file, once it is needed, is right for any text.
            self._tokens = self._extractors.tokens_for(blocks.sentence_texts(rows, unit), self._group.language)
        if self._encoder is None:
            self._encoder = self._extractors.model.load(self._request.layers[0], self._choose_precision())
        self._encoder.start_split(rows, unit, self._tokens)
        return self._encoder

    def _choose_precision(self) -> str:
        """Return the precision that the user named, or else that of the stored vectors if it is fast here, or fp32."""
        stored = self._group.provenance.precision
        if self._study.precision != "auto":
            return self._study.precision
        if stored not in ("bf16", "fp16"):
            return "fp32"
        from probestore.extract.models import hardware  # It loads torch, which a service does not need.

        return (
            stored if stored in hardware.list_narrow_precisions(hardware.choose_device(self._study.device)) else "fp32"
        )

    def _make_batch(self, rows: pd.DataFrame, shown: pd.DataFrame, vectors: Features) -> Batch:
        """Return the examples that some whole sentences hold, with a vector for each."""
        unit = self._task.unit
        rows = rows.reset_index(drop=True)
        is_empty = np.count_nonzero(vectors, axis=1) == 0
        # A unit makes an example of each row that has a label, or of each span that its labels mark.
        labels = rows[self._task.column] if unit.reads_entity_tags else pd.Series("?", rows.index)
        examples = unit.examples(rows, labels, is_empty)
        usable = examples[~examples["empty"]]
        features = np.zeros((len(examples), unit.width * vectors.shape[1]), np.float32)
        features[usable.index] = unit.features(usable, vectors.__getitem__, np.flatnonzero(is_empty).tolist())

        other_columns = shown.drop(columns=_SHARE).iloc[examples["row"]].reset_index(drop=True)
        described = examples.filter(["sentence", "text", *CONTEXT_COLUMNS, *unit.shown])
        sentences_done = int(rows["sentence"].iloc[-1]) + 1
        return Batch(described.join(other_columns, rsuffix="_input"), features, sentences_done, shown[_SHARE].sum())

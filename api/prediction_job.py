"""`PredictionJob`: the work of one call of `predict`.

It joins three stages: `analysis/supervised/` has the probe, `extract/prediction/` reads the text and runs the model,
and `reports/formats/labelled_text.py` writes the labels. A *study* is a run's settings.
"""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from probestore.analysis.supervised import fitted_probes, labelling
from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, progress, say
from probestore.core.settings.study import Study
from probestore.core.tasks.units import WORD
from probestore.extract.models.stored_choice import choose_model, refuse_unnamed_service
from probestore.extract.prediction.example_vectors import ExampleVectors
from probestore.extract.prediction.new_text import NewText, TextPart
from probestore.reports.formats.labelled_text import ResumableFile, format_batch
from probestore.store.hashing import digest
from probestore.store.repository import Repository


class PredictionJob:
    """A stored probe and its model. Each public method takes the text as `texts` or as `data`, with the other None.

    Parameters
    ----------
    study, typed
        All the settings, and only those that the call itself gave.
    task, seed, where
        Which probe, as in `Store.probe`.
    """

    def __init__(
        self, study: Study, typed: Study, repository: Repository, task: str, seed: int, where: Mapping[str, Any]
    ) -> None:
        self._study = study
        self._repository = repository
        self._reading = typed.chosen_corpora()[0]
        self._is_layer_named = where["layer"] is not None
        named_model = choose_model(study, repository) if typed.models else None
        filters = dict(where)
        filters["model"] = named_model.name if named_model else None
        if typed.data and not where["language"]:
            filters["language"] = _find_language_in_path(repository, task, Path(self._reading.source))
        self._chosen = fitted_probes.find_probe(repository, task, seed, filters)
        dataset = self._chosen.dataset
        self._model = named_model or choose_model(
            study.model_copy(update={"models": [dataset.group.model]}), repository
        )
        refuse_unnamed_service(self._model, typed.models)
        self._task = dataset.task
        self._new_text = NewText(repository, dataset.task, list(dataset.groups.values()))

    @property
    def labels_every_word(self) -> bool:
        return self._task.unit == WORD and not self._new_text.has_target_words

    def collect(self, texts: Any, data: Any) -> pd.DataFrame:
        """Return all the labels. If each row of a pandas table gets one, they have that table's index."""
        labels = pd.concat([table for table, _ in self._label(self._read(texts, data))], ignore_index=True)
        given = data if texts is None else texts
        is_table = isinstance(given, pd.DataFrame | pd.Series)
        if is_table and self._new_text.labels_each_row_of(given) and len(given) == len(labels):
            return labels.set_axis(given.index)
        return labels

    def write_stream(self, texts: Any, data: Any, stream: TextIO, form: str) -> pd.DataFrame:
        """Write the labels to an open stream, and return a table with their columns."""
        for number, (table, _) in enumerate(self._label(self._read(texts, data))):
            stream.write(format_batch(table, form, number == 0, self._task.metric.has_label_sets))
        return table.iloc[:0]

    def write_file(self, texts: Any, data: Any, path: Path, form: str) -> pd.DataFrame:
        """Write the labels to a file, from where the same call was interrupted. Return a table with their columns."""
        parts = self._read(texts, data)
        if path.is_dir() or (path.exists() and any(map(path.samefile, self._new_text.paths))):
            raise ProbestoreError(f"{path} is a folder, or the text to label. Give --out the name of a new file.")
        output = ResumableFile(path, self._identify(form))
        columns = output.columns
        done = output.sentences_done
        if done:
            say(f"Carrying on after the {counted(done, 'sentence')} that were labelled before.")
        for table, done in self._label(parts, output.sentences_done, columns):
            text = format_batch(table, form, not columns, self._task.metric.has_label_sets)
            columns = list(table)
            output.append(text, done, columns)
        output.finish()
        say(f"Wrote the labels of {counted(done, 'sentence')} to {path}.")
        return pd.DataFrame(columns=columns)

    def _identify(self, form: str) -> str:
        """Return a hash of all that determines the output. Only a file can show that it is unchanged."""
        states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in self._new_text.paths]
        predictions = self._chosen.predictions
        probe = [predictions.result.address, predictions.written, self._study.precision]
        return digest([states or uuid.uuid4(), self._reading.model_dump(exclude={"data"}), probe, form])

    def _read(self, texts: Any, data: Any) -> Iterator[TextPart]:
        """Start reading, so that a mistake in the text shows before any fitting or loading."""
        if data is None:
            return self._new_text.read_strings(texts)
        if isinstance(data, pd.DataFrame):
            with_rows = Study(data=self._new_text.keep_empty_rows(data)).data
            return self._new_text.read(self._reading.model_copy(update={"data": with_rows}))
        return self._new_text.read(self._reading)

    def _label(
        self, parts: Iterator[TextPart], sentences_to_skip: int = 0, columns: Sequence[str] = ()
    ) -> Iterator[tuple[pd.DataFrame, int]]:
        """Yield the labelled examples a batch at a time, each with the number of sentences that are then done.

        All batches have the same columns: `columns`, or else those of the first.
        """
        chosen = self._chosen
        layer = chosen.predictions.slot.layer or 0
        group = chosen.dataset.groups["test"]
        vectors = ExampleVectors(self._study, self._repository, self._model, self._task, group, layer)
        labelling.announce_probe(chosen, self._model.template, self._is_layer_named)
        probe = fitted_probes.load_probe(self._repository, chosen)
        with progress(f"Labelling with {self._model.name}", 1) as advance:
            for batch in vectors.compute(parts, sentences_to_skip):
                table = batch.examples.join(labelling.label_examples(probe, batch.features), lsuffix="_input")
                columns = columns or list(table)
                yield table.reindex(columns=columns, fill_value=""), batch.sentences_done
                advance(batch.share)


def _find_language_in_path(repository: Repository, task: str, path: Path) -> str | None:
    """Return the one language of a task's probes that a file or its folder is named after, as `swa/test.txt` is."""
    if not path.exists():
        return None
    declaration, _ = repository.resolve_query(task, {})
    languages = {entry.slot.language for entry in repository.results(declaration.name)}
    named = languages & {path.absolute().parent.name, *path.name.split("."), *re.split(r"[._-]", path.name)}
    return named.pop() if len(named) == 1 else None

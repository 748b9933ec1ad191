"""The call that labels new text with a stored probe.

It joins three stages: `analysis/supervised/` has the probe, `extract/prediction/` reads the text and runs the model,
and `reports/formats/labelled_text.py` writes the labels.
"""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import pandas as pd

from probestore.api.calls import StudySource, document_settings, running
from probestore.api.store import open_repository
from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, progress, say
from probestore.common.spellings import require_local_folder, singular_or_plural
from probestore.core.settings.keyword_types import Data, Location
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study
from probestore.reports.formats import labelled_text
from probestore.store.hashing import digest
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.core.resources.models import Model

_ROW_NUMBER = "(row number)"  # A column that keeps a DataFrame's empty rows from being skipped.


@document_settings
@singular_or_plural
def predict(
    task: str,
    texts: Any = None,
    *,
    data: Data | None = None,
    out: Location | TextIO | None = None,
    format: str | None = None,
    language: str | None = None,
    layer: int | str | None = None,
    pooling: str | None = None,
    corpus: str | None = None,
    probe: Any = None,
    label_column: str | None = None,
    feature: str | None = None,
    seed: int = 0,
    study: StudySource = None,
    store: Location = "features",
    quiet: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Label new text with a stored probe, at the layer and pooling that were best on dev.

    Parameters
    ----------
    task
        A probing task that has been analysed.
    texts
        Strings, a list of words for each sentence, pairs of strings, a DataFrame, or a `Path`.
    data
        In place of `texts`, anything that `extract` reads, with labels or without.
    out
        A file, or an open text stream, to write to a batch at a time. Memory then does not grow with the input.
    format
        For `out`: `csv`, `jsonl` or, for words, `conll`. By default it follows the file's extension.
    language, layer, pooling, corpus, probe, label_column, feature, seed
        Which probe, as in `Store.probe`. `language` and `corpus` are those that it was trained on.
    study, quiet
        As in `extract`. Only the study's facts about models and hardware apply.
    store
        The store's folder or address.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        A row for each word, text, mention or arc, in the order of the input: `sentence`, `text`, `predicted` and, if
        the probe has them, `probability` and a `probability_LABEL` for each label. With `out`, it has no rows.

    Examples
    --------
    >>> from probestore import api
    >>> tagged = api.predict("pos", ["Mtoto anasoma kitabu."], model="bert", language="swa")
    >>> tagged["text"].tolist()
    ['Mtoto', 'anasoma', 'kitabu', '.']
    >>> list(tagged.columns[:4])
    ['sentence', 'text', 'predicted', 'probability']
    """
    if (texts is None) == (data is None):
        raise ProbestoreError("Give the text to label once: as `texts`, or as `data` (--data FILE).")
    if isinstance(texts, Path | pd.DataFrame) or hasattr(texts, "column_names"):
        texts, data = None, texts
    if isinstance(texts, str) and _is_file(texts):
        raise ProbestoreError(
            f"{texts} is a file. Give it as data= to label what it holds, or in a list to label its name."
        )
    path = require_local_folder(out) if isinstance(out, str | Path) else None
    form = labelled_text.choose_format(format, path)
    where = {"language": language, "layer": layer, "pooling": pooling, "corpus": corpus, "probe": probe}
    where |= {"label_column": label_column, "feature": feature}
    with running("predict", study, settings, quiet) as loaded_study:
        job = _Job(loaded_study, open_repository(store).freeze(), task, seed, where, settings, data)
        if form == "conll" and not job.labels_every_word:
            raise ProbestoreError(f"CoNLL has a label for every word, which {task} does not give. Use csv or jsonl.")
        job.start_reading(texts, data, settings)
        if path:
            return job.write_file(path, form)
        if out is not None and not isinstance(out, str | Path):
            return job.write_stream(out, form)
        return _align_with_input(pd.concat([table for table, _ in job.label()], ignore_index=True), texts, data)


def _is_file(text: str) -> bool:
    with suppress(OSError, ValueError):  # A long text is too long for a file's name.
        return Path(text).is_file()
    return False


def _align_with_input(table: pd.DataFrame, texts: Any, data: Any) -> pd.DataFrame:
    """Give the labels the index of the user's table, so that pandas puts each beside its own row."""
    given = data if texts is None else texts
    if isinstance(given, pd.DataFrame | pd.Series) and len(given) == len(table):
        return table.set_axis(given.index)
    return table


class _Job:
    """One call of `predict`: a probe, its model, and the text to label."""

    def __init__(
        self,
        study: Study,
        repository: Repository,
        task: str,
        seed: int,
        where: Mapping[str, Any],
        settings: Mapping[str, Any],
        data: Any,
    ) -> None:
        from probestore.analysis.supervised.fitted_probes import find_probe
        from probestore.extract.models.stored_choice import choose_model, refuse_unnamed_service
        from probestore.extract.prediction.new_text import NewText

        self._study = study
        self._repository = repository
        self._is_layer_named = where["layer"] is not None
        arguments = load_study(Study(), settings).models and study.models
        model: Model | None = choose_model(study, repository) if arguments else None
        language = where["language"] or _find_language_in_path(repository, task, data)
        self._chosen = find_probe(
            repository, task, seed, {**where, "language": language, "model": model and model.name}
        )
        dataset = self._chosen.dataset
        self._model = model or choose_model(study.model_copy(update={"models": [dataset.group.model]}), repository)
        refuse_unnamed_service(self._model, arguments)
        self._task = dataset.task
        self._new_text = NewText(repository, dataset.task, list(dataset.groups.values()))

    @property
    def labels_every_word(self) -> bool:
        return self._task.unit.name == "word" and not self._new_text.has_target_words

    def start_reading(self, texts: Any, data: Any, settings: Mapping[str, Any]) -> None:
        """Read the first part of the text, so that a mistake in it shows before any fitting or loading."""
        if isinstance(data, pd.DataFrame) and self._task.unit.stored == "sentence" and "word" not in data:
            data = data.assign(**{_ROW_NUMBER: range(len(data))})
        # A study file describes the corpus that was probed, so only the call's own settings say how to read this text.
        self._reading = load_study(Study(), {**settings, "data": data}).chosen_corpora()[0]
        self._parts = self._new_text.read_strings(texts) if data is None else self._new_text.read(self._reading)

    def label(self, sentences_to_skip: int = 0, columns: list[str] | None = None) -> Iterator[tuple[pd.DataFrame, int]]:
        """Yield the labelled examples a batch at a time, each with the number of sentences that are then done.

        All batches have the same columns: `columns`, or else those of the first.
        """
        from probestore.analysis.supervised import fitted_probes, labelling
        from probestore.extract.prediction.example_vectors import ExampleVectors

        chosen = self._chosen
        layer = chosen.predictions.slot.layer or 0
        group = chosen.dataset.groups["test"]
        vectors = ExampleVectors(self._study, self._repository, self._model, self._task, group, layer)
        labelling.announce_probe(chosen, self._model.template, self._is_layer_named)
        probe = fitted_probes.load_probe(self._repository, chosen)
        with progress(f"Labelling with {self._model.name}", 1) as advance:
            for batch in vectors.compute(self._parts, sentences_to_skip):
                examples = batch.examples.drop(columns=_ROW_NUMBER, errors="ignore")
                table = examples.join(labelling.label_examples(probe, batch.features), lsuffix="_input")
                columns = columns or list(table)
                yield table.reindex(columns=columns, fill_value=""), batch.sentences_done
                advance(batch.share)

    def write_stream(self, stream: TextIO, form: str) -> pd.DataFrame:
        for number, (table, _) in enumerate(self.label()):
            stream.write(labelled_text.format_batch(table, form, number == 0, self._task.metric.has_label_sets))
        return table.iloc[:0]

    def write_file(self, path: Path, form: str) -> pd.DataFrame:
        """Write the labels to a file, carrying on from where the same call was interrupted."""
        inputs = self._new_text.paths
        if path.is_dir() or (path.exists() and any(map(path.samefile, inputs))):
            raise ProbestoreError(f"{path} is a folder, or the text to label. Give --out the name of a new file.")
        # Only files can show that they are unchanged, so any other input starts afresh.
        states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in inputs] or uuid.uuid4()
        predictions = self._chosen.predictions
        job = [
            states,
            self._reading.source,
            predictions.result.address,
            predictions.written,
            form,
            self._study.precision,
        ]
        output = labelled_text.ResumableFile(path, digest([*job, self._reading.model_dump(exclude={"data"})]))
        columns = output.columns
        done = output.sentences_done
        if done:
            say(f"Carrying on after the {counted(done, 'sentence')} that were labelled before.")
        for table, done in self.label(output.sentences_done, columns):
            text = labelled_text.format_batch(table, form, not columns, self._task.metric.has_label_sets)
            columns = list(table)
            output.append(text, done, columns)
        output.finish()
        say(f"Wrote the labels of {counted(done, 'sentence')} to {path}.")
        return pd.DataFrame(columns=columns)


def _find_language_in_path(repository: Repository, task: str, data: Any) -> str | None:
    """Return the one language of a task's probes that a file or its folder is named after, as `swa/test.txt` is."""
    if not isinstance(data, str | Path):
        return None
    path = Path(data).absolute()
    declaration, _ = repository.resolve_query(task, {})
    languages = {entry.slot.language for entry in repository.results(declaration.name)}
    named = languages & {path.parent.name, path.name, *path.name.split("."), *re.split(r"[._-]", path.name)}
    return named.pop() if len(named) == 1 else None

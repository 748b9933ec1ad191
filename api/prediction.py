"""The call that labels new text with a stored probe."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO, Unpack

import pandas as pd

from probestore.api.calls import StudySource, document_settings, running
from probestore.api.store import open_repository
from probestore.common.errors import ProbestoreError
from probestore.common.spellings import require_local_folder, singular_or_plural
from probestore.core.settings.keyword_types import Data, Location
from probestore.core.settings.setting_groups import PredictKeywords
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study
from probestore.reports.formats import labelled_text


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
    **settings: Unpack[PredictKeywords],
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
    from probestore.api.prediction_job import PredictionJob  # It loads scikit-learn, which is slow.

    if (texts is None) == (data is None):
        raise ProbestoreError("Give the text to label once: as `texts`, or as `data` (--data FILE).")
    if isinstance(texts, str) and _is_file(texts):
        raise ProbestoreError(f"{texts} is a file. Give it as data= to label its text, or in a list to label its name.")
    if isinstance(texts, Path | pd.DataFrame) or hasattr(texts, "column_names"):
        texts, data = None, texts
    if isinstance(out, str | Path):
        out = require_local_folder(out)
    form = labelled_text.choose_format(format, out if isinstance(out, Path) else None)
    where = {"language": language, "layer": layer, "pooling": pooling, "corpus": corpus, "probe": probe}
    where |= {"label_column": label_column, "feature": feature}
    with running("predict", study, settings, quiet) as loaded_study:
        # A study file is about the corpus that was probed, so only the call's own settings describe the new text.
        typed = load_study(Study(), {**settings, "data": data})
        job = PredictionJob(loaded_study, typed, open_repository(store).freeze(), task, seed, where)
        if out is None:
            return job.collect(texts, data)
        if form == "conll" and not job.labels_every_word:
            raise ProbestoreError(f"CoNLL has a label for every word, which {task} does not give. Use csv or jsonl.")
        if isinstance(out, Path):
            return job.write_file(texts, data, out, form)
        return job.write_stream(texts, data, out, form)


def _is_file(text: str) -> bool:
    with suppress(OSError, ValueError):  # A long text is too long for a file's name.
        return Path(text).is_file()
    return False

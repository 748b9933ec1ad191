"""The calls that take vectors in from elsewhere, and give them out for new text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from probestore.api.calls import StudySource, document_settings, open_for_writing, running
from probestore.common.errors import ProbestoreError
from probestore.common.spellings import parse_layers, singular_or_plural
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Layers, Location
from probestore.store.repository import Repository, locate_store

if TYPE_CHECKING:
    import xarray as xr


@document_settings
@singular_or_plural
def import_vectors(
    name: str,
    vectors: Any,
    *,
    layers: Layers | None = None,
    pooling: str | None = None,
    study: StudySource = None,
    store: Location = "features",
    quiet: bool = False,
    **settings: Unpack[setting_groups.ImportKeywords],
) -> pd.DataFrame:
    """Store vectors that were made elsewhere, so that they can be analysed like a model's.

    Parameters
    ----------
    name
        The model's name that they are stored under.
    vectors
        An array or a `.npy` file, of the shape (row, dim) or (layer, row, dim), with a row for each word or each
        sentence of the corpus (the keyword `data`), in order. For a corpus that comes in splits, it can be a dict of
        such arrays by split. Or one or more HDF5 files that the toolkit NeuroX wrote.
    layers
        The numbers of the layers that they hold. By default they are numbered from 0.
    pooling
        The name of the pooling (how subwords were made into one vector) to store them under.
        By default `first` for words, and `mean` for sentences.
    study, store, quiet
        As in `extract`.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The plan, as `extract` gives it.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from probestore import api
    >>> data = pd.DataFrame({"text": ["Habari za asubuhi", "Asante sana", "Karibu tena"], "split": "test"})
    >>> plan = api.import_vectors("fasttext", np.eye(3), data=data, corpus="greetings", language="swa")
    >>> plan["model"].tolist()  # A sentence task's baseline is stored beside them.
    ['fasttext', 'untrained-bilstm']
    """
    from probestore.extract.imported import importing

    if not isinstance(name, str) or not name.strip() or "=" in name:
        raise ProbestoreError('Give the vectors a name with no =, as in import_vectors("fasttext", vectors, data=…).')
    with running("import-vectors", study, settings, quiet, store) as loaded_study:
        repository = open_for_writing(store)
        return importing.import_vectors(loaded_study, repository, name.strip(), vectors, parse_layers(layers), pooling)


@document_settings
def embed(
    texts: str | Iterable[str] | Iterable[Iterable[str]],
    *,
    study: StudySource = None,
    store: Location = "features",
    quiet: bool = False,
    **settings: Unpack[setting_groups.EmbedKeywords],
) -> "xr.DataArray":
    """Run one model on new text, and give vectors like the stored ones. Nothing is written.

    Parameters
    ----------
    texts
        A list of words for each sentence, which gives word vectors; or strings, which give sentence vectors.
    study, quiet
        As in `extract`.
    store
        If this store exists, `model` can be the name of a model in it, and a model from the Hugging Face Hub is run at
        the revision that gave the stored vectors.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    xarray.DataArray
        As `Store.words` or `Store.sentences` gives it: float32, of the shape (layer, word or sentence, dim), and
        under the same default pooling.

    Examples
    --------
    >>> from probestore import api
    >>> vectors = api.embed([["Mtoto", "anasoma", "kitabu"]], model="./bert", layers="0,2")
    >>> vectors.sizes["layer"], vectors.sizes["word"]
    (2, 3)
    """
    from probestore.extract import embedding

    with running("embed", study, settings, quiet) as loaded_study:
        return embedding.embed(loaded_study, Repository(locate_store(store)), texts)

"""`Reader`: the queries that users make of a store, for hidden states, scores, predictions and other tables.

A store is the folder of vectors and results, and a `Repository` reads it. `probestore.Store` is a subclass of `Reader`
that accepts other spellings of names, and adds the method `probe`. Users meet this class through it, so the docstrings
of the public methods here are the users' reference. In the private code, a group is the vectors of one model on one
split, a result is what an analysis stored for one model, language and layer, and a declaration is what an analysis says
about itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import singular_or_plural
from probestore.declarations.declaration import Declaration
from probestore.store import extraction_settings, set_aside
from probestore.store.name_lookup import Where, has_condition
from probestore.store.query import audit_rows, score_tables, vector_queries
from probestore.store.query.best_layer import best_results
from probestore.store.repository import Repository
from probestore.store.results.result import MIXED, SAMPLED, SCORES, StoredResult
from probestore.store.vectors.groups import GroupKey, warn_of_outdated

if TYPE_CHECKING:
    import dask.dataframe as dd
    import xarray as xr

_KEY_COLUMNS = [entry.name for entry in fields(GroupKey)]  # model, corpus, language, split, unit and pooling.
P = ParamSpec("P")
R = TypeVar("R")


def _at_one_moment(method: Callable[Concatenate["Reader", P], R]) -> Callable[Concatenate["Reader", P], R]:
    """Make a method see the store as it is at one moment, even while other processes write to it."""

    @wraps(method)
    def run(self: "Reader", /, *arguments: P.args, **keywords: P.kwargs) -> R:
        def query(fixed_repository: Repository) -> R:
            return method(Reader(fixed_repository), *arguments, **keywords)

        return self._repository.at_one_moment(query)

    return run


class Reader:
    """Answers queries on the store that `repository` has opened. It never writes, and takes no lock."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.path = repository.path

    # What the store holds.

    def catalog(self) -> pd.DataFrame:
        """List the hidden states that are stored.

        Returns
        -------
        pandas.DataFrame
            A row for each `model`, `corpus`, `language`, `split`, `unit` and `pooling`. It gives the stored `layers`,
            the number of `rows`, the width `dim`, the `dtype` on disk, the `precision` that the model ran in, the
            model's `revision`, the kind of untrained `baseline` if it is one, and the size in `bytes`.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> catalog = store.catalog()
        >>> catalog.loc[catalog["model"] == "bert", "language"].unique().tolist()
        ['eng', 'fra', 'swa']
        """
        columns = [*_KEY_COLUMNS, "layers", "rows", "dim", "dtype", "precision", "revision", "baseline", "bytes"]
        rows = []
        for group in self._repository.groups():
            if not group.layers:
                continue
            row = {
                **vars(group.key),
                "layers": tuple(sorted(group.layers)),
                "rows": group.rows,
                "dim": group.dim,
                "dtype": group.dtype,
                "precision": group.provenance.precision,
                "revision": group.identity.get("revision", ""),
                "baseline": group.provenance.baseline,
                "bytes": group.size,
            }
            rows.append(row)
        return pd.DataFrame(rows, columns=columns)

    @_at_one_moment
    def set_aside(self) -> pd.DataFrame:
        """List what is kept on disk but not shown, because its name now stands for something new.

        `api.restore` brings it back, and `api.prune` deletes it.

        Returns
        -------
        pandas.DataFrame
            A row for each `model`, `corpus` and `reason`. It gives the `languages`, the number of `groups` of vectors,
            the number of results (`cells`), their `bytes`, and the hashes of the `versions` that `api.restore` takes.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> list(store.set_aside().columns)
        ['model', 'corpus', 'reason', 'languages', 'groups', 'cells', 'bytes', 'versions']
        """
        return set_aside.find(self._repository).table()

    def pruned(self) -> pd.DataFrame:
        """List the hidden states that were deleted to free the disk, while their results were kept.

        Returns
        -------
        pandas.DataFrame
            Rows that are named as in `catalog`. Each gives the `layers` that are gone, their `bytes`, and as `settings`
            the name of the TOML file, in the store's folder `settings`, that makes them again.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> list(store.pruned().columns)
        ['model', 'corpus', 'language', 'split', 'unit', 'pooling', 'layers', 'revision', 'bytes', 'settings']
        """
        columns = [*_KEY_COLUMNS, "layers", "revision", "bytes", "settings"]
        versions = self._repository.versions
        rows = []
        for group in self._repository.groups():
            if not group.pruned:
                continue
            row = {
                **vars(group.key),
                "layers": tuple(group.pruned),
                "revision": group.weights.revision,
                "bytes": group.layer_bytes * len(group.pruned),
                "settings": extraction_settings.find_current_file(self.path, versions, group),
            }
            rows.append(row)
        return pd.DataFrame(rows, columns=columns)

    def tasks(self) -> list[str]:
        """List the probing tasks and other analyses that have results in the store.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> "pos" in store.tasks()
        True
        """
        return self._repository.tasks()

    def declaration(self, task: str) -> Declaration:
        """Return what a task's analysis says about itself: its version, dimensions, metrics and views.

        Parameters
        ----------
        task
            One of the names that `tasks` lists.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> "accuracy" in [metric.name for metric in store.declaration("pos").metrics]
        True
        """
        return self._repository.resolve_task(task)

    # Hidden states.

    @singular_or_plural
    @_at_one_moment
    def words(
        self,
        model: str | None = None,
        corpus: str | None = None,
        language: str | None = None,
        split: str | None = None,
        pooling: str | None = None,
        layer: int | Sequence[int] | None = None,
        **labels: Any,
    ) -> "xr.DataArray":
        """Return the hidden states of one split's words, in corpus order. They are read only when computed.

        Parameters
        ----------
        model, corpus, language, split
            Which hidden states. Each can be left out if only one is stored.
        pooling
            How a word's subwords were pooled. By default `first`, or `last` for a decoder, if that is stored.
        layer
            The layers to keep, where 0 is the embedding output. By default, all that are stored.
        **labels
            Keep only the words with these values, such as ``Number="Plur"`` or ``text=["na", "ya"]``.

        Returns
        -------
        xarray.DataArray of float32, shape (layer, word, dim)
            Its coordinates include `text`, `sentence`, the labels, and `empty`, which marks words that gave no token.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> words = store.words("bert", language="eng", split="test")
        >>> words.dims
        ('layer', 'word', 'dim')
        >>> words.sel(layer=2).to_numpy().shape
        (365, 32)
        """
        where = {"model": model, "corpus": corpus, "language": language, "split": split}
        return vector_queries.query_array(self._repository, "word", where, pooling, layer, labels)

    @singular_or_plural
    @_at_one_moment
    def sentences(
        self,
        model: str | None = None,
        corpus: str | None = None,
        language: str | None = None,
        split: str | None = None,
        pooling: str | None = None,
        layer: int | Sequence[int] | None = None,
        **labels: Any,
    ) -> "xr.DataArray":
        """Return the hidden states of one split's sentences, in corpus order. They are read only when computed.

        Parameters
        ----------
        model, corpus, language, split
            Which hidden states. Each can be left out if only one is stored.
        pooling
            How a sentence's tokens were pooled. By default `mean`, if that is stored.
        layer
            The layers to keep, where 0 is the embedding output. By default, all that are stored.
        **labels
            Keep only the sentences with these values in a column of labels, or in `id` or `text`. Of several labels,
            any one may match.

        Returns
        -------
        xarray.DataArray of float32, shape (layer, sentence, dim)
            Its coordinates include `text`, `empty`, the labels, and `id`, which translations share.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> store.sentences("bert", language="fra", split="test", layer=2).shape
        (1, 30, 32)
        """
        where = {"model": model, "corpus": corpus, "language": language, "split": split}
        return vector_queries.query_array(self._repository, "sentence", where, pooling, layer, labels)

    @singular_or_plural
    @_at_one_moment
    def language_vectors(
        self,
        model: str | None = None,
        corpus: str | None = None,
        language: str | Sequence[str] | None = None,
        split: str | None = None,
        pooling: str | None = None,
        layer: int | Sequence[int] | None = None,
    ) -> "xr.DataArray":
        """Return each language's vector at each layer: the mean of its stored sentence vectors.

        `probestore steer` adds the difference of two of these to a layer, unless it must hold out half of the split.

        Parameters
        ----------
        model, corpus
            Which hidden states. Each can be left out if only one is stored.
        language
            One name or several. By default, all that are stored.
        split
            The split to average. By default `train` or, if none is stored, the only one that is.
        pooling
            How a sentence's tokens were pooled. By default `mean`, if that is stored.
        layer
            The layers to keep, where 0 is the embedding output. By default, all that every language has.

        Returns
        -------
        xarray.DataArray of float32, shape (layer, language, dim)
            Its coordinate `sentences` counts what each mean is taken over.

        Examples
        --------
        >>> import probestore
        >>> vectors = probestore.open_store("features").language_vectors("bert")
        >>> direction = vectors.sel(language="fra", layer=2) - vectors.sel(language="eng", layer=2)
        >>> direction.shape
        (32,)
        """
        where = {"model": model, "corpus": corpus, "language": language, "split": split}
        return vector_queries.query_language_vectors(self._repository, where, pooling, layer)

    @singular_or_plural
    @_at_one_moment
    def frame(
        self,
        model: str | None = None,
        layer: int | None = None,
        corpus: str | Sequence[str] | None = None,
        language: str | Sequence[str] | None = None,
        split: str | Sequence[str] | None = None,
        unit: str | None = None,
        pooling: str | None = None,
        **labels: Any,
    ) -> "dd.DataFrame":
        """Return one layer of one model across corpora, languages and splits. It is read only when computed.

        Parameters
        ----------
        model, layer
            Which model, and which of its layers. Each can be left out if only one is stored.
        corpus, language, split
            One name or several. By default, all that are stored.
        unit
            `word` or `sentence`. By default `word`, if words are stored. For pairs, `first_text` or `second_text` gives
            the vectors of that text alone.
        pooling
            By default the same as for `words` or `sentences`.
        **labels
            Keep only the rows with these values, such as ``Number="Plur"``.

        Returns
        -------
        dask.dataframe.DataFrame
            The columns `corpus`, `language`, `split`, `row`, `text`, the labels, and `dim_0`, `dim_1`, ….

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> frame = store.frame("bert", layer=2, split="test", unit="sentence").compute()
        >>> frame["language"].value_counts().to_dict()
        {'eng': 30, 'fra': 30, 'swa': 30}
        """
        where = {"model": model, "corpus": corpus, "language": language, "split": split}
        return vector_queries.query_frame(self._repository, unit, where, pooling, layer, labels)

    # Results.

    @singular_or_plural
    @_at_one_moment
    def results(self, task: str, best: bool = False, by: str | None = None, **where: Any) -> pd.DataFrame:
        """Return a task's scores in long form: one row for each score, averaged over seeds.

        Parameters
        ----------
        task
            One of the names that `tasks` lists. It can also be an analysis, whose settings then select among its
            results.
        best
            Keep only the layer and the pooling that are best on dev. If `layer` is given, choose among those layers.
            Each pooling that `pooling` names keeps its own best layer. The rows are then those of test, unless `split`
            names others, and of probes trained on all of train, unless `train_sentences` gives the size of a subset.
        by
            A metric to choose that layer by on dev, in place of the task's rule. It implies `best`.
        **where
            Keep only the rows with these values, such as ``language="isiXhosa"``.

        Returns
        -------
        pandas.DataFrame
            Columns that say what was scored, such as `model`, `language`, `layer` and `split`, and then `metric`,
            `value`, the bounds `low` and `high` of its confidence interval, and the number of examples `n`.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> scores = store.results("pos", best=True, model="bert", metric="accuracy")
        >>> scores[["model", "language", "split", "metric"]]
          model language split    metric
        0  bert      eng  test  accuracy
        1  bert      fra  test  accuracy
        2  bert      swa  test  accuracy
        """
        repository = self._repository
        declaration, where = repository.resolve_query(task, where)
        if declaration.from_figures:  # The audit, whose rows are statistics that extraction recorded.
            return repository.filter(self._audit_table(declaration), where, declaration)
        best = best or bool(by)
        each_pooling = has_condition(where, "pooling")
        entries, row_conditions = repository.select_scores(declaration, where, with_samples=not best)
        every_split = has_condition(row_conditions, "split")
        rows = score_tables.score_table(entries, declaration, best, every_split, by or "", each_pooling)
        return repository.filter(rows, row_conditions, declaration)

    @singular_or_plural
    @_at_one_moment
    def predictions(self, task: str, **where: Any) -> pd.DataFrame:
        """Return a probe's predictions beside the words, mentions or sentences that they are for.

        Parameters
        ----------
        task
            A probing task.
        **where
            Keep only the rows with these values, such as those of `model`, `language`, `layer`, `seed` and `split`.
            With no `layer`, the predictions are those of the layer that `results` shows as the best.

        Returns
        -------
        pandas.DataFrame
            The columns `row` (the position in `words`), `sentence`, `text`, `gold` and `predicted`. For words and
            mentions there are also `seen`, which says whether it is in train, and the control task's (random) labels.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> predictions = store.predictions("pos", model="bert", language="eng", split="test")
        >>> errors = predictions[predictions["gold"] != predictions["predicted"]]
        >>> list(errors[["text", "gold", "predicted"]].columns)
        ['text', 'gold', 'predicted']
        """
        repository = self._repository
        declaration, where = repository.resolve_query(task, where)
        names_layers = has_condition(where, "layer")
        each_pooling = has_condition(where, "pooling")
        scores, row_conditions = repository.select_scores(declaration, where)
        if not names_layers:
            scores = best_results(scores, declaration, each_pooling)
        fits = []  # The stored predictions of each seed of each score.
        for score in scores:
            fits += [score.read_dependency(self.path, address) for address in score.notes.fits]
        if not fits:
            raise ProbestoreError(
                f"No {declaration.name} predictions are stored. Run `probestore analyse` for a probing task."
            )
        score_tables.warn_of_other_methods(scores, declaration)
        # `fit_part` names the table of predictions.
        rows = score_tables.gather(fits, declaration.fit_part, declaration)
        return repository.filter(rows, row_conditions, declaration)

    @singular_or_plural
    @_at_one_moment
    def table(self, task: str, name: str, best: bool = False, **where: Any) -> pd.DataFrame:
        """Return one of the further tables that an analysis stores, such as UMAP's points. docs/queries.md lists them.

        Parameters
        ----------
        task
            One of the names that `tasks` lists, or an analysis.
        name
            One of the names that `tables` lists for the task.
        best
            Keep only the layer and the pooling that are best on dev, as in `results`.
        **where
            Keep only the rows with these values, such as ``model="bert"``.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> table = store.table("pos", "scores", model="bert", layer=2)
        >>> table["language"].unique().tolist()
        ['eng', 'fra', 'swa']
        """
        repository = self._repository
        declaration, where = repository.resolve_query(task, where)
        each_pooling = has_condition(where, "pooling")
        try:
            entries = self._results_with_table(declaration, name, near=where)
            entries, row_conditions = repository.narrow_results(entries, where, declaration)
        except UnknownNameError:  # Search the whole store, so that the error lists all the names that there are.
            entries = self._results_with_table(declaration, name, near={})
            entries, row_conditions = repository.narrow_results(entries, where, declaration)
        if best:
            entries = best_results(entries, declaration, each_pooling)
        score_tables.warn_of_other_methods([entry for entry in entries if entry.result.part == SCORES], declaration)
        return repository.filter(score_tables.gather(entries, name, declaration), row_conditions, declaration)

    @_at_one_moment
    def tables(self, task: str) -> list[str]:
        """List the names of the tables that `table` can return for a task.

        Parameters
        ----------
        task
            One of the names that `tasks` lists.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> "scores" in store.tables("pos")
        True
        """
        names = set()
        for entry in self._results_of_all_parts(self._repository.resolve_task(task)):
            names.update(entry.tables)
        return sorted(names)

    def __repr__(self) -> str:
        groups = self._repository.groups()
        contents = {
            "models": [group.model for group in groups],
            "languages": [group.language for group in groups],
            "corpora": [group.corpus for group in groups],
            "results": self.tasks(),
        }
        lines = [f"<Store {self.path}>"]
        for heading, names in contents.items():
            lines.append(f"  {heading}: {join_names(names) or 'none'}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """Return what a notebook shows: the summary, and the size of the stored hidden states."""
        from html import escape

        sizes = self.catalog().groupby(["model", "corpus", "language", "unit", "pooling"])[["rows", "bytes"]].sum()
        return f"<pre>{escape(repr(self))}</pre>{sizes.to_html(max_rows=40)}"

    def _results_with_table(self, declaration: Declaration, table: str, near: Where) -> list[StoredResult]:
        """List a task's results that have a table of this name, or raise. `near` only narrows the search."""
        # A table is most often in the part (the kind of result) of the same name.
        entries = self._repository.results(declaration.name, table, near)
        if not entries:
            entries = self._results_of_all_parts(declaration, near)
        with_table = [entry for entry in entries if table in entry.tables]
        if with_table:
            return with_table
        stored_names = set()
        for entry in entries:
            stored_names.update(entry.tables)
        raise UnknownNameError.with_choices("table", table, sorted(stored_names))

    def _results_of_all_parts(self, declaration: Declaration, near: Where | None = None) -> list[StoredResult]:
        """List a task's results of every kind but three.

        Those are predictions, scores from subsets of train, and scores that take each fold of a cross-validation at its
        own best layer.
        """
        entries = []
        for part in self._repository.parts(declaration.name):
            if part not in (declaration.fit_part, SAMPLED, MIXED):
                entries += self._repository.results(declaration.name, part, near)
        return entries

    def _audit_table(self, declaration: Declaration) -> pd.DataFrame:
        """Return, as a table of scores, the statistics of tokenizers and corpora that extraction recorded."""
        # Groups that differ only in pooling share a `pass_key` and have the same token counts, so one stands for all.
        group_by_pass = {group.pass_key: group for group in self._repository.groups() if not group.provenance.baseline}
        if not group_by_pass:
            raise ProbestoreError(f"There are no current {declaration.name} results. Run `probestore extract`.")
        warn_of_outdated(group_by_pass.values())
        rows = []
        table_by_split = {}
        for key, group in group_by_pass.items():
            rows += audit_rows.figure_rows(declaration.name, asdict(key), audit_rows.token_figures(group.counts))
            table_by_split[group.corpus, group.language, group.split, group.table_unit] = group.items
        for table in table_by_split.values():
            columns = {"corpus": table.corpus, "language": table.language, "split": table.split, "unit": table.unit}
            rows += audit_rows.figure_rows(declaration.name, columns, table.read_metadata(self.path).figures)
        return score_tables.tidy(pd.DataFrame(rows), declaration)

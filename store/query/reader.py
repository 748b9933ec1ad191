"""The queries that users make. `probestore.Store` is this, opened with the names that studies know."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.spellings import as_list, singular_or_plural
from probestore.declarations.declaration import Declaration
from probestore.store import extraction_settings, set_aside
from probestore.store.index import Where, is_named, wanted_values
from probestore.store.query import audit_rows, score_tables
from probestore.store.query.best_layer import best_results
from probestore.store.repository import Repository
from probestore.store.results.result import MIXED, SAMPLED, SCORES, StoredResult
from probestore.store.vectors.groups import Group, GroupKey, shared_layers, warn_of_outdated

if TYPE_CHECKING:
    import dask.dataframe as dd
    import xarray as xr

_POOLINGS = ("first", "last", "mean")
_DECODER_POOLINGS = ("last", "mean", "first")
P = ParamSpec("P")
R = TypeVar("R")


def _query(method: Callable[Concatenate["Reader", P], R]) -> Callable[Concatenate["Reader", P], R]:
    """Let a method see the store at one moment, whatever is written beside it."""

    @wraps(method)
    def run(self: "Reader", /, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self._repository.at_one_moment(lambda repository: method(Reader(repository), *arguments, **keywords))

    return run


def usual_pooling(stored: Sequence[str], unit: str, is_decoder: bool) -> str:
    """Return the pooling of vectors that a query takes if it names none."""
    if unit == "sentence" and "mean" in stored:
        return "mean"
    # Only a decoder's last subword has seen the rest.
    preferred = _DECODER_POOLINGS if is_decoder else _POOLINGS
    return next(name for name in (*preferred, *stored) if name in stored)


class Reader:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.path = repository.path

    def catalog(self) -> pd.DataFrame:
        """The vectors that are stored: one row for each model × corpus × language × split × unit × pooling."""
        keys = [entry.name for entry in fields(GroupKey)]
        columns = [*keys, "layers", "rows", "dim", "dtype", "precision", "revision", "baseline", "bytes"]
        described = [
            (
                *vars(group.key).values(),
                tuple(sorted(group.layers)),
                group.rows,
                group.dim,
                group.dtype,
                group.provenance.precision,
                group.identity.get("revision", ""),
                group.provenance.baseline,
                group.size,
            )
            for group in self._repository.groups()
            if group.layers
        ]
        return pd.DataFrame(described, columns=columns)

    @_query
    def set_aside(self) -> pd.DataFrame:
        """What is kept but not shown, because its name went to something new. `prune` deletes it.

        Returns
        -------
        pandas.DataFrame
            A row for each `model`, `corpus` and `reason`, with its `languages`, the number of `groups` of vectors and
            of `cells` of results, their `bytes`, and the hashes of the `versions` that `api.restore` brings back.
        """
        return set_aside.find(self._repository).table()

    def pruned(self) -> pd.DataFrame:
        """The vectors that were deleted while their results were kept.

        Returns
        -------
        pandas.DataFrame
            As `catalog` names them, with the `layers` that are gone, their `bytes`, and the study file in the
            store's folder `settings` that makes them again.
        """
        columns = [*(entry.name for entry in fields(GroupKey)), "layers", "revision", "bytes", "settings"]
        versions = self._repository.versions
        described = [
            (
                *vars(group.key).values(),
                tuple(group.pruned),
                group.weights.revision,
                group.layer_bytes * len(group.pruned),
                extraction_settings.in_force(self.path, versions, group),
            )
            for group in self._repository.groups()
            if group.pruned
        ]
        return pd.DataFrame(described, columns=columns)

    @singular_or_plural
    @_query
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
        """Word vectors in corpus order, read only when computed.

        Parameters
        ----------
        model, corpus, language, split
            Which vectors.
        pooling
            By default `first`, or `last` for a decoder, if it is stored.
        layer
            The layers to keep; by default all that are stored.
        **labels
            Keep only rows with these values, such as ``Number="Plur"`` or ``text=["na", "ya"]``.

        Returns
        -------
        xarray.DataArray of float32, shape (layer, word, dim)
            With `text`, `sentence`, `empty` and the labels as coordinates.
        """
        return self._array("word", layer, labels, model, corpus, language, split, pooling)

    @singular_or_plural
    @_query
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
        """Sentence vectors, shape (layer, sentence, dim). See `words`.

        The pooling is `mean` by default, if it is stored. Translations share an `id`.
        """
        return self._array("sentence", layer, labels, model, corpus, language, split, pooling)

    @singular_or_plural
    @_query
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
        """One layer of one model across corpora, languages and splits, read only when computed.

        `unit` is `word`, the default where words are stored, or `sentence`. See `words` for the rest.

        Returns
        -------
        dask.dataframe.DataFrame
            `corpus`, `language`, `split`, `row`, `text`, the labels, and `dim_0`, `dim_1`, ….
        """
        from probestore.store.query import lazy

        found = self._one("model", self._repository.groups(model=model, corpus=corpus, language=language, split=split))
        unit = unit or max(group.unit for group in found)
        found = self._pooled(self._repository.narrow(found, vars, {"unit": unit}), pooling)
        shared = shared_layers(found)
        asked = wanted_values("layer", layer) or shared
        if len(asked) != 1:
            raise ProbestoreError(f"Say which layer: pass layer= one of {listing(shared)}.")
        chosen = self._repository.resolve("layer", asked[0], shared)
        for group in found:
            lazy.require_layers(self.path, group, [chosen])
        warn_of_outdated(found)
        return lazy.data_frame(self.path, chosen, list(zip(found, self._rows(found, labels), strict=True)))

    @singular_or_plural
    @_query
    def results(self, task: str, best: bool = False, by: str | None = None, **where: Any) -> pd.DataFrame:
        """Scores in long form, one row for each, averaged over seeds.

        Parameters
        ----------
        task
            One of those that `tasks` lists, or an analysis, whose settings then choose among its dimensions.
        best
            Keep only the layer and the pooling that are best on dev, among the layers that `layer` names if it is
            given. Each pooling that `pooling` names keeps its own best layer.
            Its rows are those of test, unless `split` names others, and of the whole of train, unless
            `train_sentences` names samples.
        by
            A metric to choose that layer by on dev, in place of the task's rule. It implies `best`.
        **where
            Keep only rows with these values, such as ``language="isiXhosa"``.
        """
        declaration, where = self._repository.resolve_question(task, where)
        if declaration.from_figures:
            return self._repository.filter(self._recorded_figures(declaration), where, declaration)
        each_pooling = is_named(where, "pooling")
        entries, where = self._repository.results_where(declaration, where, with_samples=not (best or by))
        rows = score_tables.score_table(
            entries, declaration, best or bool(by), is_named(where, "split"), by or "", each_pooling
        )
        return self._repository.filter(rows, where, declaration)

    @singular_or_plural
    @_query
    def predictions(self, task: str, **where: Any) -> pd.DataFrame:
        """A probe's predictions beside the words, mentions or sentences that they are for.

        Parameters
        ----------
        task
            A probing task.
        **where
            Such as `model`, `language`, `layer`, `seed` and `split`. With no `layer`, those that `results`
            shows as the best.

        Returns
        -------
        pandas.DataFrame
            `row` (the position in `words`), `sentence`, `text`, `gold`, `predicted` and, for words
            and mentions, `seen` (in train) and the control's labels.
        """
        declaration, where = self._repository.resolve_question(task, where)
        names_layers, each_pooling = is_named(where, "layer"), is_named(where, "pooling")
        scored, where = self._repository.results_where(declaration, where)
        chosen = scored if names_layers else best_results(scored, declaration, each_pooling)
        fits = [entry.made_from(self.path, address) for entry in chosen for address in entry.notes.fits]
        if not fits:
            raise ProbestoreError(
                f"No {declaration.name} predictions are stored. Run `probestore analyse` for a probing task."
            )
        score_tables.warn_of_other_methods(chosen, declaration)
        return self._repository.filter(score_tables.gather(fits, declaration.fit_part, declaration), where, declaration)

    @singular_or_plural
    @_query
    def table(self, task: str, name: str, best: bool = False, **where: Any) -> pd.DataFrame:
        """A further table of an analysis, such as UMAP's points; docs/queries.md lists them.

        Parameters
        ----------
        task, best, **where
            As in `results`.
        name
            One of those that `tables` lists.
        """
        declaration, where = self._repository.resolve_question(task, where)
        each_pooling = is_named(where, "pooling")
        try:
            entries, where = self._repository.narrow_results(
                self._holding(declaration, name, where), where, declaration
            )
        except UnknownNameError:  # Again on every partition, so that the error lists all that there is.
            entries, where = self._repository.narrow_results(self._holding(declaration, name, {}), where, declaration)
        chosen = best_results(entries, declaration, each_pooling) if best else entries
        score_tables.warn_of_other_methods([entry for entry in chosen if entry.result.part == SCORES], declaration)
        return self._repository.filter(score_tables.gather(chosen, name, declaration), where, declaration)

    @_query
    def tables(self, task: str) -> list[str]:
        """The names that `table` takes for a task."""
        return sorted(
            {name for entry in self._with_tables(self._repository.resolve_task(task)) for name in entry.tables}
        )

    def declaration(self, task: str) -> Declaration:
        """What a task's analysis says about itself: its version, dimensions, metrics and views."""
        return self._repository.resolve_task(task)

    def tasks(self) -> list[str]:
        """The analyses that have left something in the store."""
        return self._repository.tasks()

    def __repr__(self) -> str:
        found = self._repository.groups()
        names = {f"{kind}s": [getattr(group, kind) for group in found] for kind in ("model", "language")}
        names |= {"corpora": [group.corpus for group in found], "results": self.tasks()}
        return "\n".join([f"<Store {self.path}>", *(f"  {k}: {listing(v) or 'none'}" for k, v in names.items())])

    def _repr_html_(self) -> str:
        from html import escape

        sizes = self.catalog().groupby(["model", "corpus", "language", "unit", "pooling"])[["rows", "bytes"]].sum()
        return f"<pre>{escape(repr(self))}</pre>{sizes.to_html(max_rows=40)}"

    def _holding(self, declaration: Declaration, table: str, near: Where) -> list[StoredResult]:
        entries = self._repository.results(declaration.name, table, near) or self._with_tables(declaration, near)
        if holding := [entry for entry in entries if table in entry.tables]:
            return holding
        raise UnknownNameError.among("table", table, sorted({name for entry in entries for name in entry.tables}))

    def _with_tables(self, declaration: Declaration, near: Where | None = None) -> list[StoredResult]:
        others = (declaration.fit_part, SAMPLED, MIXED)
        parts = [part for part in self._repository.parts(declaration.name) if part not in others]
        return [entry for part in parts for entry in self._repository.results(declaration.name, part, near)]

    def _recorded_figures(self, declaration: Declaration) -> pd.DataFrame:
        passes = {group.pass_key: group for group in self._repository.groups() if not group.provenance.baseline}
        if not passes:
            raise ProbestoreError(f"There are no current {declaration.name} results. Run `probestore extract`.")
        warn_of_outdated(passes.values())
        rows, texts = [], {}
        for key, group in passes.items():
            rows += audit_rows.figure_rows(declaration.name, asdict(key), audit_rows.token_figures(group.counts))
            texts[group.corpus, group.language, group.split, group.unit] = group.items
        for items in texts.values():
            place = {"corpus": items.corpus, "language": items.language, "split": items.split, "unit": items.unit}
            rows += audit_rows.figure_rows(declaration.name, place, items.about(self.path).figures)
        return score_tables.tidy(pd.DataFrame(rows), declaration)

    def _one(self, kind: str, found: list[Group]) -> list[Group]:
        if kind == "model":
            found = [group for group in found if not group.provenance.baseline] or found
        names = {getattr(group, kind) for group in found}
        if not names:
            raise ProbestoreError(f"{self.path} holds no vectors. Run `probestore extract` first.")
        if len(names) > 1:
            raise ProbestoreError(f"Say which {kind}: pass {kind}= one of {listing(sorted(names))}.")
        return found

    def _pooled(self, found: list[Group], pooling: str | None) -> list[Group]:
        default = usual_pooling(
            [group.pooling for group in found], found[0].unit, found[0].provenance.model_info.decoder
        )
        return self._repository.narrow(found, vars, {"pooling": as_list(pooling) or default})

    def _rows(self, found: Iterable[Group], labels: dict[str, Any]) -> list[pd.DataFrame]:
        from probestore.store.query.lazy import labelled_rows

        wanted = {column: as_list(values) for column, values in labels.items()}
        tables = [labelled_rows(self.path, group, wanted) for group in found]
        for column in wanted:
            if not any(column in table for table in tables):
                raise UnknownNameError.among("label column", column, (name for table in tables for name in table))
        return tables

    def _array(self, unit: str, layer: Any, labels: dict[str, Any], *names: str | None) -> "xr.DataArray":
        from probestore.store.query import lazy

        model, corpus, language, split, pooling = names
        found = self._repository.groups(unit=unit, model=model, corpus=corpus, language=language, split=split)
        for kind in ("model", "corpus", "language", "split"):
            found = self._one(kind, found)
        (group,) = self._one("pooling", self._pooled(found, pooling))
        asked = [
            self._repository.resolve("layer", number, group.known_layers) for number in wanted_values("layer", layer)
        ]
        layers = asked or sorted(group.layers) or group.pruned
        lazy.require_layers(self.path, group, layers)
        warn_of_outdated([group])
        return lazy.data_array(self.path, group, layers, *self._rows([group], labels))

"""The object that users query."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from probestore.errors import ProbestoreError, UnknownNameError, listing
from probestore.store import cells, figures, results
from probestore.store.groups import KEY, Group
from probestore.store.index import Index, Resolver, as_list
from probestore.store.items import Items

if TYPE_CHECKING:
    import dask.dataframe as dd
    import xarray as xr

_POOLINGS = ("first", "last", "mean")


class Store:
    """A folder of vectors and results. Get one from `probestore.open_store`.

    Wherever a call takes a model, language or other name, it may be left out if only one fits.
    """

    def __init__(self, path: str | Path, resolve: Resolver) -> None:
        self._index = Index(path, resolve)
        self.path = self._index.path

    def catalog(self) -> pd.DataFrame:
        """What is stored: one row for each model × corpus × language × split × unit × pooling."""
        columns = [*KEY, "layers", "rows", "dim", "dtype", "precision", "revision", "baseline", "bytes"]
        described = [
            (
                *group.key,
                tuple(sorted(group.layers)),
                group.rows,
                group.dim,
                group.dtype,
                group.provenance.get("precision", ""),
                group.identity.get("revision", ""),
                group.provenance.get("baseline", ""),
                group.layer_bytes * len(group.layers),
            )
            for group in self._index.groups()
        ]
        return pd.DataFrame(described, columns=columns)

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
            By default `first`, if it is stored.
        layer
            The layers to keep; by default all that are stored.
        **labels
            Keep only rows with these values, such as ``pos="VERB"`` or ``text=["na", "ya"]``.

        Returns
        -------
        xarray.DataArray of float32, shape (layer, word, dim)
            With `text`, `sentence`, `empty` and the labels as coordinates.
        """
        return self._array("word", layer, labels, model, corpus, language, split, pooling)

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
        """Sentence vectors, shape (layer, sentence, dim). See `words`; translations share an `id`."""
        return self._array("sentence", layer, labels, model, corpus, language, split, pooling)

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
        from probestore.store import lazy

        found = self._one("model", self._index.groups(model=model, corpus=corpus, language=language, split=split))
        unit = unit or max(group.unit for group in found)
        found = self._pooled(self._index.narrow(found, vars, unit=unit), pooling)
        shared = sorted(set.intersection(*(set(group.layers) for group in found)))
        if layer is None and len(shared) != 1:
            raise ProbestoreError(f"Say which layer: pass layer= one of {listing(shared)}.")
        chosen = shared[0] if layer is None else self._index.resolve("layer", layer, shared)
        return lazy.data_frame(self.path, chosen, list(zip(found, self._rows(found, labels), strict=True)))

    def results(self, task: str, best: bool = False, **where: Any) -> pd.DataFrame:
        """Scores in long form, one row for each, averaged over seeds.

        Parameters
        ----------
        task
            Such as `pos` or `language`; `tasks` lists them.
        best
            Keep only the test rows of the layer that was best on dev.
        **where
            Keep only rows with these values, such as ``language="isiXhosa"``.
        """
        task = self._index.resolve_task(task)
        if task == "audit":
            rows = self._recorded_figures()
        else:
            entries = self._index.cells(task, "scores")
            if not entries:
                raise ProbestoreError(f"There are no current {task} results. Run `probestore analyse --task {task}`.")
            rows = results.best_rows(entries) if best else results.gather(entries, "scores")
        return self._index.filter(results.tidy(rows), where)

    def predictions(self, task: str, **where: Any) -> pd.DataFrame:
        """A probe's predictions beside the words, mentions or sentences that they are for.

        Parameters
        ----------
        task
            A probing task.
        **where
            Such as `model`, `language`, `layer`, `seed` and `split`. With no `layer`, the best on dev.

        Returns
        -------
        pandas.DataFrame
            `row` (the position in `words`), `sentence`, `text`, `gold`, `predicted` and, for words
            and mentions, `seen` (in train) and the control's labels.
        """
        task = self._index.resolve_task(task)
        scored = self._index.cells(task, "scores")
        slots = {name: where.pop(name) for name in list(where) if any(name in e.cell.slot for e in scored)}
        scored = self._index.narrow(scored, lambda entry: entry.cell.slot, **slots)
        chosen = scored if slots.get("layer") is not None else results.best_cells(scored)
        fits = [cells.read_cell(self.path / address) for entry in chosen for address in entry.notes.get("fits", [])]
        if not fits:
            raise ProbestoreError(f"No {task} predictions are stored. Run `probestore analyse` for a probing task.")
        return self._index.filter(results.gather(fits, "predictions"), where)

    def table(self, task: str, name: str, best: bool = False, **where: Any) -> pd.DataFrame:
        """A further table of an analysis, such as ``table("language", "umap")``; docs/queries.md lists them."""
        task = self._index.resolve_task(task)
        entries = self._index.cells(task, name) or self._index.cells(task, "scores")
        if not any(name in entry.tables for entry in entries):
            raise UnknownNameError.among("table", name, self.tables(task))
        chosen = results.best_cells(entries) if best else entries
        return self._index.filter(results.gather(chosen, name), where)

    def tables(self, task: str) -> list[str]:
        """The names that `table` takes for a task."""
        task = self._index.resolve_task(task)
        parts = (part for part in cells.parts(self.path, task) if part not in ("predictions", "samples"))
        return sorted({name for part in parts for entry in self._index.cells(task, part) for name in entry.tables})

    def tasks(self) -> list[str]:
        """The analyses that have left something in the store."""
        return cells.tasks(self.path)

    def __repr__(self) -> str:
        found = self._index.groups()
        names = {f"{kind}s": [getattr(group, kind) for group in found] for kind in ("model", "language")}
        names |= {"corpora": [group.corpus for group in found], "results": self.tasks()}
        return "\n".join([f"<Store {self.path}>", *(f"  {k}: {listing(v) or 'none'}" for k, v in names.items())])

    def _repr_html_(self) -> str:
        from html import escape

        sizes = self.catalog().groupby(["model", "corpus", "language", "unit", "pooling"])[["rows", "bytes"]].sum()
        return f"<pre>{escape(repr(self))}</pre>{sizes.to_html(max_rows=40)}"

    def _recorded_figures(self) -> pd.DataFrame:
        rows = []
        found = {group.key[:5]: group for group in self._index.groups() if not group.provenance.get("baseline")}
        for key, group in found.items():
            rows += figures.rows(dict(zip(KEY, key, strict=False)), figures.ratios(group.counts))
        tables: dict[tuple[str, ...], Items] = {key[1:]: group.items for key, group in found.items()}
        for key, items in tables.items():
            rows += figures.rows(dict(zip(KEY[1:], key, strict=False)), items.about(self.path)["figures"])
        return pd.DataFrame(rows)

    def _one(self, kind: str, found: list[Group]) -> list[Group]:
        if kind == "model":
            found = [group for group in found if not group.provenance.get("baseline")] or found
        names = {getattr(group, kind) for group in found}
        if not names:
            raise ProbestoreError(f"{self.path} holds no vectors. Run `probestore extract` first.")
        if len(names) > 1:
            raise ProbestoreError(f"Say which {kind}: pass {kind}= one of {listing(sorted(names))}.")
        return found

    def _pooled(self, found: list[Group], pooling: str | None) -> list[Group]:
        stored = [group.pooling for group in found]
        default = next(name for name in (*_POOLINGS, *stored) if name in stored)
        return self._index.narrow(found, vars, pooling=pooling or default)

    def _rows(self, found: Iterable[Group], labels: dict[str, Any]) -> list[pd.DataFrame]:
        from probestore.store.lazy import labelled_rows

        wanted = {column: as_list(values) for column, values in labels.items()}
        tables = [labelled_rows(self.path, group, wanted) for group in found]
        for column in wanted:
            if not any(column in table for table in tables):
                raise UnknownNameError.among("label column", column, (name for table in tables for name in table))
        return tables

    def _array(self, unit: str, layer: Any, labels: dict[str, Any], *names: str | None) -> "xr.DataArray":
        from probestore.store import lazy

        model, corpus, language, split, pooling = names
        found = self._index.groups(unit=unit, model=model, corpus=corpus, language=language, split=split)
        for kind in KEY[:4]:
            found = self._one(kind, found)
        (group,) = self._pooled(found, pooling)
        layers = sorted(group.layers)
        if layer is not None:
            layers = [self._index.resolve("layer", number, layers) for number in as_list(layer)]
        return lazy.data_array(self.path, group, layers, *self._rows([group], labels))

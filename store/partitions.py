"""Partitions: the folders <model>/<corpus>/<language> in which groups and results stand, so that a query opens few."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.store import files
from probestore.store.hashing import slug

LEVELS = ("model", "corpus", "language")
_NONE = "_"  # For a result that lacks the dimension. No name has this as its slug.

# (kind, name, names present) -> the name present that was meant.
Resolver = Callable[[str, Any, Sequence[Any]], Any]


def partition(top: Path, model: str, corpus: str, language: str) -> Path:
    return top.joinpath(*(slug(name) if name else _NONE for name in (model, corpus, language)))


@dataclass(frozen=True)
class Search:
    """Finds the partitions that may hold some names. It can give too many, but never too few."""

    names: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # By level; with none, any name.
    resolve: Resolver | None = None  # Without one, names are exact.

    def under(self, top: Path, is_leaf: Callable[[str], object] = lambda name: False) -> Iterator[Path]:
        """`is_leaf` tells the names in `top` that are no partitions."""
        models = files.folders_in(top, lambda name: not (files.is_clutter(name) or is_leaf(name)))
        for model in self._chosen("model", models):
            for corpus in self._chosen("corpus", files.folders_in(model)):
                yield from self._chosen("language", files.folders_in(corpus))

    def _chosen(self, level: str, folders: list[Path]) -> list[Path]:
        if not (names := self.names.get(level)):
            return folders
        present, chosen = [folder.name for folder in folders], {_NONE}
        for name in names:
            exact = slug(str(name))
            chosen |= {exact} if exact in present else {own for own in present if self._may_hold(level, name, own)}
        return [folder for folder in folders if folder.name in chosen]

    def _may_hold(self, level: str, name: Any, folder: str) -> bool:
        if self.resolve is None:
            # A disk that ignores letter case keeps the spelling that came first.
            return folder.casefold() == slug(name).casefold()
        if "~" in folder:  # Such a slug does not tell its name.
            return True
        try:
            self.resolve(level, name, [folder.replace("--", "/")])
        except ProbestoreError:
            return False
        return True


EVERYWHERE = Search()

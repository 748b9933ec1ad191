"""Find the partitions of a store: the folders <model>/<corpus>/<language> in which vectors and results are kept.

Because of this layout, a query that names a model, corpus or language opens only the folders that can hold it. A
"level" is one of those three. Each folder is named by `slug`, which makes a name safe for any file system.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probestore.common.errors import suppress_unless_unreadable
from probestore.store import files
from probestore.store.hashing import slug

LEVELS = ("model", "corpus", "language")
_NO_NAME = "_"  # The folder for a result that has no model, corpus or language. No name has this as its slug.

# Takes a level, a name as the user typed it and the names that are present. Returns the one that is meant, or raises.
Resolver = Callable[[str, Any, Sequence[Any]], Any]


def partition_folder(top: Path, model: str, corpus: str, language: str) -> Path:
    """Return the partition under `top` for these names, any of which may be empty."""
    folder_names = []
    for name in (model, corpus, language):
        folder_names.append(slug(name) if name else _NO_NAME)
    return top.joinpath(*folder_names)


@dataclass(frozen=True)
class Search:
    """Finds the partitions that may hold some names. It can find too many, but never too few."""

    # The names to look for, by level. A level that is left out or has no names matches every folder.
    names: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    resolve: Resolver | None = None  # Without one, names must be exact.

    def partitions_under(self, top: Path, skip: files.NameFilter = lambda name: False) -> Iterator[Path]:
        """Yield the matching partitions under `top`. `skip` tells which folders in `top` are not those of models."""
        models = files.folders_in(top, lambda name: not (files.is_clutter(name) or skip(name)))
        for model in self._select("model", models):
            for corpus in self._select("corpus", files.folders_in(model)):
                yield from self._select("language", files.folders_in(corpus))

    def _select(self, level: str, folders: list[Path]) -> list[Path]:
        """Return those of one level's folders that may hold any of that level's names."""
        names = self.names.get(level)
        if not names:
            return folders
        folder_names = [folder.name for folder in folders]
        selected = {_NO_NAME}
        for name in names:
            exact = slug(str(name))
            if exact in folder_names:
                selected.add(exact)
            else:
                selected.update(other for other in folder_names if self._may_hold(level, name, other))
        return [folder for folder in folders if folder.name in selected]

    def _may_hold(self, level: str, name: Any, folder_name: str) -> bool:
        """Return whether a folder that is not spelt exactly as `name` may be the one that it means."""
        if self.resolve is None:
            # A disk that ignores letter case keeps the spelling that came first.
            return folder_name.casefold() == slug(name).casefold()
        if "~" in folder_name:  # This slug was shortened and hashed, so the true name cannot be read from it.
            return True
        with suppress_unless_unreadable():
            self.resolve(level, name, [folder_name.replace("--", "/")])  # `slug` wrote "/" as "--".
            return True
        return False


EVERYWHERE = Search()

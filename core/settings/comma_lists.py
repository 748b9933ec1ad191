"""Split flags and keywords such as `--language eng,swa` into their values.

A comma can also belong to a value, as in the folder `runs/lr=0.1,bs=8`. Such a value is kept whole if it is a path that
exists, or a name that the store or the study already has. A study file has real lists, and is never split.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from probestore.common.spellings import split_at_commas
from probestore.core.resources.models import path_or_glob_exists, split_name_and_source
from probestore.core.resources.template_names import split_argument, split_suffix
from probestore.core.settings import registry
from probestore.store.repository import Repository


def split_lists(keywords: Mapping[str, Any], study: Mapping[str, Any], root: Path | None) -> dict[str, Any]:
    """Return a call's keywords, with each list of names split at its commas.

    `study` has the settings that the keywords will override, and `root` is the store's folder, if there is one.
    """
    known = _KnownNames(study, keywords, root)
    tests_of_one_name = {
        "models": known.is_model,
        "tasks": known.is_task,
        "corpora": _is_path,
        "languages": known.has,
        "groups": known.has,
        "splits": known.has,
        "poolings": known.has,
    }
    split = dict(keywords)
    for name, is_one_name in tests_of_one_name.items():
        if isinstance(keywords.get(name), str | list):  # Loaded models and data stay as they are.
            split[name] = split_at_commas(keywords[name], is_one_name)
    return split


def is_one_model(text: str, root: Path) -> bool:
    """Return whether a text with a comma names one model, series or glob in the store at `root`, and not a list."""
    return _KnownNames({}, {}, root).is_model(text)


@dataclass
class _KnownNames:
    """Tells whether a text with a comma is one name. The store is read only when that is asked."""

    study: Mapping[str, Any]
    keywords: Mapping[str, Any]
    root: Path | None

    @cached_property
    def _names(self) -> set[str]:
        names: list[str] = []
        for table in ("model", "task", "group"):  # Such as `[model.NAME]`.
            names += [*self.study.get(table, {}), *self.keywords.get(table, {})]
        if self.root and Repository(self.root).exists():
            repository = Repository(self.root)
            names += [*repository.tasks(), *repository.user_tasks_by_name(), *repository.model_labels().values()]
            for model in repository.versions.models:
                names += [model, repository.versions.lineage(model).series]
            for group in repository.groups():
                names += [group.model, group.language]
        return {_compared_form(name) for name in names}

    @cached_property
    def _folders(self) -> set[Path]:
        """The folders that the store's models and training runs came from. They may have been deleted since."""
        if not (self.root and Repository(self.root).exists()):
            return set()
        repository = Repository(self.root)
        folders = set()
        for weights in repository.versions.current_models.values():
            folder = repository.folder_of(weights.folder)
            if folder:
                folders.update([folder, folder.parent])
        return folders

    def has(self, text: str) -> bool:
        """Return whether the store or the study has this name."""
        return _compared_form(text) in self._names

    def is_model(self, text: str) -> bool:
        """Return whether a text is a known model, a glob of some, or a PATH or NAME=PATH that exists or once did."""
        if self.has(text) or any(fnmatchcase(name, _compared_form(text)) for name in self._names):
            return True
        with suppress(OSError):  # A long list is too long for the name of a file.
            without_suffix, _ = split_argument(text)
            name, source = split_name_and_source(without_suffix)
            # `xlm-r,mine=PATH` is two models.
            is_folder = _is_path(source) or Path(source).expanduser().resolve() in self._folders
            return is_folder and ("," not in name or self.has(name))
        return False

    def is_task(self, text: str) -> bool:
        """Return whether a text is a known task, or reads like a column's heading, such as `price, net`."""
        names_an_analysis = any(piece.casefold() in registry.available() for piece in split_at_commas(text))
        return self.has(text) or (", " in text and not names_an_analysis)


def _compared_form(name: str) -> str:
    """Return a name in lower case, without any `+chat` or `+template`."""
    return split_suffix(str(name).strip())[0].casefold()


def _is_path(text: str) -> bool:
    with suppress(OSError):
        return path_or_glob_exists(text.strip())
    return False

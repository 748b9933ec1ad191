"""What the public calls share: loading the study, opening the store, and documenting their settings.

A *study* is a run's checked settings. A *store* is the folder of vectors and results, and a `Repository` reads and
writes one.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from probestore.analysis.engine import fingerprints
from probestore.api.store import open_repository
from probestore.common.errors import join_names
from probestore.common.messages import quietly, warn
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.keywords import keywords_of
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study, unused_settings
from probestore.extract import libraries
from probestore.store.repository import Repository, require_folder_to_write

StudySource = Location | Study | None
Call = TypeVar("Call", bound=Callable[..., Any])

_SETTINGS_ENTRY = "**settings\n    Those of docs/studies.md that apply to this call. They override the study's.\n"


def open_for_writing(store: Location, required: bool = False) -> Repository:
    """Open a store that is not at an address. Unless it is `required`, a new or empty folder will become one."""
    return open_repository(require_folder_to_write(store), required)


@contextmanager
def running(
    command: str,
    study: StudySource,
    settings: Mapping[str, Any],
    quiet: bool,
    store: Location | None = None,
    dry_run: bool = False,
) -> Iterator[Study]:
    """Yield the study for a public call, and do what every such call does before and after its work.

    Before, warn of any of the `settings` that the command does not use. After, put other libraries' settings back as
    they were, and keep the models' labels (their names in tables and figures) in the store.
    """
    # A result's path in the store gets a random mark if it depends on a user's code that has no version. The
    # `PublicCall` keeps that mark the same throughout one call.
    with quietly(quiet), libraries.restoring_settings(), fingerprints.running_call(fingerprints.PublicCall()):
        store_folder = None if store is None else require_folder_to_write(store)
        loaded_study = load_study(study, settings, command, store_folder)
        unused = [] if command == "run" else unused_settings(loaded_study, settings, command)
        if unused:
            warn(f"These settings do not apply to {command}, and have no effect: {join_names(unused)}.")
        try:
            yield loaded_study
        finally:  # The command may have made the store, and a run that fails in part keeps the rest.
            if store is not None and not dry_run:
                keep_labels(loaded_study, store)


def keep_labels(study: Study, store: Location) -> None:
    """Record the names that a study gives models for tables and figures, if the store exists."""
    if study.model_labels and open_for_writing(store).exists():
        with open_for_writing(store).writing(announce=False) as writer:
            writer.record_labels(study.model_labels)


def document_settings(call: Call) -> Call:
    """Replace `**settings` in a call's signature and docstring by its keywords, so that `help()` shows each."""
    keywords = keywords_of(call.__name__.replace("_", "-"))
    signature = inspect.signature(call)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "settings"]
    docstring_entries = ""
    for name, keyword in keywords.items():
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=keyword.annotation)
        )
        call.__annotations__[name] = keyword.annotation
        description = textwrap.fill(keyword.help, 100, initial_indent="    ", subsequent_indent="    ")
        docstring_entries += f"{name}\n{description}\n"
    call.__doc__ = (inspect.getdoc(call) or "").replace(_SETTINGS_ENTRY, docstring_entries)
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call

"""What the calls share."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from probestore.analysis.engine import fingerprints
from probestore.api.store import open_repository
from probestore.common.errors import listing
from probestore.common.messages import quietly, warn
from probestore.common.spellings import local_folder
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.setting_groups import keywords_of
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study, unused_settings
from probestore.extract import libraries
from probestore.store.repository import Repository

StudySource = Location | Study | None
Call = TypeVar("Call", bound=Callable[..., Any])

_SETTINGS_ENTRY = "**settings\n    Those of docs/studies.md that apply to this call. They override the study's.\n"


def folder(location: Location) -> Path:
    return local_folder(location)


def to_write(store: Location) -> Repository:
    """Open a store, or a new or empty folder that will become one."""
    return open_repository(store, required=False)


@contextmanager
def running(
    command: str,
    study: StudySource,
    settings: Mapping[str, Any],
    quiet: bool,
    store: Location | None = None,
    dry_run: bool = False,
) -> Iterator[Study]:
    """Gives the study for a command, with a warning about any of the `settings` that the command does not use."""
    with quietly(quiet), libraries.restored(), fingerprints.within(fingerprints.PublicCall()):
        chosen = load_study(study, settings, command, None if store is None else folder(store))
        if command != "run" and (unused := unused_settings(chosen, settings, command)):
            warn(f"These settings do not apply to {command}, and have no effect: {listing(unused)}.")
        try:
            yield chosen
        finally:  # The command may have made the store, and a run that fails in part keeps the rest.
            keep_labels(chosen, None if dry_run else store)


def keep_labels(study: Study, store: Location | None) -> None:
    if study.model_labels and store is not None and to_write(store).exists():
        with to_write(store).writing(announce=False) as writer:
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

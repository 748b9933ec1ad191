"""The short names that models have in tables, figures and warnings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from probestore.core.resources.models import built_in_label, hub_id, step_in
from probestore.store.repository import Repository

_HUB_ID = re.compile(r"[\w.-]+/([\w.-]+)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_MOST_CHARACTERS = 40
# Those of the store that is being shown. Every table and chart needs them, and none should have to pass them on.
_in_use: ContextVar[Mapping[str, str] | None] = ContextVar("model_names", default=None)


def display_name(model: str) -> str:
    return (_in_use.get() or {}).get(model) or _short_name(model, {})


@contextmanager
def names_in(root: Path) -> Iterator[None]:
    """Meanwhile models have the labels that studies gave them, and no two of the store's have one name."""
    repository = Repository(root)
    versions = repository.versions
    models = list(versions.models) or [group.model for group in repository.groups()]
    models += filter(None, [versions.lineage(model).series for model in models])
    token = _in_use.set(_distinct_names(models, repository.model_labels()))
    try:
        yield
    finally:
        _in_use.reset(token)


def _distinct_names(models: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
    names = {model: _short_name(model, labels) for model in models}
    bearers = Counter(names.values())
    for model, name in names.items():
        if bearers[name] > 1:
            names[model] = f"{name} ({model})" if hub_id(model) in labels else model
    # A model that is not listed among the versions keeps its label all the same.
    return dict(labels) | names


def _short_name(model: str, labels: Mapping[str, str]) -> str:
    if label := labels.get(hub_id(model)) or built_in_label(model):
        return label
    name, at, revision = model.partition("@")
    if at:
        return f"{_short_name(name, labels)}@{revision[:7] if _COMMIT.fullmatch(revision) else revision}"
    run, slash, checkpoint = name.rpartition("/")
    if slash and step_in(checkpoint) is not None:
        return f"{_short_name(run, labels)}/{checkpoint}"
    if without_owner := _HUB_ID.fullmatch(name):
        name = without_owner[1]
        half = _MOST_CHARACTERS // 2
        return name if len(name) <= _MOST_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"
    return name

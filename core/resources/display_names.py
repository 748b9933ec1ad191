"""Give models the short names that tables, figures and warnings show.

A model is stored under its full name, such as `Davlan/afro-xlmr-base`. It is shown under the label that a study file
(the TOML file of a run's settings) gave it, or else under a built-in label or a shortened name. Code that shows the
results in a store (the folder of vectors and results) runs inside `with use_display_names(root)`, and calls
`display_name` for each model.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from probestore.core.resources.models import built_in_label, hub_id, parse_step
from probestore.core.resources.template_names import split_suffix
from probestore.store.repository import Repository

_HUB_ID = re.compile(r"[\w.-]+/(?P<name>[\w.-]+)")  # owner/name
_COMMIT_HASH = re.compile(r"[0-9a-f]{40}")
_SHORT_HASH_LENGTH = 7
_MAX_NAME_LENGTH = 40

# The display name of each model in the store that is being shown. Every table and chart needs these, and a context
# variable saves each of them from passing the names on.
_current_names: ContextVar[Mapping[str, str] | None] = ContextVar("model_names", default=None)


def display_name(model: str) -> str:
    """Return the name to show for a model. Outside `use_display_names`, the labels from study files are not known."""
    names = _current_names.get() or {}
    return names.get(model) or _shorten_name(model, labels={})


@contextmanager
def use_display_names(root: Path) -> Iterator[None]:
    """Make `display_name` use the labels of the store at `root`, and give no two of its models the same name."""
    repository = Repository(root)
    versions = repository.versions  # The store's record of which weights each model's name stands for.
    models = list(versions.models)
    # That record is a file of its own, and reads as empty if the store lacks the file. The names then come from the
    # stored vectors. A group is one model's vectors for one split.
    if not models:
        models = [group.model for group in repository.groups()]
    # A series, which is the checkpoints of one training run, is shown under a name too.
    series_names = [versions.lineage(model).series for model in models]
    models += [series for series in series_names if series]

    token = _current_names.set(_choose_distinct_names(models, repository.model_labels()))
    try:
        yield
    finally:
        _current_names.reset(token)


def _choose_distinct_names(models: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Return each model's display name. Models whose short names are equal are told apart by their full names."""
    short_names = {model: _shorten_name(model, labels) for model in models}
    uses = Counter(short_names.values())
    names = dict(labels)  # A labelled model that is not among `models` still keeps its label.
    for model, short_name in short_names.items():
        if uses[short_name] == 1:
            names[model] = short_name
        elif hub_id(model) in labels:
            names[model] = f"{short_name} ({model})"
        else:
            names[model] = model
    return names


def _shorten_name(model: str, labels: Mapping[str, str]) -> str:
    """Return a model's label if it has one, or else its name without the hub owner and with a short commit hash.

    `labels` has the study files' labels by model. `hub_id` expands a built-in short name such as `xlm-r`, and
    `parse_step` finds the training step in a name such as `checkpoint-500`.
    """
    label = labels.get(hub_id(model)) or built_in_label(model)
    if label:
        return label

    without_suffix, suffix = split_suffix(model)
    if suffix:
        return _shorten_name(without_suffix, labels) + suffix

    name, at_sign, revision = model.partition("@")
    if at_sign:
        if _COMMIT_HASH.fullmatch(revision):
            revision = revision[:_SHORT_HASH_LENGTH]
        return f"{_shorten_name(name, labels)}@{revision}"

    training_run, slash, checkpoint = name.rpartition("/")
    if slash and parse_step(checkpoint) is not None:
        return f"{_shorten_name(training_run, labels)}/{checkpoint}"

    hub_match = _HUB_ID.fullmatch(name)
    if hub_match:
        return _cut_middle(hub_match["name"])
    return name


def _cut_middle(name: str) -> str:
    """Replace the middle of a name that is too long with an ellipsis."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    half = _MAX_NAME_LENGTH // 2
    return f"{name[: half - 1]}…{name[-half:]}"

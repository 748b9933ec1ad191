"""Keep the settings that made each model's vectors on each corpus, as study files that can make them again.

A study file is a run's settings in TOML. These are kept in `settings`, under the store's folder `root`. A group (the
vectors of one model on one split) lists the files that made it in `Group.settings`, each with the text hash that it
gives for each split. After vectors have been pruned (deleted, with their results kept), these files give the command
that computes them again.

In a study file, `models` lists the one model as NAME=SOURCE, `model` has that model's `[model.NAME]` table, and `data`
is the corpus's location. A "hidden" path is one that a placeholder has replaced, so that a shared copy of the store
does not reveal it. IN_MEMORY stands for data or a model that was given as a Python object.

A unit is "word" or "sentence". `Versions` says which text and weights are current for each name.
"""

import re
import shlex
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from probestore.store import checksums, files, locations, user_tasks
from probestore.store.hashing import digest, slug
from probestore.store.provenance import IN_MEMORY, is_hidden
from probestore.store.vectors import groups
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions

_FILE_NAME = re.compile(r".+\.[0-9a-f]{16}\.toml")
_REMOTE_CODE = re.compile(r"trust.?remote.?code", re.IGNORECASE)
_HEADING = "# The settings that made some of this store's vectors. `probestore extract --study` takes this file.\n"


def path(root: Path, name: str) -> Path:
    return root / "settings" / name


def all_paths(root: Path) -> list[Path]:
    names = files.names_in(root / "settings")
    return [path(root, name) for name in names if _FILE_NAME.fullmatch(name) and not files.is_clutter(name)]


def file_name(model: str, corpus: str, settings: Mapping[str, Any]) -> str:
    return f"{_name_prefix(model, corpus)}{digest(settings)}.toml"


def _name_prefix(model: str, corpus: str) -> str:
    return f"{slug(model)}.{slug(corpus)}."


def select_files(group: Group, models: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the entries of `group.settings` whose study files extract one of these models.

    A baseline is extracted along with real models, and lists the files of each model that shares it.
    """
    if not group.provenance.baseline:
        return group.settings
    prefixes = tuple(_name_prefix(model, group.corpus) for model in models)
    return {name: hashes for name, hashes in group.settings.items() if name.startswith(prefixes)}


def _read(root: Path, name: str) -> dict[str, Any]:
    return tomllib.loads(checksums.read_checked(path(root, name)).decode())


def write(root: Path, name: str, settings: Mapping[str, Any]) -> None:
    """Write a study file, unless it exists. Its name holds a hash of its settings, so it never needs rewriting."""
    if not files.exists(path(root, name)):
        checksums.write_commented(path(root, name), _HEADING + tomli_w.dumps(settings))


def copy(source_root: Path, target_root: Path, name: str, omitted_tasks: Collection[str]) -> None:
    """Copy a study file, if it exists, to another store, without `omitted_tasks` and with its paths hidden."""
    if not files.exists(path(source_root, name)):
        return
    settings = user_tasks.leave_out(_read(source_root, name), omitted_tasks)
    for model_settings in settings.get("model", {}).values():
        if locations.is_recorded_path(model_settings.get("base", "")):  # The model that it was trained from.
            del model_settings["base"]
    settings["data"] = locations.hide_path(source_root, settings["data"])
    settings["models"] = [locations.hide_path(source_root, model) for model in settings["models"]]
    write(target_root, name, settings)


def write_renamed(root: Path, group: Group, model: str, source: str) -> dict[str, dict[str, str]]:
    """Write a group's study files again with `model` as its model's name, and return its new `Group.settings`.

    `source` is the model's folder, or "" for a model on the hub.
    """
    renamed = {}
    for name, hashes_by_split in group.settings.items():
        if not files.exists(path(root, name)):
            continue
        settings = _read(root, name)
        if not source:
            _, source = locations.split_name(settings["models"][0])
        settings["models"] = [f"{model}={source}"]
        settings["model"] = {model: settings.get("model", {}).get(group.model, {})}
        new_name = file_name(model, group.corpus, settings)
        write(root, new_name, settings)
        renamed[new_name] = hashes_by_split
    return renamed


def find_current_file(root: Path, versions: Versions, group: Group) -> str:
    """Return the name of the latest study file that makes a group again, or "" if there is none.

    The file must give the current text for every split, or running it would replace another split's text. The group's
    own files are tried first, and then those of other groups with the same weights, unit and pooling.
    """
    similar_groups = []
    for other in groups.read_published(group.path(root).parent):
        if (other.weights, other.unit, other.pooling) == (group.weights, group.unit, group.pooling):
            similar_groups.append(other)
    for candidate in [group, *reversed(similar_groups)]:
        for name, hashes_by_split in reversed(candidate.settings.items()):
            if _gives_current_text(versions, group, hashes_by_split) and files.exists(path(root, name)):
                return name
    return ""


def _gives_current_text(versions: Versions, group: Group, hashes_by_split: Mapping[str, str]) -> bool:
    """Return whether a study file gives the group's own text, and the current text for every split of its corpus."""
    if hashes_by_split.get(group.split) != group.text_hash:
        return False
    for split, text_hash in hashes_by_split.items():
        if not versions.is_current_text(replace(group.items.name, split=split), group.table_unit, text_hash):
            return False
    return True


def read_current_settings(root: Path, versions: Versions, group: Group) -> dict[str, Any]:
    """Return the settings that make a group again, with the data that its labels last came from. Empty if unknown."""
    name = find_current_file(root, versions, group)
    if not name:
        return {}
    settings = _read(root, name)
    settings["data"] = group.items.read_metadata(root).data or settings["data"]
    return settings


def explain_how_to_recompute(root: Path, group: Group) -> str:
    """Return a sentence for the user with the command that computes a group's pruned vectors again."""
    if not group.provenance.kind.is_extracted:  # The vectors were made elsewhere, and supplied by the user.
        return "They were imported, so repeat that `import_vectors` or `probestore import-vectors`."
    versions = Versions.read(root)
    name = find_current_file(root, versions, group)
    # We never record that setting, so a stranger has. Advice to run their file would run their code.
    if name and not _REMOTE_CODE.search(tomli_w.dumps(_read(root, name))):
        return _explain_from_study_file(root, versions, group, name)
    return _explain_from_provenance(root, group)


def _explain_from_study_file(root: Path, versions: Versions, group: Group, name: str) -> str:
    """Return the advice to run the study file `name`, with any flags that it now needs."""
    settings = _read(root, name)
    data = group.items.read_metadata(root).data or settings["data"]
    model_argument = settings["models"][0]
    if IN_MEMORY in (data, model_argument.rpartition("=")[2]):
        return "Their data or model was given in memory, so repeat that `api.extract`."

    flags = ["--study", str(path(root, name))]
    if "layers" in settings and not set(group.pruned) <= set(settings["layers"]):  # `pruned` lists the deleted layers.
        flags += _layer_flags(group)
    if "splits" in settings and group.split not in settings["splits"]:
        flags += ["--split", group.split]
    if data != settings["data"] and not is_hidden(data):  # The labels were last read from another place.
        flags += ["--data", locations.locate_source(root, data)]
    flags += ["--store", str(root)]
    advice = f"This brings them back: `probestore extract {shlex.join(flags)}`."

    flags_to_add = _flags_for_lost_paths(root, versions, data, model_argument)
    if flags_to_add:
        advice += f" Add {' and '.join(flags_to_add)}, as the store does not know where those files are."
    return advice


def _flags_for_lost_paths(root: Path, versions: Versions, data: str, model_argument: str) -> list[str]:
    """List the flags with which the user must say where the data or the model (given as NAME=SOURCE) now is."""
    model, source = locations.split_name(model_argument)
    current_weights = versions.current_weights(model)
    if current_weights and is_hidden(current_weights.folder):
        source = current_weights.folder
    flags = []
    if locations.is_lost(root, data):
        flags.append("--data PATH")
    if locations.is_lost(root, source):
        flags.append("--model " + shlex.quote(f"{model}=PATH"))
    return flags


def _explain_from_provenance(root: Path, group: Group) -> str:
    """Return a guess at the command, for a group that has no study file. Capitals stand for what is unknown."""
    source = group.provenance.model_info.source
    if group.provenance.baseline:  # An untrained baseline, which is extracted along with some real model.
        model = "MODEL"
    elif source == group.model:
        model = source
    else:
        model = f"{group.model}={source or 'FOLDER'}"
    is_built_in_corpus = bool(group.items.read_metadata(root).credit)  # Only a built-in corpus has a credit.
    data = group.corpus if is_built_in_corpus else "DATA"
    flags = ["--model", model, "--data", data, "--corpus", group.corpus, "--language", group.language]
    flags += _layer_flags(group)
    flags += ["--store", str(root)]
    command = f"probestore extract {shlex.join(flags)}"
    return f"The store did not record their command. It was `{command}`, perhaps with other flags."


def _layer_flags(group: Group) -> list[str]:
    """Return `--layers` with every layer that a group has held, or nothing if its model has only one."""
    if group.depth <= 1:
        return []
    return ["--layers", ",".join(map(str, group.known_layers))]

"""The settings that made each model's vectors on each corpus, kept as study files that make them again."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from probestore.store import checksums, files, locations
from probestore.store.hashing import digest, slug
from probestore.store.provenance import IN_MEMORY, is_hidden
from probestore.store.vectors import groups
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions

_NAME = re.compile(r".+\.[0-9a-f]{16}\.toml")
_HEADING = "# The settings that made some of this store's vectors. `probestore extract --study` takes this file.\n"


def path(root: Path, name: str) -> Path:
    return root / "settings" / name


def all_paths(root: Path) -> list[Path]:
    names = files.names_in(root / "settings")
    return [path(root, name) for name in names if _NAME.fullmatch(name) and not files.is_clutter(name)]


def name_for(model: str, corpus: str, settings: Mapping[str, Any]) -> str:
    return f"{slug(model)}.{slug(corpus)}.{digest(settings)}.toml"


def write(root: Path, name: str, settings: Mapping[str, Any]) -> None:
    if not files.exists(path(root, name)):
        checksums.write_commented(path(root, name), _HEADING + tomli_w.dumps(settings))


def copy(root: Path, target: Path, name: str) -> None:
    if files.exists(path(root, name)):
        settings = _read(root, name)
        for facts in settings.get("model", {}).values():
            if locations.is_recorded_path(facts.get("base", "")):
                del facts["base"]
        models = [locations.hidden(root, model) for model in settings["models"]]
        write(target, name, settings | {"data": locations.hidden(root, settings["data"]), "models": models})


def write_renamed(root: Path, group: Group, model: str, source: str) -> dict[str, dict[str, str]]:
    """Write a group's study files again for another name of its model, and return them as `Group.settings`.

    `source` is the model's folder, or "" for one on the hub.
    """
    renamed = {}
    for name, texts in group.settings.items():
        if files.exists(path(root, name)):
            settings = _read(root, name)
            source = source or locations.split_name(settings["models"][0])[1]
            settings["models"] = [f"{model}={source}"]
            settings["model"] = dict.fromkeys([model], settings.get("model", {}).get(group.model, {}))
            new_name = name_for(model, group.corpus, settings)
            write(root, new_name, settings)
            renamed[new_name] = texts
    return renamed


def in_force(root: Path, versions: Versions, group: Group) -> str:
    """The last study file that gives a group's text and would set no other split's aside; "" if there is none."""
    neighbours = groups.published_on(group.path(root).parent)
    alike = [
        other
        for other in neighbours
        if (other.weights, other.unit, other.pooling) == (group.weights, group.unit, group.pooling)
    ]
    for candidate in [group, *reversed(alike)]:
        for name, texts in reversed(candidate.settings.items()):
            held = (versions.is_current_text(replace(group.items.name, split=s), group.unit, texts[s]) for s in texts)
            if texts.get(group.split) == group.text_hash and all(held) and files.exists(path(root, name)):
                return name
    return ""


def behind(root: Path, versions: Versions, group: Group) -> dict[str, Any]:
    """The settings of that file, with the data that the group's labels last came from; empty if there is none."""
    if not (name := in_force(root, versions, group)):
        return {}
    recorded = _read(root, name)
    return recorded | {"data": group.items.about(root).data or recorded["data"]}


def bringing_back(root: Path, group: Group) -> str:
    """A sentence with the command that computes a group's pruned vectors again."""
    if not group.provenance.kind.is_extracted:
        return "They were imported, so repeat that `import_vectors` or `probestore import-vectors`."
    layers = ["--layers", ",".join(map(str, group.known_layers))] if group.depth > 1 else []
    versions = Versions.read(root)
    if name := in_force(root, versions, group):
        recorded = _read(root, name)
        flags = ["--study", str(path(root, name))]
        flags += [] if set(group.pruned) <= set(recorded.get("layers", group.pruned)) else layers
        flags += [] if group.split in recorded.get("splits", [group.split]) else ["--split", group.split]
        data = group.items.about(root).data or recorded["data"]
        if IN_MEMORY in (data, recorded["models"][0].rpartition("=")[2]):
            return "Their data or model was given in memory, so repeat that `api.extract`."
        if data != recorded["data"] and not is_hidden(data):  # Its labels have been corrected since.
            flags += ["--data", str(locations.located(root, data)) if locations.is_recorded_path(data) else data]
        sentence = f"This brings them back: `probestore extract {shlex.join([*flags, '--store', str(root)])}`."
        name, source = locations.split_name(recorded["models"][0])
        listed = versions.models.get(name, [])[:1]
        source = listed[0].folder if listed and is_hidden(listed[0].folder) else source
        places = {"--data PATH": data, f"--model {shlex.quote(f'{name}=PATH')}": source}
        if gone := [flag for flag, location in places.items() if locations.is_lost(root, location)]:
            return f"{sentence} Add {' and '.join(gone)}, as the store does not know where those files are."
        return sentence
    source = group.provenance.model_info.source
    model = source if source == group.model else f"{group.model}={source or 'FOLDER'}"
    # Only a built-in corpus has a credit.
    data = group.corpus if group.items.about(root).credit else "DATA"
    flags = ["--model", "MODEL" if group.provenance.baseline else model, "--data", data, "--corpus", group.corpus]
    command = shlex.join([*flags, "--language", group.language, *layers, "--store", str(root)])
    return f"The store did not record their command. It was `probestore extract {command}`, perhaps with other flags."


def _read(root: Path, name: str) -> dict[str, Any]:
    return tomllib.loads(checksums.read_checked(path(root, name)).decode())

"""All that is known of older formats. It takes what they stored, and returns it as today's format has it.

Format 1 kept each result at its address, with no partition. It had no list of versions, tasks or settings, and it
deleted what it replaced. Format 2 listed no result's dependencies, no imports and no studies. Neither needs a file
rewritten, so both are read as they are, on a read-only disk too.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from probestore.common.messages import progress
from probestore.store import files
from probestore.store.hashing import is_result_folder

Record = dict[str, Any]

_ADDRESS = re.compile(r"results/[^/\"]+/[^/\"]+/[0-9a-f]{16}-[0-9a-f]{16}")
_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".model", ".txt", ".py")
_NO_PART_OF_A_MODEL = ("training_args", "trainer_state", "optimizer", "scheduler")


def group_attributes(stored: Record) -> Record:
    """Complete the attributes of a group of vectors. Those that name no version of extraction are from the first."""
    return {"extraction": 1} | stored


def result_description(stored: Record) -> Record:
    """Complete the description of a result."""
    if "dependencies" in stored:
        return stored
    addresses = _ADDRESS.findall(json.dumps([stored["cell"]["inputs"], stored["cell"]["settings"], stored["notes"]]))
    completed = stored | {"dependencies": list(dict.fromkeys(addresses))}
    if "chosen" not in stored:  # Format 1.
        completed |= {"chosen": stored["written"], "may_lack_inputs": True}
    return completed


def seeds_behind(settings: Mapping[str, Any], fits: Iterable[str]) -> int:
    """Count the seeds of a score whose notes do not give them, as those of format 1 do not."""
    return settings.get("seeds") or len(list(fits))


def declared_tasks(fits: Iterable[tuple[Mapping[str, Any], bool]]) -> dict[str, Record]:
    """Return the users' own tasks of format 1. `fits` has the settings and `may_lack_inputs` of one fit a task."""
    tasks = {}
    for settings, is_of_format_1 in fits:
        if is_of_format_1 and "task" in settings:
            task = settings["task"]
            tasks[task["name"]] = {name: task[name] for name in ("column", "unit", "metric")}
    return tasks


def earlier_model_files(folder: Path) -> list[Path]:
    """List the files of a model's folder that format 1 took its hash from."""
    names = (name for name in files.names_in(folder) if not name.startswith(_NO_PART_OF_A_MODEL))
    return [folder / name for name in names if Path(name).suffix in _MODEL_SUFFIXES]


def earlier_key_of_seed(key: Mapping[str, Any]) -> Record:
    """Return the key that format 1 stored a fine-tuned model under. The seed stood in its settings alone."""
    return {name: value for name, value in key.items() if name != "seed"}


def is_stored_twice(both: Mapping[str, str], stored: Iterable[Mapping[str, str]]) -> bool:
    """Tell whether format 1 stored a `--label-column` under its task's name too, where its results then stand.

    `both` has the fingerprints of the two columns, and `stored` those of each table that the split has had.
    """
    return any(both.items() <= fingerprints.items() for fingerprints in stored)


def earlier_text_columns(columns: Iterable[str]) -> list[str]:
    """List the columns that format 1 took a text's hash from. It put a space after each word of a treebank."""
    return [name for name in columns if name != "as_written"]


# Where results stand.


def unpartitioned_results(part: Path) -> list[Path]:
    """List the results that format 1 wrote straight into a part's folder."""
    return files.folders_in(part, is_result_folder)


def result_places(root: Path, address: str, home: Path) -> Iterator[Path]:
    """Yield the folders in which a result may stand. Format 1's comes first, as an upgrade moves it from there."""
    yield root / address
    yield home


def move_results_home(root: Path, parts: Iterable[Path], home_of: Callable[[Path], Path | None]) -> None:
    """Move each result of format 1 to its partition, by one rename. This can stop at any moment.

    `home_of` gives the place of the result in a folder, or None if that is damaged.
    """
    moves = []
    for part in parts:
        for folder in unpartitioned_results(part):
            if (home := home_of(folder)) and not files.exists(home):
                moves.append((folder, home))
    if not moves:
        return
    with progress(f"Upgrading {root}, which rewrites no file", len(moves)) as advance:
        for folder, home in moves:
            files.make_folder(home.parent)
            with suppress(FileNotFoundError):  # Another process has moved it.
                files.rename_folder(folder, home)
            advance(1)

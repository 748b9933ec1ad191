"""Read stores in older formats. No other module needs to know how those differ from the current one.

Format 1 kept each result straight in `results/<task>/<part>/`, and not in a partition (a subfolder
<model>/<corpus>/<language>). It had no list of versions, tasks or settings, and it deleted what it replaced. Format 2
listed no dependencies of results, no imports (vectors made elsewhere) and no studies (the settings of commands).
Neither needs a file rewritten, so both are read as they are, on a read-only disk too.

- A *result* is a folder of an analysis's tables, which `cell.json` describes.
- A *part* is a kind of result, such as "scores". A *fit* is the stored predictions of one trained probe.
- A result's *address* is its path without the partition, which is exactly where format 1 kept it.
- A result's *dependencies* are the results that it was computed from.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from probestore.common.messages import progress
from probestore.store import files
from probestore.store.hashing import is_result_folder

Record = dict[str, Any]

_ADDRESS = re.compile(r"results/[^/\"]+/[^/\"]+/[0-9a-f]{16}-[0-9a-f]{16}")
_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".model", ".txt", ".py")
_TRAINING_FILE_PREFIXES = ("training_args", "trainer_state", "optimizer", "scheduler")


def complete_group_attributes(stored: Record) -> Record:
    """Fill in the attributes that older vectors lack. With no version of the extraction code, assume 1."""
    return {"extraction": 1} | stored


def complete_result_description(stored: Record) -> Record:
    """Fill in the keys that an older result's `cell.json` lacks.

    Its dependencies are taken to be all the addresses that its inputs, settings and notes mention.
    """
    if "dependencies" in stored:
        return stored
    text = json.dumps([stored["cell"]["inputs"], stored["cell"]["settings"], stored["notes"]])
    addresses = _ADDRESS.findall(text)
    completed = stored | {"dependencies": list(dict.fromkeys(addresses))}
    # "chosen" is the time at which a result was last made the one to show. "may_lack_inputs" says that its vectors may
    # be gone without any damage.
    if "chosen" not in stored:  # Format 1.
        completed |= {"chosen": stored["written"], "may_lack_inputs": True}
    return completed


def count_seeds(settings: Mapping[str, Any], fits: Iterable[str]) -> int:
    """Count the seeds of a score from format 1, which did not record their number. Each seed has one of `fits`."""
    return settings.get("seeds") or len(list(fits))


def tasks_from_fits(fits: Iterable[tuple[Mapping[str, Any], bool]]) -> dict[str, Record]:
    """Return users' probing tasks by name, which format 1 described only in the settings of their fits.

    `fits` has a pair for each task: the settings of one of its fits, and whether format 1 wrote that fit.
    """
    tasks = {}
    for settings, is_format_1 in fits:
        if is_format_1 and "task" in settings:
            task = settings["task"]
            tasks[task["name"]] = {name: task[name] for name in ("column", "unit", "metric")}
    return tasks


def earlier_model_files(folder: Path) -> list[Path]:
    """List the files of a model's folder that format 1 took the model's hash from."""
    paths = []
    for name in files.names_in(folder):
        if Path(name).suffix in _MODEL_SUFFIXES and not name.startswith(_TRAINING_FILE_PREFIXES):
            paths.append(folder / name)
    return paths


def earlier_key_of_seed(key: Mapping[str, Any]) -> Record:
    """Return the result key under which format 1 stored a fine-tuning. The seed was only in its settings."""
    return {name: value for name, value in key.items() if name != "seed"}


def is_stored_twice(both_columns: Mapping[str, str], stored_tables: Iterable[Mapping[str, str]]) -> bool:
    """Return whether format 1 stored a `--label-column` both under its own name and under its task's usual one.

    That flag names a column for a task to read in place of its usual one. If both are stored, results refer to the
    usual name. `both_columns` maps the two names to their fingerprints (hashes of their values). `stored_tables` has
    such a mapping, of all columns, for each table that the split has had.
    """
    return any(both_columns.items() <= fingerprints.items() for fingerprints in stored_tables)


def earlier_text_columns(columns: Iterable[str]) -> list[str]:
    """List the columns that format 1 took a text's hash from. It ignored a treebank's spacing of words."""
    return [name for name in columns if name != "as_written"]


# Where results are kept.


def unpartitioned_results(part_folder: Path) -> list[Path]:
    """List the folders of the results that format 1 wrote straight into `results/<task>/<part>/`."""
    return files.folders_in(part_folder, is_result_folder)


def possible_folders(root: Path, address: str, current_folder: Path) -> list[Path]:
    """List the folders in which a result may be: that of format 1, and then `current_folder`, in its partition.

    Look in this order, because an upgrade may move the result from the first to the second at any moment.
    """
    return [root / address, current_folder]


def move_results_to_partitions(
    root: Path, part_folders: Iterable[Path], find_target: Callable[[Path], Path | None]
) -> None:
    """Move each result of format 1 to its partition, by one rename. This can safely stop at any moment.

    `find_target` returns where the result in a folder belongs, or None if that result is damaged.
    """
    moves = []
    for part_folder in part_folders:
        for folder in unpartitioned_results(part_folder):
            target = find_target(folder)
            if target and not files.exists(target):
                moves.append((folder, target))
    if not moves:
        return
    with progress(f"Upgrading {root}, which rewrites no file", len(moves)) as advance:
        for folder, target in moves:
            files.make_folder(target.parent)
            with suppress(FileNotFoundError):  # Another process has moved it.
                files.rename_folder(folder, target)
            advance(1)

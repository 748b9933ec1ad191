"""List the files of a Hugging Face model folder, and check that they are completely written.

No model library is loaded. The lists decide which files a model's hash is taken from. The check lets a command leave
out a checkpoint that a training job is still saving.

A *Trainer* is the class in transformers that runs such a job. An *adapter* is a small set of added weights, such as
LoRA's, which the peft library loads on top of a base model.
"""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
# The names of weight files, in the order in which transformers and peft look for them.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# Matches the name of any file that a tokenizer in transformers reads.
_TOKENIZER_FILE = re.compile(
    r"(tokenizer|tokenizer_config|special_tokens_map|added_tokens|normalizer|emoji|byte_maps|tekken|word_shape"
    r"|word_pronunciation|(entity_|target_)?vocab(-src|-tgt)?)\.json|(vocab|merges|dict)\.txt|bpe\.codes"
    r"|chat_template\.jinja|(tokenizer|spiece|spm|spm_char|sentencepiece|sentencepiece\.bpe|tiktoken)\.model"
    r"|\w+\.(spm|tiktoken|tokenizer)"
)
_TRAINER_STATE = "trainer_state.json"  # The last file that a transformers Trainer writes in a checkpoint.
_ZIP_SIGNATURE = b"PK"
_TAIL_BYTES = 64  # How much of a JSON file's end is read to find its closing brace.


def read_json_or_empty(path: Path) -> dict[str, Any]:
    """Read a JSON file such as config.json. A missing or faulty one gives {}, since loading the model reports that."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def weight_sets(folder: Path) -> list[list[Path]]:
    """List each set of weights in a folder.

    A set is one file, or an index followed by the shards that it names, whether or not those exist.
    """
    names = ADAPTER_WEIGHTS if (folder / ADAPTER_CONFIG).is_file() else _WEIGHTS
    sets = []
    for name in names:
        file = folder / name
        if not file.is_file():
            continue
        files = [file]
        if file.suffix == ".json":
            shard_names = set(read_json_or_empty(file).get("weight_map", {}).values())
            files += [folder / shard_name for shard_name in sorted(shard_names)]
        sets.append(files)
    return sets


def weight_files(folder: Path) -> list[Path]:
    """List the set of weights that transformers or peft would load. It is empty if the folder has none."""
    sets = weight_sets(folder)
    return sets[0] if sets else []


def tokenizer_files(folder: Path) -> list[Path]:
    """List the files of the tokenizer in a folder."""
    return [path for path in folder.iterdir() if _TOKENIZER_FILE.fullmatch(path.name)]


def model_files(folder: Path) -> list[Path]:
    """List the files that make up the model in a folder: weights, configuration, tokenizer and any custom code."""
    files = weight_files(folder)
    files += [folder / name for name in (CONFIG, "generation_config.json", ADAPTER_CONFIG)]
    files += tokenizer_files(folder)
    # `auto_map` names classes in the model's own Python files.
    has_custom_code = any("auto_map" in read_json_or_empty(folder / name) for name in (CONFIG, "tokenizer_config.json"))
    if has_custom_code:
        files += [path for path in folder.iterdir() if re.fullmatch(r"\w+\.py", path.name)]
    return [path for path in files if path.parent == folder and path.is_file()]


def why_incomplete(folder: Path, previous: Path | None = None) -> str:
    """Return why the checkpoint in `folder` is not completely saved, as a clause for a message, or "" if it is.

    `previous` is the checkpoint before it in the same run, and shows which files are still to come. A Trainer writes
    trainer_state.json last, so a whole one shows that saving has ended. Without it, `folder` must have each tokenizer
    file and any trainer_state.json that `previous` has.
    """
    try:
        if not folder.is_dir():
            return f"there is no folder {folder}"
        weights = weight_files(folder)
        if not weights:
            return "it has no weights"
        config_name = ADAPTER_CONFIG if weights[0].name in ADAPTER_WEIGHTS else CONFIG
        required = [folder / config_name, *weights, *tokenizer_files(folder)]
        if previous and previous.parent == folder.parent and not _is_complete(folder / _TRAINER_STATE):
            written_last = [*tokenizer_files(previous), *previous.glob(_TRAINER_STATE)]
            required += [folder / path.name for path in written_last]
        for path in required:
            if not _is_complete(path):
                return f"its {path.name} is missing or cut short"
    except FileNotFoundError:  # A Trainer deletes old checkpoints as it goes.
        return "its files are being deleted"
    return ""


def _is_complete(path: Path) -> bool:
    """Return whether a file exists and, as far as its format can show, has been written to its end."""
    if not path.is_file():
        return False
    if path.suffix == ".safetensors":
        try:
            with safe_open(path, "np"):
                return True
        except SafetensorError:
            return False
    with path.open("rb") as file:
        head = file.read(len(_ZIP_SIGNATURE))
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read().rstrip()
    if path.suffix == ".json":
        return tail.endswith(b"}")
    if path.suffix == ".bin" and head == _ZIP_SIGNATURE:  # torch.save writes a zip archive.
        return zipfile.is_zipfile(path)
    return bool(head)

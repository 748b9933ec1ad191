"""What the files of a model's folder say, with no model library loaded."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# In the order in which transformers and peft look for them.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TOKENIZER = re.compile(
    r"(tokenizer|tokenizer_config|special_tokens_map|added_tokens|normalizer|emoji|byte_maps|tekken|word_shape"
    r"|word_pronunciation|(entity_|target_)?vocab(-src|-tgt)?)\.json|(vocab|merges|dict)\.txt|bpe\.codes"
    r"|chat_template\.jinja|(tokenizer|spiece|spm|spm_char|sentencepiece|sentencepiece\.bpe|tiktoken)\.model"
    r"|\w+\.(spm|tiktoken|tokenizer)"
)
_TRAINER_STATE = "trainer_state.json"  # A Trainer writes it last.


def read_settings(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or faulty. Loading the model names such a fault."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads(path.read_bytes()))
    return {}


def weight_sets(folder: Path) -> list[list[Path]]:
    """List each set of weights in a folder: one file, or an index and the shards that it names, there or not."""
    known = ADAPTER_WEIGHTS if (folder / ADAPTER_CONFIG).is_file() else _WEIGHTS
    sets = []
    for file in (folder / name for name in known if (folder / name).is_file()):
        shards = read_settings(file).get("weight_map", {}).values() if file.suffix == ".json" else ()
        sets.append([file, *(folder / name for name in sorted(set(shards)))])
    return sets


def weight_files(folder: Path) -> list[Path]:
    """List the set of weights that transformers or peft would load."""
    return next(iter(weight_sets(folder)), [])


def tokenizer_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _TOKENIZER.fullmatch(path.name)]


def model_files(folder: Path) -> list[Path]:
    """Its weights, configuration, tokenizer and any code of its own."""
    has_code = any("auto_map" in read_settings(folder / name) for name in (CONFIG, "tokenizer_config.json"))
    code = [path for path in folder.iterdir() if has_code and re.fullmatch(r"\w+\.py", path.name)]
    configuration = [folder / name for name in (CONFIG, "generation_config.json", ADAPTER_CONFIG)]
    every = [*weight_files(folder), *configuration, *tokenizer_files(folder), *code]
    return [path for path in every if path.parent == folder and path.is_file()]


def what_is_unwritten(folder: Path, earlier: Path | None = None) -> str:
    """Why a checkpoint is not whole; "" if it is. Until a Trainer marks it so, it must match an `earlier` one."""
    try:
        if not folder.is_dir():
            return f"there is no folder {folder}"
        if not (weights := weight_files(folder)):
            return "it has no weights"
        config = folder / (ADAPTER_CONFIG if weights[0].name in ADAPTER_WEIGHTS else CONFIG)
        needed = [config, *weights, *tokenizer_files(folder)]
        if earlier and earlier.parent == folder.parent and not _is_whole(folder / _TRAINER_STATE):
            closing = [*tokenizer_files(earlier), *earlier.glob(_TRAINER_STATE)]
            needed += [folder / path.name for path in closing]
        return next((f"its {path.name} is missing or cut short" for path in needed if not _is_whole(path)), "")
    except FileNotFoundError:  # A Trainer deletes old checkpoints as it goes.
        return "its files are being deleted"


def _is_whole(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".safetensors":
        with suppress(SafetensorError), safe_open(path, "np"):
            return True
        return False
    with path.open("rb") as file:
        start = file.read(2)
        file.seek(max(path.stat().st_size - 64, 0))
        end = file.read().rstrip()
    if path.suffix == ".json":
        return end.endswith(b"}")
    return zipfile.is_zipfile(path) if path.suffix == ".bin" and start == b"PK" else bool(start)

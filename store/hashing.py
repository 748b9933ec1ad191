"""The hashes and the folder names that stored addresses are made of. A change here would hide finished work."""

import json
import re
from typing import Any

import pandas as pd
import xxhash

# The hash of its slot, and that of its inputs and settings.
is_result_folder = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}").fullmatch


def digest(value: Any) -> str:
    """Return a short, stable hash of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def digest_frame(frame: pd.DataFrame) -> str:
    """Return a hash of a table's values that does not depend on the pandas version."""
    state = xxhash.xxh3_64()
    for name in frame:
        for start in range(0, len(frame), 65_536):
            state.update(json.dumps(frame[name].iloc[start : start + 65_536].tolist()).encode())
    return state.hexdigest()


def slug(name: str) -> str:
    """Return a folder name that is safe on any system, and different for different names."""
    if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,60}(/[\w.-]{1,60})?", name, re.ASCII) and "--" not in name:
        return name.replace("/", "--")
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:40] + "~" + digest(name)[:8]

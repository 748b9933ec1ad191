"""The hashes and the safe folder names that the store's paths are made of.

Vectors and results are stored under hashes of what they were made from. So changing what any function here returns
would make all finished work look missing.
"""

import json
import re
from typing import Any

import pandas as pd
import xxhash

_ROWS_AT_ONCE = 65_536  # Another number would give a long table another hash, so this must not change.
_RESULT_FOLDER = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
_SPECIAL_IN_PATHS = re.compile(r"[\\\0]|(^|/)[A-Za-z]:")  # Windows's separator and drives, and NUL.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,60}(/[\w.-]{1,60})?", re.ASCII)  # Such as "bert" or "org/bert".


def is_result_folder(name: str) -> bool:
    """Return whether a name is that of a result's folder, which holds the tables that an analysis stored.

    Such a name is two hashes: one of what the result is about, and one of its inputs and settings.
    """
    return bool(_RESULT_FOLDER.fullmatch(name))


def digest(value: Any) -> str:
    """Return a stable hash, in 16 hexadecimal digits, of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def digest_frame(frame: pd.DataFrame) -> str:
    """Return a hash of a table's values that does not depend on the pandas version."""
    hasher = xxhash.xxh3_64()
    for column in frame:
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            values = frame[column].iloc[start : start + _ROWS_AT_ONCE].tolist()
            hasher.update(json.dumps(values).encode())
    return hasher.hexdigest()


def slug(name: str) -> str:
    """Return a folder name that is safe on any system, and different for different names.

    "org/bert" becomes "org--bert". A long or unusual name is shortened, and gets "~" and a hash at its end.
    """
    if _PLAIN_NAME.fullmatch(name) and "--" not in name:
        return name.replace("/", "--")
    shortened = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]
    return f"{shortened}~{digest(name)[:8]}"


def stays_inside(name: object) -> bool:
    """Return whether a name from a store's file is a path that stays below any folder it is joined to, on any system.

    The store may be a stranger's, so each name is checked before it becomes part of a path.
    """
    if not isinstance(name, str) or _SPECIAL_IN_PATHS.search(name):
        return False
    return all(part.strip(". ") for part in name.split("/"))

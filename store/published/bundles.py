"""Encode and decode *bundles*, the pieces of a publication's index. docs/store-format.md describes the format.

A publication is a store at an address. Its files lie end to end in *packs*, which are named by a hash of their content
and never change. A bundle covers one folder of the store: it holds the small files there, and says where the large
files are, and the bundles of some subfolders. The bundle of the whole store is the file `HEAD`, which is written last.

A `path` is a file's or a folder's path within the store, with forward slashes. The store's own folder is "".
"""

import json
import re
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import xxhash

from probestore.common.errors import ProbestoreError
from probestore.store.hashing import stays_inside

HEAD = "probestore-index.bin"
PACKS = "probestore-packs"
# A publication adds these files to the store's, so that a query need not fetch much to learn little.
TASK_LIST = "results/tasks.json"  # The names of the tasks that have results.
METADATA_SUFFIX = ".json"  # Added to the name of a table of text, for a file with that table's metadata.

_LAYOUT = 1
_PACK_NAME = re.compile(rf"{PACKS}/[0-9a-f]{{2}}/[0-9a-f]{{32}}\.bin")
_MAX_BUNDLE_BYTES = 2**30  # After decompression.


class Span(NamedTuple):
    """Where some bytes lie in a pack."""

    pack: str
    offset: int
    size: int
    content_hash: str = ""  # For a table, by which the next upload knows that it is unchanged.

    @property
    def stop(self) -> int:
        return self.offset + self.size


def hash_content(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def name_pack(content: bytes | bytearray) -> str:
    """Return a pack's name. Packs are spread over subfolders, since the hub allows 10,000 files in one."""
    content_hash = xxhash.xxh3_128_hexdigest(content)
    return f"{PACKS}/{content_hash[:2]}/{content_hash}.bin"


@dataclass
class Bundle:
    """The index of one folder. Each dict is keyed by path."""

    contents: dict[str, bytes] = field(default_factory=dict)  # The small files.
    spans: dict[str, Span] = field(default_factory=dict)  # The large files.
    children: dict[str, Span] = field(default_factory=dict)  # The subfolders that have a bundle of their own.

    @cached_property
    def listings(self) -> dict[str, dict[str, bool]]:
        """By folder, the names in it, each with whether it is a folder."""
        listings: dict[str, dict[str, bool]] = {}
        for path in [*self.contents, *self.spans, *self.children]:
            is_folder = path in self.children
            while path:
                path, _, name = path.rpartition("/")
                listings.setdefault(path, {})[name] = is_folder
                is_folder = True
        return listings

    def encode(self) -> bytes:
        """Return a line of JSON and then the small files, compressed together."""
        sizes = {path: len(content) for path, content in self.contents.items()}
        header = {"layout": _LAYOUT, "sizes": sizes, "spans": self.spans, "children": self.children}
        return zlib.compress(b"".join([json.dumps(header).encode(), b"\n", *self.contents.values()]))

    @classmethod
    def decode(cls, data: bytes) -> "Bundle | None":
        """Undo `encode`. Return None if the data is damaged, or has a name that would lead out of the store."""
        try:
            decompressor = zlib.decompressobj()
            line, _, body = decompressor.decompress(data, _MAX_BUNDLE_BYTES).partition(b"\n")
            if not decompressor.eof:  # Only the end has the checksum.
                return None
            header = json.loads(line)
            if header["layout"] > _LAYOUT:
                raise ProbestoreError("A later version published this store. Upgrade probestore to open it.")
            bundle = cls(spans=_read_spans(header["spans"]), children=_read_spans(header["children"]))
            start = 0
            for path, size in header["sizes"].items():
                bundle.contents[path] = body[start : start + size]
                start += size
        except (zlib.error, json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        spans = [*bundle.spans.values(), *bundle.children.values()]
        paths = [*bundle.contents, *bundle.spans, *bundle.children]
        return bundle if all(map(_is_valid, spans)) and all(map(stays_inside, paths)) else None


def _read_spans(stored: dict[str, list[object]]) -> dict[str, Span]:
    return {path: Span._make(values) for path, values in stored.items()}


def _is_valid(span: Span) -> bool:
    has_numbers = all(isinstance(number, int) and number >= 0 for number in (span.offset, span.size))
    return has_numbers and bool(_PACK_NAME.fullmatch(str(span.pack)))

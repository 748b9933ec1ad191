"""Describe groups of vectors, and find and read those descriptions on disk.

A group is the hidden states of one model × corpus × language × split × unit (word or sentence) × pooling. It is one
Zarr group, with an array of shape (layer, row, dim). A row is one word or sentence. A block is consecutive rows that
are computed together, and one layer of one block is one file, called a shard. The group's folder is in a partition,
`vectors/<model>/<corpus>/<language>`.

Most groups come from extraction, in which probestore runs the model. Others are imported: the user supplies vectors
that were made elsewhere, and one import is the splits that were supplied together.

This module reads no vectors: `arrays.py` does that, and `writer.py` writes them. `root` is the store's folder.
"""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, astuple, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError, join_names
from probestore.common.messages import warn, warn_once
from probestore.declarations.score_warnings import EARLIER_EXTRACTION, format_warnings
from probestore.store import checksums, files, legacy
from probestore.store.hashing import digest, stays_inside
from probestore.store.items import Items
from probestore.store.locks import lock
from probestore.store.marker import FORMAT
from probestore.store.partitions import EVERYWHERE, Search, partition_folder
from probestore.store.provenance import Provenance, Weights

METADATA = "zarr.json"  # A group's description. It is written last, which publishes the group.
UNFINISHED = "unfinished.json"  # The description that a group will have, while it is being written or extended.
CHUNK_ROWS = 256  # The most rows in a chunk, which is the piece of a shard that has its own checksum.
CHECKSUM_BYTES = 4  # A CRC-32C.
_INDEX_BYTES_PER_CHUNK = 16  # A shard's index has two 64-bit numbers for each chunk.
# Increase this whenever the same model and text would give other vectors. Stored ones are then checked again.
EXTRACTION_VERSION = 2
# A group's files, besides its two descriptions. `vectors` is the array. `layer` (each layer's number) and `empty`
# (which rows gave no token) are its coordinates for xarray. While the group is being written, `.blocks` has a small
# file for each finished block, with that block's empty rows and token counts.
_DATA_FILE = re.compile(r"(vectors|layer|empty)/(zarr\.json|c(/\d+)+)|\.blocks/\d+\.json")
# A table of pairs has further groups, in which the model read only each pair's first text, or only its second. These
# units mark them. Each is also the name of the baseline that is probed on those vectors.
SINGLE_TEXT_UNITS = ("first_text", "second_text")
_FOLDER_NAME = re.compile(r"(train|dev|test)\.(word|sentence|first_text|second_text)\.[a-z-]+\.[0-9a-f]{16}\.zarr")


@dataclass(frozen=True, order=True)
class PassKey:
    """Names one pass of a model over a split. A pass gives a group for each pooling, and those are locked together."""

    model: str
    corpus: str
    language: str
    split: str
    unit: str

    @property
    def name(self) -> str:
        """The name under which a command marks the pass as in use, so that no other deletes its groups meanwhile."""
        return " ".join([self.model, self.corpus, self.language, self.split, self.unit])


@dataclass(frozen=True, order=True)
class GroupKey(PassKey):
    """Says what a group holds. The store shows one group for each key, and keeps any others hidden ("set aside")."""

    pooling: str


@dataclass(frozen=True, order=True)
class ImportName:
    """The name under which vectors are imported: a `GroupKey` without the split.

    Vectors can be imported under one name several times. The store shows the groups of only one such import at a time.
    """

    model: str
    corpus: str
    language: str
    unit: str
    pooling: str


@dataclass(frozen=True)
class Tokens:
    """How a text was tokenised, where that differs from the tokenizer as transformers loads it. It holds no tokens."""

    file: str = ""  # The checkpoint's own tokenizer file, if that was used instead.
    tag: str = ""  # The language tag (a special token that names the text's language) that was added, if any.
    is_other_language: bool = False  # Whether the tag is another language's, as the model has none for this one.

    @classmethod
    def from_identity(cls, identity: Mapping[str, Any]) -> "Tokens":
        """Read it from a group's `identity`. This undoes `as_identity`."""
        stored = identity.get("tokens", {})
        values = {entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored}
        return cls(**values)

    def as_identity(self) -> dict[str, Any]:
        """Return the entry for a group's `identity`. It is empty for the usual tokens, and so alters no fingerprint."""
        differences = {name: value for name, value in asdict(self).items() if value}
        return {"tokens": differences} if differences else {}


@dataclass(frozen=True)
class Group:
    """The description of one group of vectors. Its fields are the attributes in the group's `zarr.json`."""

    model: str
    corpus: str
    language: str
    split: str
    unit: str
    pooling: str
    text_hash: str  # Identifies the table of words or sentences that its rows belong to.
    identity: dict[str, Any]  # All else that determines the vectors, such as the model's revision.
    rows: int
    dim: int
    depth: int  # The number of layers that the model has, counting the embedding output.
    block_rows: int  # The number of rows in each block but the last.
    dtype: str = "float16"
    layers: list[int] = field(default_factory=list)  # The stored layers, in the array's order, which is not sorted.
    empty_rows: list[int] = field(default_factory=list)  # The rows that gave no token. Their vectors are zeros.
    counts: dict[str, int] = field(default_factory=dict)  # Of words, subwords, unknown tokens and so on.
    provenance: Provenance = field(default_factory=Provenance)  # Facts about the model, and the machine that ran it.
    published: float = 0.0  # When it was finished, or last made the group to show, in Unix time. 0 if unfinished.
    # Layers that were deleted to save space. Their results still count.
    pruned: list[int] = field(default_factory=list)
    # Not the settings themselves, but {file name: {split: text hash}}. Each file is a study file (a command's settings
    # in TOML) that made this group, and the hashes are those of the text that its corpus had in each split.
    settings: dict[str, dict[str, str]] = field(default_factory=dict)
    temporary: bool = False  # Whether `probestore run --discard-vectors` made it, and has yet to prune it.
    only_for_steering: bool = False  # Whether `steer` made it, and no `extract` has asked for it. Analyses skip it.
    extraction: int = EXTRACTION_VERSION  # The version of the code that made it, or that last confirmed it.
    matches_fp32: bool = False  # Whether it was made in fp32, or a sample of it agreed with fp32.

    def __post_init__(self) -> None:
        if isinstance(self.provenance, Mapping):  # It was given in its stored form.
            object.__setattr__(self, "provenance", Provenance.from_record(self.provenance))

    # What it holds.

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.model, self.corpus, self.language, self.split, self.unit, self.pooling)

    @property
    def pass_key(self) -> PassKey:
        return PassKey(self.model, self.corpus, self.language, self.split, self.unit)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that determines its vectors. It names the group's folder, and results refer to it by this."""
        key_values = list(vars(self.key).values())
        return digest([key_values, self.text_hash, self.identity, self.dtype])

    @property
    def weights(self) -> Weights:
        """Identifies the version of the model that made it. This holds no tensors."""
        return Weights.from_identity(self.identity, self.provenance.model_info.source)

    @property
    def items(self) -> Items:
        """Identifies the table of its words or sentences, with their labels."""
        return Items(self.corpus, self.language, self.split, self.table_unit, self.text_hash)

    @property
    def is_single_text(self) -> bool:
        """Whether the model read only one text of each pair, for a baseline."""
        return self.unit in SINGLE_TEXT_UNITS

    @property
    def table_unit(self) -> str:
        """What a row of its table is: "word" or "sentence". A pair counts as a sentence."""
        return "sentence" if self.is_single_text else self.unit

    @property
    def import_name(self) -> ImportName:
        return ImportName(self.model, self.corpus, self.language, self.unit, self.pooling)

    @property
    def values_hash(self) -> str:
        """A hash of the vectors themselves if they were imported, and otherwise ""."""
        return self.identity.get("values", "")

    @property
    def tokens(self) -> Tokens:
        return Tokens.from_identity(self.identity)

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier version of extraction made it, and nothing has checked it since.

        Imported vectors and those of the untrained BiLSTM baseline are never outdated. Changes to the extraction code
        do not alter them, so their `is_versioned` is false.
        """
        return self.extraction < EXTRACTION_VERSION and self.provenance.model_info.is_versioned

    @property
    def known_layers(self) -> list[int]:
        """The layers that it holds and those that were pruned, sorted."""
        return sorted({*self.layers, *self.pruned})

    def describe(self) -> str:
        """Name the group for a message."""
        return f"{self.model} on {self.corpus} {self.language} {self.split}"

    # Its layout on disk.

    @property
    def size(self) -> int:
        """The bytes of all its stored vectors."""
        return self.layer_bytes * len(self.layers)

    @property
    def layer_bytes(self) -> int:
        return self.rows * self._row_bytes

    @property
    def _row_bytes(self) -> int:
        value_bytes = 2 if self.dtype == "float16" else 4
        return self.dim * value_bytes

    @property
    def blocks(self) -> range:
        """The numbers of its blocks."""
        return range(math.ceil(self.rows / self.block_rows))

    def block(self, number: int) -> slice:
        """Return the rows of one block."""
        start = number * self.block_rows
        return slice(start, min(start + self.block_rows, self.rows))

    @property
    def chunk_rows(self) -> int:
        """The number of rows in each chunk."""
        # Chunks are padded to full size, so a small group gets small ones: the largest power of two that is at most a
        # quarter of its rows.
        rows_for_small_group = 1 << max(self.rows.bit_length() - 3, 0)
        return min(CHUNK_ROWS, self.block_rows, rows_for_small_group)

    def path(self, root: Path) -> Path:
        """Return its folder."""
        partition = partition_folder(root / "vectors", self.model, self.corpus, self.language)
        return partition / f"{self.split}.{self.unit}.{self.pooling}.{self.fingerprint}.zarr"

    def shard(self, root: Path, position: int, block: int) -> Path:
        """Return the file of one block of one layer. `position` is the layer's index in `layers`, not its number."""
        return self.path(root).joinpath("vectors", "c", str(position), str(block), "0")

    def shard_bytes(self, block: int) -> int:
        """Return the size of a whole shard of this block: its chunks and its index, each followed by a checksum."""
        rows = self.block(block)
        chunk_count = math.ceil((rows.stop - rows.start) / self.chunk_rows)
        chunk_bytes = self._row_bytes * self.chunk_rows + CHECKSUM_BYTES
        index_bytes = self.block_rows // self.chunk_rows * _INDEX_BYTES_PER_CHUNK + CHECKSUM_BYTES
        return chunk_count * chunk_bytes + index_bytes

    def has_shard(self, root: Path, position: int, block: int) -> bool:
        """Return whether a shard's file exists and has the right size. Its content is not checked."""
        return files.file_size(self.shard(root, position, block)) == self.shard_bytes(block)


def shared_layers(groups: Iterable[Group]) -> list[int]:
    """List the layers that all of the groups hold, or held until they were pruned."""
    layer_sets = [set(group.known_layers) for group in groups]
    return sorted(set.intersection(*layer_sets))


def warn_of_outdated(groups: Iterable[Group]) -> None:
    """Give one warning for all the groups that an earlier version of extraction made."""
    models = [group.model for group in groups if group.is_outdated]
    if models:
        warn(f"{join_names(models, 6)}: {format_warnings([EARLIER_EXTRACTION.of()])}.")


# Finding groups' folders.


def partitions(root: Path, search: Search = EVERYWHERE) -> list[Path]:
    return list(search.partitions_under(root / "vectors"))


def folders_in(partition: Path) -> list[Path]:
    """List the folders of the groups in one partition."""
    return files.folders_in(partition, _FOLDER_NAME.fullmatch)


def all_folders(root: Path, search: Search = EVERYWHERE) -> list[Path]:
    """List the folders of the groups in the partitions that `search` picks by model, corpus and language."""
    folders = []
    for partition in partitions(root, search):
        folders += folders_in(partition)
    return folders


def fingerprint_of(folder: Path) -> str:
    """Return the fingerprint in the name of a group's folder."""
    return folder.name.split(".")[-2]


def has_shards(folder: Path) -> bool:
    """Return whether a group's folder holds any vectors."""
    return files.any_match(folder, "vectors/c/*/*/0")


def is_data_file(relative_path: str) -> bool:
    """Return whether a path within a group's folder is one of the group's files, other than its two descriptions."""
    return bool(_DATA_FILE.fullmatch(relative_path))


# Reading descriptions. `file_name` is METADATA for a finished group, or UNFINISHED for one that is being written.


def _read_description(path: Path) -> Group:
    attributes = legacy.complete_group_attributes(checksums.read_zarr_attributes(path))
    values = {entry.name: attributes[entry.name] for entry in fields(Group) if entry.name in attributes}
    group = Group(**values)
    if not all(map(stays_inside, [group.split, group.unit, group.text_hash, *group.settings])):
        raise DamageError.for_path(path)
    return group


def read_group(folder: Path, file_name: str = METADATA) -> Group | None:
    """Return the group that a folder describes, or None if the description is missing, damaged or out of place."""
    try:
        group = _read_description(folder / file_name)
    except DamageError:
        return None  # It is unfinished or damaged, and `verify` tells which.
    # A user's copy of a group, elsewhere in the store, is not one of the store's groups.
    root = folder.parents[4]  # <root>/vectors/<model>/<corpus>/<language>/<folder>
    is_in_place = str(group.path(root)).casefold() == str(folder).casefold()
    return group if is_in_place else None


def read_groups(folders: Iterable[Path], file_name: str = METADATA) -> list[Group]:
    """Return the groups that `folders` describe, in order of `published`. Skip what `read_group` cannot read."""
    groups = []
    for folder in folders:
        group = read_group(folder, file_name)
        if group:
            groups.append(group)
    return sorted(groups, key=lambda group: group.published)


def read_published(partition: Path) -> list[Group]:
    """Return the finished groups of one partition, shown or not, in order of `published`. Warn of damaged ones."""
    groups = []
    for folder in folders_in(partition):
        group = read_group(folder)
        if group:
            groups.append(group)
        elif has_damaged_metadata(folder):
            warn_once(f"{folder} is damaged, and is left out. Run `probestore verify`.")
    return sorted(groups, key=lambda group: group.published)


def read_all_groups(root: Path, search: Search = EVERYWHERE) -> list[Group]:
    """Return every group once, with its finished description if it has two.

    Those that are being written or extended come first, and then the others in order of `published`.
    """
    folders = all_folders(root, search)
    unfinished = read_groups(folders, UNFINISHED)
    finished = read_groups(folders)
    by_fingerprint = {group.fingerprint: group for group in unfinished + finished}
    return list(by_fingerprint.values())


def read_versions(root: Path, key: GroupKey, file_name: str = METADATA) -> list[Group]:
    """Return all the groups of one key that have the description `file_name`, shown or not, in order of `published`."""
    partition = partition_folder(root / "vectors", key.model, key.corpus, key.language)
    prefix = f"{key.split}.{key.unit}.{key.pooling}."
    folders = [folder for folder in folders_in(partition) if folder.name.startswith(prefix)]
    return [group for group in read_groups(folders, file_name) if group.key == key]


def has_damaged_metadata(folder: Path) -> bool:
    """Return whether a group's description is damaged or lost, as opposed to not yet written."""
    # Look in this order, so that a group that another process is writing or deleting is never taken to be damaged.
    had_shards = has_shards(folder)
    is_unfinished = files.exists(folder / UNFINISHED)
    if not files.exists(folder / METADATA):
        return had_shards and not is_unfinished and has_shards(folder)
    try:
        _read_description(folder / METADATA)
    except DamageError:
        return files.exists(folder / METADATA)
    return False


# Changing groups.


def lock_pass(root: Path, key: PassKey) -> AbstractContextManager[None]:
    """Return the lock that must be held to write or delete any group of this pass."""
    return lock(root, *astuple(key))


def write_group(path: Path, group: Group) -> None:
    """Write a group's description to the file `path`, as the metadata of a Zarr group."""
    attributes = {"format": FORMAT, **asdict(group), "provenance": group.provenance.as_record()}
    checksums.write_json(path, {"zarr_format": 3, "node_type": "group", "attributes": attributes})


def discard(folder: Path) -> None:
    """Delete a group's files in one step. Any files that a user put in its folder stay."""
    files.discard(folder, lambda path: path in (METADATA, UNFINISHED) or is_data_file(path))

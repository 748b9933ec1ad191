"""A group: the vectors of one model × corpus × language × split × unit × pooling."""

import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, astuple, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError, listing
from probestore.common.messages import warn, warn_once
from probestore.declarations.score_warnings import EARLIER_EXTRACTION, in_words
from probestore.store import checksums, files, legacy
from probestore.store.hashing import digest
from probestore.store.items import Items
from probestore.store.locks import lock
from probestore.store.marker import FORMAT
from probestore.store.partitions import EVERYWHERE, Search, partition
from probestore.store.provenance import Provenance, Weights

METADATA = "zarr.json"
UNFINISHED = "unfinished.json"
CHUNK_ROWS = 256
# Raise it whenever the same model and text would give other vectors. Stored ones are then checked again.
EXTRACTION_VERSION = 2
# By their path from a group's folder: all of its files but those that describe it.
is_data_file = re.compile(r"(vectors|layer|empty)/(zarr\.json|c(/\d+)+)|\.blocks/\d+\.json").fullmatch
_NAME = re.compile(r"(train|dev|test)\.(word|sentence)\.[a-z-]+\.[0-9a-f]{16}\.zarr")


@dataclass(frozen=True, order=True)
class PassKey:
    """One pass of a model over a split. It gives a group for each pooling, and these are locked together."""

    model: str
    corpus: str
    language: str
    split: str
    unit: str

    @property
    def name(self) -> str:
        """What a command that works on it tells others, so that they do not delete it meanwhile."""
        return " ".join([self.model, self.corpus, self.language, self.split, self.unit])


@dataclass(frozen=True, order=True)
class GroupKey(PassKey):
    """What a group holds. A store shows one group for each key, and any others are set aside."""

    pooling: str


@dataclass(frozen=True, order=True)
class ImportName:
    """The imported vectors whose splits must come from one import."""

    model: str
    corpus: str
    language: str
    unit: str
    pooling: str


@dataclass(frozen=True)
class Tokens:
    """Where a text's tokens differ from those of the tokenizer as transformers loads it."""

    file: str = ""  # The checkpoint's own tokenizer file, which gave them.
    tag: str = ""  # The language tag.
    is_other_language: bool = False  # Whether the model has no tag for the text's language.

    @classmethod
    def from_identity(cls, identity: Mapping[str, Any]) -> "Tokens":
        stored = identity.get("tokens", {})
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored})

    def as_identity(self) -> dict[str, Any]:
        """Empty if they do not differ, so that such vectors have the fingerprint that they always had."""
        given = {name: value for name, value in asdict(self).items() if value}
        return {"tokens": given} if given else {}


@dataclass(frozen=True)
class Group:
    """A group's attributes, which stand in its `zarr.json`."""

    model: str
    corpus: str
    language: str
    split: str
    unit: str
    pooling: str
    text_hash: str
    identity: dict[str, Any]  # All else that determines the vectors.
    rows: int
    dim: int
    depth: int  # How many layers the model has, the embedding output included.
    block_rows: int
    dtype: str = "float16"
    layers: list[int] = field(default_factory=list)  # In the array's order.
    empty_rows: list[int] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)
    published: float = 0.0
    pruned: list[int] = field(default_factory=list)  # Layers that it once held. Their results still count.
    # The names of the study files that made it, each with the text hash that it gives for each split.
    settings: dict[str, dict[str, str]] = field(default_factory=dict)
    temporary: bool = False  # Whether `run --discard-vectors` made it, and has yet to prune it.
    extraction: int = EXTRACTION_VERSION  # The last version that made it, or found it right.
    matches_fp32: bool = False  # Whether it was made in fp32, or a sample of it agreed with fp32.

    def __post_init__(self) -> None:
        if isinstance(self.provenance, Mapping):  # As it is stored.
            object.__setattr__(self, "provenance", Provenance.from_record(self.provenance))

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.model, self.corpus, self.language, self.split, self.unit, self.pooling)

    @property
    def pass_key(self) -> PassKey:
        return PassKey(self.model, self.corpus, self.language, self.split, self.unit)

    @cached_property
    def fingerprint(self) -> str:
        return digest([list(vars(self.key).values()), self.text_hash, self.identity, self.dtype])

    @property
    def weights(self) -> Weights:
        return Weights.of(self.identity, self.provenance.model_info.source)

    @property
    def import_name(self) -> ImportName:
        return ImportName(self.model, self.corpus, self.language, self.unit, self.pooling)

    @property
    def values_hash(self) -> str:
        """That of imported vectors; "" for a model's."""
        return self.identity.get("values", "")

    @property
    def tokens(self) -> Tokens:
        return Tokens.from_identity(self.identity)

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier version of extraction made it, and nothing has checked it since."""
        return self.extraction < EXTRACTION_VERSION and self.provenance.model_info.is_versioned

    @property
    def known_layers(self) -> list[int]:
        """Those that it holds, and those that were pruned."""
        return sorted({*self.layers, *self.pruned})

    @property
    def size(self) -> int:
        return self.layer_bytes * len(self.layers)

    @property
    def items(self) -> Items:
        return Items(self.corpus, self.language, self.split, self.unit, self.text_hash)

    @property
    def blocks(self) -> range:
        return range(-(-self.rows // self.block_rows))

    @property
    def layer_bytes(self) -> int:
        return self.rows * self.dim * (2 if self.dtype == "float16" else 4)

    def block(self, number: int) -> slice:
        return slice(number * self.block_rows, min((number + 1) * self.block_rows, self.rows))

    def path(self, root: Path) -> Path:
        return partition(root / "vectors", self.model, self.corpus, self.language) / self.folder_name

    @property
    def folder_name(self) -> str:
        return f"{self.split}.{self.unit}.{self.pooling}.{self.fingerprint}.zarr"

    def shard(self, root: Path, position: int, block: int) -> Path:
        return self.path(root).joinpath("vectors", "c", str(position), str(block), "0")

    def shard_bytes(self, block: int) -> int:
        """A whole shard's size: its chunks and its index, each followed by a CRC-32C."""
        rows = self.block(block)
        chunks = -(-(rows.stop - rows.start) // self.chunk_rows)
        chunk_bytes = self.layer_bytes // self.rows * self.chunk_rows
        return chunks * (chunk_bytes + 4) + self.block_rows // self.chunk_rows * 16 + 4

    @property
    def chunk_rows(self) -> int:
        # Chunks are padded to full size, so a small group gets small ones.
        return min(CHUNK_ROWS, self.block_rows, 1 << max(self.rows.bit_length() - 3, 0))

    def has_shard(self, root: Path, position: int, block: int) -> bool:
        return files.file_size(self.shard(root, position, block)) == self.shard_bytes(block)

    def describe(self) -> str:
        return f"{self.model} on {self.corpus} {self.language} {self.split}"


def lock_pass(root: Path, key: PassKey) -> AbstractContextManager[None]:
    return lock(root, *astuple(key))


def shared_layers(found: Iterable[Group]) -> list[int]:
    """The layers that all of the groups hold, or held until they were pruned."""
    return sorted(set.intersection(*(set(group.known_layers) for group in found)))


def write_group(path: Path, group: Group) -> None:
    attributes = {"format": FORMAT, **asdict(group), "provenance": group.provenance.as_record()}
    checksums.write_json(path, {"zarr_format": 3, "node_type": "group", "attributes": attributes})


def read_group(path: Path) -> Group:
    attributes = legacy.group_attributes(checksums.read_zarr_attributes(path))
    return Group(**{entry.name: attributes[entry.name] for entry in fields(Group) if entry.name in attributes})


def stands_in(group: Group, folder: Path) -> bool:
    """A user's own copy of a group, elsewhere in the store, is not the store's."""
    return str(group.path(folder.parents[4])).casefold() == str(folder).casefold()


def readable(folders: Iterable[Path], name: str = METADATA) -> list[Group]:
    """The groups that `folders` describe in their file `name`, oldest first."""
    found = []
    for folder in folders:
        try:
            group = read_group(folder / name)
        except DamageError:
            continue  # Unfinished or damaged: `verify` tells which.
        if stands_in(group, folder):
            found.append(group)
    return sorted(found, key=lambda group: group.published)


def begun(root: Path, search: Search = EVERYWHERE) -> list[Group]:
    """Every group once, whether it is finished or not, oldest first."""
    folders = all_folders(root, search)
    return list({group.fingerprint: group for group in readable(folders, UNFINISHED) + readable(folders)}.values())


def partitions(root: Path, search: Search = EVERYWHERE) -> list[Path]:
    return list(search.under(root / "vectors"))


def folders_on(place: Path) -> list[Path]:
    return files.folders_in(place, _NAME.fullmatch)


def all_folders(root: Path, search: Search = EVERYWHERE) -> list[Path]:
    return [folder for place in partitions(root, search) for folder in folders_on(place)]


def fingerprint_of(folder: Path) -> str:
    return folder.name.split(".")[-2]


def versions_of(root: Path, key: GroupKey, name: str = METADATA) -> list[Group]:
    """The groups of one key, set aside or not, as their file `name` describes them."""
    place = partition(root / "vectors", key.model, key.corpus, key.language)
    folders = (path for path in folders_on(place) if path.name.startswith(f"{key.split}.{key.unit}.{key.pooling}."))
    return [group for group in readable(folders, name) if group.key == key]


def has_shards(folder: Path) -> bool:
    return files.any_match(folder, "vectors/c/*/*/0")


def has_damaged_metadata(folder: Path) -> bool:
    """Whether a folder lost its group's description, as against having yet to get it."""
    # In the order of writing, so that a writer beside us is never taken for damage.
    had_shards, is_unfinished = has_shards(folder), files.exists(folder / UNFINISHED)
    if not files.exists(folder / METADATA):
        return had_shards and not is_unfinished and has_shards(folder)
    try:
        read_group(folder / METADATA)
    except DamageError:
        return files.exists(folder / METADATA)
    return False


def published_on(place: Path) -> list[Group]:
    """The finished groups of one partition, set aside or not, oldest first."""
    found = []
    for folder in folders_on(place):
        found += (own := readable([folder]))
        if not own and has_damaged_metadata(folder):
            warn_once(f"{folder} is damaged, and is left out. Run `probestore verify`.")
    return sorted(found, key=lambda group: group.published)


def discard(folder: Path) -> None:
    files.discard(folder, lambda path: path in (METADATA, UNFINISHED) or is_data_file(path))


def warn_of_outdated(found: Iterable[Group]) -> None:
    """Give one warning for all the groups that an earlier version of extraction made."""
    if models := [group.model for group in found if group.is_outdated]:
        warn(f"{listing(models, 6)}: {in_words([EARLIER_EXTRACTION.of()])}.")

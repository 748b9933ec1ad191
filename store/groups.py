"""A group: the vectors of one model × corpus × language × split × unit × pooling."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, astuple, dataclass, field, fields
from pathlib import Path
from typing import Any

from probestore.errors import DamageError
from probestore.messages import warn_once
from probestore.store import files
from probestore.store.items import Items
from probestore.store.provenance import Provenance
from probestore.store.root import lock

METADATA = "zarr.json"
UNFINISHED = "unfinished.json"
CHUNK_ROWS = 256


@dataclass(frozen=True, order=True)
class PassKey:
    """One pass of a model over a split. It gives a group for each pooling, and these are locked together."""

    model: str
    corpus: str
    language: str
    split: str
    unit: str


@dataclass(frozen=True, order=True)
class GroupKey(PassKey):
    """What a group holds. A store shows one group for each key."""

    pooling: str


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

    def __post_init__(self) -> None:
        if isinstance(self.provenance, Mapping):  # As it is stored.
            object.__setattr__(self, "provenance", Provenance.from_record(self.provenance))

    @property
    def key(self) -> GroupKey:
        return GroupKey(self.model, self.corpus, self.language, self.split, self.unit, self.pooling)

    @property
    def pass_key(self) -> PassKey:
        return PassKey(self.model, self.corpus, self.language, self.split, self.unit)

    @property
    def fingerprint(self) -> str:
        return files.digest([list(vars(self.key).values()), self.text_hash, self.identity, self.dtype])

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
        folder, prefix = _place(root, self.key)
        return folder / f"{prefix}{self.fingerprint}.zarr"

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
        try:
            return self.shard(root, position, block).stat().st_size == self.shard_bytes(block)
        except FileNotFoundError:
            return False

    def describe(self) -> str:
        return f"{self.model} on {self.corpus} {self.language} {self.split}"


def _place(root: Path, key: GroupKey) -> tuple[Path, str]:
    """The folder of a key's groups, and how their names start."""
    folder = root.joinpath("vectors", *map(files.slug, (key.model, key.corpus, key.language)))
    return folder, f"{key.split}.{key.unit}.{key.pooling}."


def lock_pass(root: Path, key: PassKey) -> AbstractContextManager[None]:
    return lock(root, *astuple(key))


def shared_layers(found: Iterable[Group]) -> list[int]:
    """The layers that all of the groups hold."""
    return sorted(set.intersection(*(set(group.layers) for group in found)))


def write_group(path: Path, group: Group, format_version: int) -> None:
    attributes = {"format": format_version, **asdict(group), "provenance": group.provenance.as_record()}
    files.write_json(path, {"zarr_format": 3, "node_type": "group", "attributes": attributes})


def read_group(path: Path) -> Group:
    attributes = files.read_json(path)["attributes"]
    return Group(**{entry.name: attributes[entry.name] for entry in fields(Group)})


def readable(folders: list[Path], name: str = METADATA) -> list[Group]:
    """The groups that `folders` describe in their file `name`, oldest first."""
    found = []
    for folder in folders:
        try:
            found.append(read_group(folder / name))
        except DamageError:
            continue  # Unfinished or damaged: `verify` tells which.
    return sorted(found, key=lambda group: group.published)


def all_folders(root: Path) -> list[Path]:
    folders = [root / "vectors"]
    for _ in ("model", "corpus", "language", "group"):
        folders = [child for folder in folders for child in files.folders_in(folder)]
    return folders


def folders_for(root: Path, key: GroupKey) -> list[Path]:
    """The folder of the current group for `key`, and of any that is being written to replace it."""
    folder, prefix = _place(root, key)
    return [path for path in files.folders_in(folder) if path.name.startswith(prefix)]


def is_damaged(folder: Path) -> bool:
    """For a folder with no readable group: whether it lost its metadata, or has yet to get it."""
    return (folder / METADATA).exists() or ((folder / "vectors").exists() and not (folder / UNFINISHED).exists())


def published(root: Path) -> list[Group]:
    """Every finished group. Should a crash leave two for one key, the newer counts."""
    found = []
    for folder in all_folders(root):
        found += (own := readable([folder]))
        # Read again, as a writer may have published it meanwhile.
        if not own and is_damaged(folder) and not readable([folder]):
            warn_once(f"{folder} is damaged, and is left out. Run `probestore verify`.")
    newest = {group.key: group for group in sorted(found, key=lambda group: group.published)}
    return [newest[key] for key in sorted(newest)]

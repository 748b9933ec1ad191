"""What the names of a folder's files say: which are data, which split each is, and which belong together."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.core.resources.languages import iso_code
from probestore.core.resources.names import SPLIT_NAMES, uncompressed
from probestore.extract.corpora.readers.conll import first_lines, looks_like_conll, rows_in
from probestore.extract.corpora.text_files import kind_of

TABLE_KINDS = (".csv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
COLUMN_KINDS = (".conll", ".conllu", ".conllup", ".cupt", ".iob", ".iob2", ".bio")
_DATA_KINDS = (*TABLE_KINDS, *COLUMN_KINDS, ".txt", ".tsv")
_OTHER_KINDS = re.compile(
    r"\.(md|rst|pdf|docx?|html?|xml|bak|log|tmp|old|orig|lock|tar|tgz|py|sh|ipynb|ya?ml|toml|cfg|png|pkl|pth?|npy|npz"
    r"|h5|hdf5|arrow|sha\d*|md5|.*~)"
)
_NOT_DATA = re.compile(
    r"\.|~\$|readme|licen[cs]e|labels?\.|stats\.|contributing|changelog|cached_|dataset_infos?\.", re.IGNORECASE
)
_SHARD = re.compile(r"[-_.](\d+)-of-(\d+)(-[0-9a-f]{8,})?|^(\d{4,5})(?=\.parquet)")
_WORD_PARTS, _LABEL_PARTS = ("word", "words", "tok", "in"), ("label", "labels", "tag", "tags")


@dataclass(frozen=True)
class DataFile:
    """One file, or the shards of one."""

    paths: tuple[Path, ...]
    split: str | None = None

    @property
    def name(self) -> str:
        """Without a shard's number or the ending of a compression."""
        return _whole_name(self.paths[0])

    @property
    def shards_promised(self) -> int:
        shard = _SHARD.search(self.paths[0].name)
        return int(shard[2]) if shard and shard[2] else len(self.paths)


def _whole_name(path: Path) -> str:
    return _SHARD.sub("", uncompressed(path).name)


def _beside(path: Path, own_parts: Sequence[str], other_parts: Sequence[str]) -> Path | None:
    parts = path.name.split(".")
    names = (
        ".".join([*parts[:at], other, *parts[at + 1 :]])
        for at in range(1, len(parts))
        if parts[at].lower() in own_parts
        for other in other_parts
    )
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def labels_beside(path: Path) -> Path | None:
    """`test.label`, for `test.word`."""
    return _beside(path, _WORD_PARTS, _LABEL_PARTS)


def words_beside(path: Path) -> Path | None:
    return _beside(path, _LABEL_PARTS, _WORD_PARTS)


def _is_other(path: Path) -> bool:
    return bool(_NOT_DATA.match(path.name) or _OTHER_KINDS.fullmatch(kind_of(path)))


def is_data(path: Path) -> bool:
    """By its name alone. FLORES, WMT and CoNLL-2003 end theirs in a language or a split."""
    kind = kind_of(path)
    is_known = kind in _DATA_KINDS or kind[1:] in SPLIT_NAMES or iso_code(kind[1:]) or labels_beside(path)
    return bool(is_known) and not _is_other(path)


def data_files(folder: Path) -> list[DataFile]:
    paths = [
        path for path in sorted(folder.iterdir()) if path.is_file() and not (_is_other(path) or words_beside(path))
    ]
    found = _files([path for path in paths if is_data(path) and path == uncompressed(path)])
    packed = _files([path for path in paths if is_data(path) and path != uncompressed(path)])
    unknown = _files([path for path in paths if not is_data(path)])
    unknown = [file for file in unknown if _loose_split(file) and _holds_tagged_words(file.paths[0])]
    # These stand in only for a split that no plainer file holds.
    for stand_ins in (packed, unknown):
        held = {_loose_split(file) for file in found}
        if held != {None}:
            found += [file for file in stand_ins if _loose_split(file) not in held]
    return sorted(_with_loose_splits(found), key=lambda file: file.paths)


def _holds_tagged_words(path: Path) -> bool:
    """Tells WNUT's `test.annotated` from a script. Its shape shows in any encoding that Latin-1 can stand in for."""
    with suppress(ProbestoreError):
        lines = first_lines(path, "latin-1")
        return len(rows_in(lines)) > 4 and looks_like_conll(lines)
    return False


def _files(paths: Sequence[Path]) -> list[DataFile]:
    wholes: dict[object, list[Path]] = {}
    for path in paths:
        shard = _SHARD.search(path.name)
        wholes.setdefault((_whole_name(path), shard[2]) if shard else path, []).append(path)
    # By length first, so that shard 10 follows shard 9.
    ordered = (sorted(own, key=lambda path: (len(path.name), path.name)) for own in wholes.values())
    return [DataFile(tuple(own), _split_among(re.split(r"[\W_]", _whole_name(own[0])))) for own in ordered]


def _split_among(parts: Sequence[str]) -> str | None:
    return next((SPLIT_NAMES[part.lower()] for part in reversed(parts) if part.lower() in SPLIT_NAMES), None)


def _loose_split(file: DataFile) -> str | None:
    """Also where digits join it to the rest of the name, as in `wnut17train`."""
    return file.split or _split_among(re.split(r"[\W\d_]", file.name))


def _with_loose_splits(files: Sequence[DataFile]) -> list[DataFile]:
    """Such a name counts only beside another split, since `test1.csv` alone may be a whole corpus."""
    if len({_loose_split(file) for file in files} - {None}) < 2:
        return list(files)
    held = {file.split for file in files}
    return [file if _loose_split(file) in held else replace(file, split=_loose_split(file)) for file in files]


def by_language(files: Sequence[DataFile]) -> list[tuple[str, DataFile]]:
    """Each of several files of one split, with the part of its name that tells it from the others."""
    parts = [re.split(r"[.\-]", file.name) for file in files]
    shared = set.intersection(*map(set, parts)) if len(files) > 1 else {Path(files[0].name).suffix[1:]}
    named = []
    for file, pieces in zip(files, parts, strict=True):
        own = [piece for piece in pieces if piece not in shared] or [Path(file.name).stem]
        codes = (piece for piece in reversed(file.name.split(".")[1:]) if piece in own and iso_code(piece))
        named.append((next(codes, "-".join(own)), file))
    return named


def splits_of_several_languages(files: Sequence[DataFile]) -> list[list[DataFile]]:
    """Each split's files, if each has the same several languages, as with `esp.train` and `ned.train`."""
    splits = [
        [file for file in files if file.split == split]
        for split in dict.fromkeys(file.split for file in files)
        if split
    ]
    languages = {tuple(language for language, _ in by_language(own)) for own in splits}
    names = languages.pop() if len(languages) == 1 else ()
    return splits if len(names) > 1 and not any(f".{name}" in _DATA_KINDS for name in names) else []


def left_out(folder: Path, known: Collection[Path]) -> Iterator[Path]:
    """What lies under `folder` apart from `known`. A folder that holds none of these is given whole."""
    holders = {parent for path in known for parent in path.parents}

    def under(place: Path) -> Iterator[Path]:
        for path in sorted(place.iterdir()):
            if path in holders:
                yield from under(path)
            elif path not in known and not path.name.startswith("."):
                yield path

    return iter(()) if folder in known else under(folder)

"""Work out from file names which files in a folder are data, which split and language each is, and which go together.

Files go together as shards of one file (`train-00000-of-00002.parquet`), or as a file of words beside a file of their
labels (`test.word` and `test.label`). `folders.py` uses this to decide what to read.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.core.resources.language_codes import iso_code
from probestore.core.resources.names import EVALUATION_NAMES, SPLIT_NAMES, find_split_of_evaluation, strip_compression
from probestore.extract.corpora.readers import conll_lines
from probestore.extract.corpora.text_files import get_extension

TABLE_EXTENSIONS = (".csv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
CONLL_EXTENSIONS = (".conll", ".conllu", ".conllup", ".cupt", ".iob", ".iob2", ".bio")
_DATA_EXTENSIONS = (*TABLE_EXTENSIONS, *CONLL_EXTENSIONS, ".txt", ".tsv")
_NON_DATA_EXTENSION = re.compile(
    r"\.(md|rst|pdf|docx?|html?|xml|bak|log|tmp|old|orig|lock|tar|tgz|py|sh|ipynb|ya?ml|toml|cfg|png|pkl|pth?|npy|npz"
    r"|h5|hdf5|arrow|sha\d*|md5|.*~)"
)
# How the names of hidden files, lock files, documentation and metadata start.
_NON_DATA_PREFIX = re.compile(
    r"\.|~\$|readme|licen[cs]e|labels?\.|stats\.|contributing|changelog|cached_|dataset_infos?\.", re.IGNORECASE
)
# A shard's number: `-00000-of-00002`, perhaps with a hash after it, or the whole stem of `0000.parquet`.
_SHARD_NUMBER = re.compile(r"[-_.]\d+-of-(?P<total>\d+)(-[0-9a-f]{8,})?|^\d{4,5}(?=\.parquet)")
# The parts of a name, after a dot, that tell a file of words from its file of labels.
_WORDS_MARKERS = ("word", "words", "tok", "in")
_LABELS_MARKERS = ("label", "labels", "tag", "tags")
_MIN_TAGGED_WORDS = 5


@dataclass(frozen=True)
class DataFile:
    """One data file, or all the shards of one in order, with the split that its name gives, if any."""

    paths: tuple[Path, ...]
    split: str | None = None

    @property
    def name(self) -> str:
        """The file's name, without a shard's number or a compression's extension."""
        return _strip_shard_and_compression(self.paths[0])

    @property
    def expected_shards(self) -> int:
        """The number of shards that the name says there are, or else the number that were found."""
        shard = _SHARD_NUMBER.search(self.paths[0].name)
        if shard and shard["total"]:
            return int(shard["total"])
        return len(self.paths)

    def list_all_paths(self) -> list[Path]:
        """Return `paths`, followed by the files of labels that stand beside them."""
        all_paths = list(self.paths)
        for path in self.paths:
            labels_path = find_labels_file(path)
            if labels_path:
                all_paths.append(labels_path)
        return all_paths


def _strip_shard_and_compression(path: Path) -> str:
    return _SHARD_NUMBER.sub("", strip_compression(path).name)


def find_labels_file(words_path: Path) -> Path | None:
    """Return the file of labels that stands beside a file of words, such as `test.label` for `test.word`, or None."""
    return _find_partner_file(words_path, _WORDS_MARKERS, _LABELS_MARKERS)


def find_words_file(labels_path: Path) -> Path | None:
    """Return the file of words that stands beside a file of labels, or None."""
    return _find_partner_file(labels_path, _LABELS_MARKERS, _WORDS_MARKERS)


def _find_partner_file(path: Path, markers: Sequence[str], partner_markers: Sequence[str]) -> Path | None:
    """Return an existing file whose name has one of `partner_markers` where that of `path` has one of `markers`."""
    parts = path.name.split(".")
    for index in range(1, len(parts)):
        if parts[index].lower() not in markers:
            continue
        for marker in partner_markers:
            partner = path.with_name(".".join([*parts[:index], marker, *parts[index + 1 :]]))
            if partner.is_file():
                return partner
    return None


def _has_non_data_name(path: Path) -> bool:
    """Return whether the name shows a file to be something else than data, such as a README or a script."""
    return bool(_NON_DATA_PREFIX.match(path.name) or _NON_DATA_EXTENSION.fullmatch(get_extension(path)))


def has_data_name(path: Path) -> bool:
    """Return whether the name alone shows a file to be data."""
    if _has_non_data_name(path):
        return False
    extension = get_extension(path)
    if extension in _DATA_EXTENSIONS:
        return True
    # FLORES, WMT and CoNLL-2003 end their files' names in a language or a split.
    ending = extension.removeprefix(".")
    return bool(ending in SPLIT_NAMES or iso_code(ending) or find_labels_file(path))


def find_data_files(folder: Path, is_chosen: Callable[[Path], bool] = lambda path: True) -> list[DataFile]:
    """Return the data files directly in `folder`, sorted by path. A file of labels is left to its file of words.

    `is_chosen` says whether a file matches the user's glob, if they gave one.
    """
    plain_paths = []
    compressed_paths = []
    unrecognised_paths = []
    for path in sorted(folder.iterdir()):
        if not path.is_file() or not is_chosen(path) or _has_non_data_name(path) or find_words_file(path):
            continue
        if not has_data_name(path):
            unrecognised_paths.append(path)
        elif path == strip_compression(path):
            plain_paths.append(path)
        else:
            compressed_paths.append(path)

    files = _group_shards(plain_paths)
    compressed_files = _group_shards(compressed_paths)
    unrecognised_files = [
        file for file in _group_shards(unrecognised_paths) if _guess_split(file) and _holds_tagged_words(file.paths[0])
    ]
    # A compressed file, or one with an unknown extension, is read only if no file so far has its split: `train.txt.gz`
    # is skipped beside `train.txt`. None is read beside files that all name no split, such as `corpus.csv`.
    for fallback_files in (compressed_files, unrecognised_files):
        covered_splits = {_guess_split(file) for file in files}
        if covered_splits != {None}:
            files += [file for file in fallback_files if _guess_split(file) not in covered_splits]
    return sorted(_place_evaluation_file(_apply_guessed_splits(files)), key=lambda file: file.paths)


def _holds_tagged_words(path: Path) -> bool:
    """Return whether a file with an unknown extension, such as WNUT's `test.annotated`, is CoNLL and not a script."""
    try:
        # Latin-1 decodes any bytes, and shows the shape of the lines in any encoding that extends ASCII.
        lines = conll_lines.read_first_lines(path, "latin-1")
    except ProbestoreError:
        return False
    return len(conll_lines.split_word_lines(lines)) >= _MIN_TAGGED_WORDS and conll_lines.looks_like_conll(lines)


def _group_shards(paths: Sequence[Path]) -> list[DataFile]:
    """Return a `DataFile` for each path, or for each set of shards."""
    groups: dict[object, list[Path]] = {}
    for path in paths:
        shard = _SHARD_NUMBER.search(path.name)
        key = (_strip_shard_and_compression(path), shard["total"]) if shard else path
        groups.setdefault(key, []).append(path)
    files = []
    for shards in groups.values():
        shards.sort(key=lambda path: (len(path.name), path.name))  # By length first, so that shard 10 follows shard 9.
        name_parts = re.split(r"[\W_]", _strip_shard_and_compression(shards[0]))
        files.append(DataFile(tuple(shards), _find_split_name(name_parts)))
    return files


def _find_split_name(name_parts: Sequence[str]) -> str | None:
    """Return the split named by the last of the parts that names one, or None."""
    for part in reversed(name_parts):
        if part.lower() in SPLIT_NAMES:
            return SPLIT_NAMES[part.lower()]
    return None


def _guess_split(file: DataFile) -> str | None:
    """Return a file's split, even where digits join it to the rest of the name, as in `wnut17train`."""
    return file.split or _find_split_name(re.split(r"[\W\d_]", file.name))


def _apply_guessed_splits(files: Sequence[DataFile]) -> list[DataFile]:
    """Give each file its guessed split, unless another file names that split plainly.

    Guesses count only if the files have at least two splits, since `test1.csv` alone may be a whole corpus.
    """
    guessed_splits = [_guess_split(file) for file in files]
    if len(set(guessed_splits) - {None}) < 2:
        return list(files)
    plain_splits = {file.split for file in files}
    updated_files = []
    for file, split in zip(files, guessed_splits, strict=True):
        if split not in plain_splits:
            file = replace(file, split=split)
        updated_files.append(file)
    return updated_files


def _place_evaluation_file(files: list[DataFile]) -> list[DataFile]:
    """Give a file such as `news_eval.csv` the split that the others lack, if they name splits."""
    splits = {file.split for file in files} - {None}
    placed = []
    for file in files:
        is_evaluation = any(part in EVALUATION_NAMES for part in re.split(r"[\W_]", file.name.lower()))
        if splits and is_evaluation and not file.split:
            file = replace(file, split=find_split_of_evaluation(splits))
        placed.append(file)
    return placed


def are_versions_of_one_file(files: Sequence[DataFile]) -> bool:
    """Return whether a split's file has another's name with an addition, as `test_fixed.csv` has that of `test.csv`."""
    stems = [Path(file.name).stem for file in files if file.split and Path(file.name).suffix in _DATA_EXTENSIONS]
    return any(re.match(rf"{re.escape(stem)}($|[\W_])", other) for stem, other in permutations(stems, 2))


def infer_languages(files: Sequence[DataFile]) -> list[str]:
    """Return a language for each file of one split: the part of its name that tells it from the others."""
    parts_by_file = [re.split(r"[.\-]", file.name) for file in files]
    if len(files) > 1:
        shared_parts = set.intersection(*map(set, parts_by_file))
    else:
        shared_parts = {Path(files[0].name).suffix.removeprefix(".")}

    languages = []
    for file, parts in zip(files, parts_by_file, strict=True):
        distinctive_parts = [part for part in parts if part not in shared_parts]
        if not distinctive_parts:
            distinctive_parts = [Path(file.name).stem]
        # A language's code after a dot, as in `newstest-ref.swa.txt`, is preferred to the other parts.
        codes = [part for part in file.name.split(".")[1:] if part in distinctive_parts and iso_code(part)]
        languages.append(codes[-1] if codes else "-".join(distinctive_parts))
    return languages


def group_multilingual_splits(files: Sequence[DataFile]) -> dict[str, list[DataFile]]:
    """Return the files by split, if every split has a file for each of the same several languages. Otherwise {}.

    CoNLL-2002 is such a folder, with `esp.train`, `ned.train`, `esp.testa` and so on.
    """
    files_by_split: dict[str, list[DataFile]] = {}
    for file in files:
        if file.split:
            files_by_split.setdefault(file.split, []).append(file)
    language_lists = {tuple(infer_languages(split_files)) for split_files in files_by_split.values()}
    if len(language_lists) != 1:
        return {}
    languages = language_lists.pop()
    # `train.csv` and `train.json` are two formats, not two languages.
    if len(languages) < 2 or any(f".{language}" in _DATA_EXTENSIONS for language in languages):
        return {}
    return files_by_split


def find_other_paths(folder: Path, known_paths: Collection[Path]) -> Iterator[Path]:
    """Yield what lies under `folder`, apart from `known_paths` and hidden files.

    A subfolder that holds no known path is yielded as a whole, in place of its contents.
    """
    folders_with_known_paths: set[Path] = set()
    for known_path in known_paths:
        folders_with_known_paths.update(known_path.parents)

    def walk(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if path in folders_with_known_paths:
                yield from walk(path)
            elif path not in known_paths and not path.name.startswith("."):
                yield path

    if folder not in known_paths:
        yield from walk(folder)

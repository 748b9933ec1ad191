"""Work out how a user's file, folder or glob is laid out, and read each file with its language and its split.

A glob is read like the folder in which it starts to vary, as if that held only the files that match. Each file, or each
sheet of a workbook, becomes a `Piece`. A *shard* is one of several numbered files that together hold one table. A
*saved data set* is a folder that the Hugging Face datasets library wrote.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from probestore.common import globs
from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import warn, warn_once
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.language_codes import (
    UNKNOWN_LANGUAGE,
    iso_code,
    names_a_language,
    resolve_language,
    variety_code,
)
from probestore.core.resources.names import SPLIT_NAMES, strip_compression
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.data_sets import read_data_set
from probestore.extract.corpora.parsed_text import build_empty_text, join_shards
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.readers import file_names, hub, workbooks
from probestore.extract.corpora.readers.file_names import DataFile
from probestore.extract.corpora.readers.formats import list_header_names, read_file
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import get_extension

# The start of a Universal Dependencies folder's name (`UD_Wolof-WTB`) or file's name (`wo_wtb-ud-test`).
_TREEBANK_NAME = re.compile(r"UD_(?P<language_name>\w+)-|(?P<language_code>[a-z]{2,3})_\w+-ud-")


class FolderReader:
    """Reads the files of one corpus. `choose_languages` picks those that the user asked for among some languages.

    Attributes
    ----------
    left_out
        The files, folders and splits that were not read, each with whether it looks like data.
    """

    def __init__(self, request: ReadRequest, choose_languages: Callable[[Sequence[str]], list[str]]) -> None:
        self.left_out: dict[str, bool] = {}
        self._request = request
        self._settings = request.settings
        self._choose_languages = choose_languages
        self._matches: set[Path] | None = None  # What a glob matches.
        self._folders_of_matches: set[Path] = set()
        # The paths that were read, or that belong to a language that was not chosen. All others count as left out.
        self._accounted_for: set[Path] = set()

    def read(self, path: Path) -> list[Piece]:
        """Read a file, a folder or a glob."""
        if path.is_file():
            # Words and labels may be in two files, such as `test.word` and `test.label`. Start from the words'.
            words_path = file_names.find_words_file(path) or path
            return self._read_file(DataFile((words_path,)), infer_language(path, self._settings), split=None)
        folder = globs.find_fixed_part(path)
        if globs.is_pattern(path):
            self._match_pattern(path)
        elif not path.is_dir():
            raise ProbestoreError(
                f"There is no corpus '{self._settings.source}'. Give --data a file, a folder, a glob, ud:TREEBANK, "
                f"hf:owner/name, or one of: {join_names(CORPORA)}."
            )
        pieces = list(self._read_folder(folder))
        self._record_left_out(folder)
        if not pieces:
            raise ProbestoreError(
                f"{path} holds no corpus files (it has {join_names(self.left_out) or 'nothing'}). Lay them out as "
                "<language>/train.txt, dev.txt, test.txt, or give --data one file."
            )
        return pieces

    def _match_pattern(self, pattern: Path) -> None:
        self._matches = globs.expand_pattern(pattern)
        if not self._matches:
            raise ProbestoreError(f"No file matches {pattern}. Check the glob for --data.")
        for match in self._matches:
            self._folders_of_matches.update(match.parents)

    def _is_chosen(self, path: Path) -> bool:
        """Return whether a path matches any glob, is within a folder that does, or holds something that does."""
        if self._matches is None or path in self._folders_of_matches:
            return True
        return not self._matches.isdisjoint([path, *path.parents])

    def _find_files(self, folder: Path) -> list[DataFile]:
        return file_names.find_data_files(folder, self._is_chosen)

    def _record_left_out(self, folder: Path) -> None:
        """Add whatever was not read under `folder` to `left_out`."""
        for path in filter(self._is_chosen, file_names.find_other_paths(folder, self._accounted_for)):
            name = path.relative_to(folder).as_posix()
            if path.is_dir():
                self.left_out[f"{name}/"] = path in self._folders_of_matches or bool(self._find_files(path))
            else:
                self.left_out[name] = file_names.has_data_name(path)

    def _read_folder(self, folder: Path) -> Iterator[Piece]:
        """Work out how a folder is laid out, and read it."""
        files = self._find_files(folder)
        subfolders = self._find_data_subfolders(folder)
        multilingual_splits = file_names.group_multilingual_splits(files)
        has_one_split = len({file.split for file in files}) == 1
        if hub.is_saved_dataset(folder):
            yield from self._read_language_folder(folder, infer_language(folder, self._settings))
        elif subfolders and not any(file.split and file_names.has_data_name(file.paths[0]) for file in files):
            yield from self._read_subfolders(subfolders)
        elif self._request.is_new_text and _are_loose_texts(files):
            for file in files:
                yield from self._read_file(file, UNKNOWN_LANGUAGE, file.split)
        elif len(files) > 1 and has_one_split and not file_names.are_versions_of_one_file(files):
            yield from self._read_file_per_language(files, files[0].split)  # Such as eng.txt and fra.txt.
        elif multilingual_splits and not file_names.are_versions_of_one_file(files):
            for split, split_files in multilingual_splits.items():  # Such as esp.train, ned.train and esp.testa.
                yield from self._read_file_per_language(split_files, split)
        elif files:  # Such as train.txt, dev.txt and test.txt.
            yield from self._read_language_folder(folder, infer_language(folder, self._settings))

    def _find_data_subfolders(self, folder: Path) -> dict[str, Path]:
        """Return, by name, the subfolders that are not hidden and that hold data files or a saved data set."""
        subfolders = {}
        for path in sorted(folder.iterdir()):
            if not path.is_dir() or path.name.startswith(".") or not self._is_chosen(path):
                continue
            if hub.is_saved_dataset(path) or self._find_files(path):
                subfolders[path.name] = path
        return subfolders

    def _read_subfolders(self, subfolders: Mapping[str, Path]) -> Iterator[Piece]:
        """Read subfolders, given by name, that are a corpus's splits, its languages, or one wrapper such as `data/`."""
        names = list(subfolders)
        if all(name.lower() in SPLIT_NAMES for name in names):
            for name, path in subfolders.items():
                yield from self._read_split_folder(path, SPLIT_NAMES[name.lower()])
        elif len(names) == 1 and not names_a_language(names[0]):
            yield from self._read_folder(subfolders[names[0]])
        elif all(map(_only_resembles_a_language, names)) and not set(self._settings.languages) & set(names):
            first = shlex.quote(str(subfolders[names[0]]))
            raise ProbestoreError(
                f"The folders {join_names(names)} are no languages. Choose one, such as --data {first}"
            )
        else:
            languages = self._choose_languages(names)
            self._accounted_for.update(path for name, path in subfolders.items() if name not in languages)
            for language in languages:
                yield from self._read_language_folder(subfolders[language], language)

    def _read_split_folder(self, folder: Path, split: str) -> Iterator[Piece]:
        """Read a folder that holds one split: a file for each language, or the shards of a single file."""
        files = self._find_files(folder)
        # Shards such as `0000.parquet` have only an extension left once their number is taken away.
        if len(files) == 1 and files[0].name.startswith("."):
            yield from self._read_file(files[0], infer_language(folder.parent, self._settings), split)
        else:
            yield from self._read_file_per_language(files, split)

    def _read_language_folder(self, folder: Path, language: str) -> Iterator[Piece]:
        """Read a folder that holds one language. If any of its files names a split, only such files are read."""
        if hub.is_saved_dataset(folder):
            self._accounted_for.add(folder)
            pieces, left_out = read_data_set(folder, language, hub.load_saved(folder), self._request)
            self.left_out |= dict.fromkeys(left_out, True)
            yield from pieces
            return
        files = self._find_files(folder)
        split_files = [file for file in files if file.split]
        for file in split_files or files:
            yield from self._read_file(file, language, file.split)

    def _read_file_per_language(self, files: Sequence[DataFile], split: str | None) -> Iterator[Piece]:
        """Read files of one split, taking each one's language from the part of its name that the others lack."""
        languages = file_names.infer_languages(files)
        for file in files:
            self._accounted_for.update(file.list_all_paths())
        if self._are_parts_of_one_text(files, languages):
            yield self._join_files(files, languages, split)
            return
        for chosen in self._choose_languages(list(dict.fromkeys(languages))):
            for language, file in zip(languages, files, strict=True):
                if language == chosen:
                    yield from self._read_file(file, language, split)

    def _are_parts_of_one_text(self, files: Sequence[DataFile], names: Sequence[str]) -> bool:
        """Return whether files are one language's documents, or its sets of minimal pairs, for a model to score."""
        if not self._request.scores_text or any(map(names_a_language, names)):
            return False
        languages = self._settings.languages
        if len(languages) == 1 and names_a_language(languages[0]):
            # If only some names mention the language, as in `news_swa` and `news_hau`, the others are in another.
            return len({_mentions_language(name, languages[0]) for name in names}) == 1
        return self._read_file(files[0], UNKNOWN_LANGUAGE, split=None)[0].parsed.has_minimal_pairs

    def _join_files(self, files: Sequence[DataFile], names: Sequence[str], split: str | None) -> Piece:
        """Read files as one table. Each row gets its file's name: as `file` for minimal pairs, else as `document`."""
        folder = files[0].paths[0].parent
        parsed_by_path = {}
        for file, name in zip(files, names, strict=True):
            parsed = read_data_file(file, UNKNOWN_LANGUAGE, split, self._request).parsed
            column = "file" if parsed.has_minimal_pairs else "document"
            sentences = parsed.sentences if column in parsed.sentences else parsed.sentences.assign(**{column: name})
            parsed_by_path[file.paths[0]] = replace(parsed, sentences=sentences)
        layouts = {(parsed.has_minimal_pairs, parsed.is_plain_text) for parsed in parsed_by_path.values()}
        if len(layouts) > 1:
            raise ProbestoreError(
                f"The files of {folder} mix plain text, tables or minimal pairs. Give --data a glob for one kind."
            )
        paths = tuple(parsed_by_path)
        language = infer_language(folder, self._settings)
        return Piece(str(folder), _join_file_names(paths), language, split, join_shards(parsed_by_path), paths)

    def _read_file(self, file: DataFile, language: str, split: str | None) -> list[Piece]:
        """Read one file. A workbook gives a piece for each sheet, whose name may give its language or its split."""
        self._accounted_for.update(file.list_all_paths())
        path = file.paths[0]
        if get_extension(path) != ".xlsx":
            return [read_data_file(file, language, split, self._request)]

        sheets, other_sheets = workbooks.choose_sheets(path, list_header_names(self._settings), self._settings.sheet)
        if split and any(sheet.split not in (None, split) for sheet in sheets):
            raise workbooks.build_sheets_error(path, [sheet.name for sheet in sheets])
        self.left_out |= {f"the sheet {name} of {path.name}": False for name in other_sheets}
        is_language_declared = len(sheets) == 1 and len(self._settings.languages) == 1
        pieces = []
        for sheet in sheets:
            request = replace(self._request, settings=self._settings.model_copy(update={"sheet": sheet.name}))
            sheet_language = language if is_language_declared else sheet.language or language
            try:
                piece = read_data_file(file, sheet_language, sheet.split or split, request)
            except ProbestoreError as error:
                if len(sheets) == 1:
                    raise
                raise ProbestoreError(f"In the sheet {sheet.name}: {error}") from None
            if len(sheets) > 1:
                piece = replace(piece, origin=f"{piece.origin} ({sheet.name})", name=f"{piece.name} ({sheet.name})")
            pieces.append(piece)
        return pieces


def read_data_file(file: DataFile, language: str, split: str | None, request: ReadRequest) -> Piece:
    """Parse one file, or all the shards of one."""
    all_paths = file.list_all_paths()
    first = file.paths[0]
    if len(file.paths) != file.expected_shards:
        warn(f"{first} is one of {file.expected_shards} shards, but its folder gives {len(file.paths)} to read.")
    if request.is_new_text and get_extension(first) != ".xlsx":
        return Piece(str(first), _join_file_names(all_paths), language, split, build_empty_text(), file.paths)
    parsed = join_shards({path: read_file(path, request) for path in file.paths})
    return Piece(str(first), _join_file_names(all_paths), language, split, parsed, tuple(all_paths))


def infer_language(path: Path, settings: CorpusSettings) -> str:
    """Return the language of a corpus that has only one: the single `--language`, or else the name of `path`.

    A path that is named after a split gives its folder's name, and a treebank's name gives its language's code.
    """
    path = path.resolve()
    name = strip_compression(path).stem if path.is_file() else path.name
    if name.lower() in SPLIT_NAMES:
        name = path.parent.name
    if len(settings.languages) == 1:
        requested = settings.languages[0]
        with suppress(UnknownNameError):
            return resolve_language(requested, [name])  # The same language keeps the path's spelling.
        if len(name) == 3 and names_a_language(name) and not path.is_file():
            warn_once(f"The folder {name} is read as {requested}, as --language says.")
        return requested
    treebank = _TREEBANK_NAME.match(name)
    if treebank:
        language = treebank["language_name"] or treebank["language_code"]
        return iso_code(language.replace("_", " ")) or name
    return UNKNOWN_LANGUAGE if _only_resembles_a_language(name) else name


def _are_loose_texts(files: Sequence[DataFile]) -> bool:
    """Return whether some files are just texts, and neither a corpus's splits nor one text in several languages."""
    if len(files) < 2 or len({file.split for file in files} - {None}) > 1:
        return False
    return not all(map(names_a_language, file_names.infer_languages(files)))


def _mentions_language(name: str, language: str) -> bool:
    return any(variety_code(word) == variety_code(language) for word in re.findall(r"[^\W\d_]+", name))


def _only_resembles_a_language(name: str) -> bool:
    """Return whether a name such as `ner` would be shown as some language's, though it means something else."""
    return bool(iso_code(name)) and not names_a_language(name)


def _join_file_names(paths: Sequence[Path]) -> str:
    """Return one short name for the files that make up a piece."""
    if len(paths) <= 2:
        return " + ".join(path.name for path in paths)
    return f"{paths[0].name} … {paths[-1].name} ({len(paths)} files)"

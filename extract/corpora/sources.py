"""Find and read the files or data sets that `--data` stands for, and work out the language and split of each.

`--data` may be a built-in corpus, `ud:TREEBANK`, `hf:owner/name`, a file, a folder, or a table in memory. Each file or
table becomes a `Piece`: its parsed text, with a language and a split. `loading.py` takes the pieces from there.

A *shard* is one of several numbered files that together hold one table. A *saved data set* is a folder that the Hugging
Face datasets library wrote.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from probestore.common.errors import DownloadError, ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import say, warn
from probestore.core.resources.known_corpora import CORPORA, SAMPLE_FOLDER, Corpus, Treebank, parse_treebank_names
from probestore.core.resources.language_codes import iso_code, resolve_language
from probestore.core.resources.names import SPLIT_NAMES, SPLITS, strip_compression
from probestore.core.resources.python_objects import LoadedData
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.columns import Table
from probestore.extract.corpora.downloads import fetch
from probestore.extract.corpora.parsed_text import join_shards
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.readers import file_names, frames, hub, text_tables
from probestore.extract.corpora.readers.file_names import DataFile, find_data_files
from probestore.extract.corpora.readers.formats import read_file
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import IN_MEMORY

# The start of a Universal Dependencies folder's name (`UD_Wolof-WTB`) or file's name (`wo_wtb-ud-test`).
_TREEBANK_NAME = re.compile(r"UD_(?P<language_name>\w+)-|(?P<language_code>[a-z]{2,3})_\w+-ud-")


@dataclass
class CorpusSource:
    """Reads one corpus, and records what it could not read or did not read.

    Attributes
    ----------
    request
        The corpus's settings, and what the command needs from it.
    unavailable
        The caller's dictionary, to which each (corpus, language) that cannot be downloaded is added with the reason.
    left_out
        The files, folders and splits that were not read, each with whether it looks like data.
    """

    request: ReadRequest
    unavailable: dict[tuple[str, str], str]
    left_out: dict[str, bool] = field(default_factory=dict)
    # The paths that were read, or that belong to a language that was not chosen. All others count as left out.
    _accounted_for: set[Path] = field(default_factory=set)

    @property
    def settings(self) -> CorpusSettings:
        return self.request.settings

    def read_pieces(self) -> list[Piece]:
        """Read the corpus, and return a piece for each file or table."""
        if isinstance(self.settings.data, LoadedData):  # DataFrames or data sets, given from Python.
            return list(self._read_in_memory(self.settings.data))
        source = self.settings.source
        # The settings were saved by an earlier call that was given a DataFrame or a data set. They lack the data.
        if source == IN_MEMORY:
            raise ProbestoreError(
                f"{self.settings.name} was given in memory. Repeat that call, or give --data its file."
            )
        if source == "sample":  # The small corpus that comes with probestore.
            return list(self._read_folder(SAMPLE_FOLDER))
        if source in CORPORA:
            corpus = CORPORA[source]
            if corpus.hub:
                return list(self._read_hub(corpus.hub, corpus.defaults))
            return list(self._read_published(corpus))
        treebanks = parse_treebank_names(source)
        if treebanks:
            return list(self._read_treebanks(treebanks))
        if source.startswith("hf:"):
            return list(self._read_hub(source.removeprefix("hf:"), default_languages=()))
        return self._read_path(Path(source).expanduser())

    def choose_languages(self, available: Sequence[str], defaults: Sequence[str] = ()) -> list[str]:
        """Return the `available` languages that the user asked for, or else the `defaults`, or else all of them."""
        if defaults and not self.settings.languages:
            say(
                f"{self.settings.name}: reading the papers' languages ({join_names(defaults)}); "
                "--language picks others."
            )
        names = self.settings.languages or defaults or available
        return list(dict.fromkeys(resolve_language(name, available) for name in names))

    # Corpora that are downloaded as files

    def _read_published(self, corpus: Corpus) -> Iterator[Piece]:
        """Download and read a built-in corpus that has a file for each language and split."""

        def fetch_split(language: str, split: str) -> DataFile:
            return DataFile((fetch(corpus.pattern.format(language=language, split=split)),))

        splits = self.settings.splits or SPLITS
        for language in self.choose_languages(corpus.languages, corpus.defaults):
            try:
                files = [fetch_split(language, split) for split in splits]
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            for file, split in zip(files, splits, strict=True):
                yield self._read_data_file(file, language, split)
            # `compares_languages` means that an analysis needs sentences but no labels.
            if "train" not in splits and not self.request.compares_languages:
                # Train was not asked for. It is read only for statistics, such as test's overlap with it, so a failed
                # download is no error.
                with suppress(DownloadError):
                    yield self._read_data_file(fetch_split(language, "train"), language, "train")

    def _read_treebanks(self, treebanks: Sequence[Treebank]) -> Iterator[Piece]:
        """Download and read built-in treebanks of Universal Dependencies."""
        treebanks_by_language = {treebank.language: treebank for treebank in treebanks}
        for language in self.choose_languages(list(treebanks_by_language)):
            treebank = treebanks_by_language[language]
            try:
                paths = {split: fetch(treebank.file(split)) for split in treebank.splits}
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            for split, path in paths.items():
                yield self._read_data_file(DataFile((path,)), language, split)

    # Data sets and DataFrames

    def _read_hub(self, name: str, default_languages: Sequence[str]) -> Iterator[Piece]:
        """Load a data set from the Hugging Face Hub. Its configurations, apart from "default", are its languages."""
        configurations = hub.list_configurations(name)
        languages = [configuration for configuration in configurations if configuration != "default"]
        if languages:
            for language in self.choose_languages(languages, default_languages):
                yield from self._read_tables(name, language, hub.load_from_hub(name, language))
        else:
            for configuration in configurations:
                language = self._infer_language(Path(name))
                yield from self._read_tables(name, language, hub.load_from_hub(name, configuration))

    def _read_in_memory(self, data: LoadedData) -> Iterator[Piece]:
        """Read DataFrames or data sets. Unless one language is given, the corpus's name stands for the language."""
        languages = self.settings.languages
        language = languages[0] if len(languages) == 1 else self.settings.name
        tables = {name: frames.convert_to_table(split, data.origin) for name, split in data.splits.items()}
        return self._read_tables(data.origin, language, tables)

    def _read_tables(self, origin: object, language: str, tables: Mapping[str, Table]) -> Iterator[Piece]:
        """Read a data set's tables, which are keyed by its own names for its splits, or by "" if it has no splits."""
        if self.settings.columns:
            raise ProbestoreError(f"{origin} names its own columns. Leave out --columns.")
        table_names: dict[str | None, str] = {}  # By our name for the split.
        for name in tables:
            if not name:
                table_names[None] = name
            elif name.lower() in SPLIT_NAMES:
                table_names[SPLIT_NAMES[name.lower()]] = name
        for name in tables:
            if name not in table_names.values():
                self.left_out[f"{language}'s split {name}"] = True
        if not table_names:
            raise ProbestoreError(f"{origin} has the splits {join_names(tables)}. Name them train, dev and test.")

        for split, name in table_names.items():
            parsed = text_tables.parse_table(tables[name], origin, self.request)
            detail = name if self.settings.source == IN_MEMORY else f"{language} {split or 'all'}"
            full_origin = f"{origin} ({detail})" if detail else str(origin)
            yield Piece(full_origin, name or str(origin), language, split, parsed)

    # The user's own files

    def _read_path(self, path: Path) -> list[Piece]:
        """Read a user's file or folder."""
        if path.is_file():
            # Words and labels may be in two files, such as `test.word` and `test.label`. Start from the words'.
            words_path = file_names.find_words_file(path) or path
            return [self._read_data_file(DataFile((words_path,)), self._infer_language(path), split=None)]
        if not path.is_dir():
            raise ProbestoreError(
                f"There is no corpus '{self.settings.source}'. Give --data a file, a folder, ud:TREEBANK, "
                f"hf:owner/name, or one of: {join_names(CORPORA)}."
            )
        pieces = list(self._read_folder(path))
        self._record_left_out(path)
        if not pieces:
            raise ProbestoreError(
                f"{path} holds no corpus files (it has {join_names(self.left_out) or 'nothing'}). Lay them out as "
                "<language>/train.txt, dev.txt, test.txt, or give --data one file."
            )
        return pieces

    def _record_left_out(self, folder: Path) -> None:
        """Add whatever was not read under `folder` to `left_out`."""
        for path in file_names.find_other_paths(folder, self._accounted_for):
            name = path.relative_to(folder).as_posix()
            if path.is_dir():
                self.left_out[f"{name}/"] = bool(find_data_files(path))
            else:
                self.left_out[name] = file_names.has_data_name(path)

    def _read_folder(self, folder: Path) -> Iterator[Piece]:
        """Work out how a folder is laid out, and read it."""
        files = find_data_files(folder)
        subfolders = _find_data_subfolders(folder)
        multilingual_splits = file_names.group_multilingual_splits(files)
        if hub.is_saved_dataset(folder):
            yield from self._read_language_folder(folder, self._infer_language(folder))
        elif subfolders and not any(file.split and file_names.has_data_name(file.paths[0]) for file in files):
            yield from self._read_subfolders(subfolders)
        elif len(files) > 1 and len({file.split for file in files}) == 1:  # Such as eng.txt and fra.txt.
            yield from self._read_file_per_language(files, files[0].split)
        elif multilingual_splits:  # Such as esp.train, ned.train, esp.testa and ned.testa.
            for split, split_files in multilingual_splits.items():
                yield from self._read_file_per_language(split_files, split)
        elif files:  # Such as train.txt, dev.txt and test.txt.
            yield from self._read_language_folder(folder, self._infer_language(folder))

    def _read_subfolders(self, subfolders: Mapping[str, Path]) -> Iterator[Piece]:
        """Read subfolders, given by name, that are a corpus's splits, its languages, or one wrapper such as `data/`."""
        names = list(subfolders)
        if all(name.lower() in SPLIT_NAMES for name in names):
            for name, path in subfolders.items():
                yield from self._read_split_folder(path, SPLIT_NAMES[name.lower()])
        elif len(names) == 1 and not iso_code(names[0]):
            yield from self._read_folder(subfolders[names[0]])
        else:
            languages = self.choose_languages(names)
            self._accounted_for.update(path for name, path in subfolders.items() if name not in languages)
            for language in languages:
                yield from self._read_language_folder(subfolders[language], language)

    def _read_split_folder(self, folder: Path, split: str) -> Iterator[Piece]:
        """Read a folder that holds one split: a file for each language, or the shards of a single file."""
        files = find_data_files(folder)
        # Shards such as `0000.parquet` have only an extension left once their number is taken away.
        if len(files) == 1 and files[0].name.startswith("."):
            yield self._read_data_file(files[0], self._infer_language(folder.parent), split)
        else:
            yield from self._read_file_per_language(files, split)

    def _read_language_folder(self, folder: Path, language: str) -> Iterator[Piece]:
        """Read a folder that holds one language. If any of its files names a split, only such files are read."""
        if hub.is_saved_dataset(folder):
            self._accounted_for.add(folder)
            yield from self._read_tables(folder, language, hub.load_saved(folder))
            return
        files = find_data_files(folder)
        split_files = [file for file in files if file.split]
        for file in split_files or files:
            yield self._read_data_file(file, language, file.split)

    def _read_file_per_language(self, files: Sequence[DataFile], split: str | None) -> Iterator[Piece]:
        """Read files of one split, taking each one's language from the part of its name that the others lack."""
        files_by_language: dict[str, DataFile] = {}
        for language, file in zip(file_names.infer_languages(files), files, strict=True):
            if language in files_by_language:
                other = files_by_language[language]
                raise ProbestoreError(f"{file.paths[0]} and {other.paths[0]} both seem to be '{language}'. Keep one.")
            files_by_language[language] = file
            self._accounted_for.update(file.list_all_paths())
        for language in self.choose_languages(list(files_by_language)):
            yield self._read_data_file(files_by_language[language], language, split)

    def _infer_language(self, path: Path) -> str:
        """Return the language of a corpus that has only one: the single `--language`, or else the name of `path`.

        A path that is named after a split gives its folder's name, and a treebank's name gives its language's code.
        """
        path = path.resolve()
        name = strip_compression(path).stem if path.is_file() else path.name
        if name.lower() in SPLIT_NAMES:
            name = path.parent.name
        if len(self.settings.languages) == 1:
            requested = self.settings.languages[0]
            with suppress(UnknownNameError):
                return resolve_language(requested, [name])  # The same language keeps the path's spelling.
            # A folder `hau` with `--language swa` keeps the name `hau`, and `choose_languages` then raises.
            is_language_folder = len(name) == 3 and iso_code(name) and not path.is_file()
            if not is_language_folder:
                return requested
        treebank = _TREEBANK_NAME.match(name)
        if treebank:
            language = treebank["language_name"] or treebank["language_code"]
            return iso_code(language.replace("_", " ")) or name
        return name

    def _read_data_file(self, file: DataFile, language: str, split: str | None) -> Piece:
        """Parse one file, or all the shards of one."""
        all_paths = file.list_all_paths()
        self._accounted_for.update(all_paths)
        first = file.paths[0]
        if len(file.paths) != file.expected_shards:
            warn(f"{first} is one of {file.expected_shards} shards, but its folder gives {len(file.paths)} to read.")
        parsed = join_shards({path: read_file(path, self.request) for path in file.paths})
        return Piece(str(first), _join_file_names(all_paths), language, split, parsed)


def _find_data_subfolders(folder: Path) -> dict[str, Path]:
    """Return, by name, the subfolders that are not hidden and that hold data files or a saved data set."""
    subfolders = {}
    for path in sorted(folder.iterdir()):
        if not path.is_dir() or path.name.startswith("."):
            continue
        if hub.is_saved_dataset(path) or find_data_files(path):
            subfolders[path.name] = path
    return subfolders


def _join_file_names(paths: Sequence[Path]) -> str:
    """Return one short name for the files that make up a piece."""
    if len(paths) <= 2:
        return " + ".join(path.name for path in paths)
    return f"{paths[0].name} … {paths[-1].name} ({len(paths)} files)"

"""Find and read the files or data sets that `--data` stands for, and work out the language and split of each.

`--data` may be a built-in corpus, `ud:TREEBANK`, `hf:owner/name`, a file, a folder, a glob, or a table in memory. Each
file or table becomes a `Piece`: its parsed text, with a language and a split. `loading.py` takes the pieces from there.
`folders.py` works out how the user's own files are laid out.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from probestore.common.errors import DownloadError, ProbestoreError, join_names
from probestore.common.messages import say
from probestore.core.resources.known_corpora import (
    CORPORA,
    SAMPLE_FOLDER,
    Corpus,
    Treebank,
    list_ntrex_files,
    parse_treebank_names,
)
from probestore.core.resources.language_codes import resolve_language
from probestore.core.resources.names import SPLITS
from probestore.core.resources.python_objects import LoadedData
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.columns import Table
from probestore.extract.corpora.data_sets import read_data_set
from probestore.extract.corpora.downloads import fetch
from probestore.extract.corpora.folders import FolderReader, infer_language, read_data_file
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.readers import frames, hub
from probestore.extract.corpora.readers.file_names import DataFile
from probestore.extract.corpora.readers.sentence_lines import read_plain_text
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import IN_MEMORY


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
            return FolderReader(self.request, self.choose_languages).read(SAMPLE_FOLDER)
        if source in CORPORA:
            corpus = CORPORA[source]
            if corpus.hub:
                return list(self._read_hub(corpus.hub, corpus.defaults))
            if corpus.documents:
                return list(self._read_ntrex(corpus))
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
            say(f"{self.settings.name}: reading its usual languages ({join_names(defaults)}); --language picks others.")
        names = self.settings.languages or defaults or available
        chosen = list(dict.fromkeys(resolve_language(name, available) for name in names))
        if self.request.is_new_text and not self.settings.is_built_in:  # The probe chose the language, not the user.
            self.left_out |= {name: True for name in available if name not in chosen}
        return chosen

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
                yield read_data_file(file, language, split, self.request)
            # `compares_languages` means that an analysis needs sentences but no labels.
            if "train" not in splits and not self.request.compares_languages:
                # Train was not asked for. It is read only for statistics, such as test's overlap with it, so a failed
                # download is no error.
                with suppress(DownloadError):
                    yield read_data_file(fetch_split(language, "train"), language, "train", self.request)

    def _read_ntrex(self, corpus: Corpus) -> Iterator[Piece]:
        """Download and read NTREX, which is all test. Its files have the same sentences on the same lines."""
        files = list_ntrex_files()
        for language in self.choose_languages(list(files), corpus.defaults):
            try:
                path = fetch(files[language])
                documents = read_plain_text(fetch(corpus.documents), "utf-8").sentences["text"]
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            lines = read_plain_text(path, "utf-8")
            parsed = replace(lines, sentences=lines.sentences.assign(document=documents))
            yield Piece(str(path), path.name, language, "test", parsed, (path,))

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
                yield read_data_file(DataFile((path,)), language, split, self.request)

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
                language = infer_language(Path(name), self.settings)
                yield from self._read_tables(name, language, hub.load_from_hub(name, configuration))

    def _read_in_memory(self, data: LoadedData) -> Iterator[Piece]:
        """Read DataFrames or data sets. Unless one language is given, the corpus's name stands for the language."""
        languages = self.settings.languages
        language = languages[0] if len(languages) == 1 else self.settings.name
        tables = {name: frames.convert_to_table(split, data.origin) for name, split in data.splits.items()}
        return self._read_tables(data.origin, language, tables)

    def _read_tables(self, origin: object, language: str, tables: Mapping[str, Table]) -> Iterator[Piece]:
        """Read a data set's tables, and note those that name no split."""
        pieces, left_out = read_data_set(origin, language, tables, self.request)
        self.left_out |= dict.fromkeys(left_out, True)
        return iter(pieces)

    # The user's own files

    def _read_path(self, path: Path) -> list[Piece]:
        """Read a user's file, folder or glob."""
        reader = FolderReader(self.request, self.choose_languages)
        pieces = reader.read(path)
        self.left_out |= reader.left_out
        return pieces

"""Finding the files or data sets behind `--data`, with the language and the split of each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from probestore.common.errors import DownloadError, ProbestoreError, UnknownNameError, listing
from probestore.common.messages import say, warn
from probestore.core.resources.known_corpora import CORPORA, SAMPLE_FOLDER, Corpus, Treebank, treebanks_in
from probestore.core.resources.languages import iso_code, resolve_language
from probestore.core.resources.names import SPLIT_NAMES, SPLITS, uncompressed
from probestore.core.resources.python_objects import LoadedData
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.columns import Columns, Table
from probestore.extract.corpora.document import Document, joined
from probestore.extract.corpora.downloads import fetch
from probestore.extract.corpora.readers import file_names, frames, hub, text_tables
from probestore.extract.corpora.readers.file_names import (
    DataFile,
    data_files,
    is_data,
    labels_beside,
    left_out,
    words_beside,
)
from probestore.extract.corpora.readers.formats import read_file
from probestore.extract.corpora.request import Request
from probestore.store.records import IN_MEMORY


@dataclass(frozen=True)
class Piece:
    """One file or data set, with the language and split that its place implies."""

    origin: str
    name: str  # As short as tells it from its language's other pieces.
    language: str
    split: str | None
    document: Document


@dataclass
class Source:
    """Reads one corpus."""

    request: Request
    unavailable: dict[tuple[str, str], str]  # Gains each (corpus, language) that could not be downloaded.
    left_out: dict[str, bool] = field(default_factory=dict)  # By name, with whether it could be data.
    _known: set[Path] = field(default_factory=set)  # What was read, or is of a language that was not chosen.

    @property
    def settings(self) -> CorpusSettings:
        return self.request.settings

    def pieces(self) -> list[Piece]:
        if isinstance(data := self.settings.data, LoadedData):
            return list(self._in_memory(data))
        if self.settings.source == IN_MEMORY:
            raise ProbestoreError(
                f"{self.settings.name} was given in memory. Repeat that call, or give --data its file."
            )
        if self.settings.source == "sample":
            return list(self._folder(SAMPLE_FOLDER))
        if corpus := CORPORA.get(self.settings.source):
            return list(self._hub(corpus.hub, corpus.defaults) if corpus.hub else self._published(corpus))
        if treebanks := treebanks_in(self.settings.source):
            return list(self._treebanks({treebank.language: treebank for treebank in treebanks}))
        if self.settings.source.startswith("hf:"):
            return list(self._hub(self.settings.source.removeprefix("hf:"), ()))
        path = Path(self.settings.source).expanduser()
        if path.is_file():
            return [self._file(DataFile((words_beside(path) or path,)), self._own_language(path), None)]
        if not path.is_dir():
            raise ProbestoreError(
                f"There is no corpus '{self.settings.source}'. Give --data a file, a folder, ud:TREEBANK, "
                f"hf:owner/name, or one of: {listing(CORPORA)}."
            )
        pieces = list(self._folder(path))
        for other in left_out(path, self._known):
            could_be_data = bool(data_files(other)) if other.is_dir() else is_data(other)
            self.left_out[other.relative_to(path).as_posix() + "/" * other.is_dir()] = could_be_data
        if pieces:
            return pieces
        raise ProbestoreError(
            f"{path} holds no corpus files (it has {listing(self.left_out) or 'nothing'}). Lay them out as "
            "<language>/train.txt, dev.txt, test.txt, or give --data one file."
        )

    def choose(self, present: Sequence[str], defaults: Sequence[str] = ()) -> list[str]:
        if defaults and not self.settings.languages:
            say(f"{self.settings.name}: reading the papers' languages ({listing(defaults)}); --language picks others.")
        names = self.settings.languages or defaults or present
        return list(dict.fromkeys(resolve_language(name, present) for name in names))

    def _published(self, corpus: Corpus) -> Iterator[Piece]:
        def fetched(language: str, split: str) -> DataFile:
            return DataFile((fetch(corpus.pattern.format(language=language, split=split)),))

        for language in self.choose(corpus.languages, corpus.defaults):
            splits = self.settings.splits or SPLITS
            try:
                files = [fetched(language, split) for split in splits]
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            yield from (self._file(file, language, split) for file, split in zip(files, splits, strict=True))
            if "train" not in splits and not self.request.parallel:
                # Not asked for, but leaks and label shift are measured against it.
                with suppress(DownloadError):
                    yield self._file(fetched(language, "train"), language, "train")

    def _treebanks(self, by_language: Mapping[str, Treebank]) -> Iterator[Piece]:
        for language in self.choose(list(by_language)):
            treebank = by_language[language]
            try:
                files = {split: DataFile((fetch(treebank.file(split)),)) for split in treebank.splits}
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            yield from (self._file(file, language, split) for split, file in files.items())

    def _hub(self, name: str, defaults: Sequence[str]) -> Iterator[Piece]:
        present = hub.configurations(name)
        languages = [configuration for configuration in present if configuration != "default"]
        for configuration in self.choose(languages, defaults) if languages else present:
            language = configuration if languages else self._own_language(Path(name))
            yield from self._datasets(name, language, hub.load(name, configuration))

    def _in_memory(self, data: LoadedData) -> Iterator[Piece]:
        """The corpus's name stands where a file's would, for the language."""
        language = self.settings.languages[0] if len(self.settings.languages) == 1 else self.settings.name
        tables = {name: frames.as_table(own, data.origin) for name, own in data.splits.items()}
        return self._tables(data.origin, language, tables)

    def _datasets(self, origin: object, language: str, splits: Mapping[str, Columns]) -> Iterator[Piece]:
        return self._tables(origin, language, {name: Table(columns) for name, columns in splits.items()})

    def _tables(self, origin: object, language: str, splits: Mapping[str, Table]) -> Iterator[Piece]:
        """`splits` has the data set's own names; "" stands for one that has no splits."""
        if self.settings.columns:
            raise ProbestoreError(f"{origin} names its own columns. Leave out --columns.")
        chosen = {SPLIT_NAMES.get(name.lower()): name for name in splits if not name or name.lower() in SPLIT_NAMES}
        self.left_out |= {f"{language}'s split {name}": True for name in splits if name not in chosen.values()}
        if not chosen:
            raise ProbestoreError(f"{origin} has the splits {listing(splits)}. Name them train, dev and test.")
        for split, name in chosen.items():
            document = text_tables.to_document(splits[name], origin, self.request)
            place = f"{language} {split or 'all'}" if self.settings.source != IN_MEMORY else name
            yield Piece(f"{origin} ({place})" if place else str(origin), name or str(origin), language, split, document)

    def _folder(self, folder: Path) -> Iterator[Piece]:
        files = data_files(folder)
        subfolders = {
            path.name: path
            for path in sorted(folder.iterdir())
            if path.is_dir() and not path.name.startswith(".") and (hub.is_saved_dataset(path) or data_files(path))
        }
        if hub.is_saved_dataset(folder):
            yield from self._language_folder(folder, self._own_language(folder))
        elif subfolders and not any(file.split and is_data(file.paths[0]) for file in files):
            if {name.lower() for name in subfolders} <= set(SPLIT_NAMES):
                for name, path in subfolders.items():
                    yield from self._split_folder(path, SPLIT_NAMES[name.lower()])
            elif len(subfolders) == 1 and not iso_code(only := next(iter(subfolders))):
                yield from self._folder(subfolders[only])
            else:
                chosen = self.choose(list(subfolders))
                self._known.update(path for name, path in subfolders.items() if name not in chosen)
                for language in chosen:
                    yield from self._language_folder(subfolders[language], language)
        elif len(files) > 1 and len({file.split for file in files}) == 1:
            yield from self._language_files(files, files[0].split)
        elif splits := file_names.splits_of_several_languages(files):
            for own in splits:
                yield from self._language_files(own, own[0].split)
        elif files:
            yield from self._language_folder(folder, self._own_language(folder))

    def _split_folder(self, folder: Path, split: str) -> Iterator[Piece]:
        files = data_files(folder)
        if len(files) == 1 and files[0].name.startswith("."):  # Shards that have only a number for a name.
            yield self._file(files[0], self._own_language(folder.parent), split)
        else:
            yield from self._language_files(files, split)

    def _language_folder(self, folder: Path, language: str) -> Iterator[Piece]:
        if hub.is_saved_dataset(folder):
            self._known.add(folder)
            yield from self._datasets(folder, language, hub.load_saved(folder))
            return
        files = data_files(folder)
        for file in [file for file in files if file.split] or files:
            yield self._file(file, language, file.split)

    def _language_files(self, files: Sequence[DataFile], split: str | None) -> Iterator[Piece]:
        """A file for each language, named by what tells it from the others."""
        found: dict[str, DataFile] = {}
        for language, file in file_names.by_language(files):
            if (other := found.setdefault(language, file)) != file:
                raise ProbestoreError(f"{file.paths[0]} and {other.paths[0]} both seem to be '{language}'. Keep one.")
            self._note(file)
        for language in self.choose(list(found)):
            yield self._file(found[language], language, split)

    def _own_language(self, path: Path) -> str:
        """The language of a corpus that has only one: from its name, unless one other is given."""
        path = path.resolve()
        name = uncompressed(path).stem if path.is_file() else path.name
        if name.lower() in SPLIT_NAMES:
            name = path.parent.name
        if len(self.settings.languages) == 1:
            with suppress(UnknownNameError):
                return resolve_language(self.settings.languages[0], [name])
            if len(name) != 3 or not iso_code(name) or path.is_file():
                return self.settings.languages[0]
        if treebank := re.match(r"UD_(\w+)-|([a-z]{2,3})_\w+-ud-", name):
            return iso_code((treebank[1] or treebank[2]).replace("_", " ")) or name
        return name

    def _note(self, file: DataFile) -> list[Path]:
        paths = [*file.paths, *filter(None, map(labels_beside, file.paths))]
        self._known.update(paths)
        return paths

    def _file(self, file: DataFile, language: str, split: str | None) -> Piece:
        first, names = file.paths[0], [path.name for path in self._note(file)]
        if len(file.paths) != file.shards_promised:
            warn(f"{first} is one of {file.shards_promised} shards, but its folder gives {len(file.paths)} to read.")
        document = joined({path: read_file(path, self.request) for path in file.paths})
        name = " + ".join(names) if len(names) < 3 else f"{names[0]} … {names[-1]} ({len(names)} files)"
        return Piece(str(first), name, language, split, document)

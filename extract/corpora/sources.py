"""Finding the files or data sets behind `--data`, and reading each with the reader that fits."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from probestore.errors import DownloadError, ProbestoreError, UnknownNameError, listing
from probestore.extract.corpora import conll, hub, records, tables
from probestore.extract.corpora.columns import Columns
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.downloads import fetch
from probestore.extract.corpora.text import read_lines
from probestore.messages import say
from probestore.studies.corpora import CORPORA, SAMPLE_FOLDER, Corpus
from probestore.studies.languages import iso_code, resolve_language
from probestore.studies.names import SPLIT_SPELLINGS, SPLITS
from probestore.studies.schema import CorpusSettings

_COLUMN_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SUFFIXES = (*tables.SUFFIXES, *_COLUMN_SUFFIXES, ".txt", ".tsv")
_NOT_DATA = re.compile(r"(\.|~\$|readme|licen[cs]e|labels?\.|stats\.|contributing|changelog).*", re.IGNORECASE)


@dataclass(frozen=True)
class Piece:
    """One file or data set, with the language and split that its place implies."""

    origin: str
    language: str
    split: str | None
    document: Document
    by_line: bool = False


@dataclass(frozen=True)
class Source:
    """Reads one corpus. `unit` is `word` or `sentence` if the tasks all need that one."""

    settings: CorpusSettings
    unit: str | None
    parallel: bool
    unavailable: dict[tuple[str, str], str]  # Gains each (corpus, language) that could not be downloaded.

    def pieces(self) -> list[Piece]:
        if self.settings.source == "sample":
            return list(self._folder(SAMPLE_FOLDER))
        if corpus := CORPORA.get(self.settings.source):
            return list(self._hub(corpus.hub, corpus.defaults) if corpus.hub else self._published(corpus))
        if self.settings.source.startswith("hf:"):
            return list(self._hub(self.settings.source.removeprefix("hf:"), ()))
        path = Path(self.settings.source).expanduser()
        if path.is_file():
            return [self._file(path, self._own_language(path), None)]
        if not path.is_dir():
            raise ProbestoreError(
                f"There is no corpus '{self.settings.source}'. Give --data a file, a folder, hf:owner/name, or one of: "
                f"{listing(CORPORA)}."
            )
        if pieces := list(self._folder(path)):
            return pieces
        raise ProbestoreError(f"{path} holds no corpus files. Lay them out as <language>/train.txt, dev.txt, test.txt.")

    def choose(self, present: Sequence[str], defaults: Sequence[str] = ()) -> list[str]:
        if defaults and not self.settings.languages:
            say(f"{self.settings.name}: reading the papers' languages ({listing(defaults)}); --language picks others.")
        names = self.settings.languages or defaults or present
        return list(dict.fromkeys(resolve_language(name, present) for name in names))

    def _published(self, corpus: Corpus) -> Iterator[Piece]:
        for language in self.choose(corpus.languages, corpus.defaults):
            splits = self.settings.splits or SPLITS
            try:
                paths = [fetch(corpus.pattern.format(language=language, split=split)) for split in splits]
            except DownloadError as error:
                self.unavailable[self.settings.name, language] = str(error)
                continue
            yield from (self._file(path, language, split) for path, split in zip(paths, splits, strict=True))
            if "train" not in splits and not self.parallel:
                # Not asked for, but leaks and label shift are measured against it.
                with suppress(DownloadError):
                    yield self._file(fetch(corpus.pattern.format(language=language, split="train")), language, "train")

    def _hub(self, name: str, defaults: Sequence[str]) -> Iterator[Piece]:
        present = hub.configurations(name)
        languages = [configuration for configuration in present if configuration != "default"]
        for configuration in self.choose(languages, defaults) if languages else present:
            language = configuration if languages else self._own_language(Path(name))
            yield from self._datasets(name, language, hub.load(name, configuration))

    def _datasets(self, origin: object, language: str, splits: dict[str | None, Columns]) -> Iterator[Piece]:
        for split, columns in splits.items():
            document = records.to_document(columns, origin, self.settings.text_column, self.parallel)
            yield Piece(f"{origin} ({language} {split or 'all'})", language, split, document)

    def _folder(self, folder: Path) -> Iterator[Piece]:
        files = _data_files(folder)
        subfolders = {
            path.name: path
            for path in sorted(folder.iterdir())
            if path.is_dir() and not path.name.startswith(".") and (hub.is_saved_dataset(path) or _data_files(path))
        }
        if hub.is_saved_dataset(folder):
            yield from self._language_folder(folder, self._own_language(folder))
        elif subfolders and not any(_split_in(path) for path in files):
            if set(subfolders) <= set(SPLIT_SPELLINGS):
                for name, path in subfolders.items():
                    yield from self._language_files(_data_files(path), SPLIT_SPELLINGS[name])
            elif len(subfolders) == 1 and not iso_code(only := next(iter(subfolders))):
                yield from self._folder(subfolders[only])
            else:
                for language in self.choose(list(subfolders)):
                    yield from self._language_folder(subfolders[language], language)
        elif len(files) > 1 and len({_split_in(path) for path in files}) == 1:
            yield from self._language_files(files, _split_in(files[0]))
        elif files:
            yield from self._language_folder(folder, self._own_language(folder))

    def _language_folder(self, folder: Path, language: str) -> Iterator[Piece]:
        if hub.is_saved_dataset(folder):
            yield from self._datasets(folder, language, hub.load_saved(folder))
            return
        files = _data_files(folder)
        named = [path for path in files if _split_in(path)]
        if named and len(named) < len(files):
            say(f"{folder}: leaving out {listing(p.name for p in files if p not in named)}, which name no split.")
        for path in named or files:
            yield self._file(path, language, _split_in(path))

    def _language_files(self, files: Sequence[Path], split: str | None) -> Iterator[Piece]:
        """A file for each language, named by what tells it from the others."""
        parts = [re.split(r"[.\-]", path.name) for path in files]
        shared = set.intersection(*map(set, parts)) if len(files) > 1 else {files[0].suffix[1:]}
        by_language: dict[str, Path] = {}
        for path, pieces in zip(files, parts, strict=True):
            own = [piece for piece in pieces if piece not in shared] or [path.stem]
            dotted = path.name.split(".")[1:]
            language = next((piece for piece in reversed(dotted) if piece in own and iso_code(piece)), "-".join(own))
            if by_language.setdefault(language, path) != path:
                raise ProbestoreError(f"{path} and {by_language[language]} both seem to be '{language}'. Keep one.")
        for language in self.choose(list(by_language)):
            yield self._file(by_language[language], language, split)

    def _own_language(self, path: Path) -> str:
        """The language of a corpus that has only one: from its name, unless one other is given."""
        path = path.resolve()
        name = path.stem if path.is_file() else path.name
        if name.lower() in SPLIT_SPELLINGS:
            name = path.parent.name
        if len(self.settings.languages) == 1:
            with suppress(UnknownNameError):
                return resolve_language(self.settings.languages[0], [name])
            if len(name) != 3 or not iso_code(name) or path.is_file():
                return self.settings.languages[0]
        if treebank := re.match(r"UD_(\w+)-|([a-z]{2,3})_\w+-ud-", name):
            return iso_code((treebank[1] or treebank[2]).replace("_", " ")) or name
        return name

    def _file(self, path: Path, language: str, split: str | None) -> Piece:
        encoding, text_column = self.settings.encoding, self.settings.text_column
        if self._is_table(path):
            headers = [*records.HEADERS, *filter(None, [text_column, self.settings.label_column])]
            document = records.to_document(tables.read_table(path, encoding, headers), path, text_column, self.parallel)
        elif path.suffix.lower() in _COLUMN_SUFFIXES or self.unit == "word" or conll.looks_like_conll(path, encoding):
            document = conll.read_conll(path, encoding)
        else:
            lines = [line.strip() for line in read_lines(path, encoding)]
            while lines and not lines[-1]:
                lines.pop()
            return Piece(str(path), language, split, from_columns({"text": lines}), by_line=True)
        return Piece(str(path), language, split, document)

    def _is_table(self, path: Path) -> bool:
        suffix, encoding = path.suffix.lower(), self.settings.encoding
        if suffix in tables.SUFFIXES or suffix in _COLUMN_SUFFIXES:
            return suffix in tables.SUFFIXES
        headers = [self.settings.text_column] if self.settings.text_column else records.TEXT_HEADERS
        tagged = conll.looks_like_conll(path, encoding)
        if tables.has_header(path, encoding, ["sentence_id", "sent_id", *([] if tagged else headers)]):
            return True
        return suffix == ".tsv" and self.unit != "word" and not tagged


def _data_files(folder: Path) -> list[Path]:
    def is_data(path: Path) -> bool:
        # FLORES and WMT end their names in a split or a language.
        ending = path.suffix[1:].lower()
        return (
            path.suffix.lower() in _SUFFIXES
            or ending in SPLIT_SPELLINGS
            or (ending not in ("md", "zip", "bak", "log", "pdf", "tar", "tmp") and bool(iso_code(ending)))
        )

    return [
        path for path in sorted(folder.iterdir()) if path.is_file() and not _NOT_DATA.match(path.name) and is_data(path)
    ]


def _split_in(path: Path) -> str | None:
    names = {**SPLIT_SPELLINGS, "testa": "dev", "testb": "test"}
    return next((names[piece] for piece in reversed(re.split(r"[\W_]", path.name.lower())) if piece in names), None)

"""Arrange each language's files as train, dev and test, make the splits that are missing, and tell the user.

`grouped_split.py` decides which sentences go where. A piece is the text of one file, or the part of it that has one
language and split.
"""

from collections.abc import Callable, Mapping, Sequence

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say, warn
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.names import SCORED_SPLITS, SPLITS
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.pieces import Piece, PiecesByLanguage
from probestore.extract.corpora.splitting.grouped_split import (
    HELD_OUT_SHARES,
    GroupedSplit,
    are_parallel,
    assign_splits,
    sample_sentences,
)

TextsBySplit = dict[str, ParsedText]


def arrange_splits(
    labelled: PiecesByLanguage,
    unlabelled: PiecesByLanguage,
    settings: CorpusSettings,
    read_other_languages: Callable[[], PiecesByLanguage],
) -> dict[str, TextsBySplit]:
    """Return each language's text by split, in the order train, dev, test.

    Parameters
    ----------
    labelled
        The languages that probes will be trained on. A piece that names no split is their train, and any missing dev
        or test is taken out of it.
    unlabelled
        The other languages. A piece that names no split is their test.
    settings
        The corpus's settings.
    read_other_languages
        Returns the corpus's languages that the user did not ask for. They count too, as translations
        of one sentence must go to the same split.
    """
    splits_by_language: dict[str, TextsBySplit] = {}
    for languages, default_split in ((unlabelled, "test"), (labelled, "train")):
        for language, pieces in languages.items():
            pieces_by_split = _index_by_split(pieces, default_split)
            splits_by_language[language] = {split: piece.parsed for split, piece in pieces_by_split.items()}

    for missing_splits, trains in _group_by_missing_splits(labelled, settings).items():
        other_trains = []
        if any("id" in piece.parsed.sentences for piece in trains.values()):  # Only ids can mark translations.
            other_trains = _find_trains_missing(read_other_languages(), missing_splits, settings)
        for language, new_splits in _split_trains(trains, other_trains, missing_splits).items():
            splits_by_language[language] |= new_splits

    caps = {"train": settings.max_train_sentences} | dict.fromkeys(SCORED_SPLITS, settings.max_test_sentences)
    for texts in splits_by_language.values():
        for split, parsed in texts.items():
            if cap := caps[split]:
                texts[split] = sample_sentences(parsed, cap)
    return {language: _sort_splits(texts) for language, texts in splits_by_language.items()}


def _sort_splits(texts: TextsBySplit) -> TextsBySplit:
    return {split: texts[split] for split in SPLITS if split in texts}


def _index_by_split(pieces: Sequence[Piece], default_split: str) -> dict[str, Piece]:
    """Return one language's pieces by split, with `default_split` for one that names none. Raise if two share one."""
    pieces_by_split: dict[str, Piece] = {}
    for piece in pieces:
        split = piece.split or default_split
        if split in pieces_by_split:
            earlier = pieces_by_split[split]
            both = f"{earlier.origin} and {piece.origin}"
            name = earlier.split or piece.split or "whole"
            raise ProbestoreError(f"{both} both hold {piece.language}'s {name} split. Give --data only one of them.")
        pieces_by_split[split] = piece
    return pieces_by_split


def _get_train(pieces: Sequence[Piece]) -> Piece:
    """Return the piece that is a labelled language's training split."""
    return _index_by_split(pieces, default_split="train")["train"]


def _find_missing_splits(pieces: Sequence[Piece], settings: CorpusSettings) -> tuple[str, ...]:
    """Return the splits to take out of one language's train: dev, test, both or neither."""
    present = {piece.split for piece in pieces}
    if None not in present:
        if "train" not in present:
            return ()
        # Of a built-in corpus only the splits that were asked for are read, so the others are not truly missing.
        if settings.source in CORPORA and settings.splits:
            return ()
    return tuple(split for split in HELD_OUT_SHARES if split not in present)


def _group_by_missing_splits(
    pieces_by_language: PiecesByLanguage, settings: CorpusSettings
) -> dict[tuple[str, ...], dict[str, Piece]]:
    """For each combination of missing splits, return the training piece of each language that lacks just those."""
    groups: dict[tuple[str, ...], dict[str, Piece]] = {}
    for language, pieces in pieces_by_language.items():
        missing_splits = _find_missing_splits(pieces, settings)
        if missing_splits:
            groups.setdefault(missing_splits, {})[language] = _get_train(pieces)
    return groups


def _find_trains_missing(
    pieces_by_language: PiecesByLanguage, missing_splits: tuple[str, ...], settings: CorpusSettings
) -> list[ParsedText]:
    """Return the training text of each language that lacks exactly `missing_splits`."""
    trains = []
    for pieces in pieces_by_language.values():
        if _find_missing_splits(pieces, settings) == missing_splits:
            trains.append(_get_train(pieces).parsed)
    return trains


def _split_trains(
    trains: Mapping[str, Piece], other_trains: Sequence[ParsedText], missing_splits: Sequence[str]
) -> dict[str, TextsBySplit]:
    """Divide each language's training piece into train and `missing_splits`.

    Languages that hold translations of each other are divided together. `other_trains`, of the languages that were not
    asked for, then take part, but their splits are not returned.
    """
    texts = [piece.parsed for piece in trains.values()]
    if are_parallel([*texts, *other_trains]):
        language_sets = [list(trains)]
    else:
        language_sets = [[language] for language in trains]
        other_trains = []

    splits_by_language = {}
    for languages in language_sets:
        texts = [trains[language].parsed for language in languages]
        grouped_split = assign_splits([*texts, *other_trains], missing_splits)
        for language, parsed, assignment in zip(languages, texts, grouped_split.assignments, strict=False):
            new_splits = {split: parsed.select(assignment == split) for split in ("train", *missing_splits)}
            _check_and_report_sizes(_describe_origin(language, trains), new_splits, missing_splits)
            splits_by_language[language] = new_splits
        _warn_of_broken_constraints(join_names(trains[language].origin for language in languages), grouped_split)
    return splits_by_language


def _describe_origin(language: str, trains: Mapping[str, Piece]) -> str:
    """Name the file that a language's train came from, and the language too if the file holds others."""
    origin = trains[language].origin
    if sum(piece.origin == origin for piece in trains.values()) > 1:
        return f"{language} of {origin}"
    return origin


def _check_and_report_sizes(origin: str, new_splits: TextsBySplit, missing_splits: Sequence[str]) -> None:
    """Say how a file was split. Raise if it had too few sentences, and warn if a split came out small."""
    counts = {split: len(parsed.sentences) for split, parsed in new_splits.items()}
    total = sum(counts.values())
    sizes = join_names(f"{count} {split}" for split, count in counts.items())
    has_three_single_sentences = list(counts.values()) == [1, 1, 1]
    if 0 in counts.values() or has_three_single_sentences:
        blank_lines = "" if new_splits["train"].words is None else ", with a blank line after each"
        raise ProbestoreError(f"{origin} has too few sentences to split ({sizes}). Give it at least ten{blank_lines}.")
    missing = " or ".join(missing_splits)
    say(f"{origin} comes with no {missing} split, so it is split by a fixed seed: {sizes} sentences.")
    for split in missing_splits:
        usual_share = HELD_OUT_SHARES[split]
        if counts[split] < usual_share / 2 * total:
            warn(f"{origin}: its {split} split has under half of its usual {usual_share:.0%} of the sentences.")


def _warn_of_broken_constraints(origin: str, grouped_split: GroupedSplit) -> None:
    """Warn if sentences that belong together (duplicates, or those of one document) had to go to different splits."""
    if grouped_split.boilerplate_count:
        warn(
            f"{origin}: {grouped_split.boilerplate_count} sentences recur in several documents, which would force "
            "those documents into one split. These sentences go to train, apart from their documents."
        )
    if grouped_split.dropped_constraints:
        dropped = " and ".join(grouped_split.dropped_constraints)
        hint = ""
        if "translations" in grouped_split.kept_constraints:
            hint = " Sentences with one `id` count as translations."
        warn(
            f"{origin} cannot be split with its {dropped} kept together, so they cross splits and "
            f"scores may be too high.{hint} Give a dev and a test split of your own."
        )

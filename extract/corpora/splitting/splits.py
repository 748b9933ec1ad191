"""A corpus's pieces as train, dev and test."""

from collections.abc import Callable, Mapping, Sequence

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import say, warn
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.names import SPLITS
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.document import Document
from probestore.extract.corpora.sources import Piece
from probestore.extract.corpora.splitting.grouped_split import (
    HELD_OUT,
    Carving,
    are_parallel,
    assign_splits,
    seeded_sample,
)

Pieces = Mapping[str, Sequence[Piece]]  # By language.


def in_splits(
    labelled: Pieces, unlabelled: Pieces, settings: CorpusSettings, unchosen: Callable[[], Pieces]
) -> dict[str, dict[str, Document]]:
    """Each language's splits. `unchosen` reads the corpus's other languages, whose translations bind these too."""
    found = {language: _given(pieces, "test") for language, pieces in unlabelled.items()}
    found |= {language: _given(pieces, "train") for language, pieces in labelled.items()}
    documents = {language: {name: piece.document for name, piece in own.items()} for language, own in found.items()}
    lacking = {language: _lacking(labelled[language], settings) for language in labelled}
    for names in filter(None, dict.fromkeys(lacking.values())):
        trains = {language: found[language]["train"] for language in labelled if lacking[language] == names}
        has_ids = any("id" in piece.document.sentences for piece in trains.values())
        others = [own for own in unchosen().values() if _lacking(own, settings) == names] if has_ids else []
        for language, parts in _carved(trains, [_given(own, "train")["train"] for own in others], names).items():
            documents[language] |= parts
    for own in documents.values():
        if settings.max_train_sentences and "train" in own:
            own["train"] = seeded_sample(own["train"], settings.max_train_sentences)
    return {language: {name: own[name] for name in SPLITS if name in own} for language, own in documents.items()}


def _given(pieces: Sequence[Piece], unnamed: str) -> dict[str, Piece]:
    """By split. A piece that names none is the split `unnamed`."""
    given: dict[str | None, Piece] = {}
    for piece in pieces:
        if given.setdefault(piece.split, piece) is not piece:
            both = f"{given[piece.split].origin} and {piece.origin}"
            raise ProbestoreError(f"{both} both hold {piece.language}'s {piece.split or 'whole'} split. Keep one.")
    return {name or unnamed: piece for name, piece in given.items()}


def _lacking(pieces: Sequence[Piece], settings: CorpusSettings) -> tuple[str, ...]:
    """The splits to take out of train."""
    given = {piece.split for piece in pieces}
    # Of a built-in corpus only the splits that were asked for are read, so the others are not truly lacking.
    if not given & {"train", None} or (settings.source in CORPORA and settings.splits and None not in given):
        return ()
    return tuple(name for name in HELD_OUT if name not in given)


def _carved(
    trains: Mapping[str, Piece], others: Sequence[Piece], lacking: Sequence[str]
) -> dict[str, dict[str, Document]]:
    beside = [piece.document for piece in others]
    together = are_parallel([*(piece.document for piece in trains.values()), *beside])
    carved = {}
    for languages in [list(trains)] if together else [[language] for language in trains]:
        wholes = [trains[language].document for language in languages]
        carving = assign_splits([*wholes, *beside] if together else wholes, lacking)
        for language, whole, splits in zip(languages, wholes, carving.splits, strict=False):
            carved[language] = {name: whole.select(splits == name) for name in ("train", *lacking)}
            origin = trains[language].origin
            is_shared = sum(piece.origin == origin for piece in trains.values()) > 1
            _announce(f"{language} of {origin}" if is_shared else origin, carved[language], lacking)
        _warn_of_ties(listing(trains[language].origin for language in languages), carving)
    return carved


def _announce(origin: str, parts: Mapping[str, Document], lacking: Sequence[str]) -> None:
    counts = {name: len(part.sentences) for name, part in parts.items()}
    sizes = listing(f"{count} {name}" for name, count in counts.items())
    if not all(counts.values()) or sum(counts.values()) == len(counts) > 2:
        blank_lines = "" if parts["train"].words is None else ", with a blank line after each"
        raise ProbestoreError(f"{origin} has too few sentences to split ({sizes}). Give it at least ten{blank_lines}.")
    say(f"{origin} comes with no {' or '.join(lacking)} split, so it is split by a fixed seed: {sizes} sentences.")
    for name in lacking:
        if counts[name] < HELD_OUT[name] / 2 * sum(counts.values()):
            warn(f"{origin}: its {name} split has under half of its usual {HELD_OUT[name]:.0%} of the sentences.")


def _warn_of_ties(origin: str, carving: Carving) -> None:
    if carving.recurring:
        warn(
            f"{origin}: {carving.recurring} sentences recur in several documents, and would bind them all. They go "
            "to train, apart from their documents."
        )
    if carving.cut:
        ids = " Sentences with one `id` count as translations." if "translations" in carving.kept else ""
        warn(
            f"{origin} cannot be split with its {' and '.join(carving.cut)} kept together, so they cross splits and "
            f"scores may be too high.{ids} Give a dev and a test split of your own."
        )

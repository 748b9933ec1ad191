"""Divide a parallel corpus among what `steer` needs: the languages' vectors, prompts, and real text to compare with.

The vectors come from train, and the rest from dev and test. Many parallel corpora lack one of those, and then:

1. With no test, or with nothing but test, half of the last split is held out as test.
2. With no train, the vectors come from dev. With no dev, the sentences of the vectors serve as dev too.

So no test sentence is ever part of a vector. The stored corpus keeps its own splits. A *study* is the command's
settings, the *source* is the language of the prompts, and a *target* is a language to steer into.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say, warn
from probestore.common.spellings import split_at_commas
from probestore.core.resources.language_codes import resolve_language
from probestore.core.resources.names import SPLITS
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.translations import match_translations, seem_unrelated
from probestore.extract.corpora.corpus_needs import find_needs_for_sentences
from probestore.extract.corpora.loading import Split, Unavailable, load_corpus
from probestore.store.hashing import digest
from probestore.store.records import SECOND_TEXT

_DEFAULT_SOURCE = "eng"


@dataclass(frozen=True, eq=False)
class LanguageText:
    """One language's share of a corpus."""

    vector_split: Split  # The split to extract.
    vector_rows: pd.DataFrame  # The rows of its table that the language's vector is the mean of.
    vector_origin: str  # Those rows in words, such as "train".
    texts: dict[str, list[str]]  # The sentences of dev and of test.

    @property
    def language(self) -> str:
        return self.vector_split.language


@dataclass(frozen=True)
class ParallelText:
    """One corpus in the source language and in each target."""

    source: LanguageText
    targets: list[LanguageText]


def read_parallel_text(study: Study, settings: CorpusSettings, target_names: Sequence[str]) -> ParallelText:
    """Read a corpus in its one `--language`, and in the targets."""
    source_name, *other_sources = split_at_commas(settings.languages) or [_DEFAULT_SOURCE]
    if other_sources:
        raise ProbestoreError("Give one --language, which is that of the prompts. Name those to steer into with --to.")
    # Dev and test are sampled here, since a sample in the store would set its other vectors aside.
    changes = {"languages": [source_name, *target_names], "splits": [], "max_test_sentences": None}
    unavailable: Unavailable = {}
    splits = load_corpus(study, find_needs_for_sentences(study, settings.model_copy(update=changes)), unavailable)
    if unavailable:
        raise ProbestoreError(" ".join(unavailable.values()))
    if any(SECOND_TEXT in split.table for split in splits):
        raise ProbestoreError(f"{settings.name} holds pairs of texts. Choose the one to steer by with --text-column.")

    languages = list(dict.fromkeys(split.language for split in splits))
    source_language = resolve_language(source_name, languages)
    target_languages = list(dict.fromkeys(resolve_language(name, languages) for name in target_names))
    if source_language in target_languages:
        raise ProbestoreError(f"The prompts are in {source_language} already. Give --to another language.")
    source, *targets = (
        _divide([split for split in splits if split.language == language], settings.max_test_sentences)
        for language in (source_language, *target_languages)
    )
    for target in targets:
        _warn_unless_translations(source, target)
    return ParallelText(source, targets)


def _divide(splits: Sequence[Split], max_sentences: int | None) -> LanguageText:
    """Apply the rules at the top of this file to one language's splits."""
    place = f"{splits[0].corpus} {splits[0].language}"
    split_by_name = {split.name: split for split in splits if split.unit == "sentence"}
    names = [name for name in SPLITS if name in split_by_name]
    rows = {name: _drop_blank(split_by_name[name].table) for name in names}
    if not names or min(map(len, rows.values())) < 2:
        raise ProbestoreError(f"{place} has too few sentences to steer by. Give a corpus of parallel sentences.")

    last = names[-1]
    test = rows[last]
    if last != "test" or len(names) == 1:
        is_held_out = choose_half(_find_groups(split_by_name[last])[test.index])
        rows[last], test = test[~is_held_out], test[is_held_out]
        say(f"{place} has only {join_names(names)}, so half of its {last} is held out to test steering on.")
    vector_rows = rows[names[0]]
    held_out = {"dev": rows.get("dev", vector_rows), "test": test}
    texts = {name: take_sample(table, max_sentences)["text"].tolist() for name, table in held_out.items()}

    origin = names[0] if len(names) > 1 else f"half of {last}, whose other half was held out"
    return LanguageText(_isolate(split_by_name[names[0]], splits), vector_rows, origin, texts)


def _isolate(split: Split, all_splits: Sequence[Split]) -> Split:
    """Return a split for extracting by itself: with no task, which would need baselines, and no word of the others."""
    # The store records these settings, to extract it again. Tasks decide the splits, and `language` asks for sentences.
    task_names = [task.name for other in all_splits for task in other.tasks]
    recorded = {"splits": [split.name], "tasks": [*dict.fromkeys(task_names), "language"]}
    settings = split.settings.model_copy(update=recorded)
    return replace(split, tasks=(), settings=settings, text_hashes={split.name: split.items.text_hash})


def _drop_blank(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["text"].str.strip() != ""]


def _find_keys(table: pd.DataFrame) -> pd.Series:
    """Return what each row shares with its translations, which is its id. Failing that, return its text."""
    ids = table.get("id", table["text"]).astype("str")
    return ids.where(ids != "", table["text"])


def _find_groups(split: Split) -> pd.Series:
    """Return, for each row, the name of what must stay on one side of a division: its document, or itself."""
    keys = _find_keys(split.table)
    documents = pd.Series(split.documents.to_numpy(), keys.index)
    return documents.fillna(keys).astype("str") if documents.nunique() > 1 else keys


def choose_half(groups: pd.Series) -> pd.Series:
    """Return whether each row is in a fixed, random half of the groups. The order of the rows plays no part."""
    shuffled = sorted(groups.unique(), key=lambda group: digest(["half", group]))
    return groups.isin(shuffled[len(shuffled) // 2 :])


def take_sample(table: pd.DataFrame, size: int | None) -> pd.DataFrame:
    """Return a fixed, random sample of rows, which keeps translations together. None stands for all of them."""
    shuffled = _find_keys(table).map(digest).sort_values(kind="stable")
    return table.loc[shuffled.index[:size]].sort_index()


def _warn_unless_translations(source: LanguageText, target: LanguageText) -> None:
    matches, _ = match_translations(source.vector_rows, target.vector_rows)
    sizes = len(source.vector_rows) + len(target.vector_rows)
    if 4 * len(matches) < sizes or seem_unrelated(source.vector_rows, target.vector_rows):
        warn(
            f"The sentences of {source.language} and {target.language} seem not to be translations, so steering also "
            "pushes towards the topics and style of the second."
        )

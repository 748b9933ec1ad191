"""Load a corpus together with its *pivot*: the language, usually English, whose translations the others are set beside.

`likelihood` and `audit` read the pivot even if `--language` leaves it out, so that a user need not name it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import quietly, say
from probestore.core.resources.language_codes import language_name, resolve_language
from probestore.core.settings.study import Study
from probestore.core.tasks.translations import match_translations
from probestore.extract.corpora.corpus_needs import CorpusNeeds
from probestore.extract.corpora.loading import Split, Unavailable, load_corpus


@dataclass(frozen=True)
class CorpusWithPivot:
    """One corpus's splits, and what is known of its pivot."""

    splits: list[Split]  # Of the languages that were asked for.
    pivot_splits: list[Split]  # Empty unless the corpus has the pivot. They may be among `splits` too.

    def find_translations(self, split: Split) -> Split | None:
        """Return the pivot's split that holds translations of a table of sentences, if there is one."""
        for pivot in self.pivot_splits:
            is_counterpart = (pivot.name, pivot.unit) == (split.name, split.unit) and pivot is not split
            if is_counterpart and _are_translations(split, pivot):
                return pivot
        return None


def load_with_pivot(study: Study, needs: CorpusNeeds, pivot: str, unavailable: Unavailable) -> CorpusWithPivot:
    """Load one corpus, and also its pivot if it has translations. Raise if a pivot that is needed is missing."""
    splits = load_corpus(study, needs, unavailable)
    languages = list(dict.fromkeys(split.language for split in splits))
    with_ids = [split for split in splits if "id" in split.table and not split.has_minimal_pairs]
    if not with_ids:
        return CorpusWithPivot(splits, [])
    if not _select_language(splits, pivot):
        splits = _reload_with(study, needs, languages, pivot) or splits
    requested = [split for split in splits if split.language in languages]
    pivot_splits = _select_language(splits, pivot)
    if not pivot_splits:
        missing = f"{with_ids[0].corpus} has no {language_name(pivot)}"
        # A study's pivot may be meant for another of its corpora, or for another command.
        if "pivot" in study.given() and needs.request.scores_text and len(study.chosen_corpora()) == 1:
            raise ProbestoreError(f"{missing} to be the pivot. Give --pivot another language, or leave it out.")
        if any(_are_translations(with_ids[0], other) for other in with_ids if other.language != languages[0]):
            say(f"{missing}. To compare its languages, give --pivot one of: {join_names(languages)}.")
    return CorpusWithPivot(requested, pivot_splits)


def _select_language(splits: Sequence[Split], name: str) -> list[Split]:
    with suppress(UnknownNameError):
        language = resolve_language(name, list(dict.fromkeys(split.language for split in splits)))
        return [split for split in splits if split.language == language]
    return []


def _reload_with(study: Study, needs: CorpusNeeds, languages: Sequence[str], pivot: str) -> list[Split]:
    """Load some languages again, with the pivot. Return nothing if the corpus lacks it, or it cannot be read.

    They are all read together, because the ids of the lines of plain text depend on which files are read.
    """
    settings = needs.request.settings.model_copy(update={"languages": [*languages, pivot]})
    with_pivot = replace(needs, request=replace(needs.request, settings=settings))
    unavailable: Unavailable = {}
    splits = []
    try:
        with quietly(True, with_warnings=False):  # The user has been told how the corpus is read.
            splits = load_corpus(study, with_pivot, unavailable)
        problem = " ".join(unavailable.values())
    except UnknownNameError:
        problem = ""
    except ProbestoreError as error:
        problem = str(error)
    if problem:
        say(f"No language of {settings.name} is set beside {language_name(pivot)}, which cannot be read: {problem}")
    return splits


def _are_translations(split: Split, other: Split) -> bool:
    positions, _ = match_translations(split.table, other.table)
    return len(positions) > 0

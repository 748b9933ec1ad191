"""Choose the text that `likelihood` scores: which corpora of a study, which splits, and each one's translations.

A *study* is the command's settings. A `Split` is a table of words or of sentences as the corpus readers give it, and a
`ScoredText` joins those of one language and split. The *pivot* is the language that the others are set beside.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.common.spellings import find_column
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.scored_text import LIKELIHOOD, MINIMAL_PAIRS, ScoredText
from probestore.extract.corpora.corpus_needs import find_needs_for_scoring
from probestore.extract.corpora.label_spellings import list_class_columns
from probestore.extract.corpora.loading import Split, Unavailable
from probestore.extract.corpora.pivots import CorpusWithPivot, load_with_pivot
from probestore.extract.jobs.blocks import make_block
from probestore.extract.models.tokenizers.spans import locate_words
from probestore.store.query import figure_warnings
from probestore.store.records import SECOND_TEXT, has_target_words, stored_label_name

_SPLITS_BY_PREFERENCE = ("test", "dev", "train")
_CORPUS_FIGURES = ("train_overlap", "non_nfc_rate")  # The statistics of a corpus that bear on bits per byte.
# Columns of minimal pairs that are categories whatever their values. Any other is one if its values are few and recur.
_CATEGORY_NAMES = ("category", "phenomenon", "uid", "linguistics_term", "field", "paradigm", "file")
_MOST_CATEGORIES = 100


def read_texts(study: Study, pivot: str) -> tuple[list[ScoredText], list[str]]:
    """Return the texts to score, each pivot before its translations, and a message for each that cannot be read."""
    unavailable: Unavailable = {}
    texts_by_key: dict[tuple[str, str, str], ScoredText] = {}
    for settings in study.corpora_for(LIKELIHOOD):
        corpus = load_with_pivot(study, find_needs_for_scoring(study, settings), pivot, unavailable)
        if any(analysis.name == MINIMAL_PAIRS for analysis in study.analyses(settings)):
            _require_minimal_pairs(corpus, study)
        for text in _link_translations(corpus):
            earlier = texts_by_key.setdefault(text.key, text)
            if not earlier.sentences.equals(text.sentences):
                raise ProbestoreError(
                    f"Two corpora would be stored as '{text.corpus}'. Give each its own `corpus` name."
                )
    texts = sorted(texts_by_key.values(), key=lambda text: not text.is_pivot)
    return texts, list(unavailable.values())


def _require_minimal_pairs(corpus: CorpusWithPivot, study: Study) -> None:
    """Raise if a corpus that was named for minimal pairs has none, unless the study has other corpora too."""
    others = [split for split in corpus.splits if not split.has_minimal_pairs]
    if others and len(study.chosen_corpora()) == 1:
        raise ProbestoreError(
            f"{others[0].corpus} holds no minimal pairs. Call its two columns sentence_good and sentence_bad, or name "
            "them with --text-column GOOD,BAD."
        )


def _link_translations(corpus: CorpusWithPivot) -> Iterator[ScoredText]:
    """Yield the corpus's texts, each with its pivot. A pivot that was not asked for comes only if another needs it."""
    pivots: dict[str, ScoredText] = {}  # By the name of the split.
    texts = []
    for split in _choose_splits(corpus.splits):
        text = _build_text(split, corpus.splits)
        translations = corpus.find_translations(split)
        if translations and split.name not in pivots:
            pivots[split.name] = replace(_build_text(translations, corpus.pivot_splits), is_pivot=True)
            if all(other.language != translations.language for other in corpus.splits):
                say(f"{split.corpus} {translations.language} {split.name} is scored too, as the pivot.")
        texts.append(replace(text, pivot=pivots[split.name]) if translations else text)
    yield from pivots.values()
    pivot_keys = {pivot.key for pivot in pivots.values()}
    yield from (text for text in texts if text.key not in pivot_keys)


def _choose_splits(splits: Sequence[Split]) -> Iterator[Split]:
    """Yield the tables of sentences to score: those that `--split` names, or else a language's test, dev or train."""
    splits_by_language: dict[str, list[Split]] = {}
    for split in splits:
        if split.unit == "sentence":
            splits_by_language.setdefault(split.language, []).append(split)
    for candidates in splits_by_language.values():
        if candidates[0].settings.splits:
            yield from candidates
        else:
            yield min(candidates, key=lambda split: _SPLITS_BY_PREFERENCE.index(split.name))


def _build_text(split: Split, all_splits: Sequence[Split]) -> ScoredText:
    """Join a table of sentences with the table of its words, if `all_splits` has one."""
    if SECOND_TEXT in split.table and not split.has_minimal_pairs:
        raise ProbestoreError(
            f"{split.corpus} holds pairs of texts. Choose the one to score with --text-column or, if the first is a "
            "good sentence and the second a bad one, pass --task minimal-pairs."
        )
    sentences = split.table
    train = None if split.train is None else split.train["text"].tolist()
    word_split = _find_words(split, all_splits)
    if word_split:  # The model reads the words, as it does in extraction.
        sentences = sentences.assign(text=_join_words(word_split.table))
        train = None if word_split.train is None else _join_words(word_split.train)
    else:
        sentences = sentences[sentences["text"].str.strip() != ""].reset_index(drop=True)
    if sentences.empty:
        raise ProbestoreError(f"{split.corpus} {split.language} {split.name} has only blank texts. Fill it.")
    figures = {name: figure for name, figure in split.figures.items() if name in _CORPUS_FIGURES}
    return ScoredText(
        task=MINIMAL_PAIRS if split.has_minimal_pairs else LIKELIHOOD,
        corpus=split.corpus,
        language=split.language,
        split=split.name,
        sentences=sentences,
        words=word_split.table if word_split else None,
        train=train,
        categories=_list_categories(sentences, split.settings) if split.has_minimal_pairs else (),
        credit=split.credit,
        warnings=figure_warnings(figures, "sentence"),
    )


def _find_words(split: Split, all_splits: Sequence[Split]) -> Split | None:
    """Return the table of all the words of a split's sentences, if the corpus has one."""
    for other in all_splits:
        if (other.language, other.name, other.unit) == (split.language, split.name, "word"):
            return None if has_target_words(other.table) else other
    return None


def _join_words(words: pd.DataFrame) -> list[str]:
    block = make_block(words, "word", slice(0, len(words)))
    return [sentence.text for sentence in locate_words(block)]


def _list_categories(pairs: pd.DataFrame, settings: CorpusSettings) -> list[str]:
    """Return the columns that sort minimal pairs into categories, with the likeliest to be wanted first."""
    columns = list_class_columns([pairs])
    names = [stored_label_name(settings.label_column or ""), *_CATEGORY_NAMES]
    categories = [find_column(columns, name) for name in names]
    for column in columns:
        if 1 < pairs[column].replace("", None).nunique() <= min(_MOST_CATEGORIES, len(pairs) / 2):
            categories.append(column)
    return [column for column in dict.fromkeys(categories) if column]

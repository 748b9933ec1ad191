"""Choose small, seeded samples of text for a report: a probe's errors, misclustered sentences and generated text.

The column `gold` holds an item's true label. A *mention* is the span of words that names an entity.
"""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from probestore.common.label_sets import are_label_sets, parse_label_set
from probestore.reports.labels import label_for, with_display_names
from probestore.reports.table_cells import HighlightedText
from probestore.reports.widths import width_in_ems
from probestore.store.records import SECOND_TEXT, TEXT_AFTER, TEXT_BEFORE, has_target_words

_SAMPLE_SIZE = 8
_CONTEXT_WORDS = 8  # On each side of a word.
_MAX_CHARACTERS = 240
_UNIDENTIFIED = "(unidentified)"  # Shown for generated text whose language could not be told.

# For the sentences whose trees are drawn.
_TREE_COUNT = 3
_MIN_IDEAL_WORDS = 7
_MAX_IDEAL_WORDS = 14
_MAX_WORDS = 4 * _MAX_IDEAL_WORDS
_PAGE_WIDTH_EMS = 58
_WORD_GAP_EMS = 0.6
_PENALTY_PER_EM = 7  # Being an em too wide counts as much as having this many words too few or too many.


def shorten_text(text: str, max_characters: int = _MAX_CHARACTERS) -> str:
    """Cut a text that is too long, and end it with "…"."""
    return text if len(text) <= max_characters else text[:max_characters] + "…"


def _shorten_all(texts: pd.Series) -> pd.Series:
    return texts.map(shorten_text, na_action="ignore")


def _sample_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(min(_SAMPLE_SIZE, len(rows)), random_state=0).sort_index()


def _yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"


def errors_table(errors: pd.DataFrame, corpus_words: pd.DataFrame | None) -> pd.DataFrame:
    """Make a table of a sample of one seed's errors or, for a regression, of its largest errors.

    Parameters
    ----------
    errors
        The items that a probe got wrong, with their `text`, `gold` and `predicted`.
    corpus_words
        For words and mentions, the `sentence` and `text` of every word that was scored. The column `row` of `errors`
        points into it, and each error is shown among the words around it. It is None for a task on sentences,
        and for target words, which bring their own sentences.
    """
    if pd.api.types.is_float_dtype(errors["gold"]):
        largest = (errors["gold"] - errors["predicted"]).abs().nlargest(_SAMPLE_SIZE)
        sample = errors.loc[largest.index]
        numbers = sample[["gold", "predicted"]].map("{:.4g}".format)
        sample = sample.assign(gold=numbers["gold"], predicted=numbers["predicted"])
    else:
        sample = _sample_rows(errors)
        if are_label_sets(errors["gold"].unique()):
            sample = sample.assign(
                gold=sample["gold"].map(_list_labels), predicted=sample["predicted"].map(_list_labels)
            )
    table = sample.filter(["text", SECOND_TEXT, "head_word", "gold", "predicted"])
    table = table.assign(**{name: _shorten_all(table[name]) for name in ("text", SECOND_TEXT) if name in table})
    if has_target_words(sample):
        parts = sample[[TEXT_BEFORE, "text", TEXT_AFTER]].itertuples(index=False)
        table["context"] = [_highlight(before.split(" "), word, after.split(" ")) for before, word, after in parts]
    if corpus_words is not None:
        sentence_numbers = corpus_words["sentence"].to_numpy()
        texts = corpus_words["text"].array
        items = sample[["row", "text"]].itertuples(index=False)
        table["context"] = [_show_in_context(sentence_numbers, texts, row, text) for row, text in items]
    return table.rename(columns=label_for)


def _list_labels(label_set: str) -> str:
    return ", ".join(parse_label_set(label_set)) or "(none)"


def _show_in_context(sentence_numbers: np.ndarray, texts: ExtensionArray, row: int, text: str) -> HighlightedText:
    """Highlight the word or mention `text`, which starts at `row`, in its sentence. The arrays have a row a word."""
    sentence = sentence_numbers[row]
    sentence_start, sentence_stop = np.searchsorted(sentence_numbers, [sentence, sentence + 1])
    stop = row + len(text.split(" "))
    if " ".join(texts[row:stop]) != text:  # As for a single word that holds a space.
        stop = row + 1
    # The empty strings put a space on each side of the highlight.
    return _highlight([*texts[sentence_start:row], ""], " ".join(texts[row:stop]), ["", *texts[stop:sentence_stop]])


def _highlight(words_before: list[str], word: str, words_after: list[str]) -> HighlightedText:
    """Highlight a word among its nearest neighbours. The item of each list that is next to the word touches it."""
    count = _CONTEXT_WORDS + 1
    before = " ".join(map(shorten_text, words_before[-count:]))
    after = " ".join(map(shorten_text, words_after[:count]))
    if len(words_before) > count:
        before = "… " + before
    if len(words_after) > count:
        after += " …"
    return HighlightedText(before, shorten_text(word), after)


def choose_sentences_to_draw(word_rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the words of a few sentences that have a good length for drawing a tree, and fit a page's width.

    The choice depends only on the text, so every model is shown on the same sentences.
    """
    lengths = word_rows.groupby("sentence").size()
    word_widths = word_rows["text"].map(lambda word: width_in_ems(word) + _WORD_GAP_EMS)
    excess_width = (word_widths.groupby(word_rows["sentence"]).sum() - _PAGE_WIDTH_EMS).clip(lower=0)
    words_from_ideal = (lengths - lengths.clip(_MIN_IDEAL_WORDS, _MAX_IDEAL_WORDS)).abs()
    penalties = words_from_ideal + _PENALTY_PER_EM * excess_width
    shuffled = penalties[lengths <= _MAX_WORDS].sample(frac=1, random_state=0)  # To break ties at random.
    return word_rows[word_rows["sentence"].isin(shuffled.nsmallest(_TREE_COUNT).index)]


def strays_table(strays: pd.DataFrame, sentences: pd.DataFrame) -> pd.DataFrame:
    """Make a table of some sentences that fell in another language's cluster, each with its nearest neighbour.

    The sentences' hidden states were clustered, and each cluster is named after the language that it best matches.
    `strays` names the sentences by language and id, for one clustering. `sentences` has the text of every sentence,
    stray or not. The column `group` names the set of languages that were clustered together.
    """
    clustering = strays[["corpus", "group", "model", "pooling"]].head(1)
    texts = sentences.merge(clustering).drop_duplicates(["language", "id"]).set_index(["language", "id"])["text"]
    sample = _sample_rows(strays)

    def look_up_texts(language_column: str, id_column: str) -> np.ndarray:
        keys = pd.MultiIndex.from_frame(sample[[language_column, id_column]])
        return _shorten_all(texts.reindex(keys)).to_numpy()

    table = with_display_names(sample).assign(
        sentence=look_up_texts("language", "id"),
        neighbour=look_up_texts("neighbour_language", "neighbour_id"),
        is_translation=sample["is_translation"].map(_yes_or_no),
    )
    columns = ["language", "sentence", "cluster", "neighbour_language", "neighbour", "is_translation"]
    return table[columns].rename(columns=label_for)


def continuations_table(continuations: pd.DataFrame) -> pd.DataFrame:
    """Make a table of a sample of prompts, each with the first continuation that the model generated for it.

    The column `sample` numbers a prompt's continuations from 0. `identified` is the language that a continuation was
    found to be in, and `mixed` says whether it also has a second language or script.
    """
    sample = with_display_names(_sample_rows(continuations[continuations["sample"] == 0]))
    table = sample.assign(
        continuation=_shorten_all(sample["text"]),
        identified=sample["identified"].replace("", _UNIDENTIFIED),
        mixed=sample["mixed"].map(_yes_or_no),
        repetitive=sample["repetitive"].map(_yes_or_no),
    )
    return table[["prompt", "continuation", "identified", "mixed", "repetitive"]].rename(columns=label_for)


def steered_text_table(continuations: pd.DataFrame) -> pd.DataFrame:
    """Make a table of a sample of prompts, each with its steered `text` and its `unsteered` one."""
    sample = with_display_names(_sample_rows(continuations))
    table = sample.assign(
        steered=_shorten_all(sample["text"]),
        unsteered=_shorten_all(sample["unsteered"]),
        identified=sample["identified"].replace("", _UNIDENTIFIED),
        repetitive=sample["repetitive"].map(_yes_or_no),
    )
    return table[["prompt", "steered", "identified", "repetitive", "unsteered"]].rename(columns=label_for)

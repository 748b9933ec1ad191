"""Small seeded samples of text to read beside the scores."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from probestore.reports.cells import Marked
from probestore.reports.labels import named, words
from probestore.reports.widths import ems

_EXAMPLES = 8
_WORDS_OF_CONTEXT = 8
_MOST_CHARACTERS = 240
_DRAWINGS, _WORDS_A_DRAWING = 3, (7, 14)
_EMS_A_DRAWING, _EMS_BETWEEN = 58, 0.6


def _some(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(min(_EXAMPLES, len(rows)), random_state=0).sort_index()


def _short(texts: pd.Series) -> pd.Series:
    return texts.map(shortened, na_action="ignore")


def shortened(text: str, most: int = _MOST_CHARACTERS) -> str:
    return text if len(text) <= most else text[:most] + "…"


def errors(wrong: pd.DataFrame, corpus_words: pd.DataFrame | None) -> pd.DataFrame:
    """A sample of one seed's errors or, of numbers, the largest. Words and mentions stand among their neighbours."""
    if pd.api.types.is_float_dtype(wrong["gold"]):
        some = wrong.loc[(wrong["gold"] - wrong["predicted"]).abs().nlargest(_EXAMPLES).index]
        some = some.assign(**some[["gold", "predicted"]].map("{:.4g}".format))
    else:
        some = _some(wrong)
    table = some.filter(["text", "head_word", "gold", "predicted"]).assign(text=_short(some["text"]))
    if corpus_words is not None:
        sentences, texts = corpus_words["sentence"].to_numpy(), corpus_words["text"].array
        table["context"] = [_context(sentences, texts, row) for row in some["row"]]
    return table.rename(columns=words)


def _context(sentences: np.ndarray, texts: ExtensionArray, row: int) -> Marked:
    start, stop = np.searchsorted(sentences, [sentences[row], sentences[row] + 1])
    first, last = max(start, row - _WORDS_OF_CONTEXT), min(stop, row + _WORDS_OF_CONTEXT + 1)
    before = ("… " if start < first else "") + "".join(f"{shortened(word)} " for word in texts[first:row])
    after = "".join(f" {shortened(word)}" for word in texts[row + 1 : last]) + (" …" if last < stop else "")
    return Marked(before, shortened(texts[row]), after)


def short_sentences(words: pd.DataFrame) -> pd.DataFrame:
    """The words of a few sentences that fit a page. They are the same for every model, whatever it predicted."""
    lengths = words.groupby("sentence").size()
    too_wide = (
        words["text"].map(lambda word: ems(word) + _EMS_BETWEEN).groupby(words["sentence"]).sum() - _EMS_A_DRAWING
    )
    misfits = (lengths - lengths.clip(*_WORDS_A_DRAWING)).abs() + _WORDS_A_DRAWING[0] * too_wide.clip(lower=0)
    chosen = misfits[lengths <= 4 * max(_WORDS_A_DRAWING)].sample(frac=1, random_state=0).nsmallest(_DRAWINGS)
    return words[words["sentence"].isin(chosen.index)]


def strays(table: pd.DataFrame, sentences: pd.DataFrame) -> pd.DataFrame:
    place = table[["corpus", "group", "model", "pooling"]].head(1)
    texts = sentences.merge(place).drop_duplicates(["language", "id"]).set_index(["language", "id"])["text"]
    rows = _some(table)
    own, nearest = (
        _short(texts.reindex(pd.MultiIndex.from_frame(rows[[f"{side}language", f"{side}id"]]))).to_numpy()
        for side in ("", "neighbour_")
    )
    rows = named(rows).assign(sentence=own, neighbour=nearest, is_translation=rows["is_translation"].map(_yes))
    columns = ["language", "sentence", "cluster", "neighbour_language", "neighbour", "is_translation"]
    return rows[columns].rename(columns=words)


def continuations(table: pd.DataFrame) -> pd.DataFrame:
    rows = named(_some(table[table["sample"] == 0]))
    rows = rows.assign(
        continuation=_short(rows["text"]), **{name: rows[name].map(_yes) for name in ("mixed", "repetitive")}
    )
    return rows[["prompt", "continuation", "identified", "mixed", "repetitive"]].rename(columns=words)


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"

"""Small seeded samples of text to read beside the scores."""

import pandas as pd

from probestore.reports.labels import named, words

_EXAMPLES = 8
_WORDS_OF_CONTEXT = 8
_MOST_CHARACTERS = 240


def _some(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(min(_EXAMPLES, len(rows)), random_state=0).sort_index()


def _short(texts: pd.Series) -> pd.Series:
    return texts.where(texts.str.len() <= _MOST_CHARACTERS, texts.str[:_MOST_CHARACTERS] + "…")


def errors(predictions: pd.DataFrame, corpus_words: pd.DataFrame | None) -> pd.DataFrame:
    """A sample of the first seed's errors; for words and mentions, each among its neighbours."""
    first = predictions[predictions["seed"] == predictions["seed"].min()]
    wrong = _some(first[first["gold"] != first["predicted"]])
    table = wrong[["text", "gold", "predicted"]].assign(text=_short(wrong["text"]))
    if corpus_words is not None:
        table["context"] = [_context(corpus_words, row) for row in wrong["row"]]
    return table.rename(columns=words)


def _context(corpus_words: pd.DataFrame, row: int) -> str:
    sentence = corpus_words["text"][corpus_words["sentence"] == corpus_words["sentence"][row]]
    near = sentence.loc[row - _WORDS_OF_CONTEXT : row + _WORDS_OF_CONTEXT]
    before = "… " if sentence.index[0] < near.index[0] else ""
    after = " …" if sentence.index[-1] > near.index[-1] else ""
    return before + " ".join(_short(near)) + after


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

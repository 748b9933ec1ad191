"""Put a split's words or sentences into the form in which the store keeps them.

The *store* is the folder of vectors and results, and a split's words or sentences are its *items*. The store finds
their hidden states by a hash of this table's text, so the same text must give the same table whichever file format it
came in.

A table of words may have the column `as_written` (`AS_WRITTEN`): each word as its sentence spells it, with any space
after it.
"""

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.splitting.grouped_split import find_document_names
from probestore.store.records import AS_WRITTEN, CONTEXT_COLUMNS, NON_LABEL_COLUMNS, word_types


def build_item_table(parsed: ParsedText, unit: str, settings: CorpusSettings) -> pd.DataFrame:
    """Return the table to store for `unit`, which is "word" or "sentence"."""
    table = parsed.get_table(unit)
    if table is None:
        raise ProbestoreError(f"{settings.name} is not divided into words. Give --data a CoNLL or CoNLL-U corpus.")
    if unit == "word":
        table = _drop_plain_spacing(table)
        table = _add_document_column(table, parsed)

    structure_columns = [name for name in NON_LABEL_COLUMNS if name in table]
    label_columns = [name for name in table if name not in NON_LABEL_COLUMNS]
    table = table[structure_columns + label_columns]
    if settings.normalise:
        # `word_types` gives a column's text in Unicode NFC.
        normalised = {name: word_types(table, name) for name in ("text", AS_WRITTEN, *CONTEXT_COLUMNS) if name in table}
        table = table.assign(**normalised)
    return table


def _drop_plain_spacing(words: pd.DataFrame) -> pd.DataFrame:
    """Drop the `as_written` column if it only says that a space follows each word, which is assumed without it."""
    if AS_WRITTEN in words and (words[AS_WRITTEN] == words["text"] + " ").all():
        return words.drop(columns=AS_WRITTEN)
    return words


def _add_document_column(words: pd.DataFrame, parsed: ParsedText) -> pd.DataFrame:
    """Give each word the name of its sentence's document, if any is known."""
    document_names = find_document_names(parsed)
    if "document" in words or document_names.isna().all():
        return words
    return words.assign(document=document_names.fillna("").array.take(words["sentence"]))

"""Recognise the two standard kinds of tag: universal parts of speech, and entity tags such as O, B-LOC and I-LOC.

O marks a word outside any entity. Where a function takes `outside_tag`, that is the corpus's own spelling of O, from
`--outside-tag`.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from probestore.common.errors import join_names

# The part-of-speech tags of Universal Dependencies.
UPOS = {
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM",
    "PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X",
}  # fmt: skip
# The prefixes are those of the BIO, IOBES and BILOU schemes.
_ENTITY_TAG = re.compile(r"O|[BIESLU][-_]\S+", re.IGNORECASE)
_USUAL_ENTITY_TYPES = ("PER", "LOC", "ORG", "DATE", "MISC", "GPE")


def is_entity_tag(tag: str) -> bool:
    """Return whether `tag` is O, or a valid prefix and a type."""
    return bool(_ENTITY_TAG.fullmatch(tag))


def has_span_prefix(tag: str) -> bool:
    """Return whether `tag` starts like `B-` or `I_`, with any first character, and so puts its word in a span."""
    return tag[1:2] in ("-", "_")


def find_invalid_entity_tags(tags: Iterable[str], outside_tag: str | None = None) -> list[str]:
    """Return the distinct labels among `tags` that are not entity tags. An empty label is not counted."""
    return [tag for tag in dict.fromkeys(tags) if tag and tag != outside_tag and not is_entity_tag(tag)]


def holds_entity_tags(tags: Iterable[str], outside_tag: str | None = None) -> bool:
    """Return whether a column is meant to hold entity tags, even if some of its labels are invalid.

    Either of two things shows that:

    - Most of its labels are entity tags.
    - Some label starts with `B-` or `I-`, and exactly one distinct label is invalid. That label, such as `0` or `_`, is
      taken to be the file's own spelling of O.
    """
    counts = Counter(tag for tag in tags if tag)
    invalid_tags = find_invalid_entity_tags(counts, outside_tag)
    invalid_count = sum(counts[tag] for tag in invalid_tags)
    if 2 * invalid_count < counts.total():
        return True
    return len(invalid_tags) == 1 and any(tag.startswith(("B-", "I-")) for tag in counts)


def lacks_outside_tag(tags: Iterable[str], outside_tag: str | None = None) -> bool:
    """Return whether every word is in a span of an unusual type, as when parts of speech are written `B-NN`."""
    distinct_tags = set(tags) - {""}
    if not distinct_tags or outside_tag in distinct_tags or not all(map(has_span_prefix, distinct_tags)):
        return False
    return not any(tag[2:].upper().startswith(_USUAL_ENTITY_TYPES) for tag in distinct_tags)


def explain_lack_of_outside_tag(tags: Sequence[str], label_column: str) -> str:
    """Return the message for such tags. `label_column` is what `--label-column` calls their column."""
    return (
        f"its tags ({join_names(map(repr, filter(None, tags)), 4)}) include no O, so they may not be entities. "
        f"Read them as classes with --task pos --label-column {shlex.quote(label_column)} or, if they are entities, "
        "name the task ner."
    )


def explain_invalid_entity_tags(tags: Sequence[str], invalid_tags: Sequence[str], other_remedy: str = "") -> str:
    """Return a message that names the invalid tags in a column, with the likeliest remedy.

    `other_remedy` continues the sentence "Correct the tags", where that is the advice.
    """
    verdict = "is not an entity tag" if len(invalid_tags) == 1 else "are not entity tags"
    if len(invalid_tags) == 1 and "O" not in tags:
        remedy = f"If it marks the words outside entities, pass --outside-tag={shlex.quote(invalid_tags[0])} to say so"
    elif all(tag.isdigit() for tag in invalid_tags):
        # A Hugging Face data set stores tags as class numbers. The Parquet file that it writes also records each
        # number's name, such as B-LOC, but a CSV or JSON export has only the numbers.
        remedy = "Export the tags by name, or as the Parquet of a data set, which keeps the names of its numbers"
    else:
        remedy = f"Correct the tags{other_remedy}"
    return f"{join_names(map(repr, invalid_tags), 5)} {verdict}, such as O, B-LOC or I-LOC. {remedy}."

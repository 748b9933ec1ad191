"""Warnings that stand beside scores. Each is stored as a code and fields, and is put into words when shown."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from string import Formatter
from typing import Any

from probestore.errors import listing
from probestore.spellings import plain

SEPARATOR = "; "
_ENCODED = '[{"code":'
_MOST_LISTED = 8


@dataclass(frozen=True)
class Caution:
    """One warning. `about` names the language that it concerns, in a row that sums up several."""

    code: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    about: str = ""


@dataclass(frozen=True)
class CautionKind:
    """A kind of warning.

    Parameters
    ----------
    code
        The name that it is stored under.
    wording
        A `str.format` template over its fields. A field that is a list is shown with commas.
    per_layer
        Whether it holds for single layers, which are then named beside it.
    """

    code: str
    wording: str
    per_layer: bool = False

    def of(self, **fields: Any) -> Caution:
        """A warning of this kind."""
        return Caution(self.code, {name: plain(value) for name, value in fields.items()})

    def words(self, caution: Caution) -> str:
        fields = {
            name: listing(value, _MOST_LISTED) if isinstance(value, list) else value
            for name, value in caution.fields.items()
        }
        return self.wording.format(**fields)

    def says(self, text: str) -> bool:
        """Whether `text` is in this kind's words."""
        return all(literal in text for literal, *_ in Formatter().parse(self.wording))


UNKNOWN_TOKENS = CautionKind("unknown_tokens", "{share:.0%} of subwords are unknown tokens")
MOSTLY_UNKNOWN = CautionKind("mostly_unknown", "the text is mostly unknown tokens ({share:.0%})")
BARE_MARKERS = CautionKind(
    "bare_markers", "{share:.0%} of words start with a bare marker, which `first` pooling takes for the word"
)
EMPTY_WORDS = CautionKind("empty_words", "{share:.0%} of words yield no token")
OVER_LIMIT = CautionKind("over_limit", "{share:.0%} of texts are over the model's length limit")
TRAIN_OVERLAP = CautionKind("train_overlap", "{share:.0%} of the texts scored also occur in train")
LABEL_SHIFT = CautionKind("label_shift", "the labels' distribution differs from train's by {share:.0%}")
NOT_NFC = CautionKind("not_nfc", "{share:.0%} of the text is not in Unicode NFC")
ILL_FORMED = CautionKind("ill_formed", "{share:.0%} of entities have ill-formed tags")
SAME_VECTORS = CautionKind("same_vectors", "all vectors at this layer are the same", per_layer=True)
OTHER_METHOD = CautionKind(
    "other_method",
    "from {age} method (version {stored}, not {current}), until `probestore {command}` is run with its settings",
)
MIXED_METHODS = CautionKind(
    "mixed_methods", "the best layer was chosen among some from an earlier method, until `probestore {command}` is run"
)
MIXED_SETTINGS = CautionKind("mixed_settings", "made with {settings}, unlike other results of this analysis")

# Those that any analysis may give without declaring them.
COMMON = (
    UNKNOWN_TOKENS, MOSTLY_UNKNOWN, BARE_MARKERS, EMPTY_WORDS, OVER_LIMIT, TRAIN_OVERLAP, LABEL_SHIFT, NOT_NFC,
    ILL_FORMED, SAME_VECTORS, OTHER_METHOD, MIXED_METHODS, MIXED_SETTINGS,
)  # fmt: skip


def in_words(cautions: Iterable[Caution], kinds: Iterable[CautionKind] = ()) -> str:
    """The warnings as one text. `kinds` adds to the common ones."""
    by_code = {kind.code: kind for kind in (*COMMON, *kinds)}
    texts = []
    for caution in cautions:
        try:
            text = by_code[caution.code].words(caution)
        except (LookupError, ValueError):  # Another version wrote it, and a warning must not be lost.
            text = " ".join([caution.code, *(f"{name}={value}" for name, value in caution.fields.items())])
        texts.append(f"{caution.about}: {text}" if caution.about else text)
    return SEPARATOR.join(dict.fromkeys(texts))


def encode(cautions: Iterable[Caution]) -> str:
    """For the `warning` column of a stored table."""
    records = [asdict(caution) for caution in cautions]
    return json.dumps(records) if records else ""


def stored_in_words(stored: str, kinds: Iterable[CautionKind]) -> str:
    """A stored `warning` as text. The first release stored the text itself."""
    if not stored.startswith(_ENCODED):
        return stored
    return in_words((Caution(**record) for record in json.loads(stored)), kinds)

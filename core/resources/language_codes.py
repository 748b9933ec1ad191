"""Recognise a language by any of its codes or names, such as `sw`, `swa`, `swh_Latn` or `Swahili`.

Codes follow ISO 639. There, a macrolanguage such as `swa` (Swahili) covers several individual languages, or varieties,
such as `swh` (Standard Swahili). Corpora and model cards often use the first to mean the second.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names

# The sets of languages that `--groups` can name. The `language` analysis asks whether a layer's vectors tell a set's
# languages apart. Most sets are of related languages, but `scripts` has one language for each of five writing systems.
# The codes are those of the FLORES-200 corpus: a language, then its script.
LANGUAGE_GROUPS = {
    "semitic": ["arb_Arab", "amh_Ethi", "tir_Ethi"],
    "cushitic": ["gaz_Latn", "som_Latn"],
    "bantu": ["zul_Latn", "swh_Latn", "xho_Latn", "kin_Latn", "sna_Latn"],
    "romance": ["fra_Latn", "cat_Latn", "spa_Latn", "ita_Latn"],
    "indo-iranian": ["hin_Deva", "pes_Arab", "asm_Beng", "ben_Beng", "guj_Gujr"],
    "arabic-dialects": ["arb_Arab", "ary_Arab", "apc_Arab", "arz_Arab"],
    "scripts": ["amh_Ethi", "arb_Arab", "spa_Latn", "zho_Hans", "hin_Deva"],
}

# The written variety that a corpus or a model card means by a macrolanguage's code.
STANDARD_VARIETY = {
    "ara": "arb", "aym": "ayr", "aze": "azj", "est": "ekk", "fas": "pes", "ful": "fuv", "grn": "gug",
    "kau": "knc", "kon": "kng", "kur": "kmr", "lav": "lvs", "mlg": "plt", "mon": "khk", "msa": "zsm",
    "nep": "npi", "nor": "nob", "ori": "ory", "orm": "gaz", "pus": "pbu", "que": "quy", "sqi": "als",
    "swa": "swh", "uzb": "uzn", "yid": "ydd", "zho": "cmn", "aka": "twi",
}  # fmt: skip

# Names in everyday use that differ from ISO 639's. The first of each list is shown in reports.
_EVERYDAY_NAMES = {
    "ajp": ["South Levantine Arabic"],
    "apc": ["Levantine Arabic"],
    "gaz": ["Oromo"],
    "lug": ["Luganda"],
    "nya": ["Chichewa", "Nyanja"],
    "pcm": ["Naija", "Naija Pidgin"],
    "pes": ["Persian", "Farsi"],
    "say": ["Zaar"],
    "sna": ["Shona", "chiShona"],
    "swh": ["Swahili", "Kiswahili"],
    "tsn": ["Setswana"],
    "xho": ["isiXhosa"],
    "yor": ["Yoruba", "Yorùbá"],
    "zul": ["isiZulu"],
}
# A language's code, perhaps with a script and a dialect's Glottocode (its id in the Glottolog catalogue), as in
# `apc_Arab_nort3139`. FLORES+, the successor of FLORES-200, has such codes.
_CODE = re.compile(r"(?P<language>[a-z]{2,3})(?:[_-](?P<script>[a-z]{4})(?P<dialect>_[a-z]{4}\d{4})?)?", re.IGNORECASE)
# Names of tasks, versions and parts of a corpus. Nearly any three letters are some language's code too.
_WORDS_OF_THE_FIELD = {
    "all", "asr", "bio", "cls", "csv", "dep", "dev", "doc", "hyp", "iob", "key", "lid", "map", "mwe", "ner", "new",
    "nli", "nlp", "nlu", "old", "org", "out", "pos", "raw", "ref", "seg", "set", "src", "srl", "sst", "sts", "tag",
    "tgt", "tmp", "tok", "trg", "tsv", "tts", "txt", "url", "val", "wic", "wsd",
}  # fmt: skip
UNKNOWN_LANGUAGE = "und"  # ISO 639's code for a language that is undetermined.
# Codes of FLORES-200 that FLORES+ has changed, in lower case.
_FLORES_PLUS_CODES = {"apc_arab": "apc_arab_nort3139"}


class _ParsedName(NamedTuple):
    """What a language's code or name stands for."""

    entry: Any  # An `iso639.Language`, or None if the language is unknown. Its `part3` is its three-letter code.
    script: str  # In lower case, or "" if none is named.


def _strip_qualifier(name: str) -> str:
    """Return an ISO 639 name without its part in brackets, such as `Swahili` for `Swahili (macrolanguage)`."""
    return re.sub(r" \(.*\)", "", name)


@cache
def _index_iso_entries() -> dict[str, Any]:
    """Return the ISO 639 entries by each of their codes and lower-case names."""
    import iso639

    # Where entries share a key, the later wins: an active code (A) over a retired one, then a macrolanguage (M).
    entries = sorted(iso639.ALL_LANGUAGES, key=lambda entry: (entry.status == "A", entry.scope == "M", entry.part3))
    index = {_strip_qualifier(entry.name).casefold(): entry for entry in entries}
    # Codes win over names, so `ha` means Hausa, and not the language that is named Ha.
    for kind_of_code in ("part2b", "part1", "part3"):  # The codes of ISO 639-2/B, 639-1 and 639-3.
        for entry in entries:
            code = getattr(entry, kind_of_code)
            if code:
                index[code] = entry
    for code, names in _EVERYDAY_NAMES.items():
        for name in names:
            index.setdefault(name.casefold(), index[code])
    return index


def _parse_name(name: str) -> _ParsedName:
    """Look up a language's code or name."""
    index = _index_iso_entries()
    match = _CODE.fullmatch(name.strip())
    if not match:
        return _ParsedName(index.get(name.strip().casefold()), "")
    script = match["script"] or ""
    return _ParsedName(index.get(match["language"].lower()), script.lower())


def _is_dialect(code: str) -> bool:
    """Return whether `code` ends in a dialect's Glottocode."""
    match = _CODE.fullmatch(code)
    return bool(match and match["dialect"])


def iso_code(name: str) -> str | None:
    """Return the three-letter ISO 639-3 code for a language's code or name, or None if it is unknown."""
    entry = _parse_name(name).entry
    return entry.part3 if entry else None


def names_a_language(name: str) -> bool:
    """Return whether a folder, sheet or column with this name is one language's. One named `ner` or `raw` is not."""
    return bool(iso_code(name)) and name.strip().casefold() not in _WORDS_OF_THE_FIELD


def variety_code(name: str) -> str | None:
    """Return one code for a language however it is written: `sw`, `swa`, `swh_Latn` and `Swahili` all give `swh`.

    This is `iso_code`, with a macrolanguage replaced by its standard variety. Any script or Glottocode is ignored.
    """
    code = iso_code(name)
    if not code:
        return None
    return STANDARD_VARIETY.get(code, code)


@cache
def read_branches() -> dict[str, str]:
    """Return, for each code in branches.toml, the language's branch within its family, such as Bantu."""
    families = tomllib.loads(Path(__file__).with_name("branches.toml").read_text("utf-8"))
    branch_by_code: dict[str, str] = {}
    for family in families.values():
        for branch, codes in family.items():
            branch_by_code |= dict.fromkeys(codes.split(), branch)
    return branch_by_code


def language_name(code: str) -> str:
    """Return the name to show for a language's code. A dialect's code, or a user's own name, is returned as it is."""
    if not _CODE.fullmatch(code) or _is_dialect(code):
        return code
    entry = _parse_name(code).entry
    if not entry:
        return code
    if entry.part3 in _EVERYDAY_NAMES:
        return _EVERYDAY_NAMES[entry.part3][0]
    return _strip_qualifier(entry.name)


def resolve_language(name: str, present: Sequence[str]) -> str:
    """Return the language among `present` that a user means by `name`. Raise if none matches, or several do.

    `present` holds the languages of a corpus or of the stored vectors, as they are spelt there.
    """
    if name in present:
        return name
    typed = name.strip().casefold()
    matches = [code for code in present if code.casefold() == typed]
    if not matches:
        matches = [code for code in present if code.casefold() == _FLORES_PLUS_CODES.get(typed)]
    if not matches and not _is_dialect(typed):
        matches = _match_by_iso_entry(name, present)
    if not matches:
        raise UnknownNameError.with_choices("language", name, present)
    if len(set(matches)) > 1:
        raise ProbestoreError(f"The language '{name}' could be any of {join_names(matches)}. Give one of these codes.")
    return matches[0]


def _match_by_iso_entry(name: str, present: Sequence[str]) -> list[str]:
    """Return the codes in `present` that are the language `name` or, if none is, its varieties or its macrolanguage.

    A macrolanguage matches only if `name` is its standard variety, as `swa` does for `swh`. A code never matches if it
    and `name` give different scripts. Codes with a Glottocode are dropped if any match has none.
    """
    target = _parse_name(name)
    if not target.entry:
        return []
    target_code = target.entry.part3
    same_language = []
    varieties = []
    for code in dict.fromkeys(present):
        entry, script = _parse_name(code)
        if not entry or (script and target.script and script != target.script):
            continue
        if entry.part3 == target_code:
            same_language.append(code)
        elif target_code in (entry.macrolanguage, STANDARD_VARIETY.get(entry.part3)):
            varieties.append(code)
    matches = same_language or varieties
    without_dialects = [code for code in matches if not _is_dialect(code)]
    return without_dialects or matches

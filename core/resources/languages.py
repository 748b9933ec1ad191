"""Language codes and names."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, listing

GROUPS = {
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

# Names in everyday use that differ from ISO 639's. The first of each is the one shown.
_NAMES = {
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
# A language, its script and, as in FLORES+, a dialect's Glottocode.
_CODE = re.compile(r"([a-z]{2,3})(?:[_-]([a-z]{4})(?P<dialect>_[a-z]{4}\d{4})?)?", re.IGNORECASE)
_RENAMED = {"apc_arab": "apc_arab_nort3139"}  # From FLORES-200 to FLORES+.


def _plain(name: str) -> str:
    return re.sub(r" \(.*\)", "", name)


@cache
def _table() -> dict[str, Any]:
    """ISO 639 entries by every code and lower-case name."""
    import iso639

    entries = sorted(iso639.ALL_LANGUAGES, key=lambda entry: (entry.status == "A", entry.scope == "M", entry.part3))
    table = {_plain(entry.name).casefold(): entry for entry in entries}
    # Codes come last, since some tiny languages are named "En" or "Ewe".
    for part in ("part2b", "part1", "part3"):
        table |= {getattr(entry, part): entry for entry in entries if getattr(entry, part)}
    return {name.casefold(): table[code] for code, names in _NAMES.items() for name in names} | table


def _parse(name: str) -> tuple[Any, str]:
    """The ISO 639 entry (or None) and the script (or "") that a code or name stands for."""
    if match := _CODE.fullmatch(name.strip()):
        return _table().get(match[1].lower()), (match[2] or "").lower()
    return _table().get(name.strip().casefold()), ""


def _is_dialect(code: str) -> bool:
    return bool((match := _CODE.fullmatch(code)) and match["dialect"])


def iso_code(name: str) -> str | None:
    entry = _parse(name)[0]
    return entry.part3 if entry else None


def variety(name: str) -> str | None:
    """One code for a language however it is spelt: `sw`, `swa`, `swh_Latn` and `Swahili` give `swh`."""
    code = iso_code(name)
    return STANDARD_VARIETY.get(code, code) if code else None


@cache
def branches() -> dict[str, str]:
    """The branch of its family that a language belongs to, for the codes in branches.toml."""
    families = tomllib.loads(Path(__file__).with_name("branches.toml").read_text("utf-8"))
    return {code: name for family in families.values() for name, codes in family.items() for code in codes.split()}


def display_name(code: str) -> str:
    """The language's name, or `code` itself if it is a user's own."""
    entry = _parse(code)[0] if _CODE.fullmatch(code) and not _is_dialect(code) else None
    return _NAMES.get(entry.part3, [_plain(entry.name)])[0] if entry else code


def resolve_language(name: str, present: Sequence[str]) -> str:
    """The one language among `present` that `name` means."""
    if name in present:
        return name
    typed = name.strip().casefold()
    matches = [code for code in present if code.casefold() == typed]
    matches = matches or [code for code in present if code.casefold() == _RENAMED.get(typed)]
    wanted, script = _parse(name)
    if wanted and not matches and not _is_dialect(typed):
        parsed = {code: _parse(code) for code in present}
        known = {code: entry for code, (entry, own) in parsed.items() if entry and (not script or own in ("", script))}
        matches = [code for code, entry in known.items() if entry.part3 == wanted.part3] or [
            code
            for code, entry in known.items()
            if entry.macrolanguage == wanted.part3 or STANDARD_VARIETY.get(entry.part3) == wanted.part3
        ]
        matches = [code for code in matches if not _is_dialect(code)] or matches
    if not matches:
        raise UnknownNameError.among("language", name, present)
    if len(set(matches)) > 1:
        raise ProbestoreError(f"The language '{name}' could be any of {listing(matches)}. Give one of these codes.")
    return matches[0]

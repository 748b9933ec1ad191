"""Identify the language of a generated text, and tell whether it mixes languages or repeats itself.

The identifying is done by CLD2 or by GeezSwitch, which is made for languages in the Ge'ez script.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.language_codes import language_name, variety_code

_MIN_LETTERS = 3  # For a text to be identified at all.
_MIN_LETTERS_IN_SENTENCE = 20  # For one sentence of a text to be identified by itself.
_MIXED_SHARE = 0.15  # A text is mixed if a second language or script has at least this share of its letters.
_NGRAM_LENGTH = 10  # In characters, for finding repetition.
_SENTENCE_END = r"[\n.!?።]"

_CLD2_OLD_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "sr-ME": "sr"}  # CLD2 keeps some that ISO has replaced.
_CLD2_NON_LANGUAGES = ("un", "xxx", "zzp")
_CLD2_MIN_PER_CENT = 50  # How much of a text CLD2 must assign to one language, for the text to count as that.


@dataclass(frozen=True)
class Identifier:
    """A language identifier. `load_identifier` makes one."""

    name: str
    languages: frozenset[str]  # The ISO 639-3 codes that it can give.
    _detect: Callable[[str], str | None]  # Returns a text's code, or None if it cannot tell.

    def require(self, languages: Iterable[str]) -> None:
        """Raise if the identifier does not know one of these languages."""
        # `variety_code` gives one ISO 639-3 code however a language is written, such as `swh` for `sw` or `Swahili`.
        unknown = [language for language in languages if variety_code(language) not in self.languages]
        if unknown:
            raise ProbestoreError(
                f"The identifier {self.name} does not know {join_names(map(language_name, unknown))}, so it could "
                "never find a text in that language. Leave it out, or choose another --identifier."
            )

    def identify(self, text: str) -> str:
        """Return the ISO 639-3 code of the text's language, or "" if it cannot be told."""
        clean_text = "".join(map(_blank_if_unprintable, text))
        if _count_letters(clean_text) < _MIN_LETTERS:
            return ""
        return self._detect(clean_text) or ""

    def is_mixed(self, text: str) -> bool:
        """Return whether a second script, or sentences in a second language, hold `_MIXED_SHARE` of the letters."""
        letters_by_language: Counter[str] = Counter()
        for sentence in re.split(_SENTENCE_END, text):
            n_letters = _count_letters(sentence)
            if n_letters < _MIN_LETTERS_IN_SENTENCE:
                continue
            language = self.identify(sentence)
            if language:
                letters_by_language[language] += n_letters
        letters_by_script = Counter(_find_script(character) for character in text if character.isalpha())

        threshold = _MIXED_SHARE * _count_letters(text)
        for counter in (letters_by_language, letters_by_script):
            counts = sorted(counter.values(), reverse=True)
            if len(counts) > 1 and counts[1] >= threshold:
                return True
        return False


def _blank_if_unprintable(character: str) -> str:
    """Return a space for a control character or a non-character, since CLD2 raises on those."""
    if unicodedata.category(character)[0] == "C" or character == "\ufffd":
        return " "
    return character


def _count_letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _find_script(character: str) -> str:
    """Return the first word of the character's Unicode name, such as LATIN. Japanese kana count as CJK."""
    script = unicodedata.name(character, "").partition(" ")[0]
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script


def is_repetitive(text: str) -> bool:
    """Return whether most of the text's character 10-grams repeat an earlier one. Any run of blanks is one space."""
    text = " ".join(text.split())
    ngrams = [text[start : start + _NGRAM_LENGTH] for start in range(len(text) - _NGRAM_LENGTH + 1)]
    return 2 * len(set(ngrams)) < len(ngrams)


@cache
def load_identifier(name: str) -> Identifier:
    """Return the identifier `cld2` or `geezswitch`. Raise if its package is not installed."""
    return _load_cld2() if name == "cld2" else _load_geezswitch()


def _load_cld2() -> Identifier:
    """Wrap the package pycld2."""
    try:
        import pycld2
    except ImportError:
        raise ProbestoreError(
            "The identifier cld2 is not installed, since it has no wheel for Python 3.14 or for Linux on Arm. "
            "Run `pip install pycld2`, which then needs a C++ compiler, or pass --identifier geezswitch."
        ) from None

    def to_iso(code: str) -> str | None:
        if code in _CLD2_NON_LANGUAGES:
            return None
        return variety_code(_CLD2_OLD_CODES.get(code, code))

    def detect(text: str) -> str | None:
        ranked_languages = pycld2.detect(text, isPlainText=True)[2]
        _, code, per_cent, _ = ranked_languages[0]
        # In text that it cannot place, CLD2 ranks first the language of one stray letter from another script.
        return to_iso(code) if per_cent >= _CLD2_MIN_PER_CENT else None

    codes = [to_iso(code) for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES]
    return Identifier("cld2", frozenset(code for code in codes if code), detect)


def _load_geezswitch() -> Identifier:
    """Wrap the package geezswitch. It draws random samples, so it is seeded."""
    try:
        from geezswitch.detector_factory import PROFILES_DIRECTORY, DetectorFactory
        from geezswitch.lang_detect_exception import LangDetectException
    except ImportError:
        raise ProbestoreError("This identifier is an extra. Run `pip install geezswitch`.") from None
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)

    def to_iso(code: str) -> str | None:
        return variety_code(code.partition("-")[0])

    def detect(text: str) -> str | None:
        detector = factory.create()
        detector.append(text)
        try:
            return to_iso(detector.detect())
        except LangDetectException:
            return None

    codes = map(to_iso, factory.get_lang_list())
    return Identifier("geezswitch", frozenset(code for code in codes if code), detect)

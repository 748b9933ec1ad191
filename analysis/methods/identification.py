"""Telling what language a generated text is in, and whether it is mixed or degenerate."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.languages import display_name, variety

_FEWEST_LETTERS = 3
_FEWEST_LETTERS_A_PIECE = 20
_MIXED_SHARE = 0.15
_REPEAT_LENGTH = 10
# CLD2 keeps some codes that ISO has replaced.
_CLD2_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "sr-ME": "sr"}


@dataclass(frozen=True)
class Identifier:
    name: str
    languages: frozenset[str]
    _detect: Callable[[str], str | None]

    def require(self, languages: Iterable[str]) -> None:
        if unknown := [language for language in languages if variety(language) not in self.languages]:
            raise ProbestoreError(
                f"The identifier {self.name} does not know {listing(map(display_name, unknown))}, so it could "
                "never find a text in that language. Leave those prompts out, or choose another --identifier."
            )

    def identify(self, text: str) -> str:
        """An ISO 639-3 code, or "" if there is no telling."""
        # CLD2 raises on control characters and non-characters.
        clean = "".join(" " if unicodedata.category(c)[0] == "C" or c == "\ufffd" else c for c in text)
        return (self._detect(clean) or "") if _letters(clean) >= _FEWEST_LETTERS else ""

    def is_mixed(self, text: str) -> bool:
        """Whether a second script, or sentences in a second language, hold a fair share of the letters."""
        by_language: Counter[str] = Counter()
        for piece in re.split(r"[\n.!?።]", text):
            if _letters(piece) >= _FEWEST_LETTERS_A_PIECE and (language := self.identify(piece)):
                by_language[language] += _letters(piece)
        by_script = Counter(_script(character) for character in text if character.isalpha())
        seconds = [sorted(counts.values())[-2] for counts in (by_language, by_script) if len(counts) > 1]
        return any(count >= _MIXED_SHARE * _letters(text) for count in seconds)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _script(character: str) -> str:
    name = unicodedata.name(character, "").partition(" ")[0]
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA")) else name


def is_repetitive(text: str) -> bool:
    """Whether most runs of ten characters have occurred before."""
    text = "".join(" " if blank else "".join(run) for blank, run in groupby(text.strip(), str.isspace))
    runs = [text[at : at + _REPEAT_LENGTH] for at in range(len(text) - _REPEAT_LENGTH + 1)]
    return 2 * len(set(runs)) < len(runs)


@cache
def load_identifier(name: str) -> Identifier:
    return _cld2() if name == "cld2" else _geezswitch()


def _cld2() -> Identifier:
    try:
        import pycld2
    except ImportError:
        raise ProbestoreError(
            "The identifier cld2 is not installed, since it has no wheel for Python 3.14 or for Linux on Arm. "
            "Run `pip install pycld2`, which then needs a C++ compiler, or pass --identifier geezswitch."
        ) from None

    def standard(code: str) -> str | None:
        return None if code in ("un", "xxx", "zzp") else variety(_CLD2_CODES.get(code, code))

    def detect(text: str) -> str | None:
        _, code, percent, _ = pycld2.detect(text, isPlainText=True)[2][0]
        # In text that it cannot place, CLD2 ranks first the language of one stray letter from another script.
        return standard(code) if percent >= 50 else None

    known = {standard(code) for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    return Identifier("cld2", frozenset(filter(None, known)), detect)


def _geezswitch() -> Identifier:
    try:
        from geezswitch.detector_factory import PROFILES_DIRECTORY, DetectorFactory
        from geezswitch.lang_detect_exception import LangDetectException
    except ImportError:
        raise ProbestoreError("This identifier is an extra. Run `pip install geezswitch`.") from None
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)

    def detect(text: str) -> str | None:
        detector = factory.create()
        detector.append(text)
        try:
            return variety(detector.detect().partition("-")[0])
        except LangDetectException:
            return None

    known = (variety(code.partition("-")[0]) for code in factory.get_lang_list())
    return Identifier("geezswitch", frozenset(filter(None, known)), detect)

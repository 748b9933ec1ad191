"""Estimate how wide a text will be, for layouts that are fixed before LaTeX or a browser typesets it.

The estimates err on the wide side.
"""

import unicodedata
from functools import lru_cache

# Widths in ems. Each is that of the widest of its characters, in Computer Modern at 9 pt and in Helvetica.
_CHARACTER_WIDTHS = {
    **dict.fromkeys("ijl.,:;'’|![]·", 0.29),
    **dict.fromkeys(" -ftrI()", 0.41),
    **dict.fromkeys("0123456789abcdeghknopqsuvxyz/*$–", 0.57),
    **dict.fromkeys("BCEFJLPSTZ", 0.75),
    **dict.fromkeys('ADGHKNOQRUVXYw&+=<>_#~^\\{}"?−', 0.81),
    **dict.fromkeys("m%M", 0.95),
}
_OTHER_CHARACTER_WIDTH = 1.06


@lru_cache(maxsize=4096)
def width_in_ems(text: str) -> float:
    """Estimate the width of a text as a multiple of its font size. Accents take no room."""
    decomposed = unicodedata.normalize("NFD", text)
    characters = [character for character in decomposed if not unicodedata.combining(character)]
    return sum(_CHARACTER_WIDTHS.get(character, _OTHER_CHARACTER_WIDTH) for character in characters)

"""How wide text will be, where the program that sets it cannot be asked. The estimates err on the wide side."""

import unicodedata
from functools import lru_cache

# In ems. Each is the widest of its letters in Computer Modern at 9 pt and in Helvetica.
_EMS = {
    **dict.fromkeys("ijl.,:;'’|![]·", 0.29),
    **dict.fromkeys(" -ftrI()", 0.41),
    **dict.fromkeys("0123456789abcdeghknopqsuvxyz/*$–", 0.57),
    **dict.fromkeys("BCEFJLPSTZ", 0.75),
    **dict.fromkeys('ADGHKNOQRUVXYw&+=<>_#~^\\{}"?−', 0.81),
    **dict.fromkeys("m%M", 0.95),
}
_WIDEST = 1.06


@lru_cache(maxsize=4096)
def ems(text: str) -> float:
    letters = (letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))
    return sum(_EMS.get(letter, _WIDEST) for letter in letters)

"""The tag that tells a model such as NLLB, M2M100 or mBART which language a text is in."""

import re
from typing import Any

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.languages import iso_code, variety

_TAG = re.compile(r"_*([a-z]{2,3})(?:_([A-Z][a-z]{3})|_[A-Z]{2})?_*")  # swh_Latn, sw_KE, sw or __swh__.
_OWN_CODES = {"ns": "nso"}  # M2M100's.


def tag_in_use(tokenizer: Any) -> str:
    """ "" for a model that takes none."""
    return (tokenizer.src_lang or "") if hasattr(tokenizer, "set_src_lang_special_tokens") else ""


def tag_for(tokenizer: Any, language: str, model: str) -> str:
    """ "" if the model has none for `language`."""
    tags = getattr(tokenizer, "lang_code_to_id", None) or map(str, tokenizer.added_tokens_decoder.values())
    own = _TAG.fullmatch(language)
    wanted, script = variety(language), own[2] if own else None
    matches = [
        tag[0]
        for tag in filter(None, map(_TAG.fullmatch, tags))
        if wanted and variety(_OWN_CODES.get(tag[1], tag[1])) == wanted and (not script or tag[2] in (None, script))
    ]
    # Akan and Twi are one variety, and NLLB has a tag for each.
    matches = [tag for tag in matches if tag.strip("_").partition("_")[0] == iso_code(language)] or matches
    if len(matches) > 1:
        raise ProbestoreError(
            f"{model} has the tags {listing(matches)} for {language}. Name its file or folder after one, or give the "
            f'model `tokenizer = {{ src_lang = "{matches[0]}" }}` in a study.'
        )
    return matches[0] if matches else ""

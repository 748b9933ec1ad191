"""Chooses the two special tokens that a tokenizer does not get right by itself: a start token and a language tag.

A causal model spends its spare attention on the first position, whose hidden state then grows to a hundred times the
length of any other. With a *start token* in that position, no word's vector is spoilt.

A translation model such as NLLB, M2M100 or mBART expects a *language tag*, a token that names the text's language.

Where a token cannot be chosen, the error tells the user to name the token in a *study*: the TOML file of a run's
settings.
"""

import re
from typing import Any

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.language_codes import iso_code, variety_code

LOOKS_SPECIAL = re.compile(r"<.+>|\[.+\]")
# Matches swh_Latn, sw_KE, sw and __swh__.
_LANGUAGE_TAG = re.compile(r"_*(?P<code>[a-z]{2,3})(?:_(?P<script>[A-Z][a-z]{3})|_[A-Z]{2})?_*")
_NONSTANDARD_CODES = {"ns": "nso"}  # M2M100's.


def find_start_token(tokenizer: Any, config: Any, model_name: str) -> int:
    """Return the id of the token to put before a causal model's text.

    It is the first of these that exists: the model's beginning-of-sequence (BOS) token, the end-of-sequence (EOS) token
    that separates its documents, a line break, and its unknown token.
    """
    vocabulary_size = getattr(config, "vocab_size", len(tokenizer))
    for name in ("bos_token_id", "eos_token_id"):
        configured = getattr(config, name, None)  # Qwen names its separator only in its configuration.
        configured_ids = configured if isinstance(configured, list) else [configured]
        for token in (getattr(tokenizer, name, None), *configured_ids):
            if token is not None and 0 <= token < vocabulary_size and _is_special(tokenizer, token):
                return token
    line_break = tokenizer.encode("\n", add_special_tokens=False)
    if line_break:
        return line_break[-1]
    if tokenizer.unk_token_id is None:
        raise ProbestoreError(
            f"{model_name} is a causal model with no token to start a text with. Name the one that separated its "
            'documents in a study, as `tokenizer = { bos_token = "…" }`.'
        )
    return tokenizer.unk_token_id


def _is_special(tokenizer: Any, token: int) -> bool:
    """Return whether a token is a special one. A configuration's default id may happen to name an ordinary word."""
    if token in tokenizer.all_special_ids or token in tokenizer.added_tokens_decoder:
        return True
    if token >= len(tokenizer):
        return False
    return bool(LOOKS_SPECIAL.fullmatch(tokenizer.convert_ids_to_tokens(token) or ""))


def takes_language_tag(tokenizer: Any) -> bool:
    """Return whether a transformers tokenizer adds a language tag to each text."""
    return hasattr(tokenizer, "set_src_lang_special_tokens")


def get_current_tag(tokenizer: Any) -> str:
    """Return the language tag that a tokenizer is set to add, or "" if it adds none."""
    if not takes_language_tag(tokenizer):
        return ""
    return tokenizer.src_lang or ""


def find_language_tag(tokenizer: Any, language: str, model_name: str) -> str:
    """Return the model's tag for a corpus's language, or "" if it has none. Raise if several fit equally well."""
    tags = _list_matching_tags(tokenizer, language)
    # Akan and Twi match the same tags, but NLLB has a tag for each. So a tag with the language's own ISO code wins.
    exact_tags = [tag for tag in tags if tag.strip("_").partition("_")[0] == iso_code(language)]
    tags = exact_tags or tags
    if len(tags) > 1:
        raise ProbestoreError(
            f"{model_name} has the tags {join_names(tags)} for {language}. Name its file or folder after one, "
            "or give the "
            f'model `tokenizer = {{ src_lang = "{tags[0]}" }}` in a study.'
        )
    return tags[0] if tags else ""


def _list_matching_tags(tokenizer: Any, language: str) -> list[str]:
    """Return the tags for the same language. If both a tag and `language` name a script, the scripts must agree."""
    # One code for all the names of a language. A macrolanguage counts as its standard variety, so sw and swh match.
    language_variety = variety_code(language)
    if not language_variety:
        return []
    language_as_tag = _LANGUAGE_TAG.fullmatch(language)
    script = language_as_tag["script"] if language_as_tag else None
    candidates = getattr(tokenizer, "lang_code_to_id", None) or map(str, tokenizer.added_tokens_decoder.values())
    tags = []
    for candidate in candidates:
        tag = _LANGUAGE_TAG.fullmatch(candidate)
        if tag is None:
            continue
        code = _NONSTANDARD_CODES.get(tag["code"], tag["code"])
        has_right_script = not script or tag["script"] in (None, script)
        if variety_code(code) == language_variety and has_right_script:
            tags.append(candidate)
    return tags

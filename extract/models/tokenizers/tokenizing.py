"""Choosing how a model's text is tokenised: by the tokenizer that it was trained with, under its language's tag."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say, warn, warn_once
from probestore.core.resources.models import Model
from probestore.declarations.score_warnings import NO_LANGUAGE_TAG, in_words
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.model_configs import get_text_config, is_decoder
from probestore.extract.models.loading.tokenizer_loading import load_tokenizer
from probestore.extract.models.tokenizers import language_tags
from probestore.extract.models.tokenizers.start_token import start_token
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.trained_tokenizer import OwnTokenizer, find_own
from probestore.store.records import Tokens

_TEXTS_AT_ONCE = 512


class Tokenizing:
    """One model's tokenizers. Each is loaded when it is first needed."""

    def __init__(self, model: Model, revision: str | None) -> None:
        self._model, self._revision = model, revision
        self._told: set[str] = set()

    @cached_property
    def loaded(self) -> Any:
        """As transformers gives it."""
        tokenizer = load_tokenizer(self._model, self._revision)
        self._first_tag = language_tags.tag_in_use(tokenizer)
        return tokenizer

    @cached_property
    def _config(self) -> Any:
        return checkpoints.load_config(self._model, self._revision)

    @property
    def is_causal(self) -> bool:
        return is_decoder(self._config)

    @cached_property
    def _own(self) -> OwnTokenizer | None:
        return find_own(self._model, self._revision, self.loaded)

    def release(self, keep_loaded: bool) -> None:
        """Tokenizers are large, so a model that waits for its turn loads them again."""
        vars(self).pop("_own", None)
        if not keep_loaded:
            vars(self).pop("loaded", None)

    def handed_over(self) -> "Tokenizing":
        """A copy that takes what is loaded, so that a long list of models holds no tokenizer past its turn."""
        taker = copy(self)
        vars(self).pop("loaded", None)
        return taker

    def tokens_for(self, texts: Iterable[str], language: str) -> Tokens:
        """What `texts` need, beyond the loaded tokenizer. Where they need nothing, both give the same ids."""
        file = self._own.file if self._own and _differs(self._own, texts) else ""
        if file:
            self._tell(
                file,
                f"{self._model.name}: transformers' {type(self.loaded).__name__} splits this text differently from the "
                f"checkpoint's own {file}, so that file is used.",
            )
        if not self._first_tag or "src_lang" in self._model.tokenizer:
            return Tokens(file)
        if tag := language_tags.tag_for(self.loaded, language, self._model.name):
            self._tell(language, f"{self._model.name}: {language} gets the tag {tag}.")
            return Tokens(file, "" if tag == self._first_tag else tag)
        if language not in self._told:
            self._told.add(language)
            warn(
                f"{self._model.name} on {language}: {in_words([NO_LANGUAGE_TAG.of(tag=self._first_tag)])}. Name the "
                'language with --language, or choose a tag in a study with `tokenizer = { src_lang = "…" }`.'
            )
        return Tokens(file, self._first_tag, is_other_language=True)

    def can_load(self) -> bool:
        try:
            return self.loaded is not None
        except ProbestoreError as error:
            warn_once(f"What is stored of {self._model.name} could not be checked against its tokenizer. {error}")
            return False

    def _tell(self, subject: str, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            say(message)

    def _chosen(self, tokens: Tokens) -> OwnTokenizer | None:
        if language_tags.tag_in_use(self.loaded):
            self.loaded.src_lang = tokens.tag or self._first_tag
        return self._own if tokens.file else None

    def subwords(self, tokens: Tokens, limit: int) -> Subwords:
        own = self._chosen(tokens)
        subwords = own.subwords(limit) if own else Subwords(self.loaded, limit)
        if self.is_causal:
            subwords.follow_start_token(self.start_token)
        return subwords

    def start_token(self) -> int:
        return start_token(self.loaded, get_text_config(self._config), self._model.name)

    def as_trained(self) -> Any:
        """A transformers tokenizer that is right for any text."""
        return self._own.as_transformers() if self._own and self._own.may_differ() else self.loaded

    def save(self, tokens: Tokens, folder: Path) -> None:
        """Keep the checkpoint's own file wherever it could matter, since the folder may later be given other text."""
        self._chosen(tokens)
        if self._own and (tokens.file or self._own.may_differ()):
            self._own.save(folder)
        else:
            self.loaded.save_pretrained(folder)


def _differs(own: OwnTokenizer, texts: Iterable[str]) -> bool:
    remaining = iter(texts)
    batch: Sequence[str]
    while own.may_differ() and (batch := list(islice(remaining, _TEXTS_AT_ONCE))):
        if own.differs_on(batch):
            return True
    return False

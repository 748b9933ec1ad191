"""Chooses how a model's text is tokenised: by the tokenizer that it was trained with, and under the right language tag.

A model may have two tokenizers. The *loaded* one is what transformers builds. The *trained* one runs the checkpoint's
tokenizer file as it stands, and is used for any text that the two split differently. The choice for one split is a
`Tokens` record, which holds no tokens but the `file` and the `tag` to use. It is stored with the split's vectors.

A *language tag* is the token that tells a translation model, such as NLLB, the language of its text. A *study* is the
user's settings, and `model.tokenizer` holds the keywords that it gives for loading the tokenizer.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say, warn, warn_once
from probestore.core.resources.models import Model
from probestore.declarations.score_warnings import NO_LANGUAGE_TAG, format_warnings
from probestore.extract import libraries
from probestore.extract.models.loading import checkpoints, unigram_files
from probestore.extract.models.loading.model_configs import get_text_config, is_decoder
from probestore.extract.models.loading.templates import Template, find_template
from probestore.extract.models.loading.tokenizer_loading import load_tokenizer
from probestore.extract.models.tokenizers.control_tokens import ControlTokens
from probestore.extract.models.tokenizers.special_tokens import find_language_tag, find_start_token, get_current_tag
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.token_cache import TokenCache
from probestore.extract.models.tokenizers.trained_tokenizer import TrainedTokenizer, find_trained_tokenizer
from probestore.store.records import Tokens

_TEXTS_AT_ONCE = 512
_LEAST_ROOM_FOR_TEXT = 4  # In tokens. That is enough for a pair, with what separates its texts.


class ModelTokenizers:
    """One model's tokenizers. Each is loaded when it is first needed."""

    _last_used: ClassVar["ModelTokenizers | None"] = None  # Those of the model that ran last, until they are released.

    def __init__(self, model: Model, revision: str | None) -> None:
        self._model = model
        self._revision = revision
        self.cache = TokenCache()
        self._default_tag = ""  # The language tag that the loaded tokenizer starts with, if any. `loaded` sets it.
        self._reported: set[str] = set()  # The files and languages that the user has been told about.

    @cached_property
    def loaded(self) -> Any:
        """The tokenizer as transformers builds it."""
        tokenizer = load_tokenizer(self._model, self._revision)
        self._default_tag = get_current_tag(tokenizer)
        return tokenizer

    @cached_property
    def _trained(self) -> TrainedTokenizer | None:
        return find_trained_tokenizer(self._model, self._revision, self.loaded)

    @cached_property
    def _config(self) -> Any:
        return checkpoints.load_config(self._model, self._revision)

    @property
    def is_causal(self) -> bool:
        """Whether each of the model's tokens sees only those before it."""
        return is_decoder(self._config)

    def release(self, keep_loaded: bool) -> None:
        """Drop the trained tokenizer, and the loaded one unless `keep_loaded`. Each loads again when it is needed.

        Tokenizers are large, so a model that waits for its turn should not hold them.
        """
        self.cache.clear()
        unigram_files.forget_last_file()
        vars(self).pop("_trained", None)
        if not keep_loaded:
            vars(self).pop("loaded", None)

    def start_using(self) -> None:
        """Keep these tokenizers until another model runs or the command ends, so that the model's twin has them too."""
        if ModelTokenizers._last_used is not self:
            ModelTokenizers.release_last_used()
            ModelTokenizers._last_used = self
            libraries.when_call_ends(ModelTokenizers.release_last_used)

    @staticmethod
    def release_last_used() -> None:
        """Drop the tokenizers that `start_using` has kept."""
        if ModelTokenizers._last_used:
            ModelTokenizers._last_used.release(keep_loaded=False)
            ModelTokenizers._last_used = None

    def can_load(self) -> bool:
        """Return whether the tokenizer can be loaded. If not, warn that stored results are not checked against it."""
        try:
            return self.loaded is not None
        except ProbestoreError as error:
            warn_once(f"What is stored of {self._model.name} could not be checked against its tokenizer. {error}")
            return False

    def choose_tokens(self, texts: Iterable[str], language: str) -> Tokens:
        """Choose the tokenizer file and the language tag for some texts, and tell the user of each choice once.

        The record names only what differs from the loaded tokenizer, so it is empty if that is right as it is.
        """
        name = self._model.name
        file = ""
        if self._trained and _splits_any_differently(self._trained, texts):
            file = self._trained.file
            self._say_once(
                file,
                f"{name}: transformers' {type(self.loaded).__name__} splits this text differently from the "
                f"checkpoint's own {file}, so that file is used.",
            )
        is_tag_set_by_study = "src_lang" in self._model.tokenizer
        if not self._default_tag or is_tag_set_by_study:  # Only a translation model has a default tag.
            return Tokens(file)
        tag = find_language_tag(self.loaded, language, name)
        if tag:
            self._say_once(language, f"{name}: {language} gets the tag {tag}.")
            return Tokens(file, "" if tag == self._default_tag else tag)
        if language not in self._reported:
            self._reported.add(language)
            warn(
                f"{name} on {language}: {format_warnings([NO_LANGUAGE_TAG.of(tag=self._default_tag)])}. Name the "
                'language with --language, or choose a tag in a study with `tokenizer = { src_lang = "…" }`.'
            )
        return Tokens(file, self._default_tag, is_other_language=True)

    def _say_once(self, subject: str, message: str) -> None:
        if subject not in self._reported:
            self._reported.add(subject)
            say(message)

    def _set_language_tag(self, tokens: Tokens) -> None:
        """Have the loaded tokenizer add the tag that `tokens` names, or its default, if it adds a tag at all."""
        if get_current_tag(self.loaded):
            self.loaded.src_lang = tokens.tag or self._default_tag

    def make_subwords(self, tokens: Tokens, limit: int, ends_with_text: bool = False) -> Subwords:
        """Return a `Subwords` that makes inputs of at most `limit` tokens, with the file and the tag in `tokens`.

        `ends_with_text` leaves out what the model's template has after the text.
        """
        self._set_language_tag(tokens)
        trained = self._trained if tokens.file else None
        template = find_template(self._model, self.loaded)
        if trained and template and ControlTokens(self.loaded).occur_in(template.before + template.after):
            subwords = Subwords(trained.as_transformers(), limit)  # A SentencePiece file would spell those out.
        else:
            subwords = trained.make_subwords(limit) if trained else Subwords(self.loaded, limit)
        if self.is_causal:
            subwords.use_start_token(self.find_start_token)
        if template:
            self._apply_template(subwords, replace(template, after="") if ends_with_text else template, limit)
        return subwords

    def _apply_template(self, subwords: Subwords, template: Template, limit: int) -> None:
        """Have `subwords` use the template. Raise if the tokenizer cannot, or if it leaves no room for a text."""
        name = self._model.name
        if not subwords.tokenizer.is_fast:
            raise ProbestoreError(
                f"The tokenizer of {name} does not tell which characters a token covers, so a text's tokens cannot be "
                "told from its template's. Run it with no template."
            )
        subwords.use_template(template)
        if subwords.max_text_tokens < _LEAST_ROOM_FOR_TEXT:
            raise ProbestoreError(
                f"The template of {name} takes {limit - subwords.max_text_tokens} of its {limit} tokens, which leaves "
                "no room for a text. Shorten the template, or raise any max_length."
            )

    def find_start_token(self) -> int:
        """Return the id of the token to put before a causal model's text."""
        return find_start_token(self.loaded, get_text_config(self._config), self._model.name)

    def get_tokenizer_for_any_text(self) -> Any:
        """Return a transformers tokenizer that is right for any text, for when the text is not known beforehand."""
        if self._trained and self._trained.may_differ():
            return self._trained.as_transformers()
        return self.loaded

    def save(self, tokens: Tokens, folder: Path) -> None:
        """Save a tokenizer beside a fine-tuned model.

        The trained one is saved whenever it could differ from the loaded one, since the model may later get other text.
        """
        self._set_language_tag(tokens)
        if self._trained and (tokens.file or self._trained.may_differ()):
            self._trained.save(folder)
        else:
            self.loaded.save_pretrained(folder)


def _splits_any_differently(trained: TrainedTokenizer, texts: Iterable[str]) -> bool:
    """Return whether the trained and the loaded tokenizer differ on any text. It reads no more texts than it must."""
    remaining = iter(texts)
    while trained.may_differ():
        batch = list(islice(remaining, _TEXTS_AT_ONCE))
        if not batch:
            break
        if trained.differs_on(batch):
            return True
    return False

"""`PromptTokenizer`: turns prompts into a causal model's input, and what the model writes back into text."""

from probestore.common.errors import ProbestoreError
from probestore.extract.models import thoughts
from probestore.extract.models.loading.model_configs import find_length_limit, is_decoder
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.loading.templates import find_template
from probestore.extract.models.tokenizers.alignment import Frame
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.templated_text import TemplatedText
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers


class PromptTokenizer:
    """Tokenises prompts in the model's template, if it has one. `in_chat` asks for its chat template in any case."""

    def __init__(self, source: ModelSource, max_new_tokens: int, in_chat: bool = False) -> None:
        model = source.model
        if not is_decoder(source.config):
            raise ProbestoreError(
                f"{model.name} is an encoder ({source.config.model_type}), which cannot continue a prompt. Give "
                "--model a causal model, such as BLOOM."
            )
        tokenizing = ModelTokenizers(model, source.revision)
        self._name = model.name
        # This follows the checkpoint's own tokenizer file if transformers' version could split text differently.
        self.tokenizer = tokenizing.get_tokenizer_for_any_text()
        self._room = find_length_limit(model, source.config, self.tokenizer) - max_new_tokens
        subwords = Subwords(self.tokenizer, self._room)
        subwords.use_start_token(tokenizing.find_start_token)
        self._start_ids = subwords.prefix
        template = find_template(model, tokenizing.loaded, in_chat)
        self._is_chat = bool(template and template.is_chat)
        self._in_template = None
        if template:
            special = Frame(self._start_ids, ())
            self._in_template = TemplatedText(template, self.tokenizer, subwords.segment, special)

    def encode(self, prompt: str) -> list[int]:
        """Return a prompt's ids, with no end token, since the text is to go on. Raise if it is empty or too long."""
        own_ids = self.tokenizer.encode(prompt, add_special_tokens=False)
        ids = self._in_template.encode_prompt(prompt) if self._in_template else [*self._start_ids, *own_ids]
        if not own_ids or len(ids) > self._room:
            room = self._room - (len(ids) - len(own_ids))
            raise ProbestoreError(
                f"The prompt {prompt[:40]!r} has {len(own_ids)} tokens, and {self._name} has room for {max(room, 0)}. "
                "Change it, or lower --max-new-tokens."
            )
        return ids

    def decode(self, ids: list[int]) -> str | None:
        """Return a continuation's text, without special tokens and, in a chat, without any `<think>` part.

        Return None if the model only thought.
        """
        tokenizer = self.tokenizer
        with_special_tokens = tokenizer.decode(ids)  # The marks around a thought may be special tokens.
        if not (self._is_chat and thoughts.has_thought(with_special_tokens)):
            return tokenizer.decode(ids, skip_special_tokens=True)
        answer_ids = tokenizer.encode(thoughts.remove_thought(with_special_tokens), add_special_tokens=False)
        answer = tokenizer.decode(answer_ids, skip_special_tokens=True)
        return answer if answer.strip() else None

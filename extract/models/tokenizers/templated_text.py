"""Tokenises texts inside a template, and tells each text's own tokens from the template's.

A text is tokenised together with its template, since a token may reach across the border, as " The" does in
"Text: The". Such a token counts as the text's. So the template's tokens, which are a text's `Frame`, can differ a
little from text to text.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from probestore.extract.models.loading.templates import Template
from probestore.extract.models.tokenizers.alignment import Frame, Segmenter, Segments
from probestore.extract.models.tokenizers.control_tokens import ControlTokens, Stretch
from probestore.extract.models.tokenizers.pair_format import Ids, PairFormat

_SAMPLE_TEXTS = ("a", "1", "?")  # One of these shares no token with what stands around it.
_Offsets = Sequence[tuple[int, int]]


class TemplatedText:
    """One template under one tokenizer.

    Parameters
    ----------
    segment
        Splits text into subwords.
    special
        The special tokens that the model gets around a text that has no template.
    """

    def __init__(self, template: Template, tokenizer: Any, segment: Segmenter, special: Frame) -> None:
        self._template = template
        self._tokenizer = tokenizer
        self._segment = segment
        self._control_tokens = ControlTokens(tokenizer)
        before_ids = tuple(tokenizer.encode(template.before, add_special_tokens=False))
        # Even a chat template needs a start token if the text would otherwise come first.
        has_start = bool(before_ids) if template.is_chat else before_ids[: len(special.prefix)] == special.prefix
        self._special = Frame(() if has_start else special.prefix, () if template.is_chat else special.suffix)

    def encode_prompt(self, text: str) -> list[int]:
        """Return the ids of a text in its template, for a model to continue. Any tokenizer will do for this."""
        if self._tokenizer.is_fast:
            segments = self.segment([text])
            (frame,) = segments.frames
            return [*frame.prefix, *segments.ids[0], *frame.suffix]
        ids = list(self._special.prefix)
        for stretch in self._divide(text.strip()):
            ids += self._encode(stretch)["input_ids"]
        return ids

    @cached_property
    def whole_frame(self) -> Frame:
        """The tokens of the whole template. They stand at each end where a long text is cut."""
        samples = self.segment(_SAMPLE_TEXTS)
        # A space before a text is not missed, since each word's first token brings one.
        earliest_start = -1 if self._template.before.endswith(" ") else 0
        for offsets, frame in zip(samples.offsets, samples.frames, strict=True):
            if all(earliest_start <= start and end <= 1 for start, end in offsets):
                return frame
        return samples.frames[0]

    def segment(self, texts: Sequence[str]) -> Segments:
        """Return each text's own tokens, with offsets into the text, and its frame. Blanks around it are dropped."""
        template = self._template
        masked_texts = [self._control_tokens.mask(text.strip()) for text in texts]
        prompts = self._segment([template.before + masked + template.after for masked in masked_texts])
        ids_by_text = []
        offsets_by_text = []
        frames = []
        for text, ids, offsets in zip(texts, prompts.ids, prompts.offsets, strict=True):
            stripped = text.strip()
            text_tokens = self._find_text_tokens(stripped, offsets)
            prefix = (*self._special.prefix, *ids[: text_tokens.start])
            suffix = (*ids[text_tokens.stop :], *self._special.suffix)
            frames.append(Frame(prefix, suffix))
            if self._control_tokens.occur_in(stripped):
                # Its tokens were the masked text's. The frame stays, since a cut may add a marker to the template.
                ids, offsets = self._segment_in_stretches(stripped)
                text_tokens = self._find_text_tokens(stripped, offsets)
            leading_blanks = len(text) - len(text.lstrip())
            shift = leading_blanks - len(template.before)
            ids_by_text.append(ids[text_tokens])
            offsets_by_text.append([(start + shift, end + shift) for start, end in offsets[text_tokens]])
        return Segments(ids_by_text, offsets_by_text, frames)

    def _find_text_tokens(self, text: str, prompt_offsets: _Offsets) -> slice:
        """Return the tokens of a whole prompt that cover any character of the text in it."""
        text_start = len(self._template.before)
        text_end = text_start + len(text)
        token_count = len(prompt_offsets)
        first = next((index for index, (_, end) in enumerate(prompt_offsets) if end > text_start), token_count)
        stop = first
        while text and stop < token_count and prompt_offsets[stop][0] < text_end:
            stop += 1
        return slice(first, stop)

    def _divide(self, text: str) -> list[Stretch]:
        if self._control_tokens.occur_in(text):
            return self._control_tokens.divide(self._template.before, text, self._template.after)
        return [Stretch(self._template.before + text + self._template.after)]

    def _encode(self, stretch: Stretch, **options: bool) -> Any:
        return self._tokenizer(stretch.text, add_special_tokens=False, split_special_tokens=stretch.is_plain, **options)

    def _segment_in_stretches(self, text: str) -> tuple[list[int], _Offsets]:
        """Return the ids and the offsets of a whole prompt whose text spells a control token."""
        ids = []
        offsets = []
        position = 0
        for stretch in self._divide(text):
            encoded = self._encode(stretch, return_offsets_mapping=True)
            ids += encoded["input_ids"]
            offsets += [(position + start, position + end) for start, end in encoded["offset_mapping"]]
            position += len(stretch.text)
        return ids, offsets


class TemplatedPair:
    """A template around a pair of texts. A causal model gets a line break between them, and any other its separator."""

    def __init__(
        self, template: Template, tokenizer: Any, segment: Segmenter, pair_format: PairFormat, is_causal: bool
    ) -> None:
        self._pair_format = replace(pair_format, middle=()) if is_causal else pair_format
        between = "\n" if is_causal else ""
        self._first = TemplatedText(replace(template, after=between), tokenizer, segment, Frame(pair_format.prefix, ()))
        second_template = replace(template, before=between)
        self._second = TemplatedText(second_template, tokenizer, segment, Frame((), pair_format.suffix))

    def segment(self, texts: Sequence[str]) -> Segments:
        """Do as `TemplatedText.segment` does, for all the first texts followed by all the second ones."""
        first = self._first.segment(texts[: len(texts) // 2])
        second = self._second.segment(texts[len(texts) // 2 :])
        return Segments([*first.ids, *second.ids], [*first.offsets, *second.offsets], [*first.frames, *second.frames])

    def make_format(self, first: Frame, second: Frame, text_tokens: int, limit: int) -> PairFormat:
        """Return the format of one pair, given its texts' frames, and how many tokens those texts have together."""
        pair_format = self._join(first.prefix, first.suffix, second.suffix)
        if text_tokens + pair_format.special_count <= limit:
            return pair_format
        return self._join(first.prefix, self._first.whole_frame.suffix, self._second.whole_frame.suffix)

    def _join(self, prefix: Ids, after_first: Ids, suffix: Ids) -> PairFormat:
        return self._pair_format.with_tokens(prefix, (*after_first, *self._pair_format.middle), suffix)

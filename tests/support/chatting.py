"""A tiny model with a chat template."""

import copy
from pathlib import Path

import transformers
from tiny import build, tokenizer

CHAT = (
    "<s>system\nBe kind.</s>\n<s>user\n{{ messages[0].content | trim }}</s>\n"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
    "{% if enable_thinking is false %}<think></think>\n{% endif %}"
)


def chat_model(folder="model", template=CHAT, added=(), **settings):
    tokens = copy.deepcopy(tokenizer("bytes"))
    tokens.chat_template = template
    tokens.add_tokens(list(added))
    source = build(Path(folder).resolve(), "llama", vocab_size=len(tokens), initializer_range=0.2, **settings)
    tokens.save_pretrained(source)
    return source


def in_chat(source, text):
    tokens = transformers.AutoTokenizer.from_pretrained(source)
    given = {"add_generation_prompt": True, "enable_thinking": False}
    return tokens.apply_chat_template([{"role": "user", "content": text}], tokenize=False, **given)

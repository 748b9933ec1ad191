"""Adapt multilingual DistilBERT to isiXhosa news, and keep checkpoints: `python train.py NEWS_TSV POS_FOLDER OUT`.

This makes the run that the tutorial follows. It is a small recipe for a CPU, and nothing in it was tuned.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import transformers

BASE = "distilbert/distilbert-base-multilingual-cased"
PIECE_LENGTH = 126
NOT_MASKED = -100


class MaskedTokenTrainer(transformers.Trainer):
    """Trains on the usual loss in under half the time: only the masked tokens go through the large output layer."""

    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
        is_masked = inputs["labels"] != NOT_MASKED
        states = model.distilbert(inputs["input_ids"]).last_hidden_state[is_masked]
        states = model.activation(model.vocab_transform(states))
        logits = model.vocab_projector(model.vocab_layer_norm(states))
        return torch.nn.functional.cross_entropy(logits, inputs["labels"][is_masked])


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))


def scored_sentences(pos_folder: Path) -> list[str]:
    """Return the letters of each dev and test sentence, unless it is short enough to recur by chance."""
    sentences = []
    for split in ("dev", "test"):
        text = (pos_folder / f"{split}.txt").read_text("utf-8")
        for block in text.strip().split("\n\n"):
            words = [line.split()[0] for line in block.strip().splitlines()]
            sentences.append(letters("".join(words)))
    return [sentence for sentence in sentences if len(sentence) > 20]


def without_scored_text(articles: list[str], pos_folder: Path) -> list[str]:
    """Leave out the articles that hold a sentence of MasakhaPOS's dev or test, which are news too."""
    scored = scored_sentences(pos_folder)
    kept = []
    for article in articles:
        article_letters = letters(article)
        if not any(sentence in article_letters for sentence in scored):
            kept.append(article)
    return kept


def train(articles: list[str], out: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    network = transformers.AutoModelForMaskedLM.from_pretrained(BASE)
    network.save_pretrained(f"{out}/checkpoint-0")  # A Trainer does not keep the model that it starts from.
    tokenizer.save_pretrained(f"{out}/checkpoint-0")
    ids = [token for text in articles for token in tokenizer.encode(text, add_special_tokens=False)]
    print(f"{len(articles):,} articles, {len(ids):,} tokens")
    pieces = []
    for start in range(0, len(ids) - PIECE_LENGTH, PIECE_LENGTH):
        piece = ids[start : start + PIECE_LENGTH]
        pieces.append({"input_ids": [tokenizer.cls_token_id, *piece, tokenizer.sep_token_id]})
    settings = transformers.TrainingArguments(
        out,
        max_steps=200,
        save_steps=25,
        logging_steps=25,
        save_only_model=True,
        per_device_train_batch_size=8,
        learning_rate=1e-4,
        warmup_steps=20,
    )
    masking = transformers.DataCollatorForLanguageModeling(tokenizer)
    MaskedTokenTrainer(network, settings, data_collator=masking, train_dataset=pieces).train()


if __name__ == "__main__":
    news, pos, folder = sys.argv[1:]
    news_articles = pd.read_csv(news, sep="\t")["text"].tolist()
    train(without_scored_text(news_articles, Path(pos)), folder)

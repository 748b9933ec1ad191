"""Go on training DistilmBERT on isiXhosa news, and keep checkpoints: `python train.py NEWS_TSV POS_FOLDER OUT`.

This makes the run that the tutorial follows. It is a small recipe for a CPU, and nothing in it was tuned.
"""

import sys
from pathlib import Path

import pandas as pd
import transformers
from adapt import without_scored_text

BASE = "distilbert/distilbert-base-multilingual-cased"
LENGTH = 126


def train(articles: list[str], out: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    network = transformers.AutoModelForMaskedLM.from_pretrained(BASE)
    network.save_pretrained(f"{out}/checkpoint-0")  # A Trainer does not keep the model that it starts from.
    tokenizer.save_pretrained(f"{out}/checkpoint-0")
    ids = [token for text in articles for token in tokenizer.encode(text, add_special_tokens=False)]
    starts = range(0, len(ids) - LENGTH, LENGTH)
    pieces = [{"input_ids": [tokenizer.cls_token_id, *ids[at : at + LENGTH], tokenizer.sep_token_id]} for at in starts]
    settings = transformers.TrainingArguments(
        out,
        max_steps=400,
        save_steps=50,
        logging_steps=25,
        save_only_model=True,
        per_device_train_batch_size=8,
        learning_rate=1e-4,
        warmup_steps=20,
        use_cpu=True,
        bf16=True,
    )
    masking = transformers.DataCollatorForLanguageModeling(tokenizer)
    transformers.Trainer(network, settings, data_collator=masking, train_dataset=pieces).train()


if __name__ == "__main__":
    news, pos, folder = sys.argv[1:]
    train(without_scored_text(pd.read_csv(news, sep="\t")["text"].tolist(), Path(pos)), folder)

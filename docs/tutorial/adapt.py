"""Adapt XLM-R to isiXhosa news by masked language modelling: `python adapt.py NEWS_TSV POS_FOLDER OUT`.

This makes the model that the tutorial asks about. It is a small recipe for a CPU, and nothing in it was tuned.
"""

import sys
from pathlib import Path

import pandas as pd
import torch
import transformers

BASE = "FacebookAI/xlm-roberta-base"
EPOCHS, BATCH, LENGTH, LEARNING_RATE = 2, 16, 126, 1e-4


def letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))


def without_scored_text(articles: list[str], pos_folder: Path) -> list[str]:
    """MasakhaPOS is news too, and the model must not have read the sentences that it is scored on."""
    files = (pos_folder / f"{split}.txt" for split in ("dev", "test"))
    blocks = (block for file in files for block in file.read_text("utf-8").strip().split("\n\n"))
    scored = [letters("".join(line.split()[0] for line in block.strip().splitlines())) for block in blocks]
    scored = [sentence for sentence in scored if len(sentence) > 20]  # A shorter one recurs by chance.
    return [text for text in articles if not any(map(letters(text).__contains__, scored))]


def adapt(articles: list[str], out: str) -> None:
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE)
    network = transformers.AutoModelForMaskedLM.from_pretrained(BASE).train()
    network.get_input_embeddings().requires_grad_(False)
    ids = [token for text in articles for token in tokenizer.encode(text, add_special_tokens=False)]
    starts = range(0, len(ids) - LENGTH, LENGTH)
    pieces = [[tokenizer.bos_token_id, *ids[at : at + LENGTH], tokenizer.eos_token_id] for at in starts]
    masking = transformers.DataCollatorForLanguageModeling(tokenizer)
    batches = torch.utils.data.DataLoader(pieces, BATCH, shuffle=True, collate_fn=masking)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 20, EPOCHS * len(batches))
    print(f"{len(articles)} articles, {len(ids)} tokens, {EPOCHS * len(batches)} steps", flush=True)
    for step, batch in enumerate(batch for _ in range(EPOCHS) for batch in batches):
        masked = batch["labels"] != -100
        with torch.autocast("cpu", torch.bfloat16):
            # The output layer is the largest, so only the masked tokens go through it.
            scores = network.lm_head(network.roberta(batch["input_ids"]).last_hidden_state[masked])
            loss = torch.nn.functional.cross_entropy(scores, batch["labels"][masked])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    network.save_pretrained(out)
    tokenizer.save_pretrained(out)


if __name__ == "__main__":
    news, pos, folder = sys.argv[1:]
    adapt(without_scored_text(pd.read_csv(news, sep="\t")["text"].tolist(), Path(pos)), folder)

"""A word tagger, trained with the transformers Trainer."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.common.messages import progress, say
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.jobs.blocks import block_of
from probestore.extract.jobs.samples import Sample
from probestore.extract.models import hardware
from probestore.extract.models.loading import checkpoints, freeing
from probestore.extract.models.loading.model_configs import find_length_limit, get_quantisation
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import precision
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.extract.recipes import Tuning
from probestore.store.records import AS_WRITTEN, Tokens

_IGNORED = -100
_HEADS = ("classifier", "score")


class _Windows:
    """A table of words as model inputs. Each word's label stands on its first subword, or on a causal model's last."""

    def __init__(self, subwords: Subwords, words: pd.DataFrame, labels: list[str], is_causal: bool) -> None:
        windows = subwords.prepare(block_of(words, "word", slice(0, len(words)))).inputs
        codes = pd.Index(labels).get_indexer(words["gold"])
        self.words, self.position = words, windows.stop - 1 if is_causal else windows.start
        self.example = np.full(len(words), -1)  # For each word; -1 if it has no token.
        self.examples: list[dict[str, list[int]]] = []
        groups = words.groupby([words["sentence"], windows.window]).indices
        # Shortest first, so that scoring pads little. Training shuffles.
        for (_, window), rows in sorted(groups.items(), key=lambda group: len(windows.ids[group[0][1]])):
            if window >= 0:
                targets = np.full(len(windows.ids[window]), _IGNORED)
                # Last word first, so that a subword that several words share learns the first one's label.
                for row in rows[codes[rows] >= 0][::-1]:
                    targets[self.position[row]] = codes[row]
                self.example[rows] = len(self.examples)
                self.examples.append({"input_ids": list(windows.ids[window]), "labels": targets.tolist()})

    def predictions(self, chosen: np.ndarray, labels: list[str], fallback: str) -> pd.DataFrame:
        """The labelled words with `predicted`, from the label chosen for each (example, position)."""
        predicted, read = np.full(len(self.words), fallback, object), self.example >= 0
        predicted[read] = np.array(labels, object)[chosen[self.example[read], self.position[read]]]
        table = self.words.drop(columns=AS_WRITTEN, errors="ignore").assign(predicted=predicted)
        return table[table["gold"] != ""].reset_index(names="row")


class _Progress(transformers.TrainerCallback):
    def __init__(self, description: str, stack: ExitStack) -> None:
        self.description, self.stack = description, stack

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance = self.stack.enter_context(progress(self.description, state.max_steps - state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        say(f"Epoch {state.epoch:.3g}: {metrics['eval_score']:.3f} on dev")


class Tagger:
    """`trained` is a folder that `save` wrote; without it, the tagger starts from `model` with a new head."""

    def __init__(
        self,
        source: Source,
        tokenizing: Tokenizing,
        tokens: Tokens,
        gold: pd.Series,
        task: Task,
        tuning: Tuning,
        trained: Path | None,
    ) -> None:
        model, revision, study = source.model, source.revision, source.study
        self.name, self.task, self.study, self.tuning = model.name, task, study, tuning
        self._fp32_because, self._is_causal = source.fp32_because, tokenizing.is_causal
        self._precision = precision.starting_precision(study.precision)
        self.labels = sorted(set(gold) - {""})
        self.device = hardware.choose_device(study.device)
        model = replace(model, source=str(trained.resolve())) if trained else model
        config, self.tokenizer = checkpoints.load_config(model, revision), tokenizing.loaded
        if get_quantisation(config):
            raise ProbestoreError(f"{model.name} is quantised, so it cannot be fine-tuned. Give a plain one.")
        self._save_tokenizer = partial(tokenizing.save, tokens)
        self.tokenizer.model_max_length = find_length_limit(model, config, self.tokenizer)
        self.subwords = tokenizing.subwords(tokens, self.tokenizer.model_max_length)
        transformers.set_seed(study.seed)
        config.id2label = dict(enumerate(self.labels))
        config.label2id = {label: code for code, label in enumerate(self.labels)}
        self.network = checkpoints.load_weights(
            model,
            revision,
            transformers.AutoModelForTokenClassification,
            config,
            may_lack=_HEADS,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
        )
        self.network.get_input_embeddings().requires_grad_(not tuning.freeze_embeddings)
        freeing.track(self.network)

    def choose_precision(self, words: pd.DataFrame) -> None:
        """Change to the precision that `auto` means for these words. The weights stay in fp32 in any case."""
        if self.study.precision == "auto":
            sample = Sample.of(words, "word", Tokens()).table
            runs = {"fine-tuning": partial(self._last_states, self._windows(sample))}
            # bf16 first, since gradients can overflow fp16 where no sample does.
            candidates = hardware.narrow_precisions(self.device)[::-1]
            with self._within_memory():
                chosen = precision.choose(self.name, candidates, self._run_in, runs, self._fp32_because)
            self._run_in(chosen["fine-tuning"])

    def _run_in(self, wanted: str) -> str:
        self._precision = wanted
        return wanted

    def _last_states(self, windows: _Windows) -> Iterator[tuple[str, np.ndarray]]:
        body, rows = self.network.to(self.device).base_model, []
        for example in windows.examples:
            ids = torch.tensor([example["input_ids"]], device=self.device)
            with torch.no_grad(), hardware.mixed_precision(self.device, self._precision):
                rows.append(body(input_ids=ids)[0][0].float().cpu().numpy())
        yield "the last layer's states", np.concatenate(rows)

    def _windows(self, words: pd.DataFrame) -> _Windows:
        return _Windows(self.subwords, words, self.labels, self._is_causal)

    def train(self, train: pd.DataFrame, dev: pd.DataFrame, workspace: Path, description: str) -> None:
        """Train, going on from the last checkpoint in `workspace`, and keep the epoch that is best on dev."""
        training, held = self._windows(train), self._windows(dev)
        with self._within_memory(), ExitStack() as stack:
            trainer = self._trainer(
                workspace,
                train_dataset=[example for example in training.examples if max(example["labels"]) >= 0],
                eval_dataset=held.examples,
                compute_metrics=lambda output: {"score": self._score(self._table(held, output.predictions))},
            )
            trainer.add_callback(_Progress(description, stack))
            trainer.train(resume_from_checkpoint=_last_whole_checkpoint(workspace))
        # The optimiser holds two more copies of the weights, and its trainer is tied in cycles.
        del trainer
        freeing.free_networks()

    def predict(self, words: pd.DataFrame, workspace: Path) -> pd.DataFrame:
        windows = self._windows(words)
        with self._within_memory():
            return self._table(windows, self._trainer(workspace).predict(windows.examples).predictions)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self._save_tokenizer(folder)

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        """The batch's size is part of the recipe, so it is not changed unasked."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ProbestoreError(
                f"Fine-tuning {self.name} ran out of memory on {self.device}. Lower --batch-size (now "
                f"{self.tuning.batch_size}), or pass --freeze-embeddings."
            ) from None

    def _choose_labels(self, output: Any, gold: Any) -> torch.Tensor:
        logits = output[0] if isinstance(output, tuple) else output
        if not logits.isfinite().all():
            raise ProbestoreError(
                f"{self.name} gave inf or NaN in fine-tuning. Use --precision fp32, or a lower --learning-rate."
            )
        return logits.argmax(-1)

    def _table(self, windows: _Windows, chosen: np.ndarray) -> pd.DataFrame:
        return windows.predictions(chosen, self.labels, self.task.metric.no_label)

    def _score(self, table: pd.DataFrame) -> float:
        judge = self.task.metric.judge(table["gold"].to_numpy(object), table["sentence"].to_numpy())
        return judge(table["predicted"].to_numpy(object))

    def _collate(self, examples: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        def padded(rows: list[list[int]], value: int) -> torch.Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

        padding = self.tokenizer.pad_token_id or 0
        padding = padding if padding < len(self.network.get_input_embeddings().weight) else 0
        return {
            "input_ids": padded([example["input_ids"] for example in examples], padding),
            "attention_mask": padded([[1] * len(example["input_ids"]) for example in examples], 0),
            "labels": padded([example["labels"] for example in examples], _IGNORED),
        }

    def _trainer(self, workspace: Path, **data: Any) -> Any:
        tuning = self.tuning
        arguments = _OneDevice(
            str(workspace),
            num_train_epochs=tuning.epochs,
            learning_rate=tuning.learning_rate,
            warmup_steps=0.1,
            per_device_train_batch_size=tuning.batch_size,
            per_device_eval_batch_size=2 * tuning.batch_size,
            train_sampling_strategy="group_by_length",
            eval_strategy="epoch" if data else "no",
            save_strategy="epoch" if data else "no",
            save_total_limit=2,
            load_best_model_at_end=bool(data),
            metric_for_best_model="score",
            seed=self.study.seed,
            gpu=self.device.index,
            use_cpu=self.device.type == "cpu",
            bf16=self._precision == "bf16",
            fp16=self._precision == "fp16",
            dataloader_pin_memory=self.device.type == "cuda",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = _ScoringInOrder(
            self.network,
            arguments,
            self._collate,
            preprocess_logits_for_metrics=self._choose_labels,
            **data,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer


class _ScoringInOrder(transformers.Trainer):
    """Grouping by length would shuffle dev and test too, and part predictions from their words."""

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        loader = DataLoader(test_dataset, self.args.eval_batch_size, collate_fn=self.data_collator)
        return self.accelerator.prepare(loader)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        return self.get_test_dataloader(eval_dataset or self.eval_dataset)


@dataclass
class _OneDevice(transformers.TrainingArguments):
    """The Trainer would take GPU 0, and several visible GPUs would multiply the batch size."""

    gpu: int | None = None

    @property
    def device(self) -> torch.device:
        first = super().device
        if self.gpu is None:
            return first
        torch.cuda.set_device(self.gpu)  # accelerate sends batches to whichever is current.
        return torch.device("cuda", self.gpu)

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


def _last_whole_checkpoint(workspace: Path) -> str | None:
    for folder in sorted(workspace.glob("checkpoint-*"), key=lambda path: -int(path.name.partition("-")[2])):
        # The Trainer writes its state last.
        with suppress(OSError, ValueError):
            json.loads((folder / "trainer_state.json").read_bytes())
            return str(folder)
    return None

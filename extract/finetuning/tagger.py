"""`Tagger`: a model with a token-classification head, trained with the transformers Trainer to label words.

`finetune_command.py` makes one for each training run. Its methods take tables with a row for each word, and the columns
`sentence`, `text` and `gold`, which is the label. The *head* is the linear layer that is added to give each
token's label. The classes at the end adapt the Trainer.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
from probestore.extract.finetuning.tagger_examples import IGNORED_LABEL, Example, TaggerExamples
from probestore.extract.jobs.samples import take_sample
from probestore.extract.models import hardware
from probestore.extract.models.loading import checkpoints, freeing
from probestore.extract.models.loading.model_configs import find_length_limit, get_quantisation
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import precision
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.extract.recipes import Tuning
from probestore.store.records import Tokens

_HEAD_NAMES = ("classifier", "score")  # What architectures call the head, whose weights a pretrained model lacks.
_WARM_UP_SHARE = 0.1  # The proportion of the steps over which the learning rate rises.


class Tagger:
    """A loaded model that labels words. Its weights are in fp32, and it may compute in mixed precision.

    Parameters
    ----------
    source
        The pretrained model, with the run's settings (`source.study`), which give the device, precision and seed.
    tokenizing, tokens
        Its tokenizer, and any tokenizer file or language tag that the text needs in place of the default.
    train_labels
        The label of each word in train, or "". These become the classes of the head.
    task
        The probing task, such as `pos`. Its metric chooses the best epoch.
    tuning
        The settings of the training.
    trained_folder
        A folder that `save` wrote, to load in place of the pretrained model. With None, the head starts at random.
    """

    def __init__(
        self,
        source: ModelSource,
        tokenizing: ModelTokenizers,
        tokens: Tokens,
        train_labels: pd.Series,
        task: Task,
        tuning: Tuning,
        trained_folder: Path | None,
    ) -> None:
        model = source.model
        if trained_folder:
            model = replace(model, source=str(trained_folder.resolve()))
        self._name = model.name
        self._study = source.study
        self._fp32_because = source.fp32_reason  # Why the model must run in fp32, or "".
        self._tokenizing = tokenizing
        self._tokens = tokens
        self._task = task
        self._tuning = tuning
        self._labels = sorted(set(train_labels) - {""})
        self._precision = precision.starting_precision(source.study.precision)
        self._device = hardware.choose_device(source.study.device)

        config = checkpoints.load_config(model, source.revision)
        self._tokenizer = tokenizing.loaded
        if get_quantisation(config):
            raise ProbestoreError(f"{model.name} is quantised, so it cannot be fine-tuned. Give a plain one.")
        self._tokenizer.model_max_length = find_length_limit(model, config, self._tokenizer)
        self._subwords = tokenizing.make_subwords(tokens, self._tokenizer.model_max_length)

        transformers.set_seed(source.study.seed)  # Loading draws the weights of the new head.
        config.id2label = dict(enumerate(self._labels))
        config.label2id = {label: number for number, label in enumerate(self._labels)}
        self._network = checkpoints.load_weights(
            model,
            source.revision,
            transformers.AutoModelForTokenClassification,
            config,
            may_lack=_HEAD_NAMES,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
        )
        self._network.get_input_embeddings().requires_grad_(not tuning.freeze_embeddings)
        freeing.track(self._network)  # So that its memory is freed by the end of the command.

    def choose_precision(self, words: pd.DataFrame) -> None:
        """Under `--precision auto`, change to a mixed precision that agrees with fp32 on a sample of these words."""
        if self._study.precision != "auto":
            return
        sample = take_sample(words, "word", Tokens())  # A few sentences.
        checks = {"fine-tuning": partial(self._last_hidden_states, self._make_examples(sample.table))}
        # The 16-bit types, reversed to try bf16 first. Gradients can overflow fp16 even if the hidden states do not.
        candidates = hardware.list_narrow_precisions(self._device)[::-1]
        with self._explaining_lack_of_memory():
            chosen = precision.choose_precisions(
                self._name, candidates, self._set_precision, checks, self._fp32_because
            )
        self._set_precision(chosen["fine-tuning"])

    def _set_precision(self, new_precision: str) -> str:
        self._precision = new_precision
        return new_precision

    def _last_hidden_states(self, examples: TaggerExamples) -> Iterator[tuple[str, np.ndarray]]:
        """Yield one matrix (token, dim) of the examples' last hidden states, with its name for a message."""
        without_head = self._network.to(self._device).base_model
        matrices = []
        for example in examples.examples:
            ids = torch.tensor([example["input_ids"]], device=self._device)
            with torch.no_grad(), hardware.mixed_precision(self._device, self._precision):
                last_hidden_state = without_head(input_ids=ids)[0]
                matrices.append(last_hidden_state[0].float().cpu().numpy())
        yield "the last layer's states", np.concatenate(matrices)

    def train(self, train: pd.DataFrame, dev: pd.DataFrame, workspace: Path, description: str) -> None:
        """Train, going on from the last checkpoint in `workspace`, and keep the epoch that scores best on dev.

        `description` labels the progress bar.
        """
        train_examples = self._make_examples(train).examples
        dev_examples = self._make_examples(dev)
        with self._explaining_lack_of_memory(), ExitStack() as progress_bar:
            trainer = self._make_trainer(
                workspace,
                train_dataset=[example for example in train_examples if max(example["labels"]) != IGNORED_LABEL],
                eval_dataset=dev_examples.examples,
                compute_metrics=partial(self._score, dev_examples),
            )
            trainer.add_callback(_ProgressCallback(description, progress_bar))
            trainer.train(resume_from_checkpoint=_find_last_checkpoint(workspace))
        # The optimiser's state is twice the size of the weights. The Trainer that holds it has reference cycles, so
        # `del` alone would not free it.
        del trainer
        freeing.free_networks()

    def predict(self, words: pd.DataFrame, workspace: Path) -> pd.DataFrame:
        """Return the labelled words, with their `row` in the split and their `predicted` label."""
        examples = self._make_examples(words)
        with self._explaining_lack_of_memory():
            output = self._make_trainer(workspace).predict(examples.examples)
            # A word with no token gets `no_label`: O for entities, and otherwise "".
            return examples.tabulate(output.predictions, self._task.metric.no_label)

    def save(self, folder: Path) -> None:
        """Write the model and its tokenizer to a folder."""
        self._network.save_pretrained(folder)
        self._tokenizing.save(self._tokens, folder)

    def _make_examples(self, words: pd.DataFrame) -> TaggerExamples:
        return TaggerExamples(self._subwords, words, self._labels, self._tokenizing.is_causal)

    @contextmanager
    def _explaining_lack_of_memory(self) -> Iterator[None]:
        """Turn an out-of-memory error into a message. The batch size affects the result, so only the user lowers it."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise ProbestoreError(
                f"Fine-tuning {self._name} ran out of memory on {self._device}. Lower --batch-size (now "
                f"{self._tuning.batch_size}), or pass --freeze-embeddings."
            ) from None

    # The Trainer, and the functions that it calls back.

    def _make_trainer(self, workspace: Path, **training_options: Any) -> Any:
        """Return a Trainer. `training_options` are its datasets and metric. Without them, it can only predict."""
        tuning = self._tuning
        is_training = bool(training_options)
        strategy = "epoch" if is_training else "no"
        arguments = _OneDeviceArguments(
            str(workspace),
            num_train_epochs=tuning.epochs,
            learning_rate=tuning.learning_rate,
            warmup_steps=_WARM_UP_SHARE,  # The Trainer reads a value below 1 as a proportion.
            per_device_train_batch_size=tuning.batch_size,
            per_device_eval_batch_size=2 * tuning.batch_size,
            train_sampling_strategy="group_by_length",
            eval_strategy=strategy,
            save_strategy=strategy,
            save_total_limit=2,
            load_best_model_at_end=is_training,
            metric_for_best_model="score",
            seed=self._study.seed,
            gpu=self._device.index,
            use_cpu=self._device.type == "cpu",
            bf16=self._precision == "bf16",
            fp16=self._precision == "fp16",
            dataloader_pin_memory=self._device.type == "cuda",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = _InOrderTrainer(
            self._network,
            arguments,
            self._collate,
            preprocess_logits_for_metrics=self._choose_labels,
            **training_options,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer

    def _collate(self, examples: list[Example]) -> dict[str, torch.Tensor]:
        """Pad examples on the right to make a batch."""

        def pad(rows: list[list[int]], value: int) -> torch.Tensor:
            return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)

        padding_id = self._tokenizer.pad_token_id or 0
        if padding_id >= len(self._network.get_input_embeddings().weight):  # The model has no embedding for it.
            padding_id = 0
        input_ids = [example["input_ids"] for example in examples]
        return {
            "input_ids": pad(input_ids, padding_id),
            "attention_mask": pad([[1] * len(ids) for ids in input_ids], 0),
            "labels": pad([example["labels"] for example in examples], IGNORED_LABEL),
        }

    def _choose_labels(self, output: Any, gold: Any) -> torch.Tensor:
        """Return the number of the likeliest label at each position, so that the Trainer need not keep the logits."""
        logits = output[0] if isinstance(output, tuple) else output
        if not logits.isfinite().all():
            raise ProbestoreError(
                f"{self._name} gave inf or NaN in fine-tuning. Use --precision fp32, or a lower --learning-rate."
            )
        return logits.argmax(-1)

    def _score(self, examples: TaggerExamples, output: Any) -> dict[str, float]:
        """Return the task's metric for the Trainer's predictions on some examples, under the name `score`."""
        metric = self._task.metric
        table = examples.tabulate(output.predictions, metric.no_label)
        score_predictions = metric.early_stopping_score(table["gold"].to_numpy(object), table["sentence"].to_numpy())
        return {"score": score_predictions(table["predicted"].to_numpy(object))}


class _ProgressCallback(transformers.TrainerCallback):
    """Shows the steps on probestore's progress bar, which `stack` closes, and says each epoch's score on dev."""

    def __init__(self, description: str, stack: ExitStack) -> None:
        self._description = description
        self._stack = stack

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        remaining_steps = state.max_steps - state.global_step
        self._advance = self._stack.enter_context(progress(self._description, remaining_steps))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance(1)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        say(f"Epoch {state.epoch:.3g}: {metrics['eval_score']:.3f} on dev")


class _InOrderTrainer(transformers.Trainer):
    """A Trainer that keeps dev and test in order.

    Grouping train by length would otherwise shuffle them too, and separate the predictions from their words.
    """

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        loader = DataLoader(test_dataset, self.args.eval_batch_size, collate_fn=self.data_collator)
        return self.accelerator.prepare(loader)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        return self.get_test_dataloader(eval_dataset or self.eval_dataset)


@dataclass
class _OneDeviceArguments(transformers.TrainingArguments):
    """Training arguments that use exactly one device: the GPU with the index `gpu`, if that is set.

    The Trainer would otherwise take GPU 0, and multiply the batch size by the number of visible GPUs.
    """

    gpu: int | None = None

    @property
    def device(self) -> torch.device:
        default_device = super().device
        if self.gpu is None:
            return default_device
        torch.cuda.set_device(self.gpu)  # accelerate sends batches to whichever GPU is current.
        return torch.device("cuda", self.gpu)

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


def _find_last_checkpoint(workspace: Path) -> str | None:
    """Return the latest checkpoint in a folder that was saved completely, or None."""
    folders = workspace.glob("checkpoint-*")
    for folder in sorted(folders, key=lambda path: int(path.name.removeprefix("checkpoint-")), reverse=True):
        try:
            json.loads((folder / "trainer_state.json").read_bytes())  # The Trainer writes this file last.
        except (OSError, ValueError):
            continue
        return str(folder)
    return None

"""Settles what `--precision auto` means: the fastest type whose vectors agree with those of fp32 on a sample.

The commands `extract`, `erase`, `finetune` and `generate` each supply a *sample*, a few inputs to run, and a way to
change their model's *precision*, its floating-point type. This module only compares NumPy arrays, and needs no torch.
"""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from probestore.common.messages import say

TOLERANCE = 0.03  # The largest disagreement that changes no result. docs/methods.md has the measurements.
_FP32_NOISE = 1e-5  # Vectors that differ by less than this proportion of their norm differ only by fp32's rounding.

# Runs a sample in the model's present precision. It yields pairs of a description for messages, such as "the states of
# layer 3", and a matrix of (row, dim). It must yield the same matrices in the same order each time.
SampleRun = Callable[[], Iterable[tuple[str, NDArray[Any]]]]


def measure_disagreement(vectors: NDArray[Any], reference: NDArray[Any]) -> float:
    """Measure how far `vectors` lie from their `reference`, as a proportion of the reference's spread.

    The norm is the wrong scale: XLM-R's first-token vectors all lie within 1% of each other. So each row's error is
    divided by that row's distance from the reference's median vector, or by the median such distance if that is larger.
    A few huge rows then cannot hide the errors of the rest. The result is the root mean square over the rows, or inf if
    the two cannot be compared.
    """
    if vectors.shape != reference.shape or len(reference) < 2 or not np.isfinite([vectors, reference]).all():
        return np.inf
    reference = reference.astype(np.float64)
    errors = np.linalg.norm(vectors - reference, axis=1)
    distances = np.linalg.norm(reference - np.median(reference, axis=0), axis=1)
    typical_length = np.median(np.linalg.norm(reference, axis=1))
    real_distances = distances[distances > _FP32_NOISE * typical_length]
    # The first token at layer 0 is one vector for all sentences. It has no spread, so its length stands in.
    fallback_spread = typical_length or 1.0
    spread = np.median(real_distances) if len(real_distances) else fallback_spread
    return float(np.sqrt(np.mean((errors / np.maximum(distances, spread)) ** 2)))


@dataclass(frozen=True)
class _Gap:
    """How far one matrix of a sample is from fp32."""

    size: float
    description: str  # What the matrix holds.

    def explain(self, precision: str) -> str:
        """Return the reason why `precision` is accepted or not, as part of a message."""
        if self.size <= TOLERANCE:
            return f"a sample is within {self.size:.1%} of fp32"
        if np.isinf(self.size):
            return f"{precision} overflows, or the text is too short to tell"
        return f"{precision} moves {self.description} by {self.size:.1%} of their spread"


def starting_precision(requested: str) -> str:
    """Return the type to load a model in. `auto` starts from fp32, which the others are measured against."""
    return "fp32" if requested == "auto" else requested


def choose_precisions(
    model_name: str,
    candidates: Sequence[str],
    set_precision: Callable[[str], str],
    samples: Mapping[str, SampleRun],
    fp32_because: str = "",
) -> dict[str, str]:
    """Choose a precision for each of the `samples`, tell the user why, and return the choices by the same keys.

    The model may be left in any of the types that were tried, so the caller must then set the chosen one.

    Parameters
    ----------
    model_name
        The model's name, for the message. The model must be loaded in fp32 when this is called.
    candidates
        The 16-bit types to try, in order of preference.
    set_precision
        Loads the model in a type, and returns the type that it then runs in.
    samples
        The samples, by the work that each stands for, such as "words".
    fp32_because
        A reason to try no 16-bit type, as a clause that follows "since" in the message, or "" if there is none.
    """
    if fp32_because or not candidates:
        say(f"{model_name} runs in fp32, since {fp32_because or 'this device has no faster type'}.")
        return dict.fromkeys(samples, "fp32")
    chosen = dict.fromkeys(samples, "fp32")
    reasons: dict[str, list[str]] = {work: [] for work in samples}
    with ExitStack() as stack:
        # The fp32 vectors wait on disk, since a large model's sample of many languages takes gigabytes.
        reference_files = {work: stack.enter_context(tempfile.TemporaryFile()) for work in samples}
        for work, run_sample in samples.items():
            for _, vectors in run_sample():
                np.save(reference_files[work], vectors)
        undecided = list(samples)
        for precision in candidates:
            for work in list(undecided):
                if set_precision(precision) != precision:
                    reasons[work].append(f"it cannot run in {precision}")
                    continue
                gap = _find_largest_gap(samples[work], reference_files[work])
                reasons[work].append(gap.explain(precision))
                if gap.size <= TOLERANCE:
                    chosen[work] = precision
                    undecided.remove(work)
    clauses = [f"in {chosen[work]} for {work} ({'; '.join(reasons[work])})" for work in samples]
    say(f"{model_name} runs {', and '.join(clauses)}.")
    return chosen


def _find_largest_gap(run_sample: SampleRun, reference_file: IO[bytes]) -> _Gap:
    """Run a sample, compare each matrix with the next one in the file, and return the worst."""
    reference_file.seek(0)
    gaps = []
    for description, vectors in run_sample():
        gaps.append(_Gap(measure_disagreement(vectors, np.load(reference_file)), description))
    return max(gaps, key=lambda gap: gap.size, default=_Gap(np.inf, ""))

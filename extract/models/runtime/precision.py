"""What `--precision auto` means: the fastest type whose vectors agree with those of fp32 on a sample."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from probestore.common.messages import say

TOLERANCE = 0.03  # The largest `disagreement` that changes no result. docs/methods.md has the measurements.
_CONSTANT = 1e-5  # Vectors that differ by less than this share of their length differ only by fp32's rounding.

# Runs a sample in the present precision. It yields matrices of (row, dim), each with words that say what it holds.
SampleRun = Callable[[], Iterable[tuple[str, NDArray[Any]]]]


def disagreement(vectors: NDArray[Any], reference: NDArray[Any]) -> float:
    """Measure how far `vectors` lie from their `reference`, as a share of the reference's spread.

    Length would be the wrong scale: XLM-R's first tokens all lie within 1% of each other. Each row's error is divided
    by its distance from the centre, or by the median distance if that is larger, so that a few huge rows hide nothing.
    """
    if vectors.shape != reference.shape or len(reference) < 2 or not np.isfinite([vectors, reference]).all():
        return np.inf
    reference = reference.astype(np.float64)
    errors = np.linalg.norm(vectors - reference, axis=1)
    distances = np.linalg.norm(reference - np.median(reference, axis=0), axis=1)
    length = np.median(np.linalg.norm(reference, axis=1))
    distinct = distances[distances > _CONSTANT * length]
    # The first token at layer 0 is one vector for all sentences, and has no spread.
    spread = np.median(distinct) if len(distinct) else length or 1.0
    return float(np.sqrt(np.mean((errors / np.maximum(distances, spread)) ** 2)))


@dataclass(frozen=True)
class _Gap:
    """The largest disagreement in a sample, and where it is."""

    size: float
    place: str

    def describe(self, precision: str) -> str:
        if np.isinf(self.size):
            return f"{precision} overflows, or the text is too short to tell"
        return f"{precision} moves {self.place} by {self.size:.1%} of their spread"


def starting_precision(asked: str) -> str:
    """Return the type to load a model in. `auto` starts from fp32, which the others are measured against."""
    return "fp32" if asked == "auto" else asked


def choose(
    model: str,
    candidates: Sequence[str],
    run_in: Callable[[str], str],
    samples: Mapping[str, SampleRun],
    fp32_because: str = "",
) -> dict[str, str]:
    """Choose a precision for each of the `samples`, and say why.

    Parameters
    ----------
    model
        The name of a model that is now loaded in fp32.
    candidates
        The narrow types to try, in turn.
    run_in
        Loads the model in a type, and returns the type that it then runs in.
    samples
        By what they stand for, such as `words`.
    fp32_because
        A reason to try no narrow type, if there is one.
    """
    if fp32_because or not candidates:
        say(f"{model} runs in fp32, since {fp32_because or 'this device has no faster type'}.")
        return dict.fromkeys(samples, "fp32")
    chosen: dict[str, str] = {}
    reasons: dict[str, list[str]] = {part: [] for part in samples}
    with ExitStack() as stack:
        # On disk, since a large model's sample of many languages takes gigabytes.
        references = {part: stack.enter_context(tempfile.TemporaryFile()) for part in samples}
        for part, run_sample in samples.items():
            for _, vectors in run_sample():
                np.save(references[part], vectors)
        for precision in candidates:
            for part in [part for part in samples if part not in chosen]:
                if run_in(precision) != precision:
                    reasons[part].append(f"it cannot run in {precision}")
                elif (gap := _largest_gap(samples[part], references[part])).size <= TOLERANCE:
                    chosen[part] = precision
                    reasons[part].append(f"a sample is within {gap.size:.1%} of fp32")
                else:
                    reasons[part].append(gap.describe(precision))
    chosen = dict.fromkeys(samples, "fp32") | chosen
    clauses = (f"in {chosen[part]} for {part} ({'; '.join(reasons[part])})" for part in samples)
    say(f"{model} runs {', and '.join(clauses)}.")
    return chosen


def _largest_gap(run_sample: SampleRun, reference: IO[bytes]) -> _Gap:
    reference.seek(0)
    gaps: Iterator[_Gap] = (_Gap(disagreement(vectors, np.load(reference)), place) for place, vectors in run_sample())
    return max(gaps, key=lambda gap: gap.size, default=_Gap(np.inf, ""))

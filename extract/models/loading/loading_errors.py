"""Turns whatever Hugging Face's libraries raise while a model loads into one error that names a remedy.

Every call that reads a checkpoint through those libraries runs inside `explain_loading_errors`.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from probestore.common.errors import ProbestoreError, is_out_of_memory, summarise_error
from probestore.core.resources.models import Model
from probestore.extract import libraries

# transformers imports these if they are installed, and each build of them works with only one version of torch.
_TORCH_COMPANIONS = ("torchvision", "torchaudio")


class LoadingError(ProbestoreError):
    """A library could not load a model. `reason` is the first line of the library's error."""

    reason = ""


class MissingWeightsError(ProbestoreError):
    """A checkpoint lacks weights that its network needs.

    `only_head_is_missing` is true if the missing weights all belong to the head (the output layer for a task), so
    hidden states could still be read.
    """

    only_head_is_missing = False


@contextmanager
def explain_loading_errors(model: Model) -> Iterator[None]:
    """Silence transformers' log, and turn any failure inside the block into a `ProbestoreError` about `model`."""
    import transformers

    libraries.silence(transformers)
    try:
        yield
    except ProbestoreError:
        raise
    except Exception as error:  # The libraries have no common base for their errors.
        model.require_unchanged()  # If its files changed meanwhile, that is the cause to report.
        raise _explain(model, error) from None


def _explain(model: Model, error: Exception) -> ProbestoreError:
    """Return the error to show the user in place of a library's."""
    if is_out_of_memory(error):
        return ProbestoreError(
            f"The model {model.name} ran out of memory as it loaded. Close other programs or, to extract or "
            "generate with a model that is not quantised, set a lower --max-memory."
        )
    library = _find_broken_companion(error)
    if library:
        return ProbestoreError(
            f"No model can load, since {library} {version(library)} was not built for torch {version('torch')}. "
            f"Install the {library} that goes with it or, as probestore needs none, `pip uninstall {library}`."
        )
    if "trust_remote_code" in str(error):
        return ProbestoreError(
            f"The model {model.name} needs code of its own. If you trust it, pass --trust-remote-code."
        )
    failure = LoadingError(
        f"The model {model.name} could not be loaded ({summarise_error(error)}). {_choose_remedy(model)}"
    )
    failure.reason = summarise_error(error)
    return failure


def _find_broken_companion(error: BaseException) -> str:
    """Return "torchvision" or "torchaudio" if `error` arose while importing that library, and otherwise ""."""
    trace = "".join(traceback.format_exception(error)).replace("\\", "/")
    for library in _TORCH_COMPANIONS:
        if f"/{library}/__init__.py" in trace:
            return library
    return ""


def _choose_remedy(model: Model) -> str:
    """Return the advice that suits where the model comes from: Python objects, a folder or the hub."""
    if model.loaded:  # It was given as Python objects.
        return "AutoModel must be able to load what its save_pretrained() writes. If not, use `import_vectors`."
    if model.is_local:
        return "Give a folder that save_pretrained wrote, with its tokenizer."
    remedy = "Check its name and your network, log in with `hf auth login` if it is gated, or give a local folder."
    if model.requested_revision:
        return f"Check that {model.hub_id_or_folder} has the revision {model.requested_revision}. {remedy}"
    return remedy

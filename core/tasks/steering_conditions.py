"""The conditions of a steering experiment, as `steer` stores them and its analysis reads them."""

STEERED = "steered"  # The difference of the two languages' vectors is added.
RANDOM = "random"  # A random direction of the same length is added.
UNSTEERED = "unsteered"
REAL = "real"  # No continuations, but the corpus's sentences in the target language.

"""From variances to intervals and p-values. docs/methods.md gives the method, and how often it is right."""

import math
from dataclasses import dataclass

_TAIL = 0.025
_LARGEST_EXPONENT = 700  # Beyond it, a float overflows.

# SciPy is imported where it is used, since most commands only read intervals that are stored.


@dataclass(frozen=True)
class Spread:
    """The variance of a score from one source of chance, and the degrees of freedom that it was estimated with."""

    variance: float = 0
    freedom: float = math.inf

    @classmethod
    def of_mean(cls, deviation: float, count: int) -> "Spread":
        """From the standard deviation of `count` values. A single value shows none."""
        return cls(deviation**2 / count, count - 1) if count > 1 else cls()

    def __add__(self, other: "Spread") -> "Spread":
        """Independent sources together, with Satterthwaite's degrees of freedom."""
        variance = self.variance + other.variance
        doubt = sum(part.variance**2 / part.freedom for part in (self, other))
        # After `less`, two seeds can give a fraction of one, at which a t interval grows without bound.
        return Spread(variance, max(1, variance**2 / doubt) if doubt else math.inf)

    def less(self, variance: float) -> "Spread":
        """What is left without a part that is known. It is as much in doubt as the whole was."""
        rest = self.variance - variance
        return Spread(rest, self.freedom * (rest / self.variance) ** 2) if rest > 0 else Spread()

    def times(self, factor: float) -> "Spread":
        """The spread of `factor` times the score."""
        return Spread(self.variance * factor**2, self.freedom)

    @property
    def margin(self) -> float:
        """Half the width of its 95% t interval."""
        return _t_quantile(self.freedom) * math.sqrt(self.variance)


def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(min(freedom, 1e9), 1 - _TAIL))


def t_interval(value: float, spread: Spread) -> tuple[float, float]:
    return value - spread.margin, value + spread.margin


def r2_interval(r2: float, spread: Spread) -> tuple[float, float]:
    """A t interval for the logarithm of 1 − R², which is a ratio of two sums of squares and so is skewed."""
    if r2 >= 1:
        return 1.0, 1.0
    low, high = t_interval(math.log(1 - r2), spread.times(1 / (1 - r2)))
    return 1 - math.exp(min(high, _LARGEST_EXPONENT)), 1 - math.exp(low)


def skewed_r2_interval(r2: float, spread: Spread) -> tuple[float, float]:
    """As `r2_interval`, but up to the end of a plain t interval. Extreme labels that a sample lacks can raise R²."""
    low, _ = r2_interval(r2, spread)
    return low, min(r2 + spread.margin, 1.0)


def correlation_interval(correlation: float, spread: Spread) -> tuple[float, float]:
    """A t interval for Fisher's z, so that it stays between -1 and 1."""
    if abs(correlation) >= 1:
        return correlation, correlation
    low, high = t_interval(math.atanh(correlation), spread.times(1 / (1 - correlation**2)))
    return math.tanh(low), math.tanh(high)


def t_test(value: float, spread: Spread) -> float:
    """The two-sided p-value against a true value of zero."""
    from scipy.special import stdtr

    if not spread.variance:
        return 1.0 if math.isclose(value, 0, abs_tol=1e-9) else 0.0
    return float(2 * stdtr(min(spread.freedom, 1e9), -abs(value) / math.sqrt(spread.variance)))


def share_interval(share: float, trials: float, freedom: float, items: int) -> tuple[float, float]:
    """Korn and Graubard's interval: the exact binomial one, for as many independent `trials` as the items are worth."""
    from scipy.special import betaincinv

    trials *= min(1, (_t_quantile(max(items - 1, 1)) / _t_quantile(freedom)) ** 2)
    hits, misses = share * trials, (1 - share) * trials
    low = float(betaincinv(hits, misses + 1, _TAIL)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > 0 else 1.0
    return low, high

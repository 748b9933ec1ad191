"""Turns a score's variance into a 95% interval and a p-value. docs/methods.md gives the method and its error rates.

SciPy is imported inside the functions, because most commands only read intervals that are already stored.
"""

import math
from dataclasses import dataclass

_TAIL = 0.025  # The probability beyond each end of a 95% interval.
_LARGEST_EXPONENT = 700  # Not far above this, `math.exp` overflows.
_MOST_FREEDOM = 1e9  # Given to SciPy in place of infinitely many degrees of freedom.


@dataclass(frozen=True)
class Spread:
    """The variance of a score from one source of chance, such as the seeds or the choice of test sentences.

    Attributes
    ----------
    variance
        The variance of the score itself: the square of its standard error.
    freedom
        The degrees of freedom with which the variance was estimated. Infinity means that it is taken as known.
    """

    variance: float = 0
    freedom: float = math.inf

    @classmethod
    def of_mean(cls, deviation: float, count: int) -> "Spread":
        """Return the spread of the mean of `count` values with this standard deviation. One value shows no spread."""
        if count <= 1:
            return cls()
        return cls(deviation**2 / count, count - 1)

    def __add__(self, other: "Spread") -> "Spread":
        """Return the spread of two independent sources together, with Satterthwaite's degrees of freedom."""
        variance = self.variance + other.variance
        denominator = sum(part.variance**2 / part.freedom for part in (self, other))
        if not denominator:
            return Spread(variance)
        # Keep at least one degree of freedom, because a t interval grows without bound as they near zero. A spread
        # over two seeds starts with one, and has less once `minus_variance` has taken away part of its variance.
        return Spread(variance, max(1, variance**2 / denominator))

    def minus_variance(self, variance: float) -> "Spread":
        """Return this spread with `variance` subtracted, or no spread if nothing is left.

        Seeds differ partly by luck on single test sentences, which the bootstrap over sentences also measures.
        `Estimate` subtracts that part from the spread over seeds, so as not to count it twice. What is left is smaller,
        but is estimated with the same error as the whole was, so it has fewer degrees of freedom.
        """
        rest = self.variance - variance
        if rest > 0:
            return Spread(rest, self.freedom * (rest / self.variance) ** 2)
        return Spread()

    def times(self, factor: float) -> "Spread":
        """Return the spread of `factor` times the score."""
        return Spread(self.variance * factor**2, self.freedom)

    @property
    def margin(self) -> float:
        """Half the width of the 95% t interval."""
        return _t_quantile(self.freedom) * math.sqrt(self.variance)


def _t_quantile(freedom: float) -> float:
    """Return how many standard errors a 95% t interval reaches on each side."""
    from scipy.special import stdtrit

    return float(stdtrit(min(freedom, _MOST_FREEDOM), 1 - _TAIL))


def t_interval(value: float, spread: Spread) -> tuple[float, float]:
    return value - spread.margin, value + spread.margin


def r2_interval(r2: float, spread: Spread) -> tuple[float, float]:
    """Return an interval for R², from a t interval for log(1 − R²).

    1 − R² is a ratio of two sums of squares, and so is skewed. `spread` is that of R² itself. The delta method carries
    it over to the logarithm, by multiplying the standard error by the logarithm's slope, 1 / (1 − R²).
    """
    if r2 >= 1:
        return 1.0, 1.0
    low, high = t_interval(math.log(1 - r2), spread.times(1 / (1 - r2)))
    return 1 - math.exp(min(high, _LARGEST_EXPONENT)), 1 - math.exp(low)


def skewed_r2_interval(r2: float, spread: Spread) -> tuple[float, float]:
    """Return an interval for R² on heavy-tailed labels.

    Its upper end is that of a plain t interval, because outlying labels that the sample lacks could raise R².
    """
    low, _ = r2_interval(r2, spread)
    return low, min(r2 + spread.margin, 1.0)


def correlation_interval(correlation: float, spread: Spread) -> tuple[float, float]:
    """Return an interval for a correlation, from a t interval for Fisher's z, so that it stays between -1 and 1."""
    if abs(correlation) >= 1:
        return correlation, correlation
    # Fisher's z is atanh(r), whose slope is 1 / (1 − r²).
    low, high = t_interval(math.atanh(correlation), spread.times(1 / (1 - correlation**2)))
    return math.tanh(low), math.tanh(high)


def share_interval(share: float, trials: float, freedom: float, items: int) -> tuple[float, float]:
    """Return Korn and Graubard's interval for a proportion: Clopper and Pearson's, at the effective sample size.

    Parameters
    ----------
    share
        The observed proportion, from 0 to 1, such as an accuracy.
    trials
        The effective sample size: how many independent yes-or-no outcomes would give a proportion with the same
        variance. It need not be whole, and is usually below `items`, as the words of one sentence are correlated.
    freedom
        The degrees of freedom of that variance. If they are below `items` − 1, `trials` is scaled down by the squared
        ratio of the two t quantiles, which widens the interval.
    items
        The number of items that were scored.
    """
    from scipy.special import betaincinv

    trials *= min(1, (_t_quantile(max(items - 1, 1)) / _t_quantile(freedom)) ** 2)
    hits = share * trials
    misses = (1 - share) * trials
    low = float(betaincinv(hits, misses + 1, _TAIL)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - _TAIL)) if misses > 0 else 1.0
    return low, high


def t_test(value: float, spread: Spread) -> float:
    """Return the two-sided p-value against a true value of zero."""
    from scipy.special import stdtr

    if not spread.variance:
        return 1.0 if math.isclose(value, 0, abs_tol=1e-9) else 0.0
    return float(2 * stdtr(min(spread.freedom, _MOST_FREEDOM), -abs(value) / math.sqrt(spread.variance)))

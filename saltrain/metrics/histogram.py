"""Distances between the histograms of the prediction at the fixations and at the pool."""

import numpy as np

from saltrain.metrics.comparison import Comparison, metric
from saltrain.metrics.distribution import transport
from saltrain.metrics.location import snss

DRAWS = 100
BIN_FLOOR = 1e-6


def _histograms(pair: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """The 10 bins at the fixations, and a row of 10 for each set of negatives. Each sums to 1."""
    own, other = (np.append(t[:9], t[9:].sum()) / t.sum() for t in (pair.fixation_tenths, pair.pool_tenths))
    if not pair.conventions.mit:
        return own, other[None]
    # The histogram of negatives drawn from the pool is multinomial, so no pixel is visited again.
    size = pair.fixations.total
    return own, pair.prediction.random().multinomial(size, other, DRAWS) / size


@metric("pool", best_map="unbiased")
def skld(pair: Comparison) -> float:
    own, others = (histogram + BIN_FLOOR for histogram in _histograms(pair))
    return float(((own - others) * np.log(own / others)).sum(axis=1).mean() / 2)


@metric("pool", best_map="unbiased")
def sskld(pair: Comparison) -> float:
    return float(np.sign(snss.score(pair))) * skld.score(pair)


@metric("pool", best_map="unbiased")
def sjsd(pair: Comparison) -> float:
    from scipy.special import rel_entr

    own, others = _histograms(pair)
    middle = (own + others) / 2
    bits = (rel_entr(own, middle) + rel_entr(others, middle)).sum(axis=1) / (2 * np.log(2))
    return float(np.sqrt(bits.clip(min=0)).mean())


@metric("pool", best_map="unbiased")
def semd(pair: Comparison) -> float:
    own, others = _histograms(pair)
    if pair.conventions.saturation is None:
        return float(np.abs(np.cumsum(own - others, axis=1)).sum(axis=1).mean())
    bins = np.arange(len(own), dtype=np.float64)
    distances = np.minimum(np.abs(bins[:, None] - bins), pair.conventions.saturation)
    return float(np.mean([transport(own, other, distances) for other in others]))

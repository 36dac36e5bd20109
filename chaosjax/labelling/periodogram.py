"""The rhythm of an unevenly sampled sequence, which no network finds from the gaps alone."""

import numpy as np
from jaxtyping import Bool, Float

BANDS = 6
SLOTS_A_STEP = 4
MOST_SLOTS = 2**15


def rhythm(
    times: Float[np.ndarray, " rows"],
    values: Float[np.ndarray, "rows channels"],
    seen: Bool[np.ndarray, "rows channels"],
    duration: float,
) -> Float[np.ndarray, "rows features"]:
    """The strongest period, its share of the variance, what it leaves, and the power in bands.

    `times` and the usual `duration` are in typical steps, and `values` are standardised. The
    times are rounded to fine slots, so that one FFT gives the periodogram.
    """
    slot = max(1 / SLOTS_A_STEP, 4 * max(times[-1], duration) / MOST_SLOTS)
    size = 2 ** int(np.ceil(np.log2(max(4 * max(times[-1], duration) / slot, 256))))
    places, counts = np.round(times / slot).astype(int), seen.sum(axis=0).clip(1)
    slots = np.stack([np.bincount(places, column, size) for column in (values * seen).T])
    amplitudes = 2 * np.fft.rfft(slots)[:, 1 : size // 8] / counts[:, None]
    power = counts @ np.abs(amplitudes) ** 2 / counts.sum() / 2
    frequencies, best = np.arange(1, size // 8) / (size * slot), power.argmax()
    wave = (np.exp(2j * np.pi * frequencies[best] * times)[:, None] * amplitudes[:, best]).real
    left = ((values - wave) * seen).sum(axis=1) / seen.sum(axis=1)
    edges = np.geomspace(2 / duration, max(0.5, 4 / duration), BANDS + 1)[1:-1]
    band = np.searchsorted(edges, frequencies)
    bands = np.bincount(band, power, BANDS) / np.bincount(band, minlength=BANDS).clip(1)
    whole = np.r_[4 * power[best] - 2, np.log(frequencies[best]) + 3, np.log(bands + 1e-3) + 3]
    return np.column_stack([left, np.tile(whole, (len(times), 1))])

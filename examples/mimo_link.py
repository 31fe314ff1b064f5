"""Plots the bit error rate of a wireless link with four antennas at each end, against noise.

Each of many simulated channels carries four QPSK symbols. The receiver separates them by zero
forcing, or by LMMSE, which allows for the noise. Either is one pass over the channels.

    python examples/mimo_link.py [FILE.png]
"""

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import lamina as lm

CHANNELS, ANTENNAS = 200_000, 4
DECIBELS = np.arange(0.0, 31, 3)  # a symbol's energy, over the noise at an antenna


@lm.compile
def error_rate(h: Any, sent: Any, noise: Any, ridge: Any) -> Any:
    """With no ridge this is zero forcing. For LMMSE, the ridge is the noise's variance."""
    received = h @ sent + noise
    found = lm.linalg.solve(h.mH @ h + ridge * lm.eye(ANTENNAS), h.mH @ received)
    wrong = lm.stack([found.real * sent.real < 0, found.imag * sent.imag < 0], -1)
    return wrong.mean()


def theory(decibels: Any) -> Any:
    """Zero forcing leaves each symbol of a square link one Rayleigh channel."""
    per_bit = 10 ** (decibels / 10) / 2
    return (1 - np.sqrt(per_bit / (1 + per_bit))) / 2


def main(path: str = "mimo.png") -> Any:
    rng = np.random.default_rng(0)
    unit = np.array([1, 1j]) / np.sqrt(2)
    h, noise = (rng.standard_normal((CHANNELS, ANTENNAS, n, 2)) @ unit for n in (ANTENNAS, 1))
    sent = rng.choice([-1, 1], (CHANNELS, ANTENNAS, 1, 2)) @ unit
    rates = np.array(
        [
            [error_rate(h, sent, np.sqrt(variance) * noise, ridge) for ridge in (0.0, variance)]
            for variance in 10 ** (-DECIBELS / 10)
        ]
    ).T

    print("   dB   zero forcing    LMMSE")
    for row in zip(DECIBELS, *rates, strict=True):
        print("{:5.0f}   {:12.5f}  {:7.5f}".format(*row))
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.semilogy(DECIBELS, theory(DECIBELS), color="grey", label="zero forcing, in theory")
    axes.semilogy(DECIBELS, rates[0], "o", label="zero forcing")
    axes.semilogy(DECIBELS, rates[1], "s-", label="LMMSE")
    axes.set(
        xlabel="signal to noise, dB", ylabel="bit error rate", title="QPSK over 4 × 4 antennas"
    )
    axes.legend()
    figure.savefig(path, dpi=120)
    return rates


if __name__ == "__main__":
    main(*sys.argv[1:2])

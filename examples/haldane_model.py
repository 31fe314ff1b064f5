"""Finds the Chern number of the lower band of Haldane's model, which is a whole number.

The Hamiltonian is written for one wave vector. `jacfwd` differentiates the band's projector through
a complex `eigh`, which gives the Berry curvature, and `vmap` runs that over the Brillouin zone.
"""

import sys
from typing import Any

import numpy as np

import lamina as lm

GRID = 96  # wave vectors along each side of the zone
SECOND_HOP = 0.2  # the hop between nearest neighbours is 1
CRITICAL = 3 * np.sqrt(3) * SECOND_HOP  # the gap closes where |mass| is this times |sin(flux)|


def hamiltonian(k: Any, mass: Any, flux: Any) -> Any:
    """k holds the phases that a wave gains along the two vectors of the lattice."""
    across = 1 + np.exp(1j * k).sum()
    around = np.stack([k[0], k[1] - k[0], -k[1]])
    a, b = (2 * SECOND_HOP * np.cos(around + sign * flux).sum() for sign in (1, -1))
    return np.stack([np.stack([a + mass, across.conj()]), np.stack([across, b - mass])])


def projector(k: Any, mass: Any, flux: Any) -> Any:
    state = lm.linalg.eigh(hamiltonian(k, mass, flux)).eigenvectors[:, :1]
    return state @ state.mH


def curvature(k: Any, mass: Any, flux: Any) -> Any:
    slopes = lm.jacfwd(projector)(k, mass, flux)
    return -2 * np.trace(projector(k, mass, flux) @ slopes[..., 0] @ slopes[..., 1]).imag


curvatures = lm.compile(lm.vmap(curvature, in_axes=(0, None, None)))


def chern_number(mass: float, flux: float) -> float:
    side = 2 * np.pi * (np.arange(GRID) + 0.5) / GRID
    zone = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    return float(2 * np.pi * curvatures(zone, mass, flux).mean())


def main() -> None:
    print("  mass    flux   Chern number")
    for mass in 0.0, 0.5, 1.5:
        for flux in -np.pi / 2, np.pi / 2:
            number = chern_number(mass, flux)
            print(f"{mass:6.2f}  {flux:6.2f}   {number:+.3f}")
            if abs(abs(number) - (mass < CRITICAL * abs(np.sin(flux)))) > 1e-3:
                sys.exit("That is not Haldane's phase diagram")


if __name__ == "__main__":
    main()

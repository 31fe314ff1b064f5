"""Where does a magnet melt? The Ising model as a tensor network, and its derivatives.

The partition function sums over every setting of the spins. With a label for each spin and a 2×2
matrix for each bond, that is one einsum, for which Lamina finds an order. The first two derivatives
of its logarithm give the energy and the heat capacity, exactly.
"""

from typing import Any

import numpy as np

import lamina as lm

SIDE = 10
TEMPERATURES = np.linspace(1.5, 3, 16)
CRITICAL = 2 / np.log(1 + np.sqrt(2))  # Onsager's, for a lattice without edges
ALIGNMENTS = np.array([[1.0, -1], [-1, 1]])


def bonds(side: int) -> list[tuple[int, int]]:
    """The pairs of neighbours in a square."""
    across = [(site, site + 1) for site in range(side**2) if (site + 1) % side]
    return across + [(site, site + side) for site in range(side**2 - side)]


def log_partition(betas: Any, side: int) -> Any:
    """Summed over the inverse temperatures, so that its gradient has a slope for each."""
    weights = lm.exp(betas[:, None, None] * (ALIGNMENTS - 1))  # at most 1, lest the sum overflow
    network = [part for bond in bonds(side) for part in (weights, [..., *bond])]
    return lm.sum(lm.log(lm.einsum(*network, [...])) + len(bonds(side)) * betas)


def thermodynamics(temperatures: Any, side: int) -> tuple[Any, Any]:
    """The energy and the heat capacity, for each spin."""

    def total_slope(betas: Any) -> Any:
        slopes = lm.grad(log_partition)(betas, side)
        return lm.sum(slopes), slopes

    curvatures, slopes = lm.grad(total_slope, has_aux=True)(1 / temperatures)
    return -slopes / side**2, curvatures / (temperatures * side) ** 2


def main() -> None:
    energies, capacities = thermodynamics(TEMPERATURES, SIDE)
    print(f"{SIDE}×{SIDE} spins: {len(bonds(SIDE))} tensors sum 2^{SIDE**2} states\n")
    print("Temperature   Energy  Heat capacity")
    for temperature, energy, capacity in zip(TEMPERATURES, energies, capacities, strict=True):
        print(f"{temperature:11.1f} {energy:8.4f} {capacity:7.4f} {'█' * round(30 * capacity)}")
    peak = TEMPERATURES[capacities.argmax()]
    print(f"\nThe peak is at {peak:.1f}; on an endless lattice it is at {CRITICAL:.3f}")


if __name__ == "__main__":
    main()

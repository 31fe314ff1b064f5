"""Every peer, by device and by the name that `--peers` takes."""

from collections.abc import Iterable

from .contenders import (
    CompiledPyTorch,
    Cublas,
    CuPy,
    GraphedPyTorch,
    Jax,
    Library,
    NumPy,
    PyTorch,
    SciPy,
    Tblis,
    UnrolledJax,
    summarize,
)
from .specialists.compact import CompactMkl
from .specialists.compiled import UnrolledC, UnrolledCuda
from .specialists.kernel_languages import Numba, NumbaCuda, Warp

PEERS: dict[str, dict[str, type[Library]]] = {
    "cpu": {
        "numpy": NumPy,
        "scipy": SciPy,
        "torch": PyTorch,
        "torch-compile": CompiledPyTorch,
        "jax": Jax,
        "jax-unrolled": UnrolledJax,
        "tblis": Tblis,
        "numba": Numba,
        "warp": Warp,
        "unrolled": UnrolledC,
        "compact": CompactMkl,
    },
    "cuda": {
        "torch": PyTorch,
        "torch-graph": GraphedPyTorch,
        "torch-compile": CompiledPyTorch,
        "jax": Jax,
        "jax-unrolled": UnrolledJax,
        "cupy": CuPy,
        "cublas": Cublas,
        "numba": NumbaCuda,
        "warp": Warp,
        "unrolled": UnrolledCuda,
    },
}


def load_peers(names: Iterable[str], device: str) -> tuple[list[Library], dict[str, str]]:
    """The peers that work here, and the reason for each that does not."""
    peers, missing = [], {}
    for peer in (PEERS[device][name] for name in names):
        try:
            peers.append(peer(device))
        except Exception as error:
            missing[peer.name] = summarize(error)
    return peers, missing

"""The peers that take a program as scalar code, all from one unrolling of it; and MKL's kernels."""

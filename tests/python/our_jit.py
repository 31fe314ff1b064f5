"""A plug-in that runs another package's tests with `lamina.jax.jit` in place of `jax.jit`.

Scans go through it too, since packages call many of those outside any jit.
"""

import jax

import lamina.jax
from lamina.jax import _ffi

scan, lower = jax.lax.scan, _ffi.lower
lowered = []


def jitted_scan(f, init, xs=None, *args, **kwargs):
    return lamina.jax.jit(lambda init, xs: scan(f, init, xs, *args, **kwargs))(init, xs)


def counted_lower(*args, **kwargs):
    lowered.append(None)
    return lower(*args, **kwargs)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"XLA was given {len(lowered)} calls of Lamina")


jax.jit, jax.lax.scan, _ffi.lower = lamina.jax.jit, jitted_scan, counted_lower

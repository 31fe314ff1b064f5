"""Refuses a JAX that is missing, or too old for the rest of this package."""

from lamina._errors import require

OLDEST = (0, 10)

_jax = require("jax", "lamina.jax")
if _jax.__version_info__ < OLDEST:
    raise ImportError(
        "Lamina needs JAX {}.{} or later, but this is {}; run: pip install --upgrade jax, "
        "or pass numpy.asarray of each array".format(*OLDEST, _jax.__version__),
        name="jax",
    )

"""Special functions, under SciPy's names. They fuse and differentiate as the others do."""

from lamina._elementwise import digamma, erf, erfc, expit, gammaln, logit, xlogy
from lamina._reductions import softmax

__all__ = ["digamma", "erf", "erfc", "expit", "gammaln", "logit", "softmax", "xlogy"]

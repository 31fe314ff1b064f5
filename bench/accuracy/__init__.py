"""Hard matrices, and LAPACK's measures of accuracy. `python -m bench.accuracy` prints a report."""

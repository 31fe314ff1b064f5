/* The elementary functions of the CPU's dialect, which includes this.
 *
 * Each has one source for both dtypes and every width. It reduces its argument to a short interval,
 * and evaluates a polynomial from elementary/coefficients.h there. The C library takes the rare
 * lanes for which that would lose digits. No lane's result depends on its neighbours.
 *
 * docs/elementwise.md states their errors, and tests/python/test_ulps.py holds them to that. */
#ifndef LAM_CPU_REGION_ELEMENTARY_H
#define LAM_CPU_REGION_ELEMENTARY_H

#include "cpu/region/elementary/exponential.h"
#include "cpu/region/elementary/logarithm.h"
#include "cpu/region/elementary/power.h"
#include "cpu/region/elementary/special.h"
#include "cpu/region/elementary/trigonometric.h"

#endif

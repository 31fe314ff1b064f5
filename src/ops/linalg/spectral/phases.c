/* The phases of complex eigenvectors and singular vectors. The textbook derivative moves each
 * vector at right angles to itself. Lamina's vectors also turn, just so fast that their largest
 * entries stay real. */
#include "ops/algebra.h"
#include "ops/linalg/spectral/spectrum.h"

/* As a row. */
static lam_value down_columns(lam_graph *g, const lam_rules *reduction, lam_value x)
{
    return transposed(g, reduced(g, reduction, transposed(g, x), 1));
}

/* Zeros, but for the reciprocal of the entry of each column that is kept real. */
static lam_value anchors_of(lam_graph *g, lam_value vectors)
{
    const lam_value re = lam_node_real(g, vectors), zero = number(g, re, 0);
    const lam_value reals = stop_gradient(g, where(g, lam_node_imag(g, vectors), zero, re));
    const lam_value largest = combine(g, LAM_FN_EQUAL, reals, down_columns(g, &lam_op_max, reals));
    const lam_value is_anchor = lam_node_convert(g, largest, lam_value_type(g, re)->dtype);
    return over(g, is_anchor, down_columns(g, &lam_op_sum, times(g, is_anchor, re)));
}

lam_value lam_times_i(lam_graph *g, lam_value x)
{
    return lam_node_complex(g, LAM_NO_VALUE, x);
}

lam_value lam_spin_of(lam_graph *g, lam_value vectors, lam_value x)
{
    if (x == LAM_NO_VALUE || !lam_has_planes(g, vectors)) return LAM_NO_VALUE;
    return down_columns(g, &lam_op_sum, lam_node_imag(g, times(g, lam_node_conj(g, vectors), x)));
}

lam_value lam_phase_tangents(lam_graph *g, lam_value vectors, lam_value tangent)
{
    if (tangent == LAM_NO_VALUE || !lam_has_planes(g, vectors)) return LAM_NO_VALUE;
    const lam_value drifts = times(g, anchors_of(g, vectors), lam_node_imag(g, tangent));
    return lam_times_i(g, negated(g, down_columns(g, &lam_op_sum, drifts)));
}

lam_value lam_with_phase_gradient(lam_graph *g, lam_value vectors, lam_value cotangent,
                                  lam_value spin)
{
    if (spin == LAM_NO_VALUE) return cotangent;
    return minus(g, cotangent, lam_times_i(g, times(g, anchors_of(g, vectors), spin)));
}

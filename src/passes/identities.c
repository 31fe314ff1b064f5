/* Arithmetic with a number that changes nothing, or that a cheaper function does exactly. Code that
 * a framework has generated is full of it, as (a + a^T) / 2 before each Cholesky factorization. */
#include "ops/algebra.h"
#include "passes/passes.h"

/* Whether 1 / x is exact, and far from the ends of float32. */
static bool has_exact_reciprocal(double x)
{
    int exponent;
    return fabs(frexp(x, &exponent)) == 0.5 && exponent > -64 && exponent < 64;
}

static lam_value simplified(lam_graph *g, const lam_node *node)
{
    const lam_map_attrs *attrs = node->attrs;
    const lam_value x = node->inputs[0];
    double y;
    if (attrs->function == LAM_FN_NEGATIVE) {
        const lam_node *inner = lam_mapped_by(g, x, LAM_FN_NEGATIVE);
        return inner ? inner->inputs[0] : LAM_NO_VALUE;
    }
    if (node->n_inputs != 2 || !lam_is_number(g, node->inputs[1], &y)) return LAM_NO_VALUE;
    if (attrs->function == LAM_FN_SUBTRACT && y == 0 && !signbit(y)) return x;
    return attrs->function == LAM_FN_DIVIDE && has_exact_reciprocal(y) ? scaled(g, 1 / y, x)
                                                                       : LAM_NO_VALUE;
}

static bool simplify_map(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (node->op != &lam_map_primitive || node->n_inputs == 0 ||
        !lam_is_lane_dtype(((const lam_type *)node->attrs)->dtype))
        return false;
    results[0] = simplified(r->g, node);
    return results[0] != LAM_NO_VALUE;
}

void lam_apply_identities(lam_graph *g)
{
    lam_rewrite(g, simplify_map, NULL);
}

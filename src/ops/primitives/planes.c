/* The primitives between a complex value and its planes: its real parts, and its imaginary ones.
 *
 * While a gradient is taken, the cotangent of z is dL/dRe z - i dL/dIm z. The rule of a holomorphic
 * function is then the same as for reals. Users see the conjugate of that. */
#include "graph/schema.h"
#include "ops/algebra.h"
#include "ops/batch_rules.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

static lam_value plane_or_zero(lam_graph *g, lam_value x)
{
    double number;
    return lam_is_number(g, x, &number) && number == 0 ? LAM_NO_VALUE : x;
}

lam_planes lam_planes_of(lam_graph *g, lam_value z)
{
    if (z == LAM_NO_VALUE) return (lam_planes){z, z};
    const lam_value re = plane_or_zero(g, lam_node_real(g, z));
    return (lam_planes){re, plane_or_zero(g, lam_node_imag(g, z))};
}

lam_value lam_opposite(lam_graph *g, lam_value x)
{
    const lam_node *negation = lam_mapped_by(g, x, LAM_FN_NEGATIVE);
    return negation ? negation->inputs[0] : negated(g, x);
}

static void real_gradient(lam_backward *b)
{
    lam_give_within(b, 0, lam_node_complex(b->g, b->cotangents[0], LAM_NO_VALUE), b->supports[0]);
}

static void imag_gradient(lam_backward *b)
{
    const lam_value im = lam_opposite(b->g, b->cotangents[0]);
    lam_give_within(b, 0, lam_node_complex(b->g, LAM_NO_VALUE, im), b->supports[0]);
}

static void real_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_planes_of(f->g, lam_tangent(f, 0)).re);
}

static void imag_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_planes_of(f->g, lam_tangent(f, 0)).im);
}

static void complex_gradient(lam_backward *b)
{
    const lam_planes given = lam_planes_of(b->g, b->cotangents[0]);
    lam_give_within(b, 0, given.re, b->supports[0]);
    if (lam_wants(b, 1)) lam_give_within(b, 1, lam_opposite(b->g, given.im), b->supports[0]);
}

static void complex_tangent(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_node_complex(f->g, lam_tangent(f, 0), lam_tangent(f, 1)));
}

#define PLANE_ROW(name_, gradient_, tangent_)                                                      \
    {                                                                                              \
        .about = {.name = (name_), .n_outputs = 1}, .batch = lam_batch_stated,                     \
        .infer = lam_infer_stated, .gradient = (gradient_), .tangent = (tangent_),                 \
        .schema = &lam_type_schema                                                                 \
    }

const lam_rules lam_real_primitive = PLANE_ROW("real_plane", real_gradient, real_tangent);
const lam_rules lam_imag_primitive = PLANE_ROW("imag_plane", imag_gradient, imag_tangent);
const lam_rules lam_complex_primitive = PLANE_ROW("interleave", complex_gradient, complex_tangent);

/* Whether z is known to be one number everywhere; and then that part of it. */
static bool is_one_number(const lam_graph *g, lam_value z, int plane, double *part)
{
    const lam_node *constant = lam_made_by(g, z, &lam_constant_primitive);
    if (constant && lam_type_elements(constant->attrs) == 1) {
        const lam_constant_attrs *attrs = constant->attrs;
        *part = attrs->result.dtype == LAM_COMPLEX64 ? ((const float *)attrs->data)[plane]
                                                     : ((const double *)attrs->data)[plane];
        return true;
    }
    if (!lam_is_number(g, z, part)) return false;
    if (plane) *part = 0;
    return true;
}

static lam_value plane_of(lam_graph *g, lam_value z, int plane)
{
    const lam_type *given = lam_value_type(g, z);
    const lam_type type = lam_tidy_type(given, lam_real_dtype(given->dtype));
    if (z == LAM_NO_VALUE) return z;
    if (!lam_is_complex(given->dtype)) return plane ? lam_node_fill(g, &type, 0) : z;

    const lam_node *formula = lam_made_by(g, z, &lam_complex_formula);
    if (formula) z = formula->inputs[0];
    const lam_node *pair = lam_made_by(g, z, &lam_complex_primitive);
    double part;
    if (pair) return pair->inputs[plane];
    if (is_one_number(g, z, plane, &part)) return lam_node_fill(g, &type, part);
    return lam_node_of(g, plane ? &lam_imag_primitive : &lam_real_primitive, &z, 1, &type);
}

lam_value lam_node_real(lam_graph *g, lam_value z)
{
    return plane_of(g, z, 0);
}

lam_value lam_node_imag(lam_graph *g, lam_value z)
{
    return plane_of(g, z, 1);
}

lam_value lam_node_interleave(lam_graph *g, lam_planes z, const lam_type *type)
{
    const lam_type real = lam_tidy_type(type, lam_real_dtype(type->dtype));
    lam_value planes[] = {z.re, z.im};
    for (int i = 0; i < 2; i++)
        planes[i] = planes[i] == LAM_NO_VALUE ? lam_node_fill(g, &real, 0)
                                              : lam_node_fit(g, planes[i], &real);

    const lam_node *re = lam_made_by(g, planes[0], &lam_real_primitive),
                   *im = lam_made_by(g, planes[1], &lam_imag_primitive);
    if (re && im && re->inputs[0] == im->inputs[0]) return re->inputs[0];
    const lam_type whole = lam_tidy_type(type, type->dtype);
    return lam_node_of(g, &lam_complex_primitive, planes, 2, &whole);
}

lam_value lam_node_complex(lam_graph *g, lam_value re, lam_value im)
{
    if (re == LAM_NO_VALUE && im == LAM_NO_VALUE) return re;
    const lam_type *given = lam_value_type(g, re == LAM_NO_VALUE ? im : re);
    const lam_type type = lam_tidy_type(given, lam_dtype_promote(given->dtype, LAM_COMPLEX64));
    return lam_node_interleave(g, (lam_planes){re, im}, &type);
}

const lam_rules lam_complex_formula = {
    .about = {.name = "complex_formula", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(lam_pass_gradient, lam_pass_tangents),
    .needs = lam_needs_first,
};

/* Whether x comes from an eigendecomposition, by at most so many views and products. */
static bool is_near_eigenvectors(const lam_graph *g, lam_value x, int steps)
{
    if (x == LAM_NO_VALUE || g->values[x].node < 0 || !g->values[x].varies) return false;
    const lam_node *node = &g->nodes[g->values[x].node];
    if (node->op->gives_eigenvectors) return true;
    if (steps == 0 || (node->op != &lam_view_primitive && node->op != &lam_contract_primitive &&
                       node->op != &lam_complex_formula))
        return false;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (is_near_eigenvectors(g, node->inputs[i], steps - 1)) return true;
    return false;
}

lam_value lam_node_formula(lam_graph *g, lam_value value, const lam_value *args, size_t count)
{
    enum { MOST_STEPS = 8 };
    bool is_wanted = false;
    for (size_t i = 0; i < count && g->level == LAM_DIFFERENTIABLE; i++)
        is_wanted |= is_near_eigenvectors(g, args[i], MOST_STEPS);
    if (!is_wanted) return value;
    lam_value inputs[3] = {value};
    for (size_t i = 0; i < count && i < 2; i++)
        inputs[1 + i] = lam_node_broadcast(g, args[i], lam_value_type(g, value));
    return lam_node_of(g, &lam_complex_formula, inputs, 1 + count, NULL);
}

lam_value lam_node_conj(lam_graph *g, lam_value z)
{
    if (!lam_has_planes(g, z)) return z;
    const lam_node *formula = lam_made_by(g, z, &lam_complex_formula);
    if (formula && formula->n_inputs == 2) return formula->inputs[1];
    const lam_value re = lam_node_real(g, z);
    return lam_node_formula(g, lam_node_complex(g, re, lam_opposite(g, lam_node_imag(g, z))), &z,
                            1);
}

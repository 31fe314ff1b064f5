/* The elementwise functions that are short formulas in others, and so need no kernel. */
#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/array/complex_functions.h"

/* Gives a result that may still have to be converted and broadcast to the node's type. */
typedef lam_value formula(lam_graph *g, const lam_node *node);

typedef struct composition {
    formula *formula;
    lam_dtype of_bool; /* the result's dtype, unless it gives a float for any integer */
    bool gives_float, takes_complex, gives_real;
} composition;

static void relate(lam_relation *r)
{
    const composition *c = r->node->op->detail;
    lam_dtype dtype = lam_promote_inputs(r, 0);
    if (lam_is_complex(dtype) && !c->takes_complex)
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "%s", lam_takes_no_complex);
    if (c->gives_real) dtype = lam_real_dtype(dtype);
    if (dtype != LAM_NO_DTYPE && lam_is_exact(dtype) && c->gives_float)
        dtype = lam_float_for_inputs(r);
    if (dtype == LAM_BOOL) dtype = c->of_bool;
    lam_relate_cores(r, "->");
    lam_relate_promotion(r, 0, dtype);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const composition *c = node->op->detail;
    results[0] = lam_node_fit(g, c->formula(g, node), node->types);
}

/* That input, in the result's dtype. */
static lam_value input(lam_graph *g, const lam_node *node, int i)
{
    return lam_node_convert(g, node->inputs[i], node->types->dtype);
}

static lam_value positive(lam_graph *g, const lam_node *node)
{
    return input(g, node, 0);
}

static lam_value square(lam_graph *g, const lam_node *node)
{
    const lam_value x = input(g, node, 0);
    return times(g, x, x);
}

/* That of an integer is rounded towards 0, as NumPy's is. */
static lam_value inverse(lam_graph *g, const lam_node *node)
{
    const lam_value x = input(g, node, 0);
    if (!lam_is_exact(node->types->dtype)) return reciprocal(g, x);
    return where(g, combine(g, LAM_FN_EQUAL, magnitude(g, x), number(g, x, 1)), x, number(g, x, 0));
}

static lam_value power(lam_graph *g, const lam_node *node)
{
    return combine(g, LAM_FN_POWER, input(g, node, 0), node->inputs[1]);
}

/* As NumPy does, it scales, rounds and scales back. A number too large to scale has no such digits.
 */
static lam_value rounded_plane(lam_graph *g, const lam_node *node, lam_value x)
{
    const int64_t decimals = lam_attr_at(node, 0)->integer;
    const bool is_exact = lam_is_exact(node->types->dtype);
    if (is_exact && decimals >= 0) return x;
    if (decimals == 0) return apply(g, LAM_FN_RINT, x);

    x = stop_gradient(g, is_exact ? lam_node_convert(g, x, LAM_FLOAT64) : x);
    const lam_value unit = number(g, x, pow(10, fabs((double)decimals)));
    if (decimals < 0) return times(g, apply(g, LAM_FN_RINT, over(g, x, unit)), unit);
    const lam_value units = apply(g, LAM_FN_RINT, times(g, x, unit));
    return where(g, is_finite(g, units), over(g, units, unit), x);
}

static lam_value rounded(lam_graph *g, const lam_node *node)
{
    const lam_value x = input(g, node, 0), re = rounded_plane(g, node, lam_node_real(g, x));
    return lam_has_planes(g, x)
               ? lam_node_complex(g, re, rounded_plane(g, node, lam_node_imag(g, x)))
               : re;
}

static lam_value real_part(lam_graph *g, const lam_node *node)
{
    return lam_node_real(g, node->inputs[0]);
}

static lam_value imaginary_part(lam_graph *g, const lam_node *node)
{
    return lam_node_imag(g, node->inputs[0]);
}

static lam_value conjugate(lam_graph *g, const lam_node *node)
{
    return lam_node_conj(g, node->inputs[0]);
}

static lam_value angle(lam_graph *g, const lam_node *node)
{
    const lam_value x = input(g, node, 0);
    return combine(g, LAM_FN_ATAN2, lam_node_imag(g, node->inputs[0]), x);
}

static lam_value clipped(lam_graph *g, const lam_node *node)
{
    const lam_value raised = combine(g, LAM_FN_MAXIMUM, input(g, node, 0), input(g, node, 1));
    return combine(g, LAM_FN_MINIMUM, raised, input(g, node, 2));
}

static lam_value with_sign(lam_graph *g, lam_value x, lam_value sign)
{
    const lam_value size = magnitude(g, x);
    return where(g, apply(g, LAM_FN_SIGNBIT, sign), negated(g, size), size);
}

static lam_value copied_sign(lam_graph *g, const lam_node *node)
{
    return with_sign(g, input(g, node, 0), input(g, node, 1));
}

/* In float32: a number that rounds to the half-precision one after x. A step of 5/8 eps |x| is over
 * half of the spacing on either side of x, and under one and a half. */
static lam_value near_next_half(lam_graph *g, lam_value x, lam_value toward)
{
    const bool is_brain = lam_value_type(g, x)->dtype == LAM_BFLOAT16;
    const double epsilon = is_brain ? 0x1p-7 : 0x1p-10, least = is_brain ? 0x1p-133 : 0x1p-24;
    const lam_value wide = lam_node_convert(g, x, LAM_FLOAT32);
    const lam_value size = combine(g, LAM_FN_MINIMUM, magnitude(g, wide),
                                   number(g, wide, is_brain ? FLT_MAX : 0x1p16));
    const lam_value step =
        combine(g, LAM_FN_MAXIMUM, scaled(g, 0.625 * epsilon, size), number(g, wide, least));
    const lam_value next = combine(g, LAM_FN_NEXT_FLOAT, wide, toward);
    const lam_value grows = apply(g, LAM_FN_SIGN, minus(g, magnitude(g, next), magnitude(g, wide)));
    return where(g, combine(g, LAM_FN_EQUAL, wide, next), next,
                 with_sign(g, plus(g, size, times(g, grows, step)), next));
}

/* Its slope in x is 1. */
static lam_value neighbour(lam_graph *g, const lam_node *node)
{
    const lam_value x = lam_node_fit(g, node->inputs[0], node->types), toward = input(g, node, 1);
    const lam_value next = lam_is_half(node->types->dtype)
                               ? near_next_half(g, x, toward)
                               : combine(g, LAM_FN_NEXT_FLOAT, x, toward);
    return lam_node_with_gradient_of(g, stop_gradient(g, lam_node_fit(g, next, node->types)), x);
}

#define COMPOSITION(...)                                                                           \
    .relate = relate, .expand = expand, .detail = &(const composition){__VA_ARGS__},               \
    .is_elementwise = true

const lam_rules lam_op_positive = {
    .about = {"positive", "+x", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(positive, LAM_BOOL, .takes_complex = true),
    .sizes_integers = true,
};

const lam_rules lam_op_square = {
    .about = {"square", "x * x", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(square, LAM_INT8, .takes_complex = true),
};

const lam_rules lam_op_reciprocal = {
    .about = {"reciprocal", "1 / x, in the dtype of x", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(inverse, .of_bool = LAM_INT8, .takes_complex = true),
};

const lam_rules lam_op_pow = {
    .about = {"pow", "a to the power b, as power", LAM_INPUTS(2, "a", "b"), .n_outputs = 1},
    COMPOSITION(power, .of_bool = LAM_INT8, .takes_complex = true),
};

static const lam_param_info round_params[] = {
    {"decimals",
     LAM_PARAM_INTEGER,
     {.integer = 0},
     "digits to keep after the point; may be negative"},
};

const lam_rules lam_op_round = {
    .about = {"round", "each entry, rounded to the nearest; of two, to the even one",
              LAM_INPUTS(1, "x"), .n_outputs = 1, LAM_PARAMS(round_params)},
    COMPOSITION(rounded, .of_bool = LAM_FLOAT16, .takes_complex = true),
};

const lam_rules lam_op_real = {
    .about = {"real", "real part of each entry", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(real_part, LAM_BOOL, .takes_complex = true, .gives_real = true),
};

const lam_rules lam_op_imag = {
    .about = {"imag", "imaginary part of each entry", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(imaginary_part, LAM_BOOL, .takes_complex = true, .gives_real = true),
};

const lam_rules lam_op_conj = {
    .about = {"conj", "complex conjugate of each entry", LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(conjugate, LAM_BOOL, .takes_complex = true),
};

static void relate_complex(lam_relation *r)
{
    const lam_dtype dtype = lam_promote_inputs(r, 0);
    if (lam_is_complex(dtype)) lam_graph_fail(r->g, LAM_ERR_DTYPE, "%s", lam_takes_no_complex);
    lam_relate_cores(r, "->");
    lam_relate_promotion(r, 2, dtype ? lam_dtype_promote(dtype, LAM_COMPLEX64) : dtype);
}

static void expand_complex(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] =
        lam_node_interleave(g, (lam_planes){node->inputs[0], node->inputs[1]}, node->types);
}

const lam_rules lam_op_complex = {
    .about = {"complex", "the complex numbers with these parts", LAM_INPUTS(2, "real", "imag"),
              .n_outputs = 1},
    .relate = relate_complex,
    .expand = expand_complex,
    .is_elementwise = true,
};

const lam_rules lam_op_angle = {
    .about = {"angle", "each entry's angle in the complex plane, from -pi to pi",
              LAM_INPUTS(1, "x"), .n_outputs = 1},
    COMPOSITION(angle, .gives_float = true, .takes_complex = true, .gives_real = true),
};

const lam_rules lam_op_clip = {
    .about = {"clip", "x, brought between two bounds", LAM_INPUTS(3, "x", "min", "max"),
              .n_outputs = 1},
    COMPOSITION(clipped, .of_bool = LAM_BOOL),
};

const lam_rules lam_op_copysign = {
    .about = {"copysign", "the magnitude of a, with the sign of b", LAM_INPUTS(2, "a", "b"),
              .n_outputs = 1},
    COMPOSITION(copied_sign, .gives_float = true),
};

const lam_rules lam_op_nextafter = {
    .about = {"nextafter", "the number that follows a in its dtype, towards b",
              LAM_INPUTS(2, "a", "b"), .n_outputs = 1},
    COMPOSITION(neighbour, .gives_float = true),
};

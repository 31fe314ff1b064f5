/* NumPy's elementwise functions: the dtype of each one's result, and the map that computes it. */
#include <math.h>

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/array/complex_functions.h"

static lam_function function_of(const lam_node *node)
{
    return (lam_function)(node->op - lam_elementwise_ops);
}

lam_dtype lam_float_for_inputs(const lam_relation *r)
{
    lam_dtype dtype = LAM_FLOAT16;
    for (const lam_type *x = r->in; x < r->out; x++) dtype = lam_dtype_promote(dtype, x->dtype);
    return dtype;
}

static lam_dtype result_dtype(const lam_relation *r, lam_function f, lam_dtype promoted)
{
    if (lam_has_trait(f, LAM_FN_GIVES_TRUTH)) return LAM_BOOL;
    if (f == LAM_FN_ABS) return lam_real_dtype(promoted);
    if (promoted == LAM_NO_DTYPE || !lam_is_exact(promoted)) return promoted;
    if (lam_has_trait(f, LAM_FN_GIVES_DOUBLE)) return LAM_FLOAT64;
    if (promoted == LAM_BOOL && lam_has_trait(f, LAM_FN_WIDENS_BOOL)) return LAM_INT8;
    return lam_has_trait(f, LAM_FN_GIVES_FLOAT) ? lam_float_for_inputs(r) : promoted;
}

static void relate(lam_relation *r)
{
    const lam_function f = function_of(r->node);
    const size_t first = f == LAM_FN_WHERE;
    const lam_dtype promoted = lam_promote_inputs(r, first);
    if (lam_is_complex(lam_promote_inputs(r, 0)) && !lam_takes_complex(f))
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "%s", lam_takes_no_complex);
    if (promoted == LAM_BOOL && (f == LAM_FN_NEGATIVE || f == LAM_FN_SUBTRACT))
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "does not take bool; use astype, or ~ and !=");
    if (!lam_is_exact(promoted) && lam_has_trait(f, LAM_FN_IS_BITWISE))
        lam_graph_fail(r->g, LAM_ERR_DTYPE,
                       "takes only integers and bool, but its inputs promote to %s",
                       lam_dtype_name(promoted));
    lam_relate_cores(r, "->");
    lam_relate_promotion(r, lam_has_trait(f, LAM_FN_GIVES_TRUTH) ? r->node->n_inputs : first,
                         result_dtype(r, f, promoted));
}

/* The function that does the same to 1 and 0, where a real one would not. */
static lam_function for_truths(lam_function f)
{
    switch (f) {
    case LAM_FN_ADD:
    case LAM_FN_BITWISE_OR: return LAM_FN_OR;
    case LAM_FN_MULTIPLY:
    case LAM_FN_BITWISE_AND: return LAM_FN_AND;
    case LAM_FN_BITWISE_XOR: return LAM_FN_XOR;
    case LAM_FN_INVERT: return LAM_FN_NOT;
    default: return f;
    }
}

/* Of a signed integer and a uint64, which no dtype holds both of. A negative one is the smaller. */
static lam_value compare_across_signs(lam_graph *g, lam_function f, const lam_value *args)
{
    const int side = lam_value_type(g, args[0])->dtype == LAM_UINT64; /* of the signed one */
    const bool holds_if_negative = f == LAM_FN_NOT_EQUAL ||
                                   f == (side ? LAM_FN_GREATER : LAM_FN_LESS) ||
                                   f == (side ? LAM_FN_GREATER_EQUAL : LAM_FN_LESS_EQUAL);
    const lam_value holds = combine(g, f, lam_node_convert(g, args[0], LAM_UINT64),
                                    lam_node_convert(g, args[1], LAM_UINT64));
    const lam_value zero = number(g, args[side], 0);
    return holds_if_negative
               ? combine(g, LAM_FN_OR, combine(g, LAM_FN_LESS, args[side], zero), holds)
               : combine(g, LAM_FN_AND, combine(g, LAM_FN_GREATER_EQUAL, args[side], zero), holds);
}

/* The square of a complex number's magnitude takes no root, and is smooth at 0. LAM_NO_VALUE if x
 * is no such magnitude. */
static lam_value square_of_magnitude(lam_graph *g, lam_value x)
{
    const lam_node *root = lam_mapped_by(g, x, LAM_FN_HYPOT);
    if (!root || root->origin.op != &lam_elementwise_ops[LAM_FN_ABS].about) return LAM_NO_VALUE;
    const lam_value *planes = root->inputs, first = times(g, planes[0], planes[0]);
    return plus(g, first, times(g, planes[1], planes[1]));
}

/* The powers that are quicker as products, or for complex numbers more accurate. LAM_NO_VALUE for
 * any other. */
static lam_value simple_power(lam_graph *g, const lam_type *type, const lam_value *args)
{
    const double longest = lam_is_complex(type->dtype) ? 100 : 4;
    const bool is_exact = lam_is_exact(type->dtype);
    const lam_value given =
        lam_has_planes(g, args[1]) && lam_planes_of(g, args[1]).im == LAM_NO_VALUE
            ? lam_node_real(g, args[1])
            : args[1];
    double exponent;
    if (!lam_is_number(g, given, &exponent) || lam_is_half(type->dtype)) return LAM_NO_VALUE;
    lam_value base = lam_node_convert(g, args[0], type->dtype), power = LAM_NO_VALUE;
    if (exponent == 0) return lam_node_fill(g, type, 1);
    if (exponent == 0.5) power = apply(g, LAM_FN_SQRT, base);
    if (lam_is_whole(exponent) && (is_exact ? exponent > 0 : fabs(exponent) <= longest)) {
        if (exponent < 0) base = reciprocal(g, base);
        for (int64_t left = (int64_t)fabs(exponent); left; left /= 2) {
            if (left % 2) power = power == LAM_NO_VALUE ? base : times(g, power, base);
            if (left > 1) base = times(g, base, base);
        }
    }
    return power == LAM_NO_VALUE ? power : lam_node_broadcast(g, power, type);
}

/* What holds every argument but a condition. A bool that a map of reals gives stays a real. */
static lam_dtype working_dtype(const lam_graph *g, const lam_node *node)
{
    const lam_function f = function_of(node);
    const bool gives_bool = node->types->dtype == LAM_BOOL;
    lam_dtype dtype = node->types->dtype;
    for (const lam_value *x = node->inputs + (f == LAM_FN_WHERE); x < node->inputs + node->n_inputs;
         x++)
        dtype = lam_dtype_promote(dtype, lam_value_type(g, *x)->dtype);
    if (lam_is_integer(dtype) && lam_has_trait(f, LAM_FN_TAKES_INTEGERS)) return dtype;
    for (size_t i = f == LAM_FN_WHERE; i < node->n_inputs && gives_bool; i++)
        dtype = lam_dtype_promote(dtype, lam_computed_dtype(g, node->inputs[i]));
    return dtype == LAM_BOOL ? dtype : lam_dtype_promote(dtype, LAM_FLOAT32);
}

static lam_value as_map(lam_graph *g, const lam_node *node)
{
    const lam_function f = function_of(node);
    const lam_type working = lam_tidy_type(node->types, working_dtype(g, node));
    lam_value args[LAM_REGION_MAX_ARGS] = {0};
    bool are_integers = true;
    for (size_t i = 0; i < node->n_inputs; i++)
        are_integers &= lam_is_integer(lam_value_type(g, args[i] = node->inputs[i])->dtype);
    if (are_integers && !lam_is_exact(working.dtype) && lam_has_trait(f, LAM_FN_IS_COMPARISON))
        return compare_across_signs(g, f, args);
    /* A condition need only stay nonzero. */
    if (f == LAM_FN_WHERE && lam_value_type(g, args[0])->dtype != working.dtype)
        args[0] = lam_node_convert(g, args[0], LAM_BOOL);
    return lam_node_map(g, node->types->dtype == LAM_BOOL ? for_truths(f) : f, &working, args);
}

/* As in NumPy, an integer has no negative power. */
static void check_exponent(lam_graph *g, lam_value exponent)
{
    if (lam_facts(lam_value_type(g, exponent)->dtype)->kind != LAM_KIND_SIGNED) return;
    lam_node_check(g, combine(g, LAM_FN_LESS, exponent, number(g, exponent, 0)),
                   LAM_NEGATIVE_POWER);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_function f = function_of(node);
    const lam_type *type = &node->types[0];
    if (lam_has_trait(f, LAM_FN_KEEPS_INTEGERS) && lam_is_exact(type->dtype)) {
        results[0] = node->inputs[0];
        return;
    }
    const lam_value *x = node->inputs;
    results[0] = f == LAM_FN_POWER                      ? simple_power(g, type, x)
                 : f == LAM_FN_MULTIPLY && x[0] == x[1] ? square_of_magnitude(g, x[0])
                                                        : LAM_NO_VALUE;
    for (size_t i = 0; i < node->n_inputs && results[0] == LAM_NO_VALUE; i++)
        if (lam_has_planes(g, x[i])) results[0] = lam_complex_function(g, f, type, x);
    if (results[0] != LAM_NO_VALUE) return;
    if (f == LAM_FN_POWER && lam_is_exact(type->dtype)) check_exponent(g, node->inputs[1]);
    results[0] = lam_node_convert(g, as_map(g, node), type->dtype);
}

#define INPUTS_0 LAM_NO_INPUTS
#define INPUTS_1 LAM_INPUTS(1, "x")
#define INPUTS_2 LAM_INPUTS(2, "a", "b")
#define INPUTS_3 LAM_INPUTS(3, "condition", "a", "b")
#define ROW(id, name, arity, cost, traits, summary, ...)                                           \
    [id] = {                                                                                       \
        .about = {name, summary, INPUTS_##arity, .n_outputs = 1},                                  \
        .relate = relate,                                                                          \
        .expand = expand,                                                                          \
        .is_elementwise = true,                                                                    \
        .keeps_weak_range = LAM_FN_GIVES_TRUTH & (traits) || (id) == LAM_FN_DIVIDE,                \
    },

const lam_rules lam_elementwise_ops[LAM_FUNCTIONS] = {LAM_FUNCTION_TABLE(ROW)};

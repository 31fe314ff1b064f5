/* NumPy's elementwise functions. Maps compute in float32 or float64, so this is mostly about how
 * the other dtypes get there and back without loss. */
#include <math.h>

#include "graph/relation.h"
#include "ops/algebra.h"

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
    if (promoted == LAM_NO_DTYPE || !lam_is_exact(promoted)) return promoted;
    if (lam_has_trait(f, LAM_FN_GIVES_DOUBLE)) return LAM_FLOAT64;
    return lam_has_trait(f, LAM_FN_GIVES_FLOAT) ? lam_float_for_inputs(r) : promoted;
}

static void relate(lam_relation *r)
{
    const lam_function f = function_of(r->node);
    const size_t first = f == LAM_FN_WHERE;
    const lam_dtype promoted = lam_promote_inputs(r, first);
    if (lam_is_complex(lam_promote_inputs(r, 0)) && !lam_has_trait(f, LAM_FN_IS_RING))
        lam_graph_fail(r->g, LAM_ERR_DTYPE,
                       "complex values can only be added, subtracted and multiplied");
    if (promoted == LAM_BOOL && (f == LAM_FN_NEGATIVE || f == LAM_FN_SUBTRACT))
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "does not take bool; use astype, or ~ and !=");
    lam_relate_cores(r, "->");
    lam_relate_promotion(r, lam_has_trait(f, LAM_FN_GIVES_TRUTH) ? r->node->n_inputs : first,
                         result_dtype(r, f, promoted));
}

static lam_value by_contraction(lam_graph *g, lam_function f, const lam_type *type,
                                const lam_value *args)
{
    const lam_term term = lam_plain_term(type->rank);
    lam_contract_attrs attrs = {*type, {1, 0}, {1, 0}, term, term, term, false};
    lam_value a = lam_node_fit(g, args[0], type), b = a;
    if (f != LAM_FN_NEGATIVE) b = lam_node_fit(g, args[1], type);
    if (f == LAM_FN_MULTIPLY) return lam_node_contract(g, a, b, LAM_NO_VALUE, &attrs);
    if (f != LAM_FN_ADD) attrs.alpha.value = -1;
    return lam_node_contract(g, b, LAM_NO_VALUE, f == LAM_FN_NEGATIVE ? LAM_NO_VALUE : a, &attrs);
}

/* A float64 with the sign of a - b. Integers that round to one float64 are close enough for their
 * wrapped difference to be the true one. */
static lam_value wide_difference(lam_graph *g, lam_value a, lam_value b)
{
    lam_value rough =
        minus(g, lam_node_convert(g, a, LAM_FLOAT64), lam_node_convert(g, b, LAM_FLOAT64));
    lam_value wrapped =
        minus(g, lam_node_convert(g, a, LAM_INT64), lam_node_convert(g, b, LAM_INT64));
    return where(g, rough, rough, lam_node_convert(g, wrapped, LAM_FLOAT64));
}

static bool is_wide_integer(const lam_graph *g, lam_value x)
{
    const lam_dtype dtype = lam_value_type(g, x)->dtype;
    return dtype == LAM_INT64 || dtype == LAM_UINT64;
}

/* For 64-bit integers, which no float holds. LAM_NO_VALUE if a float serves all the same. */
static lam_value for_wide_integers(lam_graph *g, lam_function f, const lam_type *type,
                                   const lam_value *args)
{
    if (lam_has_trait(f, LAM_FN_IS_COMPARISON)) {
        lam_value difference = wide_difference(g, args[0], args[1]);
        return combine(g, f, difference, number(g, difference, 0));
    }
    if (!lam_is_exact(type->dtype)) return LAM_NO_VALUE;
    switch (f) {
    case LAM_FN_ABS: return times(g, args[0], apply(g, LAM_FN_SIGN, args[0]));
    case LAM_FN_MAXIMUM:
        return where(g, combine(g, LAM_FN_GREATER, args[0], args[1]), args[0], args[1]);
    case LAM_FN_MINIMUM:
        return where(g, combine(g, LAM_FN_LESS, args[0], args[1]), args[0], args[1]);
    case LAM_FN_WHERE:
        return plus(g, args[2],
                    times(g, lam_node_convert(g, args[0], LAM_BOOL), minus(g, args[1], args[2])));
    default: return LAM_NO_VALUE;
    }
}

/* The powers that are quicker, or that an integer can take. LAM_NO_VALUE for any other. */
static lam_value simple_power(lam_graph *g, const lam_type *type, const lam_value *args)
{
    double exponent;
    if (!lam_is_number(g, args[1], &exponent)) return LAM_NO_VALUE;
    const bool is_exact = lam_is_exact(type->dtype);
    if (!is_exact && !lam_is_lane_dtype(type->dtype)) return LAM_NO_VALUE;
    lam_value base = lam_node_convert(g, args[0], type->dtype), power = LAM_NO_VALUE;
    if (exponent == 0) return lam_node_fill(g, type, 1);
    if (exponent == 0.5) power = apply(g, LAM_FN_SQRT, base);
    if (lam_is_whole(exponent) && (is_exact ? exponent > 0 : fabs(exponent) <= 4)) {
        if (exponent < 0) base = reciprocal(g, base);
        for (int64_t left = (int64_t)fabs(exponent); left; left /= 2) {
            if (left % 2) power = power == LAM_NO_VALUE ? base : times(g, power, base);
            if (left > 1) base = times(g, base, base);
        }
    }
    return power == LAM_NO_VALUE ? power : lam_node_broadcast(g, power, type);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_function f = function_of(node);
    const lam_type *type = &node->types[0];
    const lam_value *given = node->inputs;
    if (lam_has_trait(f, LAM_FN_IS_RING) && lam_facts(type->dtype)->kind != LAM_KIND_FLOAT) {
        results[0] = by_contraction(g, f, type, given);
        return;
    }
    if (lam_has_trait(f, LAM_FN_KEEPS_INTEGERS) && lam_is_exact(type->dtype)) {
        results[0] = given[0];
        return;
    }

    /* The narrowest float that holds every argument. A condition need only stay nonzero. */
    lam_type real = lam_tidy_type(type, lam_dtype_promote(type->dtype, LAM_FLOAT32));
    bool all_exact = true, any_wide = false;
    for (size_t i = f == LAM_FN_WHERE; i < node->n_inputs; i++) {
        real.dtype = lam_dtype_promote(real.dtype, type->dtype == LAM_BOOL
                                                       ? lam_computed_dtype(g, given[i])
                                                       : lam_value_type(g, given[i])->dtype);
        all_exact &= lam_is_exact(lam_value_type(g, given[i])->dtype);
        any_wide |= is_wide_integer(g, given[i]);
    }
    any_wide |= type->dtype == LAM_INT64;

    results[0] = f == LAM_FN_POWER       ? simple_power(g, type, given)
                 : all_exact && any_wide ? for_wide_integers(g, f, type, given)
                                         : LAM_NO_VALUE;
    if (results[0] != LAM_NO_VALUE) return;
    if (f == LAM_FN_POWER && lam_is_exact(type->dtype))
        lam_graph_fail(g, LAM_ERR_DTYPE,
                       "an integer takes only a constant power, not below 0; use astype first");

    lam_value args[LAM_REGION_MAX_ARGS] = {0};
    for (size_t i = 0; i < node->n_inputs; i++) args[i] = given[i];
    if (f == LAM_FN_WHERE && lam_value_type(g, args[0])->dtype != real.dtype)
        args[0] = lam_node_convert(g, args[0], LAM_BOOL);
    lam_value result = lam_node_map(g, f, &real, args);
    /* The magnitude of the least integer wraps, which only a conversion between integers does. */
    if (f == LAM_FN_ABS && lam_facts(type->dtype)->kind == LAM_KIND_SIGNED)
        result = lam_node_convert(g, result, LAM_INT64);
    results[0] = lam_node_convert(g, result, type->dtype);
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

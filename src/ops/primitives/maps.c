/* The primitives that work entry by entry: constants, functions and conversions. */
#include <math.h>

#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

static const lam_field constant_fields[] = {
    {LAM_FIELD("result", lam_constant_attrs, result)},
    {LAM_FIELD("data", lam_constant_attrs, data)},
};

const lam_rules lam_constant_primitive = {
    .about = {.name = "constant", .n_outputs = 1},
    .infer = lam_infer_stated,
    .print = lam_print_constant,
    LAM_SCHEMA(lam_constant_attrs, constant_fields),
};

lam_value lam_node_constant(lam_graph *g, const lam_type *type, const void *data)
{
    const lam_constant_attrs attrs = {lam_tidy_type(type, type->dtype), data};
    return lam_node_of(g, &lam_constant_primitive, NULL, 0, &attrs);
}

lam_value lam_node_fill(lam_graph *g, const lam_type *type, double number)
{
    const lam_map_attrs attrs = {lam_tidy_type(type, type->dtype), LAM_FN_NUMBER,
                                 type->dtype == LAM_FLOAT32 ? (float)number : number};
    return lam_node_of(g, &lam_map_primitive, NULL, 0, &attrs);
}

const lam_node *lam_mapped_by(const lam_graph *g, lam_value x, lam_function function)
{
    const lam_node *map = lam_made_by(g, x, &lam_map_primitive);
    return map && ((const lam_map_attrs *)map->attrs)->function == function ? map : NULL;
}

bool lam_is_mapped_with(const lam_graph *g, lam_value x, unsigned trait)
{
    const lam_node *map = lam_made_by(g, x, &lam_map_primitive);
    return map && lam_has_trait(((const lam_map_attrs *)map->attrs)->function, trait);
}

lam_value lam_missing_rule(lam_graph *g, lam_function function, const char *what)
{
    lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s has no %s", lam_functions[function].name, what);
    return LAM_NO_VALUE;
}

bool lam_is_number(const lam_graph *g, lam_value x, double *number)
{
    const lam_node *fill = lam_mapped_by(g, x, LAM_FN_NUMBER);
    if (fill) *number = ((const lam_map_attrs *)fill->attrs)->number;
    const lam_node *constant = lam_made_by(g, x, &lam_constant_primitive);
    if (!constant || lam_type_elements(lam_value_type(g, x)) != 1) return fill;

    const lam_constant_attrs *attrs = constant->attrs;
    switch (attrs->result.dtype) {
    case LAM_FLOAT32: *number = *(const float *)attrs->data; return true;
    case LAM_FLOAT64: *number = *(const double *)attrs->data; return true;
    case LAM_INT64: *number = (double)*(const int64_t *)attrs->data; return fabs(*number) < 0x1p53;
    default: return false;
    }
}

bool lam_repeats_along(const lam_graph *g, lam_value x, int axis)
{
    double number;
    const lam_node *view = lam_made_by(g, x, &lam_view_primitive);
    return view ? !lam_view_runs_along(view->attrs, lam_value_type(g, view->inputs[0]), axis)
                : lam_is_number(g, x, &number);
}

static bool is_flat(const lam_node *node)
{
    return lam_has_trait(((const lam_map_attrs *)node->attrs)->function, LAM_FN_IS_FLAT);
}

static const char *name_of_function(int64_t function)
{
    return lam_functions[function].name;
}

static const lam_field map_fields[] = {
    {LAM_FIELD("result", lam_map_attrs, result)},
    {LAM_FIELD("function", lam_map_attrs, function), .name_of = name_of_function},
    {LAM_FIELD("number", lam_map_attrs, number)},
};

static bool is_root(const lam_node *node)
{
    return lam_has_trait(((const lam_map_attrs *)node->attrs)->function, LAM_FN_IS_SINGULAR);
}

static const char *verify_map(const lam_graph *g, const lam_node *node)
{
    for (size_t i = 0; i < node->n_inputs; i++)
        if (!lam_types_agree(lam_value_type(g, node->inputs[i]), node->attrs))
            return "an input does not have the result's type";
    return NULL;
}

const lam_rules lam_map_primitive = {
    .about = {.name = "map", .n_outputs = 1},
    .batch = lam_batch_stated,
    .infer = lam_infer_stated,
    .gradient = lam_map_gradient,
    .tangent = lam_map_tangent,
    .needs = lam_map_needs,
    .is_flat = is_flat,
    .is_root = is_root,
    .verify = verify_map,
    .print = lam_print_map,
    LAM_SCHEMA(lam_map_attrs, map_fields),
};

/* If one factor is 1, gives the other. If one is a finite number other than 0, turns mul_no_nan
 * into a plain product. */
static lam_value simplify_product(const lam_graph *g, lam_function *function, const lam_value *args)
{
    for (int i = 0; i < 2; i++) {
        double factor;
        if (!lam_is_number(g, args[i], &factor) || !isnormal(factor)) continue;
        if (factor == 1) return args[1 - i];
        *function = LAM_FN_MULTIPLY;
    }
    return LAM_NO_VALUE;
}

lam_value lam_node_fit(lam_graph *g, lam_value x, const lam_type *type)
{
    return lam_node_broadcast(g, lam_node_convert(g, x, type->dtype), type);
}

lam_value lam_node_map(lam_graph *g, lam_function function, const lam_type *type,
                       const lam_value *args)
{
    lam_value fitted[LAM_REGION_MAX_ARGS] = {0};
    for (int i = 0; i < LAM_REGION_MAX_ARGS && i < lam_functions[function].arity; i++)
        fitted[i] = lam_node_fit(g, args[i], type);
    if (function == LAM_FN_MULTIPLY || function == LAM_FN_MUL_NO_NAN) {
        lam_value factor = simplify_product(g, &function, fitted);
        if (factor != LAM_NO_VALUE) return factor;
    }
    const lam_map_attrs attrs = {lam_tidy_type(type, type->dtype), function, 0};
    return lam_node_of(g, &lam_map_primitive, fitted, lam_functions[function].arity, &attrs);
}

const lam_rules lam_convert_primitive = {
    .about = {.name = "convert", .n_outputs = 1},
    .batch = lam_batch_convert,
    .infer = lam_infer_stated,
    .gradient = lam_pass_gradient,
    .tangent = lam_pass_tangents,
    .schema = &lam_type_schema,
    .moves_entries = true,
};

static bool is_truth(const lam_graph *g, lam_value x)
{
    return lam_is_mapped_with(g, x, LAM_FN_GIVES_TRUTH);
}

lam_dtype lam_computed_dtype(const lam_graph *g, lam_value x)
{
    const lam_dtype dtype = lam_value_type(g, x)->dtype;
    const lam_node *source = dtype == LAM_BOOL ? lam_made_by(g, x, &lam_convert_primitive) : NULL;
    if (!source || !is_truth(g, source->inputs[0])) return dtype;
    const lam_dtype computed = lam_value_type(g, source->inputs[0])->dtype;
    return lam_is_exact(computed) ? dtype : computed;
}

/* Whether lam_node_fill can make x in that dtype: exactly, or rounded to float32 or float64. */
static bool holds_exactly(lam_dtype dtype, double x)
{
    if (lam_is_lane_dtype(dtype)) return true;
    if (!lam_is_whole(x)) return false;
    if (!lam_is_integer(dtype)) return x >= 0 && x <= (dtype == LAM_BOOL ? 1 : INT8_MAX);
    const bool is_signed = lam_facts(dtype)->kind == LAM_KIND_SIGNED;
    const double end = ldexp(1, 8 * lam_facts(dtype)->size - is_signed);
    return x >= (is_signed ? -end : 0) && x < end;
}

/* To or from a complex dtype. The primitive only goes from one of those to the other. */
static lam_value convert_planes(lam_graph *g, lam_value x, lam_dtype dtype)
{
    const lam_type to = lam_tidy_type(lam_value_type(g, x), dtype);
    if (!lam_has_planes(g, x)) return lam_node_interleave(g, (lam_planes){x, LAM_NO_VALUE}, &to);
    const bool is_planar = lam_made_by(g, x, &lam_complex_primitive) || lam_type_elements(&to) == 1;
    if (lam_is_complex(dtype) && !is_planar)
        return lam_node_of(g, &lam_convert_primitive, &x, 1, &to);

    const lam_value planes[LAM_REGION_MAX_ARGS] = {lam_node_real(g, x), lam_node_imag(g, x)};
    if (lam_is_complex(dtype))
        return lam_node_interleave(g, (lam_planes){planes[0], planes[1]}, &to);
    if (dtype != LAM_BOOL) return lam_node_convert(g, planes[0], dtype);
    return lam_node_convert(g, lam_node_map(g, LAM_FN_OR, lam_value_type(g, planes[0]), planes),
                            dtype);
}

lam_value lam_node_convert(lam_graph *g, lam_value x, lam_dtype dtype)
{
    const lam_type *from = lam_value_type(g, x);
    if (from->dtype == dtype) return x;
    if (lam_is_complex(from->dtype) || lam_is_complex(dtype)) return convert_planes(g, x, dtype);
    lam_type to = lam_tidy_type(from, dtype);
    double value;
    if (lam_is_number(g, x, &value) && holds_exactly(dtype, value))
        return lam_node_fill(g, &to, value);

    /* Maps give and take truth as numbers, so a bool that is only passed on is never made. */
    const lam_node *source = lam_made_by(g, x, &lam_convert_primitive);
    if (source && is_truth(g, source->inputs[0])) {
        x = source->inputs[0];
        if (lam_value_type(g, x)->dtype == dtype) return x;
    } else if (dtype == LAM_BOOL && !lam_is_exact(from->dtype) && !is_truth(g, x)) {
        lam_type real = lam_tidy_type(from, lam_facts(from->dtype)->accumulator);
        const lam_value args[LAM_REGION_MAX_ARGS] = {x, lam_node_fill(g, &real, 0)};
        x = lam_node_map(g, LAM_FN_NOT_EQUAL, &real, args);
    }
    return lam_node_of(g, &lam_convert_primitive, &x, 1, &to);
}

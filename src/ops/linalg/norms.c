/* Norms of vectors and of matrices. None overflows or underflows unless its result does, and the
 * gradient of each is 0 at 0. */
#include <string.h>

#include "ops/array/reductions.h"
#include "ops/linalg/batched.h"

/* The norm of the vectors x / unit, whose powers are in range. */
typedef struct scaled_norm {
    lam_value x, norm, unit;
} scaled_norm;

/* A first sum of the plain squares shows whether they are out of range. The unit is a power of two,
 * and ordinarily 1: so the result has the bits of the plain formula, and no subnormal number is
 * made on the way. */
static scaled_norm euclidean_norm(lam_graph *g, lam_value x, uint64_t axes)
{
    const lam_value plain = lam_sum_along(g, squared_magnitude(g, stop_gradient(g, x)), axes);
    const bool is_wide = lam_value_type(g, plain)->dtype == LAM_FLOAT64;
    const double tiny = is_wide ? 0x1p-900 : 0x1p-80, huge = is_wide ? 0x1p600 : 0x1p90;
    const lam_value if_finite = where(g, combine(g, LAM_FN_LESS, plain, number(g, plain, tiny)),
                                      number(g, plain, huge), number(g, plain, 1));
    const lam_value factor = where(g, combine(g, LAM_FN_LESS, plain, number(g, plain, INFINITY)),
                                   if_finite, number(g, plain, 1 / huge));
    x = times(g, x, factor);
    return (scaled_norm){x, apply(g, LAM_FN_SQRT, lam_sum_along(g, squared_magnitude(g, x), axes)),
                         reciprocal(g, factor)};
}

/* The unit is the magnitude whose power is the largest. */
static scaled_norm power_norm(lam_graph *g, lam_value x, uint64_t axes, double order)
{
    lam_value unit = number(g, x, 1);
    if (lam_type_elements(lam_value_type(g, x)) > 0) {
        const lam_value leading = lam_fold_lines(g, order > 0 ? LAM_FN_MAXIMUM : LAM_FN_MINIMUM,
                                                 magnitude(g, stop_gradient(g, x)), axes);
        unit = where(g, combine(g, LAM_FN_AND, leading, is_finite(g, leading)), leading, unit);
    }
    x = over(g, x, unit);
    const lam_value sum =
        lam_sum_along(g, combine(g, LAM_FN_POWER, magnitude(g, x), number(g, x, order)), axes);
    return (scaled_norm){x, combine(g, LAM_FN_POWER, sum, number(g, x, 1 / order)), unit};
}

/* With u = x / norm, the slope is u |u|^(p - 2). That needs no unit, and so cannot leave the range.
 * It is 0 where x is; its own slope there is right, or else not finite. */
static lam_value smooth_norm(lam_graph *g, lam_value x, uint64_t axes, double order)
{
    if (order != 2 && lam_has_planes(g, x)) x = magnitude(g, x);
    const scaled_norm s = order == 2 ? euclidean_norm(g, x, axes) : power_norm(g, x, axes, order);
    const lam_value norm = times(g, s.norm, s.unit);
    if (g->status != LAM_OK || !g->values[x].varies) return norm;
    lam_value slope = mul_no_nan(g, reciprocal(g, s.norm), s.x);
    if (order != 2)
        slope = mul_no_nan(
            g, combine(g, LAM_FN_POWER, magnitude(g, slope), number(g, x, order - 2)), slope);
    return lam_node_with_slope(g, norm, x, lam_node_conj(g, slope));
}

static const lam_param_info vector_params[] = {
    {LAM_AXES},
    {LAM_KEEPDIMS},
    {"ord", LAM_PARAM_REAL, {.real = 2}, "the power; or inf, -inf, or 0 for a count of nonzeros"},
};

static double order_of(const lam_node *node)
{
    return lam_attr_at(node, LAM_OWN_PARAM)->scalar.value;
}

static void relate_vector_norm(lam_relation *r)
{
    if (isnan(order_of(r->node))) lam_graph_fail(r->g, LAM_ERR_ARGUMENT, "ord is NaN");
    lam_relate_reduction(r);
}

static void expand_vector_norm(lam_graph *g, const lam_node *node, lam_value *results)
{
    const double order = order_of(node);
    const uint64_t axes = lam_reduced_axes(g, node);
    const lam_value x = lam_working_input(g, node);
    lam_value norm;
    if (order == 0) {
        norm = lam_node_of(g, &lam_op_count_nonzero, &x, 1, node->attrs);
    } else if (order == 1 || (order == INFINITY && lam_type_elements(lam_value_type(g, x)) == 0)) {
        norm = lam_sum_along(g, magnitude(g, x), axes);
    } else if (isinf(order)) {
        norm = magnitude(g, x);
        norm = lam_node_of(g, order > 0 ? &lam_op_max : &lam_op_min, &norm, 1, node->attrs);
    } else {
        norm = smooth_norm(g, x, axes, order);
    }
    results[0] = lam_as_result(g, node, norm);
}

const lam_rules lam_op_vector_norm = {
    .about = {"vector_norm", "norm of the entries over axes", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(vector_params)},
    .relate = relate_vector_norm,
    .expand = expand_vector_norm,
    .detail = &(const lam_reduction){LAM_GIVES_FLOAT, .takes_complex = true, .gives_real = true},
    .has_fixed_reals = true,
};

/* Each norm of a matrix is a norm of some numbers. */
typedef struct matrix_order {
    const char *name;
    enum { OF_ENTRIES, OF_COLUMN_SUMS, OF_ROW_SUMS, OF_SINGULAR_VALUES } of;
    double order;
} matrix_order;

static const matrix_order matrix_orders[] = {
    {"fro", OF_ENTRIES, 2},
    {"nuc", OF_SINGULAR_VALUES, 1},
    {"2", OF_SINGULAR_VALUES, INFINITY},
    {"-2", OF_SINGULAR_VALUES, -INFINITY},
    {"1", OF_COLUMN_SUMS, INFINITY},
    {"-1", OF_COLUMN_SUMS, -INFINITY},
    {"inf", OF_ROW_SUMS, INFINITY},
    {"-inf", OF_ROW_SUMS, -INFINITY},
};

#define MATRIX_ORDERS "fro, nuc, 1, -1, 2, -2, inf or -inf"

static const lam_param_info matrix_params[] = {
    {"ord", LAM_PARAM_TEXT, {.text = "fro"}, MATRIX_ORDERS},
};

static const matrix_order *read_matrix_order(lam_graph *g, const lam_node *node)
{
    const char *name = lam_attr_at(node, 0)->text;
    for (size_t i = 0; i < LAM_COUNT(matrix_orders); i++)
        if (strcmp(name, matrix_orders[i].name) == 0) return &matrix_orders[i];
    lam_graph_fail(g, LAM_ERR_ARGUMENT, "ord is '%.40s', but must be " MATRIX_ORDERS, name);
    return matrix_orders;
}

static lam_status infer_matrix_norm(lam_graph *g, const lam_node *node, lam_type *results)
{
    read_matrix_order(g, node);
    if (g->status != LAM_OK) return g->status;
    return lam_infer_batched(g, node, (const char *[]){"mn"}, &LAM_NUMBER, results);
}

static lam_value norm_along(lam_graph *g, lam_value x, const int64_t *axes, size_t count,
                            double order)
{
    const lam_attr attrs[] = {{.list = {axes, count}}, {false}, {.scalar = {order, 0}}};
    return lam_node_of(g, &lam_op_vector_norm, &x, 1, attrs);
}

/* Only a singular value decomposition can fail. */
static void expand_matrix_norm(lam_graph *g, const lam_node *node, lam_value *results)
{
    static const int64_t last_axes[] = {-1, -2};
    const matrix_order *how = read_matrix_order(g, node);
    lam_value made[] = {lam_real_input(g, node, 0), lam_node_fill(g, &node->types[1], 0)};
    const lam_value a = made[0];
    if (how->of == OF_SINGULAR_VALUES)
        lam_node_all(g, &lam_op_svdvals, &a, 1, NULL, made);
    else if (how->of != OF_ENTRIES)
        made[0] = norm_along(g, a, last_axes + (how->of == OF_COLUMN_SUMS), 1, 1);
    results[0] = norm_along(g, made[0], last_axes, how->of == OF_ENTRIES ? 2 : 1, how->order);
    results[1] = made[1];
}

const lam_rules lam_op_matrix_norm = {
    .about = {"matrix_norm", "norm of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(matrix_params), .failure = lam_not_finite},
    .infer = infer_matrix_norm,
    .cores = "mn->",
    .expand = expand_matrix_norm,
    .real_results = 1 << 0,
};

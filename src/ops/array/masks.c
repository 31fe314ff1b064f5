/* Tensors that follow from the positions of their entries: ranges, triangles, identities and zeros.
 */
#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"

lam_value lam_node_positions(lam_graph *g, int64_t count, lam_dtype dtype)
{
    const lam_type real = {lam_is_lane_dtype(dtype) ? dtype : LAM_FLOAT64, 1, {count}};
    return lam_node_convert(g, lam_node_map(g, LAM_FN_COLUMN, &real, NULL), dtype);
}

/* Compares each entry's column - row with `offset`. It counts in the dtype of `like`, so that it
 * fuses with the work on that, unless float32 cannot count so far. */
static lam_value mask_of(lam_graph *g, const lam_type *like, lam_function comparison,
                         int64_t offset)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const int64_t rows = like->shape[like->rank - 2], cols = like->shape[like->rank - 1];
    const bool is_wide =
        lam_real_dtype(like->dtype) == LAM_FLOAT64 || rows + cols > 1 << FLT_MANT_DIG;
    const lam_dtype dtype = is_wide ? LAM_FLOAT64 : LAM_FLOAT32;
    lam_value row = lam_node_positions(g, rows, dtype), col = lam_node_positions(g, cols, dtype);
    offset = lam_min(lam_max(offset, -rows), cols);
    if (offset) row = plus(g, row, number(g, row, (double)offset));
    return combine(g, comparison, col, as_column(g, row));
}

lam_value lam_node_mask(lam_graph *g, lam_value like, lam_function comparison, int64_t offset)
{
    return mask_of(g, lam_value_type(g, like), comparison, offset);
}

static const lam_param_info offset_param[] = {
    {"k", LAM_PARAM_INTEGER, {.integer = 0}, "column less row, of the last diagonal that is kept"},
};

static void relate_triangle(lam_relation *r)
{
    lam_relate_dtypes(r, r->in, r->out);
    lam_relate_cores(r, "mn->mn");
}

static void expand_triangle(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value x = node->inputs[0];
    const lam_function *comparison = node->op->detail;
    lam_value kept = lam_node_mask(g, x, *comparison, lam_attr_at(node, 0)->integer);
    results[0] = where(g, kept, x, number(g, x, 0));
}

const lam_rules lam_op_tril = {
    .about = {"tril", "each matrix, with zeros above a diagonal", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(offset_param)},
    .relate = relate_triangle,
    .expand = expand_triangle,
    .detail = &(const lam_function){LAM_FN_LESS_EQUAL},
};

const lam_rules lam_op_triu = {
    .about = {"triu", "each matrix, with zeros below a diagonal", LAM_INPUTS(1, "x"),
              .n_outputs = 1, LAM_PARAMS(offset_param)},
    .relate = relate_triangle,
    .expand = expand_triangle,
    .detail = &(const lam_function){LAM_FN_GREATER_EQUAL},
};

enum { ROWS, COLUMNS, OFFSET, DTYPE };
static const lam_param_info eye_params[] = {
    {"rows", LAM_PARAM_INTEGER, {.integer = 0}, "how many"},
    {"columns", LAM_PARAM_INTEGER, {.integer = -1}, "how many; if -1, as many as the rows"},
    {"k", LAM_PARAM_INTEGER, {.integer = 0}, "column less row, of the ones"},
    {"dtype", LAM_PARAM_TEXT, {.text = "float64"}, "such as float32"},
};

static lam_status infer_eye(lam_graph *g, const lam_node *node, lam_type *results)
{
    const int64_t rows = lam_attr_at(node, ROWS)->integer,
                  cols = lam_attr_at(node, COLUMNS)->integer;
    results[0] = (lam_type){
        lam_read_dtype(g, lam_attr_at(node, DTYPE)->text), 2, {rows, cols == -1 ? rows : cols}};
    return g->status != LAM_OK ? g->status : lam_type_check(g->arena->ctx, results, "the result");
}

static void expand_eye(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value ones = mask_of(g, node->types, LAM_FN_EQUAL, lam_attr_at(node, OFFSET)->integer);
    results[0] = lam_node_convert(g, ones, node->types->dtype);
}

/* It stays whole until gradients are taken, so that they can tell a diagonal matrix. */
const lam_rules lam_op_eye = {
    .about = {"eye", "ones on a diagonal, and zeros elsewhere", LAM_NO_INPUTS, .n_outputs = 1,
              LAM_PARAMS(eye_params)},
    .infer = infer_eye,
    .expand = expand_eye,
    .gradient = lam_no_gradient,
    .tangent = lam_no_tangent,
};

static const lam_param_info arange_params[] = {
    {"stop", LAM_PARAM_INTEGER, {.integer = 0}, "how many numbers"},
    {"dtype", LAM_PARAM_TEXT, {.text = "int64"}, "such as float32"},
};

static lam_status infer_arange(lam_graph *g, const lam_node *node, lam_type *results)
{
    results[0] = (lam_type){
        lam_read_dtype(g, lam_attr_at(node, 1)->text), 1, {lam_attr_at(node, 0)->integer}};
    return g->status != LAM_OK ? g->status : lam_type_check(g->arena->ctx, results, "the result");
}

static void expand_arange(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_positions(g, node->types->shape[0], node->types->dtype);
}

const lam_rules lam_op_arange = {
    .about = {"arange", "0, 1, 2 and so on", LAM_NO_INPUTS, .n_outputs = 1,
              LAM_PARAMS(arange_params)},
    .infer = infer_arange,
    .expand = expand_arange,
};

static void expand_zeros(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_fill(g, node->types, 0);
}

const lam_rules lam_op_zeros_like = {
    .about = {"zeros_like", "zeros, with the shape and the dtype of x", LAM_INPUTS(1, "x"),
              .n_outputs = 1},
    .relate = lam_relate_same,
    .expand = expand_zeros,
};

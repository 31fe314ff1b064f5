/* Looking values up in a table: searchsorted and isin. A short table is compared with whole, and a
 * long one is bisected. */
#include "ops/array/reductions.h"
#include "ops/axes.h"

/* The result has the shape of input `values`, and that dtype. */
static void relate_lookup(lam_relation *r, int values, lam_dtype dtype)
{
    for (size_t i = 0; i < 2; i++)
        if (lam_is_complex(r->in[i].dtype))
            lam_graph_fail(r->g, LAM_ERR_DTYPE, "%s is %s, but must be real",
                           lam_input_name(&r->node->op->about, i).text,
                           lam_dtype_name(r->in[i].dtype));
    lam_relate_shapes(r, &r->in[values], r->out);
    lam_relate_promotion(r, 2, dtype);
}

/* The indices are known to be in range. */
static lam_value looked_up(lam_graph *g, lam_value table, lam_value indices)
{
    const lam_origin origin = g->origin;
    g->origin.checks = false;
    const lam_value entries =
        lam_node_of(g, &lam_op_take, (lam_value[]){table, indices}, 2, &(lam_attr){0});
    g->origin = origin;
    return entries;
}

/* `op` is a reduction, of comparisons with a table along the last axis. */
static lam_value over_table(lam_graph *g, const lam_rules *op, lam_value comparisons)
{
    static const int64_t last = -1;
    return lam_node_of(g, op, &comparisons, 1, (lam_attr[]){{.list = {&last, 1}}, {false}});
}

static lam_value or_is_nan(lam_graph *g, lam_value truth, lam_value x)
{
    if (lam_is_exact(lam_value_type(g, x)->dtype)) return truth;
    return combine(g, LAM_FN_OR, truth, apply(g, LAM_FN_ISNAN, x));
}

/* Whether x goes after an entry of the table, where NaN is above every number. */
static lam_value goes_after(lam_graph *g, lam_value x, lam_value entry, bool passes_equals)
{
    if (passes_equals) return or_is_nan(g, combine(g, LAM_FN_GREATER_EQUAL, x, entry), x);
    return apply(g, LAM_FN_NOT, or_is_nan(g, combine(g, LAM_FN_LESS_EQUAL, x, entry), entry));
}

/* How many entries of a sorted table each entry of x goes after. */
static lam_value count_passed(lam_graph *g, lam_value table, lam_value x, bool passes_equals)
{
    const int64_t length = lam_extent_of(g, table, 0);
    if (length <= LAM_SHORT_LINE)
        return over_table(g, &lam_op_count_nonzero,
                          goes_after(g, as_column(g, x), table, passes_equals));

    /* The answer lies between `passed` and `passed + open`. */
    lam_value passed = lam_node_fill(g, &(lam_type){.dtype = LAM_INT64}, 0);
    for (int64_t open = length, step; open > 0; open -= step) {
        step = lam_ceil_div(open, 2);
        const lam_value probe = plus(g, passed, number(g, passed, (double)(step - 1)));
        const lam_value entry =
            open == length ? lam_node_select(g, table, 0, step - 1) : looked_up(g, table, probe);
        passed = where(g, goes_after(g, x, entry, passes_equals),
                       plus(g, passed, number(g, passed, (double)step)), passed);
    }
    return passed;
}

static const lam_param_info search_params[] = {
    {LAM_FLAG("right", false, "go after equal entries, and not before them")},
};

static void relate_searchsorted(lam_relation *r)
{
    if (r->in->rank != LAM_UNKNOWN && r->in->rank != 1)
        lam_graph_fail(r->g, LAM_ERR_SHAPE, "table is %s, but must have one axis",
                       lam_type_phrase(r->in).text);
    lam_relate_rank(r, r->in, 1, r->in);
    relate_lookup(r, 1, LAM_INT64);
}

static void expand_searchsorted(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = count_passed(g, node->inputs[0], node->inputs[1], lam_flag(node, 0));
}

const lam_rules lam_op_searchsorted = {
    .about = {"searchsorted", "where each entry of x would go in an ascending table",
              LAM_INPUTS(2, "table", "x"), .n_outputs = 1, LAM_PARAMS(search_params)},
    .relate = relate_searchsorted,
    .expand = expand_searchsorted,
    .inputs_apart = true,
};

static const lam_param_info isin_params[] = {{LAM_FLAG("invert", false, "whether it is not")}};

static void relate_isin(lam_relation *r)
{
    relate_lookup(r, 0, LAM_BOOL);
}

static void expand_isin(lam_graph *g, const lam_node *node, lam_value *results)
{
    const lam_value x = node->inputs[0];
    const int64_t length = lam_type_elements(lam_value_type(g, node->inputs[1]));
    lam_value table = lam_node_reshape(g, node->inputs[1], &(lam_type){.rank = 1, {length}}), found;
    if (length <= LAM_SHORT_LINE) {
        found = over_table(g, &lam_op_any, combine(g, LAM_FN_EQUAL, as_column(g, x), table));
    } else {
        table = stop_gradient(g, table);
        table = lam_node_of(g, &lam_op_sort, &table, 1, (lam_attr[]){{0}, {false}});
        const lam_value at = count_passed(g, lam_node_slice(g, table, 0, 0, length - 1), x, false);
        found = combine(g, LAM_FN_EQUAL, x, looked_up(g, table, at));
    }
    results[0] = lam_flag(node, 0) ? apply(g, LAM_FN_NOT, found) : found;
}

const lam_rules lam_op_isin = {
    .about = {"isin", "whether each entry of x is in a table", LAM_INPUTS(2, "x", "table"),
              .n_outputs = 1, LAM_PARAMS(isin_params)},
    .relate = relate_isin,
    .expand = expand_isin,
    .inputs_apart = true,
};

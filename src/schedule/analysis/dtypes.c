/* Integers and bool can be in a float32 region or in a float64 one. Each takes the dtype of the
 * work around it, so that it ends neither. */
#include "schedule/analysis/analysis.h"

/* `dtypes` is by value, and has LAM_NO_DTYPE where there is still a choice. */
static lam_dtype first_chosen(const lam_node *node, const lam_dtype *dtypes)
{
    for (lam_value value = node->output; value < node->output + node->n_results; value++)
        if (lam_is_lane_dtype(dtypes[value])) return dtypes[value];
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i] != LAM_NO_VALUE && lam_is_lane_dtype(dtypes[node->inputs[i]]))
            return dtypes[node->inputs[i]];
    return LAM_NO_DTYPE;
}

static void spread_forward(const lam_graph *g, const bool *needed, lam_dtype *dtypes)
{
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++) {
        const lam_dtype dtype = lam_is_needed(needed, node) ? first_chosen(node, dtypes) : 0;
        for (lam_value value = node->output; value < node->output + node->n_results; value++)
            if (!dtypes[value]) dtypes[value] = dtype;
    }
}

static void spread_backward(const lam_graph *g, const bool *needed, lam_dtype *dtypes)
{
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        const lam_dtype dtype = lam_is_needed(needed, node) ? first_chosen(node, dtypes) : 0;
        for (const lam_value *x = node->inputs; x < node->inputs + node->n_inputs; x++)
            if (*x != LAM_NO_VALUE && !dtypes[*x]) dtypes[*x] = dtype;
    }
}

const lam_dtype *lam_choose_region_dtypes(lam_graph *g, const bool *needed, lam_dtype otherwise)
{
    lam_dtype *dtypes = lam_graph_take(g, g->n_values, sizeof *dtypes);
    if (!dtypes) return NULL;
    if (!lam_is_lane_dtype(otherwise)) otherwise = LAM_FLOAT32;
    for (lam_value value = 0; value < g->n_values; value++) {
        const lam_dtype own = lam_real_dtype(lam_value_type(g, value)->dtype);
        dtypes[value] = lam_is_exact(own) ? LAM_NO_DTYPE : own;
        if (value >= g->n_inputs && needed[value] && lam_is_lane_dtype(own)) otherwise = own;
    }
    spread_forward(g, needed, dtypes);
    spread_backward(g, needed, dtypes);
    spread_forward(g, needed, dtypes);
    for (lam_value value = 0; value < g->n_values; value++)
        if (!dtypes[value]) dtypes[value] = otherwise;
    return dtypes;
}

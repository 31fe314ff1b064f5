/* astype, which converts a value to the dtype that it names. */
#include <string.h>

#include "graph/relation.h"
#include "ops/primitives.h"
#include "ops/table.h"

lam_dtype lam_read_dtype(lam_graph *g, const char *name)
{
    for (lam_dtype dtype = LAM_BOOL; lam_dtype_is_valid(dtype); dtype++)
        if (strcmp(name, lam_facts(dtype)->name) == 0) return dtype;
    lam_graph_fail(g, LAM_ERR_DTYPE, "no dtype is called '%.40s'", name);
    return LAM_FLOAT64;
}

static const lam_param_info astype_params[] = {
    {"dtype", LAM_PARAM_TEXT, {.text = NULL}, "such as float32"},
};

static void relate_astype(lam_relation *r)
{
    const lam_dtype dtype = lam_read_dtype(r->g, lam_attr_at(r->node, 0)->text);
    if (lam_is_complex(r->in->dtype) && !lam_is_complex(dtype))
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "x is %s, and %s would lose its imaginary part",
                       lam_dtype_name(r->in->dtype), lam_dtype_name(dtype));
    lam_relate_shapes(r, r->in, r->out);
    lam_relate_promotion(r, 1, dtype);
}

static void expand_astype(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_convert(g, node->inputs[0], node->types->dtype);
}

const lam_rules lam_op_astype = {
    .about = {"astype", "x in another dtype", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(astype_params)},
    .relate = relate_astype,
    .expand = expand_astype,
    .inputs_apart = true,
};

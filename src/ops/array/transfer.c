/* Moving a value between the host and the GPU: to_device, to_host, and their primitive. */
#include "graph/relation.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives.h"
#include "ops/table.h"

typedef struct transfer_attrs {
    lam_type result;
    int64_t site;
} transfer_attrs;

static lam_site destination(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)g, (void)result;
    return ((const transfer_attrs *)node->attrs)->site;
}

static const lam_field transfer_fields[] = {
    {LAM_FIELD("result", transfer_attrs, result)},
    {LAM_FIELD("site", transfer_attrs, site)},
};

/* lam_give sends the cotangent back to where x is. */
const lam_rules lam_transfer_primitive = {
    .about = {.name = "transfer", .n_outputs = 1},
    .batch = lam_batch_stated,
    .infer = lam_infer_stated,
    .gradient = lam_pass_gradient,
    .tangent = lam_linear_tangent,
    .site = destination,
    LAM_SCHEMA(transfer_attrs, transfer_fields),
    .moves_entries = true,
};

lam_value lam_node_transfer(lam_graph *g, lam_value x, lam_site site)
{
    if (g->status != LAM_OK || g->values[x].site == site) return x;
    const lam_type *type = lam_value_type(g, x);
    const transfer_attrs attrs = {lam_tidy_type(type, type->dtype), site};
    return lam_node_of(g, &lam_transfer_primitive, &x, 1, &attrs);
}

lam_value lam_brought_to(lam_graph *g, lam_value x, lam_site site)
{
    if (x == LAM_NO_VALUE || site == LAM_ANYWHERE || g->values[x].site == LAM_ANYWHERE) return x;
    return lam_node_transfer(g, x, site);
}

static lam_site site_in_row(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)g, (void)result;
    return *(const lam_site *)node->op->detail;
}

static void expand_transfer(lam_graph *g, const lam_node *node, lam_value *results)
{
    results[0] = lam_node_transfer(g, node->inputs[0], site_in_row(g, node, 0));
}

static const lam_param_info gpu_param[] = {{"gpu", LAM_PARAM_INTEGER, {.integer = 0}, "its index"}};

const lam_rules lam_op_to_device = {
    .about = {"to_device", "x, on a GPU", LAM_INPUTS(1, "x"), .n_outputs = 1,
              LAM_PARAMS(gpu_param)},
    .relate = lam_relate_same,
    .expand = expand_transfer,
    .site = site_in_row,
    .detail = &(const lam_site){LAM_ON_GPU},
    .changes_site = true,
};

const lam_rules lam_op_to_host = {
    .about = {"to_host", "x, on the host", LAM_INPUTS(1, "x"), .n_outputs = 1},
    .relate = lam_relate_same,
    .expand = expand_transfer,
    .site = site_in_row,
    .detail = &(const lam_site){LAM_ON_HOST},
    .changes_site = true,
};

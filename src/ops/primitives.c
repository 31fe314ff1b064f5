#include "ops/primitives.h"

/* For attributes that begin with the result's type. */
static lam_status infer_stated(lam_graph *g, const lam_node *node, lam_type *results)
{
    (void)g;
    results[0] = *(const lam_type *)node->attrs;
    return LAM_OK;
}

static lam_status infer_contract(lam_graph *g, const lam_node *node, lam_type *results)
{
    const lam_contract_attrs *attrs = node->attrs;
    results[0] = attrs->result;
    const lam_scalar factors[] = {attrs->alpha, attrs->beta};
    for (int i = 0; i < 2 && lam_is_exact(attrs->result.dtype); i++)
        if (!lam_is_whole(factors[i].value))
            return lam_fail(g->arena.ctx, LAM_ERR_DTYPE,
                            "the result is %s, so %s must be a whole number, not %g",
                            lam_dtype_name(attrs->result.dtype), i ? "beta" : "alpha",
                            factors[i].value);
    return LAM_OK;
}

const lam_rules lam_view_primitive = {
    .about = {.name = "view", .n_outputs = 1},
    .infer = infer_stated,
    .attrs_size = sizeof(lam_view_attrs),
};
const lam_rules lam_flatten_primitive = {
    .about = {.name = "flatten", .n_outputs = 1},
    .infer = infer_stated,
    .attrs_size = sizeof(lam_type),
};
const lam_rules lam_convert_primitive = {
    .about = {.name = "convert", .n_outputs = 1},
    .infer = infer_stated,
    .attrs_size = sizeof(lam_type),
};
const lam_rules lam_contract_primitive = {
    .about = {.name = "contract", .n_outputs = 1},
    .infer = infer_contract,
    .attrs_size = sizeof(lam_contract_attrs),
};

static lam_value add(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                     const void *attrs)
{
    lam_value result = LAM_NO_VALUE;
    lam_graph_add(g, &(lam_node){.op = op, .inputs = inputs, .n_inputs = n_inputs, .attrs = attrs},
                  &result);
    return result;
}

lam_value lam_node_view(lam_graph *g, lam_value x, const lam_view_attrs *view)
{
    return add(g, &lam_view_primitive, &x, 1, view);
}

lam_value lam_node_flatten(lam_graph *g, lam_value x)
{
    const lam_type *type = lam_value_type(g, x);
    lam_type flat = {type->dtype, 1, {lam_type_elements(type)}};
    return add(g, &lam_flatten_primitive, &x, 1, &flat);
}

lam_value lam_node_convert(lam_graph *g, lam_value x, lam_dtype dtype)
{
    lam_type converted = *lam_value_type(g, x);
    if (converted.dtype == dtype) return x;
    converted.dtype = dtype;
    return add(g, &lam_convert_primitive, &x, 1, &converted);
}

lam_value lam_node_contract(lam_graph *g, lam_value a, lam_value b, lam_value c,
                            const lam_contract_attrs *attrs)
{
    return add(g, &lam_contract_primitive, (lam_value[]){a, b, c}, 3, attrs);
}

lam_value lam_node_accumulate(lam_graph *g, lam_value x, lam_scalar beta, lam_value c)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, x);
    lam_dtype dtype = lam_dtype_promote(type->dtype, lam_value_type(g, c)->dtype);
    if (lam_scalar_is(beta, 0)) return lam_node_convert(g, x, dtype);

    const lam_node *source = g->values[x].node < 0 ? NULL : &g->nodes[g->values[x].node];
    if (source && source->op == &lam_contract_primitive && source->inputs[2] == LAM_NO_VALUE &&
        dtype == type->dtype) {
        lam_contract_attrs folded = *(const lam_contract_attrs *)source->attrs;
        folded.beta = beta;
        return lam_node_contract(g, source->inputs[0], source->inputs[1], c, &folded);
    }

    lam_contract_attrs sum = {.result = *type, .alpha = {.value = 1}, .beta = beta};
    sum.result.dtype = dtype;
    for (; sum.a.rank < type->rank; sum.a.rank++) sum.a.label[sum.a.rank] = sum.a.rank;
    sum.out = sum.a;
    return lam_node_contract(g, x, LAM_NO_VALUE, c, &sum);
}

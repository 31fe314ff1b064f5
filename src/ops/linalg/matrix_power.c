/* Whole powers of a square matrix, by repeated squaring. */
#include "ops/linalg/batched.h"

static const lam_param_info params[] = {
    {"exponent", LAM_PARAM_INTEGER, {.integer = 2}, "if it is negative, a is inverted first"},
};

/* A negative power has the dtypes of an inverse, and any other those of a product. */
static void relate(lam_relation *r)
{
    if (lam_attr_at(r->node, 0)->integer < 0) {
        lam_relate_real(r, "nn->nn");
        return;
    }
    lam_relate_cores(r, "nn->nn");
    lam_relate_dtypes(r, r->in, r->out);
    r->out[1].dtype = LAM_INT32;
}

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    if (lam_attr_at(node, 0)->integer < 0) return lam_infer_square(g, node, results);
    const lam_type *a = lam_value_type(g, node->inputs[0]);
    if (a->rank < 2 || a->shape[a->rank - 2] != a->shape[a->rank - 1])
        return lam_fail(g->arena->ctx, LAM_ERR_SHAPE, "a is %s, but must be square",
                        LAM_SHAPE_TEXT(a));
    lam_relate_forward(g, node, results);
    return g->status;
}

static lam_value identity_like(lam_graph *g, const lam_type *a)
{
    const lam_attr attrs[] = {
        {a->shape[a->rank - 1]}, {-1}, {0}, {.text = lam_dtype_name(a->dtype)}};
    return lam_node_broadcast(g, lam_node_of(g, &lam_op_eye, NULL, 0, attrs), a);
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const int64_t exponent = lam_attr_at(node, 0)->integer;
    if (exponent < 0) {
        lam_node_all(g, &lam_op_inv, node->inputs, 1, NULL, results);
    } else {
        results[0] = exponent ? node->inputs[0] : identity_like(g, node->types);
        results[1] = lam_node_fill(g, &node->types[1], 0);
    }

    lam_value square = results[0], power = LAM_NO_VALUE;
    for (uint64_t left = exponent < 0 ? -(uint64_t)exponent : (uint64_t)exponent; left; left /= 2) {
        if (left % 2)
            results[0] = power = power == LAM_NO_VALUE ? square : product(g, power, square);
        if (left > 1) square = product(g, square, square);
    }
}

const lam_rules lam_op_matrix_power = {
    .about = {"matrix_power", "each matrix, to a whole power", LAM_INPUTS(1, "a"), .n_outputs = 1,
              LAM_PARAMS(params), .failure = lam_singular},
    .infer = infer,
    .relate = relate,
    .expand = expand,
};

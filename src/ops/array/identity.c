/* Operations that leave a value as it is. A marker passes its first inputs on, and is there only to
 * give them another gradient. `expect` has no result, and only states its input's type. */
#include <string.h>

#include "graph/relation.h"
#include "ops/gradients/cotangents.h"
#include "ops/gradients/tangents.h"
#include "ops/primitives.h"
#include "ops/replay.h"
#include "ops/table.h"

void lam_relate_same(lam_relation *r)
{
    lam_relate_shapes(r, r->in, r->out);
    lam_relate_dtypes(r, r->in, r->out);
}

lam_status lam_infer_marker(lam_graph *g, const lam_node *node, lam_type *results)
{
    for (int32_t i = 0; i < node->n_results; i++) results[i] = *lam_value_type(g, node->inputs[i]);
    return LAM_OK;
}

void lam_expand_marker(lam_graph *g, const lam_node *node, lam_value *results)
{
    (void)g;
    memcpy(results, node->inputs, node->n_results * sizeof *results);
}

bool lam_always_flat(const lam_node *node)
{
    (void)node;
    return true;
}

const lam_rules lam_op_identity = {
    .about = {"identity", "x, as a value of its own", LAM_INPUTS(1, "x"), .n_outputs = 1},
    .batch = lam_batch_leading,
    .relate = lam_relate_same,
    LAM_MARKER(lam_pass_gradient, lam_pass_tangents),
    .is_elementwise = true,
    .moves_entries = true,
};

/* No proof that a matrix moves symmetrically sees through it. */
const lam_rules lam_op_general_matrix = {
    .about = {"general_matrix", "x, as a matrix that need not stay symmetric as it varies",
              LAM_INPUTS(1, "x"), .n_outputs = 1},
    .batch = lam_batch_leading,
    .relate = lam_relate_same,
    LAM_MARKER(lam_pass_gradient, lam_pass_tangents),
    .is_elementwise = true,
};

const lam_rules lam_op_stop_gradient = {
    .about = {"stop_gradient", "x, with no gradient", LAM_INPUTS(1, "x"), .n_outputs = 1},
    .batch = lam_batch_leading,
    .relate = lam_relate_same,
    .is_flat = lam_always_flat,
    LAM_MARKER(lam_no_gradient, lam_no_tangent),
    .is_elementwise = true,
};

static void give_to_proxy(lam_backward *b)
{
    lam_give_within(b, 1, b->cotangents[0], b->supports[0]);
}

static void take_from_proxy(lam_forward *f)
{
    lam_add_tangent(f, 0, lam_tangent(f, 1));
}

static const lam_rules with_gradient_of = {
    .about = {.name = "with_gradient_of", .n_outputs = 1},
    .batch = lam_batch_broadcasting,
    LAM_MARKER(give_to_proxy, take_from_proxy),
    .needs = lam_needs_second,
};

lam_value lam_node_with_gradient_of(lam_graph *g, lam_value x, lam_value proxy)
{
    return lam_node_of(g, &with_gradient_of, (lam_value[]){x, proxy}, 2, NULL);
}

lam_value lam_proxy_of(const lam_graph *g, lam_value x)
{
    const lam_node *marker = lam_made_by(g, x, &with_gradient_of);
    return marker ? marker->inputs[1] : x;
}

static void relate_expect(lam_relation *r)
{
    const lam_type *stated = r->node->attrs;
    if (!lam_types_agree(r->in, stated)) {
        const bool by_dtype = r->in->dtype && stated->dtype && r->in->dtype != stated->dtype;
        lam_graph_fail(r->g, by_dtype ? LAM_ERR_DTYPE : LAM_ERR_SHAPE, "x is %s, but must be %s",
                       lam_type_phrase(r->in).text, lam_type_phrase(stated).text);
    }
    if (r->in->dtype == LAM_NO_DTYPE) r->in->dtype = stated->dtype;
    if (stated->rank != LAM_UNKNOWN) lam_relate_rank(r, r->in, stated->rank, r->in);
    for (int axis = 0; axis < stated->rank; axis++)
        lam_relate_extent(r, r->in, axis, stated->shape[axis], r->in);
}

static void expand_to_nothing(lam_graph *g, const lam_node *node, lam_value *results)
{
    (void)g, (void)node, (void)results;
}

const lam_rules lam_op_expect = {
    .about = {"expect", "states x's type", LAM_INPUTS(1, "x")},
    .relate = relate_expect,
    .expand = expand_to_nothing,
    .schema = &lam_type_schema,
};

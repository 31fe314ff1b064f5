/* The row of `debug_print`. Its result is a bool, so no derivative passes through it. */
#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/batching/batches.h"
#include "ops/debug.h"

static void relate(lam_relation *r)
{
    r->out->dtype = LAM_BOOL;
    lam_relate_rank(r, r->out, 0, r->out);
}

/* One node still prints all the items. */
static void batch(lam_batcher *b)
{
    lam_print_attrs attrs = *(const lam_print_attrs *)b->node->attrs;
    attrs.n_mapped++;
    lam_add_again(b, lam_batched_inputs(b), &attrs);
    b->is_shared[0] = true;
}

static void guard(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    lam_print_attrs attrs = *(const lam_print_attrs *)node->attrs;
    const size_t count = node->n_inputs - attrs.is_guarded;
    lam_value *inputs = lam_graph_take_values(g, count + 1);
    if (!inputs) return;
    for (size_t i = 0; i < count; i++) inputs[i] = node->inputs[i];
    lam_type items = *lam_value_type(g, count ? inputs[0] : LAM_NO_VALUE);
    items.rank = (int)attrs.n_mapped;
    inputs[count] = attrs.is_guarded ? combine(g, LAM_FN_AND, active, node->inputs[count])
                                     : lam_node_broadcast(g, active, &items);
    attrs.is_guarded = true;
    results[0] = lam_node_of(g, node->op, inputs, count + 1, &attrs);
}

/* Placement brings the other inputs there. */
static lam_site site_of_first_placed(const lam_graph *g, const lam_node *node, int32_t result)
{
    (void)result;
    lam_site site = LAM_ANYWHERE;
    for (size_t i = 0; i < node->n_inputs && site == LAM_ANYWHERE; i++)
        site = g->values[node->inputs[i]].site;
    return site;
}

static const lam_field fields[] = {
    {LAM_FIELD("format", lam_print_attrs, format)},
    {LAM_FIELD("n_mapped", lam_print_attrs, n_mapped)},
    {LAM_FIELD("is_guarded", lam_print_attrs, is_guarded)},
};

const lam_rules lam_print_primitive = {
    .about = {.name = "debug_print", .n_outputs = 1},
    .relate = relate,
    .batch = batch,
    .guard = guard,
    .site = site_of_first_placed,
    LAM_SCHEMA(lam_print_attrs, fields),
    .has_effect = true,
    .inputs_apart = true,
};

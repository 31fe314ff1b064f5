/* Placement. The transfers that the user wrote say where each operation is, and are then dropped;
 * so a round trip cancels. Products next to the GPU move there. Then one transfer is put back for
 * each value that is needed on the other side. */
#include "ops/primitives.h"
#include "passes/passes.h"

static bool drop_transfer(const lam_copier *r, const lam_node *node, lam_value *results)
{
    (void)r;
    if (node->op != &lam_transfer_primitive) return false;
    results[0] = node->inputs[0];
    return true;
}

/* A view is wherever it is needed, so it is what it looks at that counts. */
static lam_value base_of(const lam_graph *g, lam_value x)
{
    const lam_node *view = lam_made_by(g, x, &lam_view_primitive);
    return view ? view->inputs[0] : x;
}

static lam_site *site_of(const lam_graph *g, lam_value x)
{
    return &g->values[base_of(g, x)].site;
}

/* Returns whether x was a product on the host. */
static bool move_product(const lam_graph *g, lam_value x)
{
    const lam_node *node =
        x == LAM_NO_VALUE ? NULL : lam_made_by(g, base_of(g, x), &lam_contract_primitive);
    if (!node || node->inputs[1] == LAM_NO_VALUE || *site_of(g, x) != LAM_ON_HOST ||
        lam_is_exact(lam_value_type(g, x)->dtype))
        return false;
    *site_of(g, x) = LAM_ON_GPU;
    return true;
}

/* Forward, to the products that read from the GPU; backward, to those that it reads from. */
static void move_products(const lam_graph *g, const lam_placement *p)
{
    for (int32_t i = 0; i < g->n_outputs; i++)
        if (p->outputs[i] == LAM_ON_GPU) move_product(g, g->outputs[i]);
    for (bool moved = true; moved;) {
        moved = false;
        for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
            if (node->op == &lam_contract_primitive && node->inputs[1] != LAM_NO_VALUE &&
                (*site_of(g, node->inputs[0]) == LAM_ON_GPU ||
                 *site_of(g, node->inputs[1]) == LAM_ON_GPU))
                moved |= move_product(g, node->output);
        for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
            const lam_node *node = &g->nodes[n];
            if (node->op == &lam_view_primitive || *site_of(g, node->output) != LAM_ON_GPU)
                continue;
            for (size_t i = 0; i < node->n_inputs; i++) moved |= move_product(g, node->inputs[i]);
        }
    }
}

/* What could be anywhere goes where it is last needed. */
static void settle_the_rest(const lam_graph *g, const lam_placement *p)
{
    for (lam_value input = 0; input < g->n_inputs; input++)
        g->values[input].site = p->inputs[input];
    for (int32_t i = 0; i < g->n_outputs; i++)
        if (*site_of(g, g->outputs[i]) == LAM_ANYWHERE) *site_of(g, g->outputs[i]) = p->outputs[i];
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &g->nodes[n];
        if (node->op == &lam_view_primitive) continue;
        lam_site site = LAM_ANYWHERE;
        for (int32_t i = 0; i < node->n_results && site == LAM_ANYWHERE; i++)
            site = g->values[node->output + i].site;
        if (site == LAM_ANYWHERE) site = p->home;
        for (int32_t i = 0; i < node->n_results; i++) g->values[node->output + i].site = site;
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i] != LAM_NO_VALUE && *site_of(g, node->inputs[i]) == LAM_ANYWHERE)
                *site_of(g, node->inputs[i]) = site;
    }
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        g->values[node->output].site = *site_of(g, node->output);
}

/* The old value, in the new graph and at that site. The state holds the copies so far, by old
 * value. */
static lam_value cross(const lam_copier *r, lam_value old, lam_site site)
{
    lam_graph *g = r->g;
    if (old == LAM_NO_VALUE || r->old->values[old].site == site)
        return old == LAM_NO_VALUE ? old : r->map[old];
    lam_value *abroad = (lam_value *)r->state + old;
    if (*abroad != LAM_NO_VALUE) return *abroad;

    /* What has no inputs is simply made there too. A view is taken there, unless it is the only use
     * of its base, and smaller. */
    const lam_value base = base_of(r->old, old);
    const lam_node *maker =
        r->old->values[old].node < 0 ? NULL : &r->old->nodes[r->old->values[old].node];
    const bool is_part =
        r->old->values[base].uses == 1 && lam_type_elements(lam_value_type(r->old, old)) <
                                              lam_type_elements(lam_value_type(r->old, base));
    if (maker && maker->n_inputs == 0)
        *abroad = lam_graph_append(
            g, maker, &(lam_value_info){.type = lam_value_type(r->old, old), .site = site});
    else if (maker && base != old && !is_part)
        *abroad = lam_node_view(g, cross(r, base, site), maker->attrs);
    else
        *abroad = lam_node_transfer(g, r->map[old], site);
    return *abroad;
}

/* Ahead of all else, since a transfer between two nodes would keep them from fusing. */
static void bring_scalar_arguments(const lam_copier *r)
{
    const lam_graph *old = r->old;
    for (const lam_node *node = old->nodes; node < LAM_END(old->nodes, old->n_nodes); node++) {
        for (size_t i = 0; i < node->n_inputs; i++) {
            if (node->inputs[i] == LAM_NO_VALUE) continue;
            const lam_value base = base_of(old, node->inputs[i]);
            if (old->values[base].node < 0 && lam_value_type(old, base)->rank == 0)
                cross(r, base, old->values[node->output].site);
        }
    }
}

static bool bring_inputs(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (r->g->n_nodes == 0) bring_scalar_arguments(r);
    lam_value *inputs = lam_graph_take_values(r->g, node->n_inputs);
    for (size_t i = 0; inputs && i < node->n_inputs; i++)
        inputs[i] = cross(r, r->original->inputs[i], r->old->values[node->output].site);
    lam_node placed = *node;
    placed.inputs = inputs;
    if (r->g->status == LAM_OK) lam_keep_node(r, &placed, results);
    return true;
}

void lam_assign_devices(lam_graph *g, const lam_placement *p)
{
    lam_rewrite(g, drop_transfer, NULL);
    lam_value *abroad = lam_graph_take_values(g, g->n_values);
    if (g->status != LAM_OK) return;
    if (p->moves_products) move_products(g, p);
    settle_the_rest(g, p);

    lam_graph old = *g;
    lam_copier r = lam_rewrite_nodes(g, &old, bring_inputs, abroad);
    for (int32_t i = 0; i < old.n_outputs && g->status == LAM_OK; i++)
        lam_graph_add_output(g, cross(&r, old.outputs[i], p->outputs[i]));
}

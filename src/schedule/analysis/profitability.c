/* Revises the batchings of nodes in the light of their neighbours. */
#include "schedule/analysis/analysis.h"

/* The node that does the work behind a value, or -1. */
static int32_t maker_of(const lam_analysis *analysis, lam_value value)
{
    while (value != LAM_NO_VALUE && analysis->g->values[value].node >= 0) {
        const int32_t n = analysis->g->values[value].node;
        if (analysis->batchings[n].fit != LAM_NO_WORK) return n;
        value = analysis->g->nodes[n].n_inputs ? analysis->g->nodes[n].inputs[0] : LAM_NO_VALUE;
    }
    return -1;
}

static bool has_steps_of_its_own(const lam_rules *op)
{
    return op == &lam_contract_primitive || op == &lam_gather_primitive ||
           op == &lam_assemble_primitive || op == &lam_convert_primitive;
}

/* Whether a product gains nothing from a chain of mere products. A short batch would not repay a
 * kernel, and a device may multiply larger matrices faster as they lie than in lanes. */
static bool needs_other_work(const lam_analysis *analysis, int32_t n)
{
    enum { LONG_BATCH = 256 };
    const lam_batching *batching = &analysis->batchings[n];
    const lam_labels labels = lam_labels_of(analysis->g, &analysis->g->nodes[n], batching);
    return lam_type_elements(&batching->batch) < LONG_BATCH ||
           lam_multiply_adds(&labels) >= lam_traits_at(analysis, batching->device)->large_product;
}

/* A product, a gather, an assembly or a conversion is better as a step of its own, unless it is
 * next to other work on its batch. */
static void unfuse_isolated_nodes(const lam_analysis *analysis, bool *has_fusable_neighbour)
{
    const lam_graph *g = analysis->g;
    for (int sweep = 0; sweep < 2; sweep++) {
        for (int32_t step = 0; step < g->n_nodes; step++) {
            const int32_t n = sweep ? g->n_nodes - 1 - step : step;
            const lam_batching *own = &analysis->batchings[n];
            for (size_t i = 0; i < g->nodes[n].n_inputs && own->fit == LAM_IN_LANES; i++) {
                const int32_t m = maker_of(analysis, g->nodes[n].inputs[i]);
                if (m < 0) continue;
                const lam_batching *other = &analysis->batchings[m];
                if (other->fit == LAM_IN_LANES && !own->via_library && !other->via_library &&
                    !other->sums_batch && lam_same_batch(own, other) &&
                    (has_fusable_neighbour[n] || has_fusable_neighbour[m] ||
                     g->nodes[n].op != &lam_contract_primitive ||
                     g->nodes[m].op != &lam_contract_primitive ||
                     !(needs_other_work(analysis, n) || needs_other_work(analysis, m))))
                    has_fusable_neighbour[n] = has_fusable_neighbour[m] = true;
            }
        }
    }
    for (int32_t n = 0; n < g->n_nodes; n++) {
        lam_batching *batching = &analysis->batchings[n];
        if (has_fusable_neighbour[n] || !has_steps_of_its_own(g->nodes[n].op) ||
            batching->fit != LAM_IN_LANES)
            continue;
        batching->fit = LAM_ALONE;
        batching->reason = LAM_NO_NEIGHBOUR;
    }
}

/* How a node with no batch is read. */
typedef struct readers {
    const lam_batching *first;
    bool lead_to_batch; /* some, in the end */
    bool come_first;    /* one of them leads to a batch, and is no part of its region */
} readers;

/* A map of shared values, such as exp(log_scale), joins the region of its first reader. */
static void adopt_shared_maps(const lam_analysis *analysis, readers *of_node)
{
    const lam_graph *g = analysis->g;
    for (int32_t n = g->n_nodes - 1; n >= 0; n--) {
        lam_batching *batching = &analysis->batchings[n];
        const readers own = of_node[n];
        if (batching->fit == LAM_NO_WORK) continue;
        const bool adopts = g->nodes[n].op == &lam_map_primitive &&
                            lam_batching_of_value(analysis, g->nodes[n].output).batch.rank == 0 &&
                            own.first && !own.come_first && own.first->fit == LAM_IN_LANES &&
                            !own.first->via_library && own.first->device == batching->device &&
                            lam_type_elements(&own.first->batch) > 0 &&
                            lam_type_elements(g->nodes[n].attrs) > 0;
        if (adopts) lam_adopt_batch(batching, &own.first->batch);

        const bool has_batch = batching->fit == LAM_IN_LANES && batching->batch.rank > 0;
        /* What is added to a sum over the batch is read only once that region has ended. */
        const size_t n_read = lam_adds_later(&g->nodes[n], batching) ? 2 : g->nodes[n].n_inputs;
        for (size_t i = 0; i < n_read; i++) {
            const int32_t maker = maker_of(analysis, g->nodes[n].inputs[i]);
            if (maker < 0) continue;
            readers *its = &of_node[maker];
            its->come_first |= has_batch ? its->first && its->first->batch.rank &&
                                               !lam_same_batch(its->first, batching)
                                         : own.lead_to_batch;
            its->lead_to_batch |= has_batch || own.lead_to_batch;
            its->first = batching;
        }
    }
}

/* One large matrix has no neighbours to share a vector with, so its rows do. */
static void spread_lone_maps(const lam_analysis *analysis)
{
    for (int32_t n = 0; n < analysis->g->n_nodes; n++) {
        const lam_node *node = &analysis->g->nodes[n];
        lam_batching *batching = &analysis->batchings[n];
        const lam_type *type = lam_value_type(analysis->g, node->output);
        if (batching->fit != LAM_IN_LANES || batching->batch.rank > 0 ||
            !lam_works_on_entries(node) || node->n_inputs == 0 ||
            lam_type_elements(type) <=
                lam_traits_at(analysis, batching->device)->largest_unbatched_map)
            continue;
        int axis = 0;
        while (type->shape[axis] == 1) axis++;
        batching->axes[0] = axis;
        batching->batch.shape[batching->batch.rank++] = type->shape[axis];
    }
}

void lam_revise_batchings(const lam_analysis *analysis, bool adopts)
{
    lam_graph *g = analysis->g;
    bool *has_fusable_neighbour = lam_graph_take(g, g->n_nodes, sizeof *has_fusable_neighbour);
    readers *of_node = lam_graph_take(g, g->n_nodes, sizeof *of_node);
    if (g->status != LAM_OK) return;
    unfuse_isolated_nodes(analysis, has_fusable_neighbour);
    if (adopts) adopt_shared_maps(analysis, of_node);
    spread_lone_maps(analysis);
}

/* Puts the nodes in an order that keeps each batch's work together.
 *
 * Nodes go in rounds, and within a round the shorter batches go first. So what is shared comes
 * ahead of the region that reads it, and what uses a sum over the batch waits for the next round.
 */
#include <stdlib.h>

#include "graph/bodies.h"
#include "ops/control/scan.h"
#include "schedule/analysis/analysis.h"

/* In elements. Moving it in time costs no memory to speak of. */
enum { SMALL_RESULT = 1 << 16 };

/* Nodes that could share a region. Group 0 has the steps of their own. */
typedef struct group {
    const lam_batching *batching;
    int64_t length;
    int32_t last_round;
} group;

typedef struct slot {
    bool is_late; /* all that is small and needs nothing late comes first */
    int32_t round;
    int64_t length;
    int32_t group;
    lam_visit visit;
} slot;

typedef struct orderer {
    const lam_analysis *analysis;
    group *groups;
    int32_t n_groups;
    slot *slots;
    int32_t n_slots;
    const slot **made_in; /* by value; NULL for what is there from the start */
    lam_value
        last_effect; /* a result of the latest node that has one, which the next must follow */
    int64_t longest;
    int32_t floor, ceiling; /* of the late rounds, from now on and so far */
} orderer;

static int32_t group_of(orderer *o, const lam_batching *batching)
{
    if (batching->fit != LAM_IN_LANES || batching->via_library) return 0;
    for (int32_t i = o->n_groups - 1; i > 0; i--) {
        const lam_batching *other = o->groups[i].batching;
        if (other->device == batching->device && lam_same_batch(other, batching)) return i;
    }
    o->groups[o->n_groups] = (group){batching, lam_type_elements(&batching->batch), 0};
    return o->n_groups++;
}

static bool goes_first(const slot *a, const slot *b)
{
    return a->length != b->length ? a->length < b->length : a->group < b->group;
}

/* Whether a value is whole only once its region has ended. */
static bool ends_region(const lam_analysis *analysis, const slot *maker, lam_value value)
{
    const lam_node *node = &analysis->g->nodes[maker->visit.node];
    const lam_batching *batching = &analysis->batchings[maker->visit.node];
    if (batching->fit != LAM_IN_LANES || !batching->body)
        return batching->sums_batch && !maker->visit.adds;
    const int32_t result = value - node->output;
    return result >= ((const lam_scan_attrs *)node->attrs)->n_carried ||
           batching->body->is_summand[result];
}

static void follow(const orderer *o, slot *own, const lam_value *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        own->is_late |=
            inputs[i] != LAM_NO_VALUE && o->made_in[inputs[i]] && o->made_in[inputs[i]]->is_late;
    for (size_t i = 0; i < count; i++) {
        const slot *maker = inputs[i] == LAM_NO_VALUE ? NULL : o->made_in[inputs[i]];
        if (!maker || maker->is_late != own->is_late) continue;
        const bool waits = maker->group == own->group
                               ? own->group && ends_region(o->analysis, maker, inputs[i])
                               : !goes_first(maker, own);
        own->round = (int32_t)lam_max(own->round, maker->round + waits);
    }
}

static bool is_large(const lam_graph *g, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (lam_type_elements(lam_value_type(g, node->output + i)) > SMALL_RESULT) return true;
    return false;
}

/* A large step of its own keeps its place, and a long batch keeps its order: to run either early
 * would only hold its results in memory for longer. */
static void add_visit(orderer *o, lam_visit visit, const lam_batching *batching,
                      const lam_value *inputs, size_t n_inputs)
{
    const lam_node *node = &o->analysis->g->nodes[visit.node];
    const bool large = is_large(o->analysis->g, node);
    slot *own = &o->slots[o->n_slots++];
    own->visit = visit;
    own->group = group_of(o, batching);
    group *its = &o->groups[own->group];
    own->length = its->length;
    own->is_late = large || its->length == o->longest;
    if (lam_has_effects(node)) {
        follow(o, own, &o->last_effect, 1);
        o->last_effect = node->output;
    }
    follow(o, own, inputs, n_inputs);
    if (own->is_late) {
        if (large && own->group == 0) o->floor = o->ceiling + 1;
        own->round = (int32_t)lam_max(lam_max(own->round, o->floor),
                                      its->length > LAM_LONGEST_CORE_AXIS ? its->last_round : 0);
        its->last_round = own->round;
        o->ceiling = (int32_t)lam_max(o->ceiling, own->round);
    }
    for (int32_t i = 0; i < node->n_results; i++) o->made_in[node->output + i] = own;
}

static void add_node(orderer *o, int32_t n)
{
    const lam_node *node = &o->analysis->g->nodes[n];
    const lam_batching *batching = &o->analysis->batchings[n];
    if (batching->fit == LAM_NO_WORK) {
        /* A view comes with what it is a view of. */
        const slot *maker = node->n_inputs ? o->made_in[node->inputs[0]] : NULL;
        slot *own = &o->slots[o->n_slots++];
        *own = maker ? *maker : (slot){.length = -1};
        own->visit = (lam_visit){n, false};
        if (!maker) return;
        own->round += ends_region(o->analysis, maker, node->inputs[0]);
        if (own->round > maker->round) own->length = own->group = 0;
        o->made_in[node->output] = own;
    } else if (lam_adds_later(node, batching)) {
        lam_batching *sum = lam_graph_take(o->analysis->g, 1, sizeof *sum);
        if (!sum) return;
        *sum = lam_batching_of_value(o->analysis, node->output);
        sum->device = batching->device;
        add_visit(o, (lam_visit){n, false}, batching, node->inputs, 2);
        add_visit(o, (lam_visit){n, true}, sum, (lam_value[]){node->output, node->inputs[2]}, 2);
    } else {
        add_visit(o, (lam_visit){n, false}, batching, node->inputs, node->n_inputs);
    }
}

static int compare_slots(const void *first, const void *second)
{
    const slot *a = first, *b = second;
    if (a->is_late != b->is_late) return a->is_late - b->is_late;
    if (a->round != b->round) return a->round - b->round;
    if (a->length != b->length || a->group != b->group) return goes_first(a, b) ? -1 : 1;
    return a->visit.node != b->visit.node ? a->visit.node - b->visit.node
                                          : a->visit.adds - b->visit.adds;
}

/* A value is read for as long as a view of it is, and an output for ever. */
static void find_last_reads(const lam_analysis *analysis, const bool *is_output,
                            int32_t *last_reads)
{
    for (lam_value value = 0; value < analysis->g->n_values; value++)
        last_reads[value] = is_output[value] ? INT32_MAX : 0;
    for (int32_t v = analysis->n_visits - 1; v >= 0; v--) {
        const lam_node *node = &analysis->g->nodes[analysis->visits[v].node];
        const bool is_view = lam_batching_at(analysis, node)->fit == LAM_NO_WORK;
        const int32_t last = is_view ? last_reads[node->output] : v;
        for (const lam_value *x = node->inputs; x < node->inputs + node->n_inputs; x++)
            if (*x != LAM_NO_VALUE) last_reads[*x] = (int32_t)lam_max(last_reads[*x], last);
    }
}

void lam_order_nodes(lam_analysis *analysis, const bool *is_output)
{
    lam_graph *g = analysis->g;
    const size_t most = 2 * (size_t)g->n_nodes;
    orderer o = {.analysis = analysis,
                 .groups = lam_graph_take(g, most + 1, sizeof *o.groups),
                 .n_groups = 1,
                 .slots = lam_graph_take(g, most, sizeof *o.slots),
                 .made_in = lam_graph_take(g, g->n_values, sizeof(slot *)),
                 .last_effect = LAM_NO_VALUE,
                 .longest = 1};
    lam_visit *visits = lam_graph_take(g, most, sizeof *visits);
    int32_t *last_reads = lam_graph_take(g, g->n_values, sizeof *last_reads);
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (analysis->batchings[n].fit == LAM_IN_LANES)
            o.longest = lam_max(o.longest, lam_type_elements(&analysis->batchings[n].batch));
    for (int32_t n = 0; n < g->n_nodes && g->status == LAM_OK; n++)
        if (lam_is_needed(analysis->needed, &g->nodes[n])) add_node(&o, n);
    if (g->status != LAM_OK) return;

    qsort(o.slots, o.n_slots, sizeof *o.slots, compare_slots);
    for (int32_t i = 0; i < o.n_slots; i++) visits[i] = o.slots[i].visit;
    analysis->visits = visits;
    analysis->n_visits = o.n_slots;
    analysis->last_reads = last_reads;
    find_last_reads(analysis, is_output, last_reads);
}

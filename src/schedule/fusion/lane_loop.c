/* A loop within a region. Its carries stay in the tile from one iteration to the next. */
#include <string.h>

#include "ops/control/scan.h"
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

typedef struct loop {
    const lam_node *node;
    const lam_scan_attrs *attrs;
    const lam_batching *batching;
    const lam_analysis *body;
    lam_place *places; /* by value of the body */
    /* By output of the body: how it is read. */
    lam_batching *batchings;
    lam_reading *readings;
    lam_matrices *totals;  /* by carry: its result, if it is a summand that is needed */
    bool *is_batch_summed; /* by carry; see running_batch_sum */
    bool *is_skipped;      /* by value of the body: it only compensates such a carry */
} loop;

/* One step's slice of a tensor whose first axis is time. */
static lam_place slice_per_iteration(const loop *l, const lam_place *whole, lam_dtype dtype)
{
    lam_place slice = {whole->buffer, whole->offset, .iteration_stride = whole->strides[0]};
    memcpy(slice.strides, whole->strides + 1, sizeof slice.strides - sizeof *slice.strides);
    if (!l->attrs->reverse) return slice;
    slice.offset += (l->attrs->length - 1) * slice.iteration_stride * lam_facts(dtype)->size;
    slice.iteration_stride = -slice.iteration_stride;
    return slice;
}

static lam_matrices carry_of(const loop *l, int32_t i)
{
    return lam_read_place(&l->places[i], l->places[i].strides, &l->readings[i]);
}

static void copy(lam_fuser *f, const lam_matrices *from, const lam_matrices *to, bool rewrites)
{
    lam_lane_work work = lam_map_work(LAM_FN_COPY, to);
    work.args[0] = *from;
    work.rewrites = rewrites;
    lam_add_work(f, &work);
}

static int count_readers(const lam_fuser *f, const loop *l, lam_value value)
{
    const lam_graph *g = l->body->g;
    int count = 0;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        for (size_t i = 0; i < node->n_inputs; i++)
            count += node->inputs[i] == value && lam_is_needed(l->body->needed, node);
    for (int32_t i = 0; i < g->n_outputs; i++)
        count += g->outputs[i] == value &&
                 (i < l->attrs->n_carried || f->schedule->analysis->needed[l->node->output + i]);
    return count;
}

static bool starts_from_zero(const lam_fuser *f, const loop *l, int32_t carry)
{
    double start;
    return lam_is_number(f->schedule->g, l->node->inputs[carry], &start) && start == 0;
}

/* Whether x is a sum over the batch of outer products, added to a carry that starts from zero and
 * has no other reader. */
static bool adds_outer_products(const lam_fuser *f, const loop *l, lam_value x, int32_t carry)
{
    const lam_graph *body = l->body->g;
    const lam_node *sum = lam_made_by(body, x, &lam_contract_primitive);
    if (!sum || sum->inputs[2] != carry || !starts_from_zero(f, l, carry)) return false;
    const lam_batching *batching = &l->body->batchings[sum - body->nodes];
    const lam_labels labels = lam_labels_of(body, sum, batching);
    return batching->sums_batch && labels.is_gemm && labels.m >= 0 && labels.n >= 0 &&
           labels.k < 0 && lam_scalar_is(((const lam_contract_attrs *)sum->attrs)->beta, 1) &&
           count_readers(f, l, carry) == 1;
}

/* The b of x = a + b or x = a - b; or LAM_NO_VALUE, if x is not that or has other readers. */
static lam_value second_term(const lam_fuser *f, const loop *l, lam_value x, lam_function function,
                             lam_value a, int readers)
{
    const lam_node *map = lam_mapped_by(l->body->g, x, function);
    return map && map->inputs[0] == a && count_readers(f, l, x) == readers ? map->inputs[1]
                                                                           : LAM_NO_VALUE;
}

/* running_batch_sum, for a carry that the next one compensates, as in ops/control/scan_gradient.c.
 * A region's batch sums go to float64, so the compensation is marked to be skipped. */
static lam_value compensated_batch_sum(const lam_fuser *f, const loop *l, int32_t i)
{
    if (i + 1 == l->attrs->n_carried || f->schedule->analysis->needed[l->node->output + i + 1])
        return LAM_NO_VALUE;
    const lam_graph *body = l->body->g;
    const lam_value sum = body->outputs[i], lost = body->outputs[i + 1];
    const lam_value term = second_term(f, l, sum, LAM_FN_ADD, i, 2);
    const lam_value added = second_term(f, l, lost, LAM_FN_SUBTRACT, term, 1);
    if (second_term(f, l, added, LAM_FN_SUBTRACT, sum, 1) != i || !starts_from_zero(f, l, i) ||
        count_readers(f, l, i) != 2 || count_readers(f, l, term) != 2 ||
        !adds_outer_products(f, l, term, i + 1))
        return LAM_NO_VALUE;
    l->is_batch_summed[i + 1] = l->is_skipped[sum] = l->is_skipped[added] = l->is_skipped[lost] =
        true;
    return term;
}

/* If a carry only adds up outer products from zero, as a shared matrix's gradient does, gives the
 * contraction's value. The region then keeps no copy for each matrix: an iteration's terms are one
 * product across the strip. */
static lam_value running_batch_sum(const lam_fuser *f, const loop *l, int32_t i)
{
    const lam_value sum = l->body->g->outputs[i];
    if (!f->schedule->runtime->traits->sums_batch_in_loops || l->body->totals_each_step[i] ||
        !f->schedule->analysis->needed[l->node->output + i])
        return LAM_NO_VALUE;
    return adds_outer_products(f, l, sum, i) && count_readers(f, l, sum) == 1
               ? sum
               : compensated_batch_sum(f, l, i);
}

static void begin_loop(lam_fuser *f, const loop *l)
{
    const lam_graph *body = l->body->g;
    for (lam_value value = 0; value < body->n_values; value++) l->places[value].buffer = LAM_NONE;
    for (int32_t i = 0; i < body->n_outputs; i++) {
        const lam_value value = i < l->attrs->n_carried ? i : body->outputs[i];
        l->batchings[i] = lam_batching_of_value(l->body, value);
        lam_adopt_batch(&l->batchings[i], &l->batching->batch);
        l->readings[i] = lam_entrywise_reading(&l->batchings[i], lam_value_type(body, value));
    }
    for (int32_t i = 0; i < body->n_inputs; i++) {
        const lam_place *given = &f->schedule->places[l->node->inputs[i]];
        if (i >= l->attrs->n_carried) {
            const bool is_sliced = i < l->attrs->n_carried + l->attrs->n_sliced;
            l->places[i] =
                is_sliced ? slice_per_iteration(l, given, lam_value_type(body, i)->dtype) : *given;
            continue;
        }
        const lam_value sum = running_batch_sum(f, l, i);
        if (sum != LAM_NO_VALUE) {
            l->is_batch_summed[i] = true;
            l->places[sum] = *lam_place_result(f->schedule, l->node->output + i);
        }
        if (l->is_batch_summed[i]) continue;
        l->places[i] = lam_place_temporary(f->schedule, lam_value_type(body, i));
        const lam_matrices first = lam_read_value(f, l->node->inputs[i], NULL, &l->readings[i]),
                           carry = carry_of(l, i);
        lam_reserve(f, &carry);
        /* Each matrix has an equal share of what a sum starts from. */
        lam_lane_work work =
            lam_map_work(l->body->is_summand[i] ? LAM_FN_DIVIDE : LAM_FN_COPY, &carry);
        work.args[0] = first;
        if (l->body->is_summand[i])
            work.args[1] =
                lam_number_matrices((double)lam_type_elements(&l->batching->batch), carry.extents);
        work.rewrites = true;
        lam_add_work(f, &work);
        if (!l->body->is_summand[i] || !f->schedule->analysis->needed[l->node->output + i])
            continue;
        l->totals[i] = lam_read_result(f, l->node->output + i, NULL, &l->readings[i]);
        l->totals[i].layout.role = LAM_BATCH_SUMMED;
    }
}

static void add_to_total(lam_fuser *f, const loop *l, int32_t carry, const lam_matrices *shares)
{
    lam_add_work(f, &(lam_lane_work){LAM_OP_BATCH_SUM, .alpha = lam_one,
                                     .layers = shares->extents.layers, .args = {*shares},
                                     .operand = l->totals[carry]});
}

static bool adds_to_batch_sum(const loop *l, const lam_node *node)
{
    const lam_value added = node->op == &lam_contract_primitive ? node->inputs[2] : LAM_NO_VALUE;
    return added != LAM_NO_VALUE && added < l->attrs->n_carried && l->is_batch_summed[added];
}

static void place_without_work(lam_fuser *f, const lam_node *node)
{
    if (lam_is_view(node))
        lam_place_view(f->schedule, node);
    else if (node->op == &lam_reshape_primitive)
        lam_schedule_reshape(f, node);
    else
        lam_schedule_constant(f->schedule, node);
}

static void lower_body(lam_fuser *f, const loop *l)
{
    for (int32_t n = 0; n < f->schedule->g->n_nodes && !f->open.refusal; n++) {
        const lam_node *node = &f->schedule->g->nodes[n];
        double number;
        if (!lam_is_needed(l->body->needed, node) || l->is_skipped[node->output] ||
            lam_is_number(f->schedule->g, node->output, &number))
            continue;
        f->schedule->origin = node->origin;
        const bool reads_memory =
            l->body->batchings[n].fit == LAM_NO_WORK || lam_reads_memory(node);
        for (size_t i = 0; i < node->n_inputs && reads_memory; i++)
            if (lam_is_number(f->schedule->g, node->inputs[i], &number))
                lam_refuse(f, LAM_NUMBER_IN_MEMORY);
        if (f->open.refusal) return;
        if (l->body->batchings[n].fit != LAM_IN_LANES) {
            place_without_work(f, node);
            continue;
        }
        if (adds_to_batch_sum(l, node))
            lam_lower_batch_sum(f, &l->body->batchings[n], node,
                                &f->schedule->places[node->output]);
        else
            lam_lower_node(f, &l->body->batchings[n], node);
        lam_note_origin(f->schedule);
    }
}

/* Carries change all at once, so one that is handed to another is first set aside. */
static void hand_on_carries(lam_fuser *f, const loop *l)
{
    const int32_t n_carried = l->attrs->n_carried;
    lam_matrices *next = lam_graph_take(f->schedule->g, n_carried, sizeof *next);
    for (int32_t i = 0; next && i < n_carried; i++) {
        if (l->is_batch_summed[i]) continue;
        const lam_value value = f->schedule->g->outputs[i];
        next[i] = lam_read_value(f, value, NULL, &l->readings[i]);
        if (l->body->totals_each_step[i]) {
            add_to_total(f, l, i, &next[i]);
            next[i] = lam_number_matrices(0, next[i].extents);
            continue;
        }
        for (int32_t other = 0; other < n_carried && value != i; other++) {
            if (l->is_batch_summed[other] || next[i].buffer != l->places[other].buffer) continue;
            const lam_place place =
                lam_place_temporary(f->schedule, lam_value_type(f->schedule->g, value));
            const lam_matrices aside = lam_read_place(&place, place.strides, &l->readings[i]);
            copy(f, &next[i], &aside, false);
            next[i] = aside;
        }
    }
    for (int32_t i = 0; next && i < n_carried; i++) {
        const lam_matrices carry = carry_of(l, i);
        if (f->schedule->g->outputs[i] != i && !l->is_batch_summed[i])
            copy(f, &next[i], &carry, true);
    }
}

/* `outer` is the schedule as it was before the body became its graph. */
static void stack_outputs(lam_fuser *f, const loop *l, const lam_schedule *outer)
{
    for (int32_t i = l->attrs->n_carried; i < f->schedule->g->n_outputs; i++) {
        if (!outer->analysis->needed[l->node->output + i]) continue;
        const lam_place slice =
            slice_per_iteration(l, &outer->places[l->node->output + i], l->readings[i].dtype);
        const lam_matrices from =
            lam_read_value(f, f->schedule->g->outputs[i], NULL, &l->readings[i]);
        lam_matrices to = lam_read_place(&slice, slice.strides, &l->readings[i]);
        to.last_read = INT32_MAX;
        lam_put(f, &from, &to, false);
    }
}

static void lower_iteration(lam_fuser *f, const loop *l)
{
    const lam_schedule outer = *f->schedule;
    const int32_t n_residents = f->open.n_residents;
    f->checked_before = lam_position_of(f->schedule, l->node);
    f->schedule->g = l->body->g;
    f->schedule->analysis = l->body;
    f->schedule->places = l->places;
    f->open.section = LAM_IN_LOOP;
    lower_body(f, l);
    stack_outputs(f, l, &outer);
    hand_on_carries(f, l);

    lam_graph_ok(outer.g, f->schedule->g->status);
    f->checked_before = 0;
    f->schedule->g = outer.g;
    f->schedule->analysis = outer.analysis;
    f->schedule->places = outer.places;
    f->schedule->origin = outer.origin;
    f->open.section = LAM_AFTER_LOOP;
    f->open.n_residents = n_residents;
}

static void end_loop(lam_fuser *f, const loop *l)
{
    for (int32_t i = 0; i < l->attrs->n_carried; i++) {
        if (!f->schedule->analysis->needed[l->node->output + i] || l->is_batch_summed[i] ||
            l->body->totals_each_step[i])
            continue;
        const lam_matrices carry = carry_of(l, i);
        if (l->body->is_summand[i]) {
            add_to_total(f, l, i, &carry);
            continue;
        }
        const lam_matrices result = lam_read_result(f, l->node->output + i, NULL, &l->readings[i]);
        lam_put(f, &carry, &result, true);
    }
}

/* Tells the region which of its values is the first carry. */
static void let_loop_stop(lam_fuser *f, const loop *l)
{
    const lam_matrices going = carry_of(l, 0);
    lam_region *region = lam_last_region(f->schedule);
    region->going = lam_find_resident(f, &going).value;
    region->stops = region->going != LAM_NONE;
}

void lam_lower_loop(lam_fuser *f, const lam_batching *batching, const lam_node *node)
{
    const lam_graph *body = batching->body->g;
    const loop l = {node,
                    node->attrs,
                    batching,
                    batching->body,
                    lam_graph_take(f->schedule->g, body->n_values, sizeof *l.places),
                    lam_graph_take(f->schedule->g, body->n_outputs, sizeof *l.batchings),
                    lam_graph_take(f->schedule->g, body->n_outputs, sizeof *l.readings),
                    lam_graph_take(f->schedule->g, body->n_outputs, sizeof *l.totals),
                    lam_graph_take(f->schedule->g, body->n_outputs, sizeof *l.is_batch_summed),
                    lam_graph_take(f->schedule->g, body->n_values, sizeof *l.is_skipped)};
    if (lam_last_region(f->schedule)->iterations) lam_refuse(f, LAM_SECOND_SCAN);
    for (int32_t i = l.attrs->n_carried; i < node->n_results; i++)
        if (f->schedule->analysis->needed[node->output + i])
            lam_place_result(f->schedule, node->output + i);
    if (!l.places || !l.batchings || !l.readings || !l.totals || !l.is_batch_summed ||
        !l.is_skipped || f->open.refusal)
        return;
    lam_last_region(f->schedule)->iterations = l.attrs->length;
    begin_loop(f, &l);
    if (lam_kind_as_used(f->schedule->analysis, node) != LAM_COUNTED) let_loop_stop(f, &l);
    lower_iteration(f, &l);
    end_loop(f, &l);
}

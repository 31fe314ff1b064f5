/* Takes the nodes in the order that the analysis gave, and turns each into tasks. */
#include "schedule/schedule.h"

#include "ops/debug.h"
#include "ops/loop.h"
#include "ops/primitives/matrix_nodes.h"
#include "ops/products/convolution.h"

typedef struct scheduler {
    lam_schedule *s;
    lam_fuser fuser;
    lam_place *sums;    /* by node that adds later: where its sum over the batch goes */
    bool *is_in_memory; /* by value, of a number: only steps outside regions need it there */
    bool *is_out;       /* by output: a region has stored it */
} scheduler;

static const struct {
    const lam_rules *primitive;
    void (*schedule)(lam_schedule *s, const lam_node *node);
} plain_tasks[] = {
    {&lam_view_primitive, lam_place_view},
    {&lam_real_primitive, lam_place_view},
    {&lam_imag_primitive, lam_place_view},
    {&lam_convolve_primitive, lam_schedule_convolution},
    {&lam_convert_primitive, lam_schedule_convert},
    {&lam_assemble_primitive, lam_schedule_assemble},
    {&lam_constant_primitive, lam_schedule_constant},
    {&lam_gather_primitive, lam_schedule_gather},
    {&lam_scatter_primitive, lam_schedule_scatter},
    {&lam_transfer_primitive, lam_schedule_transfer},
    {&lam_print_primitive, lam_schedule_print},
};

/* The tasks that follow compute this value. */
static void attend_to(lam_schedule *s, lam_value value, lam_origin origin)
{
    s->runtime = s->target->runtimes[lam_device_of(s->target, s->g, value)];
    s->origin = origin;
}

/* A region takes a number as an argument of its kernel's. It goes to memory only for the rest. */
static void put_number_in_memory(scheduler *r, lam_value value)
{
    lam_schedule *s = r->s;
    double number;
    if (value == LAM_NO_VALUE || !lam_is_number(s->g, value, &number) || r->is_in_memory[value])
        return;
    const lam_node *node = &s->g->nodes[s->g->values[value].node];
    r->is_in_memory[value] = true;
    attend_to(s, value, node->origin);
    if (node->op == &lam_constant_primitive)
        lam_schedule_constant(s, node);
    else if (lam_type_elements(lam_value_type(s->g, value)) == 0)
        lam_place_result(s, value);
    else
        lam_fuse_number(&r->fuser, value, number);
}

static void begin_node(scheduler *r, const lam_node *node, size_t first_in_memory,
                       lam_reason reason)
{
    r->s->reason = reason;
    for (size_t i = first_in_memory; i < node->n_inputs; i++)
        put_number_in_memory(r, node->inputs[i]);
    attend_to(r->s, node->output, node->origin);
}

static void schedule_alone(scheduler *r, const lam_node *node, lam_reason reason)
{
    const bool is_loop = node->op == &lam_loop_primitive;
    begin_node(r, node, 0, is_loop ? LAM_STEPWISE_SCAN : reason);
    if (is_loop) {
        lam_schedule_loop(r->s, node, reason);
    } else if (node->op == &lam_contract_primitive) {
        lam_schedule_product(&r->fuser, node, true, lam_place_result(r->s, node->output));
    } else if (node->op == &lam_reshape_primitive) {
        lam_schedule_reshape(&r->fuser, node);
    } else {
        size_t row = 0;
        while (plain_tasks[row].primitive != node->op) row++;
        plain_tasks[row].schedule(r->s, node);
    }
}

/* The inputs from this one on must be in memory, even in a region. */
static size_t first_in_memory(const lam_node *node, const lam_batching *batching)
{
    if (batching->via_library || lam_reads_memory(node)) return 0;
    return batching->body ? (size_t)((const lam_scan_attrs *)node->attrs)->n_carried
                          : node->n_inputs;
}

static bool has_elements(const lam_schedule *s, lam_value value)
{
    return value != LAM_NO_VALUE && lam_type_elements(lam_value_type(s->g, value)) > 0;
}

/* Whether there is nothing to compute, nor to check: an empty tensor's other axes may be vast. */
static bool is_empty(const lam_schedule *s, const lam_node *node, const lam_batching *batching)
{
    if (lam_type_elements(&batching->batch) == 0) return true;
    if (node->op == &lam_map_primitive || node->op == &lam_complex_primitive)
        return !has_elements(s, node->output);
    if (node->op != &lam_matrix_primitive) return false;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (has_elements(s, node->inputs[i])) return false;
    for (lam_value value = node->output; value < node->output + node->n_results; value++)
        if (s->analysis->needed[value] && has_elements(s, value)) return false;
    return true;
}

static void schedule_late_sum(scheduler *r, const lam_node *node, bool adds)
{
    lam_schedule *s = r->s;
    lam_place *sum = &r->sums[node - s->g->nodes];
    attend_to(s, node->output, node->origin);
    if (adds) {
        lam_fuse_addition(&r->fuser, node, sum);
        return;
    }
    *sum = lam_place_temporary(s, lam_value_type(s->g, node->output));
    const lam_reason reason = lam_fuse_sum(&r->fuser, node, sum);
    if (reason == LAM_FUSES) return;
    begin_node(r, node, 0, reason);
    lam_schedule_product(&r->fuser, node, false, sum);
}

/* Maps, checks and matrix nodes always fit in a new region. */
static void schedule_visit(scheduler *r, lam_visit visit)
{
    lam_schedule *s = r->s;
    const lam_node *node = &s->g->nodes[visit.node];
    const lam_batching *batching = &s->analysis->batchings[visit.node];
    double number;
    if (lam_is_number(s->g, node->output, &number)) return;
    if (lam_adds_later(node, batching)) {
        schedule_late_sum(r, node, visit.adds);
        return;
    }
    /* A constant takes a task only to reach an output. */
    lam_reason reason = batching->fit == LAM_NO_WORK ? LAM_OUTPUT_IS_COPIED : batching->reason;
    if (batching->fit == LAM_IN_LANES) {
        begin_node(r, node, first_in_memory(node, batching), LAM_NUMBER_IN_MEMORY);
        if (is_empty(s, node, batching)) {
            for (int32_t i = 0; i < node->n_results; i++) lam_place_result(s, node->output + i);
            return;
        }
        reason = lam_fuse_node(&r->fuser, node);
    }
    if (reason != LAM_FUSES) schedule_alone(r, node, reason);
}

/* An output that is a slice of a region's result, or that is given twice, goes out from the tile.
 */
static void send_out_of_region(scheduler *r, const lam_node *node)
{
    const lam_schedule *s = r->s;
    if (s->analysis->last_reads[node->output] != INT32_MAX || !lam_last_region(s)) return;
    for (int32_t output = 0; output < s->signature->n_outputs; output++) {
        const lam_output_layout *layout = &s->signature->outputs[output];
        if (layout->value != node->output) continue;
        const lam_place place = lam_place_of_output(s, output);
        if (s->places[layout->value].buffer != place.buffer &&
            layout->dtype == lam_value_type(s->g, layout->value)->dtype)
            r->is_out[output] = lam_fuse_copy(&r->fuser, layout->value, &place);
    }
}

static bool may_clobber_inputs(const lam_signature *signature)
{
    bool overlaps = false;
    for (int32_t output = 0; output < signature->n_outputs; output++)
        overlaps |= signature->outputs[output].overlaps;
    return overlaps;
}

/* Copies the values to their outputs, unless they were computed there. If an output may overwrite
 * an input, those that are views of inputs are first set aside. */
static void schedule_outputs(scheduler *r, bool sets_aside)
{
    lam_schedule *s = r->s;
    const lam_output_layout *begin = s->signature->outputs, *end = begin + s->signature->n_outputs;
    s->reason = LAM_OUTPUT_IS_COPIED;
    for (const lam_output_layout *layout = begin; layout < end; layout++)
        put_number_in_memory(r, layout->value);
    for (const lam_output_layout *layout = begin; layout < end && sets_aside; layout++) {
        const lam_type *type = lam_value_type(s->g, layout->value);
        lam_place *place = &s->places[layout->value];
        if (place->buffer >= s->g->n_inputs) continue;
        attend_to(s, layout->value, s->g->origin);
        const lam_place aside = lam_place_temporary(s, type);
        lam_schedule_copy(s, type, place, &aside, type->dtype);
        *place = aside;
    }
    for (const lam_output_layout *layout = begin; layout < end; layout++) {
        if (r->is_out[layout - begin]) continue;
        const lam_type *type = lam_value_type(s->g, layout->value);
        const lam_place place = lam_place_of_output(s, (int32_t)(layout - begin));
        attend_to(s, layout->value, s->g->origin);
        s->reason = layout->dtype == type->dtype ? LAM_OUTPUT_IS_COPIED : LAM_DTYPE_CHANGES;
        lam_schedule_copy(s, type, &s->places[layout->value], &place, layout->dtype);
    }
}

/* What a schedule can be asked to avoid, at some cost, once it is known to be needed. */
typedef struct precautions {
    bool avoids_spills;
    bool avoids_in_place; /* an output that is also an input is computed in a temporary */
} precautions;

static void build(lam_schedule *s, const lam_analysis *analysis, const lam_signature *signature,
                  precautions taken)
{
    lam_graph *g = analysis->g;
    *s = (lam_schedule){.g = g,
                        .target = analysis->target,
                        .signature = signature,
                        .analysis = analysis,
                        .places = lam_graph_take(g, g->n_values, sizeof *s->places),
                        .n_external = g->n_inputs + signature->n_outputs};
    scheduler r = {.s = s,
                   .fuser = {.schedule = s, .avoids_spills = taken.avoids_spills},
                   .sums = lam_graph_take(g, g->n_nodes, sizeof *r.sums),
                   .is_in_memory = lam_graph_take(g, g->n_values, sizeof *r.is_in_memory),
                   .is_out = lam_graph_take(g, signature->n_outputs, sizeof *r.is_out)};
    if (!r.is_out || g->status != LAM_OK) return;

    const bool sets_aside = taken.avoids_in_place || may_clobber_inputs(signature);
    lam_place_externals(s, !taken.avoids_in_place);
    for (; r.fuser.now < analysis->n_visits && g->status == LAM_OK; r.fuser.now++) {
        const lam_visit visit = analysis->visits[r.fuser.now];
        schedule_visit(&r, visit);
        if (!sets_aside && !analysis->batchings[visit.node].sums_batch)
            send_out_of_region(&r, &g->nodes[visit.node]);
    }
    if (g->status == LAM_OK) schedule_outputs(&r, sets_aside);
    if (g->status == LAM_OK) lam_finish_regions(s);
}

/* Most graphs need neither precaution, and are lowered once. Only a finished schedule shows the
 * need: a tile's size is known once its region is, and whether an input outlives an output follows
 * from where the regions end. So spills are settled first. */
static void build_with_precautions(lam_schedule *s, const lam_analysis *analysis,
                                   const lam_signature *signature)
{
    precautions taken = {0};
    build(s, analysis, signature, taken);
    taken.avoids_spills = s->g->status == LAM_OK && lam_has_spilling_region(s);
    if (taken.avoids_spills) build(s, analysis, signature, taken);
    taken.avoids_in_place = s->g->status == LAM_OK && !lam_in_place_is_safe(s);
    if (taken.avoids_in_place) build(s, analysis, signature, taken);
}

static void schedule_body(const lam_schedule *outer, const lam_task *task)
{
    lam_loop *loop = task->loop;
    lam_target *inner = lam_graph_take(outer->g, 1, sizeof *inner);
    if (!inner) return;
    *inner = *outer->target;
    inner->home = task->device;
    inner->depth++;
    loop->schedule = lam_schedule_graph(inner, loop->body, &loop->signature);
    lam_graph_ok(outer->g, loop->body->status);
}

lam_schedule *lam_schedule_graph(const lam_target *target, lam_graph *g,
                                 const lam_signature *signature)
{
    lam_schedule *s = lam_graph_take(g, 1, sizeof *s);
    bool *is_output = lam_graph_take(g, g->n_values, sizeof *is_output);
    if (g->status != LAM_OK) return NULL;
    for (int32_t i = 0; i < signature->n_outputs; i++)
        is_output[signature->outputs[i].value] = true;
    const lam_analysis *analysis = lam_analyse(target, g, is_output);
    if (!analysis) return NULL;

    build_with_precautions(s, analysis, signature);
    if (g->status == LAM_OK) lam_take_in_chunks(s);
    for (int32_t t = 0; t < s->n_tasks && g->status == LAM_OK; t++)
        if (s->tasks[t].kind == LAM_TASK_LOOP) schedule_body(s, &s->tasks[t]);
    return g->status == LAM_OK ? s : NULL;
}

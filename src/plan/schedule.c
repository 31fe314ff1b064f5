/* Turns each needed node into tasks, in the graph's order. */
#include "plan/schedule.h"

#include "contract/fold.h"
#include "ops/matrix_nodes.h"
#include "ops/scan.h"

lam_task *lam_schedule_add(lam_schedule *s, lam_task_kind kind, int32_t most_operands)
{
    static const size_t description_size[] = {
        [LAM_TASK_COPY] = sizeof(lam_copy),
        [LAM_TASK_CONTRACTION] = sizeof(lam_contraction),
        [LAM_TASK_REGION] = sizeof(lam_region),
        [LAM_TASK_GATHER] = sizeof(lam_gather),
        [LAM_TASK_TRANSFER] = sizeof(lam_crossing),
        [LAM_TASK_LOOP] = sizeof(lam_loop),
    };
    lam_graph *g = s->g;
    lam_task task = {
        .kind = kind,
        .device = s->runtime->device.kind,
        .description = lam_graph_take(g, 1, description_size[kind]),
        .buffers = lam_graph_take(g, most_operands, sizeof *task.buffers),
        .offsets = lam_graph_take(g, most_operands, sizeof *task.offsets),
        .scalars = lam_graph_take(g, kind == LAM_TASK_REGION ? LAM_REGION_MAX_SCALARS : 2,
                                  sizeof *task.scalars),
    };
    lam_task *tasks = lam_graph_grow(g, s->tasks, s->n_tasks, sizeof *tasks);
    if (!tasks) return NULL;
    s->tasks = tasks;
    tasks[s->n_tasks++] = task;
    lam_note_origin(s);
    return &tasks[s->n_tasks - 1];
}

void lam_note_origin(lam_schedule *s)
{
    lam_task *task = &s->tasks[s->n_tasks - 1];
    if (!s->target->explanation || !s->origin.op) return;
    lam_origin *origins = lam_graph_grow(s->g, task->origins, task->n_origins, sizeof *origins);
    if (!origins) return;
    task->origins = origins;
    origins[task->n_origins++] = s->origin;
}

void lam_note_check(lam_schedule *s, int rank, const int64_t *shape, bool is_of_indices)
{
    lam_task *task = &s->tasks[s->n_tasks - 1];
    lam_check *checks = lam_graph_grow(s->g, task->checks, task->n_checks, sizeof *checks);
    if (!checks) return;
    task->checks = checks;
    lam_check *check = &checks[task->n_checks++];
    *check = (lam_check){s->origin, is_of_indices, {.rank = rank}};
    for (int axis = 0; axis < rank; axis++) check->batch.shape[axis] = shape[axis];
}

void lam_bind_sides(lam_task *task, const lam_place *const places[LAM_SIDES])
{
    task->n_operands = LAM_SIDES;
    for (int side = 0; side < LAM_SIDES; side++) {
        task->buffers[side] = places[side] ? places[side]->buffer : LAM_NONE;
        task->offsets[side] = places[side] ? places[side]->offset : 0;
    }
}

static void schedule_contraction(lam_schedule *s, const lam_node *node)
{
    const lam_contract_attrs *attrs = node->attrs;
    const lam_value values[] = {node->inputs[0], node->inputs[1], node->output};
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    const lam_place *result = lam_place_result(s, node->output);
    lam_value addend = node->inputs[2];
    if (addend != LAM_NO_VALUE)
        lam_schedule_copy(s, lam_value_type(s->g, addend), &s->places[addend], result,
                          attrs->result.dtype);
    if (s->g->status != LAM_OK || lam_type_elements(&attrs->result) == 0) return;

    lam_labelled tensors[LAM_SIDES] = {0};
    const lam_place *places[LAM_SIDES] = {0};
    for (int side = 0; side < LAM_SIDES; side++) {
        if (values[side] == LAM_NO_VALUE) continue;
        places[side] = &s->places[values[side]];
        tensors[side] =
            (lam_labelled){terms[side], lam_value_type(s->g, values[side]), places[side]->strides};
    }
    lam_contraction contraction = {
        .conjugate_a = attrs->conjugate_a,
        .alpha_is_zero = lam_scalar_is(attrs->alpha, 0),
        .reads_c = addend != LAM_NO_VALUE,
    };
    lam_fold(tensors, &contraction);
    if (lam_schedule_as_lanes(s, &contraction, places, attrs->alpha, attrs->beta)) return;

    lam_task *task = lam_schedule_add(s, LAM_TASK_CONTRACTION, LAM_SIDES);
    if (!task) return;
    *task->contraction = contraction;
    lam_bind_sides(task, places);
    task->n_scalars = 2;
    task->scalars[0] = attrs->alpha;
    task->scalars[1] = attrs->beta;
}

static const struct {
    const lam_rules *primitive;
    void (*schedule)(lam_schedule *s, const lam_node *node);
} schedulers[] = {
    {&lam_view_primitive, lam_place_view},
    {&lam_map_primitive, lam_schedule_map},
    {&lam_contract_primitive, schedule_contraction},
    {&lam_matrix_primitive, lam_schedule_matrix_node},
    {&lam_convert_primitive, lam_schedule_convert},
    {&lam_reshape_primitive, lam_schedule_reshape},
    {&lam_assemble_primitive, lam_schedule_assemble},
    {&lam_constant_primitive, lam_schedule_constant},
    {&lam_gather_primitive, lam_schedule_gather},
    {&lam_scatter_primitive, lam_schedule_gather},
    {&lam_transfer_primitive, lam_schedule_transfer},
    {&lam_loop_primitive, lam_schedule_loop},
};

bool lam_is_needed(const lam_schedule *s, const lam_node *node)
{
    for (int32_t i = 0; i < node->n_results; i++)
        if (s->needed[node->output + i]) return true;
    return node->op == &lam_matrix_primitive ? lam_matrix_node_checks(node) : lam_node_checks(node);
}

/* A map takes a number as an argument of its kernel's, not from memory. */
static void mark_needed(lam_schedule *s)
{
    for (int32_t output = 0; output < s->signature->n_outputs; output++)
        s->needed[s->signature->outputs[output].value] = true;
    for (int32_t n = s->g->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &s->g->nodes[n];
        if (!lam_is_needed(s, node)) continue;
        for (const lam_value *input = node->inputs; input < node->inputs + node->n_inputs;
             input++) {
            double number;
            if (*input == LAM_NO_VALUE) continue;
            s->needed[*input] |=
                node->op != &lam_map_primitive || !lam_is_number(s->g, *input, &number);
        }
    }
}

static void turn_to(lam_schedule *s, lam_value value, lam_origin origin)
{
    const lam_site site = s->g->values[value].site;
    s->runtime = s->target->runtimes[site == LAM_ANYWHERE ? s->target->home
                                     : site == LAM_ON_GPU ? LAM_CUDA
                                                          : LAM_CPU];
    s->origin = origin;
}

static void schedule_node(lam_schedule *s, const lam_node *node)
{
    size_t row = 0;
    while (schedulers[row].primitive != node->op) row++;
    turn_to(s, node->output, node->origin);
    schedulers[row].schedule(s, node);
}

/* Small maps of the inputs, such as exp(log_scale), go ahead of all else. In their own places they
 * would cut the regions of the large maps around them. */
static bool *find_early_nodes(lam_graph *g)
{
    enum { MOST_ELEMENTS = 1 << 12 };
    bool *is_early = lam_graph_take(g, g->n_nodes, sizeof *is_early);
    for (int32_t n = 0; is_early && n < g->n_nodes; n++) {
        const lam_node *node = &g->nodes[n];
        const bool moves =
            node->op == &lam_convert_primitive || node->op == &lam_transfer_primitive;
        is_early[n] = node->op == &lam_view_primitive || node->op == &lam_constant_primitive ||
                      ((moves || node->op == &lam_map_primitive) &&
                       lam_type_elements(node->attrs) <= MOST_ELEMENTS);
        for (size_t i = 0; i < node->n_inputs && is_early[n]; i++) {
            const int32_t maker = g->values[node->inputs[i]].node;
            is_early[n] = maker < 0 || is_early[maker];
        }
    }
    return is_early;
}

/* Copies the values to their outputs, unless they were computed there. If an output may overwrite
 * an input, those that are views of inputs are first set aside. */
static void schedule_outputs(lam_schedule *s, bool in_place)
{
    const lam_output_layout *begin = s->signature->outputs, *end = begin + s->signature->n_outputs;
    bool sets_aside = !in_place;
    for (const lam_output_layout *layout = begin; layout < end; layout++)
        sets_aside |= layout->overlaps;

    for (const lam_output_layout *layout = begin; layout < end && sets_aside; layout++) {
        const lam_type *type = lam_value_type(s->g, layout->value);
        lam_place *place = &s->places[layout->value];
        if (place->buffer >= s->g->n_inputs) continue;
        turn_to(s, layout->value, s->g->origin);
        const lam_place aside = lam_place_temporary(s, type);
        lam_schedule_copy(s, type, place, &aside, type->dtype);
        *place = aside;
    }
    for (const lam_output_layout *layout = begin; layout < end; layout++) {
        const lam_place place = lam_place_of_output(s, (int32_t)(layout - begin));
        turn_to(s, layout->value, s->g->origin);
        lam_schedule_copy(s, lam_value_type(s->g, layout->value), &s->places[layout->value], &place,
                          layout->dtype);
    }
}

lam_status lam_schedule_build(lam_schedule *s, bool in_place)
{
    lam_graph *g = s->g;
    *s = (lam_schedule){.g = g, .target = s->target, .signature = s->signature};
    s->n_external = g->n_inputs + s->signature->n_outputs;
    s->needed = lam_graph_take(s->g, g->n_values, sizeof *s->needed);
    s->places = lam_graph_take(s->g, g->n_values, sizeof *s->places);
    if (!s->needed || !s->places) return g->status;
    mark_needed(s);
    lam_place_externals(s, in_place);

    bool *is_early = find_early_nodes(g);
    for (int early = 1; early >= 0; early--)
        for (int32_t n = 0; n < g->n_nodes && g->status == LAM_OK; n++)
            if (is_early[n] == early && lam_is_needed(s, &g->nodes[n]))
                schedule_node(s, &g->nodes[n]);
    if (g->status == LAM_OK) schedule_outputs(s, in_place);
    if (g->status == LAM_OK) lam_finish_regions(s);
    return g->status;
}

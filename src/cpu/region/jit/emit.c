/* Allocates registers and emits instructions, in one pass over the nodes that the outputs need.
 * When the registers run out, the node whose next use is furthest off gives up its own (Belady). */
#include "cpu/region/jit/emit.h"

#include "core/arith.h"
#include "cpu/region/jit/jit.h"
#include "cpu/region/jit/order.h"

enum { NEVER = INT32_MAX, NO_REGISTER = -1 };

/* Computes a node; or, if it has a lane, stores it there. */
typedef struct step {
    lam_ref node;
    int32_t lane;
    int32_t next_uses[LAM_SCALAR_ARGS]; /* of its arguments, after this step */
} step;

typedef struct node_state {
    int reg;
    lam_location home; /* a copy in memory */
    int32_t next_use;
    int32_t first_output; /* 1 + its index */
    lam_ref first_wave;   /* a sine or a cosine of it, while the steps are listed */
    lam_ref other_wave;   /* that this one computes on the way */
} node_state;

typedef struct allocator {
    lam_emitter *emitter;
    lam_assembler *as;
    const lam_scalar_node *nodes;
    const lam_access *accesses;
    node_state *states;
    lam_ref *inputs; /* by lane of the tile */
    int32_t *free_spills, n_free_spills, n_spills;
    lam_ref held[LAM_MOST_REGISTERS];
    const lam_scalar_node *in_mask; /* the select whose comparison is still there; or NULL */
    uint32_t pinned;                /* the registers that the step at hand reads */
} allocator;

/* ---- Registers ---- */

static lam_location location_of(const allocator *a, lam_ref x)
{
    const node_state *state = &a->states[x];
    return state->reg == NO_REGISTER ? state->home : (lam_location){LAM_IN_REGISTER, state->reg};
}

static void hold(allocator *a, int reg, lam_ref x)
{
    a->held[reg] = x;
    a->states[x].reg = reg;
}

static lam_location take_spill(allocator *a)
{
    return (lam_location){LAM_IN_SPILLS,
                          a->n_free_spills ? a->free_spills[--a->n_free_spills] : a->n_spills++};
}

static void vacate(allocator *a, int reg)
{
    if (!a->held[reg]) return;
    node_state *state = &a->states[a->held[reg]];
    if (state->home.space == LAM_NOWHERE && state->next_use != NEVER) {
        state->home = take_spill(a);
        lam_x86_store(a->as, state->home, reg);
    }
    state->reg = NO_REGISTER;
    a->held[reg] = 0;
}

static int32_t next_use_of(const allocator *a, int reg)
{
    return a->held[reg] ? a->states[a->held[reg]].next_use : NEVER;
}

static int least_needed_register(const allocator *a)
{
    int best = __builtin_ctz(~a->pinned);
    for (int reg = best; reg < lam_x86_registers(a->as); reg++) {
        if (a->pinned >> reg & 1) continue;
        if (!a->held[reg]) return reg;
        if (next_use_of(a, reg) > next_use_of(a, best)) best = reg;
    }
    return best;
}

static int take_register(allocator *a)
{
    const int reg = least_needed_register(a);
    vacate(a, reg);
    a->pinned |= 1U << reg;
    return reg;
}

static int in_register(allocator *a, lam_ref x)
{
    if (a->states[x].reg == NO_REGISTER) {
        const int reg = take_register(a);
        lam_x86_load(a->as, reg, a->states[x].home);
        hold(a, reg, x);
    }
    return a->states[x].reg;
}

/* An instruction's last operand may be in memory. It is loaded if it is needed again, sooner than
 * what it would replace. */
static lam_location anywhere(allocator *a, lam_ref x)
{
    const node_state *state = &a->states[x];
    if (state->reg == NO_REGISTER && state->next_use < next_use_of(a, least_needed_register(a)))
        in_register(a, x);
    return location_of(a, x);
}

/* An instruction on bits has no scalar form, and would read past a scalar lane in memory. */
static lam_location for_bits(allocator *a, lam_ref x)
{
    if (lam_x86_is_scalar(a->as)) in_register(a, x);
    return anywhere(a, x);
}

static void release_if_dead(allocator *a, lam_ref x)
{
    node_state *state = &a->states[x];
    if (!x || state->next_use != NEVER) return;
    if (state->reg != NO_REGISTER) {
        a->pinned &= ~(1U << state->reg);
        vacate(a, state->reg);
    }
    if (state->home.space == LAM_IN_SPILLS) a->free_spills[a->n_free_spills++] = state->home.index;
    state->home.space = LAM_NOWHERE;
}

/* Once the arguments' locations are known: one of theirs may serve for the result. */
static int register_for_result(allocator *a, const lam_scalar_node *node)
{
    for (int i = 0; i < LAM_SCALAR_ARGS; i++) {
        const node_state *state = &a->states[node->args[i]];
        if (!node->args[i] || state->next_use != NEVER || state->reg == NO_REGISTER) continue;
        const int reg = state->reg;
        vacate(a, reg);
        return reg;
    }
    return take_register(a);
}

/* ---- Steps; each gives the register of its result ---- */

/* Whether the second of two factors or terms had better be the one in a register. */
static bool prefers_second(const allocator *a, const lam_scalar_node *node)
{
    const node_state *first = &a->states[node->args[0]], *second = &a->states[node->args[1]];
    return first->reg == NO_REGISTER &&
           (second->reg != NO_REGISTER || second->next_use < first->next_use);
}

static int emit_binary(allocator *a, const lam_scalar_node *node)
{
    const bool commutes = node->op == LAM_S_ADD || node->op == LAM_S_MULTIPLY;
    const int swaps = commutes && prefers_second(a, node);
    const int left = in_register(a, node->args[swaps]);
    const lam_ref second = node->args[node->args[1] && !swaps];
    const bool is_on_bits = node->op == LAM_S_CLEAR || node->op == LAM_S_FLIP;
    const lam_location right = (is_on_bits ? for_bits : anywhere)(a, second);
    const int to = register_for_result(a, node);
    lam_x86_operate(a->as, node->op, to, left, right);
    return to;
}

static int emit_fused(allocator *a, const lam_scalar_node *node)
{
    const int swaps = prefers_second(a, node), left = in_register(a, node->args[swaps]);
    const lam_location right = anywhere(a, node->args[!swaps]), sum = location_of(a, node->args[2]);
    const bool in_place =
        sum.space == LAM_IN_REGISTER && a->states[node->args[2]].next_use == NEVER;
    const int to = in_place ? sum.index : take_register(a);
    vacate(a, to);
    lam_x86_load(a->as, to, sum);
    lam_x86_operate(a->as, node->op, to, left, right);
    return to;
}

static int emit_select(allocator *a, const lam_scalar_node *node)
{
    const lam_scalar_node *last = a->in_mask;
    if (!last || last->detail != node->detail || last->args[0] != node->args[0] ||
        last->args[1] != node->args[1]) {
        const int left = in_register(a, node->args[0]);
        lam_x86_compare(a->as, node->detail, left, anywhere(a, node->args[1]));
    }
    const int otherwise = in_register(a, node->args[3]);
    const lam_location if_set = for_bits(a, node->args[2]);
    const int to = register_for_result(a, node);
    lam_x86_blend(a->as, to, if_set, otherwise);
    return to;
}

static int emit_call(allocator *a, const lam_scalar_node *node, lam_ref other_wave)
{
    enum { ASIDE = 2 };
    lam_location first = location_of(a, node->args[0]), second = location_of(a, node->args[1]);
    for (int reg = 0; reg < lam_x86_registers(a->as); reg++) vacate(a, reg);
    if (node->args[1] && second.space == LAM_IN_REGISTER && second.index == 0) {
        const int spare = first.space == LAM_IN_REGISTER && first.index == ASIDE ? 1 : ASIDE;
        lam_x86_load(a->as, spare, second);
        second.index = spare;
    }
    lam_x86_load(a->as, 0, first);
    if (node->args[1]) lam_x86_load(a->as, 1, second);
    int function = node->detail;
    if (other_wave) {
        function = function == LAM_FN_SIN ? LAM_SINE_WITH_COSINE : LAM_COSINE_WITH_SINE;
        a->states[other_wave].home = take_spill(a);
        lam_x86_pass_spill(a->as, a->states[other_wave].home.index);
    }
    lam_x86_call(a->as, a->emitter->functions[function]);
    return 0;
}

static int emit_node(allocator *a, lam_ref x)
{
    const lam_scalar_node *node = &a->nodes[x];
    switch (node->op) {
    case LAM_S_ARGUMENT: {
        const int to = take_register(a);
        lam_x86_load_scalar(a->as, to, node->detail);
        return to;
    }
    case LAM_S_LOAD: {
        const int to = take_register(a);
        lam_x86_load_operand(a->as, to, &a->accesses[node->detail]);
        return to;
    }
    case LAM_S_FMA:
    case LAM_S_FNMA: return emit_fused(a, node);
    case LAM_S_SELECT: return emit_select(a, node);
    case LAM_S_CALL: return emit_call(a, node, a->states[x].other_wave);
    default: return emit_binary(a, node);
    }
}

/* An input that the lane still has, and that is needed later, moves to a register first. */
static void emit_store(allocator *a, lam_ref x, int32_t lane)
{
    const lam_ref old = a->inputs[lane];
    if (old == x) return;
    const lam_location to = {LAM_IN_TILE, lane};
    const int reg = in_register(a, x);
    node_state *state = &a->states[old];
    if (old && state->next_use != NEVER && state->home.space == LAM_IN_TILE &&
        state->home.index == lane) {
        in_register(a, old);
        state->home.space = LAM_NOWHERE;
    }
    lam_x86_store(a->as, to, reg);
    if (a->states[x].home.space == LAM_NOWHERE) a->states[x].home = to;
}

/* What a step reads, ending with 0 unless there are LAM_SCALAR_ARGS. */
static lam_scalar_node reading_of(const allocator *a, const step *s)
{
    return s->lane == LAM_NONE ? a->nodes[s->node] : (lam_scalar_node){.args = {s->node}};
}

static void emit_step(allocator *a, const step *s)
{
    const lam_scalar_node node = reading_of(a, s);
    a->pinned = 1U << LAM_SPARE_REGISTER;
    for (int i = 0; i < LAM_SCALAR_ARGS && node.args[i]; i++) {
        node_state *state = &a->states[node.args[i]];
        state->next_use = s->next_uses[i];
        if (state->reg != NO_REGISTER) a->pinned |= 1U << state->reg;
    }
    if (s->lane != LAM_NONE)
        emit_store(a, s->node, s->lane);
    else if (node.op == LAM_S_STORE)
        lam_x86_store_operand(a->as, &a->accesses[node.detail], in_register(a, node.args[0]));
    else
        hold(a, emit_node(a, s->node), s->node);
    if (node.op == LAM_S_SELECT) a->in_mask = &a->nodes[s->node];
    if (node.op == LAM_S_CALL || node.op == LAM_S_LOAD || node.op == LAM_S_STORE) a->in_mask = NULL;
    for (int i = 0; i < LAM_SCALAR_ARGS; i++) release_if_dead(a, node.args[i]);
}

/* ---- The order of the steps ---- */

static int32_t lane_in_pool(lam_emitter *e, lam_ref constant)
{
    for (int32_t lane = 0; lane < e->n_constants; lane++)
        if (e->constants[lane] == constant) return lane;
    lam_ref *pool = lam_arena_grow(e->as.arena, e->constants, e->n_constants, sizeof *pool);
    e->as.failed |= !pool;
    if (!pool) return 0;
    (e->constants = pool)[e->n_constants] = constant;
    return e->n_constants++;
}

/* Whether the node is in memory from the start. */
static bool find_home(allocator *a, lam_ref x)
{
    const lam_scalar_node *node = &a->nodes[x];
    if (node->op == LAM_S_CONSTANT) {
        a->states[x].home = (lam_location){LAM_IN_CONSTANTS, lane_in_pool(a->emitter, x)};
    } else if (node->op == LAM_S_INPUT) {
        const bool is_common = node->detail < a->emitter->region->common_size;
        a->states[x].home = (lam_location){is_common ? LAM_IN_COMMON : LAM_IN_TILE, node->detail};
        a->inputs[node->detail] = x;
    }
    return a->states[x].home.space != LAM_NOWHERE;
}

/* Whether the node is a sine or a cosine that comes with the other, which is earlier. */
static bool joins_wave(allocator *a, lam_ref x)
{
    const lam_scalar_node *node = &a->nodes[x];
    if (node->op != LAM_S_CALL || (node->detail != LAM_FN_SIN && node->detail != LAM_FN_COS))
        return false;
    lam_ref *first = &a->states[node->args[0]].first_wave;
    if (*first)
        a->states[*first].other_wave = x;
    else
        *first = x;
    return *first != x;
}

/* Gives the end of the steps. A node is stored as soon as it is made. */
static step *list_steps(allocator *a, const lam_ref *order, int32_t count,
                        const lam_scalar_output *outputs, const int32_t *other_outputs, step *end)
{
    for (const lam_ref *x = order; x < order + count; x++) {
        if (!find_home(a, *x) && !joins_wave(a, *x)) *end++ = (step){*x, .lane = LAM_NONE};
        for (int32_t i = a->states[*x].first_output; i; i = other_outputs[i - 1])
            *end++ = (step){*x, .lane = outputs[i - 1].lane};
    }
    return end;
}

static void find_next_uses(allocator *a, step *first, step *end)
{
    for (step *s = end; s-- > first;) {
        const lam_scalar_node node = reading_of(a, s);
        for (int i = 0; i < LAM_SCALAR_ARGS; i++)
            s->next_uses[i] = a->states[node.args[i]].next_use;
        for (int i = 0; i < LAM_SCALAR_ARGS; i++)
            a->states[node.args[i]].next_use = (int32_t)(s - first);
    }
}

static void advance_cursors(lam_assembler *as, const lam_translator *t)
{
    bool has_moved[LAM_CURSORS] = {0};
    for (int32_t i = 0; i < t->n_accesses; i++) {
        const int32_t cursor = t->accesses[i].cursor;
        if (!has_moved[cursor]) lam_x86_advance(as, cursor);
        has_moved[cursor] = true;
    }
}

void lam_emit_routine(lam_emitter *emitter, const lam_translator *translator,
                      const lam_scalar_output *outputs, int32_t n_outputs)
{
    const lam_scalar_code *code = &translator->unroller.code;
    lam_arena arena = {.ctx = code->arena->ctx};
    int32_t count = 0;
    const lam_ref *order = lam_order_scalars(&arena, code, outputs, n_outputs, &count);
    allocator a = {emitter,
                   &emitter->as,
                   code->nodes,
                   translator->accesses,
                   lam_arena_take(&arena, code->n_nodes, sizeof *a.states),
                   lam_arena_take(&arena, emitter->region->tile_size, sizeof *a.inputs),
                   .free_spills = lam_arena_take(&arena, count, sizeof *a.free_spills)};
    int32_t *other_outputs = lam_arena_take(&arena, n_outputs, sizeof *other_outputs);
    step *steps = lam_arena_take(&arena, count + n_outputs, sizeof *steps);
    a.as->failed |= !order || !a.states || !a.inputs || !a.free_spills || !other_outputs || !steps;
    if (!a.as->failed) {
        for (lam_ref x = 0; x < code->n_nodes; x++)
            a.states[x] = (node_state){NO_REGISTER, .next_use = NEVER};
        for (int32_t i = 0; i < n_outputs; i++) {
            other_outputs[i] = a.states[outputs[i].node].first_output;
            a.states[outputs[i].node].first_output = i + 1;
        }
        step *end = list_steps(&a, order, count, outputs, other_outputs, steps);
        find_next_uses(&a, steps, end);
        const int32_t loop = lam_x86_begin(a.as);
        for (const step *s = steps; s < end; s++) emit_step(&a, s);
        advance_cursors(a.as, translator);
        lam_x86_end(a.as, loop);
        emitter->n_spills = (int32_t)lam_max(emitter->n_spills, a.n_spills);
    }
    lam_arena_free(&arena);
}

/* Nodes go in the order that they were made in, but a group waits until one of its nodes is needed.
 * So what is loaded takes no register before its time. */
#include "cpu/region/jit/order.h"

typedef struct orderer {
    const lam_scalar_code *code;
    bool *is_due; /* needed, and not yet listed */
    lam_ref *list;
    int32_t count;
} orderer;

static void list_node(orderer *o, lam_ref x);

static void list_with_group(orderer *o, lam_ref x)
{
    const lam_scalar_node *nodes = o->code->nodes;
    const lam_ref group = nodes[x].group;
    if (!o->is_due[x]) return;
    for (lam_ref y = group; y && y < o->code->n_nodes && nodes[y].group == group; y++)
        list_node(o, y);
    list_node(o, x);
}

/* Only constants and groups are ever due before it, so this does not go deep. */
static void list_node(orderer *o, lam_ref x)
{
    const lam_scalar_node *node = &o->code->nodes[x];
    if (!o->is_due[x]) return;
    o->is_due[x] = false;
    for (int i = 0; i < LAM_SCALAR_ARGS; i++) {
        const lam_ref arg = node->args[i];
        (o->code->nodes[arg].group == node->group ? list_node : list_with_group)(o, arg);
    }
    o->list[o->count++] = x;
}

static void find_needed(const orderer *o, const lam_scalar_output *outputs, int32_t n_outputs)
{
    for (int32_t i = 0; i < n_outputs; i++) o->is_due[outputs[i].node] = true;
    for (lam_ref x = o->code->n_nodes - 1; x >= o->code->first; x--) {
        const lam_scalar_node *node = &o->code->nodes[x];
        o->is_due[x] |= node->op == LAM_S_STORE;
        for (int i = 0; i < LAM_SCALAR_ARGS && o->is_due[x]; i++) o->is_due[node->args[i]] = true;
    }
    o->is_due[0] = false;
}

const lam_ref *lam_order_scalars(lam_arena *arena, const lam_scalar_code *code,
                                 const lam_scalar_output *outputs, int32_t n_outputs,
                                 int32_t *count)
{
    orderer o = {code, lam_arena_take(arena, code->n_nodes, sizeof *o.is_due),
                 lam_arena_take(arena, code->n_nodes, sizeof *o.list), 0};
    if (!o.is_due || !o.list) return NULL;
    find_needed(&o, outputs, n_outputs);
    const lam_scalar_node *nodes = code->nodes;
    for (lam_ref x = code->first; x < code->n_nodes; x++)
        if (!nodes[x].group && nodes[x].op != LAM_S_STORE) list_node(&o, x);
    for (int32_t i = 0; i < n_outputs; i++) list_with_group(&o, outputs[i].node);
    for (lam_ref x = code->first; x < code->n_nodes; x++)
        if (nodes[x].op == LAM_S_LOAD) list_with_group(&o, x);
    for (lam_ref x = code->first; x < code->n_nodes; x++)
        if (nodes[x].op == LAM_S_STORE) list_node(&o, x);
    *count = o.count;
    return o.list;
}

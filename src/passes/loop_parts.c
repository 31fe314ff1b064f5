/* Builds a loop from some of the nodes of another's body. */
#include "passes/loop_parts.h"

#include <string.h>

#include "graph/bodies.h"
#include "ops/primitives.h"

bool lam_open_loop(const lam_copier *r, const lam_node *node, lam_loop_parts *parts)
{
    const lam_scan_attrs *attrs = node->attrs;
    if (node->op != &lam_loop_primitive || attrs->kind != LAM_COUNTED || attrs->length == 0)
        return false;
    lam_graph *g = r->g;
    const lam_graph *body = attrs->body;
    *parts = (lam_loop_parts){
        .r = r,
        .loop = node,
        .attrs = attrs,
        .body = body,
        .steps = lam_graph_take_values(g, body->n_values),
        .last = lam_graph_take_values(g, attrs->n_carried),
        .is_wanted = lam_graph_take(g, body->n_values, sizeof(bool)),
        .is_safe = lam_graph_take(g, body->n_nodes, sizeof(bool)),
    };
    for (lam_value x = 0; x < body->n_inputs && g->status == LAM_OK; x++)
        if (lam_is_sliced(attrs, x)) parts->steps[x] = node->inputs[x];
    return g->status == LAM_OK;
}

void lam_spread_in_loop(const lam_loop_parts *parts, bool *flags)
{
    const lam_graph *body = parts->body;
    for (bool grew = true; grew;) {
        for (const lam_node *node = body->nodes; node < LAM_END(body->nodes, body->n_nodes);
             node++) {
            bool any = false;
            for (size_t i = 0; i < node->n_inputs; i++)
                any |= node->inputs[i] != LAM_NO_VALUE && flags[node->inputs[i]];
            for (int32_t i = 0; i < node->n_results; i++) flags[node->output + i] |= any;
        }
        grew = false;
        for (int32_t i = 0; i < parts->attrs->n_carried; i++) {
            grew |= flags[body->outputs[i]] && !flags[i];
            flags[i] |= flags[body->outputs[i]];
        }
    }
}

bool *lam_find_changing(const lam_loop_parts *parts)
{
    bool *changes = lam_graph_take(parts->r->g, parts->body->n_values, sizeof *changes);
    if (!changes) return NULL;
    memset(changes, true, parts->attrs->n_carried + parts->attrs->n_sliced);
    lam_spread_in_loop(parts, changes);
    return changes;
}

/* What one part does. The arrays go by value of the body, but for those that say otherwise. */
typedef struct share {
    bool *is_given, *is_read, *is_stacked;
    bool *runs;    /* by node */
    bool *carries; /* by carry */
} share;

static bool begin_share(const lam_loop_parts *parts, share *s)
{
    lam_graph *g = parts->r->g;
    const lam_graph *body = parts->body;
    *s = (share){lam_graph_take(g, body->n_values, 1), lam_graph_take(g, body->n_values, 1),
                 lam_graph_take(g, body->n_values, 1), lam_graph_take(g, body->n_nodes, 1),
                 lam_graph_take(g, parts->attrs->n_carried, 1)};
    for (lam_value x = 0; x < body->n_values && g->status == LAM_OK; x++)
        s->is_given[x] = parts->steps[x] != LAM_NO_VALUE;
    return g->status == LAM_OK;
}

static void ask_for_rest(const lam_loop_parts *parts, const share *s)
{
    const lam_graph *body = parts->body;
    for (int32_t i = 0; i < body->n_outputs; i++) {
        if (!lam_is_read(parts, i)) continue;
        if (i >= parts->attrs->n_carried)
            s->is_stacked[body->outputs[i]] = true;
        else
            s->carries[i] = parts->last[i] == LAM_NO_VALUE;
    }
    for (int32_t n = 0; n < body->n_nodes; n++) {
        const lam_node *node = &body->nodes[n];
        s->runs[n] = (lam_node_checks(node) && !parts->is_safe[n]) || lam_has_effects(node);
    }
}

/* Adds all that those depend on. */
static void complete(const lam_loop_parts *parts, const share *s)
{
    const lam_graph *body = parts->body;
    for (lam_value x = 0; x < body->n_values; x++)
        s->is_read[x] |= s->is_stacked[x] &= !s->is_given[x];
    for (bool grew = true; grew;) {
        for (int32_t i = 0; i < parts->attrs->n_carried; i++)
            s->is_read[body->outputs[i]] |= s->carries[i];
        for (int32_t n = body->n_nodes - 1; n >= 0; n--) {
            const lam_node *node = &body->nodes[n];
            for (lam_value x = node->output; x < node->output + node->n_results; x++)
                s->runs[n] |= s->is_read[x] && !s->is_given[x];
            for (size_t i = 0; i < node->n_inputs && s->runs[n]; i++)
                if (node->inputs[i] != LAM_NO_VALUE) s->is_read[node->inputs[i]] = true;
        }
        grew = false;
        for (int32_t i = 0; i < parts->attrs->n_carried; i++)
            if (s->is_read[i] && !s->is_given[i] && !s->carries[i]) grew = s->carries[i] = true;
    }
}

bool *lam_find_read_by_rest(const lam_loop_parts *parts, const bool *is_stacked)
{
    share s;
    if (!begin_share(parts, &s)) return NULL;
    ask_for_rest(parts, &s);
    for (lam_value x = 0; x < parts->body->n_values; x++) {
        const bool is_carried = x < parts->attrs->n_carried && s.carries[x];
        s.is_read[x] = s.is_stacked[x] || is_carried;
        s.is_given[x] |= is_stacked[x];
        if (is_carried && is_stacked[x]) s.carries[x] = false;
    }
    complete(parts, &s);
    return s.is_read;
}

bool lam_is_constant(const lam_graph *g, lam_value x)
{
    const lam_node *view = lam_made_by(g, x, &lam_view_primitive);
    if (view) x = view->inputs[0];
    return lam_made_by(g, x, &lam_constant_primitive) || lam_mapped_by(g, x, LAM_FN_NUMBER);
}

/* Indices and masks, which the passes on the body then see. */
bool lam_is_sunk(const lam_graph *g, lam_value x)
{
    return lam_is_constant(g, x) && lam_is_exact(lam_value_type(g, x)->dtype);
}

static lam_value copy_constant(lam_graph *to, const lam_graph *from, lam_value x)
{
    const lam_node *node = &from->nodes[from->values[x].node];
    const lam_value input = node->n_inputs ? copy_constant(to, from, node->inputs[0]) : x;
    return lam_node_of(to, node->op, &input, node->n_inputs, node->attrs);
}

void lam_add_loop_input(const lam_copier *c, lam_value *operands, lam_value x, lam_value operand)
{
    operands[c->g->n_inputs] = operand;
    if ((c->map[x] = lam_graph_add_input(c->g, c->old->values[x].type)) != LAM_NO_VALUE)
        c->g->values[c->map[x]].is_mapped = c->old->values[x].is_mapped;
}

/* A part's body and operands, while they are being put together. */
typedef struct draft {
    lam_copier copier;
    lam_scan_attrs attrs;
    lam_value *operands;
} draft;

static void add_inputs(const lam_loop_parts *parts, const share *s, draft *d)
{
    lam_graph *body = d->copier.g;
    const lam_value *given = parts->loop->inputs;
    const lam_value first_shared = parts->attrs->n_carried + parts->attrs->n_sliced;
    for (lam_value x = 0; x < parts->attrs->n_carried; x++)
        if (s->carries[x]) lam_add_loop_input(&d->copier, d->operands, x, given[x]);
    d->attrs.n_carried = body->n_inputs;
    for (lam_value x = 0; x < parts->body->n_values; x++)
        if (s->is_read[x] && s->is_given[x])
            lam_add_loop_input(&d->copier, d->operands, x, parts->steps[x]);
    d->attrs.n_sliced = body->n_inputs - d->attrs.n_carried;
    for (lam_value x = first_shared; x < parts->body->n_inputs; x++)
        if (s->is_read[x] && !lam_is_sunk(parts->r->g, given[x]))
            lam_add_loop_input(&d->copier, d->operands, x, given[x]);
    for (lam_value x = first_shared; x < parts->body->n_inputs; x++)
        if (s->is_read[x] && lam_is_sunk(parts->r->g, given[x]))
            d->copier.map[x] = copy_constant(body, parts->r->g, given[x]);
}

/* A loop stacks its carries by itself. */
static void add_share(const lam_loop_parts *parts, const share *s)
{
    lam_graph *g = parts->r->g, *body = lam_graph_nested(g, g->level);
    const lam_graph *old = parts->body;
    const int32_t n_carried = parts->attrs->n_carried;
    if (!body) return;
    draft d = {lam_begin_copy(body, old, s->runs), *parts->attrs,
               lam_graph_take_values(body, old->n_values)};
    if (!lam_graph_ok(g, body->status)) return;
    add_inputs(parts, s, &d);
    const lam_value *map = d.copier.map;
    for (lam_node node; lam_next_node(&d.copier, &node);)
        lam_copy_node(&d.copier, &node, d.copier.map + node.output);
    for (int32_t i = 0; i < n_carried; i++)
        if (s->carries[i]) lam_graph_add_output(body, map[old->outputs[i]]);
    for (lam_value x = n_carried; x < old->n_values; x++)
        if (s->is_stacked[x]) lam_graph_add_output(body, map[x]);
    if (!lam_graph_ok(g, body->status) || body->n_nodes + body->n_outputs == 0) return;

    const lam_value *made = lam_node_loop(g, body, d.attrs, d.operands);
    for (int32_t i = 0; made && i < n_carried; i++)
        if (s->carries[i]) parts->last[i] = *made++;
    for (lam_value x = n_carried; made && x < old->n_values; x++)
        if (s->is_stacked[x]) parts->steps[x] = *made++;
    for (int32_t i = 0; made && i < n_carried; i++)
        if (s->carries[i]) parts->steps[i] = *made++;
}

bool lam_parts_fit(const lam_loop_parts *parts)
{
    int32_t count = parts->body->n_inputs + parts->body->n_outputs;
    for (lam_value x = parts->attrs->n_carried; x < parts->body->n_values; x++)
        count += !lam_is_sliced(parts->attrs, x) &&
                 (parts->is_wanted[x] || parts->steps[x] != LAM_NO_VALUE);
    return count <= LAM_LOOP_MAX_OPERANDS;
}

void lam_add_loop_part(const lam_loop_parts *parts)
{
    share s;
    if (!begin_share(parts, &s)) return;
    memcpy(s.is_stacked, parts->is_wanted, parts->body->n_values);
    memset(parts->is_wanted, false, parts->body->n_values);
    complete(parts, &s);
    add_share(parts, &s);
}

bool lam_close_loop(const lam_loop_parts *parts, lam_value *results)
{
    share s;
    if (!begin_share(parts, &s)) return true;
    memcpy(s.is_stacked, parts->is_wanted, parts->body->n_values);
    ask_for_rest(parts, &s);
    complete(parts, &s);
    add_share(parts, &s);
    for (int32_t i = 0; i < parts->body->n_outputs; i++)
        results[i] =
            i < parts->attrs->n_carried ? parts->last[i] : parts->steps[parts->body->outputs[i]];
    return true;
}

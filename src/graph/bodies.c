/* Walks the bodies of nodes, whatever their operation. */
#include "graph/bodies.h"

#include "graph/schema.h"

/* Where that body is among the attributes, in bytes; or -1. */
static ptrdiff_t offset_of_body(const lam_rules *op, int index)
{
    for (size_t i = 0; op->schema && i < op->schema->n_fields; i++)
        if (op->schema->fields[i].kind == LAM_FIELD_BODY && index-- == 0)
            return (ptrdiff_t)op->schema->fields[i].offset;
    return -1;
}

const lam_graph *lam_body_of(const lam_node *node, int index)
{
    const ptrdiff_t offset = offset_of_body(node->op, index);
    return offset < 0 ? NULL : *(const lam_graph *const *)((const char *)node->attrs + offset);
}

bool lam_any_node_in(const lam_node *node, bool (*holds)(const lam_node *))
{
    if (holds(node)) return true;
    if (!lam_runs_bodies(node)) return false;
    const lam_graph *body;
    for (int i = 0; (body = lam_body_of(node, i)); i++)
        for (int32_t n = 0; n < body->n_nodes; n++)
            if (lam_any_node_in(&body->nodes[n], holds)) return true;
    return false;
}

bool lam_has_effects(const lam_node *node)
{
    if (node->origin.is_muted) return false;
    if (!lam_runs_bodies(node)) return node->op->has_effect;
    const lam_graph *body;
    for (int i = 0; (body = lam_body_of(node, i)); i++)
        for (int32_t n = 0; n < body->n_nodes; n++)
            if (lam_has_effects(&body->nodes[n])) return true;
    return false;
}

void lam_replace_bodies(lam_graph *g, lam_body_rule *rule, void *state)
{
    for (int32_t n = 0; n < g->n_nodes && g->status == LAM_OK; n++) {
        lam_node *node = &g->nodes[n];
        if (!lam_runs_bodies(node)) continue;
        char *attrs = lam_arena_copy(g->arena, node->attrs, 1, lam_attrs_size(node->op));
        if (!lam_graph_ok(g, attrs ? LAM_OK : LAM_ERR_NOMEM) || !attrs) return;
        const lam_graph *body;
        for (int i = 0; g->status == LAM_OK && (body = lam_body_of(node, i)); i++)
            *(const lam_graph **)(attrs + offset_of_body(node->op, i)) = rule(g, node, body, state);
        node->attrs = attrs;
    }
}

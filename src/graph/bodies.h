/* Nodes with bodies: graphs of their own, such as the step of a loop.
 *
 * A body is an attribute of the kind LAM_FIELD_BODY, so the schema tells where a node's bodies are.
 * It reads nothing but its own inputs, and the row decides how those relate to the node's. Nodes
 * may share a body, so none is changed once it is in use. */
#ifndef LAM_GRAPH_BODIES_H
#define LAM_GRAPH_BODIES_H

#include "graph/graph.h"

/* A node's bodies in the order of its schema, and then NULL. */
const lam_graph *lam_body_of(const lam_node *node, int index);

/* Whether a node has bodies, and they compute its results. A marker's do not: only its gradient
 * rule reads them, as funm's reads the scalar function. */
static inline bool lam_runs_bodies(const lam_node *node)
{
    return !node->op->is_marker && lam_body_of(node, 0);
}

/* Past the recording, a loop is the only node that runs a body. */
static inline bool lam_has_loop(const lam_graph *g)
{
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (lam_runs_bodies(&g->nodes[n])) return true;
    return false;
}

static inline const lam_value_info *lam_input_of(const lam_graph *body, int32_t index)
{
    return &body->values[body->inputs[index]];
}

static inline const lam_value_info *lam_result_of(const lam_graph *body, int32_t index)
{
    return &body->values[body->outputs[index]];
}

/* Whether two types say the same, and leave the same unknown. */
static inline bool lam_same_type(const lam_type *a, const lam_type *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           (a->rank == LAM_UNKNOWN || lam_same_shape(a, b));
}

/* Whether a body that was recorded for one value serves for the other. */
static inline bool lam_are_alike(const lam_value_info *a, const lam_value_info *b)
{
    return lam_same_type(a->type, b->type) && a->is_weak == b->is_weak &&
           a->is_sized == b->is_sized;
}

/* Whether something holds of the node, or of any node that its bodies run, at any depth. */
bool lam_any_node_in(const lam_node *node, bool (*holds)(const lam_node *));

/* Whether running the node has an effect, such as printing, beside giving its results. */
bool lam_has_effects(const lam_node *node);

/* Gives a new graph to take the place of `body`, a body of `node`; or fails `g`. */
typedef const lam_graph *lam_body_rule(lam_graph *g, const lam_node *node, const lam_graph *body,
                                       void *state);

/* Applies the rule to each body that a node of `g` runs. The rule sees to any bodies within those.
 * The nodes are changed in place, so they must be g's alone, as they are after a copy. */
void lam_replace_bodies(lam_graph *g, lam_body_rule *rule, void *state);

#endif

/* What both modes of differentiation first find out about a graph: which values vary with the
 * variables, and where a slope may be infinite. */
#ifndef LAM_TRANSFORMS_ACTIVITY_H
#define LAM_TRANSFORMS_ACTIVITY_H

#include "graph/graph.h"

/* The arrays go by value, from `first` up to `end`. */
typedef struct lam_activity {
    lam_graph *g;
    lam_value first, end;
    int32_t first_node, end_node;
    const bool *is_active; /* it varies with the xs */
    const bool *follows_root, *precedes_root;
    bool has_jump; /* see lam_origin. Without one, what is differentiated is continuous. */
} lam_activity;

/* There is at least one x. Check the graph's status after. */
lam_activity lam_find_activity(lam_graph *g, size_t n_xs, const lam_value *xs);

static inline bool lam_is_active(const lam_activity *a, lam_value value)
{
    return value >= a->first && a->is_active[value - a->first];
}

bool lam_can_be_active(const lam_graph *g, lam_value value);

/* Given which of the values from `first` on are active, marks the real ones that vary with them. */
void lam_spread_activity(const lam_graph *g, lam_value first, bool *active);

/* Whether a node is a root, or runs one in a body. A root is a function whose derivatives can be
 * infinite where its value is not: a square root, a power or an abs. */
bool lam_has_root(const lam_node *node);

/* Whether a root lies between the variables and an active value; or between a node and the results.
 * Only there can a finite program have an infinite slope or cotangent. */
static inline bool lam_follows_root(const lam_activity *a, lam_value value)
{
    return a->follows_root[value - a->first];
}

static inline bool lam_precedes_root(const lam_activity *a, const lam_node *node)
{
    return a->precedes_root[node->output - a->first];
}

/* Other nodes, from `begin` up to `end`, that compute a value again in a way that is better to
 * differentiate. They read only what comes before the value's own node. */
typedef struct lam_stand_in {
    int32_t node; /* whose results they stand for */
    const lam_value *results;
    int32_t begin, end;
} lam_stand_in;

/* In the order of their nodes. Their own nodes come after all that is differentiated. */
typedef struct lam_stand_ins {
    const lam_stand_in *items;
    int32_t count;
} lam_stand_ins;

/* Of the nodes that a node's derivative is made of. They report no failures. */
lam_origin lam_origin_of_derivative(const lam_node *node);

/* From here on, a matrix that fails in a rule's nodes is one that has no derivative. `cause` ends
 * the message, which begins "the matrix". */
static inline void lam_check_derivative(lam_graph *g, const char *cause)
{
    g->origin.checks = g->origin.checks_gradient;
    g->origin.failure = cause;
}

/* Fails the graph, and returns false, unless the node has a rule and its inputs are real. */
bool lam_require_rule(lam_graph *g, const lam_node *node, bool has_rule);

#endif

/* The driver of forward-mode differentiation. It reads each node's rule from its row, and knows no
 * operation. A tangent rule adds ordinary nodes, as a gradient rule does. ops/gradients/tangents.h
 * has the functions that rules are written with.
 *
 * Only the tangents that the results depend on are made. So one that does not exist, such as that
 * of an eigenvector which nothing reads, is no failure. */
#ifndef LAM_TRANSFORMS_FORWARD_H
#define LAM_TRANSFORMS_FORWARD_H

#include "transforms/activity.h"

/* What a tangent rule is given. Its nodes report no failures, unless it calls lam_check_derivative.
 */
typedef struct lam_forward {
    lam_graph *g;
    const lam_node *node; /* at least one of the inputs that it needs has a tangent */
    lam_activity activity;
    lam_stand_ins stand_ins;
    size_t n_ys;
    const lam_value *ys;

    /* By value, from the activity's first on. A tangent has its value's type, or is LAM_NO_VALUE
     * for zero. */
    lam_value *tangents;
    bool *is_needed;
    const bool **needed_inputs; /* by node, likewise: NULL, or the row's `needs` */
    struct lam_motion *motions; /* ops/gradients/motion.h */
} lam_forward;

static inline lam_value lam_tangent_of(const lam_forward *f, lam_value value)
{
    return value < f->activity.first ? LAM_NO_VALUE : f->tangents[value - f->activity.first];
}

/* Of an input of the node. */
static inline lam_value lam_tangent(const lam_forward *f, size_t input)
{
    return lam_tangent_of(f, f->node->inputs[input]);
}

/* Whether anything reads the tangent of a result of the node. */
static inline bool lam_needs(const lam_forward *f, int32_t result)
{
    return f->is_needed[f->node->output + result - f->activity.first];
}

/* For each input of a node, whether its rule reads the tangent; or NULL if it needs no rule. */
static inline const bool *lam_needed_inputs(const lam_forward *f, const lam_node *node)
{
    return f->needed_inputs[f->g->values[node->output].node - f->activity.first_node];
}

/* Goes through the nodes that read the tangent of a value. `after` starts as NULL, and the last is
 * followed by NULL. */
const lam_node *lam_next_reader(const lam_forward *f, lam_value value, const lam_node *after);

/* Given which values of a body need a tangent, marks those that these need in turn. */
void lam_spread_needs(lam_graph *g, const lam_graph *body, bool *is_needed);

/* Given `g`, the stand-ins and the ys, finds what varies with the xs and needs a tangent. None has
 * one yet. Check the graph's status after. */
void lam_begin_forward(lam_forward *f, size_t n_xs, const lam_value *xs);

/* Adds to the tangent of a value. That takes operations, so the caller provides it. */
typedef void lam_tangent_sink(lam_forward *f, lam_value value, lam_value tangent);

/* Applies the tangent rule of each node that needs it, in order. A node with a stand-in is passed
 * over for that. Changes the graph's origin. */
void lam_sweep_forward(lam_forward *f, lam_tangent_sink *add);

#endif

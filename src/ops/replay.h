/* Replaying: building one graph's nodes again in another, through their shape rules and expansions.
 * That gives a recording its shapes, lowers a graph to the next level, or inlines a body. */
#ifndef LAM_OPS_REPLAY_H
#define LAM_OPS_REPLAY_H

#include "graph/graph.h"

/* x itself, but a value that no builder sees through. It goes when the graph is expanded. */
extern const lam_rules lam_op_identity;

/* An identity that a gradient is taken with respect to. The gradient counts the uses of that value
 * alone, so it must not be merged with another, nor be folded into its users. */
lam_value lam_node_variable(lam_graph *g, lam_value x);

/* Which failures the new nodes still report, of those that the old ones did. The second is for work
 * that is done again, so it also mutes their effects. */
typedef enum lam_checking {
    LAM_CHECK_NOTHING,
    LAM_CHECK_GRADIENTS_ONLY,
    LAM_CHECK_ALL
} lam_checking;

/* Those that a node's body reports. */
static inline lam_checking lam_checking_of(const lam_node *node)
{
    return node->origin.checks            ? LAM_CHECK_ALL
           : node->origin.checks_gradient ? LAM_CHECK_GRADIENTS_ONLY
                                          : LAM_CHECK_NOTHING;
}

/* Adds the nodes of `from`, with `inputs` for its own, and gives its outputs; or NULL. */
lam_value *lam_replay(lam_graph *g, const lam_graph *from, const lam_value *inputs,
                      lam_checking checking);

/* A whole new graph of that level, whose inputs have these types, sites and weakness. If `inputs`
 * is NULL, they are as in `from`. Any failure is g's too, and gives NULL. */
lam_graph *lam_replay_anew(lam_graph *g, lam_graph_level level, const lam_graph *from,
                           const lam_value_info *inputs, lam_checking checking);

/* `from` in primitives, its bodies too; or NULL. */
lam_graph *lam_lower(lam_graph *g, const lam_graph *from, lam_checking checking);

/* A recorded body for such inputs: itself if its own are alike, and else a new one; or NULL. */
const lam_graph *lam_body_for(lam_graph *g, const lam_graph *body, const lam_value_info *inputs);

#endif

/* Guards, for work that is done whether or not it is wanted: a branch that is not taken, and the
 * steps of an item that has finished. `active` is a scalar bool. A vmap batches it like any other
 * value, so each item has its own. */
#ifndef LAM_OPS_GUARDS_H
#define LAM_OPS_GUARDS_H

#include "graph/graph.h"

/* Adds the nodes of `from`, which is LAM_DIFFERENTIABLE, with `inputs` for its own. Unless `active`
 * holds, none of them fails or prints, nor does a derivative of one, and no while loop takes a
 * step. Gives the outputs, or NULL. */
const lam_value *lam_add_guarded(lam_graph *g, const lam_graph *from, const lam_value *inputs,
                                 lam_value active);

/* x; but unless `active` holds, no derivative passes through it, not even a NaN. */
lam_value lam_node_gate(lam_graph *g, lam_value x, lam_value active);

/* ---- The rules that rows share. Each replaces an input by one that cannot fail. ---- */

typedef void lam_guard_rule(lam_graph *g, const lam_node *node, lam_value active,
                            lam_value *results);

/* The first input is matrices. A row with a `failure` has this rule without saying so. */
lam_guard_rule lam_guard_matrices;
/* The second input is indices. */
lam_guard_rule lam_guard_indices;
/* The first input is bools, which become false. */
lam_guard_rule lam_guard_truths;

#endif

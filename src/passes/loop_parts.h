/* Taking a counted loop apart. Each part is a loop of its own, which computes what is wanted of the
 * body, and slices whatever an earlier part or the graph around it has for every step already. */
#ifndef LAM_PASSES_LOOP_PARTS_H
#define LAM_PASSES_LOOP_PARTS_H

#include "ops/loop.h"
#include "passes/passes.h"

typedef struct lam_loop_parts {
    const lam_copier *r; /* which is offering the loop */
    const lam_node *loop;
    const lam_scan_attrs *attrs;
    const lam_graph *body;
    lam_value *steps; /* by value of the body: an array with it for each step, or LAM_NO_VALUE */
    lam_value *last;  /* by carry: what it ends as, or LAM_NO_VALUE */
    bool *is_wanted;  /* by value of the body: the next part is to stack it */
    bool *is_safe;    /* by node of the body: it cannot fail, so it need not run to be checked */
} lam_loop_parts;

/* False if the node is no counted loop with a step to take, or if the graph has failed. */
bool lam_open_loop(const lam_copier *r, const lam_node *node, lam_loop_parts *parts);

static inline bool lam_is_sliced(const lam_scan_attrs *attrs, lam_value x)
{
    return x >= attrs->n_carried && x < attrs->n_carried + attrs->n_sliced;
}

/* Whether the graph around the loop reads this result of it. */
static inline bool lam_is_read(const lam_loop_parts *parts, int32_t result)
{
    return parts->r->old->values[parts->loop->output + result].uses > 0;
}

/* Flags each value of the body that depends on one that is flagged, in this step or through a
 * carry. */
void lam_spread_in_loop(const lam_loop_parts *parts, bool *flags);

/* By value of the body, whether it may change from step to step. NULL on failure. */
bool *lam_find_changing(const lam_loop_parts *parts);

/* By value of the body, whether the last part would read it or give it, if those that are flagged
 * were stacked for it too. NULL on failure. */
bool *lam_find_read_by_rest(const lam_loop_parts *parts, const bool *is_stacked);

/* Whether no part would have too many operands, with all that is given or wanted. */
bool lam_parts_fit(const lam_loop_parts *parts);

/* Adds a part that stacks what is wanted. Nothing that it computes may check, or have an effect. */
void lam_add_loop_part(const lam_loop_parts *parts);

/* Adds the last part, with all the checks and effects, and gives the results that are read. It
 * returns true, as a rule does. */
bool lam_close_loop(const lam_loop_parts *parts, lam_value *results);

/* Gives a new body an input that stands for x of the old one, and its loop that operand. */
void lam_add_loop_input(const lam_copier *c, lam_value *operands, lam_value x, lam_value operand);

/* Whether x is a number or a constant, or a view of one. */
bool lam_is_constant(const lam_graph *g, lam_value x);

/* Whether a part would hold this shared operand as a constant of its own body. */
bool lam_is_sunk(const lam_graph *g, lam_value x);

#endif

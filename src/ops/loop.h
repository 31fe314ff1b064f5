/* The primitive for a loop over a leading time axis, which control/loop.c defines. */
#ifndef LAM_OPS_LOOP_H
#define LAM_OPS_LOOP_H

#include "graph/graph.h"

/* A loop that is not counted has bools as its first carry, which say where it is still going. Once
 * they are all false, its steps change no carry and cannot fail. So a back end may leave those out,
 * unless what they stack is used. */
typedef enum lam_loop_kind {
    LAM_COUNTED,
    LAM_BOUNDED,   /* it takes `length` steps at most */
    LAM_UNBOUNDED, /* it takes as many as it needs; its `length` is 1, and it stacks nothing */
} lam_loop_kind;

/* The node's inputs and its body's go together, in three groups: what is carried from step to step,
 * what is sliced, and what every step shares. So do its results and the body's outputs: the
 * carries, and then what is stacked. The body's values are all LAM_ANYWHERE. */
typedef struct lam_scan_attrs {
    const lam_graph *body;
    int32_t n_carried, n_sliced;
    int64_t length; /* in a recording it may be LAM_UNKNOWN */
    int64_t reverse;
    int64_t offset; /* the step of the user's scan that slice 0 belongs to */
    int64_t kind;   /* a lam_loop_kind */
    /* If not 0, each step stands for so many of the user's, which a loop in the body runs. */
    int64_t segment;
} lam_scan_attrs;

extern const struct lam_schema lam_scan_schema;

/* Each carry keeps one type. The last n_carried results stack the carries that each step began
 * with; they cost nothing unless a gradient uses them. */
extern const lam_rules lam_loop_primitive;

/* Of a loop's inputs and results together. */
enum { LAM_LOOP_MAX_OPERANDS = 1024 };

/* Adds those last outputs to `body`, which becomes the attributes', and then adds the loop. Gives
 * its results, or NULL. */
const lam_value *lam_node_loop(lam_graph *g, lam_graph *body, lam_scan_attrs attrs,
                               const lam_value *inputs);

/* Adds a loop's steps one after another, with no checks. Gives its last carries, or NULL. */
const lam_value *lam_unroll(lam_graph *g, const lam_node *loop);

/* By value of a loop's body, whether it is active. A carry is if it starts so, or if some step
 * makes it. NULL on failure. */
struct lam_activity;
const bool *lam_find_varying(const struct lam_activity *outer, const lam_node *loop);

/* The type of x[0]. */
lam_type lam_slice_type(const lam_type *x);

/* control/scan_gradient.c */
void lam_loop_gradient(struct lam_backward *b);

/* control/scan_tangent.c */
void lam_loop_tangent(struct lam_forward *f);
void lam_loop_needs(lam_graph *g, const lam_node *node, const bool *results, bool *inputs);

#endif

/* The passes, which rewrite a LAM_DIFFERENTIABLE graph once its gradients have been taken. No pass
 * changes a type, a value by more than rounding, which failure a run reports, or what it prints. So
 * none regroups the user's products or moves a scale across a sum, since only the form that was
 * written may cancel exactly, or avoid overflow. */
#ifndef LAM_PASSES_PASSES_H
#define LAM_PASSES_PASSES_H

#include "core/arith.h"
#include "graph/copy.h"

typedef struct lam_pass_options {
    lam_arena *lasting; /* for the data of new constants, which must outlive the graph */
    bool verifies;      /* the graph, after each pass */
} lam_pass_options;

/* passes.c. Runs the passes that do not depend on devices, on the graph and on its bodies. */
void lam_simplify(lam_graph *g, lam_pass_options *options);

void lam_shrink_broadcasts(lam_graph *g);                  /* broadcasts.c */
void lam_keep_running_sums(lam_graph *g);                  /* running_sums.c */
void lam_eliminate_common_subexpressions(lam_graph *g);    /* cse.c */
void lam_fold_constants(lam_graph *g, lam_arena *lasting); /* constants.c */
void lam_unfold_batches(lam_graph *g);                     /* unfolding.c */
void lam_fold_into_products(lam_graph *g);                 /* folding.c */
void lam_solve_for_inverses(lam_graph *g);                 /* inverses.c */
void lam_narrow_viewed_products(lam_graph *g);             /* viewed_products.c */
void lam_narrow_summed_products(lam_graph *g);             /* summed_products.c */
void lam_find_syrk(lam_graph *g);                          /* syrk.c */
void lam_forward_unchanged_carries(lam_graph *g);          /* carries.c */
void lam_drop_empty_work(lam_graph *g);                    /* empties.c */
void lam_take_tables_out_of_loops(lam_graph *g);           /* loop_tables.c */
void lam_divide_loops(lam_graph *g);                       /* fission.c */
void lam_apply_identities(lam_graph *g);                   /* identities.c */
void lam_recompute_residuals(lam_graph *g);                /* residuals.c */
void lam_batch_right_hand_sides(lam_graph *g);             /* columns.c */

/* Of a constant that folding makes. Anything larger, such as a big mask, is cheaper to compute
 * again than to keep and to read. */
enum { LAM_MOST_FOLDED_ELEMENTS = 1 << 14 };

/* single_steps.c */
void lam_inline_single_steps(lam_graph *g, lam_pass_options *options);

/* known_indices.c. Gives whether it changed a loop; there are then constants to fold. */
bool lam_precompute_indices(lam_graph *g);

/* ---- slices.c ---- */

void lam_find_slices(lam_graph *g);
/* In row-major order and counted from the start, if they are constant and all in range; or NULL. */
const int64_t *lam_constant_indices(lam_graph *g, lam_value indices, int64_t extent);
/* What the indices pick along that axis, if that is a view; or else LAM_NO_VALUE. */
lam_value lam_gather_as_view(lam_graph *g, lam_value table, lam_value indices, int axis);
/* How many axes of `from` make that one of `to`, if all the others are the same; or else 0. */
int lam_count_merged(const lam_type *from, const lam_type *to, int axis);

/* checkpoints.c. If loops stack more than `budget` bytes for their derivatives alone, has those
 * computed again from checkpoints, and returns true. Values must have their sites. It fails with
 * LAM_ERR_LIMIT if a loop has no axis or no operands to spare. */
bool lam_checkpoint_loops(lam_graph *g, int64_t budget);

/* planes.c. The one pass on primitives, which any graph with complex values needs to be scheduled.
 */
void lam_split_complex(lam_graph *g);

typedef struct lam_placement {
    const lam_site *inputs, *outputs; /* where they really are */
    lam_site home;                    /* for what nothing else decides */
    bool moves_products;
} lam_placement;

/* placement.c. Gives every value a site, and has a transfer wherever two differ. */
void lam_assign_devices(lam_graph *g, const lam_placement *placement);

/* ---- rewrite.c: how a pass works ---- */

/* A pass copies the live nodes to a new graph, and offers each to its rule, as lam_next_node gives
 * it. The rule either returns false, to have the node kept, or gives values to stand for its
 * results; LAM_NO_VALUE drops one. */
typedef bool lam_rewrite_rule(const lam_copier *r, const lam_node *node, lam_value *results);

/* `rule` may be NULL. Drops dead code, and whatever only marked a value for the gradient's sake. */
void lam_rewrite(lam_graph *g, lam_rewrite_rule *rule, void *state);

/* lam_rewrite, but for the outputs, which are left to the caller. `old` is a copy of *g. */
lam_copier lam_rewrite_nodes(lam_graph *g, lam_graph *old, lam_rewrite_rule *rule, void *state);

/* Runs a pass on each body that the graph's nodes run. They must be g's alone, as after a rewrite.
 */
typedef void lam_pass(lam_graph *g, lam_pass_options *options);
void lam_run_on_bodies(lam_graph *g, lam_pass *pass, lam_pass_options *options);

/* Adds the offered node as it is. */
void lam_keep_node(const lam_copier *r, const lam_node *node, lam_value *results);

/* The node that computes x, if it is an `op` and nothing else uses x. */
static inline const lam_node *lam_only_for(const lam_graph *g, lam_value x, const lam_rules *op)
{
    const lam_node *node = lam_made_by(g, x, op);
    return node && g->values[x].uses == 1 ? node : NULL;
}

/* dce.c. Sets the `uses` of each value: by live nodes, and as an output. */
void lam_count_uses(lam_graph *g);
bool lam_is_live(const lam_graph *g, const lam_node *node);

/* folding.c. Whether a node contracts float32 or float64 values, all of one dtype and none empty.
 */
bool lam_is_plain_contraction(const lam_graph *g, const lam_node *node);

/* The plain contraction that makes x, if it adds nothing and x has one use; or NULL. */
const lam_node *lam_open_product(const lam_graph *g, lam_value x);

#endif

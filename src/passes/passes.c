/* The order in which the passes run. */
#include "passes/passes.h"

#include "graph/bodies.h"
#include "graph/verify.h"

/* Two nodes may share a body, so each simplifies a copy. */
static const lam_graph *simplify_body(lam_graph *g, const lam_node *node, const lam_graph *body,
                                      void *options)
{
    (void)node;
    lam_graph *copy = lam_graph_take(g, 1, sizeof *copy);
    if (!copy) return NULL;
    *copy = *body;
    lam_simplify(copy, options);
    lam_graph_ok(g, copy->status);
    return copy;
}

static void verify(lam_graph *g, const lam_pass_options *options, const char *pass)
{
    if (options->verifies) lam_verify_graph(g, pass);
}

/* Each pass after the folding relies on transposes and scales having gone into the products. */
void lam_simplify(lam_graph *g, lam_pass_options *options)
{
    lam_rewrite(g, NULL, NULL);
    lam_replace_bodies(g, simplify_body, options);
    verify(g, options, "dropping dead code");
    lam_forward_unchanged_carries(g);
    verify(g, options, "forwarding unchanged carries");
    lam_keep_running_sums(g);
    verify(g, options, "keeping running sums");
    lam_unfold_batches(g);
    verify(g, options, "unfolding batches");
    lam_shrink_broadcasts(g);
    verify(g, options, "shrinking broadcasts");
    lam_eliminate_common_subexpressions(g);
    verify(g, options, "merging common subexpressions");
    lam_fold_constants(g, options->lasting);
    verify(g, options, "folding constants");
    lam_fold_into_products(g);
    verify(g, options, "folding into products");
    lam_solve_for_inverses(g);
    verify(g, options, "solving for inverses");
    lam_narrow_summed_products(g);
    verify(g, options, "narrowing summed products");
    lam_find_syrk(g);
    verify(g, options, "finding syrk");
}

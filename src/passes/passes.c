/* The order in which the passes run. */
#include "passes/passes.h"

#include "graph/bodies.h"
#include "graph/verify.h"

static void verify(lam_graph *g, const lam_pass_options *options, const char *pass)
{
    if (options->verifies) lam_verify_graph(g, pass);
}

/* One loop's indices may be what another stacks, as a gradient's are. So this takes rounds. */
static void simplify_loops(lam_graph *g, lam_pass_options *options)
{
    enum { MOST_ROUNDS = 4 };
    lam_inline_single_steps(g, options);
    lam_shrink_broadcasts(g);
    lam_fold_constants(g, options->lasting);
    for (int round = 0; round < MOST_ROUNDS && lam_precompute_indices(g); round++)
        lam_fold_constants(g, options->lasting);
    verify(g, options, "precomputing indices");
    lam_take_tables_out_of_loops(g);
    verify(g, options, "taking tables out of loops");
    lam_recompute_residuals(g);
    verify(g, options, "recomputing residuals");
    lam_divide_loops(g);
    verify(g, options, "dividing loops");
}

/* Each pass after the folding relies on transposes and scales having gone into the products. */
void lam_simplify(lam_graph *g, lam_pass_options *options)
{
    lam_drop_empty_work(g);
    lam_rewrite(g, NULL, NULL);
    if (g->status == LAM_OK && lam_has_loop(g)) simplify_loops(g, options);
    lam_run_on_bodies(g, lam_simplify, options);
    verify(g, options, "dropping dead code");
    lam_forward_unchanged_carries(g);
    verify(g, options, "forwarding unchanged carries");
    lam_keep_running_sums(g);
    verify(g, options, "keeping running sums");
    lam_apply_identities(g);
    verify(g, options, "applying identities");
    lam_unfold_batches(g);
    verify(g, options, "unfolding batches");
    lam_shrink_broadcasts(g);
    verify(g, options, "shrinking broadcasts");
    lam_eliminate_common_subexpressions(g);
    verify(g, options, "merging common subexpressions");
    lam_fold_constants(g, options->lasting);
    verify(g, options, "folding constants");
    lam_find_slices(g);
    verify(g, options, "finding slices");
    lam_batch_right_hand_sides(g);
    verify(g, options, "batching right-hand sides");
    lam_fold_into_products(g);
    verify(g, options, "folding into products");
    lam_solve_for_inverses(g);
    verify(g, options, "solving for inverses");
    lam_narrow_viewed_products(g);
    verify(g, options, "narrowing viewed products");
    lam_narrow_summed_products(g);
    verify(g, options, "narrowing summed products");
    lam_find_syrk(g);
    verify(g, options, "finding syrk");
}

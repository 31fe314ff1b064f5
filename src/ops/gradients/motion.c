/* Follows a value back through whatever moves, masks or adds entries, to find those that stay. */
#include "ops/gradients/motion.h"

#include "graph/equality.h"
#include "ops/algebra.h"
#include "ops/gradients/tangents.h"

/* Anything further back is taken to move. That bounds the recursion. */
enum { DEEPEST = 64 };

typedef struct lam_motion {
    lam_support supports[LAM_STILLNESSES];
    bool is_known[LAM_STILLNESSES];
} lam_motion;

typedef struct walk {
    lam_forward *f;
    lam_stillness stillness;
    int depth;
} walk;

static lam_support motion_of(walk w, lam_value x);

static bool has_tangent(walk w, lam_value x)
{
    return lam_tangent_of(w.f, x) != LAM_NO_VALUE;
}

/* The union of some supports. It starts as zeros, for none. */
typedef struct gathering {
    lam_support support;
    bool has_any;
} gathering;

static void gather(lam_graph *g, gathering *all, lam_support support)
{
    if (all->has_any && lam_are_equal(g, all->support.mask, support.mask)) return;
    *all = (gathering){all->has_any ? lam_union(g, all->support, support) : support, true};
}

static lam_support narrowed(lam_graph *g, lam_support support, lam_value condition)
{
    return condition == LAM_NO_VALUE ? support : lam_narrowed(g, support, condition, false);
}

static lam_support motion_of_map(walk w, const lam_node *node)
{
    lam_graph *g = w.f->g;
    gathering all = {0};
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!lam_needed_inputs(w.f, node)[i] || !has_tangent(w, node->inputs[i])) continue;
        const lam_value passes =
            lam_where_map_passes(w.f, node, i, w.stillness == LAM_TO_FIRST_ORDER);
        gather(g, &all, narrowed(g, motion_of(w, node->inputs[i]), passes));
    }
    return all.support;
}

static lam_support motion_of_contraction(walk w, const lam_node *node)
{
    lam_graph *g = w.f->g;
    const lam_contract_attrs *attrs = node->attrs;
    const lam_term *terms[] = {&attrs->a, &attrs->b, &attrs->out};
    gathering all = {0};
    for (size_t i = 0; i < LAM_COUNT(terms); i++) {
        const lam_value x = node->inputs[i];
        if (!has_tangent(w, x)) continue;
        if (lam_repeats_a_label(terms[i])) return lam_everywhere;
        lam_support own = motion_of(w, x);
        if (i < 2 && w.stillness == LAM_TO_FIRST_ORDER && lam_sums_squares(g, node))
            own = narrowed(g, own, x);
        gather(g, &all, lam_support_relabelled(g, own, terms[i], &attrs->out));
    }
    return all.support;
}

/* A mask that is an assembly, as a Jacobian's seed is, may leave no mask at all. */
static lam_support motion_of_view(walk w, const lam_node *node)
{
    lam_graph *g = w.f->g;
    const lam_support whole = motion_of(w, node->inputs[0]);
    if (!lam_is_partial(whole)) return whole;
    const lam_value spread = lam_node_broadcast(g, whole.mask, lam_value_type(g, node->inputs[0]));
    const lam_value mask = lam_node_sparse_view(g, spread, node->attrs);
    if (mask == LAM_NO_VALUE) return lam_nowhere(g, node->attrs);
    return lam_with_mask(g, (lam_support){0}, mask);
}

/* The same node, on the masks of its inputs. */
static lam_support motion_of_move(walk w, const lam_node *node)
{
    lam_graph *g = w.f->g;
    const bool *is_linear = lam_needed_inputs(w.f, node);
    bool has_zeros = node->op == &lam_op_makediag || node->op == &lam_op_maketrian;
    for (size_t i = 0; i < node->n_inputs; i++)
        has_zeros |= is_linear[i] && lam_is_partial(motion_of(w, node->inputs[i]));
    lam_value *masks = has_zeros ? lam_graph_take_values(g, node->n_inputs) : NULL;
    if (!masks) return lam_everywhere;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const lam_value x = node->inputs[i];
        masks[i] = is_linear[i] ? lam_mask_as(g, motion_of(w, x), lam_value_type(g, x)) : x;
    }
    const lam_value mask = lam_node_of(g, node->op, masks, node->n_inputs, node->attrs);
    const lam_dtype dtype = lam_mask_dtype(lam_value_type(g, mask)->dtype);
    return lam_with_mask(g, (lam_support){0}, lam_node_convert(g, mask, dtype));
}

static lam_support motion_of_result(walk w, const lam_node *node, int32_t result)
{
    const lam_rules *op = node->op;
    if (!lam_needed_inputs(w.f, node)) return lam_everywhere; /* it has a stand-in */
    if (op == &lam_map_primitive) return motion_of_map(w, node);
    if (op == &lam_view_primitive) return motion_of_view(w, node);
    if (op == &lam_contract_primitive) return motion_of_contraction(w, node);
    if (op->tangent == lam_pass_tangents) return motion_of(w, node->inputs[result]);
    const bool moves = op->moves_entries || op->tangent == lam_linear_tangent;
    return moves ? motion_of_move(w, node) : lam_everywhere;
}

static lam_support motion_of(walk w, lam_value x)
{
    lam_graph *g = w.f->g;
    if (g->status != LAM_OK) return lam_everywhere;
    if (!has_tangent(w, x)) return lam_nowhere(g, lam_value_type(g, x));
    lam_motion *motion = &w.f->motions[x - w.f->activity.first];
    if (!motion->is_known[w.stillness]) {
        const lam_node *node = &g->nodes[g->values[x].node];
        motion->supports[w.stillness] =
            w.depth++ < DEEPEST ? motion_of_result(w, node, x - node->output) : lam_everywhere;
        motion->is_known[w.stillness] = true;
    }
    return motion->supports[w.stillness];
}

void lam_begin_motions(lam_forward *f)
{
    f->motions = lam_graph_take(f->g, f->activity.end - f->activity.first, sizeof *f->motions);
}

void lam_add_tangent_within(lam_forward *f, lam_value value, lam_value tangent, lam_support support)
{
    if (tangent == LAM_NO_VALUE || !lam_is_active(&f->activity, value)) return;
    if (lam_tangent_of(f, value) != LAM_NO_VALUE) support = lam_everywhere;
    lam_add_tangent_to(f, value, tangent);
    f->motions[value - f->activity.first] = (lam_motion){{support, support}, {true, true}};
}

lam_support lam_motion_of(lam_forward *f, lam_value x, lam_stillness stillness)
{
    return motion_of((walk){f, stillness, 0}, x);
}

lam_value lam_where_moving(lam_forward *f, lam_value x, lam_value term)
{
    if (term == LAM_NO_VALUE) return term;
    return lam_confined(f->g, lam_motion_of(f, x, LAM_TO_ANY_ORDER), term);
}

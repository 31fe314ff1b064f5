/* The public functions that ask a graph for derivatives. */
#include "api/recorder.h"
#include "core/arith.h"
#include "graph/copy.h"
#include "ops/control/jacobian.h"
#include "ops/control/jvp.h"
#include "ops/control/vjp.h"

/* The depth of the scope that the xs belong to, where every path to a y must also lie. */
static int home_of_paths(lam_recorder *rec, size_t n_xs, const lam_var *xs, size_t n_ys,
                         const lam_var *ys)
{
    const int home = lam_depth_of(rec, xs[0]);
    bool straddles = false;
    for (size_t i = 0; i < n_xs; i++) straddles |= lam_depth_of(rec, xs[i]) != home;
    for (size_t i = 0; i < n_ys; i++) straddles |= lam_depth_of(rec, ys[i]) > home;
    if (straddles)
        lam_graph_fail(lam_current_graph(rec), LAM_ERR_ARGUMENT,
                       "a gradient of a body is taken with respect to values of that body; "
                       "pass an outer one through identity first");
    return home;
}

/* Marks the nodes that lead to the ys, from the xs on. A gradient among them needs its own paths.
 */
static const bool *find_paths(lam_graph *g, const lam_graph *outer, size_t n_xs, size_t n_ys,
                              const lam_value *ends)
{
    bool *needed = lam_graph_take(g, 1 + outer->n_nodes, sizeof *needed);
    if (!needed++) return NULL; /* inputs mark the entry before the first */
    int32_t first = outer->n_nodes;
    for (size_t i = 0; i < n_xs; i++) first = (int32_t)lam_min(first, outer->values[ends[i]].node);
    for (size_t i = 0; i < n_ys; i++) needed[outer->values[ends[n_xs + i]].node] = true;
    for (int32_t n = outer->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &outer->nodes[n];
        needed[n] &= n > first;
        for (size_t i = 0; needed[n] && i < node->n_inputs; i++) {
            const int32_t maker = outer->values[node->inputs[i]].node;
            needed[maker] = true;
            if (node->op->count_variables && i < node->op->count_variables(node))
                first = (int32_t)lam_min(first, maker);
        }
    }
    return needed;
}

/* Makes a value of the scope at `home` a shared input of the current one, unless it is copied. */
static void share(lam_recorder *rec, int home, const lam_copier *c, lam_value value)
{
    const int32_t maker = c->old->values[value].node;
    if (c->g->status != LAM_OK || (maker >= 0 && c->is_wanted[maker])) return;
    c->map[value] = value;
    for (int depth = home + 1; depth <= rec->depth; depth++) {
        c->map[value] = lam_bind(rec, depth, LAM_SHARED, c->map[value]);
        lam_graph_ok(c->g, rec->scopes[depth].graph->status);
    }
}

/* A body sees outer values as unrelated inputs. So that a pullback can be called there, the
 * nodes between the xs and the ys are copied into it, muted. `ends` has both, and is changed to
 * match. */
static void copy_paths(lam_recorder *rec, int home, size_t n_xs, size_t n_ys, lam_value *ends)
{
    lam_graph *g = lam_current_graph(rec);
    const lam_graph *outer = rec->scopes[home].graph;
    lam_copier c = lam_begin_copy(g, outer, find_paths(g, outer, n_xs, n_ys, ends));
    if (!c.is_wanted || g->status != LAM_OK) return;
    for (int32_t n = 0; n < outer->n_nodes; n++)
        for (size_t i = 0; c.is_wanted[n] && i < outer->nodes[n].n_inputs; i++)
            share(rec, home, &c, outer->nodes[n].inputs[i]);
    for (size_t i = 0; i < n_xs + n_ys; i++) share(rec, home, &c, ends[i]);

    const lam_location here = rec->location;
    for (lam_node node; lam_next_node(&c, &node);) {
        rec->location = node.origin.location;
        const lam_value first = lam_record_node(rec, &node, node.origin.checks);
        rec->location = here;
        if (first != LAM_NO_VALUE) g->nodes[g->values[first].node].origin.is_muted = true;
        for (int32_t i = 0; first != LAM_NO_VALUE && i < node.n_results; i++) {
            c.map[node.output + i] = first + i;
            lam_copy_weakness(&g->values[first + i], &outer->values[node.output + i]);
            g->values[first + i].is_watched = outer->values[node.output + i].is_watched;
        }
    }
    for (size_t i = 0; i < n_xs + n_ys; i++) ends[i] = c.map[ends[i]];
}

/* The xs, the ys and the seeds, in the current scope; or NULL. */
static const lam_value *resolve_inputs(lam_recorder *rec, const size_t counts[3],
                                       const lam_var *const lists[3])
{
    lam_graph *g = lam_current_graph(rec);
    const lam_value *parts[3];
    for (int i = 0; i < 3; i++)
        if (!(parts[i] = lam_resolve_vars(rec, counts[i], lists[i]))) return NULL;
    lam_value *inputs = lam_graph_take_values(g, counts[0] + counts[1] + counts[2]), *next = inputs;
    const int home = home_of_paths(rec, counts[0], lists[0], counts[1], lists[1]);
    if (!inputs || g->status != LAM_OK) return NULL;
    for (int part = 0; part < 3; part++)
        for (size_t i = 0; i < counts[part]; i++)
            *next++ = part < 2 ? lam_resolve_at(rec, home, lists[part][i]) : parts[part][i];
    if (home < rec->depth) copy_paths(rec, home, counts[0], counts[1], inputs);
    return g->status == LAM_OK ? inputs : NULL;
}

/* A request for derivatives. The seeds are tangents or cotangents, if it has any. */
typedef struct request {
    const lam_rules *op;
    const void *attrs;
    size_t n_xs, n_ys, n_seeds, n_results;
    const lam_var *xs, *ys, *seeds;
    bool is_forward; /* the results have the dtypes of the ys, and not of the xs */
} request;

static void record(lam_graph *g, request r, lam_var *results)
{
    lam_recorder *rec = lam_recording(g);
    lam_value first = LAM_NO_VALUE;
    if (rec && r.n_results) {
        g = lam_current_graph(rec);
        if (!results) lam_graph_fail(g, LAM_ERR_ARGUMENT, "the list for the derivatives is NULL");
        if (r.n_xs == 0) lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: there is no x", r.op->about.name);
        if (r.n_results > LAM_MAX_GRAPH_VALUES)
            lam_graph_fail(g, LAM_ERR_LIMIT, "%s: it has too many results", r.op->about.name);
        const lam_value *inputs = resolve_inputs(rec, (size_t[]){r.n_xs, r.n_ys, r.n_seeds},
                                                 (const lam_var *[]){r.xs, r.ys, r.seeds});
        const lam_node node = {r.op, inputs, r.n_xs + r.n_ys + r.n_seeds, r.attrs,
                               .n_results = (int32_t)r.n_results};
        if (inputs) first = lam_record_node(rec, &node, false);
        lam_finish_call(rec);
        for (size_t i = 0; first != LAM_NO_VALUE && i < r.n_xs; i++)
            g->values[inputs[i]].is_watched = true;
        for (size_t i = 0; first != LAM_NO_VALUE && i < r.n_results; i++) {
            const size_t like = r.is_forward ? r.n_xs + i / (r.n_results / r.n_ys) : i % r.n_xs;
            g->values[first + i].is_weak = g->values[inputs[like]].is_weak;
        }
    }
    lam_give_results(rec, first, r.n_results, results);
}

void lam_grad(lam_graph *g, lam_var y, size_t n_xs, const lam_var *xs, lam_var *gradients)
{
    record(g, (request){&lam_op_vjp, &(lam_attr){1}, n_xs, 1, 0, n_xs, xs, &y, NULL, false},
           gradients);
}

void lam_vjp(lam_graph *g, size_t n_ys, const lam_var *ys, const lam_var *cotangents, size_t n_xs,
             const lam_var *xs, lam_var *gradients)
{
    const lam_attr count = {(int64_t)n_ys};
    record(g, (request){&lam_op_vjp, &count, n_xs, n_ys, n_ys, n_xs, xs, ys, cotangents, false},
           gradients);
}

void lam_jvp(lam_graph *g, size_t n_xs, const lam_var *xs, const lam_var *tangents, size_t n_ys,
             const lam_var *ys, lam_var *results)
{
    record(g, (request){&lam_op_jvp, NULL, n_xs, n_ys, n_xs, n_ys, xs, ys, tangents, true},
           results);
}

void lam_jacobian(lam_graph *g, size_t n_ys, const lam_var *ys, size_t n_xs, const lam_var *xs,
                  lam_var *blocks, lam_flags flags)
{
    lam_recorder *rec = lam_recording(g);
    if (rec && flags & ~LAM_REVERSE) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "jacobian: does not take flags 0x%x",
                       flags & ~LAM_REVERSE);
        lam_finish_call(rec);
    }
    const lam_rules *op = flags & LAM_REVERSE ? &lam_op_jacrev : &lam_op_jacfwd;
    const lam_attr count = {(int64_t)n_xs};
    record(g, (request){op, &count, n_xs, n_ys, 0, n_xs * n_ys, xs, ys, NULL, op == &lam_op_jacfwd},
           blocks);
}

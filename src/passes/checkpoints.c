/* Checkpointing. What one loop stacks only for the loops of derivatives to slice, such as its
 * carries, is not kept. Those loops compute it again, one segment of about sqrt(n) steps at a time.
 *
 * Each loop that gives or takes such a value becomes a loop over the segments. Its body runs the
 * loop's sources for one segment, each from its checkpoint, and then the loop itself. A checkpoint
 * is just a carry that the outer loop has stacked. The last steps may not fill a segment, and then
 * run in the same way outside that loop. The bodies of the old loops are shared, and fuse as they
 * did.
 *
 * It follows differentiation and vmap, so it sees true sizes, and serves any stack of them. */
#include <math.h>
#include <string.h>

#include "graph/bodies.h"
#include "ops/loop.h"
#include "ops/primitives.h"
#include "ops/table.h"
#include "passes/passes.h"
#include "transforms/batching.h"

enum {
    FEWEST_STEPS = 4,
    /* Of loops that are run again for one another. A second gradient needs this many. Without a
     * bound, a stack of scans would take time as the square of its height. */
    LONGEST_CHAIN = 3,
    /* Of cut loops within one another, since each takes more of the calling thread's stack. */
    MOST_LEVELS = 2,
};

/* The carries that a loop began each part of its steps with, in the new graph. */
typedef struct checkpoints {
    const lam_value *of_segments; /* stacked */
    const lam_value *of_tail;
} checkpoints;

typedef struct checkpointer {
    bool *is_dropped;         /* by old value */
    checkpoints *checkpoints; /* by old node */
} checkpointer;

static const lam_scan_attrs *attrs_of(const lam_node *loop)
{
    return loop->attrs;
}

typedef enum role { CARRIED, SLICED, SHARED } role;

static role role_of(const lam_node *loop, size_t input)
{
    const size_t n_carried = attrs_of(loop)->n_carried;
    return input < n_carried                              ? CARRIED
           : input < n_carried + attrs_of(loop)->n_sliced ? SLICED
                                                          : SHARED;
}

/* ---- Choosing what to drop ---- */

static bool is_live_loop(const lam_graph *g, const lam_node *node)
{
    return node->op == &lam_loop_primitive && attrs_of(node)->length >= FEWEST_STEPS &&
           lam_is_live(g, node);
}

/* By value: how many of its uses are as a slice of a derivative's loop. */
static const int32_t *count_slicings(lam_graph *g)
{
    int32_t *slicings = lam_graph_take(g, g->n_values, sizeof *slicings);
    for (const lam_node *node = g->nodes; slicings && node < LAM_END(g->nodes, g->n_nodes);
         node++) {
        if (!is_live_loop(g, node) || !node->origin.is_gradient) continue;
        for (size_t i = 0; i < node->n_inputs; i++)
            slicings[node->inputs[i]] += role_of(node, i) == SLICED;
    }
    return slicings;
}

/* Gives the bytes of those values. */
static double choose_dropped(lam_graph *g, bool *is_dropped)
{
    const int32_t *slicings = count_slicings(g);
    int32_t *chains = lam_graph_take(g, g->n_nodes, sizeof *chains);
    double bytes = 0;
    for (int32_t n = 0; n < g->n_nodes && g->status == LAM_OK; n++) {
        const lam_node *node = &g->nodes[n];
        if (!is_live_loop(g, node)) continue;
        for (size_t i = 0; i < node->n_inputs; i++)
            if (is_dropped[node->inputs[i]])
                chains[n] = (int32_t)lam_max(chains[n], chains[g->values[node->inputs[i]].node]);
        if (++chains[n] > LONGEST_CHAIN) continue;
        for (int32_t i = attrs_of(node)->n_carried; i < node->n_results; i++) {
            const lam_value x = node->output + i;
            const lam_type *type = lam_value_type(g, x);
            is_dropped[x] = slicings[x] > 0 && slicings[x] == g->values[x].uses;
            if (is_dropped[x])
                bytes += (double)lam_type_elements(type) * lam_facts(type->dtype)->size;
        }
    }
    return bytes;
}

/* The square root takes the least memory. A divisor near it leaves no tail, which would take
 * kernels of its own, and a copy of whatever is stacked. */
static int64_t segment_length(int64_t length)
{
    enum { FARTHEST = 1024 };
    const int64_t root = (int64_t)sqrt((double)length);
    for (int64_t steps = root; 2 * steps > root && steps > root - FARTHEST; steps--)
        if (length % steps == 0) return steps;
    return root;
}

/* ---- Running a part of the steps ---- */

/* A loop that is being cut into segments. */
typedef struct cutting {
    const lam_copier *r;
    const checkpointer *c;
    const lam_node *loop;     /* in the old graph */
    const lam_node **members; /* its sources in order, and then itself */
    int32_t n_members;
    int64_t segment, n_segments, tail;
    lam_value **operands; /* by member: its inputs for the part at hand, but for the dropped ones */
    lam_value *stacks;    /* by old value: a dropped one, for that part */
} cutting;

static bool find_members(cutting *k)
{
    const lam_graph *old = k->r->old;
    lam_graph *g = k->r->g;
    const int32_t last = (int32_t)(k->loop - old->nodes);
    bool *is_member = lam_graph_take(g, last + 1, sizeof *is_member);
    k->members = lam_graph_take(g, last + 1, sizeof(lam_node *));
    k->operands = lam_graph_take(g, last + 1, sizeof *k->operands);
    k->stacks = lam_graph_take_values(g, old->n_values);
    if (g->status != LAM_OK) return false;

    is_member[last] = true;
    for (int32_t n = last; n >= 0; n--)
        for (size_t i = 0; is_member[n] && i < old->nodes[n].n_inputs; i++)
            if (k->c->is_dropped[old->nodes[n].inputs[i]])
                is_member[old->values[old->nodes[n].inputs[i]].node] = true;
    for (int32_t n = 0; n <= last; n++) {
        if (!is_member[n]) continue;
        k->operands[k->n_members] = lam_graph_take_values(g, old->nodes[n].n_inputs);
        k->members[k->n_members++] = &old->nodes[n];
    }
    return g->status == LAM_OK;
}

static checkpoints *checkpoints_of(const cutting *k, const lam_node *loop)
{
    return &k->c->checkpoints[loop - k->r->old->nodes];
}

/* Adds each member for so many steps, and gives the results of the last. The others have run
 * before, so they report no failures and have no effects. */
static lam_value *add_members(const cutting *k, lam_graph *g, int64_t length, int64_t offset)
{
    lam_value *results = NULL;
    for (int32_t m = 0; m < k->n_members; m++) {
        lam_node node = *k->members[m];
        lam_scan_attrs attrs = *attrs_of(&node);
        attrs.length = length, attrs.offset = offset;
        for (size_t i = 0; i < node.n_inputs; i++)
            if (k->c->is_dropped[node.inputs[i]]) k->operands[m][i] = k->stacks[node.inputs[i]];
        node.inputs = k->operands[m], node.attrs = &attrs;
        g->origin = node.origin;
        if (k->members[m] != k->loop) g->origin.checks = false, g->origin.is_muted = true;
        if (!(results = lam_graph_take_values(g, node.n_results))) return NULL;
        lam_graph_add(g, &node, results);
        memcpy(k->stacks + node.output, results, node.n_results * sizeof *results);
    }
    return g->status == LAM_OK ? results : NULL;
}

/* The steps past the last whole segment. Gives the loop's results for those, or NULL. */
static const lam_value *add_tail(const cutting *k, const lam_value *carries)
{
    lam_graph *g = k->r->g;
    const int64_t start = k->n_segments * k->segment;
    checkpoints_of(k, k->loop)->of_tail = carries;
    for (int32_t m = 0; m < k->n_members; m++) {
        const lam_node *member = k->members[m];
        for (size_t i = 0; i < member->n_inputs; i++) {
            if (k->c->is_dropped[member->inputs[i]]) continue;
            const lam_value x = k->r->map[member->inputs[i]];
            const role its = role_of(member, i);
            k->operands[m][i] = its == CARRIED  ? checkpoints_of(k, member)->of_tail[i]
                                : its == SLICED ? lam_node_slice(g, x, 0, start, k->tail)
                                                : x;
        }
    }
    return add_members(k, g, k->tail, attrs_of(k->loop)->offset + start);
}

/* ---- The loop over the segments ---- */

/* x without its tail, and with an axis for the segments. */
static lam_value in_segments(const cutting *k, lam_value x)
{
    lam_graph *g = k->r->g;
    lam_type segment = *lam_value_type(g, x);
    segment.shape[0] = k->segment;
    const lam_type all = lam_batched_type(g, &segment, k->n_segments);
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    return lam_node_reshape(g, lam_node_slice(g, x, 0, 0, k->n_segments * k->segment), &all);
}

/* Gives the outer loop its inputs of one role, and returns how many. It slices the checkpoints of
 * the sources. */
static int32_t pass_in(const cutting *k, role wanted, const lam_value *carries, lam_graph *body,
                       lam_value *operands)
{
    lam_graph *g = k->r->g;
    const int32_t before = body->n_inputs;
    for (int32_t m = 0; m < k->n_members; m++) {
        const lam_node *member = k->members[m];
        for (size_t i = 0; i < member->n_inputs; i++) {
            const role own = role_of(member, i);
            const bool is_checkpoint = own == CARRIED && member != k->loop;
            if ((is_checkpoint ? SLICED : own) != wanted || k->c->is_dropped[member->inputs[i]])
                continue;
            lam_value x = k->r->map[member->inputs[i]];
            if (own == CARRIED)
                x = is_checkpoint ? checkpoints_of(k, member)->of_segments[i] : carries[i];
            if (own == SLICED) x = in_segments(k, x);
            const lam_type *type = lam_value_type(g, operands[body->n_inputs] = x);
            const lam_type inner = wanted == SLICED ? lam_slice_type(type) : *type;
            k->operands[m][i] = lam_graph_add_input(body, &inner);
        }
    }
    return body->n_inputs - before;
}

/* Whether the new graph has that result of the loop. */
static bool is_kept(const cutting *k, int32_t result)
{
    const lam_value x = k->loop->output + result;
    return result < attrs_of(k->loop)->n_carried ||
           (k->r->old->values[x].uses > 0 && !k->c->is_dropped[x]);
}

/* The whole segments. Gives the loop's kept results for those, or NULL. */
static const lam_value *add_segments(const cutting *k, const lam_value *carries)
{
    lam_graph *g = k->r->g, *body = lam_graph_nested(g, g->level);
    size_t most = 0;
    for (int32_t m = 0; m < k->n_members; m++) most += k->members[m]->n_inputs;
    lam_value *operands = lam_graph_take_values(g, most);
    if (g->status != LAM_OK) return NULL;

    lam_scan_attrs attrs = *attrs_of(k->loop);
    attrs.length = k->n_segments, attrs.segment = k->segment;
    pass_in(k, CARRIED, carries, body, operands);
    attrs.n_sliced = pass_in(k, SLICED, carries, body, operands);
    pass_in(k, SHARED, carries, body, operands);
    lam_value *results = g->status == LAM_OK ? add_members(k, body, k->segment, 0) : NULL;
    if (!lam_graph_ok(g, body->status) || !results) return NULL;
    for (int32_t i = 0; i < k->loop->n_results; i++)
        if (is_kept(k, i)) lam_graph_add_output(body, results[i]);

    const lam_value *made = lam_node_loop(g, body, attrs, operands);
    if (!made) return NULL;
    for (int32_t i = 0; i < k->loop->n_results; i++) {
        results[i] = is_kept(k, i) ? *made++ : LAM_NO_VALUE;
        if (!is_kept(k, i) || i < attrs.n_carried) continue;
        lam_type flat = *lam_value_type(k->r->old, k->loop->output + i);
        flat.shape[0] -= k->tail;
        results[i] = lam_node_reshape(g, results[i], &flat);
    }
    checkpoints_of(k, k->loop)->of_segments = made;
    return g->status == LAM_OK ? results : NULL;
}

/* ---- The whole ---- */

static void add_parts(const cutting *k, const lam_value *carries, lam_value *results)
{
    const lam_scan_attrs *attrs = attrs_of(k->loop);
    const lam_value *tail = NULL;
    if (k->tail && attrs->reverse) carries = tail = add_tail(k, carries);
    const lam_value *segments = carries ? add_segments(k, carries) : NULL;
    carries = segments;
    if (k->tail && !attrs->reverse && segments) carries = tail = add_tail(k, segments);
    for (int32_t i = 0; carries && i < k->loop->n_results; i++) {
        results[i] = i < attrs->n_carried ? carries[i] : segments[i];
        if (tail && i >= attrs->n_carried && is_kept(k, i))
            results[i] = lam_node_of(k->r->g, &lam_op_concatenate,
                                     (lam_value[]){segments[i], tail[i]}, 2, &(lam_attr){0});
    }
}

static bool meets_dropped(const checkpointer *c, const lam_node *node)
{
    bool meets = false;
    for (size_t i = 0; i < node->n_inputs; i++) meets |= c->is_dropped[node->inputs[i]];
    for (int32_t i = 0; i < node->n_results; i++) meets |= c->is_dropped[node->output + i];
    return meets;
}

static bool cut(const lam_copier *r, const lam_node *node, lam_value *results)
{
    if (node->op != &lam_loop_primitive || !meets_dropped(r->state, r->original)) return false;
    const int64_t length = attrs_of(node)->length, segment = segment_length(length);
    cutting k = {r,
                 r->state,
                 r->original,
                 .segment = segment,
                 .n_segments = length / segment,
                 .tail = length % segment};
    r->g->site = r->old->values[node->output].site;
    if (find_members(&k)) add_parts(&k, node->inputs, results);
    r->g->site = LAM_ANYWHERE;
    return true;
}

typedef struct descent {
    int64_t budget;
    int levels; /* the most cut loops within one another, in the bodies so far */
} descent;

static lam_body_rule cut_in_body;

/* Inner loops go first. Gives the levels that the graph then has. */
static int cut_in_graph(lam_graph *g, int64_t budget)
{
    descent d = {budget, 0};
    lam_rewrite(g, NULL, NULL);
    lam_replace_bodies(g, cut_in_body, &d);
    checkpointer c = {lam_graph_take(g, g->n_values, sizeof *c.is_dropped),
                      lam_graph_take(g, g->n_nodes, sizeof *c.checkpoints)};
    if (g->status != LAM_OK || d.levels == MOST_LEVELS) return d.levels;
    lam_count_uses(g);
    if (choose_dropped(g, c.is_dropped) <= (double)budget) return d.levels;
    lam_rewrite(g, cut, &c);
    return d.levels + 1;
}

static const lam_graph *cut_in_body(lam_graph *g, const lam_node *node, const lam_graph *body,
                                    void *state)
{
    (void)node;
    descent *d = state;
    lam_graph *copy = lam_graph_take(g, 1, sizeof *copy);
    if (!copy) return NULL;
    *copy = *body;
    d->levels = (int)lam_max(d->levels, cut_in_graph(copy, d->budget));
    lam_graph_ok(g, copy->status);
    return copy;
}

bool lam_checkpoint_loops(lam_graph *g, int64_t budget)
{
    return cut_in_graph(g, budget) > 0;
}

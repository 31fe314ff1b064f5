/* JAX's gradient of a loop stacks every value that the backward loop needs: often ten times the
 * carries. A loop is bound by memory, so the second loop computes them again from the carries. */
#include "graph/bodies.h"
#include "ops/primitives.h"
#include "ops/table.h"
#include "passes/loop_parts.h"

/* Of the nodes in the new body, so that one region can still hold them. */
enum { MOST_WORK = 400 };

/* Two loops of one length, in the new graph. The reader slices what the source stacks. */
typedef struct pair {
    const lam_copier *r;
    const lam_node *reader;
    lam_node source;
    const lam_scan_attrs *of_reader, *of_source;
    bool *is_needed; /* by value of the source's body */
    bool *runs;      /* by node of it */
} pair;

static bool is_plain_loop(const lam_node *node)
{
    return node && node->op == &lam_loop_primitive && !lam_node_checks(node) &&
           !lam_has_effects(node) && ((const lam_scan_attrs *)node->attrs)->kind == LAM_COUNTED;
}

/* The value of the source's body that an input of the reader has, or LAM_NO_VALUE. */
static lam_value residual_of(const pair *p, int32_t input)
{
    const int32_t result = p->reader->inputs[input] - p->source.output;
    const bool is_stacked = result >= p->of_source->n_carried && result < p->source.n_results;
    return is_stacked && lam_is_sliced(p->of_reader, input) ? p->of_source->body->outputs[result]
                                                            : LAM_NO_VALUE;
}

/* An iterative factorization costs more than storing it, and may not make the same choices twice.
 */
static bool is_dear(const lam_node *node)
{
    const lam_rules *op = node->op;
    return lam_runs_bodies(node) || (op->expand && op != &lam_op_potrf && op != &lam_op_trsm &&
                                     op != &lam_op_trmm && op != &lam_op_lu_with_order);
}

static int32_t count_work(const lam_graph *body, const bool *runs)
{
    int32_t count = 0;
    for (int32_t n = 0; n < body->n_nodes; n++)
        count += (!runs || runs[n]) && body->nodes[n].n_inputs &&
                 body->nodes[n].op != &lam_view_primitive;
    return count;
}

static int64_t elements_of(const lam_graph *g, lam_value x)
{
    return lam_type_elements(lam_value_type(g, x));
}

/* Finds what the reader would compute again, and gives whether that saves a third of the memory. */
static bool is_worthwhile(const pair *p)
{
    const lam_graph *body = p->of_source->body;
    int64_t saved = 0, added = 0;
    for (int32_t i = 0; i < (int32_t)p->reader->n_inputs; i++) {
        const lam_value x = residual_of(p, i);
        if (x == LAM_NO_VALUE) continue;
        p->is_needed[x] = true;
        if (p->r->old->values[p->r->original->inputs[i]].uses == 1) saved += elements_of(body, x);
    }
    for (int32_t n = body->n_nodes - 1; n >= 0; n--) {
        const lam_node *node = &body->nodes[n];
        for (int32_t i = 0; i < node->n_results; i++) p->runs[n] |= p->is_needed[node->output + i];
        if (p->runs[n] && is_dear(node)) return false;
        for (size_t i = 0; i < node->n_inputs && p->runs[n]; i++)
            if (node->inputs[i] != LAM_NO_VALUE) p->is_needed[node->inputs[i]] = true;
    }
    for (lam_value x = 0; x < p->of_source->n_carried + p->of_source->n_sliced; x++)
        if (p->is_needed[x]) added += elements_of(body, x);
    return saved / 3 * 2 > added &&
           p->reader->n_inputs + p->reader->n_results + body->n_inputs <= LAM_LOOP_MAX_OPERANDS &&
           count_work(body, p->runs) + count_work(p->of_reader->body, NULL) <= MOST_WORK;
}

/* The new body has the reader's carries; then each loop's slices; then what each shares. */
static void recompute(const pair *p, lam_value *results)
{
    lam_graph *g = p->r->g, *body = lam_graph_nested(g, g->level);
    if (!body) return;
    const lam_graph *first = p->of_source->body, *second = p->of_reader->body;
    lam_copier source = lam_begin_copy(body, first, p->runs);
    lam_copier reader = lam_begin_copy(body, second, NULL);
    lam_value *operands = lam_graph_take_values(body, first->n_inputs + second->n_inputs);
    if (!lam_graph_ok(g, body->status)) return;

    lam_scan_attrs attrs = *p->of_reader;
    const int32_t n_carried = p->of_source->n_carried,
                  changing = n_carried + p->of_source->n_sliced;
    const lam_value history = p->source.output + p->source.n_results - n_carried;
    for (lam_value x = 0; x < attrs.n_carried + attrs.n_sliced; x++)
        if (residual_of(p, x) == LAM_NO_VALUE)
            lam_add_loop_input(&reader, operands, x, p->reader->inputs[x]);
    for (lam_value x = 0; x < changing; x++)
        if (p->is_needed[x])
            lam_add_loop_input(&source, operands, x,
                               x < n_carried ? history + x : p->source.inputs[x]);
    attrs.n_sliced = body->n_inputs - attrs.n_carried;
    for (lam_value x = attrs.n_carried + p->of_reader->n_sliced; x < second->n_inputs; x++)
        lam_add_loop_input(&reader, operands, x, p->reader->inputs[x]);
    for (lam_value x = changing; x < first->n_inputs; x++)
        if (p->is_needed[x]) lam_add_loop_input(&source, operands, x, p->source.inputs[x]);

    for (lam_node node; lam_next_node(&source, &node);)
        lam_copy_node(&source, &node, source.map + node.output);
    for (lam_value x = 0; x < second->n_inputs; x++)
        if (residual_of(p, x) != LAM_NO_VALUE) reader.map[x] = source.map[residual_of(p, x)];
    for (lam_node node; lam_next_node(&reader, &node);)
        lam_copy_node(&reader, &node, reader.map + node.output);
    for (int32_t i = 0; i < second->n_outputs - attrs.n_carried; i++)
        lam_graph_add_output(body, reader.map[second->outputs[i]]);
    const lam_value *made = lam_node_loop(g, body, attrs, operands);
    for (int32_t i = 0; made && i < p->reader->n_results; i++) results[i] = made[i];
}

static bool recompute_if_worthwhile(const lam_copier *r, const lam_node *node, lam_value *results)
{
    const lam_scan_attrs *attrs = node->attrs;
    const lam_node *tried = NULL;
    for (int32_t i = 0; is_plain_loop(node) && i < attrs->n_sliced; i++) {
        const lam_node *source =
            lam_made_by(r->g, node->inputs[attrs->n_carried + i], &lam_loop_primitive);
        if (source == tried || !is_plain_loop(source)) continue;
        const lam_scan_attrs *of_source = (tried = source)->attrs;
        const pair p = {r,
                        node,
                        *source,
                        attrs,
                        of_source,
                        lam_graph_take(r->g, of_source->body->n_values, sizeof(bool)),
                        lam_graph_take(r->g, of_source->body->n_nodes, sizeof(bool))};
        if (r->g->status != LAM_OK || !is_worthwhile(&p)) continue;
        recompute(&p, results);
        return true;
    }
    return false;
}

void lam_recompute_residuals(lam_graph *g)
{
    lam_rewrite(g, recompute_if_worthwhile, NULL);
}

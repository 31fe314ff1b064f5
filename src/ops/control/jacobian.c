/* The rows of `jacfwd` and `jacrev`. A Jacobian takes a pass for each entry of what is seeded: the
 * xs in forward mode, and the ys in reverse.
 *
 * A few passes are written out one by one. Each seed is then an assembly of zeros and a single 1,
 * so the rules see which entries are 0 and add nothing for them. Many passes are one pass, mapped
 * over the rows of an identity. */
#include "ops/control/jacobian.h"

#include "graph/bodies.h"
#include "graph/relation.h"
#include "ops/algebra.h"
#include "ops/batching/batches.h"
#include "ops/control/vjp.h"
#include "ops/gradients/tangents.h"
#include "ops/linalg/spectral/recognition.h"

static size_t count_xs(const lam_node *node)
{
    return lam_attr_at(node, 0)->integer;
}

static bool is_reverse(const lam_node *node)
{
    return node->op == &lam_op_jacrev;
}

static void relate_block(lam_relation *r, lam_type *block, lam_type *y, lam_type *x)
{
    const lam_type *seeded = is_reverse(r->node) ? y : x;
    if (lam_is_complex(seeded->dtype))
        lam_graph_fail(r->g, LAM_ERR_DTYPE,
                       "%s is %s, but must be real; use %s, or the real and imaginary parts",
                       is_reverse(r->node) ? "a result" : "an argument",
                       lam_type_phrase(seeded).text, is_reverse(r->node) ? "jacfwd" : "jacrev");
    lam_relate_dtypes(r, is_reverse(r->node) ? x : y, block);
    if (x->rank == LAM_UNKNOWN || y->rank == LAM_UNKNOWN) return;
    if (y->rank + x->rank > LAM_MAX_RANK) {
        lam_graph_fail(r->g, LAM_ERR_LIMIT, "the result has rank %d; the limit is %d",
                       y->rank + x->rank, LAM_MAX_RANK);
        return;
    }
    lam_relate_rank(r, block, y->rank + x->rank, y);
    for (int axis = 0; axis < y->rank + x->rank && r->g->status == LAM_OK; axis++)
        lam_relate_axes(r, block, axis, axis < y->rank ? y : x,
                        axis < y->rank ? axis : axis - y->rank);
}

static void relate(lam_relation *r)
{
    const size_t n_xs = count_xs(r->node);
    for (size_t i = 0; i < r->node->n_inputs; i++)
        (i < n_xs ? lam_require_variable : lam_require_result)(r->g, &r->in[i]);
    lam_type *block = r->out;
    for (size_t y = n_xs; y < r->node->n_inputs; y++)
        for (size_t x = 0; x < n_xs; x++) relate_block(r, block++, &r->in[y], &r->in[x]);
}

/* The blocks that come from seeding one value. There is one for each value on the other side. */
typedef struct strip {
    lam_graph *g;
    const lam_node *node;
    lam_stand_ins stand_ins;
    size_t seeded, count;
    const lam_type *seed;
} strip;

static size_t block_at(const strip *s, size_t other)
{
    const size_t n_xs = count_xs(s->node);
    return is_reverse(s->node) ? s->seeded * n_xs + other : other * n_xs + s->seeded;
}

/* Sets a derivative for each block, which may be LAM_NO_VALUE. The seed's zeros are certain. */
static void add_pass(const strip *s, lam_value seed, lam_value *derivatives)
{
    lam_graph *g = s->g;
    const size_t n_xs = count_xs(s->node), n_ys = s->node->n_inputs - n_xs;
    const lam_value *xs = s->node->inputs, *ys = xs + n_xs;
    const size_t n_seeds = is_reverse(s->node) ? n_ys : n_xs;
    lam_value *seeds = lam_graph_take_values(g, n_seeds);
    lam_support *supports = lam_graph_take(g, n_seeds, sizeof *supports);
    if (g->status != LAM_OK) return;
    seeds[s->seeded] = seed;
    for (size_t i = 0; i < n_seeds; i++) supports[i] = lam_everywhere;
    supports[s->seeded] = lam_with_mask(g, (lam_support){.is_inhabited = true, .is_selected = true},
                                        lam_node_convert(g, seed, lam_mask_dtype(s->seed->dtype)));
    if (is_reverse(s->node))
        lam_pull_back(
            g, &(lam_pullback){n_ys, n_xs, ys, seeds, xs, supports, .stand_ins = s->stand_ins},
            derivatives);
    else
        lam_push_forward(
            g, &(lam_pushforward){n_xs, n_ys, xs, seeds, ys, supports, .stand_ins = s->stand_ins},
            derivatives);
}

/* ---- One pass for each entry ---- */

/* Zeros, but for the nth entry in row-major order. */
static lam_value nth_seed(const strip *s, int64_t nth)
{
    const lam_type *type = s->seed;
    lam_view_attrs entry = {.result.dtype = type->dtype};
    for (int axis = type->rank - 1; axis >= 0; nth /= type->shape[axis--])
        entry.axis_of[axis] = -1, entry.start[axis] = nth % type->shape[axis];
    return lam_node_embed(s->g, lam_node_fill(s->g, &entry.result, 1), type, &entry);
}

/* A block that is being assembled, over zeros. It has one axis for all the passes, so that the
 * Jacobian of a matrix by a matrix still fits a region's core. */
typedef struct assembly {
    lam_type type;
    int pass_axis;
    lam_value *pieces;
    lam_view_attrs *views;
    int32_t count;
    int64_t covered; /* entries, by all pieces but the zeros */
} assembly;

static void append(lam_graph *g, assembly *a, lam_value piece, const lam_view_attrs *view)
{
    lam_value *pieces = lam_graph_grow(g, a->pieces, a->count, sizeof *pieces);
    lam_view_attrs *views = lam_graph_grow(g, a->views, a->count, sizeof *views);
    if (!pieces || !views) return;
    a->pieces = pieces, a->views = views;
    pieces[a->count] = piece, views[a->count++] = *view;
}

static assembly begin_block(const strip *s, const lam_type *block)
{
    const int rank = block->rank - s->seed->rank, first = is_reverse(s->node) ? s->seed->rank : 0;
    assembly a = {{block->dtype, rank + 1, {0}}, .pass_axis = is_reverse(s->node) ? 0 : rank};
    a.type.shape[a.pass_axis] = lam_type_elements(s->seed);
    for (int axis = 0; axis < rank; axis++)
        a.type.shape[axis + (axis >= a.pass_axis)] = block->shape[first + axis];
    const lam_view_attrs whole = lam_whole_view(&a.type);
    append(s->g, &a, lam_node_fill(s->g, &a.type, 0), &whole);
    return a;
}

/* Adds a piece, which lies at the view `part` of the derivative that the nth pass gave. */
static void place(lam_graph *g, assembly *a, int64_t nth, lam_value piece,
                  const lam_view_attrs *part)
{
    double number;
    if (piece == LAM_NO_VALUE || (lam_is_number(g, piece, &number) && number == 0)) return;
    lam_view_attrs view = {.result = part->result};
    view.axis_of[a->pass_axis] = -1, view.start[a->pass_axis] = nth;
    for (int own = 0; own < a->type.rank - 1; own++) {
        const int axis = own + (own >= a->pass_axis);
        view.axis_of[axis] = part->axis_of[own];
        view.start[axis] = part->start[own], view.step[axis] = part->step[own];
    }
    a->covered += lam_type_elements(&view.result);
    append(g, a, piece, &view);
}

/* A derivative that is an assembly goes in piece by piece, and is never made. */
static void place_derivative(lam_graph *g, assembly *a, int64_t nth, lam_value derivative)
{
    const lam_node *parts = lam_made_by(g, derivative, &lam_assemble_primitive);
    const lam_view_attrs whole = lam_whole_view(lam_value_type(g, derivative));
    if (!parts) place(g, a, nth, derivative, &whole);
    for (size_t i = 0; parts && i < parts->n_inputs; i++)
        place(g, a, nth, parts->inputs[i], &((const lam_assemble_attrs *)parts->attrs)->views[i]);
}

static lam_value finish_block(lam_graph *g, const assembly *a)
{
    if (a->count == 1) return LAM_NO_VALUE;
    const bool is_full = a->covered == lam_type_elements(&a->type);
    return lam_node_assemble(g, &a->type, a->count - is_full, a->pieces + is_full,
                             a->views + is_full);
}

static void add_each_pass(const strip *s, lam_value *derivatives)
{
    lam_graph *g = s->g;
    assembly *blocks = lam_graph_take(g, s->count, sizeof *blocks);
    for (size_t i = 0; i < s->count && g->status == LAM_OK; i++)
        blocks[i] = begin_block(s, &s->node->types[block_at(s, i)]);
    for (int64_t nth = 0; nth < lam_type_elements(s->seed) && g->status == LAM_OK; nth++) {
        add_pass(s, nth_seed(s, nth), derivatives);
        for (size_t i = 0; i < s->count && g->status == LAM_OK; i++)
            place_derivative(g, &blocks[i], nth, derivatives[i]);
    }
    for (size_t i = 0; i < s->count && g->status == LAM_OK; i++)
        derivatives[i] = finish_block(g, &blocks[i]);
}

/* ---- One pass for them all ---- */

static lam_value all_seeds(const strip *s)
{
    lam_graph *g = s->g;
    const int64_t n = lam_type_elements(s->seed);
    const lam_attr eye[] = {{n}, {n}, {0}, {.text = lam_dtype_name(s->seed->dtype)}};
    const lam_type type = lam_batched_type(g, s->seed, n);
    return lam_node_reshape(g, lam_node_of(g, &lam_op_eye, NULL, 0, eye), &type);
}

static void add_mapped_pass(const strip *s, lam_value *derivatives)
{
    lam_graph *g = s->g;
    const int64_t n = lam_type_elements(s->seed);
    const lam_mapped seeds = {all_seeds(s), true};
    const lam_graph before = *g;
    add_pass(s, lam_graph_add_input(g, s->seed), derivatives);
    const lam_fragment pass = lam_take_back(g, &before);
    const lam_mapped *made =
        lam_batch_fragment(g, &pass, n, &seeds, (int32_t)s->count, derivatives);
    for (size_t i = 0; made && i < s->count; i++) {
        derivatives[i] = lam_as_batch(g, made[i], n);
        const int last = lam_value_type(g, derivatives[i])->rank - 1;
        if (derivatives[i] != LAM_NO_VALUE && !is_reverse(s->node))
            derivatives[i] = lam_node_move_axis(g, derivatives[i], 0, last);
    }
}

/* ---- The whole ---- */

/* Each way gives the entries of every block in order, or LAM_NO_VALUE for zeros. */
static void add_strip(const strip *s, bool is_small, lam_value *blocks)
{
    lam_graph *g = s->g;
    const int64_t n_passes = lam_type_elements(s->seed);
    lam_value *entries = lam_graph_take_values(g, s->count);
    if (!entries) return;
    if (n_passes == 1)
        add_pass(s, nth_seed(s, 0), entries);
    else if (n_passes > 1)
        (is_small ? add_each_pass : add_mapped_pass)(s, entries);
    for (size_t i = 0; i < s->count && g->status == LAM_OK; i++) {
        const lam_type *type = &s->node->types[block_at(s, i)];
        blocks[block_at(s, i)] = entries[i] == LAM_NO_VALUE ? lam_node_fill(g, type, 0)
                                                            : lam_node_reshape(g, entries[i], type);
        if (is_reverse(s->node)) blocks[block_at(s, i)] = lam_node_conj(g, blocks[block_at(s, i)]);
    }
}

/* Passes are written out only if that keeps the graph small. Each would also run a loop again. */
static bool writes_out(lam_graph *g, const lam_node *node, int64_t n_passes)
{
    enum { MOST_PASSES = 16, MOST_NODES = 8192 };
    const lam_activity a = lam_find_activity(g, count_xs(node), node->inputs);
    int64_t n_active = 0;
    for (int32_t n = a.first_node; n < a.end_node && g->status == LAM_OK; n++) {
        const lam_node *each = &g->nodes[n];
        bool is_active = false;
        for (int32_t i = 0; i < each->n_results; i++)
            is_active |= lam_is_active(&a, each->output + i);
        if (is_active && lam_runs_bodies(each)) return false;
        n_active += is_active;
    }
    return n_passes <= MOST_PASSES && n_passes * n_active <= MOST_NODES;
}

static void expand(lam_graph *g, const lam_node *node, lam_value *results)
{
    const size_t n_xs = count_xs(node), n_ys = node->n_inputs - n_xs;
    const lam_value *seeded = is_reverse(node) ? node->inputs + n_xs : node->inputs;
    const size_t n_seeded = is_reverse(node) ? n_ys : n_xs;
    int64_t n_passes = 0;
    for (size_t i = 0; i < n_seeded; i++)
        n_passes += lam_min(lam_type_elements(lam_value_type(g, seeded[i])), INT32_MAX);
    const bool is_small = writes_out(g, node, n_passes);

    strip s = {g, node, lam_find_matrix_functions(g, n_xs, node->inputs),
               .count = node->n_inputs - n_seeded};
    for (; s.seeded < n_seeded && g->status == LAM_OK; s.seeded++) {
        s.seed = lam_value_type(g, seeded[s.seeded]);
        add_strip(&s, is_small, results);
    }
}

static lam_site site_of_block(const lam_graph *g, const lam_node *node, int32_t result)
{
    const size_t n_xs = count_xs(node);
    return g->values[node->inputs[is_reverse(node) ? result % n_xs : n_xs + result / n_xs]].site;
}

static const lam_field fields[] = {
    {LAM_FIELD("n_xs", lam_attr, integer)},
};

#define JACOBIAN_ROW(name_)                                                                        \
    {                                                                                              \
        .about = {.name = (name_)}, .relate = relate, .expand = expand, .site = site_of_block,     \
        .count_variables = count_xs, LAM_SCHEMA(lam_attr, fields), .inputs_apart = true            \
    }

const lam_rules lam_op_jacfwd = JACOBIAN_ROW("jacfwd");
const lam_rules lam_op_jacrev = JACOBIAN_ROW("jacrev");

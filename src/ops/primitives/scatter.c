/* A scatter: as maps, if its axis is short, and else as a step in a dtype that the kernels have. */
#include "ops/algebra.h"
#include "ops/gradients/tangents.h"
#include "ops/guards.h"
#include "ops/primitives/gather.h"

/* A node's inputs, and what follows from their shapes. */
typedef struct scatter {
    lam_value table, indices, values;
    lam_indexing at;
    lam_update update;
    int n_picked;                 /* axes */
    int64_t extent, count, width; /* `count` values may meet in an entry, in rows of `width` */
} scatter;

static scatter scatter_of(const lam_graph *g, const lam_node *node)
{
    const lam_gather_attrs *attrs = node->attrs;
    const lam_indexing at = attrs->at;
    const lam_type *table = &attrs->result, *indices = lam_value_type(g, node->inputs[1]);
    scatter s = {.table = node->inputs[0],
                 .indices = node->inputs[1],
                 .values = node->inputs[2],
                 .at = at,
                 .update = attrs->update,
                 .n_picked = indices->rank - at.before - at.after,
                 .extent = table->shape[at.axis],
                 .count = 1,
                 .width = 1};
    for (int axis = 0; axis < s.n_picked; axis++) s.count *= indices->shape[at.before + axis];
    for (int axis = at.axis + at.after + 1; axis < table->rank; axis++)
        s.width *= table->shape[axis];
    return s;
}

/* ---- A short axis ---- */

/* Maps go over the whole axis for each index, but they fuse with the work around them. */
static bool is_short(const scatter *s)
{
    enum { LONGEST_AXIS = 48, MOST_INDICES = 16, MOST_COMPARISONS = 256 };
    return s->extent <= LONGEST_AXIS && s->width <= LONGEST_AXIS && s->count <= MOST_INDICES &&
           s->count * s->extent <= MOST_COMPARISONS;
}

/* The nth entry of x along the picked axes, which begin at `first`. One axis of extent 1 is left in
 * their place. */
static lam_value nth_picked(lam_graph *g, const scatter *s, lam_value x, int first, int64_t nth)
{
    for (int axis = first + s->n_picked - 1; axis >= first && g->status == LAM_OK; axis--) {
        const int64_t extent = lam_value_type(g, x)->shape[axis];
        x = lam_node_select(g, x, axis, nth % extent);
        nth /= extent;
    }
    return lam_node_new_axis(g, x, first);
}

/* x, with axes of extent 1 after its own until it has `rank`. */
static lam_value padded(lam_graph *g, lam_value x, int rank)
{
    while (lam_value_type(g, x)->rank < rank && g->status == LAM_OK) x = as_column(g, x);
    return x;
}

/* The indices are compared as reals: one that is rounded is far out of range either way. */
static lam_value scatter_by_maps(lam_graph *g, const scatter *s)
{
    static const lam_function functions[] = {[LAM_UPDATE_ADD] = LAM_FN_ADD,
                                             [LAM_UPDATE_MIN] = LAM_FN_MINIMUM,
                                             [LAM_UPDATE_MAX] = LAM_FN_MAXIMUM};
    const lam_type *type = lam_value_type(g, s->table);
    const lam_dtype real = lam_real_dtype(type->dtype) == LAM_FLOAT64 ? LAM_FLOAT64 : LAM_FLOAT32;
    const int from_axis = type->rank - s->at.axis;
    const lam_value positions = padded(g, lam_node_positions(g, s->extent, real), from_axis);
    lam_value indices = lam_node_convert(g, s->indices, real);
    indices = where(g, combine(g, LAM_FN_LESS, indices, number(g, indices, 0)),
                    plus(g, indices, number(g, indices, (double)s->extent)), indices);

    lam_value table = lam_is_half(type->dtype) ? lam_node_convert(g, s->table, real) : s->table;
    for (int64_t nth = 0; nth < s->count; nth++) {
        const lam_value index =
            padded(g, nth_picked(g, s, indices, s->at.before, nth), s->at.before + from_axis);
        lam_value updated = nth_picked(g, s, s->values, s->at.axis, nth);
        if (s->update != LAM_UPDATE_SET) updated = combine(g, functions[s->update], table, updated);
        table = where(g, combine(g, LAM_FN_EQUAL, positions, index), updated, table);
    }
    return table;
}

static void check_indices(lam_graph *g, const scatter *s)
{
    if (lam_type_elements(lam_value_type(g, s->values)) == 0) return;
    const lam_value i = lam_node_convert(g, s->indices, LAM_INT64);
    const lam_value is_low = combine(g, LAM_FN_LESS, i, number(g, i, (double)-s->extent));
    const lam_value is_high = combine(g, LAM_FN_GREATER_EQUAL, i, number(g, i, (double)s->extent));
    lam_node_check(g, combine(g, LAM_FN_OR, is_low, is_high), LAM_BAD_INDEX);
}

/* ---- A step ---- */

static lam_dtype dtype_of_values(lam_update update, lam_dtype dtype)
{
    if (update == LAM_UPDATE_SET || dtype == LAM_UINT64) return dtype;
    return lam_is_exact(dtype) ? LAM_INT64 : lam_facts(dtype)->accumulator;
}

/* A float32 table is rounded at each step, so only a float64 one can take its terms a chunk at a
 * time. That is worth a copy if the table is small, or the terms are far more. */
static bool sums_in_float64(const scatter *s, const lam_type *table)
{
    enum { SMALL_TABLE = 1 << 19, MANY_TERMS = 64 };
    const int64_t fewest = lam_type_elements(table) <= SMALL_TABLE ? 1 : MANY_TERMS;
    return s->update == LAM_UPDATE_ADD && s->count > LAM_MOST_FLOAT32_TERMS &&
           s->count / fewest >= s->extent;
}

static lam_value scatter_by_step(lam_graph *g, const scatter *s)
{
    const lam_type *type = lam_value_type(g, s->table);
    const lam_dtype from = dtype_of_values(s->update, type->dtype);
    const lam_dtype to = from == LAM_FLOAT32 && sums_in_float64(s, type) ? LAM_FLOAT64 : from;
    double start;
    const bool starts_clear = s->update == LAM_UPDATE_ADD && lam_is_number(g, s->table, &start) &&
                              start == 0 && !signbit(start);
    const lam_gather_attrs attrs = {lam_tidy_type(type, to), s->at, s->update};
    const lam_value inputs[] = {starts_clear ? LAM_NO_VALUE : lam_node_convert(g, s->table, to),
                                s->indices, lam_node_convert(g, s->values, from)};
    return lam_node_of(g, &lam_scatter_primitive, inputs, 3, &attrs);
}

static void expand_scatter(lam_graph *g, const lam_node *node, lam_value *results)
{
    const scatter s = scatter_of(g, node);
    const bool is_empty = lam_type_elements(node->types) == 0 || s.count == 0;
    if (is_empty || is_short(&s)) {
        check_indices(g, &s);
        results[0] = is_empty ? s.table : scatter_by_maps(g, &s);
    } else {
        results[0] = scatter_by_step(g, &s);
    }
    results[0] = lam_node_convert(g, results[0], node->types->dtype);
}

const lam_rules lam_op_scatter = {
    .about = {.name = "scatter", .n_outputs = 1},
    .batch = lam_batch_scatter,
    .guard = lam_guard_indices,
    .infer = lam_infer_stated,
    .expand = expand_scatter,
    .gradient = lam_scatter_gradient,
    .tangent = lam_scatter_tangent,
    .needs = lam_needs_all_but_second,
    .schema = &lam_gather_schema,
    .can_fail = true,
};

const lam_rules lam_scatter_primitive = {
    .about = {.name = "scatter_primitive", .n_outputs = 1},
    .infer = lam_infer_stated,
    .schema = &lam_gather_schema,
    .can_fail = true,
};

lam_value lam_node_scatter(lam_graph *g, lam_update update, lam_value table, lam_value indices,
                           lam_value values, lam_indexing at)
{
    if (g->status != LAM_OK) return LAM_NO_VALUE;
    const lam_type *type = lam_value_type(g, table);
    const lam_type picked = lam_gathered_type(type, lam_value_type(g, indices), at);
    const lam_gather_attrs attrs = {lam_tidy_type(type, type->dtype), at, update};
    const lam_value inputs[] = {table, lam_node_indices(g, indices),
                                lam_node_fit(g, values, &picked)};
    return lam_node_of(g, &lam_op_scatter, inputs, 3, &attrs);
}

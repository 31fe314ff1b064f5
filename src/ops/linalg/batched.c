/* The shape rules and the helpers that the rows of batched linear algebra share. */
#include "ops/linalg/batched.h"

#include <math.h>
#include <string.h>

#include "ops/primitives/lines.h"
#include "ops/shapes.h"

static lam_dtype computed_dtype(const lam_graph *g, const lam_node *node)
{
    lam_dtype dtype = LAM_FLOAT32;
    for (size_t i = 0; i < node->n_inputs; i++)
        dtype =
            lam_dtype_promote(dtype, lam_matrix_dtype(lam_value_type(g, node->inputs[i])->dtype));
    return dtype;
}

lam_status lam_infer_batched(lam_graph *g, const lam_node *node, const char *const *cores,
                             const lam_core *made, lam_type *results)
{
    const lam_op *op = &node->op->about;
    lam_network network;
    lam_status status = lam_network_of_inputs(g, node, &network);
    if (status == LAM_OK) status = lam_label_batched(g, node, &network, cores, "");
    if (status == LAM_OK) status = lam_resolve_inputs(g, node, &network);
    if (status != LAM_OK) return status;

    for (size_t i = 0; i < node->n_inputs; i++) {
        lam_dtype given = network.types[i]->dtype;
        if (lam_is_half(given))
            return lam_fail(g->arena->ctx, LAM_ERR_DTYPE,
                            "%s is %s, but must be float32 or float64, or complex",
                            lam_input_name(op, i).text, lam_dtype_name(given));
    }
    lam_type batch = lam_term_type(&network, &network.output, computed_dtype(g, node));
    for (size_t i = 0; i < op->n_outputs; i++) {
        status = lam_check_result_rank(g->arena->ctx, batch.rank + made[i].rank);
        if (status != LAM_OK) return status;
        results[i] = lam_with_core(&batch, made[i]);
        if (node->op->real_results >> i & 1) results[i].dtype = lam_real_dtype(batch.dtype);
    }
    batch.dtype = LAM_INT32;
    if (op->failure) results[op->n_outputs] = batch;
    return LAM_OK;
}

lam_status lam_infer_square(lam_graph *g, const lam_node *node, lam_type *results)
{
    lam_core core = lam_core_of(g, node->inputs[0]);
    return lam_infer_batched(g, node, (const char *[]){"nn"}, &core, results);
}

bool lam_solves_for_vector(const lam_graph *g, const lam_node *node)
{
    return lam_value_type(g, node->inputs[1])->rank <= 1;
}

lam_status lam_infer_solve(lam_graph *g, const lam_node *node, lam_type *results)
{
    bool vector = lam_solves_for_vector(g, node);
    lam_core core =
        vector ? LAM_VECTOR(lam_core_of(g, node->inputs[0]).cols) : lam_core_of(g, node->inputs[1]);
    return lam_infer_batched(g, node, (const char *[]){"mm", vector ? "m" : "mn"}, &core, results);
}

lam_value lam_real_input(lam_graph *g, const lam_node *node, size_t index)
{
    return lam_node_convert(g, node->inputs[index], computed_dtype(g, node));
}

lam_value lam_real_tangent(const lam_forward *f, size_t index)
{
    const lam_value tangent = lam_tangent(f, index);
    if (tangent == LAM_NO_VALUE) return tangent;
    return lam_node_convert(f->g, tangent, computed_dtype(f->g, f->node));
}

lam_system lam_real_system(lam_graph *g, const lam_node *node)
{
    lam_value a = lam_real_input(g, node, 0), b = lam_real_input(g, node, 1);
    if (lam_solves_for_vector(g, node)) b = as_column(g, b);
    if (g->status != LAM_OK) return (lam_system){LAM_NO_VALUE, LAM_NO_VALUE, {0}};

    const lam_type *longer = lam_value_type(g, a), *shorter = lam_value_type(g, b);
    if (longer->rank < shorter->rank) {
        longer = shorter;
        shorter = lam_value_type(g, a);
    }
    lam_type batch = *longer;
    batch.rank -= 2;
    for (int axis = 0, at = longer->rank - shorter->rank; at < batch.rank; axis++, at++)
        if (batch.shape[at] == 1) batch.shape[at] = shorter->shape[axis];
    a = lam_node_broadcast_batch(g, a, &batch);
    return (lam_system){a, lam_node_broadcast_batch(g, b, &batch), batch};
}

lam_value lam_as_solution(lam_graph *g, const lam_node *node, lam_value x)
{
    return lam_solves_for_vector(g, node) ? lam_node_select(g, x, -1, 0) : x;
}

/* Until b's rank is known, only a result with fewer than two axes says what it is. */
void lam_relate_solve(lam_relation *r)
{
    lam_type *a = r->in, *b = a + 1, *x = r->out;
    if (b->rank == LAM_UNKNOWN && (x->rank == 1 || (x->rank != LAM_UNKNOWN && x->rank < a->rank)))
        lam_relate_rank(r, b, 1, x);
    if (b->rank != LAM_UNKNOWN || (r->guesses && x->rank != LAM_UNKNOWN))
        lam_relate_real(r, b->rank == 0 || b->rank == 1 ? "mm,m->m" : "mm,mn->mn");
}

void lam_relate_thin(lam_relation *r, const char *cores)
{
    lam_relate_real(r, cores);
    const lam_type *a = r->in;
    if (a->rank < 2) return;
    const int64_t k = lam_min(a->shape[a->rank - 2], a->shape[a->rank - 1]);
    const char *letters = strstr(cores, "->") + 2;
    for (lam_type *y = r->out; *letters; y++) {
        const int rank = (int)strcspn(letters, ",");
        for (int axis = 0; axis < rank && y->rank >= rank; axis++)
            if (letters[axis] == 'k') lam_relate_extent(r, y, y->rank - rank + axis, k, a);
        letters += rank + (letters[rank] == ',');
    }
}

/* Divides each matrix by 0 or by 1. That is done as a triangular solve, which reports the zeros as
 * failures. */
lam_value lam_node_unless(lam_graph *g, lam_value is_lost, lam_value x)
{
    const lam_value one = real_number(g, x, 1),
                    divisor = where(g, is_lost, real_number(g, x, 0), one);
    const lam_value ones = lam_node_broadcast(g, one, lam_value_type(g, divisor));
    return times(g, x, with_triangle(g, &lam_op_trsm, divisor, ones, ON_LEFT));
}

lam_solution lam_solution_of(const lam_backward *b)
{
    const lam_solution as_given = {b->node->output, b->cotangents[0]};
    if (!lam_solves_for_vector(b->g, b->node)) return as_given;
    const lam_value x = as_column(b->g, as_given.x);
    return (lam_solution){x, as_column(b->g, as_given.cotangent)};
}

lam_moving_solution lam_moving_solution_of(const lam_forward *f)
{
    const lam_moving_solution as_given = {f->node->output, lam_real_tangent(f, 1)};
    if (!lam_solves_for_vector(f->g, f->node)) return as_given;
    const lam_value x = as_column(f->g, as_given.x);
    return (lam_moving_solution){x, as_column(f->g, as_given.of_b)};
}

/* The node that makes x, if each entry is 0 wherever those of its inputs are; or NULL. */
static const lam_node *keeper_of_zeros(const lam_graph *g, lam_value x)
{
    const lam_node *const nodes[] = {
        lam_mapped_by(g, x, LAM_FN_ADD), lam_mapped_by(g, x, LAM_FN_NEGATIVE),
        lam_made_by(g, x, &lam_real_primitive), lam_made_by(g, x, &lam_imag_primitive),
        lam_made_by(g, x, &lam_complex_primitive)};
    for (size_t i = 0; i < LAM_COUNT(nodes); i++)
        if (nodes[i]) return nodes[i];
    return NULL;
}

/* Whether x is plainly zero from `count` on, along an axis that counts from the end. */
static bool is_confined(const lam_graph *g, lam_value x, int axis, int64_t count)
{
    enum { MOST_STEPS = 256 };
    struct {
        lam_value x;
        int axis;
    } pending[MOST_STEPS] = {{x, lam_value_type(g, x)->rank + axis}};
    for (int next = 0, end = 1; next < end; next++) {
        const int along = pending[next].axis;
        const lam_node *sum = keeper_of_zeros(g, pending[next].x);
        const lam_node *pieces = lam_made_by(g, pending[next].x, &lam_assemble_primitive);
        const lam_node *view = lam_made_by(g, pending[next].x, &lam_view_primitive);
        if (end + 2 > MOST_STEPS) return false;
        double number;
        if (lam_is_number(g, pending[next].x, &number) && number == 0) continue;
        if (sum) {
            for (size_t i = 0; i < sum->n_inputs; i++)
                pending[end].x = sum->inputs[i], pending[end++].axis = along;
        } else if (view && lam_view_permutes(view->attrs, lam_value_type(g, view->inputs[0]))) {
            pending[end].x = view->inputs[0];
            while (((const lam_view_attrs *)view->attrs)->axis_of[pending[end].axis] != along)
                pending[end].axis++;
            end++;
        } else if (pieces) {
            const lam_view_attrs *at = ((const lam_assemble_attrs *)pieces->attrs)->views + 1;
            const int runs = at->axis_of[along];
            const int64_t reach = runs < 0 ? 0 : at->step[along] * (at->result.shape[runs] - 1);
            if (at->start[along] + lam_max(reach, 0) < count) continue;
            if (runs < 0 || at->start[along] != 0 || at->step[along] != 1) return false;
            pending[end].x = pieces->inputs[1], pending[end++].axis = runs;
        } else {
            return false;
        }
    }
    return true;
}

static void refuse_extra_vectors(lam_graph *g, const char *advice)
{
    lam_graph_fail(g, LAM_ERR_ARGUMENT,
                   "%s has no gradient through the extra vectors of a square factor; %s",
                   g->origin.op->name, advice);
}

lam_value lam_thin_cotangent(lam_graph *g, lam_value cotangent, int axis, int64_t count,
                             const char *advice)
{
    const lam_type *type = lam_value_type(g, cotangent);
    if (cotangent == LAM_NO_VALUE || type->shape[type->rank + axis] == count) return cotangent;
    if (!is_confined(g, cotangent, axis, count)) refuse_extra_vectors(g, advice);
    return lam_node_slice(g, cotangent, axis, 0, count);
}

/* Whether the tangent of x is read other than through views. */
static bool is_read_whole(const lam_forward *f, lam_value x)
{
    for (size_t i = 0; i < f->n_ys; i++)
        if (f->ys[i] == x) return true;
    for (const lam_node *reader = NULL; (reader = lam_next_reader(f, x, reader));)
        if (reader->op != &lam_view_primitive) return true;
    return false;
}

lam_value lam_full_tangent(const lam_forward *f, int32_t result, lam_value thin, int axis,
                           const char *advice)
{
    lam_graph *g = f->g;
    const lam_value x = f->node->output + result;
    if (!lam_needs(f, result) || g->status != LAM_OK) return LAM_NO_VALUE;
    axis += lam_value_type(g, x)->rank;
    const int64_t count = lam_extent_of(g, thin, axis), extra = lam_extent_of(g, x, axis) - count;
    if (extra && is_read_whole(f, x)) refuse_extra_vectors(g, advice);
    for (const lam_node *view = NULL;
         g->status == LAM_OK && extra && (view = lam_next_reader(f, x, view));) {
        int64_t reach[2];
        lam_find_reach(view->attrs, axis, reach);
        if (reach[1] >= count) refuse_extra_vectors(g, advice);
    }
    return lam_node_padded(g, thin, axis, extra, 0);
}

lam_value lam_needed_vectors(const lam_forward *f, int32_t result, int axis)
{
    lam_graph *g = f->g;
    const lam_value x = f->node->output + result;
    const lam_type *type = lam_value_type(g, x);
    const lam_type row = {lam_real_dtype(type->dtype), 1, {type->shape[axis += type->rank]}};
    if (is_read_whole(f, x)) return lam_node_fill(g, &row, 1);
    const lam_value at = lam_node_positions(g, row.shape[0], row.dtype);
    lam_value count = lam_node_fill(g, &row, 0);
    for (const lam_node *view = NULL; (view = lam_next_reader(f, x, view));) {
        int64_t reach[2];
        lam_find_reach(view->attrs, axis, reach);
        const lam_value from =
            combine(g, LAM_FN_GREATER_EQUAL, at, number(g, at, (double)reach[0]));
        const lam_value to = combine(g, LAM_FN_LESS_EQUAL, at, number(g, at, (double)reach[1]));
        count = plus(g, count, combine(g, LAM_FN_AND, from, to));
    }
    return count;
}

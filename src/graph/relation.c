/* The building blocks of shape rules that work in both directions. */
#include "graph/relation.h"

#include <stdio.h>
#include <string.h>

#include "core/arith.h"

bool lam_shape_is_known(const lam_type *type)
{
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] == LAM_UNKNOWN) return false;
    return type->rank != LAM_UNKNOWN;
}

bool lam_inputs_are_known(const lam_graph *g, const lam_node *node)
{
    for (size_t i = 0; i < node->n_inputs && g->level == LAM_RECORDING; i++)
        if (!lam_is_known(lam_value_type(g, node->inputs[i]))) return false;
    return true;
}

bool lam_types_agree(const lam_type *a, const lam_type *b)
{
    if (a->dtype != b->dtype && a->dtype != LAM_NO_DTYPE && b->dtype != LAM_NO_DTYPE) return false;
    if (a->rank == LAM_UNKNOWN || b->rank == LAM_UNKNOWN) return true;
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (a->shape[axis] != b->shape[axis] && a->shape[axis] != LAM_UNKNOWN &&
            b->shape[axis] != LAM_UNKNOWN)
            return false;
    return a->rank == b->rank;
}

static lam_phrase shape_phrase(const lam_type *type)
{
    if (type->rank == LAM_UNKNOWN) return (lam_phrase){"(...)"};
    lam_phrase phrase = lam_shape_phrase(type->rank, type->shape);
    for (char *unknown; (unknown = strstr(phrase.text, "-1"));) {
        memmove(unknown, unknown + 1, strlen(unknown));
        *unknown = '?';
    }
    return phrase;
}

lam_phrase lam_type_phrase(const lam_type *type)
{
    if (type->dtype == LAM_NO_DTYPE) return shape_phrase(type);
    lam_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s %.180s", lam_facts(type->dtype)->name,
             shape_phrase(type).text);
    return phrase;
}

static lam_phrase name_of(const lam_relation *r, const lam_type *type)
{
    if (type < r->out) return lam_input_name(&r->node->op->about, type - r->in);
    lam_phrase name = {"the result"};
    if (r->node->op->about.n_outputs > 1)
        snprintf(name.text, sizeof name.text, "result %td", type - r->out);
    return name;
}

void lam_relate_conflict(lam_relation *r, const lam_type *a, const lam_type *b)
{
    if (a == b)
        lam_graph_fail(r->g, LAM_ERR_SHAPE, "%s cannot be %s", name_of(r, a).text,
                       shape_phrase(a).text);
    const lam_type *first = a < b ? a : b, *second = a < b ? b : a;
    lam_graph_fail(r->g, LAM_ERR_SHAPE, "%s is %s but %s is %s", name_of(r, first).text,
                   shape_phrase(first).text, name_of(r, second).text, shape_phrase(second).text);
}

void lam_relate_rank(lam_relation *r, lam_type *type, int rank, const lam_type *because)
{
    if (rank > LAM_MAX_RANK) {
        lam_graph_fail(r->g, LAM_ERR_LIMIT, "%s has rank %d; the limit is %d",
                       name_of(r, type).text, rank, LAM_MAX_RANK);
    } else if (rank < 0 || (type->rank != LAM_UNKNOWN && type->rank != rank)) {
        lam_relate_conflict(r, rank < 0 ? because : type, because);
    } else if (type->rank == LAM_UNKNOWN) {
        type->rank = rank;
        for (int axis = 0; axis < rank; axis++) type->shape[axis] = LAM_UNKNOWN;
    }
}

void lam_relate_extent(lam_relation *r, lam_type *type, int axis, int64_t extent,
                       const lam_type *because)
{
    if (r->g->status != LAM_OK || extent == LAM_UNKNOWN) return;
    if (type->shape[axis] == LAM_UNKNOWN) type->shape[axis] = extent;
    if (type->shape[axis] != extent) lam_relate_conflict(r, type, because);
}

void lam_relate_to_type(lam_relation *r, lam_type *type, const lam_type *known)
{
    if (known->dtype != LAM_NO_DTYPE) type->dtype = known->dtype;
    if (known->rank != LAM_UNKNOWN) lam_relate_rank(r, type, known->rank, type);
    for (int axis = 0; axis < known->rank; axis++)
        lam_relate_extent(r, type, axis, known->shape[axis], type);
}

void lam_relate_axes(lam_relation *r, lam_type *a, int axis_a, lam_type *b, int axis_b)
{
    if (r->g->status != LAM_OK) return;
    lam_relate_extent(r, a, axis_a, b->shape[axis_b], b);
    lam_relate_extent(r, b, axis_b, a->shape[axis_a], a);
}

void lam_relate_shapes(lam_relation *r, lam_type *a, lam_type *b)
{
    if (a->rank != LAM_UNKNOWN) lam_relate_rank(r, b, a->rank, a);
    if (b->rank != LAM_UNKNOWN) lam_relate_rank(r, a, b->rank, b);
    for (int axis = 0; axis < a->rank; axis++) lam_relate_axes(r, a, axis, b, axis);
}

static void relate_dtype(lam_relation *r, lam_type *type, lam_dtype dtype)
{
    if (type->dtype == LAM_NO_DTYPE) type->dtype = dtype;
    if (type->dtype != dtype && dtype != LAM_NO_DTYPE)
        lam_graph_fail(r->g, LAM_ERR_DTYPE, "%s would be both %s and %s", name_of(r, type).text,
                       lam_facts(type->dtype)->name, lam_facts(dtype)->name);
}

void lam_relate_dtypes(lam_relation *r, lam_type *a, lam_type *b)
{
    relate_dtype(r, b, a->dtype);
    relate_dtype(r, a, b->dtype);
}

typedef struct label_facts {
    const lam_type *settled_by; /* NULL while its extent is unknown */
    int64_t extent;
    const lam_type *stretched; /* an input that has 1 for it */
    bool is_open;              /* some input's extent for it is unknown */
} label_facts;

static void note_extent(lam_relation *r, label_facts *facts, const lam_type *type, int64_t extent,
                        bool stretches)
{
    if (extent == LAM_UNKNOWN)
        facts->is_open |= type < r->out;
    else if (extent == 1 && stretches)
        facts->stretched = type;
    else if (!facts->settled_by)
        facts->settled_by = type, facts->extent = extent;
    else if (extent != facts->extent)
        lam_relate_conflict(r, facts->settled_by, type);
}

void lam_relate_labels(lam_relation *r, const int32_t *const *labels, int32_t n_labels,
                       int32_t n_broadcast)
{
    label_facts few[2 * LAM_MAX_RANK];
    label_facts *facts = n_labels <= (int)LAM_COUNT(few)
                             ? memset(few, 0, n_labels * sizeof *few)
                             : lam_graph_take(r->g, n_labels, sizeof *few);
    if (r->g->status != LAM_OK) return;
    const size_t n_inputs = r->node->n_inputs, count = n_inputs + r->node->n_results;

    bool inputs_are_labelled = true;
    for (size_t t = 0; t < count; t++) {
        /* With every input heard, a label that none has settled is 1. */
        for (int32_t label = 0; t == n_inputs && inputs_are_labelled && label < n_labels; label++)
            if (facts[label].stretched && !facts[label].is_open && !facts[label].settled_by)
                facts[label] = (label_facts){.settled_by = facts[label].stretched, .extent = 1};
        inputs_are_labelled &= labels[t] != NULL;
        for (int axis = 0; labels[t] && axis < r->in[t].rank; axis++)
            note_extent(r, &facts[labels[t][axis]], &r->in[t], r->in[t].shape[axis],
                        t < n_inputs && labels[t][axis] < n_broadcast);
    }

    for (size_t t = 0; t < count && r->g->status == LAM_OK; t++) {
        for (int axis = 0; labels[t] && axis < r->in[t].rank; axis++) {
            const label_facts *known = &facts[labels[t][axis]];
            bool is_sure = t >= n_inputs || labels[t][axis] >= n_broadcast || known->extent == 1;
            if (r->in[t].shape[axis] == LAM_UNKNOWN && known->settled_by && (is_sure || r->guesses))
                r->in[t].shape[axis] = known->extent;
        }
    }
}

typedef struct core {
    const char *letters;
    int rank;
} core;

enum { MOST_CORES = 3 + LAM_MAX_OUTPUTS + 1 };

static void parse_cores(const lam_node *node, const char *text, core cores[MOST_CORES])
{
    const char *arrow = strstr(text, "->");
    for (size_t t = 0; t < node->n_inputs + node->n_results; t++) {
        if (t == node->n_inputs) text = arrow + 2;
        cores[t] = (core){text, (int)strcspn(text, ",-")};
        text += cores[t].rank + (text[cores[t].rank] == ',');
    }
}

/* Every result has the whole batch. So has the widest input, and so, as a guess, has any other. */
static void relate_batch_ranks(lam_relation *r, const core *cores)
{
    const size_t n_inputs = r->node->n_inputs, count = n_inputs + r->node->n_results;
    size_t widest = count, n_unknown = 0;
    for (size_t t = 0; t < count; t++) {
        const int rank = r->in[t].rank;
        n_unknown += rank == LAM_UNKNOWN && t < n_inputs;
        if (rank == LAM_UNKNOWN) continue;
        if (rank < cores[t].rank) lam_relate_conflict(r, &r->in[t], &r->in[t]);
        if (t >= n_inputs && !n_unknown && widest < n_inputs) break;
        if (widest == count || rank - cores[t].rank >= r->in[widest].rank - cores[widest].rank)
            widest = t;
    }
    if (widest == count || r->g->status != LAM_OK) return;

    const int batch_rank = r->in[widest].rank - cores[widest].rank;
    for (size_t t = 0; t < count; t++) {
        const bool is_unknown = r->in[t].rank == LAM_UNKNOWN;
        const bool follows = t < n_inputs ? is_unknown && widest >= n_inputs &&
                                                (r->guesses || n_inputs == 1 || batch_rank == 0)
                                          : !is_unknown || !n_unknown || widest >= n_inputs;
        if (follows) lam_relate_rank(r, &r->in[t], batch_rank + cores[t].rank, &r->in[widest]);
    }
}

void lam_relate_cores(lam_relation *r, const char *text)
{
    core cores[MOST_CORES] = {0};
    parse_cores(r->node, text, cores);
    relate_batch_ranks(r, cores);

    /* Batch labels count from the right, and the letters follow them. */
    int32_t labels[MOST_CORES][LAM_MAX_RANK];
    const int32_t *of_tensor[MOST_CORES] = {0};
    for (size_t t = 0; t < r->node->n_inputs + r->node->n_results; t++) {
        const int rank = r->in[t].rank, batch_rank = rank - cores[t].rank;
        if (rank == LAM_UNKNOWN || r->g->status != LAM_OK) continue;
        for (int axis = 0; axis < rank; axis++)
            labels[t][axis] = axis < batch_rank
                                  ? batch_rank - 1 - axis
                                  : LAM_MAX_RANK + cores[t].letters[axis - batch_rank] - 'a';
        of_tensor[t] = labels[t];
    }
    lam_relate_labels(r, of_tensor, LAM_MAX_RANK + 'z' - 'a' + 1,
                      r->node->n_inputs > 1 ? LAM_MAX_RANK : 0);
}

lam_dtype lam_promote_inputs(const lam_relation *r, size_t first)
{
    uint32_t dtypes = 0;
    for (const lam_type *input = r->in + first; input < r->out; input++)
        dtypes |= 1U << input->dtype;
    return lam_promote_all(dtypes);
}

void lam_relate_promotion(lam_relation *r, size_t first, lam_dtype dtype)
{
    relate_dtype(r, r->out, dtype);
    for (lam_type *input = r->in + first; input < r->out && r->guesses; input++)
        if (input->dtype == LAM_NO_DTYPE) input->dtype = r->out->dtype;
}

void lam_relate_real(lam_relation *r, const char *cores)
{
    const lam_op *op = &r->node->op->about;
    lam_relate_cores(r, cores);
    lam_dtype dtype = LAM_FLOAT32;
    for (const lam_type *input = r->in; input < r->out && dtype != LAM_NO_DTYPE; input++)
        dtype =
            input->dtype ? lam_dtype_promote(dtype, lam_matrix_dtype(input->dtype)) : LAM_NO_DTYPE;
    const unsigned reals = r->node->op->real_results;
    lam_relate_promotion(r, 0, reals & 1 ? lam_real_dtype(dtype) : dtype);
    for (size_t i = 1; i < op->n_outputs; i++) {
        if (r->out[i].dtype == LAM_INT32) continue;
        if (reals)
            relate_dtype(r, &r->out[i], reals >> i & 1 ? lam_real_dtype(dtype) : dtype);
        else
            lam_relate_dtypes(r, r->out, &r->out[i]);
    }
    if (op->failure) relate_dtype(r, &r->out[op->n_outputs], LAM_INT32);
}

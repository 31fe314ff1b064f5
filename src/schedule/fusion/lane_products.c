/* Lowers contractions to work for regions: matrix products, sums over layers, and sums over the
 * batch. */
#include "ops/primitives/matrix_nodes.h"
#include "schedule/fusion/lowering.h"

/* A tensor of a contraction, with its strides by label. */
typedef struct factor {
    bool is_present, is_number;
    double number;
    lam_dtype dtype;
    lam_place place;
    int64_t strides[LAM_CONTRACT_LABELS];
    int32_t last_read;
} factor;

static factor factor_at(const lam_place *place, lam_dtype dtype, const lam_term *term)
{
    factor x = {.is_present = true, .dtype = dtype, .place = *place, .last_read = LAM_NONE};
    for (int axis = 0; axis < term->rank; axis++)
        x.strides[term->label[axis]] += place->strides[axis];
    return x;
}

static factor factor_of(const lam_fuser *f, lam_value value, const lam_term *term)
{
    if (value == LAM_NO_VALUE) return (factor){0};
    factor x =
        factor_at(&f->schedule->places[value], lam_value_type(f->schedule->g, value)->dtype, term);
    x.is_number = lam_is_number(f->schedule->g, value, &x.number);
    return x;
}

/* result = alpha sum(a b) + beta c */
typedef struct product {
    const lam_batching *batching;
    lam_labels labels;
    factor a, b, c, result;
    lam_scalar alpha, beta;
} product;

static lam_matrices read_factor(const product *p, const factor *x, int layer, int row, int col)
{
    if (!x->is_present) return (lam_matrices){0};
    const int64_t *extents = p->labels.extents;
    const lam_reading how = {
        p->batching,
        {layer, row, col},
        {layer < 0 ? 1 : extents[layer], row < 0 ? 1 : extents[row], col < 0 ? 1 : extents[col]},
        x->dtype};
    lam_matrices m = lam_read_place(&x->place, x->strides, &how);
    m.is_number = x->is_number;
    m.number = x->number;
    m.last_read = x->last_read;
    return m;
}

/* A value with these labels that never leaves the tile. */
static factor intermediate(lam_fuser *f, const product *p, const int *labels, int count)
{
    lam_type type = {.dtype = p->result.dtype, .rank = count};
    lam_term term = {.rank = count};
    for (int i = 0; i < count; i++) type.shape[i] = p->labels.extents[term.label[i] = labels[i]];
    const lam_place place = lam_place_temporary(f->schedule, &type);
    return factor_at(&place, type.dtype, &term);
}

static lam_lane_work work_for(const product *p, lam_opcode opcode)
{
    const bool multiplies = p->b.is_present && opcode != LAM_OP_GEMM;
    return (lam_lane_work){opcode,
                           (p->c.is_present ? LAM_DO_ADD : 0) | (multiplies ? LAM_DO_MULTIPLY : 0),
                           .alpha = p->alpha, .beta = p->c.is_present ? p->beta : (lam_scalar){0}};
}

/* A sum of bools is an integer, and a mean of integers is real. */
static void add_converting(lam_fuser *f, lam_lane_work work)
{
    for (lam_matrices *arg = work.args; arg < work.args + LAM_REGION_MAX_ARGS; arg++)
        *arg = lam_as_type_of(f, arg, work.results);
    lam_add_work(f, &work);
}

static void lower_gemm(lam_fuser *f, const product *p)
{
    const lam_labels *l = &p->labels;
    lam_lane_work work = work_for(p, LAM_OP_GEMM);
    work.args[0] = read_factor(p, &p->a, l->layer, l->m, l->k);
    work.args[1] = read_factor(p, &p->b, l->layer, l->k, l->n);
    work.args[2] = read_factor(p, &p->c, l->layer, l->m, l->n);
    work.results[0] = read_factor(p, &p->result, l->layer, l->m, l->n);
    work.layers = work.results->extents.layers;
    add_converting(f, work);
}

/* One label at a time. The first pass multiplies, and the last scales and adds. */
static void lower_sums(lam_fuser *f, product p)
{
    const lam_labels *l = &p.labels;
    int left[LAM_CORE_AXES + 1] = {-1, -1}, *const rest = left + 2;
    for (int pass = 0; pass == 0 || pass < l->n_summed; pass++) {
        int count = 0;
        for (int i = 0; i < l->n_kept; i++) rest[count++] = l->kept[i];
        for (int i = pass + 1; i < l->n_summed; i++) rest[count++] = l->summed[i];
        product step = p;
        if (pass + 1 < l->n_summed) {
            step.alpha = lam_one;
            step.c.is_present = false;
            step.result = intermediate(f, &p, rest, count);
        }
        const int layer = l->n_summed ? l->summed[pass] : -1, row = rest[count - 2],
                  col = rest[count - 1];
        lam_lane_work work = work_for(&step, LAM_OP_SUM);
        work.args[0] = read_factor(&step, &step.a, layer, row, col);
        work.args[1] = read_factor(&step, &step.b, layer, row, col);
        work.args[2] = read_factor(&step, &step.c, -1, row, col);
        work.results[0] = read_factor(&step, &step.result, -1, row, col);
        work.layers = work.args->extents.layers;
        add_converting(f, work);
        p.a = step.result;
        p.b.is_present = false;
    }
}

static void lower_for_each(lam_fuser *f, const product *p)
{
    if (p->labels.is_gemm)
        lower_gemm(f, p);
    else
        lower_sums(f, *p);
}

/* Each matrix first does its own sums, unless all is folded into one number. */
static void lower_batch_sum(lam_fuser *f, product p)
{
    const lam_labels *l = &p.labels;
    const bool folds = l->n_kept == 0;
    if (l->n_summed && !folds) {
        product own = p;
        own.alpha = lam_one;
        own.result = p.a = intermediate(f, &p, l->kept, l->n_kept);
        p.b.is_present = false;
        lower_for_each(f, &own);
    }
    int core[LAM_CORE_AXES] = {-1, -1, -1};
    const int count = folds ? l->n_summed : l->n_kept;
    for (int i = 0; i < count; i++)
        core[LAM_CORE_AXES - count + i] = (folds ? l->summed : l->kept)[i];
    lam_lane_work work = work_for(&p, LAM_OP_BATCH_SUM);
    work.args[0] = read_factor(&p, &p.a, core[0], core[1], core[2]);
    work.args[1] = read_factor(&p, &p.b, core[0], core[1], core[2]);
    work.operand = folds ? read_factor(&p, &p.result, -1, -1, -1)
                         : read_factor(&p, &p.result, core[0], core[1], core[2]);
    work.operand.layout.role = LAM_BATCH_SUMMED;
    work.layers = work.args->extents.layers;
    add_converting(f, work);
}

/* But for what it adds. */
static product product_of(const lam_fuser *f, const lam_batching *batching, const lam_node *node,
                          const lam_place *result)
{
    const lam_contract_attrs *attrs = node->attrs;
    product p = {batching,
                 lam_labels_of(f->schedule->g, node, batching),
                 factor_of(f, node->inputs[0], &attrs->a),
                 factor_of(f, node->inputs[1], &attrs->b),
                 .result = factor_at(result, attrs->result.dtype, &attrs->out),
                 .alpha = attrs->alpha,
                 .beta = attrs->beta};
    if (f->open.section != LAM_IN_LOOP)
        p.result.last_read = f->schedule->analysis->last_reads[node->output];
    return p;
}

void lam_lower_batch_sum(lam_fuser *f, const lam_batching *batching, const lam_node *node,
                         const lam_place *result)
{
    lower_batch_sum(f, product_of(f, batching, node, result));
}

void lam_lower_product(lam_fuser *f, const lam_batching *batching, const lam_node *node,
                       const lam_place *result)
{
    product p = product_of(f, batching, node, result);
    if (batching->sums_batch && f->open.section != LAM_IN_LOOP) {
        lower_batch_sum(f, p);
        return;
    }
    p.c = factor_of(f, node->inputs[2], &((const lam_contract_attrs *)node->attrs)->out);
    lower_for_each(f, &p);
}

/* A node that adds later, and the place of its sum over the batch. */
typedef struct late_sum {
    const lam_node *node;
    const lam_place *sum;
} late_sum;

static void lower_late_sum(lam_fuser *f, const lam_batching *batching, const void *what)
{
    const late_sum *late = what;
    lam_lower_product(f, batching, late->node, late->sum);
}

lam_reason lam_fuse_sum(lam_fuser *f, const lam_node *node, const lam_place *sum)
{
    return lam_fuse(f, lam_batching_at(f->schedule->analysis, node), lower_late_sum,
                    &(late_sum){node, sum});
}

static void lower_addition(lam_fuser *f, const lam_batching *batching, const void *what)
{
    const lam_node *node = ((const late_sum *)what)->node;
    const lam_place *sum = ((const late_sum *)what)->sum;
    const lam_contract_attrs *attrs = node->attrs;
    const lam_reading how = lam_entrywise_reading(batching, &attrs->result);
    const lam_matrices result = lam_read_result(f, node->output, NULL, &how),
                       given = lam_read_value(f, node->inputs[2], NULL, &how);
    lam_matrices added = lam_as_type_of(f, &given, &result);
    if (!lam_scalar_is(attrs->beta, 1)) {
        const lam_place place = lam_place_temporary(f->schedule, &attrs->result);
        const lam_matrices scaled = lam_read_place(&place, place.strides, &how);
        lam_lane_work work = lam_map_work(LAM_FN_MULTIPLY, &scaled);
        work.args[0] = lam_number_matrices(attrs->beta.value, how.extents);
        work.args[1] = added;
        lam_add_work(f, &work);
        added = scaled;
    }
    lam_lane_work work = lam_map_work(LAM_FN_ADD, &result);
    work.args[0] = lam_read_place(sum, sum->strides, &how);
    work.args[1] = added;
    lam_add_work(f, &work);
}

void lam_fuse_addition(lam_fuser *f, const lam_node *node, const lam_place *sum)
{
    const lam_batching batching = lam_batching_of_value(f->schedule->analysis, node->output);
    lam_fuse(f, &batching, lower_addition, &(late_sum){node, sum});
}

static void lower_work(lam_fuser *f, const lam_batching *batching, const void *work)
{
    (void)batching;
    lam_add_work(f, work);
}

static lam_matrices matrices_along(const lam_place *place, const lam_axes *batch, lam_axis rows,
                                   lam_axis cols, int side)
{
    lam_matrices m = {.is_present = true,
                      .buffer = place->buffer,
                      .offset = place->offset,
                      .extents = {1, rows.extent, cols.extent},
                      .layout = {.row_stride = rows.stride[side], .col_stride = cols.stride[side]},
                      .last_read = INT32_MAX};
    for (int i = 0; i < batch->count; i++) m.layout.batch_strides[i] = batch->axis[i].stride[side];
    return m;
}

bool lam_fuse_tiny_products(lam_fuser *f, const lam_contraction *contraction,
                            const lam_place *const places[LAM_SIDES], lam_scalar alpha,
                            lam_scalar beta)
{
    const lam_contraction *c = contraction;
    lam_dtype dtype = c->dtype[LAM_C];
    if (!lam_is_lane_dtype(dtype) || c->dtype[LAM_A] != dtype || c->dtype[LAM_B] != dtype ||
        c->b_is_one || c->m.count > 1 || c->n.count > 1 || c->k.count > 1 ||
        c->batch.count >= LAM_MAX_RANK || lam_axes_size(&c->k) == 0)
        return false;

    const lam_runtime *runtime = f->schedule->runtime;
    lam_axes batch = c->batch;
    lam_axis m = lam_axes_inner(&c->m), n = lam_axes_inner(&c->n), k = lam_axes_inner(&c->k);
    int64_t count = lam_axes_size(&batch);
    if (!runtime->backend->prefers_region(runtime, dtype, count, m.extent, n.extent, k.extent)) {
        /* Many short rows times one tiny matrix are a batch too. */
        if (lam_max(n.extent, k.extent) > runtime->traits->largest_row_product ||
            lam_abs(m.stride[LAM_C]) < lam_abs(n.stride[LAM_C]) ||
            !runtime->backend->prefers_region(runtime, dtype, count * m.extent, 1, n.extent,
                                              k.extent))
            return false;
        batch.axis[batch.count++] = m;
        m = (lam_axis){.extent = 1};
    }

    lam_batching batching = {.batch = {.dtype = dtype, .rank = batch.count}};
    for (int i = 0; i < batch.count; i++) batching.batch.shape[i] = batch.axis[i].extent;
    lam_lane_work work = {LAM_OP_GEMM,
                          .alpha = alpha,
                          .beta = beta,
                          .layers = 1,
                          .args = {matrices_along(places[LAM_A], &batch, m, k, LAM_A),
                                   matrices_along(places[LAM_B], &batch, k, n, LAM_B)},
                          .results = {matrices_along(places[LAM_C], &batch, m, n, LAM_C)}};
    if (c->reads_c) {
        work.options = LAM_DO_ADD;
        work.args[2] = work.results[0];
    }
    return lam_fuse(f, &batching, lower_work, &work) == LAM_FUSES;
}

/* The matrix primitive's row, and the builder of each instruction. */
#include "ops/primitives/matrix_nodes.h"

#include "core/arith.h"
#include "kernel_ir/region.h"
#include "ops/guards.h"
#include "ops/primitives.h"

lam_core lam_core_of(const lam_graph *g, lam_value matrices)
{
    const lam_type *type = lam_value_type(g, matrices);
    if (type->rank < 2) return LAM_MATRIX(0, 0); /* after an error */
    return LAM_MATRIX(type->shape[type->rank - 2], type->shape[type->rank - 1]);
}

lam_type lam_with_core(const lam_type *batch, lam_core core)
{
    lam_type type = *batch;
    if (core.rank == 2) type.shape[type.rank++] = core.rows;
    if (core.rank >= 1) type.shape[type.rank++] = core.cols;
    return type;
}

static bool gives_complex(lam_opcode opcode, int result)
{
    if (opcode == LAM_OP_COMPLEX_QR) return true;
    if (opcode == LAM_OP_COMPLEX_SVD) return result != 1;
    return lam_is_complex_opcode(opcode) && opcode != LAM_OP_COMPLEX_ASYMMETRY && result == 0;
}

static lam_status infer(lam_graph *g, const lam_node *node, lam_type *results)
{
    (void)g;
    const lam_matrix_attrs *attrs = node->attrs;
    for (int i = 0; i < LAM_REGION_MAX_RESULTS; i++) {
        results[i] = lam_with_core(&attrs->batch, attrs->step.results[i]);
        if (gives_complex(attrs->step.opcode, i))
            results[i].dtype = lam_dtype_promote(results[i].dtype, LAM_COMPLEX64);
    }
    results[LAM_REGION_MAX_RESULTS] = attrs->batch;
    results[LAM_REGION_MAX_RESULTS].dtype = LAM_INT32;
    return LAM_OK;
}

static void guard(lam_graph *g, const lam_node *node, lam_value active, lam_value *results)
{
    if (lam_matrix_node_checks(node))
        lam_guard_matrices(g, node, active, results);
    else
        lam_graph_add(g, node, results);
}

#define OF_EACH_RESULT(member)                                                                     \
    LAM_ITEMS(#member, lam_matrix_attrs, step.results[0].member, LAM_REGION_MAX_RESULTS,           \
              sizeof(lam_core))

static const lam_field fields[] = {
    {LAM_FIELD("batch", lam_matrix_attrs, batch)},
    {LAM_FIELD("opcode", lam_matrix_attrs, step.opcode)},
    {LAM_FIELD("options", lam_matrix_attrs, step.options)},
    {LAM_FIELD("detail", lam_matrix_attrs, step.detail)},
    {LAM_FIELD("alpha", lam_matrix_attrs, step.alpha)},
    {LAM_FIELD("beta", lam_matrix_attrs, step.beta)},
    {OF_EACH_RESULT(is_present)},
    {OF_EACH_RESULT(rank)},
    {OF_EACH_RESULT(rows)},
    {OF_EACH_RESULT(cols)},
};

const lam_rules lam_matrix_primitive = {
    .about = {.name = "matrix", .n_outputs = LAM_REGION_MAX_RESULTS + 1},
    .batch = lam_batch_stated,
    .guard = guard,
    .infer = infer,
    .print = lam_print_matrix,
    LAM_SCHEMA(lam_matrix_attrs, fields),
};

/* The instruction that does the same to complex matrices; or the given one, if there is none. */
static lam_opcode for_complex(lam_opcode opcode)
{
    for (lam_opcode twin = LAM_OP_COMPLEX_TRSM; twin <= LAM_OP_COMPLEX_ASYMMETRY; twin++)
        if (lam_real_opcode(twin) == opcode) return twin;
    return opcode;
}

lam_made lam_node_matrix(lam_graph *g, const lam_matrix_call *call)
{
    lam_matrix_attrs attrs = {call->batch, call->step};
    bool is_complex = false;
    for (size_t i = 0; i < call->n_args; i++) is_complex |= lam_has_planes(g, call->args[i]);
    if (is_complex) attrs.step.opcode = for_complex(call->step.opcode);
    if (is_complex && !lam_is_complex_opcode(attrs.step.opcode)) return lam_step_by_planes(g, call);

    lam_value values[LAM_REGION_MAX_RESULTS + 1];
    lam_node_all(g, &lam_matrix_primitive, call->args, call->n_args, &attrs, values);
    return (lam_made){{{values[0], values[1], values[2]}}, values[3]};
}

/* The batch is that of `like`, less its core. */
static lam_made add_like(lam_graph *g, lam_value like, int core_rank, const lam_matrix_step *step,
                         const lam_value *args, size_t n_args)
{
    lam_matrix_call call = {*lam_value_type(g, like), *step, .n_args = n_args};
    call.batch.rank -= core_rank;
    call.batch.dtype = lam_real_dtype(call.batch.dtype);
    for (size_t i = 0; i < n_args; i++) call.args[i] = args[i];
    return lam_node_matrix(g, &call);
}

/* For a step whose first argument is a matrix, and which has no use for alpha. */
static lam_made add(lam_graph *g, lam_matrix_step step, const lam_value *args, size_t n_args)
{
    step.alpha = lam_one;
    return add_like(g, args[0], 2, &step, args, n_args);
}

lam_value lam_node_entrywise(lam_graph *g, lam_value x, int x_rank, lam_matrix_step step)
{
    step.alpha = lam_one;
    return add_like(g, x, x_rank, &step, &x, 1).x;
}

lam_value lam_node_gemm(lam_graph *g, lam_value a, lam_value b, unsigned options)
{
    lam_core product = LAM_MATRIX(lam_core_of(g, a).rows, lam_core_of(g, b).cols);
    lam_matrix_step step = {LAM_OP_GEMM, options, .results = {product}};
    return add(g, step, (lam_value[]){a, b}, 2).x;
}

lam_value lam_node_gemm_onto(lam_graph *g, double alpha, lam_value a, lam_value b, lam_value c)
{
    lam_matrix_step step = {LAM_OP_GEMM, LAM_DO_ADD, .alpha = {.value = alpha}, .beta = lam_one,
                            .results = {lam_core_of(g, c)}};
    return add_like(g, a, 2, &step, (lam_value[]){a, b, c}, 3).x;
}

lam_value lam_node_syrk(lam_graph *g, lam_scalar alpha, lam_value a)
{
    int64_t n = lam_core_of(g, a).rows;
    lam_matrix_step step = {LAM_OP_GEMM, LAM_DO_SYMMETRIC, .alpha = alpha,
                            .results = {LAM_MATRIX(n, n)}};
    return add_like(g, a, 2, &step, (lam_value[]){a, lam_node_transpose(g, a, true)}, 2).x;
}

lam_made lam_node_triangular(lam_graph *g, lam_opcode opcode, lam_scalar alpha, lam_value t,
                             bool transpose, lam_value b, unsigned options)
{
    lam_matrix_step step = {opcode, options ^ (transpose ? LAM_DO_UPPER : 0), .alpha = alpha,
                            .results = {lam_core_of(g, b)}};
    return add_like(g, t, 2, &step, (lam_value[]){lam_node_transpose(g, t, transpose), b}, 2);
}

lam_made lam_node_potrf(lam_graph *g, lam_value a)
{
    lam_matrix_step step = {LAM_OP_POTRF, LAM_DO_CHECK, .results = {lam_core_of(g, a)}};
    return add(g, step, &a, 1);
}

lam_made lam_node_lu(lam_graph *g, lam_value a)
{
    const lam_value known = g->status == LAM_OK ? g->values[a].factors : 0;
    if (known) return (lam_made){{{known, known + 1, known + 2}}, known + 3};

    lam_core core = lam_core_of(g, a);
    lam_matrix_step step = {LAM_OP_LU, .results = {core, LAM_MATRIX(1, core.rows), LAM_NUMBER}};
    const lam_made made = add(g, step, &a, 1);
    if (g->status == LAM_OK) g->values[a].factors = made.lu;
    return made;
}

lam_made lam_node_det(lam_graph *g, lam_made factors, unsigned options)
{
    lam_matrix_step step = {LAM_OP_DET, options, .results = {LAM_NUMBER}};
    if (options & LAM_DO_LOGARITHM) step.results[1] = LAM_NUMBER;
    return add(g, step, (lam_value[]){factors.lu, factors.sign}, 2);
}

lam_value lam_node_cofactor(lam_graph *g, lam_value lu, lam_value b, lam_value guess)
{
    lam_matrix_step step = {LAM_OP_COFACTOR, .results = {lam_core_of(g, b)}};
    return add(g, step, (lam_value[]){lu, b, guess}, 3).x;
}

lam_value lam_node_permute(lam_graph *g, lam_value order, lam_value b, unsigned options)
{
    lam_matrix_step step = {LAM_OP_PERMUTE, options, .results = {lam_core_of(g, b)}};
    return add(g, step, (lam_value[]){order, b}, 2).x;
}

lam_value lam_node_eye(lam_graph *g, lam_value like, lam_value order)
{
    bool reorders = order != LAM_NO_VALUE;
    lam_matrix_step step = {LAM_OP_EYE, reorders ? LAM_DO_REORDER : 0, .alpha = lam_one,
                            .results = {lam_core_of(g, like)}};
    return lam_node_convert(g, add_like(g, like, 2, &step, &order, reorders).x,
                            lam_value_type(g, like)->dtype);
}

lam_made lam_node_qr(lam_graph *g, lam_value a, bool complete, unsigned options)
{
    lam_core core = lam_core_of(g, a);
    int64_t inner = complete ? core.rows : lam_min(core.rows, core.cols);
    lam_matrix_step step = {
        LAM_OP_QR, options,
        .results = {LAM_MATRIX(core.rows, inner), LAM_MATRIX(inner, core.cols)}};
    return add(g, step, &a, 1);
}

lam_made lam_node_eigh(lam_graph *g, lam_value a, int function, unsigned options)
{
    lam_core core = lam_core_of(g, a);
    lam_matrix_step step = {LAM_OP_EIGH, options, function,
                            .results = {core, LAM_VECTOR(core.rows)}};
    return add(g, step, &a, 1);
}

/* A wide matrix is the transpose of a tall one, whose right vectors are its left. */
lam_made lam_node_svd(lam_graph *g, lam_value a, bool full, unsigned options)
{
    bool wide = lam_core_of(g, a).rows < lam_core_of(g, a).cols;
    lam_value tall = lam_node_transpose(g, a, wide);
    int64_t m = lam_core_of(g, tall).rows, n = lam_core_of(g, tall).cols;
    lam_matrix_step step = {
        LAM_OP_SVD, options | (wide ? LAM_DO_ORIENT_RIGHT : 0),
        .results = {LAM_MATRIX(m, full ? m : n), LAM_VECTOR(n), LAM_MATRIX(n, n)}};
    lam_made made = add(g, step, &tall, 1);
    if (!wide) return made;
    lam_value u = lam_node_transpose(g, made.vt, true);
    made.vt = lam_node_transpose(g, made.u, true);
    made.u = u;
    return made;
}

lam_made lam_node_spectral(lam_graph *g, lam_value v, lam_value w, int function, lam_scalar cutoff,
                           double default_cutoff)
{
    lam_matrix_step step = {LAM_OP_SPECTRAL,    0, function, cutoff, {.value = default_cutoff},
                            {lam_core_of(g, v)}};
    return add_like(g, v, 2, &step, (lam_value[]){v, w}, 2);
}

/* Between a square matrix and one diagonal or triangle of it, as a vector. */
#include <inttypes.h>
#include <math.h>

#include "ops/linalg/batched.h"

enum { OFFSET, LOWER };
static const lam_param_info params[] = {
    {"offset", LAM_PARAM_INTEGER, {.integer = 0}, "column less row, of the first diagonal"},
    {LAM_FLAG("lower", true, "at offset 0, use the lower triangle")},
};

enum { LARGEST_SIZE = 1 << 15 }; /* of a matrix in a region */

/* The detail of each row here. */
typedef struct packing {
    bool is_diagonal;
    const lam_rules *adjoint; /* the operation in the other direction, which is its gradient */
} packing;

static bool is_diagonal(const lam_node *node)
{
    return ((const packing *)node->op->detail)->is_diagonal;
}

static int64_t offset_of(const lam_node *node)
{
    return lam_attr_at(node, OFFSET)->integer;
}

static lam_matrix_step step_of(const lam_node *node, lam_opcode opcode, lam_core result)
{
    int64_t offset = offset_of(node);
    bool upper = offset ? offset > 0 : !is_diagonal(node) && !lam_flag(node, LOWER);
    unsigned options = (upper ? LAM_DO_UPPER : 0) | (is_diagonal(node) ? LAM_DO_DIAGONAL : 0);
    return (lam_matrix_step){opcode, options, (int)lam_abs(offset), .results = {result}};
}

static lam_core extracted(const lam_graph *g, const lam_node *node)
{
    int64_t side = lam_core_of(g, node->inputs[0]).rows - lam_abs(offset_of(node));
    return LAM_VECTOR(is_diagonal(node) ? side : side * (side + 1) / 2);
}

static lam_status infer_extract(lam_graph *g, const lam_node *node, lam_type *results)
{
    const char *const square[] = {"nn"};
    lam_status status = lam_infer_batched(g, node, square, &LAM_NUMBER, results);
    if (status != LAM_OK) return status;
    int64_t offset = offset_of(node), n = lam_core_of(g, node->inputs[0]).rows;
    if (offset != 0 && (offset >= n || offset <= -n))
        return lam_fail(g->arena->ctx, LAM_ERR_ARGUMENT,
                        "offset %" PRId64 " is out of range: a is %s", offset,
                        LAM_SHAPE_TEXT(lam_value_type(g, node->inputs[0])));
    lam_core core = extracted(g, node);
    return lam_infer_batched(g, node, square, &core, results);
}

static void expand_extract(lam_graph *g, const lam_node *node, lam_value *results)
{
    lam_value a = lam_real_input(g, node, 0);
    results[0] = is_diagonal(node)
                     ? lam_node_diagonal(g, a, offset_of(node))
                     : lam_node_entrywise(g, a, 2, step_of(node, LAM_OP_PACK, extracted(g, node)));
}

/* The length of the vector is left to the rule for known shapes. */
static const char matrix_to_vector[] = "nn->q", vector_to_matrix[] = "q->nn";

static lam_value adjoint_of(const lam_backward *b, lam_value x)
{
    return lam_node_of(b->g, ((const packing *)b->node->op->detail)->adjoint, &x, 1,
                       b->node->attrs);
}

/* The adjoint of a mask on the result, whose core has that rank. A mask may have extent 1 along
 * the core, so it is first broadcast there. */
static lam_support adjoint_support(const lam_backward *b, lam_value mask, int core_rank)
{
    const lam_type *result = lam_value_type(b->g, b->node->output);
    lam_type spread = *lam_value_type(b->g, mask);
    for (int axis = result->rank - core_rank; axis < result->rank; axis++)
        spread.shape[axis] = result->shape[axis];
    return (lam_support){adjoint_of(b, lam_node_broadcast(b->g, mask, &spread)),
                         .is_selected = true};
}

/* The other triangle is never used, so the support is always partial. extractdiag is a view, and
 * needs no rule. */
static void extract_gradient(lam_backward *b)
{
    const lam_type single = lam_single_mask(lam_value_type(b->g, b->node->output));
    const lam_value mask =
        lam_is_partial(b->supports[0]) ? b->supports[0].mask : lam_node_fill(b->g, &single, 1);
    const lam_support support = adjoint_support(b, mask, 1);
    lam_give_within(b, 0, adjoint_of(b, b->cotangents[0]), support);
}

static void make_gradient(lam_backward *b)
{
    lam_support support = b->supports[0];
    if (lam_is_partial(support)) support = adjoint_support(b, support.mask, 2);
    lam_give_within(b, 0, adjoint_of(b, b->cotangents[0]), support);
}

const lam_rules lam_op_extractdiag = {
    .about = {"extractdiag", "a diagonal of each matrix", LAM_INPUTS(1, "a"), .n_outputs = 1,
              .params = params, .n_params = LOWER},
    .infer = infer_extract,
    .expand = expand_extract,
    .cores = matrix_to_vector,
    .detail = &(const packing){true, &lam_op_makediag},
};

const lam_rules lam_op_extracttrian = {
    .about = {"extracttrian", "a triangle of each matrix, row by row", LAM_INPUTS(1, "a"),
              .n_outputs = 1, LAM_PARAMS(params)},
    .batch = lam_batch_leading,
    .infer = infer_extract,
    .expand = expand_extract,
    .cores = matrix_to_vector,
    .gradient = extract_gradient,
    .tangent = lam_linear_tangent,
    .detail = &(const packing){false, &lam_op_maketrian},
};

static int64_t length_of(const lam_graph *g, const lam_node *node)
{
    const lam_type *type = lam_value_type(g, node->inputs[0]);
    return type->rank ? type->shape[type->rank - 1] : 0;
}

/* The side of the diagonal, or of the largest triangle that the vector fills. */
static int64_t side_of(const lam_graph *g, const lam_node *node)
{
    int64_t length = length_of(g, node);
    return is_diagonal(node) ? length : (int64_t)((sqrt(8 * (double)length + 1) - 1) / 2);
}

static lam_status infer_make(lam_graph *g, const lam_node *node, lam_type *results)
{
    int64_t offset = offset_of(node), side = side_of(g, node);
    if (side > LARGEST_SIZE || offset > LARGEST_SIZE - side || offset < side - LARGEST_SIZE)
        return lam_fail(g->arena->ctx, LAM_ERR_LIMIT,
                        "the result would be past the limit of 2^30 elements a matrix");
    if (!is_diagonal(node) && side * (side + 1) / 2 != length_of(g, node))
        return lam_fail(g->arena->ctx, LAM_ERR_SHAPE,
                        "a is %s, but a triangle has %" PRId64 " or %" PRId64 " entries",
                        LAM_SHAPE_TEXT(lam_value_type(g, node->inputs[0])), side * (side + 1) / 2,
                        (side + 1) * (side + 2) / 2);
    int64_t n = side + lam_abs(offset);
    return lam_infer_batched(g, node, (const char *[]){"n"}, &LAM_MATRIX(n, n), results);
}

static void expand_make(lam_graph *g, const lam_node *node, lam_value *results)
{
    int64_t n = side_of(g, node) + lam_abs(offset_of(node));
    results[0] = lam_node_entrywise(g, lam_real_input(g, node, 0), 1,
                                    step_of(node, LAM_OP_UNPACK, LAM_MATRIX(n, n)));
}

const lam_rules lam_op_makediag = {
    .about = {"makediag", "matrices with these diagonals, and zeros elsewhere", LAM_INPUTS(1, "a"),
              .n_outputs = 1, .params = params, .n_params = LOWER},
    .batch = lam_batch_leading,
    .infer = infer_make,
    .expand = expand_make,
    .cores = vector_to_matrix,
    .gradient = make_gradient,
    .tangent = lam_linear_tangent,
    .detail = &(const packing){true, &lam_op_extractdiag},
};

const lam_rules lam_op_maketrian = {
    .about = {"maketrian", "matrices with these triangles, and zeros elsewhere", LAM_INPUTS(1, "a"),
              .n_outputs = 1, LAM_PARAMS(params)},
    .batch = lam_batch_leading,
    .infer = infer_make,
    .expand = expand_make,
    .cores = vector_to_matrix,
    .gradient = make_gradient,
    .tangent = lam_linear_tangent,
    .detail = &(const packing){false, &lam_op_extracttrian},
    .moves_entries = true,
};

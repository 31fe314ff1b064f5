/* Products of batches of matrices and vectors: NumPy's, and those shaped like BLAS's. */
#include <inttypes.h>
#include <string.h>

#include "ops/products/product.h"
#include "ops/table.h"

/* Every row here begins with alpha. Those that can add a third input go on with beta. */
enum { ALPHA, BETA };

static const lam_param_info alpha_only[] = {{LAM_ALPHA}};

/* The cores are those of the two factors and of the result, which a third input shares. */
static lam_status describe_cores(lam_graph *g, const lam_node *node, lam_product *product,
                                 const char *a, const char *b, const char *result)
{
    const lam_attr *attrs = node->attrs;
    product->n_factors = 2;
    product->alpha = attrs[ALPHA].scalar;
    if (node->n_inputs > 2) product->beta = attrs[BETA].scalar;
    return lam_label_batched(g, node, &product->network, (const char *[]){a, b, result}, result);
}

static lam_status describe_matmul(lam_graph *g, const lam_node *node, lam_product *product)
{
    static const char *const results[2][2] = {{"", "n"}, {"m", "mn"}};
    bool has_m = product->network.types[0]->rank > 1, has_n = product->network.types[1]->rank > 1;
    return describe_cores(g, node, product, has_m ? "mk" : "k", has_n ? "kn" : "k",
                          results[has_m][has_n]);
}

const lam_rules lam_op_matmul = {
    .about = {"matmul", "batched matrix product, as numpy.matmul", LAM_INPUTS(2, "a", "b"),
              .n_outputs = 1, LAM_PARAMS(alpha_only)},
    LAM_PRODUCT_RULES(describe_matmul),
};

static lam_status describe_matvec(lam_graph *g, const lam_node *node, lam_product *product)
{
    return describe_cores(g, node, product, "mk", "k", "m");
}

const lam_rules lam_op_matvec = {
    .about = {"matvec", "batched matrix-vector product, as numpy.matvec", LAM_INPUTS(2, "a", "x"),
              .n_outputs = 1, LAM_PARAMS(alpha_only)},
    LAM_PRODUCT_RULES(describe_matvec),
};

static lam_status describe_dotu(lam_graph *g, const lam_node *node, lam_product *product)
{
    return describe_cores(g, node, product, "k", "k", "");
}

const lam_rules lam_op_dotu = {
    .about = {"dotu", "batched inner product, with nothing conjugated", LAM_INPUTS(2, "x", "y"),
              .n_outputs = 1, LAM_PARAMS(alpha_only)},
    LAM_PRODUCT_RULES(describe_dotu),
};

static const lam_param_info vecdot_params[] = {
    {LAM_ALPHA},
    {"axis", LAM_PARAM_INTEGER, {.integer = -1}, "the axis that is summed"},
};

static lam_status refuse_axis(lam_graph *g, const lam_node *node, size_t input, int64_t axis,
                              const char *why)
{
    return lam_fail(g->arena->ctx, LAM_ERR_ARGUMENT, "axis %" PRId64 " %s: %s is %s", axis, why,
                    lam_input_name(&node->op->about, input).text,
                    LAM_SHAPE_TEXT(lam_value_type(g, node->inputs[input])));
}

/* Moves a label to an earlier position. */
static void move_label(lam_term *term, int from, int to)
{
    int32_t label = term->label[from];
    memmove(&term->label[to + 1], &term->label[to], (from - to) * sizeof label);
    term->label[to] = label;
}

static lam_status describe_vecdot(lam_graph *g, const lam_node *node, lam_product *product)
{
    int64_t axis = lam_attr_at(node, 1)->integer;
    product->conjugate_a = true;
    lam_status status = describe_dotu(g, node, product);
    for (size_t i = 0; i < 2 && status == LAM_OK; i++) {
        lam_term *term = &product->network.terms[i];
        if (axis < -term->rank || axis >= term->rank)
            return refuse_axis(g, node, i, axis, "is out of range");
        move_label(term, term->rank - 1, (int)(axis < 0 ? axis + term->rank : axis));
    }
    return status;
}

const lam_rules lam_op_vecdot = {
    .about = {"vecdot", "batched inner product with x conjugated, as numpy.vecdot",
              LAM_INPUTS(2, "x", "y"), .n_outputs = 1, LAM_PARAMS(vecdot_params)},
    LAM_PRODUCT_RULES(describe_vecdot),
};

static const lam_param_info gemv_params[] = {
    {LAM_ALPHA},
    {LAM_BETA},
    {LAM_FLAG("transpose", false, "transpose a")},
};

static lam_status describe_gemv(lam_graph *g, const lam_node *node, lam_product *product)
{
    bool transpose = lam_flag(node, 2);
    return describe_cores(g, node, product, transpose ? "km" : "mk", "k", "m");
}

const lam_rules lam_op_gemv = {
    .about = {"gemv", "alpha op(a) x + beta y, batched", LAM_INPUTS(2, "a", "x", "y"),
              .n_outputs = 1, LAM_PARAMS(gemv_params)},
    LAM_PRODUCT_RULES(describe_gemv),
};

static const lam_param_info ger_params[] = {
    {LAM_ALPHA},
    {LAM_BETA},
};

static lam_status describe_ger(lam_graph *g, const lam_node *node, lam_product *product)
{
    return describe_cores(g, node, product, "m", "n", "mn");
}

const lam_rules lam_op_ger = {
    .about = {"ger", "alpha x y^T + beta a, batched", LAM_INPUTS(2, "x", "y", "a"), .n_outputs = 1,
              LAM_PARAMS(ger_params)},
    LAM_PRODUCT_RULES(describe_ger),
};

static const lam_param_info gemm_params[] = {
    {LAM_ALPHA},
    {LAM_BETA},
    {LAM_FLAG("transpose_a", false, "transpose a")},
    {LAM_FLAG("transpose_b", false, "transpose b")},
    {"axis", LAM_PARAM_INTEGER, {.integer = -2}, "the axis of the rows"},
};

static const lam_param_info gemm2_params[] = {
    {LAM_ALPHA},
    {LAM_FLAG("transpose_a", false, "transpose a")},
    {LAM_FLAG("transpose_b", false, "transpose b")},
    {"axis", LAM_PARAM_INTEGER, {.integer = -2}, "the axis of the rows"},
};

/* For gemm and gemm2, whose last three parameters are alike. `axis` is where the rows are, in every
 * input and in the result. */
static lam_status describe_gemm(lam_graph *g, const lam_node *node, lam_product *product)
{
    const lam_attr *options = lam_attr_at(node, (int)node->op->about.n_params - 3);
    int64_t axis = options[2].integer;
    lam_status status = describe_cores(g, node, product, options[0].integer ? "km" : "mk",
                                       options[1].integer ? "nk" : "kn", "mn");
    if (status != LAM_OK || axis == -2) return status;

    lam_network *network = &product->network;
    int rank = network->output.rank;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (network->terms[i].rank != rank)
            return refuse_axis(g, node, i, axis, "needs inputs of one rank");
    if (axis < -rank || axis >= rank) return refuse_axis(g, node, 0, axis, "is out of range");
    int rows = (int)(axis < 0 ? axis + rank : axis);
    if (rows == rank - 1) return refuse_axis(g, node, 0, axis, "is that of the columns");

    for (size_t i = 0; i < node->n_inputs; i++) move_label(&network->terms[i], rank - 2, rows);
    move_label(&network->output, rank - 2, rows);
    return LAM_OK;
}

const lam_rules lam_op_gemm = {
    .about = {"gemm", "alpha op(a) op(b) + beta c, batched", LAM_INPUTS(3, "a", "b", "c"),
              .n_outputs = 1, LAM_PARAMS(gemm_params)},
    LAM_PRODUCT_RULES(describe_gemm),
};

const lam_rules lam_op_gemm2 = {
    .about = {"gemm2", "alpha op(a) op(b), batched", LAM_INPUTS(2, "a", "b"), .n_outputs = 1,
              LAM_PARAMS(gemm2_params)},
    LAM_PRODUCT_RULES(describe_gemm),
};

/* Graphs through the public API: inference in both directions, and the first error. */
#include <stdlib.h>

#include "check.h"

#define ANY LAM_UNKNOWN
#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[])                         \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define IS(x, dtype, ...) CHECK(has_type(x, dtype, SHAPE(__VA_ARGS__)))

static lam_context *ctx;
static lam_graph *g;

static void start(void)
{
    lam_graph_destroy(g);
    g = lam_graph_create(ctx);
}

static lam_var unknown(void)
{
    return lam_input(g, NULL, LAM_NO_DTYPE, ANY, NULL, 0);
}

static lam_var real(int rank, const int64_t *shape)
{
    return lam_input(g, NULL, LAM_FLOAT32, rank, shape, 0);
}

static bool has_type(lam_var x, lam_dtype dtype, int rank, const int64_t *shape)
{
    lam_tensor type;
    return CHECK_OK(ctx, lam_type_of_var(g, x, &type, NULL)) && type.dtype == dtype &&
           type.rank == rank && (rank <= 0 || memcmp(type.shape, shape, rank * sizeof *shape) == 0);
}

static lam_var with_param(const char *op, lam_var x, lam_param param)
{
    return lam_apply(g, op, 1, &x, 1, &param, 0);
}

static void test_inputs_follow_from_results(void)
{
    const char *const square[] = {"potrf", "potri", "inverse", "sqrtm", "exp", "tril"};
    for (size_t i = 0; i < sizeof square / sizeof *square; i++) {
        start();
        lam_var a = unknown();
        lam_expect(g, lam_unary(g, square[i], a), LAM_FLOAT32, SHAPE(5, 3, 3));
        IS(a, LAM_FLOAT32, 5, 3, 3);
    }
    for (int64_t right = 0; right <= 1; right++) {
        start();
        const lam_var in[] = {unknown(), unknown()};
        lam_var x = lam_apply(g, "trsm", 2, in, 3, (lam_param[]){{.real = 1}, {false}, {right}}, 0);
        lam_expect(g, x, LAM_FLOAT64, SHAPE(7, 2, 3));
        IS(in[0], LAM_FLOAT64, 7, 2 + right, 2 + right);
        IS(in[1], LAM_FLOAT64, 7, 2, 3);
        IS(lam_result(g, x, 1), LAM_INT32, 7);
    }

    start();
    lam_var a = unknown(), q = lam_unary(g, "gelqf", a), b = unknown(),
            u = lam_unary(g, "syevd", b);
    lam_expect(g, q, LAM_FLOAT32, SHAPE(4, 2, 6));
    lam_expect(g, lam_result(g, u, 1), LAM_FLOAT32, SHAPE(4, 6));
    IS(a, LAM_FLOAT32, 4, 2, 6);
    IS(lam_result(g, q, 1), LAM_FLOAT32, 4, 2, 2);
    IS(b, LAM_NO_DTYPE, 4, 6, 6); /* it may be complex64 */
    lam_expect(g, u, LAM_FLOAT32, SHAPE(4, 6, 6));
    IS(b, LAM_FLOAT32, 4, 6, 6);
}

static void test_knowledge_travels_both_ways(void)
{
    start();
    lam_var x = real(SHAPE(ANY, ANY)), w = real(SHAPE(ANY, 8)), bias = unknown();
    lam_var y = lam_apply(g, "gemm", 3, (lam_var[]){lam_unary(g, "tanh", x), w, bias}, 0, NULL, 0);
    IS(y, LAM_NO_DTYPE, ANY, 8);
    lam_var factor = lam_unary(g, "cholesky", real(SHAPE(ANY, 5)));
    lam_binary(g, "cho_solve", factor, w);
    lam_expect(g, lam_unary(g, "transpose", y), LAM_FLOAT32, SHAPE(8, 100));
    IS(x, LAM_FLOAT32, 100, 5);
    IS(bias, LAM_FLOAT32, 100, 8);

    start();
    const lam_var parts[] = {real(SHAPE(ANY, 2)), real(SHAPE(3, ANY))};
    lam_var flat = with_param("reshape", lam_apply(g, "concatenate", 2, parts, 0, NULL, 0),
                              (lam_param){.list = {(int64_t[]){-1}, 1}});
    lam_expect(g, lam_binary(g, "multiply", flat, lam_number(g, 2)), LAM_NO_DTYPE, SHAPE(14));
    IS(parts[0], LAM_FLOAT32, 4, 2);
    IS(parts[1], LAM_FLOAT32, 3, 2);

    start();
    x = real(SHAPE(ANY, 3));
    lam_scan_begin(g, ANY, 0);
    y = lam_unary(g, "exp", lam_scan_slice(g, x));
    lam_scan_end(g, 1, &y, &y);
    lam_expect(g, y, LAM_NO_DTYPE, SHAPE(7, 3));
    IS(x, LAM_FLOAT32, 7, 3);
}

static void test_a_convolution_is_inferred_backward(void)
{
    start();
    const lam_var x = unknown(), w = real(SHAPE(ANY, 2, 3, 5)), bias = unknown();
    const lam_param params[] = {{.list = {(int64_t[]){1, 2}, 2}},
                                {.list = {(int64_t[]){2}, 1}},
                                {.list = {NULL, 0}},
                                {.integer = 3}};
    const lam_var y = lam_apply(g, "conv2d", 3, (lam_var[]){x, w, bias}, 4, params, 0);
    lam_expect(g, y, LAM_FLOAT32, SHAPE(7, 9, 10, 4));
    IS(x, LAM_FLOAT32, 7, 6, 8, ANY); /* a stride of 2 leaves two widths */
    IS(w, LAM_FLOAT32, 9, 2, 3, 5);
    IS(bias, LAM_FLOAT32, 9);
}

static void test_too_little_is_no_error(void)
{
    start();
    lam_var a = unknown(), b = real(SHAPE(1, 3)), c = real(SHAPE(ANY, 4, ANY));
    lam_expect(g, lam_binary(g, "gemm2", a, a), LAM_NO_DTYPE, SHAPE(2, 2));
    CHECK(has_type(a, LAM_NO_DTYPE, ANY, NULL));
    IS(lam_binary(g, "add", b, real(SHAPE(ANY, 1))), LAM_FLOAT32, ANY, 3);
    IS(lam_result(g, lam_unary(g, "qr", c), 1), LAM_FLOAT32, ANY, ANY, ANY);
    IS(lam_unary(g, "svdvals", real(SHAPE(ANY, 4, 2))), LAM_FLOAT32, ANY, 2);
    IS(lam_unary(g, "det", c), LAM_FLOAT32, ANY);
    IS(c, LAM_FLOAT32, ANY, 4, 4);

    /* A row that is broadcast to five does not have five. */
    start();
    a = real(SHAPE(ANY, 3));
    const lam_param first_row[] = {{.integer = 0}, {.integer = 0}, {.integer = 1}};
    b = lam_binary(g, "add", lam_apply(g, "slice", 1, &a, 3, first_row, 0), real(SHAPE(5, 3)));
    IS(b, LAM_FLOAT32, 5, 3);
    IS(a, LAM_FLOAT32, ANY, 3);
}

static void test_a_conflict_names_the_node_and_both_shapes(void)
{
    start();
    lam_binary(g, "matmul", lam_unary(g, "exp", real(SHAPE(ANY, 3, 4))), real(SHAPE(5, ANY)));
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE,
                "node 1, matmul: a is (?, 3, 4) but b is (5, ?)");

    start();
    lam_var x = lam_binary(g, "trmm", real(SHAPE(ANY, 3)), unknown());
    lam_expect(g, x, LAM_NO_DTYPE, SHAPE(4, 2));
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE,
                "node 0, trmm: a is (?, 3) but the result is (4, 2)");

    start();
    lam_expect(g, lam_unary(g, "gelqf", unknown()), LAM_FLOAT32, SHAPE(3, 2));
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE,
                "gelqf: a is (3, 2), but must not be taller");

    start();
    lam_expect(g, real(SHAPE(2)), LAM_FLOAT64, ANY, NULL);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_DTYPE,
                "x is float32 (2,), but must be float64 (...)");
}

static void test_the_first_error_sticks(void)
{
    start();
    lam_var x = real(SHAPE(2)), gradient = x;
    CHECK(lam_unary(g, "expp", x).id == 0);
    CHECK(lam_unary(g, "exp", x).id == 0);
    lam_grad(g, x, 1, &x, &gradient);
    CHECK(gradient.id == 0);
    lam_set_option(ctx, "another", "error");
    lam_program *program;
    CHECK_FAILS(ctx, lam_program_create(g, 1, &x, &program), LAM_ERR_ARGUMENT,
                "no operation is called 'expp'");
    CHECK(!program);

    start();
    lam_unary(g, "exp", x);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "from another graph");
    start();
    lam_unary(g, "exp", (lam_var){0});
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "a value is empty");
    start();
    lam_unary(g, "matmul", unknown());
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "matmul: takes at least 2 inputs");
    start();
    lam_result(g, lam_unary(g, "det", unknown()), 1);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "det has no result 1");
    start();
    real(SHAPE(-2));
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE, "negative");
    start();
    lam_scan_carry(g, unknown());
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "call lam_scan_begin first");
    start();
    lam_var outer = real(0, NULL), square = lam_binary(g, "multiply", outer, outer);
    lam_scan_begin(g, 3, 0);
    lam_grad(g, lam_unary(g, "exp", square), 1, &outer, &outer);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "values of that body");

    start();
    lam_scan_begin(g, 3, 0);
    CHECK_FAILS(ctx, lam_program_create(g, 0, NULL, &program), LAM_ERR_ARGUMENT,
                "a scan is still open");

    CHECK(lam_unary(NULL, "exp", x).id == 0 && lam_graph_status(NULL) == LAM_ERR_NOMEM);
}

static void test_parameters_are_found_by_name(void)
{
    start();
    lam_var x = lam_input(g, "x", LAM_FLOAT64, LAM_SHAPE(2, 2), 0);
    lam_var ones = LAM_APPLY(g, "eye", (), LAM_PARAM("k", 1), LAM_PARAM("rows", 2));
    lam_var y = LAM_APPLY(g, "gemm", (x, x, ones), LAM_PARAM("transpose_b", true),
                          LAM_PARAM("beta", 100), LAM_PARAM("alpha", 0.5F));
    y = LAM_APPLY(g, "sum", (y), LAM_PARAM("keepdims", 1), LAM_PARAM("axis", LAM_LIST(-1)));
    y = LAM_APPLY(g, "astype", (y), LAM_PARAM("dtype", "float32"));

    double entries[2][2] = {{1, 2}, {3, 4}};
    float sums[2] = {0};
    const lam_tensor in = TENSOR(entries, LAM_FLOAT64, 2, 2), out = TENSOR(sums, LAM_FLOAT32, 2, 1);
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, LAM_VARS(y), &program));
    CHECK_OK(ctx, lam_program_run(ctx, &(lam_run){program, &in, 1, &out, .n_outputs = 1}));
    CHECK(sums[0] == (5 + 11) / 2.0 + 100 && sums[1] == (11 + 25) / 2.0);
    lam_program_destroy(ctx, program);
}

static void test_a_wrong_parameter_lists_the_right_ones(void)
{
    const struct {
        const char *op;
        lam_named_param param;
        const char *message;
    } cases[] = {
        {"sum", LAM_PARAM("axes", LAM_LIST(0)),
         "node 0, sum: has no parameter 'axes'; it takes axis (list), keepdims (bool)"},
        {"sum", LAM_PARAM("axis", 0),
         "axis must be of kind list, not integer; it takes axis (list)"},
        {"tril", LAM_PARAM("k", 1.0), "k must be of kind integer, not real; it takes k (integer)"},
        {"syrk", LAM_PARAM("alpha", "2"), "alpha must be of kind real, not text"},
        {"cholesky", LAM_PARAM("upper", 2), "cholesky: upper must be 0 or 1, not 2"},
        {"cholesky", LAM_PARAM("lower", 1), "has no parameter 'lower'; it takes upper (bool)"},
        {"exp", LAM_PARAM("base", 2), "has no parameter 'base'; it takes none"},
        {"exp", LAM_PARAM(NULL, 2), "has no parameter '(null)'"},
        {"expp", LAM_PARAM("base", 2), "no operation is called 'expp'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        start();
        CHECK(LAM_APPLY(g, cases[i].op, (unknown()), cases[i].param).id == 0);
        CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, cases[i].message);
    }
    start();
    lam_scan_begin(g, 3, 0);
    LAM_APPLY(g, "tril", (unknown()), LAM_PARAM("k", 1), LAM_PARAM("k", 2));
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "k is given twice");
    start();
    lam_apply_named(g, "tril", LAM_VARS(unknown()), 1, NULL, 0);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_ARGUMENT, "the parameters are NULL");
}

int main(void)
{
    if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK)) return finish_checks();
    test_inputs_follow_from_results();
    test_knowledge_travels_both_ways();
    test_a_convolution_is_inferred_backward();
    test_too_little_is_no_error();
    test_a_conflict_names_the_node_and_both_shapes();
    test_the_first_error_sticks();
    test_parameters_are_found_by_name();
    test_a_wrong_parameter_lists_the_right_ones();
    lam_graph_destroy(g);
    lam_context_destroy(ctx);
    return finish_checks();
}

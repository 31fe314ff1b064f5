/* Programs that span the host and a GPU. */
#include <math.h>

#include "stand_in.h"
#include "steps.h"

enum { N = 4 };

static lam_context *ctx;
static lam_graph *g;
static const lam_device host = {LAM_CPU, 0}, gpu = {LAM_CUDA, 0};

/* The inputs of every case: two matrices and a vector on the host, a matrix on the GPU, and a
 * weak 2. */
static lam_var a, b, v, z, s;

static lam_var up(lam_var x)
{
    return lam_unary(g, "to_device", x);
}

static lam_var down(lam_var x)
{
    return lam_unary(g, "to_host", x);
}

static lam_var product(lam_var x, lam_var y)
{
    return lam_binary(g, "matmul", x, y);
}

static lam_var sum(lam_var x, lam_var y)
{
    return lam_binary(g, "add", x, y);
}

static lam_flags flags_of_inputs[4];

static void start(void)
{
    g = lam_graph_create(ctx);
    lam_var *const inputs[] = {&a, &b, &v, &z};
    for (int i = 0; i < 4; i++)
        *inputs[i] =
            lam_input(g, NULL, LAM_FLOAT64, i == 2 ? 1 : 2, (int64_t[]){N, N}, flags_of_inputs[i]);
    s = lam_input(g, NULL, LAM_FLOAT64, 0, NULL, LAM_WEAK);
}

/* Gives the sum of the result's entries. With every matrix all ones, that is easy to foresee. */
static double run(const lam_program *program, plan_json *plan)
{
    double ones[N * N], two = 2, result[N * N] = {0}, total = 0;
    for (int i = 0; i < N * N; i++) ones[i] = 1;
    const lam_tensor matrix = TENSOR(ones, LAM_FLOAT64, N, N);
    lam_tensor inputs[] = {matrix, matrix, TENSOR(ones, LAM_FLOAT64, N), matrix,
                           lam_tensor_of(&two, LAM_FLOAT64, 0, NULL)};
    lam_tensor output = {0};
    inputs[3].device = gpu;
    const lam_run call = {program, inputs, 5, &output, 1, NULL, LAM_CHECK};
    if (CHECK_OK(ctx, lam_tensor_allocate(ctx, &inputs[3])) &&
        CHECK_OK(ctx, lam_transfer(ctx, &matrix, &inputs[3])) &&
        CHECK_OK(ctx, lam_program_infer(ctx, &call, &output)) &&
        CHECK_OK(ctx, lam_tensor_allocate(ctx, &output)) && read_steps(ctx, call, plan) &&
        CHECK_OK(ctx, lam_program_run(ctx, &call))) {
        lam_tensor copy = output;
        copy.data = result;
        copy.device = host;
        CHECK_OK(ctx, lam_transfer(ctx, &output, &copy));
    }
    lam_tensor_free(ctx, &inputs[3]);
    lam_tensor_free(ctx, &output);
    for (int i = 0; i < N * N; i++) total += result[i];
    return total;
}

static const char gemm[] = FIELD(kind, "gemm"), gemv[] = FIELD(kind, "gemv"),
                  region[] = FIELD(kind, "region");

/* That many steps have the field `step`, and all of them are on the GPU. */
static void expect(lam_var result, double total, const char *step, int n_steps, int n_up,
                   int n_down)
{
    lam_program *program;
    static plan_json plan;
    CHECK_OK(ctx, lam_program_create(g, 1, &result, &program));
    CHECK_OK(ctx, lam_set_option(ctx, "rewrites", "off"));
    CHECK(fabs(run(program, &plan) - total) < 1e-9);
    CHECK_OK(ctx, lam_set_option(ctx, "rewrites", "on"));
    CHECK(fabs(run(program, &plan) - total) < 1e-9);

    if (!CHECK(COUNT_STEPS(&plan, step) == n_steps &&
               COUNT_STEPS(&plan, step, FIELD(device, "cuda:0")) == n_steps &&
               COUNT_STEPS(&plan, FIELD(to, "cuda:0")) == n_up &&
               COUNT_STEPS(&plan, FIELD(to, "cpu")) == n_down))
        fputs(plan.json, stderr);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    start();
}

static void test_placement(void)
{
    start();
    expect(up(product(a, b)), 64, gemm, 1, 2, 0);
    expect(product(down(z), a), 64, gemm, 1, 1, 1);
    expect(up(product(v, a)), 16, gemv, 1, 2, 0);
    expect(product(lam_unary(g, "transpose", down(z)), v), 16, gemv, 1, 1, 1);

    /* Round trips cancel, and a value crosses once, however it is viewed. */
    expect(sum(up(down(z)), z), 32, region, 1, 0, 0);
    expect(product(product(down(z), a), lam_unary(g, "transpose", a)), 256, gemm, 2, 1, 1);
    expect(up(product(product(a, b), a)), 256, gemm, 2, 2, 0);

    /* A product that the host needs too is not computed twice. */
    lam_var both = product(a, b);
    expect(sum(lam_unary(g, "sqrt", both), down(sum(up(both), z))), 112,
           LIST_FIELD(instructions, "gemm", "add"), 1, 2, 2);

    /* Constants are on the GPU already. A weak scalar follows what it meets. */
    const lam_tensor row = TENSOR(((double[]){1, 2, 3, 4}), LAM_FLOAT64, N);
    expect(lam_binary(g, "multiply", sum(z, lam_constant(g, &row, 0)), s), 112, region, 1, 1, 0);

    /* A carry that never changes is a constant, though its loop is on the GPU. */
    const lam_tensor number = TENSOR(((double[]){3}), LAM_FLOAT64, 1);
    const lam_var three = lam_constant(g, &number, 0);
    lam_scan_begin(g, 2, 0);
    lam_var carries[2] = {lam_scan_carry(g, three)};
    carries[1] = lam_scan_carry(g, z);
    carries[1] = sum(carries[0], carries[1]);
    lam_scan_end(g, 2, carries, carries);
    expect(sum(lam_unary(g, "exp", carries[0]), z), 16 * (exp(3) + 1), region, 1, 0, 0);

    /* The gradient of a transfer is the opposite one. */
    lam_var gradient;
    lam_grad(g, lam_unary(g, "sum", lam_unary(g, "exp", product(up(a), z))), 1, &a, &gradient);
    expect(gradient, 64 * exp(4), LIST_FIELD(instructions, "gemm", "exp", "gemm"), 1, 1, 1);

    lam_program *program;
    lam_var mixed = sum(a, z);
    lam_tensor inputs[5] = {[2] = TENSOR(NULL, LAM_FLOAT64, N), [4] = {.dtype = LAM_FLOAT64}};
    inputs[0] = inputs[1] = inputs[3] = TENSOR(NULL, LAM_FLOAT64, N, N);
    inputs[3].device = gpu;
    CHECK_OK(ctx, lam_program_create(g, 1, &mixed, &program));
    CHECK_FAILS(ctx,
                lam_program_infer(ctx, &(lam_run){program, inputs, 5, NULL, 1, NULL, 0}, inputs),
                LAM_ERR_DEVICE, "add: a is on the host but b is on the GPU; move one");
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* b and z are movable, so each goes to the side of what it meets. */
static void test_movable_inputs(void)
{
    flags_of_inputs[1] = flags_of_inputs[3] = LAM_MOVABLE;
    start();
    expect(sum(up(a), b), 32, region, 1, 2, 0);
    expect(sum(up(a), z), 32, region, 1, 1, 0);
    expect(sum(a, z), 32, FIELD(kind, "transfer"), 1, 0, 1);

    const lam_var first = up(a);
    lam_scan_begin(g, 2, 0);
    lam_var last = product(lam_scan_carry(g, first), b);
    lam_scan_end(g, 1, &last, &last);
    expect(last, 256, FIELD(to, "cpu"), 0, 2, 0);
    lam_graph_destroy(g);
    flags_of_inputs[1] = flags_of_inputs[3] = 0;
}

/* Appends the sum of the values' last entries to the digits so far. */
static int append_digits(void *user, const char *format, size_t count, const lam_tensor *values)
{
    (void)format;
    double *digits = user;
    *digits *= 100;
    for (size_t i = 0; i < count; i++) *digits += ((const double *)values[i].data)[N * N - 1];
    return 0;
}

static void test_printing_from_both_sides(void)
{
    double digits = 0;
    lam_set_print_handler(ctx, append_digits, &digits);
    start();
    lam_debug_print(g, "{} {}", LAM_VARS(sum(z, z), a));
    lam_scan_begin(g, 2, 0);
    lam_var last = product(lam_scan_carry(g, z), z);
    lam_debug_print(g, "{} {}", LAM_VARS(lam_unary(g, "matrix_transpose", last), z));
    lam_scan_end(g, 1, &last, &last);
    lam_debug_print(g, "{} {}", LAM_VARS(a, last));

    lam_program *program;
    static plan_json plan;
    if (CHECK_OK(ctx, lam_program_create(g, 1, &last, &program))) CHECK(run(program, &plan) == 256);
    CHECK(digits == 3051717);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

int main(void)
{
    test_on_gpus(&ctx, test_printing_from_both_sides);
    test_on_gpus(&ctx, test_placement);
    test_on_gpus(&ctx, test_movable_inputs);
    return finish_checks();
}

/* Programs through the public API: any batch size, modes, failures, scans and allocation. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "steps.h"
#include "sweep.h"

static ledger memory;

static lam_tensor scalar(double *x)
{
    return lam_tensor_of(x, LAM_FLOAT64, 0, NULL);
}

static bool is_near(double x, double wanted)
{
    return fabs(x - wanted) <= 1e-12 * (1 + fabs(wanted));
}

/* From a[b, 2, 2] and s: the sum of the log-determinants of s a + shift, its two gradients, and
 * each matrix's code. The shift is a constant that takes work: log(exp(I)). */
static lam_status make_log_det(lam_context *ctx, lam_program **program)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var in[] = {lam_input(g, "a", LAM_FLOAT64, 3, (int64_t[]){LAM_UNKNOWN, 2, 2}, 0),
                          lam_input(g, "s", LAM_FLOAT64, 0, NULL, LAM_WEAK)};
    const lam_tensor exponentials = TENSOR(((double[]){M_E, 1, 1, M_E}), LAM_FLOAT64, 2, 2);
    lam_var shift = lam_unary(g, "log", lam_constant(g, &exponentials, 0));
    lam_var l = lam_unary(g, "cholesky",
                          lam_binary(g, "add", lam_binary(g, "multiply", in[0], in[1]), shift));
    lam_var out[4] = {lam_binary(g, "multiply", lam_number(g, 2),
                                 lam_unary(g, "sum", lam_unary(g, "sumlogdiag", l)))};
    lam_grad(g, out[0], 2, in, out + 1);
    out[3] = lam_result(g, l, 1);
    lam_status status = lam_program_create(g, 4, out, program);
    lam_graph_destroy(g);
    return status;
}

enum { MOST = 100 };

typedef struct log_det_run {
    double a[MOST][4], s, value, of_a[MOST][4], of_s;
    int32_t codes[MOST];
    lam_tensor inputs[2], outputs[4];
    lam_run run;
} log_det_run;

/* Matrix i is i I, so with s = 2 it contributes 2 log(2i + 1). */
static void set_up(log_det_run *r, const lam_program *program, int64_t batch)
{
    *r = (log_det_run){.s = 2, .run = {program, r->inputs, 2, r->outputs, 4, NULL, LAM_CHECK}};
    for (int i = 0; i < batch; i++) r->a[i][0] = r->a[i][3] = i;
    r->inputs[0] = TENSOR(r->a, LAM_FLOAT64, batch, 2, 2);
    r->inputs[1] = scalar(&r->s);
    r->outputs[0] = scalar(&r->value);
    r->outputs[1] = TENSOR(r->of_a, LAM_FLOAT64, batch, 2, 2);
    r->outputs[2] = scalar(&r->of_s);
    r->outputs[3] = TENSOR(r->codes, LAM_INT32, batch);
}

static bool is_right(const log_det_run *r, int64_t batch)
{
    double value = 0, of_s = 0;
    bool right = true;
    for (int i = 0; i < batch; i++) {
        value += 2 * log(2 * i + 1);
        of_s += 2.0 * i / (2 * i + 1);
        right &= is_near(r->of_a[i][3], 2.0 / (2 * i + 1)) && is_near(r->of_a[i][1], 0) &&
                 r->codes[i] == 0;
    }
    return right && is_near(r->value, value) && is_near(r->of_s, of_s);
}

static void test_any_batch_size(lam_context *ctx, const lam_program *program)
{
    static log_det_run r;
    const int64_t batches[] = {7, 0, 1, MOST, 7};
    for (size_t i = 0; i < sizeof batches / sizeof *batches; i++) {
        lam_tensor described[4];
        set_up(&r, program, batches[i]);
        if (CHECK_OK(ctx, lam_program_infer(ctx, &r.run, described)))
            CHECK(described[1].shape[0] == batches[i] && described[3].dtype == LAM_INT32);
        CHECK_OK(ctx, lam_program_run(ctx, &r.run));
        CHECK(is_right(&r, batches[i]));
    }

    int64_t index[LAM_MAX_RANK];
    r.a[5][3] = r.a[3][0] = -9;
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_MATRIX,
                "cholesky: the matrix at batch index (3,) is not positive");
    CHECK(lam_failed_index(ctx, index) == 1 && index[0] == 3 && lam_failed_step(ctx) == -1);
    CHECK(r.codes[3] == 1 && r.codes[4] == 0 && r.codes[5] == 2 && isnan(r.value) &&
          is_near(r.of_a[4][0], 2.0 / 9));
    r.run.flags = 0;
    CHECK_OK(ctx, lam_program_run(ctx, &r.run));
}

static void test_wrong_runs_write_nothing(lam_context *ctx, const lam_program *program)
{
    static log_det_run r;
    set_up(&r, program, 4);
    r.inputs[0] = TENSOR(r.a, LAM_FLOAT64, 1, 4, 4);
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_SHAPE,
                "input 0 (a) is float64 (1, 4, 4), but the program takes float64 (?, 2, 2)");
    r.inputs[0] = TENSOR(r.a, LAM_FLOAT64, 3, 2, 2);
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_SHAPE,
                "output 1 is (4, 2, 2) but the result is (3, 2, 2)");
    set_up(&r, program, 4);
    r.outputs[2] = r.outputs[0];
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_ARGUMENT,
                "output 0 and output 2 overlap");
    r.outputs[2].data = NULL;
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_ARGUMENT, "output 2 has no data");
    r.run.n_inputs = 1;
    CHECK_FAILS(ctx, lam_program_run(ctx, &r.run), LAM_ERR_ARGUMENT, "has 2 inputs and 4 outputs");
    CHECK(r.value == 0 && r.of_a[1][0] == 0);
}

/* Enough other plans to turn the cache over do not undo it. */
static void test_a_prepared_run_allocates_nothing(const lam_program *program)
{
    static log_det_run r;
    lam_context *ctx = context_on(&memory);
    set_up(&r, program, MOST);
    CHECK_OK(ctx, lam_program_prepare(ctx, &r.run));
    CHECK(r.value == 0);
    for (int64_t n = 0; n < 1100; n++) {
        const lam_tensor empty = TENSOR(NULL, LAM_FLOAT32, n, 0, 0);
        CHECK_OK(ctx, lam_matmul(ctx, 1, &empty, &empty, 0, &empty, 0));
    }
    const long before = memory.asked;
    CHECK_OK(ctx, lam_program_run(ctx, &r.run));
    CHECK(memory.asked == before && is_right(&r, MOST));
    lam_context_destroy(ctx);
}

static void test_a_forgotten_program_is_planned_again(const lam_program *program)
{
    static log_det_run r;
    lam_context *ctx = context_on(&memory);
    set_up(&r, program, MOST);
    CHECK_OK(ctx, lam_program_run(ctx, &r.run));
    const long before = memory.asked;
    lam_program_forget(NULL, program);
    lam_program_forget(ctx, NULL);
    CHECK_OK(ctx, lam_program_run(ctx, &r.run));
    CHECK(memory.asked == before);
    lam_program_forget(ctx, program);
    CHECK_OK(ctx, lam_program_run(ctx, &r.run));
    CHECK(memory.asked > before && is_right(&r, MOST));
    lam_context_destroy(ctx);
}

/* The sum of a b, for 2 by 2 matrices, and its gradients. Both inputs get one matrix. */
static void test_modes(lam_context *ctx)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var in[] = {lam_input(g, "a", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0),
                          lam_input(g, "b", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0)};
    lam_var out[3] = {lam_unary(g, "sum", lam_binary(g, "gemm2", in[0], in[1]))};
    lam_grad(g, out[0], 2, in, out + 1);
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 3, out, &program));
    lam_graph_destroy(g);

    double a[] = {1, 2, 3, 4}, value = NAN, total[] = {100, 100, 100, 100};
    const lam_tensor matrix = TENSOR(a, LAM_FLOAT64, 2, 2), sum = TENSOR(total, LAM_FLOAT64, 2, 2);
    lam_tensor outputs[] = {scalar(&value), sum, sum};
    lam_run run = {program, (lam_tensor[]){matrix, matrix},
                   2,       outputs,
                   3,       (lam_mode[]){LAM_WRITE, LAM_ADD, LAM_ADD},
                   0};
    CHECK_OK(ctx, lam_program_run(ctx, &run));
    CHECK(value == 54 && total[0] == 107 && total[1] == 111 && total[2] == 109 && total[3] == 113);

    total[0] = NAN;
    run.modes = (lam_mode[]){LAM_ADD, LAM_WRITE, LAM_ADD};
    CHECK_OK(ctx, lam_program_run(ctx, &run));
    CHECK(value == 108 && total[0] == 7 && total[3] == 13);

    /* In place, and with no tensor at all for what is skipped. */
    outputs[1] = matrix;
    outputs[2] = (lam_tensor){0};
    run.modes = (lam_mode[]){LAM_WRITE, LAM_ADD, LAM_SKIP};
    CHECK_OK(ctx, lam_program_run(ctx, &run));
    CHECK(value == 54 && a[0] == 4 && a[1] == 9 && a[2] == 6 && a[3] == 11);

    static plan_json plan;
    run.modes = (lam_mode[]){LAM_SKIP, LAM_SKIP, LAM_SKIP};
    read_steps(ctx, run, &plan);
    CHECK(COUNT_STEPS(&plan, FIELD(depth, 0)) == 0);
    lam_program_destroy(ctx, program);
}

/* Horner's rule and its derivative, for any number of coefficients and of points. */
static lam_status run_horner(lam_context *ctx, float *values, float *slopes)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var coefficients = lam_input(g, "c", LAM_NO_DTYPE, 1, (int64_t[]){LAM_UNKNOWN}, 0);
    const lam_var x = lam_input(g, "x", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0),
                  zero = lam_number(g, 0);
    lam_var out[2];
    lam_scan_begin(g, LAM_UNKNOWN, LAM_REVERSE);
    lam_var next = lam_binary(g, "multiply", x, lam_scan_carry(g, zero));
    next = lam_binary(g, "add", next, lam_scan_slice(g, coefficients));
    lam_scan_end(g, 1, &next, out);
    lam_grad(g, lam_unary(g, "sum", out[0]), 1, &x, out + 1);

    lam_program *program;
    lam_status status = lam_program_create(g, 2, out, &program);
    const lam_tensor inputs[] = {TENSOR(((float[]){5, 0, 3}), LAM_FLOAT32, 3),
                                 TENSOR(((float[]){1, 2}), LAM_FLOAT32, 2)};
    lam_tensor outputs[2];
    const lam_run run = {program, inputs, 2, outputs, 2, NULL, LAM_CHECK};
    if (status == LAM_OK) status = lam_program_infer(ctx, &run, outputs);
    outputs[0].data = values, outputs[1].data = slopes;
    if (status == LAM_OK) status = lam_program_run(ctx, &run);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    return status;
}

/* The carry starts as one number, and then has the shape of a row. */
static void test_a_step_sees_the_carry_as_it_is(lam_context *ctx)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var rows = lam_input(g, "rows", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0),
                  one = lam_number(g, 1);
    lam_scan_begin(g, LAM_UNKNOWN, 0);
    const lam_var carry = lam_scan_carry(g, one);
    lam_var out[] = {lam_binary(g, "add", carry, lam_scan_slice(g, rows)),
                     lam_unary(g, "sum", carry)};
    lam_scan_end(g, 2, out, out);
    out[0] = lam_unary(g, "sum", out[0]);

    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 2, out, &program));
    const float want[] = {1, 6, 9, 12};
    for (int64_t steps = 0; steps <= 3; steps++) {
        float ones[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, last = 0, sums[3] = {0};
        const lam_tensor input = TENSOR(ones, LAM_FLOAT32, steps, 3);
        const lam_tensor outputs[] = {lam_tensor_of(&last, LAM_FLOAT32, 0, NULL),
                                      TENSOR(sums, LAM_FLOAT32, steps)};
        CHECK_OK(ctx, lam_program_run(ctx, &(lam_run){program, &input, 1, outputs, 2, NULL, 0}));
        CHECK(last == want[steps]);
        for (int64_t t = 0; t < steps; t++) CHECK(sums[t] == want[t]);
    }
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* The loop reads it by columns, though the copy that is returned goes by rows. */
static void test_what_is_scanned_may_also_be_returned(lam_context *ctx)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = lam_input(g, "a", LAM_FLOAT64, 2, (int64_t[]){2, 3}, 0);
    const lam_var s = lam_input(g, "s", LAM_FLOAT64, 2, (int64_t[]){2, 2}, 0);
    lam_scan_begin(g, LAM_UNKNOWN, 0);
    lam_var y = lam_unary(g, "negative", lam_scan_slice(g, a));
    lam_scan_end(g, 1, &y, &y);

    double by_columns[] = {1, 4, 2, 5, 3, 6}, square[] = {1, 2, 3, 4}, negated[6] = {0},
           copy[6] = {0};
    lam_tensor inputs[] = {TENSOR(by_columns, LAM_FLOAT64, 2, 3),
                           TENSOR(square, LAM_FLOAT64, 2, 2)};
    inputs[0].strides[0] = 1, inputs[0].strides[1] = 2;
    const lam_tensor outputs[] = {TENSOR(negated, LAM_FLOAT64, 2, 3),
                                  TENSOR(copy, LAM_FLOAT64, 2, 3), inputs[1]};
    lam_program *program;
    if (CHECK_OK(ctx, lam_program_create(g, 3, (lam_var[]){y, a, lam_binary(g, "matmul", s, s)},
                                         &program)))
        CHECK_OK(ctx, lam_program_run(ctx, &(lam_run){program, inputs, 2, outputs, 3, NULL, 0}));
    for (int i = 0; i < 6; i++) CHECK(copy[i] == i + 1 && negated[i] == -copy[i]);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* From float32 rows x and float64 weights w: x w in float32, and its sums in float64. The product
 * is long enough to be taken in chunks, of which the first must not spoil what the last reads. */
static void test_chunks_in_place(lam_context *ctx, int shift, bool sums_in_place)
{
    enum { ROWS = 400000, WIDTH = 8 };
    float(*x)[WIDTH] = malloc((ROWS + 1) * sizeof *x);
    double w[WIDTH], sums[WIDTH], *summed = sums_in_place ? w : sums;
    for (int j = 0; j < WIDTH; j++) {
        w[j] = j + 2;
        for (int i = 0; i < ROWS; i++) x[i][j] = (float)(i % 4);
    }
    const lam_tensor inputs[] = {TENSOR(x, LAM_FLOAT32, ROWS, WIDTH),
                                 TENSOR(w, LAM_FLOAT64, WIDTH)};
    const lam_tensor outputs[] = {TENSOR(x + shift, LAM_FLOAT32, ROWS, WIDTH),
                                  TENSOR(summed, LAM_FLOAT64, WIDTH)};

    lam_graph *g = lam_graph_create(ctx);
    const lam_var rows = lam_input(g, "x", LAM_FLOAT32, 2, inputs[0].shape, 0);
    const lam_var product =
        lam_binary(g, "multiply", rows, lam_input(g, "w", LAM_FLOAT64, 1, inputs[1].shape, 0));
    const lam_var results[] = {
        lam_apply(g, "astype", 1, &product, 1, &(lam_param){.text = "float32"}, 0),
        lam_apply(g, "sum", 1, &product, 1, &(lam_param){.list = {(int64_t[]){0}, 1}}, 0)};
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 2, results, &program));
    const lam_run run = {program, inputs, 2, outputs, 2, NULL, 0};
    static plan_json plan;
    read_steps(ctx, run, &plan);
    CHECK(shift || sums_in_place || COUNT_STEPS(&plan, ANY_FIELD(chunks)));
    CHECK_OK(ctx, lam_program_run(ctx, &run));

    for (int j = 0; j < WIDTH; j++) {
        int n_right = 0;
        for (int i = 0; i < ROWS; i++) n_right += x[i + shift][j] == (float)(i % 4 * (j + 2));
        CHECK(n_right == ROWS && summed[j] == 1.5 * ROWS * (j + 2));
    }
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    free(x);
}

static void test_running_out_of_memory(void)
{
    static log_det_run r;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        memory.keeps_failing = memory.fail_at % 2;
        float values[2] = {0}, slopes[2] = {0};
        lam_context *ctx = context_on(&memory);
        if (!ctx) continue;
        lam_program *program;
        lam_status status = make_log_det(ctx, &program);
        set_up(&r, program, 9);
        if (status == LAM_OK) status = lam_program_run(ctx, &r.run);
        if (status == LAM_OK) status = run_horner(ctx, values, slopes);
        const bool failed = has_failed(&memory);
        memory.fail_at = 0;
        if (failed)
            CHECK_FAILS(ctx, status, LAM_ERR_NOMEM, "out of memory");
        else if (CHECK_OK(ctx, status))
            CHECK(is_right(&r, 9) && values[0] == 8 && values[1] == 17 && slopes[0] == 6 &&
                  slopes[1] == 12);
        if (program) CHECK(lam_program_run(ctx, &r.run) == LAM_OK && is_right(&r, 9));
        lam_program_destroy(ctx, program);
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

int main(void)
{
    lam_context *ctx = context_on(&memory);
    lam_program *program;
    if (!CHECK_OK(ctx, make_log_det(ctx, &program))) return finish_checks();
    test_any_batch_size(ctx, program);
    test_wrong_runs_write_nothing(ctx, program);
    test_a_prepared_run_allocates_nothing(program);
    test_a_forgotten_program_is_planned_again(program);
    test_modes(ctx);
    test_a_step_sees_the_carry_as_it_is(ctx);
    test_what_is_scanned_may_also_be_returned(ctx);
    test_chunks_in_place(ctx, 0, false);
    test_chunks_in_place(ctx, 1, false);
    test_chunks_in_place(ctx, 0, true);
    lam_program_destroy(ctx, program);
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_running_out_of_memory();
    return finish_checks();
}

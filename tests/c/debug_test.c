/* Printing, the search for NaN, and checkpoints. */
#include <math.h>
#include <unistd.h>

#include "check.h"
#include "sweep.h"

static lam_context *ctx;

enum { ITEMS = 2, STEPS = 7 };

typedef struct lines {
    int count, most;
    double firsts[ITEMS * STEPS];
} lines;

static int note_line(void *user, const char *format, size_t count, const lam_tensor *values)
{
    lines *seen = user;
    if (strcmp(format, "x is {}") != 0 || count != 1 || seen->count == seen->most) return 1;
    seen->firsts[seen->count++] = *(const double *)values->data;
    return 0;
}

/* For each row of xs, the gradient of h after h = sqrt(h x x) for each x, from 1. */
static lam_status run_gradients(double xs[ITEMS][STEPS], double gradients[ITEMS][STEPS])
{
    lam_graph *g = lam_graph_create(ctx);
    lam_var row = lam_input(g, "xs", LAM_FLOAT64, LAM_SHAPE(ITEMS, STEPS), 0), last, gradient;
    lam_vmap_begin(g, LAM_UNKNOWN, 1, &row, NULL, &row);
    const lam_var one = lam_number(g, 1);
    lam_scan_begin(g, LAM_UNKNOWN, 0);
    const lam_var h = lam_scan_carry(g, one), x = lam_scan_slice(g, row);
    lam_debug_print(g, "x is {}", LAM_VARS(x));
    lam_set_location(g, "model.c", 7);
    const lam_var product = lam_binary(g, "multiply", h, lam_binary(g, "multiply", x, x));
    lam_set_location(g, "model.c", 8);
    lam_scan_end(g, LAM_VARS(lam_unary(g, "sqrt", product)), &last);
    lam_grad(g, last, 1, &row, &gradient);
    lam_vmap_end(g, 1, &gradient, NULL, &gradient);

    lam_program *program;
    lam_status status = lam_program_create(g, 1, &gradient, &program);
    lam_graph_destroy(g);
    const lam_tensor in = TENSOR(xs, LAM_FLOAT64, ITEMS, STEPS),
                     out = TENSOR(gradients, LAM_FLOAT64, ITEMS, STEPS);
    if (status == LAM_OK)
        status = lam_program_run(ctx, &(lam_run){program, &in, 1, &out, 1, NULL, LAM_CHECK});
    lam_program_destroy(ctx, program);
    return status;
}

static lam_status run_with(double x, lines *seen)
{
    double xs[ITEMS][STEPS] = {{1, 1, 1, 1, 1, 1, 1}, {1, 1, 1, 1, 1, x, 1}}, slopes[ITEMS][STEPS];
    lam_set_option(ctx, "checkpoint", "always");
    lam_set_option(ctx, "debug_nans", "on");
    lam_set_print_handler(ctx, note_line, seen);
    const lam_status status = run_gradients(xs, slopes);
    for (int t = 0; t < STEPS && status == LAM_OK; t++)
        CHECK(slopes[0][t] == ldexp(1, t + 1 - STEPS));
    return status;
}

static void test_a_handler_gets_each_line(void)
{
    lines seen = {.most = ITEMS * STEPS};
    CHECK_OK(ctx, run_with(4, &seen));
    CHECK(seen.count == ITEMS * STEPS && seen.firsts[5 * ITEMS + 1] == 4);
    CHECK_FAILS(ctx, run_with(4, &(lines){.most = 3}), LAM_ERR_INTERRUPTED, "printing");
}

static void test_a_nan_is_located(void)
{
    int64_t index[LAM_MAX_RANK];
    CHECK_FAILS(ctx, run_with(NAN, &(lines){.most = ITEMS * STEPS}), LAM_ERR_NAN,
                "multiply: in step 5 of a scan, the result for item 1 is NaN\n  at model.c:7");
    CHECK(lam_failed_index(ctx, index) == 1 && index[0] == 1 && lam_failed_step(ctx) == 5);
    CHECK_FAILS(ctx, run_with(0, &(lines){.most = ITEMS * STEPS}), LAM_ERR_NAN,
                "of a scan, the derivative for item 1 is NaN\n  at model.c:7");
}

static lam_status print_constant(const char *format, lam_tensor value)
{
    lam_graph *g = lam_graph_create(ctx);
    lam_debug_print(g, format, LAM_VARS(lam_constant(g, &value, 0), lam_number(g, 0.1)));
    lam_program *program;
    lam_status status = lam_program_create(g, 0, NULL, &program);
    lam_graph_destroy(g);
    if (status == LAM_OK) status = lam_program_run(ctx, &(lam_run){.program = program});
    lam_program_destroy(ctx, program);
    return status;
}

static void test_the_default_handler(void)
{
    FILE *file = tmpfile();
    const int saved = dup(STDOUT_FILENO);
    if (!CHECK(file && saved >= 0)) return;
    lam_set_print_handler(ctx, NULL, NULL);
    dup2(fileno(file), STDOUT_FILENO);
    CHECK_OK(ctx, print_constant("%s%n {{{}}} {:.3f}",
                                 TENSOR(((int8_t[]){1, -2, 3, 4}), LAM_INT8, 2, 2)));
    CHECK_OK(ctx,
             print_constant("{1} {0}", TENSOR(((uint16_t[]){0x3e00, 0xfc00, 1}), LAM_FLOAT16, 3)));
    CHECK_OK(ctx, print_constant("{0}", TENSOR(((float[]){1, -2}), LAM_COMPLEX64, 1)));
    dup2(saved, STDOUT_FILENO);
    close(saved);

    char text[200] = "";
    CHECK(fseek(file, 0, SEEK_SET) == 0 && fread(text, 1, sizeof text - 1, file) > 0);
    CHECK(strcmp(text, "%s%n {[[1 -2] [3 4]]} 0.1\n0.1 [1.5 -inf 5.96e-08]\n[1-2i]\n") == 0);
    fclose(file);
}

static void test_bad_formats(void)
{
    const lam_tensor x = TENSOR((double[]){1}, LAM_FLOAT64, 1);
    CHECK_FAILS(ctx, print_constant(NULL, x), LAM_ERR_ARGUMENT, "is NULL");
    CHECK_FAILS(ctx, print_constant("{} {} {}", x), LAM_ERR_ARGUMENT, "value 2, but there are 2");
    CHECK_FAILS(ctx, print_constant("{99999999999999999999999}", x), LAM_ERR_ARGUMENT, "asks for");
    const char *const malformed[] = {"ab{", "ab}", "ab{x}", "ab{0:", "ab{:{}}", "ab{-1}"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        CHECK_FAILS(ctx, print_constant(malformed[i], x), LAM_ERR_ARGUMENT, "at byte 2");
    lam_debug_print(NULL, "", 0, NULL);
    lam_set_print_handler(NULL, NULL, NULL);
}

static void test_running_out_of_memory(void)
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        ctx = context_on(&memory);
        const lam_status status =
            ctx ? run_with(0, &(lines){.most = ITEMS * STEPS}) : LAM_ERR_NOMEM;
        CHECK(status == LAM_ERR_NAN || (status == LAM_ERR_NOMEM && has_failed(&memory)));
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

int main(void)
{
    ledger memory = {0};
    ctx = context_on(&memory);
    test_a_handler_gets_each_line();
    test_a_nan_is_located();
    test_the_default_handler();
    test_bad_formats();
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_running_out_of_memory();
    return finish_checks();
}

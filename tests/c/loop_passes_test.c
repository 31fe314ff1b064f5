/* The passes on loops, with each allocation failing in turn. */
#include <math.h>

#include "check.h"
#include "sweep.h"

enum { STEPS = 4, BATCH = 50 };

static lam_context *ctx;
static double series[STEPS][BATCH], found[STEPS][BATCH];

static lam_var plus(lam_graph *g, lam_var a, lam_var b)
{
    return lam_binary(g, "add", a, b);
}

static lam_var integer(lam_graph *g, int64_t value)
{
    const lam_tensor scalar = lam_tensor_of(&value, LAM_INT64, LAM_SHAPE());
    return lam_constant(g, &scalar, 0);
}

/* Reads and updates by a counter, beside a recursion that the batch shares. */
static lam_var by_counter(lam_graph *g, lam_var x)
{
    const lam_var zero = lam_unary(g, "sum", LAM_APPLY(g, "slice", (x), LAM_PARAM("stop", 0)));
    const lam_var start = integer(g, 0);
    const lam_var unit =
        LAM_APPLY(g, "reshape", (lam_unary(g, "cos", zero)), LAM_PARAM("shape", LAM_LIST(1, 1)));
    lam_scan_begin(g, STEPS, 0);
    const lam_var table = lam_scan_carry(g, x), t = lam_scan_carry(g, start);
    const lam_var root = lam_unary(g, "cholesky", lam_scan_carry(g, unit));
    const lam_var row = LAM_APPLY(g, "take", (x, t), LAM_PARAM("axis", 0));
    const lam_var scaled = lam_binary(g, "multiply", row, lam_unary(g, "sum", root));
    lam_var last[3];
    lam_scan_end(
        g, LAM_VARS(LAM_APPLY(g, "index_add", (table, scaled, t)), plus(g, t, integer(g, 1)), root),
        last);
    return last[0];
}

/* One loop stacks far more than it carries. The next slices that, and holds a loop of one step. */
static lam_var by_residuals(lam_graph *g, lam_var x)
{
    lam_var stacked[3], doubled;
    lam_scan_begin(g, STEPS, 0);
    const lam_var row = lam_scan_slice(g, x);
    const lam_var half = lam_binary(g, "divide", row, lam_number(g, 2));
    lam_scan_end(g, LAM_VARS(half, lam_unary(g, "negative", half), lam_unary(g, "abs", row)),
                 stacked);

    lam_scan_begin(g, STEPS, LAM_REVERSE);
    lam_var sum = lam_scan_slice(g, stacked[0]);
    for (int i = 1; i < 3; i++) sum = plus(g, sum, lam_scan_slice(g, stacked[i]));
    lam_scan_begin(g, 1, 0);
    lam_scan_end(g, LAM_VARS(plus(g, lam_scan_carry(g, sum), sum)), &sum);
    lam_scan_end(g, 1, &sum, &doubled);
    return doubled;
}

/* Each of those doubles x. */
static lam_status run(lam_var (*twice)(lam_graph *, lam_var))
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var y = twice(g, lam_input(g, "x", LAM_FLOAT64, LAM_SHAPE(STEPS, BATCH), 0));
    const lam_tensor in = TENSOR(series, LAM_FLOAT64, STEPS, BATCH),
                     out = TENSOR(found, LAM_FLOAT64, STEPS, BATCH);
    lam_program *program;
    lam_status status = lam_program_create(g, 1, &y, &program);
    if (status == LAM_OK)
        status = lam_program_run(ctx, &(lam_run){program, &in, 1, &out, 1, NULL, 0});
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    return status;
}

static void test_each_allocation_fails(lam_var (*twice)(lam_graph *, lam_var))
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        if (!(ctx = context_on(&memory))) continue;
        memset(found, 0, sizeof found);
        const lam_status status = run(twice);
        CHECK(status == LAM_OK || (status == LAM_ERR_NOMEM && has_failed(&memory)));
        for (int t = 0; t < STEPS && status == LAM_OK; t++) CHECK(found[t][7] == 2 * series[t][7]);
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

int main(void)
{
    for (int t = 0; t < STEPS; t++)
        for (int i = 0; i < BATCH; i++) series[t][i] = t * BATCH + i;
    test_each_allocation_fails(by_counter);
    test_each_allocation_fails(by_residuals);
    return finish_checks();
}

/* While loops and branches. */
#include <math.h>

#include "steps.h"
#include "sweep.h"

static lam_context *ctx;

static lam_var any_input(lam_graph *g)
{
    return lam_input(g, NULL, LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
}

static lam_var is_small(lam_graph *g, lam_var x)
{
    return lam_binary(g, "less", x, lam_number(g, 10));
}

/* x, doubled until it is 10 or more. */
static lam_var doubled(lam_graph *g, lam_var x, int64_t max_steps)
{
    lam_while_begin(g, is_small(g, x), max_steps, 1, &x, &x);
    x = lam_binary(g, "add", x, x);
    lam_while_end(g, is_small(g, x), 1, &x, &x, 0);
    return x;
}

/* That for a positive x, and else 3 x. */
static lam_var doubled_if_positive(lam_graph *g, lam_var x, int64_t max_steps)
{
    const lam_var is_positive = lam_binary(g, "greater", x, lam_number(g, 0));
    lam_var if_true, if_false;
    lam_branch_begin(g, is_positive);
    lam_branch_end(g, LAM_VARS(doubled(g, x, max_steps)), &if_true);
    lam_branch_begin(g, lam_unary(g, "logical_not", is_positive));
    lam_branch_end(g, LAM_VARS(lam_binary(g, "multiply", x, lam_number(g, 3))), &if_false);
    return lam_choose(g, is_positive, if_true, if_false);
}

/* For each item of an array of any type: the value, and its slope by either mode. */
static lam_status make_program(int64_t max_steps, bool in_reverse, lam_program **program)
{
    lam_graph *g = lam_graph_create(ctx);
    lam_var x = any_input(g), results[2];
    lam_vmap_begin(g, LAM_UNKNOWN, 1, &x, NULL, &x);
    results[0] = doubled_if_positive(g, x, max_steps);
    lam_jacobian(g, 1, results, 1, &x, results + 1, in_reverse ? LAM_REVERSE : 0);
    lam_vmap_end(g, 2, results, NULL, results);
    const lam_status status = lam_program_create(g, 2, results, program);
    lam_graph_destroy(g);
    return status;
}

static double xs[] = {-1, 0, 3, 1, 12}, values[5], slopes[5];

static lam_status make_and_run(int64_t max_steps, bool in_reverse, lam_flags flags)
{
    const lam_tensor in = TENSOR(xs, LAM_FLOAT64, 5),
                     out[] = {TENSOR(values, LAM_FLOAT64, 5), TENSOR(slopes, LAM_FLOAT64, 5)};
    lam_program *program;
    lam_status status = make_program(max_steps, in_reverse, &program);
    if (status == LAM_OK)
        status = lam_program_run(ctx, &(lam_run){program, &in, 1, out, 2, NULL, flags});
    lam_program_destroy(ctx, program);
    return status;
}

static void check_item(int item, double slope)
{
    CHECK(slopes[item] == slope && values[item] == slope * xs[item]);
}

static void test_each_item_goes_its_own_way(int64_t max_steps, bool in_reverse)
{
    const double wanted[] = {3, 3, 4, 16, 1};
    CHECK_OK(ctx, make_and_run(max_steps, in_reverse, LAM_CHECK));
    for (int item = 0; item < 5; item++) check_item(item, wanted[item]);
}

static void test_reaching_the_bound(void)
{
    int64_t index[LAM_MAX_RANK];
    CHECK_FAILS(ctx, make_and_run(3, true, LAM_CHECK), LAM_ERR_UNFINISHED, "after max_steps");
    CHECK(lam_failed_index(ctx, index) == 1 && index[0] == 3);
    CHECK_OK(ctx, make_and_run(3, true, 0));
    CHECK(isnan(values[3]) && isnan(slopes[3]));
    check_item(2, 4);
    CHECK_FAILS(ctx, make_and_run(LAM_UNKNOWN, true, 0), LAM_ERR_ARGUMENT, "give max_steps");
}

static lam_status status_of(lam_graph *g)
{
    const lam_status status = lam_graph_status(g);
    lam_graph_destroy(g);
    return status;
}

/* A new graph with a scalar and a condition on it. */
static lam_graph *with_scalar(lam_var *x, lam_var *holds)
{
    lam_graph *g = lam_graph_create(ctx);
    *x = lam_input(g, "x", LAM_FLOAT32, 0, NULL, 0);
    *holds = is_small(g, *x);
    return g;
}

static void test_misuse(void)
{
    lam_var x, holds, y;
    lam_graph *g = with_scalar(&x, &holds);
    lam_while_begin(g, x, 5, 1, &x, &y);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_DTYPE, "must be a scalar bool");
    g = with_scalar(&x, &holds);
    lam_while_begin(g, holds, -2, 1, &x, &y);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "max_steps is negative");
    g = with_scalar(&x, &holds);
    lam_while_begin(g, holds, 5, 1, &x, &y);
    lam_while_end(g, holds, 0, NULL, &y, 0);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "it has 1 carries, but got 0 values");
    g = with_scalar(&x, &holds);
    lam_while_begin(g, holds, 5, 1, &x, &y);
    lam_while_end(g, holds, LAM_VARS(LAM_APPLY(g, "expand_dims", (y), LAM_PARAM("axis", 0))), &y,
                  0);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_SHAPE, "from float32 () into float32 (1,)");
    g = with_scalar(&x, &holds);
    lam_branch_begin(g, holds);
    lam_while_end(g, holds, 1, &x, &y, 0);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "call lam_while_begin first");
    g = with_scalar(&x, &holds);
    lam_branch_begin(g, holds);
    lam_scan_cancel(g);
    lam_branch_end(g, 1, &x, &y);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "call lam_branch_begin first");
    g = with_scalar(&x, &holds);
    lam_choose(g, holds, x, lam_input(g, "y", LAM_FLOAT32, 1, (int64_t[]){2}, 0));
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_SHAPE, "the branches must give one shape");
    doubled_if_positive(NULL, x, 5);
}

static void test_running_out_of_memory(int64_t max_steps, bool in_reverse)
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        if (!(ctx = context_on(&memory))) continue;
        const lam_status status = make_and_run(max_steps, in_reverse, LAM_CHECK);
        CHECK(status == LAM_OK || (status == LAM_ERR_NOMEM && has_failed(&memory)));
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

int main(void)
{
    ledger memory = {0};
    ctx = context_on(&memory);
    test_each_item_goes_its_own_way(4, true);
    test_each_item_goes_its_own_way(1500, true);
    test_each_item_goes_its_own_way(LAM_UNKNOWN, false);
    test_reaching_the_bound();
    test_misuse();
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_running_out_of_memory(LAM_UNKNOWN, false);
    test_running_out_of_memory(4, true);
    return finish_checks();
}

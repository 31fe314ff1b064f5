/* Forward mode, Jacobians and custom rules. */
#include <math.h>

#include "check.h"
#include "sweep.h"

static lam_context *ctx;

static lam_var any_input(lam_graph *g)
{
    return lam_input(g, NULL, LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
}

static lam_var times(lam_graph *g, lam_var a, lam_var b)
{
    return lam_binary(g, "multiply", a, b);
}

/* Destroys the graph. */
static lam_status run(lam_graph *g, size_t n_results, const lam_var *results, const lam_tensor *x,
                      const lam_tensor *out)
{
    lam_program *program;
    lam_status status = lam_program_create(g, n_results, results, &program);
    if (status == LAM_OK)
        status = lam_program_run(ctx, &(lam_run){program, x, 1, out, n_results, NULL, LAM_CHECK});
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    return status;
}

static bool is_near(double got, double want)
{
    return fabs(got - want) <= 1e-13 * (1 + fabs(want));
}

/* y = x^(1/4), by a scan if asked: its tangent along x, and its Jacobian in both modes. The first
 * entry of x is 0, where the slope is infinite. */
static lam_status differentiate_roots(int64_t n, bool by_scan)
{
    enum { MOST = 20 };
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = any_input(g);
    lam_var y = x, results[3];
    if (by_scan) {
        lam_scan_begin(g, 2, 0);
        lam_scan_end(g, LAM_VARS(lam_unary(g, "sqrt", lam_scan_carry(g, x))), &y);
    } else {
        y = lam_unary(g, "sqrt", lam_unary(g, "sqrt", x));
    }
    lam_jvp(g, 1, &x, &x, 1, &y, results);
    lam_jacobian(g, 1, &y, 1, &x, results + 1, 0);
    lam_jacobian(g, 1, &y, 1, &x, results + 2, LAM_REVERSE);

    double at[MOST], tangent[MOST], jacobians[2][MOST * MOST];
    for (int i = 0; i < n; i++) at[i] = i;
    const lam_tensor in = TENSOR(at, LAM_FLOAT64, n);
    const lam_tensor out[] = {TENSOR(tangent, LAM_FLOAT64, n),
                              TENSOR(jacobians[0], LAM_FLOAT64, n, n),
                              TENSOR(jacobians[1], LAM_FLOAT64, n, n)};
    const lam_status status = run(g, 3, results, &in, out);
    for (int i = 1; i < n && status == LAM_OK; i++) {
        CHECK(is_near(tangent[i], pow(i, 0.25) / 4));
        for (int mode = 0; mode < 2; mode++) {
            const double *j = jacobians[mode];
            CHECK(is_near(j[i * n + i], pow(i, -0.75) / 4) && j[i] == 0 && j[i * n] == 0);
        }
    }
    return status;
}

static lam_status differentiate_all_roots(void)
{
    lam_status status = differentiate_roots(3, false);
    if (status == LAM_OK) status = differentiate_roots(20, false);
    return status == LAM_OK ? differentiate_roots(3, true) : status;
}

static lam_var call_of_exp(lam_graph *g, lam_var x)
{
    lam_subgraph_begin(g, "exp", 1, &x, &x);
    lam_subgraph_end(g, LAM_VARS(lam_unary(g, "exp", x)), &x);
    return x;
}

/* exp(x), with 3 y as its slope. */
static lam_var with_jvp(lam_graph *g, lam_var x)
{
    lam_var y = call_of_exp(g, x), tangent;
    lam_custom_jvp_begin(g, 1, &y, &y, 1, &tangent);
    lam_custom_jvp_end(g, LAM_VARS(times(g, times(g, lam_number(g, 3), y), tangent)), 1, &y);
    return y;
}

/* exp(x), whose gradient is x times the cotangent. */
static lam_var with_vjp(lam_graph *g, lam_var x, bool passes_tangents)
{
    lam_var y = call_of_exp(g, x), cotangent;
    lam_custom_vjp_begin(g, 1, &y, &cotangent, passes_tangents);
    lam_custom_vjp_end(g, LAM_VARS(times(g, x, cotangent)), 1, &y);
    return y;
}

static lam_status use_custom_rules(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = any_input(g), one = lam_number(g, 1);
    lam_var item, ys[2], results[4];
    lam_vmap_begin(g, 2, 1, (lam_var[]){lam_apply(g, "stack", LAM_VARS(x, x), 0, NULL, 0)}, NULL,
                   &item);
    lam_vmap_end(g, LAM_VARS(with_jvp(g, item), with_vjp(g, item, true)), NULL, ys);
    for (int i = 0; i < 2; i++) ys[i] = lam_unary(g, "mean", ys[i]);
    lam_grad(g, ys[0], 1, &x, &results[0]);
    lam_jvp(g, 1, &x, &one, 1, &results[0], &results[1]);
    lam_grad(g, ys[1], 1, &x, &results[2]);
    lam_jvp(g, 1, &x, &one, 1, &ys[1], &results[3]);

    double at = 2, got[4];
    lam_tensor in = lam_tensor_of(&at, LAM_FLOAT64, LAM_SHAPE()), out[4];
    for (int i = 0; i < 4; i++) out[i] = lam_tensor_of(&got[i], LAM_FLOAT64, LAM_SHAPE());
    const lam_status status = run(g, 4, results, &in, out);
    if (status == LAM_OK)
        CHECK(is_near(got[0], 3 * exp(2)) && is_near(got[1], 9 * exp(2)) && got[2] == 2 &&
              is_near(got[3], exp(2)));
    return status;
}

/* mean(a) a, spelled with the eigenvectors, at the identity. */
static lam_status differentiate_a_spectrum(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = any_input(g), w = lam_unary(g, "eigh", a), v = lam_result(g, w, 1);
    const lam_var weighted = times(g, v, times(g, w, lam_unary(g, "mean", a)));
    const lam_var y = lam_binary(g, "matmul", weighted, lam_unary(g, "matrix_transpose", v));
    lam_var tangent;
    lam_jvp(g, 1, &a, &a, 1, &y, &tangent);
    double eye[] = {1, 0, 0, 1}, got[4];
    const lam_tensor in = TENSOR(eye, LAM_FLOAT64, 2, 2), out = TENSOR(got, LAM_FLOAT64, 2, 2);
    const lam_status status = run(g, 1, &tangent, &in, &out);
    if (status == LAM_OK) CHECK(is_near(got[0], 1) && is_near(got[1], 0));
    return status;
}

static void test_each_allocation_fails(lam_status (*job)(void))
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        if (!(ctx = context_on(&memory))) continue;
        const lam_status status = job();
        CHECK(status == LAM_OK || (status == LAM_ERR_NOMEM && has_failed(&memory)));
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

static void test_a_jacobian_is_inferred(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var xs[] = {lam_input(g, "x", LAM_FLOAT32, LAM_SHAPE(LAM_UNKNOWN, 3), 0),
                          lam_input(g, "t", LAM_FLOAT64, LAM_SHAPE(), 0)};
    const lam_var y = times(g, xs[0], xs[1]);
    lam_var blocks[2];
    lam_tensor type;
    lam_jacobian(g, 1, &y, 2, xs, blocks, LAM_REVERSE);
    lam_expect(g, blocks[1], LAM_NO_DTYPE, LAM_SHAPE(7, 3));
    CHECK_OK(ctx, lam_type_of_var(g, blocks[0], &type, NULL));
    CHECK(type.dtype == LAM_FLOAT32 && type.rank == 4 && type.shape[0] == 7 && type.shape[2] == 7);
    lam_graph_destroy(g);
}

/* Of a scalar. Destroys the graph. */
static lam_status status_of(lam_graph *g, lam_var result)
{
    double x = 1, y;
    const lam_tensor in = lam_tensor_of(&x, LAM_FLOAT64, LAM_SHAPE()),
                     out = lam_tensor_of(&y, LAM_FLOAT64, LAM_SHAPE());
    return run(g, 1, &result, &in, &out);
}

static lam_graph *with_call(lam_var *x, lam_var *y)
{
    lam_graph *g = lam_graph_create(ctx);
    *y = call_of_exp(g, *x = any_input(g));
    return g;
}

static void test_misuse(void)
{
    lam_var x, y, t;
    lam_graph *g = with_call(&x, &y);
    lam_jacobian(g, 1, &y, 1, &x, &t, LAM_CHECK);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "does not take flags");
    g = with_call(&x, &y);
    lam_jvp(g, 1, &x, NULL, 1, &y, &t);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "is NULL");

    g = with_call(&x, &y);
    lam_custom_jvp_begin(g, 1, &x, &y, 1, &t);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "results of one call");
    g = with_call(&x, &y);
    lam_custom_jvp_begin(g, 1, &y, &y, 0, NULL);
    CHECK_FAILS(ctx, status_of(g, y), LAM_ERR_ARGUMENT, "has 1 arguments, not 0");
    g = with_call(&x, &y);
    lam_custom_vjp_begin(g, 1, &y, &t, false);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "call lam_custom_vjp_end");
    g = with_call(&x, &y);
    lam_custom_vjp_begin(g, 1, &y, &t, false);
    lam_custom_vjp_end(g, LAM_VARS(t, t), 1, &y);
    CHECK_FAILS(ctx, status_of(g, y), LAM_ERR_ARGUMENT, "must give 1 values, not 2");
    g = with_call(&x, &y);
    lam_custom_jvp_end(g, 1, &x, 1, &y);
    CHECK_FAILS(ctx, status_of(g, y), LAM_ERR_ARGUMENT, "call lam_custom_jvp_begin first");

    g = with_call(&x, &y);
    lam_custom_jvp_begin(g, 1, &y, &y, 1, &t);
    lam_custom_jvp_end(g, 0, NULL, 1, &y);
    lam_grad(g, y, 1, &x, &t);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "no rule");
    g = with_call(&x, &y);
    y = with_vjp(g, x, false);
    lam_jvp(g, 1, &x, &x, 1, &y, &t);
    CHECK_FAILS(ctx, status_of(g, t), LAM_ERR_ARGUMENT, "forward mode cannot go through");

    with_jvp(NULL, with_vjp(NULL, x, false));
    lam_jacobian(NULL, 1, &y, 1, &x, &t, 0);
    CHECK(t.id == 0);
}

int main(void)
{
    ledger memory = {0};
    ctx = context_on(&memory);
    CHECK_OK(ctx, differentiate_all_roots());
    CHECK_OK(ctx, use_custom_rules());
    CHECK_OK(ctx, differentiate_a_spectrum());
    test_a_jacobian_is_inferred();
    test_misuse();
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_each_allocation_fails(differentiate_all_roots);
    test_each_allocation_fails(use_custom_rules);
    test_each_allocation_fails(differentiate_a_spectrum);
    return finish_checks();
}

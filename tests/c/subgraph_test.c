/* One graph within another: programs that are applied, and subgraphs. */
#include <math.h>

#include "steps.h"
#include "sweep.h"

static lam_context *ctx;

/* x * y + 0.5, for any types. */
static lam_program *make_affine(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = lam_input(g, "x", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
    const lam_var y = lam_input(g, "y", LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
    const lam_var sum = lam_binary(g, "add", lam_binary(g, "multiply", x, y), lam_number(g, 0.5));
    lam_program *program;
    lam_program_create(g, LAM_VARS(sum), &program);
    lam_graph_destroy(g);
    return program;
}

/* Runs a graph of one scalar, and destroys it. */
static lam_status evaluate(lam_graph *g, lam_var y, double x, double *result)
{
    lam_program *program;
    lam_status status = lam_program_create(g, 1, &y, &program);
    lam_graph_destroy(g);
    const lam_tensor in = lam_tensor_of(&x, LAM_FLOAT64, LAM_SHAPE()),
                     out = lam_tensor_of(result, LAM_FLOAT64, LAM_SHAPE());
    if (status == LAM_OK)
        status = lam_program_run(ctx, &(lam_run){program, &in, 1, &out, 1, NULL, LAM_CHECK});
    lam_program_destroy(ctx, program);
    return status;
}

static lam_var scalar_input(lam_graph *g)
{
    return lam_input(g, "x", LAM_FLOAT64, LAM_SHAPE(), 0);
}

/* The slope of ((x^2 + 0.5) x) x, from a program and a subgraph that captures x and is repeated. */
static lam_status slope_through_calls(double *slope)
{
    lam_program *affine = make_affine();
    if (!affine) return LAM_ERR_NOMEM;
    lam_graph *g = lam_graph_create(ctx);
    lam_var x = scalar_input(g), y;
    lam_apply_program(g, affine, LAM_VARS(x, x), 1, &y, 0);
    lam_program_destroy(ctx, affine);
    lam_subgraph_begin(g, "times x", 1, &y, &y);
    lam_subgraph_end(g, LAM_VARS(lam_binary(g, "multiply", y, x)), &y);
    lam_subgraph_repeat(g, y, 1, &y, 1, &y);
    lam_grad(g, y, 1, &x, &y);
    return evaluate(g, y, 2, slope);
}

static void test_running_out_of_memory(void)
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        double slope = 0;
        if (!(ctx = context_on(&memory))) continue;
        const lam_status status = slope_through_calls(&slope);
        CHECK(status == LAM_OK ? slope == 34 : status == LAM_ERR_NOMEM && has_failed(&memory));
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

static void test_a_call_is_one_node_and_is_fused(void)
{
    lam_program *affine = make_affine(), *program;
    lam_graph *g = lam_graph_create(ctx);
    lam_var y = lam_input(g, "x", LAM_FLOAT32, LAM_SHAPE(LAM_UNKNOWN), 0);
    lam_apply_program(g, affine, LAM_VARS(lam_unary(g, "exp", y), lam_number(g, 3)), 1, &y, 0);
    lam_tensor x;
    CHECK_OK(ctx, lam_type_of_var(g, y, &x, NULL));
    CHECK(x.dtype == LAM_FLOAT32 && x.rank == 1); /* the weak 3 has stayed weak */
    CHECK_OK(ctx, lam_program_create(g, LAM_VARS(lam_unary(g, "tanh", y)), &program));

    static plan_json plan;
    x = TENSOR(NULL, LAM_FLOAT32, 1000);
    lam_run run = {program, &x, 1, &x, 1, NULL, 0};
    read_steps(ctx, run, &plan);
    CHECK(COUNT_STEPS(&plan, LIST_FIELD(instructions, "exp", "multiply", "add", "tanh")) == 1);
    run.flags = LAM_STAGES;
    CHECK_OK(ctx, lam_program_explain(ctx, &run, plan.json, sizeof plan.json, NULL));
    const char *call = strstr(plan.json, "= call[");
    CHECK(call && !strstr(call + 1, "= call["));
    lam_program_destroy(ctx, program);
    lam_program_destroy(ctx, affine);
    lam_graph_destroy(g);
}

/* A gradient counts the uses of a parameter or a result alone, also where a scan records its body
 * again, as it does here for a carry that starts weak. */
static void test_variables_at_the_boundary(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = scalar_input(g), zero = lam_number(g, 0);
    lam_scan_begin(g, 2, 0);
    lam_var total = lam_scan_carry(g, zero), in[2], out[2], slope;
    lam_subgraph_begin(g, NULL, LAM_VARS(x, x), in);
    lam_grad(g, lam_binary(g, "multiply", in[0], in[1]), 1, in, &slope);
    lam_subgraph_end(g, LAM_VARS(slope, in[1]), out);
    lam_grad(g, lam_binary(g, "multiply", out[1], x), 1, out + 1, &slope);
    total = lam_binary(g, "add", total, lam_binary(g, "add", out[0], slope));
    lam_scan_end(g, 1, &total, &total);
    double result = 0;
    CHECK_OK(ctx, evaluate(g, total, 3, &result));
    CHECK(result == 12);
}

static void test_failures_and_declared_types(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = lam_input(g, "a", LAM_FLOAT64, LAM_SHAPE(1, 1), 0);
    lam_program *root;
    CHECK_OK(ctx, lam_program_create(g, LAM_VARS(lam_unary(g, "sum", lam_unary(g, "cholesky", a))),
                                     &root));
    lam_graph_destroy(g);

    for (int checks = 0; checks < 2; checks++) {
        g = lam_graph_create(ctx);
        lam_var y = LAM_APPLY(g, "reshape", (scalar_input(g)), LAM_PARAM("shape", LAM_LIST(1, 1)));
        lam_set_location(g, "caller.c", 7);
        lam_apply_program(g, root, 1, &y, 1, &y, checks ? 0 : LAM_UNCHECKED);
        double result = 0;
        const lam_status status = evaluate(g, y, -1, &result);
        CHECK_FAILS(ctx, status, checks ? LAM_ERR_MATRIX : LAM_OK, checks ? "caller.c:7" : "");
        CHECK(isnan(result));
    }

    g = lam_graph_create(ctx);
    lam_var y, unknown = lam_input(g, NULL, LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
    lam_apply_program(g, root, 1, &unknown, 1, &y, 0);
    lam_tensor type;
    CHECK_OK(ctx, lam_type_of_var(g, unknown, &type, NULL));
    CHECK(type.dtype == LAM_FLOAT64 && type.rank == 2);
    CHECK_OK(ctx, lam_type_of_var(g, y, &type, NULL));
    CHECK(type.dtype == LAM_FLOAT64 && type.rank == 0);
    lam_apply_program(g, root, 1, &y, 1, &y, 0);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE, "argument 0 is float64 ()");
    CHECK(y.id == 0);
    lam_graph_destroy(g);
    lam_program_destroy(ctx, root);
}

static lam_graph *graph;
static lam_var x;

static void start(void)
{
    graph = lam_graph_create(ctx);
    x = scalar_input(graph);
}

static void expect(lam_status status, const char *message)
{
    lam_program *program;
    CHECK_FAILS(ctx, lam_program_create(graph, 0, NULL, &program), status, message);
    lam_graph_destroy(graph);
    start();
}

static void test_misuse(void)
{
    lam_program *affine = make_affine();
    lam_var y[2];
    start();
    lam_apply_program(graph, NULL, 1, &x, 1, y, 0);
    expect(LAM_ERR_ARGUMENT, "the program is NULL");
    lam_apply_program(graph, affine, 1, &x, 1, y, 0);
    expect(LAM_ERR_ARGUMENT, "takes 2 arguments, not 1");
    lam_apply_program(graph, affine, LAM_VARS(x, x), 2, y, 0);
    expect(LAM_ERR_ARGUMENT, "gives 1 results, not 2");
    lam_apply_program(graph, affine, LAM_VARS(x, x), 1, NULL, 0);
    expect(LAM_ERR_ARGUMENT, "results is NULL");
    lam_subgraph_repeat(graph, x, 1, &x, 1, y);
    expect(LAM_ERR_ARGUMENT, "no result of a call");
    lam_subgraph_begin(graph, NULL, 1, &x, y);
    expect(LAM_ERR_ARGUMENT, "call lam_subgraph_end");
    lam_scan_begin(graph, 1, 0);
    lam_subgraph_end(graph, 1, &x, y);
    expect(LAM_ERR_ARGUMENT, "call lam_subgraph_begin first");
    lam_subgraph_begin(graph, NULL, 1, &x, y);
    lam_scan_end(graph, 1, &x, y);
    expect(LAM_ERR_ARGUMENT, "call lam_scan_begin first");
    lam_subgraph_begin(graph, NULL, 1, &x, y);
    lam_subgraph_end(graph, 0, NULL, NULL);
    lam_unary(graph, "exp", y[0]);
    expect(LAM_ERR_ARGUMENT, "a call that has ended");
    lam_graph_destroy(graph);
    lam_program_destroy(ctx, affine);
}

/* Each program calls the one before it. Gives the error that ends that. */
static lam_status nest_until_refused(int calls)
{
    lam_program *program = make_affine();
    lam_status status = LAM_OK;
    while (status == LAM_OK) {
        start();
        lam_var y = scalar_input(graph);
        for (int i = 0; i < calls; i++) lam_apply_program(graph, program, LAM_VARS(x, y), 1, &y, 0);
        lam_program_destroy(ctx, program);
        status = lam_program_create(graph, 1, &y, &program);
        lam_graph_destroy(graph);
    }
    return status;
}

static void test_limits_hold_through_calls(void)
{
    CHECK_FAILS(ctx, nest_until_refused(1), LAM_ERR_LIMIT, "at most 64 calls and scans");
    CHECK_FAILS(ctx, nest_until_refused(8), LAM_ERR_LIMIT, "at most 262144 values");

    lam_program *moves;
    start();
    CHECK_OK(ctx, lam_program_create(graph, LAM_VARS(lam_unary(graph, "to_host", x)), &moves));
    lam_scan_begin(graph, 1, 0);
    lam_apply_program(graph, moves, 1, &x, 1, &x, 0);
    CHECK_FAILS(ctx, lam_graph_status(graph), LAM_ERR_DEVICE, "a scan runs on one device");
    lam_graph_destroy(graph);
    lam_program_destroy(ctx, moves);
}

static void test_graphs_that_use_each_other(void)
{
    lam_graph *graphs[2];
    lam_program *programs[2];
    lam_var xs[2], ys[2];
    for (int i = 0; i < 2; i++) {
        xs[i] = scalar_input(graphs[i] = lam_graph_create(ctx));
        ys[i] = lam_binary(graphs[i], "add", xs[i], lam_number(graphs[i], i + 1));
        CHECK_OK(ctx, lam_program_create(graphs[i], 1, &ys[i], &programs[i]));
    }
    for (int i = 0; i < 2; i++)
        lam_apply_program(graphs[i], programs[1 - i], 1, &ys[i], 1, &ys[i], 0);
    for (int i = 0; i < 2; i++) lam_program_destroy(ctx, programs[i]);
    for (int i = 0; i < 2; i++) {
        double result = 0;
        CHECK_OK(ctx, evaluate(graphs[i], ys[i], 10, &result));
        CHECK(result == 13);
    }
}

int main(void)
{
    ledger memory = {0};
    ctx = context_on(&memory);
    test_a_call_is_one_node_and_is_fused();
    test_variables_at_the_boundary();
    test_failures_and_declared_types();
    test_misuse();
    test_limits_hold_through_calls();
    test_graphs_that_use_each_other();
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_running_out_of_memory();
    return finish_checks();
}

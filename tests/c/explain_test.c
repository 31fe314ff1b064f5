/* Finding out why, from C: a plan as JSON, and the places in the caller's source. */
#include "steps.h"

static lam_context *ctx;
static plan_json plan;

enum { BATCH = 100 };
static double a[BATCH][2][2], value, slopes[BATCH][2][2];

/* The sum of the logarithms of a Cholesky factor's diagonal, and its gradient. */
static lam_program *make_program(const char *file)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = lam_input(g, "a", LAM_FLOAT64, LAM_SHAPE(BATCH, 2, 2), 0);
    char name[64];
    snprintf(name, sizeof name, "%s", file ? file : "");
    lam_set_location(g, file ? name : NULL, 12);
    memset(name, 0, sizeof name); /* the graph has its own copy */
    const lam_var low = lam_unary(g, "cholesky", x);
    lam_set_location(g, NULL, 0);
    lam_var loss = lam_unary(g, "sum", lam_unary(g, "sumlogdiag", low)), gradient;
    lam_grad(g, loss, LAM_VARS(x), &gradient);
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, LAM_VARS(loss, gradient), &program));
    lam_graph_destroy(g);
    return program;
}

static lam_run run_of(const lam_program *program, lam_flags flags)
{
    static lam_tensor in, out[2];
    in = TENSOR(a, LAM_FLOAT64, BATCH, 2, 2);
    out[0] = lam_tensor_of(&value, LAM_FLOAT64, LAM_SHAPE());
    out[1] = TENSOR(slopes, LAM_FLOAT64, BATCH, 2, 2);
    return (lam_run){program, &in, 1, out, 2, NULL, flags};
}

static void test_json(void)
{
    lam_program *program = make_program(NULL);
    read_steps(ctx, run_of(program, LAM_CHECK), &plan);
    CHECK(COUNT_STEPS(&plan, FIELD(device, "cpu")) == 2);
    CHECK(COUNT_STEPS(&plan, FIELD(kind, "region"), FIELD(batch, 100), FIELD(depth, 0)) == 1);
    CHECK(COUNT_STEPS(&plan, FIELD(kind, "memory"), FIELD(intermediates, 0)) == 1);
    CHECK(COUNT_STEPS(&plan, FIELD(operation, "cholesky"), FIELD(is_gradient, true)) == 1);
    CHECK(COUNT_STEPS(&plan, FIELD(batch, 10)) == 0 && !strstr(plan.json, "\"file\""));

    lam_run run = run_of(program, LAM_CHECK | LAM_JSON);
    char start[8];
    size_t length;
    CHECK_OK(ctx, lam_program_explain(ctx, &run, start, sizeof start, &length));
    CHECK(strcmp(start, "{\"kind\"") == 0 && length == strlen(plan.json));
    run.flags |= LAM_STAGES;
    CHECK_FAILS(ctx, lam_program_explain(ctx, &run, NULL, 0, NULL), LAM_ERR_ARGUMENT, "LAM_JSON");
    lam_program_destroy(ctx, program);
}

static void test_a_location_is_in_the_plan_and_in_a_failure(void)
{
    lam_program *program = make_program("my \"model\".c");
    const lam_run run = run_of(program, LAM_CHECK);
    read_steps(ctx, run, &plan);
    const char *const place = "\"file\": \"my \\u0022model\\u0022.c\", \"line\": 12";
    for (int is_gradient = 0; is_gradient < 2; is_gradient++) {
        char origin[200];
        snprintf(origin, sizeof origin, "\"cholesky\", \"is_gradient\": %s, %s",
                 is_gradient ? "true" : "false", place);
        CHECK(COUNT_STEPS(&plan, origin) == 1);
    }
    CHECK(COUNT_STEPS(&plan, "\"sumlogdiag\", \"is_gradient\": false") == 1);
    CHECK_FAILS(ctx, lam_program_run(ctx, &run), LAM_ERR_MATRIX, "at my \"model\".c:12");
    lam_program_destroy(ctx, program);
}

static void test_a_location_is_in_a_shape_error(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var x = lam_input(g, "x", LAM_FLOAT64, LAM_SHAPE(2, 3), 0);
    lam_set_location(g, "first.c", 1);
    const lam_var y = lam_unary(g, "exp", x);
    lam_set_location(g, "second.c", 34);
    lam_binary(g, "matmul", y, y);
    lam_set_location(g, "third.c", 5);
    CHECK_FAILS(ctx, lam_graph_status(g), LAM_ERR_SHAPE, "at second.c:34");
    lam_graph_destroy(g);
    lam_set_location(NULL, "nowhere.c", 1);
}

int main(void)
{
    if (lam_context_create(NULL, &ctx) != LAM_OK) return 1;
    test_json();
    test_a_location_is_in_the_plan_and_in_a_failure();
    test_a_location_is_in_a_shape_error();
    lam_context_destroy(ctx);
    return finish_checks();
}

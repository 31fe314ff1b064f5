/* Mapping a body over a batch. */
#include "steps.h"
#include "sweep.h"

static lam_context *ctx;

static lam_var any_input(lam_graph *g)
{
    return lam_input(g, NULL, LAM_NO_DTYPE, LAM_UNKNOWN, NULL, 0);
}

/* From a shared matrix a and columns b of any types: each x = a^-1 b, as a column; the gradient of
 * each x . x in a; and a's determinant, once. */
static lam_status make_solver(lam_program **program)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = any_input(g), columns = any_input(g);
    lam_var b, gradient, results[3];
    lam_vmap_begin(g, LAM_UNKNOWN, 1, &columns, (int64_t[]){-1}, &b);
    const lam_var own = lam_unary(g, "identity", a), x = lam_binary(g, "solve", own, b);
    lam_grad(g, lam_binary(g, "vecdot", x, x), 1, &own, &gradient);
    lam_vmap_end(g, LAM_VARS(x, gradient, lam_unary(g, "det", a)), (int64_t[]){1, 0, LAM_UNMAPPED},
                 results);
    const lam_status status = lam_program_create(g, 3, results, program);
    lam_graph_destroy(g);
    return status;
}

/* For a = diag(2, 4), and the first `count` of three columns. */
static lam_status solve_columns(const lam_program *program, int64_t count)
{
    double a[] = {2, 0, 0, 4}, b[] = {2, 4, 6, 4, 8, -4}, x[6] = {0}, gradients[3][4], det = 0;
    lam_tensor in[] = {TENSOR(a, LAM_FLOAT64, 2, 2), TENSOR(b, LAM_FLOAT64, 2, 3)};
    lam_tensor out[] = {TENSOR(x, LAM_FLOAT64, 2, 3), TENSOR(gradients, LAM_FLOAT64, count, 2, 2),
                        lam_tensor_of(&det, LAM_FLOAT64, LAM_SHAPE())};
    in[1].shape[1] = out[0].shape[1] = count;
    const lam_status status =
        lam_program_run(ctx, &(lam_run){program, in, 2, out, 3, NULL, LAM_CHECK});
    if (status != LAM_OK) return status;
    CHECK(det == 8);
    for (int64_t k = 0; k < count; k++) {
        CHECK(x[k] == b[k] / 2 && x[3 + k] == b[3 + k] / 4);
        CHECK(gradients[k][0] == -x[k] * x[k] && gradients[k][2] == -x[k] * x[3 + k] / 2);
    }
    return status;
}

static void test_one_program_serves_every_batch(void)
{
    lam_program *program;
    CHECK_OK(ctx, make_solver(&program));
    for (int64_t count = 0; count <= 3; count++) CHECK_OK(ctx, solve_columns(program, count));
    lam_program_destroy(ctx, program);
}

/* Plans a gradient around a body whose rows have batching rules of their own. */
static lam_status plan_many_rules(void)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var xs[] = {any_input(g), any_input(g)};
    lam_var items[2], y;
    lam_vmap_begin(g, LAM_UNKNOWN, 2, xs, NULL, items);
    y = lam_number(g, 0);
    lam_scan_begin(g, LAM_UNKNOWN, 0);
    y = lam_scan_carry(g, y);
    y = lam_binary(g, "add", y, lam_binary(g, "take", items[0], lam_scan_slice(g, items[1])));
    lam_scan_end(g, 1, &y, &y);
    y = lam_binary(g, "conv2d", lam_unary(g, "expm", items[0]),
                   LAM_APPLY(g, "expand_dims", (y), LAM_PARAM("axis", 0)));
    lam_vmap_end(g, 1, &y, NULL, &y);
    lam_grad(g, lam_unary(g, "sum", y), 1, xs, &y);

    lam_program *program;
    lam_status status = lam_program_create(g, 1, &y, &program);
    lam_graph_destroy(g);
    const lam_tensor in[] = {TENSOR(NULL, LAM_FLOAT64, 3, 2, 1, 2, 2),
                             TENSOR(NULL, LAM_INT64, 3, 4)};
    char text[64];
    if (status == LAM_OK)
        status = lam_program_explain(ctx, &(lam_run){program, in, 2, in, 1, NULL, 0}, text,
                                     sizeof text, NULL);
    lam_program_destroy(ctx, program);
    return status;
}

static lam_status make_and_solve(void)
{
    lam_program *program;
    lam_status status = make_solver(&program);
    if (status == LAM_OK) status = solve_columns(program, 3);
    lam_program_destroy(ctx, program);
    return status;
}

static void test_running_out_of_memory(lam_status (*work)(void))
{
    ledger memory;
    for (sweep s = {0}; next_failure(&s, &memory);) {
        if (!(ctx = context_on(&memory))) continue;
        const lam_status status = work();
        CHECK(status == LAM_OK || (status == LAM_ERR_NOMEM && has_failed(&memory)));
        lam_context_destroy(ctx);
        CHECK(memory.live == 0);
    }
}

static void test_the_batch_is_inferred_and_fused(void)
{
    lam_graph *g = lam_graph_create(ctx);
    lam_var xs[] = {lam_input(g, "a", LAM_FLOAT32, LAM_SHAPE(LAM_UNKNOWN, 3, 3), 0),
                    lam_input(g, "t", LAM_FLOAT32, LAM_SHAPE(1000), 0)};
    lam_var items[2], y;
    lam_vmap_begin(g, LAM_UNKNOWN, 2, xs, NULL, items);
    y = lam_unary(g, "cholesky", lam_binary(g, "multiply", items[0], items[1]));
    lam_vmap_end(g, 1, &y, NULL, &y);
    lam_tensor in[2], out;
    for (int i = 0; i < 2; i++) CHECK_OK(ctx, lam_type_of_var(g, xs[i], &in[i], NULL));
    CHECK_OK(ctx, lam_type_of_var(g, y, &out, NULL));
    CHECK(in[0].shape[0] == 1000 && out.rank == 3 && out.shape[0] == 1000);

    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 1, &y, &program));
    static plan_json plan;
    in[0] = out = TENSOR(NULL, LAM_FLOAT32, 1000, 3, 3), in[1] = TENSOR(NULL, LAM_FLOAT32, 1000);
    read_steps(ctx, (lam_run){program, in, 2, &out, 1, NULL, 0}, &plan);
    CHECK(COUNT_STEPS(&plan, FIELD(batch, 1000), LIST_FIELD(instructions, "multiply", "potrf")) ==
          1);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* No GPU is needed to say where the results would be. */
static void test_each_result_has_the_device_of_its_items(void)
{
    lam_graph *g = lam_graph_create(ctx);
    lam_var x = any_input(g), ys[2];
    lam_vmap_begin(g, LAM_UNKNOWN, 1, &x, NULL, &x);
    lam_vmap_end(g, LAM_VARS(lam_unary(g, "exp", x), lam_unary(g, "to_host", x)), NULL, ys);
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 2, ys, &program));
    lam_tensor in = TENSOR(NULL, LAM_FLOAT32, 5, 2), out[2];
    in.device = (lam_device){LAM_CUDA, 0};
    CHECK_OK(ctx, lam_program_infer(ctx, &(lam_run){program, &in, 1, out, 2, NULL, 0}, out));
    CHECK(out[0].device.kind == LAM_CUDA && out[1].device.kind == LAM_CPU);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Begins to map a (4, 2) and a (5,) input; or the first alone, or neither. */
static lam_graph *begin_with(int64_t size, size_t count, int64_t axis, lam_var *items)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var xs[] = {lam_input(g, NULL, LAM_FLOAT64, LAM_SHAPE(4, 2), 0),
                          lam_input(g, NULL, LAM_FLOAT64, LAM_SHAPE(5), 0)};
    lam_set_location(g, "model.c", 7);
    lam_vmap_begin(g, size, count, xs, (int64_t[]){axis, 0}, items);
    return g;
}

/* Destroys the graph. */
static lam_status status_of(lam_graph *g)
{
    lam_program *program;
    const lam_status status = lam_program_create(g, 0, NULL, &program);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    return status;
}

static void test_misuse(void)
{
    lam_var items[2];
    CHECK_FAILS(ctx, status_of(begin_with(LAM_UNKNOWN, 2, 0, items)), LAM_ERR_SHAPE,
                "has 4 items, but axis 0 of float64 (5,) has 5\n  at model.c:7");
    CHECK(items[0].id == 0);
    CHECK_FAILS(ctx, status_of(begin_with(3, 1, 0, items)), LAM_ERR_SHAPE, "its size is 3");
    CHECK_FAILS(ctx, status_of(begin_with(-2, 1, 0, items)), LAM_ERR_ARGUMENT, "negative");
    CHECK_FAILS(ctx, status_of(begin_with(4, 1, -3, items)), LAM_ERR_SHAPE, "has no axis -3");
    CHECK_FAILS(ctx, status_of(begin_with(4, 1, LAM_UNMAPPED, items)), LAM_ERR_SHAPE,
                "has no axis");
    CHECK_FAILS(ctx, status_of(begin_with(LAM_UNKNOWN, 0, 0, items)), LAM_ERR_ARGUMENT, "a size");
    CHECK_FAILS(ctx, status_of(begin_with(4, 1, 0, NULL)), LAM_ERR_ARGUMENT, "is NULL");
    CHECK_FAILS(ctx, status_of(begin_with(4, 1, 0, items)), LAM_ERR_ARGUMENT, "call lam_vmap_end");

    lam_graph *g = begin_with(4, 1, 0, items);
    lam_vmap_end(g, 1, items, (int64_t[]){2}, items);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_SHAPE, "cannot be its axis 2");
    g = begin_with(4, 1, 0, items);
    lam_vmap_end(g, 1, items, NULL, items + 1);
    lam_unary(g, "exp", items[0]);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "that has ended");
    g = lam_graph_create(ctx);
    lam_vmap_end(g, 0, NULL, NULL, NULL);
    CHECK_FAILS(ctx, status_of(g), LAM_ERR_ARGUMENT, "call lam_vmap_begin first");
    lam_vmap_begin(NULL, 1, 1, items, NULL, items);
    lam_vmap_end(NULL, 1, items, NULL, items);
}

int main(void)
{
    ledger memory = {0};
    ctx = context_on(&memory);
    test_one_program_serves_every_batch();
    test_the_batch_is_inferred_and_fused();
    test_each_result_has_the_device_of_its_items();
    test_misuse();
    lam_context_destroy(ctx);
    CHECK(memory.live == 0);
    test_running_out_of_memory(make_and_solve);
    test_running_out_of_memory(plan_many_rules);
    return finish_checks();
}

/* A region that would spill runs in parts, chunk by chunk, and gives what the whole does. The
 * device is told that it has little room, so that a short batch of small matrices shows it. */
#include <math.h>

#include "kernel_ir/region.h"
#include "schedule/analysis/reasons.h"
#include "stand_in.h"
#include "steps.h"

enum { N = 4, BATCH = 1001, ROWS = 7, N_INPUTS = 4, N_OUTPUTS = 4 };

static lam_context *ctx;
static const lam_device host = {LAM_CPU, 0}, gpu = {LAM_CUDA, 0};
static double a[BATCH][N][N], w[N][N], table[ROWS][N][N];
static int64_t rows[BATCH];

static bool holds_four_matrices(const lam_runtime *runtime, const lam_region *region)
{
    (void)runtime;
    return region->tile_size - region->common_size >= 4 * N * N;
}

static void fill_inputs(void)
{
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            w[i][j] = (i == j) + sin(i + 3 * j) / 8;
            for (int r = 0; r < ROWS; r++) table[r][i][j] = cos(r + i * j) / 8;
            for (int b = 0; b < BATCH; b++) a[b][i][j] = 2 * (i == j) + sin(b + i + j) / 8;
        }
    }
    for (int b = 0; b < BATCH; b++) rows[b] = b * b % ROWS;
}

/* A loss, and its gradients: one for each matrix, one shared, and one scattered. */
static lam_program *build(const lam_tensor *inputs, bool loops)
{
    lam_graph *g = lam_graph_create(ctx);
    lam_var xs[N_INPUTS], ys[N_OUTPUTS];
    for (int i = 0; i < N_INPUTS; i++)
        xs[i] = lam_input(g, NULL, inputs[i].dtype, inputs[i].rank, inputs[i].shape, 0);
    lam_var x = lam_binary(g, "add", xs[0], lam_binary(g, "take", xs[2], xs[3]));
    const lam_var low = lam_unary(g, "potrf", x);
    if (loops) lam_scan_begin(g, 3, 0);
    x = loops ? lam_scan_carry(g, low) : low;
    for (int i = 0; i < 3; i++)
        x = lam_unary(g, "tanh", lam_binary(g, "matmul", lam_binary(g, "matmul", x, low), xs[1]));
    if (loops) lam_scan_end(g, 1, (lam_var[]){x}, &x);
    ys[0] = lam_unary(g, "sum", x);
    lam_grad(g, ys[0], N_OUTPUTS - 1, xs, ys + 1);
    lam_program *program = NULL;
    CHECK_OK(ctx, lam_program_create(g, N_OUTPUTS, ys, &program));
    lam_graph_destroy(g);
    return program;
}

typedef struct outcome {
    lam_status status;
    double results[N_OUTPUTS][BATCH * N * N];
    plan_json plan;
} outcome;

static void run(lam_device device, bool loops, outcome *out)
{
    const lam_tensor given[] = {TENSOR(a, LAM_FLOAT64, BATCH, N, N), TENSOR(w, LAM_FLOAT64, N, N),
                                TENSOR(table, LAM_FLOAT64, ROWS, N, N),
                                TENSOR(rows, LAM_INT64, BATCH)};
    lam_tensor placed[N_INPUTS + N_OUTPUTS] = {0}, *outputs = placed + N_INPUTS;
    for (int i = 0; i < N_INPUTS; i++) {
        placed[i] = given[i];
        placed[i].device = device;
        CHECK_OK(ctx, lam_tensor_allocate(ctx, &placed[i]));
        CHECK_OK(ctx, lam_transfer(ctx, &given[i], &placed[i]));
    }
    lam_program *program = build(given, loops);
    const lam_run call = {program, placed, N_INPUTS, outputs, N_OUTPUTS, NULL, LAM_CHECK};
    CHECK_OK(ctx, lam_program_infer(ctx, &call, outputs));
    for (int i = 0; i < N_OUTPUTS; i++) CHECK_OK(ctx, lam_tensor_allocate(ctx, &outputs[i]));
    read_steps(ctx, call, &out->plan);
    out->status = lam_program_run(ctx, &call);
    for (int i = 0; i < N_OUTPUTS; i++) {
        const lam_tensor copy =
            lam_tensor_of(out->results[i], LAM_FLOAT64, outputs[i].rank, outputs[i].shape);
        CHECK_OK(ctx, lam_transfer(ctx, &outputs[i], &copy));
    }
    for (int i = 0; i < N_INPUTS + N_OUTPUTS; i++) lam_tensor_free(ctx, &placed[i]);
    lam_program_destroy(ctx, program);
}

static outcome whole, parts;

static void test_agreement(bool loops, const char *expected)
{
    run(host, loops, &whole);
    run(gpu, loops, &parts);
    CHECK(whole.status == LAM_OK && parts.status == LAM_OK);
    char spills[200];
    snprintf(spills, sizeof spills, FIELD(reason, "%s"), lam_advice_on(LAM_WOULD_SPILL).cause);
    CHECK(!COUNT_STEPS(&whole.plan, spills) && !COUNT_STEPS(&whole.plan, expected));
    if (!CHECK(COUNT_STEPS(&parts.plan, spills) && COUNT_STEPS(&parts.plan, expected)))
        fputs(parts.plan.json, stderr);
    for (int i = 0; i < N_OUTPUTS; i++) {
        bool agrees = whole.results[i][0] != 0;
        for (int e = 0; e < BATCH * N * N; e++)
            agrees &= fabs(parts.results[i][e] - whole.results[i][e]) <=
                      1e-12 * (1 + fabs(whole.results[i][e]));
        CHECK(agrees);
    }
}

static void test_failure(int at)
{
    int64_t index[LAM_MAX_RANK];
    a[at][1][1] = a[BATCH - 1][1][1] = -1;
    run(gpu, false, &parts);
    CHECK(parts.status == LAM_ERR_MATRIX && lam_failed_index(ctx, index) == 1 && index[0] == at);
    rows[at] = ROWS;
    run(gpu, false, &parts);
    CHECK(parts.status == LAM_ERR_INDEX && lam_failed_index(ctx, index) == 1 && index[0] == at);
    fill_inputs();
}

static void test_parts(void)
{
    lam_runtime *runtime;
    if (!CHECK_OK(ctx, lam_runtime_of(ctx, gpu, &runtime))) return;
    static lam_backend cramped;
    cramped = *runtime->backend;
    cramped.spills = holds_four_matrices;
    runtime->chunk_bytes = 1 << 12;
    runtime->chunk_matrices = 100;
    runtime->backend = &cramped;

    fill_inputs();
    test_agreement(false, FIELD(chunks, 10));
    test_agreement(true, FIELD(kind, "loop"));
    test_failure(0);
    test_failure(567);
    test_failure(BATCH - 1);
}

int main(void)
{
    test_on_gpus(&ctx, test_parts);
    return finish_checks();
}

/* The CUDA plug-in over a mock of the driver: what it allocates, keeps and waits for. */
#include "check.h"
#include "core/context.h"
#include "mock_driver.h"
#include "steps.h"

enum { N = 1000 };

static const lam_device gpu = {LAM_CUDA, 0}, other_gpu = {LAM_CUDA, 1};
static lam_context *ctx;
static mock_driver *driver;
static mock_stream stream;

static void start(void)
{
    CHECK(lam_context_create(NULL, &ctx) == LAM_OK);
    CHECK_OK(ctx, lam_set_stream(ctx, gpu, &stream));
}

static void finish(void)
{
    lam_context_destroy(ctx);
    CHECK(driver->bytes == 0);
}

static lam_tensor vector_on(lam_device device)
{
    lam_tensor made = {.dtype = LAM_FLOAT32, .device = device, .rank = 1, .shape = {N}};
    CHECK_OK(ctx, lam_tensor_allocate(ctx, &made));
    return made;
}

/* What a run gets, that is captured into `graph` unless that is NULL. */
static void *scratch_for(mock_graph *graph, size_t bytes)
{
    lam_runtime *runtime = ctx->gpus[0];
    void *scratch = NULL;
    stream.capturing = graph;
    if (CHECK_OK(ctx, runtime->api->begin_run(runtime, bytes, &scratch, NULL)))
        CHECK_OK(ctx, runtime->api->end_run(runtime, NULL));
    stream.capturing = NULL;
    return scratch;
}

static void test_each_graph_has_scratch_of_its_own(void)
{
    start();
    mock_graph first = {.id = 0}, second = {.id = 1};
    void *eager = scratch_for(NULL, N), *small = scratch_for(&first, N);
    CHECK(small != eager && scratch_for(&first, N / 2) == small);
    void *large = scratch_for(&first, 2 * (size_t)N), *other = scratch_for(&second, N);
    CHECK(other != small && other != large && other != eager && scratch_for(NULL, N) == eager);

    lam_release_memory(ctx);
    CHECK(!mock_is_allocated(eager) && mock_is_allocated(small) && mock_is_allocated(large));
    mock_destroy_graph(&first);
    scratch_for(NULL, 0);
    CHECK(!mock_is_allocated(small) && !mock_is_allocated(large) && mock_is_allocated(other));
    mock_destroy_graph(&second);
    finish();
}

/* The failure that a run reports, whose kernel fails at that position. */
static uint64_t failure_of_run(uint64_t position, bool is_read)
{
    lam_runtime *runtime = ctx->gpus[0];
    uint64_t *words, failure = 0;
    void *scratch;
    if (!CHECK_OK(ctx, runtime->api->begin_run(runtime, N, &scratch, &words))) return 0;
    CHECK(words[0] == LAM_NO_FAILURE);
    if (position != LAM_NO_FAILURE) words[0] = position, *(int *)words[1] = 1;
    CHECK_OK(ctx, runtime->api->end_run(runtime, is_read ? &failure : NULL));
    return failure;
}

static void test_a_failure_is_reported_once_by_its_own_run(void)
{
    start();
    CHECK(failure_of_run(LAM_NO_FAILURE, true) == LAM_NO_FAILURE);
    CHECK(failure_of_run(8, true) == 8 && failure_of_run(16, true) == 16);
    CHECK(failure_of_run(LAM_NO_FAILURE, true) == LAM_NO_FAILURE);
    failure_of_run(24, false);
    CHECK(failure_of_run(LAM_NO_FAILURE, true) == LAM_NO_FAILURE);
    finish();
}

static lam_program *program_with_a_constant(void)
{
    static float zeros[N];
    const lam_tensor constant = TENSOR(zeros, LAM_FLOAT32, N);
    lam_graph *g = lam_graph_create(ctx);
    const lam_var input = lam_input(g, NULL, LAM_FLOAT32, 1, (int64_t[]){N}, 0);
    const lam_var sum = lam_binary(g, "add", input, lam_constant(g, &constant, 0));
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 1, &sum, &program));
    lam_graph_destroy(g);
    return program;
}

static void test_a_constant_outlasts_the_work_on_every_stream(void)
{
    start();
    lam_tensor x = vector_on(gpu), y = vector_on(gpu);
    lam_program *program = program_with_a_constant();
    CHECK_OK(ctx, lam_program_run(ctx, &(lam_run){program, &x, 1, &y, 1, NULL, 0}));
    mock_stream later = {0};
    CHECK_OK(ctx, lam_set_stream(ctx, gpu, &later));
    stream.is_busy = true;
    driver->awaited = &stream;
    lam_program_destroy(ctx, program);
    driver->awaited = NULL;
    CHECK(!stream.is_busy);
    lam_tensor_free(ctx, &x);
    lam_tensor_free(ctx, &y);
    finish();
}

static void test_graphs_outlive_their_program_and_context(void)
{
    start();
    lam_tensor x = vector_on(gpu), y = vector_on(gpu);
    lam_program *program = program_with_a_constant();
    const lam_run run = {program, &x, 1, &y, 1, NULL, 0};
    CHECK_OK(ctx, lam_program_run(ctx, &run));
    mock_graph graphs[] = {{.id = 2}, {.id = 3}};
    for (int i = 0; i < 4 * MOCK_MOST_OBJECTS; i++) {
        stream.capturing = &graphs[i / (2 * MOCK_MOST_OBJECTS)];
        CHECK_OK(ctx, lam_program_run(ctx, &run));
    }
    stream.capturing = NULL;

    const int modules = driver->modules;
    lam_program_destroy(ctx, program);
    lam_tensor_free(ctx, &x);
    lam_tensor_free(ctx, &y);
    lam_context_destroy(ctx);
    CHECK(modules > 0 && driver->modules == modules);

    start();
    for (int i = 0; i < 2; i++) {
        lam_release_memory(ctx);
        CHECK(driver->bytes >= N * sizeof(float));
        mock_destroy_graph(&graphs[i]);
    }
    finish();
}

static void test_a_transfer_between_two_gpus(void)
{
    start();
    float sent[N], received[N] = {0};
    for (int i = 0; i < N; i++) sent[i] = (float)i;
    const lam_tensor first = TENSOR(sent, LAM_FLOAT32, N), last = TENSOR(received, LAM_FLOAT32, N);
    lam_tensor here = vector_on(gpu), there = vector_on(other_gpu);
    CHECK_OK(ctx, lam_transfer(ctx, &first, &here));

    mock_stream other_stream = {.is_busy = true};
    CHECK_OK(ctx, lam_set_stream(ctx, other_gpu, &other_stream));
    driver->awaited = &other_stream;
    CHECK_OK(ctx, lam_transfer(ctx, &here, &there));
    driver->awaited = NULL;
    CHECK(!stream.is_busy);
    CHECK_OK(ctx, lam_transfer(ctx, &there, &last));
    CHECK(received[1] == 1 && received[N - 1] == N - 1);

    lam_tensor nowhere = there, head = here, tail = here;
    nowhere.device.index = 2;
    CHECK_FAILS(ctx, lam_transfer(ctx, &here, &nowhere), LAM_ERR_UNAVAILABLE, "no cuda:2");
    head.shape[0] = tail.shape[0] = N - 1;
    tail.data = (float *)here.data + 1;
    CHECK_FAILS(ctx, lam_transfer(ctx, &head, &tail), LAM_ERR_ARGUMENT, "overlap");
    lam_tensor_free(ctx, &here);
    lam_tensor_free(ctx, &there);
    finish();
}

static bool splits_on(int architecture)
{
    driver->architecture = architecture;
    start();
    CHECK_OK(ctx, lam_set_option(ctx, "precision", "split"));
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = lam_input(g, NULL, LAM_FLOAT32, LAM_UNKNOWN, NULL, 0),
                  square = lam_binary(g, "matmul", a, a);
    lam_program *program;
    CHECK_OK(ctx, lam_program_create(g, 1, &square, &program));
    lam_tensor matrix = TENSOR(NULL, LAM_FLOAT32, 4096, 4096);
    matrix.device = gpu;
    static plan_json plan;
    read_steps(ctx, (lam_run){program, &matrix, 1, &matrix, 1, NULL, 0}, &plan);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
    finish();
    return COUNT_STEPS(&plan, FIELD(kernel, "split float16 gemms"));
}

int main(void)
{
    setenv("LAMINA_CACHE_DIR", "", true);
    driver = the_mock_driver();
    test_each_graph_has_scratch_of_its_own();
    test_a_failure_is_reported_once_by_its_own_run();
    test_a_constant_outlasts_the_work_on_every_stream();
    test_graphs_outlive_their_program_and_context();
    test_a_transfer_between_two_gpus();
    CHECK(splits_on(90) && !splits_on(80) && !splits_on(89));
    return finish_checks();
}

/* Every kind of generated kernel compiles. NVRTC needs no GPU for that.
 *
 * The first argument, 0 or 1, picks half of them. Given a folder too, this leaves each kernel's
 * source and machine code there. */
#include <stdlib.h>

#include "check.h"
#include "core/context.h"
#include "cuda/codegen/contract.h"
#include "cuda/tuning.h"
#include "steps.h"

static lam_gpu gpu = {"test", 90, 132, .shared_bytes = 227 << 10};
static const char *folder, *label;
static int n_compiled, n_on_tensor_cores;
static int64_t last_stack_bytes;

static void keep(const char *suffix, lam_bytes bytes)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s-%d.%s", folder ? folder : "", label, n_compiled, suffix);
    FILE *file = folder ? fopen(path, "wb") : NULL;
    if (file) CHECK(fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

/* A cubin notes a kernel's local memory as a tag, a symbol and a size. -1 if it has no such note.
 */
static int64_t stack_bytes(lam_bytes code)
{
    static const char tag[] = {4, 0x12, 8, 0};
    const char *note = memmem(code.data, code.size, tag, sizeof tag);
    uint32_t words[3];
    if (note) memcpy(words, note, sizeof words);
    return note ? (int64_t)words[2] : -1;
}

static void compile(FILE *stream, lam_bytes *source)
{
    lam_bytes code;
    fclose(stream);
    if (CHECK(lam_compile(source->data, &gpu, &code)))
        CHECK(memcmp(code.data, "\177ELF", 4) == 0);
    else
        fprintf(stderr, "%s\n%s\n", source->data, code.data);
    n_on_tensor_cores += strstr(source->data, "tensor_gemm<") != NULL;
    last_stack_bytes = stack_bytes(code);
    keep("cu", *source);
    keep("cubin", code);
    n_compiled++;
    free(code.data);
    free(source->data);
}

static lam_status refuse_to_run(const lam_kernel *kernel, lam_runtime *runtime,
                                const lam_launch *launch)
{
    (void)kernel, (void)runtime, (void)launch;
    return LAM_ERR_UNAVAILABLE;
}

static bool share_room(const lam_region *region, lam_tile_view x, lam_tile_view y)
{
    const lam_tile_value *a = &region->values[x.value], *b = &region->values[y.value];
    return a->offset < b->offset + lam_value_size(b) && b->offset < a->offset + lam_value_size(a);
}

/* Loads that follow one another may arrive in any order. */
static void check_loads(const lam_region *region)
{
    const lam_instruction *const end = region->instructions + region->n_instructions;
    for (const lam_instruction *a = region->instructions; a < end; a++)
        for (const lam_instruction *b = a + 1; lam_brings_in(a) && b < end && lam_brings_in(b); b++)
            CHECK(!share_room(region, a->results[0], b->results[0]));
}

/* The planner builds the regions, for a CPU back end whose prepare_region is this. */
static lam_status compile_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                 const lam_kernel **kernel)
{
    static const lam_kernel uncallable = {"compiled", 0, refuse_to_run, NULL};
    (void)runtime, (void)arena;
    if (!region->via_library) check_loads(region);
    lam_bytes source;
    lam_region_shape shape = lam_choose_region_shape(region, &gpu);
    lam_library_layout layout = lam_lay_out_for_library(region, &gpu);
    FILE *stream = open_memstream(&source.data, &source.size);
    if (region->via_library)
        lam_write_library_segments(stream, region, &layout);
    else
        lam_write_region(stream, region, &shape);
    compile(stream, &source);
    *kernel = &uncallable;
    return LAM_OK;
}

static bool always(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int64_t m, int64_t n,
                   int64_t k)
{
    (void)runtime, (void)dtype, (void)batch, (void)m, (void)n, (void)k;
    return true;
}

static bool is_large(const lam_runtime *runtime, lam_dtype dtype, int64_t batch, int opcode,
                     const lam_sizes *sizes)
{
    (void)runtime, (void)dtype, (void)batch, (void)opcode;
    return lam_side_of(sizes) > 500;
}

static void test_region(lam_context *ctx, const char *name, lam_dtype dtype, int64_t n, bool packed)
{
    char text[64];
    snprintf(text, sizeof text, "%s-%s-%d-sm%d", name, lam_dtype_name(dtype), (int)n,
             gpu.architecture);
    label = text;

    /* Nothing runs, so addresses that are far apart will do. */
    lam_tensor inputs[2], outputs[LAM_MAX_OUTPUTS];
    const lam_tensor *written[LAM_MAX_OUTPUTS];
    for (uintptr_t i = 0; i < 2; i++) {
        inputs[i] = TENSOR((void *)((i + 1) << 40), dtype, 50, 20, n, n);
        if (!packed) inputs[i].strides[0] *= 2;
    }
    const lam_op *op = lam_op_find(name);
    lam_call call = {op, (const lam_tensor *[]){&inputs[0], &inputs[1]}, op->min_inputs, NULL, 0};
    CHECK_OK(ctx, lam_call_infer(ctx, &call, outputs));
    for (uintptr_t i = 0; i < op->n_outputs; i++) {
        outputs[i].data = (void *)((i + 3) << 40);
        written[i] = &outputs[i];
    }
    CHECK(lam_call_run(ctx, &call, written, NULL, 0) == LAM_ERR_UNAVAILABLE);
    label = NULL;
}

/* One index that is not a constant would move a whole matrix to local memory. */
static void test_registers(lam_context *ctx, size_t half)
{
    static const struct {
        const char *name;
        int n;
    } cases[] = {{"potrf", 8}, {"solve", 6}, {"inv", 6}, {"qr", 6},
                 {"eigh", 8},  {"svd", 6},   {"logm", 6}};
    for (size_t i = half; i < LAM_COUNT(cases); i += 2) {
        test_region(ctx, cases[i].name, LAM_FLOAT32, cases[i].n, true);
        if (!CHECK(last_stack_bytes == 0)) fprintf(stderr, "%s has a stack\n", cases[i].name);
    }
}

/* Takes every function in turn, and the gradients of a determinant, a solve and a factor. */
static void test_program(lam_context *ctx, lam_dtype dtype, int64_t n)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var a = lam_input(g, "a", dtype, 3, (int64_t[]){1000, n, n}, 0);
    lam_var x = lam_unary(g, "tril", lam_binary(g, "multiply", a, lam_number(g, 2))), gradient;
    for (int f = 0; f < LAM_FUNCTIONS; f++) {
        const lam_function_facts *facts = &lam_functions[f];
        if (facts->traits & (LAM_FN_IS_INTERNAL | LAM_FN_IS_BITWISE) || facts->arity > 2) continue;
        x = facts->arity == 1 ? lam_unary(g, facts->name, x) : lam_binary(g, facts->name, x, a);
        if (facts->traits & LAM_FN_GIVES_TRUTH) x = lam_binary(g, "multiply", x, a);
    }
    x = lam_binary(g, "nextafter", x, a);
    const lam_var solved = lam_binary(g, "solve", a, lam_unary(g, "potrf", a));
    lam_grad(g,
             lam_binary(g, "add", lam_unary(g, "sum", lam_unary(g, "det", a)),
                        lam_unary(g, "sum", solved)),
             1, &a, &gradient);

    lam_program *program;
    const lam_tensor matrices = TENSOR(NULL, dtype, 1000, n, n);
    const int before = n_compiled;
    label = "program";
    CHECK_OK(ctx, lam_set_option(ctx, "rewrites", "off")); /* which would run some */
    if (CHECK_OK(ctx, lam_program_create(g, 2, (lam_var[]){x, gradient}, &program)))
        CHECK_OK(ctx,
                 lam_program_explain(ctx,
                                     &(lam_run){program, &matrices, 1,
                                                (lam_tensor[]){matrices, matrices}, 2, NULL, 0},
                                     NULL, 0, NULL));
    CHECK(n_compiled == before + 1);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* A likelihood of gathered points, and a loop with a shared matrix: with their gradients, they have
 * every kind of section, chain and total. */
static void test_fused_program(lam_context *ctx, lam_dtype dtype, int64_t n)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_var table = lam_input(g, "table", dtype, 2, (int64_t[]){99, n}, 0);
    const lam_dtype of_rows = dtype == LAM_FLOAT32 ? LAM_INT32 : LAM_INT64;
    const lam_var rows = lam_input(g, "rows", of_rows, 2, (int64_t[]){1000, n}, 0);
    const lam_var w = lam_input(g, "w", dtype, 2, (int64_t[]){n, n}, 0);
    lam_var x = lam_binary(g, "take", table, rows), gradient;
    x = lam_unary(g, "potrf",
                  lam_binary(g, "add", lam_unary(g, "syrk", x), lam_unary(g, "exp", w)));

    lam_scan_begin(g, 5, 0);
    lam_var next = lam_unary(g, "tanh", lam_binary(g, "matmul", lam_scan_carry(g, x), w)), last;
    lam_scan_end(g, 1, &next, &last);
    const lam_var loss = lam_unary(g, "sum", last);
    lam_grad(g, loss, 1, &w, &gradient);

    lam_program *program;
    const lam_tensor inputs[] = {TENSOR(NULL, dtype, 99, n), TENSOR(NULL, of_rows, 1000, n),
                                 TENSOR(NULL, dtype, n, n)};
    const lam_tensor outputs[] = {{.dtype = dtype}, inputs[2]};
    static plan_json plan;
    label = "fused";
    CHECK_OK(ctx, lam_program_create(g, 2, (lam_var[]){loss, gradient}, &program));
    read_steps(ctx, (lam_run){program, inputs, 3, outputs, 2, NULL, LAM_CHECK}, &plan);
    if (!CHECK(COUNT_STEPS(&plan, FIELD(iterations, 5), LIST_FIELD(repeated, "gemm", "tanh"),
                           LIST_FIELD(instructions, "gather", "exp", "syrk", "add", "potrf", "gemm",
                                      "tanh", "total"))))
        fputs(plan.json, stderr);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* A mapped while loop, which a block leaves once its matrices are done. */
static void test_while_loop(lam_context *ctx, lam_dtype dtype, int64_t n)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_tensor matrices = TENSOR(NULL, dtype, 1000, n, n);
    lam_var a = lam_input(g, "a", dtype, 3, matrices.shape, 0), x;
    const lam_var one = lam_number(g, 1);
    lam_vmap_begin(g, LAM_UNKNOWN, 1, &a, NULL, &a);
    lam_while_begin(g, lam_binary(g, "greater", lam_unary(g, "trace", a), one), 40, 1, &a, &x);
    x = lam_binary(g, "solve", a, x);
    lam_while_end(g, lam_binary(g, "greater", lam_unary(g, "trace", x), one), 1, &x, &x, 0);
    lam_vmap_end(g, 1, &x, NULL, &x);

    lam_program *program;
    static plan_json plan;
    label = "while";
    CHECK_OK(ctx, lam_program_create(g, 1, &x, &program));
    read_steps(ctx, (lam_run){program, &matrices, 1, &matrices, 1, NULL, LAM_CHECK}, &plan);
    if (!CHECK(COUNT_STEPS(&plan, FIELD(iterations, 40), ANY_FIELD(repeated)) == 1))
        fputs(plan.json, stderr);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Adds an array of each dtype that a region converts from. */
static void test_conversions(lam_context *ctx, lam_dtype dtype)
{
    const lam_dtype dtypes[] = {LAM_FLOAT32, LAM_FLOAT64, LAM_BOOL,
                                LAM_UINT8,   LAM_INT32,   LAM_INT64};
    lam_graph *g = lam_graph_create(ctx);
    lam_tensor inputs[LAM_COUNT(dtypes)];
    const lam_param to = {.text = lam_dtype_name(dtype)};
    lam_var sum = lam_number(g, 1);
    for (size_t i = 0; i < LAM_COUNT(dtypes); i++) {
        inputs[i] = TENSOR(NULL, dtypes[i], 1000, 3);
        const lam_var x = lam_input(g, lam_dtype_name(dtypes[i]), dtypes[i], 2, inputs[i].shape, 0);
        sum = lam_binary(g, "add", sum, lam_apply(g, "astype", 1, &x, 1, &to, 0));
    }

    lam_program *program;
    const lam_tensor output = TENSOR(NULL, dtype, 1000, 3);
    static plan_json plan;
    label = "conversions";
    CHECK_OK(ctx, lam_program_create(g, 1, &sum, &program));
    read_steps(ctx, (lam_run){program, inputs, LAM_COUNT(inputs), &output, 1, NULL, 0}, &plan);
    if (!CHECK(COUNT_STEPS(&plan, FIELD(intermediates, 0)) == 1)) fputs(plan.json, stderr);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Has each instruction on integers. A pick must not move its table out of registers. */
static void test_integers(lam_context *ctx, lam_dtype dtype, int64_t n)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_tensor inputs[] = {TENSOR(NULL, dtype, 1000, n, n),
                                 TENSOR(NULL, LAM_INT16, 1000, n, n), TENSOR(NULL, LAM_INT8, 99)};
    const lam_var x = lam_input(g, "x", dtype, 3, inputs[0].shape, 0),
                  i = lam_input(g, "i", LAM_INT16, 3, inputs[1].shape, 0),
                  table = lam_input(g, "table", LAM_INT8, 1, inputs[2].shape, 0);
    const lam_var found = lam_binary(g, "take", table, lam_binary(g, "power", i, i));
    const lam_var order = lam_binary(g, "remainder", lam_binary(g, "matmul", found, i), i);
    const lam_var picked = lam_binary(g, "take_along_axis", lam_unary(g, "exp", x), order);
    const lam_var results[] = {order, lam_binary(g, "less", picked, x)};

    lam_program *program;
    const lam_tensor outputs[] = {inputs[1], TENSOR(NULL, LAM_BOOL, 1000, n, n)};
    const int before = n_compiled;
    label = "integers";
    if (CHECK_OK(ctx, lam_program_create(g, 2, results, &program)))
        CHECK_OK(ctx, lam_program_explain(
                          ctx, &(lam_run){program, inputs, 3, outputs, 2, NULL, LAM_CHECK}, NULL, 0,
                          NULL));
    CHECK(n_compiled == before + 1 && last_stack_bytes == 0);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Only the check of the gather is needed, and a load comes after it. */
static void test_unread_gather(lam_context *ctx)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_tensor inputs[] = {TENSOR(NULL, LAM_FLOAT32, 99), TENSOR(NULL, LAM_INT32, 1000),
                                 TENSOR(NULL, LAM_FLOAT32, 1000)};
    const lam_var table = lam_input(g, "table", LAM_FLOAT32, 1, inputs[0].shape, 0);
    const lam_var i = lam_input(g, "i", LAM_INT32, 1, inputs[1].shape, 0);
    const lam_var x = lam_input(g, "x", LAM_FLOAT32, 1, inputs[2].shape, 0);
    const lam_var first = lam_unary(g, "exp", x);
    lam_binary(g, "take", table, lam_unary(g, "flip", lam_unary(g, "negative", i)));
    const lam_var y = lam_unary(g, "sin", lam_unary(g, "flip", first));

    lam_program *program;
    static plan_json plan;
    label = "unread";
    CHECK_OK(ctx, lam_program_create(g, 1, &y, &program));
    read_steps(ctx, (lam_run){program, inputs, 3, &inputs[2], 1, NULL, LAM_CHECK}, &plan);
    if (!CHECK(COUNT_STEPS(&plan, LIST_FIELD(instructions, "gather", "sin")) == 1))
        fputs(plan.json, stderr);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Has each instruction along a line, and a maximum over the batch. */
static void test_lines(lam_context *ctx, lam_dtype dtype, int64_t n)
{
    lam_graph *g = lam_graph_create(ctx);
    const lam_tensor matrices = TENSOR(NULL, dtype, 1000, n, n);
    lam_var x = lam_unary(g, "sort", lam_input(g, "x", dtype, 3, matrices.shape, 0));
    x = lam_unary(g, "cumulative_sum", x);
    const lam_var results[] = {LAM_APPLY(g, "argmax", (x), LAM_PARAM("axis", LAM_LIST(-1))),
                               lam_unary(g, "max", x)};

    lam_program *program;
    const lam_tensor outputs[] = {TENSOR(NULL, LAM_INT64, 1000, n), {.dtype = dtype}};
    static plan_json plan;
    label = "lines";
    CHECK_OK(ctx, lam_program_create(g, 2, results, &program));
    read_steps(ctx, (lam_run){program, &matrices, 1, outputs, 2, NULL, 0}, &plan);
    if (!CHECK(COUNT_STEPS(&plan, FIELD(intermediates, 0)) == 1)) fputs(plan.json, stderr);
    CHECK(last_stack_bytes == 0);
    lam_program_destroy(ctx, program);
    lam_graph_destroy(g);
}

/* Half of the work, so that two processes can share it. */
static void test_regions(size_t half)
{
    lam_context *ctx;
    lam_runtime *runtime;
    if (!CHECK(lam_context_create(NULL, &ctx) == LAM_OK) ||
        !CHECK_OK(ctx, lam_runtime_of(ctx, (lam_device){0}, &runtime)))
        return;
    lam_backend backend = *runtime->backend;
    backend.prepare_region = compile_region;
    backend.prefers_region = always;
    backend.prefers_library = is_large;
    runtime->backend = &backend;
    runtime->traits = &lam_cuda_traits;

    /* With the programs, they hold every instruction; the sizes reach every kind of team. Only the
     * first three have anything to compute at size 0. */
    const char *const names[] = {"slogdet", "lstsq", "sumlogdiag",  "matmul", "makediag",
                                 "potrf",   "trmm",  "solve",       "inv",    "qr",
                                 "logm",    "svd",   "extracttrian"};
    const int sizes[] = {0, 3, 16, 100, 300, 1000};
    for (size_t op = half; op < LAM_COUNT(names); op += 2)
        for (size_t i = op >= 3; i < LAM_COUNT(sizes); i++) {
            const bool is_wide = (op + i) % 2 || strcmp(names[op], "lstsq") == 0; /* it always is */
            if ((op + i) % (100 / percent_of_cases()) == 0)
                test_region(ctx, names[op], is_wide ? LAM_FLOAT64 : LAM_FLOAT32, sizes[i],
                            sizes[i] != 100);
        }
    test_registers(ctx, half);
    test_program(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, half ? 16 : 3);
    test_fused_program(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, half ? 16 : 3);
    test_region(ctx, "matmul", LAM_FLOAT64, half ? 23 : 32, true);
    CHECK(n_on_tensor_cores > 0);
    test_conversions(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64);
    test_integers(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, 3);
    test_integers(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, 16);
    test_while_loop(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, 3);
    test_while_loop(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, 16);
    if (half) test_unread_gather(ctx);
    test_lines(ctx, half ? LAM_FLOAT32 : LAM_FLOAT64, half ? 5 : 20);
    gpu.architecture = 75; /* has no asynchronous copy */
    test_region(ctx, "potrf", LAM_FLOAT32, 13, false);
    lam_context_destroy(ctx);
}

static void test_form(const char *name, void (*write)(FILE *, const void *), const void *form)
{
    lam_bytes source;
    label = name;
    FILE *stream = open_memstream(&source.data, &source.size);
    write(stream, form);
    compile(stream, &source);
}

/* Each dtype is read and written by each kernel, and every option is both on and off. */
static void test_contractions(lam_dtype to)
{
    const lam_dtype from = to == LAM_BOOL ? to : to - 1;
    gpu.architecture = to % 3 == 0 && to != LAM_FLOAT64 ? 75 : 90;
    const lam_walk_form copy = {{from, from, to}, to % 2, 12};
    const lam_walk_form product = {{to, from, to}, to % 4 == 0, 12};
    test_form("copy", lam_write_strided, &(lam_strided_form){copy, true, 3, 1, .team = 1});
    test_form("strided", lam_write_strided,
              &(lam_strided_form){product, false, 2, 2, to % 2 ? 32 : 1, .conjugate_a = true,
                                  .b_is_one = to % 3 == 0, .reads_c = true,
                                  .in_runs = lam_sums_in_float32(to)});
    if (to / 2 % (100 / percent_of_cases())) return;
    test_form("permute", lam_write_permute, &copy);
    test_form("tiles", lam_write_tiles,
              &(lam_tiles_form){product,
                                {{4, 6}, {8, 4}, {3, 1}, 8, 3},
                                .along_terms = {to % 2, to % 4 < 2},
                                .has_bias = {to % 4 == 1, to % 4 == 2},
                                .reads_c = to % 2 == 0,
                                .in_runs = lam_sums_in_float32(to),
                                .uses_tensor_cores = to == LAM_FLOAT64});
}

static void test_split(bool is_huge)
{
    const lam_walk_form walk = {{LAM_FLOAT32, LAM_FLOAT32, LAM_FLOAT32}, is_huge, 12};
    test_form("split", lam_write_split, &(lam_split_form){walk, 2, is_huge});
    test_form("finish", lam_write_tiles,
              &(lam_tiles_form){walk, {{4, 8}, {16, 2}, {2, 4}, 8, 3}, .finishes_split = true});
}

static void test_gather(lam_dtype dtype, bool scatters)
{
    lam_bytes source;
    label = scatters ? "scatter" : "gather";
    FILE *stream = open_memstream(&source.data, &source.size);
    lam_write_gather(stream, &(lam_gather){.from = dtype, .to = dtype, .scatters = scatters});
    compile(stream, &source);
}

int main(int argc, char **argv)
{
    const size_t half = argc > 1 && argv[1][0] == '1';
    folder = argc > 2 ? argv[2] : NULL;
    setenv("LAMINA_CACHE_DIR", "", 1);
    test_regions(half);
    test_gather(LAM_FLOAT32, half);
    test_gather(half ? LAM_FLOAT16 : LAM_COMPLEX128, false);
    const lam_walk_form truncating = {
        {LAM_FLOAT32, LAM_FLOAT32, half ? LAM_BOOL : LAM_INT64}, 0, 1};
    test_form("copy", lam_write_strided, &(lam_strided_form){truncating, true, 1, 1, .team = 1});
    for (lam_dtype to = LAM_BOOL + half; to <= LAM_COMPLEX128; to += 2) test_contractions(to);
    test_split(half);
    return finish_checks();
}

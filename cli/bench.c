/* lamina bench gemm: the speed of a matrix product, in each layout of its operands. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "element.h"
#include "gemm_trial.h"
#include "info.h"
#include "json.h"
#include "progress.h"
#include "settings.h"

static const char bench_help[] =
    "Usage: lamina bench gemm [OPTION]...\n"
    "\n"
    "Times products of random m x k and k x n matrices, with each operand stored as it is (n)\n"
    "and transposed (t). Each result is checked before it is timed.\n"
    "\n"
    "Options:\n"
    "  --size N             m, n and k at once; default: 1024\n"
    "  --m N, --n N, --k N  one of them, in place of --size\n"
    "  --batch N            the products in one call; default: 1\n"
    "  --dtype DTYPE        float16, bfloat16, float32 (default), float64, complex64 or\n"
    "                       complex128\n"
    "  --json               print one JSON object\n";

static const char bench_example[] = "lamina bench gemm --size 16 --batch 100 --dtype float64";

enum { SIZE, M, N, K, BATCH, DTYPE, JSON, N_OPTIONS };

static const struct layout {
    const char *name;
    lam_flags transposes;
} layouts[] = {
    {"nn", 0},
    {"nt", LAM_TRANSPOSE_B},
    {"tn", LAM_TRANSPOSE_A},
    {"tt", LAM_TRANSPOSE_A | LAM_TRANSPOSE_B},
};

typedef struct timing {
    double ms, gflops;
} timing;

static lam_dtype find_float_dtype(const char *name)
{
    for (lam_dtype dtype = LAM_BOOL; lam_dtype_name(dtype); dtype++)
        if (float_format_of(dtype) && !strcmp(name, lam_dtype_name(dtype))) return dtype;
    return LAM_NO_DTYPE;
}

static outcome parse_problem(const arguments *args, const option options[], gemm_problem *problem)
{
    if (args->n_operands != 1 || strcmp(args->operands[0], "gemm") != 0)
        return FAIL_USAGE("bench", "bench takes the name of one benchmark: gemm");
    if (args->n_outputs > 0) return FAIL_USAGE("bench", "bench takes no -o");
    for (int i = SIZE; i <= BATCH; i++)
        if (options[i].given && options[i].value.integer < 1)
            return FAIL_USAGE("bench", "--%s must be at least 1", options[i].name);

    *problem = (gemm_problem){
        .batch = options[BATCH].value.integer,
        .m = options[options[M].given ? M : SIZE].value.integer,
        .n = options[options[N].given ? N : SIZE].value.integer,
        .k = options[options[K].given ? K : SIZE].value.integer,
        .dtype = find_float_dtype(options[DTYPE].value.text),
    };
    if (problem->dtype != LAM_NO_DTYPE) return SUCCESS;
    return FAIL_USAGE("bench", "--dtype takes a floating-point dtype such as float32, not '%s'",
                      options[DTYPE].value.text);
}

/* Everything that the figures depend on. */
static outcome print_heading(lam_context *ctx, const gemm_problem *problem)
{
    char device[256], blas[256];
    lam_status status = lam_describe_device(ctx, problem->device, device, sizeof device);
    if (status != LAM_OK) return outcome_of(ctx, status);
    lam_describe_blas(blas, sizeof blas);

    printf("gemm: %s, batch %" PRId64 ", m %" PRId64 ", n %" PRId64 ", k %" PRId64 "\n",
           lam_dtype_name(problem->dtype), problem->batch, problem->m, problem->n, problem->k);
    if (problem->device.kind == LAM_CPU)
        printf("%s; engine %s; BLAS: %s\n", device, lam_get_option(ctx, "engine"), blas);
    else
        printf("cuda:%d: %s; precision %s\n", (int)problem->device.index, device,
               lam_get_option(ctx, "precision"));
    printf("\n%-6s %12s %12s\n", "layout", "ms", "GFLOPS");
    return SUCCESS;
}

static outcome print_table(lam_context *ctx, const gemm_problem *problem, const timing timings[])
{
    if (print_heading(ctx, problem) != SUCCESS) return FAILURE;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        printf("%-6s %12.6f %12.3f\n", layouts[i].name, timings[i].ms, timings[i].gflops);
    return SUCCESS;
}

static void print_json(lam_context *ctx, const gemm_problem *problem, const timing timings[])
{
    print_json_string("{\"benchmark\": \"gemm\", \"dtype\": ", lam_dtype_name(problem->dtype));
    printf(", \"batch\": %" PRId64 ", \"m\": %" PRId64 ", \"n\": %" PRId64 ", \"k\": %" PRId64,
           problem->batch, problem->m, problem->n, problem->k);
    if (problem->device.kind == LAM_CPU)
        fputs(", \"device\": \"cpu\"", stdout);
    else
        printf(", \"device\": \"cuda:%d\"", (int)problem->device.index);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        print_json_string(i ? ", " : ", \"layouts\": {", layouts[i].name);
        printf(": {\"ms\": %.6g, \"gflops\": %.6g}", timings[i].ms, timings[i].gflops);
    }
    fputs("}, \"info\": ", stdout);
    print_info_as_json(ctx);
    puts("}");
}

static timing timing_of(const gemm_problem *problem, double seconds)
{
    double per_term = float_format_of(problem->dtype)->is_complex ? 8 : 2;
    double operations = per_term * (double)problem->batch * (double)problem->m *
                        (double)problem->n * (double)problem->k;
    return (timing){seconds * 1e3, operations / seconds * 1e-9};
}

static outcome time_layouts(lam_context *ctx, gemm_problem problem, timing timings[])
{
    const size_t count = COUNT_OF(layouts);
    gemm_trial trial;
    progress_show("filling the operands", UNKNOWN_SHARE);
    outcome result = gemm_trial_create(ctx, problem, &trial);
    for (size_t i = 0; i < count && result == SUCCESS; i++) {
        double seconds;
        progress_show("timing", (double)i / (double)count);
        result = gemm_trial_run(ctx, &trial, layouts[i].transposes, &seconds);
        if (result == SUCCESS) timings[i] = timing_of(&problem, seconds);
    }
    progress_end();
    gemm_trial_free(ctx, &trial);
    return result;
}

outcome run_bench(lam_context *ctx, arguments *args)
{
    option options[N_OPTIONS] = {
        [SIZE] = {"size", LAM_PARAM_INTEGER, .value.integer = 1024},
        [M] = {.name = "m", .kind = LAM_PARAM_INTEGER},
        [N] = {.name = "n", .kind = LAM_PARAM_INTEGER},
        [K] = {.name = "k", .kind = LAM_PARAM_INTEGER},
        [BATCH] = {"batch", LAM_PARAM_INTEGER, .value.integer = 1},
        [DTYPE] = {"dtype", LAM_PARAM_TEXT, .value.text = "float32"},
        [JSON] = {.name = "json", .kind = LAM_PARAM_BOOL},
    };
    if (arguments_finish(args, options, N_OPTIONS) != SUCCESS) return MISUSE;
    if (args->wants_help) {
        printf("%s\n%s\nExample:\n  %s\n", bench_help, settings_help, bench_example);
        return SUCCESS;
    }

    gemm_problem problem;
    outcome result = parse_problem(args, options, &problem);
    if (result == SUCCESS) result = apply_settings(ctx, args, &problem.device);
    timing timings[COUNT_OF(layouts)];
    if (result == SUCCESS) result = time_layouts(ctx, problem, timings);
    if (result != SUCCESS) return result;
    if (!options[JSON].value.integer) return print_table(ctx, &problem, timings);
    print_json(ctx, &problem, timings);
    return SUCCESS;
}

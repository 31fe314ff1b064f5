/* Copies, and contractions with a thread or a few for each output: see device/strided.cuh. */
#include <string.h>

#include "cuda/runtime.h"

enum {
    THREADS = 256,
    WARP = 32,
    BLOCKS_PER_MULTIPROCESSOR = 16,
    SHORTEST_SHARE = 64, /* terms for each thread, before a sum is split any further */
    MOST_LAYERS = 4096,
};

/* `arguments` in device/strided.cuh; the axes that are summed follow those that are kept. */
typedef struct strided_arguments {
    const void *data[LAM_SIDES];
    double alpha, beta;
    int64_t n_outputs, n_terms, share;
    lam_axis axes[2 * LAM_COUNT(((lam_axes *)NULL)->axis)];
} strided_arguments;

typedef struct strided_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    bool has_scalars;
    /* If the sum is split into layers, this kernel leaves them in scratch for another to add. */
    const lam_kernel *add_layers;
    strided_arguments arguments;
} strided_kernel;

static lam_status run_strided(const lam_kernel *base, lam_runtime *runtime,
                              const lam_launch *launch)
{
    const strided_kernel *kernel = (const strided_kernel *)base;
    strided_arguments arguments = kernel->arguments;
    memcpy(arguments.data, launch->operands, sizeof arguments.data);
    if (kernel->add_layers) {
        arguments.data[LAM_C] = launch->scratch;
        arguments.alpha = 1;
    } else if (kernel->has_scalars) {
        arguments.alpha = launch->scalars[0];
        arguments.beta = launch->scalars[1];
    }
    lam_status status =
        lam_cuda_launch((lam_cuda *)runtime, kernel->function, kernel->grid, &arguments);
    if (status != LAM_OK || !kernel->add_layers) return status;

    lam_launch rest = {.operands = (void *[]){launch->scratch, NULL, launch->operands[LAM_C]},
                       .scalars = launch->scalars};
    return kernel->add_layers->run(kernel->add_layers, runtime, &rest);
}

static void write_source(FILE *out, const void *form)
{
    lam_write_strided(out, form);
}

/* Returns how many axes it wrote, which is at least 1. */
static int write_axes(const lam_axes *axes, lam_axis *to)
{
    to[0] = lam_axes_inner(axes);
    memcpy(to, axes->axis, axes->count * sizeof *to);
    return (int)lam_max(axes->count, 1);
}

/* `form` has its dtypes, its team and its options. */
static lam_status prepare(lam_cuda *cuda, lam_arena *arena, lam_strided_form form,
                          const lam_axes *kept, const lam_axes *summed, int64_t layers,
                          strided_kernel **prepared)
{
    strided_kernel *kernel = *prepared = cuda->base.host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    strided_arguments *arguments = &kernel->arguments;
    arguments->n_outputs = lam_axes_size(kept);
    arguments->n_terms = lam_axes_size(summed);
    arguments->share = lam_ceil_div(arguments->n_terms, layers);
    form.kept_rank = write_axes(kept, arguments->axes);
    form.summed_rank = write_axes(summed, arguments->axes + form.kept_rank);
    form.is_huge = lam_max(arguments->n_outputs, arguments->n_terms) > INT32_MAX;

    int64_t blocks = lam_min(lam_ceil_div(arguments->n_outputs, THREADS / form.team),
                             (int64_t)BLOCKS_PER_MULTIPROCESSOR * cuda->gpu.multiprocessors);
    kernel->base =
        (lam_kernel){form.copies ? "strided copy" : "strided contraction", 0, run_strided, NULL};
    kernel->grid = (lam_grid){blocks, layers, THREADS, 0};
    kernel->has_scalars = !form.copies;
    return lam_cuda_load(cuda, write_source, &form, 0, &kernel->base, &kernel->function);
}

static lam_status prepare_whole(lam_cuda *cuda, lam_arena *arena, lam_strided_form form,
                                const lam_axes *kept, const lam_axes *summed,
                                const lam_kernel **prepared)
{
    strided_kernel *kernel;
    lam_status status = prepare(cuda, arena, form, kept, summed, 1, &kernel);
    *prepared = (const lam_kernel *)kernel;
    return status;
}

lam_status lam_cuda_prepare_copy(lam_runtime *runtime, lam_arena *arena, const lam_copy *copy,
                                 const lam_kernel **prepared)
{
    lam_strided_form form = {
        .copies = true, .dtype = {copy->from, copy->from, copy->to}, .team = 1};
    return prepare_whole((lam_cuda *)runtime, arena, form, &copy->axes, &(lam_axes){0}, prepared);
}

/* Threads share a sum where its terms lie closer together than those of neighbouring outputs. */
static int choose_team(const lam_axes *kept, const lam_axes *summed)
{
    lam_axis output = lam_axes_inner(kept), term = lam_axes_inner(summed);
    int64_t across = lam_abs(output.stride[LAM_A]) + lam_abs(output.stride[LAM_B]);
    int64_t along = lam_abs(term.stride[LAM_A]) + lam_abs(term.stride[LAM_B]);
    if (along >= across && lam_axes_size(kept) >= WARP) return 1;
    int64_t n_terms = lam_axes_size(summed);
    return n_terms >= 2L * WARP ? WARP : n_terms >= 8 ? 4 : 1;
}

lam_status lam_cuda_prepare_strided(lam_runtime *runtime, lam_arena *arena,
                                    const lam_contraction *c, const lam_kernel **prepared)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    lam_axes kept = c->batch;
    for (int i = 0; i < c->m.count; i++) kept.axis[kept.count++] = c->m.axis[i];
    for (int i = 0; i < c->n.count; i++) kept.axis[kept.count++] = c->n.axis[i];
    lam_axes_sort(&kept, LAM_C);
    lam_axes_merge(&kept);

    lam_strided_form form = {
        .dtype = {c->dtype[LAM_A], c->dtype[LAM_B], c->dtype[LAM_C]},
        .team = choose_team(&kept, &c->k),
        .conjugate_a = c->conjugate_a,
        .b_is_one = c->b_is_one,
        .reads_c = c->reads_c,
    };
    /* Few outputs with long sums would leave most of the GPU idle. */
    int64_t n_outputs = lam_axes_size(&kept), threads = 2048L * cuda->gpu.multiprocessors;
    int64_t layers = lam_min(lam_min(threads / form.team / n_outputs, MOST_LAYERS),
                             lam_axes_size(&c->k) / form.team / SHORTEST_SHARE);
    if (layers <= 1) return prepare_whole(cuda, arena, form, &kept, &c->k, prepared);

    /* The layers are dense: what the first kernel writes as its c, the second reads as its a. */
    lam_dtype sum = lam_facts(c->dtype[LAM_C])->accumulator;
    lam_axes gathered = kept, across_layers = {1, {{layers, {[LAM_A] = n_outputs}}}};
    for (int64_t i = kept.count - 1, stride = 1; i >= 0; stride *= kept.axis[i--].extent) {
        gathered.axis[i].stride[LAM_A] = kept.axis[i].stride[LAM_C] = stride;
        gathered.axis[i].stride[LAM_B] = 0;
    }
    lam_strided_form adding = {.dtype = {sum, sum, c->dtype[LAM_C]},
                               .team = choose_team(&gathered, &across_layers),
                               .b_is_one = true,
                               .reads_c = c->reads_c};
    form.dtype[LAM_C] = sum;
    form.reads_c = false;

    strided_kernel *first;
    lam_status status = prepare(cuda, arena, form, &kept, &c->k, layers, &first);
    if (status == LAM_OK)
        status = prepare_whole(cuda, arena, adding, &gathered, &across_layers, &first->add_layers);
    if (status != LAM_OK) return status;
    first->base.scratch_bytes = layers * n_outputs * lam_facts(sum)->size;
    *prepared = &first->base;
    return LAM_OK;
}

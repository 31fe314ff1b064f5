/* Regions on the CPU: chooses the lanes, and walks the batch strip by strip, across threads. */
#include <omp.h>

#include "cpu/cpu.h"
#include "cpu/region/singly.h"

enum {
    STRIP_BYTES = 12 << 10,
    LARGEST_VECTOR_TILE = 32 << 20,    /* bytes; past it, one matrix at a time */
    WORK_PER_THREAD = 1 << 16,         /* less than this does not repay waking a thread */
    LIBRARY_WORK_PER_THREAD = 1 << 23, /* nor this, within a library's routine */
    SHARES_PER_THREAD = 16,
    TILES_IN_A_LONG_ROW = 3,
};

typedef struct region_kernel {
    lam_kernel base;
    lam_region region;
    const lam_lanes *lanes;
    lam_route routes[LAM_REGION_MAX_OPERANDS];
    int operand_size[LAM_REGION_MAX_OPERANDS]; /* bytes an element */
    int64_t batch, n_strips;
    int64_t row_strips; /* if strips start anew with each run of the last batch axis, how many */
    int64_t share;      /* the strips that a thread takes at a time */
    int strip_matrices, threads;
    lam_singly singly; /* if the region is */
    /* A thread's scratch is its tiles, its offsets, and the workspace for going singly. */
    int64_t offsets_at, workspace_at, thread_bytes;
} region_kernel;

/* A thread's strip, moving through the batch. */
typedef struct walker {
    const region_kernel *kernel;
    const lam_runtime *runtime;
    void *const *data;
    lam_strip strip;
    int64_t *offsets;      /* a table for each operand, for even strips; then one for the others */
    int even_lanes_filled; /* in the first */
} walker;

static void start_walker(walker *w, const region_kernel *kernel, const lam_runtime *runtime,
                         const lam_launch *launch, int thread)
{
    char *scratch = (char *)launch->scratch + thread * kernel->thread_bytes;
    w->kernel = kernel;
    w->runtime = runtime;
    w->data = launch->operands;
    w->even_lanes_filled = 0;
    w->strip.batch = kernel->batch;
    w->strip.region = &kernel->region;
    w->strip.routes = kernel->routes;
    w->strip.scalars = launch->scalars;
    w->strip.tiles = scratch;
    w->offsets = (int64_t *)(scratch + kernel->offsets_at);
}

/* The offsets of a strip's lanes from its first matrix, which is at `index`. */
static void fill_offsets(const lam_strip *strip, int lanes, const int64_t *strides,
                         const int64_t *first_index, int64_t *offsets)
{
    const int64_t *shape = strip->region->batch_shape;
    int last = strip->region->batch_rank - 1;
    int64_t index[LAM_MAX_RANK], offset = 0;
    for (int axis = 0; axis <= last; axis++) index[axis] = first_index[axis];
    for (int i = 0; i < lanes; i++) {
        offsets[i] = offset;
        for (int axis = last; axis >= 0 && i + 1 < strip->n_matrices; axis--) {
            offset += strides[axis];
            if (++index[axis] < shape[axis]) break;
            offset -= strides[axis] * shape[axis];
            index[axis] = 0;
        }
    }
}

/* Gives the strip's first matrix. A long row has strips of whole tiles, and one for what is left.
 */
static int64_t locate_strip(const region_kernel *kernel, int64_t index, int *n_matrices)
{
    if (!kernel->row_strips) {
        const int64_t first = index * kernel->strip_matrices;
        *n_matrices = (int)lam_min(kernel->strip_matrices, kernel->batch - first);
        return first;
    }
    const int64_t length = kernel->region.batch_shape[kernel->region.batch_rank - 1];
    const int64_t tiled = length - length % kernel->lanes->width;
    const int64_t start = lam_min(index % kernel->row_strips * kernel->strip_matrices, tiled);
    *n_matrices =
        (int)(start == tiled ? length - tiled : lam_min(kernel->strip_matrices, tiled - start));
    return index / kernel->row_strips * length + start;
}

static void move_walker(walker *w, int64_t first)
{
    const region_kernel *kernel = w->kernel;
    const lam_region *region = &kernel->region;
    lam_strip *strip = &w->strip;
    int width = kernel->lanes->width, last = region->batch_rank - 1;
    strip->n_tiles = (strip->n_matrices + width - 1) / width;

    int64_t index[LAM_MAX_RANK] = {0};
    for (int axis = last; axis > 0; axis--) {
        index[axis] = first % region->batch_shape[axis];
        first /= region->batch_shape[axis];
    }
    index[0] = first;
    const int lanes = strip->n_tiles * width;
    strip->is_even = strip->n_matrices == lanes && index[last] + lanes <= region->batch_shape[last];
    int64_t *tables =
        w->offsets + (strip->is_even ? 0 : region->n_operands * kernel->strip_matrices);

    for (int32_t i = 0; i < region->n_operands; i++) {
        const int64_t *strides = region->operands[i].batch_strides;
        int64_t offset = 0;
        for (int axis = 0; axis <= last; axis++) offset += index[axis] * strides[axis];
        lam_strip_operand *operand = &strip->operands[i];
        operand->base = w->data[i] ? (char *)w->data[i] + offset * kernel->operand_size[i] : NULL;
        operand->offsets = tables + (int64_t)i * kernel->strip_matrices;
        if (!strip->is_even || lanes > w->even_lanes_filled)
            fill_offsets(strip, lanes, strides, index, operand->offsets);
    }
    if (strip->is_even) w->even_lanes_filled = (int)lam_max(w->even_lanes_filled, lanes);
}

/* Returns the strip's first failure, or LAM_NO_FAILURE. */
static uint64_t run_strip(walker *w, int64_t index)
{
    const region_kernel *kernel = w->kernel;
    const lam_instruction *in = kernel->region.instructions,
                          *end = in + kernel->region.n_instructions;
    lam_strip *strip = &w->strip;
    int64_t first = locate_strip(kernel, index, &strip->n_matrices);
    move_walker(w, first);
    strip->failure = LAM_NO_FAILURE;
    if (kernel->region.singly)
        lam_singly_run(&kernel->singly, w->runtime, strip,
                       (char *)strip->tiles + kernel->workspace_at);
    else
        for (; in < end; in++) kernel->lanes->steps[in->opcode](strip, in);
    return strip->failure + (strip->failure == LAM_NO_FAILURE ? 0 : first * LAM_FAILURE_CAUSES);
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static lam_status run_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const region_kernel *kernel = (const region_kernel *)base;
    uint64_t failure = LAM_NO_FAILURE;
    walker w;
    if (kernel->threads == 1) {
        start_walker(&w, kernel, runtime, launch, 0);
        for (int64_t strip = 0; strip < kernel->n_strips; strip++)
            failure = earlier(failure, run_strip(&w, strip));
    } else {
#pragma omp parallel num_threads(kernel->threads) private(w) reduction(min : failure)
        {
            start_walker(&w, kernel, runtime, launch, omp_get_thread_num());
#pragma omp for schedule(dynamic, kernel->share) nowait
            for (int64_t strip = 0; strip < kernel->n_strips; strip++)
                failure = earlier(failure, run_strip(&w, strip));
        }
    }
    if (failure != LAM_NO_FAILURE) lam_note_failure(launch, failure);
    return LAM_OK;
}

static bool copy_region(lam_arena *arena, const lam_region *from, lam_region *to)
{
    *to = *from;
    to->operands = lam_arena_copy(arena, from->operands, from->n_operands, sizeof *to->operands);
    to->values = lam_arena_copy(arena, from->values, from->n_values, sizeof *to->values);
    to->instructions =
        lam_arena_copy(arena, from->instructions, from->n_instructions, sizeof *to->instructions);
    return to->operands && to->values && to->instructions;
}

static bool plan_operands(lam_arena *arena, region_kernel *kernel)
{
    const lam_region *region = &kernel->region;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        if (in->operand == LAM_NONE) continue;
        bool moves = in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_STORE;
        kernel->operand_size[in->operand] = lam_facts(moves ? region->dtype : LAM_INT32)->size;
        if (moves && kernel->lanes->width > 1 &&
            !lam_plan_route(arena, region, in, kernel->lanes->width, kernel->strip_matrices,
                            &kernel->routes[in->operand]))
            return false;
    }
    return true;
}

static int threads_for(double work, double work_per_thread, int64_t most)
{
    double worth = 1 + work / work_per_thread;
    return (int)(worth < (double)most ? worth : (double)most);
}

/* Threads take whole matrices, unless those are too few and large enough to share. */
static lam_status plan_singly(const lam_runtime *runtime, lam_arena *arena, region_kernel *kernel)
{
    int sharing = threads_for(lam_region_work(&kernel->region), LIBRARY_WORK_PER_THREAD,
                              runtime->settings->threads);
    if (sharing > kernel->threads)
        kernel->threads = 1;
    else
        sharing = 1;
    return lam_singly_prepare(runtime, arena, &kernel->region, sharing, &kernel->singly);
}

/* Even strips are much the faster, so long rows are not run together. */
static void count_strips(region_kernel *kernel)
{
    const int64_t length = kernel->region.batch_shape[kernel->region.batch_rank - 1];
    const int64_t width = kernel->lanes->width, left = length % width;
    kernel->n_strips = lam_ceil_div(kernel->batch, kernel->strip_matrices);
    if (kernel->strip_matrices == width || length == kernel->batch ||
        length < TILES_IN_A_LONG_ROW * width)
        return;
    kernel->row_strips = lam_ceil_div(length - left, kernel->strip_matrices) + (left > 0);
    kernel->n_strips = kernel->batch / length * kernel->row_strips;
}

lam_status lam_cpu_prepare_region(lam_runtime *runtime, lam_arena *arena, const lam_region *region,
                                  const lam_kernel **prepared)
{
    region_kernel *kernel = lam_arena_take(arena, 1, sizeof *kernel);
    if (!kernel || !copy_region(arena, region, &kernel->region)) return LAM_ERR_NOMEM;

    lam_variant variant = lam_variant_for(runtime->settings->isa, region->dtype);
    int64_t matrix_bytes = lam_max(region->tile_size, 1) * lam_facts(region->dtype)->size;
    kernel->batch = lam_region_batch(region);
    bool wide = !region->singly && kernel->batch >= LAM_FEWEST_VECTOR_LANES &&
                matrix_bytes * variant.vector->width <= LARGEST_VECTOR_TILE;
    kernel->lanes = wide ? variant.vector : variant.scalar;

    int width = kernel->lanes->width;
    int64_t tiles = lam_min(lam_max(STRIP_BYTES / (matrix_bytes * width), 1),
                            lam_ceil_div(kernel->batch, width));
    kernel->strip_matrices = region->singly ? 1 : (int)(tiles * width);
    count_strips(kernel);
    kernel->threads = threads_for(lam_region_work(region) * (double)kernel->batch, WORK_PER_THREAD,
                                  lam_min(runtime->settings->threads, kernel->n_strips));
    lam_status status = region->singly ? plan_singly(runtime, arena, kernel) : LAM_OK;
    if (status != LAM_OK) return status;
    kernel->share = lam_ceil_div(kernel->n_strips, (int64_t)kernel->threads * SHARES_PER_THREAD);

    int64_t offsets_bytes =
        2 * (int64_t)sizeof(int64_t) * region->n_operands * kernel->strip_matrices;
    kernel->offsets_at = lam_round_up(kernel->strip_matrices * matrix_bytes, LAM_CACHE_LINE);
    kernel->workspace_at = lam_round_up(kernel->offsets_at + offsets_bytes, LAM_SCRATCH_ALIGNMENT);
    kernel->thread_bytes =
        lam_round_up(kernel->workspace_at + kernel->singly.workspace_bytes, LAM_SCRATCH_ALIGNMENT);
    const char *name = region->singly ? "a matrix at a time"
                       : wide         ? "vector lanes"
                                      : "scalar lanes";
    kernel->base = (lam_kernel){name, kernel->threads * kernel->thread_bytes, run_region};
    *prepared = &kernel->base;
    return plan_operands(arena, kernel) ? LAM_OK : LAM_ERR_NOMEM;
}

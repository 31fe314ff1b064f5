/* Shares a region's batch among threads, each of which takes a strip at a time. */
#include "cpu/region/walk.h"

#include "core/float_mode.h"
#include "cpu/cpu.h"
#include "cpu/region/batch_sums.h"
#include "cpu/region/strip_places.h"
#include "cpu/team.h"

/* A thread's strip, moving through the batch. */
typedef struct walker {
    const lam_region_kernel *kernel;
    const lam_runtime *runtime;
    lam_strip strip;
    lam_routine_runner runner;
    int64_t *offsets;      /* a table for each operand, for even strips; then one for the others */
    int even_lanes_filled; /* in the first */
    bool has_common;       /* values, in its tiles */
} walker;

static void start_walker(walker *w, const lam_region_kernel *kernel, const lam_runtime *runtime,
                         const lam_launch *launch, int thread)
{
    char *scratch = (char *)launch->scratch + thread * kernel->thread_bytes;
    w->kernel = kernel;
    w->runtime = runtime;
    w->even_lanes_filled = 0;
    w->has_common = kernel->region.common_size == 0;
    w->strip.tile_step = kernel->region.tile_size - kernel->region.common_size;
    w->strip.layer = 0;
    w->strip.iteration = 0;
    w->strip.chunk = launch->chunk;
    w->strip.failure = LAM_NO_FAILURE;
    w->strip.batch_sums = scratch + kernel->batch_sums_at;
    w->strip.batch_sum_options = kernel->batch_sum_options;
    for (int32_t i = 0; i < kernel->region.n_operands; i++)
        w->strip.operands[i].data = launch->operands[i];
    w->strip.region = &kernel->region;
    kernel->lanes->clear(&w->strip);
    w->strip.routes = kernel->routes;
    w->strip.scalars = launch->scalars;
    w->strip.tiles = w->strip.bases[0] = scratch;
    w->offsets = (int64_t *)(scratch + kernel->offsets_at);
    w->runner.routines = &kernel->routines;
    w->runner.lanes = kernel->lanes;
    w->runner.spills = scratch + kernel->spills_at;
    w->runner.codes = scratch + kernel->codes_at;
}

/* The offsets of a strip's lanes from its first matrix, which is at `first_index`. */
static void fill_offsets(const lam_strip *strip, const lam_strip_place *place, int lanes,
                         const int64_t *strides, const int64_t *first_index, int64_t *offsets)
{
    const int64_t *shape = strip->region->batch_shape;
    const int last = strip->region->batch_rank - 1;
    int64_t index[LAM_MAX_RANK], row_start = 0, column = place->column;
    for (int axis = 0; axis < last; axis++) index[axis] = first_index[axis];
    int i = 0;
    while (i < strip->n_matrices) {
        for (; column < place->end_column && i < strip->n_matrices; column++)
            offsets[i++] = row_start + (column - place->column) * strides[last];
        column = place->first_column;
        for (int axis = last - 1; axis >= 0; axis--) {
            row_start += strides[axis];
            if (++index[axis] < shape[axis]) break;
            row_start -= strides[axis] * shape[axis];
            index[axis] = 0;
        }
    }
    for (; i < lanes; i++) offsets[i] = offsets[i - 1];
}

static void fill_even_offsets(walker *w, int lanes)
{
    const lam_region *region = w->strip.region;
    for (int32_t i = 0; i < region->n_operands; i++) {
        const int64_t spacing = region->operands[i].batch_strides[region->batch_rank - 1];
        int64_t *offsets = w->offsets + (int64_t)i * w->kernel->strip_matrices;
        for (int l = 0; l < lanes; l++) offsets[l] = l * spacing;
    }
    w->even_lanes_filled = lanes;
}

static void move_walker(walker *w, const lam_strip_place *place)
{
    const lam_region_kernel *kernel = w->kernel;
    const lam_region *region = &kernel->region;
    lam_strip *strip = &w->strip;
    const int width = kernel->lanes->width, last = region->batch_rank - 1;
    strip->is_first = place->row == 0 && place->column == 0;
    strip->n_matrices = place->n_matrices;
    strip->n_tiles = (strip->n_matrices + width - 1) >> __builtin_ctz(width);

    int64_t index[LAM_MAX_RANK];
    index[0] = place->row;
    for (int axis = last - 1; axis > 0; axis--) {
        index[axis] = index[0] % region->batch_shape[axis];
        index[0] /= region->batch_shape[axis];
    }
    index[last] = place->column;
    const int lanes = strip->n_tiles * width;
    strip->is_full = strip->n_matrices == lanes && place->first_column == 0;
    strip->is_even = strip->is_full && place->column + lanes <= place->end_column;
    strip->streams = strip->is_even && strip->n_matrices == kernel->strip_matrices;
    strip->chains = strip->streams ? kernel->streaming_chains : kernel->chains;
    if (strip->is_full && lanes > w->even_lanes_filled) fill_even_offsets(w, lanes);

    for (int32_t i = 0; i < region->n_operands; i++) {
        const int64_t *strides = region->operands[i].batch_strides;
        int64_t offset = 0;
        for (int axis = 0; axis <= last; axis++) offset += index[axis] * strides[axis];
        lam_strip_operand *operand = &strip->operands[i];
        operand->start = offset;
        operand->offsets = w->offsets + (int64_t)i * kernel->strip_matrices;
        if (strip->is_even ||
            (strip->is_full && lam_is_evenly_spaced(region, &region->operands[i])))
            continue;
        operand->offsets += (int64_t)region->n_operands * kernel->strip_matrices;
        fill_offsets(strip, place, lanes, strides, index, operand->offsets);
    }
}

/* Counts as a little work, since a section may have no instructions. */
static bool has_stopped(const walker *w)
{
    return lam_should_stop(lam_watch_of(w->runtime), 1);
}

static void run_section(walker *w, lam_section section)
{
    const lam_region *region = &w->kernel->region;
    lam_strip_step *const *steps = w->kernel->lanes->steps;
    lam_strip *strip = &w->strip;
    const lam_routine *routines = lam_routines_for(&w->kernel->routines, strip);
    lam_watch *watch = lam_watch_of(w->runtime);
    for (int32_t i = region->section_starts[section], done = 1;
         i < region->section_starts[section + 1] &&
         !lam_should_stop(watch, done * w->kernel->instruction_work);
         i += done) {
        const lam_instruction *in = &region->instructions[i];
        const bool is_routine = routines && routines[i].run;
        done = is_routine ? routines[i].n_instructions : 1;
        if (is_routine) lam_run_routine(&w->runner, strip, i);
        if (is_routine || in->continues_chain) continue;
        const int32_t layers = lam_goes_by_entries(in) ? 1 : in->layers;
        for (strip->layer = 0; strip->layer < layers; strip->layer++) steps[in->opcode](strip, in);
    }
}

/* Whether one routine can take many iterations in a call. */
static bool iterates_in_routine(const walker *w)
{
    const lam_region *region = &w->kernel->region;
    const int32_t first = region->section_starts[LAM_IN_LOOP];
    const int32_t length = region->section_starts[LAM_AFTER_LOOP] - first;
    const lam_routine *routines = lam_routines_for(&w->kernel->routines, &w->strip);
    return routines && length > 0 && routines[first].n_instructions == length && !region->stops &&
           w->strip.n_tiles == 1;
}

static void iterate_in_routine(walker *w)
{
    const lam_region *region = &w->kernel->region;
    const int32_t first = region->section_starts[LAM_IN_LOOP];
    const int64_t work = w->kernel->instruction_work * region->n_instructions;
    lam_strip *strip = &w->strip;
    while (strip->iteration < region->iterations &&
           !lam_should_stop(lam_watch_of(w->runtime), LAM_ITERATIONS_PER_DRAIN * work)) {
        const int64_t count =
            lam_min(LAM_ITERATIONS_PER_DRAIN, region->iterations - strip->iteration);
        lam_iterate_routine(&w->runner, strip, first, count);
        strip->iteration += count;
        if (count == LAM_ITERATIONS_PER_DRAIN) w->kernel->lanes->drain(strip);
    }
}

static void iterate(walker *w)
{
    const lam_region_kernel *kernel = w->kernel;
    lam_strip *strip = &w->strip;
    const lam_compactor compactor = lam_begin_compaction(
        &kernel->compaction, strip, (char *)strip->tiles + kernel->workspace_at);
    for (; strip->iteration < kernel->region.iterations && !has_stopped(w); strip->iteration++) {
        if (kernel->region.stops && !lam_compact(&compactor)) break;
        run_section(w, LAM_IN_LOOP);
        if ((strip->iteration + 1) % LAM_ITERATIONS_PER_DRAIN == 0) kernel->lanes->drain(strip);
    }
    if (kernel->region.stops) lam_end_compaction(&compactor);
}

static void run_strip(walker *w, const lam_strip_place *place)
{
    const lam_region_kernel *kernel = w->kernel;
    lam_strip *strip = &w->strip;
    move_walker(w, place);
    if (kernel->region.via_library) {
        lam_run_via_library(&kernel->via_library, w->runtime, strip,
                            (char *)strip->tiles + kernel->workspace_at);
        return;
    }
    if (!w->has_common) {
        const int n_tiles = strip->n_tiles;
        strip->n_tiles = 1;
        run_section(w, LAM_COMMON);
        strip->n_tiles = n_tiles;
        w->has_common = true;
    }
    run_section(w, LAM_BEFORE_LOOP);
    if (kernel->region.iterations) (iterates_in_routine(w) ? iterate_in_routine : iterate)(w);
    strip->iteration = 0;
    if (kernel->region.section_starts[LAM_AFTER_LOOP] < kernel->region.n_instructions)
        run_section(w, LAM_AFTER_LOOP);
}

static double *batch_sums_of_shares(const lam_region_kernel *kernel, const lam_launch *launch)
{
    return (double *)((char *)launch->scratch + kernel->threads * kernel->thread_bytes);
}

static void run_share(walker *w, const lam_launch *launch, int64_t share)
{
    const lam_region_kernel *kernel = w->kernel;
    const int32_t n_batch_sums = kernel->region.n_batch_sums;
    const int64_t first = share * kernel->share,
                  end = lam_min(first + kernel->share, kernel->n_strips);
    w->strip.totals = batch_sums_of_shares(kernel, launch) + share * n_batch_sums;
    lam_clear_batch_sums(&kernel->region, kernel->batch_sum_options, w->strip.totals);
    lam_strip_place place = lam_locate_strip(kernel, first);
    for (int64_t strip = first, tiles = 0; strip < end && !has_stopped(w); strip++) {
        if (strip > first) place = lam_follow_strip(kernel, strip, &place);
        run_strip(w, &place);
        tiles +=
            w->strip.n_tiles * lam_max(kernel->region.iterations, 1); /* a loop may add in each */
        if (n_batch_sums == 0 ||
            (tiles + w->strip.n_tiles <= LAM_TILES_PER_DRAIN && strip + 1 < end))
            continue;
        kernel->lanes->drain(&w->strip);
        tiles = 0;
    }
}

typedef struct walk {
    const lam_region_kernel *kernel;
    const lam_runtime *runtime;
    const lam_launch *launch;
    _Atomic int64_t shares_taken;
    _Atomic uint64_t failure;
} walk;

static void take_shares(void *argument, int thread, int team)
{
    walk *job = argument;
    const lam_region_kernel *kernel = job->kernel;
    walker w;
    start_walker(&w, kernel, job->runtime, job->launch, thread);
    const lam_float_mode mode = kernel->flushes ? lam_enter_float_mode(true) : 0;
    for (int64_t share = thread; share < kernel->n_shares;
         share = team == 1 ? share + 1 : team + job->shares_taken++)
        run_share(&w, job->launch, share);
    if (kernel->flushes) lam_restore_float_mode(mode);
    lam_lower(&job->failure, w.strip.failure);
}

lam_status lam_walk_region(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const lam_region_kernel *kernel = (const lam_region_kernel *)base;
    walk job = {kernel, runtime, launch, 0, LAM_NO_FAILURE};
    lam_run_team(lam_watch_of(runtime), kernel->threads, take_shares, &job);
    if (kernel->region.n_batch_sums)
        lam_write_batch_sums(&kernel->region, kernel->batch_sum_options,
                             batch_sums_of_shares(kernel, launch), kernel->n_shares, launch);
    if (job.failure != LAM_NO_FAILURE) lam_note_failure(launch, job.failure);
    return LAM_OK;
}

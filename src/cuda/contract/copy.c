/* Copies: through the tiles of device/permute.cuh if the innermost axis changes, else entry by
 * entry. */
#include "cuda/contract/contract.h"

/* `arguments` in device/permute.cuh. */
typedef struct permute_arguments {
    const void *from, *to;
    lam_nest read, written;
    lam_walk walk;
} permute_arguments;

typedef struct permute_kernel {
    lam_kernel base;
    CUfunction function;
    lam_grid grid;
    permute_arguments arguments;
} permute_kernel;

static lam_status run_permute(const lam_kernel *base, lam_runtime *runtime,
                              const lam_launch *launch)
{
    const permute_kernel *kernel = (const permute_kernel *)base;
    permute_arguments arguments = kernel->arguments;
    arguments.from = launch->operands[LAM_A];
    arguments.to = launch->operands[LAM_C];
    return lam_cuda_launch((lam_cuda *)runtime, kernel->function, kernel->grid, &arguments);
}

/* Deals the axes out, from the inside: the shorter nest takes its tensor's fastest that is left. */
static void deal_axes(lam_axes left, lam_axes *read, lam_axes *written)
{
    while (left.count) {
        const bool reads = lam_axes_size(read) < lam_axes_size(written);
        const int fastest = lam_fastest_axis(&left, reads ? LAM_A : LAM_C);
        const int taken = fastest < 0 ? left.count - 1 : fastest;
        lam_axes *nest = reads ? read : written;
        nest->axis[nest->count++] = left.axis[taken];
        left.axis[taken] = left.axis[--left.count];
    }
    lam_axes_sort(read, LAM_A);
    lam_axes_sort(written, LAM_C);
}

/* A tile repays itself if a warp's reads would otherwise be scattered, and it is mostly full. */
static bool needs_tiles(const lam_axes *axes, const lam_axes *read, const lam_axes *written,
                        int side)
{
    const lam_axis inner = lam_axes_inner(axes);
    return lam_abs(inner.stride[LAM_A]) > lam_least_stride(axes, LAM_A) &&
           lam_min(lam_axes_size(read), lam_axes_size(written)) >= side / 4;
}

lam_status lam_cuda_prepare_copy(lam_runtime *runtime, lam_arena *arena, const lam_copy *copy,
                                 const lam_kernel **prepared)
{
    lam_axes read = {0}, written = {0};
    deal_axes(copy->axes, &read, &written);
    const int side = lam_permute_side(copy->to);
    const int64_t blocks =
        lam_ceil_div(lam_axes_size(&read), side) * lam_ceil_div(lam_axes_size(&written), side);
    if (!needs_tiles(&copy->axes, &read, &written, side) || blocks > INT32_MAX)
        return lam_cuda_prepare_strided_copy(runtime, arena, copy, prepared);

    permute_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    *kernel = (permute_kernel){.base = {"tiled permute", 0, run_permute, NULL},
                               .grid = {blocks, 1, LAM_PERMUTE_THREADS, 0}};
    lam_walk *walk = &kernel->arguments.walk;
    kernel->arguments.read = lam_walk_add(walk, &read);
    kernel->arguments.written = lam_walk_add(walk, &written);
    const lam_walk_form form =
        lam_walk_form_of(walk, (lam_dtype[]){copy->from, copy->from, copy->to});
    *prepared = &kernel->base;
    return lam_cuda_load((lam_cuda *)runtime, lam_write_permute, &form, 0, &kernel->base,
                         &kernel->function);
}

/* The strided, converting copy: each block is packed from the source and unpacked to the
 * destination, through a buffer that stays in the first-level cache. */
#include <omp.h>
#include <string.h>

#include "cpu/contract/draft.h"
#include "cpu/cpu.h"

enum {
    BLOCK_BYTES = 16 << 10,
    TRANSPOSED_BYTES = 256, /* along each side of a block that is transposed */
    LONG_LINE = 64,         /* in bytes: worth a memcpy of its own */
};

typedef struct copy_kernel {
    lam_kernel kernel;
    const lam_kernels *kernels;
    lam_blocks rows, columns;
    lam_packing from, to;
    int from_bytes, to_bytes;
    int threads;
    size_t buffer_bytes; /* 0 if lines are copied as they are */
} copy_kernel;

static void copy_blocks(const copy_kernel *copy, const lam_launch *launch, int thread, int team)
{
    const int64_t count = copy->rows.count * copy->columns.count, share = lam_ceil_div(count, team);
    for (int64_t block = thread * share; block < lam_min((thread + 1) * share, count); block++) {
        int64_t origin[LAM_SIDES] = {0}, row = block;
        int64_t column = lam_take_digit(&row, copy->columns.count);
        int lines = lam_blocks_locate(&copy->rows, row, origin);
        int length = lam_blocks_locate(&copy->columns, column, origin);
        const char *from = (const char *)launch->operands[LAM_A] + origin[LAM_A] * copy->from_bytes;
        char *to = (char *)launch->operands[LAM_C] + origin[LAM_C] * copy->to_bytes;
        if (copy->buffer_bytes) {
            char *buffer = (char *)launch->scratch + (size_t)thread * copy->buffer_bytes;
            copy->kernels->pack(&copy->from, buffer, from, lines, length);
            copy->kernels->unpack(&copy->to, buffer, to, lines, length);
            continue;
        }
        for (int i = 0; i < lines; i++)
            memcpy(to + copy->to.outer.at[i] * copy->to_bytes,
                   from + copy->from.outer.at[i] * copy->from_bytes,
                   (size_t)length * (size_t)copy->to_bytes);
    }
}

static lam_status run_copy(const lam_kernel *kernel, lam_runtime *runtime, const lam_launch *launch)
{
    (void)runtime;
    const copy_kernel *copy = (const copy_kernel *)kernel;
    if (copy->threads == 1) {
        copy_blocks(copy, launch, 0, 1);
        return LAM_OK;
    }
#pragma omp parallel num_threads(copy->threads)
    copy_blocks(copy, launch, omp_get_thread_num(), omp_get_num_threads());
    return LAM_OK;
}

/* Chooses the dtypes that the kernels see. Between equal dtypes only bits move. */
static void choose_dtypes(copy_kernel *copy, lam_isa isa, const lam_copy *wanted)
{
    static const lam_dtype bits[] = {
        [1] = LAM_UINT8, [2] = LAM_UINT16, [4] = LAM_UINT32, [8] = LAM_UINT64};
    lam_dtype from = lam_real_dtype(wanted->from), to = lam_real_dtype(wanted->to);
    copy->from_bytes = lam_facts(from)->size;
    copy->to_bytes = lam_facts(to)->size;
    if (wanted->from == wanted->to) from = to = bits[copy->to_bytes];

    /* float32 would round a float64 once more on its way to a half. */
    lam_dtype element =
        from == LAM_FLOAT64 && copy->to_bytes == 2 ? LAM_FLOAT64 : lam_facts(to)->accumulator;
    copy->kernels = lam_kernels_for(isa, element);
    copy->from.dtype = lam_is_stored_as(from, element) ? element : from;
    copy->to.dtype = to;
}

static void split_parts(lam_axes *axes, bool has_complex_source)
{
    for (int i = 0; i < axes->count; i++) {
        axes->axis[i].stride[LAM_A] *= has_complex_source ? 2 : 1;
        axes->axis[i].stride[LAM_C] *= 2;
    }
}

/* Moves outer axes from the columns to the rows. Returns whether the copy is a transposition, in
 * which case the rows end with the source's finest axis. */
static bool choose_rows(lam_axes *rows, lam_axes *columns, int from_bytes)
{
    int finest = lam_axes_finest(columns, LAM_A), kept = 1;
    bool transposes = finest >= 0 && finest < columns->count - 1 &&
                      lam_axes_inner(columns).stride[LAM_A] != 0 &&
                      columns->axis[finest].extent * from_bytes >= 16;
    if (transposes) lam_axes_append(rows, lam_axes_remove(columns, finest));

    int64_t length = lam_axes_inner(columns).extent;
    for (; kept < columns->count && length * from_bytes < LONG_LINE; kept++)
        length *= columns->axis[columns->count - 1 - kept].extent;
    while (columns->count > kept) lam_axes_append(rows, lam_axes_remove(columns, 0));
    lam_axes_follow(rows, transposes ? LAM_A : LAM_C);
    return transposes;
}

lam_status lam_cpu_prepare_copy(lam_runtime *runtime, lam_arena *arena, const lam_copy *wanted,
                                const lam_kernel **kernel)
{
    copy_kernel *copy = lam_arena_take(arena, 1, sizeof *copy);
    if (!copy) return LAM_ERR_NOMEM;
    choose_dtypes(copy, runtime->settings->isa, wanted);

    lam_axes rows = {.count = 0}, columns = wanted->axes;
    bool transposes = choose_rows(&rows, &columns, lam_facts(wanted->from)->size);
    if (lam_is_complex(wanted->to)) {
        bool has_parts = lam_is_complex(wanted->from);
        split_parts(&rows, has_parts);
        split_parts(&columns, has_parts);
        lam_axes_append(&columns, (lam_axis){2, {[LAM_A] = has_parts, [LAM_C] = 1}});
        copy->from.clears_imaginary = !has_parts;
    }

    int element_bytes = lam_facts(copy->kernels->dtype)->size;
    int64_t block = BLOCK_BYTES / element_bytes;
    int64_t length = transposes ? TRANSPOSED_BYTES / element_bytes : block / 2;
    if (!lam_blocks_cut(&copy->columns, arena, &columns, length, copy->kernels->tile_columns))
        return LAM_ERR_NOMEM;
    int64_t pitch = lam_buffer_pitch(copy->kernels, copy->columns.size);
    if (!lam_blocks_cut(&copy->rows, arena, &rows, block / pitch, 16)) return LAM_ERR_NOMEM;

    copy->from.outer = copy->rows.offsets[LAM_A];
    copy->from.inner = copy->columns.offsets[LAM_A];
    copy->to.outer = copy->rows.offsets[LAM_C];
    copy->to.inner = copy->columns.offsets[LAM_C];
    copy->from.pitch = copy->to.pitch = pitch;
    copy->from.panel = copy->to.panel = copy->kernels->tile_columns;
    if (wanted->from != wanted->to || !lam_is_contiguous(copy->from.inner, copy->columns.size) ||
        !lam_is_contiguous(copy->to.inner, copy->columns.size))
        copy->buffer_bytes =
            (size_t)lam_round_up(copy->rows.size * pitch * element_bytes, LAM_CACHE_LINE);

    double bytes = (double)lam_axes_size(&wanted->axes) * lam_facts(wanted->to)->size;
    copy->threads = lam_threads_for(runtime->settings, bytes / 8);
    copy->kernel = (lam_kernel){.name = "copy",
                                .scratch_bytes = (size_t)copy->threads * copy->buffer_bytes,
                                .run = run_copy};
    *kernel = &copy->kernel;
    return LAM_OK;
}

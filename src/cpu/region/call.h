/* Between an instruction and a lane algorithm: its call going in, and its codes coming out. */
#ifndef LAM_CPU_REGION_CALL_H
#define LAM_CPU_REGION_CALL_H

#include "cpu/region/dialect.h"
#include "cpu/region/strip.h"
#include "lanes/matrix.h"

/* What this variant exports: LANES_NAME(load) is lam_vector_load_avx2_f32, say. */
#ifdef LAM_SCALAR_LANES
#define LANES_NAME(name) VARIANT(lam_scalar_##name)
#else
#define LANES_NAME(name) VARIANT(lam_vector_##name)
#endif

/* transfer.c */
lam_strip_step LANES_NAME(load), LANES_NAME(store);
/* convert.c and gather.c */
lam_strip_step LANES_NAME(convert), LANES_NAME(gather);
/* exact_moves.c */
lam_strip_step LANES_NAME(load_exact), LANES_NAME(store_exact);
/* integers.c */
lam_strip_step LANES_NAME(integer_map), LANES_NAME(integer_sum), LANES_NAME(cast), LANES_NAME(pick),
    LANES_NAME(check);
/* chain.c */
lam_strip_step LANES_NAME(map);
/* functions.c */
#ifdef __AVX2__
#define HAS_ROUTINES
extern void (*const LANES_NAME(functions)[])(void);
#endif
/* products.c */
lam_strip_step LANES_NAME(gemm);
/* triangles.c */
lam_strip_step LANES_NAME(trmm), LANES_NAME(trsm);
/* complex.c */
lam_strip_step LANES_NAME(complex_trsm), LANES_NAME(complex_potrf), LANES_NAME(complex_lu),
    LANES_NAME(complex_qr), LANES_NAME(complex_eigh), LANES_NAME(complex_svd),
    LANES_NAME(complex_det), LANES_NAME(complex_cofactor), LANES_NAME(complex_asymmetry);

/* determinants.c */
lam_strip_step LANES_NAME(det);
/* sums.c */
lam_strip_step LANES_NAME(sum), LANES_NAME(batch_sum);
lam_strip_clear LANES_NAME(clear);
lam_strip_drain LANES_NAME(drain);

INLINE lane_matrix matrix_in(const lam_strip *strip, lam_tile_view view)
{
    return matrix_of((lane *)strip->tiles + view.at + strip->layer * view.layer_step, view.rows,
                     view.cols, view.row_step, view.col_step);
}

/* For the strip's first tile. */
INLINE lane_call call_of(const lam_strip *strip, const lam_instruction *in)
{
    return (lane_call){
        .arg = {matrix_in(strip, in->args[0]), matrix_in(strip, in->args[1]),
                matrix_in(strip, in->args[2])},
        .result = {matrix_in(strip, in->results[0]), matrix_in(strip, in->results[1]),
                   matrix_in(strip, in->results[2])},
        .work = matrix_in(strip, in->work),
        .alpha = lane_of(in->alpha == LAM_NONE ? 1 : strip->scalars[in->alpha]),
        .beta = lane_of(in->beta == LAM_NONE ? 0 : strip->scalars[in->beta]),
        .options = in->options,
        .detail = in->detail,
        .part = in->part,
        .layers = in->layers,
        .layer_steps = {in->args[0].layer_step, in->args[1].layer_step},
    };
}

/* In lanes, from one tile's copy of a view to the next. */
INLINE int64_t tile_step_of(const lam_strip *strip, lam_tile_view view)
{
    return view.at < strip->region->common_size ? 0 : strip->tile_step;
}

/* A row in each tile, as one matrix. */
INLINE lane_matrix rows_of_tiles(const lam_strip *strip, lam_tile_view view)
{
    return matrix_of(matrix_in(strip, view).data, strip->n_tiles, view.cols,
                     (int)tile_step_of(strip, view), view.col_step);
}

typedef struct tile_steps {
    int64_t of_args[LAM_REGION_MAX_ARGS], of_results;
} tile_steps;

INLINE tile_steps tile_steps_of(const lam_strip *strip, const lam_instruction *in)
{
    return (tile_steps){{tile_step_of(strip, in->args[0]), tile_step_of(strip, in->args[1]),
                         tile_step_of(strip, in->args[2])},
                        strip->tile_step};
}

/* The same call, for the next tile. */
INLINE void advance(lane_call *call, tile_steps steps)
{
    call->arg[0].data += steps.of_args[0], call->result[0].data += steps.of_results;
    call->arg[1].data += steps.of_args[1], call->result[1].data += steps.of_results;
    call->arg[2].data += steps.of_args[2], call->result[2].data += steps.of_results;
    call->work.data += steps.of_results;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its index. */
#define FOR_TILES(tile, call)                                                                      \
    const tile_steps steps = tile_steps_of(strip, in);                                             \
    for (int tile = 0, count = strip->n_tiles; tile < count; tile++, advance(&(call), steps))
/* NOLINTEND(bugprone-macro-parentheses) */

/* `entry` is the offset of what failed within its matrix. */
INLINE void note_failure(lam_strip *strip, int32_t check, int matrix, int64_t entry, int code)
{
    const lam_region_operand *positions = &strip->region->operands[check];
    const int64_t of_chunk = strip->region->batch_shape[0] * positions->batch_strides[0];
    const uint64_t position = positions->first_position + strip->chunk * of_chunk +
                              lam_strip_start(strip, check) +
                              strip->operands[check].offsets[matrix] + entry;
    const uint64_t failure = position * LAM_FAILURE_CAUSES + (code < 0 ? -code : 0);
    if (failure < strip->failure) strip->failure = failure;
}

INLINE void note_failed_entry(lam_strip *strip, const lam_instruction *in, int matrix, int i, int j)
{
    const lam_region_operand *positions = &strip->region->operands[in->check];
    note_failure(strip, in->check, matrix, i * positions->row_stride + j * positions->col_stride,
                 0);
}

LANE_LARGE_FN void record_codes(lam_strip *strip, const lam_instruction *in, int tile, lane codes)
{
    for (int l = 0, matrix = tile * LANES; l < LANES && matrix < strip->n_matrices; l++, matrix++) {
        const int code = lane_index(codes, l);
        if (code != 0 && in->check != LAM_NONE) note_failure(strip, in->check, matrix, 0, code);
        if (in->operand == LAM_NONE) continue;
        const lam_strip_operand *info = &strip->operands[in->operand];
        ((int32_t *)info->data)[lam_strip_start(strip, in->operand) + info->offsets[matrix]] = code;
    }
}

/* Writes a tile's codes if they are wanted, and notes a failure. */
INLINE void report(lam_strip *strip, const lam_instruction *in, int tile, lane codes)
{
    if (in->operand != LAM_NONE || any(codes != lane_of(0))) record_codes(strip, in, tile, codes);
}

#endif

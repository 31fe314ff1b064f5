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
/* map.c */
lam_strip_step LANES_NAME(map);

INLINE lane_matrix matrix_in(const lam_strip *strip, lam_tile_view view)
{
    int32_t offset = view.value == LAM_NONE ? 0 : strip->region->values[view.value].offset;
    return matrix_of((lane *)strip->tiles + offset, view.rows, view.cols, view.row_step,
                     view.col_step);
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
    };
}

/* The same call, `by` lanes further on. */
INLINE lane_call shifted(lane_call call, int64_t by)
{
    call.arg[0].data += by, call.arg[1].data += by, call.arg[2].data += by;
    call.result[0].data += by, call.result[1].data += by, call.result[2].data += by;
    call.work.data += by;
    return call;
}

LANE_LARGE_FN void record_codes(lam_strip *strip, const lam_instruction *in, int tile, lane codes)
{
    for (int l = 0, matrix = tile * LANES; l < LANES && matrix < strip->n_matrices; l++, matrix++) {
        const int code = lane_index(codes, l);
        if (code != 0 && in->check != LAM_NONE) {
            const uint64_t before = in->check * strip->batch + matrix;
            const uint64_t failure = before * LAM_FAILURE_CAUSES + (code < 0 ? -code : 0);
            if (failure < strip->failure) strip->failure = failure;
        }
        if (in->operand == LAM_NONE) continue;
        const lam_strip_operand *info = &strip->operands[in->operand];
        ((int32_t *)info->base)[info->offsets[matrix]] = code;
    }
}

/* Writes a tile's codes if they are wanted, and notes a failure. */
INLINE void report(lam_strip *strip, const lam_instruction *in, int tile, lane codes)
{
    if (in->operand != LAM_NONE || any(codes != lane_of(0))) record_codes(strip, in, tile, codes);
}

#endif

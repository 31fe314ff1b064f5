/* Products in which one size is 1, and a square register block would be mostly idle. Compiled once
 * per variant; see cpu/simd.h. */
#define LAM_COLUMN_BLOCKS
#include "cpu/region/call.h"

/* After the dialect. */
#include "lanes/gemm.h"

void LANES_NAME(gemv)(lam_strip *strip, const lam_instruction *in)
{
    lane_call call = call_of(strip, in);
    call.result[0].cols = 1;
    call.part = LAM_PART_ALL;
    call.options &= LAM_DO_ADD;
    FOR_TILES (tile, call) lane_gemm(call);
}

INLINE void ger_tiles(const lam_strip *strip, const lam_instruction *in, const bool adds)
{
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) {
        for (int i = 0; i < call.result->rows; i++) {
            const lane left = AT(call.arg[0], i, 0);
            const int end = call.part == LAM_PART_LOWER ? i + 1 : call.result->cols;
            _Pragma("GCC unroll 2") for (int j = call.part == LAM_PART_UPPER ? i : 0; j < end; j++)
            {
                const lane term = call.alpha * (left * AT(call.arg[1], 0, j));
                AT(call.result[0], i, j) = adds ? term + call.beta * AT(call.arg[2], i, j) : term;
            }
        }
    }
}

void LANES_NAME(ger)(lam_strip *strip, const lam_instruction *in)
{
    in->options &LAM_DO_ADD ? ger_tiles(strip, in, true) : ger_tiles(strip, in, false);
}

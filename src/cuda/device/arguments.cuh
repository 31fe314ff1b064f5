/* What a region's kernel is given.
 *
 * The generated source has defined BATCH_RANK, N_OPERANDS and N_SCALARS. */
#pragma once

#include "cuda/device/dialect.cuh"

#define DEVICE LANE_FN
#include "cuda/device/failure.cuh"

typedef long long int64;

/* Every field is eight bytes wide: the host writes this as an array of words. Each array has a
 * spare entry, since it cannot be empty. */
struct arguments {
    unsigned long long *first_failure;
    char *workspace;
    /* A region that goes via a library is launched for each matrix and segment. One with batch sums
     * has a second launch, which adds up the shares of so many blocks; its segment is a
     * lam_summing_phase. */
    union {
        int64 matrix, n_shares;
    };
    int64 segment;
    int64 checked_before;
    int64 earlier; /* matrices, in the chunks before this one */
    int64 iterations;
    int64 batch, batch_shape[BATCH_RANK];
    struct operand {
        void *data;
        union {
            int64 first_position, picks;
        };
        int64 pick_stride, iteration_stride, layer_stride, row_stride, col_stride;
        int64 batch_strides[BATCH_RANK];

        LANE_FN int64 within(int layer, int i, int j) const
        {
            return layer * layer_stride + i * row_stride + j * col_stride;
        }
    } operands[N_OPERANDS + 1];
    /* The host rounds them, since an instruction can take an argument as it is, for nothing. */
    struct scalar {
        double exact;
        float narrow;

        LANE_FN lane rounded() const
        {
            return SINGLE ? narrow : (lane)exact;
        }
    } scalars[N_SCALARS + 1];

    LANE_FN int64 offset_of(int operand, unsigned long long index, int64 iteration) const
    {
        const int64 *strides = operands[operand].batch_strides;
        int64 offset = iteration * operands[operand].iteration_stride;
        UNROLL
        for (int axis = BATCH_RANK - 1; axis > 0; axis--) {
            offset += (int64)(index % batch_shape[axis]) * strides[axis];
            index /= batch_shape[axis];
        }
        return offset + (int64)index * strides[0];
    }

    /* `entry` is the offset of what failed within its matrix. */
    LANE_FN void note_failure(int check, int64 index, int64 iteration, int64 entry, int code) const
    {
        const int64 position = checked_before + operands[check].first_position +
                               offset_of(check, earlier + index, iteration) + entry;
        lower_first_failure(first_failure,
                            (unsigned long long)position * LAM_FAILURE_CAUSES + max(-code, 0));
    }

    /* Writes a matrix's code to an operand, and notes a failure of a check. Either may be -1. */
    LANE_FN void report(int64 index, int64 iteration, int layer, int operand, int check,
                        int code) const
    {
        if (team_rank() != 0) return;
        if (operand >= 0)
            ((int *)operands[operand].data)[offset_of(operand, index, iteration) +
                                            operands[operand].within(layer, 0, 0)] = code;
        if (check >= 0 && code != 0)
            note_failure(check, index, iteration, operands[check].within(layer, 0, 0), code);
    }
};

/* How layers of matrices lie in a tile. */
template <int LAYERS_, int ROWS_, int COLS_, int LAYER_STEP_, int ROW_STEP_, int COL_STEP_>
struct steps {
    static constexpr int LAYERS = LAYERS_, ROWS = ROWS_, COLS = COLS_, SIZE = LAYERS * ROWS * COLS;
    static constexpr int LAYER_STEP = LAYER_STEP_, ROW_STEP = ROW_STEP_, COL_STEP = COL_STEP_;
    static constexpr bool IS_DENSE = (COLS == 1 || COL_STEP == 1) &&
                                     (ROWS == 1 || ROW_STEP == COLS) &&
                                     (LAYERS == 1 || LAYER_STEP == ROWS * COLS);

    /* Entry e, in row-major order. */
    static LANE_FN int layer(unsigned e)
    {
        return e / (ROWS * COLS);
    }

    static LANE_FN int row(unsigned e)
    {
        return e / COLS - layer(e) * ROWS;
    }

    static LANE_FN int col(unsigned e)
    {
        return e % COLS;
    }

    static LANE_FN int offset(unsigned e)
    {
        return layer(e) * LAYER_STEP + row(e) * ROW_STEP + col(e) * COL_STEP;
    }
};

/* How an operand lies: anyhow; with each matrix dense; as one dense array; or as one matrix that
 * the batch shares. */
enum layout { STRIDED, DENSE, PACKED, SHARED };

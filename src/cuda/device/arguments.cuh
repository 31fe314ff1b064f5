/* What a region's kernel is given.
 *
 * The generated source has defined BATCH_RANK, N_OPERANDS and N_SCALARS. */
#pragma once

#include "cuda/device/dialect.cuh"
#include "region/opcodes.h"

typedef long long int64;
enum part { ALL, LOWER, UPPER };

/* Every field is eight bytes wide: the host writes this as an array of words. */
struct arguments {
    unsigned long long *first_failure;
    char *workspace;
    int64 matrix, segment; /* of a region that goes singly */
    int64 checked_before;
    int64 batch, batch_shape[BATCH_RANK];
    struct {
        void *data;
        int64 row_stride, col_stride, batch_strides[BATCH_RANK];
    } operands[N_OPERANDS];
    double scalars[N_SCALARS];

    LANE_FN int64 offset_of(int operand, unsigned long long index) const
    {
        const int64 *strides = operands[operand].batch_strides;
        int64 offset = 0;
        UNROLL
        for (int axis = BATCH_RANK - 1; axis > 0; axis--) {
            offset += (int64)(index % batch_shape[axis]) * strides[axis];
            index /= batch_shape[axis];
        }
        return offset + (int64)index * strides[0];
    }

    /* Writes a matrix's code to an operand, and notes a failure of a check. Either may be -1. */
    LANE_FN void report(int64 index, int operand, int check, int code) const
    {
        if (team_rank() != 0) return;
        if (operand >= 0) ((int *)operands[operand].data)[offset_of(operand, index)] = code;
        if (check >= 0 && code != 0 && first_failure)
            atomicMin(first_failure, (checked_before + check * batch + index) * LAM_FAILURE_CAUSES +
                                         max(-code, 0));
    }
};

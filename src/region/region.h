/* A region: a list of instructions that is run once for each matrix of a batch.
 *
 * Loads bring a matrix's operands into a tile, which is private to it; the other instructions work
 * within the tile; stores write results out. Nothing here depends on the device. */
#ifndef LAM_REGION_REGION_H
#define LAM_REGION_REGION_H

#include <stdbool.h>

#include "lamina/tensor.h"

enum { LAM_REGION_MAX_OPERANDS = 32, LAM_REGION_MAX_SCALARS = 32, LAM_REGION_MAX_ARGS = 3 };

/* An index that refers to nothing. */
enum { LAM_NONE = -1 };

/* A batch of matrices in memory. Strides count elements. */
typedef struct lam_region_operand {
    int32_t rows, cols;
    int64_t row_stride, col_stride;
    int64_t batch_strides[LAM_MAX_RANK];
    bool is_written;
} lam_region_operand;

/* Room in the tile for one row-major matrix. */
typedef struct lam_tile_value {
    int32_t rows, cols, pitch;
    int32_t offset;
} lam_tile_value;

/* A way to index a value: as it is, transposed, or along its diagonal. */
typedef struct lam_tile_view {
    int32_t value; /* or LAM_NONE */
    int32_t rows, cols, row_step, col_step;
} lam_tile_view;

typedef enum lam_part { LAM_PART_ALL, LAM_PART_LOWER, LAM_PART_UPPER } lam_part;

typedef enum lam_opcode {
    LAM_OP_LOAD,   /* result = operand, as a whole value; at least `part` of it */
    LAM_OP_STORE,  /* operand = args[0] */
    LAM_OP_GEMM,   /* result = alpha args[0] args[1] + beta args[2], if there is an args[2] */
    LAM_OP_POTRF,  /* result = the lower Cholesky factor of args[0] */
    LAM_OP_TRSM,   /* result = alpha part(args[0])^-1 args[1] */
    LAM_OP_SUMLOG, /* result = the sum of the logarithms of the row args[0] */
} lam_opcode;

/* The result may share its room, element for element, with the last of the args. */
typedef struct lam_instruction {
    lam_opcode opcode;
    lam_tile_view result, args[LAM_REGION_MAX_ARGS];
    int32_t operand;     /* of a load or a store; else where int32 info codes go, or LAM_NONE */
    int32_t alpha, beta; /* among the launch's scalars */
    lam_part part;
    bool unit_diagonal;
    bool can_fail;
} lam_instruction;

typedef struct lam_region {
    lam_dtype dtype; /* float32 or float64 */
    int batch_rank;  /* at least 1, once finished; the batch is never empty */
    int64_t batch_shape[LAM_MAX_RANK];
    int32_t n_operands, n_values, n_instructions, n_scalars;
    lam_region_operand *operands; /* loaded and stored with the narrower stride along a row */
    lam_tile_value *values;
    lam_instruction *instructions;
    int32_t tile_size; /* in elements */
} lam_region;

static inline int64_t lam_region_batch(const lam_region *region)
{
    int64_t size = 1;
    for (int axis = 0; axis < region->batch_rank; axis++) size *= region->batch_shape[axis];
    return size;
}

/* About how many multiply-adds and moves one matrix takes. */
static inline double lam_region_work(const lam_region *region)
{
    double work = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        double result = (double)in->result.rows * in->result.cols;
        double first = (double)in->args[0].rows * in->args[0].cols;
        double terms = in->opcode == LAM_OP_GEMM    ? 1
                       : in->opcode == LAM_OP_TRSM  ? 1.0 / 2
                       : in->opcode == LAM_OP_POTRF ? 1.0 / 6
                                                    : 0;
        work += result + first + terms * result * in->args[0].cols;
    }
    return work;
}

#endif

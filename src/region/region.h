/* A region: a list of instructions that is run once for each matrix of a batch.
 *
 * Loads bring a matrix's operands into a tile, which is private to it; the other instructions work
 * within the tile; stores write results out. Nothing here depends on the device. */
#ifndef LAM_REGION_REGION_H
#define LAM_REGION_REGION_H

#include <math.h>
#include <stdbool.h>

#include "lamina/tensor.h"
#include "region/opcodes.h"

enum { LAM_REGION_MAX_OPERANDS = 32, LAM_REGION_MAX_SCALARS = 32 };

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

typedef struct lam_instruction {
    lam_opcode opcode;
    lam_tile_view args[LAM_REGION_MAX_ARGS], results[LAM_REGION_MAX_RESULTS], work;
    int32_t operand;     /* of a load or a store; else where int32 codes go, or LAM_NONE */
    int32_t alpha, beta; /* among the launch's scalars; or LAM_NONE, for 1 and for 0 */
    int32_t check;       /* which of the region's checks it is, or LAM_NONE */
    lam_part part;       /* of a load */
    unsigned options;
    int detail;
} lam_instruction;

typedef struct lam_opcode_facts {
    const char *name;
    int overwrites; /* the argument whose room the first result may share, or LAM_NONE */
    int work_rows;
    double terms;     /* multiply-adds, over the product of its three sizes */
    bool has_routine; /* in BLAS or LAPACK */
    bool by_columns;  /* that routine takes only column-major matrices */
} lam_opcode_facts;

static inline const lam_opcode_facts *lam_facts_of(lam_opcode opcode)
{
    static const lam_opcode_facts facts[] = {
        [LAM_OP_LOAD] = {"load", LAM_NONE, 0, 0, false, false},
        [LAM_OP_STORE] = {"store", LAM_NONE, 0, 0, false, false},
        [LAM_OP_GEMM] = {"gemm", 2, 0, 1, true, false},
        [LAM_OP_TRMM] = {"trmm", LAM_NONE, 0, 0.5, true, false},
        [LAM_OP_TRSM] = {"trsm", 1, 0, 0.5, true, false},
        [LAM_OP_POTRF] = {"potrf", 0, 0, 1.0 / 6, true, false},
        [LAM_OP_LU] = {"lu", 0, 0, 0.5, true, true},
        [LAM_OP_QR] = {"qr", 0, 3, 1.5, true, true},
        [LAM_OP_EIGH] = {"eigh", 0, 3, 6, true, true},
        [LAM_OP_SVD] = {"svd", 0, 5, 12, true, true},
        [LAM_OP_DET] = {"det", LAM_NONE, 0, 0, false, false},
        [LAM_OP_SUMLOG] = {"sumlog", LAM_NONE, 0, 0, false, false},
        [LAM_OP_SQUARES] = {"squares", LAM_NONE, 0, 0, false, false},
        [LAM_OP_SPECTRAL] = {"spectral", 0, 1, 0, false, false},
        [LAM_OP_PERMUTE] = {"permute", LAM_NONE, 0, 0, false, false},
        [LAM_OP_EYE] = {"eye", LAM_NONE, 0, 0, false, false},
        [LAM_OP_PACK] = {"pack", LAM_NONE, 0, 0, false, false},
        [LAM_OP_UNPACK] = {"unpack", LAM_NONE, 0, 0, false, false},
        [LAM_OP_COFACTOR] = {"cofactor", 2, 0, 0, false, false},
        [LAM_OP_MAP] = {"map", LAM_NONE, 0, 0, false, false},
    };
    return &facts[opcode];
}

/* How large an instruction is. */
typedef struct lam_sizes {
    int64_t rows, cols, depth;
} lam_sizes;

/* Given the extents of its first argument and of its first result. */
static inline lam_sizes lam_sizes_of(lam_opcode opcode, int64_t arg_rows, int64_t arg_cols,
                                     int64_t result_rows, int64_t result_cols)
{
    if (opcode == LAM_OP_GEMM || opcode == LAM_OP_TRMM || opcode == LAM_OP_TRSM)
        return (lam_sizes){result_rows, result_cols, arg_cols};
    int64_t rows = arg_rows > result_rows ? arg_rows : result_rows;
    int64_t cols = arg_cols > result_cols ? arg_cols : result_cols;
    if (opcode == LAM_OP_PACK) cols = arg_cols;
    if (opcode == LAM_OP_UNPACK) cols = result_cols;
    return (lam_sizes){rows, cols, rows < cols ? rows : cols};
}

/* The side of a square that is as large as the instruction's largest matrix. */
static inline double lam_side_of(const lam_sizes *sizes)
{
    double rows = (double)sizes->rows, cols = (double)sizes->cols, depth = (double)sizes->depth;
    return sqrt(fmax(rows * cols, depth * fmax(rows, cols)));
}

/* About how many multiply-adds and moves it takes. */
static inline double lam_work_of(lam_opcode opcode, const lam_sizes *sizes)
{
    double terms = lam_facts_of(opcode)->terms * (double)sizes->depth;
    return (double)sizes->rows * (double)sizes->cols * (terms ? terms + 2 : 1);
}

typedef struct lam_region {
    lam_dtype dtype; /* float32 or float64 */
    bool singly;     /* the matrices go one at a time, through a library where it has a routine */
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

/* For one matrix. */
static inline double lam_region_work(const lam_region *region)
{
    double work = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        lam_sizes sizes = lam_sizes_of(in->opcode, in->args[0].rows, in->args[0].cols,
                                       in->results[0].rows, in->results[0].cols);
        work += lam_work_of(in->opcode, &sizes);
    }
    return work;
}

#endif

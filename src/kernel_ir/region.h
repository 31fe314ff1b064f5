/* A region: a list of instructions that is run once for each matrix of a batch.
 *
 * Loads bring a matrix's operands into a tile, which is private to it; the other instructions work
 * within the tile; stores and batch sums write results out. Where one entry of the batch has a
 * stack of matrices, as a point has one for each component of a mixture, those are its layers. */
#ifndef LAM_KERNEL_IR_REGION_H
#define LAM_KERNEL_IR_REGION_H

#include <math.h>
#include <stdbool.h>

#include "core/dtype.h"
#include "kernel_ir/opcodes.h"

/* All of these become a kernel's arguments. The last counts batch axes, over all operands. */
enum { LAM_REGION_MAX_OPERANDS = 128, LAM_REGION_MAX_SCALARS = 128, LAM_REGION_MAX_STRIDES = 512 };

/* A chain has an entry of each layer in a register. */
enum { LAM_MOST_CHAINED_LAYERS = 16 };

/* The largest side of a matrix under LAM_DO_FACTOR. */
enum { LAM_LARGEST_UNFACTORED = 4 };

/* An index that refers to nothing. */
enum { LAM_NONE = -1 };

typedef enum lam_role {
    LAM_LOADED,
    LAM_STORED,
    LAM_BATCH_SUMMED, /* it has no batch */
    LAM_CODES,        /* int32, written */
    LAM_TABLE,        /* what a gather picks from */
    LAM_INDICES,      /* int32 or int64, read */
    LAM_CONVERTED,    /* read */
    LAM_POSITIONS,    /* no memory: an entry's offset is its place among a run's checks */
} lam_role;

/* A batch of matrices in memory. Strides count elements. */
typedef struct lam_region_operand {
    lam_role role;
    lam_dtype dtype; /* or LAM_NO_DTYPE, for the region's */
    int64_t layer_stride, row_stride, col_stride;
    int64_t iteration_stride; /* from one iteration of the loop to the next */
    int64_t batch_strides[LAM_MAX_RANK];
    int64_t first_position;
    int64_t picks, pick_stride; /* of a table: the axis that the indices are along */
} lam_region_operand;

/* Room in the tile for layers of row-major matrices. Columns, offsets and steps all count reals. */
typedef struct lam_tile_value {
    int32_t width; /* of an entry */
    int32_t layers, rows, cols, pitch;
    int32_t offset, made_at, needed_until; /* the last two are instructions */
    bool is_rewritten;                     /* by more than one instruction */
    bool is_uniform;                       /* to the whole batch */
    bool in_registers; /* it lives within one chain, an entry at a time, and has no room */
} lam_tile_value;

/* A way to index a value. A step may be 0 or negative. */
typedef struct lam_tile_view {
    int32_t value; /* or LAM_NONE, if the view is absent or empty */
    int32_t rows, cols, row_step, col_step, layer_step;
    int32_t at; /* the first entry: in the value, or in the tile once the region is finished */
} lam_tile_view;

/* When an instruction runs. A region has at most one loop. */
typedef enum lam_section {
    LAM_COMMON, /* once for many matrices, ahead of them */
    LAM_BEFORE_LOOP,
    LAM_IN_LOOP,
    LAM_AFTER_LOOP,
    LAM_SECTIONS
} lam_section;

typedef struct lam_instruction {
    lam_opcode opcode;
    lam_section section;
    int32_t layers; /* it runs once for each; a sum adds them up */
    lam_tile_view args[LAM_REGION_MAX_ARGS], results[LAM_REGION_MAX_RESULTS], work;
    /* Operands, or LAM_NONE: what it moves, or where its codes go; a gather's indices; and the
     * positions of what it checks. */
    int32_t operand, indices, check;
    int32_t alpha, beta; /* among the launch's scalars; or LAM_NONE, for 1 and for 0 */
    /* Of its result, that anything reads; the rest may be left out. A batch sum mirrors its part.
     */
    lam_part part;
    unsigned options;
    int detail;           /* a batch sum's is the index of its first entry among the region's */
    bool continues_chain; /* it takes each entry straight after the instruction before it */
    bool is_unrolled;     /* its chain is machine code; only the CPU's back end sets this */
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
        [LAM_OP_CONVERT] = {"convert", LAM_NONE, 0, 0, false, false},
        [LAM_OP_GATHER] = {"gather", LAM_NONE, 0, 0, false, false},
        [LAM_OP_STORE] = {"store", LAM_NONE, 0, 0, false, false},
        [LAM_OP_BATCH_SUM] = {"total", LAM_NONE, 0, 0, false, false},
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
        [LAM_OP_ASYMMETRY] = {"asymmetry", LAM_NONE, 1, 0, false, false},
        [LAM_OP_SPECTRAL] = {"spectral", 0, 1, 0, false, false},
        [LAM_OP_PERMUTE] = {"permute", LAM_NONE, 0, 0, false, false},
        [LAM_OP_EYE] = {"eye", LAM_NONE, 0, 0, false, false},
        [LAM_OP_PACK] = {"pack", LAM_NONE, 0, 0, false, false},
        [LAM_OP_UNPACK] = {"unpack", LAM_NONE, 0, 0, false, false},
        [LAM_OP_COFACTOR] = {"cofactor", 2, 0, 0, false, false},
        [LAM_OP_REDUCE] = {"reduce", LAM_NONE, 0, 0, false, false},
        [LAM_OP_ACCUMULATE] = {"accumulate", 1, 0, 0, false, false},
        [LAM_OP_SORT] = {"sort", 0, 0, 2, false, false},
        [LAM_OP_MAP] = {"map", LAM_NONE, 0, 0, false, false},
        [LAM_OP_SUM] = {"sum", 2, 0, 0, false, false},
        [LAM_OP_INTEGER_MAP] = {"integer_map", LAM_NONE, 0, 0, false, false},
        [LAM_OP_INTEGER_SUM] = {"integer_sum", LAM_NONE, 0, 0, false, false},
        [LAM_OP_CAST] = {"cast", LAM_NONE, 0, 0, false, false},
        [LAM_OP_PICK] = {"pick", LAM_NONE, 0, 0, false, false},
        [LAM_OP_LOOKUP] = {"lookup", LAM_NONE, 0, 0, false, false},
        [LAM_OP_CHECK] = {"check", LAM_NONE, 0, 0, false, false},
        [LAM_OP_COMPLEX_TRSM] = {"complex_trsm", 1, 0, 2, true, false},
        [LAM_OP_COMPLEX_POTRF] = {"complex_potrf", 0, 0, 2.0 / 3, true, false},
        [LAM_OP_COMPLEX_LU] = {"complex_lu", 0, 0, 2, true, true},
        [LAM_OP_COMPLEX_QR] = {"complex_qr", 0, 4, 6, true, true},
        [LAM_OP_COMPLEX_EIGH] = {"complex_eigh", 0, 5, 14, true, true},
        [LAM_OP_COMPLEX_SVD] = {"complex_svd", 0, 5, 28, true, true},
        [LAM_OP_COMPLEX_DET] = {"complex_det", LAM_NONE, 0, 0, false, false},
        [LAM_OP_COMPLEX_COFACTOR] = {"complex_cofactor", 2, 0, 0, false, false},
        [LAM_OP_COMPLEX_ASYMMETRY] = {"complex_asymmetry", LAM_NONE, 1, 0, false, false},
    };
    return &facts[opcode];
}

static inline bool lam_is_complex_opcode(lam_opcode opcode)
{
    return opcode >= LAM_OP_COMPLEX_TRSM;
}

/* The instruction that has the same algorithm, for reals. */
static inline lam_opcode lam_real_opcode(lam_opcode opcode)
{
    static const lam_opcode twins[] = {LAM_OP_TRSM, LAM_OP_POTRF,    LAM_OP_LU,
                                       LAM_OP_QR,   LAM_OP_EIGH,     LAM_OP_SVD,
                                       LAM_OP_DET,  LAM_OP_COFACTOR, LAM_OP_ASYMMETRY};
    return lam_is_complex_opcode(opcode) ? twins[opcode - LAM_OP_COMPLEX_TRSM] : opcode;
}

/* How large an instruction is. */
typedef struct lam_sizes {
    int64_t rows, cols, depth;
} lam_sizes;

/* Given the extents of its first argument and of its first result. */
static inline lam_sizes lam_sizes_of(lam_opcode opcode, int64_t arg_rows, int64_t arg_cols,
                                     int64_t result_rows, int64_t result_cols)
{
    if (opcode == LAM_OP_GEMM || opcode == LAM_OP_TRMM || lam_real_opcode(opcode) == LAM_OP_TRSM)
        return (lam_sizes){result_rows, result_cols, arg_cols};
    if (opcode == LAM_OP_SORT) return (lam_sizes){arg_rows, arg_cols, arg_cols};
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
    lam_dtype dtype;  /* float32 or float64 */
    bool via_library; /* the matrices go one at a time, through a library where it has a routine */
    bool keeps_sums;  /* its batch sums add to what their operands have */
    int batch_rank;   /* at least 1, once finished; the batch is never empty */
    int64_t batch_shape[LAM_MAX_RANK];
    int64_t iterations; /* of its loop; 0 if it has none */
    /* If the loop `stops`, the value `going` has truths. Once those of a matrix are all false, more
     * iterations would change none of its carries. Such a loop stores nothing. */
    bool stops;
    int32_t going;
    int32_t n_operands, n_values, n_instructions, n_scalars;
    lam_region_operand *operands; /* loaded and stored with the narrower stride along a row */
    lam_tile_value *values;
    lam_instruction *instructions;
    /* Once it is finished, the instructions are in the order of their sections, and: */
    int32_t section_starts[LAM_SECTIONS + 1];
    int32_t tile_size, common_size; /* in elements; a tile begins with the common values */
    int32_t n_batch_sums;           /* entries */
    /* Only while a back end prepares it; see known.h. */
    const struct lam_known *known;
} lam_region;

static inline int64_t lam_region_batch(const lam_region *region)
{
    int64_t size = 1;
    for (int axis = 0; axis < region->batch_rank; axis++) size *= region->batch_shape[axis];
    return size;
}

static inline bool lam_is_written(const lam_region_operand *operand)
{
    return operand->role == LAM_STORED || operand->role == LAM_BATCH_SUMMED ||
           operand->role == LAM_CODES;
}

/* Whether several matrices all have the same one. If it is stored, the first few write it. */
static inline bool lam_is_shared(const lam_region *region, const lam_region_operand *operand)
{
    for (int axis = 0; axis < region->batch_rank; axis++)
        if (operand->batch_strides[axis] != 0) return false;
    return lam_region_batch(region) > 1;
}

/* How a tile holds a dtype that it can hold. */
static inline lam_tile_type lam_tile_type_of(lam_dtype dtype)
{
    return dtype == LAM_BOOL ? LAM_TRUTHS : lam_is_integer(dtype) ? LAM_INTEGERS : LAM_REALS;
}

static inline lam_dtype lam_dtype_in_memory(const lam_region *region,
                                            const lam_region_operand *operand)
{
    return operand->role == LAM_CODES ? LAM_INT32 : operand->dtype ? operand->dtype : region->dtype;
}

/* What a region can convert to reals as it loads. */
static inline bool lam_is_converted_in_lanes(lam_dtype dtype)
{
    return dtype == LAM_BOOL || dtype == LAM_UINT8 || dtype == LAM_INT32 || dtype == LAM_INT64 ||
           dtype == LAM_FLOAT32 || dtype == LAM_FLOAT64;
}

static inline bool lam_brings_in(const lam_instruction *in)
{
    return in->opcode == LAM_OP_LOAD || in->opcode == LAM_OP_CONVERT || in->opcode == LAM_OP_GATHER;
}

static inline bool lam_sends_out(const lam_instruction *in)
{
    return in->opcode == LAM_OP_STORE || in->opcode == LAM_OP_BATCH_SUM;
}

/* Whether it is a map, of any type. */
static inline bool lam_maps(const lam_instruction *in)
{
    return in->opcode == LAM_OP_MAP || in->opcode == LAM_OP_INTEGER_MAP;
}

/* Whether its result is real, and each entry needs only the same entry of its arguments. */
static inline bool lam_goes_by_entries(const lam_instruction *in)
{
    return in->opcode == LAM_OP_MAP || in->opcode == LAM_OP_SUM;
}

static inline bool lam_folds(const lam_instruction *in)
{
    return in->options & LAM_DO_FOLD;
}

/* How many entries a batch sum has. */
static inline int32_t lam_batch_sum_entries(const lam_instruction *in)
{
    return lam_folds(in) ? 1 : in->layers * in->args->rows * in->args->cols;
}

/* The view whose extents are the instruction's own. */
static inline const lam_tile_view *lam_main_view(const lam_instruction *in)
{
    return lam_sends_out(in) ? in->args : in->results;
}

static inline int32_t lam_value_size(const lam_tile_value *value)
{
    return value->layers * value->rows * value->pitch;
}

/* All of a value, in a finished region. */
static inline lam_tile_view lam_view_of_value(const lam_region *region, int32_t index)
{
    const lam_tile_value *value = &region->values[index];
    return (lam_tile_view){index,        value->rows,  value->cols,
                           value->pitch, value->width, value->rows * value->pitch,
                           value->offset};
}

/* For one matrix, and one iteration. */
static inline double lam_instruction_work(const lam_instruction *in)
{
    const lam_sizes sizes = lam_sizes_of(in->opcode, in->args[0].rows, in->args[0].cols,
                                         in->results[0].rows, in->results[0].cols);
    const int each = lam_maps(in)                       ? lam_functions[in->detail].cost
                     : in->opcode == LAM_OP_INTEGER_SUM ? in->detail
                     : in->opcode == LAM_OP_PICK        ? in->args[2].cols
                                                        : 1;
    return in->layers * lam_work_of(in->opcode, &sizes) * each *
           (in->part == LAM_PART_ALL ? 1 : 0.6);
}

/* For one matrix, with the loop taken so many times. */
static inline double lam_region_work(const lam_region *region, int64_t iterations)
{
    double work = 0;
    for (int32_t i = 0; i < region->n_instructions; i++) {
        const lam_instruction *in = &region->instructions[i];
        work += lam_instruction_work(in) * (double)(in->section == LAM_IN_LOOP ? iterations : 1);
    }
    return work;
}

#endif

/* A float32 product on the tensor cores. With each operand as the halves of device/halves.cuh,
 *
 *     a b = high(a) high(b) + (high(a) low(b) + low(a) high(b)) / 2^11
 *
 * A last kernel undoes the scaling, and computes in float32 any tile that it cannot trust. */
#include "cuda/contract/contract.h"
#include "cuda/libraries.h"

enum {
    /* The tensor cores truncate as they add, so their error grows with the length of a sum, and not
     * with its root. cuBLAS rounds as it adds one gemm to the last. */
    CHUNK_TERMS = 320,
    /* cuBLAS's fastest kernels need every extent to be a multiple of this. Nothing reads the sums
     * of the lines that are added, so those may hold anything. */
    ALIGNED = 8,
    HALF_BYTES = 2,
    FLOAT_BYTES = 4,
};

/* `arguments` in device/split.cuh. */
typedef struct split_arguments {
    const void *operand, *high, *low, *scales;
    int64_t padded_terms, batch_stride, line_stride, term_stride;
    lam_nest batch, lines, terms;
    lam_walk walk;
} split_arguments;

/* The halves follow one another along the terms: the rows' high first, and the columns' low. So one
 * gemm of twice the length has both cross products. */
typedef struct halved_operand {
    int side;
    CUfunction function;
    lam_grid grid;
    bool along_terms;
    size_t halves_at, scales_at; /* in scratch memory */
    int64_t high_term, low_term; /* where each half begins */
    split_arguments arguments;
} halved_operand;

typedef struct split_kernel {
    lam_kernel base;
    halved_operand rows, columns;
    size_t sums_at;
    int64_t leading, n_columns; /* of the sums */
    int64_t panel;              /* so many columns take all their chunks before the next do */
    const lam_kernel *finish;
} split_kernel;

static char *term_of(const halved_operand *operand, char *scratch, int64_t term)
{
    return scratch + operand->halves_at + term * operand->arguments.term_stride * HALF_BYTES;
}

static lam_status halve(lam_cuda *cuda, const halved_operand *operand, const lam_launch *launch)
{
    split_arguments arguments = operand->arguments;
    arguments.operand = launch->operands[operand->side];
    arguments.high = term_of(operand, launch->scratch, operand->high_term);
    arguments.low = term_of(operand, launch->scratch, operand->low_term);
    arguments.scales = (char *)launch->scratch + operand->scales_at;
    return lam_cuda_launch(cuda, operand->function, operand->grid, &arguments);
}

/* A range of the columns, and one of the terms from each operand's `first_term` on. */
typedef struct part {
    int64_t first_column, columns;
    int64_t first_term[2], terms;
} part;

/* sums = alpha * rows * columns + beta * sums */
static cublasStatus_t multiply(const split_kernel *kernel, cublasHandle_t handle, char *scratch,
                               part p, float alpha, float beta)
{
    const halved_operand *x = &kernel->rows, *y = &kernel->columns;
    const split_arguments *of_x = &x->arguments, *of_y = &y->arguments;
    const char *columns =
        term_of(y, scratch, p.first_term[1]) + p.first_column * of_y->line_stride * HALF_BYTES;
    char *sums = scratch + kernel->sums_at + p.first_column * kernel->leading * FLOAT_BYTES;
    return cublasGemmStridedBatchedEx_64(
        handle, x->along_terms ? CUBLAS_OP_T : CUBLAS_OP_N,
        y->along_terms ? CUBLAS_OP_N : CUBLAS_OP_T, kernel->leading, p.columns, p.terms, &alpha,
        term_of(x, scratch, p.first_term[0]), CUDA_R_16F, of_x->line_stride * of_x->term_stride,
        of_x->batch_stride, columns, CUDA_R_16F, of_y->line_stride * of_y->term_stride,
        of_y->batch_stride, &beta, sums, CUDA_R_32F, kernel->leading,
        kernel->leading * kernel->n_columns, of_x->batch.size, CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT);
}

static cublasStatus_t multiply_halves(const split_kernel *kernel, cublasHandle_t handle,
                                      char *scratch)
{
    const int64_t terms = kernel->rows.arguments.padded_terms;
    const int64_t columns = kernel->n_columns;
    cublasStatus_t result =
        multiply(kernel, handle, scratch, (part){0, columns, {0, 0}, 2 * terms}, 0x1p-11F, 0);
    for (int64_t first = 0; first < columns; first += kernel->panel) {
        for (int64_t done = 0; done < terms && result == CUBLAS_STATUS_SUCCESS;
             done += CHUNK_TERMS) {
            const part chunk = {first,
                                lam_min(columns - first, kernel->panel),
                                {done, terms + done},
                                lam_min(terms - done, CHUNK_TERMS)};
            result = multiply(kernel, handle, scratch, chunk, 1, 1);
        }
    }
    return result;
}

static lam_status run_split(const lam_kernel *base, lam_runtime *runtime, const lam_launch *launch)
{
    const split_kernel *kernel = (const split_kernel *)base;
    lam_cuda *cuda = (lam_cuda *)runtime;
    char *scratch = launch->scratch;
    lam_status status = halve(cuda, &kernel->rows, launch);
    if (status == LAM_OK) status = halve(cuda, &kernel->columns, launch);
    if (status != LAM_OK) return status;

    cublasStatus_t result = lam_cuda_aim_blas(cuda, scratch);
    if (result == CUBLAS_STATUS_SUCCESS) result = multiply_halves(kernel, cuda->blas, scratch);
    if (result != CUBLAS_STATUS_SUCCESS) return lam_cuda_check_blas(cuda, result);

    const lam_split_product product = {
        scratch + kernel->sums_at,
        kernel->leading,
        kernel->leading * kernel->n_columns,
        {scratch + kernel->rows.scales_at, scratch + kernel->columns.scales_at}};
    return lam_cuda_finish_split(kernel->finish, runtime, launch, &product);
}

static size_t take_scratch(split_kernel *kernel, int64_t bytes)
{
    const size_t at = kernel->base.scratch_bytes;
    kernel->base.scratch_bytes += lam_round_up(bytes, LAM_SCRATCH_ALIGNMENT);
    return at;
}

/* With one operand's strides as a's. */
static lam_nest add_own(lam_walk *walk, const lam_axes *given, int side)
{
    const lam_axes axes = lam_axes_recast(given, side, LAM_NO_SIDE, LAM_NO_SIDE);
    return lam_walk_add(walk, &axes);
}

static lam_status prepare_operand(lam_cuda *cuda, const lam_contraction *c, split_kernel *kernel,
                                  halved_operand *operand)
{
    split_arguments *arguments = &operand->arguments;
    arguments->terms = add_own(&arguments->walk, &c->k, operand->side);
    arguments->lines = add_own(&arguments->walk, lam_lines_of(c, operand->side), operand->side);
    arguments->batch = add_own(&arguments->walk, &c->batch, operand->side);
    const int64_t batch = arguments->batch.size, lines = arguments->lines.size;
    const int64_t terms = arguments->padded_terms = lam_round_up(arguments->terms.size, ALIGNED);
    arguments->line_stride = operand->along_terms ? 2 * terms : 1;
    arguments->term_stride = operand->along_terms ? 1 : lam_round_up(lines, ALIGNED);
    arguments->batch_stride = 2 * terms * lam_round_up(lines, ALIGNED);

    operand->halves_at = take_scratch(kernel, batch * arguments->batch_stride * HALF_BYTES);
    operand->scales_at = take_scratch(kernel, batch * lines * LAM_SCALE_BYTES);
    operand->grid =
        (lam_grid){batch * lam_ceil_div(lines, LAM_SPLIT_LINES), 1, LAM_SPLIT_THREADS, 0};
    const lam_split_form form = {lam_walk_form_of(&arguments->walk, c->dtype),
                                 arguments->terms.rank, operand->along_terms};
    return lam_cuda_load(cuda, lam_write_split, &form, 0, &kernel->base, &operand->function);
}

/* Each chunk reads and writes the sums, so a panel of them is kept within half of the cache. One
 * that is too narrow for cuBLAS's tiles would lose more than that gains. */
static int64_t choose_panel(const lam_gpu *gpu, int64_t columns, int64_t column_bytes)
{
    enum { TILE_COLUMNS = 256 };
    const int64_t fitting = gpu->cache_bytes / 2 / column_bytes;
    return fitting >= columns || fitting < TILE_COLUMNS ? columns
                                                        : fitting / TILE_COLUMNS * TILE_COLUMNS;
}

lam_status lam_cuda_prepare_split(lam_runtime *runtime, lam_arena *arena, const lam_contraction *c,
                                  const lam_kernel **prepared)
{
    lam_cuda *cuda = (lam_cuda *)runtime;
    split_kernel *kernel = runtime->host->arena_take(arena, 1, sizeof *kernel);
    if (!kernel) return LAM_ERR_NOMEM;
    const lam_tiling tiling = lam_plain_tiling(c);
    const int rows = tiling.is_transposed ? LAM_B : LAM_A, columns = LAM_A + LAM_B - rows;
    *kernel = (split_kernel){
        .base = {"split float16 gemms", LAM_BLAS_WORKSPACE_BYTES, run_split, NULL},
        .rows = {.side = rows, .along_terms = tiling.along_terms[rows]},
        .columns = {.side = columns, .along_terms = tiling.along_terms[columns]},
        .leading = lam_round_up(lam_axes_size(lam_lines_of(c, rows)), ALIGNED),
        .n_columns = lam_round_up(lam_axes_size(lam_lines_of(c, columns)), ALIGNED),
    };
    kernel->rows.low_term = kernel->columns.high_term = lam_round_up(lam_axes_size(&c->k), ALIGNED);
    const int64_t column_bytes = lam_axes_size(&c->batch) * kernel->leading * FLOAT_BYTES;
    kernel->sums_at = take_scratch(kernel, kernel->n_columns * column_bytes);
    kernel->panel = choose_panel(&cuda->gpu, kernel->n_columns, column_bytes);
    *prepared = &kernel->base;

    lam_status status = lam_cuda_open_blas(cuda);
    if (status == LAM_OK) status = prepare_operand(cuda, c, kernel, &kernel->rows);
    if (status == LAM_OK) status = prepare_operand(cuda, c, kernel, &kernel->columns);
    if (status == LAM_OK)
        status = lam_cuda_prepare_split_finish(runtime, arena, c, &kernel->finish);
    return status;
}

/* Splitting has a block for every 32 lines, so few lines are slow to split. */
double lam_split_cycles(const lam_gpu *gpu, const lam_contraction *c)
{
    enum { TILE = 128, PRODUCTS_PER_CYCLE = 1200 };
    const double batch = (double)lam_axes_size(&c->batch), k = (double)lam_axes_size(&c->k);
    const double chunks = ceil(k / CHUNK_TERMS);
    double tiles = batch, scratch = FLOAT_BYTES * (double)lam_results_of(c);
    double bytes = scratch * (3 + chunks);
    for (int side = LAM_A; side <= LAM_B; side++) {
        const double lines = (double)lam_axes_size(lam_lines_of(c, side));
        tiles *= ceil(lines / TILE);
        scratch += FLOAT_BYTES * k * batch * lines;
        bytes += FLOAT_BYTES * k * fmax(3 * batch * lines, LAM_SPLIT_LINES * gpu->multiprocessors);
    }
    if (!lam_can_spare(gpu, scratch)) return INFINITY;
    return (4 + chunks) * 2 * LAM_LAUNCH_CYCLES + lam_memory_cycles(gpu, bytes) +
           ceil(tiles / gpu->multiprocessors) * 3 * k * TILE * TILE / PRODUCTS_PER_CYCLE;
}

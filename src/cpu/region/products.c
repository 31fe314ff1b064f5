/* Runs a matrix product over one strip. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/products.h"

/* After the dialect. */
#include "lanes/gemm.h"

enum { A, B, C, RESULT, SIDES };

/* Equal blocks, which lie at even steps in each of the four matrices. */
typedef struct file_of_blocks {
    lane *first[SIDES];
    int64_t steps[SIDES];
    int count;
} file_of_blocks;

INLINE void multiply_blocks(const tile_products *p, const file_of_blocks *file, const int rows,
                            const int cols)
{
    lane_matrix a = moved(p->a.first, file->first[A]), b = moved(p->b.first, file->first[B]),
                c = moved(p->c.first, file->first[C]),
                result = moved(p->result.first, file->first[RESULT]);
    const lane alpha = lane_of(p->alpha), beta = lane_of(p->beta);
    const bool scales = p->alpha != 1;
    for (int left = file->count; left > 0; left--) {
        lane_block sum = solid_block(rows, cols);
        block_update(&sum, false, a, b, a.cols);
        if (scales) {
            FOR_BLOCK (i, rows) {
                FOR_BLOCK (j, cols) sum.at[i][j] *= alpha;
            }
        }
        if (p->adds) {
            add_to_solid(&sum, beta, c, rows, cols);
            c = moved(c, c.data + file->steps[C]);
        }
        store_solid(&sum, result, rows, cols);
        a = moved(a, a.data + file->steps[A]);
        b = moved(b, b.data + file->steps[B]);
        result = moved(result, result.data + file->steps[RESULT]);
    }
}

typedef void block_kernel(const tile_products *p, const file_of_blocks *file);

#define DEFINE_KERNEL(rows, cols)                                                                  \
    static void multiply_##rows##_by_##cols(const tile_products *p, const file_of_blocks *file)    \
    {                                                                                              \
        multiply_blocks(p, file, smaller(rows, BLOCK_ROWS), cols);                                 \
    }
#define KERNEL(rows, cols) multiply_##rows##_by_##cols,

BLOCK_SIZES(DEFINE_KERNEL)

static block_kernel *const kernels[] = {BLOCK_SIZES(KERNEL)};

INLINE void start_file(file_of_blocks *file, const tile_products *p, int64_t tile, int i, int j)
{
    file->first[A] = &AT(p->a.first, i, 0) + tile * p->a.tile_step;
    file->first[B] = &AT(p->b.first, 0, j) + tile * p->b.tile_step;
    file->first[C] = &AT(p->c.first, i, j) + tile * p->c.tile_step;
    file->first[RESULT] = &AT(p->result.first, i, j) + tile * p->result.tile_step;
}

/* One block wide, so that a file runs through the tiles. */
INLINE void multiply_narrow(const tile_products *p)
{
    const int m = p->result.first.rows, n = p->result.first.cols;
    file_of_blocks file;
    file.steps[A] = p->a.tile_step, file.steps[B] = p->b.tile_step;
    file.steps[C] = p->c.tile_step, file.steps[RESULT] = p->result.tile_step;
    file.count = p->n_tiles;
    for (int i = 0, rows; i < m; i += rows) {
        rows = block_length(m - i, BLOCK_ROWS);
        start_file(&file, p, 0, i, 0);
        kernels[size_index(rows, n)](p, &file);
    }
}

INLINE void multiply_wide(const tile_products *p)
{
    const int m = p->result.first.rows, n = p->result.first.cols;
    file_of_blocks file = {.steps = {0, (int64_t)BLOCK_COLS * p->b.first.col_step,
                                     (int64_t)BLOCK_COLS * p->c.first.col_step,
                                     (int64_t)BLOCK_COLS * p->result.first.col_step}};
    for (int tile = 0; tile < p->n_tiles; tile++) {
        for (int i = 0, rows; i < m; i += rows) {
            rows = block_length(m - i, BLOCK_ROWS);
            const int end = p->part == LAM_PART_LOWER ? i + rows : n;
            for (int j = p->part == LAM_PART_UPPER ? i : 0, cols; j < end; j += file.count * cols) {
                cols = smaller(end - j, BLOCK_COLS);
                file.count = cols < BLOCK_COLS ? 1 : (end - j) / BLOCK_COLS;
                start_file(&file, p, tile, i, j);
                kernels[size_index(rows, cols)](p, &file);
            }
        }
    }
}

void LANES_NAME(multiply)(const tile_products *p)
{
    if (p->result.first.cols > BLOCK_COLS)
        multiply_wide(p);
    else if (p->result.first.cols > 0)
        multiply_narrow(p);
}

/* A matrix that the batch shares, times a column in each tile, is one product with many columns. */
INLINE void join_columns(tile_products *p)
{
    p->b.first.col_step = (int)p->b.tile_step;
    p->c.first.col_step = (int)p->c.tile_step;
    p->result.first.col_step = (int)p->result.tile_step;
    p->result.first.cols = p->n_tiles;
    p->part = LAM_PART_ALL;
    p->n_tiles = 1;
}

void LANES_NAME(gemm)(lam_strip *strip, const lam_instruction *in)
{
    const bool is_symmetric = in->options & LAM_DO_SYMMETRIC;
    tile_products p = {tiled_matrix_in(strip, in->args[0]),
                       tiled_matrix_in(strip, in->args[1]),
                       tiled_matrix_in(strip, in->args[2]),
                       tiled_matrix_in(strip, in->results[0]),
                       in->alpha == LAM_NONE ? 1 : (element)strip->scalars[in->alpha],
                       in->beta == LAM_NONE ? 0 : (element)strip->scalars[in->beta],
                       in->options & LAM_DO_ADD,
                       is_symmetric ? LAM_PART_LOWER : in->part,
                       strip->n_tiles};
    if (in->results->cols == 1 && p.a.tile_step == 0) join_columns(&p);
    LANES_NAME(multiply)(&p);
    for (int tile = 0; is_symmetric && in->results->cols > 1 && tile < p.n_tiles; tile++)
        mirror_lower(moved(p.result.first, p.result.first.data + tile * p.result.tile_step),
                     lane_of(1));
}

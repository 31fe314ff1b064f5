/* Runs a triangular solve or product over one strip, a band of rows at a time. Compiled once per
 * variant; see cpu/simd.h. */
#include "cpu/region/blocks.h"

/* After the dialect. */
#include "lanes/trsm.h"

/* Equal blocks side by side, in each tile. */
typedef struct band_of_blocks {
    lane_call call; /* for the first tile, with a lower triangle */
    tile_steps steps;
    int n_tiles, top, left, count;
    bool multiplies; /* a solve, by the diagonal's reciprocals */
} band_of_blocks;

INLINE lane_matrix from_entry(lane_matrix m, int i, int j)
{
    return moved(m, &AT(m, i, j));
}

INLINE void solve_band(const band_of_blocks *band, const int rows, const int cols)
{
    const int top = band->top;
    const bool unit = band->call.options & LAM_DO_UNIT_DIAGONAL;
    lane_matrix t = from_entry(band->call.arg[0], top, 0);
    lane_matrix first_b = from_entry(band->call.arg[1], top, band->left);
    lane_matrix first_x = from_entry(band->call.result[0], 0, band->left);
    for (int tiles = band->n_tiles; tiles > 0; tiles--) {
        lane reciprocals[BLOCK_ROWS] = {lane_of(0)};
        if (band->multiplies)
            FOR_BLOCK (r, rows) reciprocals[r] = lane_of(1) / AT(from_entry(t, 0, top), r, r);
        lane_matrix b = first_b, x = first_x;
        for (int left = band->count; left > 0; left--) {
            lane_block block = solid_block(rows, cols);
            load_solid(&block, band->call.alpha, b, rows, cols);
            block_update(&block, true, t, x, top);
            trsm_finish_block(&block, from_entry(t, 0, top), unit, band->multiplies, reciprocals);
            store_solid(&block, from_entry(x, top, 0), rows, cols);
            b = from_entry(b, 0, cols);
            x = from_entry(x, 0, cols);
        }
        t.data += band->steps.of_args[0];
        first_b.data += band->steps.of_args[1];
        first_x.data += band->steps.of_results;
    }
}

INLINE void multiply_band(const band_of_blocks *band, const int rows, const int cols)
{
    const int top = band->top;
    lane_matrix t = from_entry(band->call.arg[0], top, 0);
    lane_matrix first_b = from_entry(band->call.arg[1], 0, band->left);
    lane_matrix first_x = from_entry(band->call.result[0], top, band->left);
    for (int tiles = band->n_tiles; tiles > 0; tiles--) {
        lane_matrix b = first_b, x = first_x;
        for (int left = band->count; left > 0; left--) {
            lane_block block = solid_block(rows, cols);
            block_update(&block, false, t, b, top);
            trmm_finish_block(&block, from_entry(t, 0, top), from_entry(b, top, 0),
                              band->call.alpha);
            store_solid(&block, x, rows, cols);
            b = from_entry(b, 0, cols);
            x = from_entry(x, 0, cols);
        }
        t.data += band->steps.of_args[0];
        first_b.data += band->steps.of_args[1];
        first_x.data += band->steps.of_results;
    }
}

typedef void band_kernel(const band_of_blocks *band);

#define DEFINE_KERNELS(rows, cols)                                                                 \
    static void solve_##rows##_by_##cols(const band_of_blocks *band)                               \
    {                                                                                              \
        solve_band(band, smaller(rows, BLOCK_ROWS), cols);                                         \
    }                                                                                              \
    static void multiply_##rows##_by_##cols(const band_of_blocks *band)                            \
    {                                                                                              \
        multiply_band(band, smaller(rows, BLOCK_ROWS), cols);                                      \
    }
#define SOLVER(rows, cols) solve_##rows##_by_##cols,
#define MULTIPLIER(rows, cols) multiply_##rows##_by_##cols,

BLOCK_SIZES(DEFINE_KERNELS)

static band_kernel *const solvers[] = {BLOCK_SIZES(SOLVER)};
static band_kernel *const multipliers[] = {BLOCK_SIZES(MULTIPLIER)};

/* A triangle that the batch shares takes the column of each tile as one matrix. */
static void join_columns(band_of_blocks *band)
{
    band->call.arg[1].col_step = (int)band->steps.of_args[1];
    band->call.result->col_step = (int)band->steps.of_results;
    band->call.result->cols = band->n_tiles;
    band->n_tiles = 1;
}

static void run_bands(const lam_strip *strip, const lam_instruction *in,
                      band_kernel *const *kernels)
{
    const int m = in->results->rows;
    if (m == 0) return;
    band_of_blocks band = {
        with_lower_triangle(call_of(strip, in)), tile_steps_of(strip, in), strip->n_tiles,
        .multiplies = in->options & LAM_DO_TRUST_FACTOR && in->results->cols > 1};
    if (in->results->cols == 1 && band.steps.of_args[0] == 0) join_columns(&band);
    const int n = band.call.result->cols;
    for (int rows; band.top < m; band.top += rows) {
        rows = block_length(m - band.top, BLOCK_ROWS);
        const int first_row = in->options & LAM_DO_UPPER ? m - band.top - rows : band.top;
        const int end = in->part == LAM_PART_LOWER ? first_row + rows : n;
        band.left = in->part == LAM_PART_UPPER ? first_row : 0;
        for (int cols; band.left < end; band.left += band.count * cols) {
            cols = smaller(end - band.left, BLOCK_COLS);
            band.count = cols < BLOCK_COLS ? 1 : (end - band.left) / BLOCK_COLS;
            kernels[size_index(rows, cols)](&band);
        }
    }
}

void LANES_NAME(trmm)(lam_strip *strip, const lam_instruction *in)
{
    run_bands(strip, in, multipliers);
}

void LANES_NAME(trsm)(lam_strip *strip, const lam_instruction *in)
{
    run_bands(strip, in, solvers);
    if (!(in->options & LAM_DO_CHECK) && in->operand == LAM_NONE) return;
    lane_call call = call_of(strip, in);
    FOR_TILES (tile, call) {
        const lane code = trsm_check(call);
        spoil(call.result[0], code);
        report(strip, in, tile, code);
    }
}

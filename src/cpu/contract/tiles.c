/* The matrix-product kernel. A tile of c, up to LAM_TILE_ROWS by TILE_VECTORS vectors, is summed in
 * registers from broadcast elements of a and vectors of b. Tiles go along a strip of rows, so that
 * the strip of a stays in the first-level cache and c is written in order. */
#include "cpu/contract/variant.h"

/* A sum this long hides a cache miss that starts when it does. */
enum { DEEP = 48 };

typedef struct tile {
    const element *b;
    int row, column;
    /* The last vector's column, from the tile's first. It may overlap the vector before it, so as
     * to end where the block does. */
    int last;
    bool has_whole_vectors; /* in c */
} tile;

INLINE int vector_column(tile t, int v, int vectors)
{
    return v == vectors - 1 ? t.last : v * VECTOR_WIDTH;
}

/* Updates c from scaled sums, where its columns do not come in whole vectors. */
static __attribute__((noinline)) void scatter(const lam_block *block, const element *sums, int row,
                                              int rows, int column, int count)
{
    const int64_t *c_rows = block->c_rows + row;
    const lam_offsets columns = block->c_columns;
    const bool reads_c = block->beta != 0;
    const bool has_chunks = columns.spacing == 1 && columns.run % CHUNK_WIDTH == 0;
    const element beta = element_of(block->beta);
    for (int j = 0; j < count;) {
        element *c = (element *)block->c + columns.at[column + j];
        if (j + CHUNK_WIDTH <= count && (has_chunks || is_run(columns, column + j, CHUNK_WIDTH))) {
            for (int r = 0; r < rows; r++) {
                unaligned_chunk *to = (unaligned_chunk *)(c + c_rows[r]);
                chunk sum = *(const unaligned_chunk *)(sums + r * TILE_COLUMNS + j);
                if (reads_c) sum += beta * *to;
                *to = sum;
            }
            j += CHUNK_WIDTH;
        } else {
            for (int r = 0; r < rows; r++) {
                element sum = sums[r * TILE_COLUMNS + j];
                c[c_rows[r]] = reads_c ? sum + beta * c[c_rows[r]] : sum;
            }
            j++;
        }
    }
}

INLINE void store_tile(int rows, int vectors, const lam_block *block, tile t,
                       vector sum[LAM_TILE_ROWS][TILE_VECTORS])
{
    if (block->alpha != 1) {
        element alpha = element_of(block->alpha);
        UNROLL
        for (int i = 0; i < rows * vectors; i++) sum[i / vectors][i % vectors] *= alpha;
    }
    if (!t.has_whole_vectors) {
        element sums[LAM_TILE_ROWS * TILE_COLUMNS];
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                vector_store(sums + r * TILE_COLUMNS + vector_column(t, v, vectors), sum[r][v]);
        }
        int count = (int)lam_min(t.last + VECTOR_WIDTH, block->columns - t.column);
        scatter(block, sums, t.row, rows, t.column, count);
        return;
    }

    const int64_t *c_rows = block->c_rows + t.row;
    element *c[TILE_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        c[v] = (element *)block->c + block->c_columns.at[t.column + vector_column(t, v, vectors)];
    if (block->beta != 0) { /* before any store, since vectors may overlap */
        element beta = element_of(block->beta);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++) sum[r][v] += beta * vector_load(c[v] + c_rows[r]);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        int64_t row = c_rows[r];
        UNROLL
        for (int v = 0; v < vectors; v++) vector_store(c[v] + row, sum[r][v]);
    }
}

INLINE void multiply_tile(int rows, int vectors, const lam_block *block, tile t)
{
    const element *a[LAM_TILE_ROWS];
    vector sum[LAM_TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = (const element *)block->a.data + block->a.lines[t.row + r];
        UNROLL
        for (int v = 0; v < vectors; v++) sum[r][v] = (vector){0};
    }

    const int64_t step = block->a.step, pitch = block->b.pitch;
    int64_t in_a = 0, in_b = 0;
    int left = block->depth;
    do {
        vector b[TILE_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            b[v] = vector_load(t.b + in_b + vector_column(t, v, vectors));
        UNROLL
        for (int r = 0; r < rows; r++) {
            vector x = vector_splat(a[r][in_a]);
            UNROLL
            for (int v = 0; v < vectors; v++) sum[r][v] += x * b[v];
        }
        in_a += step;
        in_b += pitch;
    } while (--left);
    store_tile(rows, vectors, block, t, sum);
}

/* Starts to fetch the share of each preview that falls to the nth tile. */
INLINE void prefetch_previews(const lam_block *block, int nth)
{
    UNROLL
    for (int side = 0; side < LAM_SIDES; side++) {
        const lam_preview *p = &block->preview[side];
        int end = (int)lam_min((nth + 1) * p->per_tile, p->count);
        for (int i = nth * p->per_tile; i < end; i++)
            __builtin_prefetch((const void *)(p->base + (uintptr_t)p->bytes[i]), 0, 2);
    }
}

/* Starts to fetch this tile of c, and a share of the next strip of a. */
INLINE void prefetch_nearby(const lam_block *block, tile t, int rows)
{
    const element *c = block->c;
    const int64_t *columns = block->c_columns.at + t.column;
    int count = (int)lam_min(TILE_COLUMNS, block->columns - t.column);
    for (int r = t.row; r < t.row + rows; r++) {
        for (int j = 0; j < count; j += LINE_WIDTH)
            __builtin_prefetch(c + block->c_rows[r] + columns[j], 1);
        __builtin_prefetch(c + block->c_rows[r] + columns[count - 1], 1);
    }

    if (block->a.step != 1 || block->columns < 4 * TILE_COLUMNS) return;
    int share = (int)lam_round_up(block->depth * TILE_COLUMNS / block->columns + 1, LINE_WIDTH);
    int first = t.column / TILE_COLUMNS * share, end = (int)lam_min(first + share, block->depth);
    for (int r = t.row + rows; r < lam_min(t.row + 2 * rows, block->rows); r++)
        for (int k = first; k < end; k += LINE_WIDTH)
            __builtin_prefetch((const element *)block->a.data + block->a.lines[r] + k, 0, 2);
}

/* Returns the count of tiles done, given that before the strip. */
INLINE int multiply_strip(int rows, const lam_block *block, int row, int done)
{
    const int columns = block->columns;
    const lam_offsets in_c = block->c_columns;
    const bool may_overlap = block->b.panel == TILE_COLUMNS && columns >= VECTOR_WIDTH;
    tile t = {.b = block->b.data, .row = row};
    while (t.column < columns) {
        int left = columns - t.column;
        int vectors = (int)lam_min(TILE_VECTORS, (left + VECTOR_WIDTH - 1) / VECTOR_WIDTH);
        /* A vector may overlap only one of its own tile. */
        if (may_overlap && left > TILE_COLUMNS && left < TILE_COLUMNS + VECTOR_WIDTH) vectors--;
        int width = vectors * VECTOR_WIDTH;
        t.last = (may_overlap && left < width ? left : width) - VECTOR_WIDTH;
        t.has_whole_vectors = t.last + VECTOR_WIDTH <= left;
        if (!lam_is_contiguous(in_c, columns)) {
            for (int v = 0; v < vectors; v++)
                t.has_whole_vectors &=
                    is_run(in_c, t.column + vector_column(t, v, vectors), VECTOR_WIDTH);
        }

        prefetch_previews(block, done++);
        if (block->depth >= DEEP) prefetch_nearby(block, t, rows);
        switch (vectors) {
        case 1: multiply_tile(rows, 1, block, t); break;
#if VECTOR_REGISTERS == 32
        case 2: multiply_tile(rows, 2, block, t); break;
        case 3: multiply_tile(rows, 3, block, t); break;
#endif
        default: multiply_tile(rows, TILE_VECTORS, block, t); break;
        }
        t.column += width;
        t.b += may_overlap ? width : block->b.panel;
    }
    return done;
}

void VARIANT(lam_tiles)(const lam_block *block)
{
    for (int row = 0, done = 0, rows; row < block->rows; row += rows) {
        /* The last two strips share their rows evenly: a thin one would wait on its own sums. */
        int left = block->rows - row;
        rows = left <= LAM_TILE_ROWS ? left : (int)lam_min(LAM_TILE_ROWS, (left + 1) / 2);
        switch (rows) {
        case 1: done = multiply_strip(1, block, row, done); break;
        case 2: done = multiply_strip(2, block, row, done); break;
        case 3: done = multiply_strip(3, block, row, done); break;
        case 4: done = multiply_strip(4, block, row, done); break;
        case 5: done = multiply_strip(5, block, row, done); break;
        default: done = multiply_strip(LAM_TILE_ROWS, block, row, done); break;
        }
    }
}

/* The matrix-product kernel. A tile of c, up to LAM_TILE_ROWS by TILE_VECTORS vectors, is summed in
 * registers from broadcast elements of a and vectors of b. Tiles go along a strip of rows, so that
 * the strip of a stays in the first-level cache and c is written in order. */
#include "cpu/contract/variant.h"

enum {
    MOST_TILES = LAM_MOST_TILED_COLUMNS / TILE_COLUMNS + 1,
    /* With 16 registers, a block three vectors wide is one tile of fewer rows. */
    WIDE_VECTORS = TILE_VECTORS == 2 ? 3 : TILE_VECTORS,
    WIDE_COLUMNS = WIDE_VECTORS * VECTOR_WIDTH,
    WIDE_ROWS = LAM_TILE_ROWS * TILE_VECTORS / WIDE_VECTORS,
};

/* The columns of a tile: the same in every strip. */
typedef struct tile {
    int32_t in_b;
    int16_t column;
    /* The last vector's column, from the tile's first. It may overlap the vector before it, so as
     * to end where the block does. */
    int16_t last;
    int16_t vectors;
    bool has_whole_vectors; /* in c */
} tile;

/* Hides a value from the optimizer, which would otherwise derive a pointer for each row and spend
 * an instruction to advance each. */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* A strip of rows of one matrix. */
typedef struct strip {
    const lam_block *block;
    const element *a, *b;
    element *c;
    const int64_t *a_rows, *c_rows;
    const element *bias; /* or NULL */
} strip;

typedef vector tile_sums[LAM_TILE_ROWS][WIDE_VECTORS];

INLINE int vector_column(const tile *t, int v, int vectors)
{
    return v == vectors - 1 ? t->last : v * VECTOR_WIDTH;
}

/* Updates c from scaled sums, where its columns do not come in whole vectors. */
static __attribute__((noinline)) void scatter(const strip *s, const element *sums, int rows,
                                              int column, int count)
{
    const lam_block *block = s->block;
    const int64_t *c_rows = s->c_rows;
    const lam_offsets columns = block->c_columns;
    const bool reads_c = block->beta != 0;
    const bool has_chunks = columns.spacing == 1 && columns.run % CHUNK_WIDTH == 0;
    const bool has_masked_runs =
        VECTOR_BYTES == 64 && columns.spacing == 1 && columns.run > VECTOR_WIDTH && !has_chunks;
    const element beta = element_of(block->beta);
    for (int j = 0; j < count;) {
        element *c = s->c + columns.at[column + j];
        if (has_masked_runs) {
            const int left = columns.run - (column + j) % columns.run;
            const int live = (int)lam_min(lam_min(VECTOR_WIDTH, left), count - j);
            for (int r = 0; r < rows; r++) {
                vector sum = vector_load_first(sums + r * WIDE_COLUMNS + j, live);
                if (reads_c) sum += beta * vector_load_first(c + c_rows[r], live);
                vector_store_first(c + c_rows[r], sum, live);
            }
            j += live;
        } else if (j + CHUNK_WIDTH <= count &&
                   (has_chunks || is_run(columns, column + j, CHUNK_WIDTH))) {
            for (int r = 0; r < rows; r++) {
                unaligned_chunk *to = (unaligned_chunk *)(c + c_rows[r]);
                chunk sum = *(const unaligned_chunk *)(sums + r * WIDE_COLUMNS + j);
                if (reads_c) sum += beta * *to;
                *to = sum;
            }
            j += CHUNK_WIDTH;
        } else {
            for (int r = 0; r < rows; r++) {
                /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): count ends with the
                 * tile */
                element sum = sums[r * WIDE_COLUMNS + j];
                c[c_rows[r]] = reads_c ? sum + beta * c[c_rows[r]] : sum;
            }
            j++;
        }
    }
}

INLINE void add_bias(int rows, int vectors, const strip *s, const tile *t, tile_sums sum)
{
    const bool is_by_column = s->block->bias_is_by_column;
    UNROLL
    for (int v = 0; is_by_column && v < vectors; v++) {
        const int column = t->column + vector_column(t, v, vectors);
        const int live = (int)lam_min(VECTOR_WIDTH, s->block->columns - column);
        const vector bias = vector_load_first(s->bias + column, live);
        UNROLL
        for (int r = 0; r < rows; r++) sum[r][v] += bias;
    }
    UNROLL
    for (int r = 0; !is_by_column && r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++) sum[r][v] += s->bias[r];
    }
}

INLINE void store_tile(int rows, int vectors, const strip *s, const tile *t, tile_sums sum)
{
    const lam_block *block = s->block;
    if (block->alpha != 1) {
        element alpha = element_of(block->alpha);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++) sum[r][v] *= alpha;
        }
    }
    if (ELEMENT_IS_FLOAT && s->bias) add_bias(rows, vectors, s, t, sum);
    if (!t->has_whole_vectors) {
        element sums[LAM_TILE_ROWS * WIDE_COLUMNS];
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                vector_store(sums + r * WIDE_COLUMNS + vector_column(t, v, vectors), sum[r][v]);
        }
        int count = (int)lam_min(t->last + VECTOR_WIDTH, block->columns - t->column);
        scatter(s, sums, rows, t->column, count);
        return;
    }

    const int64_t *c_rows = s->c_rows, *c_columns = block->c_columns.at + t->column;
    element *c[WIDE_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) c[v] = s->c + c_columns[vector_column(t, v, vectors)];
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
        int64_t in_c = c_rows[r];
        UNROLL
        for (int v = 0; v < vectors; v++) vector_store(c[v] + in_c, sum[r][v]);
    }
}

/* Adds one term to every sum. */
INLINE void extend_tile(int rows, int vectors, tile_sums sum, const element *const *a, int64_t in_a,
                        const element *b, int64_t last)
{
    vector row_of_b[WIDE_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        row_of_b[v] = vector_load(b + (v && v == vectors - 1 ? last : v * VECTOR_WIDTH));
    UNROLL
    for (int r = 0; r < rows; r++) {
        vector x = vector_splat(a[r][in_a]);
        UNROLL
        for (int v = 0; v < vectors; v++) sum[r][v] += x * row_of_b[v];
    }
}

INLINE void multiply_tile(int rows, int vectors, const strip *s, const tile *t)
{
    const lam_block *block = s->block;
    const element *a[LAM_TILE_ROWS], *b = s->b + t->in_b;
    tile_sums sum;
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = s->a + s->a_rows[r];
        OPAQUE(a[r]);
        UNROLL
        for (int v = 0; v < vectors; v++) sum[r][v] = (vector){0};
    }

    const int64_t step = block->a.step, pitch = block->b.pitch, last = t->last;
    const int64_t depth = block->depth;
    if (ELEMENT_IS_FLOAT && rows >= LAM_TILE_ROWS - 1 && vectors == TILE_VECTORS && step == 1 &&
        pitch == TILE_COLUMNS && last == TILE_COLUMNS - VECTOR_WIDTH) {
        /* Large products spend their time here, where every address is a constant away. Unrolled
         * in the source, this loop makes GCC spill a sum. */
#pragma GCC unroll 4
        for (int64_t k = 0; k < depth; k++)
            extend_tile(rows, vectors, sum, a, k, b + k * TILE_COLUMNS, last);
    } else {
        int64_t in_a = 0, left = depth;
        do {
            OPAQUE(in_a);
            extend_tile(rows, vectors, sum, a, in_a, b, last);
            in_a += step;
            b += pitch;
        } while (--left);
    }
    store_tile(rows, vectors, s, t, sum);
}

INLINE void multiply_rows(int rows, const strip *s, const tile *t)
{
    if (t->vectors == TILE_VECTORS)
        multiply_tile(rows, TILE_VECTORS, s, t);
    else if (t->vectors == 1)
        multiply_tile(rows, 1, s, t);
    else if (TILE_VECTORS > 2 && t->vectors == 2)
        multiply_tile(rows, 2, s, t);
    else if (rows <= WIDE_ROWS)
        multiply_tile(rows, 3, s, t);
}

/* A function for each count of rows, so that each has the registers to itself. */
#define MULTIPLY_ROWS(name, rows)                                                                  \
    static void name(const strip *s, const tile *t)                                                \
    {                                                                                              \
        multiply_rows(rows, s, t);                                                                 \
    }
MULTIPLY_ROWS(multiply_1_row, 1)
MULTIPLY_ROWS(multiply_2_rows, 2)
MULTIPLY_ROWS(multiply_3_rows, 3)
MULTIPLY_ROWS(multiply_4_rows, 4)
MULTIPLY_ROWS(multiply_5_rows, 5)
MULTIPLY_ROWS(multiply_6_rows, 6)

/* Divides the block's columns into tiles, and returns their count. */
INLINE int list_tiles(const lam_block *block, tile tiles[MOST_TILES])
{
    const int columns = block->columns;
    const bool may_overlap = block->b.panel == TILE_COLUMNS && columns >= VECTOR_WIDTH;
    const bool is_aligned =
        block->c_columns.spacing == 1 && block->c_columns.run % VECTOR_WIDTH == 0;
    const bool is_contiguous = lam_is_contiguous(block->c_columns, columns);
    tile *t = tiles;
    int column = 0, in_b = 0;
    do {
        int left = columns - column, vectors = TILE_VECTORS;
        if (left < TILE_COLUMNS || (may_overlap && columns <= WIDE_COLUMNS))
            vectors = (left + VECTOR_WIDTH - 1) / VECTOR_WIDTH;
        else if (may_overlap && left > TILE_COLUMNS && left < TILE_COLUMNS + VECTOR_WIDTH)
            vectors--; /* a vector may overlap only one of its own tile */
        int width = vectors * VECTOR_WIDTH, end = may_overlap && left < width ? left : width;
        *t = (tile){in_b, (int16_t)column, (int16_t)(end - VECTOR_WIDTH), (int16_t)vectors,
                    end <= left};
        for (int v = 0; !is_contiguous && !(is_aligned && end == width) && v < vectors; v++)
            t->has_whole_vectors &=
                is_run(block->c_columns, column + vector_column(t, v, vectors), VECTOR_WIDTH);
        column += width;
        in_b += may_overlap ? width : (int)block->b.panel;
        t++;
    } while (column < columns);
    return (int)(t - tiles);
}

/* Starts to fetch the share of each preview that falls to a matrix's nth tile. */
INLINE void prefetch_previews(const lam_block *block, int matrix, int nth)
{
    UNROLL
    for (int side = 0; side < LAM_SIDES; side++) {
        const lam_preview *p = &block->preview[side];
        uintptr_t base = p->base + (uintptr_t)block->batch[side][matrix] * ELEMENT_BYTES;
        int64_t first = (int64_t)nth * p->per_tile, end = lam_min(first + p->per_tile, p->count);
        for (int64_t i = first; i < end; i++)
            __builtin_prefetch((const void *)(base + (uintptr_t)p->bytes[i]), 0, 2);
    }
}

/* Starts to fetch the nth tile of c, and its share of the `rows_below` in the next strip of a. */
INLINE void prefetch_nearby(const strip *s, int rows, int rows_below, const tile *t, int nth)
{
    const lam_block *block = s->block;
    const int64_t *columns = block->c_columns.at + t->column;
    int last = (int)lam_min(t->last + VECTOR_WIDTH, block->columns - t->column) - 1;
    for (int r = 0; r < rows; r++) {
        const element *c = s->c + s->c_rows[r];
        UNROLL
        for (int j = 0; j < TILE_COLUMNS + LINE_WIDTH; j += LINE_WIDTH)
            __builtin_prefetch(c + columns[lam_min(j, last)], 1);
    }

    enum { SHARE = TILE_COLUMNS > LINE_WIDTH ? TILE_COLUMNS : 2 * LINE_WIDTH };
    if (block->a.step != 1 || nth * SHARE >= block->depth) return;
    for (int r = rows; r < rows + rows_below; r++) {
        uintptr_t a = (uintptr_t)(s->a + s->a_rows[r] + nth * SHARE);
        UNROLL
        for (int k = 0; k < SHARE; k += LINE_WIDTH)
            __builtin_prefetch((const void *)(a + (uintptr_t)k * ELEMENT_BYTES), 0, 2);
    }
}

void VARIANT(lam_tiles)(const lam_block *block)
{
    static void (*const multiply[LAM_TILE_ROWS])(const strip *, const tile *) = {
        multiply_1_row,  multiply_2_rows, multiply_3_rows,
        multiply_4_rows, multiply_5_rows, multiply_6_rows};
    tile tiles[MOST_TILES];
    const int count = list_tiles(block, tiles);
    const int most_rows = tiles[0].vectors > TILE_VECTORS ? WIDE_ROWS : LAM_TILE_ROWS;

    for (int matrix = 0; matrix < block->matrices; matrix++) {
        strip s = {
            .block = block,
            .a = (const element *)block->a.data + block->batch[LAM_A][matrix],
            .b = (const element *)block->b.data + block->batch[LAM_B][matrix],
            .c = (element *)block->c + block->batch[LAM_C][matrix],
            .a_rows = block->a.lines,
            .c_rows = block->c_rows,
            .bias = block->bias,
        };
        for (int left = block->rows, done = 0; left;) {
            /* The last two strips share their rows evenly: a thin one would wait on its sums. */
            int rows = left <= most_rows ? left : (int)lam_min(most_rows, (left + 1) / 2);
            left -= rows;
            for (int i = 0; i < count; i++) {
                if (done < block->previewing_tiles) prefetch_previews(block, matrix, done++);
                if (block->depth >= LAM_DEEP_TILE)
                    prefetch_nearby(&s, rows, (int)lam_min(left, most_rows), &tiles[i], i);
                multiply[rows - 1](&s, &tiles[i]);
            }
            s.a_rows += rows;
            s.c_rows += rows;
            if (s.bias && !block->bias_is_by_column) s.bias += rows;
        }
    }
}

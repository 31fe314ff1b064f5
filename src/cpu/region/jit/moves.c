/* Loads, stores and batch sums as scalar code, for strips whose matrices are evenly spaced.
 *
 * As in cpu/simd.h, a few neighbours in memory are a chunk. The same chunk of each matrix of a tile
 * is loaded into a few lanes, which are then transposed; and a store does the reverse. */
#include <stdlib.h>

#include "core/arith.h"
#include "cpu/region/jit/jit.h"
#include "cpu/region/jit/translate.h"

enum { CHUNK_BYTES = 16, MOST_IN_CHUNK = 4, SMALLEST_PAGE = 4096 };

typedef struct entry {
    int64_t at; /* in bytes, from the tile's first matrix */
    int32_t layer, i, j;
} entry;

/* An instruction's entries, in the order of memory. */
typedef struct move {
    lam_translator *t;
    const lam_instruction *in;
    int32_t size, spacing; /* in bytes: of an entry, and from one matrix to the next */
    int32_t readable_until;
    lam_prefetches later; /* that no transfer has taken yet */
    int32_t prefetches_each;
    int32_t n_entries;
    entry entries[LAM_MOST_MOVED_ENTRIES];
} move;

static int64_t spacing_of(const lam_region *region, const lam_instruction *in)
{
    return region->operands[in->operand].batch_strides[region->batch_rank - 1];
}

/* In a loop, one that does not multiply is drained in each iteration; see sums.c. */
static bool can_translate_batch_sum(const lam_instruction *in)
{
    return !(in->options & LAM_DO_EXTREME) &&
           (in->section != LAM_IN_LOOP || in->options & LAM_DO_MULTIPLY) &&
           lam_batch_sum_entries(in) <= LAM_MOST_SUMMED_ENTRIES;
}

bool lam_can_translate_move(const lam_translator *t, const lam_instruction *in)
{
    if (in->is_unrolled || (in->opcode != LAM_OP_LOAD && !lam_sends_out(in))) return false;
    const lam_region *region = t->unroller.region;
    const lam_region_operand *operand = &region->operands[in->operand];
    const lam_tile_view *view = lam_main_view(in);
    const int64_t entries = (int64_t)in->layers * view->rows * view->cols;
    if (operand->dtype || entries == 0 || entries > t->limits.moved) return false;
    if (in->opcode == LAM_OP_BATCH_SUM) return can_translate_batch_sum(in);
    if (t->spans_rows && !lam_is_evenly_spaced(region, operand)) return false;
    const double reach = fabs((double)spacing_of(region, in) * t->width) +
                         fabs((double)operand->layer_stride * in->layers) +
                         fabs((double)operand->row_stride * view->rows) +
                         fabs((double)operand->col_stride * view->cols);
    return reach * sizeof(double) < 0.5 * INT32_MAX &&
           (in->opcode == LAM_OP_LOAD || spacing_of(region, in) || lam_region_batch(region) == 1);
}

/* ---- Nodes ---- */

static lam_ref reach(lam_translator *t, lam_scalar_node node, lam_access access)
{
    lam_scalar_code *code = &t->unroller.code;
    lam_access *accesses =
        code->failed ? NULL
                     : lam_arena_grow(code->arena, t->accesses, t->n_accesses, sizeof *accesses);
    code->failed = !accesses;
    if (!accesses) return 0;
    (t->accesses = accesses)[node.detail = t->n_accesses++] = access;
    return lam_s_node(code, node);
}

static lam_ref load(lam_translator *t, lam_ref group, lam_access access)
{
    return reach(t, (lam_scalar_node){LAM_S_LOAD, .group = group}, access);
}

static void store(lam_translator *t, lam_ref x, lam_access access)
{
    reach(t, (lam_scalar_node){LAM_S_STORE, .args = {x}}, access);
}

static lam_ref next_node(const lam_translator *t)
{
    return t->unroller.code.n_nodes;
}

/* Of the square that each chunk makes in `count` lanes. */
static void transpose(lam_scalar_code *code, lam_ref group, lam_ref *lanes, int count)
{
    for (int done = 1; done < count; done *= 2) {
        lam_ref dealt[MOST_IN_CHUNK];
        for (int k = 0; k < count; k++) {
            const lam_ref *pair = &lanes[2 * k % count];
            const lam_scalar_op op = 2 * k < count ? LAM_S_EVENS : LAM_S_ODDS;
            dealt[k] =
                lam_s_node(code, (lam_scalar_node){op, .args = {pair[0], pair[1]}, .group = group});
        }
        for (int k = 0; k < count; k++) lanes[k] = dealt[k];
    }
}

/* ---- Loads and stores ---- */

static int compare_entries(const void *first, const void *second)
{
    const int64_t a = ((const entry *)first)->at, b = ((const entry *)second)->at;
    return (a > b) - (a < b);
}

static void list_entries(move *m)
{
    const lam_instruction *in = m->in;
    const lam_region_operand *operand = &m->t->unroller.region->operands[in->operand];
    const lam_tile_view view = *lam_main_view(in);
    for (int32_t layer = 0; layer < in->layers; layer++)
        LAM_FOR_PART (i, j, view, in->part) {
            const int64_t at =
                layer * operand->layer_stride + i * operand->row_stride + j * operand->col_stride;
            m->entries[m->n_entries++] = (entry){at * m->size, layer, i, j};
        }
    qsort(m->entries, m->n_entries, sizeof *m->entries, compare_entries);
}

/* A load may read the gaps between a tile's entries, if none is so wide that it could hold a page.
 */
static int32_t readable_until(const move *m)
{
    const int64_t first = m->entries->at, end = m->entries[m->n_entries - 1].at + m->size;
    if (end - first >= SMALLEST_PAGE || abs(m->spacing) >= SMALLEST_PAGE) return INT32_MIN;
    return (int32_t)(end + lam_max(m->spacing, 0) * (m->t->width - 1));
}

/* The processor follows only a few streams. So each transfer also asks for a little of what comes
 * later: further along each matrix's own series, in the next iteration, or in a later tile. */
static void plan_prefetches(move *m)
{
    const lam_region *region = m->t->unroller.region;
    const lam_region_operand *operand = &region->operands[m->in->operand];
    const int64_t tile_bytes = (int64_t)m->spacing * m->t->width;
    const int64_t used_bytes = (int64_t)m->n_entries * m->size;
    const int64_t next = operand->iteration_stride * m->size;
    const int32_t start = (int32_t)m->entries->at;
    if (m->t->width == 1 || llabs(next) > INT32_MAX / 4) return;
    if (lam_is_series(region, operand))
        m->later =
            (lam_prefetches){start + (next > 0 ? 2 : -2) * LAM_CACHE_LINE, m->spacing, m->t->width};
    else if (m->spacing >= used_bytes && m->spacing <= 2 * used_bytes)
        m->later = (lam_prefetches){
            start + (int32_t)(next ? next : lam_max(tile_bytes, LAM_PREFETCHED_BYTES)),
            LAM_CACHE_LINE, (int32_t)lam_ceil_div(tile_bytes, LAM_CACHE_LINE)};
    const int64_t transfers = lam_ceil_div(used_bytes, CHUNK_BYTES) * (CHUNK_BYTES / m->size);
    m->prefetches_each =
        (int32_t)lam_ceil_div(m->later.count, m->spacing == m->size ? 1 : transfers);
}

static lam_prefetches take_prefetches(move *m)
{
    lam_prefetches some = m->later;
    some.count = (int32_t)lam_min(some.count, m->prefetches_each);
    m->later.first += some.count * some.step;
    m->later.count -= some.count;
    return some;
}

static lam_ref entry_to_store(const move *m, const entry *e)
{
    return lam_unrolled_entry(&m->t->unroller, m->in->args[0], e->layer, e->i, e->j);
}

static void set_loaded(const move *m, const entry *e, lam_ref x)
{
    lam_set_unrolled_entry(&m->t->unroller, m->in->results[0], e->layer, e->i, e->j, x);
}

/* The matrices' entries are side by side already, or are all the same. */
static void move_lanes(move *m)
{
    const bool is_shared = m->spacing == 0 && m->t->width > 1;
    for (const entry *e = m->entries; e < m->entries + m->n_entries; e++) {
        const lam_access access = {is_shared ? LAM_ONE_FOR_ALL : LAM_WHOLE_LANE, m->in->operand,
                                   (int32_t)e->at, .prefetches = take_prefetches(m)};
        if (m->in->opcode == LAM_OP_LOAD)
            set_loaded(m, e, load(m->t, next_node(m->t), access));
        else
            store(m->t, entry_to_store(m, e), access);
    }
}

/* Of the matrices that the nth lane of a square has. */
static lam_access chunks_of(move *m, const entry *first, const entry *end, int nth)
{
    return (lam_access){LAM_CHUNKS,
                        m->in->operand,
                        (int32_t)(first->at + (int64_t)nth * m->spacing),
                        CHUNK_BYTES / m->size * m->spacing,
                        (int32_t)(end[-1].at + m->size - first->at),
                        m->readable_until,
                        take_prefetches(m)};
}

static void load_chunk(move *m, const entry *first, const entry *end)
{
    const int count = CHUNK_BYTES / m->size;
    const lam_ref group = next_node(m->t);
    lam_ref lanes[MOST_IN_CHUNK] = {0};
    for (int k = 0; k < count; k++) lanes[k] = load(m->t, group, chunks_of(m, first, end, k));
    transpose(&m->t->unroller.code, group, lanes, count);
    for (const entry *e = first; e < end; e++)
        set_loaded(m, e, lanes[(e->at - first->at) / m->size]);
}

static void store_chunk(move *m, const entry *first, const entry *end)
{
    const int count = CHUNK_BYTES / m->size;
    lam_ref lanes[MOST_IN_CHUNK] = {0};
    for (int k = 0; k < count; k++) lanes[k] = entry_to_store(m, first + k % (end - first));
    transpose(&m->t->unroller.code, next_node(m->t), lanes, count);
    for (int k = 0; k < count; k++) store(m->t, lanes[k], chunks_of(m, first, end, k));
}

static void load_chunks(move *m)
{
    const entry *last = m->entries + m->n_entries;
    for (const entry *first = m->entries, *end = first; first < last; first = end) {
        while (end < last && end->at - first->at < CHUNK_BYTES) end++;
        load_chunk(m, first, end);
    }
}

static bool are_neighbours(const move *m, const entry *first, const entry *last)
{
    return last->at - first->at == (last - first) * m->size;
}

/* Three entries take two stores, so they go with the one before if they can. */
static void store_chunks(move *m)
{
    const entry *last = m->entries + m->n_entries;
    for (const entry *first = m->entries, *end = first; first < last; first = end) {
        while (end < last && end->at - first->at < CHUNK_BYTES && are_neighbours(m, first, end))
            end++;
        const bool backs_up =
            end - first == 3 && first > m->entries && are_neighbours(m, first - 1, first);
        store_chunk(m, first - backs_up, end);
    }
}

/* ---- Batch sums; each has a lane in memory ---- */

static lam_ref with_term(lam_layer l, lam_ref sum, int i, int j)
{
    const lam_ref a = lam_get(l, l.in->args[0], i, j);
    if (!(l.in->options & LAM_DO_MULTIPLY)) return lam_s_add(l.code, sum, a);
    return lam_s_fused(l.code, LAM_S_FMA, a, lam_get(l, l.in->args[1], i, j), sum);
}

static lam_access batch_sum_at(const lam_translator *t, const lam_instruction *in, int32_t index)
{
    const int32_t lane_bytes = t->width * lam_facts(t->unroller.code.dtype)->size;
    return (lam_access){LAM_WHOLE_LANE, in->operand, .offset = index * lane_bytes};
}

static void add_entries(lam_layer l)
{
    const lam_tile_view view = l.in->args[0];
    LAM_FOR_PART (i, j, view, l.in->part) {
        const lam_access access =
            batch_sum_at(l.t, l.in, (l.index * view.rows + i) * view.cols + j);
        store(l.t, with_term(l, load(l.t, next_node(l.t), access), i, j), access);
    }
}

/* Row by row, as in sums.c. */
static lam_ref folded(lam_layer l, lam_ref sum)
{
    const lam_tile_view view = l.in->args[0];
    const bool is_half = l.in->part == LAM_PART_LOWER;
    for (int i = 0; i < view.rows; i++) {
        const int last = is_half ? i : view.cols - 1;
        lam_ref row = lam_s_constant(l.code, -0.0);
        for (int j = 0; j < last; j++) row = with_term(l, row, i, j);
        if (is_half) row = lam_s_add(l.code, row, row);
        sum = lam_s_add(l.code, sum, with_term(l, row, i, last));
    }
    return sum;
}

static void translate_batch_sum(lam_translator *t, const lam_instruction *in)
{
    lam_layer l = {t, &t->unroller.code, in, 0};
    if (!lam_folds(in)) {
        for (; l.index < in->layers; l.index++) add_entries(l);
        return;
    }
    lam_ref sum = lam_s_constant(l.code, -0.0);
    for (; l.index < in->layers; l.index++) sum = folded(l, sum);
    const lam_access access = batch_sum_at(t, in, 0);
    store(t, lam_s_add(l.code, load(t, next_node(t), access), sum), access);
}

void lam_translate_move(lam_translator *t, const lam_instruction *in)
{
    if (in->opcode == LAM_OP_BATCH_SUM) {
        translate_batch_sum(t, in);
        return;
    }
    const int32_t size = lam_facts(t->unroller.code.dtype)->size;
    move m = {t, in, size, .spacing = (int32_t)spacing_of(t->unroller.region, in) * size};
    list_entries(&m);
    m.readable_until = readable_until(&m);
    plan_prefetches(&m);
    lam_pass_over(&t->unroller, in);
    if (t->width == 1 || m.spacing == 0 || m.spacing == size)
        move_lanes(&m);
    else
        (in->opcode == LAM_OP_LOAD ? load_chunks : store_chunks)(&m);
}

void lam_give_codes(lam_translator *t, lam_ref codes)
{
    const int32_t lane_bytes = t->width * lam_facts(t->unroller.code.dtype)->size;
    store(t, codes,
          (lam_access){LAM_WHOLE_LANE, LAM_CURSOR_OF_CODES, .offset = t->n_codes++ * lane_bytes});
}

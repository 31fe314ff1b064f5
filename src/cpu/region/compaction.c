/* Finds which matrices of a strip go on, and moves them together. */
#include "cpu/region/compaction.h"

#include <string.h>

#include "core/arith.h"

/* Sorting a strip's matrices costs about this much work for each. */
enum { WORK_OF_SORTING = 32 };

/* The workspace begins with these, each with an entry for every matrix. */
typedef struct lists {
    int32_t *goes_on; /* 1 or 0 */
    int32_t *homes;   /* the lane that each began in */
    int32_t *done, *movers;
} lists;

enum { LIST_BYTES = 4 * sizeof(int32_t) };

static lists lists_of(const lam_compactor *c)
{
    int32_t *first = (int32_t *)c->workspace;
    const int64_t length = c->plan->most_matrices;
    return (lists){first, first + length, first + 2 * length, first + 3 * length};
}

/* ---- Planning ---- */

static bool add_column(lam_arena *arena, lam_compaction *plan, lam_column column, bool is_kept)
{
    lam_column *columns =
        lam_arena_grow(arena, (lam_column *)plan->columns, plan->n_columns, sizeof *columns);
    if (!columns) return false;
    column.kept_at = is_kept ? plan->workspace_bytes : LAM_NONE;
    if (is_kept) plan->workspace_bytes += (int64_t)column.size * plan->most_matrices;
    columns[plan->n_columns++] = column;
    plan->columns = columns;
    return true;
}

static bool add_value(lam_arena *arena, const lam_region *region, const lam_tile_value *value,
                      lam_compaction *plan)
{
    const int32_t size = lam_facts(region->dtype)->size;
    const bool is_kept = value->needed_until >= region->section_starts[LAM_AFTER_LOOP];
    for (int32_t lane = 0; lane < lam_value_size(value); lane += value->width) {
        const int64_t at = (int64_t)(value->offset + lane) * plan->width * size;
        if (!add_column(arena, plan, (lam_column){LAM_NONE, size * value->width, .at = at},
                        is_kept))
            return false;
    }
    return true;
}

/* The offsets are kept, since they serve the next strip too. */
static bool add_operands(lam_arena *arena, const lam_instruction *in, lam_compaction *plan)
{
    const int32_t operands[] = {in->operand, in->indices, in->check};
    for (size_t i = 0; i < LAM_COUNT(operands); i++)
        if (operands[i] != LAM_NONE &&
            !add_column(arena, plan, (lam_column){operands[i], .size = sizeof(int64_t)}, true))
            return false;
    return true;
}

bool lam_plan_compaction(lam_arena *arena, const lam_region *region, int width, int strip_matrices,
                         lam_compaction *plan)
{
    *plan = (lam_compaction){.width = width,
                             .most_matrices = strip_matrices,
                             .workspace_bytes = (int64_t)LIST_BYTES * strip_matrices};
    bool *is_used = lam_arena_take(arena, region->n_values, sizeof *is_used), sends_out = false;
    if (!is_used) return false;
    const int32_t first = region->section_starts[LAM_IN_LOOP];
    for (int32_t i = first; i < region->section_starts[LAM_AFTER_LOOP]; i++) {
        const lam_instruction *in = &region->instructions[i];
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++)
            if (in->args[arg].value != LAM_NONE) is_used[in->args[arg].value] = true;
        if (in->results->value != LAM_NONE) is_used[in->results->value] = true;
        if (!add_operands(arena, in, plan)) return false;
        plan->work += lam_instruction_work(in);
        sends_out |= lam_sends_out(in);
    }
    for (int32_t i = 0; i < region->n_values; i++) {
        const lam_tile_value *value = &region->values[i];
        if (is_used[i] && value->made_at < first && !value->is_uniform &&
            !add_value(arena, region, value, plan))
            return false;
    }
    if (sends_out || !is_used[region->going]) plan->work = 0;
    return true;
}

/* ---- Running ---- */

/* Where a column's entries are: those of a tile side by side, and the tiles `step` bytes apart. */
typedef struct entries {
    char *first;
    int64_t step;
    int shift; /* from a matrix to its tile */
} entries;

static entries entries_of(const lam_compactor *c, lam_column column)
{
    const int width = c->plan->width, shift = __builtin_ctz(width);
    const lam_strip *strip = c->strip;
    if (column.operand != LAM_NONE)
        return (entries){(char *)strip->operands[column.operand].offsets,
                         (int64_t)width * column.size, shift};
    return (entries){(char *)strip->tiles + column.at,
                     strip->tile_step * width * lam_facts(strip->region->dtype)->size, shift};
}

static inline char *entry_of(entries e, int32_t matrix, int64_t size)
{
    return e.first + (matrix >> e.shift) * e.step + (matrix & ((1 << e.shift) - 1)) * size;
}

static void note_truths(const lam_compactor *c, lam_column truths, int32_t *goes_on)
{
    const entries e = entries_of(c, truths);
    const int width = c->plan->width;
    for (int tile = 0; tile < c->strip->n_tiles; tile++, goes_on += width) {
        const void *lanes = e.first + tile * e.step;
        if (truths.size == sizeof(float))
            for (int l = 0; l < width; l++) goes_on[l] |= ((const float *)lanes)[l] != 0;
        else
            for (int l = 0; l < width; l++) goes_on[l] |= ((const double *)lanes)[l] != 0;
    }
}

/* Fills the list of that name, and counts its ones. */
static int find_who_goes_on(const lam_compactor *c)
{
    const lam_region *region = c->strip->region;
    const lam_tile_value *going = &region->values[region->going];
    const int32_t size = lam_facts(region->dtype)->size;
    int32_t *goes_on = lists_of(c).goes_on;
    memset(goes_on, 0, sizeof *goes_on * c->strip->n_tiles * c->plan->width);
    for (int32_t line = 0; line < going->layers * going->rows; line++) {
        for (int32_t col = 0; col < going->cols; col++) {
            const int64_t lane = going->offset + line * going->pitch + col;
            note_truths(c, (lam_column){LAM_NONE, size, .at = lane * c->plan->width * size},
                        goes_on);
        }
    }
    int count = 0;
    for (int matrix = 0; matrix < c->strip->n_matrices; matrix++) count += goes_on[matrix];
    return count;
}

/* Sets aside the entries of the first `n_done` that are done, and then gives the places of the
 * first `n_movers` of those to the movers. `size` is the column's, as a constant. */
static inline void replace_entries(const lam_compactor *c, lam_column column, const int64_t size,
                                   int n_done, int n_movers)
{
    const lists l = lists_of(c);
    const entries e = entries_of(c, column);
    if (column.kept_at != LAM_NONE) {
        char *kept = c->workspace + column.kept_at;
        for (int i = 0; i < n_done; i++)
            memcpy(kept + l.homes[l.done[i]] * size, entry_of(e, l.done[i], size), size);
    }
    for (int i = 0; i < n_movers; i++)
        memcpy(entry_of(e, l.done[i], size), entry_of(e, l.movers[i], size), size);
}

static void set_length(const lam_compactor *c, int n_matrices)
{
    c->strip->n_matrices = n_matrices;
    c->strip->n_tiles = (int)lam_ceil_div(n_matrices, c->plan->width);
    c->strip->is_even = c->was_even && n_matrices == c->n_matrices;
}

/* Leaves the strip with only the `count` matrices that go on. The lanes past those hold copies or
 * masked matrices, and are padding. */
static void drop_the_done(const lam_compactor *c, int count)
{
    const lists l = lists_of(c);
    const int length = c->strip->n_matrices;
    int n_done = 0, n_movers = 0;
    for (int matrix = 0; matrix < length; matrix++) {
        l.done[n_done] = matrix;
        n_done += !l.goes_on[matrix];
    }
    for (int matrix = count; matrix < length; matrix++) {
        l.movers[n_movers] = matrix;
        n_movers += l.goes_on[matrix];
    }
    if (length == c->n_matrices)
        for (int matrix = 0; matrix < length; matrix++) l.homes[matrix] = matrix;

    for (int32_t i = 0; i < c->plan->n_columns; i++) {
        const lam_column column = c->plan->columns[i];
        if (column.size == 4)
            replace_entries(c, column, 4, n_done, n_movers);
        else
            replace_entries(c, column, 8, n_done, n_movers);
    }
    for (int i = 0; i < n_movers; i++) l.homes[l.done[i]] = l.homes[l.movers[i]];
    set_length(c, count);
}

lam_compactor lam_begin_compaction(const lam_compaction *plan, lam_strip *strip, void *workspace)
{
    return (lam_compactor){plan, strip, workspace, strip->n_matrices, strip->is_even};
}

/* Each matrix is set aside once, whenever that is. So only the sorting has to be repaid, by the
 * tiles that the next few iterations are spared. */
bool lam_compact(const lam_compactor *c)
{
    enum { ITERATIONS_AHEAD = 2 };
    const int count = find_who_goes_on(c), n_tiles = c->strip->n_tiles;
    const double spared = (double)(n_tiles - lam_ceil_div(count, c->plan->width)) / n_tiles;
    if (count > 0 && c->plan->work > 0 &&
        (spared >= 0.5 || ITERATIONS_AHEAD * spared * c->plan->work >= WORK_OF_SORTING))
        drop_the_done(c, count);
    return count > 0;
}

/* A padding lane is stored too, so it must repeat the last live one. */
static void put_back(const lam_compactor *c, lam_column column)
{
    const entries e = entries_of(c, column);
    const char *kept = c->workspace + column.kept_at;
    const int64_t size = column.size, width = c->plan->width, last = c->n_matrices - 1;
    int matrix = 0;
    for (; matrix + width <= c->n_matrices; matrix += (int)width)
        memcpy(entry_of(e, matrix, size), kept + matrix * size, width * size);
    for (; matrix < c->strip->n_tiles * width; matrix++)
        memcpy(entry_of(e, matrix, size), kept + lam_min(matrix, last) * size, size);
}

void lam_end_compaction(const lam_compactor *c)
{
    if (c->strip->n_matrices == c->n_matrices) return;
    memset(lists_of(c).goes_on, 0, sizeof(int32_t) * c->strip->n_matrices);
    drop_the_done(c, 0);
    set_length(c, c->n_matrices);
    for (int32_t i = 0; i < c->plan->n_columns; i++)
        if (c->plan->columns[i].kept_at != LAM_NONE) put_back(c, c->plan->columns[i]);
}

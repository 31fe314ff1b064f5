/* Turns each chain of maps in a region into links, with tables of where their entries lie. */
#include "cpu/region/links.h"

#include <string.h>

#include "core/arith.h"

/* Which entries a chain takes. */
typedef struct domain {
    int32_t n_tiles, layers, rows, cols, part;
} domain;

/* Where those are in one value, in lanes. One that is set aside has room for just a block. */
typedef struct steps {
    int32_t tile, layer, row, col, in_block;
} steps;

typedef struct table {
    domain over;
    steps by;
    const int32_t *offsets;
} table;

typedef struct linker {
    lam_arena *arena;
    const lam_region *region;
    const int32_t *streams;
    int words; /* in a lane */
    int32_t tile_step;
    int64_t spare_at;
    table *tables; /* that later views may share */
    int32_t n_tables;
    int32_t *spare_block; /* for each value that is not kept in the tile */
    bool failed;
    /* Of the chain at hand: */
    domain over;
    int32_t held; /* the value in the registers */
    int32_t n_spare;
    lam_link *next;
} linker;

static int32_t entries_in_tile(domain d)
{
    return d.layers * (d.part == LAM_PART_ALL ? d.rows * d.cols : d.rows * (d.rows + 1) / 2);
}

static int32_t table_length(domain d)
{
    return (int32_t)lam_round_up((int64_t)d.n_tiles * entries_in_tile(d), LAM_BLOCK);
}

static int32_t *make_table(linker *l, steps by, int unit)
{
    const domain d = l->over;
    int32_t *offsets = lam_arena_take(l->arena, table_length(d), sizeof *offsets);
    l->failed |= !offsets;
    if (!offsets) return NULL;
    int32_t e = 0;
    for (int32_t matrix = 0; matrix < d.n_tiles * d.layers; matrix++) {
        const int32_t first = matrix / d.layers * by.tile + matrix % d.layers * by.layer;
        for (int32_t i = 0; i < d.rows; i++) {
            const int32_t end = d.part == LAM_PART_LOWER ? i + 1 : d.cols;
            for (int32_t j = d.part == LAM_PART_UPPER ? i : 0; j < end; j++, e++)
                offsets[e] = unit * (first + i * by.row + j * by.col + e % LAM_BLOCK * by.in_block);
        }
    }
    for (; e < table_length(d); e++) offsets[e] = offsets[e - 1];
    return offsets;
}

static const int32_t *table_for(linker *l, steps by)
{
    for (const table *t = l->tables; t < LAM_END(l->tables, l->n_tables); t++)
        if (!memcmp(&t->by, &by, sizeof by) && !memcmp(&t->over, &l->over, sizeof l->over))
            return t->offsets;
    table *tables = lam_arena_grow(l->arena, l->tables, l->n_tables, sizeof *tables);
    l->failed |= !tables;
    if (!tables) return NULL;
    (l->tables = tables)[l->n_tables] = (table){l->over, by, make_table(l, by, l->words)};
    return tables[l->n_tables++].offsets;
}

static int32_t stream_of(const linker *l, int32_t value)
{
    return l->streams ? l->streams[value] : LAM_NONE;
}

static lam_spots spots_of(linker *l, lam_tile_view view)
{
    const lam_tile_value *value = &l->region->values[view.value];
    if (stream_of(l, view.value) != LAM_NONE)
        return (lam_spots){1 + stream_of(l, view.value), LAM_BY_TABLE, 0,
                           table_for(l, (steps){.tile = 1})};
    if (value->in_registers)
        return (lam_spots){0, LAM_SET_ASIDE,
                           (l->spare_at + l->spare_block[view.value] * LAM_BLOCK) * l->words,
                           table_for(l, (steps){.in_block = 1})};
    const steps by = {value->is_uniform ? 0 : l->tile_step, view.layer_step, view.row_step,
                      view.col_step, 0};
    const bool is_one = value->is_uniform && !by.layer && !by.row && !by.col;
    return (lam_spots){0, is_one ? LAM_ONE_SPOT : LAM_BY_TABLE, (int64_t)view.at * l->words,
                       table_for(l, by)};
}

/* One table that picks each entry from the first argument or from the second. */
static lam_spots spots_of_triangle(linker *l, const lam_instruction *in)
{
    const lam_spots inside = spots_of(l, in->args[0]), outside = spots_of(l, in->args[1]);
    const int32_t sign = in->options & LAM_DO_UPPER ? -1 : 1;
    int32_t *offsets = make_table(l, (steps){.row = sign, .col = -sign}, 1);
    for (int32_t e = 0; !l->failed && e < table_length(l->over); e++) {
        const int32_t depth = offsets[e]; /* within the triangle */
        const lam_spots *from =
            depth == 0 || (depth > 0 && !(in->options & LAM_DO_DIAGONAL)) ? &inside : &outside;
        offsets[e] = (int32_t)from->at + from->offsets[e];
    }
    return (lam_spots){0, LAM_BY_TABLE, 0, offsets};
}

/* The action for a map of two arguments whose second is held, or LAM_NONE. */
static int action_on_second(const lam_instruction *in, bool holds_both)
{
    switch (in->detail) {
    case LAM_FN_ADD: return holds_both ? LAM_DOUBLE : LAM_FN_ADD;
    case LAM_FN_MULTIPLY: return holds_both ? LAM_SQUARE : LAM_FN_MULTIPLY;
    case LAM_FN_SUBTRACT: return LAM_SUBTRACT_FROM;
    case LAM_FN_DIVIDE: return LAM_DIVIDE_INTO;
    case LAM_FN_MUL_NO_NAN: return LAM_MUL_NO_NAN_INTO;
    default: return LAM_NONE;
    }
}

static lam_link link_of(linker *l, const lam_instruction *in)
{
    const lam_tile_view *args = in->args;
    const int arity = lam_functions[in->detail].arity;
    lam_link link = {in->detail, in->alpha, .others = {{0}}};
    if (in->detail == LAM_FN_COLUMN) link.others->offsets = make_table(l, (steps){.col = 1}, 1);
    if (arity == 0) return link;
    if (in->detail == LAM_FN_TRIANGLE)
        return (lam_link){LAM_FN_COPY, .taken = spots_of_triangle(l, in)};
    if (arity == 2 && args[1].value == l->held) {
        const int action = action_on_second(in, args[0].value == l->held);
        if (takes_block_twice(action)) return (lam_link){.action = action};
        if (action != LAM_NONE) return (lam_link){action, .others = {spots_of(l, args[0])}};
    }
    if (args[0].value != l->held) link.taken = spots_of(l, args[0]);
    for (int arg = 1; arg < arity; arg++) link.others[arg - 1] = spots_of(l, args[arg]);
    return link;
}

/* Whether the link of `in` needs the held value nowhere but in the registers. */
static bool reads_only_registers(const lam_instruction *in, int32_t held)
{
    const bool first = in->args[0].value == held, second = in->args[1].value == held;
    if (in->detail == LAM_FN_TRIANGLE || in->args[2].value == held) return false;
    if (!second) return true;
    const int action = action_on_second(in, first);
    return first ? takes_block_twice(action) : action != LAM_NONE;
}

static void add_link(linker *l, const lam_instruction *in)
{
    lam_link link = link_of(l, in);
    l->held = in->results->value;
    const lam_tile_value *value = &l->region->values[l->held];
    const bool is_handed_on = value->in_registers &&
                              l->region->instructions + value->needed_until == in + 1 &&
                              reads_only_registers(in + 1, l->held);
    if (value->in_registers && !is_handed_on) l->spare_block[l->held] = l->n_spare++;
    if (!is_handed_on) link.result = spots_of(l, in->results[0]);
    *l->next++ = link;
}

const lam_chain *lam_link_chains(lam_arena *arena, const lam_region *region, const int32_t *streams,
                                 int lane_bytes, int n_tiles, int64_t *spare_lanes)
{
    const int32_t tile_step = region->tile_size - region->common_size;
    const lam_instruction *const first = region->instructions, *const end =
                                                                   first + region->n_instructions;
    int64_t n_maps = 0;
    for (const lam_instruction *in = first; in < end; in++) n_maps += in->opcode == LAM_OP_MAP;
    lam_chain *chains = lam_arena_take(arena, region->n_instructions, sizeof *chains);
    linker l = {arena,
                region,
                streams,
                lane_bytes / LAM_WORD_BYTES,
                tile_step,
                region->common_size + (int64_t)n_tiles * tile_step,
                .spare_block = lam_arena_take(arena, region->n_values, sizeof *l.spare_block),
                .next = lam_arena_take(arena, n_maps, sizeof *l.next)};
    if (!chains || !l.spare_block || !l.next) return NULL;

    *spare_lanes = 0;
    for (const lam_instruction *head = first, *in; head < end; head++) {
        if (head->opcode != LAM_OP_MAP || head->continues_chain || head->is_unrolled) continue;
        l.over = (domain){head->section == LAM_COMMON ? 1 : n_tiles, head->layers,
                          head->results->rows, head->results->cols, (int32_t)head->part};
        l.held = LAM_NONE;
        l.n_spare = 0;
        const lam_link *links = l.next;
        for (in = head; in == head || (in < end && in->continues_chain); in++) add_link(&l, in);
        chains[head - first] =
            (lam_chain){links, l.next, entries_in_tile(l.over), stream_of(&l, l.held)};
        *spare_lanes = lam_max(*spare_lanes, (int64_t)l.n_spare * LAM_BLOCK);
    }
    return l.failed ? NULL : chains;
}

/* A chain of maps as the CPU runs it. A block of entries stays in registers while each link applies
 * one function to it, so a chain makes one pass over the strip, however long it is.
 *
 * A strip's entries are numbered tile by tile, and tables say where each lies. So a block is always
 * full, whatever the extents, the steps or the triangle: the last one repeats its last entry.
 *
 * In a whole, even strip, an operand that is one number for each matrix already lies as a tile's
 * entries would. If only chains use it, it is streamed: they reach it in memory, and it is never
 * moved. */
#ifndef LAM_CPU_REGION_LINKS_H
#define LAM_CPU_REGION_LINKS_H

#include "core/arena.h"
#include "kernel_ir/region.h"

enum { LAM_BLOCK = 12, LAM_WORD_BYTES = 4 };

/* How a block's entries lie. To read the table costs as much as to read the entries, so the
 * commonest links do without it where they can. */
typedef enum lam_spacing {
    LAM_BY_TABLE,
    LAM_SET_ASIDE, /* in consecutive lanes, which every block uses in turn */
    LAM_ONE_SPOT,  /* one number, for the whole batch */
} lam_spacing;

/* Entry e is at + offsets[e] words from a base: 0 for the tiles, or 1 + a streamed operand. */
typedef struct lam_spots {
    int32_t base;
    lam_spacing spacing;
    int64_t at;
    const int32_t *offsets;
} lam_spots;

/* A link's action is a lam_function, whose first argument is the block, or one of these. */
enum {
    LAM_SUBTRACT_FROM = LAM_FUNCTIONS,
    LAM_DIVIDE_INTO,
    LAM_MUL_NO_NAN_INTO,
    LAM_DOUBLE,
    LAM_SQUARE,
};

static inline bool takes_block_twice(int action)
{
    return action == LAM_DOUBLE || action == LAM_SQUARE;
}

typedef struct lam_link {
    int action;
    int32_t alpha;       /* of a number; see lam_instruction */
    lam_spots taken;     /* replaces the block beforehand, if it has offsets */
    lam_spots others[2]; /* arguments; for a column, the offsets are the columns */
    lam_spots result;    /* with no offsets, if only the next link needs it */
} lam_link;

typedef struct lam_chain {
    const lam_link *links, *end;
    int32_t entries; /* of one tile */
    int32_t output;  /* the streamed operand that the last link writes, or LAM_NONE */
} lam_chain;

/* By the instruction that begins each, for strips of `n_tiles` tiles; NULL when out of memory. The
 * chains set blocks aside after the last tile, in `*spare_lanes` lanes. `streams` has the operand
 * that each value is streamed in, or LAM_NONE; or is NULL, if none is. */
const lam_chain *lam_link_chains(lam_arena *arena, const lam_region *region, const int32_t *streams,
                                 int lane_bytes, int n_tiles, int64_t *spare_lanes);

#endif

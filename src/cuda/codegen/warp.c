/* Which instructions run as the algorithms of device/warp.cuh, and the teams that suit those. */
#include "cuda/codegen/statements.h"

enum { SMALLEST_TEAM = 4 };

/* The entries that each thread of a team would hold; 0 if the instruction has no such algorithm. */
static int64_t entries_held(const lam_instruction *in, int team)
{
    enum { MOST_COLUMNS_SOLVED = 4, MOST_LINES_EACH = 4 };
    const int64_t rows = in->results->rows, cols = in->results->cols;
    const int64_t each = lam_ceil_div(rows, team), columns_each = lam_ceil_div(cols, team);
    if (in->results->value == LAM_NONE || in->args->value == LAM_NONE || rows > 2L * LAM_WARP)
        return 0;
    switch (in->opcode) {
    case LAM_OP_TRSM: return cols <= MOST_COLUMNS_SOLVED && 4 * cols <= rows ? each * cols : 0;
    case LAM_OP_LU: return each <= MOST_LINES_EACH ? each * cols : 0;
    case LAM_OP_POTRF: return each <= MOST_LINES_EACH ? (each + 1) * cols / 2 : 0;
    case LAM_OP_QR:
        return rows >= in->args->cols && columns_each <= MOST_LINES_EACH ? columns_each * rows : 0;
    default: return 0;
    }
}

bool lam_fits_warp(const lam_region *region, int team, const lam_instruction *in)
{
    enum { MOST_BYTES = 800 };
    if (region->via_library || team < SMALLEST_TEAM || team > LAM_WARP) return false;
    const int64_t bytes = entries_held(in, team) * lam_facts(region->dtype)->size;
    return bytes > 0 && bytes <= MOST_BYTES;
}

/* What one thread sends to the others serves each of their lines, so they should have a few. But a
 * larger share of the tile leaves shared memory too few warps. */
int lam_team_for_lines(const lam_region *region, const lam_instruction *in)
{
    enum { LINES_EACH = 3 };
    const int64_t bytes_each = in->opcode == LAM_OP_LU ? 700 : 1400;
    for (int team = SMALLEST_TEAM; team <= LAM_WARP && in->opcode != LAM_OP_TRSM; team *= 2)
        if (lam_fits_warp(region, team, in) && in->args->cols <= LINES_EACH * team &&
            (lam_own_tile_bytes(region) <= bytes_each * team || team == LAM_WARP))
            return team;
    return 0;
}

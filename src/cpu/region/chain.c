/* Runs a chain of maps over one strip; see links.h. Compiled once per variant; see cpu/simd.h. */
#include "cpu/region/transfer.h"

/* A function with no kernel is an error in any build. */
#pragma GCC diagnostic error "-Wswitch"

/* After the dialect. */
#include "lanes/map.h"

/* A block's entries in one value. */
typedef struct block_spots {
    char *base;
    const int32_t *offsets;
} block_spots;

INLINE block_spots block_in(const lam_strip *strip, lam_spots spots, int first)
{
    /* The builtin keeps GCC from adding `at` again for each entry. */
    char *base = strip->bases[spots.base] + spots.at * LAM_WORD_BYTES;
    return (block_spots){__builtin_assume_aligned(base, sizeof(element)),
                         __builtin_assume_aligned(spots.offsets + first, sizeof(int32_t))};
}

/* A streamed operand need not be aligned as a tile is. */
typedef lane unaligned_lane __attribute__((aligned(sizeof(element))));

INLINE unaligned_lane *entry_in(block_spots block, int e)
{
    return (unaligned_lane *)(block.base + (int64_t)block.offsets[e] * LAM_WORD_BYTES);
}

/* Entry e of the block that begins with entry `first`. `spacing` is the spots' own, or
 * LAM_BY_TABLE, which serves for any. */
INLINE unaligned_lane *entry_at(const lam_spacing spacing, const lam_strip *strip, lam_spots spots,
                                int first, int e)
{
    const block_spots block = block_in(strip, spots, first);
    if (spacing == LAM_BY_TABLE) return entry_in(block, e);
    return (unaligned_lane *)block.base + (spacing == LAM_SET_ASIDE ? e : 0);
}

/* A plain product, to the bit, unless that is NaN. */
INLINE lane mul_no_nan(lane cotangent, lane slope)
{
    const lane product = cotangent * slope;
    return lane_select(is_nan(product), entry_of(LAM_FN_MUL_NO_NAN, cotangent, slope, slope),
                       product);
}

/* What a link makes of x, which is entry e of the block that begins with entry `first`. */
INLINE lane act(const int action, const lam_spacing spacing, const lam_strip *strip,
                const lam_link *link, int first, int e, lane x)
{
    const int arity = action < LAM_FUNCTIONS ? arity_of(action) : takes_block_twice(action) ? 1 : 2;
    const lane y = arity > 1 ? *entry_at(spacing, strip, link->others[0], first, e) : x;
    const lane z = arity > 2 ? *entry_in(block_in(strip, link->others[1], first), e) : x;
    switch (action) {
    case LAM_FN_NUMBER: return lane_of(link->alpha == LAM_NONE ? 1 : strip->scalars[link->alpha]);
    case LAM_FN_COLUMN: return lane_of(link->others->offsets[first + e]);
    case LAM_SUBTRACT_FROM: return y - x;
    case LAM_DIVIDE_INTO: return y / x;
    case LAM_FN_MUL_NO_NAN: return mul_no_nan(x, y);
    case LAM_MUL_NO_NAN_INTO: return mul_no_nan(y, x);
    case LAM_DOUBLE: return x + x;
    case LAM_SQUARE: return x * x;
    default: return entry_of(action, x, y, z);
    }
}

/* For whatever `apply` does not unroll, because it is rare or long. It takes the block in memory,
 * and only as much of it as the strip has. */
LANE_LARGE_FN void apply_long(const lam_strip *strip, const lam_link *link, int first, lane *block,
                              int count)
{
#define CASE(action, ...)                                                                          \
    case action:                                                                                   \
        for (int e = 0; e < count; e++)                                                            \
            block[e] = act(action, LAM_BY_TABLE, strip, link, first, e, block[e]);                 \
        break;

    switch (link->action) {
        LAM_FUNCTION_TABLE(CASE)
        CASE(LAM_MUL_NO_NAN_INTO, )
    default: break;
    }
#undef CASE
}

INLINE void apply_short(const int action, const lam_strip *strip, const lam_link *link, int first,
                        lane *held)
{
    FOR_BLOCK (e, LAM_BLOCK) held[e] = act(action, LAM_BY_TABLE, strip, link, first, e, held[e]);
}

/* The same, with code for each spacing of the link's argument. */
INLINE void apply_common(const int action, const lam_strip *strip, const lam_link *link, int first,
                         lane *held)
{
    if (link->others->spacing == LAM_ONE_SPOT) {
        FOR_BLOCK (e, LAM_BLOCK)
            held[e] = act(action, LAM_ONE_SPOT, strip, link, first, e, held[e]);
    } else if (link->others->spacing == LAM_SET_ASIDE) {
        FOR_BLOCK (e, LAM_BLOCK)
            held[e] = act(action, LAM_SET_ASIDE, strip, link, first, e, held[e]);
    } else {
        apply_short(action, strip, link, first, held);
    }
}

/* Intel's divider takes 11 to 16 cycles for 512 bits; on Zen 3, this is the slower way. The product
 * with a correctly rounded reciprocal, corrected once by its exact remainder, has the same bits
 * (Brisebarre, Muller and Raina, 2004). Declines where that remainder could overflow or underflow.
 */
INLINE bool divide_by_reciprocal(lane *held, lane divisor)
{
#ifdef LANES_ARE_AVX512
    if (!__builtin_cpu_is("intel")) return false;
    const double spread = ELEMENT_BYTES == 4 ? 0x1p24 : 0x1p128, range = spread * spread * spread;
    const lane_bits least = bits_of(lane_of(1 / range)), most = bits_of(lane_of(range));
    lane_bits outside = {0}; /* in its sign */
    FOR_BLOCK (e, LAM_BLOCK) {
        const lane_bits size = bits_of(lane_abs(held[e]));
        outside |= (most - size) | ((size - least) & -size);
    }
    if (!(divisor[0] > 1 / spread && divisor[0] < spread) || any(outside < 0)) return false;

    const lane reciprocal = lane_of(1 / divisor[0]);
    FOR_BLOCK (e, LAM_BLOCK) {
        const lane guess = held[e] * reciprocal;
        held[e] = NATIVE(fnmadd)(NATIVE(fmsub)(guess, divisor, held[e]), reciprocal, guess);
    }
    return true;
#else
    (void)held, (void)divisor;
    return false;
#endif
}

/* Whether no entry's product with the link's argument is NaN. */
INLINE bool has_plain_products(const lam_strip *strip, const lam_link *link, int first,
                               const lane *held)
{
    block_spots others = block_in(strip, link->others[0], first);
    __asm__("" : "+r"(others.base)); /* or the compiler keeps the products, and spills them */
    lane sums[3];
    FOR_BLOCK (e, LAM_BLOCK) {
        const lane product = held[e] * *entry_in(others, e);
        sums[e % 3] = e < 3 ? product : sums[e % 3] + product;
    }
    return !any(is_nan(sums[0] + sums[1] + sums[2]));
}

#define CASE(action) CASE_BY(apply_short, action)

/* The action becomes a constant, as it is on a GPU. */
#define CASE_BY(way, action)                                                                       \
    case action: way(action, strip, link, first, held); return

INLINE void apply(const lam_strip *strip, const lam_link *link, int first, lane *held, int count)
{
    switch (link->action) {
        CASE(LAM_FN_NEGATIVE);
        CASE(LAM_FN_ABS);
        CASE(LAM_FN_SIGN);
        CASE(LAM_FN_FLOOR);
        CASE(LAM_FN_CEIL);
        CASE(LAM_FN_TRUNC);
        CASE(LAM_FN_RINT);
        CASE(LAM_FN_SQRT);
        CASE(LAM_FN_EXP);
        CASE(LAM_FN_ISNAN);
        CASE(LAM_FN_NOT);
        CASE_BY(apply_common, LAM_FN_ADD);
        CASE_BY(apply_common, LAM_FN_SUBTRACT);
        CASE_BY(apply_common, LAM_FN_MULTIPLY);
        CASE(LAM_FN_MAXIMUM);
        CASE(LAM_FN_MINIMUM);
        CASE(LAM_FN_EQUAL);
        CASE(LAM_FN_NOT_EQUAL);
        CASE(LAM_FN_LESS);
        CASE(LAM_FN_LESS_EQUAL);
        CASE(LAM_FN_GREATER);
        CASE(LAM_FN_GREATER_EQUAL);
        CASE(LAM_FN_AND);
        CASE(LAM_FN_OR);
        CASE(LAM_FN_WHERE);
        CASE(LAM_FN_COPY);
        CASE(LAM_FN_NUMBER);
        CASE(LAM_FN_COLUMN);
        CASE_BY(apply_common, LAM_SUBTRACT_FROM);
        CASE(LAM_DIVIDE_INTO);
        CASE(LAM_DOUBLE);
        CASE(LAM_SQUARE);
    /* These are too long to run on a block's repeats. */
    case LAM_FN_TANH:
        if (count < LAM_BLOCK) break;
        apply_short(LAM_FN_TANH, strip, link, first, held);
        return;
    case LAM_FN_EXPIT:
        if (count < LAM_BLOCK) break;
        apply_short(LAM_FN_EXPIT, strip, link, first, held);
        return;
    case LAM_FN_DIVIDE:
        if (link->others->spacing != LAM_ONE_SPOT ||
            !divide_by_reciprocal(held, *entry_at(LAM_ONE_SPOT, strip, link->others[0], first, 0)))
            apply_short(LAM_FN_DIVIDE, strip, link, first, held);
        return;
    case LAM_FN_MUL_NO_NAN:
    case LAM_MUL_NO_NAN_INTO:
        if (__builtin_expect(!has_plain_products(strip, link, first, held), 0)) break;
        apply_short(LAM_FN_MULTIPLY, strip, link, first, held);
        return;
    default: break;
    }
    lane block[LAM_BLOCK];
    FOR_BLOCK (e, LAM_BLOCK) block[e] = held[e];
    apply_long(strip, link, first, block, count);
    FOR_BLOCK (e, LAM_BLOCK) held[e] = block[e];
}

INLINE void take_block(const lam_strip *strip, lam_spots from, int first, lane *held)
{
    if (from.spacing == LAM_BY_TABLE) {
        FOR_BLOCK (e, LAM_BLOCK) held[e] = *entry_at(LAM_BY_TABLE, strip, from, first, e);
    } else if (from.spacing == LAM_SET_ASIDE) {
        FOR_BLOCK (e, LAM_BLOCK) held[e] = *entry_at(LAM_SET_ASIDE, strip, from, first, e);
    } else {
        FOR_BLOCK (e, LAM_BLOCK) held[e] = *entry_at(LAM_ONE_SPOT, strip, from, first, e);
    }
}

INLINE void put_block(const lam_strip *strip, lam_spots to, int first, const lane *held)
{
    const block_spots block = block_in(strip, to, first);
    if (to.spacing == LAM_SET_ASIDE) {
        FOR_BLOCK (e, LAM_BLOCK) ((unaligned_lane *)block.base)[e] = held[e];
        return;
    }
    /* Backwards, so that an entry has the last word over its repeats. */
    UNROLL
    for (int e = LAM_BLOCK - 1; e >= 0; e--) *entry_in(block, e) = held[e];
}

void LANES_NAME(map)(lam_strip *strip, const lam_instruction *in)
{
    const lam_chain chain = strip->chains[in - strip->region->instructions];
    const int entries = strip->n_tiles * chain.entries;
    if (chain.output != LAM_NONE) begin_stream(strip, chain.output);
    lane held[LAM_BLOCK] = {0};
    for (int first = 0; first < entries; first += LAM_BLOCK) {
        for (const lam_link *link = chain.links; link < chain.end; link++) {
            if (link->taken.offsets) take_block(strip, link->taken, first, held);
            apply(strip, link, first, held, smaller(entries - first, LAM_BLOCK));
            if (link->result.offsets) put_block(strip, link->result, first, held);
        }
    }
}

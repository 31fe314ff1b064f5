/* Packs lines whose columns lie close together without being neighbours, as those of an image's
 * windows do: in short runs, or every other element. Each vector is picked out of a few loads by a
 * permutation, which is worked out once for all the lines. */
#include "cpu/contract/variant.h"

#if VECTOR_BYTES > 16

enum {
    MOST_LOADS = 4,
    WORDS = VECTOR_BYTES / 4,
    ELEMENT_WORDS = ELEMENT_BYTES / 4,
    STRETCH = 16,      /* vectors that are worked out at a time */
    FEWEST_LINES = 16, /* that repay it */
};

typedef int32_t word_indices __attribute__((vector_size(VECTOR_BYTES)));

typedef struct picker {
    word_indices words; /* into the loads, laid end to end */
    int64_t start[MOST_LOADS];
    int length[MOST_LOADS];
    int loads; /* 0 if there would be too many */
} picker;

static picker picker_for(const lam_packing *p, int j, int length)
{
    int64_t lanes[VECTOR_WIDTH];
    lane_offsets(lanes, p, j, length);
    picker pick = {.start = {lanes[0]}};
    int load = 0;
    for (int lane = 0; lane < VECTOR_WIDTH; lane++) {
        if ((uint64_t)(lanes[lane] - pick.start[load]) >= VECTOR_WIDTH) {
            if (++load == MOST_LOADS) return pick;
            pick.start[load] = lanes[lane];
        }
        const int at = (int)(lanes[lane] - pick.start[load]);
        pick.length[load] = (int)lam_max(pick.length[load], at + 1);
        for (int word = 0; word < ELEMENT_WORDS; word++)
            pick.words[lane * ELEMENT_WORDS + word] = load * WORDS + at * ELEMENT_WORDS + word;
    }
    pick.loads = load + 1;
    return pick;
}

/* v, with the words that come from this load or a later one taken from `source`. */
INLINE vector take_words(vector v, vector source, word_indices words, int load)
{
    const word_indices first = (word_indices){0} + load * WORDS;
#if VECTOR_BYTES == 64
    const __mmask16 taken = _mm512_cmpge_epi32_mask((__m512i)words, (__m512i)first);
    return (vector)_mm512_mask_permutexvar_ps((__m512)v, taken, (__m512i)words, (__m512)source);
#else
    return (vector)_mm256_blendv_ps(_mm256_permutevar8x32_ps((__m256)source, (__m256i)words),
                                    (__m256)v, (__m256)(words < first));
#endif
}

INLINE void pick_lines(int loads, const picker *shared, element *to, int64_t pitch,
                       const element *from, const int64_t *lines, int count)
{
    const picker pick = *shared;
    for (int i = 0; i < count; i++) {
        vector v = {0};
        UNROLL
        for (int load = 0; load < loads; load++) {
            const element *source = from + lines[i] + pick.start[load];
            v = take_words(v, vector_load_first(source, pick.length[load]), pick.words, load);
        }
        vector_store(to + i * pitch, v);
    }
}

static void pick_band(const lam_packing *p, const picker *pick, element *to, const element *from,
                      const int64_t *lines, int count, int j, int length)
{
    const int64_t pitch = p->pitch;
    int64_t lanes[VECTOR_WIDTH];
    switch (pick->loads) {
    case 1: pick_lines(1, pick, to, pitch, from, lines, count); break;
    case 2: pick_lines(2, pick, to, pitch, from, lines, count); break;
    case 3: pick_lines(3, pick, to, pitch, from, lines, count); break;
    case 4: pick_lines(4, pick, to, pitch, from, lines, count); break;
    default:
        lane_offsets(lanes, p, j, length);
        for (int i = 0; i < count; i++) gather(to + i * pitch, from + lines[i], lanes);
    }
}

bool VARIANT(lam_pick)(const lam_packing *p, element *to, const element *from, int lines,
                       int length)
{
    if (lines < FEWEST_LINES || length < VECTOR_WIDTH) return false;
    picker picks[STRETCH];
    picks[0] = picker_for(p, 0, length);
    if (picks[0].loads == 0 || picks[0].loads > VECTOR_WIDTH / 4) return false;

    for (int begin = 0; begin < length; begin += STRETCH * VECTOR_WIDTH) {
        const int vectors = (int)lam_min(STRETCH, lam_ceil_div(length - begin, VECTOR_WIDTH));
        for (int v = 0; v < vectors; v++)
            picks[v] = picker_for(p, begin + v * VECTOR_WIDTH, length);
        for (int i = 0; i < lines; i += FEWEST_LINES) {
            for (int v = 0, j = begin; v < vectors; v++, j += VECTOR_WIDTH)
                pick_band(p, &picks[v], to + i * p->pitch + column_offset(p, j), from,
                          p->outer.at + i, (int)lam_min(FEWEST_LINES, lines - i), j, length);
        }
    }
    return true;
}

#endif

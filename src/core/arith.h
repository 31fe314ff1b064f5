/* Integer helpers. */
#ifndef LAM_CORE_ARITH_H
#define LAM_CORE_ARITH_H

#include <stddef.h>
#include <stdint.h>

#define LAM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Just past a list's last item. An empty list may be NULL, to which C lets nothing be added. */
#define LAM_END(items, count) ((count) ? (items) + (count) : (items))

static inline int64_t lam_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t lam_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t lam_abs(int64_t a)
{
    return a < 0 ? -a : a;
}

/* For a >= 0 and b > 0. */
static inline int64_t lam_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t lam_round_up(int64_t a, int64_t multiple)
{
    return lam_ceil_div(a, multiple) * multiple;
}

static inline int64_t lam_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Folds one more word into a hash, for tables that compare their keys in full. */
static inline uint64_t lam_hash_step(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

static inline uint64_t lam_hash_bytes(const char *data, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++) hash = lam_hash_step(hash, (unsigned char)data[i]);
    return hash;
}

#endif

/* A scatter that gives the same bits in whatever order its threads run.
 *
 * Values meet in slots, by integer atomics, whose order does not matter. A minimum or a maximum is
 * the largest of some keys. A real sum is in fixed point: one phase finds the largest exponent
 * among a slot's terms, and the next rounds each term to a whole number of units far below that.
 *
 * Each entry of the table has a slot. A small table has several copies of its slots, so that
 * threads seldom wait for one another; a value's position decides its copy, and the copies are
 * joined in order. If the table has more rows than the values do, the values have the slots
 * instead: a row of the table uses those of its owner, the last row of values that names it.
 *
 * The items of a phase are independent. This file is also C, so that a test can run them. */
#pragma once

#include "cuda/device/table_rows.cuh"

/* The scratch memory has the owners, the slots' first limbs, any second limbs, and the bounds. An
 * owner is 1 + a row of the values, and a bound is 1 + a biased exponent; either is 0 for none. */
DEVICE uint64 *limb_of(const lam_gather_job *job, int limb, int64 slot)
{
    return job->words + job->n_owners + limb * job->n_slots + slot;
}

DEVICE uint32 *bound_of(const lam_gather_job *job, int64 slot)
{
    return (uint32 *)limb_of(job, job->limbs, 0) + slot;
}

/* A slot with this bound has no sum, but a flag for each kind of term that is not finite. */
enum { NOT_FINITE = 2048, HAS_INFINITY = 1, HAS_MINUS_INFINITY = 2, HAS_NAN = 3 };

DEVICE uint32 bound_for(double x)
{
    return (uint32)((uint64)__double_as_longlong(x) >> 52 & 0x7ff) + 1;
}

/* Times two to this power, any term within the bound is less than 2^bits. */
DEVICE int scale_for(const lam_gather_job *job, uint32 bound)
{
    return job->bits + 1023 - (int)bound;
}

DEVICE double real_at(const void *data, int size, int64 entry)
{
    return size == 4 ? ((const float *)data)[entry] : ((const double *)data)[entry];
}

DEVICE void put_real(const lam_gather_job *job, int64 entry, double x)
{
    if (job->to_size == 4)
        ((float *)job->to)[entry] = (float)x;
    else
        ((double *)job->to)[entry] = x;
}

/* ---- Keys: the larger one wins, and NaN has the largest ---- */

DEVICE uint64 key_at(const lam_gather_job *job, const void *data, int64 entry)
{
    const uint64 sign = 1ULL << 63, flip = job->update == LAM_UPDATE_MIN ? ~0ULL : 0;
    if (!job->is_real) return ((const uint64 *)data)[entry] ^ (job->is_signed ? sign : 0) ^ flip;
    const double x = real_at(data, job->to_size, entry);
    const uint64 bits = (uint64)__double_as_longlong(x);
    return x != x ? ~0ULL : (bits & sign ? ~bits : bits | sign) ^ flip;
}

DEVICE void put_key(const lam_gather_job *job, int64 entry, uint64 key)
{
    const uint64 sign = 1ULL << 63;
    if (job->update == LAM_UPDATE_MIN) key = ~key;
    if (job->is_real)
        put_real(job, entry, __longlong_as_double((int64)(key & sign ? key ^ sign : ~key)));
    else
        ((uint64 *)job->to)[entry] = key ^ (job->is_signed ? sign : 0);
}

/* ---- Real sums ---- */

DEVICE void add_term(const lam_gather_job *job, int64 slot, double x)
{
    const uint32 bound = *bound_of(job, slot);
    if (bound == NOT_FINITE) {
        const uint64 flag = x > 0 ? HAS_INFINITY : x < 0 ? HAS_MINUS_INFINITY : HAS_NAN;
        if (bound_for(x) == NOT_FINITE) atomicOr(limb_of(job, 0, slot), flag);
        return;
    }
    const double units = ldexp(x, scale_for(job, bound)), whole = rint(units);
    atomicAdd(limb_of(job, 0, slot), (uint64)(int64)whole);
    if (job->limbs > 1)
        atomicAdd(limb_of(job, 1, slot), (uint64)(int64)rint(ldexp(units - whole, job->bits)));
}

DEVICE double sum_in(const lam_gather_job *job, int64 slot)
{
    const uint32 bound = *bound_of(job, slot);
    const int64 high = (int64)*limb_of(job, 0, slot);
    const int64 low = job->limbs > 1 ? (int64)*limb_of(job, 1, slot) : 0;
    const double infinity = __longlong_as_double(0x7ffLL << 52);
    if (bound == NOT_FINITE)
        return (high & HAS_INFINITY ? infinity : 0) - (high & HAS_MINUS_INFINITY ? infinity : 0);
    if (bound == 0) return -0.0; /* which changes nothing that it is added to */
    return ldexp((double)high + ldexp((double)low, -job->bits), -scale_for(job, bound));
}

/* ---- The phases ---- */

DEVICE void claim(const lam_gather_job *job, int64 value_row)
{
    const int64 row = table_row(job, value_row);
    if (row >= 0) atomicMax(job->words + row, (uint64)value_row + 1);
}

/* Bounds and keys only grow, so one that is read too early costs no more than a needless atomic. */
DEVICE void raise_bound(const lam_gather_job *job, int64 entry, int64 slot)
{
    const uint32 bound = bound_for(real_at(job->from, job->from_size, entry));
    if (bound > *bound_of(job, slot)) atomicMax(bound_of(job, slot), bound);
}

DEVICE void combine(const lam_gather_job *job, int64 entry, int64 slot)
{
    if (job->update != LAM_UPDATE_ADD) {
        const uint64 key = key_at(job, job->from, entry);
        if (key > *limb_of(job, 0, slot)) atomicMax(limb_of(job, 0, slot), key);
    } else if (job->is_real) {
        add_term(job, slot, real_at(job->from, job->from_size, entry));
    } else {
        atomicAdd(limb_of(job, 0, slot), ((const uint64 *)job->from)[entry]);
    }
}

/* Finding a row costs more than one of its entries does, so an item takes several of those. */
DEVICE void visit_values(const lam_gather_job *job, int64 item)
{
    const int64 width = job->rows.width, value_row = item / job->items_in_row;
    const int64 row = table_row(job, value_row);
    if (row < 0) return;
    const int64 copy = value_row & (job->copies - 1);
    const int64 slots_row =
        job->n_owners ? (int64)job->words[row] - 1 : copy * lam_table_rows(&job->rows) + row;
    for (int64 j = item - value_row * job->items_in_row; j < width; j += job->items_in_row) {
        if (job->phase == LAM_SCATTER_BOUND)
            raise_bound(job, value_row * width + j, slots_row * width + j);
        else
            combine(job, value_row * width + j, slots_row * width + j);
    }
}

DEVICE void set_entry(const lam_gather_job *job, int64 to, int64 from)
{
    switch (job->to_size) {
    case 1: ((uint8 *)job->to)[to] = ((const uint8 *)job->from)[from]; break;
    case 2: ((uint16 *)job->to)[to] = ((const uint16 *)job->from)[from]; break;
    case 4: ((uint32 *)job->to)[to] = ((const uint32 *)job->from)[from]; break;
    default: ((uint64 *)job->to)[to] = ((const uint64 *)job->from)[from];
    }
}

/* Joins an entry of the table with its slots, which begin at `slot`. */
DEVICE void join_slots(const lam_gather_job *job, int64 entry, int64 slot)
{
    const int64 step = job->n_slots / job->copies;
    if (job->update != LAM_UPDATE_ADD) {
        uint64 best = key_at(job, job->to, entry);
        for (int copy = 0; copy < job->copies; copy++) {
            const uint64 key = *limb_of(job, 0, slot + copy * step);
            best = key > best ? key : best;
        }
        put_key(job, entry, best);
    } else if (job->is_real) {
        double sum = job->keeps_table ? real_at(job->to, job->to_size, entry) : 0;
        for (int copy = 0; copy < job->copies; copy++) sum += sum_in(job, slot + copy * step);
        put_real(job, entry, sum);
    } else {
        uint64 sum = job->keeps_table ? ((const uint64 *)job->to)[entry] : 0;
        for (int copy = 0; copy < job->copies; copy++) sum += *limb_of(job, 0, slot + copy * step);
        ((uint64 *)job->to)[entry] = sum;
    }
}

/* For an entry of the table. One that no value names stays, or becomes zero. */
DEVICE void finish(const lam_gather_job *job, int64 entry)
{
    const int64 width = job->rows.width, row = entry / width;
    const int64 slots_row = job->n_owners ? (int64)job->words[row] - 1 : row;
    const int64 slot = entry + (slots_row - row) * width;
    if (slots_row >= 0 && job->update == LAM_UPDATE_SET)
        set_entry(job, entry, slot);
    else if (slots_row >= 0)
        join_slots(job, entry, slot);
    else if (!job->keeps_table)
        put_real(job, entry, 0); /* which has the bits of an integer's 0 */
}

DEVICE void scatter_item(const lam_gather_job *job, int64 item)
{
    switch (job->phase) {
    case LAM_SCATTER_CLEAR: job->words[item] = 0; break;
    case LAM_SCATTER_CLAIM: claim(job, item); break;
    case LAM_SCATTER_BOUND:
    case LAM_SCATTER_COMBINE: visit_values(job, item); break;
    default: finish(job, item);
    }
}

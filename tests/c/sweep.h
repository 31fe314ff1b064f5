/* Makes each allocation of some work fail in turn:
 *
 *     for (sweep s = {0}; next_failure(&s, &memory);) work(context_on(&memory));
 *
 * That takes time as the square of their number. Under the sanitizers each take from an arena is an
 * allocation, so there are thousands, mostly from the same few lines. There a sweep fails only:
 *
 * - the first allocation under each call in the library, so every such call sees a failure;
 * - a seeded sample of the others, which is all of them if LAMINA_CASES is 100. */
#ifndef LAMINA_TESTS_SWEEP_H
#define LAMINA_TESTS_SWEEP_H

#include <execinfo.h>

#include "check.h"
#include "ledger.h"

#if defined(LAM_SANITIZE)
enum { TAKES_A_SAMPLE = true };
#else
enum { TAKES_A_SAMPLE = false };
#endif

enum { DEEPEST_STACK = 256, MOST_CALLS = 1 << 14 };

typedef struct sweep {
    long failed_at;          /* most recently */
    bool is_done;            /* since the last run failed nothing */
    void *calls[MOST_CALLS]; /* a hash set of the return addresses that have seen a failure */
} sweep;

/* Whether it is new. Once the set is full, all are. */
static inline bool add_call(sweep *s, void *call)
{
    for (size_t i = 0; i < MOST_CALLS; i++) {
        void **slot = &s->calls[((uintptr_t)call + i) % MOST_CALLS];
        if (*slot == call) return false;
        if (*slot) continue;
        *slot = call;
        break;
    }
    return true;
}

static inline bool is_under_a_new_call(sweep *s)
{
    void *stack[DEEPEST_STACK];
    bool is_new = false;
    for (int i = backtrace(stack, DEEPEST_STACK); i-- > 0;) is_new |= add_call(s, stack[i]);
    return is_new;
}

/* The share is squared, since the number of allocations counts twice in the time. Multiples of the
 * golden ratio are spread evenly, and keep step with no period of the work. */
static inline bool is_in_sample(long nth)
{
    const double share = percent_of_cases() / 100.0;
    return (uint32_t)(nth * UINT64_C(0x9e3779b9)) < share * share * 0x1p32;
}

static inline bool agrees_to_fail(void *user, long nth)
{
    sweep *s = user;
    if (TAKES_A_SAMPLE && !is_under_a_new_call(s) && !is_in_sample(nth)) return false;
    s->failed_at = nth, s->is_done = false;
    return true;
}

/* Sets up the ledger for the next run, or returns false if the last one got through. */
static inline bool next_failure(sweep *s, ledger *l)
{
    if (s->is_done) return false;
    s->is_done = true;
    *l = (ledger){.fail_at = s->failed_at + 1, .agrees = agrees_to_fail, .user = s};
    return true;
}

#endif

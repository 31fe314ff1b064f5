/* Whether tensors with sound headers share memory. */
#ifndef LAM_CORE_OVERLAP_H
#define LAM_CORE_OVERLAP_H

#include "core/tensor.h"

/* The bytes that a tensor may touch. False if it is empty. */
bool lam_span_of(const lam_tensor *t, uintptr_t *begin, uintptr_t *end);

typedef enum lam_overlap { LAM_DISJOINT, LAM_IDENTICAL, LAM_OVERLAPPING } lam_overlap;
/* Conservative: tensors whose elements interleave count as overlapping. */
lam_overlap lam_overlap_of(const lam_tensor *a, const lam_tensor *b);
/* The opposite caution: it misses an overlap between two tensors that both have gaps. */
bool lam_surely_overlap(const lam_tensor *a, const lam_tensor *b);

#endif

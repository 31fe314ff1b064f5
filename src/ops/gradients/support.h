/* The support of a cotangent: the entries that the program uses at all.
 *
 * A cotangent of 0 may meet a slope that is infinite or NaN. If `where` or an index has left that
 * entry out, the product is 0. If the cotangent only happens to be 0, as in sqrt(x)^2 at 0, the
 * product could be anything, and must be NaN. The numbers cannot tell the two apart, so each
 * cotangent has its support beside it. A rule clears what lies outside with a `where` of its own,
 * which gives the next derivative its support in turn. */
#ifndef LAM_OPS_GRADIENTS_SUPPORT_H
#define LAM_OPS_GRADIENTS_SUPPORT_H

#include "ops/primitives.h"

typedef struct lam_support {
    /* Positive inside and 0 outside, or LAM_NO_VALUE for every entry. It has the cotangent's rank,
     * and extent 1 wherever it is known to repeat. */
    lam_value mask;
    bool is_inhabited; /* something is known to be inside */
    bool is_selected;  /* by `where` or an index, so that even the data outside may be NaN */
} lam_support;

static const lam_support lam_everywhere = {.mask = LAM_NO_VALUE};

static inline bool lam_is_partial(lam_support support)
{
    return support.mask != LAM_NO_VALUE;
}

/* That of a mask, for a value of that dtype. */
static inline lam_dtype lam_mask_dtype(lam_dtype dtype)
{
    return lam_real_dtype(lam_facts(dtype)->accumulator);
}

/* The type of a mask that has one entry, for a cotangent of that type. */
lam_type lam_single_mask(const lam_type *cotangent);

/* The support of a value of that type that is all zeros. */
lam_support lam_nowhere(lam_graph *g, const lam_type *type);

/* The same kind of support, with another mask. That is first made as small as it can be. */
lam_support lam_with_mask(lam_graph *g, lam_support support, lam_value mask);

/* The entries of `support` where `condition`, a real value of the cotangent's type, is not 0. */
lam_support lam_narrowed(lam_graph *g, lam_support support, lam_value condition, bool selects);

lam_support lam_union(lam_graph *g, lam_support a, lam_support b);

/* For a value of that type, which was broadcast to the cotangent's shape. */
lam_support lam_support_summed_to(lam_graph *g, lam_support support, const lam_type *type);

/* For a value whose axes are labelled `to`, where the cotangent's are labelled `from`. An entry is
 * inside if any that shares its labels is. */
lam_support lam_support_relabelled(lam_graph *g, lam_support support, const lam_term *from,
                                   const lam_term *to);

/* Its mask with that type, even if it has none. */
lam_value lam_mask_as(lam_graph *g, lam_support support, const lam_type *type);

/* x, with zeros outside. LAM_NO_VALUE stays as it is. */
lam_value lam_confined(lam_graph *g, lam_support support, lam_value x);

#endif

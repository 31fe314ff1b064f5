/* The classes of axes that operations line up with one another, and what is known of each. */
#ifndef LAM_SCHEDULE_ANALYSIS_AXIS_CLASSES_H
#define LAM_SCHEDULE_ANALYSIS_AXIS_CLASSES_H

#include "schedule/analysis/analysis.h"

/* Of a core that is known to be one, and need not be guessed from LAM_LONGEST_CORE_AXIS. */
enum { LAM_LONGEST_SIDE = 256 };

/* A class's marks. */
enum {
    OF_MATRIX = 1 << 0, /* in the core of a factorization or a solve */
    STACKS = 1 << 1,    /* it counts independent matrices or products */
    CUT = 1 << 2,       /* sliced, or a line; or summed while a long axis is kept, or the reverse */
    PROMOTED = 1 << 3,  /* to the batch, since some core would be too large with it */
    OF_LARGE = 1 << 4,  /* in such a core, which is too large to fuse */
    SLICED = 1 << 5,    /* by a view or an assembly */
    /* What mapped_axes.c and long_axes.c conclude: */
    COUNTS_ITEMS = 1 << 6, /* of a vmap, so it is the batch however short */
    OF_ITEM = 1 << 7,      /* so it is in the core, though it is long */
    IS_ROOMY = 1 << 8,     /* a core that has it may be as large as the device allows */
    /* Their working marks: */
    FIRST_SPARE_MARK = 1 << 9,
    FIRST_MARK_OF_LONG_AXES = 1 << 16,
};

typedef struct axis_class {
    struct axis_class *parent; /* NULL in the one that stands for the class */
    unsigned marks;
} axis_class;

typedef struct classes {
    lam_graph *g;
    axis_class **of; /* by value and axis */
    const lam_traits *traits;
} classes;

static inline axis_class *class_of(const classes *c, lam_value value, int axis)
{
    axis_class *at = &c->of[value][axis];
    for (; at->parent; at = at->parent)
        if (at->parent->parent) at->parent = at->parent->parent;
    return at;
}

static inline int64_t extent_of(const classes *c, lam_value value, int axis)
{
    return lam_value_type(c->g, value)->shape[axis];
}

static inline int64_t largest_known_core(const classes *c)
{
    return lam_max(c->traits->largest_known_core, LAM_LARGEST_CORE);
}

/* axes.c. By the marks so far. */
lam_axis_kind lam_kind_of_axis(const classes *c, lam_value value, int axis);

/* mapped_axes.c. Sets COUNTS_ITEMS and OF_ITEM, once the classes are complete. */
void lam_mark_mapped_axes(const classes *c, const bool *needed, bool is_loop);

/* long_axes.c. Sets OF_ITEM on more of them. */
void lam_mark_long_axes(const classes *c, const bool *needed);

#endif

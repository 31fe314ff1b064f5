/* What is decided about a graph before any of it is scheduled: which nodes can run in a region,
 * over which batch, and in what order. Speed depends on these choices, but no result does: a region
 * refuses whatever it cannot do. */
#ifndef LAM_SCHEDULE_ANALYSIS_ANALYSIS_H
#define LAM_SCHEDULE_ANALYSIS_ANALYSIS_H

#include "kernel_ir/region.h"
#include "ops/loop.h"
#include "ops/primitives.h"
#include "ops/primitives/gather.h"
#include "schedule/analysis/checks.h"
#include "schedule/analysis/reasons.h"
#include "schedule/analysis/target.h"

/* In a [1000, 3, 3] value, 1000 is the batch, and [3, 3] is the core: what one problem sees. */
enum { LAM_LONGEST_CORE_AXIS = 48, LAM_LARGEST_CORE = 4096, LAM_CORE_AXES = 3 };

/* ---- axes.c ---- */

typedef enum lam_axis_kind {
    LAM_CORE_AXIS,
    LAM_LAYER_AXIS, /* in the core beside a batch axis; else the batch */
    LAM_BATCH_AXIS,
} lam_axis_kind;

/* By value and axis. The first `n_carried` outputs come back as the first inputs. NULL on failure.
 */
const lam_axis_kind *const *lam_classify_axes(const lam_traits *traits, lam_graph *g,
                                              const bool *needed, int32_t n_carried);

/* ---- dtypes.c ---- */

/* By value, the dtype of a region that computes it: its own, unless it is an integer or a bool.
 * A graph that computes no reals gets `otherwise` if it can, and else float32. NULL on failure. */
const lam_dtype *lam_choose_region_dtypes(lam_graph *g, const bool *needed, lam_dtype otherwise);

/* ---- analysis.c ---- */

typedef enum lam_fit {
    LAM_NO_WORK,  /* a view, a constant, a number, or a node that is not needed */
    LAM_IN_LANES, /* it can be part of a region */
    LAM_ALONE,    /* it is a step of its own */
} lam_fit;

/* How a node, or a value, divides into batch and core. */
typedef struct lam_batching {
    lam_fit fit;
    lam_device_kind device;
    lam_type batch; /* with no axis of extent 1, and the region's dtype */
    /* For each axis of the batch: that of the result; a contraction's label; or -1, if the node
     * does the same all along it. */
    int axes[LAM_MAX_RANK];
    bool sums_batch, via_library;
    bool is_flat; /* a product of one row by a wide matrix, until that has been weighed */
    const struct lam_analysis *body; /* of a loop in lanes */
    lam_reason reason;               /* why it is LAM_ALONE */
    const lam_origin *culprit; /* of such a loop: the operation of its body to blame, or NULL */
} lam_batching;

static inline lam_batching lam_alone(lam_reason reason)
{
    return (lam_batching){.fit = LAM_ALONE, .reason = reason};
}

static inline bool lam_same_batch(const lam_batching *a, const lam_batching *b)
{
    return a->batch.dtype == b->batch.dtype && lam_same_shape(&a->batch, &b->batch);
}

/* Whether a node may take its inputs from memory even in a region, and so cannot take a number. */
static inline bool lam_reads_memory(const lam_node *node)
{
    return node->op == &lam_gather_primitive || node->op == &lam_convert_primitive;
}

static inline bool lam_takes_plane(const lam_node *node)
{
    return node->op == &lam_real_primitive || node->op == &lam_imag_primitive;
}

/* Whether its result lies within its input. */
static inline bool lam_is_view(const lam_node *node)
{
    return node->op == &lam_view_primitive || lam_takes_plane(node);
}

/* Whether each entry of its result concerns only that entry of its inputs. */
static inline bool lam_works_on_entries(const lam_node *node)
{
    return node->op == &lam_map_primitive || node->op == &lam_convert_primitive ||
           node->op == &lam_check_primitive || node->op == &lam_complex_primitive;
}

/* Why a value cannot be in a region of that dtype; or LAM_FUSES. */
static inline lam_reason lam_misfit_of(const lam_graph *g, lam_value value, lam_dtype dtype)
{
    const lam_type *type = lam_value_type(g, value);
    const lam_dtype own = lam_is_exact(type->dtype) ? dtype : type->dtype;
    if (!lam_is_lane_dtype(own) || !lam_is_lane_dtype(dtype)) return LAM_HALF_OR_COMPLEX;
    if (own != dtype) return LAM_DTYPE_CHANGES;
    return lam_type_elements(type) > 0 ? LAM_FUSES : LAM_EMPTY_ARRAY;
}

/* A node's place in the order. A sum over the batch that has something added to it is visited
 * twice: the second visit adds. */
typedef struct lam_visit {
    int32_t node;
    bool adds;
} lam_visit;

typedef struct lam_analysis {
    const lam_target *target;
    lam_graph *g;
    const bool *needed; /* by value: whether an output or a check depends on it */
    const lam_axis_kind *const *kinds;
    const lam_dtype *dtypes;  /* by value: see lam_choose_region_dtypes */
    lam_batching *batchings;  /* by node */
    const int64_t *positions; /* by node, and one more: how many matrices are checked before it */
    const bool *is_summand;   /* by value of a loop in lanes; see lam_find_summands */
    const bool *totals_each_step; /* by carry, likewise */
    /* The body of a loop in lanes has none of these, since it goes in the graph's order. */
    const lam_visit *visits;
    int32_t n_visits;
    const int32_t *last_reads; /* by value: the last visit that reads it or a view of it */
} lam_analysis;

static inline const lam_traits *lam_traits_at(const lam_analysis *analysis, lam_device_kind device)
{
    return analysis->target->runtimes[device]->traits;
}

static inline const lam_batching *lam_batching_at(const lam_analysis *analysis,
                                                  const lam_node *node)
{
    return &analysis->batchings[node - analysis->g->nodes];
}

/* `is_output` is by value. NULL on failure. */
const lam_analysis *lam_analyse(const lam_target *target, lam_graph *g, const bool *is_output);
bool lam_is_needed(const bool *needed, const lam_node *node);
lam_device_kind lam_device_of(const lam_target *target, const lam_graph *g, lam_value value);
lam_batching lam_batching_of_value(const lam_analysis *analysis, lam_value value);
lam_sizes lam_sizes_of_node(const lam_graph *g, const lam_node *matrix_node);
/* Has a batching with no batch take that one. Gives whether the two are then the same. */
bool lam_adopt_batch(lam_batching *batching, const lam_type *batch);

/* ---- loops.c ---- */

/* Given the analysis of its body, whose batchings this revises. */
lam_batching lam_batching_of_loop(const lam_analysis *outer, const lam_node *loop,
                                  lam_analysis *body, lam_device_kind device);
/* The loop's kind; but LAM_COUNTED if something that it stacks is needed. */
lam_loop_kind lam_kind_as_used(const lam_analysis *outer, const lam_node *loop);

/* ---- summands.c ---- */

/* A loop in lanes puts off its sums over the batch until it ends. Meanwhile each matrix has its own
 * share of such a sum: a summand. Sets which values of the body are summands, and which carries
 * give up their shares to the total after each step, and go on from zero. Gives LAM_FUSES, or
 * else why the sums cannot be put off, and then maybe the operation to blame. */
lam_reason lam_find_summands(lam_analysis *body, const lam_analysis *outer, const lam_node *loop,
                             const lam_origin **culprit);

/* ---- profitability.c ---- */

/* Leaves a product with no neighbour on its batch alone. If it `adopts`, a map with no batch takes
 * that of its reader. */
void lam_revise_batchings(const lam_analysis *analysis, bool adopts);

/* ---- contractions.c ---- */

/* The entries of the largest shared matrix that a row for each item is multiplied by in lanes. */
enum { LAM_WIDEST_FLAT = 400 };

/* The batch is all kept, or all summed. */
lam_batching lam_batching_of_contraction(const lam_analysis *analysis, const lam_runtime *runtime,
                                         const lam_node *node);

/* Makes flat products steps of their own, unless the others on their batch far outweigh them: as a
 * filter's covariances do its means. */
void lam_leave_flat_products(const lam_analysis *analysis);

/* A contraction's labels, but for those of extent 1. */
typedef struct lam_labels {
    int64_t extents[LAM_CONTRACT_LABELS];
    int n_kept, n_summed;
    int kept[LAM_MAX_RANK], summed[2 * LAM_MAX_RANK];
    /* If it is layers of matrix products, the label in each role, or -1. */
    bool is_gemm;
    int layer, m, n, k;
} lam_labels;

/* Leaves out the labels of the batch. */
lam_labels lam_labels_of(const lam_graph *g, const lam_node *node, const lam_batching *batching);
/* The product of some labels' extents. -1 counts as 1. */
double lam_elements_along(const lam_labels *labels, const int *list, int count);

/* For one entry of the batch. */
static inline double lam_multiply_adds(const lam_labels *labels)
{
    return lam_elements_along(labels, labels->kept, labels->n_kept) *
           lam_elements_along(labels, labels->summed, labels->n_summed);
}

/* ---- lines.c ---- */

/* A reduction over its whole batch has `sums_batch` set, as a sum does. */
lam_batching lam_batching_of_lines(const lam_analysis *analysis, const lam_node *node);

/* ---- order.c ---- */

/* Sets the visits, in an order that keeps the nodes of one batch together, and the last reads. */
void lam_order_nodes(lam_analysis *analysis, const bool *is_output);

static inline bool lam_adds_later(const lam_node *node, const lam_batching *batching)
{
    return batching->fit == LAM_IN_LANES && batching->sums_batch &&
           node->op == &lam_contract_primitive && node->inputs[2] != LAM_NO_VALUE;
}

#endif

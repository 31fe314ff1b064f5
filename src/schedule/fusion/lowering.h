/* What the files of this folder share. A node is lowered to pieces of work, each as if it went from
 * memory to memory. What the open region already has in its tile is then not loaded again, and what
 * nothing else reads is not stored. */
#ifndef LAM_SCHEDULE_FUSION_LOWERING_H
#define LAM_SCHEDULE_FUSION_LOWERING_H

#include "kernel_ir/builder.h"
#include "schedule/fusion/fusion.h"

/* Layers of matrices in a buffer, for each entry of the batch. Starts zeroed, as absent. */
typedef struct lam_matrices {
    bool is_present;
    bool is_number;      /* then it needs no buffer */
    bool takes_any_view; /* no library's routine reads it */
    int32_t buffer;
    double number;
    int64_t offset; /* in bytes */
    lam_extents extents;
    lam_region_operand layout;
    /* Of a result: the last visit that reads it; LAM_NONE keeps it in the tile. */
    int32_t last_read;
    lam_plane plane; /* a complex value is read as its real plane */
} lam_matrices;

static inline lam_matrices lam_number_matrices(double number, lam_extents extents)
{
    return (lam_matrices){
        .is_present = true, .is_number = true, .number = number, .extents = extents};
}

/* One instruction. */
typedef struct lam_lane_work {
    lam_opcode opcode;
    unsigned options;
    int detail;
    lam_scalar alpha, beta;
    int64_t layers;
    lam_matrices args[LAM_REGION_MAX_ARGS], results[LAM_REGION_MAX_RESULTS];
    lam_matrices operand, indices, check; /* as in lam_instruction */
    bool rewrites;                        /* its result is a part of what lam_reserve made */
    bool is_reshaped;                     /* later, so its result must lie end to end */
} lam_lane_work;

/* ---- residents.c ---- */

/* Matrices that the open region has loaded or computed. */
typedef struct lam_resident {
    lam_matrices matrices;
    lam_tile_view view;
} lam_resident;

void lam_add_resident(lam_fuser *f, const lam_matrices *matrices, lam_tile_view view);
/* A view of the wanted matrices within the open region's tile, or lam_no_view. */
lam_tile_view lam_find_resident(const lam_fuser *f, const lam_matrices *wanted);

/* ---- fuse.c ---- */

typedef void lam_lowering(lam_fuser *f, const lam_batching *batching, const void *what);

/* Has `lower_work` add its work to the open region, or else to a new one. If neither can take it,
 * leaves the schedule as it was, and gives the reason. */
lam_reason lam_fuse(lam_fuser *f, const lam_batching *batching, lam_lowering *lower_work,
                    const void *what);
/* Likewise, but only to the open region. Gives whether that took it. */
bool lam_join(lam_fuser *f, const lam_batching *batching, lam_lowering *lower_work,
              const void *what);

/* Whether the open region could load them: it does not make them itself. */
bool lam_is_in_memory(const lam_fuser *f, const lam_matrices *matrices);

/* For a lowering. Once the region has refused, or the graph has failed, these do nothing. */
void lam_refuse(lam_fuser *f, lam_reason reason);
void lam_add_work(lam_fuser *f, const lam_lane_work *work);
/* Whether the instruction's matrices are to be column-major, for a library's routine. */
bool lam_goes_by_columns(const lam_fuser *f, lam_opcode opcode);

/* Brings them into the tile, unless they are there. */
void lam_load(lam_fuser *f, const lam_matrices *matrices);

/* Makes room for a value that several pieces of work write. */
void lam_reserve(lam_fuser *f, const lam_matrices *matrices);
/* Stores `from` at `to`, where it is resident from then on if `stays`. */
void lam_put(lam_fuser *f, const lam_matrices *from, const lam_matrices *to, bool stays);

/* Whether the open region keeps that operand, if it ends with the node at hand. It drops the stores
 * that only its own work reads. */
bool lam_will_be_kept(const lam_fuser *f, int32_t operand);

/* ---- spills.c ---- */

/* Whether the open region would spill, if it ended with the node at hand. */
bool lam_would_spill(lam_fuser *f);

/* ---- readings.c ---- */

enum { LAM_LAYERS, LAM_ROWS, LAM_COLS };

/* Which axes, or labels, are the batch and the core. -1 is one along which nothing changes. */
typedef struct lam_reading {
    const lam_batching *batching;
    int core[LAM_CORE_AXES];
    lam_extents extents;
    lam_dtype dtype; /* of what is read. It matters only if that is an integer or a bool. */
} lam_reading;

/* For work on each entry of such a tensor. */
lam_reading lam_entrywise_reading(const lam_batching *batching, const lam_type *type);
/* `strides` are by axis, or by label. */
lam_matrices lam_read_place(const lam_place *place, const int64_t *strides, const lam_reading *how);
/* As lam_read_place for the value's place and dtype, but a number stays one. NULL strides are the
 * place's. */
lam_matrices lam_read_value(const lam_fuser *f, lam_value value, const int64_t *strides,
                            const lam_reading *how);
/* Likewise, for a value that is about to be computed. */
lam_matrices lam_read_result(lam_fuser *f, lam_value value, const int64_t *strides,
                             const lam_reading *how);
/* New ones, which never leave the tile. */
lam_matrices lam_tile_only_matrices(lam_fuser *f, lam_dtype dtype, lam_extents extents);
/* The positions of a node's checks, which are in row-major order with these strides. */
lam_matrices lam_read_positions(const lam_fuser *f, const lam_node *node, const int64_t *strides,
                                const lam_reading *how);

/* ---- lane_work.c ---- */

/* Of a node that is LAM_IN_LANES. */
lam_lowering lam_lower_node;
lam_lane_work lam_map_work(lam_function function, const lam_matrices *result);

/* ---- lane_casts.c ---- */

void lam_lower_conversion(lam_fuser *f, const lam_batching *batching, const lam_node *node);
/* x; converted, if only one of the two has integers. */
lam_matrices lam_as_type_of(lam_fuser *f, const lam_matrices *x, const lam_matrices *like);
/* Makes a map or a sum one of integers, if its result's dtype is that. */
void lam_use_integers(lam_instruction *in, lam_dtype dtype);

/* ---- lane_complex.c ---- */

/* Sets `both` to the reals of a plane and of its fellow, if each of its rows is then contiguous. */
bool lam_widen_plane(const lam_fuser *f, const lam_matrices *plane, lam_matrices *both);

void lam_lower_interleaving(lam_fuser *f, const lam_batching *batching, const lam_node *node);

/* lam_add_work, for an instruction on complex matrices. `is_complex` is by argument. */
void lam_add_complex_work(lam_fuser *f, const lam_lane_work *work, const bool *is_complex);

/* ---- lane_gather.c ---- */

void lam_lower_gather(lam_fuser *f, const lam_batching *batching, const lam_node *node);

/* ---- masks.c ---- */

void lam_replace_masks(lam_fuser *f, lam_lane_work *map);

/* ---- lane_products.c ---- */

/* Computes a contraction at `result`. A sum over the batch is never added to here, but in a loop.
 */
void lam_lower_product(lam_fuser *f, const lam_batching *batching, const lam_node *node,
                       const lam_place *result);
/* Likewise for a sum over the batch, which in a loop is then over the iterations too. */
void lam_lower_batch_sum(lam_fuser *f, const lam_batching *batching, const lam_node *node,
                         const lam_place *result);

/* ---- lane_lines.c ---- */

void lam_lower_lines(lam_fuser *f, const lam_batching *batching, const lam_node *node);

/* ---- lane_loop.c ---- */

void lam_lower_loop(lam_fuser *f, const lam_batching *batching, const lam_node *node);

#endif

/* From a graph of primitives to the tasks that compute it.
 *
 * analysis/ decides what may fuse, and in what order. schedule.c then takes the nodes one by one,
 * and has fusion/ add each to a region, or else tasks/ give it a task of its own. Last, long
 * batches are cut into chunks, and the temporaries are given memory. */
#ifndef LAM_SCHEDULE_SCHEDULE_H
#define LAM_SCHEDULE_SCHEDULE_H

#include "schedule/fusion/fusion.h"

typedef struct lam_buffer {
    void *constant; /* or NULL, if it is in scratch memory */
    lam_device_kind device;
    int64_t offset;
} lam_buffer;

/* A device's scratch memory holds the temporaries, and then what the running kernel asks for. */
typedef struct lam_scratch_plan {
    bool is_used;
    size_t kernel_offset, bytes;
} lam_scratch_plan;

/* schedule.c. The finished schedule, with those of its loops' bodies; or NULL, with the graph's
 * status set. It refers to all three arguments. */
lam_schedule *lam_schedule_graph(const lam_target *target, lam_graph *g,
                                 const lam_signature *signature);

/* products.c */
/* Computes the node, or all of it but what it adds, at `result`. */
void lam_schedule_product(lam_fuser *f, const lam_node *node, bool adds, const lam_place *result);

/* chunks.c. Has tasks that hand on large temporaries take them a part at a time. */
void lam_take_in_chunks(lam_schedule *s);

/* memory.c */
/* Whether no task reads an input after another has overwritten it as an output. */
bool lam_in_place_is_safe(const lam_schedule *s);
/* Gives each temporary in a device's scratch memory an offset, sharing memory by liveness. Returns
 * the bytes in all. */
int64_t lam_place_temporaries(lam_schedule *s, lam_device_kind device, lam_buffer *buffers);
/* The most that the temporaries take at once, on all the devices and within loops too. */
int64_t lam_peak_bytes(lam_schedule *s);

/* explain.c. Each writes to the target's explanation, if it has one. */
void lam_explain_task(const lam_target *target, int32_t number, const lam_task *task,
                      const lam_kernel *kernel);
void lam_explain_memory(const lam_schedule *s, const lam_scratch_plan scratches[LAM_DEVICE_KINDS]);

#endif

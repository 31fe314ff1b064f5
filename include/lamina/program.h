/* Programs: graphs made ready to run, many times.
 *
 * A program is immutable, and threads may share it, each with its own context. A context plans it
 * for each set of shapes, strides and devices that it meets, and keeps the plan. */
#ifndef LAMINA_PROGRAM_H
#define LAMINA_PROGRAM_H

#include "lamina/graph.h"

/* A program from all the graph's inputs, in order, to `outputs`. Reports the graph's first error,
 * if it has one. On failure *program is NULL. */
LAM_API lam_status lam_program_create(lam_graph *g, size_t n_outputs, const lam_var *outputs,
                                      lam_program **program);

/* Through any context with the allocator of the graph's, whose plans for it go too. Accepts NULL.
 */
LAM_API void lam_program_destroy(lam_context *ctx, lam_program *program);

/* Drops the plans that this context has for the program, and their scratch memory. It is for the
 * other contexts that ran a program which is about to be destroyed. Accepts NULL. */
LAM_API void lam_program_forget(lam_context *ctx, const lam_program *program);

/* What a run does with an output. */
typedef enum lam_mode {
    LAM_WRITE = 0, /* its old contents are never read */
    LAM_ADD = 1,   /* it may be the very tensor of an earlier output */
    LAM_SKIP = 2,  /* it is not computed, and its tensor is not looked at */
} lam_mode;

typedef struct lam_run {
    const lam_program *program;
    const lam_tensor *inputs;
    size_t n_inputs;
    const lam_tensor *outputs; /* as for an eager call, but each on whichever device you like */
    size_t n_outputs;
    const lam_mode *modes; /* by output; NULL writes them all */
    lam_flags flags;       /* LAM_CHECK: report the first operation that fails */
} lam_run;

/* Describes the run's n_outputs results, as lam_call_infer does. Reads neither its outputs nor the
 * data of its inputs. */
LAM_API lam_status lam_program_infer(lam_context *ctx, const lam_run *run, lam_tensor *outputs);

LAM_API lam_status lam_program_run(lam_context *ctx, const lam_run *run);

/* Plans the run, compiles its kernels and reserves its memory, without touching its tensors' data.
 * From then on, until the program is destroyed, such a run allocates nothing in this context,
 * unless it is captured: a CUDA graph gets scratch memory of its own. */
LAM_API lam_status lam_program_prepare(lam_context *ctx, const lam_run *run);

/* The run's plan as text: its steps, kernels, transfers, widenings and memory. As with snprintf,
 * the text is cut to fit `size`, and *length, unless NULL, gets the length of the whole. The
 * tensors' data may be NULL. The run's flags may have LAM_SOURCE and LAM_STAGES; or else LAM_JSON,
 * which gives a JSON object on a line for each step, and for each device's memory. */
LAM_API lam_status lam_program_explain(lam_context *ctx, const lam_run *run, char *text,
                                       size_t size, size_t *length);

#endif

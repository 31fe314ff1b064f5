/* The rows' rules for vmap, which are in batching/. transforms/batching.h says what one is given.
 * Each row that a differentiable graph can hold needs one, unless it has no inputs. */
#ifndef LAM_OPS_BATCH_RULES_H
#define LAM_OPS_BATCH_RULES_H

struct lam_batcher;
typedef void lam_batch_rule(struct lam_batcher *b);

/* ---- leading.c. Three rules for the rows that take any leading axes. ---- */

/* The same node, where every input has the batch. Their leading axes must match already. */
lam_batch_rule lam_batch_leading;
/* Likewise, for inputs that broadcast to the rank of the first. */
lam_batch_rule lam_batch_broadcasting;
/* Likewise, for a primitive whose attributes begin with a type, which gets the batch too. */
lam_batch_rule lam_batch_stated;

/* The others are each for one row, or a family. */
lam_batch_rule lam_batch_convert, lam_batch_lines, lam_batch_reduce;          /* leading.c */
lam_batch_rule lam_batch_view, lam_batch_assemble, lam_batch_slice_set;       /* views.c */
lam_batch_rule lam_batch_gather, lam_batch_scatter;                           /* indices.c */
lam_batch_rule lam_batch_contract, lam_batch_convolve;                        /* products.c */
lam_batch_rule lam_batch_system, lam_batch_least_squares, lam_batch_spectral; /* matrices.c */
lam_batch_rule lam_batch_loop;                                                /* loops.c */

#endif

/* Graphs: nodes in the order that they were added, each reading earlier values. */
#ifndef LAM_GRAPH_GRAPH_H
#define LAM_GRAPH_GRAPH_H

#include "core/arena.h"
#include "core/error.h"
#include "core/tensor.h"
#include "lamina/operations.h"

typedef int32_t lam_value;
enum { LAM_NO_VALUE = -1 };

/* A real parameter: a constant, or one of a run's arguments. A plan may rely on a constant's
 * value; of an argument it knows only that it is neither 0 nor 1, and whether it is whole. */
typedef struct lam_scalar {
    double value;
    int32_t argument; /* 1 + its index among the run's scalars, or 0 for a constant */
} lam_scalar;

static inline bool lam_scalar_is(lam_scalar scalar, double constant)
{
    return !scalar.argument && scalar.value == constant;
}

/* A lam_param inside a graph. */
typedef union lam_attr {
    int64_t integer;
    lam_scalar scalar;
    const char *text;
    lam_list list;
} lam_attr;

typedef struct lam_node {
    const struct lam_rules *op;
    const lam_value *inputs; /* a primitive's may be LAM_NO_VALUE */
    size_t n_inputs;
    const void *attrs; /* a lam_attr per parameter, or a primitive's own struct */
    lam_value output;  /* the first; the others follow it */
} lam_node;

typedef struct lam_graph lam_graph;

/* An operation's row in the table. One that can fail has an extra, last result: its info codes. */
typedef struct lam_rules {
    lam_op about;
    /* The shape rule: checks the arguments, and gives the type of each result. */
    lam_status (*infer)(lam_graph *g, const lam_node *node, lam_type *results);
    /* Adds the nodes that compute a node that has passed `infer`. NULL for a primitive. */
    void (*expand)(lam_graph *g, const lam_node *node, lam_value *results);
    const void *detail; /* for rules that several rows share */
    size_t attrs_size;  /* of a primitive's struct */
} lam_rules;

static inline size_t lam_result_count(const lam_rules *op)
{
    return op->about.n_outputs + (op->about.failure != NULL);
}

typedef struct lam_value_info {
    const lam_type *type;
    int32_t node; /* that computes it, or -1 for an input */
} lam_value_info;

/* Starts as {.arena.ctx = ctx}. It remembers its first error, after which every builder gives
 * LAM_NO_VALUE; so a run of calls needs checking only once. */
struct lam_graph {
    lam_arena arena;
    lam_status status;
    lam_node *nodes;
    lam_value_info *values;
    int32_t n_nodes, n_values;
    int32_t n_inputs; /* the first values */
};

/* All inputs come before any node. */
lam_value lam_graph_input(lam_graph *g, const lam_type *type);

/* Applies node->op's shape rule, and adds nothing. */
lam_status lam_graph_infer(lam_graph *g, const lam_node *node, lam_type *results);

/* Adds a primitive as it is, and anything else as its expansion. Copies what it keeps. */
void lam_graph_add(lam_graph *g, const lam_node *node, lam_value *results);

/* Records `status` if it is the first error. Returns whether the graph is still sound. */
static inline bool lam_graph_ok(lam_graph *g, lam_status status)
{
    if (g->status == LAM_OK) g->status = status;
    return status == LAM_OK && g->status == LAM_OK;
}

/* lam_arena_take from the graph's arena, recording a failure. */
static inline void *lam_graph_take(lam_graph *g, size_t count, size_t size)
{
    void *items = lam_arena_take(&g->arena, count, size);
    lam_graph_ok(g, items ? LAM_OK : LAM_ERR_NOMEM);
    return items;
}

/* A scalar float64 for LAM_NO_VALUE, so that a rule may carry on after an error. */
const lam_type *lam_value_type(const lam_graph *g, lam_value value);

/* How messages call an operation's input: "a", or "operand 3" where they are many. */
lam_phrase lam_input_name(const lam_op *op, size_t index);

#endif

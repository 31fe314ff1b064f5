/* Graphs, in SSA form. A graph is a list of nodes, each of which applies one operation to earlier
 * values and defines new ones. An operation is described by its row: a lam_rules. */
#ifndef LAM_GRAPH_GRAPH_H
#define LAM_GRAPH_GRAPH_H

#include "core/arena.h"
#include "core/error.h"
#include "core/tensor.h"
#include "graph/location.h"
#include "lamina/graph.h"

typedef int32_t lam_value;
enum { LAM_NO_VALUE = -1 };

/* A real parameter: a constant, or one of a run's arguments. A plan may rely on a constant's
 * value; of an argument it knows only that it is neither 0 nor 1, and whether it is whole. */
typedef struct lam_scalar {
    double value;
    int64_t argument; /* 1 + its index among the run's scalars, or 0 for a constant */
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

/* The user's operation that a node is a part of. */
typedef struct lam_origin {
    const lam_op *op;
    bool checks, checks_gradient; /* a failure in it is reported; one in its gradient is */
    bool is_gradient;
    bool is_jump;    /* it is in a derivative that is taken for 0 at a cusp, and so jumps there */
    bool is_guarded; /* it runs even where its results are not wanted: see ops/guards.h */
    bool is_muted; /* it has no effects, nor have its bodies: another node has them in its place */
    const char *failure; /* what a failed matrix means, if not what it means in `op` */
    lam_location location;
} lam_origin;

typedef struct lam_node {
    const struct lam_rules *op;
    const lam_value *inputs; /* a primitive's may be LAM_NO_VALUE */
    size_t n_inputs;
    const void *attrs; /* a lam_attr per parameter, or the row's own struct */
    lam_value output;  /* the first; the others follow it */
    int32_t n_results;
    lam_origin origin;
    const lam_type *types; /* of its results; set only while it is being expanded */
} lam_node;

/* The device that a value is on. One that depends on no placed input can be computed anywhere. */
typedef enum lam_site { LAM_ANYWHERE, LAM_ON_HOST, LAM_ON_GPU } lam_site;

struct lam_batcher;  /* transforms/batching.h */
struct lam_relation; /* graph/relation.h */
struct lam_schema;   /* graph/schema.h */
struct lam_printer;  /* graph/print.h */
struct lam_backward; /* transforms/backward.h */
struct lam_forward;  /* transforms/forward.h */

/* An operation's row in the table. One that can fail has an extra, last result: its info codes. */
typedef struct lam_rules {
    lam_op about;
    /* The shape rule, for known inputs: checks them, and gives the type of each result. */
    lam_status (*infer)(lam_graph *g, const lam_node *node, lam_type *results);
    /* The shape rule in both directions, for types that are partly unknown. Without `infer`, it
     * serves for known ones too. Without it, `cores` does: see lam_relate_cores. */
    void (*relate)(struct lam_relation *r);
    const char *cores;
    /* Adds a node to a recording, for a row that sees to weak values itself: see ops/weak.h. */
    void (*record)(lam_graph *g, const lam_node *node, lam_value *results);
    /* Adds the nodes that compute a node for each item of a batch: see ops/batch_rules.h. */
    void (*batch)(struct lam_batcher *b);
    /* Adds a node so that it cannot fail unless `active` holds: see ops/guards.h. */
    void (*guard)(lam_graph *g, const lam_node *node, lam_value active, lam_value *results);
    /* Adds the nodes that compute a node that has passed its shape rule. NULL for a primitive. */
    void (*expand)(lam_graph *g, const lam_node *node, lam_value *results);
    /* Adds the nodes that compute its inputs' gradients. Without it, its expansion's serve. */
    void (*gradient)(struct lam_backward *b);
    /* Adds the nodes that compute its results' tangents. A row has both rules, or neither. */
    void (*tangent)(struct lam_forward *f);
    /* Given which results need a tangent, clears the flags of the inputs whose tangents that rule
     * does not read. Without it, it reads them all. */
    void (*needs)(lam_graph *g, const lam_node *node, const bool *results, bool *inputs);
    /* For a request for derivatives: how many of its first inputs they are taken with respect to.
     */
    size_t (*count_variables)(const lam_node *node);
    /* Whether a node's results have no slope anywhere. Without it, they may have. */
    bool (*is_flat)(const lam_node *node);
    /* Whether a derivative can be infinite where the value is finite, as a square root's at 0. */
    bool (*is_root)(const lam_node *node);
    /* Prints the attributes, where a notation of their own is clearer than the schema's. */
    void (*print)(struct lam_printer *p, const lam_graph *g, const lam_node *node);
    /* For graph/verify.h: what is wrong with a node that the shape rule takes on trust; or NULL. */
    const char *(*verify)(const lam_graph *g, const lam_node *node);
    /* Where a result is. Without it, the inputs must be in one place, and the results are there. */
    lam_site (*site)(const lam_graph *g, const lam_node *node, int32_t result);
    const void *detail;              /* for rules that several rows share */
    const struct lam_schema *schema; /* of its attributes, unless they are its parameters */
    unsigned real_results;           /* as bits: those that are real even for complex matrices */
    bool takes_adjoints;             /* its gradient rule is in users' convention: see planes.c */
    bool gives_eigenvectors;         /* among its results */
    bool is_elementwise;   /* each entry of its result follows from that entry of each input */
    bool moves_entries;    /* each entry of its result is one of an input's, or 0 */
    bool changes_site;     /* a user's request to move a value to another device */
    bool keeps_weak_range; /* a weak integer need not fit the integers that it meets */
    bool sizes_integers;   /* a weak integer promotes other integers, as an array does */
    bool can_fail;         /* though it has no codes */
    bool has_effect;       /* it must run once, and in order with the others that have */
    bool inputs_apart;     /* its inputs do not meet: each keeps its dtype */
    bool is_inlined;       /* a replay expands it, even into a recording */
    bool has_fixed_reals;  /* its real parameters are always constants; see lam_scalar */
    bool is_marker;        /* its results are its first inputs; it is there only for its gradient */
} lam_rules;

static inline size_t lam_result_count(const lam_rules *op)
{
    return op->about.n_outputs + (op->about.failure != NULL);
}

typedef struct lam_value_info {
    const lam_type *type;
    int32_t node;      /* that computes it, or -1 for an input */
    int32_t uses;      /* how often it is read; valid only during a pass */
    lam_value factors; /* among primitives: the first result of its LU node, or 0 */
    lam_site site;
    bool is_weak;     /* in a recording; see lamina/graph.h */
    bool is_sized;    /* it is weak, but not among integers */
    bool is_watched;  /* a gradient is taken with respect to it */
    bool is_lopsided; /* an input of a loop's body: see ops/linalg/one_triangle.h */
    bool is_mapped;   /* its first axis counts the items of a vmap; a hint, which may be lost */
    bool varies;      /* it may depend on a value that is or was watched */
} lam_value_info;

static inline void lam_copy_weakness(lam_value_info *to, const lam_value_info *from)
{
    to->is_weak = from->is_weak;
    to->is_sized = from->is_sized;
}

/* Which operations a graph may hold as single nodes. Any other is expanded as it is added. */
typedef enum lam_graph_level {
    LAM_PRIMITIVES,     /* what a plan can run */
    LAM_DIFFERENTIABLE, /* those too, and any with a gradient rule */
    LAM_RECORDING,      /* all, as the user gave them; types may be partly unknown */
} lam_graph_level;

/* Starts as {.arena = arena}. It remembers its first error, after which every builder gives
 * LAM_NO_VALUE; so a run of calls needs checking only once. Nodes never change once added. */
struct lam_graph {
    lam_arena *arena;
    lam_graph_level level;
    lam_status status;
    lam_origin origin; /* of the nodes now being added */
    lam_site site;     /* of those among them that could be anywhere */
    /* The run is given a weak integer on the host, so integers must fit even if nothing else is
     * checked: they have no NaN. */
    bool has_integer_arguments;
    bool is_beside_jump; /* it is part of something with such a node, which is being differentiated
                          */
    lam_node *nodes;
    lam_value_info *values;
    lam_value *inputs, *outputs; /* outside a recording, the inputs are the first values */
    int32_t n_nodes, n_values, n_inputs, n_outputs;
};

static inline bool lam_keeps_whole(const lam_graph *g, const lam_rules *op)
{
    return !op->expand || g->level == LAM_RECORDING ||
           (g->level == LAM_DIFFERENTIABLE && op->gradient);
}

/* An empty graph in the same arena, such as for a body. */
lam_graph *lam_graph_nested(lam_graph *g, lam_graph_level level);

lam_value lam_graph_add_input(lam_graph *g, const lam_type *type);
void lam_graph_add_output(lam_graph *g, lam_value value);

/* Applies node->op's shape rule, and adds nothing. */
lam_status lam_graph_infer(lam_graph *g, const lam_node *node, lam_type *results);

/* Adds the node whole or as its expansion, with the graph's origin. Copies its inputs and its
 * attributes, but not what those point to. n_results may be left 0 if the row fixes it. */
void lam_graph_add(lam_graph *g, const lam_node *node, lam_value *results);

/* lam_graph_add, for a row that fixes its results: giving them all, or the first alone. */
void lam_node_all(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                  const void *attrs, lam_value *results);
lam_value lam_node_of(lam_graph *g, const lam_rules *op, const lam_value *inputs, size_t n_inputs,
                      const void *attrs);

/* Appends a node as it is, sharing its inputs, its attributes and its results' types. Gives its
 * first result. */
lam_value lam_graph_append(lam_graph *g, const lam_node *node, const lam_value_info *results);

/* Records `status` if it is the first error. Returns whether the graph is still sound. */
static inline bool lam_graph_ok(lam_graph *g, lam_status status)
{
    if (g->status == LAM_OK) g->status = status;
    return status == LAM_OK && g->status == LAM_OK;
}

/* Records an error with its message, unless there has been one. */
#define lam_graph_fail(g, error, ...)                                                              \
    ((g)->status == LAM_OK ? (void)((g)->status = lam_fail((g)->arena->ctx, error, __VA_ARGS__))   \
                           : (void)0)

/* lam_arena_take from the graph's arena, recording a failure. */
static inline void *lam_graph_take(lam_graph *g, size_t count, size_t size)
{
    void *items = lam_arena_take(g->arena, count, size);
    lam_graph_ok(g, items ? LAM_OK : LAM_ERR_NOMEM);
    return items;
}

/* lam_arena_grow likewise, which gives NULL once the graph has failed. */
void *lam_graph_grow(lam_graph *g, void *items, int32_t count, size_t size);

/* As lam_graph_take, with each LAM_NO_VALUE. */
lam_value *lam_graph_take_values(lam_graph *g, size_t count);

/* A scalar float64 for LAM_NO_VALUE, so that a rule may carry on after an error. */
const lam_type *lam_value_type(const lam_graph *g, lam_value value);

/* The node that computes a value, if it is an `op`; else NULL. */
static inline const lam_node *lam_made_by(const lam_graph *g, lam_value value, const lam_rules *op)
{
    if (value == LAM_NO_VALUE || g->values[value].node < 0) return NULL;
    const lam_node *node = &g->nodes[g->values[value].node];
    return node->op == op ? node : NULL;
}

/* Whether a node must run even if nothing uses its results, lest a failure go unreported. */
static inline bool lam_node_checks(const lam_node *node)
{
    return node->origin.checks && (node->op->about.failure || node->op->can_fail);
}

static inline bool lam_is_flat(const lam_node *node)
{
    return node->op->is_flat && node->op->is_flat(node);
}

static inline const lam_attr *lam_attr_at(const lam_node *node, int index)
{
    return (const lam_attr *)node->attrs + index;
}

static inline bool lam_flag(const lam_node *node, int index)
{
    return lam_attr_at(node, index)->integer;
}

/* How messages call an operation's input: "a", or "operand 3" where they are many. */
lam_phrase lam_input_name(const lam_op *op, size_t index);

#endif

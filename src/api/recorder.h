/* What the public lam_graph and lam_program hold, and the functions that record into a graph. */
#ifndef LAM_API_RECORDER_H
#define LAM_API_RECORDER_H

#include <stdatomic.h>

#include "graph/graph.h"
#include "lamina/program.h"
#include "ops/control/scan.h"

/* Of scans and subgraphs together. It bounds the stack that a replay takes. */
enum { LAM_MAX_NESTED_BODIES = 64 };

typedef enum lam_binding_role {
    LAM_ARGUMENT,
    LAM_CARRIED,
    LAM_SLICED,
    LAM_SHARED,
    LAM_ROLES
} lam_binding_role;

/* What an input of a body stands for. */
typedef struct lam_binding {
    lam_binding_role role;
    lam_value outer;
} lam_binding;

/* The whole graph, or a body that is being recorded. */
typedef struct lam_scope {
    lam_graph *graph;
    const lam_rules *op; /* whose body it is; NULL for the whole graph */
    uint32_t id;         /* in the high half of each of its lam_vars */
    lam_binding *bindings;
    int64_t n_inlined; /* the nodes that its calls stand for, which count as values */
    const char *name;  /* of a subgraph */
    lam_list axes;     /* of a vmap's arguments */
    int64_t length;    /* of a scan, or of a vmap's batch; or a while loop's max_steps */
    bool reverse;
    int32_t n_carried;    /* of a while loop */
    lam_value condition;  /* of a branch, in the scope around it */
    int32_t call, n_ys;   /* of a custom rule: the node that it is for, and its results */
    bool passes_tangents; /* of a custom_vjp */
} lam_scope;

/* What lam_input says of an input, beyond its value. */
typedef struct lam_declaration {
    const char *name; /* or NULL */
    bool is_movable;
} lam_declaration;

/* A list of the recorders whose arenas a graph or a program refers to. It counts as an owner of
 * each. The last is its own, whose arena holds the list. No recorder owns another, so there is no
 * cycle. */
typedef struct lam_lease {
    struct lam_recorder *recorder;
    const struct lam_lease *next;
} lam_lease;

/* What a public lam_graph really is. It lives in its own arena, which its programs share. */
typedef struct lam_recorder {
    lam_graph root;
    lam_arena arena;
    atomic_int owners;
    lam_lease own_lease;
    const lam_lease *leases;
    lam_scope scopes[1 + LAM_MAX_NESTED_BODIES];
    int depth;
    lam_declaration *declarations;
    lam_location location; /* of the nodes now being recorded */
    const char **files;    /* each name that a location has had, once */
    int32_t n_files;
    int gpu;                        /* that to_device names, or -1 */
    bool has_news;                  /* since inference last ran to its end */
    char message[LAM_MESSAGE_SIZE]; /* of its first error */
} lam_recorder;

struct lam_program {
    const lam_lease *leases;
    lam_graph graph; /* the recording as it then was, with the program's outputs */
    const lam_declaration *declarations;
    int gpu;
    uint64_t serial;
};

/* recorder.c */

/* A number that nothing else in the process has had. */
uint64_t lam_new_serial(void);

/* The recorder of a graph that can still be added to, or NULL. */
lam_recorder *lam_recording(lam_graph *g);

static inline lam_graph *lam_current_graph(const lam_recorder *rec)
{
    return rec->scopes[rec->depth].graph;
}

/* Every public function ends with this, which keeps an error and its message. */
void lam_finish_call(lam_recorder *rec);

/* Of the scope that a value belongs to; 0 if it has none. */
int lam_depth_of(const lam_recorder *rec, lam_var var);

/* The value in the current scope, where one from outside becomes a shared input. On failure,
 * LAM_NO_VALUE. */
lam_value lam_resolve_var(lam_recorder *rec, lam_var var);
/* Likewise, in the scope at that depth. */
lam_value lam_resolve_at(lam_recorder *rec, int depth, lam_var var);
lam_value *lam_resolve_vars(lam_recorder *rec, size_t count, const lam_var *vars);

/* Gives the scope at `depth` an input, for a value of the one around it. */
lam_value lam_bind(lam_recorder *rec, int depth, lam_binding_role role, lam_value outer);

/* Opens the scope of a body, which has no inputs yet. NULL on failure. */
lam_scope *lam_open_scope(lam_recorder *rec, const lam_rules *op);

/* The recorder, if its current scope is the body of an `op`. Else `function` fails, for want of a
 * call of `opener`. */
lam_recorder *lam_recording_body(lam_graph *g, const lam_rules *op, const char *function,
                                 const char *opener);

/* Records a node in the current scope, and gives its first result. */
lam_value lam_record_node(lam_recorder *rec, const lam_node *node, bool checks);

/* Of the scope at that depth, or of the current one. Empty once the graph has failed. */
lam_var lam_var_at(const lam_recorder *rec, int depth, lam_value value);
lam_var lam_var_of(const lam_recorder *rec, lam_value value);

/* Sets `count` results, which follow `first` in the current scope; or empties them. */
void lam_give_results(const lam_recorder *rec, lam_value first, size_t count, lam_var *results);

void lam_end_leases(lam_context *ctx, const lam_lease *leases);

/* admission.c */

/* Whether it is a scan, a while loop or a branch. Each runs on one device. */
bool lam_is_control_flow(const lam_rules *op);

/* Each fails the current scope if it cannot take a new body of `op`, or the node. */
void lam_admit_body(lam_recorder *rec, const lam_rules *op);
void lam_admit_node(lam_recorder *rec, const lam_node *node);

#endif

/* Graphs: a computation written down once, to be differentiated and compiled (see program.h).
 *
 * A graph remembers its first error. After it, every function here does nothing and gives an empty
 * lam_var, so a whole graph is built without checks; lam_graph_status or lam_program_create then
 * reports the error. A NULL graph behaves as one that ran out of memory. */
#ifndef LAMINA_GRAPH_H
#define LAMINA_GRAPH_H

#include "lamina/operations.h"

/* A rank or an extent that is left to inference, or to each run. LAM_NO_DTYPE is the dtype. */
#define LAM_UNKNOWN (-1)

/* The most values that a graph may record, and the most inputs, or outputs, of a program. */
#define LAM_MAX_GRAPH_VALUES 262144
#define LAM_MAX_PROGRAM_TENSORS 16384

typedef struct lam_graph lam_graph;
typedef struct lam_program lam_program; /* see program.h */

/* One value of one graph. All zeros is empty. */
typedef struct lam_var {
    uint64_t id;
} lam_var;

/* Each of these two spells a pair of arguments: a count, and an array.
 *
 *     lam_input(g, "x", LAM_FLOAT32, LAM_SHAPE(LAM_UNKNOWN, 3, 3), 0);
 *     lam_grad(g, loss, LAM_VARS(mean, variance), gradients);
 *
 * The macros of this header make compound literals, so C++ calls the functions without them. */
#define LAM_SHAPE(...) LAM_COUNTED(int64_t, __VA_ARGS__)
#define LAM_VARS(...) LAM_COUNTED(lam_var, __VA_ARGS__)
/* The item in front lets the list be empty, which an array may not be. */
#define LAM_COUNTED(type, ...)                                                                     \
    sizeof((type[]){(type){0}, __VA_ARGS__}) / sizeof(type) - 1,                                   \
        ((type[]){(type){0}, __VA_ARGS__} + 1)

/* The graph works through ctx, which must outlive it. NULL when out of memory. */
LAM_API lam_graph *lam_graph_create(lam_context *ctx);

/* Accepts NULL. The graph's programs stay valid. */
LAM_API void lam_graph_destroy(lam_graph *g);

/* Completes inference, and gives the graph's first error, with its message in lam_last_error. */
LAM_API lam_status lam_graph_status(lam_graph *g);

/* Says where in the caller's source the nodes that follow come from, as __FILE__ and __LINE__ do.
 * Errors, failed matrices and explanations then name that place, for a node and for its gradient.
 * `file` is copied; NULL means nowhere, which is how a graph starts. It changes no plan. */
LAM_API void lam_set_location(lam_graph *g, const char *file, int line);

/* ---- Values ----
 *
 * A weak value is a scalar that takes the dtype of whatever it meets, if that is of its kind or a
 * later one: a weak 0.5 leaves float32 as it is, and turns an integer into float64. What is
 * computed from weak values alone, or from those and bool, is weak too; but among integers, an
 * array keeps its range. If a scalar does not fit its new dtype, a run gives LAM_ERR_OVERFLOW. It
 * checks that under LAM_CHECK, and whenever it is given a weak integer on the host; any other run
 * lets the scalar wrap, as integer arithmetic does. With LAM_SIZED too, an integer is weak only
 * beside floats, and promotes other integers as an array would. So does one that is computed from
 * such an integer or from bool, and the operand of "positive" or of a product such as "dot". */

/* The next argument of the graph's programs. `name` is for messages, and may be NULL. It is on
 * whichever device a run finds it. With LAM_MOVABLE, as with LAM_WEAK, each run copies it to any
 * other that needs it; and it has no say in where the rest of the program runs. It may be declared
 * within a scan, and outlasts that. */
LAM_API lam_var lam_input(lam_graph *g, const char *name, lam_dtype dtype, int rank,
                          const int64_t *shape, lam_flags flags);

/* A copy of a host tensor, which will be on any device that needs it. flags: LAM_WEAK and
 * LAM_SIZED. */
LAM_API lam_var lam_constant(lam_graph *g, const lam_tensor *tensor, lam_flags flags);

/* A weak float64 constant. */
LAM_API lam_var lam_number(lam_graph *g, double value);

/* ---- Operations ----
 *
 * Each is added by its name, and gives its first result. `lamina --help` lists them. */

/* lam_op_find, which also knows the operations that only a graph can hold:
 *   "eye"            no input; parameters rows, columns, k (the diagonal's offset) and dtype
 *   "to_device"      x, on the GPU whose index is the parameter gpu; a program uses at most one
 *   "to_host"        x, on the host
 *   "stop_gradient"  x, through which no gradient flows
 *   "identity"       x, as a value of its own to take a gradient with respect to
 *   "general_matrix" x, as a matrix that need not stay symmetric as it varies: the gradient of a
 *                    function that reads both its triangles is not made symmetric
 *   "householder_qr" "qr", with the signs that LAPACK gives: r's diagonal may be negative
 *   "lu_with_order"  of square matrices a: l and u in one matrix, without l's unit diagonal; and
 *                    the int32 order of rows for which a[order] = l u. No matrix fails. */
LAM_API const lam_op *lam_graph_op_find(const char *name);

/* With every parameter at its default. */
LAM_API lam_var lam_unary(lam_graph *g, const char *op, lam_var x);
LAM_API lam_var lam_binary(lam_graph *g, const char *op, lam_var a, lam_var b);
LAM_API lam_var lam_ternary(lam_graph *g, const char *op, lam_var a, lam_var b, lam_var c);

/* A parameter's name, and a value that knows its kind. An integer also serves for a real, and 0 or
 * 1 for a bool. These keep the pointers that they are given. */
typedef struct lam_named_param {
    const char *name;
    lam_param_kind kind;
    lam_param value;
} lam_named_param;

LAM_API lam_named_param lam_named_integer(const char *name, int64_t value);
LAM_API lam_named_param lam_named_real(const char *name, double value);
LAM_API lam_named_param lam_named_text(const char *name, const char *value);
LAM_API lam_named_param lam_named_list(const char *name, lam_list value);

/* The one of those four that suits the value's C type. */
/* clang-format off */
#define LAM_PARAM(name, value) _Generic((value),                                                   \
    float: lam_named_real, double: lam_named_real, long double: lam_named_real,                    \
    char *: lam_named_text, const char *: lam_named_text,                                          \
    lam_list: lam_named_list, default: lam_named_integer)(name, value)
/* clang-format on */
#define LAM_LIST(...)                                                                              \
    ((lam_list){(int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})

/* Parameters may come in any order, and those left out take their defaults. A name that the
 * operation lacks or that comes twice, or a value of the wrong kind, is LAM_ERR_ARGUMENT, whose
 * message lists the operation's parameters. flags: LAM_UNCHECKED. */
LAM_API lam_var lam_apply_named(lam_graph *g, const char *op, size_t n_inputs,
                                const lam_var *inputs, size_t n_params,
                                const lam_named_param *params, lam_flags flags);

/* lam_apply_named, with no flags and one parameter or more. The inputs are in parentheses:
 *
 *     LAM_APPLY(g, "sum", (x), LAM_PARAM("axis", LAM_LIST(-2, -1)), LAM_PARAM("keepdims", 1));
 *     LAM_APPLY(g, "eye", (), LAM_PARAM("rows", 3));
 */
#define LAM_APPLY(g, op, inputs, ...)                                                              \
    lam_apply_named(g, op, LAM_VARS inputs, LAM_COUNTED(lam_named_param, __VA_ARGS__), 0)

/* For bindings, which read each parameter's position and kind from the operation's lam_op. Nothing
 * can check that the right member of a lam_param was set. Parameters from n_params on take their
 * defaults. flags: LAM_UNCHECKED. */
LAM_API lam_var lam_apply(lam_graph *g, const char *op, size_t n_inputs, const lam_var *inputs,
                          size_t n_params, const lam_param *params, lam_flags flags);

/* Another result of the operation that gave `sibling`. If its matrices can fail, the result after
 * its last is their int32 codes, as in linalg.h. */
LAM_API lam_var lam_result(lam_graph *g, lam_var sibling, size_t index);

/* ---- Inference ---- */

/* States what x must be. Unknown inputs follow from it wherever they can; where broadcasting
 * leaves a choice, they take the result's extents. */
LAM_API void lam_expect(lam_graph *g, lam_var x, lam_dtype dtype, int rank, const int64_t *shape);

/* Sets the dtype, rank and shape of `type` to all that is known of x, and the rest to zeros.
 * `flags`, unless NULL, gets LAM_WEAK or 0. */
LAM_API lam_status lam_type_of_var(lam_graph *g, lam_var x, lam_tensor *type, lam_flags *flags);

/* ---- Derivatives ----
 *
 * They are values like any other, and can be differentiated again. An x may be any real value of
 * the graph. A gradient has the type of its x, and a tangent that of its y. */

/* The gradients of the scalar y. */
LAM_API void lam_grad(lam_graph *g, lam_var y, size_t n_xs, const lam_var *xs, lam_var *gradients);

/* The gradients of the sum of every ys[i] * cotangents[i], which have one shape. */
LAM_API void lam_vjp(lam_graph *g, size_t n_ys, const lam_var *ys, const lam_var *cotangents,
                     size_t n_xs, const lam_var *xs, lam_var *gradients);

/* How the ys change as the xs move along their tangents, which have their shapes. A y that is an
 * integer or a bool gets zeros. */
LAM_API void lam_jvp(lam_graph *g, size_t n_xs, const lam_var *xs, const lam_var *tangents,
                     size_t n_ys, const lam_var *ys, lam_var *results);

/* blocks[i * n_xs + j] is the derivative of ys[i] by xs[j], with the axes of y and then those of x.
 * It is found a column at a time, in y's dtype; or with LAM_REVERSE, a row at a time, in x's. */
LAM_API void lam_jacobian(lam_graph *g, size_t n_ys, const lam_var *ys, size_t n_xs,
                          const lam_var *xs, lam_var *blocks, lam_flags flags);

/* ---- Calls ----
 *
 * A call applies one graph within another, and is one node. It is planned as if the body's
 * operations stood in its place: they are fused and differentiated with those around them. Calls
 * and scans nest up to 64 deep. `results` may be the array that a function's values came in. */

/* The program's outputs, for these arguments as its inputs, which they must fit. The program may
 * then be destroyed. Its graph's context must have had the allocator of g's. flags: LAM_UNCHECKED.
 */
LAM_API void lam_apply_program(lam_graph *g, const lam_program *program, size_t n_arguments,
                               const lam_var *arguments, size_t n_results, lam_var *results,
                               lam_flags flags);

/* What is added from here to lam_subgraph_end is the body of a call. It sees each argument as one
 * of the `parameters`, and may use earlier values too. Its own values end with it. `name` is for
 * explanations, and may be NULL. */
LAM_API void lam_subgraph_begin(lam_graph *g, const char *name, size_t count,
                                const lam_var *arguments, lam_var *parameters);

/* Adds the call. `results` gets what these values of its body are outside. */
LAM_API void lam_subgraph_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results);

/* Another call of the body that gave `sibling`, with other arguments, which may have other types.
 * Both calls must be in one graph, or directly in one body. */
LAM_API void lam_subgraph_repeat(lam_graph *g, lam_var sibling, size_t n_arguments,
                                 const lam_var *arguments, size_t n_results, lam_var *results);

/* ---- Custom derivatives ----
 *
 * The ys are results of one call, and the xs are that call's arguments. What is added between the
 * two functions of a pair is a rule, which may use earlier values. `results` gets the ys again,
 * with that rule as their derivative by the xs. It is an error to differentiate them by anything
 * else that the call uses; or at all, if the rule ends with no values. */

/* The rule sees a tangent for each x, and the `results` themselves, so that it serves for every
 * order. It ends with a tangent for each y. Reverse mode transposes it, and fails unless it is
 * linear in the tangents. */
LAM_API void lam_custom_jvp_begin(lam_graph *g, size_t n_ys, const lam_var *ys, lam_var *results,
                                  size_t n_xs, lam_var *tangents);
LAM_API void lam_custom_jvp_end(lam_graph *g, size_t count, const lam_var *values, size_t n_ys,
                                lam_var *results);

/* The rule sees a cotangent for each y, and ends with one for each x. Forward mode fails; or, if
 * `passes_tangents` is not 0, goes through the call, as the Hessian of a gradient that used the
 * rule must.
 */
LAM_API void lam_custom_vjp_begin(lam_graph *g, size_t n_ys, const lam_var *ys, lam_var *cotangents,
                                  int passes_tangents);
LAM_API void lam_custom_vjp_end(lam_graph *g, size_t count, const lam_var *values, size_t n_ys,
                                lam_var *results);

/* ---- Mapping ----
 *
 * What is added between lam_vmap_begin and lam_vmap_end is written for one item, and runs for a
 * whole batch. It is planned as the same work with one more axis would be. It may use earlier
 * values, which all the items share, and may hold gradients, scans and other vmaps. Its own values
 * end with it. A negative axis counts from the end, and a list of axes that is NULL is all 0. */

/* In place of a result's axis: it is the same for every item, and is given once. Planning fails if
 * it depends on a mapped argument. */
#define LAM_UNMAPPED INT64_MIN

/* `items` gets each argument without its axis, and may be the arguments' array. Those axes must
 * have one extent. That is `size`, which may be LAM_UNKNOWN if there is an argument. */
LAM_API void lam_vmap_begin(lam_graph *g, int64_t size, size_t count, const lam_var *arguments,
                            const int64_t *axes, lam_var *items);

/* `results` gets these values of all the items, each stacked along its axis. */
LAM_API void lam_vmap_end(lam_graph *g, size_t count, const lam_var *values, const int64_t *axes,
                          lam_var *results);

/* ---- Loops ----
 *
 * What is added between lam_scan_begin and lam_scan_end is the body of a loop. It may use earlier
 * values, and hold other scans. Its own values end with it. A scan runs on one device. */

/* `length` may be LAM_UNKNOWN if the body takes a slice. flags: LAM_REVERSE. */
LAM_API void lam_scan_begin(lam_graph *g, int64_t length, lam_flags flags);

/* A value that starts as `initial`, and passes from step to step. Each step sees it as the one
 * before left it, so the body may change its shape and dtype, provided that they settle. A weak
 * value takes the dtype of the carry that it replaces. */
LAM_API lam_var lam_scan_carry(lam_graph *g, lam_var initial);

/* xs[t], at step t. */
LAM_API lam_var lam_scan_slice(lam_graph *g, lam_var xs);

/* `values` has the next value of each carry, in the order of their making, and then any others.
 * `results` gets the last value of each carry, and then the others, stacked along a new first
 * axis; those of different steps are broadcast and promoted to one type. */
LAM_API void lam_scan_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results);

/* Drops the body that was begun last: that of a scan, of a while loop, or of a branch. */
LAM_API void lam_scan_cancel(lam_graph *g);

/* ---- While loops ----
 *
 * What is added between lam_while_begin and lam_while_end is a step, which is repeated for as long
 * as a condition holds. The condition is a scalar bool, and is given twice: for the initial values,
 * and for those that a step leaves. Under a vmap each item stops by itself, and from then on
 * nothing in it fails. */

/* `carries` gets what each step begins with, and may be the array `initial`. If the condition still
 * holds after `max_steps`, that is LAM_ERR_UNFINISHED, and the results that are floats are NaN.
 * LAM_UNKNOWN sets no bound; the loop then has tangents, but no gradient. Such a loop ends early
 * once a checked run has had a failure, and leaves its unfinished items as they are. */
LAM_API void lam_while_begin(lam_graph *g, lam_var condition, int64_t max_steps, size_t count,
                             const lam_var *initial, lam_var *carries);

/* `values` has the next value of each carry, and `results` gets the last. A carry keeps its shape,
 * and its dtype too unless it is weak. flags: LAM_UNCHECKED. */
LAM_API void lam_while_end(lam_graph *g, lam_var condition, size_t count, const lam_var *values,
                           lam_var *results, lam_flags flags);

/* ---- Branches ----
 *
 * What is added between lam_branch_begin and lam_branch_end matters only if a condition holds.
 * Otherwise nothing in it fails, no loop in it takes a step, it passes on no derivative, and its
 * results are unspecified. A conditional is two branches, and a lam_choose for each result. */

/* `condition` is a scalar bool. */
LAM_API void lam_branch_begin(lam_graph *g, lam_var condition);
LAM_API void lam_branch_end(lam_graph *g, size_t count, const lam_var *values, lam_var *results);

/* `where`, for a scalar bool and two values of one shape. */
LAM_API lam_var lam_choose(lam_graph *g, lam_var condition, lam_var if_true, lam_var if_false);

/* ---- Debugging ---- */

/* Has each run print a line with these values, through the context's lam_print_handler. It prints
 * in the order of recording: once for each step of the scans around it, and within a step once for
 * each item of the vmaps that a value depends on. A derivative does not print it again, nor does
 * a finished item or a branch that is not taken.
 *
 * `format` is copied. In it, {} stands for the next value and {2} for the third, and {{ and }} for
 * braces. All else is plain text. What follows a : or a ! in a field is for a handler to read, and
 * the default one passes over it. */
LAM_API void lam_debug_print(lam_graph *g, const char *format, size_t count, const lam_var *values);

#endif

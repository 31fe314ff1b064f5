/* Any sequence of calls that builds a graph, with any parameters; then its program, run as written
 * and optimised. The input also picks an allocation to fail. */
#include <math.h>

#include "../c/ledger.h"
#include "fuzz.h"

enum { MOST_VARS = 64, MOST_INPUTS = 6, MOST_OUTPUTS = 3, FEW = 4 };

typedef struct builder {
    choices c;
    lam_graph *g;
    lam_var vars[MOST_VARS];
    lam_tensor inputs[MOST_INPUTS];
    int n_vars, n_inputs;
} builder;

#define ONE_OF(b, array) (array)[choose(&(b)->c, sizeof(array) / sizeof *(array))]

static void keep(builder *b, lam_var var)
{
    if (b->n_vars < MOST_VARS) b->vars[b->n_vars++] = var;
}

/* Counted from the latest, so that an input of zeros makes a chain. */
static lam_var any_var(builder *b)
{
    return b->n_vars ? b->vars[b->n_vars - 1 - choose(&b->c, b->n_vars)] : (lam_var){0};
}

static int64_t any_integer(builder *b)
{
    static const int64_t integers[] = {
        0, 1, 2, 3, -1, -2, 0, 1, -1, 4, 9, 17, 33, -5, INT32_MAX, 1LL << 32, INT64_MAX, INT64_MIN};
    return ONE_OF(b, integers);
}

static lam_tensor any_type(builder *b)
{
    static const lam_dtype dtypes[] = {LAM_FLOAT64, LAM_FLOAT64, LAM_FLOAT64,  LAM_FLOAT32,
                                       LAM_FLOAT32, LAM_INT64,   LAM_BOOL,     LAM_FLOAT16,
                                       LAM_INT8,    LAM_UINT32,  LAM_COMPLEX64};
    static const int64_t extents[] = {3, 3, 3, 17, 1, 2, 0, 4, 40, 1LL << 31};
    lam_tensor type = {.dtype = ONE_OF(b, dtypes)};
    type.rank = (3 + choose(&b->c, 5)) % 5;
    for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = ONE_OF(b, extents);
    return type;
}

static void add_input(builder *b)
{
    if (b->n_inputs == MOST_INPUTS) return;
    lam_tensor declared = b->inputs[b->n_inputs++] = any_type(b);
    const int secret = choose(&b->c, 16);
    if (secret == 1) declared.shape[0] = LAM_UNKNOWN;
    if (secret == 2) declared.rank = LAM_UNKNOWN;
    if (secret == 3) declared.dtype = LAM_NO_DTYPE;
    keep(b, lam_input(b->g, NULL, declared.dtype, declared.rank, declared.shape,
                      secret == 4 ? LAM_WEAK : 0));
}

static void add_constant(builder *b)
{
    lam_tensor constant = any_type(b);
    keep(b, fill(&constant) ? lam_constant(b->g, &constant, 0) : lam_number(b->g, 0.5));
    free(constant.data);
}

static lam_param any_param(builder *b, const lam_param_info *info, int64_t room[FEW])
{
    static const double reals[] = {1, 0, -1, 0.5, 1e300, INFINITY, NAN};
    static const char *const texts[] = {
        "...ij,...jk->...ik", "...ii",   "bij,bkj->ik", "...i->...", "ij,j,jk", "i,i",
        "...ij->...ji",       "float32", "int8",        ""};
    if (info->kind == LAM_PARAM_TEXT) return (lam_param){.text = ONE_OF(b, texts)};
    if (choose(&b->c, 2) == 0) return info->preset;
    if (info->kind == LAM_PARAM_REAL) return (lam_param){.real = ONE_OF(b, reals)};
    if (info->kind != LAM_PARAM_LIST) return (lam_param){any_integer(b)};
    const size_t count = choose(&b->c, FEW + 1);
    for (size_t i = 0; i < count; i++) room[i] = any_integer(b);
    return (lam_param){.list = {room, count}};
}

static void add_operation(builder *b)
{
    static const char *const others[] = {"eye", "stop_gradient", "identity", "to_host"};
    const lam_op *op = lam_op_at(choose(&b->c, 128));
    if (!op) op = lam_graph_op_find(ONE_OF(b, others));
    size_t n_inputs = op->min_inputs;
    while (n_inputs < op->max_inputs && n_inputs < FEW && choose(&b->c, 2)) n_inputs++;
    lam_var inputs[FEW];
    lam_param params[LAM_MAX_PARAMS];
    int64_t lists[LAM_MAX_PARAMS][FEW];
    for (size_t i = 0; i < n_inputs; i++) inputs[i] = any_var(b);
    for (size_t i = 0; i < op->n_params; i++) params[i] = any_param(b, &op->params[i], lists[i]);
    const lam_var result = lam_apply(b->g, op->name, n_inputs, inputs, op->n_params, params, 0);
    keep(b, result);
    for (size_t i = 1; i < op->n_outputs; i++) keep(b, lam_result(b->g, result, i));
}

static void add_gradient(builder *b)
{
    const lam_var y = lam_unary(b->g, "sum", any_var(b)), x = any_var(b);
    lam_var gradient;
    lam_grad(b->g, y, 1, &x, &gradient);
    keep(b, gradient);
}

static void add_tangent(builder *b)
{
    const lam_var y = any_var(b), x = any_var(b), tangent = any_var(b);
    lam_var result;
    if (choose(&b->c, 2))
        lam_jvp(b->g, 1, &x, &tangent, 1, &y, &result);
    else
        lam_jacobian(b->g, 1, &y, 1, &x, &result, choose(&b->c, 2) ? LAM_REVERSE : 0);
    keep(b, result);
}

static void end_scan(builder *b)
{
    lam_var values[FEW], results[FEW];
    const int count = choose(&b->c, FEW + 1);
    for (int i = 0; i < count; i++) values[i] = any_var(b);
    lam_scan_end(b->g, count, values, results);
    for (int i = 0; i < count; i++) keep(b, results[i]);
}

static void add_anything(builder *b);

/* Its body has a few nodes of any kind. */
static void add_vmap(builder *b)
{
    lam_var vars[FEW];
    int64_t axes[FEW];
    int count = choose(&b->c, FEW + 1);
    for (int i = 0; i < count; i++) vars[i] = any_var(b), axes[i] = choose(&b->c, 4) - 1;
    lam_vmap_begin(b->g, count ? LAM_UNKNOWN : any_integer(b), count, vars, axes, vars);
    if (lam_graph_status(b->g) != LAM_OK) return;
    const int n_outer = b->n_vars;
    for (int i = 0; i < count; i++) keep(b, vars[i]);
    for (int left = choose(&b->c, 4); left > 0 && b->c.left; left--) add_anything(b);

    count = choose(&b->c, FEW + 1);
    for (int i = 0; i < count; i++)
        vars[i] = any_var(b), axes[i] = choose(&b->c, 8) == 7 ? LAM_UNMAPPED : -choose(&b->c, 2);
    lam_vmap_end(b->g, count, vars, axes, vars);
    b->n_vars = n_outer;
    for (int i = 0; i < count; i++) keep(b, vars[i]);
}

static void add_anything(builder *b)
{
    lam_tensor type;
    switch (choose(&b->c, 20)) {
    case 1:
    case 2: add_input(b); break;
    case 3: add_constant(b); break;
    case 4:
    case 5: add_gradient(b); break;
    case 6:
        type = any_type(b);
        lam_expect(b->g, any_var(b), type.dtype, type.rank, type.shape);
        break;
    case 7: lam_type_of_var(b->g, any_var(b), &type, NULL); break;
    case 8:
        type.shape[0] = any_integer(b);
        lam_scan_begin(b->g, type.shape[0], choose(&b->c, 2) ? LAM_REVERSE : 0);
        keep(b, lam_scan_carry(b->g, any_var(b)));
        break;
    case 9: keep(b, lam_scan_carry(b->g, any_var(b))); break;
    case 10: keep(b, lam_scan_slice(b->g, any_var(b))); break;
    case 11: end_scan(b); break;
    case 12: lam_scan_cancel(b->g); break;
    case 13: add_vmap(b); break;
    case 14: add_tangent(b); break;
    default: add_operation(b);
    }
}

static void run_both_ways(lam_context *ctx, const lam_run *run)
{
    char text[256];
    for (int optimises = 0; optimises < 2; optimises++) {
        lam_set_option(ctx, "rewrites", optimises ? "on" : "off");
        lam_set_option(ctx, "fusion", optimises ? "on" : "off");
        if (lam_program_run(ctx, run) != LAM_OK) REQUIRE(lam_last_error(ctx)[0]);
    }
    lam_program_explain(ctx, run, text, sizeof text, NULL);
}

static void try_program(lam_context *ctx, builder *b, const lam_program *program, int n_outputs)
{
    lam_tensor outputs[MOST_OUTPUTS] = {0};
    const lam_run run = {program, b->inputs, b->n_inputs, outputs, n_outputs, NULL, LAM_CHECK};
    bool fits = lam_program_infer(ctx, &run, outputs) == LAM_OK;
    for (int i = 0; i < b->n_inputs; i++) fits = fits && fill(&b->inputs[i]);
    for (int i = 0; i < n_outputs; i++) fits = fits && fill(&outputs[i]);
    if (fits) run_both_ways(ctx, &run);
    for (int i = 0; i < b->n_inputs; i++) free(b->inputs[i].data);
    for (int i = 0; i < n_outputs; i++) free(outputs[i].data);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    builder b = {.c = {bytes, size}};
    ledger l = {.largest = 16 << 20};
    lam_context *ctx = context_on(&l);
    lam_set_threads(ctx, 1);
    lam_set_interrupt(ctx, has_had_enough, NULL);
    const int when = choose(&b.c, 256), n_outputs = 1 + choose(&b.c, MOST_OUTPUTS);
    if (when >= 192) l.fail_at = 2 + (when - 192) * 256L + choose(&b.c, 256);

    b.g = lam_graph_create(ctx);
    add_input(&b);
    while (b.c.left) add_anything(&b);
    lam_var outputs[MOST_OUTPUTS];
    for (int i = 0; i < n_outputs; i++) outputs[i] = b.vars[i < b.n_vars ? b.n_vars - 1 - i : 0];
    lam_program *program;
    const lam_status status = lam_program_create(b.g, n_outputs, outputs, &program);
    lam_graph_destroy(b.g);
    REQUIRE((status == LAM_OK) == (program != NULL));
    if (program) try_program(ctx, &b, program, n_outputs);

    lam_program_destroy(ctx, program);
    lam_context_destroy(ctx);
    REQUIRE(l.live == 0);
    return 0;
}

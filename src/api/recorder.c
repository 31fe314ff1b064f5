/* A user's graph: its lifetime, its first error, and its values as the user holds them. */
#include "api/recorder.h"

#include <string.h>

#include "core/context.h"
#include "graph/relation.h"
#include "ops/weak.h"

uint64_t lam_new_serial(void)
{
    static atomic_uint_least64_t last;
    return ++last;
}

lam_graph *lam_graph_create(lam_context *ctx)
{
    lam_arena arena = {.ctx = ctx};
    lam_recorder *rec = ctx ? lam_arena_take(&arena, 1, sizeof *rec) : NULL;
    if (!rec) return NULL;
    rec->arena = arena;
    rec->root = (lam_graph){.arena = &rec->arena, .level = LAM_RECORDING};
    rec->owners = 1;
    rec->own_lease.recorder = rec;
    rec->leases = &rec->own_lease;
    rec->scopes[0] = (lam_scope){.graph = &rec->root, .id = (uint32_t)lam_new_serial()};
    rec->gpu = -1;
    return &rec->root;
}

void lam_end_leases(lam_context *ctx, const lam_lease *leases)
{
    while (leases) {
        lam_recorder *rec = leases->recorder;
        leases = leases->next;
        if (--rec->owners) continue;
        rec->arena.ctx = ctx;
        lam_arena_free(&rec->arena);
    }
}

void lam_graph_destroy(lam_graph *g)
{
    if (g) lam_end_leases(g->arena->ctx, ((lam_recorder *)g)->leases);
}

lam_recorder *lam_recording(lam_graph *g)
{
    return g && g->status == LAM_OK ? (lam_recorder *)g : NULL;
}

void lam_finish_call(lam_recorder *rec)
{
    for (int depth = 1; depth <= rec->depth; depth++)
        lam_graph_ok(&rec->root, rec->scopes[depth].graph->status);
    if (rec->root.status != LAM_OK && !rec->message[0])
        memcpy(rec->message, lam_last_error(rec->arena.ctx), sizeof rec->message);
}

lam_status lam_graph_status(lam_graph *g)
{
    if (!g) return LAM_ERR_NOMEM;
    lam_recorder *rec = (lam_recorder *)g;
    if (g->status == LAM_OK && rec->has_news) lam_infer_everywhere(g);
    rec->has_news = false;
    lam_finish_call(rec);
    if (g->status != LAM_OK) lam_set_message(rec->arena.ctx, "%s", rec->message);
    return g->status;
}

/* The recorder's own copy of a file's name, or NULL. */
static const char *intern_file(lam_recorder *rec, const char *file)
{
    for (int32_t i = rec->n_files - 1; i >= 0; i--)
        if (strcmp(rec->files[i], file) == 0) return rec->files[i];
    const size_t size = strlen(file) + 1;
    char *copy = lam_graph_take(&rec->root, size, 1);
    const char **files = lam_graph_grow(&rec->root, rec->files, rec->n_files, sizeof *files);
    if (!copy || !files) return NULL;
    rec->files = files;
    return files[rec->n_files++] = memcpy(copy, file, size);
}

void lam_set_location(lam_graph *g, const char *file, int line)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return;
    rec->location = file ? (lam_location){intern_file(rec, file), line} : (lam_location){0};
    lam_finish_call(rec);
}

lam_var lam_var_at(const lam_recorder *rec, int depth, lam_value value)
{
    if (rec->root.status != LAM_OK || value == LAM_NO_VALUE) return (lam_var){0};
    return (lam_var){(uint64_t)rec->scopes[depth].id << 32 | (uint32_t)(value + 1)};
}

lam_var lam_var_of(const lam_recorder *rec, lam_value value)
{
    return lam_var_at(rec, rec->depth, value);
}

void lam_give_results(const lam_recorder *rec, lam_value first, size_t count, lam_var *results)
{
    for (size_t i = 0; results && i < count; i++)
        results[i] = first == LAM_NO_VALUE ? (lam_var){0} : lam_var_of(rec, first + (lam_value)i);
}

lam_scope *lam_open_scope(lam_recorder *rec, const lam_rules *op)
{
    lam_admit_body(rec, op);
    lam_graph *outer = lam_current_graph(rec), *body = lam_graph_nested(&rec->root, LAM_RECORDING);
    if (outer->status != LAM_OK || rec->root.status != LAM_OK) return NULL;
    rec->scopes[++rec->depth] = (lam_scope){body, op, .id = (uint32_t)lam_new_serial()};
    return &rec->scopes[rec->depth];
}

lam_recorder *lam_recording_body(lam_graph *g, const lam_rules *op, const char *function,
                                 const char *opener)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec || rec->scopes[rec->depth].op == op) return rec;
    lam_graph_fail(g, LAM_ERR_ARGUMENT, "%s: call %s first", function, opener);
    lam_finish_call(rec);
    return NULL;
}

lam_value lam_bind(lam_recorder *rec, int depth, lam_binding_role role, lam_value outer)
{
    lam_scope *scope = &rec->scopes[depth];
    lam_graph *body = scope->graph;
    if (outer == LAM_NO_VALUE) return LAM_NO_VALUE;
    for (int32_t i = 0; i < body->n_inputs && role == LAM_SHARED; i++)
        if (scope->bindings[i].role == role && scope->bindings[i].outer == outer)
            return body->inputs[i];
    if (scope->op == &lam_op_scan && body->n_inputs == LAM_LOOP_MAX_OPERANDS)
        lam_graph_fail(body, LAM_ERR_LIMIT, "scan: its body uses over %d outer values",
                       LAM_LOOP_MAX_OPERANDS);

    const lam_value_info *info = &rec->scopes[depth - 1].graph->values[outer];
    const lam_type type = role == LAM_SLICED ? lam_slice_type(info->type) : *info->type;
    lam_binding *bindings = lam_graph_grow(body, scope->bindings, body->n_inputs, sizeof *bindings);
    if (!bindings) return LAM_NO_VALUE;
    scope->bindings = bindings;
    bindings[body->n_inputs] = (lam_binding){role, outer};
    const lam_value value = lam_graph_add_input(body, &type);
    if (value != LAM_NO_VALUE) lam_copy_weakness(&body->values[value], info);
    return value;
}

int lam_depth_of(const lam_recorder *rec, lam_var var)
{
    int depth = rec->depth;
    while (depth > 0 && rec->scopes[depth].id != var.id >> 32) depth--;
    return depth;
}

lam_value lam_resolve_at(lam_recorder *rec, int depth, lam_var var)
{
    int home = depth;
    while (home >= 0 && rec->scopes[home].id != var.id >> 32) home--;
    lam_value value = (lam_value)((uint32_t)var.id - 1);
    if (home < 0 || value < 0 || value >= rec->scopes[home].graph->n_values) {
        lam_graph_fail(
            lam_current_graph(rec), LAM_ERR_ARGUMENT,
            var.id ? "a value is from another graph, or from the body of a vmap, a loop, a branch "
                     "or a call that has ended; make it an input here, or a result of that body"
                   : "a value is empty; get one from lam_input, lam_constant or an operation");
        return LAM_NO_VALUE;
    }
    while (home < depth) value = lam_bind(rec, ++home, LAM_SHARED, value);
    return value;
}

lam_value lam_resolve_var(lam_recorder *rec, lam_var var)
{
    return lam_resolve_at(rec, rec->depth, var);
}

lam_value *lam_resolve_vars(lam_recorder *rec, size_t count, const lam_var *vars)
{
    lam_graph *g = lam_current_graph(rec);
    if (count && !vars) lam_graph_fail(g, LAM_ERR_ARGUMENT, "a list of values is NULL");
    if (count > INT32_MAX / 4) lam_graph_fail(g, LAM_ERR_LIMIT, "a list has too many values");
    lam_value *values = g->status == LAM_OK ? lam_graph_take_values(g, count) : NULL;
    for (size_t i = 0; values && i < count; i++)
        if ((values[i] = lam_resolve_var(rec, vars[i])) == LAM_NO_VALUE) return NULL;
    return values;
}

lam_value lam_record_node(lam_recorder *rec, const lam_node *node, bool checks)
{
    lam_graph *g = lam_current_graph(rec);
    lam_value *results = lam_graph_take_values(g, node->n_results + lam_result_count(node->op) + 1);
    if (!results || g->status != LAM_OK) return LAM_NO_VALUE;
    g->origin = (lam_origin){.op = &node->op->about,
                             .checks = checks,
                             .checks_gradient = checks,
                             .location = rec->location};
    rec->has_news |= !lam_inputs_are_known(g, node);
    lam_admit_node(rec, node);
    lam_record(g, node, results);
    if (g->status != LAM_OK) lam_blame_node(rec->arena.ctx, g->n_nodes, node->op, rec->location);
    return results[0];
}

/* The public functions for printing from a program. */
#include <string.h>

#include "api/recorder.h"
#include "core/context.h"
#include "core/format.h"
#include "ops/debug.h"

/* A step has room for one more operand, which a guard may need. */
enum { MOST_VALUES = LAM_LOOP_MAX_OPERANDS - 1 };

void lam_set_print_handler(lam_context *ctx, lam_print_handler *handler, void *user)
{
    if (!ctx) return;
    ctx->print_handler = handler;
    ctx->print_user = user;
}

static void check_format(lam_graph *g, const char *format, size_t count)
{
    lam_format_reader reader = {.rest = format};
    while (g->status == LAM_OK) {
        const lam_format_piece piece = lam_read_format(&reader);
        if (piece.kind == LAM_FORMAT_END) return;
        if (piece.kind == LAM_FORMAT_MALFORMED)
            lam_graph_fail(g, LAM_ERR_ARGUMENT,
                           "lam_debug_print: the format has no field such as {} or {2} at byte "
                           "%td; write a plain brace twice",
                           reader.rest - format);
        if (piece.kind == LAM_FORMAT_FIELD && piece.value >= count)
            lam_graph_fail(g, LAM_ERR_ARGUMENT,
                           "lam_debug_print: the format asks for value %zu, but there are %zu",
                           piece.value, count);
    }
}

/* A copy in the graph's arena; or NULL. */
static const char *keep_format(lam_graph *g, const char *format, size_t count)
{
    if (!format) {
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_debug_print: the format is NULL");
        return NULL;
    }
    check_format(g, format, count);
    const size_t size = strlen(format) + 1;
    char *copy = g->status == LAM_OK ? lam_graph_take(g, size, 1) : NULL;
    return copy ? memcpy(copy, format, size) : NULL;
}

void lam_debug_print(lam_graph *g, const char *format, size_t count, const lam_var *values)
{
    lam_recorder *rec = lam_recording(g);
    if (!rec) return;
    g = lam_current_graph(rec);
    if (count > MOST_VALUES)
        lam_graph_fail(g, LAM_ERR_LIMIT, "lam_debug_print: it takes at most %d values, not %zu",
                       MOST_VALUES, count);
    const lam_print_attrs attrs = {.format = keep_format(g, format, count)};
    const lam_value *inputs = lam_resolve_vars(rec, count, values);
    if (inputs)
        lam_record_node(rec, &(lam_node){&lam_print_primitive, inputs, count, .attrs = &attrs},
                        false);
    lam_finish_call(rec);
}

/* The text of a graph. Values are numbered once for the whole text, bodies included. */
#include "graph/print.h"

#include <inttypes.h>
#include <stdarg.h>

#include "core/arith.h"
#include "graph/bodies.h"
#include "graph/relation.h"
#include "graph/schema.h"

struct lam_printer {
    FILE *stream;
    lam_arena arena;
    int64_t n_named; /* values so far */
    int depth;
    bool has_attrs; /* the current node has printed one */
};

/* One graph or body that is being printed. The arrays go by value. */
typedef struct scope {
    const lam_graph *g;
    int64_t *names;
    bool *is_read;
} scope;

void lam_print_attr(lam_printer *p, const char *format, ...)
{
    fputs(p->has_attrs ? ", " : "[", p->stream);
    p->has_attrs = true;
    va_list args;
    va_start(args, format);
    vfprintf(p->stream, format, args);
    va_end(args);
}

void lam_print_more(lam_printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(p->stream, format, args);
    va_end(args);
}

void lam_print_scalar(lam_printer *p, const char *name, lam_scalar scalar, double preset)
{
    if (scalar.argument)
        lam_print_attr(p, "%s=argument %" PRId64, name, scalar.argument - 1);
    else if (scalar.value != preset)
        lam_print_attr(p, "%s=%g", name, scalar.value);
}

/* Prints nothing for a parameter that has its default. */
static void print_param(lam_printer *p, const lam_param_info *param, const lam_attr *attr)
{
    switch (param->kind) {
    case LAM_PARAM_BOOL:
        if (!attr->integer != !param->preset.integer)
            lam_print_attr(p, "%s=%s", param->name, attr->integer ? "true" : "false");
        break;
    case LAM_PARAM_INTEGER:
        if (attr->integer != param->preset.integer)
            lam_print_attr(p, "%s=%" PRId64, param->name, attr->integer);
        break;
    case LAM_PARAM_REAL: lam_print_scalar(p, param->name, attr->scalar, param->preset.real); break;
    case LAM_PARAM_TEXT: lam_print_attr(p, "%s=\"%s\"", param->name, attr->text); break;
    case LAM_PARAM_LIST:
        if (!attr->list.items) break;
        lam_print_attr(p, "%s=(", param->name);
        for (size_t i = 0; i < attr->list.count; i++)
            lam_print_more(p, "%s%" PRId64, i ? ", " : "", attr->list.items[i]);
        lam_print_more(p, ")");
        break;
    }
}

/* Prints the numbers and the text among a row's own attributes, but for a single one that is 0. The
 * rest of the node's line shows its types and its bodies. */
static void print_field(lam_printer *p, const lam_graph *g, const lam_node *node,
                        const lam_field *field)
{
    const void *first = lam_field_item(node, field, 0);
    if (field->kind == LAM_FIELD_SCALAR)
        lam_print_scalar(p, field->name, *(const lam_scalar *)first, 0);
    if (field->kind == LAM_FIELD_DOUBLE)
        lam_print_scalar(p, field->name, (lam_scalar){*(const double *)first, 0}, 0);
    if (field->kind == LAM_FIELD_TEXT && **(const char *const *)first)
        lam_print_attr(p, "%s=\"%s\"", field->name, *(const char *const *)first);
    if (field->kind != LAM_FIELD_INTEGER) return;

    const int64_t value = lam_field_integer(node, field, 0);
    if (field->count > 1) {
        lam_print_attr(p, "%s=(", field->name);
        for (int i = 0; i < lam_field_length(g, node, field); i++)
            lam_print_more(p, "%s%" PRId64, i ? ", " : "", lam_field_integer(node, field, i));
        lam_print_more(p, ")");
    } else if (field->name_of) {
        lam_print_attr(p, "%s=%s", field->name, field->name_of(value));
    } else if (value) {
        lam_print_attr(p, "%s=%" PRId64, field->name, value);
    }
}

static void print_attrs(lam_printer *p, const lam_graph *g, const lam_node *node)
{
    const lam_rules *op = node->op;
    p->has_attrs = false;
    if (op->print)
        op->print(p, g, node);
    else if (op->schema)
        for (size_t i = 0; i < op->schema->n_fields; i++)
            print_field(p, g, node, &op->schema->fields[i]);
    else
        for (size_t i = 0; i < op->about.n_params; i++)
            print_param(p, &op->about.params[i], lam_attr_at(node, (int)i));
    if (p->has_attrs) fputc(']', p->stream);
}

static void print_type(const lam_printer *p, const lam_value_info *value)
{
    fprintf(p->stream, "%s%s%s", value->is_weak ? "weak " : "", lam_type_phrase(value->type).text,
            value->site == LAM_ON_GPU ? " on the GPU" : "");
}

static void print_definition(lam_printer *p, const scope *s, lam_value value)
{
    fprintf(p->stream, "%%%" PRId64, s->names[value] = p->n_named++);
}

static void print_uses(const lam_printer *p, const scope *s, const lam_value *values, size_t count)
{
    while (count && values[count - 1] == LAM_NO_VALUE) count--;
    for (size_t i = 0; i < count; i++) {
        if (i) fputs(", ", p->stream);
        if (values[i] == LAM_NO_VALUE)
            fputc('_', p->stream);
        else
            fprintf(p->stream, "%%%" PRId64, s->names[values[i]]);
    }
}

static void indent(const lam_printer *p)
{
    fprintf(p->stream, "%*s", 2 * p->depth, "");
}

static bool is_shown(const scope *s, const lam_node *node, int32_t result)
{
    return node->n_results == 1 || s->is_read[node->output + result];
}

/* Names the user's operation, if the node is only a part of it or of its gradient. */
static void print_origin(const lam_printer *p, const lam_node *node)
{
    const lam_origin *origin = &node->origin;
    if (origin->op && (origin->is_gradient || origin->op != &node->op->about))
        fprintf(p->stream, "  # %s%s", origin->is_gradient ? "gradient of " : "", origin->op->name);
}

static bool print_graph(lam_printer *p, const lam_graph *g, const char *keyword);

static bool shares_an_earlier_body(const lam_graph *g, const lam_node *node, int index)
{
    for (const lam_node *earlier = g->nodes; earlier < node; earlier++)
        if (earlier->op == node->op && lam_body_of(earlier, index) == lam_body_of(node, index))
            return true;
    return false;
}

static bool print_node(lam_printer *p, const scope *s, const lam_node *node)
{
    indent(p);
    for (int32_t i = 0; i < node->n_results; i++) {
        if (is_shown(s, node, i))
            print_definition(p, s, node->output + i);
        else
            fputc('_', p->stream);
        fputs(i + 1 < node->n_results ? ", " : " = ", p->stream);
    }
    fputs(node->op->about.name, p->stream);
    print_attrs(p, s->g, node);
    fputc('(', p->stream);
    print_uses(p, s, node->inputs, node->n_inputs);
    fputc(')', p->stream);
    for (int32_t i = 0, n_shown = 0; i < node->n_results; i++) {
        if (!is_shown(s, node, i)) continue;
        fputs(n_shown++ ? ", " : " : ", p->stream);
        print_type(p, &s->g->values[node->output + i]);
    }
    print_origin(p, node);
    fputc('\n', p->stream);

    bool ok = true;
    p->depth++;
    for (int i = 0; ok && lam_body_of(node, i); i++) {
        if (!shares_an_earlier_body(s->g, node, i)) {
            ok = print_graph(p, lam_body_of(node, i), "body");
            continue;
        }
        indent(p);
        fputs("body as above\n", p->stream);
    }
    p->depth--;
    return ok;
}

static void find_reads(const scope *s)
{
    const lam_graph *g = s->g;
    for (int32_t i = 0; i < g->n_outputs; i++) s->is_read[g->outputs[i]] = true;
    for (const lam_node *node = g->nodes; node < LAM_END(g->nodes, g->n_nodes); node++)
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i] != LAM_NO_VALUE) s->is_read[node->inputs[i]] = true;
}

/* Returns false when out of memory. */
static bool print_graph(lam_printer *p, const lam_graph *g, const char *keyword)
{
    const scope s = {g, lam_arena_take(&p->arena, g->n_values, sizeof *s.names),
                     lam_arena_take(&p->arena, g->n_values, sizeof *s.is_read)};
    if (!s.names || !s.is_read) return false;
    find_reads(&s);

    indent(p);
    fprintf(p->stream, "%s(", keyword);
    for (int32_t i = 0; i < g->n_inputs; i++) {
        if (i) fputs(", ", p->stream);
        print_definition(p, &s, g->inputs[i]);
        fputs(": ", p->stream);
        print_type(p, &g->values[g->inputs[i]]);
    }
    fputs(") {\n", p->stream);

    p->depth++;
    for (int32_t n = 0; n < g->n_nodes; n++)
        if (!print_node(p, &s, &g->nodes[n])) return false;
    indent(p);
    fputs(g->n_outputs ? "return " : "return", p->stream);
    print_uses(p, &s, g->outputs, g->n_outputs);
    fputc('\n', p->stream);
    p->depth--;
    indent(p);
    fputs("}\n", p->stream);
    return true;
}

lam_status lam_print_graph(lam_context *ctx, const lam_graph *g, FILE *stream)
{
    lam_printer p = {stream, .arena = {.ctx = ctx}};
    const bool ok = print_graph(&p, g, "graph");
    lam_arena_free(&p.arena);
    return ok ? LAM_OK : LAM_ERR_NOMEM;
}

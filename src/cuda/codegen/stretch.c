/* Source for a stretch of scalar code: a statement for each node, whose number N is sN. */
#include "cuda/codegen/statements.h"

typedef struct stretch_writer {
    const lam_writer *w;
    const lam_unrolled *code;
    const lam_stretch *stretch;
} stretch_writer;

static void write_entry(const lam_writer *w, int32_t value, int32_t lane)
{
    fprintf(w->out, "*(");
    lam_write_address(w, (lam_tile_view){.value = value, .at = lane});
    fprintf(w->out, ")");
}

/* A constant goes by its bits, which are the same in every locale. */
static void write_operand(const stretch_writer *s, lam_ref x)
{
    const lam_scalar_node *node = &s->code->nodes[x];
    const union {
        double number;
        long long bits;
    } wide = {node->number};
    const union {
        float number;
        int bits;
    } narrow = {(float)node->number};
    if (node->op != LAM_S_CONSTANT)
        fprintf(s->w->out, "s%d", x);
    else
        fprintf(s->w->out, "lane_from_bits(%#llx)",
                s->w->region->dtype == LAM_FLOAT32 ? (unsigned)narrow.bits : wide.bits);
}

/* In the form, the capitals A to D stand for the node's arguments. */
static void write_form(const stretch_writer *s, const lam_scalar_node *node, const char *form)
{
    for (; *form; form++) {
        if (*form >= 'A' && *form <= 'D')
            write_operand(s, node->args[*form - 'A']);
        else
            fputc(*form, s->w->out);
    }
}

static const char *form_of(const lam_scalar_node *node)
{
    static const char *const selects[] = {
        [LAM_IS_EQUAL] = "A == B ? C : D",   [LAM_IS_UNORDERED] = "isnan(A) || isnan(B) ? C : D",
        [LAM_IS_UNEQUAL] = "A != B ? C : D", [LAM_IS_LESS] = "A < B ? C : D",
        [LAM_IS_AT_MOST] = "A <= B ? C : D",
    };
    static const char *const forms[] = {
        [LAM_S_ADD] = "A + B",
        [LAM_S_SUBTRACT] = "A - B",
        [LAM_S_MULTIPLY] = "lane_rounded_product(A, B)",
        [LAM_S_DIVIDE] = "A / B",
        [LAM_S_LARGER] = "lane_max(A, B)",
        [LAM_S_SMALLER] = "lane_min(A, B)",
        [LAM_S_CLEAR] = "lane_abs(B)",
        [LAM_S_FLIP] = "-A",
        [LAM_S_SQRT] = "lane_sqrt(A)",
        [LAM_S_FMA] = "fma(A, B, C)",
        [LAM_S_FNMA] = "fma(-A, B, C)",
    };
    return node->op == LAM_S_SELECT ? selects[node->detail] : forms[node->op];
}

/* The cosine of the same number as a sine, or the reverse; or 0. */
static lam_ref partner_of(const stretch_writer *s, const lam_scalar_node *node)
{
    if (node->op != LAM_S_CALL || (node->detail != LAM_FN_SIN && node->detail != LAM_FN_COS))
        return 0;
    for (lam_ref x = s->stretch->first; x < s->stretch->end; x++) {
        const lam_scalar_node *other = &s->code->nodes[x];
        if (other->op == LAM_S_CALL && other->detail == LAM_FN_SIN + LAM_FN_COS - node->detail &&
            other->args[0] == node->args[0] && s->code->is_live[x])
            return x;
    }
    return 0;
}

/* They share the reduction of their argument. */
static void write_sine_and_cosine(const stretch_writer *s, lam_ref x, lam_ref partner)
{
    const lam_scalar_node *node = &s->code->nodes[x];
    const lam_ref sine = node->detail == LAM_FN_SIN ? x : partner, cosine = x + partner - sine;
    fprintf(s->w->out, "        lane s%d, s%d; ", sine, cosine);
    write_form(s, node, "sincos(A, ");
    fprintf(s->w->out, "&s%d, &s%d);\n", sine, cosine);
}

static void write_node(const stretch_writer *s, lam_ref x)
{
    const lam_scalar_node *node = &s->code->nodes[x];
    fprintf(s->w->out, "        const lane s%d = ", x);
    if (node->op == LAM_S_INPUT) {
        write_entry(s->w, node->value, node->detail);
    } else if (node->op == LAM_S_ARGUMENT) {
        lam_write_scalar(s->w, node->detail, 0);
    } else if (node->op == LAM_S_CALL) {
        fprintf(s->w->out, "entry_of<%d>", node->detail);
        write_form(s, node, node->args[1] ? "(A, B, 0)" : "(A, 0, 0)");
    } else if (node->op == LAM_S_DIVIDE && s->w->shape->divides_quickly) {
        write_form(s, node, "lane_divide(A, B)");
    } else {
        write_form(s, node, form_of(node));
    }
    fprintf(s->w->out, ";\n");
}

void lam_write_stretch(const lam_writer *w, const lam_stretch *stretch)
{
    const stretch_writer s = {w, &w->region->known->unrolled, stretch};
    for (lam_ref x = stretch->first; x < stretch->end; x++) {
        if (!s.code->is_live[x] || s.code->nodes[x].op == LAM_S_CONSTANT) continue;
        const lam_ref partner = partner_of(&s, &s.code->nodes[x]);
        if (!partner) write_node(&s, x);
        if (partner > x) write_sine_and_cosine(&s, x, partner);
    }
    for (int32_t i = 0; i < stretch->n_outputs; i++) {
        fprintf(w->out, "        ");
        write_entry(w, stretch->outputs[i].value, stretch->outputs[i].lane);
        fprintf(w->out, " = ");
        write_operand(&s, stretch->outputs[i].node);
        fprintf(w->out, ";\n");
    }
}

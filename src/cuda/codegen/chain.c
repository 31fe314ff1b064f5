/* Source for a chain: lane_map and lane_sum, for several instructions in one loop. Entry (i, j) of
 * value N, in each of its layers l, is eN[l]. */
#include "cuda/codegen/statements.h"

typedef struct chain {
    const lam_writer *w;
    const lam_instruction *head, *end;
} chain;

static bool is_made_in(const chain *c, lam_tile_view view)
{
    const lam_region *region = c->w->region;
    return region->instructions + region->values[view.value].made_at >= c->head;
}

/* The compiler cannot tell that the loop's stores leave these alone. */
static bool is_fixed(const chain *c, lam_tile_view view)
{
    return view.value != LAM_NONE && !is_made_in(c, view) && !view.layer_step && !view.row_step &&
           !view.col_step;
}

static void write_entry(const lam_writer *w, lam_tile_view view)
{
    fprintf(w->out, "(");
    lam_write_address(w, view);
    fprintf(w->out, ")[i * %d + j * %d", view.row_step, view.col_step);
    fprintf(w->out, view.layer_step ? " + l * %d]" : "]", view.layer_step);
}

static void write_arg(const chain *c, const lam_instruction *in, int arg)
{
    const lam_tile_view view = in->args[arg];
    if (view.value == LAM_NONE)
        fprintf(c->w->out, "0");
    else if (is_made_in(c, view))
        fprintf(c->w->out, "e%d[%s]", view.value, view.layer_step ? "l" : "0");
    else if (is_fixed(c, view))
        fprintf(c->w->out, "f%d_%d", (int)(in - c->head), arg);
    else
        write_entry(c->w, view);
}

static void write_map(const chain *c, const lam_instruction *in)
{
    FILE *out = c->w->out;
    if (in->detail == LAM_FN_NUMBER) {
        lam_write_scalar(c->w, in->alpha, 1);
    } else if (in->detail == LAM_FN_COLUMN) {
        fprintf(out, "lane_of(j)");
    } else if (in->detail == LAM_FN_TRIANGLE) {
        fprintf(out, "is_in_triangle(%u, i, j) ? ", in->options);
        write_arg(c, in, 0);
        fprintf(out, " : ");
        write_arg(c, in, 1);
    } else if (in->detail == LAM_FN_DIVIDE && c->w->shape->divides_quickly) {
        fprintf(out, "lane_divide(");
        write_arg(c, in, 0);
        fprintf(out, ", ");
        write_arg(c, in, 1);
        fprintf(out, ")");
    } else {
        fprintf(out, "entry_of<%d>(", in->detail);
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++) {
            write_arg(c, in, arg);
            fprintf(out, arg + 1 < LAM_REGION_MAX_ARGS ? ", " : ")");
        }
    }
}

static void write_layer_loop(const chain *c, int32_t layers)
{
    fprintf(c->w->out, "%s for (int l = 0; l < %d; l++) ",
            layers > LAM_MOST_CHAINED_LAYERS ? "UNROLL_SUM" : "UNROLL", layers);
}

static void write_term(const chain *c, const lam_instruction *in)
{
    write_arg(c, in, 0);
    if (in->options & LAM_DO_MULTIPLY) fprintf(c->w->out, " * "), write_arg(c, in, 1);
}

/* Leaves the sum in x. */
static void write_sum(const chain *c, const lam_instruction *in)
{
    FILE *out = c->w->out;
    fprintf(out, "x = -0.0f; ");
    write_layer_loop(c, in->layers);
    fprintf(out, "x += ");
    write_term(c, in);
    fprintf(out, "; x *= ");
    lam_write_scalar(c->w, in->alpha, 1);
    if (!(in->options & LAM_DO_ADD)) return;
    fprintf(out, "; x += ");
    lam_write_scalar(c->w, in->beta, 0);
    fprintf(out, " * ");
    write_arg(c, in, 2);
}

static void write_fold(const chain *c, const lam_instruction *in)
{
    fprintf(c->w->out, "                ");
    write_layer_loop(c, in->layers);
    fprintf(c->w->out, "terms%d += ", in->detail);
    write_term(c, in);
    fprintf(c->w->out, ";\n");
}

static void write_link(const chain *c, const lam_instruction *in)
{
    FILE *out = c->w->out;
    const lam_tile_view made = in->results[0];
    const int32_t layers = in->opcode == LAM_OP_SUM ? 1 : in->layers;
    fprintf(out, "                ");
    if (in + 1 < c->end) fprintf(out, "lane e%d[%d]; ", made.value, layers);
    if (layers > 1) write_layer_loop(c, layers);
    fprintf(out, "{ lane ");
    if (in->opcode == LAM_OP_SUM)
        write_sum(c, in);
    else
        fprintf(out, "x = "), write_map(c, in);
    if (in + 1 < c->end) fprintf(out, "; e%d[l] = x", made.value);
    if (!c->w->region->values[made.value].in_registers)
        fprintf(out, "; "), write_entry(c->w, made), fprintf(out, " = x");
    fprintf(out, "; }\n");
}

void lam_write_chain(const lam_writer *w, const lam_instruction *head, const lam_instruction *end)
{
    const chain c = {w, head, end};
    FILE *out = w->out;
    int part = 0;
    fprintf(out, "        {\n");
    for (const lam_instruction *in = head; in < end; in++) {
        part |= (int)in->part;
        if (lam_folds(in)) fprintf(out, "            lane terms%d = 0;\n", in->detail);
        for (int arg = 0; arg < LAM_REGION_MAX_ARGS; arg++) {
            if (!is_fixed(&c, in->args[arg])) continue;
            fprintf(out, "            const lane f%d_%d = *(", (int)(in - head), arg);
            lam_write_address(w, in->args[arg]);
            fprintf(out, ");\n");
        }
    }
    const lam_tile_view walked = *lam_main_view(end - 1);
    const bool by_block = head->section == LAM_COMMON;
    fprintf(out, "            FOR_PART%si, j, matrix_of(nullptr, %d, %d, %d, %d), %d) {\n",
            by_block ? "_BY(threadIdx.x, THREADS, " : "(", walked.rows, walked.cols,
            walked.row_step, walked.col_step, part);
    for (const lam_instruction *in = head; in < end; in++)
        (lam_folds(in) ? write_fold : write_link)(&c, in);
    fprintf(out, "            }\n");
    for (const lam_instruction *in = head; in < end; in++)
        if (lam_folds(in))
            fprintf(out, "            batch_sum%d.add_own(g, terms%d);\n", in->detail, in->detail);
    fprintf(out, "            %s;\n        }\n", by_block ? "__syncthreads()" : "team_sync()");
}

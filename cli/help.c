/* Prints --help, from the operation table. */
#include "help.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "settings.h"

enum { DESCRIPTION_COLUMN = 23 };

void print_overview(FILE *stream)
{
    fputs("Usage: lamina OPERATION [TEXT] INPUT.npy... [OPTION]... [-o OUTPUT.npy]...\n"
          "       lamina bench gemm [OPTION]...\n"
          "       lamina info [OPTION]...\n"
          "       lamina --version\n"
          "\n"
          "Batched linear algebra and tensor contraction on NumPy's .npy files. Without -o, the\n"
          "result is printed. 'lamina OPERATION --help' lists an operation's parameters.\n"
          "\n"
          "Operations:\n",
          stream);
    const lam_op *op;
    for (size_t i = 0; (op = lam_op_at(i)); i++)
        fprintf(stream, "  %-*s %s\n", DESCRIPTION_COLUMN - 3, op->name, op->summary);
    fprintf(stream, "\n%s", settings_help);
    fputs("\nExamples:\n"
          "  lamina einsum 'bij,bjk->bik' a.npy b.npy -o c.npy\n"
          "  lamina potrf a.npy -o - | lamina sumlogdiag -\n",
          stream);
}

static void print_placeholder(const char *before, const char *name, const char *after)
{
    fputs(before, stdout);
    for (; *name; name++) putchar(toupper((unsigned char)*name));
    fputs(after, stdout);
}

static void print_usage(const lam_op *op)
{
    printf("Usage: lamina %s", op->name);
    for (size_t i = 0; i < op->n_params; i++)
        if (op->params[i].kind == LAM_PARAM_TEXT) print_placeholder(" ", op->params[i].name, "");

    size_t named = 0;
    for (; op->input_names[named]; named++) {
        bool required = named < op->min_inputs;
        print_placeholder(required ? " " : " [", op->input_names[named],
                          required ? ".npy" : ".npy]");
    }
    printf("%s [OPTION]... [", named < op->max_inputs ? "..." : "");
    for (size_t i = 0; i < op->n_outputs; i++) printf("%s-o OUTPUT.npy", i ? " " : "");
    puts("]");
}

static void print_default(const lam_param_info *param)
{
    const lam_param *preset = &param->preset;
    printf("%s; default: ", param->summary);
    switch (param->kind) {
    case LAM_PARAM_BOOL: fputs(preset->integer ? "on" : "off", stdout); break;
    case LAM_PARAM_INTEGER: printf("%" PRId64, preset->integer); break;
    case LAM_PARAM_REAL: printf("%g", preset->real); break;
    default:
        if (preset->list.count == 0) fputs(preset->list.items ? "empty" : "not given", stdout);
        for (size_t i = 0; i < preset->list.count; i++)
            printf("%s%" PRId64, i ? "," : "", preset->list.items[i]);
    }
}

static void print_parameter(const lam_param_info *param)
{
    static const char *const placeholders[] = {[LAM_PARAM_BOOL] = "",
                                               [LAM_PARAM_INTEGER] = " N",
                                               [LAM_PARAM_REAL] = " X",
                                               [LAM_PARAM_LIST] = " N,N,..."};
    int column = printf("  --%s", param->kind == LAM_PARAM_BOOL ? "[no-]" : "");
    for (const char *letter = param->name; *letter; letter++, column++)
        putchar(*letter == '_' ? '-' : *letter);
    column += printf("%s", placeholders[param->kind]);
    printf("%*s", column < DESCRIPTION_COLUMN ? DESCRIPTION_COLUMN - column : 1, "");
    print_default(param);
    putchar('\n');
}

/* An example's operands, where the row's required inputs and the defaults would not make one. */
static const struct {
    const char *op, *operands;
} examples[] = {
    {"astype", "float32 x.npy"},
    {"broadcast_to", "x.npy --shape 10,3,3"},
    {"concatenate", "a.npy b.npy --axis -1"},
    {"conv2d", "images.npy filters.npy --stride 2 --padding 1"},
    {"einsum", "'bij,bjk->bik' a.npy b.npy"},
    {"einsum_labels", "a.npy b.npy --labels 0,1,1,2 --out-labels 0,2"},
    {"matrix_power", "a.npy --exponent 3"},
    {"moveaxis", "x.npy --source 0 --destination -1"},
    {"repeat", "x.npy --repeats 2"},
    {"index", "a.npy rows.npy columns.npy"},
    {"matrix_norm", "fro a.npy"},
    {"reshape", "x.npy --shape -1,3"},
    {"roll", "x.npy --shift 1 --axis 0"},
    {"select", "x.npy --index -1"},
    {"slice", "x.npy --start 1 --step 2"},
    {"slice_set", "x.npy values.npy --axes 0 --start 0 --stop 2 --step 1"},
    {"stack", "a.npy b.npy"},
    {"sum", "x.npy --axis 0"},
    {"tile", "x.npy --repetitions 2,1"},
};

static void print_example(const lam_op *op)
{
    printf("\nExample:\n  lamina %s", op->name);
    size_t found = 0;
    while (found < COUNT_OF(examples) && strcmp(examples[found].op, op->name) != 0) found++;
    if (found < COUNT_OF(examples))
        printf(" %s", examples[found].operands);
    else
        for (size_t i = 0; i < op->min_inputs; i++) printf(" %s.npy", op->input_names[i]);

    if (op->n_outputs == 1)
        fputs(" -o out.npy", stdout);
    else
        for (size_t i = 1; i <= op->n_outputs; i++) printf(" -o out%zu.npy", i);
    putchar('\n');
}

static bool takes_indices(const lam_op *op)
{
    for (size_t i = 0; op->input_names[i]; i++)
        if (strcmp(op->input_names[i], "indices") == 0) return true;
    return false;
}

void print_operation_help(const lam_op *op)
{
    print_usage(op);
    printf("\n%s\n\nOptions:\n", op->summary);
    for (size_t i = 0; i < op->n_params; i++)
        if (op->params[i].kind != LAM_PARAM_TEXT) print_parameter(&op->params[i]);
    if (op->failure)
        printf("  --no-check           give NaN, not an error, for a matrix that fails\n");
    if (takes_indices(op))
        puts("  --no-check           an index out of range is no error: it reads NaN or 0, and "
             "updates nothing");
    puts("  -o, --output FILE    write a result instead of printing it; - is standard output");
    printf("\n%s", settings_help);
    print_example(op);
}

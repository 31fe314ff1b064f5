/* Prints the operation table as entries. */
#include <inttypes.h>
#include <lamina/lamina.h>
#include <stdio.h>

static void print_parameter(const lam_param_info *param)
{
    const lam_param *preset = &param->preset;
    switch (param->kind) {
    case LAM_PARAM_BOOL: printf("bool %s = %" PRId64, param->name, preset->integer); break;
    case LAM_PARAM_INTEGER: printf("integer %s = %" PRId64, param->name, preset->integer); break;
    case LAM_PARAM_REAL: printf("real %s = %.17g", param->name, preset->real); break;
    case LAM_PARAM_TEXT: printf("text %s", param->name); break;
    case LAM_PARAM_LIST:
        printf("list %s = %s", param->name, preset->list.items ? "items" : "left out");
        for (size_t i = 0; preset->list.items && i < preset->list.count; i++)
            printf(" %" PRId64, preset->list.items[i]);
    }
}

static void print_operation(const lam_op *op)
{
    printf("%s: inputs %zu to %zu, results %zu%s\n", op->name, op->min_inputs, op->max_inputs,
           op->n_outputs, op->failure ? ", info codes" : "");
    for (size_t i = 0; i < op->n_params; i++) {
        printf("%s parameter %zu: ", op->name, i);
        print_parameter(&op->params[i]);
        putchar('\n');
    }
}

int main(void)
{
    for (size_t i = 0; lam_op_at(i); i++) print_operation(lam_op_at(i));

    /* Those that only a graph can hold cannot be listed. */
    const char *names[] = {"eye",       "general_matrix", "householder_qr",
                           "identity",  "lu_with_order",  "stop_gradient",
                           "to_device", "to_host",        NULL};
    for (const char **name = names; *name; name++)
        if (lam_graph_op_find(*name)) print_operation(lam_graph_op_find(*name));
    return 0;
}

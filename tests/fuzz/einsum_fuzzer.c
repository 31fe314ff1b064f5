/* Any text as an equation. The operands' shapes follow from its letters, so that a sound equation
 * goes on to be planned and run. On ones, each entry of the result counts its terms. */
#include <ctype.h>
#include <string.h>

#include "fuzz.h"

enum { MOST_OPERANDS = 16 };

static double one = 1;

static int extent_of(char label)
{
    return 1 + label % 3;
}

/* Each "..." stands for `batch_rank` axes. Gives the count of operands. */
static size_t guess_operands(const char *equation, int batch_rank, lam_tensor *operands)
{
    lam_tensor *t = operands;
    *t = (lam_tensor){.data = &one, .dtype = LAM_FLOAT64};
    for (const char *c = equation; *c && *c != '-'; c++) {
        if (*c == ',' && t + 1 < operands + MOST_OPERANDS)
            *++t = (lam_tensor){.data = &one, .dtype = LAM_FLOAT64};
        const bool is_ellipsis = strncmp(c, "...", 3) == 0;
        for (int n = is_ellipsis ? batch_rank : isalpha((unsigned char)*c) != 0; n > 0; n--)
            if (t->rank < LAM_MAX_RANK) t->shape[t->rank++] = is_ellipsis ? 2 : extent_of(*c);
    }
    return t + 1 - operands;
}

/* In all the result's entries together. */
static double count_terms(const char *equation, int batch_rank)
{
    double terms = 1;
    const char *arrow = equation + strcspn(equation, "-");
    for (const char *c = equation; c < arrow; c++) {
        if (isalpha((unsigned char)*c) && strchr(equation, *c) == c) terms *= extent_of(*c);
        if (strstr(equation, "...") == c) terms *= 1 << batch_rank;
    }
    return terms;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    choices c = {bytes, size};
    const int batch_rank = choose(&c, 3);
    char *equation = strndup((const char *)c.bytes, c.left);
    lam_tensor operands[MOST_OPERANDS], out = {0};
    const lam_tensor *inputs[MOST_OPERANDS];
    const size_t count = guess_operands(equation, batch_rank, operands);
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = &operands[i];
        is_whole &= operands[i].rank < LAM_MAX_RANK;
    }

    lam_context *ctx;
    REQUIRE(lam_context_create(NULL, &ctx) == LAM_OK);
    lam_set_threads(ctx, 1);
    const lam_param params[] = {{.real = 1}, {.text = equation}};
    const lam_call call = {lam_op_find("einsum"), inputs, count, params, 2};
    const double terms = count_terms(equation, batch_rank);
    if (lam_call_infer(ctx, &call, &out) != LAM_OK) {
        const size_t length = strlen(equation);
        const bool is_plain = length < MOST_OPERANDS && strspn(equation, "ijk,") == length;
        REQUIRE(!is_plain && lam_last_error(ctx)[0]);
    } else if (is_whole && terms < 1e5 && fill(&out)) {
        REQUIRE(lam_einsum(ctx, 1, equation, count, inputs, 0, &out, 0) == LAM_OK);
        const int64_t entries = out.rank ? out.shape[0] * out.strides[0] : 1;
        for (int64_t i = 0; i < entries; i++)
            REQUIRE(((double *)out.data)[i] * (double)entries == terms);
    }
    free(out.data);
    lam_context_destroy(ctx);
    free(equation);
    return 0;
}

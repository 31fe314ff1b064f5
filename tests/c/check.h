/* The little that the C tests need: checks that count, and a closing line. */
#ifndef LAMINA_TESTS_CHECK_H
#define LAMINA_TESTS_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lamina/lamina.h"

static int checks_passed, checks_failed;

static inline bool check(bool holds, const char *what, const char *file, int line)
{
    if (!holds) fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    *(holds ? &checks_passed : &checks_failed) += 1;
    return holds;
}

static inline bool check_status(lam_context *ctx, lam_status got, lam_status want,
                                const char *message, const char *file, int line)
{
    bool holds = got == want && strstr(lam_last_error(ctx), message);
    if (!holds) fprintf(stderr, "status %d, not %d: %s\n", got, want, lam_last_error(ctx));
    return check(holds, message, file, line);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_OK(ctx, call) check_status(ctx, call, LAM_OK, "", __FILE__, __LINE__)
#define CHECK_FAILS(ctx, call, status, message)                                                    \
    check_status(ctx, call, status, message, __FILE__, __LINE__)

/* A row-major host tensor of rank 1 or more. */
#define TENSOR(data, dtype, ...)                                                                   \
    lam_tensor_of(data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),                 \
                  (int64_t[]){__VA_ARGS__})

/* The percentage of a long list of cases to run: LAMINA_CASES, for where they are slow. */
static inline int percent_of_cases(void)
{
    const char *percent = getenv("LAMINA_CASES");
    return percent ? (int)strtol(percent, NULL, 10) : 100;
}

static inline int finish_checks(void)
{
    printf("%d passed, %d failed\n", checks_passed, checks_failed);
    return checks_failed || !checks_passed;
}

#endif

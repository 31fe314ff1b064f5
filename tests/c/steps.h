/* Reading a plan as data: the JSON that LAM_JSON gives, with an object on each line. */
#ifndef LAMINA_TESTS_STEPS_H
#define LAMINA_TESTS_STEPS_H

#include "check.h"

typedef struct plan_json {
    char json[1 << 16];
} plan_json;

static inline bool read_steps(lam_context *ctx, lam_run run, plan_json *plan)
{
    size_t length = 0;
    run.flags |= LAM_JSON;
    plan->json[0] = '\0';
    return CHECK_OK(ctx, lam_program_explain(ctx, &run, plan->json, sizeof plan->json, &length)) &&
           CHECK(length < sizeof plan->json);
}

/* A field of an object: with that value, with a list of those values, or with any value. */
#define FIELD(name, value) ANY_FIELD(name) #value
#define LIST_FIELD(name, ...) ANY_FIELD(name) "[" #__VA_ARGS__ "]"
#define ANY_FIELD(name) "\"" #name "\": "

static inline bool has_field(const char *line, const char *end, const char *field)
{
    for (const char *at = line; (at = strstr(at, field)) && at < end; at++)
        if (at[strlen(field) - 1] == ' ' || strchr(",}", at[strlen(field)])) return true;
    return false;
}

static inline int count_steps(const plan_json *plan, const char *const *fields)
{
    int count = 0;
    for (const char *line = plan->json, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *const *field = fields;
        while (*field && has_field(line, end, *field)) field++;
        count += !*field;
    }
    return count;
}

/* How many of the objects have all these fields. */
#define COUNT_STEPS(plan, ...) count_steps(plan, (const char *const[]){__VA_ARGS__, NULL})

#endif

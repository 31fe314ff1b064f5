#include "schedule/explain_json.h"

#include <inttypes.h>

static void write_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == '"' || *c == '\\')
            fprintf(out, "\\u%04x", *c);
        else
            fputc(*c, out);
    fputc('"', out);
}

/* A field that is not its object's first. NULL leaves it out. */
static void write_text(FILE *out, const char *name, const char *text)
{
    if (!text) return;
    fprintf(out, ", \"%s\": ", name);
    write_string(out, text);
}

static void write_number(FILE *out, const char *name, int64_t number)
{
    fprintf(out, ", \"%s\": %" PRId64, name, number);
}

/* The instructions from the start of one section to the start of another. */
static void write_instructions(FILE *out, const char *name, const lam_region *region,
                               lam_section first, lam_section end)
{
    fprintf(out, ", \"%s\": [", name);
    int count = 0;
    for (int32_t i = region->section_starts[first]; i < region->section_starts[end]; i++) {
        const char *instruction = lam_instruction_name(region, &region->instructions[i]);
        if (instruction) fprintf(out, "%s\"%s\"", count++ ? ", " : "", instruction);
    }
    fputc(']', out);
}

static void write_region(FILE *out, const lam_region *region)
{
    write_number(out, "batch", lam_region_batch(region));
    write_instructions(out, "instructions", region, 0, LAM_SECTIONS);
    if (!region->iterations) return;
    write_number(out, "iterations", region->iterations);
    write_instructions(out, "repeated", region, LAM_IN_LOOP, LAM_IN_LOOP + 1);
}

static void write_contraction(FILE *out, const lam_contraction *c)
{
    write_number(out, "batch", lam_axes_size(&c->batch));
    if (c->reads_c) fputs(", \"adds\": true", out);
}

static void write_origins(FILE *out, const lam_task *task)
{
    fputs(", \"origins\": [", out);
    for (int32_t i = 0; i < task->n_origins; i++) {
        const lam_origin *origin = &task->origins[i];
        fprintf(out, "%s{\"operation\": \"%s\", \"is_gradient\": %s", i ? ", " : "",
                origin->op->name, origin->is_gradient ? "true" : "false");
        write_text(out, "file", origin->location.file);
        if (origin->location.file) write_number(out, "line", origin->location.line);
        fputc('}', out);
    }
    fputc(']', out);
}

void lam_write_task_json(const lam_target *target, const lam_task *task, const lam_kernel *kernel)
{
    FILE *out = target->explanation;
    fprintf(out, "{\"kind\": \"%s\"", lam_task_kind_name(task));
    write_text(out, "device", lam_device_phrase(target->runtimes[task->device]->device).text);
    write_number(out, "depth", target->depth);
    if (kernel) write_text(out, "kernel", kernel->name);
    if (task->kind == LAM_TASK_REGION) write_region(out, task->region);
    if (task->kind == LAM_TASK_CONTRACTION) write_contraction(out, task->contraction);
    if (task->kind == LAM_TASK_LOOP && task->loop->kind != LAM_UNBOUNDED)
        write_number(out, "iterations", task->loop->length);
    if (task->kind == LAM_TASK_TRANSFER)
        write_text(out, "to", lam_device_phrase(target->runtimes[task->crossing->to]->device).text);
    write_origins(out, task);
    write_text(out, "reason", lam_advice_on(lam_task_reason(task)).cause);
    if (task->chunks.n_steps) {
        write_number(out, "chunks", task->chunks.count + 1);
        write_number(out, "chunked_steps", task->chunks.n_steps);
    }
    fputs("}\n", out);
}

void lam_write_memory_json(FILE *out, const char *device, lam_memory_use use)
{
    fputs("{\"kind\": \"memory\"", out);
    write_text(out, "device", device);
    write_number(out, "intermediates", use.intermediates);
    write_number(out, "workspace", use.workspace);
    write_number(out, "constants", use.constants);
    fputs("}\n", out);
}

/* A plan as text, written while it is being made. */
#include <inttypes.h>
#include <string.h>

#include "graph/relation.h"
#include "schedule/explain_json.h"

static lam_phrase size_phrase(int64_t bytes)
{
    static const char *const units[] = {"kB", "MB", "GB"};
    lam_phrase phrase;
    double size = (double)bytes / 1e3;
    size_t unit = 0;
    for (; size >= 1e3 && unit + 1 < LAM_COUNT(units); unit++) size /= 1e3;
    if (bytes < 1000)
        snprintf(phrase.text, sizeof phrase.text, "%" PRId64 " B", bytes);
    else
        snprintf(phrase.text, sizeof phrase.text, "%.1f %s", size, units[unit]);
    return phrase;
}

static void write_copy(FILE *out, const lam_copy *copy)
{
    fprintf(out, "%" PRId64 " %s", lam_axes_size(&copy->axes), lam_dtype_name(copy->from));
    if (copy->from != copy->to) fprintf(out, " to %s", lam_dtype_name(copy->to));
}

static void write_contraction(FILE *out, const lam_contraction *c)
{
    const int64_t m = lam_axes_size(&c->m), n = lam_axes_size(&c->n), k = lam_axes_size(&c->k);
    fprintf(out, "%s, m=%" PRId64 " n=%" PRId64 " k=%" PRId64, lam_dtype_name(c->dtype[LAM_C]), m,
            n, k);
    if (c->batch.count) fprintf(out, ", batch %" PRId64, lam_axes_size(&c->batch));
    if (c->reads_c) fprintf(out, ", adding");
    if (c->has_bias) fprintf(out, ", with a bias");
    for (int side = LAM_A; side <= LAM_B - c->b_is_one; side++)
        if (lam_widens(c->dtype[side], c->dtype[LAM_C]))
            fprintf(out, ", widening %s to float64", lam_dtype_name(c->dtype[side]));
}

static void write_region(FILE *out, const lam_region *region)
{
    fprintf(out, "%s, batch %" PRId64 ":", lam_dtype_name(region->dtype), lam_region_batch(region));
    int count = 0;
    for (lam_section section = 0; section < LAM_SECTIONS; section++) {
        const bool loops = section == LAM_IN_LOOP && region->iterations;
        if (loops)
            fprintf(out, " (%s%" PRId64 " times:", region->stops ? "up to " : "",
                    region->iterations),
                count++;
        for (int32_t i = region->section_starts[section]; i < region->section_starts[section + 1];
             i++)
            if (lam_instruction_name(region, &region->instructions[i]))
                fprintf(out, " %s", lam_instruction_name(region, &region->instructions[i])),
                    count++;
        if (loops) fputc(')', out);
    }
    if (count == 0) fprintf(out, " a number");
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The least of the task's lines in that file that is past `line`, or INT64_MAX. */
static int64_t next_line(const lam_task *task, const char *file, int64_t line)
{
    int64_t next = INT64_MAX;
    for (int32_t i = 0; i < task->n_origins; i++) {
        const lam_location at = task->origins[i].location;
        if (at.file && at.line > line && strcmp(at.file, file) == 0) next = lam_min(next, at.line);
    }
    return next;
}

static bool is_first_of_its_file(const lam_task *task, int32_t index)
{
    const char *file = task->origins[index].location.file;
    for (int32_t i = 0; file && i < index; i++) {
        const char *earlier = task->origins[i].location.file;
        if (earlier && strcmp(earlier, file) == 0) return false;
    }
    return file != NULL;
}

/* "from model.py:12, 13, 15", on a line for each file. */
static void write_locations(FILE *out, int indent, const lam_task *task)
{
    for (int32_t i = 0; i < task->n_origins; i++) {
        if (!is_first_of_its_file(task, i)) continue;
        const char *file = task->origins[i].location.file;
        int64_t line = next_line(task, file, INT64_MIN);
        fprintf(out, "%*sfrom %s:%" PRId64, indent, "", base_name(file), line);
        while ((line = next_line(task, file, line)) != INT64_MAX) fprintf(out, ", %" PRId64, line);
        fputc('\n', out);
    }
}

static void write_origins(FILE *out, const lam_task *task)
{
    for (int32_t i = 0; i < task->n_origins; i++) {
        const lam_origin *origin = &task->origins[i];
        bool is_new = true;
        for (const lam_origin *earlier = task->origins; earlier < origin; earlier++)
            is_new &= earlier->op != origin->op || earlier->is_gradient != origin->is_gradient;
        if (is_new)
            fprintf(out, "%s%s%s", i ? ", " : "  <- ", origin->op->name,
                    origin->is_gradient ? "'" : "");
    }
}

static void write_reason(const lam_target *target, const char *verb, lam_reason reason,
                         const lam_origin *culprit)
{
    FILE *out = target->explanation;
    const int indent = 5 + 5 * target->depth;
    const lam_advice advice = lam_advice_on(reason);
    fprintf(out, "%*s%s as %s", indent, "", verb, advice.cause);
    if (culprit && culprit->op)
        fprintf(out, ", at %s%s", culprit->op->name, culprit->is_gradient ? "'" : "");
    if (culprit && culprit->location.file)
        fprintf(out, " in %s:%d", base_name(culprit->location.file), culprit->location.line);
    fputc('\n', out);
    if (advice.remedy) fprintf(out, "%*sto fuse more, %s\n", indent, "", advice.remedy);
}

static void write_task(const lam_target *target, int32_t number, const lam_task *task,
                       const lam_kernel *kernel)
{
    FILE *out = target->explanation;
    const lam_phrase device = lam_device_phrase(target->runtimes[task->device]->device);
    fprintf(out, "%*d  %s ", 3 + 5 * target->depth, number, lam_task_kind_name(task));
    switch (task->kind) {
    case LAM_TASK_COPY: write_copy(out, task->copy); break;
    case LAM_TASK_CONTRACTION: write_contraction(out, task->contraction); break;
    case LAM_TASK_REGION: write_region(out, task->region); break;
    case LAM_TASK_GATHER:
        fprintf(out, "%" PRId64 " rows of %s", (int64_t)lam_index_count(&task->gather->rows),
                lam_dtype_name(task->gather->from));
        break;
    case LAM_TASK_TRANSFER:
        fprintf(out, "%s to %s", lam_type_phrase(&task->crossing->type).text,
                task->crossing->to == LAM_CPU ? "the host" : device.text);
        break;
    case LAM_TASK_PRINT:
        fprintf(out, "of %d values", task->n_operands - task->printout->is_guarded);
        break;
    case LAM_TASK_LOOP:
        if (task->loop->kind == LAM_UNBOUNDED)
            fprintf(out, "until it is done");
        else
            fprintf(out, "of %s%" PRId64 " steps%s",
                    task->loop->kind == LAM_BOUNDED ? "up to " : "", task->loop->length,
                    task->loop->reverse ? ", backward" : "");
    }
    if (kernel && task->kind != LAM_TASK_TRANSFER)
        fprintf(out, "  [%s: %s]", device.text, kernel->name);
    write_origins(out, task);
    fputc('\n', out);
    write_locations(out, 5 + 5 * target->depth, task);
    const lam_reason reason = lam_task_reason(task);
    if (task->kind == LAM_TASK_LOOP)
        write_reason(target, "runs step by step", reason, task->loop->culprit);
    else if (reason)
        write_reason(target, "ends", reason, NULL);
    if (task->chunks.n_steps)
        fprintf(out, "%*s  steps %d to %d are one of %" PRId64 " chunks\n", 3 + 5 * target->depth,
                "", number + 1 - task->chunks.n_steps, number, task->chunks.count + 1);
    if (target->shows_source && kernel && kernel->source) fprintf(out, "\n%s\n", kernel->source);
}

void lam_explain_task(const lam_target *target, int32_t number, const lam_task *task,
                      const lam_kernel *kernel)
{
    if (!target->explanation || task->leads_chunks) return;
    if (target->writes_json)
        lam_write_task_json(target, task, kernel);
    else
        write_task(target, number, task, kernel);
}

static void write_memory(FILE *out, const char *device, lam_memory_use use)
{
    fprintf(out,
            "peak memory on %s, beyond the arguments and results: %s (intermediates %s, "
            "workspace %s, constants %s)\n",
            device, size_phrase(use.intermediates + use.workspace + use.constants).text,
            size_phrase(use.intermediates).text, size_phrase(use.workspace).text,
            size_phrase(use.constants).text);
}

void lam_explain_memory(const lam_schedule *s, const lam_scratch_plan scratches[LAM_DEVICE_KINDS])
{
    const lam_target *target = s->target;
    if (!target->explanation || target->depth > 0) return;
    for (lam_device_kind device = 0; device < LAM_DEVICE_KINDS; device++) {
        const lam_scratch_plan *scratch = &scratches[device];
        if (!scratch->is_used && device != target->home) continue;
        const lam_phrase name = lam_device_phrase(target->runtimes[device]->device);
        (target->writes_json ? lam_write_memory_json : write_memory)(
            target->explanation, name.text, lam_memory_use_of(s, scratch, device));
    }
}

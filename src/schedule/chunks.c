/* Steps that hand a batch to one another through memory take it chunk by chunk, so that this memory
 * does not grow with the batch.
 *
 * Each task of such a pipeline is cut along one axis, and all into the same number of slices. That
 * changes nothing if, in any memory that one operand writes and another uses, each slice has the
 * same bytes in all of them, and shares those with no other. A chunk is some slices. */
#include "graph/bodies.h"
#include "schedule/cuts.h"
#include "schedule/schedule.h"

enum {
    FEWEST_CHUNKS = 3,
    FEWEST_FOR_LIBRARY = 128, /* matrices in a chunk */
    LONGEST_PIPELINE = 32,
};

typedef struct member {
    const lam_task *task;
    lam_cut cut;
} member;

/* Where a task runs that stands among a pipeline's. */
typedef enum station { AHEAD, WITHIN, BEHIND } station;

typedef struct pipeline {
    member members[LONGEST_PIPELINE];
    station stations[LONGEST_PIPELINE]; /* by task, from the first member's to the last's */
    int n_members;
    int64_t n_slices, in_chunk;
    int64_t saved; /* bytes */
} pipeline;

/* What the pipeline at hand does with a buffer. */
typedef struct usage {
    int32_t n_operands;
    const member *first;
    bool is_written, is_handed_on, is_uneven;
    lam_span slice;
} usage;

typedef struct chunker {
    lam_schedule *s;
    usage *usages;       /* by buffer */
    int32_t *n_operands; /* by buffer, in the whole schedule */
    lam_task *tasks;     /* the new list */
    int32_t n_tasks;
} chunker;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its indices. */
#define FOR_OPERANDS(m, i, p)                                                                      \
    for (const member *m = (p)->members; m < (p)->members + (p)->n_members; m++)                   \
        for (int32_t i = 0; i < m->task->n_operands; i++)                                          \
            if (m->task->buffers[i] != LAM_NONE)
/* NOLINTEND(bugprone-macro-parentheses) */

static lam_temporary *temporary_of(const lam_schedule *s, int32_t buffer)
{
    return buffer < s->n_external ? NULL : &s->temporaries[buffer - s->n_external];
}

static const lam_runtime *runtime_of(const lam_schedule *s, const lam_task *task)
{
    return s->target->runtimes[task->device];
}

static usage *usage_of(const chunker *c, const member *m, int32_t operand)
{
    return &c->usages[lam_memory_of(c->s, m->task->buffers[operand])];
}

static lam_span slice_of(const pipeline *p, const member *m, int32_t operand)
{
    lam_span span = m->cut.spans[operand];
    const int64_t indices = m->cut.extent / p->n_slices;
    lam_stretch_span(&span, indices, span.stride);
    span.stride *= indices;
    return span;
}

/* Gives whether the slices are independent. */
static bool note_usages(const chunker *c, const pipeline *p)
{
    FOR_OPERANDS (m, i, p) usage_of(c, m, i)->first = NULL;
    FOR_OPERANDS (m, i, p) {
        usage *u = usage_of(c, m, i);
        const lam_span own = slice_of(p, m, i);
        if (!u->first) *u = (usage){.first = m, .slice = own};
        u->n_operands++;
        u->slice.begin = lam_min(u->slice.begin, own.begin);
        u->slice.end = lam_max(u->slice.end, own.end);
        u->is_written |= lam_task_writes(m->task, i);
        u->is_handed_on |= m != u->first;
        u->is_uneven |=
            own.stride != u->slice.stride || u->slice.end - u->slice.begin > lam_abs(own.stride);
        if (u->is_written && u->n_operands > 1 && u->is_uneven) return false;
    }
    return true;
}

/* Whether it is a temporary that only the pipeline uses, and so needs room for just a chunk. */
static bool is_internal(const chunker *c, int32_t buffer)
{
    if (!temporary_of(c->s, buffer)) return false;
    const usage *u = &c->usages[buffer];
    return u->is_written && u->is_handed_on && u->slice.stride > 0 &&
           u->n_operands == c->n_operands[buffer];
}

/* How many slices keep the device busy; 0 if the member is not cut along a batch of matrices. */
static int64_t fewest_slices(const lam_runtime *runtime, const pipeline *p, const member *m)
{
    const lam_task *task = m->task;
    if (task->kind == LAM_TASK_REGION)
        return lam_ceil_div(task->region->via_library ? FEWEST_FOR_LIBRARY
                                                      : runtime->chunk_matrices,
                            lam_region_batch(task->region) / p->n_slices);
    if (task->kind != LAM_TASK_CONTRACTION || m->cut.group != LAM_BATCH_GROUP) return 0;
    return lam_ceil_div(runtime->chunk_matrices,
                        lam_axes_size(&task->contraction->batch) / p->n_slices);
}

/* Whether each chunk adds to that operand, in float32. */
static bool adds_in_float32(const member *m, int32_t operand)
{
    const lam_task *task = m->task;
    if (m->cut.spans[operand].stride != 0 || !lam_task_writes(task, operand)) return false;
    return task->kind == LAM_TASK_REGION ? task->region->dtype == LAM_FLOAT32
                                         : task->kind == LAM_TASK_CONTRACTION &&
                                               task->contraction->dtype[LAM_C] == LAM_FLOAT32;
}

/* Sets the length of a chunk, and what that saves. Only work on a batch is worth it. */
static void size_chunks(const chunker *c, pipeline *p)
{
    const lam_runtime *runtime = runtime_of(c->s, p->members->task);
    int64_t slice_bytes = 0, fewest = 0, for_accuracy = 0;
    FOR_OPERANDS (m, i, p) {
        const usage *u = usage_of(c, m, i);
        if (u->first == m && is_internal(c, m->task->buffers[i])) slice_bytes += u->slice.stride;
        fewest = lam_max(fewest, fewest_slices(runtime, p, m));
        if (adds_in_float32(m, i)) for_accuracy = lam_ceil_div(p->n_slices, LAM_MOST_FLOAT32_TERMS);
    }
    p->saved = 0;
    if (slice_bytes == 0 || fewest == 0) return;
    p->in_chunk = lam_max(runtime->chunk_bytes / slice_bytes, lam_max(fewest, for_accuracy));
    if (p->n_slices >= FEWEST_CHUNKS * p->in_chunk)
        p->saved = (p->n_slices - p->in_chunk) * slice_bytes;
}

/* Of the task's operands, one in memory that it or `other` writes, and both use. */
static int32_t conflict_between(const lam_schedule *s, const lam_task *task, const lam_task *other)
{
    for (int32_t i = 0; i < task->n_operands; i++)
        for (int32_t j = 0; j < other->n_operands; j++)
            if (task->buffers[i] != LAM_NONE && other->buffers[j] != LAM_NONE &&
                lam_memory_of(s, task->buffers[i]) == lam_memory_of(s, other->buffers[j]) &&
                (lam_task_writes(task, i) || lam_task_writes(other, j)))
                return i;
    return LAM_NONE;
}

/* Likewise, with any earlier task in that station. */
static int32_t conflict_with(const chunker *c, const pipeline *p, const lam_task *task,
                             station where)
{
    int32_t conflict = LAM_NONE;
    for (const lam_task *other = p->members->task; other < task && conflict == LAM_NONE; other++)
        if (p->stations[other - p->members->task] == where)
            conflict = conflict_between(c->s, task, other);
    return conflict;
}

static int32_t large_result(const lam_schedule *s, const lam_task *task)
{
    for (int32_t i = 0; i < task->n_operands; i++) {
        const lam_temporary *own = temporary_of(s, task->buffers[i]);
        if (own && own->bytes > runtime_of(s, task)->chunk_bytes && lam_task_writes(task, i))
            return i;
    }
    return LAM_NONE;
}

/* An output that overlaps an input must wait until all of that has been read. */
static bool must_wait(const lam_schedule *s, const lam_task *task)
{
    for (int32_t i = 0; i < task->n_operands; i++) {
        const int32_t output = task->buffers[i] - s->g->n_inputs;
        if (output >= 0 && output < s->signature->n_outputs &&
            s->signature->outputs[output].overlaps)
            return true;
    }
    return false;
}

/* A product would pack such a matrix anew for each chunk. */
static bool has_large_factor(const lam_schedule *s, const lam_task *task, const lam_cut *cut)
{
    for (int side = 0; task->kind == LAM_TASK_CONTRACTION && side < LAM_SIDES; side++) {
        const lam_span span = cut->spans[side];
        if (span.stride == 0 && span.end - span.begin > runtime_of(s, task)->chunk_bytes / 8)
            return true;
    }
    return false;
}

static bool join(const chunker *c, pipeline *p, const lam_task *task, int32_t leader)
{
    if (leader == LAM_NONE || (p->n_members && task->device != p->members->task->device))
        return false;
    const lam_cut cut = lam_cut_task(c->s->g, task, leader);
    if (cut.extent == 0 || has_large_factor(c->s, task, &cut)) return false;
    const int64_t n_slices = p->n_slices;
    p->members[p->n_members++] = (member){task, cut};
    p->n_slices = lam_gcd(n_slices, cut.extent);
    if (note_usages(c, p)) {
        size_chunks(c, p);
        return true;
    }
    p->n_members--;
    p->n_slices = n_slices;
    return false;
}

/* Such tasks all stay behind, and so keep their order. */
static bool has_effects(const lam_task *task)
{
    const lam_graph *body = task->kind == LAM_TASK_LOOP ? task->loop->body : NULL;
    for (int32_t n = 0; body && n < body->n_nodes; n++)
        if (lam_has_effects(&body->nodes[n])) return true;
    return task->kind == LAM_TASK_PRINT;
}

static station station_for(const chunker *c, pipeline *p, const lam_task *task)
{
    if (has_effects(task) || must_wait(c->s, task) || conflict_with(c, p, task, BEHIND) != LAM_NONE)
        return BEHIND;
    const int32_t conflict = conflict_with(c, p, task, WITHIN);
    if (join(c, p, task, conflict == LAM_NONE ? large_result(c->s, task) : conflict)) return WITHIN;
    return conflict == LAM_NONE ? AHEAD : BEHIND;
}

/* Of those that begin with that task, the one that saves the most. */
static pipeline find_pipeline(const chunker *c, int32_t first)
{
    const lam_task *tasks = &c->s->tasks[first];
    pipeline p = {.stations = {WITHIN}}, best = {0};
    if (!join(c, &p, tasks, large_result(c->s, tasks))) return best;
    for (int32_t t = 1; t < lam_min(c->s->n_tasks - first, LONGEST_PIPELINE); t++) {
        p.stations[t] = station_for(c, &p, &tasks[t]);
        if (p.saved > best.saved) best = p;
    }
    return best;
}

/* `count` chunks, each of `length` slices, from slice `first` on. */
static void add_chunks(chunker *c, const pipeline *p, int64_t first, int64_t length, int64_t count)
{
    lam_graph *g = c->s->g;
    for (const member *m = p->members; m < p->members + p->n_members; m++) {
        const int64_t indices = m->cut.extent / p->n_slices;
        lam_task part = lam_part_of_task(g, m->task, &m->cut, first * indices, length * indices);
        int64_t *strides = lam_graph_take(g, part.n_operands, sizeof *strides);
        if (g->status != LAM_OK) return;
        for (int32_t i = 0; i < part.n_operands; i++) {
            const int64_t stride = is_internal(c, part.buffers[i]) ? 0 : slice_of(p, m, i).stride;
            part.offsets[i] += first * stride;
            strides[i] = length * stride;
        }
        part.leads_chunks = first == 0;
        part.chunks =
            (lam_chunks){strides, count, m + 1 == p->members + p->n_members ? p->n_members : 0};
        c->tasks[c->n_tasks++] = part;
    }
}

/* The first chunk is the odd one, and begins each sum. So all the others can be alike. It is never
 * one matrix alone, for which a GPU would compile other kernels. */
static void add_pipeline(chunker *c, const pipeline *p)
{
    const int64_t others = (p->n_slices - lam_min(p->in_chunk, 2)) / p->in_chunk;
    const int64_t lead = p->n_slices - others * p->in_chunk;
    note_usages(c, p);
    add_chunks(c, p, 0, lead, 1);
    add_chunks(c, p, lead, p->in_chunk, others);
    FOR_OPERANDS (m, i, p) {
        const lam_span slice = usage_of(c, m, i)->slice;
        if (is_internal(c, m->task->buffers[i]))
            temporary_of(c->s, m->task->buffers[i])->bytes =
                slice.end + (lam_max(lead, p->in_chunk) - 1) * slice.stride;
    }
}

/* Moves the task at `first` to the new list, with the pipeline that it begins and what goes ahead
 * of that. Gives where the remaining tasks now start. */
static int32_t move_on(chunker *c, int32_t first)
{
    lam_task *tasks = &c->s->tasks[first];
    const pipeline p = find_pipeline(c, first);
    if (p.saved == 0) {
        c->tasks[c->n_tasks++] = *tasks;
        return first + 1;
    }
    int32_t end = (int32_t)(p.members[p.n_members - 1].task - tasks) + 1;
    for (int32_t t = 0; t < end; t++)
        if (p.stations[t] == AHEAD) c->tasks[c->n_tasks++] = tasks[t];
    add_pipeline(c, &p);
    for (int32_t t = end - 1; t > 0; t--)
        if (p.stations[t] == BEHIND) tasks[--end] = tasks[t];
    return first + end;
}

void lam_take_in_chunks(lam_schedule *s)
{
    const lam_task *const end = LAM_END(s->tasks, s->n_tasks), *large = s->tasks;
    while (large < end && large_result(s, large) == LAM_NONE) large++;
    if (large == end || !s->target->runtimes[s->target->home]->settings->fusion) return;

    lam_graph *g = s->g;
    const int32_t n_buffers = s->n_external + s->n_temporaries;
    chunker c = {s, lam_graph_take(g, n_buffers, sizeof *c.usages),
                 lam_graph_take(g, n_buffers, sizeof *c.n_operands),
                 lam_graph_take(g, 2 * (size_t)s->n_tasks, sizeof *c.tasks), 0};
    if (g->status != LAM_OK) return;
    for (const lam_task *task = s->tasks; task < end; task++)
        for (int32_t i = 0; i < task->n_operands; i++)
            if (task->buffers[i] != LAM_NONE) c.n_operands[task->buffers[i]]++;
    for (int32_t t = 0; t < s->n_tasks && g->status == LAM_OK;) t = move_on(&c, t);
    s->tasks = c.tasks;
    s->n_tasks = c.n_tasks;
}

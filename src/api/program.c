/* The public functions of programs. Each run checks its arguments, looks up its plan in the cache,
 * and runs that; specialize.c makes the plan the first time. */
#include <stdlib.h>
#include <string.h>

#include "api/run.h"
#include "core/context.h"
#include "core/overlap.h"

/* What the public functions call the body that is being recorded. */
static const char *open_body(const lam_recorder *rec)
{
    const lam_rules *op = rec->scopes[rec->depth].op;
    return op->is_inlined ? "subgraph" : op->about.name;
}

lam_status lam_program_create(lam_graph *g, size_t n_outputs, const lam_var *outputs,
                              lam_program **program)
{
    if (program) *program = NULL;
    lam_recorder *rec = lam_recording(g);
    if (rec && !program)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "lam_program_create: `program` is NULL");
    if (rec && rec->depth)
        lam_graph_fail(g, LAM_ERR_ARGUMENT, "a %s is still open; call lam_%s_end", open_body(rec),
                       open_body(rec));
    if (rec && n_outputs > LAM_MAX_PROGRAM_TENSORS)
        lam_graph_fail(g, LAM_ERR_LIMIT,
                       "a program gives at most %d outputs; stack them into a batch",
                       LAM_MAX_PROGRAM_TENSORS);
    lam_value *values = rec ? lam_resolve_vars(rec, n_outputs, outputs) : NULL;
    const lam_status status = lam_graph_status(g);
    if (status != LAM_OK || !rec || !program) return status;

    /* Later inference may change the graph's values, but nothing else that it has so far. */
    const size_t bytes = g->n_values * sizeof *g->values;
    lam_program *made = lam_allocate(rec->arena.ctx, sizeof *made + bytes);
    if (!made) return LAM_ERR_NOMEM;
    *made = (lam_program){rec->leases, *g, rec->declarations, rec->gpu, lam_new_serial()};
    if (bytes) made->graph.values = memcpy(made + 1, g->values, bytes);
    made->graph.outputs = values;
    made->graph.n_outputs = (int32_t)n_outputs;
    for (const lam_lease *lease = rec->leases; lease; lease = lease->next)
        lease->recorder->owners++;
    *program = made;
    return LAM_OK;
}

void lam_program_forget(lam_context *ctx, const lam_program *program)
{
    if (ctx && program) lam_cache_forget(ctx, program->serial);
}

void lam_program_destroy(lam_context *ctx, lam_program *program)
{
    if (!ctx || !program) return;
    lam_program_forget(ctx, program);
    lam_end_leases(ctx, program->leases);
    lam_release(ctx, program);
}

lam_phrase lam_run_name(const lam_run *run, size_t index)
{
    lam_phrase name;
    if (index >= run->n_inputs)
        snprintf(name.text, sizeof name.text, "output %zu", index - run->n_inputs);
    else if (run->program->declarations[index].name)
        snprintf(name.text, sizeof name.text, "input %zu (%s)", index,
                 run->program->declarations[index].name);
    else
        snprintf(name.text, sizeof name.text, "input %zu", index);
    return name;
}

/* What is asked of a run, and so how much of it must be there. */
typedef enum purpose { INFERRING, PLANNING, RUNNING } purpose;

static bool is_present(const lam_run *run, size_t index)
{
    return index < run->n_inputs || lam_mode_of(run, index - run->n_inputs) != LAM_SKIP;
}

static lam_status check_run(lam_context *ctx, const lam_run *run, purpose why)
{
    if (!run || !run->program)
        return lam_fail(ctx, LAM_ERR_ARGUMENT, "the run or its program is NULL");
    const lam_graph *g = &run->program->graph;
    if (run->n_inputs != (size_t)g->n_inputs || run->n_outputs != (size_t)g->n_outputs)
        return lam_fail(ctx, LAM_ERR_ARGUMENT,
                        "the program has %d inputs and %d outputs, but got %zu and %zu",
                        g->n_inputs, g->n_outputs, run->n_inputs, run->n_outputs);
    if ((run->n_inputs && !run->inputs) || (run->n_outputs && !run->outputs && why != INFERRING))
        return lam_fail(ctx, LAM_ERR_ARGUMENT, "the inputs or the outputs are NULL");
    const lam_flags unknown = run->flags & ~(LAM_CHECK | LAM_SOURCE | LAM_STAGES | LAM_JSON);
    if (unknown) return lam_fail(ctx, LAM_ERR_ARGUMENT, "a run does not take flags 0x%x", unknown);
    if (run->flags & LAM_JSON && run->flags & (LAM_SOURCE | LAM_STAGES))
        return lam_fail(ctx, LAM_ERR_ARGUMENT, "LAM_JSON cannot go with LAM_SOURCE or LAM_STAGES");

    for (size_t i = 0; i < run->n_inputs + (why == INFERRING ? 0 : run->n_outputs); i++) {
        if (i >= run->n_inputs && (unsigned)lam_mode_of(run, i - run->n_inputs) > LAM_SKIP)
            return lam_fail(ctx, LAM_ERR_ARGUMENT, "the mode of %s is no lam_mode",
                            lam_run_name(run, i).text);
        if (!is_present(run, i)) continue;
        const lam_tensor *t = lam_run_tensor(run, i);
        if (!lam_tensor_header_is_sound(t))
            return lam_tensor_check_header(ctx, t, lam_run_name(run, i).text);
        if (why == RUNNING && !lam_tensor_data_is_sound(t))
            return lam_tensor_refuse_data(ctx, t, lam_run_name(run, i).text);
    }
    return LAM_OK;
}

typedef struct span {
    uintptr_t begin, end;
} span;

static lam_status note_overlap(lam_context *ctx, const lam_run *run, size_t index, size_t output,
                               lam_sharing *sharing)
{
    const lam_tensor *tensor = lam_run_tensor(run, index), *written = &run->outputs[output];
    const size_t its_index = run->n_inputs + output;
    if (!lam_same_device(tensor->device, written->device)) return LAM_OK;
    const bool is_identical = lam_overlap_of(tensor, written) == LAM_IDENTICAL;
    if (index < run->n_inputs) {
        if (is_identical && sharing[index].same_as < 0) sharing[index].same_as = (int32_t)output;
        sharing[its_index].overlaps |= !is_identical;
    } else if (is_identical && lam_mode_of(run, output) == LAM_ADD) {
        if (sharing[its_index].same_as < 0)
            sharing[its_index].same_as = (int32_t)(index - run->n_inputs);
    } else if (lam_surely_overlap(tensor, written)) {
        return lam_fail(ctx, LAM_ERR_ARGUMENT,
                        "%s and output %zu overlap; only LAM_ADD may share a whole tensor",
                        lam_run_name(run, index).text, output);
    }
    return LAM_OK;
}

/* A tensor with no data yet shares nothing. */
static lam_status find_sharing(lam_context *ctx, const lam_run *run, span *spans,
                               lam_sharing *sharing)
{
    lam_status status = LAM_OK;
    for (size_t i = 0; i < run->n_inputs + run->n_outputs; i++) {
        const lam_tensor *t = lam_run_tensor(run, i);
        sharing[i] = (lam_sharing){.same_as = -1};
        if (!is_present(run, i) || !t->data || !lam_span_of(t, &spans[i].begin, &spans[i].end))
            spans[i] = (span){0, 0};
        for (size_t earlier = 0; i >= run->n_inputs && earlier < i && status == LAM_OK; earlier++)
            if (spans[earlier].begin < spans[i].end && spans[i].begin < spans[earlier].end)
                status = note_overlap(ctx, run, earlier, i - run->n_inputs, sharing);
    }
    return status;
}

/* The key's words are the sharing of each tensor, and then all else that a plan depends on. */
static lam_status make_key(lam_context *ctx, const lam_run *run, purpose why, lam_key *key,
                           lam_call_room *room)
{
    enum { HEADER_WORDS = 2, TENSOR_WORDS = 2 + 2 * LAM_MAX_RANK };
    _Static_assert(sizeof(lam_sharing) == sizeof(uint64_t), "it is a word of the key");
    const size_t count = run->n_inputs + (why == INFERRING ? 0 : run->n_outputs);
    lam_status status =
        lam_cache_reserve(ctx, HEADER_WORDS + count * TENSOR_WORDS, 2 * count, room);
    if (status == LAM_OK && why != INFERRING)
        status = find_sharing(ctx, run, (span *)room->data, (lam_sharing *)room->words);
    if (status != LAM_OK) return status;

    uint64_t *word = room->words + (why == INFERRING ? 0 : count);
    *word++ = run->program->serial; /* for the hash */
    *word++ = why == INFERRING ? 0 : lam_settings_word(lam_refresh_settings(ctx)) | run->flags;
    for (size_t i = 0; i < count; i++) {
        const lam_tensor *t = lam_run_tensor(run, i);
        *word++ = i < run->n_inputs ? 0 : (uint64_t)lam_mode_of(run, i - run->n_inputs) << 24;
        if (!is_present(run, i)) continue;
        word[-1] |= (uint64_t)(uint32_t)t->device.index << 32 | t->device.kind << 16 |
                    t->dtype << 8 | t->rank;
        for (int axis = 0; axis < t->rank; axis++) {
            *word++ = t->shape[axis];
            if (why != INFERRING) *word++ = t->strides[axis];
        }
    }
    *key = lam_key_of(room->words, word - room->words);
    key->program = run->program->serial;
    return LAM_OK;
}

/* With an explanation, the entry is made anew, and is the caller's to free. */
static lam_status look_up(lam_context *ctx, const lam_run *run, purpose why, FILE *explanation,
                          lam_call_room *room, lam_cache_entry **found)
{
    lam_key key;
    lam_status status = ctx ? check_run(ctx, run, why) : LAM_ERR_ARGUMENT;
    if (status == LAM_OK) status = make_key(ctx, run, why, &key, room);
    if (status != LAM_OK) return status;
    *found = explanation ? NULL : lam_cache_find(ctx, &key);
    if (*found) return LAM_OK;

    lam_cache_entry *entry = lam_cache_new_entry(ctx, &key);
    if (!entry) return LAM_ERR_NOMEM;
    status = why == INFERRING ? lam_run_infer(ctx, run, entry)
                              : lam_run_plan(ctx, run, (const lam_sharing *)entry->key.words,
                                             explanation, entry);
    if (status != LAM_OK) {
        lam_cache_free_entry(entry);
        return status;
    }
    if (!explanation) lam_cache_insert(ctx, entry);
    *found = entry;
    return LAM_OK;
}

lam_status lam_program_infer(lam_context *ctx, const lam_run *run, lam_tensor *outputs)
{
    lam_call_room room;
    lam_cache_entry *entry;
    lam_status status = look_up(ctx, run, INFERRING, NULL, &room, &entry);
    if (status != LAM_OK) return status;
    if (run->n_outputs && !outputs) return lam_fail(ctx, LAM_ERR_ARGUMENT, "the outputs are NULL");
    for (size_t i = 0; i < run->n_outputs; i++)
        lam_describe_tensor(&entry->results[i], entry->devices[i], &outputs[i]);
    return LAM_OK;
}

lam_status lam_program_run(lam_context *ctx, const lam_run *run)
{
    lam_call_room room;
    lam_cache_entry *entry;
    lam_status status = look_up(ctx, run, RUNNING, NULL, &room, &entry);
    if (status != LAM_OK) return status;
    for (int32_t i = 0; i < entry->plan.n_external; i++)
        room.data[i] = lam_run_tensor(run, entry->externals[i])->data;
    /* The plan was made for these flags, and has only the checks that they call for. */
    status = lam_plan_run(&entry->plan, entry->runtimes, room.data, NULL, true);
    if (status == LAM_ERR_NAN && ctx->failed_in_derivative)
        return lam_blame_derivative(ctx, run, (const lam_sharing *)entry->key.words);
    return status == LAM_OK ? lam_lend_holdings(entry->holdings) : status;
}

lam_status lam_program_prepare(lam_context *ctx, const lam_run *run)
{
    lam_call_room room;
    lam_cache_entry *entry;
    lam_status status = look_up(ctx, run, PLANNING, NULL, &room, &entry);
    if (status == LAM_OK) status = lam_plan_reserve(&entry->plan, entry->runtimes, true);
    if (status == LAM_OK) lam_cache_pin(ctx, entry);
    return status;
}

lam_status lam_program_explain(lam_context *ctx, const lam_run *run, char *text, size_t size,
                               size_t *length)
{
    if (!ctx) return LAM_ERR_ARGUMENT;
    if (size && !text) return lam_fail(ctx, LAM_ERR_ARGUMENT, "the text is NULL");
    char *whole = NULL;
    size_t whole_length = 0;
    FILE *stream = open_memstream(&whole, &whole_length);
    if (!stream) return lam_fail(ctx, LAM_ERR_NOMEM, "out of memory");

    lam_call_room room;
    lam_cache_entry *entry;
    lam_status status = look_up(ctx, run, PLANNING, stream, &room, &entry);
    if (status == LAM_OK) lam_cache_free_entry(entry);
    if (fclose(stream) != 0 && status == LAM_OK)
        status = lam_fail(ctx, LAM_ERR_NOMEM, "out of memory");
    if (status == LAM_OK && size) snprintf(text, size, "%s", whole);
    if (status == LAM_OK && length) *length = whole_length;
    free(whole);
    return status;
}

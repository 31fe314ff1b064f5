/* What a run does the first time: from the recording to a plan for these very tensors.
 *
 *     recording -> shapes and gradients -> rewrites -> placement -> primitives -> plan */
#include "api/run.h"
#include "core/context.h"
#include "graph/bodies.h"
#include "graph/print.h"
#include "graph/relation.h"
#include "graph/verify.h"
#include "ops/algebra.h"
#include "ops/replay.h"
#include "passes/passes.h"

static lam_site site_of(const lam_tensor *tensor)
{
    return tensor->device.kind == LAM_CPU ? LAM_ON_HOST : LAM_ON_GPU;
}

/* A run whose plan is being made. */
typedef struct job {
    const lam_run *run;
    lam_graph g;
    int gpu;       /* or -1 */
    lam_site home; /* the GPU, if any input is there */
    /* For each of the graph's inputs and then outputs, which of the run's tensors it is. */
    int32_t *externals;
    FILE *explanation; /* or NULL */
} job;

static lam_type check_tensor(job *j, size_t index, bool has_strides)
{
    lam_graph *g = &j->g;
    const lam_tensor *tensor = lam_run_tensor(j->run, index);
    const lam_phrase name = lam_run_name(j->run, index);
    const lam_type type = lam_type_of(tensor);
    if (g->status == LAM_OK) g->status = lam_type_check(g->arena->ctx, &type, name.text);
    if (g->status == LAM_OK && has_strides)
        g->status =
            lam_tensor_check_strides(g->arena->ctx, tensor, name.text, index >= j->run->n_inputs);
    if (site_of(tensor) == LAM_ON_HOST) return type;
    if (j->gpu >= 0 && j->gpu != tensor->device.index)
        lam_graph_fail(g, LAM_ERR_DEVICE,
                       "%s is on %s, but a program uses one GPU, and this one has cuda:%d",
                       name.text, lam_device_phrase(tensor->device).text, j->gpu);
    if (tensor->device.index < 0)
        lam_graph_fail(g, LAM_ERR_DEVICE, "%s is on no GPU that there could be", name.text);
    j->gpu = tensor->device.index;
    return type;
}

/* A movable input goes wherever it is needed, as a constant does. */
static void add_inputs(job *j, bool has_strides)
{
    lam_graph *g = &j->g;
    const lam_graph *recording = &j->run->program->graph;
    for (size_t i = 0; i < j->run->n_inputs && g->status == LAM_OK; i++) {
        const lam_value_info *declared = &recording->values[recording->inputs[i]];
        const lam_type type = check_tensor(j, i, has_strides);
        if (!lam_types_agree(declared->type, &type))
            lam_graph_fail(g,
                           declared->type->dtype && declared->type->dtype != type.dtype
                               ? LAM_ERR_DTYPE
                               : LAM_ERR_SHAPE,
                           "%s is %s, but the program takes %s; pass that, or leave it LAM_UNKNOWN "
                           "in the graph",
                           lam_run_name(j->run, i).text, lam_type_phrase(&type).text,
                           lam_type_phrase(declared->type).text);
        if (lam_graph_add_input(g, &type) == LAM_NO_VALUE) return;
        if (g->level == LAM_RECORDING) lam_copy_weakness(&g->values[i], declared);
        g->has_integer_arguments |= declared->is_weak && !declared->is_sized &&
                                    lam_is_exact(type.dtype) && type.dtype != LAM_BOOL &&
                                    site_of(&j->run->inputs[i]) == LAM_ON_HOST;
        if (j->run->program->declarations[i].is_movable) continue;
        g->values[i].site = site_of(&j->run->inputs[i]);
        if (g->values[i].site == LAM_ON_GPU) j->home = LAM_ON_GPU;
    }
}

static job start(const lam_run *run, lam_arena *arena, lam_graph_level level)
{
    return (job){.run = run,
                 .g = {.arena = arena, .level = level},
                 .gpu = run->program->gpu,
                 .home = LAM_ON_HOST};
}

lam_status lam_run_infer(lam_context *ctx, const lam_run *run, lam_cache_entry *entry)
{
    lam_arena arena = {.ctx = ctx};
    job j = start(run, &arena, LAM_RECORDING);
    add_inputs(&j, false);
    const lam_value *results =
        lam_replay(&j.g, &run->program->graph, j.g.inputs, LAM_CHECK_NOTHING);

    lam_device *devices = lam_arena_take(&entry->arena, run->n_outputs, sizeof *devices);
    entry->results = lam_arena_take(&entry->arena, run->n_outputs, sizeof *entry->results);
    entry->devices = devices;
    lam_graph_ok(&j.g, devices && entry->results ? LAM_OK : LAM_ERR_NOMEM);
    for (size_t i = 0; i < run->n_outputs && j.g.status == LAM_OK; i++) {
        const lam_value_info *result = &j.g.values[results[i]];
        entry->results[i] = *result->type;
        if ((result->site == LAM_ANYWHERE ? j.home : result->site) == LAM_ON_GPU)
            devices[i] = (lam_device){LAM_CUDA, j.gpu};
    }
    lam_arena_free(&arena);
    return j.g.status;
}

/* An output that is added to is an input too, unless it is the tensor of an earlier one. Gives what
 * each output starts as. */
static lam_value *add_old_contents(job *j, const lam_sharing *sharing)
{
    lam_graph *g = &j->g;
    const lam_run *run = j->run;
    lam_value *contents = lam_graph_take_values(g, run->n_outputs);
    for (size_t i = 0; i < run->n_outputs && g->status == LAM_OK; i++) {
        if (lam_mode_of(run, i) == LAM_SKIP) continue;
        const lam_type type = check_tensor(j, run->n_inputs + i, true);
        if (lam_mode_of(run, i) != LAM_ADD || sharing[run->n_inputs + i].same_as >= 0) continue;
        j->externals[g->n_inputs] = (int32_t)(run->n_inputs + i);
        contents[i] = lam_graph_add_input(g, &type);
        if (g->status == LAM_OK) g->values[contents[i]].site = site_of(&run->outputs[i]);
    }
    return contents;
}

static void check_output(job *j, size_t i, const lam_type *result)
{
    const lam_type given = lam_type_of(&j->run->outputs[i]);
    if (!lam_same_shape(&given, result))
        lam_graph_fail(&j->g, LAM_ERR_SHAPE,
                       "output %zu is %s but the result is %s; lam_program_infer gives the shapes",
                       i, LAM_SHAPE_TEXT(&given), LAM_SHAPE_TEXT(result));
    if (lam_facts(given.dtype)->kind < lam_facts(result->dtype)->kind)
        lam_graph_fail(&j->g, LAM_ERR_DTYPE, "output %zu is %s, which cannot hold the %s result", i,
                       lam_dtype_name(given.dtype), lam_dtype_name(result->dtype));
}

static void add_outputs(job *j, const lam_sharing *sharing, const lam_value *results,
                        lam_value *contents)
{
    lam_graph *g = &j->g;
    const lam_run *run = j->run;
    g->origin = (lam_origin){.op = &lam_elementwise_ops[LAM_FN_ADD].about};
    for (size_t i = 0; i < run->n_outputs && g->status == LAM_OK; i++) {
        if (lam_mode_of(run, i) == LAM_SKIP) continue;
        check_output(j, i, lam_value_type(g, results[i]));
        const int32_t earlier = sharing[run->n_inputs + i].same_as;
        lam_value *total = &contents[earlier >= 0 ? (size_t)earlier : i];
        const lam_site site = site_of(&run->outputs[i]);
        *total = *total == LAM_NO_VALUE ? results[i]
                                        : plus(g, lam_node_transfer(g, *total, site),
                                               lam_node_transfer(g, results[i], site));
    }
    g->origin = (lam_origin){0};
    for (size_t i = 0; i < run->n_outputs && g->status == LAM_OK; i++) {
        if (contents[i] == LAM_NO_VALUE) continue;
        j->externals[g->n_inputs + g->n_outputs] = (int32_t)(run->n_inputs + i);
        lam_graph_add_output(g, contents[i]);
    }
}

static void place(job *j, bool moves_products)
{
    lam_graph *g = &j->g;
    lam_site *sites = lam_graph_take(g, g->n_inputs + g->n_outputs, sizeof *sites);
    if (g->status != LAM_OK) return;
    for (int32_t i = 0; i < g->n_inputs + g->n_outputs; i++)
        sites[i] = site_of(lam_run_tensor(j->run, j->externals[i]));
    lam_assign_devices(g, &(lam_placement){sites, sites + g->n_inputs, j->home, moves_products});
}

static lam_signature signature_of(job *j, const lam_graph *lowered, const lam_sharing *sharing)
{
    const lam_run *run = j->run;
    lam_input_layout *inputs = lam_graph_take(&j->g, lowered->n_inputs, sizeof *inputs);
    lam_output_layout *outputs = lam_graph_take(&j->g, lowered->n_outputs, sizeof *outputs);
    int32_t *position_of = lam_graph_take(&j->g, run->n_outputs, sizeof *position_of);
    if (j->g.status != LAM_OK) return (lam_signature){0};

    for (int32_t i = 0; i < lowered->n_outputs; i++) {
        const int32_t index = j->externals[lowered->n_inputs + i];
        const lam_tensor *tensor = lam_run_tensor(run, index);
        outputs[i] = (lam_output_layout){lowered->outputs[i], tensor->dtype, tensor->strides,
                                         sharing[index].overlaps};
        position_of[index - run->n_inputs] = i;
    }
    for (int32_t i = 0; i < lowered->n_inputs; i++) {
        const int32_t index = j->externals[i];
        const int32_t output =
            (size_t)i < run->n_inputs ? sharing[i].same_as : index - (int32_t)run->n_inputs;
        inputs[i] = (lam_input_layout){lam_run_tensor(run, index)->strides,
                                       output < 0 ? -1 : position_of[output]};
    }
    return (lam_signature){inputs, outputs, lowered->n_outputs};
}

/* Graphs are verified for every explanation, and for every plan in a debug build. */
static bool verifies(const job *j)
{
#ifdef NDEBUG
    return j->explanation;
#else
    (void)j;
    return true;
#endif
}

static bool shows_stages(const job *j)
{
    return j->explanation && j->run->flags & LAM_STAGES && j->g.status == LAM_OK;
}

static void show_stage(job *j, const lam_graph *made, const char *stage)
{
    if (!lam_graph_ok(&j->g, made->status) || !shows_stages(j)) return;
    fprintf(j->explanation, "== after %s ==\n", stage);
    lam_graph_ok(&j->g, lam_print_graph(j->g.arena->ctx, made, j->explanation));
    fputc('\n', j->explanation);
}

/* Verifies and prints the graph that a stage has made, if the job asks for those. */
static void finish_stage(job *j, lam_graph *made, const char *stage)
{
    if (verifies(j) && j->g.status == LAM_OK) lam_verify_graph(made, stage);
    show_stage(j, made, stage);
}

/* The schedule of a graph that has been through the passes; or NULL, with its status set. */
static lam_schedule *schedule(job *j, lam_graph *g, const lam_target *target,
                              const lam_sharing *sharing)
{
    lam_graph *lowered = lam_lower(g, g, LAM_CHECK_ALL);
    lam_signature *signature = lam_graph_take(g, 1, sizeof *signature);
    if (lowered) lam_split_complex(lowered);
    if (!lowered || !signature || !lam_graph_ok(g, lowered->status)) return NULL;
    if (verifies(j)) lam_verify_graph(lowered, "lowering");
    *signature = signature_of(j, lowered, sharing);
    const bool is_sound = lam_graph_ok(g, j->g.status) && lam_graph_ok(g, lowered->status);
    lam_schedule *s = is_sound ? lam_schedule_graph(target, lowered, signature) : NULL;
    return lam_graph_ok(g, lowered->status) ? s : NULL;
}

/* `plain`, or a schedule with checkpoints. Only finished schedules show whether those are needed
 * and whether they help, since only they leave out the carries that no derivative reads. */
static lam_schedule *with_checkpoints(job *j, lam_schedule *plain, const lam_sharing *sharing)
{
    const lam_target *target = plain->target;
    const lam_runtime *home = target->runtimes[target->home];
    const lam_checkpointing choice = home->settings->checkpointing;
    const bool is_forced = choice == LAM_CHECKPOINT_ALWAYS;
    const int64_t budget = is_forced ? 0 : home->traits->history_bytes;
    if (choice == LAM_CHECKPOINT_NEVER || !lam_has_loop(&j->g)) return plain;
    const int64_t bytes = lam_peak_bytes(plain);
    if (bytes <= budget) return plain;

    lam_graph g = j->g;
    const bool has_changed = lam_checkpoint_loops(&g, budget);
    if (has_changed && verifies(j)) lam_verify_graph(&g, "checkpointing");
    lam_schedule *s = has_changed ? schedule(j, &g, target, sharing) : NULL;
    if (g.status != LAM_ERR_LIMIT) lam_graph_ok(&j->g, g.status);
    return s && (is_forced || lam_peak_bytes(s) < bytes) ? s : plain;
}

static void plan(job *j, const lam_sharing *sharing, lam_cache_entry *entry)
{
    lam_graph *g = &j->g;
    lam_context *ctx = g->arena->ctx;
    if (g->status != LAM_OK ||
        !lam_graph_ok(g,
                      lam_runtime_of(ctx, (lam_device){LAM_CPU, 0}, &entry->runtimes[LAM_CPU])) ||
        (j->gpu >= 0 && !lam_graph_ok(g, lam_runtime_of(ctx, (lam_device){LAM_CUDA, j->gpu},
                                                        &entry->runtimes[LAM_CUDA]))))
        return;
    const lam_target target = {
        .runtimes = {entry->runtimes[LAM_CPU], entry->runtimes[LAM_CUDA]},
        .home = j->home == LAM_ON_GPU ? LAM_CUDA : LAM_CPU,
        .arena = &entry->arena,
        .holdings = &entry->holdings,
        .explanation = j->explanation,
        .shows_source = j->run->flags & LAM_SOURCE,
        .writes_json = j->run->flags & LAM_JSON,
    };
    lam_schedule *s = schedule(j, g, &target, sharing);
    if (!s) return;
    s = with_checkpoints(j, s, sharing);
    show_stage(j, s->g, "lowering");
    if (shows_stages(j)) fputs("== plan ==\n", j->explanation);
    if (g->status == LAM_OK) lam_graph_ok(g, lam_plan_prepare(s, &entry->plan));
}

lam_status lam_run_plan(lam_context *ctx, const lam_run *run, const lam_sharing *sharing,
                        FILE *explanation, lam_cache_entry *entry)
{
    lam_arena arena = {.ctx = ctx};
    job j = start(run, &arena, LAM_DIFFERENTIABLE);
    entry->externals = j.externals =
        lam_arena_take(&entry->arena, run->n_inputs + 2 * run->n_outputs, sizeof *j.externals);
    if (!j.externals) return LAM_ERR_NOMEM;
    for (size_t i = 0; i < run->n_inputs; i++) j.externals[i] = (int32_t)i;
    j.explanation = explanation;

    /* The program's own graph may be in use on other threads, so any error goes to a copy. */
    lam_graph recording = run->program->graph;
    recording.arena = &arena;
    finish_stage(&j, &recording, "recording");

    add_inputs(&j, true);
    lam_value *contents = add_old_contents(&j, sharing);
    const lam_value *results =
        lam_replay(&j.g, &run->program->graph, j.g.inputs,
                   run->flags & LAM_CHECK ? LAM_CHECK_ALL : LAM_CHECK_NOTHING);
    if (results) add_outputs(&j, sharing, results, contents);
    finish_stage(&j, &j.g, "differentiation");

    if (ctx->settings.rewrites)
        lam_simplify(&j.g, &(lam_pass_options){&entry->arena, verifies(&j)});
    place(&j, ctx->settings.rewrites);
    finish_stage(&j, &j.g, "the passes");
    plan(&j, sharing, entry);
    lam_arena_free(&arena);
    return j.g.status;
}

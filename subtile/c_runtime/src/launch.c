// From a call to the launches that compute it. Nothing is queued until all of them are known to be sound.

#include "internal.h"

#include <string.h>

// HIP_LAUNCH_PARAM_* in hip_runtime_api.h
#define BUFFER_POINTER ((void *)1)
#define BUFFER_SIZE ((void *)2)
#define END ((void *)3)

enum { WORKSPACE_ALIGNMENT = 16, MOST_TURNS = 64 };
static const double EXACT = 0x1p53;       // whole numbers are exact below this
static pthread_mutex_t turns[MOST_TURNS]; // by GPU. In glibc, a mutex of zeros is ready for use

struct plan {
    struct inputs inputs;
    struct member member;
    struct row *row;
    subtile_choice choice;
    double values[MOST_NODES]; // of the specialisation's `launch`
};

struct launch {
    void *function;
    unsigned workgroups, threads;
    unsigned rows[2]; // the grid's Y and Z
    size_t size;
    unsigned char arguments[MOST_ARGUMENT_BYTES];
};

static subtile_status whole(const char *name, double value, double least, double bound, int64_t *result) {
    *result = (int64_t)(value >= least && value < bound ? value : least);
    if ((double)*result == value) return SUBTILE_OK;
    return FAIL(SUBTILE_UNSUPPORTED, "`%s` is %.17g, but must be a whole number from %.0f to %.0f", name,
                value, least, bound - 1);
}

static subtile_status bytes_of(const struct plan *plan, int which, size_t *bytes) {
    const struct output *output = &plan->row->specialisation->launch.outputs[which];
    int64_t value;
    TRY(whole(output->name, plan->values[output->node], 0, EXACT, &value));
    *bytes = (size_t)value;
    return SUBTILE_OK;
}

static subtile_status make_plan(subtile_gemm *gemm, const subtile_call *call, struct plan *plan) {
    if (!gemm || !call) return FAIL(SUBTILE_INVALID_ARGUMENT, "the GEMM and the call must not be null");
    TRY(read_call(call, gemm->library->compute_units, &plan->inputs));
    TRY(choose(gemm, &plan->inputs, &plan->member));
    plan->row = row_of(plan->member);
    plan->choice.solution = plan->row->name;
    evaluate(&plan->row->specialisation->launch, subject_of(plan->member), &plan->inputs, plan->values);
    TRY(bytes_of(plan, SCRATCH_BYTES, &plan->choice.scratch_bytes));
    return bytes_of(plan, ZEROS_BYTES, &plan->choice.zeros_bytes);
}

subtile_status subtile_select(subtile_gemm *gemm, const subtile_call *call, subtile_choice *choice) {
    struct plan plan;
    if (!choice) return FAIL(SUBTILE_INVALID_ARGUMENT, "the result must not be null");
    TRY(make_plan(gemm, call, &plan));
    *choice = plan.choice;
    return SUBTILE_OK;
}

static bool find_output(const struct formula *formula, const double *values, const char *name,
                        double *value) {
    for (uint32_t i = 0; i < formula->output_count; i++)
        if (strcmp(formula->outputs[i].name, name) == 0) {
            *value = values[formula->outputs[i].node];
            return true;
        }
    return false;
}

subtile_status subtile_query(subtile_gemm *gemm, const subtile_call *call, const char *name, double *value) {
    struct plan plan;
    if (!name || !value) return FAIL(SUBTILE_INVALID_ARGUMENT, "the name and the result must not be null");
    TRY(make_plan(gemm, call, &plan));
    const struct specialisation *specialisation = plan.row->specialisation;
    const struct formula *formulas[] = {&specialisation->launch, &specialisation->limits,
                                        specialisation->speed};
    for (size_t i = 0; i < sizeof formulas / sizeof formulas[0]; i++) {
        evaluate(formulas[i], subject_of(plan.member), &plan.inputs, plan.values);
        if (find_output(formulas[i], plan.values, name, value)) return SUBTILE_OK;
    }
    return FAIL(SUBTILE_INVALID_ARGUMENT, "%s has no `%s`", plan.row->name, name);
}

static bool is_named(struct input input, const char *name) {
    return input.field == FIELDS && input.name[0] == name[0] && strcmp(input.name, name) == 0;
}

static bool takes_pointer(const struct specialisation *specialisation, const char *name) {
    for (const struct step *step = specialisation->steps;
         step < specialisation->steps + specialisation->step_count; step++)
        for (uint32_t i = 0; i < step->argument_count; i++)
            if (step->arguments[i].kind == POINTER && is_named(step->arguments[i].input, name)) return true;
    return false;
}

static bool takes_number(const struct specialisation *specialisation, const char *name) {
    const struct node *nodes = specialisation->launch.nodes;
    for (uint32_t i = 0; i < specialisation->launch.node_count; i++)
        if (nodes[i].operation == NUMBER && is_named(nodes[i].input, name)) return true;
    return false;
}

// An argument that the kernel would ignore is a mistake: the result would not be the one that was meant.
static subtile_status check_call(const struct plan *plan) {
    const struct specialisation *specialisation = plan->row->specialisation;
    for (size_t i = 0; i < plan->inputs.more_count; i++) {
        const subtile_argument *given = &plan->inputs.more[i];
        const char *ignored = given->pointer && !takes_pointer(specialisation, given->name)      ? "pointer"
                              : given->number != 0 && !takes_number(specialisation, given->name) ? "number"
                                                                                                 : NULL;
        if (ignored)
            return FAIL(SUBTILE_INVALID_ARGUMENT, "%s takes no %s `%s`", plan->row->name, ignored,
                        given->name);
    }
    const struct check *broken = first_broken(&specialisation->launch, plan->values);
    if (!broken) return SUBTILE_OK;
    char reason[LONGEST_MESSAGE];
    word_check(broken, plan->values, reason);
    return FAIL(broken->status, "%s", reason);
}

static subtile_status check_memory(const struct plan *plan, const char *name, const void *memory,
                                   size_t given, size_t needed) {
    if (needed > (memory ? given : 0))
        return FAIL(SUBTILE_INVALID_ARGUMENT, "%s needs %zu bytes of `%s` in the workspace, which has %zu",
                    plan->row->name, needed, name, memory ? given : 0);
    if (needed && (uintptr_t)memory % WORKSPACE_ALIGNMENT)
        return FAIL(SUBTILE_INVALID_ARGUMENT, "the workspace's `%s` must be aligned to %d bytes", name,
                    WORKSPACE_ALIGNMENT);
    return SUBTILE_OK;
}

// The host is little-endian, as the GPU is, so a narrow argument is the first bytes of `bits`.
static subtile_status pack(const struct plan *plan, const struct argument *argument,
                           const subtile_workspace *workspace, int64_t *bits) {
    const char *name = argument->input.name;
    double value = plan->values[argument->node];
    if (argument->kind == U32) return whole(name, value, 0, 0x1p32, bits);
    if (argument->kind == I32) return whole(name, value, -0x1p31, 0x1p31, bits);
    if (argument->kind == F32) {
        memcpy(bits, &(float){(float)value}, sizeof(float));
    } else if (argument->kind == F64) {
        memcpy(bits, &value, sizeof value);
    } else if (argument->kind == POINTER) {
        const subtile_argument *given = look_up(&plan->inputs, argument->input);
        if (given) *bits = (intptr_t)given->pointer;
    } else if (value >= 0) {
        TRY(whole(name, value, 0, EXACT, bits));
        *bits += (intptr_t)(argument->kind == IN_ZEROS ? workspace->zeros : workspace->scratch);
    }
    return SUBTILE_OK;
}

static subtile_status prepare(subtile_library *library, const struct plan *plan, uint32_t number,
                              const subtile_workspace *workspace, struct launch *launch) {
    const struct step *step = &plan->row->specialisation->steps[number];
    int64_t workgroups, threads;
    TRY(whole("workgroups", plan->values[step->workgroups], 0, 0x1p32, &workgroups));
    TRY(whole("threads", plan->values[step->threads], 0, 0x1p32, &threads));
    launch->workgroups = (unsigned)workgroups;
    launch->threads = (unsigned)threads;
    launch->size = 0;
    if (!workgroups) return SUBTILE_OK;
    for (int axis = 0; axis < 2; axis++) {
        const char *name = axis ? "grid_z" : "grid_y";
        double value = 1;
        int64_t count;
        find_output(&plan->row->specialisation->launch, plan->values, name, &value);
        TRY(whole(name, value, 1, (double)launch->workgroups + 1, &count));
        launch->rows[axis] = (unsigned)count;
        launch->workgroups /= (unsigned)count;
    }
    for (uint32_t i = 0; i < step->argument_count; i++) {
        int64_t bits = 0;
        size_t size = argument_size(step->arguments[i].kind);
        TRY(pack(plan, &step->arguments[i], workspace, &bits));
        memcpy(launch->arguments + launch->size, &bits, size);
        launch->size += size;
    }
    return function_of(library, plan->row, number, &launch->function);
}

static subtile_status check_gpu(const subtile_library *library) {
    int device;
    if (!library->has_gpu)
        return FAIL(SUBTILE_INVALID_ARGUMENT, "a library from subtile_open_for has no GPU; use subtile_open");
    TRY(CALL_HIP(&library->hip, GetDevice, &device));
    if (device == library->device) return SUBTILE_OK;
    return FAIL(SUBTILE_HIP_ERROR, "the library was opened on GPU %d, but GPU %d is now current",
                library->device, device);
}

static subtile_status queue(const subtile_library *library, struct launch *launches, uint32_t count,
                            void *stream) {
    for (struct launch *launch = launches; launch < launches + count; launch++) {
        void *extra[] = {BUFFER_POINTER, launch->arguments, BUFFER_SIZE, &launch->size, END};
        if (launch->workgroups)
            TRY(CALL_HIP(&library->hip, ModuleLaunchKernel, launch->function, launch->workgroups,
                         launch->rows[0], launch->rows[1], launch->threads, 1, 1, 0, stream, NULL, extra));
    }
    return SUBTILE_OK;
}

subtile_status subtile_launch(subtile_gemm *gemm, const subtile_call *call,
                              const subtile_workspace *workspace, void *stream) {
    static const subtile_workspace NO_WORKSPACE;
    struct plan plan;
    struct launch launches[MOST_STEPS];
    if (!workspace) workspace = &NO_WORKSPACE;
    TRY(make_plan(gemm, call, &plan));
    TRY(check_call(&plan));
    TRY(check_memory(&plan, "scratch", workspace->scratch, workspace->scratch_bytes,
                     plan.choice.scratch_bytes));
    TRY(check_memory(&plan, "zeros", workspace->zeros, workspace->zeros_bytes, plan.choice.zeros_bytes));
    TRY(check_gpu(gemm->library));
    uint32_t count = plan.row->specialisation->step_count;
    for (uint32_t i = 0; i < count; i++) TRY(prepare(gemm->library, &plan, i, workspace, &launches[i]));
    if (!plan.choice.scratch_bytes) return queue(gemm->library, launches, count, stream);
    // Another thread's launch on this stream must not come between the kernels that share the scratch.
    pthread_mutex_t *turn = &turns[(unsigned)gemm->library->device % MOST_TURNS];
    pthread_mutex_lock(turn);
    subtile_status status = queue(gemm->library, launches, count, stream);
    pthread_mutex_unlock(turn);
    return status;
}

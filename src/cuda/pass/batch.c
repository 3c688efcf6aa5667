/* Launches kernels/batch.cu, and gives each pass that it cannot take a kernel of its own. The table
 * of passes travels in the kernel's arguments, so a run copies nothing and can be captured. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/family.h"
#include "cuda/runtime/compiler.h"
#include "pass.h"

#include <string.h>

enum {
    MOST_TERMS = 32 * PT_PASS_THREADS, /* vectors in an output, which only one block adds */
    MOST_BLOCKS = 1 << 20              /* of one pass */
};

typedef struct table {
    pt_batch_args args;
    int words, capacity;
    int passes, launches; /* in all */
    pt_launch *launch;
    pt_open_launch open;
} table;

/* A pass as the kernel runs it. */
typedef struct entry {
    pt_batch_pass pass;
    const pt_loop *loops[POLYTAP_MAX_RANK + 1];
    int64_t pieces[POLYTAP_MAX_RANK + 1], blocks;
} entry;

/* Returns whether the kernel can run it. */
static bool describe(const pt_nest *nest, entry *e) {
    const unsigned reduced = pt_loops_of_kind(nest, PT_MAP_REDUCED);
    const unsigned plain = reduced | pt_loops_of_kind(nest, PT_MAP_SAME);
    if (plain + 1 != 1U << nest->rank || nest->rank > PT_BATCH_LOOPS || pt_nest_is_wide(nest))
        return false;
    const int reduced_loops = __builtin_popcount(reduced);
    int64_t terms = 1, pieces = 1;
    for (int l = 0, next_reduced = 0, next_kept = reduced_loops; l < nest->rank; l++) {
        const int at = reduced >> l & 1 ? next_reduced++ : next_kept++;
        e->loops[at] = &nest->loops[l];
        e->pieces[at] = pt_ceil_div(nest->loops[l].size, at == 0 ? PT_BATCH_VECTOR : 1);
        *(at < reduced_loops ? &terms : &pieces) *= e->pieces[at];
    }
    const int team_shift = pt_shift_for(pt_ceil_div(terms, PT_BATCH_ROUNDS), 0, 8);
    e->blocks = pt_ceil_div(pieces << team_shift,
                            reduced ? PT_PASS_THREADS : PT_BATCH_ROUNDS * PT_PASS_THREADS);
    e->pass =
        (pt_batch_pass){.rank = nest->rank,
                        .tensor_count = nest->tensor_count,
                        .before_count = nest->before.count,
                        .step_count = nest->before.count + nest->then.count,
                        .size = (int32_t)nest->loops[reduced ? __builtin_ctz(reduced) : 0].size,
                        .pieces = (int32_t)pieces,
                        .reduced_loops = reduced_loops,
                        .terms = (int32_t)terms,
                        .team_shift = team_shift,
                        .moments = nest->kind == PT_PASS_MOMENTS,
                        .second_output = (int32_t)nest->second_output,
                        .scale = pt_reduction_scale(nest),
                        .epsilon = nest->epsilon};
    return terms <= MOST_TERMS && e->blocks <= MOST_BLOCKS;
}

/* ---- The table ---- */

static void clear(table *t) {
    const size_t bytes = offsetof(pt_batch_args, table) + (size_t)t->capacity * sizeof(uint64_t);
    t->launch = pt_start_launch(&t->open, &t->args, bytes);
    t->launch->threads = PT_PASS_THREADS;
    t->launch->shared_bytes = PT_PASS_THREADS / 32 * sizeof(pt_tally);
    t->words = 0;
}

static polytap_status flush(pt_program *program, table *t) {
    if (t->args.count == 0) return POLYTAP_OK;
    pt_prelude prelude;
    pt_begin_prelude(&prelude, program->gpu, PT_PASS_THREADS);
    pt_define(&prelude, "TABLE_WORDS", t->capacity);
    pt_end_prelude(&prelude, "cuda/pass/kernels/batch.cu");
    PT_TRY(pt_add_launch(program, t->launch, &prelude, "pt_pass_batch"));
    t->launches++;
    clear(t);
    return POLYTAP_OK;
}

static bool has_room(const table *t, const pt_batch_pass *pass) {
    const size_t bytes = sizeof *pass + (size_t)pass->rank * sizeof(pt_divisor) +
                         (size_t)pass->tensor_count * sizeof(pt_batch_tensor) +
                         (size_t)pass->step_count * sizeof(pt_batch_step);
    return t->args.count < PT_BATCH_PASSES &&
           t->words + (int)(bytes / sizeof(uint64_t)) <= t->capacity &&
           t->launch->pointer_count + pass->tensor_count <= PT_MAX_POINTERS;
}

static void *append(table *t, const void *item, size_t bytes) {
    uint64_t *to = t->args.table + t->words;
    t->words += (int)(bytes / sizeof *to);
    return memcpy(to, item, bytes);
}

static void append_steps(table *t, const pt_nest_steps *steps) {
#define CODE_OF(kind, name, ...) [kind] = PT_CODE_##name,
    static const int32_t codes[] = {PT_POINTWISE_STEPS(CODE_OF)};
    for (const pt_nest_step *s = steps->at; s < steps->at + steps->count; s++) {
        pt_batch_step step = {.code = codes[s->kind]};
        for (int i = 0; i < PT_STEP_PARAMETERS; i++) {
            step.tensors[i] = (uint16_t)pt_greater(s->tensors[i], 0);
            step.constants[i] = s->constants[i];
        }
        append(t, &step, sizeof step);
    }
}

static void append_record(table *t, const pt_nest *nest, const entry *e, int set) {
    t->passes++;
    t->args.first_blocks[t->args.count] = (int32_t)t->launch->blocks;
    t->args.records[t->args.count++] = (uint16_t)t->words;
    t->launch->blocks += e->blocks;
    append(t, &e->pass, sizeof e->pass);
    for (int l = 0; l < nest->rank; l++) {
        const pt_divisor pieces = pt_divisor_of(e->pieces[l]);
        append(t, &pieces, sizeof pieces);
    }
    for (int i = 0; i < nest->tensor_count; i++) {
        pt_batch_tensor tensor = {.type = (int32_t)nest->dtypes[i]};
        for (int l = 0; l < nest->rank; l++) tensor.strides[l] = (int32_t)e->loops[l]->strides[i];
        pt_point(t->launch, append(t, &tensor, sizeof tensor), pt_tensor_address(i, set));
    }
    append_steps(t, &nest->before);
    append_steps(t, &nest->then);
}

/* Before CUDA 12.1, a kernel's arguments end at 4 KB. */
static polytap_status find_capacity(const pt_gpu *gpu, int *words) {
    pt_target target;
    PT_TRY(pt_compiler_target(gpu, &target));
    const bool large = gpu->large_arguments && target.version >= 1201;
    *words = large ? TABLE_WORDS : (4096 - offsetof(pt_batch_args, table)) / sizeof(uint64_t);
    return POLYTAP_OK;
}

static polytap_status add_alone(pt_program *program, const pt_nest *nest, int set) {
    return pt_nest_reduces(nest) ? pt_add_reduction(program, nest, set)
                                 : pt_add_map(program, nest, set);
}

static polytap_status add_batch(pt_program *program, const pt_pass *passes, int count) {
    table t;
    t.passes = t.launches = 0;
    PT_TRY(find_capacity(program->gpu, &t.capacity));
    clear(&t);
    const pt_draft explanation = program->explanation; /* hundreds of lines would not fit */
    for (int i = 0; i < count; i++) {
        pt_nest nest;
        entry e;
        pt_lower_pass(&passes[i], &nest);
        if (!describe(&nest, &e)) {
            PT_TRY(add_alone(program, &nest, i));
            continue;
        }
        if (!has_room(&t, &e.pass)) PT_TRY(flush(program, &t));
        append_record(&t, &nest, &e, i);
    }
    PT_TRY(flush(program, &t));
    program->explanation = explanation;
    pt_write(&program->explanation, "kernel: batch of %d passes in %d %s", t.passes, t.launches,
             t.launches == 1 ? "launch" : "launches");
    if (t.passes < count) pt_write(&program->explanation, ", and %d alone", count - t.passes);
    pt_write(&program->explanation, "\n");
    return POLYTAP_OK;
}

polytap_status pt_add_passes(pt_program *program, const pt_pass *passes, int count, bool batch) {
    if (batch) return add_batch(program, passes, count);
    for (int i = 0; i < count; i++) {
        pt_nest nest;
        pt_lower_pass(&passes[i], &nest);
        PT_TRY(add_alone(program, &nest, i));
    }
    return POLYTAP_OK;
}

polytap_status pt_add_pass_over(pt_program *program, const pt_pass *pass, int set,
                                pt_address input) {
    pt_nest nest;
    pt_lower_pass(pass, &nest);
    PT_TRY(add_alone(program, &nest, set));
    for (pt_launch *launch = program->launches; launch; launch = launch->next)
        for (pt_pointer *p = launch->pointers; p < launch->pointers + launch->pointer_count; p++)
            if (p->to.memory == PT_THE_INPUT && p->to.set == set) p->to = input;
    return POLYTAP_OK;
}

#include "program.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/side_by_side.h"
#include "memo.h"
#include "module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Building ---- */

polytap_status pt_create_program(const pt_gpu *gpu, pt_program **program) {
    pt_program *made = *program = malloc(sizeof *made);
    if (!made) return pt_out_of_memory("a job");
    memset(made, 0, offsetof(pt_program, explanation));
    made->gpu = gpu;
    made->explanation = pt_draft_over(made->explanation_words, PT_EXPLANATION_WORDS);
    return POLYTAP_OK;
}

void pt_free_program(pt_program *program) {
    for (pt_launch *l = program->launches, *next; l; l = next) {
        next = l->next;
        free(l);
    }
    free(program);
}

size_t pt_reserve(pt_program *program, int64_t bytes) {
    const size_t offset = program->workspace_size;
    program->workspace_size += (size_t)pt_round_up(bytes, PT_RESERVE_ALIGNMENT);
    return offset;
}

pt_launch *pt_start_launch(pt_open_launch *open, void *args, size_t bytes) {
    memset(args, 0, bytes);
    open->launch = (pt_launch){.args = args, .args_bytes = bytes, .pointers = open->pointers};
    return &open->launch;
}

void pt_point(pt_launch *launch, const void *field, pt_address to) {
    if (launch->pointer_count < PT_MAX_POINTERS)
        launch->pointers[launch->pointer_count] =
            (pt_pointer){(size_t)((const char *)field - (char *)launch->args), to};
    launch->pointer_count++;
}

static polytap_status print_and_load(const pt_gpu *gpu, const pt_draft *source, const char *entry,
                                     void **function) {
    pt_expect_slow_work();
    char buffer[16384];
    pt_text text = pt_text_over(buffer, sizeof buffer);
    pt_print_draft(source, &text);
    if (text.cut)
        return pt_fail(POLYTAP_UNSUPPORTED, "the layer's description passes %zu bytes",
                       sizeof buffer);
    return pt_load_kernel(gpu, buffer, entry, function);
}

static polytap_status find_kernel(const pt_gpu *gpu, const pt_prelude *source, const char *entry,
                                  void **function) {
    static pt_memo loaded;
    if (!source->identity) return print_and_load(gpu, &source->text, entry, function);
    const int64_t words[] = {(intptr_t)source->identity, (intptr_t)entry, (intptr_t)gpu};
    const pt_key key = pt_key_of(words, PT_COUNT(words));
    void *const *known = pt_recall(&loaded, &key);
    if (known) {
        *function = *known;
        return POLYTAP_OK;
    }
    PT_TRY(print_and_load(gpu, &source->text, entry, function));
    if (*function) pt_remember(&loaded, &key, function, sizeof *function);
    return POLYTAP_OK;
}

polytap_status pt_add_launch(pt_program *program, const pt_launch *launch, pt_prelude *source,
                             const char *entry) {
    if (launch->blocks > INT32_MAX)
        return pt_fail(POLYTAP_UNSUPPORTED, "the layer needs %" PRId64 " blocks, past CUDA's limit",
                       launch->blocks);
    if (launch->args_bytes > PT_MAX_ARGUMENT_BYTES || launch->pointer_count > PT_MAX_POINTERS)
        return pt_fail(POLYTAP_UNSUPPORTED, "%s has too many arguments: %zu bytes, %d pointers",
                       entry, launch->args_bytes, launch->pointer_count);
    void *function;
    PT_TRY(find_kernel(program->gpu, source, entry, &function));

    const size_t pointer_bytes = (size_t)launch->pointer_count * sizeof *launch->pointers;
    pt_launch *copy = malloc(sizeof *copy + pointer_bytes + launch->args_bytes);
    if (!copy) return pt_out_of_memory("a launch");
    *copy = *launch;
    copy->function = function;
    copy->next = NULL;
    copy->pointers = memcpy(copy + 1, launch->pointers, pointer_bytes);
    copy->args = memcpy(copy->pointers + copy->pointer_count, launch->args, launch->args_bytes);
    *pt_next_launch(program) = copy;
    return POLYTAP_OK;
}

pt_launch **pt_next_launch(pt_program *program) {
    pt_launch **link = &program->launches;
    while (*link) link = &(*link)->next;
    return link;
}

void pt_redirect(pt_launch *first, const pt_address to[PT_MEMORIES]) {
    for (pt_launch *l = first; l; l = l->next)
        for (pt_pointer *p = l->pointers; p < l->pointers + l->pointer_count; p++) {
            const pt_address start = to[p->to.memory];
            if (start.memory != PT_NOWHERE)
                p->to = (pt_address){start.memory, start.offset + p->to.offset, start.set};
        }
}

/* ---- Running ---- */

static const void *start_of(pt_memory memory, const pt_buffers *buffers) {
    switch (memory) {
    case PT_NOWHERE: return NULL;
    case PT_THE_INPUT: return buffers->input;
    case PT_THE_WEIGHT: return buffers->weight;
    case PT_THE_BIAS: return buffers->bias;
    case PT_THE_OUTPUT: return buffers->output;
    case PT_IN_WORKSPACE:
    case PT_PACKED_WEIGHT: return buffers->workspace;
    default: return buffers->operands[memory - PT_FIRST_OPERAND];
    }
}

static const void *resolve(const pt_address *address, const pt_buffers *buffers) {
    buffers += address->set;
    if (address->memory == PT_PACKED_WEIGHT && buffers->packed_weight)
        return buffers->packed_weight;
    const char *start = start_of(address->memory, buffers);
    return start ? start + address->offset : NULL;
}

void pt_fill_arguments(const pt_launch *launch, const pt_buffers *buffers, void *args) {
    memcpy(args, launch->args, launch->args_bytes);
    for (int i = 0; i < launch->pointer_count; i++) {
        const void *pointer = resolve(&launch->pointers[i].to, buffers);
        memcpy((char *)args + launch->pointers[i].field, &pointer, sizeof pointer);
    }
}

static int start(const pt_launch *launch, const pt_buffers *buffers, void *stream, bool overlap) {
    static const pt_launch_attribute programmatic_stream_serialization = {6, {1}};
    _Alignas(16) char args[PT_MAX_ARGUMENT_BYTES];
    pt_fill_arguments(launch, buffers, args);
    void *parameters[] = {args};
    const pt_launch_config config = {.blocks = {(unsigned)launch->blocks, 1, 1},
                                     .threads = {(unsigned)launch->threads, 1, 1},
                                     .shared_bytes = (unsigned)launch->shared_bytes,
                                     .stream = stream,
                                     .attributes = &programmatic_stream_serialization,
                                     .attribute_count = overlap};
    return pt_driver.launch(&config, launch->function, parameters, NULL);
}

const pt_launch *pt_first_launch(const pt_program *program, const pt_buffers *buffers) {
    return buffers->packed_weight ? program->launches->next : program->launches;
}

polytap_status pt_run_program(const pt_program *program, const pt_buffers *buffers, void *stream) {
    PT_TRY(pt_gpu_enter(program->gpu, stream));
    int result = 0;
    for (const pt_launch *l = pt_first_launch(program, buffers); l && result == 0; l = l->next)
        result = start(l, buffers, stream, program->gpu->overlaps_launches);
    pt_gpu_leave();
    return pt_driver_status(result, "launch a kernel");
}

polytap_status pt_pack_ahead(const pt_program *program, const pt_buffers *buffers, void *stream) {
    PT_TRY(pt_gpu_enter(program->gpu, stream));
    int result = start(program->launches, buffers, stream, false);
    if (result == 0) result = pt_driver.wait_for_stream(stream);
    pt_gpu_leave();
    return pt_driver_status(result, "pack a weight");
}

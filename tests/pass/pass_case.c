#include "pass_case.h"

#include "core/steps.h"

#include <inttypes.h>

pt_pass case_pass(const pass_case *test) {
    pt_pass pass = test->pass;
    pass.input = test->tensors[PASS_INPUT];
    pass.output = test->tensors[PASS_OUTPUT];
    pass.operands = test->tensors + PASS_OPERANDS;
    pass.before = test->before;
    pass.then = test->then;
    return pass;
}

pt_buffers case_buffers(void *const data[PASS_TENSORS], void *workspace) {
    pt_buffers buffers = {
        .input = data[PASS_INPUT], .output = data[PASS_OUTPUT], .workspace = workspace};
    memcpy(buffers.operands, data + PASS_OPERANDS, sizeof buffers.operands);
    return buffers;
}

size_t case_bytes(const pass_case *test, int tensor) {
    const polytap_tensor *t = &test->tensors[tensor];
    const int64_t more = tensor == PASS_OUTPUT ? test->pass.second_output : 0;
    return polytap_tensor_bytes(t) + (size_t)more * element_bytes(t->dtype);
}

polytap_tensor laid_out(polytap_dtype dtype, shape extent, const int *order, int64_t pitch) {
    polytap_tensor tensor = polytap_dense_tensor(NULL, dtype, extent.rank, extent.sizes);
    int64_t stride = 1;
    for (int i = 0; i < extent.rank; i++) {
        tensor.strides[order[i]] = stride;
        stride *= extent.sizes[order[i]];
        if (stride > 1) stride = (stride + pitch - 1) / pitch * pitch;
    }
    return tensor;
}

void add_pass_step(pass_case *test, bool before, polytap_step step) {
    if (before) test->before[test->pass.before_count++] = step;
    else test->then[test->pass.then_count++] = step;
}

int add_pass_operand(pass_case *test, polytap_tensor operand) {
    test->tensors[PASS_OPERANDS + test->pass.operand_count] = operand;
    return test->pass.operand_count++;
}

static void print_steps(FILE *file, const char *name, const polytap_step *steps, int count) {
    for (const polytap_step *step = steps; step < steps + count; step++) {
        fprintf(file, "  %s: %s %g %g", name, pt_step_name(step->kind), step->values[0],
                step->values[1]);
        for (int i = 0; i < step->operand_count; i++)
            fprintf(file, " operand %d", step->operands[i]);
        fprintf(file, "\n");
    }
}

void print_pass(FILE *file, const pass_case *test) {
    const pt_pass *pass = &test->pass;
    fprintf(file, "  seed %" PRIu64 ", kind %d, data %d, fill %g, padding counts %d\n", test->seed,
            (int)pass->kind, (int)test->data, pass->fill, pass->padding_counts);
    for (int i = 0; i < PASS_OPERANDS + pass->operand_count; i++) {
        const polytap_tensor *t = &test->tensors[i];
        fprintf(file, "  %s: %s %s, strides %s, offset %" PRId64 "\n",
                i == PASS_INPUT    ? "input"
                : i == PASS_OUTPUT ? "output"
                                   : "operand",
                dtype_names[t->dtype], format_sizes(t->sizes, t->rank).text,
                format_sizes(t->strides, t->rank).text, test->offsets[i]);
    }
    for (int a = 0; a < test->tensors[PASS_INPUT].rank; a++) {
        const pt_pass_axis *axis = &pass->axes[a];
        const int64_t numbers[] = {axis->padding, axis->padding_end, axis->window, axis->stride,
                                   axis->dilation};
        if (axis->map != PT_AXIS_SAME || axis->window > 0)
            fprintf(file,
                    "  axis %d: map %d, mode %d, interpolation %d by %g, padding and window %s\n",
                    a, (int)axis->map, (int)axis->padding_mode, (int)axis->interpolation,
                    axis->scale, format_sizes(numbers, 5).text);
    }
    print_steps(file, "before", test->before, pass->before_count);
    print_steps(file, "then", test->then, pass->then_count);
}

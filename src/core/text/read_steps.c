/* The steps of layer text, and the operands that they bring. */
#include "core/arithmetic.h"
#include "core/steps.h"
#include "core/text.h"
#include "parser.h"

#include <inttypes.h>
#include <string.h>

typedef struct step_list {
    polytap_step *steps;
    size_t *count;
    int64_t *sizes; /* of the value that the next step meets */
} step_list;

static polytap_status append(parser *p, const char *at, step_list list, polytap_step step) {
    EXPECT(at, *list.count < POLYTAP_MAX_STEPS, "too many steps; the limit is %d",
           POLYTAP_MAX_STEPS);
    list.steps[(*list.count)++] = step;
    return POLYTAP_OK;
}

/* Gives the last step a new operand: one value a channel, or one for each element. */
static polytap_status add_operand(parser *p, const char *at, step_list list, bool per_channel) {
    polytap_args *args = &p->workload->args;
    EXPECT(at, args->operand_count < PT_MAX_OPERANDS, "too many operands; the limit is %d",
           PT_MAX_OPERANDS);
    const int index = (int)args->operand_count++, rank = args->input.rank;
    const int channel = is_matmul(p) ? rank - 2 : 1;
    polytap_tensor *operand = &p->workload->operands[index];
    if (per_channel) {
        const int64_t sizes[] = {list.sizes[channel], 1, 1, 1};
        *operand = polytap_dense_tensor(NULL, p->dtype, rank - channel, sizes);
    } else {
        PT_TRY(pt_make_tensor(p, at, rank, list.sizes, p->given[LAYOUT].values[0], operand));
    }
    polytap_step *step = &list.steps[*list.count - 1];
    step->operands[step->operand_count++] = index;
    return POLYTAP_OK;
}

/* A pointwise step whose parameters are all new operands. */
static polytap_status append_with_operands(parser *p, const char *at, step_list list,
                                           polytap_step_kind kind, bool per_channel) {
    PT_TRY(append(p, at, list, (polytap_step){.kind = kind}));
    for (int i = 0; i < pt_pointwise_by_kind(kind)->parameters; i++)
        PT_TRY(add_operand(p, at, list, per_channel));
    return POLYTAP_OK;
}

static polytap_status read_mark(parser *p, const pt_word *step, char mark, const char *arguments) {
    const char *at = p->scanner.at;
    EXPECT(at, pt_scan_mark(&p->scanner, mark), "%s takes %s: expected \"%c\", not %s", step->text,
           arguments, mark, pt_scan_quote(at).text);
    return POLYTAP_OK;
}

static polytap_status append_norm(parser *p, const char *at, step_list list, polytap_step norm) {
    PT_TRY(append(p, at, list, norm));
    PT_TRY(append_with_operands(p, at, list, POLYTAP_STEP_MULTIPLY, true));
    return append_with_operands(p, at, list, POLYTAP_STEP_ADD, true);
}

static polytap_status read_instance_norm(parser *p, const pt_word *name, step_list list) {
    polytap_step step = {POLYTAP_STEP_GROUP_NORM, .values = {1e-5}, .groups = list.sizes[1]};
    if (pt_scan_mark(&p->scanner, '(')) {
        PT_TRY(pt_scan_real(&p->scanner, name->text, step.values));
        PT_TRY(read_mark(p, name, ')', "nothing, or (epsilon)"));
    }
    return append_norm(p, name->at, list, step);
}

static polytap_status read_group_norm(parser *p, const pt_word *name, step_list list) {
    const char *arguments = "(groups) or (groups,epsilon)";
    polytap_step step = {POLYTAP_STEP_GROUP_NORM, .values = {1e-5}};
    pt_numbers groups;
    PT_TRY(read_mark(p, name, '(', arguments));
    PT_TRY(pt_scan_numbers(&p->scanner, "group_norm's group count", 1, &groups));
    EXPECT(groups.at, groups.count == 1, "group_norm's group count must be one number, not %s",
           pt_sizes(groups.values, groups.count).text);
    step.groups = groups.values[0];
    if (pt_scan_mark(&p->scanner, ',')) PT_TRY(pt_scan_real(&p->scanner, name->text, step.values));
    PT_TRY(read_mark(p, name, ')', arguments));
    return append_norm(p, name->at, list, step);
}

/* Cropping the sum is a change of padding, so what is cropped is never computed. */
static polytap_status read_crop(parser *p, const pt_word *name, step_list list) {
    polytap_layer *layer = &p->workload->layer;
    EXPECT(name->at, name->at == p->given[THEN].at, "%s must be the first step", name->text);
    int64_t *const paddings[] = {layer->padding, layer->padding_end};
    for (int side = 0; side < 2; side++) {
        pt_numbers given;
        int64_t crop[3] = {0};
        PT_TRY(read_mark(p, name, side == 0 ? '(' : ',', "(start,end)"));
        PT_TRY(pt_scan_numbers(&p->scanner, "the crop", 0, &given));
        PT_TRY(pt_spread(p, "the crop", &given, crop));
        for (int i = 0; i < 3 && i < layer->rank; i++) {
            EXPECT(given.at, crop[i] < list.sizes[2 + i],
                   "a crop of %" PRId64 " leaves nothing of %" PRId64, crop[i], list.sizes[2 + i]);
            list.sizes[2 + i] -= crop[i];
            paddings[side][i] +=
                layer->operation == POLYTAP_CONV ? -product(crop[i], layer->stride[i]) : crop[i];
        }
    }
    return read_mark(p, name, ')', "(start,end)");
}

static polytap_status read_pool(parser *p, const pt_word *name, step_list list) {
    const char *arguments = "(window) or (window,stride)";
    pt_numbers window, stride;
    PT_TRY(read_mark(p, name, '(', arguments));
    PT_TRY(pt_scan_numbers(&p->scanner, "the pool's window", 1, &window));
    stride = window;
    if (pt_scan_mark(&p->scanner, ','))
        PT_TRY(pt_scan_numbers(&p->scanner, "the pool's stride", 1, &stride));
    PT_TRY(read_mark(p, name, ')', arguments));
    const bool max = strcmp(name->text, "max_pool") == 0;
    polytap_step step = {.kind = max ? POLYTAP_STEP_MAX_POOL : POLYTAP_STEP_AVG_POOL};
    PT_TRY(pt_spread(p, "the pool's window", &window, step.window));
    PT_TRY(pt_spread(p, "the pool's stride", &stride, step.stride));
    for (int i = 0; i < 3 && step.stride[i] > 0; i++)
        list.sizes[2 + i] = pt_greater(list.sizes[2 + i] - step.window[i], 0) / step.stride[i] + 1;
    return append(p, name->at, list, step);
}

static polytap_status read_pointwise(parser *p, const pt_word *name, step_list list) {
#define STEP_NAME(kind, function, ...) #function ", "
    const pt_pointwise_info *info = pt_pointwise_by_name(name->text);
    EXPECT(name->at, info, "expected a step, not %s; the steps are %s",
           pt_scan_quote(name->at).text,
           PT_POINTWISE_STEPS(STEP_NAME) "scale, shift, residual, crop, group_norm, instance_norm, "
                                         "max_pool, avg_pool");
    const char *arguments = info->parameters == 1 ? "one number" : "two numbers";
    polytap_step step = {.kind = info->kind};
    for (int i = 0; i < info->parameters; i++) {
        PT_TRY(read_mark(p, name, i == 0 ? '(' : ',', arguments));
        PT_TRY(pt_scan_real(&p->scanner, name->text, &step.values[i]));
    }
    if (info->parameters > 0) PT_TRY(read_mark(p, name, ')', arguments));
    return append(p, name->at, list, step);
}

static polytap_status read_step(parser *p, const pt_word *name, step_list list) {
    const char *text = name->text;
    if (strcmp(text, "scale") == 0)
        return append_with_operands(p, name->at, list, POLYTAP_STEP_MULTIPLY, true);
    if (strcmp(text, "shift") == 0)
        return append_with_operands(p, name->at, list, POLYTAP_STEP_ADD, true);
    if (strcmp(text, "residual") == 0)
        return append_with_operands(p, name->at, list, POLYTAP_STEP_ADD, false);
    if (strcmp(text, "snake") == 0)
        return append_with_operands(p, name->at, list, POLYTAP_STEP_SNAKE, true);

    static const struct {
        const char *name;
        polytap_status (*read)(parser *, const pt_word *, step_list);
    } spatial[] = {{"crop", read_crop},
                   {"group_norm", read_group_norm},
                   {"instance_norm", read_instance_norm},
                   {"max_pool", read_pool},
                   {"avg_pool", read_pool}};
    for (int i = 0; i < PT_COUNT(spatial); i++) {
        if (strcmp(text, spatial[i].name) != 0) continue;
        EXPECT(name->at, list.steps == p->workload->then && !is_matmul(p),
               "%s can only be among a convolution's `then` steps", text);
        return spatial[i].read(p, name, list);
    }
    return read_pointwise(p, name, list);
}

static polytap_status read_steps(parser *p, enum key key, step_list list) {
    if (!p->given[key].at) return POLYTAP_OK;
    p->scanner.at = p->given[key].at;
    do {
        const pt_word name = pt_scan_word(&p->scanner);
        PT_TRY(read_step(p, &name, list));
        EXPECT(p->scanner.at, *p->scanner.at != '(', "%s takes no arguments, but has %s", name.text,
               pt_scan_quote(p->scanner.at).text);
    } while (pt_scan_mark(&p->scanner, ','));
    return POLYTAP_OK;
}

polytap_status pt_read_steps(parser *p, int64_t *output) {
    polytap_workload *w = p->workload;
    PT_TRY(
        read_steps(p, BEFORE, (step_list){w->before, &w->layer.before_count, w->args.input.sizes}));
    return read_steps(p, THEN, (step_list){w->then, &w->layer.then_count, output});
}

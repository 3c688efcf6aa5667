/* Layer text: one line, read into a layer and the shapes of its tensors. Whatever the shapes do not
 * depend on is left for polytap_plan_create() and polytap_prepare() to judge. */
#include "arithmetic.h"
#include "problem.h"
#include "steps.h"
#include "tagged.h"
#include "text.h"
#include "workload_scan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 65536 };
#define MOST_ELEMENTS 0x1p52

struct polytap_workload {
    char name[256];
    polytap_layer layer;
    polytap_args args;
    polytap_step before[POLYTAP_MAX_STEPS], then[POLYTAP_MAX_STEPS];
    polytap_tensor operands[PT_MAX_OPERANDS];
};

/* ---- Keys ---- */

enum {
    FOR_CONV = 1 << POLYTAP_CONV,
    FOR_TRANSPOSE = 1 << POLYTAP_CONV_TRANSPOSE,
    FOR_MATMUL = 1 << POLYTAP_MATMUL,
    FOR_CONVS = FOR_CONV | FOR_TRANSPOSE
};

/* clang-format off */
enum key {
    INPUT, OUT, KERNEL, STRIDE, PADDING, PADDING_END, PADDING_MODE, OUTPUT_PADDING, DILATION,
    GROUPS, BIAS, LAYOUT, BATCH, M, K, N, BEFORE, THEN, KEY_COUNT
};
/* clang-format on */

/* Each in the order of its enumeration. */
static const char *const operations[] = {"conv", "conv_transpose", "matmul", NULL};
static const char *const padding_modes[] = {"zeros", "reflect", "replicate", "circular", NULL};
static const char *const layouts[] = {"contiguous", "channels_last", NULL};

static const struct {
    const char *name;
    int operations;
    enum { NUMBER, SIZES, CHOICE, FLAG, STEPS } form;
    bool required;
    int64_t least;
    const char *const *choices;
} keys[KEY_COUNT] = {
    [INPUT] = {"input", FOR_CONVS, SIZES, .required = true},
    [OUT] = {"out", FOR_CONVS, NUMBER, .required = true, .least = 1},
    [KERNEL] = {"kernel", FOR_CONVS, SIZES, .required = true, .least = 1},
    [STRIDE] = {"stride", FOR_CONVS, SIZES, .least = 1},
    [PADDING] = {"padding", FOR_CONVS, SIZES, .least = -PT_LARGEST_NUMBER},
    [PADDING_END] = {"padding_end", FOR_CONVS, SIZES, .least = -PT_LARGEST_NUMBER},
    [PADDING_MODE] = {"padding_mode", FOR_CONV, CHOICE, .choices = padding_modes},
    [OUTPUT_PADDING] = {"output_padding", FOR_TRANSPOSE, SIZES, .least = 0},
    [DILATION] = {"dilation", FOR_CONVS, SIZES, .least = 1},
    [GROUPS] = {"groups", FOR_CONVS, NUMBER, .least = 1},
    [BIAS] = {"bias", FOR_CONVS, .form = FLAG},
    [LAYOUT] = {"layout", FOR_CONVS, CHOICE, .choices = layouts},
    [BATCH] = {"batch", FOR_MATMUL, .form = SIZES},
    [M] = {"m", FOR_MATMUL, NUMBER, .required = true},
    [K] = {"k", FOR_MATMUL, NUMBER, .required = true},
    [N] = {"n", FOR_MATMUL, NUMBER, .required = true},
    [BEFORE] = {"before", FOR_CONVS | FOR_MATMUL, .form = STEPS},
    [THEN] = {"then", FOR_CONVS | FOR_MATMUL, .form = STEPS},
};

typedef struct parser {
    pt_scanner scanner;
    polytap_dtype dtype;
    polytap_workload *workload;
    pt_numbers given[KEY_COUNT]; /* `at` is null for a key that the line lacks */
} parser;

#define EXPECT(at, ...) PT_EXPECT(&p->scanner, at, __VA_ARGS__)

static bool is_matmul(const parser *p) { return p->workload->layer.operation == POLYTAP_MATMUL; }

static bool applies(const parser *p, int key) {
    return (keys[key].operations & 1 << p->workload->layer.operation) != 0;
}

static polytap_status read_choice(parser *p, const char *what, const char *const *choices,
                                  int64_t *chosen) {
    const pt_word word = pt_scan_word(&p->scanner);
    char known[128];
    pt_text list = pt_text_over(known, sizeof known);
    for (*chosen = 0; choices[*chosen]; ++*chosen) {
        if (strcmp(word.text, choices[*chosen]) == 0) return POLYTAP_OK;
        pt_append(&list, "%s%s", *chosen ? ", " : "", choices[*chosen]);
    }
    EXPECT(word.at, false, "%s must be one of %s, not %s", what, known,
           pt_scan_quote(word.at).text);
}

/* Steps need the shapes, which a later key may give: so they are passed over, and read last. */
static void skip_steps(pt_scanner *scanner) {
    do {
        pt_scan_word(scanner);
        if (!pt_scan_mark(scanner, '(')) continue;
        scanner->at += strcspn(scanner->at, ")#\r\n");
        pt_scan_mark(scanner, ')');
    } while (pt_scan_mark(scanner, ','));
}

static polytap_status read_key(parser *p) {
    const pt_word word = pt_scan_word(&p->scanner);
    char known[256];
    pt_text list = pt_text_over(known, sizeof known);
    int key = KEY_COUNT;
    for (int i = 0; i < KEY_COUNT; i++) {
        if (strcmp(word.text, keys[i].name) == 0) key = i;
        if (applies(p, i)) pt_append(&list, "%s%s", list.length ? ", " : "", keys[i].name);
    }
    const char *operation = operations[p->workload->layer.operation];
    EXPECT(word.at, *word.at != ',', "unexpected comma in %s: sizes are written 3x3, numbers %s",
           pt_scan_quote(word.at).text, "1000, and spaces separate keys");
    EXPECT(word.at, key < KEY_COUNT, "unknown key %s; %s takes %s", pt_scan_quote(word.at).text,
           operation, known);
    EXPECT(word.at, applies(p, key), "%s is not a key of %s, which takes %s", word.text, operation,
           known);

    pt_numbers *value = &p->given[key];
    EXPECT(word.at, !value->at, "%s is given twice; the first is at column %d", word.text,
           pt_scan_column(&p->scanner, value->at));
    const bool has_value = pt_scan_mark(&p->scanner, '=');
    EXPECT(word.at, has_value == (keys[key].form != FLAG), "%s %s", word.text,
           has_value ? "takes no value: write it alone, or leave it out" : "needs = and a value");
    *value = (pt_numbers){.at = has_value ? p->scanner.at : word.at, .count = 1};
    switch (keys[key].form) {
    case FLAG: return POLYTAP_OK;
    case STEPS: skip_steps(&p->scanner); return POLYTAP_OK;
    case CHOICE: return read_choice(p, word.text, keys[key].choices, value->values);
    default: PT_TRY(pt_scan_numbers(&p->scanner, word.text, keys[key].least, value));
    }
    EXPECT(value->at, keys[key].form == SIZES || value->count == 1, "%s must be one number, not %s",
           word.text, pt_scan_quote(value->at).text);
    return POLYTAP_OK;
}

/* ---- Shapes ---- */

/* One number stands for every axis; with none, `axes` stays as it is. */
static polytap_status spread(parser *p, const char *what, const pt_numbers *given, int64_t *axes) {
    const int rank = p->workload->layer.rank;
    if (!given->at) return POLYTAP_OK;
    EXPECT(given->at, given->count == 1 || given->count == rank,
           "%s %s has %d sizes, but the input is %d-D", what,
           pt_sizes(given->values, given->count).text, given->count, rank);
    for (int i = 0; i < rank; i++) axes[i] = given->values[given->count == 1 ? 0 : i];
    return POLYTAP_OK;
}

static polytap_status make_tensor(parser *p, const char *at, int rank, const int64_t *sizes,
                                  bool channels_last, polytap_tensor *tensor) {
    double elements = 1;
    for (int i = 0; i < rank; i++) elements *= (double)pt_greater(sizes[i], 1);
    EXPECT(at, elements <= MOST_ELEMENTS, "a tensor of %s is too large",
           pt_sizes(sizes, rank).text);
    *tensor = polytap_dense_tensor(NULL, p->dtype, rank, sizes);
    if (channels_last) {
        for (int i = 2; i < rank; i++) tensor->strides[i] *= sizes[1];
        tensor->strides[1] = 1;
    }
    return POLYTAP_OK;
}

/* An axis too short for its kernel counts as 1 here; polytap_prepare() refuses it. */
static int64_t output_size(const polytap_layer *layer, int axis, int64_t size, int64_t kernel) {
    const double reach = (double)layer->dilation[axis] * (double)(kernel - 1) + 1;
    const double padding = (double)(layer->padding[axis] + layer->padding_end[axis]);
    const double stride = (double)layer->stride[axis], extra = (double)layer->output_padding[axis];
    const double result = layer->operation == POLYTAP_CONV
                              ? floor(((double)size + padding - reach) / stride) + 1
                              : (double)(size - 1) * stride + reach + extra - padding;
    return (int64_t)fmin(fmax(result, 1), 2 * MOST_ELEMENTS);
}

static polytap_status shape_conv(parser *p, int64_t *output) {
    polytap_layer *layer = &p->workload->layer;
    polytap_args *args = &p->workload->args;
    const pt_numbers *given = p->given, *input = &given[INPUT];
    EXPECT(input->at, input->count >= 3,
           "input is %s, but needs a batch, channels and 1 to 3 spatial sizes",
           pt_sizes(input->values, input->count).text);
    layer->rank = input->count - 2;
    layer->padding_mode = (polytap_padding_mode)given[PADDING_MODE].values[0];
    if (given[GROUPS].at) layer->groups = given[GROUPS].values[0];

    const int64_t in = input->values[1], out = given[OUT].values[0];
    EXPECT(given[GROUPS].at, in % layer->groups == 0 && out % layer->groups == 0,
           "groups is %" PRId64 ", but must divide the %" PRId64 " input and %" PRId64
           " output channels",
           layer->groups, in, out);
    const bool transposed = layer->operation == POLYTAP_CONV_TRANSPOSE;
    int64_t weight[5] = {transposed ? in : out, (transposed ? out : in) / layer->groups};
    PT_TRY(spread(p, "kernel", &given[KERNEL], weight + 2));
    PT_TRY(spread(p, "stride", &given[STRIDE], layer->stride));
    PT_TRY(spread(p, "dilation", &given[DILATION], layer->dilation));
    PT_TRY(spread(p, "padding", &given[PADDING], layer->padding));
    memcpy(layer->padding_end, layer->padding, sizeof layer->padding);
    PT_TRY(spread(p, "padding_end", &given[PADDING_END], layer->padding_end));
    PT_TRY(spread(p, "output_padding", &given[OUTPUT_PADDING], layer->output_padding));

    PT_TRY(make_tensor(p, input->at, input->count, input->values, given[LAYOUT].values[0],
                       &args->input));
    PT_TRY(make_tensor(p, given[KERNEL].at, input->count, weight, false, &args->weight));
    if (given[BIAS].at) args->bias = polytap_dense_tensor(NULL, p->dtype, 1, &out);
    output[0] = input->values[0];
    output[1] = out;
    for (int i = 2; i < input->count; i++)
        output[i] = output_size(layer, i - 2, input->values[i], weight[i]);
    return POLYTAP_OK;
}

static polytap_status shape_matmul(parser *p, int64_t *output) {
    const pt_numbers *given = p->given;
    const int rows = given[BATCH].count, columns = rows + 1, rank = rows + 2;
    memcpy(output, given[BATCH].values, sizeof given[BATCH].values);
    output[rows] = given[K].values[0];
    output[columns] = given[N].values[0];
    PT_TRY(make_tensor(p, given[N].at, rank, output, false, &p->workload->args.input));
    output[rows] = given[M].values[0];
    output[columns] = given[K].values[0];
    PT_TRY(make_tensor(p, given[M].at, rank, output, false, &p->workload->args.weight));
    output[columns] = given[N].values[0];
    return POLYTAP_OK;
}

/* ---- Steps ---- */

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

/* A step whose parameter is a new operand: one value a channel, or one for each element. */
static polytap_status append_with_operand(parser *p, const char *at, step_list list,
                                          polytap_step_kind kind, bool per_channel) {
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
        PT_TRY(make_tensor(p, at, rank, list.sizes, p->given[LAYOUT].values[0], operand));
    }
    return append(p, at, list, (polytap_step){kind, .operand_count = 1, .operands = {index}});
}

static polytap_status read_mark(parser *p, const pt_word *step, char mark, const char *arguments) {
    const char *at = p->scanner.at;
    EXPECT(at, pt_scan_mark(&p->scanner, mark), "%s takes %s: expected \"%c\", not %s", step->text,
           arguments, mark, pt_scan_quote(at).text);
    return POLYTAP_OK;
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
    PT_TRY(append(p, name->at, list, step));
    PT_TRY(append_with_operand(p, name->at, list, POLYTAP_STEP_MULTIPLY, true));
    return append_with_operand(p, name->at, list, POLYTAP_STEP_ADD, true);
}

static polytap_status read_pool(parser *p, const pt_word *name, step_list list,
                                polytap_step_kind kind) {
    const char *arguments = "(window) or (window,stride)";
    pt_numbers window, stride;
    PT_TRY(read_mark(p, name, '(', arguments));
    PT_TRY(pt_scan_numbers(&p->scanner, "the pool's window", 1, &window));
    stride = window;
    if (pt_scan_mark(&p->scanner, ','))
        PT_TRY(pt_scan_numbers(&p->scanner, "the pool's stride", 1, &stride));
    PT_TRY(read_mark(p, name, ')', arguments));
    polytap_step step = {.kind = kind};
    PT_TRY(spread(p, "the pool's window", &window, step.window));
    PT_TRY(spread(p, "the pool's stride", &stride, step.stride));
    for (int i = 0; i < 3 && step.stride[i] > 0; i++)
        list.sizes[2 + i] = pt_greater(list.sizes[2 + i] - step.window[i], 0) / step.stride[i] + 1;
    return append(p, name->at, list, step);
}

static polytap_status read_pointwise(parser *p, const pt_word *name, step_list list) {
#define STEP_NAME(kind, function, parameters, trend) #function ", "
    const pt_pointwise_info *info = pt_pointwise_by_name(name->text);
    EXPECT(name->at, info, "expected a step, not %s; the steps are %s",
           pt_scan_quote(name->at).text,
           PT_POINTWISE_STEPS(STEP_NAME) "scale, shift, residual, group_norm, max_pool, avg_pool");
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
        return append_with_operand(p, name->at, list, POLYTAP_STEP_MULTIPLY, true);
    if (strcmp(text, "shift") == 0)
        return append_with_operand(p, name->at, list, POLYTAP_STEP_ADD, true);
    if (strcmp(text, "residual") == 0)
        return append_with_operand(p, name->at, list, POLYTAP_STEP_ADD, false);

    const bool max = strcmp(text, "max_pool") == 0, pool = max || strcmp(text, "avg_pool") == 0;
    if (!pool && strcmp(text, "group_norm") != 0) return read_pointwise(p, name, list);
    EXPECT(name->at, list.steps == p->workload->then && !is_matmul(p),
           "%s can only be among a convolution's `then` steps", text);
    if (!pool) return read_group_norm(p, name, list);
    return read_pool(p, name, list, max ? POLYTAP_STEP_MAX_POOL : POLYTAP_STEP_AVG_POOL);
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

/* ---- The line ---- */

static polytap_status read_line(parser *p) {
    polytap_workload *workload = p->workload;
    polytap_layer *layer = &workload->layer;
    *layer = (polytap_layer)POLYTAP_LAYER_INIT;
    layer->before = workload->before;
    layer->then = workload->then;
    workload->args = (polytap_args)POLYTAP_ARGS_INIT;
    workload->args.operands = workload->operands;

    int64_t operation = 0;
    PT_TRY(pt_scan_name(&p->scanner, workload->name, sizeof workload->name));
    PT_TRY(read_choice(p, "the operation", operations, &operation));
    layer->operation = (polytap_operation)operation;
    while (!pt_scan_is_done(&p->scanner)) PT_TRY(read_key(p));
    for (int key = 0; key < KEY_COUNT; key++)
        EXPECT(p->scanner.at, p->given[key].at || !keys[key].required || !applies(p, key),
               "%s needs %s=", operations[operation], keys[key].name);

    int64_t output[POLYTAP_MAX_RANK] = {0};
    PT_TRY(is_matmul(p) ? shape_matmul(p, output) : shape_conv(p, output));
    const step_list before = {workload->before, &layer->before_count, workload->args.input.sizes};
    PT_TRY(read_steps(p, BEFORE, before));
    return read_steps(p, THEN, (step_list){workload->then, &layer->then_count, output});
}

polytap_status polytap_workload_parse(const char *line, polytap_dtype dtype,
                                      polytap_workload **workload) {
    PT_REQUIRE(workload, "the place for the workload is null");
    *workload = NULL;
    PT_REQUIRE(line, "the line is null");
    PT_REQUIRE((unsigned)dtype <= POLYTAP_BFLOAT16, "dtype %d is not a polytap_dtype", (int)dtype);
    if (strnlen(line, LONGEST_LINE + 1) > LONGEST_LINE)
        return pt_fail(POLYTAP_UNSUPPORTED, "the line is longer than %d bytes", LONGEST_LINE);

    parser p = {.scanner = pt_scanner_over(line), .dtype = dtype};
    const char *end = line + strcspn(line, "\r\n"), *next = end + strspn(end, "\r\n");
    PT_EXPECT(&p.scanner, end, !*next, "expected one line, but another starts with %s",
              pt_scan_quote(pt_scanner_over(next).at).text);
    if (pt_scan_is_done(&p.scanner)) return POLYTAP_OK;

    p.workload = calloc(1, sizeof *p.workload);
    if (!p.workload) return pt_out_of_memory("a workload");
    const polytap_status status = read_line(&p);
    if (status == POLYTAP_OK) *workload = p.workload;
    else free(p.workload);
    return status;
}

void polytap_workload_destroy(polytap_workload *workload) { free(workload); }

const char *polytap_workload_name(const polytap_workload *workload) {
    return workload ? workload->name : "";
}

polytap_status polytap_workload_describe(const polytap_workload *workload, polytap_layer *layer,
                                         polytap_args *args) {
    PT_REQUIRE(workload, "the workload is null");
    PT_TRY(pt_write_tagged("layer", layer, PT_FIRST_LAYER_SIZE, &workload->layer, sizeof *layer));
    return pt_write_tagged("args", args, PT_FIRST_ARGS_SIZE, &workload->args, sizeof *args);
}

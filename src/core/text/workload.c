/* Layer text: one line, read into a layer and the shapes of its tensors. Whatever the shapes do not
 * depend on is left for polytap_plan_create() and polytap_prepare() to judge. */
#include "core/arithmetic.h"
#include "core/gradient.h"
#include "core/tagged.h"
#include "core/text.h"
#include "parser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 65536 };

/* ---- Keys ---- */

enum {
    FOR_CONV = 1 << POLYTAP_CONV,
    FOR_TRANSPOSE = 1 << POLYTAP_CONV_TRANSPOSE,
    FOR_MATMUL = 1 << POLYTAP_MATMUL,
    FOR_CONVS = FOR_CONV | FOR_TRANSPOSE
};

/* Each in the order of its enumeration. */
static const char *const operations[] = {"conv",
                                         "conv_transpose",
                                         "matmul",
                                         "conv_weight_gradient",
                                         "conv_transpose_weight_gradient",
                                         "matmul_weight_gradient",
                                         NULL};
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
    [CAUSAL] = {"causal", FOR_CONVS, .form = FLAG},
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

static bool applies(const parser *p, int key) {
    return (keys[key].operations & 1 << p->workload->layer.operation) != 0;
}

static polytap_status read_choice(parser *p, const char *what, const char *const *choices,
                                  int64_t *chosen) {
    const pt_word word = pt_scan_word(&p->scanner);
    char known[160];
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

polytap_status pt_spread(parser *p, const char *what, const pt_numbers *given, int64_t *axes) {
    const int rank = p->workload->layer.rank;
    if (!given->at) return POLYTAP_OK;
    EXPECT(given->at, given->count == 1 || given->count == rank,
           "%s %s has %d sizes, but the input is %d-D", what,
           pt_sizes(given->values, given->count).text, given->count, rank);
    for (int i = 0; i < rank; i++) axes[i] = given->values[given->count == 1 ? 0 : i];
    return POLYTAP_OK;
}

polytap_status pt_make_tensor(parser *p, const char *at, int rank, const int64_t *sizes,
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

/* No output depends on a later input, and the length is the input's, scaled by the stride. */
static polytap_status make_causal(parser *p, const int64_t *kernel) {
    polytap_layer *layer = &p->workload->layer;
    const char *at = p->given[CAUSAL].at;
    EXPECT(at, !p->given[PADDING].at && !p->given[PADDING_END].at,
           "causal sets the padding, so %s cannot be given too",
           keys[p->given[PADDING].at ? PADDING : PADDING_END].name);
    for (int i = 0; i < layer->rank; i++) {
        const int64_t span = product(layer->dilation[i], kernel[i] - 1);
        if (layer->operation == POLYTAP_CONV) layer->padding[i] = span;
        else layer->padding_end[i] = span + 1 - layer->stride[i];
    }
    return POLYTAP_OK;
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
    PT_TRY(pt_spread(p, "kernel", &given[KERNEL], weight + 2));
    PT_TRY(pt_spread(p, "stride", &given[STRIDE], layer->stride));
    PT_TRY(pt_spread(p, "dilation", &given[DILATION], layer->dilation));
    PT_TRY(pt_spread(p, "padding", &given[PADDING], layer->padding));
    memcpy(layer->padding_end, layer->padding, sizeof layer->padding);
    PT_TRY(pt_spread(p, "padding_end", &given[PADDING_END], layer->padding_end));
    PT_TRY(pt_spread(p, "output_padding", &given[OUTPUT_PADDING], layer->output_padding));
    if (given[CAUSAL].at) PT_TRY(make_causal(p, weight + 2));

    PT_TRY(pt_make_tensor(p, input->at, input->count, input->values, given[LAYOUT].values[0],
                          &args->input));
    PT_TRY(pt_make_tensor(p, given[KERNEL].at, input->count, weight, false, &args->weight));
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
    PT_TRY(pt_make_tensor(p, given[N].at, rank, output, false, &p->workload->args.input));
    output[rows] = given[M].values[0];
    output[columns] = given[K].values[0];
    PT_TRY(pt_make_tensor(p, given[M].at, rank, output, false, &p->workload->args.weight));
    output[columns] = given[N].values[0];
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
    layer->operation = pt_forward_operation((polytap_operation)operation); /* the same shapes */
    while (!pt_scan_is_done(&p->scanner)) PT_TRY(read_key(p));
    for (int key = 0; key < KEY_COUNT; key++)
        EXPECT(p->scanner.at, p->given[key].at || !keys[key].required || !applies(p, key),
               "%s needs %s=", operations[operation], keys[key].name);

    int64_t output[POLYTAP_MAX_RANK] = {0};
    PT_TRY(is_matmul(p) ? shape_matmul(p, output) : shape_conv(p, output));
    PT_TRY(pt_read_steps(p, output));
    layer->operation = (polytap_operation)operation;
    return POLYTAP_OK;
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

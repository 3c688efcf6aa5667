/* Layer text: what it means, what it forgives and what it refuses. The arguments are files whose
 * every layer must parse and prepare. */
#include "expect.h"
#include "harness.h"
#include "layer_list.h"

#include <locale.h>
#include <stdlib.h>

/* A line's layer and tensors, in print_case()'s words, after its name. */
static char *meaning_of(const char *line, polytap_dtype dtype) {
    char *words = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&words, &length);
    polytap_workload *workload = NULL;
    if (polytap_workload_parse(line, dtype, &workload) != POLYTAP_OK) {
        fprintf(file, "%s", polytap_error_message());
    } else if (workload) {
        const test_case test = workload_case(workload, POLYTAP_MATH_FP32, DATA_SIGNED);
        const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), usual = uselocale(plain);
        fprintf(file, "[%s]\n", polytap_workload_name(workload));
        print_case(file, &test);
        uselocale(usual);
        freelocale(plain);
    }
    polytap_workload_destroy(workload);
    fclose(file);
    return words;
}

static void expect_meaning(int line, const char *text, polytap_dtype dtype, const char *words) {
    char *meaning = meaning_of(text, dtype);
    expect_at(line, strstr(meaning, words), words, meaning);
    free(meaning);
}

#define MEANS(text, words) expect_meaning(__LINE__, text, POLYTAP_FLOAT32, words)
#define CONV "conv input=2x4x9x8 out=6 kernel=3 "

static void test_meanings(void) {
    MEANS("up: conv_transpose input=8x512x861 out=256 kernel=16 stride=8 padding=4 groups=2 bias",
          "[up]\n  conv_transpose groups=2 stride=8 dilation=1 padding=4 padding_end=4 "
          "padding_mode=zeros output_padding=0; math fp32, data signed\n"
          "  input: float32 8x512x861, strides 440832x861x1, offset 0\n"
          "  weight: float32 512x128x16, strides 2048x16x1, offset 0\n"
          "  bias: float32 256,");
    MEANS(CONV "groups=2", "weight: float32 6x2x3x3,");
    MEANS(CONV "stride=2x3 dilation=2 padding=1x-2 padding_end=0 padding_mode=circular",
          "[]\n  conv groups=1 stride=2x3 dilation=2x2 padding=1x-2 padding_end=0x0 "
          "padding_mode=circular");
    MEANS("conv_transpose input=1x1x2x3x4 out=1 kernel=1x2x3 stride=3 output_padding=0x1x2",
          "output_padding=0x1x2");
    MEANS(CONV "layout=channels_last", "input: float32 2x4x9x8, strides 288x1x32x4,");
    MEANS("conv input=2x4x9 out=6 kernel=3 layout=channels_last", "2x4x9, strides 36x1x4,");
    MEANS("matmul m=5 k=3 n=7",
          "input: float32 3x7, strides 7x1, offset 0\n  weight: float32 5x3,");
    MEANS("matmul batch=2x4 m=5 k=3 n=7", "weight: float32 2x4x5x3,");
    expect_meaning(__LINE__, CONV "then=scale", POLYTAP_BFLOAT16, "operand 0: bfloat16 6x1x1,");

    MEANS(CONV "then=group_norm(3),scale,max_pool(4x2),clamp(0,1)",
          "then: group_norm(3,1e-05) multiply(operand 0) add(operand 1) multiply(operand 2) "
          "max_pool(4x2,4x2) clamp(0,1)\n");
    MEANS(CONV "then=group_norm(2,1e-3),avg_pool(3,1x2),relu,add(-.5),multiply(+2),clamp(-inf,6)",
          "group_norm(2,0.001) multiply(operand 0) add(operand 1) avg_pool(3x3,1x2) relu() "
          "add(-0.5) multiply(2) clamp(-inf,6)\n");
    MEANS(CONV "before=shift,leaky_relu(0.1)", "before: add(operand 0) leaky_relu(0.1)\n");
    MEANS(
        CONV
        "then=subtract(1),subtract_from(2),divide(3),divide_into(4),glu(5),abs,square,sqrt,exp,sin",
        "subtract(1) subtract_from(2) divide(3) divide_into(4) glu(5) abs() square() sqrt() exp() "
        "sin()\n");
    MEANS(CONV "before=snake,elu(2) then=instance_norm,gelu,gelu_tanh,silu,mish,hardswish",
          "before: snake(operand 0,operand 1) elu(2)\n  then: group_norm(6,1e-05) "
          "multiply(operand 2) add(operand 3) gelu() gelu_tanh() silu() mish() hardswish()\n");
    MEANS(CONV "then=instance_norm(0.5),tanh,sigmoid", "group_norm(6,0.5) multiply");
    MEANS(CONV "causal dilation=1x3", "padding=2x6 padding_end=0x0");
    MEANS("conv_transpose input=1x1x5 out=2 kernel=7 stride=2 causal", "padding=0 padding_end=5");
    MEANS(CONV "stride=1x2 padding=1 then=crop(2x1,0x1)", "padding=-1x-1 padding_end=1x-1");
    MEANS(CONV "then=crop(1,2),residual", "operand 0: float32 2x6x4x3,");
    MEANS("conv_transpose input=1x1x5 out=2 kernel=4 stride=2 padding=1 then=crop(2,3)",
          "padding=3 padding_end=4");
    MEANS(CONV "before=shift", "operand 0: float32 4x1x1,");
    MEANS("conv then=residual input=2x4x9x8 out=6 kernel=3 stride=2",
          "operand 0: float32 2x6x4x3,");
    MEANS(CONV "then=max_pool(2),residual layout=channels_last", "2x6x3x3, strides 54x1x18x6,");
    MEANS("conv_transpose input=1x1x5 out=2 kernel=4 stride=2 padding=1 then=residual",
          "operand 0: float32 1x2x10,");
    MEANS("matmul batch=2 m=5 k=3 n=7 then=scale", "operand 0: float32 5x1,");
}

static void test_forgiveness(void) {
    static const char *const spellings[] = {
        "Up 1: conv input=2x4x9x8 out=6 kernel=3x2 bias then=leaky_relu(0.5),clamp(0,1)\r\n",
        "\xEF\xBB\xBFUp 1: conv input=2x4x9x8 out=6 kernel=3x2 bias then=leaky_relu(.5),clamp(0,1)",
        "\tUp 1 :\tconv\tinput=2x4x9x8 out=6\xC2\xA0kernel=3x2 bias then=leaky_relu(.5),clamp(0,1)",
        "Up 1:CONV Input=2X4X9X8 OUT=6 Kernel=3X2 BIAS Then=Leaky_ReLU(5E-1),CLAMP(0,1)",
        "Up 1: conv input=2×4×9×8 out=6 kernel=3 × 2 bias then=leaky_relu(0.5),clamp(0,1)#a: b=c",
        "Up 1: conv then = leaky_relu ( 0.5 ) , clamp(0, 1) bias kernel = 3x2 out=06 input=2x4x9x8",
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        MEANS(spellings[i],
              "[Up 1]\n  conv groups=1 stride=1x1 dilation=1x1 padding=0x0 padding_end=0x0 "
              "padding_mode=zeros output_padding=0x0; math fp32, data signed\n"
              "  then: leaky_relu(0.5) clamp(0,1)\n"
              "  input: float32 2x4x9x8, strides 288x72x8x1, offset 0\n"
              "  weight: float32 6x4x3x2, strides 24x6x2x1, offset 0\n  bias: float32 6,");

    static const char *const blanks[] = {"", " \t\r\n", "# name: conv", "\xEF\xBB\xBF # note\r"};
    for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++) {
        polytap_workload *workload = (polytap_workload *)&workload;
        EXPECT_OK(polytap_workload_parse(blanks[i], POLYTAP_FLOAT32, &workload));
        EXPECT(workload == NULL);
    }
}

static void expect_refusal(int line, const char *text, const char *words) {
    polytap_workload *workload = (polytap_workload *)&workload;
    expect_status_at(line, polytap_workload_parse(text, POLYTAP_FLOAT32, &workload),
                     POLYTAP_INVALID, words);
    expect_at(line, workload == NULL, "no workload", "");
}

#define REFUSES(text, words) expect_refusal(__LINE__, text, words)
#define TIMES_8(text) text text text text text text text text

static void test_refusals(void) {
    REFUSES("a: deconv input=1x1x1",
            "column 4: the operation must be one of conv, conv_transpose, "
            "matmul, conv_weight_gradient, conv_transpose_weight_gradient, "
            "matmul_weight_gradient, not \"deconv\"");
    REFUSES("a:", "not the end of the line");
    REFUSES(CONV "strides=2", "column 35: unknown key \"strides=2\"; conv takes input, out,");
    REFUSES("é×: conv input=1×1×1 oot=1", "column 22: unknown key \"oot=1\"");
    REFUSES(CONV "out=6", "column 35: out is given twice; the first is at column 24");
    REFUSES(CONV "bias bias", "bias is given twice");
    REFUSES(CONV "output_padding=1", "column 35: output_padding is not a key of conv");
    REFUSES("matmul m=1 k=1 n=1 bias", "bias is not a key of matmul, which takes batch, m, k, n,");
    REFUSES("matmul m=1 k=1", "matmul needs n=");
    REFUSES("conv input=1x1x1 out=1", "conv needs kernel=");
    REFUSES(CONV "bias=false", "bias takes no value");
    REFUSES(CONV "stride 2", "stride needs = and a value");
    REFUSES(CONV "stride=", "stride must be a whole number or sizes such as 3x3, not the end");
    REFUSES(CONV "stride=1x0", "column 44: stride is 0, but must be at least 1");
    REFUSES(CONV "stride=1.5", "not \"1.5\"");
    REFUSES(CONV "stride=2x", "not \"2x\"");
    REFUSES(CONV "stride=2bias", "not \"2bias\"");
    REFUSES(CONV "stride=2,2", "column 43: unexpected comma");
    REFUSES(CONV "stride=2 2", "unknown key \"2\"");
    REFUSES(CONV "stride=1x2x3", "stride 1x2x3 has 3 sizes, but the input is 2-D");
    REFUSES(CONV "padding=\xE2\x88\x92"
                 "1",
            "not \"\\xE2\\x88\\x921\"");
    REFUSES(CONV "groups=2x2", "groups must be one number, not \"2x2\"");
    REFUSES(CONV "groups=4", "groups is 4, but must divide the 4 input and 6 output channels");
    REFUSES(CONV "padding_mode=wrap", "one of zeros, reflect, replicate, circular, not \"wrap\"");
    REFUSES("conv input=4x9 out=1 kernel=1", "input is 4x9, but needs a batch");
    REFUSES("conv input=1x1x1x1x1x1 out=1 kernel=1", "input has too many sizes");
    REFUSES("matmul m=18446744073709551617 k=1 n=1", "m is too large: \"18446744073709551617\"");
    REFUSES("matmul m=4294967296 k=4294967296 n=1", "4294967296x4294967296 is too large");
    REFUSES(
        "conv_transpose input=1x1x999999999999 out=1 kernel=1 stride=999999999999 then=residual",
        "is too large");
    REFUSES(CONV "# first\n" CONV, "expected one line, but another starts with \"conv\"");
    REFUSES("a\033[0m: " CONV, "column 2: the name holds the control character 0x1B");
    REFUSES(TIMES_8(TIMES_8("name")) ": " CONV, "the name has 256 bytes");

    REFUSES(CONV "then=relu,gleu", "column 45: expected a step, not \"gleu\"; the steps are add,");
    REFUSES(CONV "then=relu,crop(1,1)", "crop must be the first step");
    REFUSES(CONV "then=crop(3,3)", "a crop of 3 leaves nothing of 3");
    REFUSES(CONV "then=crop(1)", "crop takes (start,end)");
    REFUSES(CONV "causal padding_end=1", "so padding_end cannot be given too");
    REFUSES(CONV "then=relu,", "expected a step, not the end of the line");
    REFUSES(CONV "then=relu, bias", "expected a step, not \"bias\"");
    REFUSES(CONV "then=relu(1)", "relu takes no arguments, but has \"(1)\"");
    REFUSES(CONV "then=scale(2)", "scale takes no arguments");
    REFUSES(CONV "then=leaky_relu", "leaky_relu takes one number");
    REFUSES(CONV "then=leaky_relu(0,1)", "column 52: leaky_relu takes one number: expected \")\"");
    REFUSES(CONV "then=clamp(0)", "clamp takes two numbers");
    REFUSES(CONV "then=clamp(0,1", "expected \")\", not the end of the line");
    REFUSES(CONV "then=add(nan)", "add needs a number, not \"nan)\"");
    REFUSES(CONV "then=add(1e39)", "is past float32's range");
    REFUSES(CONV "then=max_pool(0)", "the pool's window is 0");
    REFUSES(CONV "then=group_norm(2x2)", "group count must be one number, not 2x2");
    REFUSES(CONV "before=max_pool(2)", "max_pool can only be among a convolution's `then` steps");
    REFUSES("matmul m=1 k=1 n=1 then=group_norm(1)", "group_norm can only be among");
    REFUSES(CONV "then=" TIMES_8("relu,relu,relu,relu,") "relu", "too many steps; the limit is 32");
    REFUSES(CONV "then=" TIMES_8("scale,shift,") "scale", "too many operands; the limit is 16");
    REFUSES(NULL, "the line is null");

    static char long_line[70000];
    memset(long_line, ' ', sizeof long_line - 1);
    polytap_workload *workload = NULL;
    EXPECT_FAILURE(polytap_workload_parse(long_line, POLYTAP_FLOAT32, &workload),
                   POLYTAP_UNSUPPORTED, "longer than 65536 bytes");
    EXPECT_FAILURE(polytap_workload_parse(CONV, 7, &workload), POLYTAP_INVALID, "dtype 7");
}

/* Damaged lines parse or are refused with a column; the sanitizers watch the rest. */
static void test_damage(void) {
    static const char whole[] = "a: conv_transpose input=2×4x9 out=6 kernel=3 padding=-1 groups=2 "
                                "then=group_norm(3,1e-5),max_pool(2,1),clamp(0,inf),residual # b";
    generator random = {1};
    for (int turn = 0; turn < 20000; turn++) {
        char *line = strndup(whole, (size_t)random_between(&random, 40, 2 * sizeof whole));
        const int64_t last = (int64_t)strlen(line) - 1;
        for (int i = turn % 3; i > 0; i--) {
            const int64_t at = random_between(&random, 0, last);
            line[at] = (char)(turn % 2 ? random_between(&random, 1, 255)
                                       : whole[random_between(&random, 0, last)]);
        }
        polytap_workload *workload = NULL;
        const polytap_status status = polytap_workload_parse(line, POLYTAP_FLOAT32, &workload);
        expect_at(__LINE__, status == POLYTAP_OK || strstr(polytap_error_message(), "column "),
                  "a column", line);
        polytap_workload_destroy(workload);
        free(line);
    }
}

static void test_file(const char *path) {
    layer_list layers = {0};
    EXPECT(layer_list_add(&layers, path, POLYTAP_FLOAT32));
    for (size_t i = 0; i < layers.count; i++) {
        polytap_layer layer = POLYTAP_LAYER_INIT;
        polytap_args args = POLYTAP_ARGS_INIT;
        polytap_plan *plan = NULL;
        polytap_job *job = NULL;
        EXPECT_OK(polytap_workload_describe(layers.at[i].workload, &layer, &args));
        EXPECT_OK(polytap_plan_create(&layer, NULL, &plan));
        EXPECT_OK(polytap_prepare(plan, &args, &job));
        polytap_job_destroy(job);
        polytap_plan_destroy(plan);
    }
    layer_list_free(&layers);
}

int main(int argc, char **argv) {
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) printf("no locale with a decimal comma to try\n");
    test_meanings();
    test_forgiveness();
    test_refusals();
    test_damage();
    for (int i = 1; i < argc; i++) test_file(argv[i]);
    return expectations_result();
}

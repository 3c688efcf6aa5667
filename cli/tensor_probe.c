#include "tensor_probe.h"

#include <stdio.h>
#include <stdlib.h>

/* Either way, a warp's product is 16 x 128, and a round has several. */
enum { COLUMNS = 128, ACCUMULATORS = COLUMNS / 2, PRODUCTS_IN_ROUND = 8, OPERAND_WORDS = 6 };

static int depth_of(bool bfloat16) { return bfloat16 ? 16 : 8; }

double tensor_probe_flops(bool bfloat16) {
    const int warps = TENSOR_PROBE_THREADS / 32;
    return 2.0 * warps * PRODUCTS_IN_ROUND * 16 * COLUMNS * depth_of(bfloat16);
}

/* Zeros would draw less power, and run faster, than real data. These words read as values of either
 * sign, from 0.5 to 1, in both types. Accumulators differ, so that no two products can
 * be merged. */
static void write_operands(FILE *ptx) {
    fprintf(ptx, "mov.u32 thread, %%tid.x;\n"
                 "mov.u32 noise, thread;\n");
    for (int i = 0; i < OPERAND_WORDS; i++)
        fprintf(ptx,
                "mad.lo.u32 noise, noise, 0x2C9277B5, 0x3C6EF35F;\n"
                "and.b32 word%d, noise, 0x807F807F;\n"
                "or.b32 word%d, word%d, 0x3F003F00;\n",
                i, i, i);
    for (int i = 0; i < ACCUMULATORS; i++)
        fprintf(ptx, "add.u32 noise, thread, %d;\ncvt.rn.f32.u32 sum%d, noise;\n", i, i);
}

/* wgmma's second operand: 32 bytes for each column, unswizzled, with 128 bytes between the two
 * halves of a column and 256 between runs of eight columns. */
static void write_shared_operand(FILE *ptx) {
    fprintf(ptx, "mov.u32 address, slab;\n"
                 "bfe.u32 noise, address, 4, 14;\n"
                 "cvt.u64.u32 descriptor, noise;\n"
                 "or.b64 descriptor, descriptor, 0x1000080000;\n"
                 "mad.lo.u32 address, thread, 16, address;\n"
                 "st.shared.v4.b32 [address], {word2, word3, word4, word5};\n"
                 "fence.proxy.async.shared::cta;\n"
                 "bar.sync 0;\n");
}

static void write_wgmma_round(FILE *ptx, bool bfloat16) {
    fprintf(ptx, "wgmma.fence.sync.aligned;\n");
    for (int product = 0; product < PRODUCTS_IN_ROUND; product++) {
        fprintf(ptx, "wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s {", COLUMNS, depth_of(bfloat16),
                bfloat16 ? "bf16.bf16" : "tf32.tf32");
        for (int i = 0; i < ACCUMULATORS; i++) fprintf(ptx, "%ssum%d", i ? ", " : "", i);
        fprintf(ptx, "}, {word0, word1, word2, word3}, descriptor, 1, 1, 1%s;\n",
                bfloat16 ? ", 0" : "");
    }
    fprintf(ptx, "wgmma.commit_group.sync.aligned;\n"
                 "wgmma.wait_group.sync.aligned 0;\n");
}

static void write_mma_round(FILE *ptx, bool bfloat16) {
    for (int product = 0; product < PRODUCTS_IN_ROUND; product++) {
        for (int i = 0; i < ACCUMULATORS; i += 4) {
            char sums[80];
            snprintf(sums, sizeof sums, "{sum%d, sum%d, sum%d, sum%d}", i, i + 1, i + 2, i + 3);
            fprintf(ptx,
                    "mma.sync.aligned.m16n8k%d.row.col.f32.%s.f32 %s, "
                    "{word0, word1, word2, word3}, {word4, word5}, %s;\n",
                    depth_of(bfloat16), bfloat16 ? "bf16.bf16" : "tf32.tf32", sums, sums);
        }
    }
}

static void write_kernel(FILE *ptx, bool wgmma, bool bfloat16) {
    fprintf(ptx,
            ".version %s\n"
            ".target %s\n"
            ".address_size 64\n"
            ".visible .entry probe(.param .u64 sink, .param .u32 rounds) .maxntid %d, 1, 1 {\n"
            ".shared .align 128 .b8 slab[%d];\n"
            ".reg .b32 thread, noise, address, left, word<%d>;\n"
            ".reg .f32 sum<%d>;\n"
            ".reg .b64 descriptor, to;\n"
            ".reg .pred more;\n"
            "ld.param.u32 left, [rounds];\n",
            wgmma ? "8.0" : "7.0", wgmma ? "sm_90a" : "sm_80", TENSOR_PROBE_THREADS, COLUMNS * 32,
            OPERAND_WORDS, ACCUMULATORS);
    write_operands(ptx);
    if (wgmma) write_shared_operand(ptx);
    fprintf(ptx, "again:\n");
    (wgmma ? write_wgmma_round : write_mma_round)(ptx, bfloat16);
    fprintf(ptx, "sub.u32 left, left, 1;\n"
                 "setp.ne.u32 more, left, 0;\n"
                 "@more bra.uni again;\n");
    for (int i = 1; i < ACCUMULATORS; i++) fprintf(ptx, "add.f32 sum0, sum0, sum%d;\n", i);
    fprintf(ptx, "ld.param.u64 to, [sink];\n"
                 "cvta.to.global.u64 to, to;\n"
                 "mad.wide.u32 to, thread, 4, to;\n"
                 "st.global.f32 [to], sum0;\n"
                 "ret;\n"
                 "}\n");
}

char *tensor_probe_ptx(bool wgmma, bool bfloat16) {
    char *text = NULL;
    size_t length = 0;
    FILE *ptx = open_memstream(&text, &length);
    if (!ptx) return NULL;
    write_kernel(ptx, wgmma, bfloat16);
    if (fclose(ptx) == 0) return text;
    free(text);
    return NULL;
}

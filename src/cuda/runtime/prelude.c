#include "prelude.h"

#include "memo.h"

void pt_begin_prelude(pt_prelude *prelude, const pt_gpu *gpu, int threads) {
    prelude->text = pt_draft_over(prelude->words, PT_PRELUDE_WORDS);
    prelude->identity = NULL;
    pt_define(prelude, "THREADS", threads);
    pt_define(prelude, "HAS_WGMMA", gpu->wgmma);
    pt_define(prelude, "HAS_BULK_COPY", gpu->bulk_copy);
    pt_define(prelude, "HAS_SETMAXNREG", gpu->setmaxnreg);
}

void pt_write_list(pt_prelude *prelude, const char *first_format, const int *values, int count) {
    for (int i = 0; i < count; i++)
        pt_write_number(&prelude->text, i == 0 ? first_format : ", %d", values[i]);
    pt_write_word(&prelude->text, (intptr_t) "\n");
}

/* wgmma names each of its accumulators, and C's preprocessor cannot count. */
static void print_wgmma_operands(pt_text *text, int columns) {
    const int n = columns / 2;
    pt_append(text, "#define WGMMA_SIZE \"m64n%d\"\n#define WGMMA_SUMS \"{", columns);
    for (int i = 0; i < n; i++) pt_append(text, "%s%%%d", i ? "," : "", i);
    pt_append(text, "}\"\n#define WGMMA_OPERANDS WGMMA_SUMS \", {%%%d,%%%d,%%%d,%%%d}, %%%d\"\n", n,
              n + 1, n + 2, n + 3, n + 4);
    pt_append(text, "#define WGMMA_SHARED_OPERANDS WGMMA_SUMS \", %%%d, %%%d\"\n", n, n + 1);
    pt_append(text, "#define WGMMA_KEEP \"%%%d\"\n#define WGMMA_ACCUMULATORS(d)", n + 5);
    for (int i = 0; i < n; i++) pt_append(text, "%s \"+f\"(d[%d])", i ? "," : "", i);
    pt_append(text, "\n");
}

void pt_define_mma(pt_prelude *prelude, const pt_gpu *gpu, int columns) {
    pt_define(prelude, "MMA_COLUMNS", columns);
    if (gpu->wgmma) pt_write_later(&prelude->text, print_wgmma_operands, columns);
}

/* The identity is the place of the text in a table of all that have been met. */
void pt_close_prelude(pt_prelude *prelude, const char *last_line) {
    static pt_memo met;
    pt_write_word(&prelude->text, (intptr_t)last_line);
    const pt_key key = pt_key_of(prelude->words, prelude->text.length);
    prelude->hash = key.hash;
    if (prelude->text.cut || (prelude->identity = pt_recall(&met, &key))) return;
    pt_remember(&met, &key, "", 0);
    prelude->identity = pt_recall(&met, &key);
}

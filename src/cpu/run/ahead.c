/* Listing the cache lines that will be needed next. The product fetches them as it goes, so that
 * memory works while the core multiplies, and not only while it packs and stores. */
#include "cpu/work.h"

void pt_fetch_ahead(pt_ahead *ahead, const pt_view *view, const pt_box *box) {
    enum { LINE_BYTES = PT_LINE * sizeof(float) };
    int64_t size[PT_DIMS], index[PT_DIMS] = {0};
    for (int i = 0; i < PT_DIMS; i++)
        if ((size[i] = box->size[i]) <= 0) return;
    const int64_t element = pt_dtype_bytes(view->dtype), run = pt_take_run(view, size) * element;
    if (run < LINE_BYTES / 2) return;

    uintptr_t at = (uintptr_t)pt_view_from(view, box->start).data;
    for (int i = 0; i >= 0 && ahead->count < PT_MAX_AHEAD;) {
        const int64_t touched = pt_ceil_div((int64_t)(at % LINE_BYTES) + run, LINE_BYTES);
        const int64_t count = pt_lesser(touched, PT_MAX_AHEAD - ahead->count);
        uintptr_t *lines = ahead->lines + ahead->count;
        for (int64_t j = 0; j < count; j++) lines[j] = at + j * LINE_BYTES;
        ahead->count += count;
        for (i = PT_DIMS - 1; i >= 0 && ++index[i] == size[i]; i--) {
            index[i] = 0;
            at -= (size[i] - 1) * view->stride[i] * element;
        }
        if (i >= 0) at += view->stride[i] * element;
    }
}

/* Boxes of samples and pixels. */
#include "panels.h"

void pt_cut_grid(pt_grid *grid, int64_t cells, const int64_t unit[PT_DIMS],
                 const int64_t longest[PT_DIMS]) {
    grid->count = grid->cells = 1;
    for (int i = PT_WIDTH; i >= PT_SAMPLE; i--) {
        const int64_t room = cells / grid->cells;
        const int64_t most = longest[i] > 0 ? pt_lesser(room, longest[i]) : room;
        const int64_t units = pt_even_out(pt_ceil_div(grid->size[i], unit[i]), most / unit[i]);
        grid->box[i] = pt_lesser(units * unit[i], grid->size[i]);
        grid->boxes[i] = pt_ceil_div(grid->size[i], grid->box[i]);
        grid->count *= grid->boxes[i];
        grid->cells *= grid->box[i];
    }
}

pt_box pt_grid_box(const pt_grid *grid, int64_t index) {
    pt_box box = {.size = {1, 1}};
    for (int i = PT_WIDTH; i >= PT_SAMPLE; i--) {
        if (grid->boxes[i] > 1) {
            box.start[i] = index % grid->boxes[i] * grid->box[i];
            index /= grid->boxes[i];
        }
        box.size[i] = pt_lesser(grid->box[i], grid->size[i] - box.start[i]);
    }
    return box;
}

int64_t pt_cells_before(const pt_grid *grid, int64_t index) {
    if (index == grid->count) return pt_cells(grid->size);
    const pt_box box = pt_grid_box(grid, index);
    int64_t before = 0, inner = 1;
    for (int i = PT_WIDTH; i >= PT_SAMPLE; i--) {
        before = before * box.size[i] + box.start[i] * inner;
        inner *= grid->size[i];
    }
    return before;
}

int64_t pt_lay_out_pixels(const int64_t size[PT_DIMS], int64_t pitch, int64_t strides[PT_DIMS]) {
    strides[PT_GROUP] = 0;
    strides[PT_CHANNEL] = 1;
    for (int i = PT_WIDTH; i >= PT_SAMPLE; i--) {
        strides[i] = pitch;
        pitch *= size[i];
    }
    return pitch;
}

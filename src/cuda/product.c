#include "product.h"

#include "core/error.h"
#include "core/lower.h"

#include <string.h>

void pt_start_product(pt_problem *p, const pt_problem *original, int64_t in_channels,
                      int64_t out_channels, int64_t pixels) {
    memset(p, 0, offsetof(pt_problem, before));
    p->before.count = p->then.count = 0;
    p->dtype = original->dtype, p->math = original->math;
    p->rank = 1;
    p->samples = p->groups = 1;
    p->in_channels = in_channels, p->out_channels = out_channels;
    for (int a = 0; a < 3; a++) {
        p->final_size[a] = a == 2 ? pixels : 1;
        p->axes[a] = pt_plain_axis(p->final_size[a]);
    }
    p->weight_aligned = p->output_aligned = true;
    p->norm_at = p->pool_at = -1;
}

polytap_status pt_add_product(pt_program *program, pt_problem *p,
                              const pt_address places[PT_MEMORIES], pt_address *result) {
    const int64_t pixels = p->final_size[2], group = p->out_channels * pixels;
    p->output = (pt_strides){p->groups * group, group, pixels, {0, 0, 1}};
    pt_sum sum = {.input = {PT_THE_INPUT, 0, p->dtype, p->input, {1, 1, pixels}},
                  .output = {PT_IN_WORKSPACE, 0, POLYTAP_FLOAT32, p->output, {1, 1, pixels}}};
    pt_launch **added = pt_next_launch(program);
    PT_TRY(pt_add_plain_sum(&(pt_builder){program, .problem = p}, &sum));
    *result = (pt_address){PT_IN_WORKSPACE, sum.output.offset, 0};

    /* What the product packs is not the caller's weight, so it cannot be packed ahead. */
    program->packing = (pt_packed_form){0};
    pt_redirect(*added, places);
    pt_redirect(*added, (pt_address[PT_MEMORIES]){[PT_PACKED_WEIGHT].memory = PT_IN_WORKSPACE});
    return POLYTAP_OK;
}

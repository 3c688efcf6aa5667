/* From a box of q's and a phase (see core/axis.h) to outputs, inputs and the terms of a sum. */
#include "panels.h"

#include <string.h>

/* Without the holes, phases are numbered by their lowest tap. */
int64_t pt_phase_index(const pt_panels *panels, int axis, int64_t number) {
    const pt_axis *a = &panels->problem->axes[axis];
    if (!panels->fills_holes) return number;
    return pt_floor_mod(number * a->dilation - a->padding - a->origin, a->out_stride);
}

pt_phases pt_phases_at(const pt_panels *panels, int64_t phase) {
    pt_phases phases;
    for (int a = 2; a >= 0; a--) {
        phases.index[a] = pt_phase_index(panels, a, phase % panels->axis_phases[a]);
        phases.at[a] = pt_axis_phase(&panels->problem->axes[a], phases.index[a]);
        phase /= panels->axis_phases[a];
    }
    return phases;
}

static pt_lattice lattice_of(const pt_box *box) {
    pt_lattice lattice = {.stride = {1, 1, 1, 1, 1, 1}};
    memcpy(lattice.start, box->start, sizeof lattice.start);
    memcpy(lattice.size, box->size, sizeof lattice.size);
    return lattice;
}

pt_lattice pt_outputs_of(const pt_panels *panels, const pt_phases *phases, pt_box *box) {
    pt_lattice outputs = lattice_of(box);
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        const int64_t origin = axis->origin + phases->index[a];
        const int64_t all = pt_ceil_div(pt_greater(axis->out_size - origin, 0), axis->out_stride);
        const int64_t end = pt_lesser(box->start[dim] + box->size[dim], all);
        box->start[dim] = pt_greater(box->start[dim], origin < 0);
        box->size[dim] = outputs.size[dim] = pt_greater(end - box->start[dim], 0);
        outputs.start[dim] = origin + box->start[dim] * axis->out_stride;
        outputs.stride[dim] = axis->out_stride;
    }
    return outputs;
}

pt_lattice pt_inputs_of(const pt_panels *panels, const pt_box *box) {
    pt_lattice inputs = lattice_of(box);
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const int64_t in_stride = panels->problem->axes[a].in_stride;
        inputs.start[dim] = box->start[dim] * in_stride + panels->first_shift[a];
        inputs.stride[dim] = panels->sparsity[a];
        inputs.size[dim] =
            ((box->size[dim] - 1) * in_stride + panels->span[a]) / panels->sparsity[a] + 1;
    }
    return inputs;
}

int64_t pt_list_stretches(const pt_panels *panels, const pt_phases *phases,
                          const int64_t tap_pitch[3], pt_stretch *to) {
    const pt_axis *axes = panels->problem->axes;
    const pt_phase *at = phases->at;
    const int64_t channels = panels->depth;
    int64_t count = 0, room = 0, tap[3] = {0};
    for (int64_t left = at[0].taps * at[1].taps * at[2].taps; left > 0; left--) {
        int64_t input = 0, index = 0;
        for (int a = 0; a < 3; a++) {
            input += tap[a] * tap_pitch[a];
            index = index * axes[a].kernel + at[a].first_tap + tap[a] * axes[a].tap_stride;
        }
        for (int a = 2; a >= 0 && ++tap[a] == at[a].taps; a--) tap[a] = 0;

        /* Taps along a dense row continue each other, which matters where channels are few. */
        for (int64_t c = 0, depth; c < channels; c += depth, room -= depth) {
            const int64_t weight = (index * channels + c) * panels->width;
            const bool continues =
                room > 0 && !panels->depthwise &&
                to[count - 1].input + to[count - 1].depth == input + c &&
                to[count - 1].weight + to[count - 1].depth * panels->width == weight;
            if (room == 0) room = panels->chunk;
            depth = pt_lesser(channels - c, room);
            if (!continues) to[count++] = (pt_stretch){(int32_t)(input + c), (int32_t)weight, 0};
            to[count - 1].depth += (int32_t)depth;
        }
    }
    return count;
}

#include "peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(dnnl_status_t status) {
    if (status == dnnl_success) return;
    fprintf(stderr, "oneDNN failed with status %d\n", (int)status);
    exit(EXIT_FAILURE);
}

static dnnl_memory_desc_t describe(const polytap_tensor *t, bool any_layout) {
    dnnl_dims_t sizes = {0}, strides = {0};
    memcpy(sizes, t->sizes, sizeof t->sizes);
    memcpy(strides, t->strides, sizeof t->strides);
    dnnl_memory_desc_t description = NULL;
    if (t->rank == 0) return NULL;
    require(any_layout ? dnnl_memory_desc_create_with_tag(&description, t->rank, sizes, dnnl_f32,
                                                          dnnl_format_tag_any)
                       : dnnl_memory_desc_create_with_strides(&description, t->rank, sizes,
                                                              dnnl_f32, strides));
    return description;
}

/* oneDNN's weights are [group,] output channel, input channel, kernel, transposed or not. */
static polytap_tensor conv_weight(const polytap_layer *layer, polytap_tensor w) {
    const int first = layer->groups > 1;
    if (first) {
        memmove(w.sizes + 1, w.sizes, (size_t)w.rank * sizeof *w.sizes);
        memmove(w.strides + 1, w.strides, (size_t)w.rank++ * sizeof *w.strides);
        w.sizes[0] = layer->groups;
        w.sizes[1] /= layer->groups;
        w.strides[0] *= w.sizes[1];
    }
    const polytap_tensor grouped = w;
    for (int i = 0; i < 2 && layer->operation == POLYTAP_CONV_TRANSPOSE; i++) {
        w.sizes[first + i] = grouped.sizes[first + 1 - i];
        w.strides[first + i] = grouped.strides[first + 1 - i];
    }
    return w;
}

enum { INPUT, WEIGHT, BIAS, OUTPUT, TENSORS };

static dnnl_status_t choose(dnnl_primitive_desc_t *choice, dnnl_engine_t engine,
                            const polytap_layer *layer, dnnl_memory_desc_t d[TENSORS]) {
    if (layer->operation == POLYTAP_MATMUL)
        return dnnl_matmul_primitive_desc_create(choice, engine, d[INPUT], d[WEIGHT], NULL,
                                                 d[OUTPUT], NULL);
    dnnl_dims_t stride, gaps, start, end;
    for (int a = 0; a < layer->rank; a++) {
        stride[a] = layer->stride[a];
        gaps[a] = layer->dilation[a] - 1;
        start[a] = layer->padding[a];
        end[a] = layer->padding_end[a] - layer->output_padding[a];
    }
    if (layer->operation == POLYTAP_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            choice, engine, dnnl_forward_inference, dnnl_convolution_direct, d[INPUT], d[WEIGHT],
            d[BIAS], d[OUTPUT], stride, gaps, start, end, NULL);
    return dnnl_deconvolution_forward_primitive_desc_create(
        choice, engine, dnnl_forward_inference, dnnl_deconvolution_direct, d[INPUT], d[WEIGHT],
        d[BIAS], d[OUTPUT], stride, gaps, start, end, NULL);
}

static peer_tensor bind(dnnl_engine_t engine, const polytap_tensor *tensor,
                        const_dnnl_memory_desc_t wanted, bool written) {
    peer_tensor bound = {0};
    if (tensor->rank == 0) return bound;
    dnnl_memory_desc_t given = describe(tensor, false);
    require(dnnl_memory_create(&bound.callers, given, engine, tensor->data));
    if (!dnnl_memory_desc_equal(given, wanted)) {
        dnnl_primitive_desc_t reorder = NULL;
        require(dnnl_memory_create(&bound.own, wanted, engine, DNNL_MEMORY_ALLOCATE));
        require(dnnl_reorder_primitive_desc_create(&reorder, written ? wanted : given, engine,
                                                   written ? given : wanted, engine, NULL));
        require(dnnl_primitive_create(&bound.reorder, reorder));
        dnnl_primitive_desc_destroy(reorder);
    }
    dnnl_memory_desc_destroy(given);
    return bound;
}

bool peer_create(peer *p, const polytap_layer *layer, const polytap_args *args, bool any_layout) {
    *p = (peer){0};
    require(dnnl_engine_create(&p->engine, dnnl_cpu, 0));
    require(dnnl_stream_create(&p->stream, p->engine, dnnl_stream_default_flags));

    /* In a matmul, oneDNN's source is the left factor. */
    const bool matmul = layer->operation == POLYTAP_MATMUL;
    const polytap_tensor tensors[TENSORS] = {
        matmul ? args->weight : args->input,
        matmul ? args->input : conv_weight(layer, args->weight), args->bias, args->output};
    dnnl_memory_desc_t descriptions[TENSORS];
    for (int i = 0; i < TENSORS; i++)
        descriptions[i] = describe(&tensors[i], any_layout || (i == WEIGHT && !matmul));
    dnnl_primitive_desc_t choice = NULL;
    const dnnl_status_t status = choose(&choice, p->engine, layer, descriptions);
    for (int i = 0; i < TENSORS; i++) dnnl_memory_desc_destroy(descriptions[i]);
    if (status != dnnl_success) return false;

    const char *name = "";
    require(dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, &name));
    const bool usable = any_layout || !strstr(name, "ref");
    if (usable) {
        require(dnnl_primitive_create(&p->primitive, choice));
        peer_tensor *bound[TENSORS] = {&p->input, &p->weight, &p->bias, &p->output};
        const dnnl_query_t queries[TENSORS] = {dnnl_query_src_md, dnnl_query_weights_md,
                                               dnnl_query_weights_md, dnnl_query_dst_md};
        for (int i = 0; i < TENSORS; i++)
            *bound[i] =
                bind(p->engine, &tensors[i],
                     dnnl_primitive_desc_query_md(choice, queries[i], i == BIAS), i == OUTPUT);
    }
    dnnl_primitive_desc_destroy(choice);
    return usable;
}

void peer_free(peer *p) {
    const peer_tensor tensors[TENSORS] = {p->input, p->weight, p->bias, p->output};
    for (int i = 0; i < TENSORS; i++) {
        dnnl_memory_destroy(tensors[i].callers);
        dnnl_memory_destroy(tensors[i].own);
        dnnl_primitive_destroy(tensors[i].reorder);
    }
    dnnl_primitive_destroy(p->primitive);
    dnnl_stream_destroy(p->stream);
    dnnl_engine_destroy(p->engine);
}

static void reorder(const peer *p, dnnl_primitive_t primitive, dnnl_memory_t from,
                    dnnl_memory_t to) {
    const dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    if (primitive) require(dnnl_primitive_execute(primitive, p->stream, 2, args));
    require(dnnl_stream_wait(p->stream));
}

static dnnl_memory_t in_use(const peer_tensor *t) { return t->own ? t->own : t->callers; }

void peer_reorder_weight(const peer *p) {
    reorder(p, p->weight.reorder, p->weight.callers, p->weight.own);
    reorder(p, p->bias.reorder, p->bias.callers, p->bias.own);
}

void peer_run(const peer *p) {
    const dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, in_use(&p->input)},
                                    {DNNL_ARG_WEIGHTS, in_use(&p->weight)},
                                    {DNNL_ARG_DST, in_use(&p->output)},
                                    {DNNL_ARG_BIAS, in_use(&p->bias)}};
    reorder(p, p->input.reorder, p->input.callers, p->input.own);
    require(dnnl_primitive_execute(p->primitive, p->stream, p->bias.callers ? 4 : 3, args));
    reorder(p, p->output.reorder, p->output.own, p->output.callers);
}

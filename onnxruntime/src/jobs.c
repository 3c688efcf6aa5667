#include "jobs.h"

/* ---- Lists by last use ---- */

static void *look_up(ep_entry *entries, int count, const ep_key *key) {
    for (int i = 0; i < count && entries[i].item; i++) {
        if (!ep_same_key(&entries[i].key, key)) continue;
        const ep_entry found = entries[i];
        memmove(entries + 1, entries, (size_t)i * sizeof *entries);
        entries[0] = found;
        return found.item;
    }
    return NULL;
}

/* Takes over the key. Returns the item that made room, if any. */
static void *insert(ep_entry *entries, int count, ep_key *key, void *item) {
    const ep_entry oldest = entries[count - 1];
    memmove(entries + 1, entries, (size_t)(count - 1) * sizeof *entries);
    entries[0] = (ep_entry){*key, item};
    *key = (ep_key){0};
    free(oldest.key.at);
    return oldest.item;
}

/* ---- Making a job ---- */

static OrtStatus *describe_tensors(const ep_translation *t, const ep_node *fused, ep_job *job) {
    job->tensors =
        calloc((size_t)fused->input_count + (size_t)fused->output_count, sizeof *job->tensors);
    job->output_ranks = calloc((size_t)fused->output_count, sizeof *job->output_ranks);
    if (!job->tensors || !job->output_ranks) return ep_out_of_memory();
    polytap_network_args *args = &job->args;
    *args = (polytap_network_args)POLYTAP_NETWORK_ARGS_INIT;
    args->inputs = job->tensors;
    for (int i = 0; i < fused->input_count; i++) {
        const ep_argument *given = &t->arguments[fused->inputs[i] - t->graph->values];
        if (ep_is_network_input(fused->inputs[i]))
            job->tensors[args->input_count++] = ep_dense(NULL, given->rank, given->sizes);
    }
    args->outputs = job->tensors + args->input_count;
    for (int i = 0; i < fused->output_count; i++) {
        const ep_tensor *result = &t->tensors[fused->outputs[i] - t->graph->values];
        args->outputs[args->output_count++] = ep_dense(NULL, result->rank, result->sizes);
        job->output_ranks[i] = result->rank;
    }
    return NULL;
}

static void explain(const OrtLogger *logger, const ep_job *job) {
    size_t length = 0;
    if (!ep_logs(logger, ORT_LOGGING_LEVEL_VERBOSE)) return;
    polytap_network_explain(job->job, NULL, 0, &length);
    char *text = malloc(length + 1);
    if (text && polytap_network_explain(job->job, text, length + 1, NULL) == POLYTAP_OK)
        ep_log(logger, ORT_LOGGING_LEVEL_VERBOSE, "has a new network:\n%s", text);
    free(text);
}

static OrtStatus *prepare(ep_jobs *jobs, const OrtLogger *logger, ep_translation *t,
                          const ep_node *fused, ep_job *job) {
    EP_TRY(ep_translate(t, fused));
    polytap_network *network = look_up(jobs->networks, EP_KEPT_NETWORKS, &t->key);
    const bool is_new = !network;
    if (is_new) {
        EP_TRY(ep_check(polytap_network_finish(t->general)));
        network = t->general;
        t->general = NULL;
        polytap_network_destroy(insert(jobs->networks, EP_KEPT_NETWORKS, &t->key, network));
    }
    EP_TRY(describe_tensors(t, fused, job));
    polytap_network_args args = job->args;
    args.symbols = t->symbols.at;
    args.symbol_count = t->symbols.count;
    EP_TRY(ep_check(polytap_network_prepare(network, &args, &job->job)));
    job->args.workspace_size = args.workspace_size;
    if (is_new) explain(logger, job);
    return NULL;
}

/* ---- Finding one ---- */

/* All that a translation reads of a run's inputs: their sizes, and the values of the integers. */
static OrtStatus *make_key(const ep_graph *graph, const ep_node *fused,
                           const ep_argument *arguments, ep_key *key) {
    for (int i = 0; i < fused->input_count; i++) {
        const ep_value *value = fused->inputs[i];
        const ep_argument *given = &arguments[value - graph->values];
        if (value->is_constant) continue;
        ep_append(key, given->rank);
        ep_extend(key, given->sizes, (size_t)given->rank);
        for (int64_t j = 0; !ep_is_network_input(value) && j < given->elements; j++)
            ep_append(key, ep_integer_at(value, given, j));
    }
    return key->out_of_memory ? ep_out_of_memory() : NULL;
}

OrtStatus *ep_find_job(ep_jobs *jobs, const ep_provider *provider, const ep_graph *graph,
                       const ep_node *fused, const ep_argument *arguments, ep_job **job) {
    ep_key key = {0};
    OrtStatus *status = make_key(graph, fused, arguments, &key);
    ep_job *found = status ? NULL : look_up(jobs->jobs, EP_KEPT_JOBS, &key);
    if (!status && !found) {
        ep_translation t = {graph, arguments, POLYTAP_OPTIONS_INIT, provider->math,
                            .one = provider->one};
        t.options.device = provider->device;
        t.options.threads = provider->threads;
        if ((found = calloc(1, sizeof *found))) found->references = 1;
        status = found ? prepare(jobs, provider->logger, &t, fused, found) : ep_out_of_memory();
        ep_release_job(status ? found : insert(jobs->jobs, EP_KEPT_JOBS, &key, found));
        ep_free_translation(&t);
    }
    free(key.at);
    if (status || !found) return status;
    found->references++;
    *job = found;
    return NULL;
}

void ep_release_job(ep_job *job) {
    if (!job || atomic_fetch_sub(&job->references, 1) > 1) return;
    polytap_network_job_destroy(job->job);
    free(job->tensors);
    free(job->output_ranks);
    free(job);
}

void ep_free_jobs(ep_jobs *jobs) {
    for (int i = 0; i < EP_KEPT_JOBS; i++) {
        ep_release_job(jobs->jobs[i].item);
        free(jobs->jobs[i].key.at);
    }
    for (int i = 0; i < EP_KEPT_NETWORKS; i++) {
        polytap_network_destroy(jobs->networks[i].item);
        free(jobs->networks[i].key.at);
    }
}

/* A recording belongs to a workspace, as a run in flight does. Most calls touch nothing else, so
 * when the caller's tensors move, only the few that read or write them are recorded again. */
#include "replay.h"

#include "core/error.h"

#include <pthread.h>
#include <stdlib.h>

enum { RECORDINGS = 4, FEWEST_CALLS = 3 };

typedef struct slot {
    const void *workspace;
    int64_t runs, last_run;
    void *recording;
    const void **pointers; /* of the given tensors, as recorded */
} slot;

struct pt_replays {
    pthread_mutex_t lock;
    int64_t runs, replayed;
    int64_t patience; /* runs on one workspace before it is worth recording */
    slot slots[RECORDINGS];
    const void *pointers[];
};

polytap_status pt_create_replays(polytap_network_job *job) {
    if (!job->network->backend->recorder || job->call_count < FEWEST_CALLS) return POLYTAP_OK;
    const size_t given = (size_t)job->given_count;
    pt_replays *r = job->replays = calloc(1, sizeof *r + RECORDINGS * given * sizeof(void *));
    if (!r) return pt_out_of_memory("a job");
    pthread_mutex_init(&r->lock, NULL);
    r->patience = 2;
    for (size_t i = 0; i < RECORDINGS; i++) r->slots[i].pointers = r->pointers + i * given;
    return POLYTAP_OK;
}

/* A recording costs several runs. Each one that is lost makes us wait twice as long for the next.
 */
static void forget(const polytap_network_job *job, slot *s) {
    if (s->recording) {
        job->network->backend->recorder->release(s->recording);
        job->replays->patience *= 2;
    }
    s->recording = NULL;
    s->runs = 0;
}

void pt_destroy_replays(polytap_network_job *job) {
    if (!job->replays) return;
    for (int i = 0; i < RECORDINGS; i++) forget(job, &job->replays->slots[i]);
    pthread_mutex_destroy(&job->replays->lock);
    free(job->replays);
}

static slot *slot_for(const polytap_network_job *job, const void *workspace) {
    slot *slots = job->replays->slots, *oldest = slots;
    for (slot *s = slots; s < slots + RECORDINGS; s++) {
        if (s->runs > 0 && s->workspace == workspace) return s;
        if (s->last_run < oldest->last_run) oldest = s;
    }
    forget(job, oldest);
    oldest->workspace = workspace;
    return oldest;
}

static bool has_moved(const polytap_network_job *job, const polytap_network_args *args,
                      const slot *s, int block) {
    if (block >= job->given_count) block = job->blocks[block].in_spare ? job->spare : PT_NO_BLOCK;
    return block != PT_NO_BLOCK && s->pointers[block] != pt_given_tensor(args, block)->data;
}

static bool touches_moved_memory(const polytap_network_job *job, const polytap_network_args *args,
                                 const slot *s, const pt_call *call) {
    bool moved = has_moved(job, args, s, call->scratch);
    for (int i = 0; i < call->piece_count && !moved; i++) {
        const pt_piece *piece = &job->pieces[call->first_piece + i];
        polytap_value reads[PT_MAX_READS];
        moved = has_moved(job, args, s, job->places[piece->task->result].block);
        for (int r = pt_piece_reads(piece, reads); r-- > 0;)
            moved |= has_moved(job, args, s, job->places[reads[r]].block);
    }
    return moved;
}

static polytap_status replay(const polytap_network_job *job, const polytap_network_args *args,
                             slot *s, void *stream) {
    const pt_recorder *recorder = job->network->backend->recorder;
    const bool fresh = !s->recording;
    bool moved = fresh;
    if (fresh)
        PT_TRY(
            recorder->create(job->network->options.device.index, job->call_count, &s->recording));
    for (int b = 0; b < job->given_count; b++) moved |= has_moved(job, args, s, b);
    for (int c = 0; moved && c < job->call_count; c++) {
        const pt_call *call = &job->calls[c];
        if (!fresh && !touches_moved_memory(job, args, s, call)) continue;
        pt_buffers buffers[PT_MAX_BATCH];
        pt_bind_call(job, call, args, buffers);
        PT_TRY(recorder->record(s->recording, c, &call->after, call->work, buffers));
    }
    for (int b = 0; b < job->given_count; b++) s->pointers[b] = pt_given_tensor(args, b)->data;
    return recorder->replay(s->recording, stream);
}

/* Plain launches give the same result, so they serve when another thread has the recordings, and
 * when the driver refuses one. */
bool pt_try_replay(const polytap_network_job *job, const polytap_network_args *args, void *stream) {
    pt_replays *r = job->replays;
    if (!r ||
        !job->network->backend->recorder->may_replay(job->network->options.device.index, stream) ||
        pthread_mutex_trylock(&r->lock) != 0)
        return false;
    slot *s = slot_for(job, job->workspace_size > 0 ? args->workspace : stream);
    s->last_run = ++r->runs;
    bool launched = false;
    if (s->runs++ >= r->patience || s->recording) {
        launched = replay(job, args, s, stream) == POLYTAP_OK;
        r->replayed += launched;
        if (!launched) forget(job, s);
    }
    pthread_mutex_unlock(&r->lock);
    return launched;
}

void pt_explain_replays(const polytap_network_job *job, pt_text *lines) {
    if (!job->replays) return;
    if (job->branches > 1) pt_append(lines, "branches side by side: %d\n", job->branches);
    pthread_mutex_lock(&job->replays->lock);
    pt_append(lines, "runs replayed from a CUDA graph: %lld\n", (long long)job->replays->replayed);
    pthread_mutex_unlock(&job->replays->lock);
}

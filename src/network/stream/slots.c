/* Lists of slots: checking those that the host can read, and advancing their clocks. */
#include "core/job.h"
#include "stream.h"

#include <inttypes.h>

pt_tick pt_tick_of(const polytap_stream *s, polytap_slots slots) {
    const bool on_gpu = s->network->options.device.kind != POLYTAP_CPU;
    return (pt_tick){.clocks = s->clocks,
                     .numbers = slots.numbers,
                     .slots = s->slots,
                     .count = slots.count,
                     .numbers_on_device = on_gpu && slots.on_device && slots.numbers,
                     .ending = true};
}

static int64_t slot_of(const pt_tick *tick, int64_t row) {
    return tick->numbers ? tick->numbers[row] : row;
}

static polytap_status check_row(const polytap_stream *s, const pt_tick *tick, int64_t row) {
    const int64_t slot = slot_of(tick, row);
    PT_REQUIRE(slot >= 0 && slot < s->slots, "slot %" PRId64 " is outside 0 to %" PRId64, slot,
               s->slots - 1);
    PT_REQUIRE(!s->known[slot].listed, "slot %" PRId64 " is listed twice", slot);
    PT_REQUIRE(tick->ending || !s->known[slot].fresh || s->captured ||
                   tick->frames >= s->info.first_chunk,
               "slot %" PRId64 " starts with %" PRId64 " frames, but reflect padding needs a first "
               "chunk of at least %" PRId64,
               slot, tick->frames, s->info.first_chunk);
    s->known[slot].listed = true;
    return POLYTAP_OK;
}

polytap_status pt_check_slots(polytap_stream *s, const pt_tick *tick, void *cuda_stream) {
    PT_REQUIRE(tick->count >= 0 && tick->count <= s->slots,
               "%" PRId64 " slots are asked for, but the stream has %" PRId64, tick->count,
               s->slots);
    if (tick->numbers && tick->count > 0)
        PT_TRY(pt_check_memory(tick->numbers_on_device ? s->network->options.device
                                                       : (polytap_device){POLYTAP_CPU, 0},
                               cuda_stream, "the list of slots", tick->numbers, sizeof(int64_t)));
    if (tick->numbers_on_device) return POLYTAP_OK;
    polytap_status status = POLYTAP_OK;
    int64_t good = 0;
    pthread_mutex_lock(&s->lock);
    while (good < tick->count && (status = check_row(s, tick, good)) == POLYTAP_OK) good++;
    while (good-- > 0) s->known[slot_of(tick, good)].listed = false;
    pthread_mutex_unlock(&s->lock);
    return status;
}

static void note_fresh_slots(polytap_stream *s, const pt_tick *tick, void *cuda_stream) {
    const pt_recorder *recorder = s->network->backend->recorder;
    pthread_mutex_lock(&s->lock);
    s->captured |= recorder && !recorder->may_replay(s->network->options.device.index, cuda_stream);
    if (!tick->numbers_on_device)
        for (int64_t row = 0; row < tick->count; row++)
            s->known[slot_of(tick, row)].fresh = tick->ending;
    else if (!tick->ending)
        for (int64_t slot = 0; slot < s->slots; slot++) s->known[slot].fresh = false;
    pthread_mutex_unlock(&s->lock);
}

polytap_status pt_advance_slots(polytap_stream *s, const pt_tick *tick, void *cuda_stream) {
    PT_TRY(s->network->backend->tick(s->tick, tick, cuda_stream));
    if (s->info.first_chunk > 1) note_fresh_slots(s, tick, cuda_stream);
    return POLYTAP_OK;
}

polytap_status polytap_stream_reset(polytap_stream *stream, polytap_slots slots,
                                    void *cuda_stream) {
    PT_REQUIRE(stream, "the stream is null");
    const pt_tick tick = pt_tick_of(stream, slots);
    PT_TRY(pt_check_slots(stream, &tick, cuda_stream));
    return pt_advance_slots(stream, &tick, cuda_stream);
}

#include "lifetimes.h"

#include "core/arithmetic.h"

#include <limits.h>

/* Calls come in order. */
static void use(polytap_network_job *job, int index, int c) {
    if (index == PT_NO_BLOCK) return;
    pt_block *block = &job->blocks[index];
    const pt_call *call = &job->calls[c];
    if (block->first > c) {
        block->first = c;
        block->users = block->follows = call->follows;
    }
    block->last = (int)pt_greater(block->last, call->overlaps_until);
    block->users.latest[call->branch] = c;
    pt_combine_clocks(&block->follows, &call->follows, pt_lesser);
}

static void note_uses(polytap_network_job *job, int c) {
    pt_call *call = &job->calls[c];
    call->scratch = job->block_count++;
    job->blocks[call->scratch] = (pt_block){call->scratch_size, .first = INT_MAX};
    use(job, call->scratch, c);
    if (call->layer_count == 2 || call->is_norm) /* the value between the two is never stored */
        job->blocks[job->places[job->pieces[call->first_piece].task->result].block].bytes = 0;
    for (int i = 0; i < call->piece_count; i++) {
        const pt_piece *piece = &job->pieces[call->first_piece + i];
        polytap_value reads[PT_MAX_READS];
        for (int r = pt_piece_reads(piece, reads); r-- > 0;)
            use(job, job->places[reads[r]].block, c);
        use(job, job->places[piece->task->result].block, c);
    }
}

/* ---- Residuals in place ---- */

static int block_of(const polytap_network_job *job, polytap_value value) {
    const int block = job->places[value].block;
    return block >= job->given_count && job->blocks[block].taken ? job->blocks[block].taken : block;
}

/* The block of the workspace that the value fills, if there is one. */
static pt_block *own_block(const polytap_network_job *job, polytap_value value) {
    const int block = block_of(job, value);
    const bool fills = block >= job->given_count && !job->blocks[block].early &&
                       job->blocks[block].bytes == polytap_tensor_bytes(&job->tensors[value]);
    return fills ? &job->blocks[block] : NULL;
}

static int count_reads(const polytap_network_job *job, const pt_call *call, int block) {
    polytap_value reads[PT_MAX_READS];
    int count = 0;
    for (int i = 0; i < call->piece_count; i++)
        for (int r = pt_piece_reads(&job->pieces[call->first_piece + i], reads); r-- > 0;)
            count += block_of(job, reads[r]) == block;
    return count;
}

/* For a layer or a unit that runs beside no other call. It must read the residual only to add it,
 * since any other read could come after a neighbouring tile has been written. */
static void overwrite_residual(polytap_network_job *job, int c) {
    const pt_call *call = &job->calls[c];
    const pt_piece *piece = &job->pieces[call->first_piece + call->layer_count - 1];
    pt_block *result = own_block(job, piece->task->result);
    polytap_value operands[PT_MAX_TASK_OPERANDS];
    for (int i = pt_list_operands(piece->task, operands); result && i-- > 0;) {
        pt_block *residual = own_block(job, operands[i]);
        if (!(call->may_overwrite >> i & 1) || !residual || residual->last > c ||
            count_reads(job, call, block_of(job, operands[i])) > 1)
            continue;
        /* The result's users all follow this call, as it does the residual's. */
        residual->last = result->last;
        residual->users = result->users;
        *result = (pt_block){.taken = block_of(job, operands[i])};
        return;
    }
}

void pt_find_lifetimes(polytap_network_job *job) {
    for (int b = 0; b < job->block_count; b++) job->blocks[b].first = INT_MAX;
    for (int c = 0; c < job->call_count; c++) note_uses(job, c);
    for (int c = 0, earlier_until = -1; c < job->call_count; c++) {
        const pt_call *call = &job->calls[c];
        if (call->may_overwrite && earlier_until < c && call->overlaps_until == c)
            overwrite_residual(job, c);
        earlier_until = (int)pt_greater(earlier_until, call->overlaps_until);
    }
    for (polytap_value v = 0; v < job->schedule->graph.count; v++)
        job->places[v].block = block_of(job, v);
}

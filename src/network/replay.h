/* A job that runs again and again is recorded, and then launched whole. */
#ifndef PT_REPLAY_H
#define PT_REPLAY_H

#include "job.h"

polytap_status pt_create_replays(polytap_network_job *job);
void pt_destroy_replays(polytap_network_job *job);

/* False if nothing was launched, and the calls must be. The args have been checked. */
bool pt_try_replay(const polytap_network_job *job, const polytap_network_args *args, void *stream);

void pt_explain_replays(const polytap_network_job *job, pt_text *lines);

#endif

/* Size-tagged structs, which a caller built against another release may have shorter or longer. */
#ifndef PT_TAGGED_H
#define PT_TAGGED_H

#include "polytap.h"

/* The size of each struct in the first release: the least that any caller can have. */
#define PT_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
#define PT_FIRST_LAYER_SIZE PT_THROUGH(polytap_layer, then_count)
#define PT_FIRST_OPTIONS_SIZE PT_THROUGH(polytap_options, threads)
#define PT_FIRST_ARGS_SIZE (offsetof(polytap_args, packed_weight) + sizeof(void *))
#define PT_FIRST_CACHE_INFO_SIZE PT_THROUGH(polytap_cache_info, limit_bytes)
#define PT_FIRST_NODE_SIZE PT_THROUGH(polytap_node, sizes)
#define PT_FIRST_NETWORK_ARGS_SIZE PT_THROUGH(polytap_network_args, workspace_size)
#define PT_FIRST_STREAM_OPTIONS_SIZE PT_THROUGH(polytap_stream_options, context)
#define PT_FIRST_STREAM_INFO_SIZE PT_THROUGH(polytap_stream_info, state_bytes)
#define PT_FIRST_STREAM_ARGS_SIZE PT_THROUGH(polytap_stream_args, workspace_size)

/* Reads the caller's struct into ours. Fields it lacks become zero; fields we lack must be. */
polytap_status pt_read_tagged(const char *what, const void *theirs, size_t first_size, void *ours,
                              size_t our_size);

/* Fills as much of the caller's struct as both sides know. */
polytap_status pt_write_tagged(const char *what, void *theirs, size_t first_size, const void *ours,
                               size_t our_size);

#endif

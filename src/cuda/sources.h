/* The files of kernels/, embedded at build time by cmake/embed.cmake. */
#ifndef PT_SOURCES_H
#define PT_SOURCES_H

extern const int pt_source_count;
extern const char *const pt_source_names[], *const pt_source_texts[];
extern const char pt_sources_digest[]; /* of them all */

#endif

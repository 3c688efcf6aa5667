/* The device code, embedded at build time by cmake/embed.cmake. A name is a path from src/. */
#ifndef PT_SOURCES_H
#define PT_SOURCES_H

extern const int pt_source_count;
extern const char *const pt_source_names[], *const pt_source_texts[];
extern const char pt_sources_digest[]; /* of them all */

#endif

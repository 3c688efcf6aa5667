/* A stand-in for libnvrtc: it compiles a kernel with the host's compiler. A header under cuda/
 * here takes the place of the library's header of the same path. */
#include "image.h"

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { COMPILATION_FAILED = 6, PATH_SIZE = 4200 };

typedef struct program {
    char directory[4096];
    const char *source, *const *texts, *const *names;
    int header_count;
} program;

static const char *path_of(const program *p, const char *name, char path[PATH_SIZE]) {
    snprintf(path, PATH_SIZE, "%s/%s", p->directory, name);
    return path;
}

static bool write_file(const program *p, const char *name, const char *text) {
    char path[PATH_SIZE];
    path_of(p, name, path);
    for (char *slash = path + strlen(p->directory); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    if (!file) return false;
    fputs(text, file);
    return fclose(file) == 0;
}

/* Lets a test change the sources: in a kernel whose file's name has PLANT_IN, and in no other,
 * PLANT_NEW takes the place of PLANT_OLD. */
static bool plant(const program *p) {
    const char *kernel = getenv("PLANT_IN"), *old = getenv("PLANT_OLD"), *new = getenv("PLANT_NEW");
    if (!kernel || !old || !new || !strstr(p->source, kernel)) return true;
    for (int i = 0; i < p->header_count; i++) {
        const char *text = p->texts[i], *at = strstr(text, old);
        char *changed = NULL;
        if (!at) continue;
        if (asprintf(&changed, "%.*s%s%s", (int)(at - text), text, new, at + strlen(old)) < 0)
            break;
        const bool written = write_file(p, p->names[i], changed);
        free(changed);
        return written;
    }
    write_file(p, "log", "PLANT_OLD is in none of the sources");
    return false;
}

/* Returns the file's size, and copies it out unless `to` is null. */
static size_t read_file(const program *p, const char *name, char *to) {
    char path[PATH_SIZE];
    FILE *file = fopen(path_of(p, name, path), "rb");
    if (!file) return 0;
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    fseek(file, 0, SEEK_SET);
    if (to) size = fread(to, 1, size, file);
    fclose(file);
    return size;
}

int nvrtcVersion(int *major, int *minor) {
    *major = 99; /* so that no real NVRTC shares its cache entries */
    *minor = 0;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = 2;
    return 0;
}

int nvrtcGetSupportedArchs(int *architectures) {
    architectures[0] = 80;
    architectures[1] = 90;
    return 0;
}

int nvrtcCreateProgram(program **made, const char *source, const char *name, int header_count,
                       const char *const *texts, const char *const *names) {
    (void)name;
    program *p = malloc(sizeof *p);
    if (!p) return 1;
    *p = (program){"", source, texts, names, header_count};
    const char *temporary = getenv("TMPDIR");
    snprintf(p->directory, sizeof p->directory, "%s/polytap-XXXXXX",
             temporary ? temporary : "/tmp");
    *made = p;
    return mkdtemp(p->directory) == NULL;
}

int nvrtcCompileProgram(program *p, int option_count, const char *const *options) {
    (void)option_count, (void)options;
    bool written = write_file(p, "kernel.c", p->source);
    for (int i = 0; i < p->header_count; i++) written &= write_file(p, p->names[i], p->texts[i]);
    const char *extra = getenv("STANDIN_FLAGS");
    char command[2 * PATH_SIZE];
    snprintf(command, sizeof command, "cd '%s' && " COMPILE " %s kernel.c -o kernel.so >log 2>&1",
             p->directory, extra ? extra : "");
    return written && plant(p) && system(command) == 0 ? 0 : COMPILATION_FAILED;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
    (void)status, (void)kind, (void)at;
    return remove(path);
}

int nvrtcDestroyProgram(program **made) {
    nftw((*made)->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*made);
    return 0;
}

int nvrtcGetProgramLogSize(program *p, size_t *size) {
    *size = read_file(p, "log", NULL) + 1;
    return 0;
}

int nvrtcGetProgramLog(program *p, char *log) {
    log[read_file(p, "log", log)] = '\0';
    return 0;
}

int nvrtcGetCUBINSize(program *p, size_t *size) {
    *size = sizeof(image_header) + read_file(p, "kernel.so", NULL);
    return 0;
}

int nvrtcGetCUBIN(program *p, char *image) {
    const image_header header = {IMAGE_MAGIC, read_file(p, "kernel.so", image + sizeof header)};
    memcpy(image, &header, sizeof header);
    return 0;
}

int nvrtcGetPTXSize(program *p, size_t *size) { return nvrtcGetCUBINSize(p, size); }
int nvrtcGetPTX(program *p, char *image) { return nvrtcGetCUBIN(p, image); }

/* An entry is the file <hash of its key>.polytap: a header, the whole key, then the binary. It is
 * written under a longer name and renamed, so a reader sees all of it or none. */
#include "cache.h"

#include "core/error.h"
#include "core/tagged.h"
#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".polytap"
#define DRAFT_SUFFIX ".XXXXXX"
enum { HASH_DIGITS = 16, DIRECTORY_SIZE = 4096, PATH_SIZE = DIRECTORY_SIZE + 64 };
enum { LARGEST_BINARY = 64 << 20, DEFAULT_LIMIT_MB = 256 };

typedef struct header {
    uint64_t key_size, binary_size, checksum; /* the checksum is the binary's */
} header;

uint64_t pt_hash(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* ---- The directory ---- */

static bool find_directory(char directory[DIRECTORY_SIZE]) {
    static const char *const places[][2] = {
        {"POLYTAP_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/polytap"}, {"HOME", "/.cache/polytap"}};
    pt_text path = pt_text_over(directory, DIRECTORY_SIZE);
    for (size_t i = 0; i < sizeof places / sizeof *places && path.length == 0; i++) {
        const char *root = getenv(places[i][0]);
        if (root && *root) pt_append(&path, "%s%s", root, places[i][1]);
    }
    if (path.cut) directory[0] = '\0';
    return directory[0] != '\0';
}

static void make_directory(char *directory) {
    for (char *slash = directory; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(directory, 0700);
        *slash = '/';
    }
    mkdir(directory, 0700);
}

static uint64_t limit_bytes(void) {
    const char *setting = getenv("POLYTAP_CACHE_MB");
    char *end = NULL;
    const uint64_t megabytes = setting ? strtoull(setting, &end, 10) : 0;
    const bool valid = setting && end != setting && *end == '\0' && megabytes < UINT32_MAX;
    return (valid ? megabytes : DEFAULT_LIMIT_MB) << 20;
}

static void entry_path(char path[PATH_SIZE], const char *directory, const char *key,
                       const char *suffix) {
    snprintf(path, PATH_SIZE, "%s/%016" PRIx64 "%s", directory,
             pt_hash(PT_HASH_START, key, strlen(key)), suffix);
}

/* The next entry, or draft that a killed writer left. Nothing else in the directory is ours. */
static const char *next_entry(DIR *listing, struct stat *file) {
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        const char *name = item->d_name;
        if (strspn(name, "0123456789abcdef") != HASH_DIGITS) continue;
        const char *rest = name + HASH_DIGITS;
        const bool draft = strlen(rest) == strlen(SUFFIX DRAFT_SUFFIX) &&
                           strncmp(rest, SUFFIX ".", strlen(SUFFIX ".")) == 0;
        if ((draft || strcmp(rest, SUFFIX) == 0) &&
            fstatat(dirfd(listing), name, file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file->st_mode))
            return name;
    }
    return NULL;
}

/* Each pass drops the entries last used in the older half of the time that they all span. */
static void trim(const char *directory) {
    DIR *listing = opendir(directory);
    if (!listing) return;
    for (bool dropped = true; dropped; rewinddir(listing)) {
        struct stat file;
        uint64_t total = 0;
        time_t oldest = 0, newest = 0;
        while (next_entry(listing, &file)) {
            if (total == 0 || file.st_mtime < oldest) oldest = file.st_mtime;
            if (total == 0 || file.st_mtime > newest) newest = file.st_mtime;
            total += (uint64_t)file.st_size;
        }
        dropped = false;
        rewinddir(listing);
        for (const char *name; total > limit_bytes() && (name = next_entry(listing, &file));) {
            if (file.st_mtime > oldest + (newest - oldest) / 2) continue;
            if (unlinkat(dirfd(listing), name, 0) != 0) continue;
            total -= (uint64_t)file.st_size;
            dropped = true;
        }
    }
    closedir(listing);
}

/* ---- Entries ---- */

static bool read_entry(int file, const char *key, pt_blob *binary) {
    struct stat about;
    header head;
    /* A binary is code, so only one that this user alone could have written will do. */
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) || about.st_uid != geteuid() ||
        (about.st_mode & (S_IWGRP | S_IWOTH)))
        return false;
    if (read(file, &head, sizeof head) != sizeof head || head.key_size != strlen(key) ||
        head.binary_size == 0 || head.binary_size > LARGEST_BINARY)
        return false;
    const size_t size = head.key_size + head.binary_size;
    char *data = (uint64_t)about.st_size == sizeof head + size ? malloc(size) : NULL;
    if (!data || read(file, data, size) != (ssize_t)size || memcmp(data, key, head.key_size) != 0 ||
        pt_hash(PT_HASH_START, data + head.key_size, head.binary_size) != head.checksum) {
        free(data);
        return false;
    }
    memmove(data, data + head.key_size, head.binary_size);
    *binary = (pt_blob){data, head.binary_size};
    return true;
}

bool pt_cache_read(const char *key, pt_blob *binary) {
    char directory[DIRECTORY_SIZE], path[PATH_SIZE];
    if (!find_directory(directory)) return false;
    entry_path(path, directory, key, SUFFIX);
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) return false;
    const bool hit = read_entry(file, key, binary);
    if (hit) futimens(file, NULL); /* for trim() */
    close(file);
    return hit;
}

static bool write_whole(int file, const void *data, size_t size) {
    return write(file, data, size) == (ssize_t)size;
}

void pt_cache_write(const char *key, const pt_blob *binary) {
    char directory[DIRECTORY_SIZE], path[PATH_SIZE], draft[PATH_SIZE];
    if (limit_bytes() == 0 || !find_directory(directory)) return;
    make_directory(directory);
    entry_path(path, directory, key, SUFFIX);
    entry_path(draft, directory, key, SUFFIX DRAFT_SUFFIX);
    const int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return;
    const header head = {strlen(key), binary->size,
                         pt_hash(PT_HASH_START, binary->data, binary->size)};
    const bool whole = write_whole(file, &head, sizeof head) &&
                       write_whole(file, key, head.key_size) &&
                       write_whole(file, binary->data, binary->size);
    if (close(file) != 0 || !whole || rename(draft, path) != 0) unlink(draft);
    trim(directory);
}

/* ---- The public calls ---- */

/* A directory that does not exist is an empty cache, and gives a null listing. */
static polytap_status list_directory(char directory[DIRECTORY_SIZE], DIR **listing) {
    *listing = NULL;
    if (!find_directory(directory)) return POLYTAP_OK;
    *listing = opendir(directory);
    if (*listing || errno == ENOENT) return POLYTAP_OK;
    return pt_fail(POLYTAP_IO_ERROR, "cannot read the cache %s: %s", directory, strerror(errno));
}

polytap_status polytap_cache_query(polytap_cache_info *info) {
    polytap_cache_info ours = POLYTAP_CACHE_INFO_INIT;
    DIR *listing;
    PT_TRY(list_directory(ours.directory, &listing));
    for (struct stat file; next_entry(listing, &file); ours.entries++)
        ours.bytes += (uint64_t)file.st_size;
    if (listing) closedir(listing);
    ours.limit_bytes = limit_bytes();
    return pt_write_tagged("cache info", info, PT_FIRST_CACHE_INFO_SIZE, &ours, sizeof ours);
}

polytap_status polytap_cache_clear(void) {
    char directory[DIRECTORY_SIZE];
    DIR *listing;
    PT_TRY(list_directory(directory, &listing));
    if (!listing) return POLYTAP_OK;
    polytap_status status = POLYTAP_OK;
    struct stat file;
    for (const char *name; (name = next_entry(listing, &file));)
        if (unlinkat(dirfd(listing), name, 0) != 0 && errno != ENOENT)
            status = pt_fail(POLYTAP_IO_ERROR, "cannot remove %s/%s: %s", directory, name,
                             strerror(errno));
    closedir(listing);
    return status;
}

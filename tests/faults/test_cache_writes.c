/* A disk that is full, a directory that is read-only, and a process killed while it writes. Each
 * process starts with no kernel loaded, and must give the bits of one that met no fault. */
#include "expect.h"
#include "life.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum fault { NONE, DISK_FULL, KILLED, READ_ONLY, NO_COMPILER } fault;

static char directory[] = "cache-writes-XXXXXX";
static fault planted;

ssize_t __real_write(int file, const void *data, size_t size);

/* The fault comes halfway through the binary, which is the only long write. */
ssize_t __wrap_write(int file, const void *data, size_t size) {
    const bool strikes = size > 4096 && (planted == DISK_FULL || planted == KILLED);
    const ssize_t written = __real_write(file, data, strikes ? size / 2 : size);
    if (strikes && planted == KILLED) raise(SIGKILL);
    return written;
}

/* Root writes to any directory, until it gives up its capabilities. */
static bool obey_permissions(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0;
}

static bool run_layer(uint64_t *digest) {
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (planted == NO_COMPILER) setenv("STANDIN_FLAGS", "--broken", 1);
    return EXPECT_OK(polytap_device_name(gpu, NULL, 0)) &&
           (planted != READ_ONLY || EXPECT(chmod(directory, 0500) == 0 && obey_permissions())) &&
           EXPECT_OK(live_once("conv input=1x2x40 out=2 kernel=3", gpu, NULL, digest));
}

/* Returns the digest of a new process's result, or 0 if it was killed. */
static uint64_t run_with(fault f) {
    uint64_t *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t child = fork();
    if (child == 0) {
        planted = f;
        _exit(!run_layer(shared));
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child);
    EXPECT(f == KILLED ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0);
    const uint64_t digest = *shared;
    munmap(shared, sizeof *shared);
    return digest;
}

static uint64_t files(void) {
    polytap_cache_info info = POLYTAP_CACHE_INFO_INIT;
    EXPECT_OK(polytap_cache_query(&info));
    return info.entries;
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0); /* a child's _exit() flushes nothing */
    if (!EXPECT(mkdtemp(directory))) return expectations_result();
    setenv("POLYTAP_CACHE_DIR", directory, 1);
    unsetenv("POLYTAP_CACHE_MB");

    const uint64_t on_full_disk = run_with(DISK_FULL), read_only = run_with(READ_ONLY);
    EXPECT(files() == 0 && chmod(directory, 0700) == 0);

    /* The draft that is left is never read, and does not stand in the next writer's way. */
    EXPECT(run_with(KILLED) == 0 && files() == 1);
    const uint64_t compiled = run_with(NONE), from_cache = run_with(NO_COMPILER);
    EXPECT(compiled != 0 && files() == 2);
    EXPECT(on_full_disk == compiled && read_only == compiled && from_cache == compiled);

    EXPECT_OK(polytap_cache_clear());
    EXPECT(rmdir(directory) == 0);
    return expectations_result();
}

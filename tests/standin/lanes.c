/* The fibres, their barriers and their asynchronous copies. */
#include "block.h"

#include <string.h>
#include <ucontext.h>

/* The driver lets one launch run at a time. */
running_launch launch;
lane *me;
static lane lanes[MOST_THREADS];
static int fibre_count;
static resume_point scheduler;

/* ---- Scheduling ---- */

int lanes_thread(void) { return (int)(me - lanes); }
int lanes_block(void) { return launch.block; }
char *lanes_shared(void) { return launch.shared; }

UNCHECKED __attribute__((noinline)) static void resume(resume_point to) {
    __builtin_longjmp(to, 1);
}

/* swapcontext would make a system call, and have AddressSanitizer forget the lane's arrays. */
UNCHECKED static void pause_and_resume(resume_point from, resume_point to) {
    if (!__builtin_setjmp(from)) resume(to);
}

/* Volatile, or gcc would look inside and conclude that the call leaves most registers alone. */
static void (*volatile switch_stacks)(resume_point, resume_point) = pause_and_resume;

UNCHECKED static void pause_lane(int state) {
    me->state = state;
    launch.events += state != AT_MBARRIER;
    switch_stacks(me->paused, scheduler);
}

void lanes_sync_threads(int count) {
    me->company = count;
    pause_lane(AT_BLOCK_BARRIER);
}

void lanes_sync_warp(void) { pause_lane(AT_WARP_BARRIER); }

double lanes_exchange(double v, int mask) {
    me->offered = v;
    lanes_sync_warp();
    v = lanes[lanes_thread() ^ mask].offered;
    lanes_sync_warp();
    return v;
}

/* A lane's fibre serves every block of every launch. */
UNCHECKED static void run_lane(void) {
    for (;;) {
        pause_lane(DONE);
        launch.kernel(launch.args);
        require(!me->store.to, "a block ended before its bulk stores");
    }
}

UNCHECKED static void add_fibre(void) {
    ucontext_t start;
    me = &lanes[fibre_count++];
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = me->stack, .ss_size = sizeof me->stack};
    makecontext(&start, run_lane, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&start);
}

static bool is_held_at_mbarrier(void);

/* Runs a warp until it must wait for another, and returns whether any of it is left. */
static bool run_warp(lane *warp, bool backwards) {
    for (;;) {
        int waiting = 0, done = 0;
        for (int i = 0; i < 32; i++) {
            me = warp + (backwards ? 31 - i : i);
            if (me->state == READY || (me->state == AT_MBARRIER && !is_held_at_mbarrier()))
                switch_stacks(scheduler, me->paused);
            waiting += me->state == AT_WARP_BARRIER;
            done += me->state == DONE;
        }
        if (waiting < 32) return done < 32;
        for (int i = 0; i < 32; i++) warp[i].state = READY;
    }
}

static void open_barrier(void) {
    int company = 0;
    for (int i = 0; i < launch.threads && company == 0; i++)
        if (lanes[i].state == AT_BLOCK_BARRIER) company = lanes[i].company;
    for (const lane *l = lanes; l < lanes + company; l++)
        if (l->state != DONE && (l->state != AT_BLOCK_BARRIER || l->company != company)) return;
    bool fenced = company > 0;
    for (lane *l = lanes; l < lanes + company; l++) {
        fenced &= l->fenced;
        l->fenced = false;
        if (l->state != DONE) l->state = READY;
    }
    if (fenced) memcpy(launch.published, launch.shared, launch.shared_bytes);
}

static void start_lane(lane *l) {
    l->state = READY;
    l->fenced = false;
    l->copying = l->multiplying = (queue){0};
    l->store = (copy){0};
}

static void run_block(void) {
    const bool backwards = launch.block % 2;
    for (int i = 0; i < launch.threads; i++) start_lane(&lanes[i]);
    launch.arrival_count = 0;
    for (bool alive = true; alive;) {
        const long events = launch.events;
        alive = false;
        for (int i = 0; i < launch.threads; i += 32)
            alive |= run_warp(&lanes[backwards ? launch.threads - 32 - i : i], backwards);
        require(launch.events > events,
                "a deadlock, or only part of a warp at a warp-wide operation");
        open_barrier();
    }
}

void lanes_launch(void (*kernel)(const void *), const void *args, unsigned blocks, unsigned threads,
                  size_t shared_bytes) {
    require(blocks > 0 && threads % 32 == 0 && threads <= MOST_THREADS, "a bad launch");
    void *shared;
    require(posix_memalign(&shared, 128, shared_bytes ? shared_bytes : 1) == 0, "out of memory");
    while (fibre_count < (int)threads) add_fibre();
    launch.kernel = kernel;
    launch.args = args;
    launch.threads = (int)threads;
    launch.shared = shared;
    launch.shared_bytes = shared_bytes;
    launch.published = malloc(shared_bytes + 1);
    require(launch.published, "out of memory");
    for (launch.block = (int)blocks - 1; launch.block >= 0; launch.block--) {
        memset(shared, 0xFF, shared_bytes);
        memset(launch.published, 0xFF, shared_bytes);
        run_block();
    }
    free(launch.published);
    free(shared);
}

/* ---- Asynchronous copies ---- */

static void finish_copy(const copy *c) {
    if (c->from) memcpy(c->to, c->from, (size_t)c->bytes);
    else memset(c->to, 0, (size_t)c->bytes);
}

void lanes_start_copy(int bytes, void *to, const void *from, bool real) {
    require(((uintptr_t)to | (real ? (uintptr_t)from : 0)) % (unsigned)bytes == 0,
            "a misaligned copy");
    const copy c = {to, real ? from : NULL, bytes, me->copying.commits};
    memset(to, 0xFF, (size_t)bytes);
    if (bytes == 2) finish_copy(&c);
    else me->copies[enqueue(&me->copying)] = c;
}

void lanes_commit_copies(void) { me->copying.commits++; }

void lanes_wait_for_copies(int pending) {
    for (queue *q = &me->copying; q->finished < q->started; q->finished++) {
        const copy *c = &me->copies[q->finished % QUEUE];
        if (c->group >= q->commits - pending) break;
        finish_copy(c);
    }
}

void lanes_start_store(int bytes, void *to, const void *from) {
    require(((uintptr_t)to | (uintptr_t)from) % 16 == 0, "a misaligned bulk store");
    require(!me->store.to, "too much is in flight");
    me->store = (copy){to, from, bytes, 0};
}

void lanes_commit_stores(void) { me->store.group = 1; }

void lanes_wait_for_stores(void) {
    if (!me->store.to || me->store.group == 0) return;
    memcpy(me->store.to, me->store.from, (size_t)me->store.bytes);
    me->store.to = NULL;
}

/* ---- mbarriers ---- */

typedef struct mbarrier_state {
    uint16_t count, missing;
    int32_t turn;
} mbarrier_state;

/* One that follows a bulk copy, or else a lane's first so many copies. */
typedef struct arrival {
    uint64_t *mbarrier;
    copy bulk;
    lane *from;
    int copies;
} arrival;

static arrival arrivals[MOST_ARRIVALS];

static mbarrier_state *state_of(uint64_t *mbarrier) { return (mbarrier_state *)mbarrier; }

void lanes_mbarrier_init(uint64_t *mbarrier, int count) {
    *state_of(mbarrier) = (mbarrier_state){(uint16_t)count, (uint16_t)count, 0};
}

void lanes_mbarrier_arrive(uint64_t *mbarrier) {
    mbarrier_state *s = state_of(mbarrier);
    launch.events++;
    if (--s->missing == 0) *s = (mbarrier_state){s->count, s->count, s->turn + 1};
}

static void put_off(arrival a) {
    require(launch.arrival_count < MOST_ARRIVALS, "too much is in flight");
    launch.events++;
    arrivals[launch.arrival_count++] = a;
}

void lanes_mbarrier_arrive_after_copies(uint64_t *mbarrier) {
    put_off((arrival){mbarrier, .from = me, .copies = me->copying.started});
}

void lanes_start_bulk_copy(int bytes, void *to, const void *from, uint64_t *mbarrier) {
    require(((uintptr_t)to | (uintptr_t)from | (unsigned)bytes) % 16 == 0,
            "a misaligned bulk copy");
    memset(to, 0xFF, (size_t)bytes);
    put_off((arrival){mbarrier, .bulk = {to, from, bytes, 0}});
}

static void let_arrive(uint64_t *mbarrier) {
    int kept = 0;
    for (const arrival *a = arrivals; a < arrivals + launch.arrival_count; a++) {
        if (a->mbarrier != mbarrier) {
            arrivals[kept++] = *a;
            continue;
        }
        if (a->bulk.to) {
            finish_copy(&a->bulk);
            memcpy(launch.published + ((char *)a->bulk.to - launch.shared), a->bulk.from,
                   (size_t)a->bulk.bytes);
        } else
            for (queue *q = &a->from->copying; q->finished < a->copies; q->finished++)
                finish_copy(&a->from->copies[q->finished % QUEUE]);
        lanes_mbarrier_arrive(mbarrier);
    }
    launch.arrival_count = kept;
}

static bool is_held_at_mbarrier(void) {
    if (state_of(me->mbarrier)->turn == me->turn) let_arrive(me->mbarrier);
    return state_of(me->mbarrier)->turn == me->turn;
}

void lanes_mbarrier_wait(uint64_t *mbarrier, int turn) {
    me->mbarrier = mbarrier;
    me->turn = turn;
    if (is_held_at_mbarrier()) pause_lane(AT_MBARRIER);
    require(state_of(mbarrier)->turn == turn + 1, "a wait for the wrong turn of a mbarrier");
}

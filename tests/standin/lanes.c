#include "lanes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MOST_THREADS = 768, STACK_BYTES = 96 << 10, QUEUE = 2048, MOST_ARRIVALS = 8 * MOST_THREADS };

/* For switches of stack, which sanitizers cannot follow, and for arithmetic on this file's own
 * variables, where they would take most of a test's time. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *resume_point[5]; /* as __builtin_setjmp fills it */

typedef struct copy {
    void *to;
    const void *from; /* null for zeros */
    int bytes, group;
} copy;

typedef struct product {
    enum operands type;
    int columns, group;
    float *d;
    uint32_t a[4];
    const uint32_t *b; /* null if both operands are in shared memory */
    bool keep;
    shared_rows rows;
    int first_column;
    shared_atoms atoms[2]; /* of a transposed product */
} product;

/* Operations [finished, started) are in flight, each in a group numbered by the commits
 * before it. */
typedef struct queue {
    int started, finished, commits;
} queue;

typedef struct lane {
    resume_point paused;
    enum { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, AT_MBARRIER, DONE } state;
    int company;        /* the threads that its block barrier is for */
    uint64_t *mbarrier; /* that it waits at, until this turn ends */
    int turn;
    double offered;
    bool fenced; /* since the last block barrier */
    queue copying, multiplying;
    copy copies[QUEUE],
        store; /* a lane has one bulk store at most; its group is 1 once committed */
    product products[QUEUE];
    _Alignas(16) char stack[STACK_BYTES];
} lane;

/* The driver lets one launch run at a time. */
static lane lanes[MOST_THREADS], *me;
static int fibre_count;
static resume_point scheduler;
static struct {
    void (*kernel)(const void *);
    const void *args;
    int block, threads;
    char *shared, *published; /* the second is what the async proxy sees of the first */
    size_t shared_bytes;
    long events; /* stands still in a deadlock */
    int arrival_count;
} launch;

static void require(bool condition, const char *fault) {
    if (condition) return;
    fprintf(stderr, "stand-in: %s, in block %d\n", fault, launch.block);
    abort();
}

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

static bool is_held_at_signal(void);

/* Runs a warp until it must wait for another, and returns whether any of it is left. */
static bool run_warp(lane *warp, bool backwards) {
    for (;;) {
        int waiting = 0, done = 0;
        for (int i = 0; i < 32; i++) {
            me = warp + (backwards ? 31 - i : i);
            if (me->state == READY || (me->state == AT_MBARRIER && !is_held_at_signal()))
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

static int enqueue(queue *q) {
    require(q->started - q->finished < QUEUE / 2, "too much is in flight");
    return q->started++ % QUEUE;
}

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

/* ---- Signals ---- */

typedef struct signal_state {
    uint16_t count, missing;
    int32_t turn;
} signal_state;

/* One that follows a bulk copy, or else a lane's first so many copies. */
typedef struct arrival {
    uint64_t *mbarrier;
    copy bulk;
    lane *from;
    int copies;
} arrival;

static arrival arrivals[MOST_ARRIVALS];

static signal_state *state_of(uint64_t *mbarrier) { return (signal_state *)mbarrier; }

void lanes_mbarrier_init(uint64_t *mbarrier, int count) {
    *state_of(mbarrier) = (signal_state){(uint16_t)count, (uint16_t)count, 0};
}

void lanes_mbarrier_arrive(uint64_t *mbarrier) {
    signal_state *s = state_of(mbarrier);
    launch.events++;
    if (--s->missing == 0) *s = (signal_state){s->count, s->count, s->turn + 1};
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

static bool is_held_at_signal(void) {
    if (state_of(me->mbarrier)->turn == me->turn) let_arrive(me->mbarrier);
    return state_of(me->mbarrier)->turn == me->turn;
}

void lanes_mbarrier_wait(uint64_t *mbarrier, int turn) {
    me->mbarrier = mbarrier;
    me->turn = turn;
    if (is_held_at_signal()) pause_lane(AT_MBARRIER);
    require(state_of(mbarrier)->turn == turn + 1, "a wait for the wrong turn of a mbarrier");
}

/* ---- Numbers ---- */

UNCHECKED static float float_of(uint32_t bits) {
    const union {
        uint32_t bits;
        float number;
    } word = {bits};
    return word.number;
}

UNCHECKED float lanes_from_16_bits(enum operands type, uint32_t bits) {
    if (type == OF_BFLOAT16) return float_of(bits << 16);
    const uint32_t sign = (bits & 0x8000U) << 16, magnitude = (bits & 0x7FFFU) << 13;
    if ((bits & 0x7C00U) == 0x7C00U) return float_of(sign | magnitude | 0x7F800000U);
    return float_of(sign | magnitude) * 0x1p112F;
}

uint32_t lanes_to_16_bits(enum operands type, float v) {
    if (isnan(v)) return 0x7FFF;
    uint32_t bits;
    memcpy(&bits, &v, sizeof bits);
    if (type == OF_BFLOAT16) return (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
    const uint32_t sign = bits >> 16 & 0x8000U;
    if (fabsf(v) >= 65520.0F) return sign | 0x7C00U;
    const int exponent = fabsf(v) < 0x1p-14F ? -14 : ilogbf(v);
    return sign | (uint32_t)((exponent + 14) * 1024 + lrintf(ldexpf(fabsf(v), 10 - exponent)));
}

/* ---- Tensor cores ---- */

typedef struct operand {
    double of[16];
} operand;

UNCHECKED static void unpack(enum operands type, const uint32_t words[8], operand *x) {
    for (int i = 0; i < 8; i++) {
        x->of[i] = type == OF_TF32 ? float_of(words[i] & ~0x1FFFU)
                                   : lanes_from_16_bits(type, words[i] & 0xFFFFU);
        x->of[8 + i] = type == OF_TF32 ? 0 : lanes_from_16_bits(type, words[i] >> 16);
    }
}

/* Rounded towards zero. */
UNCHECKED static float add_products(double sum, const operand *a, const operand *b) {
    for (int i = 0; i < 8; i++) sum += a->of[i] * b->of[i] + a->of[8 + i] * b->of[8 + i];
    const float nearest = (float)sum;
    return fabs((double)nearest) > fabs(sum) ? nextafterf(nearest, 0.0F) : nearest;
}

/* Both halves of a row or a column. */
UNCHECKED static void read_operand(enum operands type, int vector, int row, int half,
                                   bool asynchronous, operand *x) {
    uint32_t words[8];
    for (int i = 0; i < 8; i++) {
        const size_t word = 4 * (size_t)swizzled(vector + i / 4 * half, row) + i % 4;
        require(vector >= 0 && 4 * word < launch.shared_bytes, "a product outside shared memory");
        words[i] = ((const uint32_t *)launch.shared)[word];
        require(!asynchronous || words[i] == ((const uint32_t *)launch.published)[word],
                "a missing proxy fence, or a write to the operand of a product in flight");
    }
    unpack(type, words, x);
}

static void multiply_shared(const product *p, bool asynchronous) {
    const int t = lanes_thread() % 4, g = lanes_thread() % 32 / 4, warp = lanes_thread() / 32 % 4;
    operand a[2], b;
    for (int row = 0; row < 2; row++)
        read_operand(p->type, p->rows.start + (2 * warp + row) * p->rows.octet + g * p->rows.row,
                     p->rows.row, 1, asynchronous, &a[row]);
    for (int i = 0; i < p->columns / 4; i++) {
        read_operand(p->type, p->first_column + i / 2 * 8 + 2 * t + i % 2, 1, p->columns,
                     asynchronous, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(*d, &a[row], &b);
        }
    }
}

UNCHECKED static void read_transposed(enum operands type, shared_atoms s, int i, operand *x) {
    require((s.row == 4 || s.row == 8) && s.atom >= 0, "a bad descriptor");
    for (int k = 0; k < 16; k++) {
        const int vector =
            s.start + i / (8 * s.row) * s.atom + i / 8 % s.row + k / 8 * s.octet + k % 8 * s.row;
        const size_t element = 8 * (size_t)swizzled(vector, s.row) + i % 8;
        require(vector >= 0 && 2 * element < launch.shared_bytes,
                "a product outside shared memory");
        const uint16_t bits = ((const uint16_t *)launch.shared)[element];
        require(bits == ((const uint16_t *)launch.published)[element],
                "a missing proxy fence, or a write to the operand of a product in flight");
        x->of[k] = lanes_from_16_bits(type, bits);
    }
}

static void multiply_transposed(const product *p) {
    const int t = lanes_thread() % 4, g = lanes_thread() % 32 / 4, warp = lanes_thread() / 32 % 4;
    operand a[2], b;
    for (int row = 0; row < 2; row++)
        read_transposed(p->type, p->atoms[0], 16 * warp + 8 * row + g, &a[row]);
    for (int i = 0; i < p->columns / 4; i++) {
        read_transposed(p->type, p->atoms[1], i / 2 * 8 + 2 * t + i % 2, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(*d, &a[row], &b);
        }
    }
}

/* This lane's share of a product; the layouts are those in the real hardware.h. */
static void multiply(int slot) {
    const product *p = &me->products[slot];
    const int t = lanes_thread() % 4;
    const lane *quad = me - t;
    uint32_t words[8];
    operand a[2], b;
    for (int row = 0; row < 2; row++) {
        for (int i = 0; i < 8; i++) words[i] = quad[i % 4].products[slot].a[row + i / 4 * 2];
        unpack(p->type, words, &a[row]);
    }
    for (int i = 0; i < p->columns / 4; i++) {
        const uint32_t *column = p->b + i / 2 * 64 + (2 * t + i % 2) * 4;
        memcpy(words, column, 16);
        memcpy(words + 4, column + 32, 16);
        unpack(p->type, words, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(p->keep ? *d : 0, &a[row], &b);
        }
    }
}

void lanes_start_mma(enum operands type, int columns, float *d, const uint32_t *a,
                     const uint32_t *b, bool keep) {
    require((uintptr_t)b % 16 == 0, "misaligned weights");
    me->products[enqueue(&me->multiplying)] = (product){
        type, columns, me->multiplying.commits, d, {a[0], a[1], a[2], a[3]}, b, .keep = keep};
}

void lanes_start_shared_mmas(enum operands type, int columns, int count, float *d, shared_rows a,
                             int b, bool asynchronous) {
    for (int m = 0; m < count; m++, d += columns / 2, a.start += a.next) {
        const product p = {type, columns, me->multiplying.commits, d, .rows = a, .first_column = b};
        if (asynchronous) me->products[enqueue(&me->multiplying)] = p;
        else multiply_shared(&p, false);
    }
}

void lanes_start_transposed_mma(enum operands type, int columns, float *d, shared_atoms a,
                                shared_atoms b) {
    me->products[enqueue(&me->multiplying)] =
        (product){type, columns, me->multiplying.commits, d, .atoms = {a, b}};
}

void lanes_fence_async_proxy(void) { me->fenced = true; }

void lanes_commit_mmas(void) { me->multiplying.commits++; }

void lanes_wait_for_mmas(int pending) {
    lanes_sync_warp(); /* the other lanes hold the rest of each row */
    bool read_shared = false;
    for (queue *q = &me->multiplying; q->finished < q->started; q->finished++) {
        const product *p = &me->products[q->finished % QUEUE];
        if (p->group >= q->commits - pending) break;
        if (p->b) multiply(q->finished % QUEUE);
        else if (p->atoms[0].row) multiply_transposed(p);
        else multiply_shared(p, true);
        read_shared |= !p->b;
    }
    if (read_shared) lanes_sync_warp(); /* one lane may now release the operands for all */
}

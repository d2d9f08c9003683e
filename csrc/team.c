#define _GNU_SOURCE /* for pthread_tryjoin_np */
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define POLL_SECONDS 0.025
/* A waiting member spins, then offers its core to others, then sleeps. Spinning alone
 * halves the speed of a busy machine; sleeping alone costs more than a small batch. */
#define SPINS 200
#define YIELD_SECONDS 300e-6
/* A helper takes about 4 microseconds to end, and sleeping until then takes 18. */
#define JOIN_SECONDS 20e-6

struct Team {
    Task task;
    void *job;
    bool (*interrupted)(void *);
    void *context;
    double next_poll;
    int size;
    pthread_mutex_t mutex;
    pthread_cond_t released;
    atomic_int urgency;
    _Alignas(64) atomic_ptrdiff_t claimed;
    _Alignas(64) atomic_int arrived;
    _Alignas(64) atomic_uint round; /* four times the number of releases, plus their urgency */
    atomic_int sleepers;
};

typedef struct {
    pthread_t thread;
    Member member;
} Helper;

#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_DENORMALS 0x8040u /* MXCSR: flush to zero, denormals are zero */
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static void relax(void) { _mm_pause(); }
#else
#define FLUSH_DENORMALS (1u << 24) /* FPCR.FZ */
static uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static void relax(void) { __asm__ volatile("yield"); }
#endif

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int team_poll(const Member *member)
{
    Team *team = member->team;
    if (member->rank == 0 && team->interrupted && monotonic_seconds() > team->next_poll) {
        uint64_t mode = float_mode();
        set_float_mode(mode & ~(uint64_t)FLUSH_DENORMALS); /* signal handlers are the host's code */
        if (team->urgency != CARRY_ON)
            team->urgency = ABANDON;
        else if (team->interrupted(team->context))
            team->urgency = FINISH_SOON;
        set_float_mode(mode);
        team->next_poll = monotonic_seconds() + POLL_SECONDS;
    }
    return team->urgency;
}

isize team_claim(const Member *member) { return member->team->claimed++; }

static void sleep_through_round(const Member *member, unsigned round)
{
    Team *team = member->team;
    team->sleepers++;
    while (team->round == round) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += (long)(POLL_SECONDS * 1e9);
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_mutex_lock(&team->mutex);
        if (team->round == round) pthread_cond_timedwait(&team->released, &team->mutex, &until);
        pthread_mutex_unlock(&team->mutex);
        team_poll(member);
    }
    team->sleepers--;
}

int team_wait(const Member *member)
{
    Team *team = member->team;
    if (member->size == 1) return team->urgency;
    unsigned round = team->round;
    if (++team->arrived == member->size) {
        team->arrived = 0;
        team->round = (round | 3) + 1 + (unsigned)team->urgency;
        if (team->sleepers) {
            pthread_mutex_lock(&team->mutex);
            pthread_cond_broadcast(&team->released);
            pthread_mutex_unlock(&team->mutex);
        }
    }
    for (int i = 0; i < SPINS && team->round == round; i++) relax();
    if (team->round == round) {
        double until = monotonic_seconds() + YIELD_SECONDS;
        while (team->round == round && monotonic_seconds() < until) sched_yield();
        if (team->round == round) sleep_through_round(member, round);
    }
    return team->round & 3;
}

static void take_part(const Member *member)
{
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    member->team->task(member->team->job, member);
    team_wait(member); /* unlike joining, this lets rank 0 go on polling */
    set_float_mode(mode);
}

static void *help(void *argument)
{
    Member *member = argument;
    pthread_mutex_lock(&member->team->mutex); /* held until the size is known */
    member->size = member->team->size;
    pthread_mutex_unlock(&member->team->mutex);
    take_part(member);
    return NULL;
}

static void join(pthread_t thread)
{
#ifdef __GLIBC__
    for (double until = monotonic_seconds() + JOIN_SECONDS; monotonic_seconds() < until; relax())
        if (pthread_tryjoin_np(thread, NULL) == 0) return;
#endif
    pthread_join(thread, NULL);
}

void team_run(Task task, void *job, int n_threads, bool (*interrupted)(void *), void *context)
{
    Team team = {.task = task, .job = job, .interrupted = interrupted, .context = context,
                 .next_poll = monotonic_seconds() + POLL_SECONDS, .size = 1,
                 .mutex = PTHREAD_MUTEX_INITIALIZER, .released = PTHREAD_COND_INITIALIZER};
    /* Results do not depend on the size, so a thread that cannot be had is done without. */
    Helper *helpers = n_threads > 1 ? calloc(n_threads, sizeof *helpers) : NULL;
    pthread_mutex_lock(&team.mutex);
    for (; helpers && team.size < n_threads; team.size++) {
        Helper *helper = &helpers[team.size];
        helper->member = (Member){&team, team.size, 0};
        if (pthread_create(&helper->thread, NULL, help, &helper->member)) break;
    }
    pthread_mutex_unlock(&team.mutex);
    take_part(&(Member){&team, 0, team.size});
    for (int rank = 1; rank < team.size; rank++) join(helpers[rank].thread);
    free(helpers);
    pthread_cond_destroy(&team.released);
    pthread_mutex_destroy(&team.mutex);
}

#include "blas_seats.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_SEATS = 128 };

#define BUFFER_BYTES ((size_t)33 << 20)
/* OpenBLAS's thread-local data makes a new thread call malloc, and glibc then reserves a heap. */
#define HEAP_BYTES ((size_t)64 << 20)
#define STACK_BYTES ((size_t)9 << 20) /* the usual stack, and that data */

typedef struct {
    _Alignas(64) pthread_mutex_t in_use;
    int n_occupants;
} Seat;

static Seat seats[MOST_SEATS];
static int n_open;
static pthread_mutex_t seating; /* guards n_open and the occupants */
static pthread_key_t own_seat;  /* _Thread_local would allocate, and abort if it could not */

#ifdef _WIN32
#define pthread_atfork(...) 0
static bool has_room(size_t n_bytes)
{
    void *trial = malloc(n_bytes);
    free(trial);
    return trial;
}
#else
#include <sys/mman.h>
static bool has_room(size_t n_bytes)
{
    void *trial = mmap(NULL, n_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, n_bytes) == 0;
}
#endif

static void reset(void)
{
    /* Recursive, so that the thread which exits may still fork or multiply. */
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&seating, &recursive);
    for (Seat *seat = seats; seat < seats + MOST_SEATS; seat++) {
        pthread_mutex_init(&seat->in_use, &recursive);
        seat->n_occupants = 0;
    }
    pthread_mutexattr_destroy(&recursive);
    pthread_setspecific(own_seat, NULL);
    n_open = 1;
}

static void take_all(void)
{
    pthread_mutex_lock(&seating);
    for (int i = 0; i < n_open; i++) pthread_mutex_lock(&seats[i].in_use);
}

static void release_all(void)
{
    for (int i = 0; i < n_open; i++) pthread_mutex_unlock(&seats[i].in_use);
    pthread_mutex_unlock(&seating);
}

bool blas_seats_install(void)
{
    if (!has_room(BUFFER_BYTES) || pthread_key_create(&own_seat, NULL)) return false;
    reset();
    return !pthread_atfork(take_all, release_all, reset) && !atexit(take_all);
}

int blas_affordable_threads(int n_threads)
{
    while (n_threads > 1 && !has_room(n_threads * STACK_BYTES)) n_threads /= 2;
    return n_threads;
}

static Seat *find_seat(void)
{
    pthread_mutex_lock(&seating);
    Seat *seat = seats;
    for (int i = 1; i < n_open; i++)
        if (seats[i].n_occupants < seat->n_occupants) seat = &seats[i];
    /* OpenBLAS does not say which buffers it has yet, so only the first is taken as given. */
    if (seat->n_occupants && n_open < MOST_SEATS &&
        has_room(n_open * (BUFFER_BYTES + HEAP_BYTES) + HEAP_BYTES))
        seat = &seats[n_open++];
    seat->n_occupants++;
    pthread_mutex_unlock(&seating);
    pthread_setspecific(own_seat, seat);
    return seat;
}

void blas_enter(void)
{
    Seat *seat = pthread_getspecific(own_seat);
    pthread_mutex_lock(&(seat ? seat : find_seat())->in_use);
}

void blas_leave(void) { pthread_mutex_unlock(&((Seat *)pthread_getspecific(own_seat))->in_use); }

void blas_vacate(void)
{
    Seat *seat = pthread_getspecific(own_seat);
    if (!seat) return;
    pthread_setspecific(own_seat, NULL);
    pthread_mutex_lock(&seating);
    seat->n_occupants--;
    while (n_open > 1 && !seats[n_open - 1].n_occupants) n_open--;
    pthread_mutex_unlock(&seating);
}

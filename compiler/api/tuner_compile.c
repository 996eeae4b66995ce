/* tuner_compile.c: compiles the candidates side by side. The calling thread takes its share, and
 * alone reports progress. A stop ends the compilations under way too. */
#include "api/tuner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { MOST_HELPERS = 31 };

typedef struct Queue {
    Tuner *tuner;
    pthread_t caller;
    atomic_int next, done;
    atomic_bool is_stopped;
} Queue;

void tx_compile_candidate(const Tuner *tuner, Candidate *candidate) {
    if (candidate->compiled) return;
    Bytes text = tuner->survey->text;
    candidate->status = tirx_compile_source(&candidate->options, tuner->request->path, text.data,
                                            text.size, &candidate->compiled);
}

static bool may_go_on(Queue *queue) {
    const tirx_tuning *request = queue->tuner->request;
    if (request->progress && !queue->is_stopped && pthread_equal(pthread_self(), queue->caller))
        queue->is_stopped = request->progress(request->user, "compiling", (size_t)queue->done,
                                              (size_t)queue->tuner->candidates.count);
    return !queue->is_stopped;
}

static int on_progress(void *queue, const char *step, size_t done, size_t total) {
    (void)step, (void)done, (void)total;
    return !may_go_on(queue);
}

static void *take_share(void *context) {
    Queue *queue = context;
    const Tuner *tuner = queue->tuner;
    for (int index; may_go_on(queue) && (index = queue->next++) < tuner->candidates.count;
         queue->done++) {
        Candidate *candidate = &tuner->candidates.at[index];
        if (tuner->request->progress)
            tirx_options_set_progress(&candidate->options, on_progress, queue);
        tx_compile_candidate(tuner, candidate);
    }
    return NULL;
}

bool tx_compile_candidates(Tuner *tuner) {
    Queue queue = {.tuner = tuner, .caller = pthread_self()};
    pthread_t helpers[MOST_HELPERS];
    long processors = sysconf(_SC_NPROCESSORS_ONLN);
    int started = 0;
    while (started < MOST_HELPERS && started + 1 < processors &&
           started + 1 < tuner->candidates.count &&
           pthread_create(&helpers[started], NULL, take_share, &queue) == 0)
        started++;
    take_share(&queue);
    while (queue.done < tuner->candidates.count && may_go_on(&queue))
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
    return may_go_on(&queue);
}

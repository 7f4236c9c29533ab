/* Starts the provider's own threads. */
#ifndef WEFT_BASE_THREAD_H
#define WEFT_BASE_THREAD_H

#include <pthread.h>

/* The thread takes no signals. It has the caller's scheduling policy, unless that is a deadline. */
int weft_thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

#endif

/* The imitated machine's settings, its counts and its lock. */
#include "internal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gpu_machine gpu_machine = { .devices = 2 };
struct gpu_counts gpu_counted;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void gpu_misuse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("weft-gpu: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	abort();
}

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

int gpu_lock(void)
{
	lock();
	return 0;
}

void gpu_unlock(const int *unused)
{
	unlock();
}

struct gpu_counts gpu_counts(void)
{
	LOCKED;

	return gpu_counted;
}

static void set(char *word)
{
	static const struct {
		const char *name;
		unsigned long *value, most;
	} settings[] = {
		{ "no-peer-memory", &gpu_machine.no_peer_memory, 1 },
		{ "no-dmabuf", &gpu_machine.no_dmabuf, 1 },
		{ "no-export", &gpu_machine.no_export, 1 },
		{ "unordered", &gpu_machine.unordered, 1 },
		{ "devices", &gpu_machine.devices, DEVICES_MAX },
	};
	const char *name = strsep(&word, "="), *text = word ?: "1";
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		if (strcmp(settings[i].name, name) != 0)
			continue;
		if (end == text || *end || value > settings[i].most)
			gpu_misuse("%s takes 0 to %lu, not '%s'", name, settings[i].most, text);
		*settings[i].value = value;
		return;
	}
	gpu_misuse("there is no setting '%s'; see fabtests/gpu/gpu.h", name);
}

void gpu_imitate(const char *text)
{
	char *copy = strdup(text), *rest;
	LOCKED;

	if (!copy)
		gpu_misuse("out of memory");
	for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
		set(word);
	free(copy);
}

/* Tests fork their peers, which then have a copy of the GPU. */
__attribute__((constructor)) static void start(void)
{
	pthread_atfork(lock, unlock, unlock);
	gpu_imitate(getenv("WEFT_GPU") ?: "");
}

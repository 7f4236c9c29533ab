/* A process that uses the card, and its memory, which the card reaches without its help. */
#ifndef CARD_PROCESS_H
#define CARD_PROCESS_H

#include <sys/types.h>

#include "base/util.h"

struct process {
	LIST_ENTRY(process) link;
	pid_t pid;
	int memory;
	unsigned int references;
	bool gone; /* a transfer found that it has exited */
	bool warned;
	uint64_t pinned_pages;
};

/* Pages that count against a process's limit. */
struct pin {
	struct process *process;
	uint64_t pages;
};

/* Returns NULL, with errno, if its memory cannot be opened. */
struct process *process_open(pid_t pid);
struct process *process_hold(struct process *process);
void process_release(struct process *process);

/* These return false once the process is gone. */
bool process_read(struct process *process, uint64_t address, void *data, size_t length);
bool process_write(struct process *process, uint64_t address, const void *data, size_t length);

/* Changes when the process takes another user's identity, or gains or drops a capability. */
uint64_t process_credentials(const struct process *process);

/* Returns 0 or an errno, as the kernel's ib_umem_get does. */
int process_pin(struct process *process, uint64_t address, uint64_t length, struct pin *pin);
void process_unpin(struct pin *pin);

/* Of all processes if pid is 0. */
uint64_t process_pinned_bytes(pid_t pid);

#endif

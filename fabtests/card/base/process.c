/* Reaches memory through /proc, which works on a stopped process and never finds a later one. */
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static LIST_HEAD(, process) processes;

struct process *process_open(pid_t pid)
{
	struct process *process;
	char path[32];
	int memory;

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	memory = open(path, O_RDWR | O_CLOEXEC);
	if (memory < 0)
		return NULL;
	process = allocate(sizeof(*process));
	*process = (struct process){ .pid = pid, .memory = memory, .references = 1 };
	LIST_INSERT_HEAD(&processes, process, link);
	return process;
}

struct process *process_hold(struct process *process)
{
	process->references++;
	return process;
}

void process_release(struct process *process)
{
	if (--process->references)
		return;
	LIST_REMOVE(process, link);
	close(process->memory);
	free(process);
}

/* A card would reach the pages that were pinned. The model has no hold on them. */
static size_t skip_unmapped(struct process *process, uint64_t address, size_t length)
{
	if (!process->warned)
		warnx("process %d unmapped %#" PRIx64 " while it was registered; it reads as zeros",
		      process->pid, address);
	process->warned = true;
	return MIN(length, PAGE - address % PAGE);
}

static bool transfer(struct process *process, uint64_t address, uint8_t *data, size_t length,
		     bool writing)
{
	while (length && !process->gone) {
		ssize_t done = writing ? pwrite(process->memory, data, length, address) :
					 pread(process->memory, data, length, address);

		if (done < 0) {
			done = skip_unmapped(process, address, length);
			if (!writing)
				memset(data, 0, done);
		}
		process->gone = !done;
		address += done;
		data += done;
		length -= done;
	}
	return !process->gone;
}

bool process_read(struct process *process, uint64_t address, void *data, size_t length)
{
	return transfer(process, address, data, length, false);
}

bool process_write(struct process *process, uint64_t address, const void *data, size_t length)
{
	return transfer(process, address, (uint8_t *)data, length, true);
}

static uint32_t capabilities(const struct process *process)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, process->pid };
	struct __user_cap_data_struct sets[2] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[0].effective;
}

uint64_t process_credentials(const struct process *process)
{
	struct stat status = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", process->pid);
	stat(path, &status);
	return (uint64_t)status.st_uid << 32 | capabilities(process);
}

/* prlimit would need CAP_SYS_RESOURCE for a process that has changed its user. */
static uint64_t locked_memory_limit(const struct process *process)
{
	static const char label[] = "Max locked memory";
	uint64_t limit = UINT64_MAX;
	char line[128], *end;
	FILE *file;

	snprintf(line, sizeof(line), "/proc/%d/limits", process->pid);
	file = fopen(line, "re");
	if (!file)
		return limit;
	while (fgets(line, sizeof(line), file)) {
		uint64_t number = strtoull(line + strlen(label), &end, 10);

		if (!strncmp(line, label, strlen(label)) && end != line + strlen(label))
			limit = number;
	}
	fclose(file);
	return limit;
}

int process_pin(struct process *process, uint64_t address, uint64_t length, struct pin *pin)
{
	uint64_t pages = howmany(address + length, PAGE) - address / PAGE;

	if (!length || address + length + PAGE < address)
		return EINVAL;
	if (!(capabilities(process) & CAP_TO_MASK(CAP_IPC_LOCK))) {
		uint64_t limit = locked_memory_limit(process);

		if (!limit)
			return EPERM;
		if (process->pinned_pages + pages > limit / PAGE)
			return ENOMEM;
	}
	process->pinned_pages += pages;
	*pin = (struct pin){ process_hold(process), pages };
	return 0;
}

void process_unpin(struct pin *pin)
{
	if (!pin->process)
		return;
	pin->process->pinned_pages -= pin->pages;
	process_release(pin->process);
	pin->process = NULL;
}

uint64_t process_pinned_bytes(pid_t pid)
{
	struct process *process;
	uint64_t pages = 0;

	LIST_FOREACH (process, &processes, link)
		if (!pid || process->pid == pid)
			pages += process->pinned_pages;
	return pages * PAGE;
}

/* Light peers, and this process's pinned memory. */
#include "crowd.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

struct node *crowd_add(struct node *first, uint64_t caps)
{
	struct node *node = NODE(.caps = caps, .shared_rx = true, .beside = first);

	/* Progress on the first is progress on all. */
	node->paused = first;
	return node;
}

void move_to_host(unsigned int host)
{
	char text[64];

	snprintf(text, sizeof(text), "%u", host);
	setenv("WEFT_CARD_HOST", text, 1);
	snprintf(text, sizeof(text), "/sys/class/card_model/%u", host);
	setenv("SYSFS_PATH", text, 1);
}

size_t pinned_now(void)
{
	FILE *file = fopen("/proc/self/status", "re");
	size_t kib = 0;
	char line[256];

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "VmPin:", strlen("VmPin:")))
			kib = strtoul(line + strlen("VmPin:"), NULL, 10);
	fclose(file);
	return kib * KIB;
}

void limit_pinning(size_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[2];

	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }))
		test_skip("the hard limit on locked memory is too low");
	CHECK_OK(syscall(SYS_capget, &header, held));
	held->effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	CHECK_OK(syscall(SYS_capset, &header, held));
}

/* Works out the sizes of queues, and keeps the count of pinned bytes. */
#include "transport/verbs/footprint.h"
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SEGMENT = 16,
	BLOCK = 64,
	INLINE_HEADER = 4,
	RC_HEADERS = 192, /* room for binding a window, which is added to the data's */
	UD_HEADERS = 64,
	CQ_ENTRY = 64,
};

#define FIRST_USER_NAMESPACE 0xeffffffdU /* its inode, which Linux fixes */

static atomic_size_t total;

static size_t round_up(size_t value, size_t unit)
{
	return (value + unit - 1) / unit * unit;
}

static size_t in_pages(const struct weft_nic *nic, size_t bytes)
{
	return weft_nic_limits(nic)->pins_queues ? round_up(bytes, (size_t)getpagesize()) : 0;
}

size_t weft_footprint_qp(const struct weft_nic *nic, const struct ibv_qp_init_attr *attr, bool slim)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	size_t data =
		weft_max(INLINE_HEADER + cap->max_inline_data, (size_t)cap->max_send_sge * SEGMENT);
	size_t headers = attr->qp_type == IBV_QPT_UD ? UD_HEADERS : RC_HEADERS;
	size_t entry = slim ? WEFT_SLIM_ENTRY_BYTES : round_up(headers + data, BLOCK);
	size_t bytes = weft_round_up_to_power(cap->max_send_wr * entry);

	if (cap->max_recv_wr)
		bytes += weft_round_up_to_power(cap->max_recv_wr) *
			 weft_round_up_to_power((size_t)cap->max_recv_sge * SEGMENT);
	return in_pages(nic, bytes);
}

size_t weft_footprint_cq(const struct weft_nic *nic, size_t entries)
{
	return in_pages(nic, weft_round_up_to_power(entries + 1) * CQ_ENTRY);
}

/* libmlx5 makes one twice as deep as it is asked to. */
size_t weft_footprint_srq(const struct weft_nic *nic, size_t depth, size_t max_sge)
{
	size_t entries = 2 * depth <= weft_nic_limits(nic)->max_srq_wr ? 2 * depth + 1 : depth + 1;

	return in_pages(nic, weft_round_up_to_power(entries) *
				     weft_round_up_to_power((max_sge + 1) * SEGMENT));
}

void weft_footprint_add(struct weft_nic *nic, size_t bytes)
{
	atomic_fetch_add(&nic->device.pd.pinned, bytes);
	atomic_fetch_add(&total, bytes);
}

void weft_footprint_remove(struct weft_nic *nic, size_t bytes)
{
	atomic_fetch_sub(&nic->device.pd.pinned, bytes);
	atomic_fetch_sub(&total, bytes);
}

size_t weft_footprint_total(void)
{
	return total;
}

/* A capability that is held only within a container's user namespace lifts no limit. */
static bool is_exempt(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { { 0 } };
	struct stat namespace;

	return !syscall(SYS_capget, &header, held) && held->effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
	       !stat("/proc/self/ns/user", &namespace) && namespace.st_ino == FIRST_USER_NAMESPACE;
}

size_t weft_footprint_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY || is_exempt())
		return SIZE_MAX;
	return (size_t)limit.rlim_cur;
}

/* Preloaded under weft-doctor, makes the host seem to have what HOST_SHIM names. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool has(const char *trouble)
{
	const char *setting = getenv("HOST_SHIM");

	return setting && !strcmp(setting, trouble);
}

/* As a container's default seccomp profile does. */
__attribute__((constructor)) static void forbid_userfaultfd(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(rules) / sizeof(*rules), rules };

	if (has("no-userfaultfd") && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
				      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)))
		abort();
}

uint32_t fi_version(void)
{
	Dl_info caller;

	/* The plug-in takes the sizes of libfabric's structures from this, so it gets the truth. */
	if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libweft-fi"))
		return REAL(fi_version)();
	if (has("old-libfabric"))
		return FI_VERSION(1, 11);
	return has("new-libfabric") ? FI_VERSION(2, 99) : REAL(fi_version)();
}

struct ibv_device **(ibv_get_device_list)(int *count)
{
	struct ibv_device **list = REAL(ibv_get_device_list)(count);

	for (size_t i = 0; has("usnic") && list && list[i]; i++)
		list[i]->transport_type = IBV_TRANSPORT_USNIC;
	return list;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	int ret = REAL(_ibv_query_gid_ex)(context, port, index, entry, flags, size);

	if (!ret && has("roce-v1"))
		entry->gid_type = IBV_GID_TYPE_ROCE_V1;
	return ret;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	if (has("crash"))
		raise(SIGKILL);
	return REAL(fi_fabric)(attr, fabric, context);
}

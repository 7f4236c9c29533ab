/* Tries a transfer on each of weft's addresses, in a child process that may hang or crash. */
#include "checks.h"
#include "log.h"
#include "loopback.h"
#include "report.h"

#include <errno.h>
#include <netdb.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIME_LIMIT = 60 }; /* seconds; weft's own time-out, which says more, comes first */

/* Shared with the child. trial.step points at a constant, which both have at one address. */
struct outcome {
	struct loopback_trial trial;
	int error;
};

/* Returns NULL, or why the transfer failed. */
static const char *run_in_child(struct fi_info *info, bool device_only, struct outcome *outcome)
{
	int status;
	pid_t child;

	*outcome =
		(struct outcome){ { .device_only = device_only, .step = "starting" }, -FI_EOTHER };
	child = fork();
	if (!child) {
		alarm(TIME_LIMIT);
		outcome->error = loopback_run(info, &outcome->trial);
		_exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return strerror(errno);
	if (WIFSIGNALED(status))
		return WTERMSIG(status) == SIGALRM ? "no answer" : strsignal(WTERMSIG(status));
	return outcome->error ? fi_strerror(-outcome->error) : NULL;
}

/* Returns true if it works. */
static bool check_transfer(struct fi_info *info, struct outcome *outcome)
{
	const char *device = info->domain_attr->name, *failure, *said;
	char host[NI_MAXHOST] = "an unknown address";

	getnameinfo(info->src_addr, info->src_addrlen, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
	log_catch();
	failure = run_in_child(info, true, outcome);
	log_release();
	if (!failure) {
		report(STATUS_OK, "transfer",
		       "%s at %s: short and long messages arrive intact through the device", device,
		       host);
		if ((said = log_next())) {
			report(STATUS_WARNING, "transfer", "weft says: %s", said);
			report_cure("as weft says; fi_weft(7) describes its limits and settings");
		}
		return true;
	}
	said = log_next();
	report(STATUS_PROBLEM, "transfer", "%s at %s: %s failed: %s%s%s", device, host,
	       outcome->trial.step, failure, said ? "; weft says: " : "", said ? said : "");
	if (outcome->error == -FI_ENOMEM)
		report_cure("raise the locked-memory limit (ulimit -l)");
	else
		report_cure("try the port without weft ('rping -s' and 'rping -c -a %s'), look in "
			    "dmesg, and let RoCE (UDP port 4791) through the firewall",
			    host);
	return false;
}

static bool is_shm_domain(const struct fi_info *info)
{
	return !strcmp(info->domain_attr->name, "shm");
}

/* Peers on one host take this way whenever it opens, so a failure on it is fatal. */
static void check_shm(struct fi_info *info, struct outcome *outcome)
{
	const char *failure, *said;

	log_catch();
	failure = run_in_child(info, false, outcome);
	log_release();
	said = log_next();
	if (failure) {
		report(STATUS_PROBLEM, "shm", "%s failed: %s%s%s", outcome->trial.step, failure,
		       said ? "; weft says: " : "", said ? said : "");
		report_cure("allow memfd_create and Unix sockets in the container's profile%s",
			    is_shm_domain(info) ? "" : ", or set FI_WEFT_SHM=no");
	} else if (outcome->trial.used_shm) {
		report(STATUS_OK, "shm",
		       "short and long messages arrive intact through shared memory");
	} else if (said && strstr(said, "shared memory")) {
		report(STATUS_WARNING, "shm", "peers on this host use the device; weft says: %s",
		       said);
		report_cure("as weft says, or set FI_WEFT_SHM=no");
	} else {
		report(STATUS_SKIPPED, "shm",
		       "it is turned off: peers on this host use the device");
	}
}

static bool names_device_of(const struct fi_info *one, const struct fi_info *other)
{
	return !strcmp(one->fabric_attr->prov_name, "weft") &&
	       !strcmp(one->domain_attr->name, other->domain_attr->name);
}

/* What weft said of a failed self-check, which it runs only at the first listing. */
static char doubt[512];

/* Reports each device once. */
static void check_queues(const struct fi_info *list)
{
	for (const struct fi_info *info = list; info; info = info->next) {
		const char *driver = info->nic ? info->nic->device_attr->driver : NULL;
		const struct fi_info *first = list;

		while (first && !names_device_of(first, info))
			first = first->next;
		if (first != info || is_shm_domain(info))
			continue;
		report(STATUS_OK, "queues", "%s: %s", info->domain_attr->name,
		       driver && !strcmp(driver, "mlx5dv") ?
			       "direct; weft writes the queues itself" :
			       "portable; weft calls ibv_post_send and ibv_poll_cq");
	}
	if (*doubt) {
		report(STATUS_WARNING, "queues", "weft says: %s", doubt);
		report_cure("messages cost more CPU time; see " DOC_DIR "/mlx5.md");
	}
}

static int list_addresses(struct fi_info **list)
{
	struct fi_info *hints = fi_allocinfo();
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("weft");
	log_catch();
	ret = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, list);
	log_release();
	for (const char *said; (said = log_next());)
		if (strstr(said, "self-check"))
			snprintf(doubt, sizeof(doubt), "%s", said);
	fi_freeinfo(hints);
	return ret;
}

bool weft_needs_no_device(void)
{
	struct fi_info *list = NULL;
	bool shm = !list_addresses(&list) && is_shm_domain(list);

	fi_freeinfo(list);
	return shm;
}

static void explain_no_address(int error)
{
	static const char *const filters[] = { "FI_WEFT_DEVICE", "FI_WEFT_IFACE",
					       "FI_WEFT_GID_INDEX" };
	size_t mark = report_mark();

	for (size_t i = 0; i < sizeof(filters) / sizeof(*filters); i++) {
		const char *value = getenv(filters[i]);

		if (!value || !*value)
			continue;
		report(STATUS_PROBLEM, "transfer", "weft offers no endpoint with %s=%s", filters[i],
		       value);
		report_cure("name a device, interface and GID listed above, or unset %s",
			    filters[i]);
	}
	if (report_mark() != mark)
		return;
	report(STATUS_PROBLEM, "transfer", "weft offers no endpoint: %s", fi_strerror(-error));
	report_cure("'FI_LOG_LEVEL=info fi_info -p weft' says why");
}

void check_transfers(void)
{
	struct outcome *outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct fi_info *list = NULL;
	int ret = outcome == MAP_FAILED ? -FI_ENOMEM : list_addresses(&list);
	size_t mark;

	if (ret) {
		explain_no_address(ret);
		return;
	}
	check_queues(list);
	/* Programs take the first entry, so only its failure is fatal. */
	if (is_shm_domain(list) || check_transfer(list, outcome))
		check_shm(list, outcome);
	mark = report_mark();
	for (struct fi_info *info = list->next; info; info = info->next)
		if (!strcmp(info->fabric_attr->prov_name, "weft") && !is_shm_domain(info))
			check_transfer(info, outcome);
	report_soften(mark);
	fi_freeinfo(list);
	munmap(outcome, sizeof(*outcome));
}

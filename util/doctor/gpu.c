/*
 * Says whether each device reaches each CUDA GPU, from a trial in a child that may hang
 * or crash.
 */
#include "checks.h"
#include "gpu_trial.h"
#include "log.h"
#include "report.h"

#include <errno.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define COPIES "so weft copies through the host"

enum { TIME_LIMIT = 120 }; /* seconds for each GPU */

/* Returns NULL, or why the child did not finish. */
static const char *run_in_child(struct gpu_trial *trial, int gpu)
{
	int status;
	pid_t child;

	memset(trial, 0, sizeof(*trial));
	child = fork();
	if (!child) {
		alarm(TIME_LIMIT);
		gpu_trial_run(trial, gpu);
		_exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return strerror(errno);
	if (WIFSIGNALED(status))
		return WTERMSIG(status) == SIGALRM ? "no answer" : strsignal(WTERMSIG(status));
	return NULL;
}

static void explain_no_way(const struct gpu_trial *trial, const struct gpu_reach *reach,
			   const char *who)
{
	char dmabuf[GPU_TEXT_SIZE] = "the GPU's driver makes no dmabufs";

	if (trial->exports)
		snprintf(dmabuf, sizeof(dmabuf), "the card refuses a dmabuf (%s)",
			 strerror(reach->dmabuf));
	report(STATUS_WARNING, "gpu", "%s: no GPUDirect, " COPIES ": %s, and %s (%s)", who, dmabuf,
	       "registering by peer memory fails", strerror(reach->peer_memory));
	if (reach->peer_memory == ENOMEM || reach->dmabuf == ENOMEM)
		report_cure("raise the locked-memory limit (ulimit -l), and see whether the GPU's "
			    "BAR1 is full ('nvidia-smi -q -d MEMORY')");
	else if (!trial->exports)
		report_cure("use NVIDIA's open kernel module with CUDA 11.7 or later, or run "
			    "'modprobe nvidia-peermem' as root; GeForce GPUs allow neither way");
	else
		report_cure("use Linux 5.12 or later and a card whose driver takes dmabufs, or run "
			    "'modprobe nvidia-peermem' as root; Soft-RoCE and Soft-iWARP allow "
			    "neither way");
}

static void explain(const struct gpu_trial *trial, const struct gpu_reach *reach, const char *who)
{
	const char *way = reach->dmabuf	     ? "peer memory" :
			  reach->peer_memory ? "dmabuf" :
					       "dmabuf and by peer memory";

	if (reach->dmabuf && reach->peer_memory) {
		explain_no_way(trial, reach, who);
	} else if (reach->transfer) {
		report(STATUS_WARNING, "gpu", "%s: it registers by %s, but a transfer fails: %s",
		       who, way, fi_strerror(reach->transfer));
		report_cure("let the card and the GPU reach each other: turn off ACS on the PCI "
			    "bridges between them, and boot with iommu=pt");
	} else {
		report(STATUS_OK, "gpu", "%s: GPUDirect works, by %s", who, way);
	}
}

static bool fare_alike(const struct gpu_trial *trial, size_t a, size_t b)
{
	return !memcmp(&trial->reach[a], &trial->reach[b], sizeof(*trial->reach));
}

/* Devices that fare alike share a finding. */
static void report_devices(const struct gpu_trial *trial, int gpu)
{
	for (size_t i = 0; i < trial->tried; i++) {
		char who[1024];
		size_t first = 0;

		while (!fare_alike(trial, first, i))
			first++;
		if (first < i)
			continue;
		snprintf(who, sizeof(who), "cuda:%d (%s) with", gpu, trial->name);
		for (size_t other = i; other < trial->tried; other++)
			if (fare_alike(trial, i, other))
				snprintf(who + strlen(who), sizeof(who) - strlen(who), "%s %s",
					 other == i ? "" : ",", trial->devices[other]);
		explain(trial, &trial->reach[i], who);
	}
}

static void explain_driver(const struct gpu_trial *trial, int gpu)
{
	if (trial->error == CUDA_NO_LIBRARY && access("/dev/nvidiactl", F_OK)) {
		report(STATUS_SKIPPED, "gpu",
		       "there is no CUDA driver, and other GPUs are not checked");
	} else if (trial->error == CUDA_NO_LIBRARY) {
		report(STATUS_WARNING, "gpu", "the host has NVIDIA's kernel module, but %s",
		       trial->error_text);
		report_cure("install the driver's libcuda, or give it to the container");
	} else if (trial->error == CUDA_NO_DEVICE) {
		report(STATUS_SKIPPED, "gpu", "the CUDA driver shows this process no GPU");
	} else {
		report(STATUS_WARNING, "gpu", "cuda:%d cannot be used: %s", gpu, trial->error_text);
		report_cure("see whether nvidia-smi works, and whether the GPU is free");
	}
}

static void check_gpu(struct gpu_trial *trial, int gpu)
{
	const char *failure = run_in_child(trial, gpu);

	report_devices(trial, gpu);
	if (failure) {
		report(STATUS_WARNING, "gpu", "the trial of cuda:%d did not finish: %s", gpu,
		       failure);
		report_cure("look in dmesg for complaints of the GPU's driver or of the IOMMU");
	} else if (trial->error) {
		explain_driver(trial, gpu);
	} else if (!trial->offered) {
		report(STATUS_WARNING, "gpu", "weft does not offer FI_HMEM for cuda:%d (%s)", gpu,
		       trial->name);
		report_cure("set FI_WEFT_HMEM=yes");
	} else if (!trial->tried) {
		report(STATUS_OK, "gpu", "cuda:%d (%s): no RDMA device is in use, " COPIES, gpu,
		       trial->name);
	}
}

void check_gpus(void)
{
	struct gpu_trial *trial = mmap(NULL, sizeof(*trial), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (trial == MAP_FAILED) {
		report(STATUS_SKIPPED, "gpu", "not tried: %s", strerror(errno));
		return;
	}
	log_catch();
	for (int gpu = 0, count = 1; gpu < count; gpu++) {
		check_gpu(trial, gpu);
		count = gpu ? count : trial->count;
	}
	log_release();
	munmap(trial, sizeof(*trial));
}

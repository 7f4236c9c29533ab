/* Starts the examples' processes, opens their endpoints and waits for completions. */
#include "common.h"

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_RANKS = 16, TIME_LIMIT = 120 /* seconds */ };

/* Stands in for a job launcher, which would pass these names between hosts. */
struct directory {
	pthread_barrier_t barrier;
	char names[MAX_RANKS][FI_NAME_MAX];
};

ssize_t check(ssize_t ret, const char *what)
{
	if (ret >= 0)
		return ret;
	fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-ret));
	exit(EXIT_FAILURE);
}

struct fi_info *find_weft(enum fi_ep_type type, uint64_t caps, int mr_mode)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	EXPECT(hints);
	hints->caps = caps;
	hints->ep_attr->type = type;
	hints->mode = type == FI_EP_MSG ? FI_RX_CQ_DATA : 0;
	hints->domain_attr->mr_mode = mr_mode | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("weft");
	check(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info),
	      "cannot use weft (weft-doctor says why)");
	fi_freeinfo(hints);
	return info;
}

static void open_endpoint(struct process *self)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };

	CHECK(fi_fabric(self->info->fabric_attr, &self->fabric, NULL));
	CHECK(fi_domain(self->fabric, self->info, &self->domain, NULL));
	CHECK(fi_av_open(self->domain, &av_attr, &self->av, NULL));
	CHECK(fi_cq_open(self->domain, &cq_attr, &self->cq, NULL));
	CHECK(fi_endpoint(self->domain, self->info, &self->ep, NULL));
	CHECK(fi_ep_bind(self->ep, &self->av->fid, 0));
	CHECK(fi_ep_bind(self->ep, &self->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(self->ep));
}

bool fork_child(void)
{
	if (CHECK(fork()))
		return false;
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	return true;
}

static struct directory *share_directory(int count)
{
	struct directory *directory = mmap(NULL, sizeof(*directory), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;

	EXPECT(count <= MAX_RANKS && directory != MAP_FAILED);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&directory->barrier, &shared, count);
	return directory;
}

void start(struct process *self, int count, uint64_t caps)
{
	struct directory *directory = share_directory(count);
	size_t length = FI_NAME_MAX;

	self->directory = directory;
	self->info = find_weft(FI_EP_RDM, caps | FI_MSG, 0);
	for (self->rank = count - 1; self->rank > 0; self->rank--)
		if (fork_child())
			break;
	alarm(TIME_LIMIT); /* in case another rank has failed */
	open_endpoint(self);
	CHECK(fi_getname(&self->ep->fid, directory->names[self->rank], &length));
	meet(self);
	for (int rank = 0; rank < count; rank++)
		EXPECT(fi_av_insert(self->av, directory->names[rank], 1, NULL, 0, NULL) == 1);
}

void meet(struct process *self)
{
	pthread_barrier_wait(&self->directory->barrier);
}

void await_children(void)
{
	int status;

	while (wait(&status) > 0)
		EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
}

void finish(struct process *self)
{
	CHECK(fi_close(&self->ep->fid));
	CHECK(fi_close(&self->cq->fid));
	CHECK(fi_close(&self->av->fid));
	CHECK(fi_close(&self->domain->fid));
	CHECK(fi_close(&self->fabric->fid));
	fi_freeinfo(self->info);
	await_children();
}

struct fi_cq_tagged_entry await(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry = { 0 };
	ssize_t ret = fi_cq_sread(cq, &entry, 1, NULL, TIME_LIMIT * 1000);

	check(ret == -FI_EAVAIL ? -await_error(cq).err : ret, "waiting for a completion");
	return entry;
}

struct fi_cq_err_entry await_error(struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entry;

	EXPECT(fi_cq_sread(cq, &entry, 1, NULL, TIME_LIMIT * 1000) == -FI_EAVAIL);
	CHECK(fi_cq_readerr(cq, &error, 0));
	return error;
}

void tell(struct process *self, int rank, const void *data, size_t size)
{
	POST(self->cq, fi_send(self->ep, data, size, NULL, rank, NULL));
	await(self->cq);
}

void hear(struct process *self, void *data, size_t size)
{
	POST(self->cq, fi_recv(self->ep, data, size, NULL, FI_ADDR_UNSPEC, NULL));
	await(self->cq);
}

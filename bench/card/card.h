/* The probe that needs the card model. Its figures go to standard output as "NAME VALUE" lines. */
#ifndef CARD_H
#define CARD_H

#include "../must.h"

#include <netinet/in.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WITH_CARD "fabtests/card/with-card"

enum { BURST = 16 };

/* node.c: this process's one domain, under FI_THREAD_DOMAIN, and its tagged RDM endpoints. */
extern struct fid_domain *domain;

void domain_open(bool shares_receives);
struct fid_cq *cq_open(void);
struct fid_ep *shared_receives_open(void);
/* `shared` is a shared receive context, or NULL. */
struct fid_ep *endpoint_open(struct fid_cq *cq, struct fid_ep *shared, struct sockaddr_in *name);
/* All the endpoints have one address vector, whose addresses count from 0. */
fi_addr_t address_insert(const struct sockaddr_in *name);
/* Returns how many entries it read, at most BURST. An error entry ends the process. */
int cq_take(struct fid_cq *cq, struct fi_cq_tagged_entry *entries);
/* Returns false for -FI_EAGAIN. Any other error ends the process. */
bool accepted(ssize_t rc);

/* model.c */
struct model_counts {
	long requests, commands, queue_pairs, path_queries, connection_messages, lost_messages;
};

struct model_counts model_counts(void);
/* Returns when the model has served every doorbell so far. */
void model_settle(void);
/* Unlike usleep, it doesn't call the model. */
void nap(long microseconds);

/* children.c: processes that share a board of zeroed memory with their parent. */
void *board_create(size_t size);
void *board_attach(void);
/* A child runs until its parent ends. If it ends first, the parent fails. */
void child_start(char *const *command);

/* syscalls.c: carries on in a child process, and counts the calling thread's system calls. */
const _Atomic long *syscalls_watch(void);

/* The commands. `program` is this probe, for starting children. */
void traffic_run(void);
void hub_run_rounds(char *program, int peers);
void hub_run_cost(char *program, int idle_peers);
void crowd_run(void);
void storm_run(char *program, int ranks, int hosts);
void storm_run_rank(int rank);

#endif

/* Counts a case: its instructions through callgrind, or its calls of ibv_post_send. */
#include "probe.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

static bool counting_posts;
/* A stack's own thread posts by the clock, not for an operation, so it is left out. */
static _Thread_local unsigned long posts, signalled;
static int (*device_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static int count_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp(qp, &attr, IBV_QP_CAP, &created));
	posts++;
	for (const struct ibv_send_wr *each = wr; each; each = each->next)
		signalled += created.sq_sig_all || each->send_flags & IBV_SEND_SIGNALED;
	return device_post_send(qp, wr, bad);
}

/*
 * ibv_post_send is an inline call through the context, so it has no symbol to override. Every
 * stack allocates a protection domain before it posts, which is the moment to step in.
 */
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *(*alloc_pd)(struct ibv_context *) = dlsym(RTLD_NEXT, "ibv_alloc_pd");

	MUST(!alloc_pd);
	if (counting_posts && context->ops.post_send != count_post_send) {
		device_post_send = context->ops.post_send;
		context->ops.post_send = count_post_send;
	}
	return alloc_pd(context);
}

void meter_count_posts(void)
{
	counting_posts = true;
	/* On mlx5, weft would otherwise make no such call. */
	setenv("FI_WEFT_MLX5", "no", 1);
}

void meter_start(void)
{
	posts = 0;
	signalled = 0;
	CALLGRIND_ZERO_STATS;
}

void meter_stop(const char *name, int operations)
{
	char label[64];

	snprintf(label, sizeof(label), "%s/%d", name, operations);
	CALLGRIND_DUMP_STATS_AT(label);
	if (counting_posts) {
		printf("posts/%s %.4f\n", name, (double)posts / operations);
		printf("signalled/%s %.4f\n", name, (double)signalled / operations);
	}
}

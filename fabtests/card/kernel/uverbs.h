/* The commands that libibverbs and libmlx5 write to /dev/infiniband/uverbsN. */
#ifndef CARD_UVERBS_H
#define CARD_UVERBS_H

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>

#include "nic/object.h"

/* Each part is padded with zeros. An extended command also starts with its response's address. */
struct command {
	struct call *call;
	struct context *context;
	const void *in, *driver_in;
	void *out, *driver_out;
	size_t out_size;
	bool extended;
};

/* Returns 0 or an errno. */
typedef int command_handler(struct command *command);

int uverbs_open(struct call *call);

/* Those of a context's file. The command that makes the context comes with no file. */
extern const struct file_operations uverbs_operations;

command_handler uverbs_get_context, uverbs_query_device, uverbs_query_port;
command_handler uverbs_alloc_pd, uverbs_dealloc_pd, uverbs_reg_mr, uverbs_alloc_mw, uverbs_free_key;
command_handler uverbs_create_channel, uverbs_create_cq, uverbs_resize_cq, uverbs_destroy_cq;
command_handler uverbs_create_srq, uverbs_modify_srq, uverbs_query_srq, uverbs_destroy_srq;
command_handler uverbs_create_qp, uverbs_destroy_qp, uverbs_modify_qp, uverbs_query_qp;

/* The body of a command whose old and extended forms share a layout. */
static inline const void *command_body(const struct command *command)
{
	return (const uint64_t *)command->in + 1;
}

static inline void *command_create(struct command *command, enum object_type type, size_t size)
{
	return object_create(command->context, command->call->process, type, size);
}

/* Destroys an object that nothing uses. `events` may be NULL. */
int command_destroy(struct command *command, enum object_type type, uint32_t handle,
		    uint32_t *events);

#endif

/*
 * Transfers of GPU memory: operations and receives with WEFT_GPU, and accesses by the keys of
 * wire/keys.h. Each goes straight between the card and the GPU where it can. Under the lock.
 */
#ifndef WEFT_PROTO_GPU_GPU_H
#define WEFT_PROTO_GPU_GPU_H

#include "proto/op.h"
#include "proto/receive.h"
#include "wire/keys.h"

/* What is copied at a time, while the pieces before it travel. */
enum { WEFT_GPU_PIECE = 128 << 10 };

/* A host copy of bytes `start` to `end` of a message. It is an operation's `copy`, from malloc. */
struct weft_gpu_window {
	size_t start, end;
	uint8_t data[];
};

/* In send.c: weft_post_piece for such an operation. The second always copies. */
int weft_gpu_post_piece(struct weft_op *op, const struct weft_packet *packet, size_t end,
			uint64_t last_flags);
int weft_gpu_post_copy(struct weft_op *op, const struct weft_packet *packet, size_t end,
		       uint64_t last_flags);

/* weft_op_pin for one of its buffers that is a GPU's. NULL if the card is not to reach that. */
struct weft_region *weft_gpu_pin(struct weft_op *op, size_t index, size_t len,
				 enum weft_pin_use use);

/* Before a message is offered: -FI_EAGAIN while a bridge for it is being built. */
int weft_gpu_prepare_offer(struct weft_op *op);

/*
 * Sets the key of one of its buffers, for a peer on a channel that doesn't pin; or
 * returns false.
 */
bool weft_gpu_lend_locally(struct weft_op *op, size_t index);

/* Counts its GPU memory as direct, once all has been lent. */
void weft_gpu_count_lent(struct weft_op *op);

/* In receive.c. These note a failure in the receive, for weft_gpu_finish_receive to return. */
void weft_gpu_fill(struct weft_receive *receive, struct weft_ep *ep, size_t offset,
		   const void *from, size_t len);
void weft_gpu_take_chunk(struct weft_op *op, const struct weft_packet *packet);

/* Sees that the GPU can see the message, and returns the receive's error. */
int weft_gpu_finish_receive(const struct weft_receive *receive, const struct weft_message *message);

/* In atomic.c: the first step of an atomic whose result is in GPU memory. */
weft_step weft_gpu_step_atomic;

/* In access.c: in place of weft_rma_step, and of weft_rma_step_transfer for a fetch. */
weft_step weft_gpu_step_rma, weft_gpu_step_fetch;

/* Frees an rx context's spare pieces. */
void weft_gpu_free_pieces(struct weft_rx *rx);

/* In served.c. These post a packet for the next bytes of an access, and return as a step does. */
int weft_gpu_ask(struct weft_op *op, const struct fi_rma_iov *rest);
int weft_gpu_ask_flush(struct weft_op *op, const struct fi_rma_iov *segment);

const char *weft_gpu_on_packet(struct weft_conn *conn, const struct weft_packet *packet);

/* Before a peer's write to these segments is announced: sees that the GPU can see it. */
void weft_gpu_on_notice(struct weft_conn *conn, const struct weft_packet *packet);

static inline struct weft_gpu_user *weft_gpu_user_of(const struct weft_op *op)
{
	return &op->conn->ep->gpu;
}

/* Puts bytes of its message in any receive. */
WEFT_INLINE void weft_gpu_or_host_fill(struct weft_receive *receive, struct weft_ep *ep,
				       size_t offset, const void *from, size_t len)
{
	if (unlikely(receive->flags & WEFT_GPU))
		weft_gpu_fill(receive, ep, offset, from, len);
	else
		weft_buffers_scatter(&receive->buffers, offset, from, len);
}

/* Whether a read or a write is for weft_gpu_step_rma. */
static inline bool weft_gpu_concerns(const struct weft_op *op)
{
	bool concerns = op->xfer.flags & WEFT_GPU;

	for (size_t i = 0; unlikely(op->conn->gpu.checks_keys) && i < op->xfer.remote_count; i++)
		concerns |= weft_key_is_gpus(op->xfer.remote[i].key);
	return unlikely(concerns) && op->xfer.len;
}

#endif

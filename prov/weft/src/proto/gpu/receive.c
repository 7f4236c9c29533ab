/* Moves what has landed in host buffers on to a receive's GPU memory. */
#include "proto/gpu/gpu.h"
#include <stdlib.h>

void weft_gpu_fill(struct weft_receive *receive, struct weft_ep *ep, size_t offset,
		   const void *from, size_t len)
{
	if (!receive->gpu_err)
		receive->gpu_err = weft_gpu_scatter(&ep->gpu, &receive->buffers, offset, from, len);
}

/* Each copy has a high fixed cost, so chunks are gathered into pieces. */
void weft_gpu_take_chunk(struct weft_op *op, const struct weft_packet *packet)
{
	struct weft_receive *receive = op->fetch.receive;
	size_t end = op->offset + packet->body_len;
	struct weft_gpu_window *window = op->copy;
	struct weft_ep *ep = op->conn->ep;

	if (!op->offset && end < op->xfer.len && packet->body_len < WEFT_GPU_PIECE / 2) {
		op->copy = window = malloc(sizeof(*window) + WEFT_GPU_PIECE);
		if (window)
			window->start = window->end = 0;
	}
	if (window && end - window->start <= WEFT_GPU_PIECE) {
		memcpy(window->data + (op->offset - window->start), packet->body, packet->body_len);
		window->end = end;
		if (end < op->xfer.len && end + packet->body_len - window->start <= WEFT_GPU_PIECE)
			return;
	} else {
		weft_gpu_fill(receive, ep, op->offset, packet->body, packet->body_len);
	}
	if (window) {
		weft_gpu_fill(receive, ep, window->start, window->data,
			      window->end - window->start);
		window->start = window->end = end;
	}
}

int weft_gpu_finish_receive(const struct weft_receive *receive, const struct weft_message *message)
{
	return receive->gpu_err ? receive->gpu_err :
				  weft_gpu_flush_buffers(&message->origin->ep->gpu,
							 &receive->buffers, message->len);
}

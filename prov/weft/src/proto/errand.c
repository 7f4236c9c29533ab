/* Gives an extension's long transfer its turn in a connection's backlog. */
#include "proto/framed.h"
#include "proto/op.h"

static int step(struct weft_op *op)
{
	struct weft_errand *errand = op->xfer.context;

	op->started = true;
	return errand->step(errand, op->conn->channel);
}

static void end(struct weft_op *op)
{
	struct weft_errand *errand = op->xfer.context;

	op->conn->unfinished--;
	errand->end(errand, op->conn->ep, op->err);
}

int weft_framed_run_errand(struct weft_channel *channel, struct weft_errand *errand)
{
	struct weft_conn *conn = weft_conn_of(channel);
	struct weft_op *op = weft_op_alloc(conn, step, end, 0);

	if (!op)
		return -FI_ENOMEM;
	op->xfer.context = errand;
	op->fence = -1;
	conn->unfinished++;
	conn->backlogged++;
	/* It was cut to fit this channel, so it can't wait for the next. */
	conn->closing.midway = true;
	weft_conn_watch(conn);
	weft_list_append(&conn->backlog, &op->link);
	weft_op_pump(conn);
	return 0;
}

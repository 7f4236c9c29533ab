/*
 * The send ring of an RC queue pair: builds entries and rings the doorbell. It keeps no account of
 * room, so the caller must have no more requests in flight than the pair was made for.
 */
#ifndef WEFT_TRANSPORT_VERBS_MLX5_SQ_H
#define WEFT_TRANSPORT_VERBS_MLX5_SQ_H

#include "base/buffers.h"
#include "transport/verbs/mlx5/barrier.h"
#include "transport/verbs/mlx5/library.h"

/* An entry is made of segments, starts on a block, and may go on round the end of the ring. */
enum { WEFT_MLX5_SEGMENT = 16, WEFT_MLX5_BLOCK = MLX5_SEND_WQE_BB, WEFT_MLX5_INLINE_HEADER = 4 };

/* A register that nobody else writes. The pairs that are made on `pd` share it, under one lock. */
struct weft_mlx5_doorbell {
	uintptr_t next; /* the half whose turn it is */
	uintptr_t half;
	size_t blueflame; /* the longest entry that is written to it whole */
	struct ibv_td *td;
	struct ibv_pd *pd;
};

struct weft_mlx5_sq {
	uint8_t *next, *start, *end;
	uint16_t index; /* of the block at `next`, as the card counts */
	__be32 fence; /* the mode bits that the next entry owes to the last */
	uint32_t number; /* the pair's, shifted as in an entry */
	volatile __be32 *record;
	struct weft_mlx5_doorbell *doorbell;
};

/* An entry's first segment. */
struct weft_mlx5_control {
	__be64 head; /* index, opcode, queue pair and size; also what rings a doorbell */
	__be32 mode; /* MLX5_WQE_CTRL_* */
	__be32 immediate;
};

#define WEFT_MLX5_SIGNALLED htobe32(MLX5_WQE_CTRL_CQ_UPDATE)

/* Close it after its pairs are destroyed. Closing a zeroed one is harmless. */
int weft_mlx5_doorbell_open(struct weft_mlx5_doorbell *doorbell, struct ibv_pd *pd);
void weft_mlx5_doorbell_close(struct weft_mlx5_doorbell *doorbell);

/* Takes over the send ring of a new pair that was made on doorbell->pd. */
int weft_mlx5_sq_open(struct weft_mlx5_sq *sq, struct ibv_qp *qp,
		      struct weft_mlx5_doorbell *doorbell);

/* Parts of the functions below. The first returns where the copy ended. */
uint8_t *weft_mlx5_sq_copy_around(const struct weft_mlx5_sq *sq, uint8_t *to, const void *from,
				  size_t len);
size_t weft_mlx5_sq_build_window(struct weft_mlx5_sq *sq, const struct ibv_send_wr *wr,
				 __be32 mode);

WEFT_INLINE struct weft_mlx5_control *weft_mlx5_sq_entry(const struct weft_mlx5_sq *sq)
{
	return (void *)sq->next;
}

/* Writes the first segment of the next entry, which is `size` bytes long, and moves past it. */
WEFT_INLINE void weft_mlx5_sq_seal(struct weft_mlx5_sq *sq, unsigned opcode, size_t size,
				   __be32 mode, __be32 immediate)
{
	struct weft_mlx5_control *control = weft_mlx5_sq_entry(sq);
	size_t blocks = (size + WEFT_MLX5_BLOCK - 1) / WEFT_MLX5_BLOCK;
	uint8_t *next = sq->next + blocks * WEFT_MLX5_BLOCK;

	control->head = htobe64((uint64_t)sq->index << 40 | (uint64_t)opcode << 32 |
				(sq->number + (size + WEFT_MLX5_SEGMENT - 1) / WEFT_MLX5_SEGMENT));
	control->mode = mode | sq->fence;
	control->immediate = immediate;
	sq->fence = 0;
	sq->index += (uint16_t)blocks;
	if (unlikely(next >= sq->end))
		next = sq->start + (next - sq->end);
	sq->next = next;
}

/* Where the next entry's data goes if it is a send with inline data. */
WEFT_INLINE uint8_t *weft_mlx5_sq_send_data(const struct weft_mlx5_sq *sq)
{
	return sq->next + WEFT_MLX5_SEGMENT + WEFT_MLX5_INLINE_HEADER;
}

/* Builds an unfenced send around the `len` bytes, not 0, that are there. Returns its size. */
WEFT_INLINE size_t weft_mlx5_sq_build_send(struct weft_mlx5_sq *sq, size_t len, __be32 mode)
{
	size_t size = WEFT_MLX5_SEGMENT + WEFT_MLX5_INLINE_HEADER + len;

	*(__be32 *)(void *)(sq->next + WEFT_MLX5_SEGMENT) =
		htobe32((uint32_t)len | MLX5_INLINE_SEG);
	weft_mlx5_sq_seal(sq, MLX5_OPCODE_SEND, size, mode, 0);
	return size;
}

/* These return how many bytes they have added to the entry at `at`. */
WEFT_INLINE size_t weft_mlx5_put_inline(const struct weft_mlx5_sq *sq, uint8_t *at,
					const struct ibv_sge *sges, int count)
{
	uint8_t *to = at + WEFT_MLX5_INLINE_HEADER;
	size_t total = 0;

	for (int i = 0; i < count; i++) {
		const void *from = (const void *)(uintptr_t)sges[i].addr;
		size_t len = sges[i].length;

		total += len;
		if (unlikely(to + len > sq->end)) {
			to = weft_mlx5_sq_copy_around(sq, to, from, len);
			continue;
		}
		weft_copy_short(to, from, len);
		to += len;
	}
	if (unlikely(!total))
		return 0;
	*(__be32 *)(void *)at = htobe32((uint32_t)total | MLX5_INLINE_SEG);
	return WEFT_MLX5_INLINE_HEADER + total;
}

WEFT_INLINE void weft_mlx5_put_pointer(void *at, const struct ibv_sge *sge)
{
	*(struct mlx5_wqe_data_seg *)at = (struct mlx5_wqe_data_seg){
		htobe32(sge->length),
		htobe32(sge->lkey),
		htobe64(sge->addr),
	};
}

WEFT_INLINE size_t weft_mlx5_put_pointers(const struct weft_mlx5_sq *sq, uint8_t *at,
					  const struct ibv_sge *sges, int count)
{
	size_t size = 0;

	for (int i = 0; i < count; i++) {
		/* The card would take a length of 0 for 2 GiB. */
		if (unlikely(!sges[i].length))
			continue;
		if (size && unlikely(at == sq->end))
			at = sq->start;
		weft_mlx5_put_pointer(at, &sges[i]);
		at += WEFT_MLX5_SEGMENT;
		size += WEFT_MLX5_SEGMENT;
	}
	return size;
}

WEFT_INLINE size_t weft_mlx5_put_remote(void *at, uint64_t addr, uint32_t key)
{
	*(struct mlx5_wqe_raddr_seg *)at =
		(struct mlx5_wqe_raddr_seg){ .raddr = htobe64(addr), .rkey = htobe32(key) };
	return WEFT_MLX5_SEGMENT;
}

WEFT_INLINE size_t weft_mlx5_put_atomic(uint8_t *at, const struct ibv_send_wr *wr)
{
	struct mlx5_wqe_atomic_seg *operands = (void *)(at + WEFT_MLX5_SEGMENT);

	weft_mlx5_put_remote(at, wr->wr.atomic.remote_addr, wr->wr.atomic.rkey);
	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		operands->swap_add = htobe64(wr->wr.atomic.swap);
		operands->compare = htobe64(wr->wr.atomic.compare_add);
	} else {
		operands->swap_add = htobe64(wr->wr.atomic.compare_add);
	}
	return WEFT_MLX5_SEGMENT + sizeof(*operands);
}

WEFT_INLINE __be32 weft_mlx5_mode_of(unsigned send_flags)
{
	return (send_flags & IBV_SEND_FENCE ? htobe32(MLX5_WQE_CTRL_FENCE) : 0) |
	       (send_flags & IBV_SEND_SIGNALED ? WEFT_MLX5_SIGNALLED : 0) |
	       (send_flags & IBV_SEND_SOLICITED ? htobe32(MLX5_WQE_CTRL_SOLICITED) : 0);
}

/*
 * Builds the entry for one send, read, write, atomic, or bind or invalidation of a type-2 window,
 * and returns its size. Of its send flags only IBV_SEND_INLINE counts: the rest come as `mode`. A
 * `wr` on the caller's stack costs nothing, as far as its fields are constants.
 */
WEFT_INLINE size_t weft_mlx5_sq_build(struct weft_mlx5_sq *sq, const struct ibv_send_wr *wr,
				      __be32 mode)
{
	size_t size = WEFT_MLX5_SEGMENT;
	uint8_t *entry = sq->next;
	__be32 immediate = 0;
	unsigned opcode;

	/* The full fence takes the place of the small one. */
	if (unlikely(mode & htobe32(MLX5_WQE_CTRL_FENCE)))
		sq->fence = 0;
	if (wr->opcode == IBV_WR_SEND) {
		opcode = MLX5_OPCODE_SEND;
	} else if (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ) {
		opcode = wr->opcode == IBV_WR_RDMA_READ ? MLX5_OPCODE_RDMA_READ :
							  MLX5_OPCODE_RDMA_WRITE;
		size += weft_mlx5_put_remote(entry + size, wr->wr.rdma.remote_addr,
					     wr->wr.rdma.rkey);
	} else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
		   wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		opcode = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? MLX5_OPCODE_ATOMIC_CS :
								   MLX5_OPCODE_ATOMIC_FA;
		size += weft_mlx5_put_atomic(entry + size, wr);
	} else if (wr->opcode == IBV_WR_SEND_WITH_IMM) {
		opcode = MLX5_OPCODE_SEND_IMM;
		immediate = wr->imm_data;
	} else if (wr->opcode == IBV_WR_SEND_WITH_INV) {
		opcode = MLX5_OPCODE_SEND_INVAL;
		immediate = htobe32(wr->invalidate_rkey);
	} else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
		opcode = MLX5_OPCODE_RDMA_WRITE_IMM;
		immediate = wr->imm_data;
		size += weft_mlx5_put_remote(entry + size, wr->wr.rdma.remote_addr,
					     wr->wr.rdma.rkey);
	} else {
		return weft_mlx5_sq_build_window(sq, wr, mode);
	}
	if (wr->send_flags & IBV_SEND_INLINE)
		size += weft_mlx5_put_inline(sq, entry + size, wr->sg_list, wr->num_sge);
	else
		size += weft_mlx5_put_pointers(sq, entry + size, wr->sg_list, wr->num_sge);
	weft_mlx5_sq_seal(sq, opcode, size, mode, immediate);
	return size;
}

/* The card needs the stores in ascending order, which memcpy doesn't promise. */
WEFT_INLINE void weft_mlx5_copy_block(uintptr_t to, const void *from)
{
	typedef uint64_t segment __attribute__((vector_size(WEFT_MLX5_SEGMENT), may_alias));
	volatile segment *out = (void *)to;
	const segment *in = from;

	out[0] = in[0];
	out[1] = in[1];
	out[2] = in[2];
	out[3] = in[3];
}

/*
 * Hands the card every entry up to `last`, the latest. If that is the only new one, give its size:
 * a short one is then written to the register whole (BlueFlame), which saves the card a read of
 * host memory. Otherwise give 0.
 */
WEFT_INLINE void weft_mlx5_sq_ring(struct weft_mlx5_sq *sq, const struct weft_mlx5_control *last,
				   size_t size)
{
	struct weft_mlx5_doorbell *doorbell = sq->doorbell;
	uintptr_t to = doorbell->next;
	uint32_t index = sq->index;

	doorbell->next = to ^ doorbell->half;
	weft_mlx5_publish();
	*sq->record = htobe32(index);
	weft_mlx5_flush();
	if (likely(size > WEFT_MLX5_SEGMENT && size <= doorbell->blueflame)) {
		const uint8_t *from = (const uint8_t *)last;

		weft_mlx5_copy_block(to, from);
		for (size_t done = WEFT_MLX5_BLOCK; done < size; done += WEFT_MLX5_BLOCK) {
			from = from + WEFT_MLX5_BLOCK == sq->end ? sq->start :
								   from + WEFT_MLX5_BLOCK;
			weft_mlx5_copy_block(to + done, from);
		}
	} else {
		*(volatile __be64 *)to = last->head;
	}
	/* Before the lock goes, or another processor's doorbell could overtake this one. */
	weft_mlx5_flush();
}

#endif

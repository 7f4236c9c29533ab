/* What the tests of weft on GPU memory share. The other suites run there too: see tests.list. */
#ifndef GPU_TEST_PROVIDER_H
#define GPU_TEST_PROVIDER_H

#include "gpu.h"
#include "support.h"

#define LONG (3 * MIB + 5)
/* For TEST. On iWARP, GPU memory is always copied. */
#define CARD_REACHES_GPU .over = VERBS | BOTH, .not_on_iwarp = RELIABLE

/* 1.17's headers lack these. */
#define MR_DMABUF (1ULL << 40)
enum { OPT_CUDA_API_PERMITTED = 10 };

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

#define GPU_CAPS (FI_HMEM | FI_RMA)
#define GPU_PAIR(...) PAIR(.caps = GPU_CAPS, __VA_ARGS__)

/* The card then reaches no GPU memory. */
void cut_off_the_card(void);

int set_p2p(struct fid_ep *ep, int mode);
int permit_cuda(struct fid_ep *ep, bool permitted);

/* For `before_enable`. */
void forbid_cuda(struct node *node);
void disable_p2p(struct node *node);
void require_p2p(struct node *node);

struct buffer *gpu_filled(struct node *node, size_t len, uint64_t seed);

/* Each moves `len` bytes between new GPU buffers of a and b, and checks them. */
void gpu_message(struct pair pair, size_t len);
void gpu_write_and_read(struct pair pair, size_t len);

/* The last two at each telling size, and with messages that arrive unexpected too. */
void gpu_workout(struct pair pair);

#endif

/* Memory for transfers, and patterns to prove what arrived. A node frees its buffers. */
#ifndef HARNESS_BUFFER_H
#define HARNESS_BUFFER_H

#include "node.h"

#define ACCESS_LOCAL (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
#define ACCESS_ALL (ACCESS_LOCAL | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct buffer {
	uint8_t *data; /* zeroed at first */
	size_t len;
	struct fid_mr *mr; /* these four are zero if the buffer isn't registered */
	void *desc;
	uint64_t addr, key; /* for a peer's RMA */
	struct buffer *next;
};

/* Registered only if the node needs FI_MR_LOCAL. */
struct buffer *buffer_new(struct node *node, size_t len);
/* The same, holding the pattern for seed. */
struct buffer *buffer_filled(struct node *node, size_t len, uint64_t seed);
/* Always registered, with this access. */
struct buffer *buffer_exposed(struct node *node, size_t len, uint64_t access);
/* In GPU memory and in host memory, whatever $WEFT_TEST_MEMORY says. The first needs FI_HMEM. */
struct buffer *buffer_on_gpu(struct node *node, size_t len, uint64_t access);
struct buffer *buffer_on_host(struct node *node, size_t len, uint64_t access);

void buffers_free(struct buffer *list);

/* These take GPU memory too. A shorter pattern is a prefix of a longer one with the same seed. */
void pattern_fill(void *data, size_t len, uint64_t seed);
void pattern_check(const void *data, size_t len, uint64_t seed);
void zeros_check(const void *data, size_t len);
#define CHECK_PATTERN(data, len, seed) TRACED(pattern_check(data, len, seed))
#define CHECK_ZEROS(data, len) TRACED(zeros_check(data, len))

/* The next number of a seeded sequence. */
uint64_t random_next(uint64_t *state);

#endif

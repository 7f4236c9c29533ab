/* Allocates and registers buffers; fills and checks patterns. */
#include "harness.h"

static struct buffer *allocate(struct node *node, size_t len, bool on_gpu)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer));

	CHECK(buffer);
	buffer->data = on_gpu ? memory_on_gpu(len ?: 1) : calloc(1, len ?: 1);
	CHECK(buffer->data);
	buffer->len = len;
	buffer->next = node->buffers;
	node->buffers = buffer;
	return buffer;
}

static struct buffer *expose(struct node *node, size_t len, uint64_t access, bool on_gpu)
{
	struct buffer *buffer = allocate(node, len, on_gpu);
	struct fi_mr_attr attr = { .mr_iov = &(struct iovec){ buffer->data, len ?: 1 },
				   .iov_count = 1,
				   .access = access,
				   .requested_key = (uintptr_t)buffer,
				   .iface = FI_HMEM_CUDA };

	if (on_gpu)
		CHECK_OK(fi_mr_regattr(node->domain, &attr, 0, &buffer->mr));
	else
		CHECK_OK(fi_mr_reg(node->domain, buffer->data, len ?: 1, access, 0,
				   attr.requested_key, 0, &buffer->mr, NULL));
	node_own(node, &buffer->mr->fid);
	buffer->desc = fi_mr_desc(buffer->mr);
	buffer->key = fi_mr_key(buffer->mr);
	if (node->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		buffer->addr = (uintptr_t)buffer->data;
	return buffer;
}

static bool uses_gpu(const struct node *node)
{
	return memory_is_gpus() && (node->info->caps & FI_HMEM);
}

struct buffer *buffer_on_gpu(struct node *node, size_t len, uint64_t access)
{
	return expose(node, len, access, true);
}

struct buffer *buffer_on_host(struct node *node, size_t len, uint64_t access)
{
	return expose(node, len, access, false);
}

struct buffer *buffer_exposed(struct node *node, size_t len, uint64_t access)
{
	return expose(node, len, access, uses_gpu(node));
}

struct buffer *buffer_new(struct node *node, size_t len)
{
	if (uses_gpu(node) || (node->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return buffer_exposed(node, len, ACCESS_LOCAL);
	return allocate(node, len, false);
}

struct buffer *buffer_filled(struct node *node, size_t len, uint64_t seed)
{
	struct buffer *buffer = buffer_new(node, len);

	pattern_fill(buffer->data, len, seed);
	return buffer;
}

void buffers_free(struct buffer *list)
{
	while (list) {
		struct buffer *next = list->next;

		memory_free(list->data);
		free(list);
		list = next;
	}
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

/* No byte of a pattern is zero, so even one missing byte shows in a new buffer. */
static uint64_t pattern_word(uint64_t *state)
{
	return random_next(state) | 0x0101010101010101;
}

void pattern_fill(void *data, size_t len, uint64_t seed)
{
	uint8_t *bytes = view(data);
	uint64_t word;

	for (; len >= sizeof(word); len -= sizeof(word), bytes += sizeof(word)) {
		word = pattern_word(&seed);
		memcpy(bytes, &word, sizeof(word));
	}
	word = pattern_word(&seed);
	memcpy(bytes, &word, len);
}

void pattern_check(const void *data, size_t len, uint64_t seed)
{
	const uint8_t *bytes = view(data);
	uint64_t state = seed;

	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t wanted = pattern_word(&state), found = wanted;

		if (len - at >= sizeof(found))
			memcpy(&found, bytes + at, sizeof(found));
		else
			memcpy(&found, bytes + at, len - at);
		if (found != wanted)
			FAIL("pattern %ju differs at byte %zu of %zu: %016jx, not %016jx",
			     (uintmax_t)seed, at, len, (uintmax_t)found, (uintmax_t)wanted);
	}
}

void zeros_check(const void *data, size_t len)
{
	const uint8_t *bytes = view(data);

	for (size_t at = 0; at < len; at++)
		if (bytes[at])
			FAIL("byte %zu of %zu was overwritten with %#x", at, len, bytes[at]);
}

/* A tagged exchange: the receiver picks messages by tag, whatever order they came in. */
#include "common.h"

#include <stdio.h>
#include <string.h>

enum { TAG_TITLE = 0x100, TAG_PAGE = 0x200, PAGE_NUMBER_BITS = 0xff };

static const char title[] = "warp and weft";
static char page[1 << 20]; /* long enough to go by rendezvous; needs no registration */

static void send_both(struct process *self)
{
	memset(page, 'w', sizeof(page));
	POST(self->cq, fi_tsend(self->ep, page, sizeof(page), NULL, 0, TAG_PAGE | 7, NULL));
	/* An inject makes no completion, and its buffer is free at once. */
	POST(self->cq, fi_tinject(self->ep, title, sizeof(title), 0, TAG_TITLE));
	await(self->cq);
}

static void receive_title_first(struct process *self)
{
	struct fi_cq_tagged_entry entry;
	char text[64];

	CHECK(fi_trecv(self->ep, text, sizeof(text), NULL, FI_ADDR_UNSPEC, TAG_TITLE, 0, NULL));
	await(self->cq);
	EXPECT(!strcmp(text, title));

	/* The bits of the mask are ignored: any page will do. */
	CHECK(fi_trecv(self->ep, page, sizeof(page), NULL, FI_ADDR_UNSPEC, TAG_PAGE,
		       PAGE_NUMBER_BITS, NULL));
	entry = await(self->cq);
	EXPECT(entry.len == sizeof(page) && page[sizeof(page) - 1] == 'w');
	printf("\"%s\", page %d, %zu bytes\n", text, (int)(entry.tag & PAGE_NUMBER_BITS),
	       entry.len);
}

int main(void)
{
	struct process self;

	start(&self, 2, FI_TAGGED);
	if (self.rank)
		send_both(&self);
	else
		receive_title_first(&self);
	finish(&self);
	return 0;
}

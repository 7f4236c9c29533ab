/* Parses WEFT_SHIM: quirks separated by commas, each NAME or NAME=NUMBER. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

struct shim_quirks shim_quirks;

static const struct {
	const char *name;
	unsigned long *value;
} options[] = {
	/* Send slots come back only when a later signalled request is polled; CQs can overrun. */
	{ "slots", &shim_quirks.slots },
	/* A failed post returns -errno, or -1 with errno; it leaves bad_wr unset if none went. */
	{ "negative-errno", &shim_quirks.negative_errno },
	{ "minus-one", &shim_quirks.minus_one },
	{ "no-bad-wr", &shim_quirks.no_bad_wr },
	/* Optional features. */
	{ "no-srq", &shim_quirks.no_srq },
	{ "no-atomics", &shim_quirks.no_atomics },
	{ "no-windows", &shim_quirks.no_windows },
	{ "no-ud", &shim_quirks.no_ud },
	{ "no-send-imm", &shim_quirks.no_send_imm },
	/* Destroying a queue pair erases its unpolled completions. */
	{ "erase", &shim_quirks.erase },
	/* A failed completion has rubbish in all but wr_id, status, qp_num and vendor_err. */
	{ "bad-opcode", &shim_quirks.bad_opcode },
	/* A failed send completes again at the next poll. */
	{ "flush-twice", &shim_quirks.flush_twice },
	/* ESTABLISHED comes this many milliseconds late, so that data arrives first. */
	{ "late-established", &shim_quirks.late_established },
	/* An SGE of length 0 means 2 GiB. */
	{ "zero-sge", &shim_quirks.zero_sge },
	/* The last byte of a write lands before the others. */
	{ "tail-first", &shim_quirks.tail_first },
	{ "big-endian-atomics", &shim_quirks.big_endian_atomics },
	/* A transport that is neither InfiniBand's nor iWARP. */
	{ "usnic", &shim_quirks.usnic },
	/* Smaller limits. */
	{ "inline", &shim_quirks.inline_size },
	{ "sge", &shim_quirks.sge },
	{ "sge-rd", &shim_quirks.sge_rd },
	{ "read-depth", &shim_quirks.read_depth },
	{ "queue-depth", &shim_quirks.queue_depth },
	{ "cq-depth", &shim_quirks.cq_depth },
	{ "message-size", &shim_quirks.message_size },
	/* Fail the nth allocation or call since the provider loaded. */
	{ "fail-allocation", &shim_quirks.fail_allocation },
	{ "fail-call", &shim_quirks.fail_call },
};

/* Whatever real devices do that takes no advertised feature away. */
static const char hardware[] = "slots,erase,bad-opcode,zero-sge,tail-first,late-established=20,"
			       "inline=96,sge-rd=1,read-depth=2,minus-one,no-bad-wr";

static void parse_one(const char *word, size_t length)
{
	size_t name_length = strcspn(word, "=,");
	unsigned long value = 1;
	char *end;

	if (name_length < length) {
		value = strtoul(word + name_length + 1, &end, 0);
		if (end != word + length)
			shim_violation("WEFT_SHIM: \"%.*s\" needs a number", (int)length, word);
	}
	for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
		if (strlen(options[i].name) == name_length &&
		    !strncmp(options[i].name, word, name_length)) {
			*options[i].value = value;
			return;
		}
	}
	shim_violation("WEFT_SHIM: no quirk is called \"%.*s\"", (int)length, word);
}

static void parse_list(const char *text)
{
	while (*text) {
		size_t length = strcspn(text, ",");

		if (length)
			parse_one(text, length);
		text += length + (text[length] == ',');
	}
}

/* "hardware" may come first; the quirks after it add to it or override it. */
void shim_imitate(const char *text)
{
	size_t first = strcspn(text, ",");

	if (first == strlen("hardware") && !strncmp(text, "hardware", first)) {
		parse_list(hardware);
		text += first;
	}
	parse_list(text);
	if (shim_quirks.fail_allocation)
		shim_fail(SHIM_ALLOCATION, shim_quirks.fail_allocation, ENOMEM);
	if (shim_quirks.fail_call)
		shim_fail(SHIM_CALL, shim_quirks.fail_call, ENOMEM);
}

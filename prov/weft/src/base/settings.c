/* Declares the FI_WEFT_* settings, and reads them in any usual spelling. */
#include "base/settings.h"
#include "base/log.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define TIB (1ULL << 40)

#define DEFAULTS \
	{ \
		.gid_index = -1, .tclass = -1, .tx_size = 256, .rx_size = 256, .inline_size = 256, \
		.rx_buffers = 160, .buffer_size = 16 * KIB + 64, .eager_size = 64 * KIB, \
		.unexpected_max = 256 * MIB, .mr_cache_size = 1 * GIB, .mr_cache_count = 1024, \
		.peer_timeout = 15, .connect_timeout = 3600, \
	}

static const struct weft_settings defaults = DEFAULTS;
struct weft_settings weft_settings = DEFAULTS;

enum kind { NAMES, CHOICE, COUNT, BYTES, SECONDS, SWITCH };

struct setting {
	const char *name;
	size_t offset;
	enum kind kind;
	uint64_t least, most;
	const char *help;
};

#define FIELD(name) #name, offsetof(struct weft_settings, name)

static const struct setting table[] = {
	{ FIELD(device), NAMES, 0, 0, "Use only these RDMA devices" },
	{ FIELD(iface), NAMES, 0, 0, "Use only the addresses of these network interfaces" },
	{ FIELD(gid_index), CHOICE, 0, 255, "Use only the address that has this GID index" },
	{ FIELD(tclass), CHOICE, 0, 255, "IP traffic class byte, in place of the application's" },
	{ FIELD(tx_size), COUNT, 1, MIB,
	  "Default transmit depth of plain MSG and DGRAM endpoints" },
	{ FIELD(rx_size), COUNT, 1, MIB, "Default receive depth of plain MSG and DGRAM endpoints" },
	{ FIELD(inline_size), BYTES, 0, WEFT_INLINE_SIZE_MAX,
	  "Most bytes sent inside a work request" },
	{ FIELD(rx_buffers), COUNT, 16, 64 * KIB, "Receive buffers of an RDM or framed endpoint" },
	{ FIELD(buffer_size), BYTES, 8 * KIB, MIB, "Size of each of those buffers" },
	{ FIELD(eager_size), BYTES, 4 * KIB, 256 * KIB, "Longest message sent without rendezvous" },
	{ FIELD(unexpected_max), BYTES, 0, SIZE_MAX / 2,
	  "Memory for an endpoint's unexpected messages, past which senders are held back" },
	{ FIELD(mr_cache_size), BYTES, 0, SIZE_MAX / 2,
	  "Most memory that a domain's registration cache keeps pinned" },
	{ FIELD(mr_cache_count), COUNT, 0, MIB,
	  "Most regions that a domain's registration cache keeps; 0 turns it off" },
	{ FIELD(peer_timeout), SECONDS, 1, 86400, "Time until an unreachable peer is given up" },
	{ FIELD(connect_timeout), SECONDS, 1, 86400,
	  "Time that a stopped process on a live host may take to answer a request to connect" },
	{ FIELD(layering), SWITCH, 0, 0, "Let ofi_rxm and ofi_rxd run on top of weft" },
	{ FIELD(stats), SWITCH, 0, 0, "Log each endpoint's statistics at close, at level warn" },
};

struct unit {
	const char *spellings;
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "b,byte,bytes", 1 },	{ "k,ki,kb,kib", KIB }, { "m,mi,mb,mib", MIB },
	{ "g,gi,gb,gib", GIB }, { "t,ti,tb,tib", TIB }, { NULL, 0 },
};

static const struct unit time_units[] = {
	{ "s,sec,secs,second,seconds", 1 },
	{ "m,min,mins,minute,minutes", 60 },
	{ "h,hour,hours", 3600 },
	{ NULL, 0 },
};

/* Cuts the spaces from both ends of the `*len` characters at `text`. */
static const char *trim(const char *text, size_t *len)
{
	for (; *len && isspace((unsigned char)*text); --*len)
		text++;
	while (*len && isspace((unsigned char)text[*len - 1]))
		--*len;
	return text;
}

bool weft_settings_lists(const char *list, const char *word)
{
	size_t word_len = strlen(word);

	word = trim(word, &word_len);
	for (;;) {
		size_t span = strcspn(list, ","), len = span;
		const char *item = trim(list, &len);

		if (len == word_len && !strncasecmp(item, word, len))
			return true;
		if (!list[span])
			return false;
		list += span + 1;
	}
}

static bool blank(const char *text)
{
	return weft_settings_lists("", text);
}

/* Reads the digits after a decimal point, as *part / *whole. */
static const char *read_fraction(const char *text, uint64_t *part, uint64_t *whole)
{
	for (; isdigit((unsigned char)*text) && *whole < 1000000; text++) {
		*part = *part * 10 + (uint64_t)(*text - '0');
		*whole *= 10;
	}
	return text;
}

static bool read_number(const char *text, const struct unit *units, uint64_t *value)
{
	uint64_t part = 0, whole = 1, factor = 1;
	char *end;

	while (isspace((unsigned char)*text))
		text++;
	text += *text == '+';
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (errno)
		return false;
	text = *end == '.' ? read_fraction(end + 1, &part, &whole) : end;
	if (!blank(text)) {
		while (units->spellings && !weft_settings_lists(units->spellings, text))
			units++;
		factor = units->factor;
	}
	if (!factor || (factor == 1 && part))
		return false;
	return !__builtin_mul_overflow(*value, factor, value) &&
	       !__builtin_add_overflow(*value, part * factor / whole, value);
}

/* Keeps a copy, since the application may change its environment later. */
static bool store_names(const struct setting *setting, const char *text)
{
	static char device[256], iface[256];
	bool is_device = setting->offset == offsetof(struct weft_settings, device);
	char *copy = is_device ? device : iface;

	if (strlen(text) >= sizeof(device))
		return false;
	snprintf(copy, sizeof(device), "%s", text);
	*(is_device ? &weft_settings.device : &weft_settings.iface) = copy;
	return true;
}

static bool store(const struct setting *setting, const char *text)
{
	void *field = (char *)&weft_settings + setting->offset;
	uint64_t value;

	if (setting->kind == NAMES)
		return store_names(setting, text);
	if (setting->kind == SWITCH) {
		*(bool *)field = weft_settings_lists("1,y,yes,on,true,enable,enabled", text);
		return *(bool *)field ||
		       weft_settings_lists("0,n,no,off,false,disable,disabled", text);
	}
	if (setting->kind == CHOICE && weft_settings_lists("-1,any,auto", text))
		return true;
	if (!read_number(text, setting->kind == SECONDS ? time_units : size_units, &value) ||
	    value < setting->least || value > setting->most)
		return false;
	if (setting->kind == CHOICE)
		*(int64_t *)field = (int64_t)value;
	else
		*(size_t *)field = value;
	return true;
}

struct words {
	char text[96];
};

static struct words amount(const struct setting *setting, uint64_t value)
{
	static const char *const names[] = { "", " KiB", " MiB", " GiB" };
	struct words words;
	size_t unit = 0;

	for (; setting->kind == BYTES && value && value % KIB == 0 && unit < 3; unit++)
		value /= KIB;
	snprintf(words.text, sizeof(words.text), "%" PRIu64 "%s", value,
		 setting->kind == SECONDS ? " s" : names[unit]);
	return words;
}

/* The values that make sense, and the default. */
static struct words range(const struct setting *setting)
{
	const void *field = (const char *)&defaults + setting->offset;
	struct words words, most = amount(setting, setting->most);

	if (setting->kind == NAMES)
		return (struct words){
			"names with commas between, to 255 characters; default: all"
		};
	if (setting->kind == SWITCH)
		return (struct words){ "yes or no; default: no" };
	snprintf(words.text, sizeof(words.text), "%.24s to %.24s; default: %.24s",
		 amount(setting, setting->least).text,
		 setting->most == SIZE_MAX / 2 ? "any size" : most.text,
		 setting->kind == CHOICE ? "unset" : amount(setting, *(const size_t *)field).text);
	return words;
}

static void complain(const struct setting *setting, const char *text)
{
	char name[32] = "";

	for (size_t i = 0; setting->name[i]; i++)
		name[i] = (char)toupper((unsigned char)setting->name[i]);
	weft_warn("ignoring FI_WEFT_%s=\"%s\": it takes %s", name, text, range(setting).text);
}

void weft_settings_load(void)
{
	weft_settings = defaults;
	for (const struct setting *setting = table; setting < table + weft_count(table);
	     setting++) {
		char *text = NULL;

		/* As strings, because libfabric would read "64k" as 64. */
		fi_param_define(&weft_provider, setting->name, FI_PARAM_STRING, "%s (%s)",
				setting->help, range(setting).text);
		if (fi_param_get_str(&weft_provider, setting->name, &text) || !text || blank(text))
			continue;
		if (!store(setting, text))
			complain(setting, text);
	}
}

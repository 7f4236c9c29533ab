/* Declares the FI_WEFT_* settings, reads them, and names those that make no sense. */
#include "base/settings.h"
#include "base/log.h"
#include "base/spelling.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define ANY_SIZE (SIZE_MAX / 2)

#ifdef __x86_64__
#define ON_X86_64 true
#else
#define ON_X86_64 false
#endif

enum { VALUE_SIZE = 256 };

#define DEFAULTS \
	{ \
		.gid_index = -1, .tclass = -1, .tx_size = 256, .rx_size = 256, .inline_size = 256, \
		.rx_buffers = 160, .buffer_size = 16 * KIB + 64, .eager_size = 64 * KIB, \
		.unexpected_max = 256 * MIB, .mr_cache_size = 1 * GIB, .mr_cache_count = 1024, \
		.peer_timeout = 15, .connect_timeout = 3600, .max_connections = -1, .rails = 2, \
		.copy_size = -1, .shm = true, .mlx5 = ON_X86_64, \
	}

static const struct weft_settings defaults = DEFAULTS;
struct weft_settings weft_settings = DEFAULTS;

enum kind { NAMES, PLACE, CHOICE, COUNT, BYTES, SECONDS, SWITCH, OPTION };

struct setting {
	const char *name;
	size_t offset;
	enum kind kind;
	uint64_t least, most;
	const char *help;
};

#define FIELD(name) #name, offsetof(struct weft_settings, name)

static const struct setting table[] = {
	{ FIELD(device), NAMES, 0, 0, "Use only these RDMA devices, or shm for none" },
	{ FIELD(iface), NAMES, 0, 0, "Use only the addresses of these network interfaces" },
	{ FIELD(near), PLACE, 0, 0, "List first the port that is nearest to this" },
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
	{ FIELD(copy_size), CHOICE, 0, GIB,
	  "Without memory windows, the longest buffer that is copied, and not registered for its "
	  "transfer; if unset, it is measured" },
	{ FIELD(unexpected_max), BYTES, 0, ANY_SIZE,
	  "Memory for an endpoint's unexpected messages, past which senders are held back" },
	{ FIELD(mr_cache_size), BYTES, 0, ANY_SIZE,
	  "Most memory that a domain's registration cache keeps pinned" },
	{ FIELD(mr_cache_count), COUNT, 0, MIB,
	  "Most regions that a domain's registration cache keeps; 0 turns it off" },
	{ FIELD(keep_keys), SWITCH, 0, 0,
	  "Without memory windows, keep the keys of long messages alive in the cache, so that "
	  "peers "
	  "can go on reading those pages" },
	{ FIELD(peer_timeout), SECONDS, 1, 86400, "Time until an unreachable peer is given up" },
	{ FIELD(connect_timeout), SECONDS, 1, 86400,
	  "Time that a stopped process on a live host may take to answer a request to connect" },
	{ FIELD(max_connections), CHOICE, 1, MIB,
	  "Most queue pairs that an RDM endpoint keeps, of those that it can close; if unset, "
	  "1024 or what the locked-memory limit allows" },
	{ FIELD(rails), COUNT, 0, WEFT_RAILS_MAX,
	  "Most ports that one long RDM message is spread over" },
	{ FIELD(shm), SWITCH, 0, 0, "Let RDM peers on one host use shared memory" },
	{ FIELD(hmem), OPTION, 0, 0, "Offer FI_HMEM; with auto, where GPU memory can be reached" },
	{ FIELD(mlx5), SWITCH, 0, 0, "On mlx5 devices, write the queues without calling libmlx5" },
	{ FIELD(layering), SWITCH, 0, 0, "Let ofi_rxm and ofi_rxd run on top of weft" },
	{ FIELD(stats), SWITCH, 0, 0, "Log each endpoint's statistics at close, at level warn" },
};

/* Keeps a copy, since the application may change its environment later. */
static bool store_names(const struct setting *setting, const char *text)
{
	static char device[VALUE_SIZE], iface[VALUE_SIZE];
	bool is_device = setting->offset == offsetof(struct weft_settings, device);
	char *copy = is_device ? device : iface;

	if (weft_spelling_lists("all,any,auto,*", text))
		return true;
	snprintf(copy, VALUE_SIZE, "%s", text);
	*(is_device ? &weft_settings.device : &weft_settings.iface) = copy;
	return true;
}

static bool store_gpu(struct weft_near *near, const char *text)
{
	const char *number = text + strlen("cuda");
	uint64_t gpu = 0;

	if (strncasecmp(text, "cuda", strlen("cuda")) != 0 ||
	    (*number && (!weft_spelling_size(number + (*number == ':'), &gpu) || gpu > INT16_MAX)))
		return false;
	near->cuda = true;
	near->gpu = *number ? (int)gpu : -1;
	return true;
}

static bool store_place(struct weft_near *near, const char *text)
{
	if (weft_spelling_lists("cpu,process,yes,on,true,1", text))
		near->kind = WEFT_NEAR_PROCESS;
	else if (weft_spelling_lists("none,nothing,no,off,false,0", text))
		near->kind = WEFT_NEAR_NOTHING;
	else if (store_gpu(near, text) || weft_spelling_pci(text, &near->pci))
		near->kind = WEFT_NEAR_DEVICE;
	else
		return weft_spelling_lists("auto", text);
	return true;
}

static bool store_switch(bool *field, const char *text)
{
	bool on = weft_spelling_lists("1,y,yes,on,t,true,enable,enabled", text);

	if (!on && !weft_spelling_lists("0,n,no,off,f,false,disable,disabled", text))
		return false;
	*field = on;
	return true;
}

static bool store_option(enum weft_option *field, const char *text)
{
	bool on;

	if (weft_spelling_lists("auto,automatic", text))
		return true;
	if (!store_switch(&on, text))
		return false;
	*field = on ? WEFT_YES : WEFT_NO;
	return true;
}

static bool read_amount(const struct setting *setting, const char *text, uint64_t *value)
{
	if (setting->most == ANY_SIZE && weft_spelling_lists("unlimited,infinity,inf,max", text))
		*value = ANY_SIZE;
	else if (setting->kind == COUNT && weft_spelling_lists("no,off,false,disabled", text))
		*value = 0;
	else if (!(setting->kind == SECONDS ? weft_spelling_seconds : weft_spelling_size)(text,
											  value))
		return false;
	return *value >= setting->least && *value <= setting->most;
}

/* The field holds its default, and keeps it if this returns false. */
static bool store(const struct setting *setting, const char *typed)
{
	void *field = (char *)&weft_settings + setting->offset;
	char text[VALUE_SIZE];
	uint64_t value;

	if (snprintf(text, sizeof(text), "%s", typed) >= VALUE_SIZE)
		return false;
	weft_spelling_tidy(text);
	if (!*text || weft_spelling_lists("default,unset", text))
		return true;
	if (setting->kind == NAMES)
		return store_names(setting, text);
	if (setting->kind == PLACE)
		return store_place(field, text);
	if (setting->kind == SWITCH)
		return store_switch(field, text);
	if (setting->kind == OPTION)
		return store_option(field, text);
	if (setting->kind == CHOICE && weft_spelling_lists("-1,any,auto,none", text))
		return true;
	if (!read_amount(setting, text, &value))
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
	if (setting->kind == PLACE)
		return (struct words){
			"auto, cpu, none, cuda, cuda:N or a PCI address; default: auto"
		};
	if (setting->kind == OPTION)
		return (struct words){ "auto, yes or no; default: auto" };
	if (setting->kind == SWITCH)
		return *(const bool *)field ? (struct words){ "yes or no; default: yes" } :
					      (struct words){ "yes or no; default: no" };
	snprintf(words.text, sizeof(words.text), "%.24s to %.24s; default: %.24s",
		 amount(setting, setting->least).text,
		 setting->most == ANY_SIZE ? "any size" : most.text,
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
		if (!fi_param_get_str(&weft_provider, setting->name, &text) && text &&
		    !store(setting, text))
			complain(setting, text);
	}
}

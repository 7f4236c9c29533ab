/*
 * The alias plug-in: lists weft's RDM as "verbs;ofi_rxm", for programs that ask for that name. It
 * only renames. Every object is weft's own, from the one copy of weft in the process.
 */
#include "base/compat.h"
#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define WEFT_PLUGIN "libweft-fi.so"

/* libfabric joins these two: the core provider that an answer names, and our own name. */
#define CORE "verbs"
#define LAYER "ofi_rxm"

static struct fi_provider alias;

/* libfabric has loaded all plug-ins by now, so this finds its copy of weft if it has one. */
static struct fi_provider *find_weft(void)
{
	void *plugin = dlopen(WEFT_PLUGIN, RTLD_NOW);
	struct fi_provider *(*entry)(void) = plugin ? dlsym(plugin, "fi_prov_ini") : NULL;

	if (entry)
		return entry();
	FI_WARN(&alias, FI_LOG_CORE,
		"weft's alias cannot load weft: %s; add the folder of " WEFT_PLUGIN
		" to FI_PROVIDER_PATH\n",
		dlerror());
	return NULL;
}

static bool is_word(const char *text, size_t len, const char *word)
{
	return len == strlen(word) && !strncasecmp(text, word, len);
}

/* libfabric asks a layer about every core provider, as in "tcp" or "tcp;ofi_rxm;^sockets". */
static bool names_allow_us(const char *names)
{
	while (names && *names) {
		size_t len = strcspn(names, ";");

		if (*names == '^' ? is_word(names + 1, len - 1, CORE) :
				    !is_word(names, len, CORE) && !is_word(names, len, LAYER))
			return false;
		names += len + (names[len] == ';');
	}
	return true;
}

static bool hints_allow_us(const struct fi_info *hints)
{
	const struct fi_ep_attr *ep = hints->ep_attr;

	if (ep &&
	    ((ep->type && ep->type != FI_EP_RDM) || (ep->protocol && ep->protocol != FI_PROTO_RXM)))
		return false;
	return !hints->fabric_attr || names_allow_us(hints->fabric_attr->prov_name);
}

/* Frees all but the RDM endpoints of a list, and renames those. */
static int rename_list(struct fi_info **list)
{
	for (struct fi_info **link = list, *info; (info = *link);) {
		if (info->ep_attr->type != FI_EP_RDM) {
			*link = info->next;
			info->next = NULL;
			fi_freeinfo(info);
			continue;
		}
		info->ep_attr->protocol = FI_PROTO_RXM;
		info->fabric_attr->prov_name = strdup(CORE);
		if (!info->fabric_attr->prov_name) {
			fi_freeinfo(*list);
			*list = NULL;
			return -FI_ENOMEM;
		}
		link = &info->next;
	}
	return *list ? 0 : -FI_ENODATA;
}

static int alias_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
			 const struct fi_info *hints, struct fi_info **list)
{
	struct fi_provider *weft = !hints || hints_allow_us(hints) ? find_weft() : NULL;
	struct fi_ep_attr ep = { 0 };
	struct fi_info for_weft;
	int err;

	if (!weft)
		return -FI_ENODATA;
	if (hints) {
		for_weft = *hints;
		for_weft.ep_attr = &ep;
		if (hints->ep_attr)
			ep = *hints->ep_attr;
		ep.type = FI_EP_RDM;
		ep.protocol = FI_PROTO_UNSPEC;
	}
	err = weft->getinfo(version, node, service, flags, hints ? &for_weft : NULL, list);
	return err ? err : rename_list(list);
}

static int alias_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	struct fi_provider *weft = names_allow_us(attr->prov_name) ? find_weft() : NULL;

	return weft ? weft->fabric(attr, fabric, context) : -FI_ENODEV;
}

static struct fi_provider alias = {
	.name = LAYER,
	/* Of two providers with one name, libfabric hides the one with the lower version. */
	.version = FI_VERSION(9999, 0),
	.fi_version = WEFT_API_NEWEST,
	.getinfo = alias_getinfo,
	.fabric = alias_fabric,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	return &alias;
}

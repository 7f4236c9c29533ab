/* Checks libfabric's version, that it loads the plug-in, and the settings that it is given. */
#include "checks.h"
#include "log.h"
#include "report.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OLDEST FI_VERSION(1, 17)
#define NEWEST FI_VERSION(2, 6)
#define PLUGIN "libweft-fi.so"

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static int match_object(struct dl_phdr_info *object, size_t size, void *data)
{
	const char **name = data;

	if (!starts_with(basename(object->dlpi_name), *name))
		return 0;
	*name = object->dlpi_name;
	return 1;
}

static const char *loaded_path(const char *name)
{
	return dl_iterate_phdr(match_object, (void *)&name) ? name : NULL;
}

static bool check_version(void)
{
	uint32_t version = fi_version();
	const char *path = loaded_path("libfabric.so");
	enum status status = version < OLDEST ? STATUS_PROBLEM :
			     version > NEWEST ? STATUS_WARNING :
						STATUS_OK;

	report(status, "libfabric", "version %u.%u, from %s", FI_MAJOR(version), FI_MINOR(version),
	       path ? path : "this program");
	if (status == STATUS_PROBLEM)
		report_cure("install libfabric %d.%d or later, first in LD_LIBRARY_PATH",
			    FI_MAJOR(OLDEST), FI_MINOR(OLDEST));
	if (status == STATUS_WARNING)
		report_cure("programs that ask for an API after %d.%d, as MPICH will, are not "
			    "offered weft: update weft, or give them an older libfabric",
			    FI_MAJOR(NEWEST), FI_MINOR(NEWEST));
	return status != STATUS_PROBLEM;
}

/* If `folder` holds the plug-in, say why libfabric has not loaded it, and return true. */
static bool explain_folder(const char *folder, bool searched)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" PLUGIN, folder);
	if (access(path, F_OK))
		return false;
	if (!dlopen(path, RTLD_NOW)) {
		report(STATUS_PROBLEM, "plug-in", "does not load: %s", dlerror());
		report_cure("install the library that is missing, or build and install weft again");
	} else if (searched) {
		report(STATUS_PROBLEM, "plug-in", "libfabric refuses %s", path);
		report_cure(
			"'FI_LOG_LEVEL=info fi_info -l' says why; build and install weft again");
	} else {
		report(STATUS_PROBLEM, "plug-in", "libfabric does not look in %s", folder);
		report_cure("export FI_PROVIDER_PATH=%s, or start programs with weft-run", folder);
	}
	return true;
}

static void explain_missing_plugin(void)
{
	const char *setting = getenv("FI_PROVIDER_PATH");
	char *folders = strdup(setting ? setting : ""), *rest = folders, *folder;
	bool explained = false;

	while (!explained && (folder = strsep(&rest, ":")))
		explained = *folder && explain_folder(folder + (*folder == '@'), true);
	free(folders);
	if (explained || explain_folder(PROVIDER_DIR, false))
		return;
	report(STATUS_PROBLEM, "plug-in", PLUGIN " is in neither %s nor " PROVIDER_DIR,
	       setting && *setting ? setting : "libfabric's provider folder");
	report_cure("run 'make install', or set FI_PROVIDER_PATH to the folder that holds it");
}

/* FI_PROVIDER lists providers or stacks of them; a leading ^ makes it a list to leave out. */
static bool check_choice(void)
{
	const char *setting = getenv("FI_PROVIDER");
	bool negated, named = false;

	if (!setting || !*setting)
		return true;
	negated = *setting == '^';
	for (const char *name = setting + negated; *name; name += strspn(name, ",;")) {
		size_t length = strcspn(name, ",;");

		named |= length == strlen("weft") && !strncasecmp(name, "weft", length);
		name += length;
	}
	if (named != negated)
		return true;
	report(STATUS_PROBLEM, "settings", "FI_PROVIDER=%s shuts weft out", setting);
	report_cure("export FI_PROVIDER=weft");
	return false;
}

static bool is_defined(const char *name, int length, const struct fi_param *params, int count)
{
	for (int i = 0; i < count; i++)
		if (!strncmp(params[i].name, name, length) && !params[i].name[length])
			return true;
	return false;
}

static void check_settings(const struct fi_param *params, int count)
{
	for (const char *line; (line = log_next());) {
		report(STATUS_WARNING, "settings", "%s", line);
		report_cure("correct or unset it; 'fi_info -g WEFT' describes each setting");
	}
	for (char **entry = environ; *entry; entry++) {
		int length = (int)strcspn(*entry, "=");

		if (starts_with(*entry, "FI_WEFT_") && !is_defined(*entry, length, params, count)) {
			report(STATUS_WARNING, "settings", "%.*s is not a setting of weft", length,
			       *entry);
			report_cure("check its spelling against 'fi_info -g WEFT'");
		} else if (starts_with(*entry, "FI_VERBS_") || starts_with(*entry, "FI_OFI_RXM_")) {
			report(STATUS_WARNING, "settings", "weft does not read %.*s", length,
			       *entry);
			report_cure("see " DOC_DIR "/migrating.md for what takes its place");
		}
	}
}

/* The file stays mapped even if libfabric refuses it, so look for a setting that it defines. */
static bool check_plugin(void)
{
	static const char probe[] = "FI_WEFT_DEVICE";
	struct fi_param *params = NULL;
	const char *path;
	int count = 0;
	bool loaded;

	log_catch();
	fi_getparams(&params, &count);
	log_release();
	path = loaded_path(PLUGIN);
	loaded = path && is_defined(probe, (int)strlen(probe), params, count);
	if (loaded) {
		report(STATUS_OK, "plug-in", "libfabric loads %s", path);
		check_settings(params, count);
	} else {
		explain_missing_plugin();
	}
	if (params)
		fi_freeparams(params);
	return loaded;
}

bool check_library(void)
{
	return check_version() && check_choice() && check_plugin();
}

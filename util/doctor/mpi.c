/* Finds the MPIs on PATH and checks which of them can use weft. */
#include "checks.h"
#include "report.h"
#include "trial.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_INSTALLS = 16 };

#define DESCRIBE "timeout 60 \"$WEFT_DOCTOR_FILE\""

struct mpi {
	const char *name;
	const char *program; /* marks an installation, and is linked to its library */
	const char *describe; /* a command for command_open(), given that program */
	const char *version_key; /* comes just before the version */
	const char *network_key; /* starts a line that has "ofi" if libfabric is built in */
	const char *cure; /* if it is not */
	bool has_components; /* its one-sided operations may have been left out */
};

static const struct mpi mpis[] = {
	{ .name = "Open MPI",
	  .program = "ompi_info",
	  .describe = DESCRIBE " --parsable",
	  .version_key = "ompi:version:full:",
	  .network_key = "mca:mtl:",
	  .cure = "use a build configured with --with-ofi",
	  .has_components = true },
	{ .name = "MPICH",
	  .program = "mpichversion",
	  .describe = DESCRIBE,
	  .version_key = "MPICH Version:",
	  .network_key = "MPICH Device:",
	  .cure = "use a build configured with --with-device=ch4:ofi, such as conda-forge's" },
	/* It always has libfabric. */
	{ .name = "Intel MPI",
	  .program = "impi_info",
	  .describe = "timeout 60 \"${WEFT_DOCTOR_FILE%/*}/mpiexec\" --version",
	  .version_key = "OS, Version " },
};

/* What an installation says of itself. */
struct description {
	char version[64];
	bool ofi;
	bool osc_pt2pt, osc_rdma, btl_ofi;
};

static const char *after(const char *line, const char *key)
{
	const char *found = key ? strstr(line, key) : NULL;

	return found ? found + strlen(key) : NULL;
}

static struct description describe(const struct mpi *mpi, const char *path)
{
	struct description build = { .ofi = !mpi->network_key };
	FILE *output = command_open(mpi->describe, path);
	const char *value;
	char line[1024];

	while (output && fgets(line, sizeof(line), output)) {
		if ((value = after(line, mpi->version_key)))
			sscanf(value, "%63s", build.version);
		if ((value = after(line, mpi->network_key)))
			build.ofi |= strstr(value, "ofi") != NULL;
		build.osc_pt2pt |= after(line, "mca:osc:pt2pt:") != NULL;
		build.osc_rdma |= after(line, "mca:osc:rdma:") != NULL;
		build.btl_ofi |= after(line, "mca:btl:ofi:") != NULL;
	}
	if (output)
		pclose(output);
	return build;
}

static void report_untried(const char *title, const char *why)
{
	report(STATUS_SKIPPED, "mpi", "%s was built with libfabric, but not tried: %s", title, why);
}

/* Returns true if it ran on weft. */
static bool try_install(const char *title, const char *path)
{
	char said[256];

	switch (trial_run(path, said, sizeof(said))) {
	case TRIAL_USED_WEFT:
		report(STATUS_OK, "mpi", "%s can use weft: start jobs with weft-run", title);
		return true;
	case TRIAL_FAILED:
		report(STATUS_WARNING, "mpi", "%s does not run on weft: %s", title, said);
		report_cure(
			"run a small job under weft-run with FI_LOG_LEVEL=warn to see more, and "
			"check the MPI's own settings");
		break;
	case TRIAL_NO_LIBRARY:
		report_untried(title, "its shared library was not found");
		break;
	case TRIAL_NO_WEFT_RUN:
		report_untried(title, "weft-run or its helper is not installed");
		break;
	}
	return false;
}

static void check_install(const struct mpi *mpi, const char *folder, const char *path, bool works)
{
	struct description build = describe(mpi, path);
	char title[PATH_MAX + 128];

	snprintf(title, sizeof(title), "%s %s in %s", mpi->name, build.version, folder);
	if (!*build.version) {
		report(STATUS_WARNING, "mpi", "%s does not give its version", path);
		report_cure("run it to see why; reinstall %s if it is broken", mpi->name);
	} else if (!build.ofi) {
		report(STATUS_WARNING, "mpi", "%s was built without libfabric", title);
		report_cure("%s", mpi->cure);
	} else if (!works) {
		report_untried(title, "weft itself must work first");
	} else if (try_install(title, path) && mpi->has_components && !build.osc_pt2pt &&
		   !(build.osc_rdma && build.btl_ofi)) {
		report(STATUS_WARNING, "mpi", "%s has no one-sided operations over weft", title);
		report_cure("use a build that has osc/rdma and btl/ofi");
	}
}

/* PATH often reaches one file twice, as /bin and /usr/bin. */
static bool is_among(const struct stat *file, const struct stat *seen, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (seen[i].st_dev == file->st_dev && seen[i].st_ino == file->st_ino)
			return true;
	return false;
}

static size_t check_installs(const struct mpi *mpi, bool works)
{
	const char *setting = getenv("PATH");
	char *folders = strdup(setting ? setting : ""), *rest = folders, *folder;
	struct stat seen[MAX_INSTALLS];
	char path[PATH_MAX];
	size_t count = 0;

	while (count < MAX_INSTALLS && (folder = strsep(&rest, ":"))) {
		snprintf(path, sizeof(path), "%s/%s", folder, mpi->program);
		if (access(path, X_OK) || stat(path, &seen[count]) ||
		    is_among(&seen[count], seen, count))
			continue;
		check_install(mpi, folder, path, works);
		count++;
	}
	free(folders);
	return count;
}

void check_mpis(bool works)
{
	size_t found = 0;

	for (size_t i = 0; i < sizeof(mpis) / sizeof(*mpis); i++)
		found += check_installs(&mpis[i], works);
	if (!found)
		report(STATUS_SKIPPED, "mpi", "neither Open MPI, MPICH nor Intel MPI is on PATH");
}

/* Finds the MPIs on PATH and checks which of them were built with libfabric. */
#include "checks.h"
#include "report.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_INSTALLS = 16 };

struct mpi {
	const char *name;
	const char *program; /* describes the installation */
	const char *arguments;
	const char *version_key; /* starts the line that has the version */
	const char *network_key; /* starts a line that has "ofi" if libfabric is built in */
	const char *cure;
};

static const struct mpi mpis[] = {
	{ "Open MPI", "ompi_info", "--parsable",
	  "ompi:version:full:", "mca:mtl:", "use a build configured with --with-ofi" },
	{ "MPICH", "mpichversion", "", "MPICH Version:", "MPICH Device:",
	  "use a build configured with --with-device=ch4:ofi, such as conda-forge's" },
};

static const char *value_of(const char *line, const char *key)
{
	size_t length = strlen(key);

	return strncmp(line, key, length) ? NULL : line + length;
}

static FILE *describe(const struct mpi *mpi, const char *path)
{
	/* Through the environment, so that the shell sees no character of the path. */
	setenv("WEFT_DOCTOR_PROGRAM", path, 1);
	setenv("WEFT_DOCTOR_ARGUMENTS", mpi->arguments, 1);
	/* NOLINTNEXTLINE(cert-env33-c) */
	return popen("timeout 60 \"$WEFT_DOCTOR_PROGRAM\" $WEFT_DOCTOR_ARGUMENTS </dev/null 2>&1",
		     "r");
}

static void check_install(const struct mpi *mpi, const char *folder, const char *path)
{
	FILE *output = describe(mpi, path);
	char line[1024], version[64] = "";
	const char *value;
	bool ofi = false;

	while (output && fgets(line, sizeof(line), output)) {
		if ((value = value_of(line, mpi->version_key)))
			sscanf(value, "%63s", version);
		if ((value = value_of(line, mpi->network_key)))
			ofi |= strstr(value, "ofi") != NULL;
	}
	if (output)
		pclose(output);
	if (!*version) {
		report(STATUS_WARNING, "mpi", "%s does not give its version", path);
		report_cure("run it to see why; reinstall %s if it is broken", mpi->name);
	} else if (ofi) {
		report(STATUS_OK, "mpi", "%s %s in %s can use weft: start jobs with weft-run",
		       mpi->name, version, folder);
	} else {
		report(STATUS_WARNING, "mpi", "%s %s in %s was built without libfabric", mpi->name,
		       version, folder);
		report_cure("%s", mpi->cure);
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

static size_t check_installs(const struct mpi *mpi)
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
		check_install(mpi, folder, path);
		count++;
	}
	free(folders);
	return count;
}

void check_mpis(void)
{
	size_t found = 0;

	for (size_t i = 0; i < sizeof(mpis) / sizeof(*mpis); i++)
		found += check_installs(&mpis[i]);
	if (!found)
		report(STATUS_SKIPPED, "mpi", "neither Open MPI nor MPICH is on PATH");
}

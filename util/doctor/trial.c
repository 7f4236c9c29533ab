/* Runs an MPI's programs: those that describe it, and a job that shows whether it uses weft. */
#include "trial.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_NOT_FOUND = 127 };

/*
 * The job loses the variables of any launcher that started the doctor, or it would try to join that
 * launcher's job. An endpoint's statistics are the proof that it used weft.
 */
static const char job[] =
	"unset $(env | sed -nE 's/^((PMIX?|SLURM|HYDI|OMPI_MCA_(ess|orte|pmix))\\w*)=.*/\\1/p');"
	"PATH=$WEFT_DOCTOR_FOLDER:$PATH:'" HELPER_DIR "' OMPI_MCA_ess_singleton_isolated=1 "
	"FI_WEFT_STATS=1 FI_LOG_LEVEL=warn FI_LOG_PROV=weft "
	"weft-run --timeout 120 weft-try-mpi \"$WEFT_DOCTOR_FILE\"";

FILE *command_open(const char *command, const char *path)
{
	/* Through the environment, so that the shell sees no character of the path. */
	setenv("WEFT_DOCTOR_FILE", path, 1);
	setenv("WEFT_DOCTOR_COMMAND", command, 1);
	/* NOLINTNEXTLINE(cert-env33-c) */
	return popen("eval \"$WEFT_DOCTOR_COMMAND\" </dev/null 2>&1", "r");
}

/* ldd's lines read "libmpi.so.40 => /lib/libmpi.so.40 (0x7f728f52c000)". */
static bool find_library(const char *program, char library[PATH_MAX])
{
	FILE *output = command_open("ldd \"$WEFT_DOCTOR_FILE\" | "
				    "sed -nE 's,^\\s*libmpi(ch)?\\.so\\S* => (/.*) \\(.*,\\2,p'",
				    program);
	bool found = output && fgets(library, PATH_MAX, output) && *library == '/';

	if (output)
		pclose(output);
	if (found)
		library[strcspn(library, "\n")] = '\0';
	return found;
}

/* weft-run is installed beside the doctor, which may have been started from outside PATH. */
static void export_own_folder(void)
{
	char path[PATH_MAX];

	setenv("WEFT_DOCTOR_FOLDER", realpath("/proc/self/exe", path) ? dirname(path) : "/", 1);
}

/* Not a rule, and not one of the remarks that libfabric and weft-run make in a healthy job. */
static bool is_complaint(const char *line)
{
	return isalnum((unsigned char)line[strspn(line, "[/ ")]) && !strstr(line, ":core:core:") &&
	       !strstr(line, " stats: ") && !strstr(line, "weft-run: using ");
}

enum trial trial_run(const char *program, char *said, size_t size)
{
	char library[PATH_MAX], line[1024];
	bool used_weft = false;
	FILE *output;
	int status;

	if (!find_library(program, library))
		return TRIAL_NO_LIBRARY;
	export_own_folder();
	output = command_open(job, library);
	*said = '\0';
	while (output && fgets(line, sizeof(line), output)) {
		used_weft |= strstr(line, " stats: endpoint ") != NULL;
		if (!*said && is_complaint(line))
			snprintf(said, size, "%.*s", (int)strcspn(line, "\n"), line);
	}
	status = output ? pclose(output) : -1;
	if (status == W_EXITCODE(STATUS_NOT_FOUND, 0) && strstr(said, "not found"))
		return TRIAL_NO_WEFT_RUN;
	if (!*said)
		snprintf(said, size,
			 status ? "it failed in silence" : "it opened no weft endpoint");
	return !status && used_weft ? TRIAL_USED_WEFT : TRIAL_FAILED;
}

/* Runs an MPI's programs: those that describe it, and a job that shows whether it uses weft. */
#ifndef WEFT_DOCTOR_TRIAL_H
#define WEFT_DOCTOR_TRIAL_H

#include <stdio.h>

/* Start a shell command that finds `path` in $WEFT_DOCTOR_FILE. Read its output, then pclose(). */
FILE *command_open(const char *command, const char *path);

enum trial { TRIAL_USED_WEFT, TRIAL_FAILED, TRIAL_NO_LIBRARY, TRIAL_NO_WEFT_RUN };

/*
 * Under weft-run, run one rank on the MPI library that `program` is linked to. This needs a device.
 * On failure, `said` gets the job's first words.
 */
enum trial trial_run(const char *program, char *said, size_t size);

#endif

/* Catches libfabric's log, so that findings can quote what weft itself said. */
#ifndef WEFT_DOCTOR_LOG_H
#define WEFT_DOCTOR_LOG_H

/* Divert standard error, of child processes too. Call before the first call to libfabric. */
void log_catch(void);

/* Restore standard error. What was caught can then be read with log_next(). */
void log_release(void);

/* weft's next warning, without its prefix, or NULL. It lasts until the next call. */
const char *log_next(void);

#endif

/* The steps of with-card. Each ends the program with a message if it fails. */
#ifndef CARD_LAUNCH_H
#define CARD_LAUNCH_H

#include <stdbool.h>

/* Gives this process a network with only a loopback, and mounts of its own. */
void isolate(void);

/* Makes the devices appear under /sys/class. */
void sysfs_create(void);

/* Makes libibverbs find that host's devices. Returns false if there is no such host. */
bool sysfs_choose_host(unsigned int host);

/* Runs the card until the command ends, and returns the status to exit with. */
int run(char **command);

_Noreturn void execute(char **command);

#endif

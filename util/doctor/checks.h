/* weft-doctor's checks. Each records what it finds with report(). */
#ifndef WEFT_DOCTOR_CHECKS_H
#define WEFT_DOCTOR_CHECKS_H

#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

enum { PORT_NAME_SIZE = IBV_SYSFS_NAME_MAX + 16 };

/* Devices, their files and their ports. True if some port can carry traffic. */
bool check_devices(void);

/* The state, addresses and GIDs of one port. True if it can carry traffic. */
bool check_port(struct ibv_context *device, unsigned int port);

/* What ports need in order to share a subnet. check_port() notes each address that it finds. */
void note_address(const char *port, const struct ifaddrs *entry);
void check_subnets(void);

void check_locked_memory(void);
void check_userfaultfd(void);

/* libfabric's version, the plug-in and the settings. True if a program can choose weft. */
bool check_library(void);

/* Each MPI on PATH. If weft `works`, each is tried on it. */
void check_mpis(bool works);

/* Whether the settings give programs the domain "shm". */
bool weft_needs_no_device(void);

/* A short transfer to itself on each address that weft lists, and through shared memory. */
void check_transfers(void);

/* Whether each device reaches each CUDA GPU. The worst finding is a warning. */
void check_gpus(void);

#endif

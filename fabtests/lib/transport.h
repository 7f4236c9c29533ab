/* Which transports a case runs over, and the proof that the one meant carried its data. */
#ifndef HARNESS_TRANSPORT_H
#define HARNESS_TRANSPORT_H

#include <rdma/fi_endpoint.h>
#include <stdbool.h>

/* What weft's settings give to RDM peers on one host. */
enum transport {
	VERBS = 1 << 0, /* FI_WEFT_SHM=no: the device alone */
	SHM = 1 << 1, /* FI_WEFT_DEVICE=shm: shared memory alone */
	BOTH = 1 << 2, /* the default: shared memory beside a device */
	WITH_DEVICE = VERBS | BOTH,
	WITH_SHM = SHM | BOTH,
	EVERY_TRANSPORT = VERBS | SHM | BOTH,
};

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17's headers lack. */
enum { OPT_SHARED_MEMORY_PERMITTED = 11 };

/* The settings that the running case started with. */
extern enum transport test_transport;
/*
 * What must carry the data of the case's RDM nodes: VERBS, SHM, or BOTH for either. It follows from
 * test_transport, unless the case sets it.
 */
extern enum transport test_carrier;

enum transport transport_of_settings(void);

/* Whether the cases run on an iWARP device, which has no datagrams, atomics or windows. */
bool device_is_iwarp(void);

/*
 * The error of an access that the device denies. iWARP just ends the connection, but there the
 * target's CPU answers for GPU memory.
 */
int device_denial(void);

/* Fails if the endpoint's statistics show any other carrier. */
void transport_check(struct fid_ep *ep, enum transport carrier);

#endif

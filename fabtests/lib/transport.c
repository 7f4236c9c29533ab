/* Reads the transport from weft's settings, and checks it in an endpoint's statistics. */
#include <glob.h>
#include <stdio.h>

#include "harness.h"

enum transport test_transport, test_carrier;

static bool setting_is(const char *name, const char *value)
{
	return !strcmp(getenv(name) ?: "", value);
}

enum transport transport_of_settings(void)
{
	if (setting_is("FI_WEFT_DEVICE", "shm"))
		return SHM;
	return setting_is("FI_WEFT_SHM", "no") ? VERBS : BOTH;
}

/* The machine's first device decides, and is asked through sysfs so that no library is started. */
static bool first_device_is_iwarp(void)
{
	char type[32] = "";
	glob_t found;
	FILE *file;

	if (glob("/sys/class/infiniband/*/node_type", 0, NULL, &found))
		return false;
	file = fopen(found.gl_pathv[0], "r");
	globfree(&found);
	CHECK(file && fgets(type, sizeof(type), file));
	fclose(file);
	return strstr(type, "RNIC");
}

bool device_is_iwarp(void)
{
	static int answer = -1;

	if (answer < 0)
		answer = transport_of_settings() != SHM && first_device_is_iwarp();
	return answer;
}

int device_denial(void)
{
	bool on_device = test_kind != RDM || test_carrier == VERBS;

	return on_device && device_is_iwarp() && !memory_is_gpus() ? FI_ECONNRESET : FI_EACCES;
}

void transport_check(struct fid_ep *ep, enum transport carrier)
{
	struct fi_weft_stats stats;

	if (carrier == BOTH || strcmp(test_provider(), "weft") != 0)
		return;
	stats = endpoint_stats(ep);
	if (carrier == VERBS && (stats.shm_channels || stats.shm_requests))
		FAIL("the device was to carry the data, but shared memory had %ju requests",
		     (uintmax_t)stats.shm_requests);
	if (carrier == SHM && (stats.requests || (stats.connects && !stats.shm_channels)))
		FAIL("shared memory was to carry the data, but the device had %ju requests",
		     (uintmax_t)stats.requests);
}

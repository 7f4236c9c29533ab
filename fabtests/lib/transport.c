/* Reads the transport from weft's settings, and checks it in an endpoint's statistics. */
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

/* Fuzzes the reading of settings: whatever text they are all given, each ends up in its range. */
#include "base/settings.h"
#include "base/log.h"
#include "fuzz.h"
#include "wire/handshake.h"

struct fi_provider weft_provider;
static char *text;

/* These four stand in for libfabric. */
int fi_param_define(const struct fi_provider *provider, const char *name, enum fi_param_type type,
		    const char *help, ...)
{
	return 0;
}

int fi_param_get(struct fi_provider *provider, const char *name, void *value)
{
	*(char **)value = text;
	return 0;
}

int fi_log_enabled(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsystem)
{
	return 1;
}

void fi_log(const struct fi_provider *provider, enum fi_log_level level,
	    enum fi_log_subsys subsystem, const char *function, int line, const char *format, ...)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	const struct weft_settings *read = &weft_settings;

	text = strndup((const char *)data, len);
	weft_settings_load();
	REQUIRE(!read->device || (*read->device && strlen(read->device) <= len));
	REQUIRE(read->gid_index >= -1 && read->gid_index <= UINT8_MAX);
	REQUIRE(read->tclass >= -1 && read->tclass <= UINT8_MAX);
	REQUIRE(read->tx_size && read->rx_size && read->rx_buffers >= 16);
	REQUIRE(read->buffer_size >= WEFT_PACKET_MIN && read->buffer_size <= WEFT_PACKET_MAX);
	REQUIRE(read->eager_size >= WEFT_EAGER_MIN && read->eager_size <= WEFT_EAGER_MAX);
	REQUIRE(weft_peer_timeout_ms() > 0 && weft_peer_timeout_ms() <= INT32_MAX);
	free(text);
	return 0;
}

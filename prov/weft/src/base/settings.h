/* The FI_WEFT_* settings, read once when the provider loads. */
#ifndef WEFT_BASE_SETTINGS_H
#define WEFT_BASE_SETTINGS_H

#include "base/util.h"

enum { WEFT_INLINE_SIZE_MAX = 1024, WEFT_RAILS_MAX = 8 };

enum weft_near_kind {
	WEFT_NEAR_AUTO, /* the process, if the host is set up for several ports on a subnet */
	WEFT_NEAR_PROCESS,
	WEFT_NEAR_DEVICE,
	WEFT_NEAR_NOTHING,
};

/* What the port that is listed first should be near. */
struct weft_near {
	enum weft_near_kind kind;
	/* The device is a CUDA GPU, or else is at `pci`. */
	bool cuda;
	int gpu; /* -1: by the local rank */
	struct fi_pci_attr pci;
};

enum weft_option { WEFT_AUTO, WEFT_YES, WEFT_NO };

struct weft_settings {
	const char *device; /* a list, for weft_spelling_lists; NULL: any */
	const char *iface; /* likewise */
	struct weft_near near;
	int64_t gid_index; /* -1: any */
	int64_t tclass; /* the IP traffic class byte; -1: as the endpoint's tclass says */
	size_t tx_size; /* default depths of plain MSG and DGRAM endpoints */
	size_t rx_size;
	size_t inline_size; /* most bytes sent inside a work request, if the device takes as many */
	size_t rx_buffers; /* at least 16 */
	size_t buffer_size; /* 8 KiB to 1 MiB */
	size_t eager_size; /* 4 KiB to 256 KiB */
	int64_t copy_size; /* the longest buffer copied where there are no windows; -1: measured */
	size_t unexpected_max;
	size_t mr_cache_size;
	size_t mr_cache_count;
	size_t peer_timeout; /* seconds, at least 1 */
	size_t connect_timeout; /* likewise */
	int64_t max_connections; /* at least 1; -1: by the locked-memory limit */
	bool keep_keys; /* the cache keeps regions that peers may read, as whole pages */
	enum weft_option hmem;
	size_t rails; /* to WEFT_RAILS_MAX; 0 means 1 */
	bool shm;
	bool mlx5;
	bool layering;
	bool stats;
};

/* Holds the defaults until weft_settings_load. */
extern struct weft_settings weft_settings;

/* Declares and reads each one. A senseless value is named in a warning, and the default kept. */
void weft_settings_load(void);

static inline int64_t weft_peer_timeout_ms(void)
{
	return (int64_t)weft_settings.peer_timeout * 1000;
}

#endif

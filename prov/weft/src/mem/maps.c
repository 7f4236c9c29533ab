/* Asks /proc/self/maps for a mapping, or reads it as text where it takes no questions. */
#include "mem/maps.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* The argument of PROCMAP_QUERY, which older headers lack. */
struct query {
	uint64_t size, flags, addr;
	uint64_t start, end, access, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)

enum { READABLE = 1, WRITABLE = 2, EXECUTABLE = 4, SHARED = 8, COVERING_OR_NEXT = 16 };

static void describe(struct weft_mapping *mapping, uint64_t access, bool has_file, const char *name)
{
	mapping->anonymous =
		!(access & SHARED) && (!has_file || !strcmp(name, "/anon_hugepage (deleted)"));
	mapping->writable = (access & READABLE) && (access & WRITABLE);
	mapping->reserved = !(access & (READABLE | WRITABLE | EXECUTABLE));
	mapping->heap = !strcmp(name, "[heap]");
}

/* Returns 0 or an errno. */
static int ask(struct weft_maps *maps, uintptr_t addr, struct weft_mapping *mapping)
{
	char name[128] = "";
	struct query query = { .size = sizeof(query),
			       .flags = COVERING_OR_NEXT,
			       .addr = addr,
			       .name_size = sizeof(name),
			       .name = (uintptr_t)name };
	int result = ioctl(fileno(maps->file), QUERY, &query);

	/* So long a name is a file's, and does not matter. */
	if (result && errno == ENAMETOOLONG) {
		query.name = query.name_size = 0;
		result = ioctl(fileno(maps->file), QUERY, &query);
	}
	if (result)
		return errno;
	mapping->span = (struct weft_span){ query.start, query.end };
	describe(mapping, query.access, query.inode || query.major || query.minor, name);
	return 0;
}

static bool read_on(struct weft_maps *maps, uintptr_t addr, struct weft_mapping *mapping)
{
	char *rest, mode[5], device[16];
	int name_at = 0;

	do {
		if (getline(&maps->line, &maps->line_size, maps->file) <= 0)
			return false;
		maps->lines++;
		mapping->span.start = strtoul(maps->line, &rest, 16);
		mapping->span.end = strtoul(rest + 1, &rest, 16);
	} while (mapping->span.end <= addr);

	rest[strcspn(rest, "\n")] = '\0';
	if (sscanf(rest, " %4c %*s %15s %*s %n", mode, device, &name_at) != 2 || !name_at)
		return false;
	describe(mapping,
		 (mode[0] == 'r' ? READABLE : 0) | (mode[1] == 'w' ? WRITABLE : 0) |
			 (mode[2] == 'x' ? EXECUTABLE : 0) | (mode[3] == 'p' ? 0 : SHARED),
		 strcmp(device, "00:00") != 0, rest + name_at);
	return true;
}

bool weft_maps_open(struct weft_maps *maps)
{
	*maps = (struct weft_maps){ .file = fopen("/proc/self/maps", "re") };
	return maps->file;
}

void weft_maps_close(struct weft_maps *maps)
{
	free(maps->line);
	fclose(maps->file);
}

bool weft_maps_next(struct weft_maps *maps, uintptr_t addr, struct weft_mapping *mapping)
{
	if (!maps->lines) {
		int err = ask(maps, addr, mapping);

		if (!err || err == ENOENT)
			return !err;
	}
	return read_on(maps, addr, mapping);
}

/* Makes and maps sealed memfds. */
#include "transport/shm/memory.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

static int map(struct weft_private *memory, int fd, size_t len)
{
	void *start = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (start == MAP_FAILED)
		return weft_errno();
	weft_private_keep_map(memory, start, len);
	return 0;
}

int weft_shm_create(struct weft_private *memory, const char *name, size_t len)
{
	int err, fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return weft_errno();
	if (ftruncate(fd, (off_t)len) || fcntl(fd, F_ADD_SEALS, SEALS))
		err = weft_errno();
	else
		err = map(memory, fd, len);
	if (err)
		close(fd);
	return err ? err : fd;
}

int weft_shm_attach(struct weft_private *memory, int fd, size_t len)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    status.st_size != (off_t)len)
		return -FI_EIO;
	return map(memory, fd, len);
}

/* What a process and the card say to each other. A call stands for one system call on a device. */
#ifndef CARD_PROTOCOL_H
#define CARD_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* An abstract name: each run has a network namespace of its own. */
#define CARD_SOCKET ((struct sockaddr_un){ AF_UNIX, "\0weft-card" })

/*
 * Device files have these permissions, and refuse a real write. Most are the reading end of a pipe,
 * which its inode names. A verbs file is instead the memory of its doorbell pages, so that it can
 * really be mapped: MPI libraries patch mmap. It begins with a label.
 */
#define CARD_FILE_MODE (S_ISVTX | S_IRUSR | S_IWUSR)

struct card_label {
	uint64_t file; /* the pipe of its context's events, which stands for it; 0 until there is
			  one */
	uint64_t lid;
};

static inline bool is_device_file(const struct stat *status)
{
	return (status->st_mode & ALLPERMS) == CARD_FILE_MODE &&
	       (S_ISFIFO(status->st_mode) || !status->st_nlink);
}

#define CARD_HOST_VARIABLE "WEFT_CARD_HOST"
#define CARD_PORTS_VARIABLE "WEFT_CARD_PORTS"
#define CARD_PINNED_COUNT "pinned_bytes"

enum { CARD_DATA_MAX = 1024 };

enum card_call {
	CARD_OPEN_VERBS, /* argument: the port on the caller's host */
	CARD_OPEN_CM,
	CARD_WRITE, /* argument: the descriptor */
	CARD_SETTLE, /* returns when the card has served the doorbells rung so far */
	CARD_COUNTS, /* argument: the process whose pinned memory is wanted */
	CARD_LINK_DOWN, /* argument: the port's LID */
	CARD_LINK_UP,
	CARD_REROUTE,
};

struct card_request {
	uint32_t call;
	uint32_t host;
	uint64_t file;
	uint64_t argument;
	uint8_t data[CARD_DATA_MAX];
};

/* A descriptor may come with it. After a write, its number goes in the first word of the data. */
struct card_reply {
	uint64_t error;
	uint64_t address; /* where the data belongs */
	uint8_t data[CARD_DATA_MAX];
};

#endif

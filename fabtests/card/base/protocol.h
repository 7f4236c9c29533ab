/* What a process and the card say to each other. A call stands for one system call on a device. */
#ifndef CARD_PROTOCOL_H
#define CARD_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* An abstract name: each run has a network namespace of its own. */
#define CARD_SOCKET ((struct sockaddr_un){ AF_UNIX, "\0weft-card" })

/* A device file is the reading end of a pipe that has this mode. Its inode names it. */
#define CARD_FILE_MODE (S_IFIFO | S_ISVTX | S_IRUSR | S_IWUSR)

#define CARD_HOST_VARIABLE "WEFT_CARD_HOST"
#define CARD_PORTS_VARIABLE "WEFT_CARD_PORTS"
#define CARD_PINNED_COUNT "pinned_bytes"

enum { CARD_DATA_MAX = 1024 };

enum card_call {
	CARD_OPEN_VERBS, /* argument: the port on the caller's host */
	CARD_OPEN_CM,
	CARD_WRITE,
	CARD_MMAP, /* argument: the offset */
	CARD_SETTLE, /* returns when the card has served the doorbells rung so far */
	CARD_COUNTS, /* argument: the process whose pinned memory is wanted */
	CARD_LINK_DOWN, /* argument: the port's LID */
	CARD_LINK_UP,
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
	uint64_t address; /* where the data belongs; after mmap, the offset in the descriptor */
	uint8_t data[CARD_DATA_MAX];
};

#endif

/*
 * An open device file. It is a pipe whose reading end a process holds, so it can be polled, read
 * and inherited, and the card learns when its last copy closes, however that comes about.
 */
#ifndef CARD_FILE_H
#define CARD_FILE_H

#include "base/process.h"
#include "base/protocol.h"
#include "base/watch.h"

struct file;

/* A call in progress. */
struct call {
	struct process *process;
	struct card_request request; /* its data is padded with zeros */
	size_t reply_length; /* of its data */
	struct card_reply reply; /* starts as zeros */
	int fd; /* goes with the reply, and is then closed */
};

/* Each may be NULL. Calls return 0 or an errno. */
struct file_operations {
	int (*write)(struct file *file, struct call *call);
	void (*closed)(struct file *file);
};

struct file {
	ino_t inode;
	struct watch watch;
	const struct file_operations *operations;
	void *owner;
	unsigned int references; /* being open is one */
};

/* The reading end becomes the call's descriptor. */
struct file *file_open(struct call *call, const struct file_operations *operations, void *owner);
struct file *file_hold(struct file *file);
void file_release(struct file *file);

struct file *file_find(ino_t inode);
struct file *file_of_descriptor(const struct process *process, int fd);

/* Returns a descriptor of the card's own for the same file, or -1. */
int file_reopen(const struct process *process, int fd);

/* Adds a record for the process to read. */
void file_post(struct file *file, const void *record, size_t size);

/* Takes back the unread records that begin with `subject`, and returns how many there were. */
unsigned int file_withdraw(struct file *file, uint64_t subject, size_t size);

#endif

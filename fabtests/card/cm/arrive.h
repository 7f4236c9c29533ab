/* The receiving of connection messages. */
#ifndef CARD_ARRIVE_H
#define CARD_ARRIVE_H

#include "cm/message.h"

/* The statuses of rejections. */
enum {
	DATAGRAM_UNSUPPORTED = 1,
	DATAGRAM_REJECTED = 2,
	REJECTED_AFTER_TIMEOUT = 4,
	REJECTED_AS_UNKNOWN = 6,
	REJECTED_FOR_NO_LISTENER = 8,
	REJECTED_BY_CONSUMER = 28,
};

bool arrive(const struct message *message);
void arrive_established(struct id *id);

/* How much private data the message has room for. The receiver always gets that much. */
size_t arrive_data_size(const struct message *message);

#endif

/*
 * A real card finishes a short transfer long before any sleep ends or a process has exited, and
 * programs rely on that. The model may have been waiting for a processor, so these wait for it.
 */
#include <unistd.h>

#include "base/client.h"
#include "preload/next.h"

__attribute__((destructor)) static void settle(void)
{
	struct card_request request;
	struct answer answer;

	if (!client_is_connected())
		return;
	request = (struct card_request){ .call = CARD_SETTLE };
	client_call(&request, 0, &answer);
}

static int settle_and_sleep(useconds_t microseconds)
{
	settle();
	return NEXT(usleep)(microseconds);
}
REPLACE(usleep, settle_and_sleep);

/*
 * A real-time thread that polls leaves its core to nobody: not to the service thread, nor to the
 * kernel's workers, and both are needed to connect. So every call that an application may spin on
 * gives way now and then.
 */
#ifndef WEFT_BASE_REALTIME_H
#define WEFT_BASE_REALTIME_H

/*
 * May sleep for a millisecond, but only in a real-time thread, and only if the service thread has
 * lately been kept waiting. Otherwise it costs a look at the clock. With no lock held or lock.
 */
void weft_realtime_give_way(void);

#endif

/* Opens the control socket and frames what crosses it. */
#include "control.h"

#include "clock.h"
#include "fail.h"

#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAGIC "WPRF"

enum { PROTOCOL_VERSION = 1, MAX_FRAME = 1024, MAX_NUMBERS = MAX_FRAME / 8 };
enum { CONNECT_SECONDS = 3, CONNECT_PAUSE_US = 100000 };
enum frame_kind { FRAME_DATA, FRAME_FAILURE };

struct frame {
	struct {
		char magic[4];
		uint8_t version;
		uint8_t kind;
		uint16_t size; /* little-endian */
	} head;
	char body[MAX_FRAME + 1];
};

static int channel = -1;
static const char *other; /* "client" or "server" */
static pid_t local_server;

static bool send_frame(enum frame_kind kind, const void *data, size_t size)
{
	struct frame frame = { .head = { MAGIC, PROTOCOL_VERSION, kind, htole16(size) } };
	size_t total = sizeof(frame.head) + size;

	if (size)
		memcpy(frame.body, data, size);
	return send(channel, &frame, total, MSG_NOSIGNAL) == (ssize_t)total;
}

static void tell_failure(const char *line)
{
	send_frame(FRAME_FAILURE, line, strlen(line));
}

static void receive_exactly(void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(channel, (char *)data + done, size - done, 0);

		if (got > 0)
			done += got;
		else if (!got || errno != EINTR)
			fail("the %s went away before the test ended", other);
	}
}

size_t control_receive(void *data, size_t room)
{
	struct frame frame = { 0 };
	size_t size;

	receive_exactly(&frame.head, sizeof(frame.head));
	size = le16toh(frame.head.size);
	if (memcmp(frame.head.magic, MAGIC, sizeof(frame.head.magic)) != 0 || size > MAX_FRAME)
		fail("the %s is not weft-perf; check the host and --port", other);
	if (frame.head.version != PROTOCOL_VERSION)
		fail("the %s speaks version %d of weft-perf's protocol and this end version %d; "
		     "install the same release on both",
		     other, frame.head.version, PROTOCOL_VERSION);
	receive_exactly(frame.body, size);
	if (frame.head.kind == FRAME_FAILURE)
		fail("the %s gave up: %s", other, frame.body);
	if (size > room)
		fail("the %s sent %zu bytes where at most %zu were due", other, size, room);
	if (size)
		memcpy(data, frame.body, size);
	return size;
}

/* Reads on to the other end's last words, or to the end of the stream. */
static void fail_with_reason(void)
{
	char ignored[MAX_FRAME];

	for (;;)
		control_receive(ignored, sizeof(ignored));
}

void control_send(const void *data, size_t size)
{
	if (!send_frame(FRAME_DATA, data, size))
		fail_with_reason();
}

void control_swap(const uint64_t *ours, uint64_t *theirs, size_t count)
{
	uint64_t numbers[MAX_NUMBERS] = { 0 };

	for (size_t i = 0; i < count; i++)
		numbers[i] = htole64(ours[i]);
	control_send(numbers, count * sizeof(*numbers));
	if (control_receive(numbers, sizeof(numbers)) != count * sizeof(*numbers))
		fail("the %s is out of step", other);
	for (size_t i = 0; i < count; i++)
		theirs[i] = le64toh(numbers[i]);
}

static bool is_ready(short events, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = channel, .events = events }, 1, milliseconds) > 0;
}

bool control_has_message(void)
{
	return is_ready(POLLIN, 0);
}

void control_check(void)
{
	if (is_ready(POLLRDHUP, 0))
		fail_with_reason();
}

static struct addrinfo *resolve(const char *host, const char *port)
{
	struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM }, *list;
	int rc = getaddrinfo(host, port, &hints, &list);

	if (rc)
		fail("cannot look up %s port %s: %s", host ? host : "any address", port,
		     gai_strerror(rc));
	return list;
}

/* Returns a socket, or a negative errno. */
static int dial(const struct addrinfo *address, unsigned int seconds)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error;
	struct timeval limit = { .tv_sec = seconds };

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	if (!connect(fd, address->ai_addr, address->ai_addrlen))
		return fd;
	error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(fd);
	return -error;
}

/* A refusal is tried again for a moment, so that a script can start both ends together. */
static int connect_to_server(const struct options *options)
{
	struct addrinfo *list = resolve(options->host, options->port);
	uint64_t deadline = clock_now() + CONNECT_SECONDS * SECOND;
	int fd;

	for (;;) {
		fd = -ENOENT;
		for (const struct addrinfo *each = list; each && fd < 0; each = each->ai_next)
			fd = dial(each, options->timeout);
		if (fd >= 0 || clock_now() > deadline)
			break;
		usleep(CONNECT_PAUSE_US);
	}
	freeaddrinfo(list);
	if (fd < 0)
		fail("no server at %s port %s: %s; start 'weft-perf %s' there first", options->host,
		     options->port, strerror(-fd), options_word(&options->shared, SET_TEST));
	return fd;
}

/* Returns a socket, or a negative errno. */
static int listen_at(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static int accept_client(const struct options *options)
{
	struct addrinfo *list = resolve(options->source, options->port);
	int listener = -ENOENT, fd;

	/* IPv6 first: its wildcard takes IPv4 clients too. */
	for (int want_ipv6 = 1; want_ipv6 >= 0; want_ipv6--)
		for (const struct addrinfo *each = list; each && listener < 0; each = each->ai_next)
			if ((each->ai_family == AF_INET6) == want_ipv6)
				listener = listen_at(each);
	freeaddrinfo(list);
	if (listener < 0)
		fail("cannot listen on port %s: %s; choose another --port or --source",
		     options->port, strerror(-listener));
	if (!options->quiet)
		fprintf(stderr, "waiting for a client on port %s\n", options->port);
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0)
		fail("cannot accept a client: %s", strerror(errno));
	close(listener);
	return fd;
}

static int fork_server(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (local_server = fork()) < 0)
		fail("cannot start the server's process: %s", strerror(errno));
	if (!local_server) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		fail_silently();
	}
	close(ends[!local_server]);
	return ends[!!local_server];
}

bool control_open(const struct options *options)
{
	bool client;

	if (options->local) {
		channel = fork_server();
	} else {
		channel = options->host ? connect_to_server(options) : accept_client(options);
		setsockopt(channel, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		setsockopt(channel, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	}
	client = options->host || local_server;
	other = client ? "server" : "client";
	fail_set_listener(tell_failure);

	control_send(NULL, 0);
	if (!is_ready(POLLIN, (int)options->timeout * 1000))
		fail("the %s said nothing for %u s; is it weft-perf?", other, options->timeout);
	control_receive(NULL, 0);
	return client;
}

void control_close(void)
{
	fail_set_listener(NULL);
	close(channel);
	if (local_server)
		waitpid(local_server, NULL, 0);
}

const char *control_local_address(void)
{
	static const char mapped[] = "::ffff:";
	static char text[NI_MAXHOST];
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);

	if (getsockname(channel, (struct sockaddr *)&address, &size) ||
	    address.ss_family == AF_UNIX ||
	    getnameinfo((struct sockaddr *)&address, size, text, sizeof(text), NULL, 0,
			NI_NUMERICHOST))
		return NULL;
	return strncmp(text, mapped, strlen(mapped)) ? text : text + strlen(mapped);
}

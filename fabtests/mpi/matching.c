/* Which receive a message meets: wildcards, order, tags, probes and cancelling. */
#include "suite.h"

static void wildcards_report_source_and_tag(void)
{
	enum { EACH = 20 };
	int *seen = zeroes(sizeof(int) * ranks);

	for (int tag = 0; rank && tag < EACH; tag++)
		MPI_Send(&rank, 1, MPI_INT, 0, tag, comm);
	for (int i = 0; !rank && i < EACH * (ranks - 1); i++) {
		MPI_Status status;
		int sender;

		MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
		CHECK(status.MPI_SOURCE == sender);
		CHECK(status.MPI_TAG == seen[status.MPI_SOURCE]++);
	}
	free(seen);
}

static void receives_match_in_posting_order(void)
{
	const int sources[] = { previous, MPI_ANY_SOURCE, previous, MPI_ANY_SOURCE, previous };
	const int tags[] = { MPI_ANY_TAG, 7, 7, MPI_ANY_TAG, 7 };
	MPI_Request requests[COUNT_OF(tags)];
	int values[COUNT_OF(tags)];

	for (int i = 0; i < COUNT_OF(tags); i++)
		MPI_Irecv(&values[i], 1, MPI_INT, sources[i], tags[i], comm, &requests[i]);
	MPI_Barrier(comm);
	for (int i = 0; i < COUNT_OF(tags); i++)
		MPI_Send(&i, 1, MPI_INT, next, 7, comm);
	for (int i = 0; i < COUNT_OF(tags); i++) {
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
		CHECK(values[i] == i);
	}
}

static void short_message_does_not_overtake_a_long_one(void)
{
	const int sizes[] = { 200 * KIB, 4, 30 * KIB, 0, 70 * KIB, 9 };
	void *out = pattern(sizes[0], rank), *in = zeroes(sizes[0]);
	MPI_Request requests[COUNT_OF(sizes)];
	MPI_Status statuses[COUNT_OF(sizes)];

	for (int i = 0; i < COUNT_OF(sizes); i++)
		MPI_Isend(out, sizes[i], MPI_BYTE, next, 0, comm, &requests[i]);
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		MPI_Recv(in, sizes[0], MPI_BYTE, previous, 0, comm, &statuses[i]);
		CHECK(bytes_in(&statuses[i]) == sizes[i]);
		CHECK(has_pattern(in, sizes[i], previous));
	}
	MPI_Waitall(COUNT_OF(sizes), requests, statuses);
	free(out);
	free(in);
}

static void directed_receive_passes_over_other_senders(void)
{
	if (rank)
		MPI_Send(&rank, 1, MPI_INT, 0, 0, comm);
	MPI_Barrier(comm);
	for (int source = ranks - 1, value; !rank && source > 0; source--) {
		MPI_Recv(&value, 1, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE);
		CHECK(value == source);
	}
}

static void thousands_of_unexpected_messages_are_kept(void)
{
	enum { COUNT = 2000 };
	MPI_Request *requests = zeroes(sizeof(*requests) * COUNT);
	int *values = zeroes(sizeof(int) * COUNT);

	for (int tag = 0; tag < COUNT; tag++) {
		values[tag] = 3 * tag + rank;
		MPI_Isend(&values[tag], 1, MPI_INT, next, tag, comm, &requests[tag]);
	}
	for (int tag = COUNT - 1, value; tag >= 0; tag--) {
		MPI_Recv(&value, 1, MPI_INT, previous, tag, comm, MPI_STATUS_IGNORE);
		CHECK(value == 3 * tag + previous);
	}
	for (int tag = 0; tag < COUNT; tag++)
		MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
	free(requests);
	free(values);
}

/* A provider without directed receives makes MPI spend tag bits on the rank. */
static void tag_range_is_full(void)
{
	int *highest, found, value = -1;
	MPI_Status status;

	MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest, &found);
	CHECK(found && *highest >= (1 << 28) - 1);
	MPI_Sendrecv(&rank, 1, MPI_INT, next, *highest, &value, 1, MPI_INT, previous, MPI_ANY_TAG,
		     comm, &status);
	CHECK(value == previous && status.MPI_TAG == *highest);
}

static void probe_tells_the_size_and_leaves_the_message(void)
{
	for (int size = 7; size < MIB; size *= 40) {
		void *out = pattern(size, rank), *in = zeroes(size);
		MPI_Request request;
		MPI_Status status;
		int found;

		MPI_Isend(out, size, MPI_BYTE, next, size, comm, &request);
		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
		CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == size);
		CHECK(bytes_in(&status) == size);
		MPI_Iprobe(previous, 1, comm, &found, &status);
		CHECK(!found);
		MPI_Recv(in, size, MPI_BYTE, previous, size, comm, &status);
		CHECK(has_pattern(in, size, previous));
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		free(out);
		free(in);
	}
}

static void matched_probe_takes_the_message_from_other_receives(void)
{
	for (int size = 7; size < MIB; size *= 10) {
		void *out = pattern(size, rank), *in = zeroes(size);
		MPI_Request requests[2];
		MPI_Status statuses[2];
		MPI_Message message;
		int second = -1;

		MPI_Isend(out, size, MPI_BYTE, next, 0, comm, &requests[0]);
		MPI_Isend(&size, 1, MPI_INT, next, 0, comm, &requests[1]);
		MPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &message, statuses);
		CHECK(bytes_in(statuses) == size);
		MPI_Recv(&second, 1, MPI_INT, previous, 0, comm, statuses);
		CHECK(second == size);
		MPI_Mrecv(in, size, MPI_BYTE, &message, statuses);
		CHECK(has_pattern(in, size, previous));
		MPI_Waitall(2, requests, statuses);
		free(out);
		free(in);
	}
}

static void cancelled_receive_leaves_the_message_for_the_next(void)
{
	const int sources[] = { previous, MPI_ANY_SOURCE };
	int unused = -1, value = -1, cancelled;
	MPI_Request request;
	MPI_Status status;

	for (int i = 0; i < COUNT_OF(sources); i++) {
		MPI_Irecv(&unused, 1, MPI_INT, sources[i], 0, comm, &request);
		MPI_Cancel(&request);
		MPI_Wait(&request, &status);
		MPI_Test_cancelled(&status, &cancelled);
		CHECK(cancelled);
	}
	MPI_Barrier(comm);
	MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &value, 1, MPI_INT, previous, 0, comm, &status);
	CHECK(value == previous && unused == -1);
}

static void matched_receive_is_not_cancelled(void)
{
	int value = -1, cancelled;
	MPI_Request request;
	MPI_Status status;

	MPI_Irecv(&value, 1, MPI_INT, previous, 0, comm, &request);
	MPI_Ssend(&rank, 1, MPI_INT, next, 0, comm);
	MPI_Barrier(comm);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	CHECK(!cancelled && value == previous);
}

const struct test matching_tests[] = {
	TEST(wildcards_report_source_and_tag),
	TEST(receives_match_in_posting_order),
	TEST(short_message_does_not_overtake_a_long_one),
	TEST(directed_receive_passes_over_other_senders),
	TEST(thousands_of_unexpected_messages_are_kept),
	TEST(tag_range_is_full),
	TEST(probe_tells_the_size_and_leaves_the_message),
	TEST(matched_probe_takes_the_message_from_other_receives),
	TEST(cancelled_receive_leaves_the_message_for_the_next),
	TEST(matched_receive_is_not_cancelled),
	{ 0 },
};

/* A message far larger than an ordinary user may pin. */
#include "suite.h"

static void message_of_64_mib_arrives(void)
{
	const int size = 64 * MIB;
	void *data;

	if (rank > 1)
		return;
	data = rank ? zeroes(size) : pattern(size, 0);
	if (rank)
		MPI_Recv(data, size, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
	else
		MPI_Send(data, size, MPI_BYTE, 1, 0, comm);
	CHECK(!rank || has_pattern(data, size, 0));
	free(data);
}

const struct test large_tests[] = {
	TEST(message_of_64_mib_arrives),
	{ 0 },
};

/*
 * weft-try-mpi LIBRARY: starts and ends an MPI job of one rank, for weft-doctor.
 *
 * It is a program of its own, with no libfabric, so that the MPI gets the one it was built for.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	int (*init)(int *argc, char ***argv);
	int (*finalize)(void);
	void *library;

	if (argc != 2) {
		fputs("usage: weft-try-mpi LIBRARY\n", stderr);
		return EXIT_FAILURE;
	}
	library = dlopen(argv[1], RTLD_LAZY | RTLD_GLOBAL);
	init = library ? dlsym(library, "MPI_Init") : NULL;
	finalize = init ? dlsym(library, "MPI_Finalize") : NULL;
	if (!finalize) {
		fprintf(stderr, "%s\n", dlerror());
		return EXIT_FAILURE;
	}
	return init(NULL, NULL) || finalize() ? EXIT_FAILURE : EXIT_SUCCESS;
}

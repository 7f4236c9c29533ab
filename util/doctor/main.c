/* weft-doctor: says whether weft will work on this host, and what to do if not. */
#include "config.h"

#include "checks.h"
#include "report.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const char usage[] =
	"Usage: weft-doctor [--json]\n"
	"Check that weft will work for this user on this host, and give a cure for each problem.\n"
	"\n"
	"  --json      print the findings as JSON\n"
	"  --help      print this text\n"
	"  --version   print the version\n"
	"\n"
	"Exit status: 0 if weft will work, 1 if not, 2 for a bad command line.\n";

/* Returns true if the domain that programs will get can be opened. */
static bool check_domain(bool library)
{
	bool usable;

	if (library && weft_needs_no_device()) {
		report(STATUS_SKIPPED, "device", "none is needed with FI_WEFT_DEVICE=shm");
		return true;
	}
	usable = check_devices();
	check_subnets();
	check_locked_memory();
	check_userfaultfd();
	return usable;
}

static void run_checks(void)
{
	bool library = check_library();
	bool devices = check_domain(library);

	if (library && devices)
		check_transfers();
	else
		report(STATUS_SKIPPED, "transfer", "not tried: it needs %s",
		       library ? "a usable port" : "the plug-in");
	if (library && devices)
		check_gpus();
	check_mpis(!report_count(STATUS_PROBLEM));
}

int main(int argc, char **argv)
{
	bool json = false;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--json")) {
			json = true;
		} else if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		} else if (!strcmp(argv[i], "--version")) {
			puts("weft-doctor " PACKAGE_VERSION);
			return EXIT_SUCCESS;
		} else {
			fprintf(stderr, "weft-doctor: unknown argument '%s'; try --help\n",
				argv[i]);
			return EXIT_USAGE;
		}
	}

	run_checks();
	if (json) {
		setlocale(LC_CTYPE, "C.UTF-8");
		report_print_json();
	} else {
		report_print_text();
	}
	if (fflush(stdout)) {
		perror("weft-doctor: cannot write the report");
		return EXIT_FAILURE;
	}
	return report_count(STATUS_PROBLEM) ? EXIT_FAILURE : EXIT_SUCCESS;
}

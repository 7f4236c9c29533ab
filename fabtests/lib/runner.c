/* main() of every end-to-end test program: picks cases, runs each in a process, prints TAP. */
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "harness.h"

enum { DEFAULT_SECONDS = 120, SKIP_STATUS = 77, NAME_SIZE = 256 };

/* A case on one kind of endpoint. */
struct run {
	const struct test_case *test;
	enum kind kind;
	enum fi_threading threading;
	enum transport transport;
	char name[NAME_SIZE]; /* file/case or file/case/kind */
};

/* The part numbered `index`, from 1, of `count`. */
struct part {
	size_t index, count;
};

/* The runs that the command line asks for. */
struct choice {
	char **patterns;
	bool with_shm;
	struct part sample, shard;
};

enum kind test_kind = RDM;
enum fi_threading test_threading;

static struct test_case *cases, **cases_end = &cases;
static struct run *runs;
static size_t run_count;
static int skip_fd = -1; /* carries the reason for a skip back to the runner */

void test_register(struct test_case *test)
{
	*cases_end = test;
	cases_end = &test->next;
}

void test_skip(const char *reason)
{
	CHECK(pwrite(skip_fd, reason, strlen(reason), 0) > 0);
	_exit(SKIP_STATUS);
}

static unsigned int hash_of(const struct run *run)
{
	unsigned int sum = __builtin_ctz(run->kind);

	for (const char *letter = run->test->name; *letter; letter++)
		sum += *letter;
	return sum;
}

/*
 * The half that a run is in depends on nothing but its name, so that new cases move no others.
 * A case's kinds alternate between the halves.
 */
static bool in_first_half(const struct run *run)
{
	return hash_of(run) % 2;
}

/* Likewise. The bit that picks the half is left out, so that a sample has both halves. */
static bool in_sample(const struct run *run, struct part sample)
{
	return hash_of(run) / 2 % sample.count == sample.index - 1;
}

static enum fi_threading threading_of(const struct run *run)
{
	const char *setting = getenv("WEFT_TEST_THREADING");

	if (run->test->threading || !setting || !*setting)
		return run->test->threading;
	if (!strcmp(setting, "domain"))
		return FI_THREAD_DOMAIN;
	if (!strcmp(setting, "safe"))
		return FI_THREAD_SAFE;
	if (!strcmp(setting, "mixed") || !strcmp(setting, "both"))
		return in_first_half(run) ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	if (!strcmp(setting, "swapped"))
		return in_first_half(run) ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	fprintf(stderr, "WEFT_TEST_THREADING is '%s', not domain, safe, mixed, swapped or both\n",
		setting);
	exit(2);
}

static const char *threading_name(const struct run *run)
{
	return run->threading == FI_THREAD_DOMAIN ? "domain" : "safe";
}

/* What follows a run's name in the output. */
static const char *label_of(const struct run *run)
{
	if (!run->threading || !getenv("WEFT_TEST_THREADING"))
		return "";
	return run->threading == FI_THREAD_DOMAIN ? " (domain)" : " (safe)";
}

static void append(const struct run *run)
{
	runs = realloc(runs, (run_count + 1) * sizeof(*runs));
	CHECK(runs);
	runs[run_count++] = *run;
}

static void add_runs(const struct test_case *test, enum kind kind, const char *suffix)
{
	struct run run = { .test = test, .kind = kind, .transport = transport_of_settings() };
	const char *file = basename(test->file);

	if (run.transport == BOTH && !(test->over & BOTH))
		run.transport = VERBS;
	if (!(test->over & run.transport) || (run.transport == SHM && kind != RDM))
		return;
	if (device_is_iwarp() ? kind & (test->not_on_iwarp | DGRAM) : test->only_on_iwarp)
		return;
	snprintf(run.name, sizeof(run.name), "%.*s/%s%s", (int)strcspn(file, "."), file, test->name,
		 suffix);
	run.threading = threading_of(&run);
	append(&run);
	if (test->threading || strcmp(getenv("WEFT_TEST_THREADING") ?: "", "both") != 0)
		return;
	run.threading = run.threading == FI_THREAD_SAFE ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	append(&run);
}

static void list_runs(void)
{
	static const char *const suffixes[] = { "/plain", "/framed", "/rdm", "/dgram" };

	for (const struct test_case *test = cases; test; test = test->next) {
		if (!test->kinds)
			add_runs(test, RDM, "");
		for (size_t i = 0; i < COUNT_OF(suffixes); i++)
			if (test->kinds & (1U << i))
				add_runs(test, 1U << i, suffixes[i]);
	}
}

/* A pattern is a glob for any run of whole parts of the name. */
static bool matches(const char *pattern, const char *name)
{
	for (const char *part = name; part; part = strchr(part, '/')) {
		part += *part == '/';
		if (!fnmatch(pattern, part, FNM_LEADING_DIR))
			return true;
	}
	return false;
}

static bool any_run_matches(const char *pattern)
{
	for (size_t i = 0; i < run_count; i++)
		if (matches(pattern, runs[i].name))
			return true;
	return false;
}

static bool is_chosen(const struct run *run, const struct choice *choice)
{
	bool named = !*choice->patterns;

	for (char **pattern = choice->patterns; *pattern; pattern++)
		named |= matches(*pattern, run->name);
	if (choice->with_shm && (run->kind != RDM || run->transport == VERBS))
		return false;
	return named && in_sample(run, choice->sample);
}

/* Keeps the chosen runs, dealt out among the shards. */
static void select_runs(const struct choice *choice)
{
	size_t kept = 0, seen = 0;

	for (size_t i = 0; i < run_count; i++)
		if (is_chosen(&runs[i], choice) &&
		    seen++ % choice->shard.count == choice->shard.index - 1)
			runs[kept++] = runs[i];
	run_count = kept;
}

static _Noreturn void run_here(const struct run *run)
{
	test_kind = run->kind;
	test_threading = run->threading;
	test_transport = run->transport;
	test_carrier = test_transport == VERBS ? VERBS : SHM;
	run->test->run();
	peers_join_all();
	nodes_close_all();
	exit(0);
}

/* Providers read their settings once, so a case with its own needs a new process image. */
static _Noreturn void run_afresh(const struct run *run, const char *program)
{
	char *rest = strdup(run->test->env ?: "");
	char fd[16];

	if (run->transport == VERBS)
		CHECK_EQ(setenv("FI_WEFT_SHM", "no", 1), 0);
	if (run->threading)
		CHECK_EQ(setenv("WEFT_TEST_THREADING", threading_name(run), 1), 0);
	for (char *setting; (setting = strsep(&rest, " "));)
		if (*setting)
			CHECK_EQ(putenv(setting), 0);
	snprintf(fd, sizeof(fd), "%d", skip_fd);
	execl("/proc/self/exe", program, "--child", run->name, fd, NULL);
	FAIL("cannot start %s again: %s", program, strerror(errno));
}

/* Returns the wait status, or -1 if the time ran out. Nothing that the case started survives. */
static int await_case(pid_t pid, unsigned int seconds, const sigset_t *signals)
{
	double deadline = seconds_now() + seconds;
	int status = -1, caught = 0;

	while (waitpid(pid, &status, WNOHANG) != pid && seconds_now() < deadline) {
		caught = sigtimedwait(signals, NULL, &(struct timespec){ .tv_sec = 1 });
		if (caught == SIGINT || caught == SIGTERM)
			break;
	}
	kill(-pid, SIGKILL);
	waitpid(pid, NULL, 0);
	if (caught == SIGINT || caught == SIGTERM)
		_exit(128 + caught);
	return status;
}

static int run_in_child(const struct run *run, const char *program)
{
	sigset_t signals, before;
	int status;
	pid_t pid;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, &before);
	pid = fork();
	CHECK(pid >= 0);
	setpgid(pid, 0);
	if (!pid) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (run->test->env || run->transport != transport_of_settings())
			run_afresh(run, program);
		run_here(run);
	}
	status = await_case(pid, run->test->seconds ?: DEFAULT_SECONDS, &signals);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}

/* Returns false if the case failed. */
static bool report(size_t number, const struct run *run, int status)
{
	char reason[NAME_SIZE] = "";

	if (!status) {
		printf("ok %zu - %s%s\n", number, run->name, label_of(run));
		return true;
	}
	if (status == W_EXITCODE(SKIP_STATUS, 0) &&
	    pread(skip_fd, reason, sizeof(reason) - 1, 0) > 0) {
		printf("ok %zu - %s%s # SKIP %s\n", number, run->name, label_of(run), reason);
		return true;
	}
	if (status == -1)
		printf("# the time limit ran out\n");
	else if (WIFSIGNALED(status))
		printf("# %s\n", strsignal(WTERMSIG(status)));
	printf("not ok %zu - %s%s\n", number, run->name, label_of(run));
	return false;
}

/* Loading libfabric's providers is slow, so do it once, before the cases fork. */
static void load_providers(void)
{
	struct fi_param *params;
	int count;

	if (!fi_getparams(&params, &count))
		fi_freeparams(params);
}

static int run_all(const char *program, bool show_times)
{
	bool passed = true;

	load_providers();
	printf("1..%zu\n", run_count);
	for (size_t i = 0; i < run_count; i++) {
		double start = seconds_now();

		skip_fd = memfd_create("skip", 0);
		passed &= report(i + 1, &runs[i], run_in_child(&runs[i], program));
		close(skip_fd);
		if (show_times)
			printf("# %.2f s\n", seconds_now() - start);
	}
	return !passed;
}

static int run_child(const char *name, const char *fd)
{
	skip_fd = (int)strtol(fd, NULL, 10);
	for (size_t i = 0; i < run_count; i++)
		if (!strcmp(runs[i].name, name))
			run_here(&runs[i]);
	return 2;
}

static bool parse_part(const char *text, struct part *part)
{
	char *end;

	if (!text)
		return false;
	part->index = strtoul(text, &end, 10);
	if (*end != '/')
		return false;
	part->count = strtoul(end + 1, &end, 10);
	return !*end && part->index >= 1 && part->index <= part->count;
}

static int usage(const char *program)
{
	fprintf(stderr,
		"usage: %s [--list] [--times] [--shm] [--sample I/N] [--shard I/N] [PATTERN]...\n"
		"Cases are named FILE/CASE/KIND; a PATTERN is a glob for one or more of those "
		"parts.\n"
		"--shm keeps the cases that use shared memory. A case is always in the same "
		"sample;\n"
		"shards are of equal size.\n",
		program);
	return 2;
}

int main(int argc, char **argv)
{
	bool list = false, show_times = false;
	struct choice choice = { .sample = { 1, 1 }, .shard = { 1, 1 } };
	char **arg;

	setvbuf(stdout, NULL, _IOLBF, 0);
	list_runs();
	if (argc == 4 && !strcmp(argv[1], "--child"))
		return run_child(argv[2], argv[3]);

	for (arg = argv + 1; *arg && **arg == '-'; arg++) {
		bool understood = true;

		if (!strcmp(*arg, "--list"))
			list = true;
		else if (!strcmp(*arg, "--times"))
			show_times = true;
		else if (!strcmp(*arg, "--shm"))
			choice.with_shm = true;
		else if (!strcmp(*arg, "--sample"))
			understood = parse_part(*++arg, &choice.sample);
		else
			understood = !strcmp(*arg, "--shard") && parse_part(*++arg, &choice.shard);
		if (!understood)
			return usage(argv[0]);
	}
	for (char **pattern = arg; *pattern; pattern++) {
		if (!any_run_matches(*pattern)) {
			fprintf(stderr, "no case matches '%s'; --list shows them all\n", *pattern);
			return 2;
		}
	}
	choice.patterns = arg;
	select_runs(&choice);
	if (!list)
		return run_all(argv[0], show_times);
	for (size_t i = 0; i < run_count; i++)
		printf("%s%s\n", runs[i].name, label_of(&runs[i]));
	return 0;
}

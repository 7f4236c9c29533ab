/* Processes that are stopped, killed or short of locked memory. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support.h"

struct target {
	uint32_t qp_number, key;
	uint8_t *memory;
};

static void serve(struct peer *parent, void *arg)
{
	const struct end *other = arg;
	struct end *end = END();

	end_connect(end, other->lid, other->qp->qp_num);
	fill(end->memory, 100, 1);
	post_receive(end, 4096, 100);
	peer_put(parent, &(struct target){ end->qp->qp_num, end->mr->rkey, end->memory },
		 sizeof(struct target));
	COMPLETION(end, IBV_WC_SUCCESS);
	CHECK(is_filled(end->memory + 4096, 100, 1));
}

static struct peer *start_server(struct end *end, struct target *target)
{
	struct peer *child = peer_fork(serve, end);

	peer_get(child, target, sizeof(*target));
	end_connect(end, end->lid, target->qp_number);
	return child;
}

TEST(card_answers_for_a_stopped_process)
{
	struct target target;
	struct peer *child;
	struct end *end;

	ON_CARD("");
	end = END();
	child = start_server(end, &target);
	CHECK_OK(kill(child->pid, SIGSTOP));
	CHECK_EQ(waitpid(child->pid, NULL, WUNTRACED), child->pid);
	RDMA_WR(end, IBV_WR_RDMA_READ, 100, target.memory, target.key);
	COMPLETION(end, IBV_WC_SUCCESS);
	SEND_WR(end, 100);
	COMPLETION(end, IBV_WC_SUCCESS);
	CHECK_OK(kill(child->pid, SIGCONT));
}

TEST(killed_process_answers_nothing_and_leaves_nothing)
{
	struct target target;
	uint64_t pinned;
	struct end *end;

	ON_CARD("");
	end = END();
	pinned = card_count("pinned_bytes");
	peer_kill(start_server(end, &target));
	RDMA_WR(end, IBV_WR_RDMA_READ, 100, target.memory, target.key);
	COMPLETION(end, IBV_WC_RETRY_EXC_ERR);
	CHECK_EQ(card_count("queue_pairs"), 1);
	CHECK_EQ(card_count("pinned_bytes"), pinned);
}

static void send_and_exit(struct peer *parent, void *arg)
{
	const struct end *other = arg;
	struct end *end = END();

	end_connect(end, other->lid, other->qp->qp_num);
	peer_put(parent, &end->qp->qp_num, sizeof(end->qp->qp_num));
	peer_sync(parent);
	SEND_WR(end, 100);
}

TEST(send_just_before_an_exit_arrives)
{
	struct peer *child;
	uint32_t qp_number;
	struct end *end;

	ON_CARD("");
	end = END();
	child = peer_fork(send_and_exit, end);
	peer_get(child, &qp_number, sizeof(qp_number));
	end_connect(end, end->lid, qp_number);
	post_receive(end, 0, 100);
	peer_sync(child);
	COMPLETION(end, IBV_WC_SUCCESS);
}

static void limit_pinning(rlim_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	CHECK_OK(syscall(SYS_capset, &header, none));
}

TEST(each_registration_counts_whole_pages_against_the_limit)
{
	struct ibv_mr *straddling;
	struct end *end;

	ON_CARD("");
	end = END();
	limit_pinning(card_count("pinned_bytes") + 3 * 4096UL);
	CHECK(straddling = ibv_reg_mr(end->pd, end->memory + 4095, 2, 0));
	CHECK(ibv_reg_mr(end->pd, end->memory, 1, 0));
	CHECK(!ibv_reg_mr(end->pd, end->memory, 1, 0) && errno == ENOMEM);
	CHECK_OK(ibv_dereg_mr(straddling));
	CHECK(ibv_reg_mr(end->pd, end->memory, 8192, 0));
	limit_pinning(0);
	CHECK(!ibv_reg_mr(end->pd, end->memory, 1, 0) && errno == EPERM);
}

TEST(queues_count_against_the_limit)
{
	struct ibv_qp *second;
	uint64_t before;
	struct end *end;

	ON_CARD("");
	end = END();
	before = card_count("pinned_bytes");
	CHECK(second = end_create_qp(end));
	CHECK_GE(card_count("pinned_bytes"), before + 4096);
	limit_pinning(card_count("pinned_bytes"));
	CHECK(!end_create_qp(end) && errno == ENOMEM);
	CHECK(!ibv_create_cq(end->context, 1, NULL, NULL, 0) && errno == ENOMEM);
	CHECK_OK(ibv_destroy_qp(second));
	CHECK(end_create_qp(end));
}

TEST(status_file_shows_the_pinned_memory)
{
	char line[256] = "";
	FILE *status;

	ON_CARD("");
	END();
	CHECK(status = fopen("/proc/self/status", "r"));
	while (strncmp(line, "VmPin:", strlen("VmPin:")) != 0)
		CHECK(fgets(line, sizeof(line), status));
	fclose(status);
	CHECK_EQ(strtoul(line + strlen("VmPin:"), NULL, 10) * KIB, card_count("pinned_bytes"));
	CHECK_GE(card_count("pinned_bytes"), MEMORY_SIZE);
}

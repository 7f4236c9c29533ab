/* Collective operations among several RDM endpoints, and the AV sets that name their members. */
#include "harness.h"
#include <rdma/fi_collective.h>

enum { MOST = 5 };

struct team {
	size_t size;
	struct node *nodes[MOST];
	fi_addr_t addrs[MOST][MOST]; /* of each member, in each member's AV */
	struct fid_av_set *sets[MOST];
	struct fid_mc *groups[MOST];
};

#define EACH_RANK(team, rank) for (size_t rank = 0; rank < (team)->size; rank++)

static struct fid_av_set *set_open(struct node *node, struct fi_av_set_attr attr)
{
	struct fid_av_set *set;

	CHECK_OK(fi_av_set(node->av, &attr, &set, NULL));
	node_own(node, &set->fid);
	return set;
}

static struct fid_av_set *set_of(struct node *node, const fi_addr_t *members, size_t count)
{
	struct fid_av_set *set =
		set_open(node, (struct fi_av_set_attr){ .start_addr = FI_ADDR_NOTAVAIL,
							.end_addr = FI_ADDR_NOTAVAIL });

	for (size_t i = 0; i < count; i++)
		CHECK_OK(fi_av_set_insert(set, members[i]));
	return set;
}

static struct fid_mc *start_join(struct node *node, struct fid_av_set *set)
{
	struct fid_mc *group;
	fi_addr_t addr;

	CHECK_OK(fi_av_set_addr(set, &addr));
	CHECK_OK(fi_join_collective(node->ep, addr, set, 0, &group, node));
	return group;
}

/* Each member numbers the others differently in its AV. */
static void team_open_as(struct team *team, size_t size, const struct setup *setup)
{
	team->size = size;
	EACH_RANK (team, rank)
		team->nodes[rank] = node_open(setup);
	EACH_RANK (team, rank) {
		EACH_RANK (team, i) {
			size_t other = (rank + i) % size;
			struct address address = node_address(team->nodes[other]);

			team->addrs[rank][other] = node_dial(team->nodes[rank], &address);
		}
		team->sets[rank] = set_of(team->nodes[rank], team->addrs[rank], size);
	}
}

static void team_open(struct team *team, size_t size)
{
	team_open_as(team, size, &(struct setup){ .caps = FI_COLLECTIVE });
}

static void team_join(struct team *team)
{
	EACH_RANK (team, rank)
		team->groups[rank] = start_join(team->nodes[rank], team->sets[rank]);
	EACH_RANK (team, rank)
		CHECK_EQ(expect_event(team->nodes[rank], FI_JOIN_COMPLETE).fid,
			 &team->groups[rank]->fid);
}

static void team_leave(struct team *team)
{
	EACH_RANK (team, rank)
		CHECK_OK(fi_close(&team->groups[rank]->fid));
}

static void team_expect(struct team *team, void *context)
{
	EACH_RANK (team, rank)
		CHECK_HAS(expect_done(team->nodes[rank]->tx_cq, context).flags, FI_COLLECTIVE);
}

static void start_barrier(struct team *team, size_t rank)
{
	CHECK_OK(fi_barrier(team->nodes[rank]->ep, fi_mc_addr(team->groups[rank]), team));
}

static uint32_t element(size_t rank, size_t index)
{
	return (uint32_t)(index * 1000 + rank * rank + 1);
}

static void start_kind(struct team *team, size_t rank, enum fi_collective_op kind, size_t root_rank,
		       uint32_t *in, uint32_t *out, size_t count)
{
	struct fid_ep *ep = team->nodes[rank]->ep;
	fi_addr_t group = fi_mc_addr(team->groups[rank]), root = team->addrs[rank][root_rank];

	if (kind == FI_BROADCAST) {
		memcpy(out, in, count * sizeof(*in));
		CHECK_OK(fi_broadcast(ep, out, count, NULL, group, root, FI_UINT32, 0, team));
	} else if (kind == FI_ALLREDUCE) {
		CHECK_OK(fi_allreduce(ep, in, count, NULL, out, NULL, group, FI_UINT32, FI_SUM, 0,
				      team));
	} else if (kind == FI_REDUCE) {
		CHECK_OK(fi_reduce(ep, in, count, NULL, out, NULL, group, root, FI_UINT32, FI_SUM,
				   0, team));
	} else if (kind == FI_ALLGATHER) {
		CHECK_OK(fi_allgather(ep, in, count, NULL, out, NULL, group, FI_UINT32, 0, team));
	} else if (kind == FI_SCATTER) {
		CHECK_OK(fi_scatter(ep, in, count, NULL, out, NULL, group, root, FI_UINT32, 0,
				    team));
	} else {
		CHECK_OK(
			fi_gather(ep, in, count, NULL, out, NULL, group, root, FI_UINT32, 0, team));
	}
}

static uint32_t expected(const struct team *team, size_t rank, enum fi_collective_op kind,
			 size_t root, size_t count, size_t i)
{
	uint32_t sum = 0;

	if ((kind == FI_REDUCE || kind == FI_GATHER) && rank != root)
		return 0;
	if (kind == FI_ALLGATHER || kind == FI_GATHER)
		return element(i / count, i % count);
	if (i >= count)
		return 0;
	if (kind == FI_BROADCAST || kind == FI_SCATTER)
		return element(root, kind == FI_SCATTER ? rank * count + i : i);
	EACH_RANK (team, other)
		sum += element(other, i);
	return sum;
}

static void run_kind(struct team *team, enum fi_collective_op kind, size_t root, size_t count)
{
	size_t total = count * team->size;
	uint32_t *in = calloc(2 * total * team->size, sizeof(*in)), *out;

	CHECK(in);
	out = in + total * team->size;
	test_note("kind %d, %zu members, %zu elements", (int)kind, team->size, count);
	EACH_RANK (team, rank) {
		for (size_t i = 0; i < total; i++)
			in[rank * total + i] = element(rank, i);
		start_kind(team, rank, kind, root, in + rank * total, out + rank * total, count);
	}
	team_expect(team, team);
	EACH_RANK (team, rank)
		for (size_t i = 0; i < total; i++)
			CHECK_EQ(out[rank * total + i], expected(team, rank, kind, root, count, i));
	free(in);
}

TEST(every_operation_gives_the_right_data)
{
	static const enum fi_collective_op kinds[] = { FI_BROADCAST, FI_ALLREDUCE, FI_REDUCE,
						       FI_ALLGATHER, FI_SCATTER,   FI_GATHER };
	static const size_t sizes[] = { 1, MOST };

	for (size_t s = 0; s < COUNT_OF(sizes); s++) {
		struct team team;

		team_open(&team, sizes[s]);
		team_join(&team);
		for (size_t k = 0; k < COUNT_OF(kinds); k++) {
			run_kind(&team, kinds[k], k % team.size, 3);
			run_kind(&team, kinds[k], team.size - 1, 20000);
		}
		team_leave(&team);
	}
}

static struct fid_cntr *remote_writes; /* of the node opened last */

static void count_remote_writes(struct node *node)
{
	remote_writes = node_add_cntr(node);
	CHECK_OK(fi_ep_bind(node->ep, &remote_writes->fid, FI_REMOTE_WRITE));
}

TEST(barrier_waits_for_the_last_and_shows_nothing_else)
{
	struct setup setup = { .caps = FI_COLLECTIVE | FI_RMA | FI_RMA_EVENT,
			       .before_enable = count_remote_writes };
	struct team team;
	struct buffer *any;

	team_open_as(&team, 3, &setup);
	any = buffer_new(team.nodes[0], 64);
	POST(fi_trecv(team.nodes[0]->ep, any->data, any->len, NULL, FI_ADDR_UNSPEC, 0, ~0ULL, any));
	post_recv(team.nodes[0], any);
	team_join(&team);
	start_barrier(&team, 0);
	start_barrier(&team, 1);
	/* Long enough for the others to ask whether the last one is alive. */
	team.nodes[2]->paused = true;
	progress_for(1.5);
	team.nodes[2]->paused = false;
	expect_quiet(team.nodes[0]->tx_cq);
	expect_quiet(team.nodes[1]->tx_cq);
	start_barrier(&team, 2);
	team_expect(&team, &team);
	expect_quiet(team.nodes[0]->rx_cq);
	CHECK_EQ(fi_cntr_read(remote_writes), 0);
	team_leave(&team);
}

TEST(groups_of_the_same_members_stay_apart)
{
	struct team first, second;
	int64_t values[2][2] = { { 1, 20 }, { 300, 4000 } };

	team_open(&first, 2);
	team_join(&first);
	second = first;
	team_join(&second);
	EACH_RANK (&first, rank) {
		for (size_t i = 0; i < 2; i++) {
			size_t which = i ^ rank;
			fi_addr_t group = fi_mc_addr((which ? &second : &first)->groups[rank]);

			CHECK_OK(fi_allreduce(first.nodes[rank]->ep, &values[which][rank], 1, NULL,
					      &values[which][rank], NULL, group, FI_INT64, FI_SUM,
					      0, NULL));
		}
	}
	EACH_RANK (&first, rank) {
		expect_many(first.nodes[rank]->tx_cq, 2);
		CHECK_EQ(values[0][rank], 21);
		CHECK_EQ(values[1][rank], 4300);
	}
	team_leave(&first);
	team_leave(&second);
}

TEST(join_ends_with_only_the_event_queue_read)
{
	struct team team;

	team_open(&team, 2);
	EACH_RANK (&team, rank)
		team.nodes[rank]->paused = true;
	team_join(&team);
	team_leave(&team);
}

TEST(lost_member_fails_everyone_else, .env = "FI_WEFT_PEER_TIMEOUT=3")
{
	struct team team;
	uint32_t data[MOST] = { 0 };

	team_open(&team, MOST);
	team_join(&team);
	team.size--;
	CHECK_OK(fi_close(&team.groups[team.size]->fid));
	node_close(team.nodes[team.size]);
	/* Nobody sends to a broadcast's root, and some hear from it only through others. */
	EACH_RANK (&team, rank)
		CHECK_OK(fi_broadcast(team.nodes[rank]->ep, &data[rank], 1, NULL,
				      fi_mc_addr(team.groups[rank]), team.addrs[rank][team.size],
				      FI_UINT32, 0, &team));
	EACH_RANK (&team, rank) {
		struct entry entry = next_entry(team.nodes[rank]->tx_cq);

		CHECK_NE(entry.err, 0);
		CHECK_EQ(entry.context, &team);
		expect_quiet(team.nodes[rank]->tx_cq);
	}
	team_leave(&team);
}

TEST(unequal_counts_are_errors)
{
	struct team team;
	uint32_t data[2][2] = { { 0 } };

	team_open(&team, 2);
	team_join(&team);
	EACH_RANK (&team, rank)
		start_kind(&team, rank, FI_ALLREDUCE, 0, data[rank], data[rank], rank + 1);
	expect_error(team.nodes[0]->tx_cq, &team, FI_ETRUNC);
	expect_error(team.nodes[1]->tx_cq, &team, FI_EINVAL);
	run_kind(&team, FI_ALLREDUCE, 0, 2);
	team_leave(&team);
}

TEST(queued_operation_can_be_cancelled_as_if_never_made)
{
	struct team team;
	int cancelled;

	team_open(&team, 2);
	team_join(&team);
	start_barrier(&team, 0);
	CHECK_OK(fi_barrier(team.nodes[0]->ep, fi_mc_addr(team.groups[0]), &cancelled));
	CHECK_OK(fi_cancel(&team.nodes[0]->ep->fid, &cancelled));
	expect_error(team.nodes[0]->tx_cq, &cancelled, FI_ECANCELED);
	start_barrier(&team, 1);
	team_expect(&team, &team);
	run_kind(&team, FI_ALLREDUCE, 0, 2);
	team_leave(&team);
}

TEST(unfinished_join_can_be_closed)
{
	struct team team;
	struct fid_mc *group;

	team_open(&team, 2);
	group = start_join(team.nodes[0], team.sets[0]);
	progress_for(0.2);
	CHECK_ERR(fi_close(&team.nodes[0]->ep->fid), FI_EBUSY);
	CHECK_OK(fi_close(&group->fid));
}

TEST(set_algebra_decides_members_and_order)
{
	struct team team;
	uint32_t ranks[MOST], gathered[MOST][MOST] = { { 0 } };

	team_open(&team, 4);
	EACH_RANK (&team, rank) {
		struct node *node = team.nodes[rank];
		const fi_addr_t *addrs = team.addrs[rank];
		struct fid_av_set *set = set_of(node, &addrs[3], 1);
		struct fid_av_set *all =
			set_open(node, (struct fi_av_set_attr){ .flags = FI_UNIVERSE });

		CHECK_OK(fi_av_set_union(set, team.sets[rank])); /* 3 0 1 2 */
		CHECK_OK(fi_av_set_diff(set, set_of(node, &addrs[0], 1))); /* 3 1 2 */
		CHECK_OK(fi_av_set_remove(all, addrs[2]));
		CHECK_OK(fi_av_set_intersect(set, all)); /* 3 1 */
		CHECK_ERR(fi_av_set_insert(set, addrs[1]), FI_EINVAL);
		CHECK_ERR(fi_av_set_remove(set, addrs[0]), FI_EINVAL);
		team.sets[rank] = set;
	}
	team_join(&team);
	EACH_RANK (&team, rank) {
		ranks[rank] = (uint32_t)rank;
		CHECK_EQ(fi_allgather(team.nodes[rank]->ep, &ranks[rank], 1, NULL, gathered[rank],
				      NULL, fi_mc_addr(team.groups[rank]), FI_UINT32, 0, &team),
			 rank % 2 ? 0 : -FI_EINVAL);
	}
	for (size_t rank = 1; rank < team.size; rank += 2) {
		expect_done(team.nodes[rank]->tx_cq, &team);
		CHECK_EQ(gathered[rank][0], 3);
		CHECK_EQ(gathered[rank][1], 1);
	}
	team_leave(&team);
}

TEST(query_and_calls_refuse_the_same)
{
	struct fi_collective_attr attr = { .op = FI_SUM, .datatype = FI_DOUBLE };
	struct team team;
	struct node *node;
	fi_addr_t group;
	double data = 0;

	team_open(&team, 1);
	team_join(&team);
	node = team.nodes[0];
	group = fi_mc_addr(team.groups[0]);
	CHECK_OK(fi_query_collective(node->domain, FI_ALLREDUCE, &attr, 0));
	CHECK_EQ(attr.datatype_attr.size, sizeof(double));
	CHECK_ERR(fi_allreduce(node->ep, &data, attr.datatype_attr.count + 1, NULL, &data, NULL,
			       group, FI_DOUBLE, FI_SUM, 0, NULL),
		  FI_EMSGSIZE);
	CHECK_ERR(fi_query_collective(node->domain, FI_REDUCE, &attr, FI_SCATTER), FI_EOPNOTSUPP);
	attr.op = FI_BOR;
	CHECK_ERR(fi_query_collective(node->domain, FI_ALLREDUCE, &attr, 0), FI_EOPNOTSUPP);
	CHECK_ERR(fi_allreduce(node->ep, &data, 1, NULL, &data, NULL, group, FI_DOUBLE, FI_BOR, 0,
			       NULL),
		  FI_EOPNOTSUPP);
	CHECK_ERR(fi_query_collective(node->domain, FI_ALLTOALL, &attr, 0), FI_EOPNOTSUPP);
	CHECK_ERR(fi_alltoall(node->ep, &data, 1, NULL, &data, NULL, group, FI_DOUBLE, 0, NULL),
		  FI_EOPNOTSUPP);
	CHECK_ERR(fi_broadcast(node->ep, &data, 1, NULL, group, 99, FI_DOUBLE, 0, NULL), FI_EINVAL);
	CHECK_ERR(
		fi_broadcast(node->ep, NULL, 1, NULL, group, team.addrs[0][0], FI_DOUBLE, 0, NULL),
		FI_EINVAL);
	team_leave(&team);
	CHECK_ERR(fi_barrier(node->ep, group, NULL), FI_EINVAL);
}

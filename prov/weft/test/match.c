/* Checks matching against a model that keeps receives and messages in two plain arrays. */
#include "proto/match.h"
#include "unit.h"
#include <stdlib.h>
#include <string.h>

enum { MOST = 2048, SOURCES = 4 };

struct model {
	struct weft_match match;
	struct weft_posted *receives[MOST];
	struct weft_queued *messages[MOST];
	size_t receive_count, message_count;
	fi_addr_t sources[SOURCES];
	uint64_t seed, tags;
	unsigned masked_percent, directed_percent;
	bool many_masks;
};

static bool fits(const struct weft_posted *receive, uint64_t tag, fi_addr_t source)
{
	return (receive->tag | receive->ignore) == (tag | receive->ignore) &&
	       (receive->source == FI_ADDR_UNSPEC || receive->source == source);
}

static uint64_t draw(struct model *model, uint64_t bound)
{
	return unit_random(&model->seed, bound);
}

static uint64_t draw_tag(struct model *model)
{
	uint64_t high = draw(model, 4);

	return high << 62 | draw(model, model->tags);
}

/* Half of the models have more masks than the matcher tracks. */
static uint64_t draw_mask(struct model *model)
{
	static const uint64_t masks[] = { 1ULL << 63, 3ULL << 62, 1, 6, 0x30, 0xffff, UINT64_MAX };

	return model->many_masks ? draw(model, 64) : masks[draw(model, weft_count(masks))];
}

static void remove_receive(struct model *model, size_t i)
{
	weft_match_unpost(&model->match, model->receives[i]);
	free(model->receives[i]);
	memmove(&model->receives[i], &model->receives[i + 1],
		(--model->receive_count - i) * sizeof(void *));
}

static void remove_message(struct model *model, size_t i)
{
	weft_match_unqueue(&model->match, model->messages[i]);
	free(model->messages[i]);
	memmove(&model->messages[i], &model->messages[i + 1],
		(--model->message_count - i) * sizeof(void *));
}

static void receive(struct model *model)
{
	struct weft_posted posted = { .tag = draw_tag(model), .source = FI_ADDR_UNSPEC };
	struct weft_queued *found;

	if (draw(model, 100) < model->masked_percent)
		posted.ignore = draw_mask(model);
	if (draw(model, 100) < model->directed_percent)
		posted.source = draw(model, SOURCES);
	found = weft_match_find_queued(&model->match, posted.tag, posted.ignore, posted.source);
	for (size_t i = 0; i < model->message_count; i++) {
		if (fits(&posted, model->messages[i]->tag, *model->messages[i]->source)) {
			assert_ptr_equal(found, model->messages[i]);
			remove_message(model, i);
			return;
		}
	}
	assert_null(found);
	if (model->receive_count < MOST) {
		struct weft_posted *copy = malloc(sizeof(*copy));

		*copy = posted;
		model->receives[model->receive_count++] = copy;
		if (!weft_match_try_post(&model->match, copy))
			weft_match_post(&model->match, copy);
	}
}

static void arrive(struct model *model)
{
	uint64_t tag = draw_tag(model);
	const fi_addr_t *source = &model->sources[draw(model, SOURCES)];
	struct weft_posted *found = weft_match_find_posted(&model->match, tag, *source);

	for (size_t i = 0; i < model->receive_count; i++) {
		if (fits(model->receives[i], tag, *source)) {
			assert_ptr_equal(found, model->receives[i]);
			remove_receive(model, i);
			return;
		}
	}
	assert_null(found);
	if (model->message_count < MOST) {
		struct weft_queued *queued = malloc(sizeof(*queued));

		*queued = (struct weft_queued){ .tag = tag, .source = source };
		model->messages[model->message_count++] = queued;
		weft_match_queue(&model->match, queued);
	}
}

static void cancel(struct model *model)
{
	if (model->receive_count)
		remove_receive(model, draw(model, model->receive_count));
}

/* A sender is inserted, removed, or given the index that another has too. */
static void rename_source(struct model *model)
{
	fi_addr_t *source = &model->sources[draw(model, SOURCES)];

	*source = draw(model, 3) ? draw(model, SOURCES) : FI_ADDR_NOTAVAIL;
	for (size_t i = 0; i < model->message_count; i++)
		if (model->messages[i]->source == source)
			weft_match_resort(&model->match, model->messages[i]);
}

static void remove_all_receives(struct model *model)
{
	struct weft_list all;

	weft_match_gather(&model->match, &all);
	while (model->receive_count) {
		assert_ptr_equal(all.next, &model->receives[0]->link);
		remove_receive(model, 0);
	}
	assert_true(weft_list_empty(&all));
}

static void agrees_with_the_model(void **state)
{
	static const unsigned percents[] = { 0, 1, 30, 100 };
	static struct model model;

	for (uint64_t seed = 0; seed < 96; seed++) {
		model = (struct model){
			.seed = seed,
			.tags = 1ULL << (seed / 16 % 3 * 5),
			.many_masks = seed >= 48,
			.masked_percent = percents[seed % 4],
			.directed_percent = percents[seed / 4 % 4],
			.sources = { 0, 1, 2, FI_ADDR_NOTAVAIL },
		};
		weft_match_init(&model.match);
		for (unsigned step = 0; step < 6000; step++) {
			/* Receives and messages take turns to run ahead. */
			if (!draw(&model, 50))
				cancel(&model);
			else if (draw(&model, 10) < (step / 1000 % 2 ? 1 : 9))
				receive(&model);
			else
				arrive(&model);
			if (!draw(&model, 300))
				rename_source(&model);
		}
		remove_all_receives(&model);
		while (model.message_count)
			remove_message(&model, model.message_count - 1);
		weft_match_destroy(&model.match);
	}
}

static size_t longest_list(const struct weft_buckets *buckets)
{
	size_t longest = 0;

	for (size_t i = 0; i < buckets->count; i++) {
		const struct weft_list *list = &buckets->lists[i];
		size_t length = 0;

		for (const struct weft_list *at = list->next; at != list; at = at->next)
			length++;
		longest = weft_max(longest, length);
	}
	return longest;
}

/* Laid out as MPI libraries do: protocol bits, a communicator, and the user's tag. */
#define PROTOCOL_BITS (3ULL << 60)
#define ANY_TAG (PROTOCOL_BITS | UINT32_MAX)

static void receives_with_any_of_a_few_masks_are_spread_over_the_hash(void **state)
{
	static const uint64_t masks[] = { PROTOCOL_BITS, ANY_TAG, 0 };
	static struct weft_posted receives[3000];
	struct weft_match match;

	for (unsigned shift = 32; shift <= 48; shift += 8) {
		weft_match_init(&match);
		for (size_t i = 0; i < weft_count(receives); i++) {
			receives[i] = (struct weft_posted){ .tag = i / 10 << shift,
							    .ignore = masks[i % 3],
							    .source = i % 10 };
			weft_match_post(&match, &receives[i]);
		}
		assert_int_equal(match.unhashed_count, 0);
		assert_in_range(longest_list(&match.posted), 1, 8);
		weft_match_destroy(&match);
	}
}

static void the_commonest_mask_gets_the_inline_post(void **state)
{
	struct weft_posted standing = { .ignore = ANY_TAG }, usual = { .ignore = PROTOCOL_BITS };
	struct weft_match match;

	weft_match_init(&match);
	weft_match_post(&match, &standing);
	for (int i = 0; i < 100; i++) {
		weft_match_post(&match, &usual);
		weft_match_unpost(&match, &usual);
	}
	assert_true(weft_match_try_post(&match, &usual));
	assert_ptr_equal(weft_match_find_posted(&match, 0, 0), &standing);
	weft_match_destroy(&match);
}

/* How many messages a search that finds nothing goes through. */
static size_t steps_to_miss(struct weft_match *match, uint64_t tag, uint64_t ignore,
			    fi_addr_t source)
{
	const struct weft_index *index = match->indexes;
	const struct weft_list *list;
	size_t steps = 0;

	assert_null(weft_match_find_queued(match, tag, ignore, source));
	while (index->used_at != match->searches)
		index++;
	list = weft_match_bucket(&index->buckets, tag, ignore, source);
	for (const struct weft_list *at = list->next; at != list; at = at->next)
		steps++;
	return steps;
}

static void no_form_of_receive_walks_the_messages_that_it_does_not_match(void **state)
{
	static struct weft_queued messages[10000];
	struct weft_posted posted = { .ignore = PROTOCOL_BITS };
	const uint64_t other_communicator = 1ULL << 32;
	const fi_addr_t source = 0;
	struct weft_match match;

	weft_match_init(&match);
	weft_match_post(&match, &posted);
	for (size_t i = 0; i < weft_count(messages); i++) {
		messages[i] = (struct weft_queued){ .tag = 5, .source = &source };
		weft_match_queue(&match, &messages[i]);
	}
	for (int round = 0; round < 2; round++) {
		assert_int_equal(steps_to_miss(&match, 5, PROTOCOL_BITS, 1), 0);
		assert_int_equal(steps_to_miss(&match, 6, PROTOCOL_BITS, FI_ADDR_UNSPEC), 0);
		assert_int_equal(steps_to_miss(&match, 0, ANY_TAG, 1), 0);
		assert_int_equal(steps_to_miss(&match, other_communicator, ANY_TAG, FI_ADDR_UNSPEC),
				 0);
		assert_int_equal(steps_to_miss(&match, 5, 0, 1), 0);
		/* Each form, and the order of arrival, keeps an index: none is built twice. */
		assert_int_equal(match.live_indexes, WEFT_MATCH_INDEXES);
	}
	weft_match_destroy(&match);
}

static void a_large_table_of_messages_is_freed_when_it_empties(void **state)
{
	static struct weft_queued messages[10000];
	const struct weft_buckets *buckets;
	const fi_addr_t source = 0;
	struct weft_match match;

	weft_match_init(&match);
	for (size_t i = 0; i < weft_count(messages); i++) {
		messages[i] = (struct weft_queued){ .tag = i, .source = &source };
		weft_match_queue(&match, &messages[i]);
	}
	buckets = &match.main_index->buckets;
	assert_in_range(longest_list(buckets), 1, 8);
	for (size_t i = 0; i < weft_count(messages); i++) {
		assert_ptr_equal(weft_match_find_queued(&match, i, 0, source), &messages[i]);
		weft_match_unqueue(&match, &messages[i]);
	}
	assert_ptr_equal(buckets->lists, buckets->first_lists);
	weft_match_destroy(&match);
}

UNIT_MAIN(cmocka_unit_test(agrees_with_the_model),
	  cmocka_unit_test(receives_with_any_of_a_few_masks_are_spread_over_the_hash),
	  cmocka_unit_test(the_commonest_mask_gets_the_inline_post),
	  cmocka_unit_test(no_form_of_receive_walks_the_messages_that_it_does_not_match),
	  cmocka_unit_test(a_large_table_of_messages_is_freed_when_it_empties))

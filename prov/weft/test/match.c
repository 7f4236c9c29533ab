/* Checks matching against a model that keeps receives and messages in two plain arrays. */
#include "proto/match.h"
#include "unit.h"
#include <stdlib.h>
#include <string.h>

enum { MOST = 2048, SOURCES = 4 };

struct model {
	struct weft_match match;
	struct weft_wanted *receives[MOST];
	struct weft_waiting *messages[MOST];
	size_t receive_count, message_count;
	fi_addr_t sources[SOURCES];
	uint64_t seed, tags;
	unsigned masked_percent, directed_percent;
};

static bool fits(const struct weft_wanted *receive, uint64_t tag, fi_addr_t source)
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
	static const uint64_t masks[] = { 1ULL << 63, 3ULL << 62, 1, 6, 0x30, 0xffff, UINT64_MAX };
	struct weft_wanted wanted = { .tag = draw_tag(model), .source = FI_ADDR_UNSPEC };
	struct weft_waiting *found;

	if (draw(model, 100) < model->masked_percent)
		wanted.ignore = masks[draw(model, weft_count(masks))];
	if (draw(model, 100) < model->directed_percent)
		wanted.source = draw(model, SOURCES);
	found = weft_match_find_waiting(&model->match, wanted.tag, wanted.ignore, wanted.source);
	for (size_t i = 0; i < model->message_count; i++) {
		if (fits(&wanted, model->messages[i]->tag, *model->messages[i]->source)) {
			assert_ptr_equal(found, model->messages[i]);
			remove_message(model, i);
			return;
		}
	}
	assert_null(found);
	if (model->receive_count < MOST) {
		struct weft_wanted *copy = malloc(sizeof(*copy));

		*copy = wanted;
		model->receives[model->receive_count++] = copy;
		weft_match_post(&model->match, copy);
	}
}

static void arrive(struct model *model)
{
	uint64_t tag = draw_tag(model);
	const fi_addr_t *source = &model->sources[draw(model, SOURCES)];
	struct weft_wanted *found = weft_match_find_wanted(&model->match, tag, *source);

	for (size_t i = 0; i < model->receive_count; i++) {
		if (fits(model->receives[i], tag, *source)) {
			assert_ptr_equal(found, model->receives[i]);
			remove_receive(model, i);
			return;
		}
	}
	assert_null(found);
	if (model->message_count < MOST) {
		struct weft_waiting *waiting = malloc(sizeof(*waiting));

		*waiting = (struct weft_waiting){ .tag = tag, .source = source };
		model->messages[model->message_count++] = waiting;
		weft_match_queue(&model->match, waiting);
	}
}

static bool has_residue(const struct weft_wanted *wanted, void *residue)
{
	return wanted->tag % 7 == *(uint64_t *)residue;
}

static void cancel(struct model *model)
{
	uint64_t residue = draw(model, 7);
	struct weft_wanted *found = weft_match_search(&model->match, has_residue, &residue);

	for (size_t i = 0; i < model->receive_count; i++) {
		if (has_residue(model->receives[i], &residue)) {
			assert_ptr_equal(found, model->receives[i]);
			remove_receive(model, i);
			return;
		}
	}
	assert_null(found);
}

static void agrees_with_the_model(void **state)
{
	static const unsigned percents[] = { 0, 1, 30, 100 };
	static struct model model;

	for (uint64_t seed = 0; seed < 48; seed++) {
		model = (struct model){
			.seed = seed,
			.tags = 1ULL << (seed / 16 * 5),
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
			if (step == 4000)
				model.sources[3] = 3;
		}
		while (model.receive_count)
			remove_receive(&model, model.receive_count - 1);
		while (model.message_count)
			remove_message(&model, model.message_count - 1);
		weft_match_destroy(&model.match);
	}
}

static size_t longest_list(const struct weft_buckets *buckets)
{
	size_t longest = 0;

	for (size_t i = 0; i <= buckets->mask; i++) {
		const struct weft_list *list = &buckets->lists[i];
		size_t length = 0;

		for (const struct weft_list *at = list->next; at != list; at = at->next)
			length++;
		longest = weft_max(longest, length);
	}
	return longest;
}

static void receives_that_ignore_protocol_bits_are_spread_over_the_hash(void **state)
{
	static struct weft_wanted receives[1000];
	struct weft_match match;

	for (unsigned shift = 0; shift <= 48; shift += 8) {
		weft_match_init(&match);
		for (size_t i = 0; i < weft_count(receives); i++) {
			receives[i] = (struct weft_wanted){ .tag = i / 10 << shift,
							    .ignore = 3ULL << 60,
							    .source = i % 10 };
			weft_match_post(&match, &receives[i]);
		}
		assert_int_equal(match.listed, 0);
		assert_true(match.hashed.mask + 1 >= 2 * weft_count(receives));
		assert_in_range(longest_list(&match.hashed), 1, 8);
		weft_match_destroy(&match);
	}
}

static void a_large_table_of_messages_is_freed_when_it_empties(void **state)
{
	static struct weft_waiting messages[10000];
	const fi_addr_t source = 0;
	struct weft_match match;

	weft_match_init(&match);
	for (size_t i = 0; i < weft_count(messages); i++) {
		messages[i] = (struct weft_waiting){ .tag = i, .source = &source };
		weft_match_queue(&match, &messages[i]);
	}
	assert_in_range(longest_list(&match.waiting), 1, 8);
	for (size_t i = 0; i < weft_count(messages); i++) {
		assert_ptr_equal(weft_match_find_waiting(&match, i, 0, source), &messages[i]);
		weft_match_unqueue(&match, &messages[i]);
	}
	assert_ptr_equal(match.waiting.lists, match.waiting.first_lists);
	weft_match_destroy(&match);
}

UNIT_MAIN(cmocka_unit_test(agrees_with_the_model),
	  cmocka_unit_test(receives_that_ignore_protocol_bits_are_spread_over_the_hash),
	  cmocka_unit_test(a_large_table_of_messages_is_freed_when_it_empties))

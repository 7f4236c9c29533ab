/* Draws each run's main figure against message size, on logarithmic axes. */
#include "plot.h"

#include "curve.h"
#include "fail.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	WIDTH = 800,
	LEFT = 80,
	RIGHT = 770,
	TOP = 40,
	BOTTOM = 400,
	LEGEND = 465,
	LEGEND_STEP = 20,
	LABEL_LEFT = LEFT + 38,
	LABEL_BYTE_WIDTH = 8 /* ample: a character that is wider has several bytes */
};
enum { MOST_SIZE_LABELS = 12 };

static const struct {
	const char *title;
	double unit;
} figures[] = {
	[TEST_LATENCY] = { "Median latency (&#181;s); lower is better", 1 },
	[TEST_BANDWIDTH] = { "Average bandwidth (MB/s); higher is better", 1e6 },
	[TEST_RATE] = { "Messages a second; higher is better", 1 },
};

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[] = { "#0072b2", "#d55e00", "#009e73", "#cc79a7",
				       "#e69f00", "#56b4e9", "#000000" };
static const char *const dashes[] = { "none", "8 4", "2 3" };

/* Sizes run from 2^low to 2^high, and values from 10^low to 10^high. */
struct chart {
	FILE *out;
	double unit;
	struct range {
		int low, high;
	} x, y;
};

static void widen(struct range *range, double exponent)
{
	if (floor(exponent) < range->low)
		range->low = (int)floor(exponent);
	if (ceil(exponent) > range->high)
		range->high = (int)ceil(exponent);
}

static void fit(struct chart *chart, const struct curve *curves, int count)
{
	chart->x = chart->y = (struct range){ 1000, -1000 };
	for (int i = 0; i < count; i++) {
		for (size_t j = 0; j < curves[i].count; j++) {
			widen(&chart->x, log2(curves[i].points[j].size));
			widen(&chart->y, log10(curves[i].points[j].value / chart->unit));
		}
	}
	if (chart->x.low == chart->x.high) {
		chart->x.low -= chart->x.low > 0;
		chart->x.high++;
	}
	chart->y.high += chart->y.low == chart->y.high;
}

static double x_of(const struct chart *chart, double size)
{
	return LEFT + (RIGHT - LEFT) * (log2(size) - chart->x.low) / (chart->x.high - chart->x.low);
}

static double y_of(const struct chart *chart, double value)
{
	return BOTTOM -
	       (BOTTOM - TOP) * (log10(value) - chart->y.low) / (chart->y.high - chart->y.low);
}

static void draw_size_axis(const struct chart *chart)
{
	static const char suffixes[] = " KMGTP";
	int step = (chart->x.high - chart->x.low) / MOST_SIZE_LABELS + 1;

	for (int power = chart->x.low; power <= chart->x.high; power += step) {
		double x = x_of(chart, ldexp(1, power));

		fprintf(chart->out, "<path d='M%.1f %dV%d' stroke='#ddd'/>\n", x, TOP, BOTTOM);
		fprintf(chart->out, "<text x='%.1f' y='%d' text-anchor='middle'>%d%.*s</text>\n", x,
			BOTTOM + 18, 1 << power % 10, power < 10 ? 0 : 1, suffixes + power / 10);
	}
	fprintf(chart->out,
		"<text x='%d' y='%d' text-anchor='middle'>Message size (bytes)</text>\n",
		(LEFT + RIGHT) / 2, BOTTOM + 40);
}

static void draw_value_axis(const struct chart *chart)
{
	static const int marks[] = { 1, 2, 5 };
	int per_decade = chart->y.high - chart->y.low <= 4 ? 3 : 1;

	for (int i = 0; i <= (chart->y.high - chart->y.low) * per_decade; i++) {
		int decade = chart->y.low + i / per_decade;
		double value = marks[i % per_decade] * pow(10, decade), y = y_of(chart, value);

		fprintf(chart->out, "<path d='M%d %.1fH%d' stroke='#ddd'/>\n", LEFT, y, RIGHT);
		fprintf(chart->out, "<text x='%d' y='%.1f' text-anchor='end'>%.9g</text>\n",
			LEFT - 8, y + 4, value);
	}
}

static void print_escaped(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
}

static void draw_curve(const struct chart *chart, const struct curve *curve, int index)
{
	int colour_count = sizeof(colours) / sizeof(*colours), y = LEGEND + index * LEGEND_STEP;
	const char *colour = colours[index % colour_count];
	FILE *out = chart->out;

	fprintf(out, "<g stroke='%s' fill='%s' stroke-width='2' stroke-dasharray='%s'>\n", colour,
		colour, dashes[index / colour_count % 3]);
	fputs("<polyline fill='none' points='", out);
	for (size_t i = 0; i < curve->count; i++)
		fprintf(out, "%.1f,%.1f ", x_of(chart, curve->points[i].size),
			y_of(chart, curve->points[i].value / chart->unit));
	fputs("'/>\n", out);
	for (size_t i = 0; i < curve->count; i++) {
		double size = curve->points[i].size, value = curve->points[i].value / chart->unit;

		fprintf(out,
			"<circle cx='%.1f' cy='%.1f' r='3' stroke='none'>"
			"<title>%.0f bytes: %g</title></circle>\n",
			x_of(chart, size), y_of(chart, value), size, value);
	}
	fprintf(out, "<path d='M%d %dh30'/>\n</g>\n<text x='%d' y='%d' xml:space='preserve'>", LEFT,
		y, LABEL_LEFT, y + 4);
	print_escaped(out, curve->label);
	fputs("</text>\n", out);
}

static void draw(FILE *out, const struct curve *curves, int count)
{
	struct chart chart = { .out = out, .unit = figures[curves->test].unit };
	int width = WIDTH, height = LEGEND + count * LEGEND_STEP;

	for (int i = 0; i < count; i++)
		width = MAX(width, LABEL_LEFT + LABEL_BYTE_WIDTH * (int)strlen(curves[i].label));
	fit(&chart, curves, count);
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"viewBox='0 0 %d %d' font-family='sans-serif' font-size='13'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n"
		"<text x='%d' y='24' font-size='16'>%s</text>\n",
		width, height, width, height, LEFT, figures[curves->test].title);
	draw_size_axis(&chart);
	draw_value_axis(&chart);
	for (int i = 0; i < count; i++)
		draw_curve(&chart, &curves[i], i);
	fputs("</svg>\n", out);
}

/* A run goes by its file's name, with the folder only if that tells it from another. */
static const char *name_of(char **paths, int count, int index)
{
	for (int i = 0; i < count; i++)
		if (i != index && !strcmp(basename(paths[i]), basename(paths[index])))
			return paths[index];
	return basename(paths[index]);
}

int plot_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL, 0, NULL, 0 },
	};
	const char *path = NULL;
	struct curve *curves;
	int option, count;
	FILE *out;

	while ((option = getopt_long(argc, argv, ":o:h", options, NULL)) >= 0) {
		if (option == 'h') {
			options_print_help();
			return 0;
		}
		if (option != 'o')
			fail_option(option, argv);
		path = optarg;
	}
	argv += optind;
	count = argc - optind;
	if (!count)
		fail_usage("plot needs at least one file saved with --json");
	curves = must_allocate(count, sizeof(*curves));
	for (int i = 0; i < count; i++) {
		curve_read(&curves[i], argv[i], name_of(argv, count, i));
		if (curves[i].test != curves[0].test)
			fail("%s and %s hold different tests; plot them apart", argv[0], argv[i]);
	}
	out = path ? fopen(path, "w") : stdout;
	if (out)
		draw(out, curves, count);
	if (!out || ferror(out) || fclose(out))
		fail("cannot write %s: %s", path ? path : "the plot", strerror(errno));
	for (int i = 0; i < count; i++)
		curve_free(&curves[i]);
	free(curves);
	return 0;
}

/* The usual spellings of a setting's value. */
#include "base/spelling.h"
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ",; "
#define DIGITS "0123456789"

enum { MS_PER_SECOND = 1000, FINEST_FRACTION = 1000000 };

struct unit {
	const char *spellings;
	uint64_t factor;
};

/* The first unit of each table is that of a bare number. */
static const struct unit size_units[] = {
	{ "b,byte,bytes", 1 },
	{ "k,ki,kb,kib,kbyte,kbytes,kilobyte,kilobytes", 1ULL << 10 },
	{ "m,mi,mb,mib,mbyte,mbytes,megabyte,megabytes", 1ULL << 20 },
	{ "g,gi,gb,gib,gbyte,gbytes,gigabyte,gigabytes", 1ULL << 30 },
	{ "t,ti,tb,tib,tbyte,tbytes,terabyte,terabytes", 1ULL << 40 },
	{ NULL, 0 },
};

static const struct unit millisecond_units[] = {
	{ "s,sec,secs,second,seconds", MS_PER_SECOND },
	{ "ms,msec,msecs,millisecond,milliseconds", 1 },
	{ "m,min,mins,minute,minutes", 60ULL * MS_PER_SECOND },
	{ "h,hr,hrs,hour,hours", 3600ULL * MS_PER_SECOND },
	{ "d,day,days", 86400ULL * MS_PER_SECOND },
	{ NULL, 0 },
};

/* The length of the space or quote that `text` starts with, or 0. */
static size_t padding_at(const char *text)
{
	/* No-break, thin and zero-width spaces, a byte-order mark, and curly quotes, in UTF-8. */
	static const char *const pasted[] = { u8"\u00a0", u8"\u202f", u8"\u2009",
					      u8"\u200b", u8"\ufeff", u8"\u2018",
					      u8"\u2019", u8"\u201c", u8"\u201d" };

	if (strchr(" \t\r\n\v\f\"'", *text))
		return 1;
	for (size_t i = 0; i < weft_count(pasted); i++)
		if (!strncmp(text, pasted[i], strlen(pasted[i])))
			return strlen(pasted[i]);
	return 0;
}

void weft_spelling_tidy(char *text)
{
	char *out = text;
	bool gap = false;

	for (const char *in = text; *in;) {
		size_t padding = padding_at(in);

		if (padding) {
			in += padding;
			gap = out != text;
			continue;
		}
		if (gap)
			*out++ = ' ';
		gap = false;
		*out++ = *in++;
	}
	*out = '\0';
}

bool weft_spelling_lists(const char *list, const char *word)
{
	while (*(list += strspn(list, SEPARATORS))) {
		size_t len = strcspn(list, SEPARATORS);

		if (len == strlen(word) && !strncasecmp(list, word, len))
			return true;
		list += len;
	}
	return false;
}

/* A number as written: whole + numerator / denominator. */
struct number {
	uint64_t whole, numerator, denominator;
	bool comma_is_ambiguous; /* "1,024" is a little over 1 to some, and a thousand to others */
};

static bool starts_thousands(const char *text)
{
	return *text && strchr(",_ ", *text) && strspn(text + 1, DIGITS) == 3;
}

/* Returns what follows the number, or NULL if there is none or it overflows. */
static const char *read_number(const char *text, struct number *number)
{
	bool hex = !strncasecmp(text, "0x", 2), grouped;
	size_t digits = strspn(text, DIGITS);
	char *end;

	*number = (struct number){ .denominator = 1 };
	if (!digits && (*text != '.' || !isdigit((unsigned char)text[1])))
		return NULL;
	errno = 0;
	number->whole = strtoull(text, &end, hex ? 16 : 10);
	if (errno)
		return NULL;
	grouped = !hex && digits <= 3 && *text != '0' && starts_thousands(end);
	number->comma_is_ambiguous = grouped && *end == ',' && end[4] != ',' && end[4] != '.';
	for (text = end; grouped && starts_thousands(text); text += 4)
		if (__builtin_mul_overflow(number->whole, 1000, &number->whole) ||
		    __builtin_add_overflow(number->whole, strtoul(text + 1, NULL, 10),
					   &number->whole))
			return NULL;
	if (*text != '.' && (*text != ',' || !isdigit((unsigned char)text[1])))
		return text;
	for (text++; isdigit((unsigned char)*text); text++) {
		if (number->denominator == FINEST_FRACTION)
			continue;
		number->numerator = number->numerator * 10 + (uint64_t)(*text - '0');
		number->denominator *= 10;
	}
	return text;
}

static bool read_amount(const char *text, const struct unit *units, uint64_t *value)
{
	const struct unit *unit = units;
	struct number number;

	text = read_number(text + (*text == '+'), &number);
	if (!text)
		return false;
	text += *text == ' ';
	while (*text && unit->spellings && !weft_spelling_lists(unit->spellings, text))
		unit++;
	if (!unit->factor || (unit->factor == 1 && number.numerator) ||
	    (unit->factor > 1 && number.comma_is_ambiguous))
		return false;
	return !__builtin_mul_overflow(number.whole, unit->factor, value) &&
	       !__builtin_add_overflow(*value, number.numerator * unit->factor / number.denominator,
				       value);
}

bool weft_spelling_size(const char *text, uint64_t *value)
{
	return read_amount(text, size_units, value);
}

/* A part of a second is rounded to the nearest whole one, but never up from less than one. */
bool weft_spelling_seconds(const char *text, uint64_t *value)
{
	uint64_t ms;

	if (!read_amount(text, millisecond_units, &ms))
		return false;
	*value = ms / MS_PER_SECOND + (ms > MS_PER_SECOND && ms % MS_PER_SECOND >= 500);
	return true;
}

/* Reads hexadecimal digits, and then the character `after`. */
static bool take_hex(const char **text, unsigned long most, char after, unsigned long *value)
{
	char *end;

	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoul(*text, &end, 16);
	*text = end + 1;
	return *end == after && *value <= most;
}

bool weft_spelling_pci(const char *text, struct fi_pci_attr *pci)
{
	unsigned long domain = 0, bus, device, function;
	bool has_domain = strchr(text, ':') != strrchr(text, ':');

	if ((has_domain && !take_hex(&text, UINT16_MAX, ':', &domain)) ||
	    !take_hex(&text, UINT8_MAX, ':', &bus) || !take_hex(&text, 31, '.', &device) ||
	    !take_hex(&text, 7, '\0', &function))
		return false;
	*pci = (struct fi_pci_attr){ (uint16_t)domain, (uint8_t)bus, (uint8_t)device,
				     (uint8_t)function };
	return true;
}

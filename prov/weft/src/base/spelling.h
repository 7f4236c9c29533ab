/* Reads words, lists and numbers as people type or paste them. Case never matters. */
#ifndef WEFT_BASE_SPELLING_H
#define WEFT_BASE_SPELLING_H

#include "base/util.h"

/*
 * Cleans a value in place, for the calls below. Every kind of space becomes a plain one, and those
 * at the ends go. So do quotes, which stay in a value that no shell has read.
 */
void weft_spelling_tidy(char *text);

/* Whether `word` is in a list that has commas, semicolons or spaces between its words. */
bool weft_spelling_lists(const char *list, const char *word);

/*
 * Read a number and an optional unit, such as "65,536", "64k", "1.5 GiB" or "2 min", as a count
 * of bytes or things, or of seconds. Return false for anything else, or anything ambiguous.
 */
bool weft_spelling_size(const char *text, uint64_t *value);
bool weft_spelling_seconds(const char *text, uint64_t *value);

/* Reads a PCI address as lspci or nvidia-smi prints it: "3b:00.0" or "00000000:3B:00.0". */
bool weft_spelling_pci(const char *text, struct fi_pci_attr *pci);

#endif

/* The results as a table on standard output, a row as each size ends. */
#ifndef PERF_TABLE_H
#define PERF_TABLE_H

#include "measure.h"

void table_print_head(const struct link *link);
void table_print_row(const struct link *link, const struct result *result);

#endif

/* "weft-perf plot": draws saved runs as one SVG chart. */
#ifndef PERF_PLOT_H
#define PERF_PLOT_H

/* argv[0] is "plot". Returns the exit status. */
int plot_main(int argc, char **argv);

#endif

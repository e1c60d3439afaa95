/* Repeated measurements, and their summaries. A zeroed series is empty. */
#pragma once

enum { SERIES_MAX_COUNT = 4096 };

struct series {
    int count;
    double values[SERIES_MAX_COUNT];
};

/* Values past the capacity are dropped. */
void series_add(struct series *series, double value);

/* NaN when the series is empty. These two sort it. */
double series_median(struct series *series);
double series_least(struct series *series);

double series_geometric_mean(const struct series *series);

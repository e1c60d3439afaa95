/* Medians and means. */
#include "bench/series.h"

#include <math.h>
#include <stdlib.h>

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void series_add(struct series *series, double value)
{
    if (series->count < SERIES_MAX_COUNT)
        series->values[series->count++] = value;
}

double series_median(struct series *series)
{
    if (series->count == 0)
        return NAN;
    qsort(series->values, series->count, sizeof(double), compare_values);
    return (series->values[(series->count - 1) / 2] + series->values[series->count / 2]) / 2;
}

double series_least(struct series *series)
{
    return isnan(series_median(series)) ? NAN : series->values[0];
}

double series_geometric_mean(const struct series *series)
{
    double sum = 0;
    for (int i = 0; i < series->count; i++)
        sum += log(series->values[i]);
    return series->count ? exp(sum / series->count) : NAN;
}

/* Writes measurements as a tuning table. */
#pragma once

#include <stdio.h>

#include "tune/measure.h"

/* Writes one device's section. */
void table_write(FILE *out, const struct device_caps *caps, const struct measurement *measurements, int count);

/* Copies a table, leaving out the sections that name this very device. */
void table_copy_without(FILE *out, char *text, const struct device_caps *caps);

/* Makes the file's folder if need be, and checks that it can be written to. */
bool table_prepare_folder(const char *path, struct error *err);

/* Replaces the file atomically. */
bool table_save(const char *path, const char *text, struct error *err);

/* The installed drivers, or ICDs. The loader passes over one that does not load in silence, so this looks where ocl-icd
   looks, and loads as it does, to learn why. */
#pragma once

#include <limits.h>

#include "base/error.h"

enum { ICD_MAX_COUNT = 32 };

struct icd_list {
    const char *place;                   /* the folder, .icd file or library that the loader is pointed at */
    char paths[ICD_MAX_COUNT][PATH_MAX]; /* each would do as OCL_ICD_VENDORS, to load that driver alone */
    int count;
};

/* Fails if there is none. */
bool icd_list(struct icd_list *list, struct error *err);

/* Fails unless the driver loads and offers a platform. It runs the driver's code, under the rules of
   device_discover(). */
bool icd_load(const char *path, struct error *err);

/* After device_discover(): warns of each driver that it did not get. */
void icd_log_failures(void);

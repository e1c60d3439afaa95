/* What PoCL needs of its process: settings, and a folder to work in. */
#pragma once

#include "base/error.h"
#include "launch/caps.h"

bool pocl_drives(const struct device_caps *caps);

/* Call both before the first OpenCL call. Neither overrides a variable that the operator has set. */
void pocl_configure(void);
void pocl_take_folder(const char *cache_dir); /* does nothing for NULL */

/* PoCL ends the process when it cannot write to its folder. Fails with store_full if the device is PoCL's, and the
   folder cannot take that much now. */
bool pocl_check_room(const struct device_caps *caps, int64_t size_bytes, struct error *err);

/* Fills the program cache from several processes, since a driver compiles one program at a time in each. */
#pragma once

/* Only saves time: whatever fails here is met again, and reported, by the measurement that needs it.
   Call it before any thread or OpenCL call. */
void warm_program_cache(const char *devices, const char *cache_dir);

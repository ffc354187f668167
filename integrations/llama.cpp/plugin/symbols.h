/* Questions about the ELF objects in this process. */
#ifndef LOGITKIT_PLUGIN_SYMBOLS_H
#define LOGITKIT_PLUGIN_SYMBOLS_H

#include <stdbool.h>

/* A symbol of the library that holds `address`, or of one that it needs; else NULL. This finds
 * libraries that were opened with RTLD_LOCAL too. */
void *lkp_symbol_near(const void *address, const char *name);

/* The definition that `caller` would have reached, had `ours` not been preloaded; else NULL. */
void *lkp_symbol_behind(const void *ours, const void *caller, const char *name);

/* Whether `address` is in a function whose symbol starts with `prefix`. It reads the object's file,
 * so it finds functions that are not exported too, unless the file is stripped. */
bool lkp_is_in_function(const void *address, const char *prefix);

/* Makes the library that holds `address` call `function` wherever it imports `name`. */
bool lkp_redirect_import(const void *address, const char *name, void *function);

#endif

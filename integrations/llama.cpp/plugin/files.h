/* The GGUF files that the program has opened. ggml repacks some weights as it loads them, into
 * layouts that differ with the CPU and that its dot product cannot read. The file has them plain.
 */
#ifndef LOGITKIT_PLUGIN_FILES_H
#define LOGITKIT_PLUGIN_FILES_H

#include "host.h"

void lkp_files_note(const char *path);

size_t lkp_files_count(void);

/* A copy, which the caller frees, of the tensor of that name, type and size in the file that was
 * noted i-th; else NULL. It may be another model's. */
void *lkp_files_read(size_t i, const ggml_tensor *like);

#endif

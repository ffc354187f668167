/* The same program as C++. */
#include "everything.c" // NOLINT(bugprone-suspicious-include)

#pragma once

int *_errno(void);
#define errno (*_errno())
#define ENOENT 2
#define ENOSYS 40

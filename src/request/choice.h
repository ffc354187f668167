/* Which of a request's fields counts, where several go to one setting. */
#ifndef LK_REQUEST_CHOICE_H
#define LK_REQUEST_CHOICE_H

#include "request/fields.h"
#include "sampler/sampler.h"

_Static_assert(LK_PARAMS <= 64, "an lk_param_set has a bit for each parameter");

typedef struct {
    const lk_field *field;     /* NULL if none was sent */
    const lk_field_info *info; /* NULL for a parameter under its own name */
    bool own;                  /* the engine has this field; any other is "foreign" */
    size_t precedence;         /* the higher of two counts */
} lk_choice;

/* One for each parameter, and then one for each row of the table that is no number. */
#define LK_CHOICES (LK_PARAMS + LK_MAX_FIELDS)

/* The request counts before its defaults, then the engine's own field before a foreign one, and
 * then the earlier row of the table. So the order of the fields matters only within one name.
 * `chosen` starts as zeros. */
void lk_choose_fields(const lk_request *request, lk_choice chosen[LK_CHOICES]);

#endif

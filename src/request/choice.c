#include "request/reading.h"

/* llama-server reads these values as "use the server's default". */
static bool asks_for_default(const lk_field *field)
{
    return (strcmp(field->name, "dry_base") == 0 && field->number < 1) ||
           (strcmp(field->name, "thinking_budget_tokens") == 0 && field->number == -1);
}

static void consider(const char *engine, const lk_field *field, bool is_default, lk_choice *chosen)
{
    const lk_field_info *info = lk_field_find(engine, field->name);
    const size_t row = info ? (size_t)(info - lk_field_describe(0)) : LK_MAX_FIELDS;
    lk_param param;
    const bool is_parameter = lk_param_find(info ? info->setting : field->name, &param) == LK_OK;
    if ((!info && !is_parameter) || asks_for_default(field))
        return;
    const bool own = info && info->engines & lk_engine_find(engine);
    const size_t standing = (is_default ? 0 : 2) + (size_t)own;
    const lk_choice choice = {field, info, own, (standing + 1) * (LK_MAX_FIELDS + 1) - row};
    lk_choice *rival = &chosen[is_parameter ? (size_t)param : LK_PARAMS + row];
    if (choice.precedence >= rival->precedence)
        *rival = choice;
}

void lk_choose_fields(const lk_request *request, lk_choice chosen[LK_CHOICES])
{
    for (size_t i = 0; i < request->default_count; i++)
        consider(request->engine, &request->defaults[i], true, chosen);
    for (size_t i = 0; i < request->n; i++)
        consider(request->engine, &request->fields[i], false, chosen);
}

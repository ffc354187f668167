#include "host.h"

#include "symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct lkp_host lkp_host;

void lkp_log(const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "logitkit: %s\n", line);
}

/* ---- Finding the functions ----------------------------------------------- */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#if defined(LKP_LINKED)

/* In a static program, the linker's --wrap gives each hooked function a second name. The references
 * are weak, since a version may lack any of them. */
#define DECLARE(name, result, parameters) __attribute__((weak)) result name parameters;
#define DECLARE_REAL(name, result, parameters) DECLARE(__real_##name, result, parameters)
#define TAKE(name, result, parameters) lkp_host.name = name;
#define TAKE_REAL(name, result, parameters) lkp_host.name = __real_##name;

LKP_HOOKED(DECLARE_REAL)
LKP_HOOKED_IF_PRESENT(DECLARE_REAL)
LKP_CALLED(DECLARE)
DECLARE(ggml_get_type_traits_cpu, const ggml_cpu_traits *, (int))

static void bind(void)
{
    LKP_HOOKED(TAKE_REAL)
    LKP_HOOKED_IF_PRESENT(TAKE_REAL)
    LKP_CALLED(TAKE)
}

const ggml_cpu_traits *lkp_cpu_traits(ggml_backend *backend, int type)
{
    (void)backend;
    return ggml_get_type_traits_cpu ? ggml_get_type_traits_cpu(type) : NULL;
}

#else

#define FIND(name, result, parameters) lkp_host.name = (result(*) parameters)dlsym(library, #name);

static void find_in(void *library)
{
    LKP_HOOKED(FIND)
    LKP_HOOKED_IF_PRESENT(FIND)
    LKP_CALLED(FIND)
}

static void bind(void)
{
    find_in(RTLD_NEXT);
}

void lkp_host_bind_to(void *library)
{
    lkp_host_bind();
    if (!lkp_host.llama_free)
        find_in(library);
}

const ggml_cpu_traits *lkp_cpu_traits(ggml_backend *backend, int type)
{
    void *registry =
        lkp_host.ggml_backend_dev_backend_reg(lkp_host.ggml_backend_get_device(backend));
    void *sibling =
        lkp_host.ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    const ggml_cpu_traits *(*traits)(int) = lkp_symbol_near(sibling, "ggml_get_type_traits_cpu");
    return traits ? traits(type) : NULL;
}

#endif
/* NOLINTEND(bugprone-macro-parentheses) */

void lkp_host_bind(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind);
}

/* ---- Checking the layouts ------------------------------------------------ */

static const char *missing_function(void)
{
    const char *missing = NULL;
#define REQUIRE(name, result, parameters) missing = missing || lkp_host.name ? missing : #name;
    LKP_HOOKED(REQUIRE)
    LKP_CALLED(REQUIRE)
    return missing;
}

/* Lets ggml fill a few tensors, and looks for each field where we expect it. */
static bool tensors_fit(void)
{
    const struct lkp_host *h = &lkp_host;
    ggml_context *memory = h->ggml_init((ggml_init_params){.size = 1 << 14});
    if (!memory)
        return false;
    ggml_tensor *input = h->ggml_new_tensor_2d(memory, GGML_F32, 3, 5);
    const ggml_tensor *scaled = h->ggml_scale(memory, input, 0.375F);
    const bool fits = h->ggml_get_name(input) == input->name &&
                      h->ggml_get_data(input) == input->data && input->type == GGML_F32 &&
                      input->ne[0] == 3 && input->ne[1] == 5 && input->nb[1] == 3 * sizeof(float) &&
                      input->op == GGML_NO_OP && scaled->op != GGML_NO_OP &&
                      scaled->src[0] == input && scaled->op_params[0] == 0.375F;
    h->ggml_free(memory);
    return fits;
}

static bool traits_fit(void)
{
    enum { Q8_0 = 8 }; /* GGUF files fix the numbers of types */
    const ggml_traits *traits = lkp_host.ggml_get_type_traits(Q8_0);
    return traits->name == lkp_host.ggml_type_name(Q8_0) && traits->block_length == 32 &&
           traits->block_size == 34 && traits->is_quantized;
}

static bool samplers_fit(void)
{
    llama_sampler *top_two = lkp_host.llama_sampler_init_top_k(2);
    llama_candidate data[8] = {{5, 1, 0}, {6, 3, 0}, {7, 2, 0}};
    llama_candidates list = {data, 3, -1, false};
    const bool is_named = strcmp(lkp_host.llama_sampler_name(top_two), "top-k") == 0 &&
                          strcmp(lkp_sampler_name(top_two), "top-k") == 0;
    if (is_named)
        top_two->methods->apply(top_two, &list);
    lkp_host.llama_sampler_free(top_two);
    return list.size == 2 && list.sorted && list.selected == -1 && data[0].id == 6 &&
           data[1].id == 7 && data[1].logit == 2;
}

static bool usable, may_skip;

static void examine(void)
{
    const char *way = getenv("LOGITKIT_SAMPLER");
    may_skip = !way || !*way || strcmp(way, "head") == 0;
    if (!may_skip && strcmp(way, "stock") == 0)
        lkp_log("off: LOGITKIT_SAMPLER is stock");
    else if (!may_skip && strcmp(way, "direct") != 0)
        lkp_log("off: LOGITKIT_SAMPLER is \"%s\", but must be head, direct or stock", way);
    else if (missing_function())
        lkp_log("off: this llama.cpp lacks %s. Use one from March 2026 or later",
                missing_function());
    else if (!tensors_fit() || !traits_fit() || !samplers_fit())
        lkp_log("off: this llama.cpp has structs that logitkit does not know. Update logitkit");
    else
        usable = true;
}

bool lkp_host_usable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    lkp_host_bind();
    if (!lkp_host.llama_free)
        return false; /* no llama.cpp yet, or only one that the program has opened for itself */
    pthread_once(&once, examine);
    return usable;
}

bool lkp_may_skip(void)
{
    return may_skip;
}

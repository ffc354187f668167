/* All that the plug-in knows of llama.cpp and ggml: a few layouts, and the functions that it calls.
 *
 * They are declared here, and not taken from llama.h, so that one build serves many versions.
 * lkp_host_usable checks them against the libraries in the process. */
#ifndef LOGITKIT_PLUGIN_HOST_H
#define LOGITKIT_PLUGIN_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- ggml ---------------------------------------------------------------- */

typedef struct ggml_backend ggml_backend;
typedef struct ggml_backend_buffer ggml_buffer;
typedef struct ggml_backend_sched ggml_scheduler;
typedef struct ggml_cgraph ggml_graph;
typedef struct ggml_context ggml_context;
typedef struct gguf_context gguf_context;

enum { GGML_SUCCESS = 0, GGML_F32 = 0, GGML_NO_OP = 0, GGML_SOURCES = 10, GGML_ALL_THREADS = -1 };

/* The first fields of ggml's struct. The numbers of ops change between versions, so we compare
 * their names, from ggml_op_desc. */
typedef struct ggml_tensor {
    int type;
    ggml_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int op;
    float op_params[16];
    int32_t flags;
    struct ggml_tensor *src[GGML_SOURCES];
    struct ggml_tensor *view_src;
    size_t view_offs;
    void *data;
    char name[64];
} ggml_tensor;

typedef struct {
    const char *name;
    int64_t block_length, interleave;
    size_t block_size;
    bool is_quantized;
    void (*to_float)(const void *blocks, float *values, int64_t n);
} ggml_traits;

typedef struct {
    void (*from_float)(const float *values, void *blocks, int64_t n);
    void (*dot)(int n, float *out, size_t, const void *row, size_t, const void *state, size_t, int);
    int state_type;
} ggml_cpu_traits;

typedef struct {
    size_t size;
    void *memory;
    bool no_alloc;
} ggml_init_params;

typedef struct {
    bool no_alloc;
    ggml_context **tensors;
} gguf_init_params;

typedef void ggml_custom_op(ggml_tensor *, const ggml_tensor *, int thread, int threads, void *);

/* ---- llama.cpp ----------------------------------------------------------- */

typedef struct llama_context llama_context;
typedef struct llama_model llama_model;
typedef struct llama_vocab llama_vocab;

typedef struct {
    int32_t id;
    float logit, p;
} llama_candidate;

typedef struct {
    llama_candidate *data;
    size_t size;
    int64_t selected;
    bool sorted;
} llama_candidates;

typedef struct llama_sampler {
    const struct {
        const char *(*name)(const struct llama_sampler *); /* any of these may be NULL */
        void (*accept)(struct llama_sampler *, int32_t token);
        void (*apply)(struct llama_sampler *, llama_candidates *);
    } * methods;
} llama_sampler;

/* These two are passed by value, and grow. A struct this large is passed in memory on every 64-bit
 * platform, so llama.cpp reads as much of it as it knows. */
typedef struct {
    int32_t count;
    const int32_t *tokens;
    float *embeddings;
    int32_t *positions, *sequence_counts, **sequences;
    int8_t *wanted;
    uint64_t later_fields[8];
} llama_batch;

typedef struct {
    uint32_t n_ctx, n_batch, n_ubatch, n_seq_max;
    uint64_t later_fields[64];
} llama_context_params;

/* ---- Functions ----------------------------------------------------------- */

/* clang-format off */

/* hooks.c stands in for these. logitkit.cmake reads their names from here. */
#define LKP_HOOKED(HOOK) \
    HOOK(ggml_backend_sched_graph_compute_async, int, (ggml_scheduler *, ggml_graph *)) \
    HOOK(ggml_backend_sched_set_eval_callback, void, (ggml_scheduler *, void *, void *)) \
    HOOK(gguf_init_from_file, gguf_context *, (const char *, gguf_init_params)) \
    HOOK(llama_decode, int32_t, (llama_context *, llama_batch)) \
    HOOK(llama_free, void, (llama_context *)) \
    HOOK(llama_get_logits, float *, (llama_context *)) \
    HOOK(llama_get_logits_ith, float *, (llama_context *, int32_t)) \
    HOOK(llama_sampler_apply, void, (llama_sampler *, llama_candidates *)) \
    HOOK(llama_sampler_free, void, (llama_sampler *)) \
    HOOK(llama_sampler_sample, int32_t, (llama_sampler *, llama_context *, int32_t))

/* And for these, which only later versions have. */
#define LKP_HOOKED_IF_PRESENT(HOOK) \
    HOOK(llama_process, int32_t, (llama_context *, int, void *)) \
    HOOK(llama_sampler_copy, void, (const llama_sampler *, llama_sampler *))

/* llama_model_init_from_user is never called. It is listed because it came in March 2026, and we
 * rely on two changes of that time: a sampler that is off says so in its name, and a saved state no
 * longer holds logits. */
#define LKP_CALLED(CALL) \
    CALL(llama_model_init_from_user, void, (void)) \
    CALL(ggml_backend_buffer_is_host, bool, (ggml_buffer *)) \
    CALL(ggml_backend_dev_backend_reg, void *, (void *)) \
    CALL(ggml_backend_get_device, void *, (ggml_backend *)) \
    CALL(ggml_backend_graph_compute, int, (ggml_backend *, ggml_graph *)) \
    CALL(ggml_backend_name, const char *, (ggml_backend *)) \
    CALL(ggml_backend_reg_get_proc_address, void *, (void *, const char *)) \
    CALL(ggml_backend_sched_get_tensor_backend, ggml_backend *, (ggml_scheduler *, ggml_tensor *)) \
    CALL(ggml_backend_sched_synchronize, void, (ggml_scheduler *)) \
    CALL(ggml_build_forward_expand, void, (ggml_graph *, ggml_tensor *)) \
    CALL(ggml_free, void, (ggml_context *)) \
    CALL(ggml_get_data, void *, (const ggml_tensor *)) \
    CALL(ggml_get_name, const char *, (const ggml_tensor *)) \
    CALL(ggml_get_type_traits, const ggml_traits *, (int)) \
    CALL(ggml_graph_add_node, void, (ggml_graph *, ggml_tensor *)) \
    CALL(ggml_graph_clear, void, (ggml_graph *)) \
    CALL(ggml_graph_n_nodes, int, (ggml_graph *)) \
    CALL(ggml_graph_nodes, ggml_tensor **, (ggml_graph *)) \
    CALL(ggml_init, ggml_context *, (ggml_init_params)) \
    CALL(ggml_is_contiguous, bool, (const ggml_tensor *)) \
    CALL(ggml_map_custom1, ggml_tensor *, \
         (ggml_context *, ggml_tensor *, ggml_custom_op *, int, void *)) \
    CALL(ggml_nbytes, size_t, (const ggml_tensor *)) \
    CALL(ggml_new_graph_custom, ggml_graph *, (ggml_context *, size_t, bool)) \
    CALL(ggml_new_tensor_2d, ggml_tensor *, (ggml_context *, int, int64_t, int64_t)) \
    CALL(ggml_op_desc, const char *, (const ggml_tensor *)) \
    CALL(ggml_scale, ggml_tensor *, (ggml_context *, ggml_tensor *, float)) \
    CALL(ggml_type_name, const char *, (int)) \
    CALL(gguf_find_tensor, int64_t, (const gguf_context *, const char *)) \
    CALL(gguf_free, void, (gguf_context *)) \
    CALL(gguf_get_data_offset, size_t, (const gguf_context *)) \
    CALL(gguf_get_tensor_offset, size_t, (const gguf_context *, int64_t)) \
    CALL(gguf_get_tensor_size, size_t, (const gguf_context *, int64_t)) \
    CALL(gguf_get_tensor_type, int, (const gguf_context *, int64_t)) \
    CALL(llama_batch_get_one, llama_batch, (const int32_t *, int32_t)) \
    CALL(llama_context_default_params, llama_context_params, (void)) \
    CALL(llama_get_memory, void *, (const llama_context *)) \
    CALL(llama_get_model, llama_model *, (const llama_context *)) \
    CALL(llama_get_sampled_logits_ith, float *, (llama_context *, int32_t)) \
    CALL(llama_get_sampled_token_ith, int32_t, (llama_context *, int32_t)) \
    CALL(llama_init_from_model, llama_context *, (llama_model *, llama_context_params)) \
    CALL(llama_memory_clear, void, (void *, bool)) \
    CALL(llama_model_get_vocab, const llama_vocab *, (const llama_model *)) \
    CALL(llama_model_has_encoder, bool, (const llama_model *)) \
    CALL(llama_n_threads, int32_t, (llama_context *)) \
    CALL(llama_sampler_accept, void, (llama_sampler *, int32_t)) \
    CALL(llama_sampler_chain_get, llama_sampler *, (llama_sampler *, int32_t)) \
    CALL(llama_sampler_chain_n, int32_t, (const llama_sampler *)) \
    CALL(llama_sampler_clone, llama_sampler *, (const llama_sampler *)) \
    CALL(llama_sampler_init_top_k, llama_sampler *, (int32_t)) \
    CALL(llama_sampler_name, const char *, (const llama_sampler *)) \
    CALL(llama_sampler_reset, void, (llama_sampler *)) \
    CALL(llama_set_n_threads, void, (llama_context *, int32_t, int32_t)) \
    CALL(llama_vocab_bos, int32_t, (const llama_vocab *)) \
    CALL(llama_vocab_get_add_bos, bool, (const llama_vocab *)) \
    CALL(llama_vocab_n_tokens, int32_t, (const llama_vocab *))

/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LKP_POINTER(name, result, parameters) result(*name) parameters;

/* llama.cpp's own functions, never the hooks. */
extern struct lkp_host {
    LKP_HOOKED(LKP_POINTER)
    LKP_HOOKED_IF_PRESENT(LKP_POINTER)
    LKP_CALLED(LKP_POINTER)
} lkp_host;

/* Fills lkp_host from the libraries that the program is linked with, once. Any thread may call it.
 * Functions that are not found stay NULL. */
void lkp_host_bind(void);

/* Fills it from a handle of libllama that the program has opened for itself, unless it is full. */
void lkp_host_bind_to(void *library);

/* Whether llama.cpp is as this file says, and LOGITKIT_SAMPLER lets us work. Logs why not, once. */
bool lkp_host_usable(void);

/* Whether LOGITKIT_SAMPLER lets us skip the LM head. */
bool lkp_may_skip(void);

/* The kernels of this CPU backend, which may be in a library that ggml has opened for itself. */
const ggml_cpu_traits *lkp_cpu_traits(ggml_backend *backend, int type);

static inline const char *lkp_sampler_name(const llama_sampler *sampler)
{
    return sampler->methods && sampler->methods->name ? sampler->methods->name(sampler) : "";
}

/* One line on standard error. */
void lkp_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

#define _POSIX_C_SOURCE 200809L

#include "integrations/llama_cpp/api/toy.h"

#include "support/runner.h"

#include <gguf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LAYERS = 2, DIRECTIONS = 8, NAME_SIZE = 64, LORA_RANK = 4 };

typedef struct {
    const char *architecture;
    struct gguf_context *file;
    struct ggml_context *tensors;
    rng r;
    char path[NAME_SIZE];
} writer;

static void say_nothing(enum ggml_log_level level, const char *text, void *unused)
{
    (void)level, (void)text, (void)unused;
}

static writer open_writer(const char *architecture, uint64_t seed)
{
    llama_log_set(say_nothing, NULL);
    llama_backend_init();
    writer w = {architecture, gguf_init_empty(),
                ggml_init((struct ggml_init_params){.mem_size = 32 << 20}), rng_seeded(seed),
                "/tmp/logitkit-toy-XXXXXX"};
    gguf_set_val_str(w.file, "general.architecture", architecture);
    return w;
}

static void save(writer *w)
{
    assert_int_equal(close(mkstemp(w->path)), 0);
    assert_true(gguf_write_to_file(w->file, w->path, false));
    gguf_free(w->file);
    ggml_free(w->tensors);
}

static float noise(writer *w)
{
    return (float)(2 * rng_unit(&w->r) - 1);
}

static void add_values(writer *w, const char *name, enum ggml_type type, const float *values,
                       int64_t width, int64_t rows)
{
    struct ggml_tensor *tensor = ggml_new_tensor_2d(w->tensors, type, width, rows);
    ggml_quantize_chunk(type, values, tensor->data, 0, rows, width, NULL);
    gguf_add_tensor(w->file, ggml_set_name(tensor, name));
}

static void add_noise(writer *w, const char *name, int64_t width, int64_t rows, float size)
{
    float *values = allocate((size_t)(width * rows), sizeof *values);
    for (int64_t i = 0; i < width * rows; i++)
        values[i] = size * noise(w);
    add_values(w, name, GGML_TYPE_F32, values, width, rows);
    free(values);
}

/* As in a real head, a few directions hold most of each row, or else no index could prune. */
static void add_embeddings(writer *w, const char *name, enum ggml_type type)
{
    float *values = allocate((size_t)TOY_VOCAB * TOY_WIDTH, sizeof *values);
    for (size_t i = 0; i < (size_t)TOY_VOCAB * TOY_WIDTH; i++)
        values[i] = noise(w) * (i % TOY_WIDTH < DIRECTIONS ? 1.5f : 0.02f);
    add_values(w, name, type, values, TOY_WIDTH, TOY_VOCAB);
    free(values);
}

static void add_vocabulary(writer *w)
{
    static char texts[TOY_VOCAB][NAME_SIZE];
    static const char *pointers[TOY_VOCAB];
    static int32_t types[TOY_VOCAB];
    for (int id = 0; id < TOY_VOCAB; id++) {
        bool control = id < TOY_FIRST_BYTE, byte = !control && id < TOY_FIRST_BYTE + 256;
        snprintf(texts[id], NAME_SIZE, byte ? "<0x%02X>" : "t%d", byte ? id - TOY_FIRST_BYTE : id);
        pointers[id] = texts[id];
        types[id] = control ? LLAMA_TOKEN_TYPE_CONTROL
                    : byte  ? LLAMA_TOKEN_TYPE_BYTE
                            : LLAMA_TOKEN_TYPE_NORMAL;
    }
    gguf_set_val_str(w->file, "tokenizer.ggml.model", "llama");
    gguf_set_arr_str(w->file, "tokenizer.ggml.tokens", pointers, TOY_VOCAB);
    gguf_set_arr_data(w->file, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types, TOY_VOCAB);
}

static void add_shape(writer *w)
{
    static const struct {
        const char *key;
        uint32_t whole;
        float real;
    } settings[] = {{"context_length", 1024, 0},
                    {"embedding_length", TOY_WIDTH, 0},
                    {"feed_forward_length", TOY_WIDTH, 0},
                    {"block_count", LAYERS, 0},
                    {"attention.head_count", 4, 0},
                    {"attention.layer_norm_epsilon", 0, 1e-5f},
                    {"attention.layer_norm_rms_epsilon", 0, 1e-5f},
                    {"logit_scale", 0, 1.7f}};
    for (size_t i = 0; i < COUNT(settings); i++) {
        char key[NAME_SIZE];
        snprintf(key, sizeof key, "%s.%s", w->architecture, settings[i].key);
        if (settings[i].whole)
            gguf_set_val_u32(w->file, key, settings[i].whole);
        else
            gguf_set_val_f32(w->file, key, settings[i].real);
    }
}

static void add_layer(writer *w, int layer)
{
    static const struct {
        const char *name, *architectures; /* NULL for all */
        int64_t rows;
    } tensors[] = {{"attn_norm.weight", NULL, 1},
                   {"attn_q.weight", NULL, TOY_WIDTH},
                   {"attn_k.weight", NULL, TOY_WIDTH},
                   {"attn_v.weight", NULL, TOY_WIDTH},
                   {"attn_output.weight", NULL, TOY_WIDTH},
                   {"ffn_up.weight", NULL, TOY_WIDTH},
                   {"ffn_down.weight", NULL, TOY_WIDTH},
                   {"ffn_gate.weight", "llama granite gemma2", TOY_WIDTH},
                   {"ffn_norm.weight", "llama granite gemma2", 1},
                   {"post_attention_norm.weight", "gemma2", 1},
                   {"post_ffw_norm.weight", "gemma2", 1},

                   {"attn_norm.bias", "phi2", 1},
                   {"attn_output.bias", "phi2", 1},
                   {"ffn_up.bias", "phi2", 1},
                   {"ffn_down.bias", "phi2", 1}};
    for (size_t i = 0; i < COUNT(tensors); i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "blk.%d.%s", layer, tensors[i].name);
        if (!tensors[i].architectures || strstr(tensors[i].architectures, w->architecture))
            add_noise(w, name, TOY_WIDTH, tensors[i].rows, tensors[i].rows == 1 ? 1 : 0.1f);
    }
}

struct llama_model *toy_model(const char *architecture, enum ggml_type head, uint64_t seed)
{
    writer w = open_writer(architecture, seed);
    add_shape(&w);
    add_vocabulary(&w);
    for (int layer = 0; layer < LAYERS; layer++)
        add_layer(&w, layer);
    add_noise(&w, "output_norm.weight", TOY_WIDTH, 1, 1);
    add_embeddings(&w, "token_embd.weight", head);
    if (strcmp(architecture, "gemma2") != 0)
        add_embeddings(&w, "output.weight", head);
    if (strcmp(architecture, "phi2") == 0) {
        add_noise(&w, "output_norm.bias", TOY_WIDTH, 1, 1);
        add_noise(&w, "output.bias", TOY_VOCAB, 1, 2);
    }
    save(&w);
    struct llama_model *model = llama_model_load_from_file(w.path, llama_model_default_params());
    unlink(w.path);
    assert_non_null(model);
    return model;
}

struct llama_adapter_lora *toy_lora(struct llama_model *model)
{
    writer w = open_writer("llama", 0);
    gguf_set_val_str(w.file, "general.type", "adapter");
    gguf_set_val_str(w.file, "adapter.type", "lora");
    gguf_set_val_f32(w.file, "adapter.lora.alpha", LORA_RANK);
    add_noise(&w, "output.weight.lora_a", TOY_WIDTH, LORA_RANK, 0.3f);
    add_noise(&w, "output.weight.lora_b", LORA_RANK, TOY_VOCAB, 1);
    save(&w);
    struct llama_adapter_lora *lora = llama_adapter_lora_init(model, w.path);
    unlink(w.path);
    assert_non_null(lora);
    return lora;
}

struct llama_context_params toy_params(void)
{
    struct llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = 1;
    return params;
}

struct llama_context *toy_context(struct llama_model *model, struct llama_context_params params)
{
    struct llama_context *context = llama_init_from_model(model, params);
    assert_non_null(context);
    return context;
}

void toy_decode(struct llama_context *context, llama_token token)
{
    assert_int_equal(llama_decode(context, llama_batch_get_one(&token, 1)), 0);
}

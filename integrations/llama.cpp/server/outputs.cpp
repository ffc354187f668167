#include "outputs.h"

#include "../logitkit-llama-head.h"
#include "log.h"

#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace logitkit
{
namespace
{

#ifdef LOGITKIT_WITH_HEAD
constexpr bool with_head = true;
#else
constexpr bool with_head = false; // and `if constexpr` keeps its calls from the linker
#endif

// Below this share of a model's weights, the head saves too little for the time that it adds to
// the first start.
constexpr double least_share = 0.1;

// A server has one model at a time. Its head lasts until the next is loaded.
struct {
    const llama_context *context;
    lk_llama_head *head;
    ggml_backend_sched_eval_callback on_node;
    bool skip;
} served;

way read_way()
{
    const char *variable = std::getenv("LOGITKIT_SAMPLER");
    const std::string name = variable && *variable ? variable : "head";
    if (name == "head" || name == "direct") {
        LOG_INF("logitkit: %s samples, on %s. LOGITKIT_SAMPLER=stock turns it off\n", lk_version(),
                lk_backend());
        return name == "head" ? way::head : way::direct;
    }
    if (name != "stock")
        LOG_ERR("logitkit: LOGITKIT_SAMPLER must be head, direct or stock, not %s\n", variable);
    LOG_INF("logitkit: off, so llama.cpp samples\n");
    return way::stock;
}

// The context must be made with its callback, and the head cannot be made before the model is.
bool on_node(ggml_tensor *node, bool ask, void *)
{
    return served.skip && served.on_node(node, ask, served.head);
}

const char *objection_to_head(const common_params &params)
{
    if (!with_head)
        return "this build does not link ggml's CPU backend";
    if (chosen_way() != way::head)
        return "LOGITKIT_SAMPLER turns it off";
    if (llama_supports_gpu_offload() && params.n_gpu_layers != 0)
        return "the model may be on a GPU";
    if (params.cb_eval || params.embedding || !params.mmproj.path.empty())
        return "more than the sampler reads the model's outputs";
    return nullptr;
}

// Empty if there is none, and then the index is built at every start.
std::string cache_folder()
{
    try {
        return (fs_get_cache_directory() / "logitkit").u8string();
    } catch (const std::exception &) {
        return "";
    }
}

// Returns an objection, or null.
const char *open_head(llama_model *model, llama_context *context)
{
    const double weights =
        double(llama_vocab_n_tokens(llama_model_get_vocab(model))) * llama_model_n_embd(model);
    if (weights < least_share * double(llama_model_n_params(model)))
        return "it is too small a part of this model";
    if constexpr (with_head) {
        llama_context_params params = llama_context_default_params();
        params.n_threads = llama_n_threads(context);
        params.n_threads_batch = llama_n_threads_batch(context);
        const std::string folder = cache_folder();
        LOG_INF("logitkit: looking for the head's index in '%s', or building it\n", folder.c_str());
        lk_llama_head_info info;
        lk_status status = lk_llama_head_create(
            model, LK_HEAD_RISK, folder.empty() ? nullptr : folder.c_str(), &params, &served.head);
        if (status == LK_OK)
            status = lk_llama_head_describe(served.head, &info);
        if (status != LK_OK || info.idle)
            return status != LK_OK ? lk_status_string(status) : info.idle;
        if (!info.cached)
            LOG_WRN("logitkit: the index cannot be saved: set LLAMA_CACHE to another folder\n");
        served.context = context;
        served.on_node = params.cb_eval;
    }
    return nullptr;
}

} // namespace

way chosen_way()
{
    static const way chosen = read_way();
    return chosen;
}

lk_workspace *workspace(size_t vocab)
{
    thread_local std::unique_ptr<lk_workspace, void (*)(lk_workspace *)> kept(nullptr,
                                                                              lk_workspace_destroy);
    thread_local size_t room = 0;
    if (vocab > room) {
        lk_workspace *larger = nullptr;
        room = lk_workspace_create(vocab, &larger) == LK_OK ? vocab : 0;
        kept.reset(larger);
    }
    return kept.get();
}

lk_status row_of(llama_context *context, int index, lk_row *row)
{
    if (llama_get_sampled_token_ith(context, index) != LLAMA_TOKEN_NULL ||
        llama_get_sampled_logits_ith(context, index))
        return LK_ERR_UNSUPPORTED; // a backend sampler has run
    if constexpr (with_head)
        if (context == served.context)
            return lk_llama_head_row(served.head, context, index, row);
    *row = {};
    row->logits = llama_get_logits_ith(context, index);
    row->count = size_t(llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context))));
    return LK_OK;
}

head_use last_head_use(const llama_context *context)
{
    lk_llama_head_info info = {};
    if constexpr (with_head)
        if (context == served.context)
            lk_llama_head_describe(served.head, &info);
    return !info.skipped           ? head_use::none
           : info.report.whole_row ? head_use::all_logits
                                   : head_use::some_logits;
}

void skip_head(const llama_context *context, bool skip)
{
    if (context == served.context)
        served.skip = skip;
}

} // namespace logitkit

using namespace logitkit;

common_init_result_ptr logitkit_init_with_head(common_params &params, bool model_only)
{
    if constexpr (with_head)
        lk_llama_head_destroy(served.head);
    served = {};
    const char *objection = objection_to_head(params);
    const auto theirs = std::exchange(params.cb_eval, objection ? params.cb_eval : on_node);
    common_init_result_ptr loaded = common_init_from_params(params, model_only);
    params.cb_eval = theirs; // a draft model's context is made from these too
    if (!loaded->context())
        return loaded;
    if (!objection)
        objection = open_head(loaded->model(), loaded->context());
    if (objection)
        LOG_INF("logitkit: llama.cpp computes the head: %s\n", objection);
    else
        LOG_INF("logitkit: sampling from the hidden state, where that gains\n");
    return loaded;
}

float *logitkit_logits(llama_context *context, int32_t index)
{
    if constexpr (with_head) {
        const lk_status status =
            context == served.context ? lk_llama_head_fill(served.head, context, index) : LK_OK;
        if (status != LK_OK)
            throw std::runtime_error(std::string("logitkit: ") + lk_status_string(status));
    }
    return llama_get_logits_ith(context, index);
}

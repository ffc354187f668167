// Makes the kernels of vLLM's x86 sampler known to PyTorch. topk_topp_exact.cpp is compiled apart,
// since it chooses its own vector width.
#include "sampling_kernels.cpp"

#include <torch/library.h>

void cpu_topk_topp_exact(torch::Tensor &logits, const std::optional<torch::Tensor> &k,
                         const std::optional<torch::Tensor> &p);

TORCH_LIBRARY_FRAGMENT(_C, library)
{
    library.def("cpu_topk_topp_exact", &cpu_topk_topp_exact);
    library.def("fused_gumbel_argmax", &fused_gumbel_argmax);
    library.def("gumbel_sample_cpu", &gumbel_sample_cpu);
    library.def("greedy_argmax", &greedy_argmax);
}

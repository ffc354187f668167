// Makes vLLM's sampling kernels known to PyTorch, without the rest of its C++.
#include "sampling_kernels.cpp"
#include "topk_topp_sampler.cpp"

#include <torch/library.h>

TORCH_LIBRARY_FRAGMENT(_C, library)
{
    library.def("apply_logit_bias_cpu", &apply_logit_bias_cpu);
    library.def("fused_gumbel_argmax", &fused_gumbel_argmax);
    library.def("gumbel_sample_cpu", &gumbel_sample_cpu);
    library.def("cpu_topk_sampling", &cpu_topk_sampling);
    library.def("cpu_topp_sampling", &cpu_topp_sampling);
    library.def("cpu_topk_topp_sampling", &cpu_topk_topp_sampling);
}

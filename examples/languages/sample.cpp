// Sampling from C++. The headers need no wrapper, and a unique_ptr can own each object.
//
//   c++ -std=c++17 sample.cpp $(pkg-config --cflags --libs logitkit) -o sample && ./sample
#include <logitkit/logitkit.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

static void check(lk_status status)
{
    if (status != LK_OK)
        throw std::runtime_error(lk_status_string(status));
}

int main()
{
    const std::vector<float> logits{2.0f, 1.4f, 0.9f, 0.3f, -0.5f}; // from your model
    lk_row row{};
    row.logits = logits.data();
    row.count = logits.size();

    lk_sampler *created;
    check(lk_sampler_create(row.count, 42, &created));
    const std::unique_ptr<lk_sampler, void (*)(lk_sampler *)> sampler(created, lk_sampler_destroy);
    check(lk_sampler_set(sampler.get(), LK_TOP_P, 0.9));
    check(lk_sampler_set(sampler.get(), LK_REPETITION_PENALTY, 1.2));

    for (int i = 0; i < 8; i++) {
        int32_t token;
        check(lk_sample(sampler.get(), &row, nullptr, &token));
        check(lk_sampler_accept(sampler.get(), token));
        std::cout << token << '\n';
    }
}

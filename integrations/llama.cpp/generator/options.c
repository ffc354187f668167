#include "generator.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: generate [OPTION]... MODEL.gguf PROMPT\n"
    "  --sampler WAY  direct (the default), chain, head to sample from the hidden state, or\n"
    "                 stock for llama.cpp's own. Several take turns, token by token\n"
    "  --cache DIR    an existing folder that keeps the head's index between runs\n"
    "  --risk P       that a step with the head gives another token (1e-9)\n"
    "  --tokens N     at most this many (64)\n"
    "  --context N    when this many tokens are held, drop the older half of the output\n"
    "  --ignore-eos   go on after the model's last token\n"
    "  --threads N    for the model (1)\n"
    "  --seed N       (1)\n"
    "  --temperature, --top_k, --top_p, --min_p, --repetition_penalty, --frequency_penalty,\n"
    "  --presence_penalty, --penalty_window, --min_tokens: each takes a value\n"
    "The text goes to the standard output, and the times to the standard error.\n";

const char *const way_names[WAYS] = {
    [STOCK] = "stock", [CHAIN] = "chain", [DIRECT] = "direct", [HEAD] = "head"};

static double number(const char *name)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end)
        fail(name, "must be a number");
    return value;
}

static int32_t whole_number(const char *name, int32_t least, int32_t greatest)
{
    double value = number(name);
    if (!(value >= least && value <= greatest) || value != (int32_t)value)
        fail(name, "is out of range");
    return (int32_t)value;
}

static way way_named(const char *name)
{
    for (way w = 0; w < WAYS; w++)
        if (strcmp(name, way_names[w]) == 0)
            return w;
    fail("sampler", "must be direct, chain, head or stock");
}

static void set_param(lk_sampler *s, const char *name)
{
    lk_param param;
    must(lk_param_find(name, &param));
    if (lk_sampler_set(s, param, number(name)) != LK_OK) {
        fprintf(stderr, "generate: %s: must be %s\n", name, lk_param_describe(param)->range);
        exit(EXIT_FAILURE);
    }
}

options parse(int argc, char **argv)
{
    static const struct option known[] = {{"sampler", required_argument, NULL, 'w'},
                                          {"tokens", required_argument, NULL, 'n'},
                                          {"context", required_argument, NULL, 'c'},
                                          {"cache", required_argument, NULL, 'd'},
                                          {"risk", required_argument, NULL, 'r'},
                                          {"ignore-eos", no_argument, NULL, 'e'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"temperature", required_argument, NULL, 'p'},
                                          {"top_k", required_argument, NULL, 'p'},
                                          {"top_p", required_argument, NULL, 'p'},
                                          {"min_p", required_argument, NULL, 'p'},
                                          {"repetition_penalty", required_argument, NULL, 'p'},
                                          {"frequency_penalty", required_argument, NULL, 'p'},
                                          {"presence_penalty", required_argument, NULL, 'p'},
                                          {"penalty_window", required_argument, NULL, 'p'},
                                          {"min_tokens", required_argument, NULL, 'p'},
                                          {0}};
    options o = {.tokens = 64, .threads = 1, .seed = 1, .risk = LK_HEAD_RISK};
    must(lk_sampler_create(1, 0, &o.settings));
    must(lk_sampler_preset(o.settings, "llama.cpp"));
    int kind, index = 0;
    bool named = false;
    while ((kind = getopt_long(argc, argv, "", known, &index)) != -1 && kind != 'h' &&
           kind != '?') {
        const char *name = known[index].name;
        if (kind == 'w')
            named = o.ways[way_named(optarg)] = true;
        else if (kind == 'n')
            o.tokens = whole_number(name, 1, 1 << 20);
        else if (kind == 'c')
            o.context = whole_number(name, 4, 1 << 24);
        else if (kind == 'd')
            o.cache = optarg;
        else if (kind == 'r')
            o.risk = number(name);
        else if (kind == 'e')
            o.ignore_eos = true;
        else if (kind == 't')
            o.threads = whole_number(name, 1, 512);
        else if (kind == 's')
            o.seed = whole_number(name, 0, INT32_MAX);
        else
            set_param(o.settings, name);
    }
    if (kind != -1 || argc - optind != 2) {
        fputs(usage, kind == 'h' ? stdout : stderr);
        exit(kind == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (!(o.risk >= 0 && o.risk < 1))
        fail("risk", "must be from 0 to below 1");
    o.ways[DIRECT] |= !named;
    o.model = argv[optind];
    o.prompt = argv[optind + 1];
    return o;
}

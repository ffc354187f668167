#include "history/trie.h"

#include "base/kernels.h"
#include "history/keyed_hash.h"

#include <stdlib.h>

#define ROOT 0U /* as no edge leads to it, it also stands for no node */

typedef struct {
    /* The edge that leads here. An ending is a leaf whose label is ~token, which no token equals.
     */
    uint32_t parent;
    int32_t label;
    union {
        struct {
            union {
                uint32_t first_leaf; /* a node's leaves are a list */
                float value;         /* a leaf's */
            };
            uint32_t next_leaf;
        };
        /* Aho and Corasick's automaton, which finds breakers at every place in one pass. */
        struct {
            uint32_t fallback; /* the node of the longest proper suffix of the path here */
            uint32_t matched;  /* the length of the longest breaker that is a suffix of that path */
        };
    };
} node;

struct lk_trie {
    uint64_t key;
    uint32_t buckets, nodes, longest;
    uint32_t edges[]; /* nodes by hash of their edges, with linear probing; then the nodes */
};

static node *nodes_of(const lk_trie *trie)
{
    return (node *)(trie->edges + trie->buckets);
}

/* The bucket of an edge, or the empty one where it would go. */
static size_t find_edge(const lk_trie *trie, uint32_t parent, int32_t label)
{
    const node *nodes = nodes_of(trie);
    size_t bucket = lk_bucket(trie->key, (uint64_t)parent << 32 | (uint32_t)label, trie->buckets);
    for (uint32_t at = trie->edges[bucket];
         at != ROOT && (nodes[at].parent != parent || nodes[at].label != label);
         at = trie->edges[bucket])
        bucket = bucket + 1 == trie->buckets ? 0 : bucket + 1;
    return bucket;
}

/* A placeholder matches nothing, and must not be taken for an ending's label. */
static uint32_t child_of(const lk_trie *trie, uint32_t parent, int32_t token)
{
    return token < 0 ? ROOT : trie->edges[find_edge(trie, parent, token)];
}

static uint32_t next_state(const lk_trie *trie, uint32_t state, int32_t token)
{
    uint32_t child = child_of(trie, state, token);
    while (child == ROOT && state != ROOT) {
        state = nodes_of(trie)[state].fallback;
        child = child_of(trie, state, token);
    }
    return child;
}

static uint32_t add_edge(lk_trie *trie, lk_trie_kind kind, uint32_t parent, int32_t label)
{
    uint32_t *edge = trie->edges + find_edge(trie, parent, label);
    if (*edge != ROOT)
        return *edge;
    node *nodes = nodes_of(trie), added = {.parent = parent, .label = label};
    if (kind == LK_TRIE_OF_BREAKERS && parent != ROOT) {
        added.fallback = next_state(trie, nodes[parent].fallback, label);
        added.matched = nodes[added.fallback].matched;
    } else if (label < 0) {
        added.next_leaf = nodes[parent].first_leaf;
        nodes[parent].first_leaf = trie->nodes;
    }
    nodes[trie->nodes] = added;
    return *edge = trie->nodes++;
}

/* A sequence on its way into the trie. */
typedef struct {
    uint32_t index, start, node;
} cursor;

/* Sequences go in from their ends, and an ending's last token after all its others. */
static int32_t label_at(const int32_t *tokens, size_t length, lk_trie_kind kind, size_t depth)
{
    if (kind == LK_TRIE_OF_BREAKERS)
        return tokens[length - depth];
    return depth < length ? tokens[length - 1 - depth] : ~tokens[length - 1];
}

/* Level by level, because a node's fallback needs all shallower nodes to be there. */
static void insert_all(lk_trie *trie, lk_trie_kind kind, const lk_token_list *sequences,
                       cursor *cursors)
{
    for (size_t n = sequences->n; n > 0;) {
        const uint32_t depth = ++trie->longest;
        size_t unfinished = 0;
        for (size_t i = 0; i < n; i++) {
            cursor c = cursors[i];
            const size_t length = sequences->lengths[c.index];
            node *nodes = nodes_of(trie);
            c.node = add_edge(trie, kind, c.node,
                              label_at(sequences->tokens + c.start, length, kind, depth));
            if (depth < length)
                cursors[unfinished++] = c;
            else if (kind == LK_TRIE_OF_BREAKERS)
                nodes[c.node].matched = depth;
            else if (sequences->values)
                nodes[c.node].value = lk_biased(nodes[c.node].value, sequences->values[c.index]);
        }
        n = unfinished;
    }
}

static size_t size_of(size_t buckets, size_t nodes)
{
    return sizeof(lk_trie) + buckets * sizeof(uint32_t) + nodes * sizeof(node);
}

lk_trie *lk_trie_create(const lk_token_list *sequences, size_t total, lk_trie_kind kind,
                        size_t *size)
{
    const size_t buckets = 2 * total + 1;
    lk_trie *trie = calloc(1, size_of(buckets, total + 1));
    cursor *cursors = trie ? malloc(sequences->n * sizeof *cursors) : NULL;
    if (!cursors) {
        free(trie);
        return NULL;
    }
    trie->key = lk_hash_key(trie);
    trie->buckets = (uint32_t)buckets;
    trie->nodes = 1;
    for (size_t i = 0, start = 0; i < sequences->n; start += sequences->lengths[i++])
        cursors[i] = (cursor){(uint32_t)i, (uint32_t)start, ROOT};
    insert_all(trie, kind, sequences, cursors);
    free(cursors);
    *size = size_of(buckets, trie->nodes);
    return trie;
}

void lk_trie_complete(const lk_trie *endings, const lk_text *text, lk_ending_visitor *found,
                      void *context)
{
    const node *nodes = nodes_of(endings);
    uint32_t at = ROOT;
    size_t position = text->length;
    do {
        for (uint32_t leaf = nodes[at].first_leaf; leaf != ROOT; leaf = nodes[leaf].next_leaf)
            found(context, ~nodes[leaf].label, nodes[leaf].value);
        at = position > 0 ? child_of(endings, at, lk_token_at(text, --position)) : ROOT;
    } while (at != ROOT);
}

size_t lk_trie_tokens_since(const lk_trie *breakers, const lk_text *text, size_t limit)
{
    uint32_t state = ROOT;
    /* Read backwards, a breaker is known only at its start. So the walk goes past the limit while
     * it may be inside one that ends sooner. */
    for (size_t read = 0;
         read < text->length && read < limit + (state == ROOT ? 0 : breakers->longest);) {
        state = next_state(breakers, state, lk_token_at(text, text->length - ++read));
        size_t matched = nodes_of(breakers)[state].matched;
        if (matched)
            limit = lk_least(limit, read - matched);
    }
    return limit;
}

bool lk_trie_has_single(const lk_trie *breakers, int32_t token)
{
    return nodes_of(breakers)[child_of(breakers, ROOT, token)].matched != 0;
}

/* A hash table that readers walk without a lock: nodes are never freed, only reused in place.
   A handle may be added twice, since drivers may give equal objects one handle. */
#include "containers/containers.h"

#define BUCKET_BITS 14

typedef struct Node {
    struct Node *next;
    uint64_t key; /* 0 while vacant */
    const void *owner;
    VkObjectType type;
    void *state;
    Release release;
} Node;

static Node *buckets[1 << BUCKET_BITS];
Lock handles_lock;

static Node **bucket_of(uint64_t key) {
    return &buckets[key * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)];
}

static Node *find_node(const void *owner, VkObjectType type, uint64_t key) {
    if (!key) return NULL;
    for (Node *node = LOAD(*bucket_of(key)); node; node = node->next) {
        /* The key is read twice in case the node changed hands in between. */
        if (LOAD(node->key) == key && LOAD(node->owner) == owner && LOAD(node->type) == type &&
            LOAD(node->key) == key)
            return node;
    }
    return NULL;
}

bool handle_add(const void *owner, VkObjectType type, uint64_t key, void *state, Release release) {
    lock(&handles_lock);
    Node **bucket = bucket_of(key), *node = *bucket;
    while (node && node->key) node = node->next;
    if (!node && (node = allocate_essential(sizeof *node))) {
        node->next = *bucket;
        STORE(*bucket, node);
    }
    if (node) {
        STORE(node->owner, owner);
        STORE(node->type, type);
        STORE(node->state, state);
        node->release = release;
        STORE(node->key, key);
    }
    unlock(&handles_lock);
    return node;
}

void *handle_find(const void *owner, VkObjectType type, uint64_t key) {
    Node *node = find_node(owner, type, key);
    return node ? LOAD(node->state) : NULL;
}

static Node take(const void *owner, VkObjectType type, uint64_t key) {
    lock(&handles_lock);
    Node *node = find_node(owner, type, key), taken = {0};
    if (node) {
        taken = *node;
        STORE(node->key, 0);
    }
    unlock(&handles_lock);
    return taken;
}

void *handle_take(const void *owner, VkObjectType type, uint64_t key) {
    return take(owner, type, key).state;
}

void handle_drop(const void *owner, VkObjectType type, uint64_t key) {
    Node taken = take(owner, type, key);
    if (taken.release) taken.release(taken.state);
}

/* For what a program leaves behind when it destroys the owner. */
void handle_drop_all(const void *owner) {
    for (size_t i = 0; i < LENGTH(buckets); i++)
        for (Node *node = LOAD(buckets[i]); node; node = node->next)
            if (LOAD(node->owner) == owner) handle_drop(owner, LOAD(node->type), LOAD(node->key));
}

void keep_state(const void *owner, VkObjectType type, uint64_t key, void *state, Release release) {
    if (state && !handle_add(owner, type, key, state, release) && release) release(state);
}

/* Structure chains. A program's chain may be read-only, so changes go to a copy. */
#include "containers/containers.h"

const void *chain_find(const void *chain, VkStructureType type) {
    const VkBaseInStructure *node = chain;
    while (node && node->sType != type) node = node->pNext;
    return node;
}

/* Copies the chain as far as `type`, and returns that copy. NULL if the structure is absent,
   or if one of unknown size comes first. */
void *chain_edit(const void **chain, VkStructureType type, Scratch *scratch) {
    if (!chain_find(*chain, type)) return NULL;
    VkBaseInStructure head = {.pNext = *chain}, *copy = &head;
    do {
        size_t bytes = structure_size(copy->pNext->sType);
        VkBaseInStructure *next = bytes ? scratch_copy(scratch, copy->pNext, bytes, 0) : NULL;
        if (!next) return NULL;
        copy->pNext = next;
        copy = next;
    } while (copy->sType != type);
    *chain = head.pNext;
    return copy;
}

/* These nodes belong to the loader, which expects layers to advance their links. */
LoaderInfo *loader_info(const void *chain, VkStructureType type, int function) {
    const LoaderInfo *info = chain_find(chain, type);
    while (info && info->function != function) info = chain_find(info->pNext, type);
    return (LoaderInfo *)info;
}

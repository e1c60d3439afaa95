// Merge-sorts each query's top_k entries. In each pass a work-item produces `stretch` of them, and the last pass writes
// the reply's scores, whose type is DTYPE, and indices.
#include "search/ranking.clh"

#define PASS_PARAMS                                                                                                    \
    long first, long end, long top_k, long run, long stretch, global const entry_t *from, long from_pitch,             \
        global entry_t *to, long to_pitch, int is_last, REPLY_PARAMS

struct destination {
    global entry_t *entries;
    global in_t *best;
    global long *indices;
    int is_last, negates;
};
#define DESTINATION(query)                                                                                             \
    {                                                                                                                  \
        to + (query)*to_pitch, best + best_offset + (query)*top_k, indices + indices_offset + (query)*top_k, is_last,  \
            negates                                                                                                    \
    }

INLINE void put(const struct destination *to, long place, entry_t entry)
{
    if (to->is_last)
        write_reply(to->best, 0, to->indices, 0, to->negates, place, entry);
    else
        to->entries[place] = entry;
}

// The first pass: a rank sort of each `run` entries. Only NO_ENTRY can repeat, and its ties are broken by position.
kernel void sort_runs(PASS_PARAMS)
{
    long item = first + get_global_id(0), stretches = (top_k + stretch - 1) / stretch;
    if (item >= end)
        return;
    long query = item / stretches, start = item % stretches * stretch;
    const struct destination destination = DESTINATION(query);
    from += query * from_pitch;
    for (long i = start; i < min(start + stretch, top_k); i++) {
        long low = i & -run, high = min(low + run, top_k), place = low;
        entry_t entry = from[i];
        for (long other = low; other < i; other++)
            place += reaches(from[other], entry);
        for (long other = i + 1; other < high; other++)
            place += !reaches(entry, from[other]);
        put(&destination, place, entry);
    }
}

// A position in the merged output, and the next entry of each input run. find_cursor() is the merge-path search.
struct cursor {
    long place, left, right;
};

INLINE struct cursor find_cursor(global const entry_t *from, long low, long middle, long high, long place)
{
    long left = max(low, place - (high - middle)), most = min(middle, place);
    while (left < most) {
        long probe = (left + most) / 2;
        if (reaches(from[probe], from[middle + place - probe - 1]))
            left = probe + 1;
        else
            most = probe;
    }
    return (struct cursor){place, left, middle + place - left};
}

// Branchless, since a branch on the comparison would be mispredicted half the time.
INLINE void merge_one(global const entry_t *from, long middle, long high, struct cursor *at,
                      const struct destination *destination)
{
    bool takes_left = (at->left < middle) &
                      ((at->right == high) | reaches(from[min(at->left, high - 1)], from[min(at->right, high - 1)]));
    put(destination, at->place++, from[at->right + ((at->left - at->right) & -(long)takes_left)]);
    at->left += takes_left;
    at->right += !takes_left;
}

// Produces positions `start` to `stop`. Each step depends on the last, so a long range interleaves two cursors.
INLINE void merge_part(global const entry_t *from, long low, long middle, long high, long start, long stop,
                       const struct destination *destination)
{
    struct cursor at = find_cursor(from, low, middle, high, start);
    if (stop - start >= 32) {
        long halfway = (start + stop) / 2;
        struct cursor later = find_cursor(from, low, middle, high, halfway);
        while (at.place < halfway) {
            merge_one(from, middle, high, &at, destination);
            merge_one(from, middle, high, &later, destination);
        }
        at = later;
    }
    while (at.place < stop)
        merge_one(from, middle, high, &at, destination);
}

// Merges sorted runs in pairs. `run` and `stretch` are powers of two.
kernel void merge_runs(PASS_PARAMS)
{
    long item = first + get_global_id(0), stretches = (top_k + stretch - 1) / stretch;
    if (item >= end)
        return;
    long query = item / stretches, start = item % stretches * stretch, stop = min(start + stretch, top_k);
    const struct destination destination = DESTINATION(query);
    for (long high; start < stop; start = high) {
        long low = start & -(2 * run);
        high = min(low + 2 * run, top_k);
        merge_part(from + query * from_pitch, low, min(low + run, top_k), high, start, min(stop, high), &destination);
    }
}

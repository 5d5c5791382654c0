// Programs with one mistake each, for `rescl run --check`. The test finds lines by their comments.
#include "cases.hpp"

using namespace sycl;

struct Node {
    Node *next;
    int value;
};

CASE(use_after_free) {
    Usm<int> total(q, 1);
    Usm<Node> list(q, 1);
    Node *second = malloc_shared<Node>(1, q); // second allocated
    *second = {nullptr, 2};
    list[0] = {second, 1};
    free(second, q); // second freed
    int *sum = total.data;
    Node *head = list.data;
    q.single_task([=] { // sum enqueued
         *sum = head->value;
         *sum += head->next->value; // second read
     }).wait();
}

// The access itself is in SYCL's headers.
CASE(atomic_after_free) {
    Usm<int *> slot(q, 1);
    int **where = slot.data;
    *where = malloc_device<int>(1, q);
    free(*where, q); // counter freed
    q.parallel_for(4, [=](id<1>) {
         atomic_ref<int, memory_order::relaxed, memory_scope::device> counter(**where);
         counter += 1; // counter updated
     }).wait();
}

CASE(accessor_overrun) {
    buffer<int> memory(100); // buffer made
    q.submit([&](handler &h) {
        accessor out(memory, h, write_only, no_init);
        h.parallel_for(100, [=](id<1> i) {
            out[i + 1] = i; // buffer written
        });
    });
}

CASE(local_overrun) {
    buffer<int> memory(32);
    q.submit([&](handler &h) {
        accessor out(memory, h, write_only, no_init);
        local_accessor<int> tile(32, h);
        h.parallel_for(nd_range<1>(32, 32), [=](nd_item<1> it) {
            size_t i = it.get_local_id(0);
            tile[i] = i;
            group_barrier(it.get_group());
            atomic_ref<int, memory_order::relaxed, memory_scope::work_group> next(tile[i + 1]);
            out[i] = next.load(); // tile read
        });
    });
}

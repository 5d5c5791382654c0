// USM, buffers, local memory and device globals.
#include "cases.hpp"

using namespace sycl;
namespace oneapi = sycl::ext::oneapi;
namespace experimental = oneapi::experimental;

constexpr size_t N = 1000;
constexpr usm::alloc KINDS[] = {usm::alloc::device, usm::alloc::host, usm::alloc::shared};

CASE(each_kind_of_usm_is_read_and_written) {
    std::vector<int> input(N);
    for (size_t i = 0; i < N; i++) input[i] = scattered(i);
    for (auto from : KINDS)
        for (auto to : KINDS) {
            Usm<int> source(q, N, from), target(q, N, to);
            int *in = source.data, *out = target.data;
            event copied = q.copy(input.data(), in, N);
            q.parallel_for(N, copied, [=](id<1> i) { out[i] = 3 * in[N - 1 - i]; });
            auto result = target.read();
            EXPECT_EACH(N, result[i] == 3 * input[N - 1 - i]);
        }
}

CASE(the_host_and_kernels_take_turns_without_a_map) {
    for (auto kind : {usm::alloc::host, usm::alloc::shared})
        for (size_t count : {N, size_t(1) << 20}) {
            Usm<long> memory(q, count, kind);
            long *data = memory.data, step = count / N;
            for (int turn = 0; turn < 3; turn++) {
                for (size_t i = 0; i < N; i++) data[i * step] += i;
                if (turn == 1) q.prefetch(data, count * sizeof(long));
                q.parallel_for(N, [=](id<1> i) { data[i * step] *= 2; }).wait();
            }
            EXPECT_EACH(N, data[i * step] == long(14 * i));
        }
}

CASE(pointers_tell_their_kind_and_keep_their_alignment) {
    int plain;
    EXPECT(get_pointer_type(&plain, q.get_context()) == usm::alloc::unknown);
    for (auto kind : KINDS) {
        char *data = static_cast<char *>(aligned_alloc(128, 300, q, kind));
        EXPECT(data && reinterpret_cast<uintptr_t>(data) % 128 == 0);
        EXPECT(get_pointer_type(data + 299, q.get_context()) == kind);
        EXPECT(get_pointer_device(data, q.get_context()) == q.get_device());
        free(data, q);
    }
}

struct Node {
    Node *next;
    long value;
};

// Only the head is an argument, and the list grows between launches.
CASE(a_list_leads_through_all_three_kinds) {
    std::vector<Node *> nodes;
    Usm<long> total(q, 1);
    long expected = 0, *sum = total.data;
    for (int round = 0; round < 4; round++) {
        for (int added = 0; added < 75; added++) {
            Node node{nodes.empty() ? nullptr : nodes.back(), scattered(nodes.size())};
            nodes.push_back(malloc<Node>(1, q, KINDS[nodes.size() % 3]));
            q.copy(&node, nodes.back(), 1).wait();
            expected += node.value;
        }
        Node *head = nodes.back();
        q.single_task([=] {
             *sum = 0;
             for (Node *node = head; node; node = node->next) *sum += node->value;
         }).wait();
        EXPECT(*sum == expected);
        for (int removed = 0; removed < 20; removed++) {
            free(nodes.back(), q);
            nodes.pop_back();
            expected -= scattered(nodes.size());
        }
    }
    for (Node *node : nodes) free(node, q);
}

CASE(the_host_follows_pointers_that_a_kernel_stored) {
    Usm<Node> pool(q, 64);
    Node *nodes = pool.data;
    q.parallel_for(64, [=](id<1> i) { nodes[i] = {&nodes[(5 * i + 1) % 64], long(i)}; }).wait();
    EXPECT_EACH(64, nodes[i].next->value == long(5 * i + 1) % 64);
}

CASE(a_kernel_may_hold_pointers_that_it_does_not_follow) {
    Usm<int> memory(q, 1024, usm::alloc::device);
    Usm<uintptr_t> seen(q, 3);
    int plain, *none = nullptr, *end = memory.data + 1024, *foreign = &plain;
    uintptr_t *out = seen.data;
    q.single_task([=] {
         end[-1] = 7;
         out[0] = uintptr_t(none), out[1] = uintptr_t(end), out[2] = uintptr_t(foreign);
     }).wait();
    EXPECT(out[0] == 0 && out[1] == uintptr_t(end) && out[2] == uintptr_t(foreign));
    EXPECT(memory.read()[1023] == 7);
}

CASE(usm_is_filled_and_copied_at_odd_offsets) {
    struct Triple { char bytes[3]; };
    for (auto kind : KINDS) {
        Usm<char> memory(q, N, kind), other(q, N, usm::alloc::device);
        std::vector<char> expected(N);
        q.memset(memory.data + 1, 9, 98).wait();
        std::fill_n(&expected[1], 98, 9);
        q.fill(reinterpret_cast<short *>(memory.data + 102), short(0x0201), 49).wait();
        for (int i = 0; i < 98; i++) expected[102 + i] = 1 + i % 2;
        q.fill(reinterpret_cast<Triple *>(memory.data + 301), Triple{{4, 5, 6}}, 33).wait();
        for (int i = 0; i < 99; i++) expected[301 + i] = 4 + i % 3;
        q.memcpy(other.data + 7, memory.data, 400).wait();
        q.memcpy(memory.data + 555, other.data + 7, 400).wait();
        std::copy_n(&expected[0], 400, &expected[555]);
        EXPECT(memory.read() == expected);
    }
}

CASE(a_vector_lives_in_shared_memory) {
    std::vector<long, usm_allocator<long, usm::alloc::shared>> values(q);
    for (size_t i = 0; i < N; i++) values.push_back(i);
    long *data = values.data();
    q.parallel_for(N, [=](id<1> i) { data[i] = data[i] * data[i] - 7; }).wait();
    EXPECT_EACH(N, values[i] == long(i * i) - 7);
}

CASE(accessors_order_the_kernels_that_share_buffers) {
    std::vector<int> first(N), last(N);
    std::iota(first.begin(), first.end(), 0);
    {
        buffer<int> a(first), c(last);
        buffer<int> b(N);
        q.submit([&](handler &h) {
            accessor in(a, h, read_only);
            accessor out(b, h, write_only, no_init);
            h.parallel_for(N, [=](id<1> i) { out[i] = in[i] + 1; });
        });
        b.get_host_access()[5] = 100;
        q.submit([&](handler &h) {
            accessor one(a, h, read_only), other(b, h, read_only);
            accessor out(c, h, write_only);
            h.parallel_for(N, [=](id<1> i) { out[i] = one[i] * other[i]; });
        });
    }
    EXPECT_EACH(N, last[i] == int(i == 5 ? 500 : i * (i + 1)));
}

CASE(ranged_accessors_reach_a_box_of_a_buffer) {
    buffer<int, 3> cube(range(6, 7, 8));
    range<3> box(2, 3, 4);
    std::vector<int> copy(box.size());
    q.submit([&](handler &h) { h.fill(accessor(cube, h, write_only), -1); });
    q.submit([&](handler &h) {
        accessor part(cube, h, box, id(1, 2, 3));
        h.parallel_for(box, [=](item<3> it) { part[it.get_id()] = it.get_linear_id(); });
    });
    q.submit([&](handler &h) { h.copy(accessor(cube, h, box, id(1, 2, 3), read_only), copy.data()); }).wait();
    EXPECT_EACH(box.size(), copy[i] == int(i));
    host_accessor all(cube, read_only);
    EXPECT(all[2][4][6] == 23 && std::count(all.begin(), all.end(), -1) == 6 * 7 * 8 - 24);
}

CASE(sub_buffers_and_reinterpreted_buffers_share_memory) {
    size_t half = q.get_device().get_info<info::device::mem_base_addr_align>() / 8;
    std::vector<uint32_t> words(2 * half, 1);
    {
        buffer whole(words);
        buffer<uint32_t> upper(whole, id(half), range(half));
        auto bytes = whole.reinterpret<uint8_t>(range(8 * half));
        q.submit([&](handler &h) {
            accessor it(upper, h);
            h.parallel_for(half, [=](id<1> i) { it[i] += 2; });
        });
        q.submit([&](handler &h) {
            accessor it(bytes, h);
            h.parallel_for(2 * half, [=](id<1> i) { it[4 * i + 1] = 1; });
        });
    }
    EXPECT_EACH(2 * half, words[i] == (i < half ? 257 : 259));
}

CASE(local_accessors_hold_the_tiles_of_a_product) {
    constexpr size_t SIDE = 24, TILE = 8;
    std::vector<float> a(SIDE * SIDE), c(SIDE * SIDE);
    for (size_t i = 0; i < a.size(); i++) a[i] = scattered(i) % 16;
    {
        buffer<float, 2> matrix(a.data(), range(SIDE, SIDE)), square(c.data(), range(SIDE, SIDE));
        q.submit([&](handler &h) {
            accessor in(matrix, h, read_only);
            accessor out(square, h, write_only);
            local_accessor<float, 2> left(range(TILE, TILE), h), right(range(TILE, TILE), h);
            h.parallel_for(nd_range<2>({SIDE, SIDE}, {TILE, TILE}), [=](nd_item<2> it) {
                size_t y = it.get_local_id(0), x = it.get_local_id(1);
                float sum = 0;
                for (size_t start = 0; start < SIDE; start += TILE) {
                    left[y][x] = in[it.get_global_id(0)][start + x];
                    right[y][x] = in[start + y][it.get_global_id(1)];
                    group_barrier(it.get_group());
                    for (size_t k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
                    group_barrier(it.get_group());
                }
                out[it.get_global_id()] = sum;
            });
        });
    }
    auto product = [&](size_t i) {
        float sum = 0;
        for (size_t k = 0; k < SIDE; k++) sum += a[i / SIDE * SIDE + k] * a[k * SIDE + i % SIDE];
        return sum;
    };
    EXPECT_EACH(c.size(), c[i] == product(i));
}

CASE(groups_have_memory_of_their_own) {
    buffer<int> result(256);
    q.submit([&](handler &h) {
        accessor out(result, h, write_only);
        h.parallel_for_work_group(range(4), range(64), [=](group<1> g) {
            int shared[64], base = 1000 * g.get_group_id(0);
            private_memory<int> own(g);
            g.parallel_for_work_item([&](h_item<1> it) { own(it) = shared[it.get_local_id(0)] = it.get_global_id(0); });
            g.parallel_for_work_item([&](h_item<1> it) { out[it.get_global_id()] = base + own(it) + shared[63 - it.get_local_id(0)]; });
        });
    });
    q.submit([&](handler &h) {
        accessor out(result, h);
        h.parallel_for(nd_range<1>(256, 32), [=](nd_item<1> it) {
            auto &shared = *oneapi::group_local_memory_for_overwrite<int[32]>(it.get_group());
            shared[it.get_local_id(0)] = it.get_global_id(0);
            group_barrier(it.get_group());
            out[it.get_global_id()] += shared[it.get_local_id(0) ^ 1];
        });
    });
    host_accessor out(result);
    EXPECT_EACH(256, out[i] == int(i / 64 * 1128 + 63 + (i ^ 1)));
}

CASE(a_group_copies_to_local_memory_and_back) {
    std::vector<int> values(256);
    std::iota(values.begin(), values.end(), 0);
    {
        buffer memory(values);
        q.submit([&](handler &h) {
            accessor all(memory, h);
            local_accessor<int> tile(64, h);
            h.parallel_for(nd_range<1>(256, 64), [=](nd_item<1> it) {
                auto global = all.get_multi_ptr<access::decorated::yes>() + 64 * it.get_group(0);
                auto local = tile.get_multi_ptr<access::decorated::yes>();
                it.wait_for(it.async_work_group_copy(local, global, 64));
                tile[it.get_local_id(0)] *= -1;
                group_barrier(it.get_group());
                it.wait_for(it.async_work_group_copy(global, local, 64));
            });
        });
    }
    EXPECT_EACH(256, values[i] == -int(i));
}

// The first is a pointer to USM, and the others are variables of the program. No kernel in this file
// may use doubles: DPC++ would make a second image, with copies of them, and read the wrong one.
experimental::device_global<int[4]> counters;
using InImage = decltype(experimental::properties(experimental::device_image_scope));
experimental::device_global<long[4], InImage> table;
experimental::device_global<int, InImage> calls;

CASE(a_device_global_keeps_its_value) {
    int values[4] = {1, 2, 3, 4};
    q.copy(values, counters).wait();
    for (int turn = 0; turn < 2; turn++) q.parallel_for(4, [=](id<1> i) { counters[i] *= 3; }).wait();
    q.copy(counters, values).wait();
    EXPECT_EACH(4, values[i] == int(9 * (i + 1)));
}

CASE(the_host_reaches_a_device_global_of_one_image) {
    long values[4] = {1, 2, 3, 4}, third = 30;
    int count = -1;
    q.copy(values, table).wait();
    q.memcpy(table, &third, sizeof third, 2 * sizeof third).wait();
    for (int turn = 0; turn < 2; turn++)
        q.single_task([=] {
             calls = calls + 1;
             for (int i = 0; i < 4; i++) table[i] += calls;
         }).wait();
    q.copy(table, values).wait();
    q.copy(calls, &count).wait();
    EXPECT(count == 2 && values[0] == 4 && values[1] == 5 && values[2] == 33 && values[3] == 7);
}

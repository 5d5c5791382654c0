// Reductions, group algorithms and atomics.
#include "cases.hpp"

#include <atomic>

using namespace sycl;
namespace oneapi = sycl::ext::oneapi;

// The last sub-group of each group is partial.
constexpr size_t GROUP = 80, N = 3 * GROUP;

template <class T> static std::vector<T> contents(buffer<T> &memory) {
    host_accessor all(memory, read_only);
    return {all.begin(), all.end()};
}

// What `function` gives in each work-item.
template <class T, class Function> static std::vector<T> in_each_item(queue &q, Function function) {
    buffer<T> results(N);
    q.submit([&](handler &h) {
        accessor out(results, h, write_only, no_init);
        h.parallel_for(nd_range<1>(N, GROUP), [=](nd_item<1> it) { out[it.get_global_id()] = function(it); });
    });
    return contents(results);
}

static int value_of(nd_item<1> it) { return scattered(it.get_global_id(0)); }

static long sum_of(size_t first, size_t end) {
    long sum = 0;
    for (size_t i = first; i < end; i++) sum += scattered(i);
    return sum;
}

// The work-items of the sub-group that holds work-item `i`.
struct Lanes {
    size_t first, end;
    Lanes(size_t i, size_t size) : first(i - i % GROUP % size), end(std::min(first + size, i / GROUP * GROUP + GROUP)) {}
};

static size_t sub_group_size(queue &q) {
    auto sizes = in_each_item<size_t>(q, [](nd_item<1> it) { return it.get_sub_group().get_max_local_range()[0]; });
    auto listed = q.get_device().get_info<info::device::sub_group_sizes>();
    EXPECT(std::count(listed.begin(), listed.end(), sizes[0]) == 1);
    return sizes[0];
}

CASE(a_range_is_reduced_into_buffers) {
    int sum = 5, most = 0;
    {
        buffer<int> sums(&sum, 1), maxima(&most, 1);
        q.submit([&](handler &h) {
            h.parallel_for(range(3001), reduction(sums, h, plus<>()), reduction(maxima, h, maximum<>()),
                           [=](id<1> i, auto &sum, auto &most) { sum += scattered(i), most.combine(scattered(i) + i); });
        });
    }
    int expected = 0;
    for (int i = 0; i < 3001; i++) expected = std::max(expected, scattered(i) + i);
    EXPECT(sum == 5 + sum_of(0, 3001) && most == expected);
}

CASE(a_range_is_reduced_into_usm) {
    Usm<double> total(q, 1, usm::alloc::device);
    Usm<float> small(q, 1);
    Usm<int> bins(q, 4);
    small[0] = 99;
    q.parallel_for(nd_range<1>(N, GROUP), reduction(total.data, plus<>()), [=](nd_item<1> it, auto &sum) { sum += value_of(it) / 4.0; });
    q.parallel_for(range(N), reduction(small.data, plus<>(), property::reduction::initialize_to_identity()),
                   [=](id<1> i, auto &sum) { sum += scattered(i); });
    q.parallel_for(range(N), reduction(span<int, 4>(bins.data, 4), 0, plus<>()), [=](id<1> i, auto &counts) { counts[i % 4] += i; });
    EXPECT(total.read()[0] == sum_of(0, N) / 4.0 && small[0] == sum_of(0, N));
    EXPECT_EACH(4, bins[i] == int(N / 4 * i + N * (N / 4 - 1) / 2));
}

CASE(a_reduction_has_an_operation_of_its_own) {
    struct Least { int value, index; };
    auto lesser = [](Least a, Least b) { return a.value < b.value || (a.value == b.value && a.index < b.index) ? a : b; };
    Usm<Least> least(q, 1);
    Least expected = least[0] = {1000, 0};
    q.parallel_for(range(777), reduction(least.data, expected, lesser), [=](id<1> i, auto &it) { it.combine({scattered(i), int(i)}); }).wait();
    for (int i = 0; i < 777; i++) expected = lesser(expected, {scattered(i), i});
    EXPECT(least[0].value == expected.value && least[0].index == expected.index);
}

CASE(a_work_group_reduces_scans_and_votes) {
    struct Results { long sum, before; double most; short upto; int fifth, bits; bool any, all; };
    auto got = in_each_item<Results>(q, [](nd_item<1> it) {
        auto g = it.get_group();
        int x = value_of(it);
        return Results{reduce_over_group(g, long(x), plus<>()), exclusive_scan_over_group(g, long(x), 7L, plus<>()),
                       reduce_over_group(g, double(it.get_global_id(0)), maximum<>()),
                       inclusive_scan_over_group(g, short(2), plus<short>()), group_broadcast(g, x, 5),
                       inclusive_scan_over_group(g, 1 << it.get_local_id(0) / 4, bit_or<>()),
                       any_of_group(g, it.get_global_id(0) == 100), all_of_group(g, it.get_global_id(0) != 200)};
    });
    auto first = [](size_t i) { return i - i % GROUP; };
    EXPECT_EACH(N, got[i].sum == sum_of(first(i), first(i) + GROUP) && got[i].before == 7 + sum_of(first(i), i));
    EXPECT_EACH(N, got[i].most == first(i) + GROUP - 1 && got[i].upto == short(2 * (i % GROUP + 1)));
    EXPECT_EACH(N, got[i].fifth == scattered(first(i) + 5) && got[i].bits == (2 << i % GROUP / 4) - 1);
    EXPECT_EACH(N, got[i].any == (i / GROUP == 1) && got[i].all == (i / GROUP != 2));
}

CASE(a_work_group_multiplies_and_combines_bits) {
    struct Results { long product; float before; uint8_t odd; uint64_t common; bool all, some; };
    auto got = in_each_item<Results>(q, [](nd_item<1> it) {
        auto g = it.get_group();
        size_t own = it.get_local_id(0);
        return Results{reduce_over_group(g, own % 4 ? 1L : -3L, multiplies<>()), exclusive_scan_over_group(g, 2.0f, multiplies<>()),
                       exclusive_scan_over_group(g, uint8_t(1), bit_xor<uint8_t>()), reduce_over_group(g, ~(uint64_t(1) << own / 2), bit_and<>()),
                       inclusive_scan_over_group(g, own != 70, logical_and<>()), exclusive_scan_over_group(g, own == 40, logical_or<>())};
    });
    EXPECT_EACH(N, got[i].product == 3486784401 && got[i].before == std::ldexp(1.0f, i % GROUP));
    EXPECT_EACH(N, got[i].odd == i % 2 && got[i].common == ~uint64_t(0) << 40);
    EXPECT_EACH(N, got[i].all == (i % GROUP < 70) && got[i].some == (i % GROUP > 40));
}

CASE(a_work_group_scans_an_array) {
    std::vector<int> values(333), sums(334);
    for (size_t i = 0; i < 333; i++) values[i] = scattered(i);
    {
        buffer input(values), output(sums);
        q.submit([&](handler &h) {
            accessor in(input, h, read_only);
            accessor out(output, h);
            h.parallel_for(nd_range<1>(GROUP, GROUP), [=](nd_item<1> it) {
                joint_exclusive_scan(it.get_group(), &in[0], &in[0] + 333, &out[0], plus<>());
                out[333] = joint_reduce(it.get_group(), &in[0], &in[0] + 333, plus<>());
            });
        });
    }
    EXPECT_EACH(334, sums[i] == sum_of(0, i));
}

CASE(a_sub_group_reduces_and_shuffles) {
    struct Pair { char tag; double value; };
    struct Results { int sum, upto, left, right, leader; long product; float2 swapped; Pair chosen; unsigned odd; };
    auto got = in_each_item<Results>(q, [](nd_item<1> it) {
        auto g = it.get_sub_group();
        int x = value_of(it);
        return Results{reduce_over_group(g, x, plus<>()), inclusive_scan_over_group(g, x, plus<>()),
                       shift_group_left(g, x, 3), shift_group_right(g, x, 2), group_broadcast(g, x),
                       reduce_over_group(g, 1L + g.get_local_linear_id() % 2, multiplies<>()),
                       permute_group_by_xor(g, float2(x, -x), 5), select_from_group(g, Pair{char(x), x / 2.0}, 9),
                       oneapi::group_ballot(g, g.get_local_id()[0] % 2).count()};
    });
    size_t size = sub_group_size(q);
    for (size_t i = 0; i < N; i++) {
        auto [first, end] = Lanes(i, size);
        const Results &it = got[i];
        EXPECT(it.sum == sum_of(first, end) && it.upto == sum_of(first, i + 1) && it.leader == scattered(first));
        EXPECT((i + 3 >= end || it.left == scattered(i + 3)) && (i < first + 2 || it.right == scattered(i - 2)));
        EXPECT(it.swapped.x() == scattered(i ^ 5) && it.swapped.y() == -scattered(i ^ 5));
        EXPECT(it.chosen.tag == char(scattered(first + 9)) && it.chosen.value == scattered(first + 9) / 2.0);
        EXPECT(it.odd == (end - first) / 2 && it.product == 1L << (end - first) / 2);
    }
}

// Every GPU has sub-groups of 64.
CASE(a_kernel_requires_its_sizes) {
    buffer<int> results(256);
    q.submit([&](handler &h) {
        accessor out(results, h, write_only);
        h.parallel_for(nd_range<1>(256, 128), [=](nd_item<1> it) [[sycl::reqd_sub_group_size(64), sycl::reqd_work_group_size(128)]] {
            out[it.get_global_id()] = reduce_over_group(it.get_sub_group(), value_of(it), plus<>());
        });
    });
    auto got = contents(results);
    EXPECT_EACH(256, got[i] == sum_of(i - i % 64, i - i % 64 + 64));
}

CASE(a_sub_group_loads_and_stores_blocks) {
    namespace experimental = oneapi::experimental;
    std::vector<int> values(512);
    std::iota(values.begin(), values.end(), 0);
    {
        buffer memory(values);
        q.submit([&](handler &h) {
            accessor all(memory, h);
            h.parallel_for(nd_range<1>(128, 128), [=](nd_item<1> it) {
                auto g = it.get_sub_group();
                int own[4], *start = &all[4 * g.get_group_linear_id() * g.get_local_linear_range()];
                experimental::properties striped{experimental::data_placement_striped, experimental::contiguous_memory,
                                                 experimental::full_group};
                experimental::group_load(g, start, span<int, 4>(own), striped);
                for (int k = 0; k < 4; k++) own[k] = 10 * own[k] + k;
                experimental::group_store(g, span<int, 4>(own), start, striped);
            });
        });
    }
    size_t size = sub_group_size(q);
    EXPECT_EACH(512, values[i] == int(10 * i + i / size % 4));
}

template <class T, memory_scope Scope = memory_scope::device, access::address_space Space = access::address_space::generic_space>
using Atomic = atomic_ref<T, memory_order::relaxed, Scope, Space>;

enum { ADDED, SUBTRACTED, LEAST, MOST, SWAPPED, EXCHANGED, STORED, ANDED, ORED, XORED, CELLS };

template <class Reference, class T> static void update_cells(T *cells, int i) {
    auto cell = [&](int index) { return Reference(cells[index]); };
    cell(ADDED).fetch_add(scattered(i), memory_order::acq_rel);
    cell(SUBTRACTED) -= 1;
    cell(LEAST).fetch_min(10 + i);
    cell(MOST).fetch_max(2000 + i);
    for (T old = cell(SWAPPED).load(memory_order::acquire); !cell(SWAPPED).compare_exchange_weak(old, old + 2);) {}
    cell(STORED).fetch_add(cell(EXCHANGED).exchange(3, memory_order::seq_cst));
    if constexpr (std::is_integral_v<T>) {
        cell(ANDED) &= ~(T(1) << i % 4);
        cell(ORED) |= T(1) << (8 * sizeof(T) - 2 - i % 4);
        cell(XORED) ^= i;
    }
}

// All cells start at 1,000.
template <class T> static void expect_cells(const T *cells) {
    EXPECT(cells[ADDED] == T(1000 + sum_of(0, N)) && cells[SUBTRACTED] == 1000 - N);
    EXPECT(cells[LEAST] == 10 && cells[MOST] == 1999 + N && cells[SWAPPED] == 1000 + 2 * N);
    EXPECT(cells[EXCHANGED] == 3 && cells[STORED] == 2000 + 3 * (N - 1));
    if constexpr (std::is_integral_v<T>) {
        T mixed = 1000;
        for (size_t i = 0; i < N; i++) mixed ^= i;
        EXPECT(cells[ANDED] == 992 && cells[ORED] == (1000 | T(15) << (8 * sizeof(T) - 5)) && cells[XORED] == mixed);
    }
}

template <class T> static void try_atomics_in_buffer_and_local_memory(queue &q) {
    std::vector<T> cells(2 * CELLS, 1000);
    {
        buffer memory(cells);
        q.submit([&](handler &h) {
            accessor global(memory, h);
            local_accessor<T> local(CELLS, h);
            h.parallel_for(nd_range<1>(N, N), [=](nd_item<1> it) {
                size_t i = it.get_local_id(0);
                if (i < CELLS) local[i] = 1000;
                group_barrier(it.get_group());
                update_cells<Atomic<T, memory_scope::device, access::address_space::global_space>>(&global[0], i);
                update_cells<Atomic<T, memory_scope::work_group, access::address_space::local_space>>(&local[0], i);
                group_barrier(it.get_group());
                if (i < CELLS) global[CELLS + i] = local[i];
            });
        });
    }
    expect_cells(&cells[0]);
    expect_cells(&cells[CELLS]);
}

template <class T> static void try_atomics_in_usm(queue &q) {
    for (auto kind : {usm::alloc::device, usm::alloc::host, usm::alloc::shared}) {
        Usm<T> memory(q, CELLS, kind);
        T *cells = memory.data;
        q.parallel_for(nd_range<1>(N, GROUP), q.fill(cells, T(1000), CELLS),
                       [=](nd_item<1> it) { update_cells<Atomic<T>>(cells, it.get_global_id(0)); });
        expect_cells(memory.read().data());
    }
}

#define ATOMICS(name, T)                                                                        \
    CASE(atomics_of_##name##_in_buffers_and_local_memory) { try_atomics_in_buffer_and_local_memory<T>(q); } \
    CASE(atomics_of_##name##_in_usm) { try_atomics_in_usm<T>(q); }
ATOMICS(int, int)
ATOMICS(unsigned, unsigned)
ATOMICS(long, long)
ATOMICS(unsigned_long_long, unsigned long long)
ATOMICS(float, float)
ATOMICS(double, double)

CASE(an_atomic_pointer_hands_out_slots) {
    Usm<int> slots(q, N);
    Usm<int *> next(q, 1);
    int **cursor = next.data;
    *cursor = slots.data;
    q.parallel_for(N, [=](id<1> i) { *Atomic<int *>(*cursor).fetch_add(1) = i; }).wait();
    EXPECT(*cursor == slots.data + N);
    std::sort(slots.data, slots.data + N);
    EXPECT_EACH(N, slots[i] == int(i));
}

CASE(the_host_and_a_kernel_count_together) {
    EXPECT(q.get_device().has(aspect::usm_atomic_host_allocations));
    Usm<int> counter(q, 1, usm::alloc::host);
    int *count = counter.data;
    q.parallel_for(N, [=](id<1>) { Atomic<int, memory_scope::system>(*count)++; });
    for (int i = 0; i < 100000; i++) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
    q.wait();
    EXPECT(*count == 100000 + N);
}

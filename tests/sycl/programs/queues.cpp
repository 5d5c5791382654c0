// Queues, events, host tasks and graphs.
#include "cases.hpp"

#include <sycl/backend/opencl.hpp>
#include <ur_api.h>

#include <future>
#include <thread>

using namespace sycl;
namespace experimental = sycl::ext::oneapi::experimental;
using experimental::command_graph;
namespace graph_property = experimental::property::graph;

constexpr size_t N = 128;

// No two of these commute, so a result tells the order in which they ran.
static unsigned stepped(unsigned value, unsigned step) { return 31 * value + step; }

struct Step {
    unsigned *data, step;
    void operator()(id<1> i) const { data[i] = stepped(data[i], step + i); }
};

static unsigned after(std::vector<unsigned> steps, size_t i, unsigned value = 0) {
    for (unsigned step : steps) value = stepped(value, step + i);
    return value;
}

static queue another(queue &q, property_list properties) { return queue(q.get_context(), q.get_device(), properties); }

CASE(an_in_order_queue_needs_no_events) {
    queue ordered = another(q, property::queue::in_order());
    Usm<unsigned> one(ordered, N, usm::alloc::device), other(ordered, N, usm::alloc::device);
    std::vector<unsigned> steps(100);
    std::iota(steps.begin(), steps.end(), 0);
    unsigned *from = one.data, *to = other.data;
    for (unsigned step : steps) {
        ordered.parallel_for(N, Step{from, step});
        ordered.copy(from, to, N);
        std::swap(from, to);
    }
    auto result = one.read();
    EXPECT_EACH(N, result[i] == after(steps, i));
}

CASE(events_order_an_out_of_order_queue) {
    Usm<unsigned> left(q, N), right(q, N), sum(q, N);
    unsigned *a = left.data, *b = right.data, *c = sum.data;
    event first = q.parallel_for(N, Step{a, 1}), copied = q.copy(a, b, N, first);
    std::vector<event> branches{q.parallel_for(N, copied, Step{a, 2}), q.parallel_for(N, copied, Step{b, 3})};
    q.parallel_for(N, branches, [=](id<1> i) { c[i] = a[i] ^ b[i]; });
    q.ext_oneapi_submit_barrier();
    q.parallel_for(N, Step{c, 4}).wait();
    EXPECT_EACH(N, c[i] == after({4}, i, after({1, 2}, i) ^ after({1, 3}, i)));
}

CASE(events_order_two_queues) {
    queue ordered = another(q, property::queue::in_order());
    Usm<unsigned> memory(q, N, usm::alloc::device);
    event last;
    for (unsigned step = 0; step < 6; step++) last = (step % 2 ? q : ordered).parallel_for(N, last, Step{memory.data, step});
    auto result = memory.read();
    EXPECT_EACH(N, result[i] == after({0, 1, 2, 3, 4, 5}, i));
}

CASE(threads_share_a_queue) {
    Usm<unsigned> memory(q, 4 * N);
    std::vector<std::thread> threads;
    for (size_t part = 0; part < 4; part++)
        threads.emplace_back([&, part] {
            for (unsigned step : {1, 2, 3}) q.parallel_for(N, Step{memory.data + part * N, step}).wait();
        });
    for (auto &thread : threads) thread.join();
    EXPECT_EACH(4 * N, memory[i] == after({1, 2, 3}, i % N));
}

CASE(a_host_task_runs_between_kernels) {
    Usm<unsigned> memory(q, N);
    std::promise<void> gate;
    event first = q.parallel_for(N, Step{memory.data, 1});
    event task = q.submit([&](handler &h) {
        h.depends_on(first);
        h.host_task([&] {
            gate.get_future().wait();
            for (size_t i = 0; i < N; i++) Step{memory.data, 2}(i);
        });
    });
    event last = q.parallel_for(N, task, Step{memory.data, 3});
    first.wait();
    auto held = last.get_info<info::event::command_execution_status>();
    gate.set_value();
    last.wait();
    EXPECT(held != info::event_command_status::complete);
    EXPECT(last.get_info<info::event::command_execution_status>() == info::event_command_status::complete);
    EXPECT_EACH(N, memory[i] == after({1, 2, 3}, i));
}

CASE(a_host_task_has_an_accessor) {
    buffer<unsigned> memory(N);
    auto on_device = [&](unsigned step) {
        q.submit([&](handler &h) {
            accessor data(memory, h);
            h.parallel_for(N, [=](id<1> i) { data[i] = stepped(step == 1 ? 0 : data[i], step + i); });
        });
    };
    on_device(1);
    q.submit([&](handler &h) {
        accessor data(memory, h, read_write_host_task);
        h.host_task([=] {
            for (size_t i = 0; i < N; i++) Step{&data[0], 2}(i);
        });
    });
    on_device(3);
    host_accessor result(memory);
    EXPECT_EACH(N, result[i] == after({1, 2, 3}, i));
}

static void expect_times_in_order(std::vector<event> events) {
    namespace times = info::event_profiling;
    uint64_t last_end = 0;
    event::wait(events);
    for (event &it : events) {
        uint64_t submitted = it.get_profiling_info<times::command_submit>();
        uint64_t start = it.get_profiling_info<times::command_start>(), end = it.get_profiling_info<times::command_end>();
        EXPECT(0 < submitted && submitted <= start && last_end <= start && start <= end);
        last_end = end;
    }
}

CASE(profiled_commands_have_their_times_in_order) {
    queue profiled = another(q, {property::queue::in_order(), property::queue::enable_profiling()});
    Usm<unsigned> memory(q, N, usm::alloc::device);
    std::vector<unsigned> result(N);
    expect_times_in_order({profiled.fill(memory.data, 5u, N), profiled.parallel_for(N, Step{memory.data, 1}),
                           profiled.copy(memory.data, result.data(), N)});
    EXPECT_EACH(N, result[i] == after({1}, i, 5));
}

CASE(a_group_that_is_too_large_is_an_error) {
    size_t size = 2 * q.get_device().get_info<info::device::max_work_group_size>();
    try {
        q.parallel_for(nd_range<1>(size, size), [](nd_item<1>) {}).wait();
    } catch (const exception &error) {
        return EXPECT(error.code() == errc::nd_range);
    }
    EXPECT(!"it ran");
}

// The test counts the command buffers that the cases from here on enqueue, which are 13.

CASE(graph_recorded_from_a_queue_is_replayed) {
    queue ordered = another(q, property::queue::in_order());
    Usm<unsigned> memory(ordered, N, usm::alloc::device), total(ordered, N, usm::alloc::host);
    std::vector<unsigned> result(N);
    command_graph graph(ordered);
    graph.begin_recording(ordered);
    ordered.fill(memory.data, 7u, N);
    ordered.parallel_for(N, Step{memory.data, 1});
    ordered.parallel_for(N, Step{total.data, 2});
    ordered.copy(memory.data, result.data(), N);
    graph.end_recording();
    auto executable = graph.finalize();
    EXPECT(result[0] == 0);
    for (int turn = 0; turn < 3; turn++) ordered.ext_oneapi_graph(executable);
    ordered.wait();
    EXPECT_EACH(N, result[i] == after({1}, i, 7) && total[i] == after({2, 2, 2}, i));
}

CASE(graph_with_branches_keeps_its_edges) {
    Usm<unsigned> left(q, N), right(q, N);
    unsigned *a = left.data, *b = right.data;
    command_graph graph(q);
    auto step = [&](unsigned *data, unsigned step) { return graph.add([=](handler &h) { h.parallel_for(N, Step{data, step}); }); };
    auto join = graph.add([=](handler &h) { h.parallel_for(N, [=](id<1> i) { a[i] ^= b[i]; }); });
    auto copy = graph.add([=](handler &h) { h.copy(a, b, N); });
    auto first = step(a, 1);
    graph.make_edge(first, copy);
    for (auto branch : {step(a, 2), step(b, 3)}) graph.make_edge(copy, branch), graph.make_edge(branch, join);
    auto executable = graph.finalize();
    q.ext_oneapi_graph(executable, q.ext_oneapi_graph(executable)).wait();
    auto once = [](size_t i, unsigned value) { return after({1, 2}, i, value) ^ after({1, 3}, i, value); };
    EXPECT_EACH(N, a[i] == once(i, once(i, 0)));
}

CASE(graph_uses_buffers) {
    buffer<unsigned> one(N), other(N);
    for (auto &it : host_accessor(one)) it = 0;
    {
        command_graph graph(q, graph_property::assume_buffer_outlives_graph());
        graph.add([&](handler &h) {
            accessor data(one, h);
            h.parallel_for(N, [=](id<1> i) { data[i] = stepped(data[i], 1 + i); });
        });
        graph.add([&](handler &h) { h.copy(accessor(one, h, read_only), accessor(other, h, write_only)); });
        auto executable = graph.finalize();
        for (int turn = 0; turn < 2; turn++) q.ext_oneapi_graph(executable).wait();
    }
    host_accessor result(other, read_only);
    EXPECT_EACH(N, result[i] == after({1, 1}, i));
}

CASE(graph_reaches_memory_that_is_allocated_after_it) {
    Usm<unsigned *> slot(q, 1);
    unsigned **where = slot.data;
    command_graph graph(q);
    graph.add([=](handler &h) { h.parallel_for(N, [=](id<1> i) { (*where)[i] = i + 1; }); });
    auto executable = graph.finalize();
    for (size_t count : {N, size_t(1) << 20}) {
        Usm<unsigned> late(q, count, usm::alloc::device);
        *where = late.data;
        q.ext_oneapi_graph(executable);
        auto result = late.read();
        EXPECT_EACH(N, result[i] == i + 1);
    }
}

#define CALL(...) EXPECT(__VA_ARGS__ == UR_RESULT_SUCCESS)

template <class Object> static ur_native_handle_t handle_of(const Object &it) {
    return reinterpret_cast<ur_native_handle_t>(get_native<backend::opencl>(it));
}

// DPC++ lets only a device that can swap a node's kernel update a graph, and OpenCL has no such call.
// So this makes the calls of an update itself, to Unified Runtime, the layer between it and OpenCL.
CASE(graph_of_unified_runtime_gets_new_arguments_and_a_new_range) {
    Usm<unsigned> one(q, N), other(q, N, usm::alloc::device);
    auto bundle = get_kernel_bundle<bundle_state::executable>(q.get_context(), {get_kernel_id<Step>()});
    ur_adapter_handle_t adapters[8] = {}, *opencl = adapters;
    CALL(urAdapterGet(8, adapters, nullptr));
    for (ur_backend_t kind;; opencl++) {
        CALL(urAdapterGetInfo(*opencl, UR_ADAPTER_INFO_BACKEND, sizeof kind, &kind, nullptr));
        if (kind == UR_BACKEND_OPENCL) break;
    }
    ur_device_handle_t device;
    ur_context_handle_t context;
    ur_kernel_handle_t kernel;
    ur_queue_handle_t queue;
    CALL(urDeviceCreateWithNativeHandle(handle_of(q.get_device()), *opencl, nullptr, &device));
    CALL(urContextCreateWithNativeHandle(handle_of(q.get_context()), *opencl, 1, &device, nullptr, &context));
    CALL(urKernelCreateWithNativeHandle(handle_of(bundle.get_kernel<Step>()), context, nullptr, nullptr, &kernel));
    CALL(urQueueCreate(context, device, nullptr, &queue));

    ur_exp_command_buffer_desc_t updatable{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC, nullptr, true};
    ur_exp_command_buffer_handle_t graph;
    ur_exp_command_buffer_command_handle_t node;
    size_t offset = 0, items = N;
    unsigned step = 1;
    CALL(urKernelSetArgPointer(kernel, 0, nullptr, one.data));
    CALL(urKernelSetArgValue(kernel, 1, sizeof step, nullptr, &step));
    CALL(urCommandBufferCreateExp(context, device, &updatable, &graph));
    CALL(urCommandBufferAppendKernelLaunchExp(graph, kernel, 1, &offset, &items, nullptr, 0, nullptr, 0, nullptr, 0,
                                              nullptr, nullptr, nullptr, &node));
    CALL(urCommandBufferFinalizeExp(graph));
    CALL(urEnqueueCommandBufferExp(queue, graph, 0, nullptr, nullptr));

    ur_exp_command_buffer_update_pointer_arg_desc_t pointer{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_POINTER_ARG_DESC};
    ur_exp_command_buffer_update_value_arg_desc_t value{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC};
    ur_exp_command_buffer_update_kernel_launch_desc_t update{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC};
    pointer.pNewPointerArg = &other.data;
    value.argIndex = 1, value.argSize = sizeof step, value.pNewValueArg = &step;
    update.hCommand = node, update.newWorkDim = 1, update.pNewGlobalWorkSize = &items;
    update.numNewPointerArgs = 1, update.pNewPointerArgList = &pointer;
    update.numNewValueArgs = 1, update.pNewValueArgList = &value;
    for (step = 2; step < 4; step++, items /= 2) {
        CALL(urCommandBufferUpdateKernelLaunchExp(graph, 1, &update));
        CALL(urEnqueueCommandBufferExp(queue, graph, 0, nullptr, nullptr));
    }
    CALL(urQueueFinish(queue));
    CALL(urCommandBufferReleaseExp(graph));
    auto result = other.read();
    EXPECT_EACH(N, one[i] == after({1}, i) && result[i] == (i < N / 2 ? after({2, 3}, i) : after({2}, i)));
}

CASE(graph_is_profiled) {
    queue profiled = another(q, {property::queue::in_order(), property::queue::enable_profiling()});
    Usm<unsigned> memory(q, N);
    command_graph graph(profiled);
    graph.add([&](handler &h) { h.parallel_for(N, Step{memory.data, 2}); });
    auto executable = graph.finalize(graph_property::enable_profiling());
    expect_times_in_order({profiled.parallel_for(N, Step{memory.data, 1}), profiled.ext_oneapi_graph(executable)});
    EXPECT_EACH(N, memory[i] == after({1, 2}, i));
}

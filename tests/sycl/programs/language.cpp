// C++ in kernels, the device libraries, specialisation constants and output.
#include "cases.hpp"

#include <sycl/ext/oneapi/experimental/virtual_functions.hpp>

#include <cassert>
#include <complex>
#include <cstring>

using namespace sycl;
namespace experimental = sycl::ext::oneapi::experimental;

constexpr size_t N = 32;

// What `function` gives for each index. The compiler cannot know the indices.
template <class Function> static auto on_device(queue &q, Function function) {
    std::vector<decltype(function(0))> results(N);
    {
        buffer memory(results);
        q.submit([&](handler &h) {
            accessor out(memory, h, write_only);
            h.parallel_for(nd_range<1>(N, N), [=](nd_item<1> it) { out[it.get_global_id()] = function(it.get_global_id(0)); });
        });
    }
    return results;
}

template <class Function> static void expect_same(queue &q, Function function) {
    auto got = on_device(q, function);
    EXPECT_EACH(N, got[i] == function(i));
}

template <class Function> static void expect_near(queue &q, double error, Function function) {
    auto got = on_device(q, function);
    for (size_t item = 0; item < N; item++) {
        auto expected = function(item);
        EXPECT_EACH(expected.size(), std::abs(got[item][i] - expected[i]) <= error * (1 + std::abs(expected[i])));
    }
}

CASE(classes_and_arrays_behave_as_on_the_host) {
    struct Stack {
        long items[8];
        int size = 0;
        void push(long item) { items[size++] = item; }
        long pop() { return items[--size]; }
    };
    std::array<short, 5> weights{3, -1, 4, -1, 5};
    expect_same(q, [=](int i) {
        Stack stack, copy;
        for (int k = 0; k <= i % 8; k++) stack.push(weights[k % 5] * scattered(i + k));
        copy = stack;
        long result = 0;
        while (copy.size) switch (long item = copy.pop(); item % 3) {
            case 0: result += item; break;
            case 1: result ^= item; break;
            default: result = result * 7 - item;
            }
        return result;
    });
}

CASE(vectors_and_halves_behave_as_on_the_host) {
    expect_same(q, [](int i) {
        int4 v = int4(i, -i, 3, scattered(i)).swizzle<3, 2, 1, 0>() * 3;
        auto rounded = (v.convert<float>() / 4).convert<short, rounding_mode::rtn>();
        half small = half(i) / half(8) + half(0.5f);
        return std::array<long, 4>{rounded.x() + rounded.z(), popcount(v.x()) + clz(v.w()), long(small * half(8)),
                                   mul_hi(v.x() << 20, 1 << 30) + abs_diff(v.z(), 7)};
    });
}

template <class T> static auto of_cmath(int i) {
    T x = T(i + 1) / 40, whole;
    int exponent;
    T fraction = std::frexp(x * 77, &exponent), rest = std::modf(x * 9, &whole);
    return std::array<T, 16>{std::sin(x), std::tan(x), std::acos(x), std::atan2(x, T(-2)), std::exp(x), std::log1p(x),
                             std::pow(x, T(2.5)), std::cbrt(x), std::erf(x), std::tgamma(x), std::hypot(x, T(3)),
                             std::fmod(x * 8, T(0.77)), std::ldexp(x, i), fraction + exponent, rest - whole, sycl::rsqrt(x)};
}

CASE(cmath_works_in_both_precisions) {
    // By default DPC++ takes the native functions for floats.
    expect_near(q, 1e-5, [](int i) { return of_cmath<float>(i); });
    expect_near(q, 1e-14, [](int i) { return of_cmath<double>(i); });
}

template <class T> static auto of_complex(int i) {
    std::complex<T> z(T(i) / 16 - 1, T(0.75)), w(2, T(-i));
    return std::array<std::complex<T>, 8>{z * w, z / w, std::exp(z), std::log(w), std::sqrt(z), std::sin(z), std::pow(z, z), std::abs(w)};
}

CASE(complex_numbers_work_in_both_precisions) {
    expect_near(q, 4e-6, [](int i) { return of_complex<float>(i); });
    expect_near(q, 1e-14, [](int i) { return of_complex<double>(i); });
}

CASE(bfloat16_rounds_as_on_the_host) {
    using ext::oneapi::bfloat16;
    expect_same(q, [](int i) {
        bfloat16 x = scattered(i) + 0.25f, y = 3.0f;
        return std::array<float, 3>{x, x * y + y, -x - y};
    });
}

CASE(memory_functions_and_true_assertions_work) {
    expect_same(q, [](int i) {
        assert(i < int(N));
        char one[40], other[40];
        std::memset(one, 'a', 40);
        std::memset(one, 'b', i);
        std::memcpy(other, one + 1, 39);
        return other[5] + other[30];
    });
}

#define INDIRECT SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(experimental::indirectly_callable)

struct Shape {
    INDIRECT virtual int area(int side) { return side; }
};
struct Square : Shape {
    int margin = 2;
    INDIRECT int area(int side) override { return side * side + margin; }
};
struct Areas {
    Square *shapes;
    int *out;
    void operator()(id<1> i) const { out[i] = static_cast<Shape *>(shapes + i % 2)->area(i); }
    auto get(experimental::properties_tag) const { return experimental::properties{experimental::assume_indirect_calls}; }
};

CASE(one_kernel_calls_the_virtual_functions_of_anothers_objects) {
    Usm<Square> room(q, 2, usm::alloc::device);
    Usm<int> areas(q, N);
    Square *shapes = room.data;
    q.single_task([=] { new (shapes) Shape, new (shapes + 1) Square; }).wait();
    q.parallel_for(N, Areas{shapes, areas.data}).wait();
    EXPECT_EACH(N, areas[i] == int(i % 2 ? i * i + 2 : i));
}

struct Filter {
    int taps;
    float gains[3];
    bool negates;
};
constexpr specialization_id<int> REPEATS(2);
constexpr specialization_id<double> OFFSET(0.5);
constexpr specialization_id<Filter> FILTER(Filter{1, {1, 0, 0}, false});

CASE(specialisation_constants_take_each_value) {
    auto filtered = [&](auto specialise) {
        double result;
        {
            buffer<double> memory(&result, 1);
            q.submit([&](handler &h) {
                accessor out(memory, h, write_only);
                specialise(h);
                h.single_task([=](kernel_handler constants) {
                    Filter filter = constants.get_specialization_constant<FILTER>();
                    double sum = constants.get_specialization_constant<OFFSET>();
                    for (int turn = 0; turn < constants.get_specialization_constant<REPEATS>(); turn++)
                        for (int tap = 0; tap < filter.taps; tap++) sum += filter.gains[tap];
                    out[0] = filter.negates ? -sum : sum;
                });
            });
        }
        return result;
    };
    auto with = [&](int repeats, std::optional<Filter> filter) {
        return filtered([&](handler &h) {
            if (repeats) h.set_specialization_constant<REPEATS>(repeats);
            if (filter) h.set_specialization_constant<FILTER>(*filter), h.set_specialization_constant<OFFSET>(0.25);
        });
    };
    EXPECT(with(0, {}) == 2.5 && with(5, {}) == 5.5 && with(3, Filter{3, {1, 10, 100}, true}) == -333.25);
}

class Bundled;

CASE(a_kernel_bundle_is_compiled_and_linked) {
    auto input = get_kernel_bundle<bundle_state::input>(q.get_context(), {get_kernel_id<Bundled>()});
    input.set_specialization_constant<REPEATS>(41);
    auto executable = link(compile(input));
    buffer<int> result(1);
    q.submit([&](handler &h) {
        accessor out(result, h, write_only);
        h.use_kernel_bundle(executable);
        h.single_task<Bundled>([=](kernel_handler constants) { out[0] = constants.get_specialization_constant<REPEATS>() + 1; });
    });
    EXPECT(host_accessor(result)[0] == 42);
    kernel built = executable.get_kernel<Bundled>();
    EXPECT(built.get_info<info::kernel_device_specific::work_group_size>(q.get_device()) >= 256);
    EXPECT(built.get_info<info::kernel_device_specific::max_sub_group_size>(q.get_device()) >= 32);
}

// The test reads what these two print.

CASE(a_stream_prints) {
    q.submit([&](handler &h) {
        stream out(1024, 128, h);
        h.parallel_for(nd_range<1>(2, 2), [=](nd_item<1> it) {
            int i = it.get_global_id(0);
            out << "stream " << i << ' ' << 1.5f + i << ' ' << int2(i, -7) << endl;
        });
    });
}

CASE(printf_prints) {
    q.parallel_for(nd_range<1>(2, 2), [=](nd_item<1> it) {
        int i = it.get_global_id(0);
        experimental::printf("printf %d %.2f %s %lx\n", i, 1.5 + i, "text", (1L << 40) + i);
    });
}

// It ends the process, so the assertion is false only when the test asks for that.
CASE(a_false_assertion_aborts) {
    int wrong = getenv("WRONG_ITEM") ? atoi(getenv("WRONG_ITEM")) : -1;
    auto got = on_device(q, [=](int i) {
        assert(i != wrong); // asserted
        return i;
    });
    EXPECT_EACH(N, got[i] == int(i));
}

// What the programs share. A program runs the cases that its arguments name, or else all of them.
#pragma once

#include <sycl/sycl.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

struct Case {
    const char *name;
    void (*run)(sycl::queue &);
};
inline std::vector<Case> cases;

#define CASE(name)                                                      \
    static void name(sycl::queue &);                                    \
    static const bool has_##name = (cases.push_back({#name, name}), 1); \
    static void name(sycl::queue &q)

#define EXPECT(...) expect(__LINE__, (__VA_ARGS__), #__VA_ARGS__)
// For each `i` below `count`.
#define EXPECT_EACH(count, ...)                   \
    for (size_t i = 0; i < size_t(count); i++)    \
    expect(__LINE__, (__VA_ARGS__), #__VA_ARGS__, i)

inline void expect(int line, bool holds, const char *text, long i = -1) {
    if (!holds)
        throw std::runtime_error("line " + std::to_string(line) + ": " + text +
                                 (i < 0 ? "" : ", for i = " + std::to_string(i)));
}

// Numbers below 1,000 in no order.
inline int scattered(size_t i) { return (i * 2654435761u + 12345) % 4294967296u / 7 % 1000; }

// USM that is freed at the end of its scope. Kernels capture `data`.
template <class T> struct Usm {
    sycl::queue q;
    size_t count;
    T *const data;

    Usm(sycl::queue &q, size_t count, sycl::usm::alloc kind = sycl::usm::alloc::shared)
        : q(q), count(count), data(sycl::malloc<T>(count, q, kind)) {
        EXPECT(data != nullptr);
        q.memset(data, 0, count * sizeof(T)).wait();
    }
    Usm(const Usm &) = delete;
    ~Usm() { sycl::free(data, q); }

    T &operator[](size_t i) { return data[i]; }
    std::vector<T> read() {
        std::vector<T> copy(count);
        q.wait();
        q.copy(data, copy.data(), count).wait();
        return copy;
    }
};

int main(int count, char **arguments) {
    std::vector<std::string> names(arguments + 1, arguments + count);
    int passed = 0, failed = 0;
    for (const Case &it : cases) {
        if (!names.empty() && std::find(names.begin(), names.end(), it.name) == names.end())
            continue;
        try {
            sycl::queue q([](sycl::exception_list errors) { std::rethrow_exception(*errors.begin()); });
            it.run(q);
            q.wait_and_throw();
            std::printf("passed %s\n", it.name);
            passed++;
        } catch (const std::exception &error) {
            std::printf("FAILED %s: %s\n", it.name, error.what());
            failed++;
        }
        std::fflush(stdout);
    }
    return failed > 0 || passed == 0;
}

// As leaky.c, with new and delete. Its commands are "rounds N", "forms", and "fail", which catches
// the exception of an allocation that is too large.
#include <chrono>
#include <cstring>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#define DISTINCT __attribute__((noipa))

constexpr size_t block_bytes = 65536, form_bytes = 1 << 20;

struct Block {
    Block *earlier;
    char rest[block_bytes - sizeof(Block *)];
};
struct Plain {
    char bytes[form_bytes];
};
struct alignas(4096) Aligned {
    char bytes[form_bytes];
};

static Block *kept;

template <typename T> static T *use(T *block) {
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

DISTINCT void harmless() {
    std::vector<char> block(block_bytes, 1);
    use(block.data());
}

DISTINCT void leak() {
    kept = use(new Block{kept, {}});
}

DISTINCT long serve_rounds(long count) {
    for (long round = 0; round < count; round++) {
        for (int i = 1; i <= 100; i++) {
            harmless();
            if (i % 10 == 0)
                std::this_thread::sleep_for(std::chrono::microseconds(6400));
        }
        leak();
    }
    return count * block_bytes;
}

#define FORM(name, allocation, release)                                                            \
    DISTINCT long by_##name() {                                                                    \
        auto block = use(allocation);                                                              \
        use(allocation);                                                                           \
        release;                                                                                   \
        return form_bytes;                                                                         \
    }

FORM(new, new Plain, delete block)
FORM(array, new char[form_bytes], delete[] block)
FORM(unsized, operator new(form_bytes), operator delete(block))
FORM(nothrow, new (std::nothrow) Plain, operator delete(block, std::nothrow))
FORM(aligned, new Aligned, delete block)
FORM(aligned_array, new Aligned[1], delete[] block)

DISTINCT long fail(size_t size_bytes) {
    try {
        use(new char[size_bytes]);
    } catch (const std::bad_alloc &) {
        return 1;
    }
    return 0;
}

int main() {
    std::string command;
    std::cout << "ready" << std::endl;
    for (long number = 0; std::cin >> command; std::cout << number << std::endl) {
        if (command == "rounds" && std::cin >> number)
            number = serve_rounds(number);
        else if (command == "fail")
            number = fail(size_t{1} << 55);
        else
            number = by_new() + by_array() + by_unsized() + by_nothrow() + by_aligned() +
                     by_aligned_array();
    }
}

// Throws through generated code. As a program it first spins under that code; it is also host.c's plug-in.
#include <cstdio>
#include <ctime>

extern "C" {
#include "jit.h"
}

static void through_jit(void (*callee)()) { reinterpret_cast<void (*)(void (*)())>(CODE)(callee); }

extern "C" void throw_and_catch() {
    generate();
    __register_frame(TABLE);
    try {
        through_jit([] { throw 42; });
    } catch (int thrown) {
        std::printf("caught %d\n", thrown);
    }
}

extern "C" void spin() {
    while (std::clock() < CLOCKS_PER_SEC / 3)
        for (volatile int round = 0; round < 1000000; round = round + 1) {
        }
}

int main() {
    throw_and_catch();
    through_jit(spin);
    __deregister_frame(TABLE);
}

/* Looks like a CPython that has not been released. */
#include <pthread.h>
#include <time.h>

unsigned long Py_Version = 0x036300f0;
long PyCode_Type[64], _PyRuntime[64];

void Py_Initialize(void) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
}

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        for (volatile int i = 0; i < 100000; i++) {}
}

int main(void) {
    Py_Initialize();
    _PyEval_EvalFrameDefault();
}

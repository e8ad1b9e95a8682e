/* A host with a Lua state in each of two threads. It calls Lua without protection, and resumes a coroutine itself. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>

static const char SOURCE[] = "function work() local n = 0 for i = 1, 3000 do n = n + i end return n end\n"
                             "function compare() work() end\n"
                             "function called() native_sort() end\n"
                             "function resumed() while true do work() coroutine.yield() end end\n";

static __thread lua_State *sorting;

static int call_compare(const void *left, const void *right) {
    lua_getglobal(sorting, "compare");
    lua_call(sorting, 0, 0);
    return *(const int *)left - *(const int *)right;
}

static int native_sort(lua_State *state) {
    int numbers[] = {3, 1, 2};
    sorting = state;
    qsort(numbers, 3, sizeof *numbers, call_compare);
    return 0;
}

static lua_State *new_state(void) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    lua_register(state, "native_sort", native_sort);
    if (luaL_dostring(state, SOURCE))
        abort();
    return state;
}

__attribute__((noipa)) static void *host_calls(void *unused) {
    lua_State *state = new_state();
    for (int round = 0; round < 20000; round++) {
        lua_getglobal(state, "called");
        lua_call(state, 0, 0);
    }
    return unused;
}

__attribute__((noipa)) static void *host_resumes(void *unused) {
    lua_State *state = new_state(), *routine = lua_newthread(state);
    lua_getglobal(routine, "resumed");
    for (int round = 0, results; round < 60000; round++)
        lua_resume(routine, NULL, 0, &results);
    return unused;
}

int main(void) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, host_calls, NULL);
    pthread_create(&threads[1], NULL, host_resumes, NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    return 0;
}

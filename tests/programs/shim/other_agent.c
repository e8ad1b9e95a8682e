/* A JVMTI agent that, like many, does its start-up work in its function for attaching. */
#include <stdio.h>

int Agent_OnAttach(void *vm, char *options, void *reserved) {
    printf("the other agent got %s\n", options);
    return fflush(stdout);
}

int Agent_OnLoad(void *vm, char *options, void *reserved) { return Agent_OnAttach(vm, options, reserved); }

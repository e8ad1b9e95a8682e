/* Multiplies matrices with oneDNN, which generates the kernel, as many times as its argument says. */
#include <oneapi/dnnl/dnnl.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 256 };
static float a[N * N] = {2}, b[N * N] = {3}, c[N * N];

int main(int count, char **arguments) {
    for (int left = count > 1 ? atoi(arguments[1]) : 1; left > 0; left--)
        dnnl_sgemm('N', 'N', N, N, N, 1, a, N, b, N, 0, c, N);
    printf("%g\n", c[0]);
}

// A library with one function, which is named by -DNAME.
void NAME(void (*work)(long)) {
    work(10000000);
    __asm__ volatile("");
}

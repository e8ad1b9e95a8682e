/* Packs what every process touches into few pages. A pattern that stops matching only costs a page fault. */

SECTIONS {
    /* Constructors, destructors and what they call. */
    .text.start : {
        *(.text*ARGV_INIT_ARRAY* .text*run_exit_hook* .text*CONSTRUCTOR* .text*find_libc*)
        *(.text*loader*Next* .text*loader*symbol* .text*4sync4once* .text*once_lock*)
    }
} INSERT AFTER .text;

SECTIONS {
    /* Without these two large tables, the variables fit one page, and need no mapping of zeros. */
    .data.unused : {
        *(.data*MAPPINGS_CACHE* .bss*atomic_cell*LOCKS*)
        . = ALIGN(4096);
    }
} INSERT BEFORE .data;
